"""Whether two sets of results agree, and what could explain it if they do not."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from .operators import FLOATS, HALF, Array, numpy_type, subgraphs
from .runtime import RuntimeRefusal, Session, Values, optimize

TOLERANCE, HALF_TOLERANCE = 2e-4, 1e-2


def differs(actual: Array, expected: Array, tolerance: float, *, finite_only: bool) -> bool:
    """Without a tolerance the bits must be equal, though any NaN is as good as another."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return True
    if actual.tobytes() == expected.tobytes():
        return False
    if expected.dtype.kind != "f":
        return True
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if tolerance == 0:
        return not np.all(same & ((np.signbit(actual) == np.signbit(expected)) | np.isnan(actual)))
    finite, wide = np.isfinite(expected), expected.astype(np.float64)
    same |= finite & (abs(actual - wide) <= tolerance * (1 + abs(wide)))
    return not np.all(same | (~finite & finite_only))


def _shake(graph: onnx.GraphProto, rng: np.random.Generator) -> None:
    types = {v.name: v.type.tensor_type.elem_type for v in [*graph.value_info, *graph.output]}
    nodes = []
    for node in graph.node:
        for subgraph in subgraphs(node):
            _shake(subgraph, rng)
        nodes.append(node)
        for index, name in enumerate(node.output):
            if types.get(name) in FLOATS and node.op_type != "Constant":
                error = (
                    rng.uniform(0.5, 1, 2)
                    * rng.choice([-1, 1], 2)
                    * (2e-3 if types[name] == HALF else 1e-6)
                )
                for suffix, number in (("factor", 1 + error[0]), ("term", error[1])):
                    array = np.array(number, numpy_type(types[name]))
                    nodes.append(
                        helper.make_node(
                            "Constant",
                            [],
                            [f"{name}/{suffix}"],
                            value=numpy_helper.from_array(array),
                        )
                    )
                node.output[index] = f"{name}/exact"
                nodes.append(
                    helper.make_node("Mul", [f"{name}/exact", f"{name}/factor"], [f"{name}/scaled"])
                )
                nodes.append(helper.make_node("Add", [f"{name}/scaled", f"{name}/term"], [name]))
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(copies)


def is_ill_conditioned(model: onnx.ModelProto, feeds: Values, name: str, tolerance: float) -> bool:
    """Whether that output moves visibly once each node is given an error of a few roundings."""
    typed = optimize(model.SerializeToString(), "inline,infer-shapes")
    expected, rng = Session(model)(feeds)[name], np.random.default_rng(0)
    for _ in range(12):
        shaken = onnx.ModelProto.FromString(typed)
        _shake(shaken.graph, rng)
        try:
            if differs(Session(shaken)(feeds)[name], expected, tolerance / 2, finite_only=False):
                return True
        except RuntimeRefusal:
            continue
    return False


def runtime_misjudges(
    model: onnx.ModelProto, feeds: Values, name: str, actual: Array, expected: Array
) -> bool:
    """Whether onnxruntime's `expected` for the original is wrong, by onnx.reference.

    That must also confirm `actual`, unless an input is empty: then onnxruntime may leave any
    result unwritten, or accept operands that do not fit.
    """
    own = {value.name: feeds[value.name] for value in model.graph.input if value.name in feeds}
    has_empty = any(array.size == 0 for array in own.values())
    try:
        [reference] = ReferenceEvaluator(model).run([name], own)
    except Exception:  # it raises whatever numpy does
        return has_empty
    truth = np.asarray(reference)
    return differs(expected, truth, TOLERANCE, finite_only=False) and (
        has_empty or not differs(actual, truth, TOLERANCE, finite_only=False)
    )
