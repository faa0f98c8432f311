"""Cutting one large weight into many pieces reads it a few times, not once for each piece."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import onnxopt

SIZE = 64


def bytes_read() -> int:
    """By this process, and by the children that it has waited for."""
    return int(Path("/proc/self/io").read_text().split()[1])


def cutting(op: str, axis: int, stack: np.ndarray, negated: bool) -> onnx.ModelProto:
    nodes = [helper.make_node("Neg", ["stack"], ["whole"])] if negated else []
    whole = "whole" if negated else "stack"
    constants = {"stack": stack, "axes": np.int64([axis])}
    pieces = [f"piece{i}" for i in range(SIZE)]
    for i, piece in enumerate(pieces):
        constants |= {f"at{i}": np.int64([[i]] if op == "GatherND" else [i])}
        if op == "Slice":
            constants |= {f"end{i}": np.int64([i + 1])}
            nodes += [helper.make_node(op, [whole, f"at{i}", f"end{i}", "axes"], [piece])]
        elif op != "Split":
            along = axis if op == "Gather" else None
            nodes += [helper.make_node(op, [whole, f"at{i}"], [piece], axis=along)]
    if op == "Split":
        nodes += [helper.make_node(op, [whole], pieces, axis=axis, num_outputs=SIZE)]
    nodes += [helper.make_node("Transpose", [piece], [f"{piece}.t"]) for piece in pieces]
    nodes += [helper.make_node("Max", ["x", *(f"{piece}.t" for piece in pieces)], ["y"])]
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [None] * 3) for n in "xy")
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "stacked", [x], [y], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


@pytest.mark.parametrize("negated", [False, True])
@pytest.mark.parametrize(
    ("op", "axis"),
    [("GatherND", 0), *((op, axis) for op in ("Gather", "Slice", "Split") for axis in range(3))],
)
def test_pieces_of_one_weight(tmp_path, op, axis, negated):
    stack = np.random.default_rng(0).normal(size=[SIZE] * 3).astype(np.float32)
    onnx.save(cutting(op, axis, stack, negated), tmp_path / "in.onnx")
    before = bytes_read()
    onnxopt("-p", "simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert stack.nbytes <= bytes_read() - before < 6 * stack.nbytes

    graph = onnx.load(tmp_path / "out.onnx").graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    pieces = [stored[name].T for name in graph.node[0].input[1:]]
    np.testing.assert_array_equal(np.concatenate(pieces, axis), -stack if negated else stack)
