"""Old models: those from before opset 7, experimental operators, and TensorFlow's Resize modes."""

import numpy as np
import onnx
import pytest
from numpy import float32, int64

from support import assert_same_outputs, op_counts, optimize, refusal, run, runner
from support.opsets import assert_converts, convert, noise, opset_of, small
from support.runtime_operators import assert_differentiates, assert_lowers, single_node

X, CHANNELS, POSITIVE = noise(2, 3, 4, 5), noise(3), np.abs(noise(3)) + 1
BY_CHANNEL = CHANNELS[:, None, None]


def by_channel(function, op, opset=6):
    return opset, f"{op} <broadcast = 1, axis = 1> (x, c)", function(X, BY_CHANNEL)


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def blocks(x):
    return x[..., :4].reshape(2, 3, 2, 2, 2, 2)


WINDOW = "kernel_shape = [2, 2], strides = [2, 2]"
FEEDS = {"x": X, "c": CHANNELS, "p": POSITIVE, "m": noise(4, 3)}
FEEDS |= {"two": float32(2), "one": float32(1), "all": X[0], "variance": X[1] ** 2}

# onnxruntime runs few versions this old, so numpy says what the standard's text does.
BEFORE_OPSET_7 = [
    by_channel(np.add, "Add", 1),
    by_channel(np.subtract, "Sub"),
    by_channel(np.multiply, "Mul"),
    by_channel(np.divide, "Div"),
    by_channel(np.less, "Less"),
    by_channel(np.greater, "Greater"),
    (6, "Pow <broadcast = 1> (p, two)", POSITIVE**2),
    (6, "PRelu (x, c)", np.where(X > 0, X, X * BY_CHANNEL)),
    (6, "Gemm <transB = 1, broadcast = 1> (m, m, one)", FEEDS["m"] @ FEEDS["m"].T + 1),
    (1, "Relu <consumed_inputs = [0]> (x)", np.maximum(X, 0)),
    (1, "Selu (x)", 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
    (1, "Clip <min = -0.5, max = 0.25> (x)", X.clip(-0.5, 0.25)),
    (1, 'Cast <to = "INT32"> (x)', X.astype("int32")),
    (1, "Concat (x, x)", np.concatenate([X, X], 1)),
    (1, "Reshape <shape = [0, -1]> (x)", X.reshape(2, -1)),
    (
        1,
        "Pad <paddings = [1, 0, 0, 2], value = 3.0> (m)",
        np.pad(FEEDS["m"], [(1, 0), (0, 2)], constant_values=3),
    ),
    (
        6,
        'Pad <pads = [1, 0, 0, 2], mode = "reflect"> (m)',
        np.pad(FEEDS["m"], [(1, 0), (0, 2)], "reflect"),
    ),
    (6, "Slice <starts = [1], ends = [-1], axes = [3]> (x)", X[..., 1:-1]),
    (6, "Softmax (x)", softmax(X, (1, 2, 3))),
    (6, "ReduceSum <axes = [2], keepdims = 0> (x)", X.sum(2)),
    (6, "Unsqueeze <axes = [1]> (c)", CHANNELS[:, None]),
    (6, "Dropout <is_test = 1> (x)", X),
    (6, f"MaxPool <{WINDOW}> (x)", blocks(X).max((3, 5))),
    (6, f"AveragePool <{WINDOW}> (x)", blocks(X).mean((3, 5))),
    (1, f"LpPool <{WINDOW}, p = 1.0> (x)", np.abs(blocks(X)).sum((3, 5))),
    (1, "Tile (x, two, one)", np.tile(X, (1, 2, 1, 1))),
    (1, "Upsample <height_scale = 2.0, width_scale = 3.0> (x)", X.repeat(2, 2).repeat(3, 3)),
    (
        6,
        "BatchNormalization <is_test = 1, epsilon = 0.5> (x, c, c, c, p)",
        (X - BY_CHANNEL) / np.sqrt(POSITIVE[:, None, None] + 0.5) * BY_CHANNEL + BY_CHANNEL,
    ),
    (
        6,
        "BatchNormalization <is_test = 1, spatial = 0, epsilon = 0.5> (x, all, all, all, variance)",
        (X - X[0]) / np.sqrt(X[1] ** 2 + 0.5) * X[0] + X[0],
    ),
]


def declared(name, value):
    dtype = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(value.dtype))
    return f"{dtype.lower()}{list(value.shape) or ''} {name}"


