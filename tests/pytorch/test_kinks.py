"""Where a function has no derivative, `joint` gives the slope that PyTorch does."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as functional
from onnx import helper

from support import assert_close, optimize
from support.gradient_cases import Case, Operand, build_model, differentiate, gradient_names
from support.runtime import run

AROUND_ZERO = [np.array([-1.0, 0.0, 1.0])]
TIES = [np.array([[1.0, 1.0, 0.0], [2.0, 2.0, 2.0], [0.0, 1.0, 0.0]])]
ZEROS = [np.array([[2.0, 0.0, 3.0], [0.0, 0.0, 5.0], [0.0, 0.0, 0.0], [2.0, 3.0, 4.0]])]
PAIRS = [np.array([1.0, 2.0, 3.0]), np.array([1.0, 3.0, 2.0])]
THREES = [np.array([-4.0, -3.0, 0.0, 3.0, 4.0])]
ROWS = Operand(np.array([1]), constant=True)
PLACES = np.array([0, 0, 1, 2, 2])


def at_zero(op, function, **attributes):
    return Case(op, AROUND_ZERO, attributes), function


def by_rows(op, points, function):
    return Case(op, [*points, ROWS], {"keepdims": 0}), lambda x: function(x, dim=1)


def scattered(reduction, name, updates):
    inputs = [np.array([1.0, 2.0, 3.0]), Operand(PLACES), np.array(updates, np.float64)]
    case = Case("ScatterElements", inputs, {"reduction": reduction})
    return case, lambda x, u: x.scatter_reduce(0, torch.tensor(PLACES), u, name)


def power(exponent):
    case = Case("Pow", [np.array([0.0, 2.0]), Operand(np.array(exponent), constant=True)])
    return case, lambda x: x**exponent


KINKS = {
    "relu": at_zero("Relu", torch.relu),
    "abs": at_zero("Abs", torch.abs),
    "sign": at_zero("Sign", torch.sign),
    "floor": at_zero("Floor", torch.floor),
    "leaky_relu": at_zero("LeakyRelu", lambda x: functional.leaky_relu(x, 0.25), alpha=0.25),
    "elu": at_zero("Elu", lambda x: functional.elu(x, 0.5), alpha=0.5),
    "celu": at_zero("Celu", lambda x: functional.celu(x, 0.5), alpha=0.5),
    "selu": at_zero("Selu", functional.selu),
    "softsign": at_zero("Softsign", functional.softsign),
    "softplus": at_zero("Softplus", functional.softplus),
    "threshold": at_zero("ThresholdedRelu", lambda x: functional.threshold(x, 1, 0)),
    "softshrink": at_zero("Shrink", lambda x: functional.softshrink(x, 1), lambd=1.0, bias=1.0),
    "prelu": (Case("PRelu", [*AROUND_ZERO, np.array([0.25])]), functional.prelu),
    "hardsigmoid": (Case("HardSigmoid", THREES, {"alpha": 1 / 6}), functional.hardsigmoid),
    "hardswish": (Case("HardSwish", THREES), functional.hardswish),
    "clamp": (Case("Clip", [*THREES, np.array(-3.0), np.array(3.0)]), torch.clamp),
    "crossed_clamp": (Case("Clip", [*THREES, np.array(3.5), np.array(-3.5)]), torch.clamp),
    "sqrt": (Case("Sqrt", [np.array([0.0, 4.0])]), torch.sqrt),
    "maximum": (Case("Max", PAIRS), torch.maximum),
    "minimum": (Case("Min", PAIRS), torch.minimum),
    "amax": by_rows("ReduceMax", TIES, torch.amax),
    "amin": by_rows("ReduceMin", TIES, torch.amin),
    "prod": by_rows("ReduceProd", ZEROS, torch.prod),
    "norm": by_rows("ReduceL2", ZEROS, torch.linalg.vector_norm),
    "norm_1": by_rows("ReduceL1", ZEROS, lambda x, dim: torch.linalg.vector_norm(x, 1, dim)),
    "pow": (Case("Pow", [np.array([0.0, 0, 0, 0, -2]), np.array([0, 0.5, 1, 2, 2])]), torch.pow),
    **{f"pow_{exponent}": power(exponent) for exponent in [0.0, 0.5, 1.0, 2.0, 3.0]},
    "scatter_amax": scattered("max", "amax", [1, 1, 0, 4, 4]),
    "scatter_amin": scattered("min", "amin", [1, 1, 0, 4, 4]),
    "scatter_prod": scattered("mul", "prod", [0, 5, 2, 0, 0]),
    "scatter_repeats": (
        Case("ScatterElements", [np.zeros(3), Operand(PLACES), np.ones(5)]),
        # PyTorch would give the overwritten updates a gradient too.
        lambda x, updates: x.scatter(0, torch.tensor(PLACES)[[1, 2, 4]], updates[[1, 2, 4]]),
    ),
}


def assert_same_gradients(model, inputs, function, before=""):
    wrt = [name for name in inputs if name.startswith("x")]
    joint, feeds = differentiate(model, inputs, wrt, ["y0"], before)
    results = run(joint, feeds)
    leaves = [torch.tensor(inputs[name], requires_grad=True) for name in wrt]
    y = function(*leaves)
    assert_close(results["y0"], y.detach().numpy())
    expected = torch.autograd.grad(y, leaves, torch.tensor(feeds["y0.grad"]))
    for name, gradient in zip(gradient_names(joint), expected, strict=True):
        assert_close(results[name], gradient.numpy(), name)


@pytest.mark.parametrize("before", ["", "decompose,"])
@pytest.mark.parametrize("name", KINKS)
def test_kink(name, before):
    case, function = KINKS[name]
    assert_same_gradients(*build_model(case, 20, np.float32, 0), function, before)


def fake_quantizer(opset, shape, scale_shape, zero, **attributes):
    nodes = [
        helper.make_node("QuantizeLinear", ["x0", "x1", "zero"], ["q"], **attributes),
        helper.make_node("DequantizeLinear", ["q", "x1", "zero"], ["y0"], **attributes),
    ]
    x, scale, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims)
        for name, dims in [("x0", shape), ("x1", scale_shape), ("y0", shape)]
    )
    graph = helper.make_graph(
        nodes, "g", [x, scale], [y], [onnx.numpy_helper.from_array(zero, "zero")]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("opset", "scale_shape", "attributes"),
    [
        (10, [], {}),
        (19, [], {}),
        (13, [4], {"axis": 0}),
        (21, [4, 2], {"axis": 1, "block_size": 3}),
    ],
)
def test_quantisation_is_straight_through(opset, scale_shape, attributes, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    x = rng.uniform(-40, 40, [4, 6]).astype(np.float32)
    scale = np.asarray(rng.uniform(0.1, 0.2, scale_shape), np.float32)
    zero = np.asarray(rng.integers(0, 50, scale_shape), dtype)
    model = fake_quantizer(opset, [4, 6], scale_shape, zero, **attributes)
    assert optimize(model, "joint(wrt=x0)").opset_import[0].version == opset

    def fake_quantize(x, scale):
        zeros = torch.tensor(zero.reshape(-1), dtype=torch.float32)
        groups = x.reshape(scale.numel(), -1)
        quantize = torch._fake_quantize_learnable_per_channel_affine
        return quantize(groups, scale.reshape(-1), zeros, 0, limits.min, limits.max).reshape(
            x.shape
        )

    assert_same_gradients(model, {"x0": x, "x1": scale}, fake_quantize)
