"""Gradients that the user supplies: by a backward function, or by a rule file."""

import numpy as np
import pytest

from support import as_model, op_counts, optimize, refusal, run

MAIN = "y = local.Snap <gain = 3.0> (x, w)"
BACKWARD = """SnapBack <gain> (x, w, y, n, dy, dn) => (dx, dw) {
  k = Constant <value_float: float = @gain> ()
      dx = Mul (dy, k) s = Mul (dy, y) dw = Add (s, dn) }"""
FEEDS = {"x": np.float32([0.4, 1.7]), "w": np.float32([2, 5]), "y.grad": np.float32([1, -1])}


def model(main=MAIN, backward=BACKWARD, named="local.SnapBack"):
    """Round has no slope, so whatever gradient arrives is the backward function's."""
    header = '<domain: "local", opset_import: ["" : 18]>'
    proto = as_model(f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
      g (float[2] x, float[2] w) => (float[2] y) <int64 two = {{2}}> {{ {main} }}
      {header} Snap <gain: float = 7.0> (x, w) => (y, n)
        {{ r = Round (x) y = Mul (r, w) n = Neg (w) }}
      {header} {backward}""")
    proto.functions[0].metadata_props.add(key="onnxopt.backward", value=named)
    return proto


@pytest.mark.parametrize("pipeline", ["{}", "inline,{}", "decompose,{},simplify", "simplify,{}"])
@pytest.mark.parametrize(("main", "gain"), [(MAIN, 3), ("y, n = local.Snap (x, w)", 7)])
def test_backward_function(pipeline, main, gain):
    results = run(optimize(model(main), pipeline.format("joint(wrt=x, wrt=w)")), FEEDS)
    assert results["y"].tolist() == [0, 10]
    assert results["x.grad"].tolist() == [gain, -gain]
    assert results["w.grad"].tolist() == [0, -10]


def test_backward_function_in_a_loop():
    main = """y = Loop (two, "", x) <body = b (int64 i, bool c, float[2] h)
      => (bool d, float[2] o) {
      d = Identity (c) o, n = local.Snap <gain = 3.0> (h, w) }>"""
    assert run(optimize(model(main), "joint(wrt=x)"), FEEDS)["x.grad"].tolist() == [9, -9]


def test_backward_function_is_differentiated_in_turn():
    second = optimize(model(), 'joint(wrt=x),joint(loss=x.grad, wrt="y.grad")')
    results = run(second, FEEDS | {"x.grad.grad": np.float32([1, 2])})
    assert results["y.grad.grad"].tolist() == [3, 6]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"named": "local.Other"}, '"local.Other", which is no function'),
        ({"backward": BACKWARD.replace("y, n, dy", "y, dy")}, "takes 5 inputs, and must take 6"),
        ({"backward": BACKWARD.replace("(dx, dw)", "(dx)")}, "returns 1 values, and must return 2"),
        (
            {"backward": BACKWARD.replace("Mul (dy, k)", "Concat <axis = 0> (dy, dy)")},
            "returns float[4] for input 0, which is float[2]",
        ),
    ],
)
def test_mismatch(changes, words):
    assert words in refusal(model(**changes), "joint(wrt=x)")


def test_rule_file_for_a_custom_operator(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
      g (float[2] x) => (float[2] y) { y = com.microsoft.QuickGelu <alpha = 1.5> (x) }"""
    assert "acme.QuickGelu" in refusal(text.replace("com.microsoft", "acme"), "joint(wrt=x)")
    assert "QuickGelu" not in op_counts(optimize(text, "joint(wrt=x)"))
    rules = tmp_path / "quick.rules"
    rules.write_text("""grad y = com.microsoft.QuickGelu<alpha = @alpha>(x) {
      let s = Sigmoid(x * @alpha)
      x: d(y) * (s + y * (1 - s) * @alpha) }""")
    joint = optimize(text, "joint(wrt=x)", "--rules", rules)
    assert any("QuickGelu" in name for name in op_counts(joint))
    x, seed = FEEDS["x"], FEEDS["y.grad"]
    ends = [run(text, {"x": x + step})["y"] for step in (1e-2, -1e-2)]
    expected = seed * (ends[0] - ends[1]) / 2e-2
    np.testing.assert_allclose(run(joint, {"x": x, "y.grad": seed})["x.grad"], expected, atol=1e-3)
