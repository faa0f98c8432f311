"""Gathers, scatters and reductions."""

from collections.abc import Sequence

import numpy as np

from ..builder import Builder, Value
from ..operators import FLOATS, INT32, INT64, NUMBERS, REDUCTIONS, require
from .elementwise import positive
from .movement import RANKED, transpose
from .registry import recipe
from .shapes import expand, positions, reshape


def indices(g: Builder, shape: Sequence[int], size: int, dtype: int = INT64) -> Value:
    numbers = g.numbers.integers(-size if g.opset >= 11 and g.chance(0.4) else 0, size, shape)
    return g.constant(numbers, dtype) if g.chance(0.7) else g.input(shape, dtype, [numbers] * 2)


def _scatter_attributes(g: Builder) -> dict[str, str]:
    return g.some(reduction=g.word("add mul" + " max min" * (g.opset >= 18)))


@recipe(3)
def gather(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    axis = g.axis(x)
    index = indices(
        g, g.pick([[], [], [1], [3], [2, 2]]), min(x.dims[axis]), g.pick([INT32, INT64])
    )
    if g.chance(0.2):
        index = expand(g, index, [g.dim(), *index.dims])
        rows = g.op("Gather", x, index, axis=axis)
        return rows + g.like(rows.dims, x.dtype)
    y = g.op("Gather", x, index, axis=axis)
    return g.op("Unsqueeze", y, [axis]) if g.chance(0.4) else y


@recipe(2)
def elements(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    axis = g.axis(x)
    shape = [g.between(1, min(dim)) for dim in x.dims]
    if g.chance(0.5):
        return g.op("GatherElements", x, indices(g, shape, min(x.dims[axis])), axis=axis)
    attributes = _scatter_attributes(g)
    if not attributes:  # no place may be written twice
        shape[axis] = 1
    op = "ScatterElements" if g.opset >= 11 else "Scatter"
    return g.op(
        op, x, indices(g, shape, min(x.dims[axis])), g.like(shape, x.dtype), axis=axis, **attributes
    )


@recipe(2)
def tuples(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    batch = int(x.rank > 1 and g.opset >= 12 and g.chance(0.25))
    depth = g.between(1, x.rank - batch)
    size = min(min(dim) for dim in x.dims[batch : batch + depth])
    if batch:
        return g.op("GatherND", x, indices(g, [x.size(0), 2, depth], size), batch_dims=1)
    if g.chance(0.25):
        return g.op("GatherND", x, g.op("Unsqueeze", indices(g, [2], min(x.dims[0])), [-1]))
    if g.chance(0.4):
        return g.op("GatherND", x, indices(g, [2, depth], size))
    attributes = _scatter_attributes(g)
    count = 3 if attributes else 1
    updates = g.like([count, *x.dims[depth:]], x.dtype)
    return g.op("ScatterND", x, indices(g, [count, depth], size), updates, **attributes)


@recipe(3)
def grids(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    rows = positions(g, x.dims[0], *g.pick([(0, 1)] * 5 + [(1, 1), (0, 2), (-1, 1)]))
    if g.chance(0.3):
        rows = g.op("Where", g.op("Less", rows, 0), rows + 1, rows)
    if g.chance(0.2):
        return g.op(g.word("GreaterOrEqual Less"), rows * g.pick([1, -1, 2]), g.between(-1, 1))
    if x.rank == 1 or g.chance(0.3):
        return g.op("Gather", x, rows)
    rows, columns = g.op("Unsqueeze", rows, [1]), positions(g, x.dims[1])
    if g.chance(0.3):
        return g.op("Gather", g.op("Flatten", x, axis=2), rows * x.size(1) + columns)
    dims = [rows.dims[0], x.dims[1]]
    parts = [g.op("Unsqueeze", expand(g, part, dims), [2]) for part in (rows, columns)]
    places = g.op("Concat", *parts, axis=2)
    if g.chance(0.5):
        return g.op("GatherND", x, places)
    require(dims == x.dims[:2])
    return g.op("ScatterND", x, places, g.like(x.dims, x.dtype), **_scatter_attributes(g))


def reduce(g: Builder, op: str, x: Value, axes: list[int] | None, keep: int) -> Value:
    if op in ("ReduceLogSum", "ReduceLogSumExp", "ReduceL2"):
        require(x.dtype in FLOATS)  # the standard does not say how these round integers
    x = positive(g, x) if op == "ReduceLogSum" else x
    skips = g.opset >= 18 and g.chance(0.15)
    return g.op(op, x, axes, keepdims=keep, noop_with_empty_axes=1 if skips else None)


@recipe(6)
def reductions(g: Builder) -> Value:
    x = g.tensor(NUMBERS, RANKED)
    x = transpose(g, x) if g.chance(0.25) else x
    op, keep = g.pick([*REDUCTIONS, "ReduceSum", "ReduceMean", "ReduceMax"]), g.between(0, 1)
    axes = g.axes(x.rank)
    y = reduce(g, op, x, axes if g.chance(0.85) else None, keep)
    if g.chance(0.3):
        return reduce(g, op, y, g.axes(y.rank), keep ^ g.chance(0.15))
    if g.chance(0.4):
        return g.op(
            "Squeeze" if keep else "Unsqueeze", y, axes if g.chance(0.8) else g.axes(x.rank)
        )
    return reshape(g, y, [dim for dim in y.dims if dim != (1, 1)]) if g.chance(0.2) else y


@recipe(2)
def along_axis(g: Builder) -> object:
    x = g.tensor(NUMBERS, RANKED)
    axis = g.axis(x)
    if g.chance(0.4):
        return g.op("CumSum", x, g.constant(axis), **g.some(exclusive=1, reverse=1))
    if g.chance(0.5):
        return g.op(
            g.word("ArgMax ArgMin"), x, axis=axis, **g.some(keepdims=0, select_last_index=1)
        )
    return g.ops(2, "TopK", x, [g.between(1, min(x.dims[axis]))], axis=axis, **g.some(largest=0))


@recipe()
def one_hot(g: Builder) -> Value:
    values = g.like([2], g.real) if g.chance(0.5) else g.constant([0, 1], g.dtype(NUMBERS))
    return g.op(
        "OneHot", indices(g, [2, 3], 4), g.constant(3), values, **g.some(axis=g.between(0, 2))
    )


@recipe()
def reverse_sequence(g: Builder) -> Value:
    x = g.tensor(ranks=range(2, 5))
    time = g.between(0, 1)
    lengths = np.minimum(g.numbers.integers(1, 4, x.size(1 - time)), min(x.dims[time]))
    return g.op("ReverseSequence", x, g.constant(lengths), time_axis=time, batch_axis=1 - time)
