"""onnxruntime's layers on integers, against its kernels."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support import runner
from support.runtime_operators import assert_left, assert_lowers, single_node

RNG = np.random.default_rng(0)
BYTES = [np.uint8, np.int8]
FED = {"x", "a", "condition", "ids", "segment_ids", "mask", "lengths", "h", "c"}


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def levels(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return RNG.integers(limits.min, limits.max + 1, shape).astype(dtype)


def weights(dtype, *shape):
    """Seven bits, since the kernels' sums of two products saturate on some processors."""
    return levels(dtype, *shape) // 2


def scales(size, *shape):
    return np.float32(size * RNG.uniform(0.7, 1.4, shape))


def grid(name, dtype, size=0.05, zero=True):
    middle = 128 if dtype == np.uint8 else 0
    point = dtype(middle + RNG.integers(-20, 20)) if zero else None
    return {f"{name}_scale": scales(size), f"{name}_zero": point}


def tensor(name, dtype, *shape, **settings):
    return {name: levels(dtype, *shape)} | grid(name, dtype, **settings)


def layer(op, inputs, **settings):
    """All but the data are stored, and the first axis of `x` is symbolic."""
    dims = {"x": ["N", *inputs["x"].shape[1:]]} if "x" in inputs else {}
    return single_node(op, inputs, stored=inputs.keys() - FED, dims=dims, **settings)


def assert_exact(op, inputs, **settings):
    return assert_lowers(*layer(op, inputs, **settings), rtol=0, atol=0)


@pytest.mark.parametrize("opset", [10, 21])
@pytest.mark.parametrize("axis", [None, 1, 0, -1])
@pytest.mark.parametrize("dtype", [*BYTES, np.uint16, np.int16, ml_dtypes.uint4, ml_dtypes.int4])
def test_quantize_and_dequantize(dtype, axis, opset):
    shape = () if axis is None else ((2, 3, 4)[axis],)
    inputs = {"x": floats(2, 3, 4), "scale": scales(0.1, *shape), "zero": levels(dtype, *shape)}
    model, feeds = layer("QuantizeLinear", inputs, opset=opset, axis=axis)
    graph = model.graph
    back = helper.make_node("DequantizeLinear", ["y0", "scale", "zero"], ["y"], axis=axis)
    back.domain = "com.microsoft"
    graph.node.append(back)
    graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 3, 4]))
    lowered = assert_lowers(model, feeds, rtol=0, atol=0)
    needed = 21 if dtype not in BYTES else 10 if axis is None else 13
    assert lowered.opset_import[0].version == max(opset, needed)


def test_quantize_without_a_zero_point():
    assert_exact("QuantizeLinear", {"x": floats(2, 3), "scale": scales(0.1)})


@pytest.mark.parametrize("zero", [True, False])
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("op", "size"), [("QLinearAdd", 0.08), ("QLinearMul", 0.2)])
def test_arithmetic(op, size, dtype, zero):
    """The schema lets zero points be omitted, but the runtime loads no such node."""
    inputs = tensor("x", dtype, 2, 1, 9, zero=zero) | tensor("b", dtype, 5, 1, zero=zero)
    inputs |= grid("y", dtype, size, zero)
    model, feeds = layer(op, inputs)
    whole, _ = layer(op, {name: dtype(0) if v is None else v for name, v in inputs.items()})
    assert_lowers(model, feeds, {"x": feeds["x"][:0]}, oracle=runner(whole), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("op", "size", "attributes"),
    [("QLinearSigmoid", 0.004, {}), ("QLinearLeakyRelu", 0.03, {"alpha": 0.2})],
)
def test_activations(op, size, attributes, dtype):
    inputs = {"x": np.arange(256).astype(dtype)} | grid("x", dtype) | grid("y", dtype, size, False)
    inputs["x_scale"] = inputs["x_scale"].reshape(1)
    assert_exact(op, inputs, **attributes)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("steps", [255, 256])
