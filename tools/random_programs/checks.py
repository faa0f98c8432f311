"""What must hold of a stage's result."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import onnx

from .compare import (
    HALF_TOLERANCE,
    TOLERANCE,
    differs,
    kernels_explain,
    rounding_explains,
    runtime_misjudges,
)
from .operators import FLOATS, HALF, Array, all_nodes, schema_of
from .oracle import is_too_new, load
from .reference import NoVerdict, Reference
from .runtime import PassRefusal, Runner, RuntimeRefusal, Values, has_empty, optimize
from .slopes import Slope, WrongSlope, judge_slope

PROMISE = "assume(equal=*,nonzero=*),"

_ROUNDING_PASSES = (
    "simplify",
    "canonicalize",
    "fuse",
    "decompose",
    "convert-opset",
    "partition",
    "lora",
    "legalize",
)
_MAY_NEED_OTHER_KERNELS = ("convert-opset", "decompose", "joint", "legalize")


class Fault(Exception):
    def __init__(self, kind: str, detail: object = "") -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Inconclusive(Exception):
    """Nothing is wrong, and nothing was shown."""


@dataclass
class Subject:
    """A model with inputs. The first two feeds are ordinary ones."""

    model: onnx.ModelProto
    feeds: list[Values] = field(default_factory=list)
    results: list[Values] = field(default_factory=list)

    @cached_property
    def data(self) -> bytes:
        return bytes(self.model.SerializeToString())

    @cached_property
    def session(self) -> Runner:
        return load(self.model)

    @cached_property
    def nodes(self) -> list[onnx.NodeProto]:
        return all_nodes(self.model)

    @cached_property
    def has_halves(self) -> bool:
        """onnxruntime computes runs of float16 nodes in float, so rewrites move its roundings."""
        text = onnx.printer.to_text(self.model)
        return "float16" in text or any(
            a.name in ("to", "dtype") and a.i == HALF for n in self.nodes for a in n.attribute
        )

    @property
    def tolerance(self) -> float:
        return HALF_TOLERANCE if self.has_halves else TOLERANCE

    def add(self, feeds: Values, results: Values) -> None:
        self.feeds.append(feeds)
        self.results.append(results)


@dataclass
class Case:
    """One set of inputs, on its way through a stage."""

    before: Subject
    feeds: Values
    expected: Values
    run: Callable[[Subject, Values], Values]
    notes: Counter[str] = field(default_factory=Counter)


def _checker_error(model: bytes) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def _oracles_agree(subject: Subject, feeds: Values, results: Values) -> bool:
    if is_too_new(subject.model):  # there is only one
        return False
    try:
        second = Reference(subject.model)(feeds)
    except NoVerdict:
        return False
    return not any(differs(second[name], results[name], subject.tolerance) for name in results)


def admit(model: onnx.ModelProto, feeds: list[Values], notes: Counter[str]) -> Subject:
    """The model, with those of the later feeds that it accepts.

    onnxruntime takes some operands that do not fit and leaves some empty results unwritten, so at
    other sizes than the first two it is believed only where onnx.reference agrees.
    """
    subject = Subject(model)
    if error := _checker_error(subject.data):
        raise Inconclusive(f"the generated model is invalid: {error}")
    usual = [{name: array.shape for name, array in feed.items()} for feed in feeds[:2]]
    for index, feed in enumerate(feeds):
        try:
            results = subject.session(feed)
        except RuntimeRefusal as refusal:
            if index < 2:
                raise Inconclusive(f"the generated model does not run: {refusal}") from refusal
            continue
        if not any(
            all(shapes.get(k, a.shape) == a.shape for k, a in feed.items()) for shapes in usual
        ):
            kind = "empty inputs" if has_empty(feed) else "inputs with two sizes under one name"
            if not _oracles_agree(subject, feed, results):
                notes[f"{kind} left out, as the two oracles do not agree on the original"] += 1
                continue
            notes[f"{kind} tried"] += 1
        subject.add(feed, results)
    return subject


def _float_names(values: list[onnx.ValueInfoProto]) -> list[str]:
    return [value.name for value in values if value.type.tensor_type.elem_type in FLOATS]


def pipeline_of(stage: str, model: onnx.ModelProto) -> str:
    if stage != "joint":
        return {"text": "none", "partition": "partition(part=backward)"}.get(stage, stage)
    outputs, inputs = _float_names(list(model.graph.output)), _float_names(list(model.graph.input))
    if not outputs or not inputs:
        raise Inconclusive("there is nothing to differentiate")
    options = [f'loss="{outputs[-1]}"', *(f'seed="{name}"' for name in outputs[:-1])]
    return "joint({})".format(", ".join(options + [f'wrt="{name}"' for name in inputs]))


def _needs_newer_opset(subject: Subject, stage: str, refusal: PassRefusal) -> str | None:
    """The operator that convert-opset declines, if onnx too defines it otherwise at the target."""
    wanted = re.fullmatch(r"convert-opset\(to=(\d+)\)", stage.removeprefix(PROMISE))
    if not wanted or not refusal.deliberate:
        return None
    source = next(entry.version for entry in subject.model.opset_import if not entry.domain)
    for op in {node.op_type for node in subject.nodes} & set(re.findall(r"\w+", str(refusal))):
        old, new = schema_of(op, source), schema_of(op, int(wanted[1]))
        if old and (not new or new.since_version < old.since_version):
            return op
    return None


def _rewritten(subject: Subject, stage: str, pipeline: str) -> Subject:
    try:
        source = optimize(subject.data, "none", as_text=True) if stage == "text" else subject.data
        data = optimize(source, pipeline)
        if data == subject.data:
            return Subject(subject.model)
        if stage.removeprefix(PROMISE).startswith("simplify") and optimize(data, pipeline) != data:
            raise Fault("a second run changes it")
    except PassRefusal as refusal:
        if "no linear layer" in str(refusal):
            return Subject(subject.model)
        if _needs_newer_opset(subject, stage, refusal):
            reason = "convert-opset declines an operator that the older opset defines otherwise"
            raise Inconclusive(f"{reason}: {refusal}") from refusal
        raise Fault("refused", refusal) from refusal
    if error := _checker_error(data):
        raise Fault("invalid", error)
    return Subject(onnx.ModelProto.FromString(data))


def _difference(actual: Array, expected: Array, feeds: Values) -> str:
    shown = {key: item.tolist() if item.size < 13 else item.shape for key, item in feeds.items()}
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}, for {shown}"
    pairs = enumerate(zip(actual.flat, expected.flat, strict=True))
    wrong = [f"{a} at {at}, not {b}" for at, (a, b) in pairs if str(a) != str(b)]
    return f"has {'; '.join(wrong[:6])}, for {shown}"


def _excuse_for_difference(
    case: Case, name: str, actual: Array, exact: Subject | None
) -> str | None:
    """None if no excuse is needed. `exact` is the stage's result, if it must keep every bit."""
    before, expected = case.before, case.expected[name]
    if not differs(actual, expected, 0 if exact else before.tolerance):
        return None
    evidence = (case.feeds, name, actual, expected, before.tolerance)
    if exact:
        comparable = (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        models = (before.model, exact.model)
        if comparable and kernels_explain(models, *evidence):
            return "outputs of exact passes whose bits depend on a kernel, as onnx.reference shows"
    elif rounding_explains(before.model, *evidence):
        return "outputs that rounding moves as far on onnx.reference"
    if runtime_misjudges(before.model, *evidence):
        return "outputs of an original that onnxruntime gets wrong, where onnx.reference gives ours"
    raise Fault("other results", f"{name} {_difference(actual, expected, case.feeds)}")


def _compare(case: Case, actual: Values, exact: Subject | None = None) -> None:
    if missing := set(case.expected) - set(actual):
        raise Fault("other outputs", missing)
    for name in case.expected:
        if excuse := _excuse_for_difference(case, name, actual[name], exact):
            case.notes[excuse] += 1


def _check_rewrite(case: Case, after: Subject, stage: str) -> tuple[Values, Values]:
    results = case.run(after, case.feeds)
    if set(results) != set(case.expected):
        raise Fault("other outputs", list(results))
    rounds = "exact=true" not in stage and any(name in stage for name in _ROUNDING_PASSES)
    _compare(case, results, None if rounds else after)
    return case.feeds, results


def _added_roles(before: Subject, joint: Subject, side: str, kind: str) -> dict[str, str]:
    """From the target of each new input or output of that kind to its name."""
    text = {entry.key: entry.value for entry in joint.model.metadata_props}["onnxopt.signature"]
    old = {value.name for value in getattr(before.model.graph, side)}
    return {
        entry["target"]: entry["name"]
        for entry in json.loads(text)[side + "s"]
        if entry["kind"].startswith(kind) and entry["name"] not in old
    }


def _check_joint(case: Case, joint: Subject) -> tuple[Values, Values]:
    before, rng = case.before, np.random.default_rng(0)
    seeds = _added_roles(before, joint, "input", "seed")
    gradients = _added_roles(before, joint, "output", "gradient")
    seeded = {
        of: np.asarray(rng.standard_normal(case.expected[of].shape), case.expected[of].dtype)
        for of in seeds
    }
    feeds = case.feeds | {seeds[of]: array for of, array in seeded.items()}
    results = case.run(joint, feeds)
    _compare(case, results)
    defaults = {t.name: onnx.numpy_helper.to_array(t) for t in before.model.graph.initializer}
    inputs = _float_names(list(before.model.graph.input))
    point = {name: defaults[name] for name in inputs if name in defaults} | case.feeds
    weights = {_float_names(list(before.model.graph.output))[-1]: np.ones(())} | seeded
    for name in inputs:
        if name not in gradients:
            raise Fault("no gradient", name)
        gradient = results[gradients[name]]
        if (gradient.shape, gradient.dtype) != (point[name].shape, point[name].dtype):
            raise Fault(
                "gradient of another shape", f"{name} {_difference(gradient, point[name], feeds)}"
            )

        def gradient_at(moved: Values, output: str = gradients[name]) -> Array:
            return case.run(joint, feeds | moved)[output]

        slope = Slope(before.model, before.session, point, weights, name)
        try:
            if excuse := judge_slope(slope, gradient, gradient_at):
                case.notes[excuse] += 1
        except WrongSlope as error:
            raise Fault("wrong gradient", error) from error
    return feeds, results


def _check_halves(case: Case, backward: Subject) -> tuple[Values, Values]:
    forward = _rewritten(case.before, "partition", "partition(part=forward)")
    saved = case.run(forward, case.feeds)
    results = case.run(backward, case.feeds | saved)
    _compare(case, saved | results)
    return case.feeds | saved, results


def _check_case(case: Case, after: Subject, stage: str) -> tuple[Values, Values]:
    """The inputs and the outputs of the stage's result, if they are right."""
    if stage == "joint":
        return _check_joint(case, after)
    if stage == "partition":
        return _check_halves(case, after)
    return _check_rewrite(case, after, stage)


def _on_onnxruntime(subject: Subject, feeds: Values) -> Values:
    return subject.session(feeds)


def _on_reference(subject: Subject, feeds: Values) -> Values:
    return Reference(subject.model)(feeds)


def _doubt_about_runtime(problem: Exception, feeds: Values, stage: str) -> str | None:
    """What may make onnxruntime fail on a right result. Anything else fails for its users too."""
    if isinstance(problem, RuntimeRefusal) and problem.lacks_kernel:
        lowers = stage.removeprefix(PROMISE).startswith(_MAY_NEED_OTHER_KERNELS)
        return "results for which onnxruntime lacks a kernel" if lowers else None
    if not has_empty(feeds):
        return None
    verb = "refuses" if isinstance(problem, RuntimeRefusal) else "gets wrong"
    return f"results that onnxruntime {verb} on an empty input"


def _passes_on_reference(case: Case, after: Subject, stage: str) -> bool:
    try:
        _check_case(Case(case.before, case.feeds, case.expected, _on_reference), after, stage)
    except (Fault, NoVerdict, RuntimeRefusal):
        return False
    return True


def check_stage(before: Subject, stage: str, notes: Counter[str]) -> Subject:
    """The stage's result if it is right, with the inputs on which onnxruntime shows that.

    `notes` counts each excuse.
    """
    after = _rewritten(before, stage, pipeline_of(stage, before.model))
    for feeds, expected in zip(before.feeds, before.results, strict=True):
        case = Case(before, feeds, expected, _on_onnxruntime)
        try:
            after.add(*_check_case(case, after, stage))
            notes.update(case.notes)
        except (Fault, RuntimeRefusal) as problem:
            doubt = _doubt_about_runtime(problem, feeds, stage)
            if doubt and _passes_on_reference(case, after, stage):
                notes[f"{doubt}, which onnx.reference confirms"] += 1
            elif isinstance(problem, Fault):
                raise
            else:
                shapes = {name: array.shape for name, array in feeds.items()}
                raise Fault("does not run", f"{problem}, for {shapes}") from problem
    return after
