"""FlexAttention, whose subgraphs are inlined, against the same attention in plain operators."""

import numpy as np
import pytest

from support import as_model, assert_same_outputs, check_gradients, node_tests, optimize, run
from support.runtime import reference_runner
from support.runtime_operators import assert_left, assert_standard
from support.shapes import assert_describes, declared_types, infer, symbol_values
from support.stateful import floats, without_ranks

HEAD = """<ir_version: 10, opset_import: ["" : 13, "ai.onnx.preview" : 1]>
g (float[B,2,L,3] q, float[B,1,S,3] k, float[B,1,S,2] v, float[2,1,1] slope, bool c)
  => (float[?,?,?,?] y)"""
SCORES = """sloped = Mul (s, slope)
  t = If (c) <then_branch = a () => (float[?,?,?,?] u) { u = Tanh (sloped) },
              else_branch = b () => (float[?,?,?,?] w) { w = Neg (sloped) }>"""
# They read outer values, at two depths, and have an initializer.
FLEX = f"""{HEAD} {{
  y = ai.onnx.preview.FlexAttention <scale = 1.0,
    score_mod = scores (float[?,?,?,?] s) => (float[?,?,?,?] t) {{ {SCORES} }},
    prob_mod = weights (float[?,?,?,?] p) => (float[?,?,?,?] r) <float[1] two = {{2}}>
      {{ r = Pow (p, two) }}> (q, k, v)
}}"""
PLAIN = f"""{HEAD} {{
  turned = Transpose <perm = [0, 1, 3, 2]> (k)  s = MatMul (q, turned)  {SCORES}
  p = Softmax (t)  r = Mul (p, p)  y = MatMul (r, v)
}}"""


def feeds_of(batch, choice):
    shapes = {
        "q": (batch, 2, 3, 3),
        "k": (batch, 1, 4, 3),
        "v": (batch, 1, 4, 2),
        "slope": (2, 1, 1),
    }
    return {name: floats(*shape) for name, shape in shapes.items()} | {"c": np.array(choice, bool)}


@pytest.mark.parametrize("pipeline", ["decompose", "simplify,convert-opset(to=21),decompose"])
def test_lowering(pipeline):
    lowered, model = optimize(FLEX, pipeline), as_model(FLEX)
    assert_standard(lowered)
    for feeds in (feeds_of(2, 0), feeds_of(1, 1)):
        expected = run(PLAIN, feeds)
        assert_same_outputs(run(lowered, feeds), expected)
        kind = declared_types(infer(model))["y"]
        assert_describes(kind, expected["y"], symbol_values(model, feeds), "y")


def test_operands_of_unknown_rank():
    lowered, feeds = (
        optimize(without_ranks(as_model(FLEX)), "decompose", check=False),
        feeds_of(2, 1),
    )
    assert_same_outputs(run(lowered, feeds), run(PLAIN, feeds))


def test_gradients_reach_captured_values():
    joint = optimize(FLEX, "joint(wrt=q, wrt=k, wrt=v, wrt=slope)")
    check_gradients(joint, feeds_of(2, 0) | {"y.grad": floats(2, 2, 3, 2)}, elements=6)


@pytest.mark.parametrize("test", node_tests("test_flexattention*_mod"), ids=str)
def test_simplify_keeps_the_subgraphs_right(test):
    simplified = optimize(test.model, "simplify")
    assert_same_outputs(reference_runner(simplified)(test.inputs), test.outputs)


def test_a_subgraph_of_two_inputs_is_refused():
    assert_left(FLEX.replace("(float[?,?,?,?] p)", "(float[?,?,?,?] p, float z)"), "prob_mod")
