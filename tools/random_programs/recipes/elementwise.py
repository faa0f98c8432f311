"""Arithmetic, logic and casts."""

from math import inf

import numpy as np
from onnx import numpy_helper

from ..builder import Builder, Value
from ..operators import (
    BOOL,
    DOUBLE,
    FLOAT,
    FLOATS,
    HALF,
    INT32,
    INT64,
    INTEGERS,
    NUMBERS,
    UINT8,
    UINT32,
    UINT64,
    numpy_type,
    require,
)
from .registry import recipe
from .shapes import expand, scalar_size, shape_tensor

_PLAIN = """Abs Neg Relu Sigmoid Tanh Erf Sin Cos Atan Asinh Softplus Softsign Floor Ceil Round Sign
    Identity HardSwish Mish"""
_COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual"


def positive(g: Builder, x: Value) -> Value:
    return x if g.wild and x.dtype in FLOATS and g.chance(0.5) else g.op("Abs", x) + 0.5


def filled(g: Builder, number: float, x: Value, dtype: int | None = None) -> Value:
    """That number throughout, in a shape that broadcasts against x."""
    dtype = dtype or x.dtype
    dims = [dim if g.chance(0.6) else (1, 1) for dim in x.dims][g.between(0, x.rank) :]
    dims = [g.dim() if dim == (1, 1) and g.chance(0.1) else dim for dim in dims]
    if g.chance(0.5):
        return g.constant(np.full([a if a == b else 1 for a, b in dims], number), dtype)
    if g.chance(0.5):
        return expand(g, g.constant(number, dtype), dims)
    value = numpy_helper.from_array(np.array([number]).astype(numpy_type(dtype)))
    return g.op("ConstantOfShape", shape_tensor(g, dims), value=value)


def activation(g: Builder, x: Value) -> Value:
    """Some operator that keeps x's shape and type."""
    if x.dtype not in FLOATS:
        return g.op(
            "Not" if x.dtype == BOOL else g.word("Abs Neg Sign Identity BitwiseNot Relu"), x
        )
    if g.chance(0.6):
        return g.op(g.word(_PLAIN), x)
    alpha = g.pick([0.25, 1.0, 1.5, -0.5])
    op, attributes = g.pick(
        [
            ("LeakyRelu", g.some(alpha=alpha)),
            ("Elu", g.some(alpha=alpha)),
            ("Celu", g.some(alpha=abs(alpha))),
            ("Selu", g.some(alpha=alpha, gamma=2.0)),
            ("HardSigmoid", g.some(alpha=alpha, beta=0.25)),
            ("ThresholdedRelu", g.some(alpha=alpha)),
            ("Shrink", g.some(bias=alpha, lambd=0.75)),
            ("Swish", g.some(alpha=alpha)),
            ("Gelu", g.some(approximate="tanh")),
        ]
    )
    return g.op(op, x, **attributes)


def mask_for(g: Builder, x: Value) -> Value:
    if x.dtype in NUMBERS and g.chance(0.5):
        return g.op(g.word(_COMPARISONS), x, g.partner(x))
    return g.partner(x, BOOL) if g.chance(0.6) else filled(g, g.between(0, 1), x, BOOL)


def cast(g: Builder, x: Value, to: int) -> Value:
    if x.dtype in FLOATS and to in INTEGERS:
        # The standard leaves NaN and numbers out of range undefined.
        inside = g.op("Less", g.op("Abs", x), 100)
        x = g.op(
            "Where", inside, x if to in (INT32, INT64) else g.op("Abs", x), g.constant(1, x.dtype)
        )
    if g.opset >= 15 and g.chance(0.2):
        return g.op("CastLike", x, g.like([], to))
    return g.op("Cast", x, to=to)


@recipe(5)
def unary(g: Builder) -> Value:
    return activation(g, g.tensor())


