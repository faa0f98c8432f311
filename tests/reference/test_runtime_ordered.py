"""onnxruntime's QOrdered layers, which have kernels for CUDA alone, against numpy."""

import math

import numpy as np
import pytest
from onnx import numpy_helper
from onnxruntime.transformers.fusion_utils import FusionUtils

from support import optimize
from support.gradients import signature
from support.runtime_operators import assert_left, assert_lowers, single_node

RNG = np.random.default_rng(0)
X, C = RNG.integers(-128, 128, (2, 2, 3, 4)).astype(np.int8)
WEIGHTS = RNG.integers(-128, 128, (3, 4, 6)).astype(np.int8)
STEPS = RNG.uniform(0.004, 0.008, (3, 6)).astype(np.float32)
BIASES = RNG.standard_normal((3, 6)).astype(np.float32)
S, T = np.float32(0.0213), np.float32(0.0371)
REAL = X * np.float64(S)


def stepped(x, scale):
    return np.clip(np.rint(x / scale), -128, 127)


def by_columns(weight):
    """As the transformer optimiser stores it."""
    tensor = numpy_helper.from_array(weight)
    FusionUtils.transpose_2d_int8_tensor(tensor)
    return numpy_helper.to_array(tensor)


def layer(op, inputs, **attributes):
    stored = inputs.keys() - {"x", "mask"}
    return single_node(op, inputs, stored=stored, dims={"x": ["N", "L", 4]}, **attributes)


def assert_gives(real, model, feeds, trained):
    assert_lowers(model, feeds, oracle=lambda _: {"y0": stepped(real, T).astype(np.int8)})
    if not trained:
        return
    graph = model.graph
    graph.node.add(op_type="DequantizeLinear", input=["y0", "t"], output=["y"])
    graph.output[0].name, graph.output[0].type.tensor_type.elem_type = "y", 1
    for before in ("", "decompose,"):
        roles = signature(optimize(model, f"{before}joint"))["inputs"]
        assert {entry["name"] for entry in roles if entry["kind"] == "parameter"} == trained


def test_gelu():
    real = REAL / 2 * (1 + np.vectorize(math.erf)(REAL / math.sqrt(2)))
    assert_gives(real, *layer("QOrderedGelu", {"x": X, "s": S, "t": T}), set())


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_layer_normalization(dtype):
    gamma, beta = BIASES[:2, :4].astype(dtype)
    centred = REAL - REAL.mean(-1, keepdims=True)
    real = centred / np.sqrt(REAL.var(-1, keepdims=True) + 0.01) * gamma + beta
    inputs = {"x": X, "s": S, "gamma": gamma, "beta": beta, "t": T}
    model, feeds = layer("QOrderedLayerNormalization", inputs, epsilon=0.01)
    assert_gives(real, model, feeds, {"gamma", "beta"})


def product(residual=None, **orders):
    inputs = {"x": X, "s": S, "w": by_columns(WEIGHTS[0]), "ws": STEPS[0], "t": T, "b": BIASES[0]}
    inputs |= {} if residual is None else {"c": residual, "cs": S}
    return layer("QOrderedMatMul", inputs, **{"order_A": 1, "order_B": 0, "order_Y": 1} | orders)


@pytest.mark.parametrize("residual", [None, np.resize(C, (2, 3, 6))], ids=["alone", "residual"])
def test_product(residual):
    real = REAL @ (WEIGHTS[0] * STEPS[0]) + BIASES[0] + (0 if residual is None else residual * S)
    assert_gives(real, *product(residual), {"b"})


def test_other_orders_are_named():
    assert_left(product(order_B=3)[0], "order_B")
    assert_left(product(order_A=2)[0], "order")


def attention(mask, **attributes):
    inputs = {"x": X, "s": S, "qs": T, "ks": T, "vs": T}
    for suffix, parts in {"w": map(by_columns, WEIGHTS), "ws": STEPS, "b": BIASES}.items():
        inputs |= {name + suffix: part for name, part in zip("qkv", parts, strict=True)}
    inputs |= {"scores": 4 * T, "shares": np.float32(1 / 127), "t": T, "mask": mask}
    orders = {"order_input": 1, "order_weight": 0, "order_output": 1}
    sizes = {"num_heads": 2, "qkv_hidden_sizes": [6] * 3}
    return layer("QOrderedAttention", inputs, **orders | sizes | attributes)


@pytest.mark.parametrize("mask", [None, np.int32([[1, 1, 1], [1, 1, 0]])], ids=["whole", "padded"])
def test_attention(mask):
    q, k, v = (
        (stepped(REAL @ (w * step) + b, T) * T).reshape(2, 3, 2, 3).swapaxes(1, 2)
        for w, step, b in zip(WEIGHTS, STEPS, BIASES, strict=True)
    )
    powers = np.exp(stepped(q @ k.swapaxes(2, 3), 4 * T) * 4 * T / math.sqrt(3))
    powers *= 1 if mask is None else mask[:, None, None]
    shares = stepped(powers / powers.sum(-1, keepdims=True), 1 / 127) / 127
    real = (shares @ v).swapaxes(1, 2).reshape(2, 3, 6)
    assert_gives(real, *attention(mask), {"qb", "kb", "vb"})


def test_what_the_attention_kernel_ignores_is_named():
    assert_left(attention(None, unidirectional=1)[0], "unidirectional")
    assert_left(attention(np.int32([3, 2]))[0], "mask_index")
