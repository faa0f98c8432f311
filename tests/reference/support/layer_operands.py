"""Operands for the tests of onnxruntime's fused layers, and a judge for those without a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .runtime import Runner, Values


def operands(dtype: Any = np.float32, **shapes: tuple[int, ...] | None) -> Values:
    """Normal values of these shapes, the same at every call. None stays None."""
    rng = np.random.default_rng(0)
    return {
        name: None if shape is None else np.asarray(rng.standard_normal(shape), dtype)
        for name, shape in shapes.items()
    }


def given(inputs: Values) -> Values:
    return {name: value for name, value in inputs.items() if value is not None}


def in_numpy(model: onnx.ModelProto, function: Callable[..., Any]) -> Runner:
    """Runs `function` on the operands as doubles, by name. Several results are a tuple."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}

    def run(feeds: Values) -> Values:
        inputs = stored | feeds
        results = function(**{name: value.astype(np.float64) for name, value in inputs.items()})
        dtype = inputs[model.graph.node[0].input[0]].dtype
        results = results if isinstance(results, tuple) else (results,)
        return {y.name: np.asarray(results[i], dtype) for i, y in enumerate(model.graph.output)}

    return run
