"""Checking declared types, formulas included, against real values."""

from typing import Any

import numpy as np
import onnx

from .models import all_nodes
from .program import optimize
from .runtime import Values


def without_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that declares no intermediate value, and no size in a subgraph."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    subgraphs = [a.g for node in all_nodes(bare.graph) for a in node.attribute if a.HasField("g")]
    for graph in [bare.graph, *subgraphs]:
        del graph.value_info[:]
    for value in (value for graph in subgraphs for value in [*graph.input, *graph.output]):
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    return bare


def infer(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with what inference finds from its inputs alone."""
    bare = without_types(model)
    for output in bare.graph.output:
        output.ClearField("type")
    return optimize(bare, "infer-shapes", check=False)


def declared_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    return {value.name: value.type for value in [*model.graph.value_info, *model.graph.output]}


def symbol_values(model: onnx.ModelProto, feeds: Values) -> dict[str, int]:
    """The sizes that the inputs' dim_params stand for in one run."""
    return {
        dim.dim_param: np.shape(feeds[value.name])[axis]
        for value in model.graph.input
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.dim_param
    }


def _size(dim: onnx.TensorShapeProto.Dimension, symbols: dict[str, int]) -> Any:
    functions = {"min": min, "broadcast": lambda a, b: b if a == 1 else a, "__builtins__": {}}
    return eval(dim.dim_param, functions, symbols) if dim.dim_param else dim.dim_value


def assert_describes(kind: onnx.TypeProto, value: Any, symbols: dict[str, int], name: str) -> None:
    """All that the type says is true of the value."""
    if kind.HasField("optional_type"):
        if value is not None:
            assert_describes(kind.optional_type.elem_type, value, symbols, name)
    elif kind.HasField("sequence_type"):
        assert isinstance(value, list), name
        for item in value:
            assert_describes(kind.sequence_type.elem_type, item, symbols, name)
    elif kind.HasField("map_type"):
        assert isinstance(value, dict), name
    else:
        tensor, array = kind.tensor_type, np.asarray(value)
        assert tensor.elem_type == onnx.helper.np_dtype_to_tensor_dtype(array.dtype), name
        if tensor.HasField("shape"):
            assert len(tensor.shape.dim) == array.ndim, name
        for dim, size in zip(tensor.shape.dim, array.shape, strict=False):
            if dim.WhichOneof("value"):
                assert _size(dim, symbols) == size, f"{name}: {dim} at {symbols} is not {size}"
