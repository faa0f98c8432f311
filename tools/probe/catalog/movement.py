"""Operators that reshape, move, pick or make elements."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .. import element_types
from ..forms import Family, Stored, family, floats, ints, literal, signed

_X = signed(2, 3, 4)
_REDUCTIONS = {"none": 1, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
_NO_NEGATIVE_INDEX = "not is_constant(indices) or all([i >= 0 for i in ints(indices)])"
_SORTED_AXES = "axes == none or ints(axes) == sorted(ints(axes))"
_AXES_OF_ONE_SIGN = "axes == none or all([(a < 0) == (ints(axes)[0] < 0) for a in ints(axes)])"
_NO_NEGATIVE_AXIS = "axes == none or all([a >= 0 for a in ints(axes)])"


def _shapes() -> Iterator[Family]:
    yield (
        family("Reshape", data=_X, shape=[4, 6])
        .unless("not -1 in ints(shape)", shape=[-1, 2, 2])
        .unless("not 0 in ints(shape)", shape=[0, 12])
        .flag("allowzero")
        .unless("@allowzero == 0 or not -1 in ints(shape)", shape=[-1, 6], allowzero=1)
        .unless("rank(y) > 0", data=signed(1, 1), shape=Stored(ints([])))
    )
    yield (
        family("Flatten", input=_X)
        .unless("@axis == 1", axis=2)
        .unless("@axis != 0", axis=0)
        .unless("@axis >= 0", axis=-1, since=11)
    )
    yield (
        family("Squeeze", data=signed(2, 1, 3, 1), axes=[1])
        .unless("axes != none", axes=None)
        .unless(_NO_NEGATIVE_AXIS, axes=[-1], since=11)
        .unless("axes == none or len(ints(axes)) == 1", axes=[1, 3])
        .unless(_SORTED_AXES, axes=[3, 1])
        .unless(_AXES_OF_ONE_SIGN, axes=[-1, 1], since=11)
    )
    yield (
        family("Unsqueeze", data=signed(2, 3), axes=[1])
        .unless("len(ints(axes)) == 1", axes=[0, 3])
        .unless(_SORTED_AXES, axes=[3, 0], since=11)
        .unless(_NO_NEGATIVE_AXIS, axes=[-1], since=11)
    )
    yield family("Transpose", data=_X, perm=[1, 2, 0]).unless("@perm != none", perm=None)
    yield (
        family("Expand", input=signed(3, 1), shape=[3, 4])
        .unless("rank(x) == rank(y)", shape=[2, 3, 4])
        .unless("dim(shape, 0) >= rank(x)", shape=[4])
        .unless("contents(shape) == shape(y)", shape=[1, 4])
    )
    yield family("Tile", input=signed(2, 3), repeats=[2, 3])
    # No two of the sizes are alike, or a runtime could confuse them and still be right.
    yield family("DepthToSpace", input=signed(6, 12, 4, 5), blocksize=2).each("mode", "CRD")
    yield family("SpaceToDepth", input=signed(6, 3, 8, 10), blocksize=2).each("mode", "CRD")
    yield family("Size", data=_X)
    yield (
        family("Shape", data=_X)
        .unless("@start == 0", start=1)
        .unless("@end == none", end=2)
        .unless("@start >= 0 and default(@end, 0) >= 0", start=-2, end=-1)
    )


def _pieces() -> Iterator[Family]:
    yield (
        family("Concat", inputs=(_X, signed(2, 1, 4, seed=1)), axis=1)
        .unless("@axis >= 0", axis=-2, since=11)
        .unless("len(inputs) > 1", inputs=(_X,))
    )
    yield (
        family("Split", input=_X, split=[1, 3], axis=2, outputs=2)
        .unless("@axis >= 0", axis=-1, since=11)
        .unless("split != none or @num_outputs != none", split=None, until=17)
        .unless("@num_outputs == none", split=None, num_outputs=2)
        .unless(
            "@num_outputs == none or dim(x, @axis) % @num_outputs == 0",
            input=signed(2, 1, 7),
            split=None,
            num_outputs=3,
            outputs=3,
        )
    )
    forwards = "steps == none or all([s > 0 for s in ints(steps)])"
    yield (
        family("Slice", data=signed(4, 6), starts=[1, 1], ends=[3, 5], axes=[0, 1])
        .unless("steps == none or all([s * s == 1 for s in ints(steps)])", steps=[1, 2])
        .unless("axes != none", axes=None)
        .unless("axes != none or steps == none", axes=None, steps=[1, 1])
        .unless(_NO_NEGATIVE_AXIS, axes=[0, -1], since=11)
        .unless("all([i >= 0 for i in ints(starts) + ints(ends)])", starts=[-3, 0], ends=[4, -1])
        .unless("not int_max in ints(ends)", ends=[2**63 - 1, 5])
        .unless(forwards, starts=[3, 5], ends=[0, 1], steps=[-1, -2])
        .unless(f"{forwards} or not int_min in ints(ends)", **_REVERSAL)
        .unless("dtype(starts) == int64", **_SHORT_BOUNDS)
    )
    for mode, since in {"constant": 1, "reflect": 1, "edge": 1, "wrap": 19}.items():
        pad = family(
            "Pad",
            ("@mode", literal(mode)),
            data=_X,
            pads=[0, 1, 2, 0, 2, 1],
            mode=mode,
            since=since,
        )
        pad.unless("axes == none", pads=[2, 1], axes=[2])
        pad.unless("ints(pads)[0] == 0", pads=[1, 0, 0, 1, 0, 0])
        pad.unless(
            "all([p >= 0 for p in ints(pads)])", pads=[0, -1, 1, 0, 0, -1], reference_errs=True
        )
        if mode == "constant":
            pad.unless("constant_value == none", constant_value=1.5)
        yield pad
    yield family("Trilu", input=_X).each("upper", 0).unless("k == none", k=1)


_REVERSAL = {"starts": [-1], "ends": [-(2**63)], "axes": [1], "steps": [-1]}
_SHORT_BOUNDS = {
    name: Stored(np.array([value], np.int32))
    for name, value in {"starts": 1, "ends": 3, "axes": 1}.items()
}


def _indexing() -> Iterator[Family]:
    rows, places = ints([[2, 0], [1, 2]]), ints([[[2, 0, 1, 1], [0, 2, 2, 0]]] * 2)
    yield (
        family("Gather", data=_X, indices=rows, axis=1)
        .unless("dtype(indices) == int64", indices=rows.astype(np.int32))
        .unless("rank(indices) > 0", indices=1)
        .unless("@axis >= 0", axis=-1)
        .unless(_NO_NEGATIVE_INDEX, indices=[-1, 0], since=11)
    )
    yield (
        family("GatherElements", data=_X, indices=places, axis=1)
        .unless("dtype(indices) == int64", indices=places.astype(np.int32))
        .unless("@axis >= 0", axis=-2)
        .unless(_NO_NEGATIVE_INDEX, indices=Stored(places - 3))
    )
    pairs = ints([[1, 2], [0, 1]])
    yield (
        family("GatherND", data=_X, indices=pairs)
        .unless("dtype(indices) == int64", indices=pairs.astype(np.int32))
        .unless("@batch_dims == 0", batch_dims=1, indices=ints([[2], [0]]))
        .unless(_NO_NEGATIVE_INDEX, indices=Stored(pairs - 2))
    )
    for reduction, since in _REDUCTIONS.items():
        choice, repeats = ("@reduction", literal(reduction)), reduction != "none"
        common = {"data": _X, "since": since, "reduction": reduction if repeats else None}
        at = places // 2 if repeats else places
        yield (
            family("ScatterElements", choice, indices=at, updates=_X[:, 1:] / -2, axis=1, **common)
            .unless("dtype(indices) == int64", indices=at.astype(np.int32))
            .unless("@axis >= 0", axis=-2)
            .unless(_NO_NEGATIVE_INDEX, indices=Stored(at - 3))
        )
        at = ints([[1, 2], [0, 1], [1, 2 if repeats else 0]])
        yield (
            family("ScatterND", choice, indices=at, updates=signed(3, 4, high=2, seed=1), **common)
            .unless("dtype(indices) == int64", indices=at.astype(np.int32))
            .unless(_NO_NEGATIVE_INDEX, indices=Stored(at - ints([2, 3])))
        )


def _makers() -> Iterator[Family]:
    yield family("ConstantOfShape", input=[2, 3], value=floats([1.5]))
    yield family("Range", start=1, limit=8, delta=2).unless(
        "number(delta) > 0", start=8, limit=1, delta=-3
    )
    yield family("EyeLike", input=signed(3, 4)).unless("@k == 0", k=1)
    yield (
        family("Unique", x=floats([2, 1, 1, 3, 4, 3]), outputs=4)
        .each("sorted", 0)
        .unless("@axis == none", x=floats([[1, 2], [0, 3], [1, 2]]), axis=0)
    )
    yield family("NonZero", x=floats([[1, 0, 2], [0, 0, 3]]))
    for dtype in element_types.ALL:
        values = Stored(element_types.converted(floats([0, 1.5]), dtype))
        yield (
            family(
                "OneHot", ("dtype(values)", dtype), indices=ints([2, 0]), depth=4, values=values
            ).unless("@axis == -1", axis=0)
        )


def families() -> Iterator[Family]:
    for group in (_shapes, _pieces, _indexing, _makers):
        yield from group()
