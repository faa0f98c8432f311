"""Cuts a model into models of one node each."""

from collections.abc import Iterator

import onnx
from onnx import helper


def single_node_models(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """An operand keeps its stored tensor, or the type that the model declares for it."""
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    declared = {value.name: value for value in (*graph.value_info, *graph.output, *graph.input)}
    for node in graph.node:
        operands = [name for name in dict.fromkeys(node.input) if name]
        part = helper.make_graph(
            [node],
            "g",
            [declared.get(x, onnx.ValueInfoProto(name=x)) for x in operands if x not in stored],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
            [stored[name] for name in operands if name in stored],
        )
        yield helper.make_model(part, opset_imports=model.opset_import, ir_version=model.ir_version)
