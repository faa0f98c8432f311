"""Arithmetic, activations, comparisons, casts and reductions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import element_types
from ..forms import Family, Stored, family, floats, input_names, signed, spread

_ANY_NUMBER = (
    *("Abs", "Asinh", "Atan", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Expm1", "Floor", "HardSwish"),
    *("Identity", "Mish", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sin", "Sinh", "Softplus"),
    *("Softsign", "Tanh", "BitwiseNot"),
)
_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
_X = signed(3, 4)
# A power that is computed through a logarithm is wrong for a negative base.
_NEEDS_NO_SIGN_RULE = (
    "is_constant(y) and (number(y) in [2, 3] or number(y) % 1 != 0)"
    " or is_constant(x) and number(x) > 0"
)


def _unary(op: str, x: np.ndarray, **arguments: object) -> Family:
    return family(op, **{input_names(op)[0]: x}, **arguments)


def _binary(op: str, a: np.ndarray, b: np.ndarray, **arguments: object) -> Family:
    return family(op, **dict(zip(input_names(op), (a, b), strict=True)), **arguments)


def _functions() -> Iterator[Family]:
    yield from (_unary(op, _X) for op in _ANY_NUMBER)
    yield from (_unary(op, spread(3, 4, low=1, high=9)) for op in ("Acosh", "Log", "Log1p", "Sqrt"))
    yield from (_unary(op, _X / 4) for op in ("Acos", "Asin", "Atanh", "Tan"))
    # The node tests need a locale that the machine may lack.
    words = np.array(["One", "two"], object)
    yield _unary("StringNormalizer", words, locale="C", stopwords=["two"]).each(
        "case_change_action", "LOWER", "UPPER"
    )
    yield _unary("Not", _X > 0)
    yield _unary("Sign", floats([-2, 0, 0.5, 3]))
    yield _unary("Round", floats([-2.5, -1.5, -0.7, 0.5, 1.2, 1.5, 2.5]))
    special = floats([1, np.nan, np.inf, -np.inf, 0])
    yield _unary("IsNaN", special)
    yield _unary("IsInf", special).each("detect_negative", 0).each("detect_positive", 0)
    for op, alpha in {
        "Celu": 1,
        "Elu": 1,
        "LeakyRelu": 0.01,
        "Swish": 1,
        "ThresholdedRelu": 1,
    }.items():
        yield _unary(op, _X).unless(f"near(@alpha, {alpha})", alpha=0.75)
    yield _unary("HardSigmoid", _X).unless(
        "near(@alpha, 0.2) and near(@beta, 0.5)", alpha=0.3, beta=0.4
    )
    yield _unary("Selu", _X).unless(
        "near(@alpha, 1.6732632) and near(@gamma, 1.050701)", alpha=2.0, gamma=3.0
    )
    yield _unary("Shrink", _X, lambd=1.5, bias=1.0)
    yield _unary("Gelu", _X).each("approximate", "tanh")
    yield (
        family("Clip", input=_X, min=-1.0, max=2.0)
        .unless("min != none", min=None)
        .unless("max != none", max=None)
    )


def _arithmetic() -> Iterator[Family]:
    # No integer result overflows, and a quotient shows which way it is rounded.
    large, small = signed(3, 4, low=4, high=8), signed(4, high=2, seed=1)
    for op in ("Add", "Sub", "Mul", "Div", "BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield _binary(op, large, small)
    floored = family("Mod", ("@fmod", "0"), a=large, b=small, fmod=0)
    integers = tuple(name for name in element_types.USUAL if "int" in name)
    yield replace(floored, types=integers)
    others = tuple(name for name in element_types.USUAL if name not in integers)
    yield replace(floored, base=floored.base.changed(since=28), types=others)
    yield family("Mod", ("@fmod", "1"), a=large, b=small, fmod=1)
    yield family("BitShift", x=np.abs(large), y=floats([0, 0.5, 1, 1.5]), direction="LEFT").each(
        "direction", "RIGHT"
    )
    for dtype in element_types.USUAL:
        if dtype != "bool":
            since = 1 if dtype in ("float", "float16", "double") else 12
            powers = floats([2, 1, 3, 2, 1.75]).astype(element_types.numpy_type(dtype))
            yield (
                family("Pow", ("dtype(y)", dtype), x=_X, y=Stored(np.array(powers[0])), since=since)
                .unless(_NEEDS_NO_SIGN_RULE, y=powers[:4])
                .unless(_NEEDS_NO_SIGN_RULE, y=Stored(powers[:4]))
                .unless("not is_constant(y) or number(y) != 3", y=Stored(np.array(powers[2])))
                .unless("number(y) % 1 == 0", x=np.abs(_X), y=Stored(np.array(powers[4])))
                .unless("is_constant(y)", x=Stored(floats(0.9)), y=np.array(powers[2]))
            )
    for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
        yield _binary(op, _X, _X[1])
    for op in ("And", "Or", "Xor"):
        yield _binary(op, _X > 0, np.array([True, False, False, True]))
    for op in ("Max", "Mean", "Min", "Sum"):
        yield (
            family(op, data_0=(_X, signed(3, 4, seed=1)))
            .unless("len(data_0) <= 2", data_0=(_X, signed(3, 4, seed=1), signed(3, 4, seed=2)))
            .unless("len(data_0) >= 2", data_0=(_X,))
            .unless("all([same_shape(v, y) for v in data_0])", data_0=(_X, small), since=8)
        )
    yield family("Where", condition=signed(3, 4, seed=2) > 0, x=_X, y=small)
    yield family("PRelu", x=signed(2, 3, 4, 4), slope=Stored(signed(3, 1, 1, seed=1))).unless(
        "rank(slope) != 1 or dim(slope, 0) == 1", x=signed(2, 4, 4), slope=Stored(small)
    )


def _casts() -> Iterator[Family]:
    for dtype in element_types.ALL:
        choice, x = ("dtype(y)", dtype), floats([0, 0.5, 1, 1.75, 3])
        if dtype in ("float", "float16", "double", "bool", "int8", "int16", "int32", "int64"):
            x = floats([0, 0.5, -1, 1.75, -2.75, 3])
        if dtype in ("int4", "uint4", "int2", "uint2"):
            x = floats([0, 1, 1, 0])  # runtimes differ on whether these round or truncate
        # The standard does not say how numbers are spelled.
        yield family(
            "Cast", choice, input=x, to=element_types.code(dtype), reference_errs=dtype == "string"
        )
        like = element_types.converted(floats([1]), dtype)
        yield family(
            "CastLike", choice, input=x, target_type=like, reference_errs=dtype == "string"
        )


def _bit_casts() -> Iterator[Family]:
    numbers = [name for name in element_types.USUAL if name not in ("bool", "bfloat16")]
    widths = {name: element_types.numpy_type(name).itemsize for name in numbers}
    for dtype, width in widths.items():
        cast = family("BitCast", ("dtype(y)", dtype), input=spread(4), to=element_types.code(dtype))
        yield replace(cast, types=tuple(name for name in numbers if widths[name] == width))


def _reductions() -> Iterator[Family]:
    for name in _REDUCTIONS:
        x = (spread if name == "LogSum" else signed)(2, 3, 4, high=2)
        yield (
            family(f"Reduce{name}", data=x, axes=[1])
            .unless("@keepdims == 1", keepdims=0)
            .unless("axes == none or len(ints(axes)) == 1", axes=[0, 2])
            .unless("axes == none or all([a >= 0 for a in ints(axes)])", axes=[-1], since=11)
            .unless("axes != none", axes=None)
            .unless("axes != none or @keepdims == 1", axes=None, keepdims=0)
            .unless("axes != none or @noop_with_empty_axes == 0", axes=None, noop_with_empty_axes=1)
        )
    ties = floats([[1, 3, 3, -1], [2, -2, -2, 2], [1, 3, 0.5, 2]])
    for op in ("ArgMax", "ArgMin"):
        yield (
            family(op, data=ties, axis=1)
            .each("keepdims", 0)
            .flag("select_last_index")
            .unless("@axis >= 0", axis=-1, since=11)
        )
    for op in ("CumSum", "CumProd"):
        yield (
            family(op, x=_X, axis=1)
            .flag("exclusive", "reverse")
            .unless("@exclusive == 0 or @reverse == 0", exclusive=1, reverse=1)
            .unless("int(axis) >= 0", axis=-1)
        )
    yield (
        family("TopK", x=floats([[1, 3, 0.5, 2], [2, 0.5, 2.5, 1]]), k=[2], outputs=2, since=10)
        .each("largest", 0)
        .unless("axis(@axis, rank(x)) == rank(x) - 1", axis=0)
    )


def families() -> Iterator[Family]:
    for group in (_functions, _arithmetic, _casts, _bit_casts, _reductions):
        yield from group()
