"""Expm1, Log1p and LogCumSumExp stay accurate when they are folded, lowered or differentiated."""

import numpy as np
import pytest

from support import assert_close, op_counts, optimize, run
from support.new_opsets import (
    assert_has_gradients,
    assert_runs_lowered,
    folded,
    new_node,
    runnable_forms,
    runnable_joints,
)

FLOATS = [np.float16, np.float32, np.float64]
INF = np.inf


def whole_range(dtype):
    info = np.finfo(dtype)
    sizes = np.exp(np.linspace(np.log(float(info.smallest_subnormal)), 2, 300))
    sizes = np.concatenate([sizes, np.linspace(0, 2, 201), [1 - info.eps, 11, 80, info.max, INF]])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


def assert_within_roundings(actual, expected, roundings):
    assert_close(actual, expected, rtol=roundings * float(np.finfo(expected.dtype).eps), atol=0)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op_type", "exact"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_result_is_within_a_few_roundings_everywhere(op_type, exact, dtype):
    x = whole_range(dtype)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(dtype)
    model, feeds = new_node(op_type, {"x": x})
    for lowered in runnable_forms(model):
        assert_within_roundings(run(lowered, feeds)["y0"], expected, 4)
    assert_within_roundings(folded(op_type, {"x": x})[0], expected, 4)


@pytest.mark.parametrize("op_type", ["Expm1", "Log1p"])
def test_slope_is_accurate_near_zero_and_far_from_it(op_type):
    x = np.array([0, 1e-30, -1e-12, 3e-8, 1e-4, -0.5, 0.999, 1, 7, 60], np.float32)
    x = np.append(x, np.float32(-40 if op_type == "Expm1" else -0.9999))
    wide = x.astype(np.float64)
    slope = np.exp(wide) if op_type == "Expm1" else 1 / (1 + wide)
    model, feeds = new_node(op_type, {"x": x})
    for joint in runnable_joints(model, ["x"]):
        gradient = run(joint, feeds | {"y0.grad": np.ones_like(x)})["x.grad"]
        assert_close(gradient, slope.astype(np.float32), rtol=2e-6, atol=0)


ROWS = [
    [-1000, -999, 1000, 0, 1001, -5],
    [0, -20, -21, -INF, -30, -25],
    [-INF, -INF, 2, -INF, 3, 3],
    [1, INF, -INF, INF, np.nan, 0],
    [np.nan, INF, 1, -INF, 1, 1],
    [-INF] * 6,
    [6e4, 6e4, -6e4, 1, 6e4, 2],
]


@pytest.mark.parametrize("dims", [{}, {"x": ["N", "T"]}])
@pytest.mark.parametrize("dtype", FLOATS)
def test_running_total_over_a_wide_range(dtype, dims):
    x = np.array(ROWS, dtype)
    model, feeds = new_node("LogCumSumExp", {"x": x}, dims=dims, axis=-1)
    # A partial total near -30 is rounded by 8 epsilons, which its exponential keeps as a ratio.
    tolerance = {"rtol": (1 if dtype == np.float16 else 24) * float(np.finfo(dtype).eps), "atol": 0}
    assert_runs_lowered(model, feeds, **tolerance)
    assert_close(*folded("LogCumSumExp", {"x": x}, axis=-1), **tolerance)


def normal(*shape):
    return np.random.default_rng(0).normal(0, 3, shape).astype(np.float32)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_running_total_of_any_length(axis):
    model, _ = new_node("LogCumSumExp", {"x": normal(1, 1, 1)}, dims={"x": list("ABC")}, axis=axis)
    runs = [{"x": normal(*shape)} for shape in [(1, 2, 3), (4, 5, 1), (9, 1, 8)]]
    assert_runs_lowered(model, *runs, {"x": normal(2, 0, 3)}, {"x": normal(0, 33, 0)})
    assert_has_gradients(model, ["x"], *runs)


def test_running_total_of_a_known_length_needs_no_loop():
    model, feeds = new_node("LogCumSumExp", {"x": normal(17, 2)})
    assert "Loop" not in op_counts(optimize(model, "decompose"))
    assert_has_gradients(model, ["x"], feeds)


@pytest.mark.parametrize("dims", [{}, {"x": ["N", "T"]}])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_gradient_of_a_running_total_ignores_what_is_masked(dtype, dims):
    x = np.array([[-INF, -INF, 2, -INF, 3, 3], [-100, -99, 100, 0, 101, -5], [1, 2, INF, 0, 1, 1]])
    y = np.logaddexp.accumulate(x, axis=1)
    seed = np.where(np.isfinite(y), normal(*x.shape), 0).astype(dtype)
    with np.errstate(all="ignore"):
        shares = np.triu(np.exp(x[:, :, None] - y[:, None, :]))
    expected = (np.nan_to_num(shares) * seed[:, None, :]).sum(-1).astype(dtype)
    model, feeds = new_node("LogCumSumExp", {"x": x.astype(dtype)}, dims=dims, axis=1)
    for joint in runnable_joints(model, ["x"]):
        assert_close(run(joint, feeds | {"y0.grad": seed})["x.grad"], expected)
