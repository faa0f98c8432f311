"""What must hold of a stage's result."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from .compare import HALF_TOLERANCE, TOLERANCE, differs, is_ill_conditioned, runtime_misjudges
from .operators import FLOATS, HALF, Array, all_nodes
from .runtime import PassRefusal, RuntimeRefusal, Session, Values, optimize

# Operators whose last bit depends on the kernel, which folding or another layout may change.
# onnxruntime's Where turns a -0 of its first choice into 0.
_KERNEL_ROUNDED = """Acos Acosh Asin Asinh Atan Atanh Cos Cosh CumSum Einsum Elu Celu Selu Erf Exp
    Gelu Gemm Log MatMul Mean Mish Pow ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean
    ReduceProd ReduceSum ReduceSumSquare Sigmoid Sin Sinh Softplus Softsign Sum Swish Tan Tanh
    Where"""
_ROUNDING_PASSES = ("simplify", "canonicalize", "fuse", "decompose", "convert-opset", "partition")
_MAY_DECLINE = ("convert-opset", "joint")
_MAY_NEED_OTHER_KERNELS = ("convert-opset", "decompose", "joint")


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
    feeds: list[Values]

    @cached_property
    def data(self) -> bytes:
        return bytes(self.model.SerializeToString())

    @cached_property
    def session(self) -> Session:
        return Session(self.model)

    @cached_property
    def results(self) -> list[Values]:
        return [self.session(feeds) for feeds in self.feeds]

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


def _checker_error(model: bytes) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def admit(model: onnx.ModelProto, feeds: list[Values]) -> Subject:
    """The model, with those of the later feeds that it accepts."""
    subject = Subject(model, [])
    if error := _checker_error(subject.data):
        raise Inconclusive(f"the generated model is invalid: {error}")
    subject.results = []
    for index, feed in enumerate(feeds):
        try:
            subject.results.append(subject.session(feed))
            subject.feeds.append(feed)
        except RuntimeRefusal as refusal:
            if index < 2:
                raise Inconclusive(f"the generated model does not run: {refusal}") from refusal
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


def _rewritten(subject: Subject, stage: str, pipeline: str) -> Subject:
    try:
        source = optimize(subject.data, "none", as_text=True) if stage == "text" else subject.data
        data = optimize(source, pipeline)
        if data == subject.data:
            return subject
        if stage.startswith("simplify") and optimize(data, pipeline) != data:
            raise Fault("a second run changes it")
    except PassRefusal as refusal:
        if refusal.deliberate and stage.startswith(_MAY_DECLINE):
            raise Inconclusive(f"{stage.split('(')[0]} declines: {refusal}") from refusal
        raise Fault("refused", refusal) from refusal
    if error := _checker_error(data):
        raise Fault("invalid", error)
    return Subject(onnx.ModelProto.FromString(data), subject.feeds)


def _difference(actual: Array, expected: Array, feeds: Values) -> str:
    shown = {key: item.tolist() if item.size < 13 else item.shape for key, item in feeds.items()}
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}, for {shown}"
    pairs = enumerate(zip(actual.flat, expected.flat, strict=True))
    wrong = [f"{a} at {at}, not {b}" for at, (a, b) in pairs if str(a) != str(b)]
    return f"has {'; '.join(wrong[:6])}, for {shown}"


def _compare(before: Subject, results: list[Values], stage: str, notes: Counter[str]) -> None:
    rounds = "exact=true" not in stage and any(name in stage for name in _ROUNDING_PASSES)
    for feeds, actual, expected in zip(before.feeds, results, before.results, strict=True):
        if set(actual) != set(expected):
            raise Fault("other outputs", list(actual))
        for name, value in expected.items():
            if not differs(actual[name], value, 0, finite_only=False):
                continue
            tolerance = HALF_TOLERANCE if before.has_halves else TOLERANCE
            by_kernel = any(node.op_type in _KERNEL_ROUNDED.split() for node in before.nodes)
            if rounds or by_kernel or before.has_halves:
                if not differs(actual[name], value, tolerance, finite_only=rounds):
                    continue
                if is_ill_conditioned(before.model, feeds, name, tolerance):
                    notes["outputs too ill-conditioned to compare"] += 1
                    continue
            if runtime_misjudges(before.model, feeds, name, actual[name], value):
                notes["outputs of an original that onnxruntime gets wrong"] += 1
                continue
            raise Fault("other results", f"{name} {_difference(actual[name], value, feeds)}")


def _check_slope(
    before: Subject,
    feeds: Values,
    weights: Values,
    name: str,
    gradient: Values,
    notes: Counter[str],
) -> None:
    """Fails only where the differences, at several steps and on both sides, agree."""
    point, rng = feeds[name], np.random.default_rng(0)
    if (gradient[name].shape, gradient[name].dtype) != (point.shape, point.dtype):
        raise Fault("gradient of another shape", name)
    direction = rng.standard_normal(point.shape) / np.sqrt(max(point.size, 1))
    slope = float(np.sum(gradient[name] * direction))

    def terms(distance: float) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
        results = before.session(
            feeds | {name: np.asarray(point + distance * direction, point.dtype)}
        )
        return np.concatenate(
            [np.ravel(results[key] * w.astype(np.float64)) for key, w in weights.items()]
        )

    bound, estimates = 0.01 * (1 + abs(slope)), []
    for step in (4e-3, 1e-3, 2e-4):
        ahead, behind = terms(step).sum(), terms(-step).sum()
        if abs((ahead - behind) / (2 * step) - slope) <= bound:
            return
        here = terms(0).sum()
        estimates += [(ahead - here) / step, (here - behind) / step]
    if np.ptp(estimates) < abs(np.mean(estimates) - slope) / 4 and abs(terms(0)).max() < 1e3:
        raise Fault("wrong gradient", f"{name}: {slope}, but differences give {estimates}")
    notes["gradients too rough to compare"] += 1


def _check_joint(before: Subject, joint: Subject, notes: Counter[str]) -> None:
    signature = json.loads(
        {e.key: e.value for e in joint.model.metadata_props}["onnxopt.signature"]
    )
    old = {value.name for value in before.model.graph.input}
    seeds = {
        e["name"]: e["target"]
        for e in signature["inputs"]
        if e["kind"] == "seed" and e["name"] not in old
    }
    rng = np.random.default_rng(0)
    joint.feeds = [
        feeds
        | {
            seed: np.asarray(rng.standard_normal(out[of].shape), out[of].dtype)
            for seed, of in seeds.items()
        }
        for feeds, out in zip(before.feeds, before.results, strict=True)
    ]
    originals = [{name: results[name] for name in before.results[0]} for results in joint.results]
    _compare(before, originals, "decompose", notes)
    defaults = {t.name: onnx.numpy_helper.to_array(t) for t in before.model.graph.initializer}
    loss = _float_names(list(before.model.graph.output))[-1]
    targets = {
        e["name"]: e["target"]
        for e in signature["outputs"]
        if e["kind"].startswith("gradient") and e["name"] not in originals[0]
    }
    for feeds, results in zip(joint.feeds, joint.results, strict=True):
        feeds = defaults | feeds
        weights = {loss: np.ones(())} | {of: feeds[seed] for seed, of in seeds.items()}
        gradients = {target: results[name] for name, target in targets.items()}
        for name in gradients:
            _check_slope(before, feeds, weights, name, gradients, notes)


def _check_halves(joint: Subject, backward: Subject, notes: Counter[str]) -> None:
    forward = _rewritten(joint, "partition", "partition(part=forward)")
    backward.feeds = [
        feeds | saved for feeds, saved in zip(joint.feeds, forward.results, strict=True)
    ]
    both = [first | second for first, second in zip(forward.results, backward.results, strict=True)]
    _compare(
        joint, [{name: out[name] for name in joint.results[0]} for out in both], "partition", notes
    )


def check_stage(before: Subject, stage: str, notes: Counter[str]) -> Subject:
    """The stage's result, if it is right. `notes` counts the comparisons that showed nothing."""
    after = _rewritten(before, stage, pipeline_of(stage, before.model))
    try:
        if stage == "joint":
            _check_joint(before, after, notes)
        elif stage == "partition":
            _check_halves(before, after, notes)
        else:
            _compare(before, after.results, stage, notes)
    except RuntimeRefusal as refusal:
        if refusal.lacks_kernel and stage.startswith(_MAY_NEED_OTHER_KERNELS):
            raise Inconclusive(f"onnxruntime lacks a kernel for the result: {refusal}") from refusal
        raise Fault("does not run", refusal) from refusal
    return after
