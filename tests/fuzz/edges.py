"""Copies of a one-node model, each with one wrong or extreme attribute, operand or shape."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

EXTREMES = [0, -7, 2**63 - 1, -(2**63)]


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.ModelProto.FromString(model.SerializeToString())


def _lists_near(items: list[int]) -> list[list[int]]:
    return [items[1:], [*items, 1], *([extreme] * len(items) for extreme in EXTREMES)]


def _with_odd_attributes(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    node = model.graph.node[0]
    given = {attribute.name: attribute for attribute in node.attribute}
    for name, spec in onnx.defs.get_schema(node.op_type, node.domain).attributes.items():
        kind = AttributeProto.AttributeType.Value(spec.type.name)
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
        for shape in ([], dims[1:], [*dims, 2], [0] * len(dims), [2**62] * len(dims), [1] * 70):
            result = _copy(model)
            changed = helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape)
            result.graph.input[index].type.CopyFrom(changed)
            yield result


def edge_cases(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    yield from _with_odd_attributes(model)
    yield from _with_odd_constants(model)
    yield from _with_odd_shapes(model)
