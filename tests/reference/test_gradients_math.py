"""First and second derivatives of elementwise functions, products and reductions."""

import numpy as np
import onnx
import pytest

from support.gradient_cases import SEEDS, Case, Operand, check_drawn

pytestmark = pytest.mark.parametrize("seed", SEEDS)


def first_opset(op):
    versions = [s.since_version for s in onnx.defs.get_all_schemas_with_history() if s.name == op]
    return max(7, min(versions))


# Ranges in which each function is smooth.
ANYWHERE, POSITIVE, UNIT = (-2, 2), (0.5, 3), (-0.7, 0.7)
SMOOTH = {
    **dict.fromkeys(["Asinh", "Atan", "Cos", "Cosh", "Erf", "Exp", "Identity", "Mish"], ANYWHERE),
    **dict.fromkeys(["Neg", "Sigmoid", "Sin", "Sinh", "Softplus", "Tanh"], ANYWHERE),
    **dict.fromkeys(["Log", "Reciprocal", "Sqrt"], POSITIVE),
    **dict.fromkeys(["Acos", "Asin", "Atanh", "Tan"], UNIT),
    "Acosh": (1.5, 4),
}


@pytest.mark.parametrize("op", SMOOTH)
def test_smooth_function(op, seed):
    def case(draw):
        x = draw.floats(draw.shape(0), *SMOOTH[op])
        return Case(op, [x], needs=7, double_on_reference=op != "Erf")  # its Erf rounds to float

    check_drawn(case, seed, first_opset(op), name=op)


# With these attributes every kink is a multiple of 1/2.
KINKED = {
    **{op: {} for op in ["Abs", "Ceil", "Floor", "HardSwish", "Relu", "Round", "Sign", "Softsign"]},
    "Celu": {"alpha": [None, 0.5, 2.0]},
    "Elu": {"alpha": [None, 0.5, -1.5]},
    "Gelu": {"approximate": [None, "none", "tanh"]},
    "HardSigmoid": {"alpha": [0.5, -0.25], "beta": [None, 0.25]},
    "LeakyRelu": {"alpha": [None, 0.3, -2.0]},
    "Selu": {"alpha": [None, 0.5], "gamma": [None, 2.0]},
    "Shrink": {"lambd": [None, 1.5], "bias": [None, 0.7]},
    "Swish": {"alpha": [None, 1.7]},
    "ThresholdedRelu": {"alpha": [None, -0.5]},
}


def between_halves(draw, shape):
    return np.asarray(draw.rng.integers(-8, 8, shape) / 2 + draw.floats(shape, 0.1, 0.4))


@pytest.mark.parametrize("op", KINKED)
def test_activation(op, seed):
    def case(draw):
        attributes = {key: draw.choice(*values) for key, values in KINKED[op].items()}
        return Case(op, [between_halves(draw, draw.shape(0))], attributes)

    check_drawn(case, seed, first_opset(op), name=op)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Pow"])
def test_binary(op, seed):
    def case(draw):
        shape = draw.shape(0)
        return Case(op, [draw.floats(draw.broadcasting(shape), 0.7, 2) for _ in "ab"], needs=13)

    check_drawn(case, seed, name=op)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_variadic(op, seed):
    def case(draw):
        shape, count = draw.shape(0), draw.integer(1, 4)
        shapes = [draw.broadcasting(shape) if draw.opset >= 8 else shape for _ in range(count)]
        return Case(op, draw.apart(*shapes), needs=13)

    check_drawn(case, seed, name=op)


def power_by_operand(draw):
    exponent = draw.choice(0, 1, 2, 3, -1, 4)
    exponent = (
        np.int64(exponent) if draw.opset >= 12 and draw.flag() else exponent + draw.choice(0.0, 0.5)
    )
    shape = draw.shape(0)
    return Case(
        "Pow", [draw.floats(shape, 0.7, 2), Operand(np.full([1] * draw.flag(), exponent))], needs=13
    )


def mod(draw):
    shape = draw.shape()
    return Case(
        "Mod",
        [draw.floats(shape, 4.6, 5.4) * draw.choice(1, -1), draw.floats(shape[-1:], 1.9, 2.1)],
        {"fmod": 1},
        needs=13,
    )


