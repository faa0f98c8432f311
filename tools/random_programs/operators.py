"""What the standard and onnxruntime say about one node: its results, and whether it runs."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .runtime import RuntimeRefusal, Session

Shape = tuple[int, ...]
Array = np.ndarray[Any, Any]
# An element type, a shape and any known contents; None for an omitted input.
Operand = tuple[int, Shape, bytes | None] | None

FLOAT, DOUBLE, HALF = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16
INT8, INT16, INT32, INT64 = (
    TensorProto.INT8,
    TensorProto.INT16,
    TensorProto.INT32,
    TensorProto.INT64,
)
UINT8, UINT32, UINT64 = TensorProto.UINT8, TensorProto.UINT32, TensorProto.UINT64
BOOL = TensorProto.BOOL
MICROSOFT = "com.microsoft"
FLOATS = (FLOAT, DOUBLE, HALF)
INTEGERS = (INT8, INT16, INT32, INT64, UINT8, UINT32, UINT64)
NUMBERS = FLOATS + INTEGERS

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
REDUCTIONS = ["Reduce" + name for name in _REDUCTIONS.split()]

# The opset in which attributes became the inputs after the first, and their names.
MOVED_OPERANDS = {name: (18, ["axes"]) for name in REDUCTIONS} | {
    "Clip": (11, ["min", "max"]),
    "Pad": (11, ["pads", "value"]),
    "ReduceSum": (13, ["axes"]),
    "Slice": (10, ["starts", "ends", "axes"]),
    "Split": (13, ["split"]),
    "Squeeze": (13, ["axes"]),
    "TopK": (10, ["k"]),
    "Unsqueeze": (13, ["axes"]),
}


class Unfit(Exception):
    """The node would be invalid, or onnxruntime could not run it."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


@cache
def numpy_type(dtype: int) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(dtype))


@cache
def schema_of(op: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        schema = onnx.defs.get_schema(op, opset)
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated else schema


@lru_cache(maxsize=1 << 16)
def infer(node: bytes, opset: int, operands: tuple[Operand, ...]) -> list[tuple[int, Shape]]:
    """The types and shapes of a node's results; empty if it is invalid or they are not known."""
    proto = onnx.NodeProto.FromString(node)
    types, contents = {}, {}
    for index, operand in enumerate(operands):
        proto.input.append(f"i{index}" if operand else "")
        if operand:
            dtype, shape, data = operand
            types[f"i{index}"] = helper.make_tensor_type_proto(dtype, shape)
            if data is not None:
                array = np.frombuffer(data, numpy_type(dtype)).reshape(shape)
                contents[f"i{index}"] = numpy_helper.from_array(array)
    schema = schema_of(proto.op_type, opset)
    if schema is None:
        return []
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, proto, types, contents, opset_imports=[helper.make_opsetid("", opset)]
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return []
    results = [found.get(name, onnx.TypeProto()).tensor_type for name in proto.output]
    if not all(map(_is_known, results)) or not _has_kernel(proto, schema.since_version, types):
        return []
    return [(t.elem_type, tuple(dim.dim_value for dim in t.shape.dim)) for t in results]


def _is_known(tensor: onnx.TypeProto.Tensor) -> bool:
    return tensor.HasField("shape") and all(
        dim.HasField("dim_value") and dim.dim_value >= 0 for dim in tensor.shape.dim
    )


_kernels: dict[tuple[Any, ...], bool] = {}


def _has_kernel(node: onnx.NodeProto, version: int, types: dict[str, onnx.TypeProto]) -> bool:
    key = (node.op_type, version, *(t.tensor_type.elem_type for t in types.values()))
    if key not in _kernels:
        inputs = [helper.make_value_info(name, type_) for name, type_ in types.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        try:
            Session(
                make_model(helper.make_graph([node], "probe", inputs, outputs), max(version, 7))
            )
            _kernels[key] = True
        except RuntimeRefusal as refusal:
            _kernels[key] = not refusal.lacks_kernel
    return _kernels[key]


def make_model(
    graph: onnx.GraphProto, opset: int, functions: Sequence[onnx.FunctionProto] = ()
) -> onnx.ModelProto:
    imports = [helper.make_opsetid("", opset)]
    version = max(helper.find_min_ir_version_for(imports), 9 if functions else 4)
    imports += [helper.make_opsetid("local", 1)] if functions else []
    model = onnx.ModelProto(
        ir_version=version, graph=graph, opset_import=imports, functions=functions
    )
    if any(node.domain == MICROSOFT for node in all_nodes(model)):
        for importer in [model.opset_import, *(f.opset_import for f in model.functions)]:
            importer.add(domain=MICROSOFT, version=1)
    return model


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in nodes:  # the list grows as it is read
        nodes += [inner for graph in subgraphs(node) for inner in graph.node]
    return nodes


def free_names(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """What the nodes read from outside, in order of first use."""
    defined, free = {""}, dict[str, bool]()
    for node in nodes:
        reads = list(node.input)
        for graph in subgraphs(node):
            own = {v.name for v in graph.input} | {t.name for t in graph.initializer}
            reads += [name for name in free_names(graph.node) if name not in own]
        free |= {name: True for name in reads if name not in defined}
        defined.update(node.output)
    return list(free)


def cut(
    model: onnx.ModelProto,
    outputs: Sequence[onnx.ValueInfoProto],
    inputs: Sequence[onnx.ValueInfoProto] = (),
) -> onnx.ModelProto:
    """What those outputs need, if the values in `inputs` are fed."""
    fed, needed = {value.name for value in inputs}, {value.name for value in outputs}
    nodes: list[onnx.NodeProto] = []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output) - fed:
            nodes.insert(0, node)
            needed.update(free_names([node]))
    kept = [value for value in [*model.graph.input, *inputs] if value.name in needed]
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    calls = any(b"local" in node.SerializeToString() for node in nodes)
    return onnx.ModelProto(
        ir_version=model.ir_version,
        opset_import=[entry for entry in model.opset_import if calls or entry.domain != "local"],
        graph=helper.make_graph(nodes, "g", kept, outputs, weights),
        functions=model.functions if calls else [],
    )
