"""What came or changed in opsets 25 to 29."""

import numpy as np

from ..builder import Builder, Value
from ..operators import FLOAT, INT8, INT32, INT64, UINT8, require
from .elementwise import positive
from .indexing import indices
from .movement import RANKED
from .registry import recipe


@recipe(3, since=28)
def gates_and_logarithms(g: Builder) -> Value:
    x = g.floats(*RANKED)
    other = g.like(x.dims, x.dtype)
    return g.one_of(
        lambda: g.op("SwiGLU", x, other, **g.some(alpha=1.7)),
        lambda: g.op("GeGLU", x, other, **g.some(approximate="tanh")),
        lambda: g.op("Expm1", x),
        lambda: g.op("Log1p", positive(g, x)),
        lambda: g.op("LogCumSumExp", x, axis=g.axis(x)),
    )


@recipe(2, since=29)
def batched_gemm(g: Builder) -> Value:
    a, left, right = g.floats(3, 4), int(g.chance(0.3)), g.between(0, 1)
    columns = g.dim()
    b = g.like([a.dims[-1 - left], columns][:: -1 if right else 1], a.dtype, weight=0.8)
    c = g.like(g.pick([[], [columns]]), a.dtype, weight=0.8) if g.chance(0.6) else None
    y = g.op("Gemm", a, b, c, transA=left, transB=right, **g.some(0.3, alpha=-0.5, beta=2.0))
    return g.one_of(lambda: y, lambda: y + g.partner(y), lambda: g.op("Transpose", y))


@recipe(since=29)
def grouped_product(g: Builder) -> Value:
    x, groups, flipped = g.like([g.dim(), 3]), g.between(1, 3), g.between(0, 1)
    weights = g.like([groups, *[3, 2][:: -1 if flipped else 1]], weight=0.8)
    choices = [g.numbers.integers(0, groups, (rows, 2)) for rows in x.dims[0]]
    chosen = g.input([x.dims[0], 2], INT64, choices)
    bias = g.like([groups, 2]) if g.chance(0.5) else None
    return g.op("GroupedMatMul", x, weights, chosen, bias, transB=flipped)


@recipe(since=29)
def packed(g: Builder) -> Value:
    bits, count = g.between(1, 8), g.between(1, 7)
    rows = g.dim()
    codes = [g.numbers.integers(0, 2**bits, (size, count)) for size in rows]
    words = g.op("Pack", g.input([rows, count], UINT8, codes), bits=bits)
    return g.op("Unpack", words, g.constant(count), bits=bits) if g.chance(0.6) else words


@recipe(2, since=29)
def narrow_indices_and_means(g: Builder) -> Value:
    x = g.floats(*RANKED)
    places = g.constant(g.numbers.integers(0, min(x.dims[0]), (3, 1)), g.pick([INT32, INT64]))
    if g.chance(0.3):
        return g.op("GatherND", x, places)
    if g.chance(0.5):
        updates = g.like([3, *x.dims[1:]], x.dtype)
        return g.op("ScatterND", x, places, updates, reduction=g.word("mean add"))
    shape = [3, *(x.size(axis) for axis in range(1, x.rank))]
    along = indices(g, shape, min(x.dims[0]))
    return g.op("ScatterElements", x, along, g.like(shape, x.dtype), reduction="mean")


@recipe(2, since=28)
def new_meanings(g: Builder) -> Value:
    def shift() -> Value:
        x = g.tensor([INT8, INT32, INT64])
        return g.op("BitShift", x, g.between(0, 7), direction=g.word("LEFT RIGHT"))

    def floored_remainder() -> Value:
        require(not g.smooth)
        return g.op("Mod", g.floats(), g.pick([0.75, -1.5]))

    image = g.like([g.dim(), g.dim(), 2, 4], FLOAT)
    return g.one_of(
        shift,
        floored_remainder,
        lambda: g.op("SpaceToDepth", image, blocksize=2, mode=g.word("CRD DCR")),
        lambda: g.op("MeanVarianceNormalization", image, axes=[2, 3], epsilon=0.1),
    )


@recipe(since=27)
def causal_convolution(g: Builder) -> object:
    batch, channels, taps = g.dim(), g.between(1, 3), g.between(2, 3)
    x, weight = g.like([batch, channels, g.dim()], FLOAT), g.like([channels, 1, taps], FLOAT)
    bias = g.like([channels], FLOAT) if g.chance(0.5) else None
    past = g.like([batch, channels, taps - 1], FLOAT) if g.chance(0.5) else None
    return g.ops(2, "CausalConvWithState", x, weight, bias, past, **g.some(activation="silu"))


@recipe(since=27)
def linear_attention(g: Builder) -> object:
    batch, length, shared = g.dim(), g.dim(), g.between(1, 2)
    heads, rule = shared * g.between(1, 2), g.word("linear gated delta gated_delta")
    q, k, v = (g.like([batch, length, n], FLOAT) for n in (heads * 2, shared * 2, shared * 3))
    state = g.like([batch, shared, 2, 3], FLOAT) if g.chance(0.5) else None
    decay, rate = (g.op("Sigmoid", g.like([batch, length, shared], FLOAT)) for _ in range(2))
    gates = [decay * -1 if "gated" in rule else None, rate if "delta" in rule else None]
    attributes = {"q_num_heads": heads, "kv_num_heads": shared, "update_rule": rule}
    return g.ops(2, "LinearAttention", q, g.op("Tanh", k), v, state, *gates, **attributes)


@recipe(since=25)
def windowed_attention(g: Builder) -> Value:
    batch, length = g.dim(), g.dim()
    q, k, v = (g.like([batch, 2, length, 2], FLOAT) for _ in range(3))
    window = g.some(0.7, left_window_size=g.between(0, 2), right_window_size=g.between(0, 1))
    return g.op("Attention", q, k, v, **window, **g.some(0.3, is_causal=1))


@recipe(since=24)
def cache_update(g: Builder) -> Value:
    batch = g.between(1, 2)
    cache, fresh = g.like([batch, 2, 5, 2], FLOAT), g.like([batch, 2, 2, 2], FLOAT)
    starts = g.input([batch], INT64, [np.arange(batch) + run for run in (0, 2)])
    return g.op("TensorScatter", cache, fresh, starts, **g.some(mode="circular"))


@recipe(since=26)
def running_product(g: Builder) -> Value:
    x = g.floats(*RANKED)
    return g.op("CumProd", x, g.constant(g.axis(x)), **g.some(exclusive=1, reverse=1))
