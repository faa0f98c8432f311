"""What an old opset lacks is rebuilt from what it has, for awkward values and dynamic sizes too."""

import numpy as np
import onnx
import pytest
from numpy import float32, int64

from support import assert_same_outputs, assert_same_results, op_counts, optimize, refusal, run
from support.opsets import assert_converts, convert, noise, small
from support.program import onnxopt
from support.runtime import reference_runner

SPECIAL = float32([0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 8388609, 1e-40, 3e38])
SPECIAL = np.append(SPECIAL, float32([np.inf, -np.inf, np.nan]))


def extremes(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, low + 1, low // 3, 0, 1, 7, 100, high // 3, high - 1, high], dtype)


def pairs(values):
    return {"a": values[:, None], "b": values}


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Round", {}),
        ("IsNaN", {}),
        ("Sign", {}),
        *[("IsInf", {"detect_negative": n, "detect_positive": p}) for n in (0, 1) for p in (0, 1)],
    ],
    ids=str,
)
def test_special_values(op, attributes):
    assert_converts(op, {"x": SPECIAL}, 20, [9, 7], **attributes)


@pytest.mark.parametrize("op", ["Erf", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"])
def test_functions_of_opset_9(op):
    x = np.concatenate([np.geomspace(1e-30, 1e30, 400), np.linspace(0, 6, 999), [89.2, np.inf]])
    model = small(9, f"(float[N] x) => (float[N] y) {{ y = {op} (x) }}")
    feeds = {"x": float32([*x, *-x, np.nan])}
    assert_same_outputs(run(convert(model, 7), feeds), run(model, feeds), rtol=1e-6, atol=0)


@pytest.mark.parametrize("op", ["Equal", "LessOrEqual", "Max", "Sum"])
def test_pairs_of_special_values(op):
    assert_converts(op, pairs(SPECIAL), 16, [10, 7])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_remainders_of_floats_are_exact(dtype):
    wide = noise(40) * np.geomspace(1e-38, 1e38, 40, dtype=float32)
    with np.errstate(over="ignore"):
        values = np.concatenate([SPECIAL, wide, noise(9) * 1000]).astype(dtype)
    assert_converts("Mod", pairs(values), 13, [9, 7], fmod=1)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
@pytest.mark.parametrize("op", ["Less", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor"])
def test_pairs_of_integers(op, dtype):
    assert_converts(op, pairs(extremes(dtype)), 18, [13, 7])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
@pytest.mark.parametrize("op", ["Add", "Mul", "Div", "Mod"])
def test_integer_arithmetic(op, dtype):
    values = extremes(dtype)
    assert_converts(op, {"a": values[:, None], "b": values[values != 0]}, 14, [9, 7])


@pytest.mark.parametrize("dtype", ["uint8", "uint64"])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts(dtype, direction):
    inputs = {"x": extremes(dtype)[:, None], "by": np.arange(np.iinfo(dtype).bits, dtype=dtype)}
    assert_converts("BitShift", inputs, 11, [10], direction=direction)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_from_bits(dtype):
    limits = np.finfo(dtype)
    values = np.array([*noise(9), limits.max, limits.smallest_subnormal, -np.inf, np.nan, 0], dtype)
    to = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    bits = values.view(f"int{limits.bits}")
    assert_converts("BitCast", {"x": bits}, 26, [21, 9], judge=reference_runner, to=to)


@pytest.mark.parametrize("values", [SPECIAL, extremes("int64")], ids=["float", "int64"])
def test_where_keeps_what_it_does_not_choose_out(values):
    inputs = pairs(values) | {"c": noise(2, 1, len(values)) > 0}
    assert_converts("Where", {name: inputs[name] for name in "cab"}, 16, [8, 7])


TIES = np.round(noise(3, 7, 2))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_the_last_of_equal_extremes(op):
    assert_converts(op, {"x": TIES}, 13, [11, 7], axis=-2, select_last_index=1, keepdims=0)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "x",
    [TIES, TIES.astype("int32"), int64(TIES) * 2**60 + int64(TIES[::-1])],
    ids=lambda x: x.dtype,
)
def test_top_k(x, largest):
    inputs, settings = {"x": x, "k": [5]}, {"outputs": 2, "axis": 1, "largest": largest}
    assert_converts("TopK", inputs, 11, [10], **settings)
    assert_converts("TopK", inputs, 11, [7], fixed=True, **settings)


@pytest.mark.parametrize("ordered", [0, 1])
def test_unique(ordered):
    assert_converts("Unique", {"x": TIES}, 11, [10], outputs=4, sorted=ordered)


@pytest.mark.parametrize("op", ["CumSum", "CumProd"])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 1)])
@pytest.mark.parametrize("stored", [[], ["axis"]], ids=["computed", "constant"])
@pytest.mark.parametrize("length", [5, 0])
def test_running_totals(op, exclusive, reverse, stored, length):
    x = noise(2, length, 3)
    x[:, 2:3, 1] = np.inf
    settings = {"exclusive": exclusive, "reverse": reverse, "stored": stored}
    assert_converts(op, {"x": x, "axis": -2}, 26, [10, 7], **settings)


