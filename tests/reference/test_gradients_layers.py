"""Normalisations, losses, attention and the sampling operators: their gradients against finite
differences, and their decompositions against the operators themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import pytest

from support import (
    assert_same_outputs,
    assert_same_results,
    check_gradients,
    make_inputs,
    op_counts,
    optimize,
    run,
)
from support.gradient_cases import SEEDS, Case, Draw, Operand, build_model, check_drawn
from support.runtime import reference_runner


def spread(draw: Draw, shape: list[int]) -> Any:
    """No few elements have a small variance, where differences would be too coarse."""
    (x,) = draw.apart(shape)
    ranks = np.indices(shape).sum(axis=0)
    return np.where(ranks % 2, 1, -1) + np.tanh(x) / 2


def wide_shape(draw: Draw, least: int, most: int) -> list[int]:
    return [max(size, 2) for size in draw.shape(least, most)]


def epsilon(draw: Draw) -> dict[str, Any]:
    return {"epsilon": draw.choice(None, 0.25)}


def softmax(draw: Draw) -> Case:
    shape = draw.shape(2, 4)
    attributes = {"axis": draw.choice(None, draw.axis(len(shape)), draw.axis(len(shape)))}
    return Case(draw.choice("Softmax", "LogSoftmax"), [draw.floats(shape)], attributes, needs=7)


def hardmax(draw: Draw) -> Case:
    shape = draw.shape(2, 3)
    return Case("Hardmax", draw.apart(shape), {"axis": draw.axis(len(shape))}, second_order=False)


def layer_normalization(draw: Draw) -> Case:
    """Second derivatives reach the optional outputs."""
    shape = wide_shape(draw, 1, 4)
    axis = draw.axis(len(shape))
    inputs = [spread(draw, shape), draw.floats(shape[axis:])]
    inputs += [draw.choice(None, draw.floats(shape[axis:]))]
    return Case("LayerNormalization", inputs, {"axis": axis} | epsilon(draw))


def rms_normalization(draw: Draw) -> Case:
    shape = draw.shape(1, 4)
    axis = draw.axis(len(shape))
    inputs = [spread(draw, shape), draw.floats(shape[axis:])]
    return Case("RMSNormalization", inputs, {"axis": axis} | epsilon(draw))


def batch_normalization(draw: Draw) -> Case:
    shape = wide_shape(draw, 2, 4)
    training = draw.opset >= 14 and draw.flag()
    attributes = epsilon(draw) | {"momentum": draw.choice(None, 0.6)}
    each = shape[1:2]
    if training:
        attributes["training_mode"] = 1
    if draw.opset < 9 and draw.flag():
        attributes["spatial"], each = 0, shape[1:]
    vectors = [draw.floats(each), draw.floats(each), draw.floats(each), draw.floats(each, 1, 2)]
    return Case("BatchNormalization", [spread(draw, shape), *vectors], attributes, 1 + 2 * training)


def instance_normalization(draw: Draw) -> Case:
    shape = wide_shape(draw, 3, 4)
    inputs = [spread(draw, shape), draw.floats(shape[1:2]), draw.floats(shape[1:2])]
    return Case("InstanceNormalization", inputs, epsilon(draw))


def group_normalization(draw: Draw) -> Case:
    groups, shape = draw.integer(1, 3), wide_shape(draw, 3, 4)
    shape[1] = groups * draw.integer(1, 2)
    inputs = [spread(draw, shape), draw.floats(shape[1:2]), draw.floats(shape[1:2])]
    # By default onnxruntime rounds doubles to float here, and the decomposition does not.
    attributes = {"num_groups": groups, "stash_type": onnx.TensorProto.DOUBLE}
    return Case("GroupNormalization", inputs, attributes | epsilon(draw))


def mean_variance_normalization(draw: Draw) -> Case:
    axes = draw.choice(None, sorted(axis % 4 for axis in draw.axes(4)))
    return Case("MeanVarianceNormalization", [spread(draw, wide_shape(draw, 4, 4))], {"axes": axes})


def lp_normalization(draw: Draw) -> Case:
    shape = draw.shape(1, 3)
    attributes = {"axis": draw.axis(len(shape)), "p": draw.integer(1, 2)}
    return Case("LpNormalization", [spread(draw, shape)], attributes)


def lrn(draw: Draw) -> Case:
    attributes = {"size": draw.choice(1, 3, 5), "alpha": 0.5, "beta": draw.choice(None, 0.4)}
    attributes["bias"] = draw.choice(None, 2.0)
    return Case("LRN", [draw.floats(draw.shape(4, 4))], attributes)


def dropout(draw: Draw) -> Case:
    """Outside training; test_dropout_in_training has the rest."""
    inputs = [draw.floats(draw.shape()), Operand(np.float32(0.25), "ratio")]
    if draw.opset >= 12:
        inputs += [draw.choice(None, Operand(np.array(False)))]
    return Case("Dropout", inputs)


def loss(draw: Draw) -> Case:
    op = draw.choice("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")
    shape = wide_shape(draw, 2, 4)
    target = draw.rng.integers(1, shape[1], shape[:1] + shape[2:])
    ignored = draw.choice(None, 0, -100)
    if ignored is not None:
        target[0] = ignored
    inputs = [draw.floats(shape), Operand(target.astype(draw.choice(np.int64, np.int32)))]
    inputs += [draw.choice(None, draw.floats(shape[1:2], 1, 2))]
    attributes = {"ignore_index": ignored, "reduction": draw.choice(None, "none", "sum")}
    return Case(op, inputs, attributes, 1 + ("Softmax" in op and draw.flag()))


def attention(draw: Draw) -> Case:
    batch, queries, keys, size, value_size, kv_heads = (draw.integer(1, 3) for _ in range(6))
    heads, past = kv_heads * draw.integer(1, 2), draw.choice(0, 2)
    # onnxruntime ignores is_causal for one query, and has no masks for each of grouped heads.
    mask_heads = heads if heads == kv_heads else 1
    attributes = {"is_causal": draw.flag() * (queries > 1), "scale": draw.choice(None, 0.3)}
    shapes = [(heads, queries, size), (kv_heads, keys, size), (kv_heads, keys, value_size)]
    inputs: list[Any] = [draw.floats([batch, *shape], -1, 1) for shape in shapes]
    if draw.flag():
        inputs = [x.transpose(0, 2, 1, 3).reshape(batch, x.shape[2], -1) for x in inputs]
        attributes |= {"q_num_heads": heads, "kv_num_heads": kv_heads}
    mask_shape = [*draw.choice([], [batch, 1], [batch, mask_heads]), queries, past + keys]
    visible = draw.rng.random(mask_shape) < 0.7
    visible[..., 0] = True
    inputs += [draw.choice(None, draw.floats(mask_shape), Operand(visible))]
    if past:
        inputs += [draw.floats([batch, kv_heads, past, n], -1, 1) for n in (size, value_size)]
    # onnxruntime 1.24 caps after masking; test_attention.py has the two together.
    is_masked = inputs[3] is not None or attributes["is_causal"]
    attributes["softcap"] = draw.choice(None, None if is_masked else 1.5)
    return Case("Attention", inputs, attributes, 3 if past else 1)


def rotary_embedding(draw: Draw) -> Case:
    batch, heads, length, half = (draw.integer(1, 3) for _ in range(4))
    size = 2 * (half + draw.flag())
    attributes = {"interleaved": draw.flag()}
    attributes["rotary_embedding_dim"] = draw.choice(0, size) if size == 2 * half else 2 * half
    shape = [batch, heads, length, size]
    if draw.flag():
        shape, attributes["num_heads"] = [batch, length, heads * size], heads
    ids = draw.choice(None, Operand(draw.rng.integers(0, 4, [batch, length])))
    cache = [4, half] if ids else [batch, length, half]
    inputs = [draw.floats(shape), draw.floats(cache), draw.floats(cache), ids]
    return Case("RotaryEmbedding", inputs, attributes)


def affine_grid(draw: Draw) -> Case:
    """At these sizes the pixel centres, which onnxruntime keeps in float, are exact."""
    aligned = draw.flag()
    lengths = (2, 3, 5) if aligned else (1, 2, 4)
    size = draw.shape(2, 2) + [draw.choice(*lengths) for _ in range(draw.integer(2, 3))]
    theta = draw.floats([size[0], len(size) - 2, len(size) - 1])
    inputs = [theta, Operand(np.array(size), constant=bool(draw.flag()))]
    return Case("AffineGrid", inputs, {"align_corners": aligned})


def off_pixels(draw: Draw, shape: list[int], low: int, high: int) -> Any:
    """Coordinates clear of whole and half numbers, where interpolation has its kinks."""
    return draw.rng.integers(2 * low, 2 * high, shape) / 2 + draw.floats(shape, 0.15, 0.35)


def grid_sample(draw: Draw) -> Case:
    mode, aligned = draw.choice("nearest", "linear", "cubic"), draw.flag()
    shape = wide_shape(draw, 4, 5 if draw.opset >= 20 and mode != "cubic" else 4)
    rank, extent = len(shape) - 2, np.array(shape[:1:-1])
    pixels = off_pixels(draw, [shape[0], *draw.shape(rank, rank), rank], -3, 7)
    grid = (2 * pixels / (extent - 1) if aligned else (2 * pixels + 1) / extent) - 1
    attributes = {"mode": "bi" * (draw.opset < 20 and mode != "nearest") + mode}
    attributes |= {"padding_mode": draw.choice("zeros", "border", "reflection")}
    inputs = [draw.floats(shape), grid.astype(np.float16).astype(np.float64)]
    return Case("GridSample", inputs, attributes | {"align_corners": aligned})


def regions(draw: Draw, count: int) -> Any:
    first = draw.floats([count, 2], -2, 5)
    return np.hstack([first, first + draw.floats([count, 2], 0.2, 6)])


def roi_align(draw: Draw) -> Case:
    count, shape = draw.integer(1, 3), [2, draw.integer(1, 2), draw.integer(3, 5), 4]
    attributes = {"output_height": draw.integer(1, 3), "output_width": draw.integer(1, 2)}
    attributes |= {"sampling_ratio": draw.choice(0, 0, 1, 2), "mode": draw.choice("avg", "max")}
    attributes["spatial_scale"] = draw.choice(None, 0.5)
    if draw.opset >= 16:
        attributes["coordinate_transformation_mode"] = draw.choice(None, "output_half_pixel")
    inputs = [draw.floats(shape), Operand(np.round(regions(draw, count) * 64) / 64)]
    return Case(
        "RoiAlign", [*inputs, Operand(draw.rng.integers(0, 2, count))], attributes, needs=11
    )


def max_roi_pool(draw: Draw) -> Case:
    count = draw.integer(1, 3)
    rois = np.hstack([draw.rng.integers(0, 2, [count, 1]), np.round(regions(draw, count))])
    attributes = {"pooled_shape": draw.shape(2, 2), "spatial_scale": draw.choice(None, 0.5)}
    return Case("MaxRoiPool", [*draw.apart([2, 2, 4, 5]), Operand(rois)], attributes, needs=11)


def deform_conv(draw: Draw) -> Case:
    batch, groups, offset_groups, *kernel = (draw.integer(1, 2) for _ in range(5))
    strides, dilations = ([draw.integer(1, 2), draw.integer(1, 2)] for _ in range(2))
    pads, image, taps = np.array([draw.flag() for _ in range(4)]), [3, 4], kernel[0] * kernel[1]
    places = (image + pads[:2] + pads[2:] - (np.array(kernel) - 1) * dilations - 1) // strides + 1
    inputs = [
        draw.floats([batch, 2, *image]),
        draw.floats([2, 2 // groups, *kernel]),
        off_pixels(draw, [batch, offset_groups * taps * 2, *places], -1, 1),
        draw.choice(None, draw.floats([2])),
        draw.choice(None, draw.floats([batch, offset_groups * taps, *places], 0, 1)),
    ]
    attributes = {"group": groups, "offset_group": offset_groups, "pads": pads.tolist()}
    return Case("DeformConv", inputs, attributes | {"strides": strides, "dilations": dilations})


# Each with its first and last opset.
DECOMPOSED = [
    (softmax, 7, 25),
    (layer_normalization, 17, 25),
    (rms_normalization, 23, 25),
    (batch_normalization, 7, 25),
    (instance_normalization, 7, 25),
    (group_normalization, 21, 25),
    (mean_variance_normalization, 9, 25),
    (lp_normalization, 7, 21),
    (lrn, 7, 25),
    (loss, 12, 25),
    (attention, 23, 25),
    (rotary_embedding, 23, 25),
    (affine_grid, 20, 25),
    (grid_sample, 16, 25),
    (roi_align, 10, 21),
    (max_roi_pool, 7, 21),
    (deform_conv, 19, 25),
]
Make = Callable[[Draw], Case]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("make", "since", "until"), [*DECOMPOSED, (hardmax, 7, 25), (dropout, 7, 25)]
)
def test_gradients(make: Make, since: int, until: int, seed: int) -> None:
    check_drawn(make, seed, since, until)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("make", "since", "until"), DECOMPOSED)
def test_decompositions(make: Make, since: int, until: int, seed: int) -> None:
    draw = Draw(seed, make.__name__, since, until)
    case = make(draw)
    model, feeds = build_model(case, draw.opset, np.float32, seed)
    lowered = optimize(model, f"decompose(ops={case.op})")
    assert case.op not in op_counts(lowered)
    assert lowered.opset_import[0].version <= max(draw.opset, case.needs)
    assert_same_outputs(run(lowered, feeds), run(model, feeds, fallback=True))


@pytest.mark.parametrize("training", [False, True])
def test_dropout_in_training(training: bool) -> None:
    joint = optimize(
        """<ir_version: 10, opset_import: ["" : 18]>
        g (float[N] x, float ratio, bool training) => (float[N] y) {
          y = Dropout (x, ratio, training)
        }""",
        "joint(wrt=x, wrt=ratio)",
    )
    ones = np.ones(400, np.float32)
    feeds = {"x": ones, "ratio": np.array(0.75, np.float32), "training": np.array(training)}
    results = run(joint, feeds | {"y.grad": ones})
    assert set(results["y"]) == ({0, 4} if training else {1})
    np.testing.assert_array_equal(results["x.grad"], results["y"])
    assert results["ratio.grad"] == 4 * training * results["y"].sum()


def test_old_group_normalization_scales_whole_groups() -> None:
    model = """<ir_version: 10, opset_import: ["" : 18]>
        g (float[N,4,3] x, float[2] scale, float[2] bias) => (float[N,4,3] y) {
          y = GroupNormalization <num_groups = 2> (x, scale, bias)
        }"""
    lowered = optimize(model, "decompose")
    assert_same_results(model, lowered)
    joint = optimize(model, "joint(wrt=x, wrt=scale, wrt=bias)")
    check_gradients(joint, make_inputs(joint))


def test_old_batch_normalization_trains_when_it_has_more_outputs() -> None:
    def model(opset: int, outputs: str, mode: str) -> str:
        return f"""<ir_version: 7, opset_import: ["" : {opset}]>
        g (float[N,2,3] x, float[2] s, float[2] b, float[2] m, float[2] v)
            => (float[N,2,3] y, float[2] mean, float[2] var) {{
          {outputs} = BatchNormalization <momentum = 0.7{mode}> (x, s, b, m, v)
        }}"""

    old = model(12, "y, mean, var, saved_mean, saved_var", "")
    new = model(15, "y, mean, var", ", training_mode = 1")
    assert_same_results(new, optimize(old, "decompose"))
    joint = optimize(old, "joint(wrt=x, wrt=s)")
    check_gradients(joint, make_inputs(joint))


def test_a_query_that_sees_no_key_gives_no_nan() -> None:
    joint = optimize(
        """<ir_version: 11, opset_import: ["" : 23]>
        g (float[1,2,3,4] q, float[1,2,3,4] k, float[1,2,3,4] v, bool[3,3] mask)
            => (float[1,2,3,4] y) {
          y = Attention (q, k, v, mask)
        }""",
        "joint(wrt=q, wrt=k, wrt=v)",
    )
    check_gradients(joint, make_inputs(joint) | {"mask": np.tri(3, k=-1, dtype=bool)})


def test_half_precision_statistics_do_not_overflow() -> None:
    case = Case("InstanceNormalization", [np.resize([300.0, -300], [1, 1, 70_000])])
    case.inputs = [*case.inputs, np.ones(1), np.zeros(1)]
    model, feeds = build_model(case, 18, np.float16, 0)
    lowered = reference_runner(optimize(model, "decompose"))(feeds)
    np.testing.assert_array_equal(lowered["y0"], np.sign(feeds["x0"]))
