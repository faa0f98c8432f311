"""Conv keeps its results, whichever of its features a back end lacks."""

import numpy as np
import pytest

from support import assert_same_results, op_counts, optimize
from support.runtime_operators import single_node

# The shapes of the image and of the weights, and the attributes.
LAYERS = {
    "padded": ((2, 3, 6, 5), (4, 3, 3, 2), {"pads": [1, 0, 2, 1], "kernel_shape": [3, 2]}),
    "strided": ((1, 2, 7, 8), (3, 2, 3, 3), {"strides": [2, 3], "pads": [1, 1, 1, 1]}),
    "grouped": ((2, 4, 7, 6), (6, 2, 2, 3), {"group": 2, "dilations": [3, 2], "strides": [2, 1]}),
    "multiplied": ((1, 3, 5, 5), (6, 1, 3, 3), {"group": 3, "pads": [0, 1, 0, 1]}),
    "depthwise": (
        (2, 3, 6, 7),
        (3, 1, 3, 2),
        {"group": 3, "strides": [2, 2], "pads": [1, 0, 1, 2]},
    ),
    "depthwise_row": ((2, 2, 9), (2, 1, 3), {"group": 2, "dilations": [2], "pads": [4, 0]}),
    "depthwise_volume": ((1, 2, 4, 5, 3), (2, 1, 2, 3, 2), {"group": 2, "strides": [1, 2, 1]}),
    "pointwise": ((2, 3, 5, 4), (2, 3, 1, 1), {"strides": [2, 2]}),
}


def layer(name, *, bias=True, dynamic=False):
    image, weights, attributes = LAYERS[name]
    rng = np.random.default_rng(0)
    shapes = {"x": image, "w": weights} | ({"b": weights[:1]} if bias else {})
    inputs = {key: rng.standard_normal(shape, np.float32) for key, shape in shapes.items()}
    dims = {"x": ["n", image[1], *"dhw"[: len(image) - 2]]} if dynamic else None
    return single_node("Conv", inputs, dims=dims, domain="", opset=17, **attributes)[0]


def without(model, folder, *entries):
    lines = "".join(f"  lacks {entry}\n" for entry in entries)
    (folder / "gap.target").write_text(f"target gap {{\n{lines}}}\n")
    lowered = optimize(model, "none", "--target", folder / "gap.target")
    assert_same_results(model, lowered, [7, 8], rtol=1e-4, atol=1e-4)
    return op_counts(lowered)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_becomes_products(name, dynamic, tmp_path):
    assert not without(layer(name, bias=not dynamic, dynamic=dynamic), tmp_path, "Conv")["Conv"]


@pytest.mark.parametrize("name", [name for name in LAYERS if name.startswith("depthwise")])
def test_a_depthwise_layer_needs_no_matrix_product(name):
    model = layer(name, dynamic=True)
    ops = ",".join(f"ops={op}" for op in ["Add", "Mul", "Pad", "Reshape", "Slice", "Unsqueeze"])
    lowered = optimize(model, f"legalize({ops})")
    assert op_counts(lowered)["Mul"] == np.prod(LAYERS[name][1][2:])
    assert_same_results(model, lowered, [7, 8], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "gap", "convs"),
    [
        ("strided", "Conv<...>(x, w, b)", 1),
        ("padded", "Conv where @pads != none", 1),
        ("depthwise_row", "Conv where @pads != none", 1),
        ("grouped", "Conv where @group > 1", 2),
        ("multiplied", "Conv where @group > 1", 3),
    ],
)
def test_a_back_end_keeps_the_features_that_it_has(name, gap, convs, tmp_path):
    counts = without(layer(name), tmp_path, gap, "Einsum, Gemm, MatMul, Mul")
    assert counts["Conv"] == convs
