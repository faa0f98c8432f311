"""onnxruntime's fused products and convolutions, against its kernels or the unfused operators."""

import itertools

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.fusion_nhwc_conv import FusionNhwcConv
from onnxruntime.transformers.onnx_model import OnnxModel

from support import op_counts, optimize, runner, signature
from support.layer_operands import in_numpy, operands
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node

WINDOW = {"strides": [2, 1], "pads": [1, 0, 1, 2], "dilations": [1, 2], "group": 2}
IMAGE = {"x": ["B", 4, "H", "W"]}


def conv_operands(has_bias=True, has_sum=True):
    optional = {"b": (6,) if has_bias else None, "z": (2, 6, 3, 4) if has_sum else None}
    return operands(x=(2, 4, 5, 4), w=(6, 2, 3, 2), **optional)


@pytest.mark.parametrize(
    "name, parameters, has_bias, has_sum",
    [
        (None, None, True, True),
        ("Relu", None, False, True),
        ("Sigmoid", None, True, False),
        ("Tanh", None, False, False),
        ("HardSwish", None, True, True),
        ("LeakyRelu", [0.3], True, True),
        ("Clip", [-1.0, 2.0], True, True),
        ("HardSigmoid", [0.3, 0.4], True, True),
    ],
)
def test_fused_conv(name, parameters, has_bias, has_sum):
    inputs, activation = conv_operands(has_bias, has_sum), {"activation_params": parameters}
    model, feeds = single_node(
        "FusedConv", inputs, dims=IMAGE, opset=10, activation=name, **activation, **WINDOW
    )
    assert_lowers(model, feeds)
    assert_differentiates(model, feeds, feeds, step=1e-3, elements=4)


def test_fused_conv_of_one_axis():
    inputs = operands(x=(2, 3, 7), w=(4, 3, 2))
    settings = {"activation": "Relu", "auto_pad": "SAME_LOWER", "strides": [2]}
    model, feeds = single_node("FusedConv", inputs, dims={"x": ["B", 3, "L"]}, **settings)
    assert_lowers(model, feeds, feeds | {"x": feeds["x"][:1, :, :4]})


@pytest.mark.parametrize(
    "name, parameters, named",
    [
        ("Elu", [1.0], "activation"),
        ("Clip", [1.0], "activation_params"),
        ("LeakyRelu", None, "activation_params"),
    ],
)
def test_fused_conv_names_a_bad_activation(name, parameters, named):
    settings = {"activation": name, "activation_params": parameters, **WINDOW}
    assert_left(single_node("FusedConv", conv_operands(), **settings)[0], named)


def test_nhwc_conv_is_what_the_optimiser_makes_of_conv():
    inputs = {name: conv_operands()[name] for name in "xwb"}
    plain, feeds = single_node("Conv", inputs, stored=["w", "b"], dims=IMAGE, domain="", **WINDOW)
    fused = OnnxModel(onnx.ModelProto.FromString(plain.SerializeToString()))
    FusionNhwcConv(fused, update_weight=True).apply()
    fused.topological_sort()
    fused.model.opset_import.add(domain="com.microsoft", version=1)
    assert op_counts(fused.model)["NhwcConv"] == 1
    assert_lowers(fused.model, feeds, oracle=runner(plain))
    assert_differentiates(fused.model, feeds, ["x", "*_weight_NHWC", "b"], elements=4)


def test_nhwc_fused_conv():
    inputs, settings = conv_operands(), {"activation": "Tanh", **WINDOW}
    expected = runner(single_node("FusedConv", inputs, **settings)[0])(inputs)["y0"]
    moved = inputs | {name: inputs[name].transpose(0, 2, 3, 1).copy() for name in "xz"}
    model, feeds = single_node("NhwcFusedConv", moved, dims={"x": ["B", "H", "W", 4]}, **settings)
    assert_lowers(model, feeds, oracle=lambda _: {"y0": expected.transpose(0, 2, 3, 1)})
    assert_differentiates(model, feeds, feeds, step=1e-3, elements=4)


PARAMETERS = {"activation_alpha": 0.3, "activation_beta": 0.6, "activation_gamma": 1.5}


@pytest.mark.parametrize(
    "name",
    [
        *("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "LeakyRelu", "ThresholdedRelu"),
        *("Elu", "Celu", "Selu", "HardSigmoid", "ScaledTanh", "ParametricSoftplus"),
    ],
)
def test_fused_gemm(name):
    inputs = operands(a=(3, 4), b=(5, 3), c=(5,))
    settings = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0, **PARAMETERS}
    model, feeds = single_node(
        "FusedGemm", inputs, dims={"a": [3, "M"]}, opset=11, activation=name, **settings
    )
    assert assert_lowers(model, feeds).opset_import[0].version == 11
    assert_differentiates(model, feeds, feeds, step=1e-3, elements=3)


