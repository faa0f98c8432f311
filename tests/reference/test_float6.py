"""The 6-bit floats, which few operators take: not Identity, Constant or any that moves elements."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import as_model, assert_same_outputs, onnxopt, op_counts, optimize, refusal
from support.runtime import reference_runner

HEADER = '<ir_version: 14, opset_import: ["" : 28, "local" : 1]>'
TYPES = {"float6e2m3": (27, 7.5), "float6e3m2": (28, 28)}
X = np.linspace(-30, 30, 15, dtype=np.float32).reshape(3, 5)

GRAPHS = {
    "equal outputs": "(T[3,5] a, T[3,5] b) { a = Cast <to = TO> (x) b = Cast <to = TO> (x) }",
    "own type": "(T[3,5] a, T[3,5] b) { a = Cast <to = TO> (x) b = Cast <to = TO> (a) }",
    "there and back": """(T[3,5] a, T[3,5] b) {
        a = Cast <to = TO> (x) wide = Cast <to = 1> (a) b = Cast <to = TO> (wide) }""",
    "around movement": """(T[5,3] b) {
        a = Cast <to = TO> (x) wide = Cast <to = 1> (a) moved = Transpose (wide)
        b = Cast <to = TO> (moved) }""",
    "between transposes": """(float[3,5] y) {
        t = Transpose <perm = [1, 0]> (x) a = Cast <to = TO> (t) wide = Cast <to = 1> (a)
        y = Transpose <perm = [1, 0]> (wide) }""",
    "expanded": """(T[2,3,5] a) <int64[3] shape = {2, 3, 5}> {
        wide = Expand (x, shape) a = Cast <to = TO> (wide) }""",
    "constants": """(T[3] a, T[3] b, T[3] c, T[3] d)
        <float[3] v = {0.3, -9, 2}, T[3] w = {1, 63, 9}, int64[1] shape = {3}> {
        a = Cast <to = TO> (v) b = Cast <to = TO> (v) c = Cast <to = TO> (w)
        zeros = ConstantOfShape (shape) d = Cast <to = TO> (zeros) }""",
    "function": """(T[3,5] a, T[3,5] b) { a = Cast <to = TO> (x) b = local.Like (a) }
        <domain: "local", opset_import: ["" : 28]> Like (p) => (q) { q = Cast <to = TO> (p) }""",
}


def model_of(graph, name):
    text = f"{HEADER} g (float[3,5] x) => {graph}"
    return as_model(text.replace("T[", f"{name}[").replace("TO", str(TYPES[name][0])))


@pytest.mark.parametrize("pipeline", ["simplify", "decompose,simplify", "cse,eliminate-casts,fold"])
@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_rewritten_models_stay_valid(graph, pipeline):
    model = model_of(graph, "float6e2m3")
    result = optimize(model, pipeline)
    assert_same_outputs(*(reference_runner(m)({"x": X}) for m in (result, model)), rtol=0, atol=0)


@pytest.mark.parametrize("name", TYPES)
def test_quantising_passes_no_gradient_beyond_the_largest_value(name):
    graph = """(float[3,5] y) <float s = {1}> {
        q = QuantizeLinear <output_dtype = TO> (x, s) y = DequantizeLinear (q, s) }"""
    joint = optimize(model_of(graph, name), "joint(wrt=x)")
    results = reference_runner(joint)({"x": X, "y.grad": np.ones_like(X)})
    np.testing.assert_array_equal(results["x.grad"], np.abs(X) <= TYPES[name][1])


def test_constants_that_a_branch_returns_are_folded_once():
    graph = """(bool c) => (float6e2m3[2] y) <float[2] v = {0.5, 2}, float6e2m3[2] w = {1, 9}> {
      y = If (c) <then_branch = t () => (a) { a = Cast <to = 27> (v) },
                  else_branch = e () => (b) { b = Cast <to = 27> (w) }> }"""
    folded = optimize(HEADER + "g " + graph, "simplify", check=False)  # If takes no float6
    for condition, expected in [(True, [0.5, 2]), (False, [0.125, 1.125])]:
        result = reference_runner(folded)({"c": np.array(condition)})["y"]
        np.testing.assert_array_equal(result.astype(np.float32), expected)


def with_weight(codes, raw):
    model = model_of("(float[N] y) <float s = {2}> { y = DequantizeLinear (w, s) }", "float6e3m2")
    values = codes.view(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT6E3M2))
    weight = numpy_helper.from_array(values, "w")
    if not raw:
        weight.ClearField("raw_data")
        weight.int32_data.extend(codes.tolist())
    model.graph.initializer.append(weight)
    return model


@pytest.mark.parametrize("count", [7, 70001])
def test_diff_finds_the_one_element_that_differs(count, tmp_path):
    codes = np.random.default_rng(0).integers(0, 30, count, np.uint8)
    onnx.save(with_weight(codes, raw=True), tmp_path / "raw.onnx")
    onnx.save(with_weight(codes, raw=False), tmp_path / "listed.onnx")
    codes[-2] += 1
    onnx.save(with_weight(codes, raw=True), tmp_path / "other.onnx")
    onnxopt("diff", "raw.onnx", "listed.onnx", cwd=tmp_path)
    report = onnxopt("diff", "other.onnx", "listed.onnx", cwd=tmp_path, status=None).stdout
    assert f"1 of {count} elements differ" in report


def test_quantised_weights_stay_narrow():
    model = with_weight(np.arange(5000).astype(np.uint8) % 64, raw=True)
    assert op_counts(optimize(model, "simplify")) == {"DequantizeLinear": 1}


def test_ir_version_follows_the_opset_and_the_types():
    relu = "g (float[2] x) => (float[2] y) { y = Relu (x) }"
    old = f'<ir_version: 13, opset_import: ["" : 25]> {relu}'
    assert optimize(old, "convert-opset(to=27)").ir_version == 13
    assert optimize(old, "convert-opset(to=28)").ir_version == 14
    assert optimize(HEADER + relu, "convert-opset(to=27)").ir_version == 13
    holds_float6 = HEADER + relu.replace(" x)", " x, float6e2m3[2] unused)", 1)
    assert optimize(holds_float6, "convert-opset(to=27)").ir_version == 14
    assert "float6e2m3" in refusal(
        model_of(GRAPHS["own type"], "float6e2m3"), "convert-opset(to=27)"
    )