def test_determinants():
    x = noise(2, 3, 4, 4)
    x[0, 0], x[0, 1, :, 0], x[1, 0] = np.eye(4)[[2, 0, 3, 1]], 0, 1
    assert_converts("Det", {"x": x}, 11, [10, 7], tolerance=1e-5)


@pytest.mark.parametrize("limits", [(0, 5, 1), (3, 1, 1), (7, -4, -3), (0.5, 3.0, 0.75)], ids=str)
def test_range(limits):
    values = np.array(limits, float32 if isinstance(limits[0], float) else int64)
    assert_converts("Range", dict(zip("abc", values, strict=True)), 11, [10, 7])


@pytest.mark.parametrize(
    ("start", "end", "step"), [(1, 99, 2), (-2, -99, -1), (3, 1, 1), (2**63 - 1, -(2**63), -3)]
)
@pytest.mark.parametrize("stored", [[], ["axes"]], ids=["computed", "constant"])
def test_slice(start, end, step, stored):
    operands = {"starts": [start, 0], "ends": [end, -1], "axes": [-2, 0], "steps": [step, 1]}
    assert_converts("Slice", {"x": TIES} | operands, 13, [9, 7], stored=stored)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("stored", [[], ["axes"], ["axes", "pads"]], ids=str)
def test_pad(mode, stored):
    inputs = {"x": int64(TIES * 2**60), "pads": [2, 1, -3, 2], "value": 2**60 + 1, "axes": [-2, 0]}
    assert_converts("Pad", inputs, 19, [17, 10, 7], mode=mode, stored=stored)


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMean", "ReduceProd", "ReduceL2"])
@pytest.mark.parametrize(
    ("axes", "keepdims", "noop"), [([-1, 0], 0, 0), ([1], 1, 1), ([0, 1, 2], 0, 0)], ids=str
)
def test_computed_axes_of_reductions(op, axes, keepdims, noop):
    settings = {"keepdims": keepdims, "noop_with_empty_axes": noop, "tolerance": 1e-6}
    assert_converts(op, {"x": noise(2, 3, 4), "axes": axes}, 18, [11, 7], **settings)


@pytest.mark.parametrize("noop", [0, 1])
def test_axes_of_unknown_length_may_be_none(noop):
    text = f"""(float[N,3] x, int64[?] a) => (float[?,?] y)
      {{ y = ReduceSum <noop_with_empty_axes = {noop}> (x, a) }}"""
    result = convert(small(13, text), 11)
    for axes in ([], [1]):
        feeds = {"x": noise(2, 3), "a": int64(axes)}
        assert_same_outputs(run(result, feeds), run(small(13, text), feeds))


@pytest.mark.parametrize(("op", "shape"), [("Squeeze", "?,?"), ("Unsqueeze", "?,?,?,?,?,?")])
@pytest.mark.parametrize("size", [3, 0])
def test_computed_axes_of_views(op, shape, size):
    model = small(
        13,
        f"(float[1,N,1,2] x, int64[2] a) => (float[{shape}] y) {{ y = {op} (x, a) }}",
    )
    feeds = {"x": noise(1, size, 1, 2), "a": int64([-2, 0])}
    for to in (11, 7):
        assert_same_outputs(run(convert(model, to), feeds), run(model, feeds))


@pytest.mark.parametrize("batch_dims", [0, 1])
def test_gather_nd(batch_dims):
    inputs = {"x": noise(2, 3, 4, 2), "indices": [[[1, -1], [0, 2]], [[-2, 0], [1, 1]]]}
    assert_converts("GatherND", inputs, 13, [11, 10, 7], batch_dims=batch_dims)


def test_gather_elements_of_a_part():
    inputs = {"x": noise(3, 4, 5), "indices": [[[1, -1]], [[-4, 3]]]}
    assert_converts("GatherElements", inputs, 13, [10, 7], axis=1)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
