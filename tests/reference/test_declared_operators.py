"""Operators that a rule file declares: shapes, gradients, merging and checks without a kernel."""

import json
import subprocess

import numpy as np
import onnx
import pytest

from support import (
    ROOT,
    all_nodes,
    assert_same_results,
    check_gradients,
    make_inputs,
    onnxopt,
    op_counts,
    optimize,
    refusal,
    run,
    shared_files,
    signature,
)

pytestmark = pytest.mark.usefixtures("check_environment")

EXAMPLE = ROOT / "examples" / "operator"
ACME = ("--rules", EXAMPLE / "acme.rules")
NET = EXAMPLE / "net.onnxtxt"


def model(body, inputs="float[N,4] x", outputs="float[N,4] y", stored="", opset=18, more=""):
    imports = f'"" : {opset}, "com.acme" : 1, "com.microsoft" : 1, "local" : 1'
    stored = f"<{stored}>" if stored else ""
    graph = f"g ({inputs}) => ({outputs}) {stored} {{ {body} }}"
    return f"<ir_version: 10, opset_import: [{imports}]>\n{graph}\n{more}"


@pytest.fixture
def rules(tmp_path):
    def write(text):
        (tmp_path / "user.rules").write_text(text)
        return "--rules", tmp_path / "user.rules"

    return write


def shapes(result):
    def spelled(tensor):
        return [dim.dim_param or dim.dim_value or None for dim in tensor.shape.dim]

    return {value.name: spelled(value.type.tensor_type) for value in result.graph.value_info}


def custom_count(result):
    return sum(node.domain == "com.acme" for node in all_nodes(result.graph))


def checked(source, pipeline, *options, tmp_path, status=0):
    (tmp_path / "in.onnxtxt").write_text(source)
    arguments = ("-p", pipeline, tmp_path / "in.onnxtxt", "-o", tmp_path / "out.onnx", "--check")
    return onnxopt(*arguments, *options, status=status).stderr


def test_the_examples_golden():
    assert "1 passed, 0 failed" in onnxopt("test", EXAMPLE).stdout


def test_the_manual_shows_the_example():
    assert (EXAMPLE / "acme.rules").read_text() in (ROOT / "docs/custom-operators.md").read_text()


def test_shapes_come_from_the_rule_file_alone():
    fused = optimize(NET, "rewrite", *ACME)
    assert "pooled" not in shapes(optimize(fused, "infer-shapes"))
    found = shapes(optimize(fused, "infer-shapes", *ACME))
    assert found == {"active": ["batch", 2, 4, 4], "pooled": ["batch", 2, 1, 1]}


def test_a_file_that_only_rewrite_reads_declares_too():
    result = optimize(NET, f'rewrite(rules="{ACME[1]}"),infer-shapes')
    assert shapes(result)["active"] == ["batch", 2, 4, 4]


@pytest.mark.parametrize(
    ("pipeline", "left"), [("rewrite", 1), ("rewrite,simplify", 1), ("rewrite,joint", 0)]
)
def test_check_verifies_a_rewrite_that_introduces_it(pipeline, left, tmp_path):
    report = onnxopt("-p", pipeline, NET, "-o", tmp_path / "out.onnx", "--check", *ACME).stderr
    assert "features: equal" in report
    assert "not checked against a kernel: com.acme.ConvRelu" in report
    assert custom_count(onnx.load(tmp_path / "out.onnx")) == left


def test_check_names_a_wrong_rewrite(rules, tmp_path):
    wrong = ACME[1].read_text().replace("ConvRelu<...@rest>(x, w, b)\n", "ConvRelu<...@rest>(x, w)")
    error = refusal(NET, "rewrite", "--check", *rules(wrong))
    assert "conv_relu" in error
    assert "features" in error


def test_a_rewrite_to_another_shape_is_an_error(rules):
    wrong = ACME[1].read_text().replace("=> com.acme.ConvRelu<...@rest>", "=> com.acme.ConvRelu")
    assert "would replace float[batch,2,4,4] by float[batch,2,7,7]" in refusal(
        NET, "rewrite", *rules(wrong)
    )


@pytest.mark.parametrize(("body", "status"), [("Gelu(x)", 0), ("Relu(x)", 1)])
def test_a_kernel_of_the_runtime_checks_the_decomposition(rules, tmp_path, body, status):
    """Beside an operator that it lacks, and a standard one of the same name."""
    source = model("a = com.microsoft.Gelu (x) b = com.acme.Gelu (a) y = Gelu (b)", opset=20)
    text = f"decompose com.microsoft.Gelu(x) => {body}  decompose com.acme.Gelu(x) => x + x"
    report = checked(source, "decompose", *rules(text), tmp_path=tmp_path, status=status)
    assert "kernel: com.microsoft" not in report
    assert ("decompose Gelu" if status else "kernel: com.acme.Gelu") in report