@recipe(2)
def restricted_unary(g: Builder) -> Value:
    x = g.floats()
    if g.chance(0.5):
        return g.op(g.word("Sqrt Log Reciprocal"), positive(g, x))
    if g.chance(0.3):
        return g.op(g.word("IsNaN IsInf"), x)
    if g.chance(0.15):
        return g.op("Acosh", positive(g, x) + 1)
    return g.op(g.word("Exp Asin Acos Atanh Tan Sinh Cosh"), g.op("Tanh", x) * 0.75)


@recipe(6)
def binary(g: Builder) -> Value:
    x = g.tensor()
    y = x if g.chance(0.1) else g.partner(x)
    if x.dtype == BOOL:
        return g.op(g.word("And Or Xor Equal"), x, y)
    if x.dtype in INTEGERS and g.chance(0.3):
        return g.op(g.word("BitwiseAnd BitwiseOr BitwiseXor"), x, y)
    if g.chance(0.1):
        slope = [g.pick([dim, (1, 1)]) for dim in x.dims[g.between(0, x.rank) :]]
        return g.op("PRelu", x, g.like(slope, x.dtype))
    return g.op(g.word("Add Sub Sub Mul Mul Max Min"), *g.rng.sample([x, y], 2))


@recipe(2)
def division(g: Builder) -> Value:
    x = g.tensor(NUMBERS)
    if x.dtype in (UINT8, UINT32, UINT64) and g.chance(0.5):
        return g.op("BitShift", x, g.between(0, 7), direction=g.word("LEFT RIGHT"))
    if x.dtype in INTEGERS:
        divisor = g.pick([1, 2, 3, -2, -3])
        return x / divisor if g.chance(0.5) else g.op("Mod", x, divisor)
    if g.chance(0.3):
        return g.op(
            "Pow",
            positive(g, x),
            g.op("Tanh", g.partner(x)) if g.chance(0.4) else g.pick([0.5, -1, 0]),
        )
    if g.chance(0.3):
        return g.op("Pow", x, g.constant(g.between(1, 3), g.pick([x.dtype, INT64])))
    y = positive(g, g.partner(x))
    if g.chance(0.4):
        return x * (g.op("Reciprocal", y) if g.chance(0.5) else g.op("Div", 1, y))
    return x / y if g.chance(0.7) else g.op("Mod", x, y, fmod=1)


@recipe()
def variadic(g: Builder) -> Value:
    x = g.tensor(NUMBERS)
    return g.op(g.word("Max Min Sum Mean"), x, *[g.partner(x) for _ in range(g.between(0, 2))])


@recipe(4)
def units(g: Builder) -> Value:
    x = g.tensor(NUMBERS)
    op, number = g.pick(
        [
            ("Mul", 1),
            ("Div", 1),
            ("Pow", 1),
            ("Add", 0),
            ("Add", -0.0),
            ("Sub", 0),
            ("Sub", -0.0),
            ("Mul", 0),
            ("Mul", -1),
        ]
    )
    require(op != "Pow" or x.dtype != INT64)  # onnxruntime rounds it to a double
    unit = filled(g, number, x)
    return g.op(op, unit, x) if op == "Sub" and g.chance(0.2) else g.op(op, x, unit)


@recipe(2)
def repeated(g: Builder) -> Value:
    x, words = g.tensor(), g.pick(["Neg", "Not", "BitwiseNot", "Abs Relu Sign", "Ceil Floor Round"])
    if g.chance(0.3):
        return g.op(g.word("Add Sub"), g.partner(x), g.op("Neg", x))
    return g.op(g.word(words), g.op(g.word(words), x))


@recipe(2)
def steps(g: Builder) -> Value:
    x, op = g.tensor(NUMBERS), g.word("Add Mul")
    numbers = [0.5, -3, 1e-3, 2] if x.dtype in FLOATS else [2, -3, 7, 2**31 - 1, 2**62]
    return g.slipped(op, g.op(op, x, g.pick(numbers)), g.pick(numbers))


