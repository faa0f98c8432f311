"""Convolutions, pools and Resize against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from support import check_gradients, make_inputs, optimize, refusal
from support.gradient_cases import (
    SEEDS,
    Case,
    Draw,
    Operand,
    build_model,
    check_drawn,
    differentiate,
)
from support.runtime import reference_runner


def sizes(draw: Draw, rank: int, low: int, high: int) -> list[int]:
    return [draw.integer(low, high) for _ in range(rank)]


def window(draw: Draw, dilates: bool = True, rank: int = 0) -> tuple[dict[str, Any], list[int]]:
    """The attributes of a window, and the spatial size of an image that it fits."""
    rank = rank or draw.choice(1, 2, 2, 3)
    kernel = sizes(draw, rank, 1, draw.choice(1, 2 if rank == 3 else 3, 2 if rank == 3 else 3))
    attributes: dict[str, Any] = {"kernel_shape": kernel}
    attributes["strides"] = sizes(draw, rank, 1, draw.choice(1, 2, 3))
    attributes["auto_pad"] = draw.choice(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    dilations = [1] * rank
    if attributes["auto_pad"] is None:
        attributes["pads"] = [draw.integer(0, size - 1) for size in kernel * 2]
        if dilates:  # onnxruntime pads dilated windows wrongly, or not at all, under auto_pad
            attributes["dilations"] = dilations = sizes(draw, rank, 1, 2)
    image = [(k - 1) * d + 1 + draw.integer(0, 4) for k, d in zip(kernel, dilations, strict=True)]
    return attributes, image


def without_gaps(attributes: dict[str, Any]) -> None:
    """Under SAME padding, onnxruntime and the standard differ on strides beyond the kernel."""
    if "SAME" in (attributes["auto_pad"] or ""):
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))


def channels(draw: Draw) -> tuple[int, int, int]:
    """Groups, and the inputs and outputs of each: plain, wide, depthwise and grouped."""
    return draw.choice((1, 2, 3), (1, 8, 2), (1, 8, 2), (3, 1, 1), (3, 1, 1), (2, 1, 2), (2, 3, 2))


def conv(draw: Draw) -> Case:
    attributes, image = window(draw)
    groups, inputs, outputs = channels(draw)
    if "pads" in attributes and draw.flag():
        attributes["pads"] = sizes(draw, 2 * len(image), 0, 3)
    x = draw.floats([draw.integer(1, 2), groups * inputs, *image], -1, 1)
    w = draw.floats([groups * outputs, inputs, *attributes["kernel_shape"]], -1, 1)
    if draw.flag():
        del attributes["kernel_shape"]
    bias = draw.choice(None, draw.floats([groups * outputs]))
    return Case("Conv", [x, w, bias], {**attributes, "group": groups}, needs=11)


def conv_transpose(draw: Draw) -> Case:
    attributes, _ = window(draw)
    without_gaps(attributes)
    kernel, strides = attributes["kernel_shape"], attributes["strides"]
    groups, outputs, inputs = channels(draw)
    places = sizes(draw, len(kernel), 3, 4)
    dilations = attributes.get("dilations", [1] * len(kernel))
    if "pads" in attributes and draw.opset >= 11 and draw.flag():
        del attributes["pads"]
        attributes["output_shape"] = [
            max(p, (p - 1) * s + (k - 1) * d + 1 + draw.integer(-2, s - 1))
            for p, s, k, d in zip(places, strides, kernel, dilations, strict=True)
        ]
    elif "pads" in attributes:
        attributes["output_padding"] = [draw.integer(0, s - 1) for s in strides]
    x = draw.floats([draw.integer(1, 2), groups * inputs, *places], -1, 1)
    w = draw.floats([groups * inputs, outputs, *kernel], -1, 1)
    bias = draw.choice(None, draw.floats([groups * outputs]))
    return Case("ConvTranspose", [x, w, bias], {**attributes, "group": groups}, needs=11)


def pool(draw: Draw, op: str, ceils: int, dilates: int, **more: Any) -> Case:
    """`ceils` and `dilates` are the opsets that brought those attributes."""
    attributes, image = window(draw, draw.opset >= dilates)
    without_gaps(attributes)
    if draw.opset >= ceils and "pads" in attributes:
        attributes["ceil_mode"] = draw.flag()
    (x,) = draw.apart([*sizes(draw, 2, 1, 2), *image])
    return Case(op, [x if op == "MaxPool" else draw.floats(x.shape)], attributes | more, needs=11)


def max_pool(draw: Draw) -> Case:
    case = pool(draw, "MaxPool", 10, 10, storage_order=draw.flag() if draw.opset > 7 else None)
    case.outputs = 1 + (draw.opset > 7 and draw.flag())
    return case


def average_pool(draw: Draw) -> Case:
    return pool(draw, "AveragePool", 10, 19, count_include_pad=draw.flag())


def lp_pool(draw: Draw) -> Case:
    case = pool(draw, "LpPool", 18, 18, p=draw.integer(1, 5))
    case.inputs = [x + np.sign(x) / 2 for x in case.inputs]
    return case


def global_pool(draw: Draw) -> Case:
    op = draw.choice("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
    attributes = {"p": draw.integer(1, 4)} if op == "GlobalLpPool" else {}
    (x,) = draw.apart(draw.shape(3, 4))
    return Case(op, [x + np.sign(x) / 2], attributes, needs=9 if "Average" in op else 11)


def max_unpool(draw: Draw) -> Case:
    shape = draw.shape(3, 4)
    kernel = sizes(draw, len(shape) - 2, 1, 2)
    output = shape[:2] + [size * k for size, k in zip(shape[2:], kernel, strict=True)]
    indices = draw.rng.permutation(int(np.prod(output)))[: int(np.prod(shape))].reshape(shape)
    inputs = [draw.floats(shape), Operand(indices), draw.choice(None, Operand(np.array(output)))]
    return Case("MaxUnpool", inputs, {"kernel_shape": kernel, "strides": kernel}, needs=11)


def col2im(draw: Draw, rank: int = 2) -> Case:
    attributes, image = window(draw, rank=rank)
    kernel = attributes.pop("kernel_shape")
    del attributes["auto_pad"]
    pads = np.array(attributes.get("pads", [0] * 2 * rank))
    extent = (np.array(kernel) - 1) * attributes.get("dilations", 1) + 1
    places = (image + pads[:rank] + pads[rank:] - extent) // attributes["strides"] + 1
    x = draw.floats([draw.integer(1, 2), draw.integer(1, 2) * np.prod(kernel), np.prod(places)])
    operands = [Operand(np.array(image), "image_shape"), Operand(np.array(kernel), "block_shape")]
    return Case("Col2Im", [x, *operands], attributes)


def scales_of(draw: Draw, count: int, least: float = 0) -> list[float]:
    options = [scale for scale in (0.5, 0.8, 1, 1.1, 1.5, 2, 2, 3) if scale >= least]
    return [draw.choice(*options) for _ in range(count)]


def old_resize(draw: Draw) -> Case:
    op = "Resize" if draw.opset == 10 else "Upsample"
    scales = np.array([1, 1, *scales_of(draw, 2, 0 if op == "Resize" else 1)], np.float32)
    scales[-1] = draw.choice(1.5, 2)  # onnxruntime copies where no size changes
    x = draw.floats(sizes(draw, 2, 1, 2) + sizes(draw, 2, 2, 5))
    return Case(op, [x, Operand(scales, "scales")], {"mode": draw.choice("nearest", "linear")})


def repeating_resize(draw: Draw) -> Case:
    shape = draw.shape(3, 5)
    factors = [1, 1, *sizes(draw, len(shape) - 2, 1, 3)]
    attributes = draw.choice(
        {}, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    )
    scales, wanted = (
        Operand(np.array(factors, np.float32)),
        Operand(np.multiply(shape, factors), "sizes"),
    )
    operands = draw.choice([None, scales], [None, None, wanted])
    return Case("Resize", [draw.floats(shape), *operands], attributes)


def resize_attributes(draw: Draw) -> dict[str, Any]:
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates += ["tf_crop_and_resize"] + ["half_pixel_symmetric"] * (draw.opset >= 19)
    mode = draw.choice("nearest", "linear", "cubic")
    attributes = {"mode": mode, "coordinate_transformation_mode": draw.choice(*coordinates)}
    attributes["extrapolation_value"] = draw.choice(None, 3.0)
    if mode == "nearest":
        attributes["nearest_mode"] = draw.choice(None, "round_prefer_ceil", "floor", "ceil")
    elif draw.opset >= 18:
        attributes["antialias"] = draw.flag()
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": draw.choice(None, -0.5), "exclude_outside": draw.flag()}
    return attributes


def resize(draw: Draw) -> Case:
    attributes = resize_attributes(draw)
    rank = 4 if attributes["mode"] == "cubic" else draw.choice(2, 4, 4, 5)
    kept = 2 * (rank > 2)
    shape = sizes(draw, kept, 1, 2) + sizes(draw, rank - kept, 2, 5)
    scales = [1, 1][:kept] + scales_of(draw, rank - kept)
    scales[-1] = draw.choice(0.5, 1.5, 2)  # onnxruntime copies where no size changes
    wanted = shape[:kept] + sizes(draw, rank - kept, 1, 7)
    wanted[-1] += wanted[-1] == shape[-1]
    roi = np.array([[0] * rank, [1] * rank], np.float32)
    roi[:, kept:] += draw.rng.uniform(-0.3, 0.3, [2, rank - kept])
    axes = list(range(rank))
    if draw.opset >= 18 and draw.flag():
        axes = attributes["axes"] = [kept + axis for axis in draw.permutation(rank - kept)]
    crops = attributes["coordinate_transformation_mode"] == "tf_crop_and_resize"
    absent = Operand(np.zeros(0, np.float32), constant=True) if draw.opset < 13 else None
    inputs = [draw.floats(shape), Operand(roi[:, axes].ravel()) if crops else absent]
    if crops or draw.flag():
        inputs += [absent, Operand(np.array(wanted)[axes], "sizes")]
        if "axes" in attributes:
            attributes["keep_aspect_ratio_policy"] = draw.choice(None, "not_smaller")
    else:
        inputs += [Operand(np.array(scales, np.float32)[axes])]
    return Case("Resize", inputs, attributes)


# Each with its first and last opset. onnxruntime has no GlobalLpPool from opset 22.
DRAWS = [
    (conv, 7, 25),
    (conv_transpose, 7, 25),
    (max_pool, 7, 25),
    (average_pool, 7, 25),
    (lp_pool, 7, 25),
    (global_pool, 7, 21),
    (max_unpool, 9, 25),
    (col2im, 18, 25),
    (old_resize, 7, 10),
    (repeating_resize, 13, 25),
    (resize, 11, 25),
]


@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
@pytest.mark.parametrize(("make", "since", "until"), DRAWS)
def test_gradients(make: Callable[[Draw], Case], since: int, until: int, seed: int) -> None:
    check_drawn(make, seed, since, until)


@pytest.mark.parametrize("seed", SEEDS)
def test_col2im_of_volumes(seed: int) -> None:
    """onnxruntime computes Col2Im correctly only for two spatial axes."""
    model, feeds = build_model(col2im(Draw(seed, "volumes", 18, 18), 3), 18, np.float32, seed)
    joint, feeds = differentiate(model, feeds, ["x0"], ["y0"])
    check_gradients(joint, feeds, elements=4, forward=reference_runner(model))


def layer_model(layer: str, source: str = "Identity (x)") -> str:
    return f"""<ir_version: 10, opset_import: ["" : 15]>
    g (float[N,2,5] x, float[2,2,3] w, int64[K] shape) => (float loss) {{
      image = {source}
      y = {layer}
      wave = Sin (y)
      loss = ReduceSum <keepdims = 0> (wave)
    }}"""


@pytest.mark.parametrize(
    "layer",
    [
        "Conv <strides = [2]> (image, w)",
        "ConvTranspose <strides = [2]> (image, w)",
        "MaxPool <kernel_shape = [2]> (image)",
        "AveragePool <kernel_shape = [2], pads = [1, 0]> (image)",
        "LpPool <kernel_shape = [2]> (image)",
    ],
)
def test_the_kernel_gives_an_unknown_rank(layer: str) -> None:
    joint = optimize(layer_model(layer, "Reshape (x, shape)"), "joint(wrt=x, wrt=w)")
    check_gradients(joint, make_inputs(joint) | {"shape": np.array([3, 2, 5])}, elements=6)


@pytest.mark.parametrize(
    "layer",
    [
        "Conv <strides = [0]> (image, w)",
        "Conv <pads = [1]> (image, w)",
        "Conv <group = 0> (image, w)",
        "ConvTranspose <dilations = [9223372036854775807]> (image, w)",
        "MaxPool <kernel_shape = [2, 2]> (image)",
        "AveragePool <kernel_shape = [-1]> (image)",
    ],
)
def test_a_malformed_window_is_refused(layer: str) -> None:
    assert layer.split()[0] in refusal(layer_model(layer), "joint(wrt=x)")
