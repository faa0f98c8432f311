"""Views, transposes, cuts, joins and broadcasts."""

from itertools import pairwise

from ..builder import Builder, Dim, Value, product
from ..operators import INT32, NUMBERS, require
from .elementwise import activation
from .registry import recipe
from .shapes import expand, reshape, shape_tensor, size_of

INT_MAX = 2**63 - 1
RANKED = range(1, 5)


def permutation(g: Builder, rank: int) -> list[int]:
    require(rank > 0)
    return g.rng.sample(range(rank), rank)


def regrouped(g: Builder, x: Value) -> list[Dim]:
    dims, at = x.dims, g.between(0, x.rank)
    if g.chance(0.2):
        return g.rng.sample(dims, x.rank)
    if at < x.rank and dims[at][0] % 2 == dims[at][1] % 2 == 0 and g.chance(0.6):
        halves = g.rng.sample([(2, 2), (dims[at][0] // 2, dims[at][1] // 2)], 2)
        return [*dims[:at], *halves, *dims[at + 1 :]]
    end = g.between(at, x.rank)
    return [*dims[:at], product(dims[at:end]), *dims[end:]]


def view(g: Builder, x: Value) -> Value:
    units = [g.spelled(axis, x.rank) for axis, dim in enumerate(x.dims) if dim == (1, 1)]
    if units and g.chance(0.35):
        return g.op(
            "Squeeze", x, g.rng.sample(units, g.between(1, len(units))) if g.chance(0.85) else None
        )
    if g.chance(0.25):
        count = g.between(1, 2)
        added = g.rng.sample(range(x.rank + count), count)
        return g.op("Unsqueeze", x, [g.spelled(axis, x.rank + count) for axis in added])
    if x.rank and g.chance(0.2):
        return g.op("Flatten", x, axis=g.axis(x) if g.chance(0.8) else x.rank)
    return reshape(g, x, regrouped(g, x))


def transpose(g: Builder, x: Value) -> Value:
    return g.op("Transpose", x, perm=permutation(g, x.rank) if g.chance(0.85) else None)


def cut(g: Builder, x: Value, axes: list[int]) -> Value:
    backward = g.opset >= 10 and g.chance(0.2)
    starts = [
        g.pick([-1, -2, 1, 9, INT_MAX] if backward else [0, 0, 0, 1, 1, 2, -1, -2, -9])
        for _ in axes
    ]
    ends = [
        g.pick([-INT_MAX, -9, 0, -3] if backward else [INT_MAX, INT_MAX, 1, 2, 3, 9, -1])
        for _ in axes
    ]
    steps = [g.pick([1, 1, 2, 3]) * (-1 if backward else 1) for _ in axes]
    if g.opset < 10 or not (backward or g.chance(0.4)):
        return g.op("Slice", x, starts, ends, None if axes == [0] and g.chance(0.5) else axes)
    if g.chance(0.2):
        narrow = [
            [max(-(2**31), min(n, 2**31 - 1)) for n in ns] for ns in (starts, ends, axes, steps)
        ]
        return g.op("Slice", x, *[g.constant(numbers, INT32) for numbers in narrow])
    return g.op("Slice", x, starts, ends, axes, steps)


@recipe(7)
def layout_chain(g: Builder) -> Value:
    x = y = g.tensor()
    for _ in range(g.between(1, 4)):
        y = transpose(g, y) if y.rank > 1 and g.chance(0.4) else view(g, y)
    if g.chance(0.3):
        y = activation(g, y) if g.chance(0.6) else g.op(g.word("Add Sub Mul"), y, 2)
        return reshape(g, y, x.dims)
    return y


@recipe(3)
def around_transposes(g: Builder) -> Value:
    x = g.tensor(ranks=range(2, 5))
    order = permutation(g, x.rank)
    y = g.op("Transpose", x, perm=order)
    for _ in range(g.between(1, 3)):
        other = (
            g.op("Transpose", g.like(x.dims, x.dtype), perm=order)
            if g.chance(0.5)
            else g.partner(y)
        )
        if g.chance(0.2):
            y = g.op("Concat", y, other, axis=g.axis(y))
        else:
            op = g.word("Add Sub Mul Max Less PRelu")
            # A slope may not widen PRelu's input, though onnxruntime lets it.
            pairs = zip(y.dims[::-1], other.dims[::-1], strict=False)
            widens = other.rank > y.rank or any(b not in (a, (1, 1)) for a, b in pairs)
            require(op != "PRelu" or not widens)
            y = activation(g, y) if g.chance(0.4) else g.op(op, y, other)
    return (
        g.op("Transpose", y, perm=[order.index(i) for i in range(x.rank)]) if g.chance(0.7) else y
    )


@recipe(5)
def slices(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    axes = g.axes(x.rank)
    x = cut(g, x, axes)
    return cut(g, x, axes if g.chance(0.5) else g.axes(x.rank)) if g.chance(0.6) else x


@recipe(2)
def computed_slice(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    axis = g.axis(x)
    first, second = x.dims[axis] if g.chance(0.7) else g.dim()
    shift = g.pick([0, 0, 0, -1, -2, 1])
    size = size_of(g, (first + shift, second + shift))
    if g.chance(0.7):
        return g.op("Slice", x, [g.between(0, 1)], size, [axis])
    return g.op("Slice", x, size, [INT_MAX], [axis])


@recipe()
def picked_row(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    axis, index = g.axis(x), g.pick([0, 0, 1, -1, -2])
    return g.op("Squeeze", g.op("Slice", x, [index], [index + 1 or INT_MAX], [axis]), [axis])


@recipe(4)
def split_and_join(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    axis = g.axis(x)
    size = x.size(axis)
    ends = [0, *sorted(g.rng.sample(range(1, size), min(size - 1, g.between(0, 2)))), size]
    spans = list(pairwise(ends))
    if g.chance(0.4):
        parts = [g.op("Slice", x, [start], [end + g.chance(0.1)], [axis]) for start, end in spans]
    elif g.chance(0.6):
        parts = g.ops(len(spans), "Split", x, [end - start for start, end in spans], axis=axis)
    else:
        parts = g.ops(
            len(spans), "Split", x, axis=axis, num_outputs=len(spans) if g.opset >= 18 else None
        )
    if g.chance(0.3):
        g.rng.shuffle(parts)
    parts = [activation(g, part) if g.chance(0.2) else part for part in parts]
    return g.op(
        "Concat", *parts[g.chance(0.15) :] or parts, axis=axis if g.chance(0.85) else g.axis(x)
    )


@recipe(4)
def join_and_split(g: Builder) -> object:
    x = g.tensor(ranks=RANKED)
    axis = g.axis(x)
    parts = [x]
    for _ in range(g.between(0, 2)):
        dims = x.dims
        dims[axis] = g.dim()
        parts.append(cut(g, x, [axis]) if g.chance(0.2) else g.like(dims, x.dtype))
    g.rng.shuffle(parts)
    y = g.op("Concat", *parts, axis=axis)
    if g.chance(0.25):
        return g.op("Concat", y, g.pick([x, y]), axis=g.pick([axis, g.axis(x)]))
    if g.chance(0.3):
        sizes = [part.dims[axis] for part in (parts if g.chance(0.8) else parts[::-1])]
        return g.ops(len(parts), "Split", y, shape_tensor(g, sizes), axis=axis)
    if g.chance(0.5):
        first = size_of(g, parts[0].dims[axis])
        return (
            g.op("Slice", y, [0], first, [axis])
            if g.chance(0.5)
            else g.op("Slice", y, first, [INT_MAX], [axis])
        )
    return cut(g, y, [axis])


@recipe(5)
def broadcasts(g: Builder) -> Value:
    x = g.tensor()
    y = g.partner(x)
    if y.rank and g.chance(0.25):
        y = g.op("Tile", y, shape_tensor(g, [g.dim() if g.chance(0.4) else 1 for _ in y.dims]))
    for _ in range(g.pick([0, 1, 1, 2])):
        y = expand(g, y, [dim if g.chance(0.75) else 1 for dim in x.dims])
    if g.chance(0.3):
        return activation(g, y)
    op = g.word("Add Sub Mul Max Sum Less Equal" if x.dtype in NUMBERS else "And Or Xor")
    return g.op(op, *g.rng.sample([y, x if g.chance(0.6) else g.partner(y)], 2))


@recipe(2)
def pad(g: Builder) -> Value:
    x = g.tensor(ranks=RANKED)
    mode = g.word("constant constant constant edge reflect" + " wrap" * (g.opset >= 19))
    axes = g.axes(x.rank) if g.opset >= 18 and g.chance(0.4) else None
    sizes = [min(x.dims[axis]) for axis in axes or range(x.rank)]
    amounts = [g.pick([0, 0, 0, 1, 2, -1]) for _ in sizes * 2]
    if mode != "constant":  # onnxruntime pads by less than the size, and not while it crops
        amounts = [
            max(0, min(amount, size - 1)) for amount, size in zip(amounts, sizes * 2, strict=True)
        ]
    fill = g.pick([None, 0, 1.5]) if mode == "constant" else None
    return g.op("Pad", x, amounts, fill, axes, mode=mode)


@recipe()
def blocks(g: Builder) -> Value:
    if g.chance(0.5):
        return g.op("SpaceToDepth", g.like([g.dim(), g.dim(), 2, 4]), blocksize=2)
    return g.op("DepthToSpace", g.like([g.dim(), 8, g.dim(), 2]), blocksize=2, **g.some(mode="CRD"))


@recipe()
def triangles(g: Builder) -> Value:
    x = g.tensor(ranks=range(2, 5))
    if g.chance(0.3):
        return g.op("EyeLike", x, **g.some(k=g.between(-2, 2), dtype=g.dtype()))
    return g.op(
        "Trilu", x, g.constant(g.between(-2, 2)) if g.chance(0.7) else None, **g.some(upper=0)
    )
