"""ConvTranspose keeps its results, whichever of its features a back end lacks."""

import numpy as np
import pytest

from support import assert_same_results, op_counts, optimize, refusal
from support.runtime_operators import single_node

# The shapes of the image and of the weights, and the attributes.
LAYERS = {
    "plain": ((2, 3, 4, 5), (3, 2, 3, 2), {}),
    "blocks": ((2, 3, 4, 5), (3, 2, 2, 2), {"strides": [2, 2]}),
    "gaps": ((1, 2, 3, 3), (2, 3, 1, 2), {"strides": [2, 3], "output_padding": [1, 2]}),
    "doubling": (
        (2, 4, 3, 4),
        (4, 3, 3, 3),
        {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1], "kernel_shape": [3, 3]},
    ),
    "deep_crop": ((1, 2, 7, 8), (2, 2, 3, 2), {"strides": [2, 1], "pads": [5, 0, 4, 3]}),
    "depthwise": (
        (2, 3, 4, 4),
        (3, 1, 5, 3),
        {"strides": [2, 2], "group": 3, "pads": [2, 1, 0, 1]},
    ),
    "dilated": (
        (1, 4, 4, 3),
        (4, 3, 3, 2),
        {"strides": [2, 3], "dilations": [2, 2], "group": 2, "output_padding": [1, 0]},
    ),
    "dilated_across": ((1, 2, 4, 3), (2, 2, 3, 3), {"strides": [1, 2], "dilations": [3, 1]}),
    "row": ((2, 4, 5), (4, 2, 4), {"strides": [3], "pads": [1, 2], "group": 2, "dilations": [2]}),
    "padded_row": ((2, 2, 5), (2, 3, 2), {"strides": [2], "dilations": [4], "output_padding": [1]}),
    "volume": (
        (1, 2, 3, 2, 3),
        (2, 2, 2, 3, 1),
        {"strides": [2, 2, 1], "pads": [0, 1, 0, 1, 0, 1]},
    ),
    "valid": ((1, 2, 3, 3), (2, 2, 3, 3), {"strides": [2, 2], "auto_pad": "VALID"}),
    "upper": ((1, 2, 3, 4), (2, 2, 3, 4), {"strides": [2, 1], "auto_pad": "SAME_UPPER"}),
    "lower": ((1, 2, 3, 4), (2, 2, 3, 4), {"strides": [2, 1], "auto_pad": "SAME_LOWER"}),
    "sized": ((1, 2, 3, 3), (2, 2, 3, 3), {"strides": [3, 2], "output_shape": [10, 4]}),
    "sized_upper": (
        (1, 2, 3, 3),
        (2, 2, 3, 3),
        {"strides": [2, 2], "output_shape": [6, 5], "auto_pad": "SAME_UPPER"},
    ),
}

GAPS = {
    "bias": "ConvTranspose<...>(x, w, b)",
    "groups": "ConvTranspose where @group > 1",
    "rows": "ConvTranspose where rank(x) == 3",
    "strides": "ConvTranspose where @strides != none",
    "dilations": "ConvTranspose where @dilations != none",
    "pads": "ConvTranspose where @pads != none or @output_padding != none",
    "sizes": 'ConvTranspose where @auto_pad != "NOTSET" or @output_shape != none',
}


def layer(name, *, bias=True, stored=(), dynamic=False, opset=17):
    image, weights, attributes = LAYERS[name]
    rng = np.random.default_rng(0)
    channels = weights[1] * attributes.get("group", 1)
    shapes = {"x": image, "w": weights} | ({"b": (channels,)} if bias else {})
    inputs = {key: rng.standard_normal(shape, np.float32) for key, shape in shapes.items()}
    dims = {"x": ["n", image[1], *"dhw"[: len(image) - 2]]} if dynamic else None
    return single_node(
        "ConvTranspose", inputs, stored=stored, dims=dims, domain="", opset=opset, **attributes
    )[0]


def target_that_lacks(folder, *entries):
    lines = "".join(f"  lacks {entry}\n" for entry in entries)
    (folder / "gap.target").write_text(f"target gap {{\n{lines}}}\n")
    return folder / "gap.target"


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("gap", GAPS)
def test_a_back_end_without_conv_keeps_the_features_that_it_has(gap, name, tmp_path):
    model = layer(name)
    lowered = optimize(model, "none", "--target", target_that_lacks(tmp_path, GAPS[gap], "Conv"))
    assert op_counts(lowered)["ConvTranspose"]
    assert_same_results(model, lowered, [1], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_becomes_one_conv(name, dynamic, tmp_path):
    sized = "output_shape" in LAYERS[name][2]
    model = layer(
        name, bias=not dynamic, dynamic=dynamic and not sized, opset=11 if dynamic else 17
    )
    lowered = optimize(model, "none", "--target", target_that_lacks(tmp_path, "ConvTranspose"))
    assert op_counts(lowered)["Conv"] == 1 and not op_counts(lowered)["ConvTranspose"]
    assert_same_results(model, lowered, [6, 7], rtol=1e-4, atol=1e-4)


def test_stored_weights_are_rearranged_once_and_for_all(tmp_path):
    model = layer("blocks", stored=["w", "b"])
    lowered = optimize(model, "none", "--target", target_that_lacks(tmp_path, "ConvTranspose"))
    assert op_counts(lowered) == {"Conv": 1, "Reshape": 2, "Transpose": 1, "Add": 1}
    assert_same_results(model, lowered, [1], rtol=1e-4, atol=1e-4)


def test_a_size_on_which_runtimes_disagree_is_refused(tmp_path):
    x, w = np.ones((1, 1, 3), np.float32), np.ones((1, 1, 1), np.float32)
    model, _ = single_node(
        "ConvTranspose", {"x": x, "w": w}, domain="", strides=[2], auto_pad="SAME_UPPER"
    )
    target = target_that_lacks(tmp_path, "ConvTranspose")
    assert " ConvTranspose, " in refusal(model, "none", "--target", target)
