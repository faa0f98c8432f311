"""A form becomes a model of one opset and element type."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.defs import OpSchema

from runtimes import Tensors

from . import element_types
from .forms import Array, Form, Stored, input_names, signed


class Inexpressible(Exception):
    """The standard has no such node in that opset."""


@dataclass(frozen=True)
class Probe:
    form: Form
    opset: int
    dtype: str | None  # None leaves the form's own
    ir_version: int | None = None

    def __hash__(self) -> int:
        return hash((id(self.form), self.opset, self.dtype, self.ir_version))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Probe) and self.form is other.form and hash(self) == hash(other)


@cache
def schema_in(op: str, opset: int) -> OpSchema | None:
    if not onnx.defs.has(op, opset):
        return None
    schema = onnx.defs.get_schema(op, opset)
    return None if schema.deprecated else schema


def working_formal(schema: OpSchema) -> OpSchema.FormalParameter:
    """The one whose type a target file calls `dtype`."""
    return next((f for f in schema.inputs if len(f.types) > 1), schema.outputs[0])


@cache
def allowed_types(op: str, opset: int) -> frozenset[str]:
    schema = schema_in(op, opset)
    names = working_formal(schema).types if schema else ()
    return frozenset(name for name in element_types.ALL if f"tensor({name})" in names)


def operand_array(operand: Any) -> Array:
    if isinstance(operand, Stored):
        return operand.array
    array = np.asarray(operand)
    is_python = isinstance(operand, list | float)
    return array.astype(np.float32) if is_python and array.dtype.kind == "f" else array


def is_stored(operand: Any) -> bool:
    return not isinstance(operand, np.ndarray | tuple)


class _Graph:
    def __init__(self, symbolic_size: int | None = None) -> None:
        self.symbolic_size = symbolic_size
        self.proto = onnx.GraphProto(name="main")
        self.feeds: Tensors = {}

    def add_node(self, op: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.proto.node.append(helper.make_node(op, inputs, [output], output, **attributes))
        return output

    def store(self, name: str, array: Array) -> str:
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def feed(self, name: str, array: Array) -> str:
        dtype = element_types.name_of(array)
        if dtype in element_types.NARROW:
            wide = self.feed(f"{name}_wide", array.astype(np.float32))
            return self.add_node("Cast", [wide], name, to=element_types.code(dtype))
        code = element_types.code(dtype)
        shape = ["n" if size == self.symbolic_size else size for size in array.shape]
        self.proto.input.append(helper.make_tensor_value_info(name, code, shape))
        self.feeds[name] = array
        return name

    def measure(self, name: str, sizes: Array) -> str:
        whole = self.feed(f"{name}_whole", np.zeros(sizes.ravel(), np.float32))
        shape = self.add_node("Shape", [whole], f"{name}_shape")
        if sizes.ndim:
            return shape
        return self.add_node("Gather", [shape, self.store(f"{name}_0th", np.array(0))], name)


def _add_operand(graph: _Graph, probe: Probe, name: str, is_typed: bool) -> list[str]:
    def typed(operand: Any) -> Array:
        array = operand_array(operand)
        return element_types.converted(array, probe.dtype) if is_typed and probe.dtype else array

    operand = probe.form.arguments.get(name)
    if operand is None:
        return [""]
    if isinstance(operand, tuple):
        return [graph.feed(f"{name}{i}", typed(part)) for i, part in enumerate(operand)]
    if name == probe.form.measured:
        return [graph.measure(name, typed(operand))]
    return [(graph.store if is_stored(operand) else graph.feed)(name, typed(operand))]


def _attributes(probe: Probe, schema: OpSchema) -> dict[str, Any]:
    """In an older opset, some inputs of the newest are attributes."""
    names = input_names(probe.form.op)
    attributes = {}
    for name, value in probe.form.arguments.items():
        if name in names[: len(schema.inputs)]:
            continue
        if name not in schema.attributes or (name in names and not is_stored(value)):
            raise Inexpressible
        if name in names:
            if name == probe.form.measured:
                raise Inexpressible
            value = operand_array(value).tolist()
        elif isinstance(value, np.ndarray):
            value = numpy_helper.from_array(element_types.converted(value, probe.dtype or "float"))
        attributes[name] = value
    return attributes


def _single_node(probe: Probe, schema: OpSchema) -> _Graph:
    form, group = probe.form, working_formal(schema).type_str
    graph = _Graph(operand_array(form.arguments[form.measured]).flat[0] if form.measured else None)
    inputs = []
    for name, formal in zip(input_names(form.op), schema.inputs, strict=False):
        inputs += _add_operand(graph, probe, name, formal.type_str == group or name in form.tied)
    while inputs and not inputs[-1]:
        inputs.pop()
    outputs = [f"result{i}" for i in range(form.outputs)]
    attributes = _attributes(probe, schema)
    graph.proto.node.append(helper.make_node(form.op, inputs, outputs, "probed", **attributes))
    graph.proto.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return graph


def _whole_graph(form: Form) -> _Graph:
    graph = _Graph()
    graph.proto = onnx.parser.parse_graph(f"main {form.text}")
    for seed, value in enumerate(graph.proto.input):
        tensor = value.type.tensor_type
        array = signed(*(dim.dim_value for dim in tensor.shape.dim), seed=seed)
        dtype = element_types.name_of_code(tensor.elem_type)
        given = form.arguments.get(value.name)
        graph.feeds[value.name] = element_types.converted(array, dtype) if given is None else given
    return graph


def _inferred(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Inexpressible from error


def _widen_results(model: onnx.ModelProto, hidden_types: tuple[str, ...]) -> None:
    for value in model.graph.output:
        tensor = value.type.tensor_type
        if element_types.name_of_code(tensor.elem_type) in hidden_types:
            model.graph.value_info.append(value)
            name = f"{value.name}_wide"
            tensor.elem_type = onnx.TensorProto.FLOAT
            cast = helper.make_node("Cast", [value.name], [name], name, to=tensor.elem_type)
            model.graph.node.append(cast)
            value.name = name


def build(probe: Probe, hidden_types: tuple[str, ...]) -> tuple[onnx.ModelProto, Tensors]:
    """Results of the hidden types are cast to float. Those of unknown rank have no shape yet."""
    form, schema = probe.form, schema_in(probe.form.op, probe.opset)
    if not schema or not form.since <= probe.opset <= form.until:
        raise Inexpressible
    if probe.dtype and probe.dtype not in allowed_types(form.op, probe.opset):
        raise Inexpressible
    if not form.text and form.outputs > schema.max_output:
        raise Inexpressible
    graph = _whole_graph(form) if form.text else _single_node(probe, schema)
    opsets = [helper.make_opsetid("", probe.opset)]
    ir_version = probe.ir_version or max(4, helper.find_min_ir_version_for(opsets))
    model = _inferred(helper.make_model(graph.proto, opset_imports=opsets, ir_version=ir_version))
    _widen_results(model, hidden_types)
    for value in model.graph.output:
        for dim in value.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")
    return model, graph.feeds
