"""First and second derivatives of the operators that move and index elements, on drawn cases."""

import numpy as np
import pytest

from support.gradient_cases import SEEDS, Case, Operand, check_drawn

INT_MAX, INT_MIN = 2**63 - 1, -(2**63)


def ints(values, attribute="list", constant=False):
    return Operand(np.array(values, np.int64), attribute, constant)


def reshape(draw):
    shape = draw.shape(2)
    return Case("Reshape", [draw.floats(shape), ints(draw.choice([-1], [0, -1], shape[::-1]))])


def flatten(draw):
    shape = draw.shape()
    return Case("Flatten", [draw.floats(shape)], {"axis": draw.axis(len(shape))})


def squeeze(draw):
    shape = draw.shape()
    axes = draw.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return Case("Squeeze", [draw.floats(shape), draw.choice(ints(sorted(axes), "axes"), None)])


def unsqueeze(draw):
    axes = draw.axes(4)
    shape = draw.shape(4 - len(axes), 4 - len(axes))
    return Case("Unsqueeze", [draw.floats(shape), ints(axes, "axes")])


def transpose(draw):
    shape = draw.shape(1, 4)
    perm = draw.choice(draw.permutation(len(shape)), None)
    return Case("Transpose", [draw.floats(shape)], {"perm": perm}, needs=7)


def expand(draw):
    shape = draw.shape()
    inputs = [draw.floats(draw.broadcasting(shape)), ints(draw.choice(shape, [1, *shape[1:]]))]
    return Case("Expand", inputs, needs=13)


def tile(draw):
    shape = draw.shape()
    return Case("Tile", [draw.floats(shape), ints([draw.integer(1, 3) for _ in shape])])


def concat(draw):
    shape = draw.shape()
    axis, parts = draw.axis(len(shape)), []
    for index in range(draw.integer(1, 4)):
        shape[axis] = draw.integer(0 if index else 1, 3)
        part = draw.floats(shape)
        parts.append(draw.choice(part, part, Operand(part)) if index else part)
    return Case(
        "Concat", [parts[i] for i in draw.permutation(len(parts))], {"axis": axis}, needs=11
    )


def split(draw):
    shape, sizes = draw.shape(), draw.shape()
    axis, even = draw.axis(len(shape)), draw.flag()
    shape[axis] = 2 * len(sizes) - (draw.opset >= 18) * draw.flag() if even else sum(sizes)
    attributes = {"axis": axis, "num_outputs": len(sizes) if even and draw.opset >= 18 else None}
    inputs = [draw.floats(shape), None if even else ints(sizes, "split")]
    return Case("Split", inputs, attributes, len(sizes), needs=11)


def slice_(draw):
    shape = [draw.integer(1, 6) for _ in draw.shape()]
    axes = draw.choice(draw.axes(len(shape)), draw.axes(len(shape)), list(range(len(shape))))
    steps = [draw.choice(1, 1, 1, 2, 3, -1, -2) if draw.opset >= 10 else 1 for _ in axes]
    low = [draw.choice(0, 0, 1, 2, -3, -9, INT_MIN) for _ in axes]
    high = [draw.choice(INT_MAX, INT_MAX, -1, 3, 9) for _ in axes]
    starts = [a if step > 0 else b for a, b, step in zip(low, high, steps, strict=True)]
    ends = [b if step > 0 else a for a, b, step in zip(low, high, steps, strict=True)]
    inputs = [
        draw.floats(shape),
        ints(starts, "starts"),
        ints(ends, "ends"),
        None if axes == list(range(len(axes))) else ints(axes, "axes"),
        None if set(steps) == {1} else ints(steps),
    ]
    return Case("Slice", inputs, needs=11)


def pad(draw):
    shape = draw.shape()
    mode = draw.choice("constant", "edge", "reflect", *["wrap"] * (draw.opset >= 19))
    axes = draw.axes(len(shape)) if draw.opset >= 18 and draw.flag() else None
    sizes = [shape[axis] for axis in axes or range(len(shape))]
    pads = [draw.integer(0, size - 1 if mode == "reflect" else min(size, 3)) for size in sizes * 2]
    if mode == "constant" and sizes[0] > 1 and draw.flag():
        pads[0] = -1
    value = draw.floats([]) if mode == "constant" and draw.opset >= 11 and draw.flag() else None
    inputs = [draw.floats(shape), ints(pads, "pads"), value, axes and ints(axes)]
    return Case("Pad", inputs, {"mode": mode}, needs=11)


def center_crop_pad(draw):
    shape = draw.shape()
    axes = draw.choice(draw.axes(len(shape)), None)
    sizes = ints([draw.integer(1, 6) for _ in axes or shape])
    return Case("CenterCropPad", [draw.floats(shape), sizes], {"axes": axes})


def depth_to_space(draw):
    n, c, h, w = draw.shape(4, 4)
    attributes = {"blocksize": 2, "mode": draw.choice("DCR", "CRD") if draw.opset >= 11 else None}
    return Case("DepthToSpace", [draw.floats([n, c * 4, h, w])], attributes)


def space_to_depth(draw):
    n, c, h, w = draw.shape(4, 4)
    return Case("SpaceToDepth", [draw.floats([n, c, h * 2, w * 2])], {"blocksize": 2})


def trilu(draw):
    diagonal = draw.choice(None, ints(draw.integer(-2, 2)))
    return Case("Trilu", [draw.floats(draw.shape(2)), diagonal], {"upper": draw.flag()})


def reverse_sequence(draw):
    shape, batch = draw.shape(2), draw.flag()
    lengths = ints([draw.integer(1, shape[1 - batch]) for _ in range(shape[batch])])
    attributes = {"batch_axis": batch, "time_axis": 1 - batch}
    return Case("ReverseSequence", [draw.floats(shape), lengths], attributes)