@pytest.mark.parametrize("name, named", [("Mish", "activation"), ("ScaledTanh", "activation_beta")])
def test_fused_gemm_names_a_bad_activation(name, named):
    assert_left(single_node("FusedGemm", operands(a=(2, 3), b=(3, 4)), activation=name)[0], named)


def stored_as(rows, columns, swapped, by_batch):
    first, last = (columns, rows) if swapped else (rows, columns)
    return (first, 2, 3, last) if by_batch else (2, 3, first, last)


@pytest.mark.parametrize("ta, tb, ba, bb", list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul(ta, tb, ba, bb):
    inputs = operands(a=stored_as(4, 5, ta, ba), b=stored_as(5, 6, tb, bb))
    settings = {"transA": ta, "transB": tb, "transBatchA": ba, "transBatchB": bb, "alpha": 0.5}
    model, feeds = single_node("FusedMatMul", inputs, dims={"a": [*"PQRS"]}, **settings)
    assert_lowers(model, feeds)
    if ta == bb and tb == ba:
        assert_differentiates(model, feeds, feeds, elements=3)


@pytest.mark.parametrize("op_type", ["FusedMatMul", "TransposeMatMul"])
@pytest.mark.parametrize(
    "a, b", [((3,), (2, 4, 3)), ((3, 1), (3,)), ((3,), (3,)), ((0, 2), (4, 0))]
)
def test_fused_matmul_of_vectors_and_empty_matrices(op_type, a, b):
    assert_lowers(*single_node(op_type, operands(a=a, b=b), transA=1, transB=1, alpha=2.0))


def test_fused_matmul_of_a_transposed_matrix_and_a_vector():
    """The CPU's kernel forgets to transpose here, and so changes the model that was fused."""
    model, feeds = single_node("FusedMatMul", operands(a=(3, 2), b=(3,)), transA=1)
    assert_lowers(model, feeds, oracle=in_numpy(model, lambda a, b: a.T @ b))


def test_fused_matmul_scales_float16_before_it_overflows():
    inputs = {"a": np.float16([[300, 400]]), "b": np.float16([[300], [400]])}
    model, feeds = single_node("FusedMatMul", inputs, alpha=0.125)
    assert_lowers(model, feeds, oracle=in_numpy(model, lambda a, b: a @ b / 8))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    "settings, function",
    [
        ({"activation": "Softmax", "activation_axis": 2}, softmax),
        ({"activation": "LeakyRelu", "activation_alpha": 0.3}, lambda x: np.maximum(x, 0.3 * x)),
    ],
)
def test_fused_matmul_activation(settings, function):
    inputs = operands(a=(2, 3, 4), b=(5, 4))
    model, feeds = single_node("FusedMatMulActivation", inputs, transB=1, alpha=0.5, **settings)
    assert_lowers(model, feeds, oracle=in_numpy(model, lambda a, b: function(a @ b.T / 2)))
    assert_differentiates(model, feeds, feeds, step=1e-3, elements=3)


@pytest.mark.parametrize("axis", [None, 1])
def test_a_fused_softmax_must_be_on_the_last_axis(axis):
    inputs, settings = operands(a=(2, 3, 4), b=(4, 5)), {"activation_axis": axis}
    model, _ = single_node("FusedMatMulActivation", inputs, activation="Softmax", **settings)
    assert_left(model, "activation_axis")


@pytest.mark.parametrize("bias", [(5,), None])
def test_gemm_fast_gelu(bias):
    def expected(x, w, bias=0):
        y = x @ w + bias
        return y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3))) / 2

    model, feeds = single_node("GemmFastGelu", operands(x=(2, 3, 4), w=(4, 5), bias=bias))
    assert_lowers(model, feeds, oracle=in_numpy(model, expected))
    assert_differentiates(model, feeds, feeds, elements=3)


@pytest.mark.parametrize("pipeline", ["joint", "decompose,joint"])
def test_weights_and_biases_are_parameters(pipeline):
    model, _ = single_node("FusedConv", conv_operands(), stored=["w", "b"], **WINDOW)
    roles = signature(optimize(model, pipeline, check=False))
    assert {e["name"] for e in roles["inputs"] if e["kind"] == "parameter"} == {"w", "b"}
