"""Composite operators as exporters spell them out, which `fuse` should find or leave alone."""

from math import inf, pi, sqrt

import numpy as np

from ..builder import Builder, Dim, Value, product
from ..operators import BOOL, FLOAT, INT8, UINT8, numpy_type, require
from .movement import INT_MAX
from .registry import recipe
from .shapes import expand, positions, reshape


@recipe(2)
def gelu(g: Builder) -> Value:
    x = g.floats()
    if g.chance(0.5):
        gate = g.slipped("Erf", x / sqrt(2) if g.chance(0.5) else x * sqrt(0.5))
    else:
        cube = g.op("Pow", x, 3) if g.chance(0.5) else x * x * x
        gate = g.slipped("Tanh", g.slipped("Add", x, cube * 0.044715) * sqrt(2 / pi))
    gate = g.slipped("Add", gate, 1)
    return g.one_of(lambda: x * gate * 0.5, lambda: x * 0.5 * gate, lambda: x * (gate * 0.5))


@recipe(3)
def gates(g: Builder) -> Value:
    x = g.floats()
    y = x if g.chance(0.9) else g.partner(x)
    return g.one_of(
        lambda: g.op("Clip", x * g.pick([0.2, -1, 1 / 6]) + 0.5, 0, g.pick([1, 1, 2])),
        lambda: g.op("Clip", x + 3, 0, 6) / 6,
        lambda: y * g.op("Clip", g.slipped("Add", x, 3), 0, 6) * (1 / 6),
        lambda: y * g.op("HardSigmoid", x, alpha=g.pick([1 / 6, 1 / 6, 0.2])),
        lambda: y * g.op("Sigmoid", g.pick([x, x * 1.702, x + 1])),
        lambda: y * g.slipped("Tanh", g.op("Softplus", x)),
    )


@recipe(4)
def spelled_normalization(g: Builder) -> Value:
    x = source = g.floats(1, 2, 3, 4)
    if x.rank == 4 and g.chance(0.5):
        x = reshape(g, x, [x.dims[0], x.dims[1], product(x.dims[2:])])
    elif g.chance(0.3):
        x = g.op("Cast", x, to=FLOAT)
    first = x.rank - g.pick([1, 1, min(2, x.rank)])
    axes = [g.spelled(axis, x.rank) for axis in range(first, x.rank)]

    def mean(value: Value) -> Value:
        along = axes if g.chance(0.93) else g.axes(x.rank)
        return g.slipped("ReduceMean", value, along, **g.some(0.08, keepdims=0))

    centered = x - mean(x) if g.chance(0.6) else x
    square = g.op("Pow", centered, 2) if g.chance(0.5) else centered * centered
    deviation = g.op("Sqrt", mean(square) + g.pick([0.01, 0.1]))
    y = centered / deviation if g.chance(0.6) else centered * g.op("Reciprocal", deviation)
    if y.dtype != source.dtype:
        y = g.op("Cast", y, to=source.dtype)
    for op in ("Mul", "Add")[: g.between(0, 2)]:
        y = g.op(
            op, y, g.like(x.dims[first:], y.dtype, weight=0.8) if g.chance(0.8) else g.partner(y)
        )
    return y


def _rotated(g: Builder, x: Value) -> Value:
    turned = x.size(-1) if g.chance(0.7) else 2
    half, axis = turned // 2, g.pick([3, -1])
    dims = g.pick(
        [
            [x.dims[2]],
            [(1, 1), (1, 1), x.dims[2]],
            [x.dims[0], (1, 1), x.dims[2]],
            [(1, 1)],
            x.dims[1:3],
        ]
    )
    cos, sin = (g.like([*dims, half], x.dtype) for _ in range(2))
    kept = [g.op("Slice", x, [turned], [INT_MAX], [3])] if turned < x.size(-1) else []
    first, second = (g.op("Slice", x, [start], [start + half], [3]) for start in (0, half))
    if g.chance(0.08):
        first, second = second, first
    if g.chance(0.4):
        parts = g.slipped("Sub", first * cos, second * sin), first * sin + second * cos
        return g.op("Concat", *parts, *kept, axis=axis)
    cos, sin = (g.op("Concat", a, a if g.chance(0.95) else cos, axis=-1) for a in (cos, sin))
    x = g.op("Slice", x, [0], [turned], [3]) if kept else x
    y = x * cos + g.op("Concat", g.slipped("Neg", second), first, axis=axis) * sin
    return g.op("Concat", y, *kept, axis=axis) if kept else y


