"""SwiGLU, GeGLU and GroupedMatMul."""

import numpy as np
import pytest

from support import op_counts, optimize, signature
from support.new_opsets import assert_has_gradients, assert_runs_lowered, new_node
from support.runtime_operators import assert_left

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.normal(0, 1, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("SwiGLU", {}), ("SwiGLU", {"alpha": 1.7}), ("GeGLU", {}), ("GeGLU", {"approximate": "tanh"})],
)
def test_gate(op_type, attributes, dtype):
    runs = [{name: 3 * normal(n, 4, dtype=dtype) for name in "ab"} for n in (3, 1, 0)]
    model, _ = new_node(op_type, runs[0], dims={"a": ["N", 4], "b": ["M", "C"]}, **attributes)
    assert_runs_lowered(model, *runs)
    if dtype == np.float32:
        assert_has_gradients(model, ["a", "b"], *runs[:2])


def experts(rows, selections, transposed=0, index_type=np.int64):
    return {
        "x": normal(rows, 3),
        "w": normal(4, 5, 3) if transposed else normal(4, 3, 5),
        "groups": RNG.integers(0, 4, (rows, selections)).astype(index_type),
        "bias": normal(4, 5),
    }


@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_product_of_any_size(transposed):
    runs = [experts(*size, transposed, np.int32) for size in [(6, 2), (1, 1), (0, 2), (2, 0)]]
    dims = {"x": ["M", 3], "groups": ["M", "S"]}
    model, _ = new_node("GroupedMatMul", runs[0], dims=dims, transB=transposed)
    assert_runs_lowered(model, *runs)
    assert_has_gradients(model, ["x", "w", "bias"], *runs[:2])


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("rows", [2, 3])
def test_weights_are_copied_only_for_few_selections(rows, transposed):
    inputs = experts(rows, 2, transposed)
    model, feeds = new_node("GroupedMatMul", inputs, stored=["w", "bias"], transB=transposed)
    assert_runs_lowered(model, feeds)
    assert_has_gradients(model, ["x", "w"], feeds)
    assert ("Squeeze" not in op_counts(optimize(model, "decompose"))) == (rows * 2 > 4)
    for pipeline in ("joint", "decompose,joint"):
        trained = {port.get("target") for port in signature(optimize(model, pipeline))["outputs"]}
        assert {"w", "bias"} <= trained


def test_bad_operands_are_named():
    assert_left(new_node("GeGLU", {"a": normal(2), "b": normal(2)}, approximate="x")[0], "approx")
    assert_left(new_node("SwiGLU", {"a": normal(2), "b": normal(1)})[0], "differ in shape")
    assert_left(new_node("GroupedMatMul", experts(2, 2) | {"bias": normal(5)})[0], "rank")