def gather(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    indices = draw.indices(draw.shape(0, 2), shape[axis]).astype(draw.choice(np.int64, np.int32))
    return Case("Gather", [draw.floats(shape), Operand(indices)], {"axis": axis}, needs=11)


def element_indices(draw, shape, axis):
    smaller = [draw.integer(1, size) for size in shape]
    smaller[axis] = draw.integer(1, 4)
    return draw.indices(smaller, shape[axis])


def gather_elements(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    indices = Operand(element_indices(draw, shape, axis))
    return Case("GatherElements", [draw.floats(shape), indices], {"axis": axis})


def index_tuples(draw, leading, sizes):
    return np.stack([draw.indices(leading, size) for size in sizes], axis=-1)


def gather_nd(draw):
    shape = draw.shape(1, 4)
    batch = draw.integer(0, len(shape) - 1) if draw.opset >= 12 else 0
    depth = draw.integer(batch + 1, len(shape))
    indices = index_tuples(draw, shape[:batch] + draw.shape(0, 2), shape[batch:depth])
    return Case("GatherND", [draw.floats(shape), Operand(indices)], {"batch_dims": batch or None})


def reduction(draw):
    return draw.choice(
        None, *["add", "mul"] * (draw.opset >= 16), *["max", "min"] * (draw.opset >= 18)
    )


def scatter_case(draw, op, shape, indices, update_shape, attributes):
    x, updates = draw.apart(shape, update_shape)
    if attributes["reduction"] == "mul":
        x, updates = draw.floats(shape), draw.floats(update_shape, 0.7, 1.3)
    return Case(op, [x, Operand(indices), updates], attributes, needs=11)


def scatter_elements(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    attributes = {"axis": axis, "reduction": reduction(draw)}
    indices = element_indices(draw, shape, axis)
    if not attributes["reduction"]:
        indices = np.argsort(draw.floats(shape), axis).take(
            range(draw.integer(1, shape[axis])), axis
        )
    op = "ScatterElements" if draw.opset >= 11 else "Scatter"
    return scatter_case(draw, op, shape, indices, indices.shape, attributes)


def scatter_nd(draw):
    shape = draw.shape()
    depth, attributes = draw.integer(1, len(shape)), {"reduction": reduction(draw)}
    indices = index_tuples(draw, draw.shape(0, 2), shape[:depth])
    if not attributes["reduction"]:
        indices = np.unique(indices.reshape(-1, depth) % shape[:depth], axis=0)
    update_shape = [*indices.shape[:-1], *shape[depth:]]
    return scatter_case(draw, "ScatterND", shape, indices, update_shape, attributes)


def tensor_scatter(draw):
    shape, mode = draw.shape(2, 4), draw.choice("linear", "circular")
    axis, update = draw.integer(1, len(shape) - 1), list(shape)
    shape[axis] = 5
    latest = 5 - update[axis] if mode == "linear" else 7
    starts = draw.choice(None, *[ints([draw.integer(0, latest) for _ in range(shape[0])])] * 3)
    inputs = [draw.floats(shape), draw.floats(update), starts]
    return Case("TensorScatter", inputs, {"axis": draw.spelled(axis, len(shape)), "mode": mode})


def top_k(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    attributes = {"axis": axis, "largest": draw.flag() if draw.opset >= 11 else None}
    inputs = [*draw.apart(shape), ints([draw.integer(1, shape[axis])], "k")]
    return Case("TopK", inputs, attributes, 2, needs=11)


def compress(draw):
    shape = draw.shape()
    axis = draw.choice(draw.axis(len(shape)), None)
    length = draw.integer(1, int(np.prod(shape)) if axis is None else shape[axis])
    keep = Operand(draw.floats([length]) > -1)
    return Case("Compress", [draw.floats(shape), keep], {"axis": axis}, needs=11)


def unique(draw):
    shape = draw.shape()
    attributes = {"axis": draw.choice(draw.axis(len(shape)), None), "sorted": draw.flag()}
    return Case("Unique", draw.apart(shape), attributes, draw.choice(1, 4))


def one_hot(draw):
    shape = draw.shape()
    inputs = [Operand(draw.indices(shape, 4)), ints(4), draw.floats([2])]
    return Case("OneHot", inputs, {"axis": draw.axis(len(shape) + 1)})


def range_(draw):
    start, delta = draw.floats([]), draw.choice(0.5, -0.75)
    return Case(
        "Range", [start, np.array(start + delta * (draw.integer(0, 4) + 0.5)), np.array(delta)]
    )


FIRST_OPSETS = {
    **dict.fromkeys([reshape, flatten, squeeze, unsqueeze, transpose, tile, concat, split], 7),
    **dict.fromkeys([depth_to_space, space_to_depth, top_k], 7),
    **dict.fromkeys([gather_elements, gather_nd, unique, range_], 11),
    expand: 8,
    compress: 9,
    one_hot: 9,
    reverse_sequence: 10,
    trilu: 14,
    center_crop_pad: 18,
    tensor_scatter: 24,
}
MANY_FORMS = {slice_: 7, pad: 7, gather: 7, scatter_elements: 9, scatter_nd: 11}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", FIRST_OPSETS)
def test_operator(make, seed):
    check_drawn(make, seed, FIRST_OPSETS[make])


@pytest.mark.parametrize("seed", range(4 * len(SEEDS)))
@pytest.mark.parametrize("make", MANY_FORMS)
def test_operator_of_many_forms(make, seed):
    check_drawn(make, seed, MANY_FORMS[make])
