"""Gradients through onnxruntime's layers on integers, and the files that its quantisers write."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

from support import as_model, assert_same_outputs, check_gradients, op_counts, optimize, run, runner
from support.gradients import signature
from support.models import all_nodes

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def model(body, shape, rank, arrays):
    made = as_model(f"""<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
      g (float[N,{",".join(map(str, shape[1:]))}] x) => (float[{",".join("?" * rank)}] y)
      {{ {body} }}""")
    read = {name for node in made.graph.node for name in node.input}
    made.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), name) for name, v in arrays.items() if name in read
    )
    return made


W = RNG.integers(-20, 20, (4, 4)).astype(np.int8)
STEPS = np.float32([0.01, 0.02, 0.03, 0.015])
ARRAYS = {
    "s": np.float32(1 / 32),
    "t": np.float32(1 / 16),
    "z": np.uint8(128),
    "w": W,
    "ws": STEPS,
    "wz": np.zeros(4, np.int8),
    "real": W * STEPS,
    "k": W.reshape(4, 4, 1, 1),
    "flipped": W.T * STEPS,
    "mask": np.array([True, False, False, True]),
    "bias": floats(4),
    "rows": np.int64([-1, 4]),
}
PICTURE, MATRIX = (2, 4, 4, 4), (3, 4)
# The operator on the levels q, and the same in float.
ON_LEVELS = {
    "QLinearAdd (q, s, z, q, s, z, t, z)": "y = Add (x, x)",
    "QLinearMul (q, s, z, q, s, z, t, z)": "y = Mul (x, x)",
    "QLinearSigmoid (q, s, z, t, z)": "y = Sigmoid (x)",
    "QLinearLeakyRelu <alpha = 0.3> (q, s, z, t, z)": "y = LeakyRelu <alpha = 0.3> (x)",
    "QLinearSoftmax <opset = 13, axis = 1> (q, s, z, t, z)": "y = Softmax <axis = 1> (x)",
    "QLinearConcat <axis = 1> (t, z, q, s, z, q, t, z)": (
        "d = Add (x, x) y = Concat <axis = 1> (x, d)"
    ),
    "QLinearWhere (mask, q, s, z, q, t, z, t, z)": "d = Add (x, x) y = Where (mask, x, d)",
    "QLinearGlobalAveragePool (q, s, z, t, z)": "y = GlobalAveragePool (x)",
    "QLinearAveragePool <kernel_shape = [2, 3]> (q, s, z, t, z)": (
        "y = AveragePool <kernel_shape = [2, 3]> (x)"
    ),
    "NhwcMaxPool <kernel_shape = [1, 2]> (q)": (
        "d = Add (x, x) y = MaxPool <kernel_shape = [2, 1]> (d)"
    ),
    "QLinearConv <channels_last = 1> (q, s, z, k, ws, wz, t, z)": "y = MatMul (x, flipped)",
    "QGemm (q, s, z, w, ws, wz, , t, z)": "y = MatMul (x, real)",
}


def assert_gradient_of(real, quantized, x):
    forward = runner(real)
    feeds = {"x": x, "y.grad": floats(*forward({"x": x})["y"].shape)}
    for pipeline in ["joint(wrt=x)", "decompose,joint(wrt=x)"]:
        joint = optimize(quantized, pipeline)
        check_gradients(joint, feeds, elements=8, forward=lambda feeds: forward({"x": feeds["x"]}))


@pytest.mark.parametrize("call", ON_LEVELS, ids=lambda call: call.split()[0])
def test_gradients_pass_straight_through(call):
    shape = MATRIX if call.startswith("QGemm") else PICTURE
    x = np.float32(RNG.permutation(128)[: np.prod(shape)] - 64).reshape(shape) / 32
    body = f"""q = com.microsoft.QuantizeLinear (x, s, z) r = com.microsoft.{call}
      y = com.microsoft.DequantizeLinear (r, t, z)"""
    real, quantized = (model(text, shape, len(shape), ARRAYS) for text in (ON_LEVELS[call], body))
    assert_gradient_of(real, quantized, x)


@pytest.mark.parametrize("op", ["Softmax", "GlobalAveragePool", "AveragePool"])
def test_scales_get_the_gradients_of_the_standard_form(op):
    call = next(call for call in ON_LEVELS if call.startswith(f"QLinear{op} "))
    inner = ON_LEVELS[call].replace("y =", "f =").replace("(x)", "(d)")
    standard = f"d = DequantizeLinear (q, s, z) {inner} r = QuantizeLinear (f, t, z)"
    x, results = floats(*PICTURE), []
    for middle in (f"r = com.microsoft.{call}", standard):
        body = f"q = QuantizeLinear (x, s, z) {middle} y = DequantizeLinear (r, t, z)"
        made = model(body, PICTURE, 4, ARRAYS | {"s": np.float32(0.0371)})
        results.append(run(optimize(made, "loss(kind=sum),joint(wrt=s, wrt=t)"), {"x": x}))
    assert_same_outputs(*results, atol=1e-3)


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.DynamicQuantizeMatMul (x, w, ws, wz, bias)",
        """q, k1, zero = DynamicQuantizeLinear (x)
           y = com.microsoft.MatMulIntegerToFloat (q, w, k1, ws, zero, wz, bias)""",
    ],
)
def test_a_float_bias_is_the_only_parameter(body):
    quantized = model(body, MATRIX, 2, ARRAYS)
    x = np.float32([[-128, 127, 5, 9], [3, -70, 44, 1]]) / 64
    assert_gradient_of(model("y = MatMul (x, real)", MATRIX, 2, ARRAYS), quantized, x)
    for before in ("", "decompose,", "decompose,simplify,"):
        assert parameters(optimize(quantized, f"{before}joint")) == {"bias"}


def parameters(joint):
    return {e["name"] for e in signature(joint)["inputs"] if e["kind"] == "parameter"}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.left = [{"x": x}]

    def get_next(self):
        return self.left.pop() if self.left else None


NETWORKS = {
    "convolutional": (
        """c = Conv <pads = [1, 1, 1, 1]> (x, k, b) g = Sigmoid (c) m = Mul (c, g) a = Add (m, x)
           d = Conv (a, k) e = GlobalAveragePool (d)
           f = Flatten (e) y = Gemm <transB = 1> (f, w, b)""",
        (8, 4, 6, 6),
        2,
        {"k": floats(4, 4, 3, 3) / 6, "b": floats(4), "w": floats(4, 4)},
    ),
    "recurrent": (
        """h = LSTM <hidden_size = 4, direction = "bidirectional"> (x, w, r, b)
           m = MatMul (h, out) y = Add (m, bias)""",
        (5, 3, 6),
        4,
        {"w": floats(2, 16, 6) / 3, "r": floats(2, 16, 4) / 3, "b": floats(2, 32) / 3}
        | {"out": floats(4, 3), "bias": floats(3)},
    ),
}


@pytest.mark.parametrize(
    ("network", "form", "level", "written"),
    [
        ("convolutional", "QOperator", "DISABLE_ALL", {"QGemm", "QLinearAdd", "QLinearSigmoid"}),
        ("convolutional", "QDQ", "ENABLE_EXTENDED", {"QGemm", "QLinearMul"}),
        ("convolutional", "QOperator", "ENABLE_ALL", {"QLinearConv", "QLinearGlobalAveragePool"}),
        ("recurrent", "dynamic", "DISABLE_ALL", {"DynamicQuantizeLSTM"}),
        ("recurrent", "dynamic", "ENABLE_ALL", {"DynamicQuantizeLSTM", "DynamicQuantizeMatMul"}),
    ],
)
def test_what_the_quantisers_write(network, form, level, written, tmp_path):
    real, x = model(*NETWORKS[network]), floats(*NETWORKS[network][1])
    source, target, saved = (tmp_path / f"{name}.onnx" for name in ("real", "int8", "saved"))
    onnx.save(real, source)
    settings = {"per_channel": True, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, **settings)
    else:
        settings["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, target, Samples(x), quantization.QuantFormat[form], **settings
        )
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
    options.optimized_model_filepath = str(saved)
    ort.InferenceSession(target, options)
    assert written <= op_counts(onnx.load(saved)).keys()

    lowered, expected = optimize(saved, "decompose"), run(saved, {"x": x})
    assert not any(node.domain for node in all_nodes(lowered.graph))
    assert_same_outputs(run(lowered, {"x": x}), expected)

    feeds = {"x": x, "y.grad": floats(*expected["y"].shape)}
    true = run(optimize(real, "joint(wrt=x)"), feeds)["x.grad"]
    for quantized in (saved, lowered):
        joint = optimize(
            quantized, "joint(wrt=x, wrt=@parameters)" if form == "dynamic" else "joint(wrt=x)"
        )
        assert parameters(joint) == ({"b", "bias"} if form == "dynamic" else set())
        assert np.linalg.norm(run(joint, feeds)["x.grad"] - true) < 0.1 * np.linalg.norm(true)
