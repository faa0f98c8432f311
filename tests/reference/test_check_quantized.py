"""--check judges the gradients of models that round or compare by their float computation."""

import json

import numpy as np
import onnx
import pytest

from support import as_model, onnxopt, refusal, shared_files

pytestmark = pytest.mark.usefixtures("check_environment")

FLOAT_COMPUTATION = "finite differences of the float computation"
QUANTIZE = "q = QuantizeLinear (x, s, z)"
BODIES = {
    "round trip": f"{QUANTIZE}  y = DequantizeLinear (q, s, z)",
    "saturating": "q = QuantizeLinear (x, fine, z)  y = DequantizeLinear (q, fine, z)",
    "per channel": """q = QuantizeLinear <axis = 1> (x, scales, zeros)
        y = DequantizeLinear <axis = 1> (q, scales, zeros)""",
    "four bits": """q = QuantizeLinear <output_dtype = 22> (x, coarse)
        y = DequantizeLinear (q, coarse)""",
    "float8": "q = QuantizeLinear <output_dtype = 17> (x, s)  y = DequantizeLinear (q, s)",
    "dynamic": """q, step, zero = DynamicQuantizeLinear (x)
        i = MatMulInteger (q, matrix, zero, z)
        f = Cast <to = 1> (i)
        both = Mul (step, fine)
        y = Mul (f, both)""",
    "ConvInteger": f"""{QUANTIZE}  i = ConvInteger <pads = [1, 1, 1, 1]> (q, kernel, z, z)
        f = Cast <to = 1> (i)  y = Mul (f, fine)""",
    "QLinearMatMul": f"""{QUANTIZE}  p = QLinearMatMul (q, s, z, matrix, fine, z, s, z)
        d = DequantizeLinear (p, s, z)  y = Add (d, x)""",
    "QLinearConv": f"""{QUANTIZE}  p = QLinearConv (q, s, z, kernel, scales, zeros, coarse, z, bias)
        y = DequantizeLinear (p, coarse, z)""",
    "on integers": f"""{QUANTIZE}  t = Transpose <perm = [0, 1, 3, 2]> (q)
        c = Concat <axis = 1> (t, q)  p = MaxPool <kernel_shape = [2, 2]> (c)
        y = DequantizeLinear (p, s, z)""",
    "in a branch": f"""y = If (choice) <
        then_branch = a () => (float[?,?,?,?] d) {{ {QUANTIZE}  d = DequantizeLinear (q, s, z) }},
        else_branch = b () => (float[?,?,?,?] e) {{ e = Sin (x) }}>""",
}


def quantized(body):
    model = as_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[N,2,4,4] input, bool choice) => (float[?,?,?,?] y)
        <float s = {{0.03}}, float fine = {{0.005}}, float coarse = {{0.25}}, uint8 z = {{128}},
         float[2] scales = {{0.01, 0.02}}, uint8[2] zeros = {{120, 120}},
         int32[2] bias = {{900, -70}}> {{
            x = Sinh (input)
            {body}
        }}""")
    rng = np.random.default_rng(0)
    for name, shape in (("matrix", (4, 4)), ("kernel", (2, 2, 3, 3))):
        levels = rng.integers(0, 256, shape, np.uint8)
        model.graph.initializer.append(onnx.numpy_helper.from_array(levels, name))
    return model


def gradient_findings(model, pipeline, tmp_path):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, tmp_path / "in.onnx")
        model = tmp_path / "in.onnx"
    report = onnxopt("--check", "--json", "-p", pipeline, model, "-o", tmp_path / "out.onnx")
    return [e for e in json.loads(report.stderr)["check"] if "finite" in e["against"]]


@pytest.mark.parametrize("name", BODIES)
def test_a_straight_through_gradient_passes(tmp_path, name):
    [found] = gradient_findings(quantized(BODIES[name]), "joint(wrt=input)", tmp_path)
    assert (found["against"], found["compared"]) == (FLOAT_COMPUTATION, True)


@pytest.mark.parametrize("name", BODIES)
def test_a_gradient_that_stops_at_the_rounding_fails(tmp_path, name):
    """That is the true slope, and what flows through the scales alone."""
    (tmp_path / "my.rules").write_text(
        "grad y = QuantizeLinear<...>(x, scale, zero?) { x: x * 0  scale: scale * 0  zero: none }"
    )
    options = ["--check", "--rules", tmp_path / "my.rules"]
    error = refusal(quantized(BODIES[name]), "joint(wrt=input)", *options)
    assert "not those of the float computation" in error


def test_a_gradient_that_ignores_saturation_fails(tmp_path):
    (tmp_path / "my.rules").write_text(
        "grad y = QuantizeLinear<...>(x, scale, zero?) { x: d(y) / scale  scale: none  zero: none }"
    )
    options = ["--check", "--rules", tmp_path / "my.rules"]
    error = refusal(quantized(BODIES["saturating"]), "joint(wrt=input)", *options)
    assert "not those of the float computation" in error


def test_a_wrong_rule_behind_quantisation_is_named(tmp_path):
    (tmp_path / "my.rules").write_text("grad y = Tanh(x) { x: d(y) * (1 - y) }")
    model = quantized(f"{QUANTIZE}  d = DequantizeLinear (q, s, z)  y = Tanh (d)")
    error = refusal(model, "joint(wrt=input)", "--check", "--rules", tmp_path / "my.rules")
    assert 'Tanh" of pass joint gives a wrong gradient for' in error


def test_quantisation_in_a_loop_is_not_said_to_agree(tmp_path):
    model = quantized("""trips = Constant <value_int = 2> ()
        y = Loop (trips, "", x) <body = b (int64 i, bool go, float[?,?,?,?] a)
            => (bool on, float[?,?,?,?] d) {
            on = Identity (go)
            q = QuantizeLinear (a, s, z)
            d = DequantizeLinear (q, s, z)
        }>""")
    [found] = gradient_findings(model, "joint(wrt=input)", tmp_path)
    assert not found["compared"]


def test_a_comparison_does_not_excuse_a_wrong_joint_graph(tmp_path):
    model = """<ir_version: 10, opset_import: ["" : 18]>
        g (float[N,50] x) => (float[N,50] y) <float zero = {0}> {
            positive = Greater (x, zero)
            whole = Floor (x)
            t = Tanh (x)
            y = Where (positive, t, whole)
        }"""
    (tmp_path / "in.onnxtxt").write_text(model)
    assert gradient_findings(tmp_path / "in.onnxtxt", "joint(wrt=x)", tmp_path)[0]["compared"]
    (tmp_path / "my.rules").write_text("grad y = Tanh(x) { x: d(y) * (1 - y) }")
    arguments = ["--rules", tmp_path / "my.rules", "-o", tmp_path / "joint.onnx"]
    onnxopt("-p", "joint(wrt=x)", tmp_path / "in.onnxtxt", *arguments)
    assert "own gradients are wrong" in refusal(tmp_path / "joint.onnx", "none", "--check")


@pytest.mark.parametrize("path", shared_files("published/bert.int8.onnx"), ids=lambda p: p.stem)
def test_a_published_model(tmp_path, path):
    found = gradient_findings(path, "joint", tmp_path)
    assert sum(entry["compared"] for entry in found) > 0.8 * len(found)
