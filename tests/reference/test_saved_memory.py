"""What the backward pass keeps of the forward one."""

import numpy as np
import onnx
import pytest

from support.program import optimize
from support.runtime import run

RNG = np.random.default_rng(0)
SWISH = """<ir_version: 8, opset_import: ["" : 18]>
g (float[N] x) => (float[N] y, float[N] gate) {{ gate = Sigmoid(x)  y = Mul({}) }}"""


@pytest.mark.parametrize("operands", ["x, gate", "gate, x"])
def test_a_spelled_out_swish_whose_gate_has_a_gradient_of_its_own(operands):
    joint = optimize(onnx.parser.parse_model(SWISH.format(operands)), "joint(wrt=x,seed=gate)")
    x = np.array([-200, -3, 0, 0.5, 200], "f")
    ones = np.ones(5, "f")
    gate = 1 / (1 + np.exp(-x.astype("d")))
    expected = gate + (x + 2) * gate * (1 - gate)
    found = run(joint, {"x": x, "y.grad": ones, "gate.grad": 2 * ones})["x.grad"]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_rule_of_ones_own_for_sigmoid_counts_in_a_swish(tmp_path):
    rules = tmp_path / "flat.rules"
    rules.write_text("grad y = Sigmoid(x) { x: none }")
    model = onnx.parser.parse_model(SWISH.format("x, gate"))
    joint = optimize(model, "joint(wrt=x)", "--rules", rules)
    results = run(joint, {"x": np.array([-1, 2], "f"), "y.grad": np.ones(2, "f")})
    np.testing.assert_array_equal(results["x.grad"], results["gate"])


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("sizes", [(2, 5), (1, 1), (3, 0)])
def test_no_value_is_kept_for_its_shape_alone(opset, sizes):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : {opset}]>
        g (float[B,T,3] x, float[3,4] w) => (float[?] y) <int64[1] flat = {{-1}}>
        {{ kept = Tanh(x)  product = MatMul(kept, w)  y = Reshape(product, flat) }}"""
    )
    joint = optimize(model, "joint(wrt=x)")
    assert [node.op_type for node in joint.graph.node if "product" in node.input] == ["Reshape"]
    x, w, seed = (RNG.standard_normal(s, "f") for s in [(*sizes, 3), (3, 4), (*sizes, 4)])
    found = run(joint, {"x": x, "w": w, "y.grad": seed.ravel()})["x.grad"]
    np.testing.assert_allclose(found, seed @ w.T * (1 - np.tanh(x) ** 2), atol=1e-5)
