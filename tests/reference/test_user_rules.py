"""Users' rule files, from the command line."""

import pytest

from support import (
    ROOT,
    assert_close,
    assert_same_results,
    check_gradients,
    make_inputs,
    onnxopt,
    op_counts,
    optimize,
    refusal,
    run,
)

RULES = ROOT / "examples" / "rules" / "my.rules"
MODEL = ROOT / "examples" / "rules" / "subtract.onnxtxt"
CUSTOM = """
<ir_version: 10, opset_import: ["" : 18, "com.acme" : 1]>
g (float[N,2] x) => (float[N,2] y) <float[2] w = {0.5, -1.5}> {
  h = Mul (x, w)
  y = com.acme.Cube <gain = 2.0> (h)
}
"""


@pytest.fixture
def rules(tmp_path):
    def write(text):
        (tmp_path / "user.rules").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "user.rules"

    return write


def test_both_ways_of_naming_a_file():
    result = optimize(MODEL, f'repeat(rewrite(rules="{RULES}"))')
    assert result == optimize(MODEL, "rewrite", "--rules", RULES)
    assert op_counts(result) == {"Sub": 1, "Neg": 1, "Add": 1}
    assert_same_results(MODEL, result)


def test_listing_changes_nothing():
    listed = onnxopt("-p", "rewrite(list=true)", "--rules", RULES, MODEL)
    assert listed.stdout == onnxopt("-p", "none", MODEL).stdout
    assert listed.stderr.count("subtract_negated matches") == 1
    assert 'the node that makes "y" (Add) in main' in listed.stderr


def test_explain_says_why_not():
    summary = onnxopt(
        "-p", "rewrite", "--rules", RULES, "--explain", "subtract_negated", MODEL
    ).stderr
    assert (
        'match the node that makes "z" (Add) in main: '
        'the node that makes "minus_a" (Neg) has other uses' in summary
    )
    assert "matched 1 and missed 1" in summary
    assert '"subtract_negated"' in refusal(
        MODEL, "rewrite", "--rules", RULES, "--explain", "subtract", status=2
    )


@pytest.mark.parametrize(
    ("flag", "options", "applies"),
    [
        ("rounding", "", True),
        ("rounding", "(exact=true)", False),
        ("lossy", "", False),
        ("lossy", "(lossy=true)", True),
        ("exact", "(skip=r)", False),
        ("exact", "(only=r)", True),
    ],
)
def test_flags_choose_rules(rules, flag, options, applies):
    path = rules(f"rule r {flag} {{ Neg(x) => 0 - x }}")
    assert (
        "Neg" not in op_counts(optimize(MODEL, f"rewrite{options}", "--rules", path))
    ) == applies


def test_a_decomposition_gives_a_custom_operator_a_gradient(rules):
    path = rules("decompose com.acme.Cube<gain = @g>(x) => x * x * x * @g")
    for pipeline in ["decompose,joint", "joint"]:
        joint = optimize(CUSTOM, pipeline, "--rules", path)
        check_gradients(joint, make_inputs(joint))


def test_a_users_gradient_comes_first(rules):
    path = rules("grad y = Neg(x) { x: d(y) * -1 }")
    assert op_counts(optimize(MODEL, "joint(wrt=b)", "--rules", path))["Mul"] == 1
    assert "Mul" not in op_counts(optimize(MODEL, "joint(wrt=b)"))


def test_errors_show_the_line(rules):
    path = rules("# one\nrule r exact {\n  Ad(x, y) => x\n}")
    error = refusal(MODEL, "rewrite", "--rules", path)
    assert error.startswith(f'{path}:3:3: error: unknown operator "Ad"')
    assert "Ad(x, y) => x" in error
    assert 'did you mean "Add"' in error
    assert "UTF-16" in refusal(MODEL, "rewrite", "--rules", rules("rule".encode("utf-16")))
    assert "no rule" in refusal(MODEL, "rewrite")


@pytest.mark.parametrize("pipeline", ["decompose(keep=0)", "decompose(ops=1)", "rewrite(only=0)"])
def test_operators_and_rules_have_no_index(pipeline):
    rules = ROOT / "examples/rules/my.rules"
    model = ROOT / "examples/classifier.onnxtxt"
    assert "matches no" in refusal(model, pipeline, "--rules", rules)


@pytest.mark.parametrize("pipeline", ["joint(wrt=x)", "inline,decompose,joint(wrt=x)"])
def test_a_local_function_takes_a_rules_gradient(rules, pipeline):
    model = """
    <ir_version: 10, opset_import: ["" : 18, "local" : 1]>
    g (float[3] x) => (float[3] y) { y = local.Snap (x) }
    <domain: "local", opset_import: ["" : 18]>
    Snap (v) => (r) { r = Round (v) }
    """
    joint = optimize(model, pipeline, "--rules", rules("grad y = local.Snap(x) { x: d(y) * 2 }"))
    feeds = make_inputs(joint)
    assert_close(run(joint, feeds)["x.grad"], 2 * feeds["y.grad"])


@pytest.mark.parametrize(
    ("element", "near", "far"),
    [
        ("bfloat16", 0.1669921875, 0.171875),
        ("float16", 0.1666259765625, 0.1669921875 + 2**-13),
        ("float", 0.1666666716, 0.1666259765625),
    ],
)
def test_near_all_allows_for_the_rounding_of_each_type(rules, element, near, far):
    text = f"""<ir_version: 10, opset_import: ["" : 18]> g ({element}[2] x) => ({element}[2] y)
      {{ h = LeakyRelu <alpha = {near}> (x) y = LeakyRelu <alpha = {far}> (h) }}"""
    rule = """rule sixth exact { LeakyRelu<alpha = @alpha>(x)
      where near_all([@alpha], [1 / 6], x) => Relu(x) }"""
    result = optimize(text, "rewrite", "--rules", rules(rule))
    assert [node.op_type for node in result.graph.node] == ["Relu", "LeakyRelu"]