NESTED = """
decompose com.acme.Pair(x) => Concat<axis = 1>(x, com.acme.Smooth(x))
decompose com.acme.Smooth(x) => Gelu(x)
"""
BRANCHES = """y = If (c) <
    then_branch = t () => (float[N,8] p) { h = com.acme.Pair (x) p = Neg (h) },
    else_branch = e () => (float[N,8] q) { q = com.acme.Pair (x) }>"""
FUNCTION = """<domain: "local", opset_import: ["" : 18, "com.acme" : 1]>
              F (v) => (r) { r = com.acme.Pair (v) }"""


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ("y = com.acme.Pair (x)", ""),
        ("unused = com.acme.Pair (x) y = com.acme.Pair (x)", ""),
        (BRANCHES, ""),
        ("y = local.F (x)", FUNCTION),
    ],
    ids=["nested", "dead", "branches", "function"],
)
def test_it_is_seen_through_anywhere(rules, tmp_path, body, more):
    """Its body needs a newer opset, which neither inference nor the check may leave behind."""
    source = model(f"{body} z = Abs (y)", "float[N,4] x, bool c", "float[?,?] z", more=more)
    assert "z: equal" in checked(source, "infer-shapes", *rules(NESTED), tmp_path=tmp_path)
    result = onnx.load(tmp_path / "out.onnx")
    assert shapes(result)["y"] == ["N", 8]
    untouched = optimize(source, "none", check=False)
    assert result.opset_import == untouched.opset_import
    assert op_counts(result) == op_counts(untouched)


def test_inference_imports_no_domain_and_leaves_no_constant(rules):
    text = "decompose com.acme.A(x) => com.other.B(x * 3)  decompose com.other.B(x) => x + 1"
    source = model("h = com.acme.A (x) y = Abs (h)")
    result = optimize(source, "infer-shapes", *rules(text))
    assert shapes(result) == {"h": ["N", 4]}
    del result.graph.value_info[:]
    assert result == optimize(source, "none")


def test_every_output_gets_a_shape_and_sizes_of_the_body_stay_inside(rules):
    text = """decompose low, at, found = com.acme.Stats(x)
              => ReduceMin(x, [1]), ArgMin<axis = 0, keepdims = 0>(x), NonZero(x)"""
    source = model("a, b, c = com.acme.Stats (x) y = Add (x, a)")
    found = shapes(optimize(source, "infer-shapes", *rules(text)))
    assert found == {"a": ["N", 1], "b": [4], "c": [2, None]}


def test_simplify_folds_shape_arithmetic_through_it(rules):
    body = "h = com.acme.Pair (x) s = Shape (h) y = Reshape (h, s)"
    result = optimize(model(body, "float[3,4] x", "float[3,8] y"), "simplify", *rules(NESTED))
    assert [node.op_type for node in result.graph.node] == ["Pair"]


@pytest.mark.parametrize(("change", "size"), [("x=[5,4]", 5), ("x=[B,4]", "B")])
def test_set_shapes_follows_the_decomposition(rules, change, size):
    source = model("h = com.acme.Flip (x) y = Abs (h)", "float[3,4] x", "float[4,3] y")
    text = "decompose com.acme.Flip(x) => Transpose(x)"
    result = optimize(source, f"infer-shapes,set-shapes({change})", *rules(text))
    assert shapes(result)["h"] == [4, size]


def test_a_declaration_outlasts_a_rule_that_contradicts_it(rules):
    source, wrong = model("y = com.acme.Pair (x)"), rules(NESTED)
    done = onnxopt("-p", "infer-shapes", "-", *wrong, stdin=source)
    assert "=> (float[N,4] y)" in done.stdout
    assert done.stderr.count("but its rules give float[N,8]") == 1
    assert "would replace float[N,4] by float[N,8]" in refusal(source, "decompose", *wrong)


def test_a_decomposition_that_never_ends_gives_no_shape(rules):
    endless = rules("decompose com.acme.A(x) => com.acme.A(com.acme.A(x))")
    source = model("h = com.acme.A (x) y = Abs (h)")
    assert not shapes(optimize(source, "infer-shapes", *endless))
    assert "never finish" in refusal(source, "decompose", *endless)


def test_a_subgraph_stays_with_its_node(rules):
    text = "decompose com.acme.Pick<a = @a, b = @b>(c) => If<then_branch = @a, else_branch = @b>(c)"
    body = """y = com.acme.Pick (c) <a = t () => (float[N,4] p) { p = Neg (x) },
                                     b = e () => (float[N,4] q) { q = Abs (x) }>"""
    source = model(body, "float[N,4] x, bool c")
    assert optimize(source, "simplify", *rules(text)) == optimize(source, "simplify")


