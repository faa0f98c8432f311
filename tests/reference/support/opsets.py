"""Converting models between opsets."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

from .compare import assert_same_outputs
from .models import Model
from .program import optimize
from .runtime import Runner, runner
from .runtime_operators import single_node


def opset_of(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain == ""), 0)


def convert(model: Model, to: int) -> onnx.ModelProto:
    result = optimize(model, f"convert-opset(to={to})")
    assert opset_of(result) == to
    return result


def small(opset: int, text: str) -> str:
    return f'<ir_version: 8, opset_import: ["" : {opset}]> g {text}'


def noise(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_converts(
    op_type: str,
    inputs: dict[str, Any],
    opset: int,
    targets: Iterable[int],
    *,
    fixed: bool = False,
    judge: Any = runner,
    tolerance: float | None = 0,
    **settings: Any,
) -> onnx.ModelProto:
    """One node keeps its results, to the bit unless a `tolerance` is given, on onnxruntime.

    The first input has symbolic sizes unless it is `fixed`. `judge` loads the original, and
    `settings` go to single_node. Returns the model of the last target.
    """
    first, value = next(iter(inputs.items()))
    dims: Any = None if fixed else {first: [f"d{axis}" for axis in range(np.ndim(value))]}
    model, feeds = single_node(op_type, inputs, domain="", opset=opset, dims=dims, **settings)
    original: Runner = judge(model)
    expected, result = original(feeds), model
    for to in targets:
        result = convert(model, to)
        assert_same_outputs(runner(result)(feeds), expected, rtol=tolerance, atol=tolerance)
    return result
