"""Operands for causal convolutions and linear attention."""

from typing import Any

import numpy as np
import onnx

from .runtime import Values

RNG = np.random.default_rng(0)
UPDATE_RULES = ["linear", "gated", "delta", "gated_delta"]


def floats(*shape: int, dtype: Any = np.float32) -> Any:
    return (RNG.standard_normal(shape) / 2).astype(dtype)


def given(operands: Values) -> Values:
    """Without the omitted ones, as feeds."""
    return {name: value for name, value in operands.items() if value is not None}


def symbolic(operands: Values, **axes: int) -> dict[str, list[str | int]]:
    """Shapes in which the named axes, such as batch=0, of all operands of rank 3 are dynamic."""
    names = {axis: name for name, axis in axes.items()}
    return {
        name: [names.get(axis, size) for axis, size in enumerate(value.shape)]
        for name, value in given(operands).items()
        if value.ndim == 3
    }


def without_ranks(model: onnx.ModelProto) -> onnx.ModelProto:
    hidden = onnx.ModelProto()
    hidden.CopyFrom(model)
    for value in hidden.graph.input:
        value.type.tensor_type.ClearField("shape")
    return hidden


def conv_operands(
    batch: int, length: int, *, taps: int = 3, dilation: int = 1, full: bool = True
) -> Values:
    return {
        "x": floats(batch, 4, length),
        "w": floats(4, 1, taps),
        "bias": floats(4) if full else None,
        "past": floats(batch, 4, (taps - 1) * dilation) if full else None,
    }


def attention_operands(
    batch: int,
    length: int,
    rule: str = "gated_delta",
    heads: tuple[int, int, int] = (2, 2, 2),
    *,
    past: bool = True,
    per_key: bool = False,
) -> Values:
    """`heads` are those of queries, keys and values. `per_key` also makes all heads share beta."""
    queries, keys, values = heads
    decay = -np.abs(floats(batch, length, values * (3 if per_key else 1)))
    return {
        "q": floats(batch, length, queries * 3),
        "k": floats(batch, length, keys * 3),
        "v": floats(batch, length, values * 2),
        "past": floats(batch, values, 3, 2) if past else None,
        "decay": decay if "gated" in rule else None,
        "beta": np.abs(floats(batch, length, 1 if per_key else values))
        if "delta" in rule
        else None,
    }