TWICE = "a = com.acme.Op <k = 1, m = 2> (x, z) b = com.acme.Op <{}> ({}) y = Sub (a, b)"


@pytest.mark.parametrize(
    ("text", "attributes", "inputs", "left"),
    [
        ("decompose com.acme.Op<...>(x, z) => x * z", "m = 2, k = 1", "x, z", 1),
        ("decompose com.acme.Op<...>(x, z) => x * z", "k = 1, m = 3", "x, z", 2),
        ("decompose com.acme.Op<...>(x, z) => x * z", "k = 1", "x, z", 2),
        ("decompose com.acme.Op<...>(x, z) => x - z", "k = 1, m = 2", "z, x", 2),
        ("decompose com.acme.Op<...>(x, z) => RandomNormalLike(x)", "k = 1, m = 2", "x, z", 2),
        ("decompose com.acme.Op<...>(x, z) => com.acme.Unknown(x)", "k = 1, m = 2", "x, z", 2),
        ("decompose com.acme.Op<k = 5>(x, z) => x * z", "k = 1, m = 2", "x, z", 2),
        ("decompose com.other.Op<...>(x, z) => x * z", "k = 1, m = 2", "x, z", 2),
        ("grad y = com.acme.Op<...>(x, z) { x: d(y) }", "k = 1, m = 2", "x, z", 2),
        ("operator com.acme.Op(x, z)", "k = 1, m = 2", "x, z", 1),
        ("operator com.acme.Op(x, z) is commutative", "k = 1, m = 2", "z, x", 1),
        ("operator com.acme.Op(x, z) is random", "k = 1, m = 2", "x, z", 2),
        ("operator com.acme.Op<...>(x, z) is random => x * z", "k = 1, m = 2", "x, z", 2),
    ],
)
def test_cse_merges_only_what_is_known_to_be_the_same(rules, text, attributes, inputs, left):
    source = model(TWICE.format(attributes, inputs), "float[N,4] x, float[N,4] z")
    assert custom_count(optimize(source, "cse", *rules(text))) == left


def test_a_local_function_goes_before_a_declaration(rules):
    function = """<domain: "local", opset_import: ["" : 18]>
                  F (v) => (r) { r = RandomNormalLike (v) }"""
    source = model("a = local.F (x) b = local.F (x) y = Sub (a, b)", more=function)
    result = optimize(source, "cse", *rules("operator local.F(x)"))
    assert [node.op_type for node in result.graph.node] == ["F", "F", "Sub"]


@pytest.mark.parametrize("operands", ["v, x", 'v, "", x', '"", x, v'])
def test_an_elementwise_operator_broadcasts(rules, operands):
    source = model(f"h = com.acme.Op ({operands}) s = Shape (h) y = Identity (s)",
                   "float[3,1] v, float[4] x", "int64[2] y")  # fmt: skip
    declaration = rules("operator com.acme.Op(a?, b?, c?) is elementwise")
    result = optimize(source, "simplify", *declaration)
    assert not custom_count(result)
    feeds = {"v": np.ones((3, 1), np.float32), "x": np.ones(4, np.float32)}
    assert run(result, feeds)["y"].tolist() == [3, 4]


def test_a_freed_batch_does_not_share_its_noise(rules):
    source = model("z = ConstantOfShape (s) n = com.acme.Op (z) y = Add (x, n)", "float[2,4] x",
                   "float[2,4] y", stored="float[2,4] n, int64[2] s = {2, 4}")  # fmt: skip
    declaration = "operator com.acme.Op(a) is elementwise"
    assert op_counts(optimize(source, "set-shapes(x=[N,4])", *rules(declaration)))["Slice"] == 1
    message = refusal(source, "set-shapes(x=[N,4])", *rules(declaration + ", random"))
    assert "made for the old size on axis 0" in message


def parameters(joint):
    return {entry["name"] for entry in signature(joint)["inputs"] if entry["kind"] == "parameter"}


VECTORS = ", ".join(f"float[4] {name} = {{{i + 1}, 0.5, 2, 3}}" for i, name in enumerate("pqrs"))


