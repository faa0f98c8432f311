"""Copies of a one-node model, each with one part that is wrong, extreme or missing."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

EXTREMES = [0, -7, 2**63 - 1, -(2**63)]


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.ModelProto.FromString(model.SerializeToString())


def _lists_near(items: list[int]) -> list[list[int]]:
    return [items[1:], [*items, 1], *([extreme] * len(items) for extreme in EXTREMES)]


@cache
def _runtime_schemas() -> dict[tuple[str, str], Any]:
    return {(schema.domain, schema.name): schema for schema in get_all_operator_schema()}


def _attribute_kinds(node: onnx.NodeProto) -> dict[str, int]:
    """Of those that the node has, or that the standard or the runtime says it may have."""
    is_standard = onnx.defs.has(node.op_type, node.domain)
    schema = (
        onnx.defs.get_schema(node.op_type, node.domain)
        if is_standard
        else _runtime_schemas().get((node.domain, node.op_type))
    )
    specs = schema.attributes if schema else {}
    kinds = {name: AttributeProto.AttributeType.Value(specs[name].type.name) for name in specs}
    return dict(sorted((kinds | {given.name: given.type for given in node.attribute}).items()))


def _with_odd_attributes(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    node = model.graph.node[0]
    given = {attribute.name: attribute for attribute in node.attribute}
    for name, kind in _attribute_kinds(node).items():
        items = list(given[name].ints) if name in given else [1, 1]
        choices: dict[int, list[Any]] = {
            AttributeProto.INT: EXTREMES,
            AttributeProto.INTS: _lists_near(items),
            AttributeProto.FLOATS: [[]],
            AttributeProto.STRINGS: [[]],
        }
        for value in choices.get(kind, []):
            result = _copy(model)
            del result.graph.node[0].attribute[:]
            result.graph.node[0].attribute.extend(a for a in node.attribute if a.name != name)
            result.graph.node[0].attribute.append(
                helper.make_attribute(name, value, attr_type=kind)
            )
            yield result


def _with_odd_constants(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    for index, tensor in enumerate(model.graph.initializer):
        array = numpy_helper.to_array(tensor)
        if array.dtype not in (np.int64, np.float32) or not array.size:
            continue
        extremes = EXTREMES if array.dtype == np.int64 else [np.nan, 1e30]
        others = [np.full_like(array, extreme) for extreme in extremes]
        for other in [*others, array.ravel()[1:], array.ravel()[0], array.ravel()[:0]]:
            result = _copy(model)
            result.graph.initializer[index].CopyFrom(numpy_helper.from_array(other, tensor.name))
            yield result


def _with_odd_shapes(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    for index, value in enumerate(model.graph.input):
        if not value.type.HasField("tensor_type"):
            continue
        dims = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        sizes = ([size] * len(dims) for size in (0, 2**62, None))
        for shape in (None, [], dims[1:], [*dims, 2], [1] * 70, *sizes):
            result = _copy(model)
            changed = helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape)
            result.graph.input[index].type.CopyFrom(changed)
            yield result


def _with_parts_left_out(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    node = model.graph.node[0]
    for index in range(len(model.graph.input)):
        result = _copy(model)
        result.graph.input[index].ClearField("type")
        yield result
    for index in (index for index, name in enumerate(node.input) if name):
        result = _copy(model)
        result.graph.node[0].input[index] = ""
        yield result
    for index in (index for index, name in enumerate(node.output) if name):
        result = _copy(model)
        result.graph.node[0].output[index] = ""
        del result.graph.output[:]
        result.graph.output.extend(y for y in model.graph.output if y.name != node.output[index])
        yield result


def edge_cases(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    yield from _with_odd_attributes(model)
    yield from _with_odd_constants(model)
    yield from _with_odd_shapes(model)
    yield from _with_parts_left_out(model)