@recipe(3)
def bounds(g: Builder) -> Value:
    x = g.tensor(NUMBERS)
    for _ in range(g.between(1, 3)):
        low, high = g.pick([None, -1, 0, 0.5, 2, -inf]), g.pick([None, -0.5, 0, 1, 6, inf])
        if g.chance(0.5):
            x = g.op("Clip", x, low, high)
        else:
            op, bound = g.pick([("Max", low), ("Min", high), ("Relu", None)])
            x = g.op(op, x, bound)
    return x


@recipe()
def computed_bounds(g: Builder) -> Value:
    x = g.tensor(NUMBERS)
    return g.op("Clip", x, *[g.like([], x.dtype) if g.chance(0.7) else None for _ in range(2)])


@recipe(4)
def masks(g: Builder) -> Value:
    x = g.tensor()
    mask = mask_for(g, x)
    if g.chance(0.3):
        mask = g.op(g.word("And Or Xor"), mask, mask_for(g, x))
    if g.chance(0.4):
        mask = g.op("Not", mask)
    return g.op("Where", mask, *g.rng.sample([x, x if g.chance(0.2) else g.partner(x)], 2))


@recipe(4)
def casts(g: Builder) -> Value:
    x = y = g.tensor()
    for _ in range(g.between(1, 2)):
        y = cast(
            g, y, g.pick([t for t in (*NUMBERS, FLOAT, INT64, BOOL) if t != HALF or not g.smooth])
        )
    if y.rank and g.chance(0.4):
        y = g.one_of(
            lambda: g.op("Transpose", y),
            lambda: g.op("Concat", y, cast(g, g.like(x.dims, x.dtype), y.dtype), axis=0),
            lambda: g.op("Concat", y, g.like(y.dims, y.dtype, weight=1), axis=0),
            lambda: g.op("Where", g.partner(y, BOOL), y, g.pick([0.1, 1, -1, 300])),
            lambda: g.op("Pad", y, [1] * 2 * y.rank, g.pick([None, 0.1, 2, 300])),
            lambda: g.op("Gather", y, [0, 0]),
        )
    return cast(g, y, x.dtype) if g.chance(0.7) else y


@recipe()
def widened_arithmetic(g: Builder) -> Value:
    x = g.floats()
    wide = g.pick([FLOAT, DOUBLE])
    other = cast(g, g.partner(x), wide) if g.chance(0.6) else g.pick([0.1, 2, 3])
    return cast(g, g.op(g.word("Add Sub Mul"), cast(g, x, wide), other), x.dtype)


@recipe(2)
def size_arithmetic(g: Builder) -> Value:
    """Sizes as numbers, which shape inference follows."""
    x = g.tensor(ranks=range(1, 5))
    size = scalar_size(g, g.pick(x.dims)) if g.chance(0.5) else g.op(g.word("Shape Size"), x)
    for _ in range(g.between(1, 4)):
        op, number = g.word("Add Sub Mul Div Mod Max Min"), g.pick([-3, -2, 1, 2, 3, 4, 5])
        if op in ("Div", "Mod") or g.chance(0.6):
            size = g.op(op, size, number)
        else:
            size = g.op(op, scalar_size(g, g.pick(x.dims)), size)
        if g.chance(0.15):
            size = g.op(g.word("Neg Abs Sign"), size)
        elif g.chance(0.15):
            size = g.op("Where", g.op(g.word(_COMPARISONS), size, g.between(-1, 3)), size, 1)
        elif g.chance(0.15):
            real = g.op("Cast", size, to=FLOAT) / g.pick([1, 2, 3, -2])
            size = g.op("Cast", g.op(g.word("Floor Ceil Identity"), real), to=INT64)
        elif g.chance(0.1):
            size = cast(g, cast(g, size, g.pick([*INTEGERS, BOOL])), INT64)
    return size


@recipe()
def dropout(g: Builder) -> Value:
    x = g.floats()
    require(x.dtype == FLOAT)
    if g.opset < 12:
        return g.op("Dropout", x, ratio=0.5)
    training = g.chance(0.4)
    return g.ops(g.between(1, 2), "Dropout", x, 0 if training else 0.5, g.constant(training, BOOL))[
        0
    ]