@pytest.mark.parametrize(
    ("text", "trained"),
    [
        ("decompose com.acme.Op(x, a, b, m, v) => BatchNormalization(x, a, b, m, v)", "pq"),
        ("decompose com.acme.Op(x, a, b, m, v) => (x - m) / v * a + b", "pqrs"),
        ("operator com.acme.Op(x, a: weight, b, m: statistic, v: setting) => x*a + b*m*v", "pq"),
        ("operator com.acme.Op(x, a, rest...: setting) => Sum(x * a, rest...)", "p"),
    ],
)
def test_roles_say_what_is_trained(rules, text, trained):
    joint = optimize(
        model("y = com.acme.Op (x, p, q, r, s)", stored=VECTORS), "joint", *rules(text)
    )
    assert parameters(joint) == set(trained)
    check_gradients(joint, make_inputs(joint))


def test_its_own_gradient_is_checked_against_the_decomposition(rules, tmp_path):
    source = model("h = Mul (x, p) y = com.acme.Cube (h)", stored="float[4] p = {1, 0.5, 2, 3}")
    text = "decompose com.acme.Cube(x) => x*x*x  grad y = com.acme.Cube(x) {{ x: d(y)*x*x*{} }}"
    assert "p.grad: agrees" in checked(source, "joint", *rules(text.format(3)), tmp_path=tmp_path)
    assert custom_count(onnx.load(tmp_path / "out.onnx")) == 1
    assert "p.grad" in checked(source, "joint", *rules(text.format(2)), tmp_path=tmp_path, status=1)


def test_a_random_body_is_not_compared(rules, tmp_path):
    source = model("h = com.acme.Noise (x) y = Identity (h)")
    text = "decompose com.acme.Noise(x) => x + RandomNormalLike(x)"
    report = json.loads(checked(source, "simplify", "--json", *rules(text), tmp_path=tmp_path))
    assert "random" in report["check"][0]["text"]


def test_the_list_of_operators_has_it():
    last = onnxopt("--list-operators", *ACME).stdout.splitlines()[-1]
    assert last.split() == ["com.acme.ConvRelu", "yes", "-", "yes", "decomposed"]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("operator Relu(x) is random", 10, "from outside the standard"),
        ("operator com.acme.A(x) | com.acme.B(x)", 10, "only one operator"),
        ("operator com.acme.A(x: wieght)", 24, 'did you mean "weight"'),
        ("operator com.acme.A(x) is elementwize", 27, 'did you mean "elementwise"'),
        ("operator com.acme.A(Neg(x: weight))", 26, 'expected ","'),
        ("decompose com.acme.A(x: weight) => x", 23, 'expected ","'),
    ],
)
def test_errors_name_the_place(rules, text, column, message):
    error = refusal(NET, "none", *rules(text))
    assert f"user.rules:1:{column}: error" in error
    assert message in error


@pytest.mark.parametrize("path", shared_files("zoo/resnet18.*.onnx"), ids=lambda path: path.name)
def test_a_real_export(path, tmp_path):
    fused = tmp_path / "fused.onnx"
    report = onnxopt("-p", "simplify,rewrite,infer-shapes", path, "-o", fused, "--check", *ACME)
    assert custom_count(onnx.load(fused)) == 9
    assert "0 failed" in report.stderr
    assert_same_results(path, optimize(fused, "decompose", *ACME))


def test_the_manuals_other_rules_and_its_plugin(rules, tmp_path):
    page = (ROOT / "docs/custom-operators.md").read_text()
    source = tmp_path / "plugin.c"
    source.write_text("#include <onnxopt.h>\n" + page.split("```c\n")[1].split("```")[0])
    plugin = tmp_path / "plugin.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", source, "-o", plugin], check=True
    )
    items = page[page.index("operator com.acme.Scale") :].split("```")[0]
    sharing = (ROOT / "docs/rules.md").read_text().split("## Sharing")[1].split("```")[1]
    body = """s = Sigmoid (x) m = Mul (s, x) unused = Mul (half, m) z = Neg (unused)
              h = com.acme.Scale (x, x) e = com.acme.Extremes (h) y = Abs (e)"""
    source = model(body, outputs="float[?,?] y, float[N,4] z", stored="float half = {0.5}")
    result = optimize(source, "rewrite,infer-shapes", "--plugin", plugin, *rules(items + sharing))
    assert shapes(result) == {"h": ["N", 4], "e": ["N", 2]}
    assert result.graph.node[0].op_type == "Gate"


def test_partition_repeats_a_cheap_operator(rules):
    source = model("h = com.acme.Op (x) y = Mul (h, p)", stored="float[4] p = {1, 0.5, 2, 3}")
    for traits, repeated in [("", 0), ("is cheap", 1), ("is cheap, random", 0)]:
        declared = rules(f"operator com.acme.Op(x) {traits}")
        typed = source.replace("<float[4] p", "<float[N,4] h, float[4] p")
        backward = optimize(typed, "joint,partition(part=backward)", *declared)
        assert custom_count(backward) == repeated