@pytest.mark.parametrize(
    ("opset", "node", "y"), BEFORE_OPSET_7, ids=[row[1] for row in BEFORE_OPSET_7]
)
def test_models_from_before_opset_7(opset, node, y):
    inputs = ", ".join(declared(name, value) for name, value in FEEDS.items())
    model = f"""<ir_version: 3, opset_import: ["" : {opset}]>
      g ({inputs}) => ({declared("y", y)}) {{ y = {node} }}"""
    feeds = {name: np.asarray(value) for name, value in FEEDS.items()}
    for to in (7, 21):
        assert_same_outputs(run(convert(model, to), feeds), {"y": y})


@pytest.mark.parametrize("to", [7, 21])
def test_the_first_split_took_its_sizes_as_floats(to):
    text = "(float[N] x, float[2] s) => (float[?] a, float[?] b) { a, b = Split (x, s) }"
    results = run(convert(small(1, text), to), {"x": CHANNELS, "s": float32([1, 2])})
    assert_same_outputs(results, {"a": CHANNELS[:1], "b": CHANNELS[1:]})


@pytest.mark.parametrize("to", [7, 9, 21])
def test_scan_with_a_length_for_each_sequence(to):
    text = """(int64[N] n, float[N,5] s, float[N,4,5] x) => (float[N,5] last, float[N,4,5] all) {
      last, all = Scan <num_scan_inputs = 1, directions = [1], body = b (float[5] a, float[5] i) =>
        (float[5] sum, float[5] o) { sum = Add (a, i) o = Neg (sum) }> (n, s, x) }"""
    model, feeds = small(8, text), {"n": int64([4, 1, 3]), "s": X[0, :, 0], "x": X[1]}
    assert_same_outputs(run(convert(model, to), feeds), run(model, feeds))


def experimental(op, operands=None, **attributes):
    dims = {"x": ["N", 3, "H", "W"]}
    return single_node(op, {"x": X} | (operands or {}), domain="", opset=8, dims=dims, **attributes)


EXPERIMENTAL = [
    ("Affine", None, {"alpha": 2.0, "beta": -0.5}),
    ("Affine", None, {}),
    ("Scale", None, {"scale": 3.0}),
    ("ScaledTanh", None, {"alpha": 1.7, "beta": 0.6}),
    ("ParametricSoftplus", None, {"alpha": 0.5, "beta": -2.0}),
    ("ImageScaler", None, {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
    ("Crop", None, {"border": [1, 2, 2, 0]}),
    ("Crop", None, {"border": [2, 1, 0, 0], "scale": [2, 3]}),
    ("DynamicSlice", {"starts": [1, -3], "ends": [99, -1], "axes": [1, 3]}, {}),
    ("MeanVarianceNormalization", None, {}),
    ("MeanVarianceNormalization", None, {"across_channels": 1, "normalize_variance": 0}),
]


@pytest.mark.parametrize(("op", "operands", "attributes"), EXPERIMENTAL, ids=str)
def test_experimental_operators(op, operands, attributes):
    model, feeds = experimental(op, operands, **attributes)
    assert op not in op_counts(assert_lowers(model, feeds))
    assert_differentiates(model, feeds, ["x"])
    for to in (10, 21):
        assert_same_outputs(run(convert(model, to), feeds), run(model, feeds))


def test_thresholded_relu_came_early():
    model, feeds = experimental("ThresholdedRelu", alpha=0.3)
    for to in (9, 10, 22):
        assert_same_outputs(run(convert(model, to), feeds), run(model, feeds))


@pytest.mark.parametrize("drops", [0, 1])
def test_gru_unit(drops):
    h, gates = noise(1, 3, 2), noise(1, 3, 6)
    inputs = {"h": h, "gates": gates, "lengths": float32([3, 2, 1]), "t": float32([1])}
    model, feeds = single_node("GRUUnit", inputs, domain="", opset=8, drop_states=drops)
    update = 1 / (1 + np.exp(-gates[..., 2:4]))
    y = h * update + np.tanh(gates[..., 4:]) * (1 - update)
    y[:, 2] = 0 if drops else h[:, 2]
    assert_lowers(model, feeds, oracle=lambda _: {"y0": y})
    assert_same_outputs(run(convert(model, 13), feeds), {"y0": y})


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "y"),
    [
        ("ConstantFill", {}, {"shape": [2, 3], "value": 1.5}, np.full((2, 3), 1.5, float32)),
        (
            "ConstantFill",
            {"x": X[0]},
            {"extra_shape": [2], "dtype": 7},
            np.zeros((3, 4, 5, 2), int64),
        ),
        ("ConstantFill", {"x": [2, 0]}, {"input_as_shape": 1}, np.zeros((2, 0), float32)),
        ("GivenTensorFill", {}, {"shape": [2, 1], "values": [1.0, 2.0]}, float32([[1], [2]])),
        ("GivenTensorFill", {"x": CHANNELS}, {"values": [1.0, 2.0, 4.0]}, float32([1, 2, 4])),
    ],
)
def test_operators_that_fill(op, inputs, attributes, y):
    model, feeds = single_node(op, inputs, domain="", opset=8, **attributes)
    for result in (convert(model, 13), optimize(model, "decompose")):
        assert_same_outputs(run(result, feeds), {"y0": y})


