"""Products, convolutions, pools, normalisations, recurrent layers and quantisers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .. import element_types
from ..forms import Family, Stored, family, floats, ints, literal, signed, spread

_IMAGE = signed(2, 4, 6, 7)
_UNDILATED = "@dilations == none or product(@dilations) == 1"
_UNPADDED = "@pads == none or total(@pads) == 0"
_EVENLY_PADDED = "@pads == none or @pads[:rank(x) - 2] == @pads[rank(x) - 2:]"


def _weights(*shape: int, seed: int = 1) -> Stored:
    return Stored(signed(*shape, low=0.1, high=1, seed=seed))


def _products() -> Iterator[Family]:
    a, b = signed(3, 4), signed(4, 5, seed=1)
    yield (
        family("MatMul", a=a, b=b)
        .unless("rank(a) <= 2 or rank(b) <= 2", a=signed(2, 1, 3, 4), b=signed(3, 4, 5))
        .unless("rank(a) <= rank(b)", a=signed(2, 3, 4))
        .unless("rank(a) >= rank(b)", b=signed(2, 4, 5))
        .unless("rank(a) > 1", a=a[0])
        .unless("rank(b) > 1", b=a[0])
    )
    yield (
        family("Gemm", a=a, b=b, c=signed(5))
        .unless("c != none", c=None)
        .unless("c == none or rank(c) < 2", c=signed(3, 5))
        .flag("transA", a=signed(4, 3))
        .flag("transB", b=signed(5, 4))
        .unless("@alpha == 1", alpha=2.0)
        .unless("@beta == 1", beta=3.0)
        .unless("rank(a) == 2 and rank(b) == 2", a=signed(2, 3, 4), since=29)
    )
    yield (
        family("Einsum", inputs=(signed(2, 3, 4), signed(2, 5, 4)), equation="bik,bjk->bij")
        .unless("len(inputs) > 1", inputs=(a,), equation="ij->j")
        .unless("len(inputs) < 3", inputs=(a, b, signed(5, 2)), equation="ij,jk,kl->il")
    )


def _with_windows(layer: Family) -> Family:
    return (
        layer.unless("@strides == none or product(@strides) == 1", strides=[2, 3])
        .unless(_UNDILATED, dilations=[2, 1])
        .unless(_UNPADDED, pads=[1, 1, 1, 1])
        .unless(_EVENLY_PADDED, pads=[1, 0, 2, 1])
        .each("auto_pad", "SAME_UPPER", "VALID", strides=[2, 2])
        .each("auto_pad", "SAME_LOWER", strides=[2, 2], reference_errs=True)
    )


def _convolutions() -> Iterator[Family]:
    for op in ("Conv", "ConvTranspose"):
        layer = (
            _with_windows(family(op, x=_IMAGE, w=_weights(4, 4, 3, 2), kernel_shape=[3, 2]))
            .unless("b == none", b=_weights(4))
            .unless("@kernel_shape != none", kernel_shape=None)
            .unless("@group == 1", group=2, w=_weights(4, 2, 3, 2), reference_errs=op != "Conv")
            .unless("rank(x) != 3", x=signed(2, 4, 7), w=_weights(4, 4, 3), kernel_shape=[3])
            .unless(
                "rank(x) != 5",
                x=signed(1, 2, 3, 4, 3),
                w=_weights(2, 2, 2, 2, 2),
                kernel_shape=[2, 2, 2],
            )
        )
        if op == "ConvTranspose":
            layer.unless(
                "@output_padding == none or total(@output_padding) == 0",
                strides=[2, 2],
                output_padding=[1, 1],
            )
            layer.unless(
                "@output_shape == none", strides=[2, 2], output_shape=[13, 14], reference_errs=True
            )
        yield layer


def _pools() -> Iterator[Family]:
    for op in ("AveragePool", "LpPool", "MaxPool"):
        pool = (
            _with_windows(family(op, x=_IMAGE, kernel_shape=[3, 2]))
            .flag("ceil_mode", strides=[2, 2])
            .unless("rank(x) != 3", x=signed(2, 4, 7), kernel_shape=[3])
            .unless("rank(x) != 5", x=signed(1, 2, 3, 4, 3), kernel_shape=[2, 2, 2])
        )
        if op == "AveragePool":
            pool.unless(
                f"@count_include_pad == 0 or {_UNPADDED}", count_include_pad=1, pads=[1] * 4
            )
        elif op == "LpPool":
            pool.unless("@p == 2", p=3)
        else:
            indexed = {"outputs": 2, "strides": [2, 2], "reference_errs": True}
            pool.unless("not is_used(indices)", **indexed)
            pool.unless("not is_used(indices) or @storage_order == 0", storage_order=1, **indexed)
        yield pool
    for op in ("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"):
        yield (
            family(op, x=_IMAGE)
            .unless("rank(x) != 3", x=signed(2, 4, 7), reference_errs=True)
            .unless("rank(x) != 5", x=signed(1, 2, 3, 4, 3), reference_errs=True)
        )


def _resizing() -> Iterator[Family]:
    transformations = ("align_corners", "asymmetric", "pytorch_half_pixel")
    uneven = {"scales": None, "sizes": [1, 2, 7, 3]}
    for mode in ("nearest", "linear", "cubic"):
        resize = (
            family(
                "Resize",
                ("@mode", literal(mode)),
                x=signed(1, 2, 4, 5),
                scales=[1.0, 1.0, 2.0, 3.0],
                mode=mode,
                since=13,
            )
            .unless("sizes == none", scales=None, sizes=[1, 2, 8, 15])
            .unless("dim(y, -1) % dim(x, -1) == 0 and dim(y, -2) % dim(x, -2) == 0", **uneven)
            .each("coordinate_transformation_mode", *transformations)
            .each("coordinate_transformation_mode", "half_pixel_symmetric", since=19)
            .each("coordinate_transformation_mode", "tf_crop_and_resize", **_REGION, **uneven)
            .unless("@axes == none", axes=[2, 3], scales=[2.0, 3.0])
            .each("keep_aspect_ratio_policy", "not_larger", "not_smaller", **_FITTED)
            .unless("rank(x) != 3", x=signed(1, 2, 4), scales=[1.0, 1.0, 2.0])
            .unless("rank(x) != 5", x=signed(1, 1, 2, 3, 2), scales=[1.0, 1.0, 2.0, 2.0, 2.0])
        )
        if mode == "nearest":
            roundings = ("floor", "ceil", "round_prefer_ceil")
            resize.each("nearest_mode", *roundings, coordinate_transformation_mode="asymmetric")
        else:
            resize.flag("antialias", **uneven)
        if mode == "cubic":
            resize.flag("exclude_outside").unless("@cubic_coeff_a == -0.75", cubic_coeff_a=-0.5)
        yield resize
    boxes = {"rois": floats([[0.5, 1, 4, 5]]), "batch_indices": ints([1]), "output_height": 2}
    yield (
        family("RoiAlign", x=_IMAGE, since=16, sampling_ratio=2, **boxes)
        .unless("@sampling_ratio > 0", sampling_ratio=0)
        .each("mode", "max")
        .each("coordinate_transformation_mode", "output_half_pixel")
    )
    yield family(
        "MaxRoiPool", x=spread(1, 2, 6, 6), rois=floats([[0, 1, 1, 4, 4]]), pooled_shape=[2, 2]
    )


_REGION = {"roi": [0.0, 0.0, 0.1, 0.2, 1.0, 1.0, 0.8, 0.9]}
_FITTED = {"scales": None, "sizes": [8, 15], "axes": [2, 3]}


def _normalisations() -> Iterator[Family]:
    x = signed(2, 3, 4)
    for op in ("Hardmax", "LogSoftmax", "Softmax"):
        yield family(op, input=x, axis=2).unless(
            "axis(@axis, rank(x)) == rank(x) - 1", axis=1, since=13
        )
    scale, bias = _weights(4), _weights(4, seed=2)
    statistics = {"input_mean": _weights(4, seed=3), "input_var": Stored(spread(4))}
    operands = {"x": _IMAGE, "scale": scale, "b": bias, **statistics}
    for opsets in ({"since": 14}, {"until": 13, "reference_errs": True}):
        yield (
            family("BatchNormalization", tied=tuple(operands), **operands, **opsets)
            .flag("training_mode", outputs=3)
            .unless("rank(x) != 2", x=signed(3, 4))
            .unless("rank(x) != 3", x=signed(2, 4, 3))
        )
    yield (
        family("InstanceNormalization", input=_IMAGE, scale=scale, b=bias)
        .unless("rank(x) != 3", input=signed(2, 4, 5))
        .unless("rank(x) != 5", input=signed(1, 4, 2, 3, 2))
    )
    yield family("GroupNormalization", x=_IMAGE, scale=scale, bias=bias, num_groups=2)
    last_axis, plane = "axis(@axis, rank(x)) == rank(x) - 1", _weights(3, 4)
    yield (
        family("LayerNormalization", x=x, scale=scale, b=bias)
        .unless("b != none", b=None)
        .unless(last_axis, axis=1, scale=plane, b=plane)
        .unless("not is_used(mean) and not is_used(invstddev)", outputs=3)
    )
    yield family("RMSNormalization", x=x, scale=scale, tied=("scale",)).unless(
        last_axis, axis=1, scale=plane
    )
    yield family("LpNormalization", input=x).each("p", 1).unless(last_axis, axis=1)
    yield (
        family("MeanVarianceNormalization", x=_IMAGE, axes=[0, 2, 3])
        .unless("@axes == [0, 2, 3]", axes=[2, 3])
        .unless("near(@epsilon, 1e-9)", epsilon=0.5)
    )
    yield family("LRN", x=signed(4, 4, 2, 3), size=3, alpha=0.5)
    yield (
        family("Dropout", data=signed(64, 64, high=1.5))
        .unless("ratio == none", ratio=0.5)
        .unless("training_mode == none", ratio=0.5, training_mode=False)
        .unless("not is_used(mask)", outputs=2, since=12)
        .unless(
            "training_mode == none or all_equal(training_mode, 0)",
            ratio=0.5,
            training_mode=True,
            is_random=True,
        )
    )


def _recurrent_layers() -> Iterator[Family]:
    for op, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
        rows, states = 5 * gates, 2 if op == "LSTM" else 1

        def weights(directions: int, rows: int = rows) -> dict[str, Stored]:
            return {
                "w": _weights(directions, rows, 4),
                "r": _weights(directions, rows, 5, seed=2),
                "b": _weights(directions, 2 * rows, seed=3),
            }

        x, state = signed(3, 2, 4, low=0.1, high=1), signed(1, 2, 5, low=0.1, high=1)
        starts = dict.fromkeys(("initial_h", "initial_c")[:states], state)
        doubled = dict.fromkeys(starts, signed(2, 2, 5, low=0.1, high=1))
        others = ["Sigmoid", "Relu", "Relu"][: {"RNN": 1, "GRU": 2, "LSTM": 3}[op]]
        layer = (
            family(op, x=x, hidden_size=5, outputs=1 + states, **weights(1), **starts)
            .unless("b != none", b=None)
            .unless(" and ".join(f"{name} != none" for name in starts), **dict.fromkeys(starts))
            .each("direction", "reverse", reference_errs=True)
            .each("direction", "bidirectional", reference_errs=True, **weights(2), **doubled)
            .flag("layout", **dict.fromkeys(starts, signed(3, 1, 5, low=0.1, high=1)))
            .unless("@clip == none", clip=0.5, reference_errs=True)
            .unless(
                '@activations == none or all([a == "Tanh" for a in @activations])'
                if op == "RNN"
                else "@activations == none",
                activations=others,
                reference_errs=True,
            )
            .unless(
                "sequence_lens == none",
                sequence_lens=np.array([3, 2], np.int32),
                reference_errs=True,
            )
        )
        if op == "GRU":
            layer.flag("linear_before_reset")
        if op == "LSTM":
            layer.flag("input_forget", reference_errs=True).unless("p == none", p=_weights(1, 15))
        yield layer


_FILTER = ("w", "w_zero_point")


def _quantisers() -> Iterator[Family]:
    x, scales = signed(4, 4), Stored(spread(4, low=0.21, high=0.47))
    blocks, half = Stored(spread(4, 2, low=0.21, high=0.47)), np.float16
    for dtype in element_types.ALL:
        if dtype not in ("float", "float16", "bfloat16", "double", "bool", "string"):

            def zeros(*shape: int, dtype: str = dtype) -> Stored:
                level = np.full(shape, "int" in dtype, np.float32)
                return Stored(level.astype(element_types.numpy_type(dtype)))

            yield (
                family(
                    "QuantizeLinear",
                    ("dtype(y)", dtype),
                    x=x,
                    y_scale=0.29,
                    y_zero_point=zeros(),
                    tied=("y_scale",),
                )
                .unless("rank(y_scale) == 0", y_scale=scales, y_zero_point=zeros(4), since=13)
                .unless("@block_size == 0", y_scale=blocks, y_zero_point=zeros(4, 2), block_size=2)
            )
    level, levels = Stored(floats(1)), Stored(floats([1, 0.5]))
    yield (
        family("ConvInteger", x=spread(1, 2, 4, 4), w=Stored(spread(2, 2, 2, 2)), tied=_FILTER)
        .unless("x_zero_point == none", x_zero_point=level)
        .unless("w_zero_point == none", w_zero_point=level)
        .unless("w_zero_point == none or rank(w_zero_point) == 0", w_zero_point=levels)
        .unless(_UNPADDED, pads=[1] * 4, x_zero_point=level)
    )
    yield family("DynamicQuantizeLinear", x=signed(4, 4, high=2.9), outputs=3)
    yield (
        family("DequantizeLinear", x=x, x_scale=0.29, x_zero_point=0.0)
        .unless("x_zero_point != none", x_zero_point=None)
        .unless("rank(x_scale) == 0", x_scale=scales, x_zero_point=[0.0] * 4, since=13)
        .unless("@block_size == 0", x_scale=blocks, x_zero_point=[[0.0] * 2] * 4, block_size=2)
        .unless("dtype(x_scale) == float", x_scale=Stored(np.array(0.25, half)))
    )


def families() -> Iterator[Family]:
    groups = (_products, _convolutions, _pools, _resizing, _normalisations, _recurrent_layers)
    for group in (*groups, _quantisers):
        yield from group()
