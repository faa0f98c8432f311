"""A user's rules for onnxruntime's own operators go before what is built in about them."""

import pytest

import support
from support.program import warnings_of


def model(body, domain="com.microsoft"):
    return f"""<ir_version: 10, opset_import: ["" : 18, "{domain}" : 1]>
        g (float[2,16,4,4] x) => (float[2,16,4,4] y) {{ {body.replace("own.", f"{domain}.")} }}"""


@pytest.fixture
def operators_after(tmp_path):
    def run(source, pipeline, rules):
        (tmp_path / "own.rules").write_text(rules)
        result = support.optimize(source, pipeline, "--rules", tmp_path / "own.rules")
        return set(support.op_counts(result))

    return run


def test_an_absent_attribute_is_none(operators_after):
    rule = (
        "decompose com.microsoft.QuickGelu<alpha = @a>(x) => if @a == none then Sin(x) else Cos(x)"
    )
    assert operators_after(model("y = own.QuickGelu (x)"), "decompose", rule) == {"Sin"}


def test_an_unmentioned_attribute_does_not_match(operators_after):
    rule = "rule r exact { com.microsoft.QuickGelu(x) => Sin(x) }"
    source = model("y = own.QuickGelu <alpha = 1.702> (x)")
    assert operators_after(source, "rewrite", rule) == {"QuickGelu"}


def test_what_the_users_rule_leaves_is_lowered_as_usual(operators_after):
    rule = "decompose com.microsoft.QuickGelu(x) => Sin(x)"
    source = model("h = own.QuickGelu (x) y = own.QuickGelu <alpha = 2.0> (h)")
    assert operators_after(source, "decompose", rule) == {"Sin", "Mul", "Sigmoid"}


BLOCKED = model(
    "h = own.ReorderInput (x) y = own.ReorderOutput <channels = 16> (h)", "com.microsoft.nchwc"
)


def test_decompositions_of_blocked_operators(operators_after):
    rules = """decompose com.microsoft.nchwc.ReorderInput(x) => Sin(x)
        decompose com.microsoft.nchwc.ReorderOutput<...>(x) => Cos(x)"""
    assert operators_after(BLOCKED, "decompose", rules) == {"Sin", "Cos"}


def test_gradients_of_blocked_operators(operators_after):
    rules = """grad y = com.microsoft.nchwc.ReorderInput(x) { x: Sin(d(y)) }
        grad y = com.microsoft.nchwc.ReorderOutput<...>(x) { x: Cos(d(y)) }"""
    assert operators_after(BLOCKED, "joint(wrt=x)", rules) >= {"ReorderInput", "Sin", "Cos"}


def test_namesakes_that_stay_are_both_named():
    source = """<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>
        g (x, w) => (y, z) { y = Attention (x, x, x)  z = com.microsoft.Attention (x, w) }"""
    assert warnings_of(source, "decompose").count("decompose leaves") == 2