@pytest.mark.parametrize("pipeline", ["mode(train=true)", "decompose(ops=DynamicSlice)"])
def test_a_pass_that_raises_the_opset_replaces_them(pipeline):
    text = """(float[4] x, int64[1] s, int64[1] e) => (float[?] y, float[4] z)
      { a = Affine <alpha = 2.0> (x) y = DynamicSlice (a, s, e) z = Dropout <ratio = 0.0> (x) }"""
    model, feeds = small(9, text), {"x": noise(4), "s": int64([1]), "e": int64([3])}
    result = optimize(model, pipeline)
    assert opset_of(result) >= 10
    assert_same_outputs(run(result, feeds), run(model, feeds))


def test_an_experimental_operator_without_a_meaning_is_refused():
    model = small(9, "(float[4] x) => (float[4] y) { y = ScaledTanh (x) }")
    assert "alpha and beta" in refusal(model, "convert-opset(to=10)")


TENSORFLOW = [
    (coordinates, sampling)
    for coordinates in ["tf_half_pixel_for_nn", "tf_crop_and_resize"]
    for sampling in [{"nearest_mode": "floor"}, {"nearest_mode": "ceil"}, {}, {"mode": "linear"}]
]
REGION = float32([0, 0, 0.1, -0.2, 1, 1, 0.8, 1.1])


@pytest.mark.parametrize(("coordinates", "sampling"), TENSORFLOW, ids=str)
@pytest.mark.parametrize("fixed", [True, False])
def test_tensorflow_modes_of_resize(coordinates, sampling, fixed):
    inputs = {"x": noise(2, 2, 14, 6), "roi": REGION, "scales": float32([]), "sizes": [2, 2, 3, 11]}
    settings = sampling | {"coordinate_transformation_mode": coordinates}
    settings |= {"stored": ["roi", "scales", "sizes"]}
    result = assert_converts(
        "Resize", inputs, 11, [10, 13, 19], fixed=fixed, tolerance=1e-5, **settings
    )
    assert b"tf_half_pixel_for_nn" not in result.SerializeToString()
    dims = None if fixed else {"x": [2, 2, "H", "W"]}
    model, feeds = single_node("Resize", inputs, domain="", opset=11, dims=dims, **settings)
    assert_same_outputs(run(optimize(model, "simplify"), feeds), run(model, feeds))
    joint = assert_differentiates(model, feeds, ["x"])
    feeds["y0.grad"] = noise(2, 2, 3, 11)
    assert_same_outputs(run(convert(joint, 19), feeds), run(joint, feeds))


@pytest.mark.parametrize("size", range(1, 30, 3))
def test_tensorflow_nearest_reads_the_same_pixels_at_every_size(size):
    nodes = " ".join(
        f"""s{n} = Constant <value = int64[1] {{{n}}}> () y{n} = Resize <nearest_mode = "floor",
          coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, none, none, s{n})"""
        for n in range(1, 40)
    )
    outputs = ", ".join(f"float[{n}] y{n}" for n in range(1, 40))
    model = small(11, f"(float[{size}] x) => ({outputs}) <float[0] none = {{}}> {{ {nodes} }}")
    result, feeds = convert(model, 13), {"x": noise(size)}
    assert op_counts(result)["Resize"] > 30
    assert_same_outputs(runner(result)(feeds), run(model, feeds), rtol=0, atol=0)
