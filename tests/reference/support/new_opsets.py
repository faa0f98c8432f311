"""Operators that are newer than onnxruntime, which runs their lowered forms alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from .compare import assert_same_outputs
from .gradients import check_gradients
from .models import op_counts
from .program import optimize
from .runtime import Values, reference_runner, run
from .runtime_operators import single_node
from .shapes import assert_describes, declared_types, infer, symbol_values


def new_node(op_type: str, inputs: Values, **more: Any) -> tuple[onnx.ModelProto, Values]:
    """As single_node, in opset 29."""
    model, feeds = single_node(op_type, inputs, domain="", opset=29, **more)
    model.ir_version = 14
    return model, feeds


def runnable_forms(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    op_type = model.graph.node[0].op_type
    for pipeline in (
        "convert-opset(to=11)",
        f"decompose(ops={op_type}),simplify,convert-opset(to=21),simplify",
    ):
        result = optimize(model, pipeline, "--verify-each")
        assert op_type not in op_counts(result)
        yield result


def assert_runs_lowered(model: onnx.ModelProto, *runs: Values, **tolerance: float) -> None:
    """The inferred shapes are true, and onnxruntime gives the reference's results."""
    with np.errstate(all="ignore"):
        expected = [reference_runner(model)(feeds) for feeds in runs]
    types = declared_types(infer(model))
    for feeds, results in zip(runs, expected, strict=True):
        for name, value in results.items():
            assert_describes(types[name], value, symbol_values(model, feeds), name)
    for lowered in runnable_forms(model):
        for feeds, results in zip(runs, expected, strict=True):
            assert_same_outputs(run(lowered, feeds), results, **tolerance)


def folded(op_type: str, inputs: Values, **attributes: Any) -> tuple[Any, Any]:
    """What `fold` makes of a node of constants, and what onnx.reference does."""
    model, _ = new_node(op_type, inputs, stored=list(inputs), **attributes)
    result = optimize(model, "fold")
    assert not result.graph.node
    with np.errstate(all="ignore"):
        expected = reference_runner(model)({})["y0"]
    return onnx.numpy_helper.to_array(result.graph.initializer[0]), expected


def runnable_joints(model: onnx.ModelProto, wrt: list[str]) -> Iterator[onnx.ModelProto]:
    """By the operator's gradient rule if it has one, and through its lowered form."""
    joint = f"joint({','.join(f'wrt={name}' for name in wrt)})"
    for pipeline in (f"{joint},convert-opset(to=18)", f"convert-opset(to=18),{joint}"):
        yield optimize(model, pipeline, "--verify-each")


def assert_has_gradients(model: onnx.ModelProto, wrt: list[str], *runs: Values) -> None:
    rng = np.random.default_rng(0)
    for joint in runnable_joints(model, wrt):
        for feeds in runs:
            y = reference_runner(model)(feeds)["y0"]
            check_gradients(joint, feeds | {"y0.grad": rng.normal(size=y.shape).astype(y.dtype)})
