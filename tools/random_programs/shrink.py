"""Makes a failing model as small as it can be while it fails in the same way."""

from collections import Counter
from collections.abc import Iterator

import onnx
from onnx import helper

from .checks import Fault, Inconclusive, Subject, admit, check_stage, pipeline_of
from .operators import cut
from .oracle import load
from .runtime import PassRefusal, RuntimeRefusal, Values, optimize

Candidate = tuple[onnx.ModelProto, list[Values]]


def _inner_values(subject: Subject) -> Iterator[tuple[list[onnx.ValueInfoProto], list[Values]]]:
    """For each tensor that a node makes: its declarations, static first, and its contents."""
    for name in [name for node in subject.model.graph.node for name in node.output if name]:
        try:
            session = load(cut(subject.model, [onnx.ValueInfoProto(name=name)]))
            found = [session(feeds) for feeds in subject.feeds]
        except RuntimeRefusal:
            continue
        if hasattr(found[0][name], "dtype"):
            dtype = helper.np_dtype_to_tensor_dtype(found[0][name].dtype)
            sizes = list(zip(*(values[name].shape for values in found), strict=False))
            dims = [
                each[0] if len(set(each)) == 1 else "N" + "_".join(map(str, each)) for each in sizes
            ]
            yield (
                [
                    helper.make_tensor_value_info(name, dtype, shape)
                    for shape in (dims, [None] * len(dims))
                ],
                found,
            )


def _candidates(subject: Subject) -> Iterator[Candidate]:
    model, outputs = subject.model, list(subject.model.graph.output)
    for output in outputs:
        yield cut(model, [output]), subject.feeds
    for output in outputs if len(outputs) > 2 else []:
        yield cut(model, [other for other in outputs if other is not output]), subject.feeds
    if model.functions:
        yield onnx.ModelProto.FromString(optimize(subject.data, "inline")), subject.feeds
    inner = list(_inner_values(subject))
    for (_, vague), _ in inner:
        yield cut(model, [vague]), subject.feeds
    for (precise, _), found in reversed(inner):
        if all(output.name != precise.name for output in outputs):
            feeds = [old | new for old, new in zip(subject.feeds, found, strict=True)]
            yield cut(model, outputs, [precise]), feeds


def _size(model: onnx.ModelProto) -> tuple[int, ...]:
    return (
        len(model.functions),
        len(model.graph.node),
        len(model.graph.output),
        len(model.graph.input),
    )


def shrink(subject: Subject, stage: str, fault: Fault) -> tuple[Subject, Fault]:
    while True:
        for model, feeds in _candidates(subject):
            if _size(model) >= _size(subject.model):
                continue
            names = {value.name for value in model.graph.input}
            try:
                smaller = admit(
                    model,
                    [{k: v for k, v in feed.items() if k in names} for feed in feeds],
                    Counter(),
                )
                check_stage(smaller, stage, Counter())
            except (Inconclusive, PassRefusal):
                continue
            except Fault as again:
                if again.kind == fault.kind:
                    subject, fault = smaller, again
                    break
        else:
            return subject, fault


def as_golden(subject: Subject, stage: str, fault: Fault) -> str:
    """A golden file without its expectation, which `onnxopt test --bless` adds after the fix."""
    comments = [
        f"RUN: onnxopt -p '{pipeline_of(stage, subject.model)}' %s",
        *str(fault).splitlines(),
    ]
    text = optimize(subject.data, "none", as_text=True).decode()
    return "".join(f"# {line}\n" for line in comments) + text
