"""Models in the forms that tests write them in."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.parser

# A string is ONNX text.
Model = onnx.ModelProto | str | Path


def as_model(model: Model) -> onnx.ModelProto:
    """Reads the model with the onnx package alone."""
    if isinstance(model, Path):
        return as_model(model.read_text()) if model.suffix == ".onnxtxt" else onnx.load(model)
    return onnx.parser.parse_model(model) if isinstance(model, str) else model


def all_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    """The nodes of a graph and of those inside it."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            for subgraph in [attribute.g, *attribute.graphs]:
                yield from all_nodes(subgraph)


def op_counts(model: onnx.ModelProto) -> Counter[str]:
    return Counter(node.op_type for node in all_nodes(model.graph))