@pytest.mark.parametrize(("opset", "axis"), [(13, None), (13, 1), (11, 1), (11, -1), (11, None)])
def test_softmax(opset, axis, steps, dtype):
    result = {"y_scale": np.float32(1 / steps), "y_zero": dtype(np.iinfo(dtype).min)}
    model, feeds = layer("QLinearSoftmax", tensor("x", dtype, 2, 3, 5) | result, axis=axis)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    assert_lowers(model, feeds, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", BYTES)
def test_where(dtype):
    inputs = {"condition": floats(3, 1) > 0} | tensor("x", dtype, 2, 1, 4) | tensor("b", dtype, 4)
    assert_exact("QLinearWhere", inputs | grid("y", dtype))


@pytest.mark.parametrize("dtype", BYTES)
def test_concat(dtype):
    inputs = grid("y", dtype) | tensor("x", dtype, 2, 3)
    for index in range(11):
        inputs |= tensor(f"part{index}", dtype, 2, 1 + index % 2)
    assert_exact("QLinearConcat", inputs, axis=-1)


@pytest.mark.parametrize("keepdims", [0, 1])
def test_reduce_mean(keepdims):
    """The runtime has no kernel for it."""
    inputs = tensor("x", np.uint8, 2, 3, 5) | grid("y", np.uint8, 0.02)
    real = (inputs["x"] - np.float64(inputs["x_zero"])) * inputs["x_scale"]
    mean = real.mean((0, -1), keepdims=bool(keepdims))
    y = np.clip(np.rint(mean / inputs["y_scale"]) + inputs["y_zero"], 0, 255).astype(np.uint8)
    model, feeds = layer("QLinearReduceMean", inputs, axes=[0, -1], keepdims=keepdims)
    assert_lowers(model, feeds, oracle=lambda _: {"y0": y})


WINDOWS = [
    {"kernel_shape": [3]},
    {"kernel_shape": [2, 2], "strides": [2, 2]},
    {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1], "strides": [2, 1]},
    {"kernel_shape": [3, 3], "auto_pad": "SAME_LOWER", "strides": [2, 2]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1},
    {"kernel_shape": [2, 1, 3]},
]


def image(dtype, window, channels_last):
    pixels = [6, 8, 5][: len(window["kernel_shape"])]
    return tensor("x", dtype, 2, *([*pixels, 4] if channels_last else [4, *pixels]))


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("window", [*WINDOWS, {"kernel_shape": [2, 2], "dilations": [2, 1]}])
def test_max_pool(window, dtype):
    assert_exact("NhwcMaxPool", {"x": image(dtype, window, 1)["x"]}, opset=11, **window)


@pytest.mark.parametrize(("dtype", "last", "padded"), [(np.uint8, 0, 0), (np.int8, 1, 1)])
@pytest.mark.parametrize("window", WINDOWS)
def test_average_pool(window, dtype, last, padded):
    inputs = image(dtype, window, last) | grid("y", dtype, 0.03)
    assert_exact(
        "QLinearAveragePool", inputs, channels_last=last, count_include_pad=padded, **window
    )


def test_average_pool_takes_an_empty_auto_pad_for_none():
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "auto_pad": ""}
    inputs = image(np.uint8, window, 0) | grid("y", np.uint8, 0.03)
    assert_exact("QLinearAveragePool", inputs, count_include_pad=1, **window)


@pytest.mark.parametrize(("dtype", "last"), [(np.uint8, 0), (np.int8, 1)])
def test_pools_round_halves_as_the_kernels_do(dtype, last):
    inputs = tensor("x", dtype, 16, 6, 7, 6)
    inputs |= {"y_scale": inputs["x_scale"], "y_zero": dtype(3)}
    for window in ({"kernel_shape": [1, 2]}, {"kernel_shape": [2, 2]}, WINDOWS[1]):
        assert_exact("QLinearAveragePool", inputs, channels_last=last, **window)
    inputs["x"] = levels(dtype, 64, 2, 2, 2)
    assert_exact("QLinearGlobalAveragePool", inputs, channels_last=last)
    assert_exact("QLinearAveragePool", inputs, channels_last=last, kernel_shape=[2, 2])


@pytest.mark.parametrize(("dtype", "last"), [(np.uint8, 1), (np.int8, 1), (np.uint8, 0)])
@pytest.mark.parametrize("window", WINDOWS[:4])
def test_convolution(window, dtype, last):
    kernel = {"w": weights(np.int8, 6, 2, *window["kernel_shape"]), "w_scale": scales(0.01, 6)}
    inputs = image(dtype, window, last) | kernel | {"w_zero": np.zeros(6, np.int8)}
    inputs |= grid("y", dtype) | {"bias": np.int32(levels(np.int8, 6))}
    assert_exact("QLinearConv", inputs, channels_last=last, group=2, **window)


def matrix(dtype, *shape, columns=()):
    zero = weights(dtype, *columns) // 8
    return {"w": weights(dtype, *shape), "w_scale": scales(0.01, *columns), "w_zero": zero}


@pytest.mark.parametrize("requantized", [False, True])
@pytest.mark.parametrize(("columns", "flip"), [((), 0), ((5,), 1)])
@pytest.mark.parametrize("types", [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])
def test_gemm(types, columns, flip, requantized):
    inputs = tensor("x", types[0], *((7, 3) if flip else (3, 7)))
    inputs |= matrix(types[1], *((5, 7) if flip else (7, 5)), columns=columns)
    inputs |= {"bias": np.int32(levels(np.int16, 5)) if flip else None}
    inputs |= grid("y", types[0], 0.2) if requantized else {}
    assert_exact("QGemm", inputs, transA=flip, transB=flip, alpha=1 + 0.3 * flip)


