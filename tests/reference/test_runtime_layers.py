"""onnxruntime's fused layers and activations, against its kernels."""

import numpy as np

from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def test_gelu():
    model, feeds = single_node("Gelu", {"x": floats(2, 3)}, dims={"x": ["N", 3]})
    lowered = assert_lowers(model, feeds, {"x": floats(1, 3)})
    assert lowered.opset_import[0].version == 14
    assert_differentiates(model, feeds, ["x"])


def test_an_attribute_of_a_later_release_is_named():
    model, _ = single_node("Gelu", {"x": floats(2, 3)}, sharpness=2.0)
    assert_left(model, "sharpness")
