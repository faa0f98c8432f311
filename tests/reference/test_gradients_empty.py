"""An empty batch, as behind a detector that finds nothing, gives zero gradients."""

import numpy as np
import pytest

from support import make_inputs, optimize, run

CASES = {
    "conv": ("y = Conv (x, w)", "N,2,5,5", "4,2,3,3"),
    "padded": ("y = Conv <pads = [1, 1, 1, 1]> (x, w)", "N,1,5,5", "1,1,3,3"),
    "colour": ("y = Conv <pads = [3, 3, 3, 3], strides = [2, 2]> (x, w)", "N,3,9,9", "8,3,7,7"),
    "signal": ("y = Conv (x, w)", "N,1,9", "2,1,3"),
    "pointwise": ("y = Conv (x, w)", "N,2,5,5", "4,2,1,1"),
    "depthwise": ("y = Conv <group = 2, pads = [1, 1, 1, 1]> (x, w)", "N,2,5,5", "2,1,3,3"),
    "grouped": ("y = Conv <group = 2, strides = [2, 2]> (x, w)", "N,4,6,6", "4,2,3,3"),
    "patches": ("y = Conv <strides = [2, 2]> (x, w)", "N,2,4,4", "3,2,2,2"),
    "wide": ("y = Conv <pads = [1, 1, 1, 1]> (x, w)", "N,64,7,7", "64,64,3,3"),
    "transposed": ("y = ConvTranspose <strides = [2, 2]> (x, w)", "N,2,3,3", "2,3,3,3"),
    "max pool": ("m = Mul (x, w) y = MaxPool <kernel_shape = [2, 2]> (m)", "N,2,4,4", "4"),
    "mean pool": ("m = Mul (x, w) y = AveragePool <kernel_shape = [2, 2]> (m)", "N,2,4,4", "4"),
    "linear": ('m = Mul (x, w) y = Resize <mode = "linear"> (m, none, twice)', "N,2,3,3", "3"),
    "nearest": ("m = Mul (x, w) y = Resize (m, none, twice)", "N,2,3,3", "3"),
    "layer": ("y = MatMul (x, w)", "N,3,2", "2,4"),
    "from the left": ("t = Transpose <perm = [1, 0]> (x) y = MatMul (w, t)", "N,2", "4,2"),
    "embedding": ("i = ArgMax <axis = 1> (x) g = Gather (w, i) y = Mul (g, g)", "N,2", "2,3"),
    "regions": (
        "a = Abs (x) i = ArgMax <axis = 1, keepdims = 0> (x) first = Sub (i, i)"
        " y = RoiAlign <sampling_ratio = 2> (w, a, first)",
        "N,4",
        "1,2,6,6",
    ),
}


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("name", CASES)
def test_an_empty_batch(name: str, opset: int) -> None:
    body, x, w = CASES[name]
    text = f"""<ir_version: 8, opset_import: ["" : {opset}]>
      g (float[{x}] x, float[{w}] w) => (float loss) {{
        none = Constant <value = float[0] {{}}> ()
        twice = Constant <value = float[4] {{1, 1, 2, 2}}> ()
        {body}
        loss = ReduceSum <keepdims = 0> (y)
      }}"""
    joint = optimize(text, "joint(wrt=x, wrt=w)")
    feeds = make_inputs(joint, 0)
    results = run(joint, feeds)
    for input_name, value in feeds.items():
        np.testing.assert_array_equal(results[f"{input_name}.grad"], 0 * value, strict=True)


def test_a_gather_from_an_empty_axis_before_scatters_could_add():
    model = """<ir_version: 7, opset_import: ["" : 13]>
    g (float[2,N] x, int64[M] at) => (float[2,M] y) { y = Gather <axis = 1> (x, at) }"""
    joint = optimize(model, "joint(wrt=x)")
    assert run(joint, make_inputs(joint, 0))["x.grad"].shape == (2, 0)


def test_a_resize_of_an_empty_axis_to_given_sizes():
    model = """<ir_version: 7, opset_import: ["" : 13]>
    g (float[1,2,N] x, int64[3] sizes) => (float[?,?,?] y) { y = Resize (x, "", "", sizes) }"""
    empty = np.zeros((1, 2, 0), np.float32)
    feeds = {"x": empty, "sizes": np.array(empty.shape), "y.grad": empty}
    assert run(optimize(model, "joint(wrt=x)"), feeds)["x.grad"].shape == empty.shape
