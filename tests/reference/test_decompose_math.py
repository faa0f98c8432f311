"""Decompositions in the types, and at the values, that ONNX's own tests leave out."""

import numpy as np
import pytest

from support import assert_same_outputs, op_counts, optimize, run
from support.gradient_cases import Case, Operand, build_model

EXTREMES = np.array([-np.inf, -1e30, -100, -3, -1e-3, 0, 1e-3, 3, 100, 1e30, np.inf, np.nan])
WHOLE = np.array([[-7, 0, 3], [2, -1, 9]], np.int32)
ROWS = Operand(np.array([1]), "axes", constant=True)


def assert_lowering_keeps_results(case, opset, dtype=np.float32):
    model, feeds = build_model(case, opset, dtype, 0)
    lowered = optimize(model, f"decompose(ops={case.op})")
    assert case.op not in op_counts(lowered)
    assert lowered.opset_import[0].version <= max(opset, case.needs)
    assert_same_outputs(run(lowered, feeds), run(model, feeds))


@pytest.mark.parametrize(
    "op", ["Celu", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Softplus", "ThresholdedRelu"]
)
@pytest.mark.parametrize("opset", [12, 22])
def test_activation_at_extremes(op, opset):
    values = EXTREMES[:-1] if op in ("Celu", "HardSigmoid") else EXTREMES  # runtimes differ on NaN
    assert_lowering_keeps_results(Case(op, [values]), opset)


@pytest.mark.parametrize(
    "case",
    [
        Case("Gelu", [EXTREMES[1:]]),
        Case("Gelu", [EXTREMES[1:]], {"approximate": "tanh"}),
        Case("HardSwish", [EXTREMES[1:]]),
        Case("Mish", [EXTREMES[1:]]),
        Case("Shrink", [WHOLE], {"lambd": 1.5, "bias": 0.5}),
        Case("Clip", [WHOLE, np.int32(2), np.int32(-2)]),
        Case("Clip", [WHOLE.astype(np.int8), np.int8(-1), np.int8(2)]),
        Case("Relu", [WHOLE]),
        Case("ReduceL1", [WHOLE, ROWS]),
        Case("ReduceL2", [WHOLE, ROWS]),
        Case("ReduceSumSquare", [WHOLE, ROWS]),
        Case("ReduceLogSum", [abs(WHOLE), ROWS]),
        Case("ReduceLogSumExp", [np.array([[1e4, 1e4], [-1e4, -np.inf], [-np.inf] * 2]), ROWS]),
        Case("Gemm", [np.eye(2), np.eye(2), np.array([np.nan])], {"beta": 0.0}),
        Case("DynamicQuantizeLinear", [np.zeros(3)], outputs=3),
        Case("CenterCropPad", [WHOLE, np.array([5, 2])]),
    ],
    ids=lambda case: case.op,
)
def test_special_case(case):
    assert_lowering_keeps_results(case, 20)


def test_a_norm_does_not_overflow_float16():
    assert_lowering_keeps_results(Case("ReduceL2", [np.array([300.0, 400.0])]), 18, np.float16)


@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.float32, np.float64])
@pytest.mark.parametrize(
    "bounds", [(0, 7, 3), (0, 6, 3), (7, 0, -3), (0, 2, -3), (2, 0, 3), (4, 4, 1)]
)
def test_range(bounds, dtype):
    assert_lowering_keeps_results(Case("Range", [dtype(bound) for bound in bounds]), 11, dtype)


def test_bernoulli_draws_ones_with_the_given_probability():
    chances = np.repeat([[0.0], [0.2], [1.0]], 10_000, axis=1)
    model, feeds = build_model(Case("Bernoulli", [chances], {"seed": 1.0}), 15, np.float32, 0)
    means = run(optimize(model, "decompose"), feeds)["y0"].mean(axis=1)
    np.testing.assert_allclose(means, [0, 0.2, 1], atol=0.02)