@pytest.mark.parametrize("count", [6, 0])
def test_scatters_with_repeated_indices(reduction, count):
    indices, settings = int64([1, -3, 0, 1, 1, 3][:count]), {"reduction": reduction}
    inputs = {"x": noise(4, 3), "indices": indices[:, None], "updates": noise(count, 3)}
    assert_converts("ScatterND", inputs, 18, [16, 13, 9], tolerance=1e-6, **settings)
    inputs = {"x": noise(3, 4), "indices": [indices, indices[::-1]], "updates": noise(2, count)}
    assert_converts("ScatterElements", inputs, 18, [13, 9], tolerance=1e-6, axis=1, **settings)


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 2]), ("circular", [4, 13])])
def test_cache_updates(mode, starts):
    inputs = {"cache": noise(2, 3, 5, 2), "update": noise(2, 3, 3, 2), "starts": starts}
    assert_converts("TensorScatter", inputs, 24, [21, 9, 7], judge=reference_runner, mode=mode)


def test_columns_keep_an_infinity_in_its_place():
    x = noise(2, 8, 12)
    x[0, 1, 5] = np.inf
    inputs, window = {"x": x, "image": [5, 4], "block": [2, 2]}, {"pads": [1, 0, 0, 1]}
    assert_converts("Col2Im", inputs, 18, [17, 9], tolerance=1e-6, strides=[2, 1], **window)


WINDOWS = [
    {"ceil_mode": 1, "strides": [2, 3]},
    {"ceil_mode": 1, "strides": [3, 3], "pads": [1, 0, 2, 1]},
    {"ceil_mode": 1, "strides": [2, 2], "dilations": [2, 1], "pads": [1, 1, 1, 1]},
    {"ceil_mode": 1, "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    {"dilations": [2, 3], "pads": [2, 0, 0, 1]},
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize(
    ("op", "settings"),
    [
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
    ids=str,
)
def test_pools(op, settings, window):
    x, settings = np.round(noise(2, 2, 8, 7) * 2), settings | window | {"kernel_shape": [3, 2]}
    result = assert_converts(op, {"x": x}, 22, [7, 9], tolerance=1e-5, **settings)
    assert op_counts(result)[op] == ("dilations" not in window)


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_dilated_pools_that_keep_the_size(padding):
    window = {"kernel_shape": [3], "dilations": [2], "strides": [2], "auto_pad": padding}
    inputs = {"x": noise(2, 2, 8)}
    assert_converts(
        "AveragePool", inputs, 22, [9], judge=reference_runner, tolerance=1e-6, **window
    )


COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
SAMPLINGS = [
    *[{"nearest_mode": m} for m in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]],
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "linear", "antialias": 1},
]


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=str)
@pytest.mark.parametrize("coordinates", [*COORDINATES, "half_pixel_symmetric"])
def test_resize(coordinates, sampling):
    x, tolerance = noise(2, 2, 10, 6), 2e-5 if "mode" in sampling else 0
    settings = sampling | {"coordinate_transformation_mode": coordinates, "tolerance": tolerance}
    inputs = {"x": x, "roi": None, "scales": float32([1, 1, 0.7, 2.5])}
    assert_converts("Resize", inputs, 19, [10], stored=["scales"], **settings)
    inputs = {"x": x, "roi": None, "scales": None, "sizes": [1, 14]}
    assert_converts("Resize", inputs, 19, [17, 7], axes=[2, 3], **settings)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_a_region(mode):
    inputs = {"x": noise(2, 2, 7, 6), "roi": float32([0.25, -0.2, 1, 0.9]), "scales": None}
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    settings |= {"mode": mode, "axes": [3, 2], "tolerance": 1e-5}
    assert_converts("Resize", inputs | {"sizes": [4, 9]}, 18, [13, 10, 7], **settings)


