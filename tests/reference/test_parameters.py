"""Which initializers joint takes for parameters, whatever ran before it."""

import onnxruntime
import pytest

import support

MODEL = """
<ir_version: %d, opset_import: ["" : 15]>
g (float[N,2] x, int64[N] labels %s) => (float loss)
<float[2] a = {1, 2}, float[2] b = {3, 4}, float[2] c = {5, 6}, float[2] d = {7, 8},
 float[2] e = {2, 3}>
{
  y = BatchNormalization (x, a, b, c, d)
  loss = SoftmaxCrossEntropyLoss (y, labels, e)
}
"""
LISTED = "".join(f", float[2] {name}" for name in "abcde")


def kinds(model):
    return [(entry["name"], entry["kind"]) for entry in support.signature(model)["inputs"]]


@pytest.mark.parametrize("text", [MODEL % (10, ""), MODEL % (3, LISTED)], ids=["ir10", "ir3"])
def test_decompose_keeps_statistics_and_settings_out(text):
    expected = [("a", "parameter"), ("b", "parameter"), ("c", "buffer"), ("d", "buffer")]
    expected += [("x", "user_input"), ("labels", "user_input")]
    assert kinds(support.optimize(text, "joint")) == expected
    assert kinds(support.optimize(text, "decompose,joint")) == expected
    assert kinds(support.optimize(support.optimize(text, "decompose"), "joint")) == expected


@pytest.mark.parametrize("dtype", ["float16", "float"])
def test_float16_defaults_come_with_advice_that_works(dtype, tmp_path):
    text = (
        f'<ir_version: 10, opset_import: ["" : 18]> g ({dtype}[N,3] x) => ({dtype}[N,3] y)'
        f"<{dtype}[3] w = {{1, 2, 3}}> {{ a = Mul (x, w) y = Tanh (a) }}"
    )
    path = tmp_path / "joint.onnx"
    summary = support.onnxopt("-p", "joint", "-", "-o", path, stdin=text).stderr
    assert ("ORT_ENABLE_EXTENDED" in summary) == (dtype == "float16")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    assert onnxruntime.InferenceSession(path, options).get_outputs()[-1].name == "w.grad"


@pytest.mark.parametrize("mean", ["mean", "running_mean"])
def test_a_bias_fused_from_statistics_is_a_parameter(mean):
    text = f"""
    <ir_version: 10, opset_import: ["" : 15]>
    g (float[N,1,4] x) => (float[N,2,4] y)
    <float[2,1,1] w = {{2, 3}}, float[2] scale = {{1, 2}}, float[2] shift = {{3, 4}},
     float[2] {mean} = {{5, 6}}, float[2] variance = {{7, 8}}>
    {{ a = Conv (x, w) y = BatchNormalization (a, scale, shift, {mean}, variance) }}
    """
    joint = support.optimize(text, "decompose,simplify,joint")
    assert [kind for _, kind in kinds(joint)] == ["parameter", "parameter", "user_input", "seed"]
