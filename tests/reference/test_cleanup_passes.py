"""inline, cse and dce, on models too large for a golden and on outside ones."""

import onnx
import pytest

import support

IMPORTS = 'opset_import: ["" : 18, "f" : 1]'
MAIN = f"<ir_version: 10, {IMPORTS}>\ng (float[N] x) => (float[N] y) {{ y = f.F0 (x) }}\n"


def nested(depth, body):
    """F0 calls F1 as `body` says, and so on, down to a Neg."""
    bodies = [body.format(f"f.F{i + 1}") for i in range(depth)] + ["r = Neg (v)"]
    return MAIN + "".join(
        f'<domain: "f", {IMPORTS}> F{i} (v) => (r) {{ {text} }}\n' for i, text in enumerate(bodies)
    )


def test_doubling_functions_are_refused():
    assert "limit" in support.refusal(nested(70, "h = {0} (v) r = {0} (h)"), "inline")


def test_doubling_functions_below_the_limit():
    result = support.optimize(nested(10, "h = {0} (v) r = {0} (h)"), "inline")
    assert support.op_counts(result) == {"Neg": 1024}


def test_a_long_chain_of_calls():
    result = support.optimize(nested(20000, "r = {0} (v)"), "inline")
    assert support.op_counts(result) == {"Neg": 1} and not result.functions


@pytest.mark.parametrize("pipeline", ["inline,dce", "dce,inline"])
def test_a_function_with_a_gradient_stays_with_it(pipeline):
    model = support.as_model(
        nested(2, "r = {0} (v)") + f'<domain: "f", {IMPORTS}> Back (v) => (r) {{ r = Abs (v) }}'
    )
    model.functions[1].metadata_props.add(key="onnxopt.backward", value="f.Back")
    result = support.optimize(model, pipeline)
    assert support.op_counts(result) == {"F1": 1}
    assert [function.name for function in result.functions] == ["F1", "F2", "Back"]
    support.assert_same_results(model, result)


def test_overloads_are_told_apart():
    model = support.as_model(nested(0, ""))
    other = model.functions.add()
    other.CopyFrom(model.functions[0])
    other.node[0].op_type = "Abs"
    other.overload = model.graph.node[0].overload = "second"
    assert support.op_counts(support.optimize(model, "inline")) == {"Abs": 1}


def test_inlined_nodes_inherit_the_metadata_of_the_call():
    model = support.as_model(nested(2, "r = {0} (v)"))
    model.graph.node[0].metadata_props.add(key="module", value="encoder")
    (node,) = support.optimize(model, "inline").graph.node
    assert [(entry.key, entry.value) for entry in node.metadata_props] == [("module", "encoder")]


def test_expanded_node_tests():
    """The bodies of the standard's functions are full of repeated and dead nodes."""
    tests = [test for test in support.node_tests("*_expanded*") if test.passes_on_onnxruntime]
    assert len(tests) > 200
    for test in tests:
        test.check(support.optimize(test.path, "cse,dce"))


@pytest.mark.parametrize("path", support.shared_files("traps/rewrite/*"), ids=lambda p: p.stem)
def test_traps(path):
    before = onnx.parser.parse_model(path.read_text())
    after = support.optimize(path, "repeat(inline,cse,dce)")
    assert [v.name for v in after.graph.input] == [v.name for v in before.graph.input]
    support.assert_same_results(before, after)