@pytest.mark.parametrize("operands", ["x, , scales", "x, , , sizes"])
@pytest.mark.parametrize(("to", "op"), [(10, "Resize"), (9, "Upsample"), (7, "Upsample")])
def test_whole_factors_keep_their_operator(operands, to, op):
    text = f"""(float[1,2,3,4] x) => (float[1,2,9,8] y)
      <float[4] scales = {{1, 1, 3, 2}}, int64[4] sizes = {{1, 2, 9, 8}}>
      {{ y = Resize ({operands}) }}"""
    result = convert(small(13, text), to)
    assert set(op_counts(result)) - {"Constant"} == {op}
    assert_same_results(small(13, text), result)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10_that_shrinks(mode):
    inputs = {"x": noise(1, 2, 7, 6), "scales": float32([1, 1, 0.6, 1.7])}
    assert_converts("Resize", inputs, 10, [9, 7], mode=mode, tolerance=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint16"])
@pytest.mark.parametrize(("shape", "block_size"), [((), 0), ((5,), 0), ((2, 3, 4), 2)], ids=str)
def test_quantizers(dtype, shape, block_size):
    scale, zero = (
        float32(2.0 ** np.round(noise(*shape) - 3)),
        np.abs(noise(*shape) * 9).astype(dtype),
    )
    x = np.round(noise(2, 5, 4) * 99) / 16
    x[0, 0, :2] = 1e9, -1e9
    operands, settings = {"scale": scale, "zero": zero}, {"axis": 1, "block_size": block_size}
    assert_converts("QuantizeLinear", {"x": x} | operands, 21, [19, 11, 7], **settings)
    levels = np.resize(extremes(dtype), x.shape)
    assert_converts("DequantizeLinear", {"x": levels} | operands, 21, [19, 11, 7], **settings)


def test_weights_of_four_bits_stay_quantised():
    levels = ", ".join(["-121", "50"] * 2048)
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]> g (float[N,128] x) => (float[N,64] y)
        <int4[128,64] w = {{{levels}}}, float s = {{0.5}}>
        {{ d = DequantizeLinear (w, s) y = MatMul (x, d) }}"""
    )
    result = convert(model, 13)
    assert op_counts(result) == {"DequantizeLinear": 1, "MatMul": 1}
    assert result.ir_version == 7
    assert_same_results(model, result)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", [16, 17, 18, 19, 20], ids=onnx.TensorProto.DataType.Name)
def test_round_trips_through_a_float_that_the_opset_lacks(dtype, saturate):
    text = f"""(float[N] x) => (float[N] y)
      {{ n = Cast <to = {dtype}, saturate = {saturate}> (x) y = Cast <to = 1> (n) }}"""
    halves = np.arange(2**16, dtype="uint16").view("float16")
    feeds = {"x": np.concatenate([float32(halves), SPECIAL, noise(999) * 1e-38, float32([3.4e38])])}
    expected = reference_runner(onnx.parser.parse_model(small(24, text)))(feeds)
    assert_same_outputs(run(convert(small(24, text), 11), feeds), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "zero", ["int4[1] z = {14}", "uint4[1] z = {3}", "float8e4m3fn[1] z = {0}"]
)
def test_round_trips_through_levels_that_the_opset_lacks(zero):
    model = f"""<ir_version: 10, opset_import: ["" : 21]> g (float[N,99] x) => (float[N,99] y)
      <float[1] s = {{0.125}}, {zero}>
      {{ q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, s, z) }}"""
    result = convert(model, 13)
    assert result.ir_version == 7
    assert_same_results(model, result, rtol=0, atol=0)


def test_a_folded_cast_keeps_its_saturation():
    model = """<ir_version: 9, opset_import: ["" : 19]> g () => (float[2] y) <float[2] w = {1e9, 1}>
      { n = Cast <to = 19, saturate = 0> (w) i = Identity (n) y = Cast <to = 1> (i) }"""
    assert run(convert(model, 17), {})["y"].tolist() == [np.inf, 1]


@pytest.mark.parametrize("channels", [2, 600])
def test_integer_convolutions_are_exact(channels):
    x = (255 - np.abs(noise(1, channels, 4, 4) * 9)).astype("uint8")
    w = (255 - np.abs(noise(2, channels, 3, 3) * 9)).astype("uint8")
    inputs = {"x": x, "w": w, "x_zero": np.uint8(1)}
    assert_converts("ConvInteger", inputs, 10, [9, 7], judge=reference_runner, pads=[1, 0, 0, 1])


@pytest.mark.parametrize("shapes", [((2, 3, 4), (4, 5)), ((4,), (2, 4, 5)), ((4,), (4,))], ids=str)
def test_products_of_int64(shapes):
    a, b = (int64(noise(*shape) * 99) for shape in shapes)
    assert_converts("MatMul", {"a": a, "b": b}, 13, [7])


@pytest.mark.parametrize(("op", "gates", "outputs"), [("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)])
def test_recurrent_layers_with_the_batch_first(op, gates, outputs):
    inputs = {"x": noise(3, 4, 2), "w": noise(1, 5 * gates, 2), "r": noise(1, 5 * gates, 5)}
    settings = {"outputs": outputs, "hidden_size": 5, "layout": 1, "tolerance": 1e-5}
    result = assert_converts(op, inputs, 14, [7], judge=reference_runner, **settings)
    assert op_counts(result)[op] == 1


@pytest.mark.parametrize("to", [8, 7])
def test_scan_becomes_a_loop(to):
    text = """(float[3,N] x, float[N,3] z) => (float[3,N] y) {
      y = Scan <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
                scan_output_axes = [1], scan_output_directions = [1],
                body = b (float[3] i, float[3] j) => (float[3] o) { o = Sub (i, j) }> (x, z) }"""
    assert_same_results(small(16, text), convert(small(16, text), to))


def test_a_loop_that_carries_nothing():
    text = """(float[3] x) => (float[2,3] y, int64[2] n) <int64 two = {2}, bool yes = {1}> {
      y, n = Loop (two, yes) <body = b (int64 i, bool c) => (bool d, float[3] o, int64 j)
        { d = Identity (c) o = Neg (x) j = Identity (i) }> }"""
    assert_same_results(small(13, text), convert(small(13, text), 9))


def test_noise_in_bfloat16():
    text = """() => (float[999] y)
      { h = RandomNormal <dtype = 16, shape = [999]> () y = Cast <to = 1> (h) }"""
    assert run(convert(small(22, text), 13), {})["y"].std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("training", [False, True])
def test_dropout_in_training(training):
    text = """(float[N] x, float r, bool t) => (float[N] y, bool[N] m)
      { y, m = Dropout <seed = 3> (x, r, t) }"""
    feeds = {"x": noise(4000), "r": np.array(0.25, float32), "t": np.array(training)}
    y, mask = run(convert(small(13, text), 9), feeds).values()
    assert mask.mean() == (pytest.approx(0.75, abs=0.03) if training else 1)
    np.testing.assert_allclose(y, feeds["x"] * mask / (0.75 if training else 1), rtol=1e-6)


def test_bfloat16_is_computed_in_float():
    text = """(float[N] x) => (float[N] y)
      { h = Cast <to = 16> (x) s = Sin (h) y = Cast <to = 1> (s) }"""
    model = small(22, text)
    assert_same_results(model, convert(model, 13), fallback=True, rtol=2**-8)


def test_sequences_of_known_length_are_taken_apart():
    text = """(float[N,4] x) => (float[N,2] y) <int64 two = {2}, int64 one = {1}>
      { s = SplitToSequence <axis = 1> (x, two) y = SequenceAt (s, one) }"""
    assert_same_results(small(13, text), convert(small(13, text), 9))


def test_interpolated_integers_are_refused():
    text = """(uint8[1,1,2,2] x) => (uint8[1,1,4,4] y) <float[4] s = {1, 1, 2, 2}>
      { y = Resize <mode = "linear"> (x, , s) }"""
    assert "round integers differently" in refusal(small(13, text), "convert-opset(to=10)")


@pytest.mark.parametrize(
    ("op", "text"),
    [
        ("CumProd", "(float[N,3] x) => (float[N,3] y) <int64 a = {1}> { y = CumProd (x, a) }"),
        ("Det", "(float[N,3,3] x) => (float[N] y) { y = Det (x) }"),
        (
            "TensorScatter",
            "(float[N,4,2] x, float[N,3,2] u) => (float[N,4,2] y) { y = TensorScatter (x, u) }",
        ),
    ],
)
def test_core_operators_are_decomposed_only_on_request(op, text):
    model = small(26, text)
    assert op_counts(optimize(model, "decompose")) == {op: 1}
    lowered = optimize(model, f"decompose(ops={op})")
    assert op not in op_counts(lowered)
    assert_same_results(model, lowered)


@pytest.mark.parametrize(
    "text",
    [
        "() => (float[?] y) <int64[0] n = {}> { y = HannWindow (n) }",
        "(float6e2m3[N,2] x, int64[1] n) => (y) { y = Resize <axes = [1]> (x, , , n) }",
        "(bool[1,1,4,4] x) => (y) { y = LpPool <ceil_mode = 1, kernel_shape = [3, 2]> (x) }",
        """(bool[1,1,4,4] x, bool[1,4] rois, int64[1] items) => (y)
          { y = RoiAlign <sampling_ratio = 2> (x, rois, items) }""",
    ],
    ids=[
        "a count without elements",
        "a type that has no Shape",
        "a type that has no Abs",
        "and no Mul",
    ],
)
def test_odd_operands_are_converted_or_refused(text):
    result = onnxopt("-p", "convert-opset(to=7)", "-", stdin=small(18, text), status=None)
    assert result.returncode == 0 or "cannot express" in result.stderr, result.stderr
