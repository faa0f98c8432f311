"""onnxruntime's forerunners of standard operators, and its copies between devices."""

import numpy as np
import pytest

from support import op_counts, optimize, run
from support.layer_operands import in_numpy, operands
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node

MATRIX, IMAGE, GRID = operands(a=(3, 4), b=(2, 2, 3, 4), c=(2, 2, 3, 2)).values()

CASES = [
    ("MemcpyToHost", [MATRIX], {"domain": ""}),
    ("MemcpyFromHost", [MATRIX], {"domain": ""}),
    ("ExpandDims", [MATRIX, np.int32(-1)], {}),
    ("ExpandDims", [MATRIX, np.int32([1])], {}),
    ("GatherND", [MATRIX, np.int32([[2], [-1], [0]])], {}),
    ("GatherND", [IMAGE, np.int64([[1, 0, 2]])], {}),
    ("Trilu", [MATRIX], {}),
    ("Trilu", [IMAGE, np.int64([-1])], {"upper": 0}),
    ("Pad", [MATRIX, np.int64([[1, 0, -1, 2]]), np.float32([7])], {}),
    ("Pad", [MATRIX, np.int64([1, 2, 0, 1])], {"mode": "reflect"}),
    ("Range", [np.int16([1]), np.int16(5)], {}),
    ("Range", [np.int64(5), np.int64(1)], {}),
    ("Range", [np.float32(1), np.float32(3.5)], {}),
    ("Range", [np.float32(5), np.float32([1]), np.float32(-1.5)], {}),
    ("GridSample", [IMAGE, GRID], {}),
    ("GridSample", [IMAGE, GRID], {"mode": "bicubic", "align_corners": 1, "opset": 16}),
    ("GridSample", [IMAGE, GRID], {"mode": "nearest", "padding_mode": "reflection", "opset": 20}),
    ("UnfoldTensor", [IMAGE], {"size": 2}),
    ("UnfoldTensor", [IMAGE], {"size": 1, "dim": 2, "step": 2}),
    ("UnfoldTensor", [MATRIX], {"size": 3, "dim": -2, "step": 5}),
]


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize("op_type, values, settings", CASES)
def test_namesake(op_type, values, settings, is_stored):
    """With stored settings the data has symbolic sizes, and with fed ones it has fixed sizes."""
    inputs = {f"x{index}": value for index, value in enumerate(values)}
    dims = {"x0": [*"ABCD"][: values[0].ndim]} if is_stored and op_type != "Range" else {}
    stored = list(inputs)[1:] if is_stored else []
    model, feeds = single_node(op_type, inputs, stored=stored, dims=dims, **settings)
    assert_lowers(model, feeds)
    if is_stored and op_type != "Range":
        assert_differentiates(model, feeds, ["x0"], elements=4)


@pytest.mark.parametrize(
    "op_type, values, settings, named",
    [
        ("UnfoldTensor", [MATRIX], {"size": 2, "step": 0}, "step"),
        ("UnfoldTensor", [MATRIX], {"size": -(2**63)}, "size"),
        ("GridSample", [IMAGE, GRID], {"mode": "linear"}, "mode"),
    ],
)
def test_a_bad_attribute_is_named(op_type, values, settings, named):
    inputs = {f"x{index}": value for index, value in enumerate(values)}
    assert_left(single_node(op_type, inputs, **settings)[0], named)


def test_bias_dropout_outside_training():
    model, feeds = single_node("BiasDropout", operands(x=(3, 4), bias=(4,), residual=(3, 4)))
    oracle = in_numpy(model, lambda x, bias, residual: x + bias + residual)
    assert_lowers(model, feeds, oracle=oracle)
    assert_differentiates(model, feeds, feeds, elements=4)


@pytest.mark.parametrize("opset", [9, 11, 14])
@pytest.mark.parametrize("training", [None, np.bool_(False)])
def test_bias_dropout_keeps_all_outside_training(training, opset):
    inputs = operands(x=(3, 4), bias=(4,), residual=None, ratio=None) | {"training": training}
    model, feeds = single_node("BiasDropout", inputs, outputs=2, stored=["training"], opset=opset)
    expected = {"y0": feeds["x"] + feeds["bias"], "y1": np.ones((3, 4), bool)}
    assert_lowers(model, feeds, oracle=lambda _: expected)


def test_bias_dropout_in_training():
    inputs = operands(x=(20, 4), bias=(4,), residual=(20, 4))
    inputs |= {"ratio": np.float32(0.25), "training": np.bool_(True)}
    model, feeds = single_node("BiasDropout", inputs, outputs=2, seed=3)
    y, mask = run(optimize(model, "decompose"), feeds).values()
    assert 0.5 < mask.mean() < 0.95
    expected = (feeds["x"] + feeds["bias"]) * mask / 0.75 + feeds["residual"]
    np.testing.assert_allclose(y, expected, atol=1e-6)


@pytest.mark.parametrize("training, count", [(1, 2), (0, 1)])
def test_two_dropouts_are_merged_only_outside_training(training, count):
    model = f"""
    <ir_version: 10, opset_import: ["" : 14, "com.microsoft" : 1]>
    g (float[3,4] x, float[4] bias) => (float[3,4] y) <bool training = {{{training}}}> {{
      a = com.microsoft.BiasDropout (x, bias, "", "", training)
      b = com.microsoft.BiasDropout (x, bias, "", "", training)
      y = Add (a, b)
    }}"""
    assert op_counts(optimize(model, "cse", check=False))["BiasDropout"] == count
