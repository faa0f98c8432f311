"""Shape arithmetic, as exporters write it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..builder import RUNS, Builder, Dim, Value, pairs, product
from ..operators import INT32, INT64, require


def _holding(value: Value, dims: Sequence[Dim]) -> Value:
    contents = [np.array([dim[run] for dim in dims], np.int64) for run in RUNS]
    return replace(value, contents=tuple(item.reshape(value.shapes[0]) for item in contents))


def _read(g: Builder, x: Value, axis: int) -> Value:
    style = g.between(0, 3)
    if style == 0 and g.opset >= 15:
        return g.op("Shape", x, start=g.spelled(axis, x.rank), end=axis + 1)
    shape = g.op("Shape", x)
    if style == 1:
        return g.op("Slice", shape, [axis], [axis + 1])
    if style == 2:
        return g.op("Gather", shape, [g.spelled(axis, x.rank)])
    return g.op("Unsqueeze", g.op("Gather", shape, g.constant(axis), axis=0), [0])


def _compute(g: Builder, dim: Dim) -> Value:
    sources = {d: (v, a) for v in g.scope.values for a, d in enumerate(v.dims) if g.chance(0.9)}
    if dim in sources and (dim[0] != dim[1] or g.chance(0.5)):
        return _read(g, *sources[dim])
    if dim[0] == dim[1]:
        return g.constant([dim[0]])
    for other, source in sources.items():
        if other[0] != other[1] and 0 not in other:
            if dim[0] - other[0] == dim[1] - other[1]:
                return _read(g, *source) + (dim[0] - other[0])
            ratio = dim[0] // other[0], dim[1] // other[1]
            if product([ratio, other]) == dim and (ratio[0] == ratio[1] or ratio in sources):
                factor = _read(g, *sources[ratio]) if ratio in sources else ratio[0]
                return _read(g, *source) * factor
    return g.input([1], INT64, [[dim[0]], [dim[1]]])


def size_of(g: Builder, dim: Dim | int) -> Value:
    """An int64[1] that holds the size, sometimes by a detour."""
    (pair,) = pairs([dim])
    size = _compute(g, pair)
    if g.chance(0.06):
        size = g.op("Cast", g.op("Cast", size, to=INT32), to=INT64)
    elif g.chance(0.05):
        size = (size * 2 + g.between(0, 1)) / 2 if min(pair) >= 0 else size
    return _holding(size, [pair])


def scalar_size(g: Builder, dim: Dim | int) -> Value:
    return _holding(g.op("Squeeze", size_of(g, dim), [0]), pairs([dim]))


def shape_tensor(g: Builder, dims: Sequence[Dim | int]) -> Value:
    wanted = pairs(dims)
    if all(dim[0] == dim[1] for dim in wanted) and (not wanted or g.chance(0.75)):
        return g.constant([dim[0] for dim in wanted])
    same = [value for value in g.scope.values if value.dims == wanted]
    if same and g.chance(0.6):
        return _holding(g.op("Shape", g.pick(same)), wanted)
    return _holding(g.op("Concat", *[size_of(g, dim) for dim in wanted], axis=0), wanted)


def reshape(g: Builder, x: Value, dims: Sequence[Dim | int]) -> Value:
    target, allow_zero = pairs(dims), g.opset >= 14 and g.chance(0.25)
    require(product(target) == product(x.dims))
    for axis, dim in enumerate(target[: x.rank]):
        if dim == x.dims[axis] and not allow_zero and g.chance(0.3):
            target[axis] = (0, 0)
    if target and g.chance(0.4):
        target[g.between(0, len(target) - 1)] = (-1, -1)
    return g.op("Reshape", x, shape_tensor(g, target), allowzero=1 if allow_zero else None)


def expand(g: Builder, x: Value, dims: Sequence[Dim | int]) -> Value:
    return g.op("Expand", x, shape_tensor(g, dims))


def positions(g: Builder, dim: Dim | int, start: int = 0, step: int = 1) -> Value:
    return g.op("Range", g.constant(start), scalar_size(g, dim), g.constant(step))
