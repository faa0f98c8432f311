"""Seeded random inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from .models import Model, as_model
from .runtime import Values

# One size for every symbolic dimension, or sizes by name, where the others are DEFAULT_SIZE.
Sizes = int | Mapping[str, int]
# The lowest and highest element of an input, by name.
Ranges = Mapping[str, tuple[float, float]]

DEFAULT_SIZE = 3


def _size(dim: onnx.TensorShapeProto.Dimension, sizes: Sizes) -> int:
    if dim.HasField("dim_value"):
        return dim.dim_value
    return sizes if isinstance(sizes, int) else sizes.get(dim.dim_param, DEFAULT_SIZE)


def _random_value(
    kind: onnx.TypeProto, sizes: Sizes, limits: tuple[float, float] | None, rng: np.random.Generator
) -> Any:
    if kind.HasField("sequence_type"):
        return [_random_value(kind.sequence_type.elem_type, sizes, limits, rng) for _ in range(3)]
    if kind.HasField("optional_type"):
        return _random_value(kind.optional_type.elem_type, sizes, limits, rng)
    shape = [_size(dim, sizes) for dim in kind.tensor_type.shape.dim]
    name = onnx.TensorProto.DataType.Name(kind.tensor_type.elem_type)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
    if "FLOAT" in name or name == "DOUBLE":
        reals = rng.uniform(*limits, shape) if limits else rng.standard_normal(shape)
        return np.asarray(reals).astype(dtype)
    low, high = limits or (0, 1)
    integers = np.asarray(rng.integers(int(low), int(high), shape, endpoint=True))
    return (integers.astype(str) if name == "STRING" else integers).astype(dtype)


def make_inputs(
    model: Model, sizes: Sizes = DEFAULT_SIZE, *, seed: int = 0, ranges: Ranges | None = None
) -> Values:
    """A value for each input without a default, and for each that `ranges` names.

    Outside `ranges`, floats are standard normal and integers are 0 or 1. An input's values depend
    on its name and not on its place, so two models get the same for the inputs they share.
    """
    graph, ranges = as_model(model).graph, ranges or {}
    defaults = {tensor.name for tensor in graph.initializer}
    return {
        value.name: _random_value(
            value.type,
            sizes,
            ranges.get(value.name),
            np.random.default_rng([seed, *value.name.encode()]),
        )
        for value in graph.input
        if value.name not in defaults or value.name in ranges
    }
