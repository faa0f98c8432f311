"""onnxruntime's fused activations, against its kernels, or numpy where the CPU has none."""

import math

import numpy as np
import pytest

from support import op_counts, optimize
from support.layer_operands import given, in_numpy, operands
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node

ACTIVATIONS = [
    ("Gelu", None, {}),
    ("BiasGelu", (4,), {}),
    ("FastGelu", None, {}),
    ("FastGelu", (4,), {}),
    ("QuickGelu", None, {}),
    ("QuickGelu", None, {"alpha": 1.0}),
    ("ScaledSiLU", None, {"alpha": 0.3}),
    ("ScaledSiLU", (), {"alpha": 0.3}),
]


def gelu(x):
    return x * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2


@pytest.mark.parametrize("opset", [11, 25])
@pytest.mark.parametrize("op_type, second, attributes", ACTIVATIONS)
def test_activation(op_type, second, attributes, opset):
    inputs = given(operands(x=(2, 3, 4), second=second))
    model, feeds = single_node(
        op_type, inputs, dims={"x": ["B", "S", 4]}, opset=opset, **attributes
    )
    others = [feeds | {"x": x} for x in (feeds["x"][:1, :1], feeds["x"][:0], feeds["x"] * 1e4)]
    assert assert_lowers(model, feeds, *others).opset_import[0].version == opset
    assert_differentiates(model, feeds, feeds)


@pytest.mark.parametrize("op_type, second, attributes", ACTIVATIONS)
def test_activation_of_float16(op_type, second, attributes):
    inputs = given(operands(np.float16, x=(2, 3, 4), second=second))
    model, feeds = single_node(op_type, inputs, **attributes)
    assert_lowers(model, feeds, feeds | {"x": feeds["x"] * 1000})


def test_scaled_silu_does_not_round_its_scale():
    """As a float16, this scale would be zero."""
    inputs = {"x": np.float16([60000, -50000]), "scale": np.float32(2e-8)}
    assert_lowers(*single_node("ScaledSiLU", inputs), atol=1e-6)


def test_a_bias_of_halves_may_be_wider_than_its_input():
    inputs = {"x": np.float16([[0.5], [-1]]), "bias": np.float16([0, 1, 2])}
    assert_lowers(*single_node("FastGelu", inputs))


def test_gelu_becomes_the_standard_one_on_request():
    model, _ = single_node("FastGelu", operands(x=(2, 4), bias=(4,)))
    assert op_counts(optimize(model, "decompose(keep=Gelu)")) == {"Add": 1, "Gelu": 1}


def test_an_attribute_of_a_later_release_is_named():
    model, _ = single_node("Gelu", operands(x=(2, 3)), sharpness=2.0)
    assert_left(model, "sharpness")


def test_bias_add():
    inputs = operands(x=(2, 3, 4), bias=(4,), skip=(2, 3, 4))
    model, feeds = single_node("BiasAdd", inputs, dims={"x": ["B", "S", 4], "skip": ["B", "S", 4]})
    assert_lowers(model, feeds, oracle=in_numpy(model, lambda x, bias, skip: x + bias + skip))
    assert_differentiates(model, feeds, feeds)


@pytest.mark.parametrize("width", [6, "D"])
def test_bias_split_gelu(width):
    def expected(x, bias):
        left, right = np.split(x + bias, 2, axis=-1)
        return left * gelu(right)

    dims = {"x": ["B", "S", width], "bias": [width]}
    model, feeds = single_node("BiasSplitGelu", operands(x=(2, 3, 6), bias=(6,)), dims=dims)
    assert_lowers(model, feeds, feeds | {"x": feeds["x"][:0]}, oracle=in_numpy(model, expected))
    assert_differentiates(model, feeds, feeds)


@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize(
    "bias_shape, axis, inner, meant",
    [
        ((2, 1, 1, 5), 3, 1, (2, 1, 1, 5)),
        ((2, 5), -1, 1, (2, 1, 1, 5)),
        ((1, 3, 4, 5), 3, 0, (1, 3, 4, 5)),
        ((4, 5), 2, 0, (4, 5)),
        ((2, 3, 4, 5), 1, 0, (2, 3, 4, 5)),
    ],
)
def test_bias_softmax(bias_shape, axis, inner, meant, is_static):
    def expected(x, bias):
        powers = np.exp(x + bias.reshape(meant))
        return powers / powers.sum(tuple(range(axis % 4, 4)), keepdims=True)

    dims = {} if is_static else {"x": ["B", "H", "S", "T"]}
    inputs = operands(x=(2, 3, 4, 5), bias=bias_shape)
    model, feeds = single_node(
        "BiasSoftmax", inputs, dims=dims, axis=axis, is_inner_broadcast=inner
    )
    assert_lowers(model, feeds, oracle=in_numpy(model, expected))
    assert_differentiates(model, feeds, feeds, elements=6)


def test_a_bare_name_means_the_standard_operator():
    model, _ = single_node("Gelu", {"x": np.ones(3, np.float32)})
    for name, domain in {"Gelu": "", "com.microsoft.Gelu": "com.microsoft"}.items():
        (node,) = optimize(model, f"decompose(keep={name})").graph.node
        assert (node.domain, node.op_type) == (domain, "Gelu")