@recipe(2)
def rotary(g: Builder) -> Value:
    require(g.opset >= 22)
    return _rotated(g, g.like([g.dim(), g.dim(), g.dim(), g.pick([2, 4])], weight=0))


def _heads(g: Builder, batch: Dim, count: int, length: Dim, size: int, *, joined: bool) -> Value:
    if not joined:
        return g.like([batch, count, length, size], weight=0)
    x = reshape(g, g.like([batch, length, count * size], weight=0), [batch, length, count, size])
    return g.op("Transpose", x, perm=[0, 2, 1, 3])


def _attention_mask(g: Builder, dims: list[Dim], dtype: int) -> Value:
    dims = [dim if g.chance(0.7) else (1, 1) for dim in dims][g.between(0, 3) :]
    return g.like(dims, dtype)


@recipe(3)
def spelled_attention(g: Builder) -> Value:
    require(g.opset >= 22 or g.chance(0.1))
    batch, queries, keys, size, joined = g.dim(), g.dim(), g.dim(), g.pick([2, 4]), g.chance(0.5)
    shared, copies = g.between(1, 2), g.pick([1, 1, 2])
    q = _heads(g, batch, shared * copies, queries, size, joined=joined)
    batch = batch if g.chance(0.9) else (1, 1)
    k, v = (_heads(g, batch, shared, keys, size, joined=joined) for _ in range(2))
    if g.chance(0.2):
        q, k = _rotated(g, q), _rotated(g, k)
    if copies > 1:
        at = g.pick([2, 2, 2, 1])
        dims = [*k.dims[:at], (copies, copies), *k.dims[at:]]
        k, v = (
            reshape(
                g, expand(g, g.op("Unsqueeze", x, [at]), dims), [batch, shared * copies, keys, size]
            )
            for x in (k, v)
        )
    k = g.op("Transpose", k, perm=[0, 1, 3, 2])
    if g.chance(0.3):
        q, k = q * 0.7, k * g.pick([0.7, -0.7])
    scores = g.op("MatMul", q, k)
    scores = g.one_of(
        lambda: scores, lambda: scores / sqrt(size), lambda: scores * g.pick([0.3, -1, 0])
    )
    if g.chance(0.4):
        scores = g.slipped("Add", scores, _attention_mask(g, scores.dims, q.dtype))
    elif g.chance(0.4):
        fill = g.pick([-inf, -1e4, float(np.finfo(numpy_type(q.dtype)).min)])
        visible = _attention_mask(g, scores.dims, BOOL)
        if g.chance(0.4):
            rows = g.op("Unsqueeze", positions(g, queries), [1])
            visible = g.op(g.word("LessOrEqual LessOrEqual Less"), positions(g, keys), rows)
        scores = g.op("Where", visible, scores, fill)
    y = g.op("MatMul", g.op("Softmax", scores, axis=g.pick([-1, 3, 3, 3, 2])), v)
    if not joined:
        return y
    y = g.op("Transpose", y, perm=[0, 2, 1, 3])
    return reshape(g, y, [*y.dims[:2], product(y.dims[2:])])


@recipe()
def attention(g: Builder) -> Value:
    batch, queries, keys, shared = g.dim(), g.dim(), g.dim(), g.between(1, 2)
    q = g.like([batch, shared * g.between(1, 2), queries, 2])
    k, v = (g.like([batch, shared, keys, size]) for size in (2, g.between(2, 3)))
    mask = g.like([queries, keys]) if g.chance(0.4) else None
    attributes = g.some(0.3, scale=0.3, is_causal=1)
    return g.op("Attention", q, k, v, mask, **attributes)


@recipe()
def quantized(g: Builder) -> Value:
    require(not g.smooth)
    x = g.tensor([FLOAT])
    scale, zero = g.constant(0.125, FLOAT), g.constant(g.pick([0, 100]), g.pick([INT8, UINT8]))
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)