def test_gemm_needs_both_settings_of_its_result():
    inputs = tensor("x", np.uint8, 3, 7) | matrix(np.uint8, 7, 5) | {"bias": None}
    assert_left(layer("QGemm", inputs | {"y_scale": scales(1)})[0], "y_zero_point")


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("shape", "columns"), [((7, 5), ()), ((7, 5), (5,)), ((2, 7, 5), (2, 1, 5))]
)
@pytest.mark.parametrize("bias", [None, floats(5)])
def test_products_that_give_floats(bias, shape, columns, dtype):
    w = matrix(dtype, *shape, columns=columns)
    if bias is None:
        w["w_zero"] = None
    assert_exact("DynamicQuantizeMatMul", {"x": floats(2, 3, 7)} | w | {"bias": bias})
    inputs = tensor("x", np.uint8, 2, 3, 7) | w | {"bias": bias}
    order = ["x", "w", "x_scale", "w_scale", "x_zero", "w_zero", "bias"]
    assert_exact("MatMulIntegerToFloat", {name: inputs[name] for name in order})


def lstm(direction, dtype=np.int8, columns=(), lengths=None, full=True, outputs=3, **attributes):
    count = 2 if direction == "bidirectional" else 1
    inputs = {
        "x": floats(5, 3, 6),
        "w": weights(dtype, count, 6, 16),
        "r": weights(dtype, count, 4, 16),
    }
    inputs |= {"bias": floats(count, 32) if full else None, "lengths": lengths}
    for name, shape in {"h": (count, 3, 4), "c": (count, 3, 4), "p": (count, 12)}.items():
        inputs[name] = floats(*shape) if full else None
    for name in "wr":
        zero = np.full((count, *columns), 64 if dtype == np.uint8 else 0, dtype)
        inputs |= {f"{name}_scale": scales(0.01, count, *columns), f"{name}_zero": zero}
    return layer(
        "DynamicQuantizeLSTM",
        inputs,
        outputs=outputs,
        hidden_size=4,
        direction=direction,
        **attributes,
    )


@pytest.mark.parametrize("lengths", [None, np.int32([4, 1, 2]), np.int32([0, 5, 3])], ids=str)
@pytest.mark.parametrize(
    "settings",
    [
        {"direction": "forward", "full": False, "opset": 11},
        {"direction": "reverse", "dtype": np.uint8, "clip": 1.0, "input_forget": 1},
        {"direction": "bidirectional", "columns": (16,)},
    ],
)
def test_lstm(settings, lengths):
    assert_lowers(*lstm(lengths=lengths, **settings))


def test_lstm_without_its_first_output():
    model, feeds = lstm("bidirectional", lengths=np.int32([4, 1, 2]))
    model.graph.node[0].output[0] = ""
    del model.graph.output[0]
    assert_lowers(model, feeds)


@pytest.mark.parametrize(("dtype", "full"), [(np.uint8, True), (np.int8, False)])
def test_embedding(dtype, full):
    shapes = {"words": (9, 4), "places": (6, 4), "segments": (2, 4), "gamma": (4,), "beta": (4,)}
    tables = {name: tensor(name, dtype, *shape) for name, shape in shapes.items()}
    inputs = {"ids": np.int32([[1, 8, 0], [3, 3, 2]]), "segment_ids": np.int32([[0, 0, 1]] * 2)}
    inputs |= {name: tables[name][name] for name in shapes} | {
        "mask": np.int32([[1, 1, 1], [1, 0, 0]])
    }
    for part in ("scale", "zero"):
        inputs |= {f"{name}_{part}": tables[name][f"{name}_{part}"] for name in shapes}
    if not full:
        inputs |= {name: None for name in inputs if name.startswith(("segment", "mask"))}
    assert_lowers(*layer("QEmbedLayerNormalization", inputs, outputs=2, epsilon=0.01))


def test_half_floats():
    """The runtime computes these in float, between casts."""
    inputs = tensor("x", np.uint8, 3, 7) | matrix(np.int8, 7, 5, columns=(5,)) | {"bias": floats(5)}
    inputs = {n: np.float16(v) if v.dtype == np.float32 else v for n, v in inputs.items()}
    order = ["x", "w", "x_scale", "w_scale", "x_zero", "w_zero", "bias"]
    assert_lowers(*layer("MatMulIntegerToFloat", {name: inputs[name] for name in order}))
    assert_lowers(*layer("DequantizeLinear", {n: inputs[n] for n in ["x", "x_scale", "x_zero"]}))


@pytest.mark.parametrize("dtype", BYTES)
def test_a_certain_class_saturates(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    inputs = {"x": dtype([[low, high]]), "s": scales(1), "z": dtype(0)}
    model, feeds = layer("QLinearSoftmax", inputs | {"t": np.float32(1 / 256), "u": dtype(low)})
    model.graph.node[0].attribute.append(helper.make_attribute("opset", 13))
    assert_lowers(model, feeds, rtol=0, atol=0)
