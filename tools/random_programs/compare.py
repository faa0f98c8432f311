"""Whether two sets of results agree, and what could explain it if they do not."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .operators import DOUBLE, FLOAT, FLOATS, HALF, Array, cut, numpy_type, subgraphs
from .reference import NoVerdict, Reference
from .runtime import Values, optimize

TOLERANCE, HALF_TOLERANCE = 2e-4, 1e-2
_SHAKES = 24
_A_FEW_ROUNDINGS: dict[int, float] = {HALF: 2e-3, FLOAT: 1e-6, DOUBLE: 2e-15}

# Operators whose last bit depends on the kernel, which folding or another layout may change.
_KERNEL_ROUNDED = """Acos Acosh Asin Asinh Atan Atanh Cos Cosh CumSum Einsum Elu Celu Selu Erf Exp
    Gelu Gemm Log MatMul Mean Mish Pow ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean
    ReduceProd ReduceSum ReduceSumSquare Sigmoid Sin Sinh Softplus Softsign Sum Swish Tan Tanh"""

# The relative error that a node's result of some type is given; 0 for none.
Errors = Callable[[onnx.NodeProto, int], float]


def _at_each_node(node: onnx.NodeProto, dtype: int) -> float:
    return 0 if node.op_type == "Constant" else _A_FEW_ROUNDINGS[HALF if dtype == HALF else FLOAT]


def _at_kernels(node: onnx.NodeProto, dtype: int) -> float:
    """onnxruntime computes runs of float16 nodes in float, so each of those counts."""
    rounds = node.op_type in _KERNEL_ROUNDED.split() or (
        dtype == HALF and node.op_type != "Constant"
    )
    return _A_FEW_ROUNDINGS[dtype] if rounds else 0


def _close(actual: Array, expected: Array, tolerance: float) -> Array:
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if tolerance == 0:
        return np.asarray(same & ((np.signbit(actual) == np.signbit(expected)) | np.isnan(actual)))
    wide = expected.astype(np.float64)
    return np.asarray(
        same | np.isfinite(wide) & (abs(actual - wide) <= tolerance * (1 + abs(wide)))
    )


def differs(actual: Array, expected: Array, tolerance: float) -> bool:
    """Without a tolerance the bits must be equal, though any NaN is as good as another."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return True
    if actual.tobytes() == expected.tobytes():
        return False
    if expected.dtype.kind != "f":
        return True
    return not np.all(_close(actual, expected, tolerance))


def _shake(graph: onnx.GraphProto, errors: Errors, rng: np.random.Generator) -> None:
    types = {v.name: v.type.tensor_type.elem_type for v in [*graph.value_info, *graph.output]}
    nodes = []
    for node in graph.node:
        for subgraph in subgraphs(node):
            _shake(subgraph, errors, rng)
        nodes.append(node)
        for index, name in enumerate(node.output):
            if types.get(name) in FLOATS and (size := errors(node, types[name])):
                error = rng.uniform(0.5, 1, 2) * rng.choice([-1, 1], 2) * size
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


def _reference_result(model: onnx.ModelProto, feeds: Values, name: str) -> Array:
    """From the nodes that it needs, since onnx.reference may lack others."""
    return Reference(cut(model, [onnx.ValueInfoProto(name=name)]))(feeds)[name]


def _shaken_results(
    model: onnx.ModelProto, feeds: Values, name: str, errors: Errors
) -> list[Array]:
    typed = optimize(model.SerializeToString(), "inline,infer-shapes")
    rng, results = np.random.default_rng(0), []
    for _ in range(_SHAKES):
        shaken = onnx.ModelProto.FromString(typed)
        _shake(shaken.graph, errors, rng)
        with suppress(NoVerdict):
            results.append(_reference_result(shaken, feeds, name))
    return results


def rounding_explains(
    model: onnx.ModelProto,
    feeds: Values,
    name: str,
    actual: Array,
    expected: Array,
    tolerance: float,
) -> bool:
    """Whether each element that differs lies among those that onnx.reference gives for the
    original, once each node has an error of a few roundings."""
    results = _shaken_results(model, feeds, name, _at_each_node)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return any(not differs(actual, result, tolerance) for result in results)
    spread = np.array([result for result in results if result.shape == actual.shape], np.float64)
    if not len(spread):
        return False
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    slack = tolerance if actual.dtype.kind == "f" else 0

    def among(values: Array) -> Array:
        low, high = np.fmin.reduce(spread), np.fmax.reduce(spread)
        inside = (low <= values) & (values <= high)
        return np.asarray(inside | _close(values, spread, slack).any(axis=0))

    same = _close(ours, theirs, slack) if slack else actual == expected
    return bool(np.all(same | (among(ours) & among(theirs))))


def kernels_explain(
    models: tuple[onnx.ModelProto, onnx.ModelProto],
    feeds: Values,
    name: str,
    actual: Array,
    expected: Array,
    tolerance: float,
) -> bool:
    """Whether, for each element whose bits differ, onnx.reference gives both models the same bits,
    or gives the original results on both sides of the two, once its kernels round otherwise."""
    explained = _close(actual, expected, 0)
    with suppress(NoVerdict):
        old, new = (_reference_result(model, feeds, name) for model in models)
        if old.shape == new.shape == actual.shape:
            near = _close(actual, expected, tolerance if actual.dtype.kind == "f" else 0)
            explained = explained | (near & _close(new, old, 0))
    if explained.all():
        return True
    results = _shaken_results(models[0], feeds, name, _at_kernels)
    spread = [result for result in results if result.shape == actual.shape]
    if not spread:
        return False
    spanned = (np.fmin.reduce(spread) <= np.minimum(actual, expected)) & (
        np.maximum(actual, expected) <= np.fmax.reduce(spread)
    )
    return bool(np.all(explained | (spanned & (actual != expected))))  # no rounding flips a zero


def runtime_misjudges(
    model: onnx.ModelProto,
    feeds: Values,
    name: str,
    actual: Array,
    expected: Array,
    tolerance: float,
) -> bool:
    """Whether onnx.reference gives `actual` for the original, and not onnxruntime's `expected`."""
    try:
        truth = _reference_result(model, feeds, name)
    except NoVerdict:
        return False
    return differs(expected, truth, tolerance) and not differs(actual, truth, tolerance)