def prelu(draw):
    shape = draw.shape()
    return Case("PRelu", draw.apart(shape, draw.broadcasting(shape)), needs=13)


def where(draw):
    shapes = [draw.broadcasting([3, 2, 4]) for _ in "cab"]
    condition = Operand(np.asarray(draw.floats(shapes[0]) > 0))
    return Case("Where", [condition, draw.floats(shapes[1]), draw.floats(shapes[2])], needs=13)


def clip(draw):
    x = between_halves(draw, draw.shape(0))
    bounds = [draw.choice(None, np.array(-1.0), np.array(2.0)), draw.choice(None, np.array(1.5))]
    if draw.opset < 11:
        names = zip(bounds, ["min", "max"], strict=True)
        bounds = [None if bound is None else Operand(bound, name) for bound, name in names]
    return Case("Clip", [x, *bounds])


def cast(draw):
    return Case("Cast", [draw.floats(draw.shape(0))], {"to": onnx.TensorProto.DOUBLE})


def cast_like(draw):
    return Case("CastLike", [draw.floats(draw.shape(0)), draw.floats([2])])


def matmul(draw):
    batch, (m, k, n) = draw.shape(0), draw.shape(3, 3)
    left = draw.choice([k], *[[*draw.broadcasting(batch), m, k]] * 3)
    right = draw.choice([k], [k, n], *[[*draw.broadcasting(batch), k, n]] * 3)
    return Case("MatMul", [draw.floats(left, -1, 1), draw.floats(right, -1, 1)], needs=13)


def gemm(draw):
    (m, k, n), flip_a, flip_b = draw.shape(3, 3), draw.flag(), draw.flag()
    a, b = draw.floats([k, m] if flip_a else [m, k]), draw.floats([n, k] if flip_b else [k, n])
    c = None if draw.opset >= 11 and draw.flag() else draw.floats(draw.broadcasting([m, n]))
    scales = {"alpha": draw.choice(None, 0.5), "beta": draw.choice(None, 0.0, -2.0)}
    return Case("Gemm", [a, b, c], {"transA": flip_a, "transB": flip_b, **scales}, needs=13)


def running_total(op, draw):
    shape = draw.shape()
    x = draw.floats(shape, 0.5, 1.5) * (draw.floats(shape) > -1)
    attributes = {"exclusive": draw.flag(), "reverse": draw.flag()}
    inputs = [x, Operand(np.array(draw.axis(len(shape))))]
    return Case(op, inputs, attributes, second_order=op == "CumSum" or x.all())


def cumsum(draw):
    return running_total("CumSum", draw)


@pytest.mark.parametrize(
    ("make", "since"),
    [
        (power_by_operand, 7),
        (mod, 10),
        (prelu, 7),
        (where, 9),
        (clip, 7),
        (cast, 7),
        (cast_like, 15),
        (gemm, 7),
        (cumsum, 11),
    ],
)
def test_operator(make, since, seed):
    check_drawn(make, seed, since)


@pytest.mark.parametrize("round_", range(4))
def test_matmul(round_, seed):
    check_drawn(matmul, seed, name=f"matmul {round_}")


def test_cumprod(seed):
    check_drawn(lambda draw: running_total("CumProd", draw), seed, 26, 26)


REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


@pytest.mark.parametrize("op", [f"Reduce{kind}" for kind in REDUCTIONS])
def test_reduction(op, seed):
    def case(draw):
        shape = draw.shape()
        (x,) = draw.apart(shape)
        if op in ("ReduceL2", "ReduceLogSum", "ReduceSumSquare"):
            x = draw.floats(shape, 0.5, 1.5)
        if op == "ReduceProd":
            x = draw.floats(shape, 0.7, 1.3) * (draw.floats(shape) > -1.2)
        attributes = {"keepdims": draw.flag()}
        axes = draw.choice(draw.axes(len(shape)), draw.axes(len(shape)), None)
        if draw.opset >= (13 if op == "ReduceSum" else 18):
            attributes["noop_with_empty_axes"] = draw.flag()
            axes = draw.choice(axes, axes, [])
        operand = None if axes is None else Operand(np.array(axes, np.int64), "axes")
        return Case(op, [x, operand], attributes)

    check_drawn(case, seed, name=op)
