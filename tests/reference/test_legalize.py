"""How `legalize` searches, and what it says when there is no way."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import assert_same_results, onnxopt, op_counts, optimize, refusal
from support.legalizing import legalized, only, write_target

NINE = ["MatMul", "Add", "Mul", "Div", "Erf", "Exp", "Sqrt", "ReduceSum", "ReduceMax"]


def text(graph, opset=20, functions=""):
    return f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]> g {graph} {functions}'


def unary(nodes, opset=20, constants=""):
    return text(f"(float[N,4] x) => (float[N,4] y) {constants} {{ {nodes} }}", opset)


def block(opset):
    """Gelu came in opset 20, and exporters spell it with Erf before."""
    gelu = "a = Gelu (h)"
    if opset < 20:
        gelu = "s = Div (h, root) e = Erf (s) p = Add (e, one) m = Mul (h, p) a = Mul (m, half)"
    model = onnx.parser.parse_model(
        text(
            f"""(float[N,8] x) => (float[N,5] y) <float root = {{1.4142135}}, float one = {{1}},
            float half = {{0.5}}> {{
              n = LayerNormalization (x, scale, shift)
              h = Gemm <transB = 1, alpha = 0.5> (n, weight, bias)
              {gelu}
              z = Neg (a)
              y = Softmax (z)
            }}""",
            opset,
        )
    )
    rng = np.random.default_rng(0)
    for name, shape in {"scale": 8, "shift": 8, "weight": (5, 8), "bias": 5}.items():
        values = rng.standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


@pytest.mark.parametrize("opset", [17, 20])
def test_a_transformers_layers_lower_to_nine_operators(opset):
    lowered = optimize(block(opset), only(*NINE))
    assert set(op_counts(lowered)) == set(NINE)
    assert_same_results(block(opset), lowered, [1, 6], rtol=1e-5, atol=1e-6)


def test_weights_keep_their_names():
    names = {tensor.name for tensor in optimize(block(20), only(*NINE)).graph.initializer}
    assert {"scale", "shift", "weight", "bias"} <= names


@pytest.mark.parametrize(
    "nodes", ["t = Transpose (w) y = MatMul (x, t)", "y = Gemm <transB = 1> (x, w)"]
)
@pytest.mark.parametrize("further", ["", "supports Transpose"])
def test_an_operand_that_must_be_constant_is_stored(nodes, further):
    weight = f"<float[9,10] w = {{{', '.join(map(str, range(90)))}}}>"
    model = text(f"(float[N,10] x) => (float[N,9] y) {weight} {{ {nodes} }}")
    lowered, _ = legalized(model, entries=f"supports MatMul where is_constant(b) {further}")
    assert op_counts(lowered) == {"MatMul": 1}
    assert [tensor.name for tensor in lowered.graph.initializer] == ["w"]
    assert_same_results(model, lowered)


def test_an_operand_that_only_inference_knows_is_stored():
    nodes = "whole = Floor (sizes) shape = Cast <to = 7> (whole) y = Reshape (x, shape)"
    model = unary(nodes, constants="<float[2] sizes = {-0.5, 4.5}>")
    lowered, _ = legalized(model, entries="lacks Reshape where not is_constant(shape)")
    assert op_counts(lowered) == {"Reshape": 1}
    assert_same_results(model, lowered)


def test_a_condition_of_several_lines_is_reported_on_one(tmp_path):
    target = tmp_path / "t.target"
    target.write_bytes(b"target t { supports Sin where rank(x) in [5,\r\n      6] }")
    assert "`rank(x) in [5, 6]`" in refusal(unary("y = Sin (x)"), "none", "--target", target)


def test_a_second_run_changes_nothing():
    once = optimize(block(20), only(*NINE))
    assert optimize(once, only(*NINE)) == once


def test_a_supported_model_is_left_as_it_is():
    assert optimize(block(20), "legalize") == optimize(block(20), "none")


def test_a_tied_weight_stays_one_tensor():
    nodes = "h = MatMul (x, w) y = Gemm <transB = 1> (h, w)"
    model = onnx.parser.parse_model(text(f"(float[N,200] x) => (float[N,200] y) {{ {nodes} }}"))
    weight = np.random.default_rng(0).standard_normal((200, 200), np.float32) / 20
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    lowered = optimize(model, only("MatMul", "Transpose"))
    assert [tensor.name for tensor in lowered.graph.initializer] == ["w"]
    assert_same_results(model, lowered)


def test_quantised_weights_stay_small_where_a_rule_can_keep_them_so():
    model = onnx.parser.parse_model(
        text(
            """(float[N,256] x) => (float[N,256] y) <float scale = {0.01}> {
              w = DequantizeLinear (levels, scale)
              y = MatMul (x, w)
            }"""
        )
    )
    levels = np.random.default_rng(0).integers(-99, 99, (256, 256), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(levels, "levels"))
    for operators, size in [(["Cast", "Mul"], 1), ([], 4)]:
        lowered = optimize(model, only("MatMul", *operators))
        assert max(len(t.raw_data) for t in lowered.graph.initializer) == size * levels.size
        assert_same_results(model, lowered, atol=1e-4)


# The search.


@pytest.mark.parametrize("nodes", ["y = Neg (x)", "y = Sub (x, x)", "y = Floor (x)"])
def test_the_built_in_cycles_end(nodes):
    assert "1 node is not supported" in refusal(unary(nodes), only("Relu"))


def test_an_output_that_needs_a_node_does_not_go_round_for_ever():
    assert " Flatten, " in refusal(unary("y = Flatten (x)"), only("Relu"))


ENDLESS = {
    "undoing": """rule there exact { Erf(x) => com.a.B(x) }
                  rule back exact { com.a.B(x) => Erf(x) }""",
    "growing": "rule deeper exact { Erf(x) => squeeze(Erf(unsqueeze(x, [0])), [0]) }",
    "branching": """rule left exact { Erf(x) => com.a.B<n = 1>(x) }
                    rule even exact { com.a.B<n = @n>(x) => com.a.B<n = 2 * @n>(x) }
                    rule odd exact { com.a.B<n = @n>(x) => com.a.B<n = 2 * @n + 1>(x) }""",
    "doubling": "rule twice exact { Erf(x) => Erf(x) + Erf(x * 0) }",
}
DOUBLE_ERF = text("(double[N] x) => (double[N] y) { y = Erf (x) }")


@pytest.mark.parametrize("kind", ENDLESS)
def test_endless_rules_end_in_the_report(kind, tmp_path):
    target = write_target(tmp_path, "lacks Erf", ENDLESS[kind])
    assert "1 Erf, " in refusal(DOUBLE_ERF, "none", "--target", target)


@pytest.mark.parametrize("kind", ENDLESS)
def test_endless_rules_do_not_hide_a_dear_way(kind):
    rules = ENDLESS[kind] + "rule dear exact { Erf(x) => Softsign(Softsign(Softsign(x))) }"
    _, fired = legalized(DOUBLE_ERF, entries="lacks Erf, Softsign", rules=rules)
    assert fired["dear"] == 1


@pytest.mark.parametrize("step", [1, -1])
def test_the_cheapest_way_wins_wherever_it_stands(step):
    ways = [
        "rule short exact { Erf(x) => Sin(Sin(x)) }",
        "rule far exact { Erf(x) => com.a.B(x) } rule on exact { com.a.B(x) => com.a.C(x) }",
        "rule long exact { Erf(x) => Sin(Sin(Sin(x))) }",
    ]
    rules = "\n".join([*ways[::step], "rule end exact { com.a.C(x) => Cos(x) }"])
    lowered, _ = legalized(DOUBLE_ERF, entries="supports Sin, Cos", rules=rules)
    assert op_counts(lowered) == {"Cos": 1}


def test_lossy_rules_are_used_only_on_request():
    model, operators = unary("y = Relu (x)"), ["Abs", "Add", "Mul"]
    assert " Relu, " in refusal(model, only(*operators))
    assert set(op_counts(optimize(model, only(*operators, lossy="true")))) == set(operators)


def test_steps_stay_in_16_bits_only_on_request_and_only_if_they_must():
    model = text(
        """(float16[N,4] x, float16[4] scale) => (float16[N,4] y) {
          n = LayerNormalization (x, scale)
          y = Softmax (n)
        }"""
    )
    assert "would need Cast" in refusal(model, only(*NINE))
    lowered = optimize(model, only(*NINE, lossy="true"))
    assert set(op_counts(lowered)) <= set(NINE)
    assert_same_results(model, lowered, [1, 6], rtol=1e-2, atol=1e-3)
    assert optimize(model, only(*NINE, "Cast", lossy="true")) == optimize(
        model, only(*NINE, "Cast")
    )


def test_a_clip_that_keeps_its_result_from_zero_is_not_rounded_to_zero():
    bounds = "<float low = {1e-12}, float high = {1}>"
    model = unary("y = Clip (x, low, high)", constants=bounds)
    assert " Clip, " in refusal(model, only("Relu", "Sub", "Add", "Mul"))


def test_a_small_half_precision_divisor_is_not_inverted_in_16_bits():
    nodes = "<float k = {1e-5}> { c = Cast <to = 10> (k) y = Div (x, c) }"
    assert " Div, " in refusal(text(f"(float16[N] x) => (float16[N] y) {nodes}"), only("Mul"))


def test_a_way_that_onnxruntime_can_run_is_preferred():
    model = text("(bool[N] a, bool[N] b) => (bool[N] y) { y = And (a, b) }")
    lowered = optimize(model, only("Where", "Cast", "Mul"))
    assert "Where" not in op_counts(lowered)
    assert_same_results(model, lowered, [9])
    assert op_counts(optimize(model, only("Where"))) == {"Where": 1}


def test_many_nodes_that_differ_in_a_constant_are_all_lowered():
    constants = ", ".join(f"float c{i} = {{{i + 1}}}" for i in range(100))
    nodes = " ".join(f"v{i + 1} = Sub (v{i}, c{i})" for i in range(100))
    model = unary(f"v0 = Relu (x) {nodes} y = Relu (v100)", constants=f"<{constants}>")
    assert op_counts(optimize(model, only("Relu", "Sum"))) == {"Relu": 2, "Sum": 100}


# The report.

STUBBORN = text(
    """(double[N,4] x) => (double[N,4] y, int64[2,M] places) {
      [first] a = Erf (x)
      b = Erf (a)
      c = Neg (b)
      [bend] y = Gelu (c)
      [search] places = NonZero (x)
    }"""
)
STRICT = "supports Add, Mul, Div, Cast\nsupports Erf where dtype == float"


def test_the_error_lists_every_operator(tmp_path):
    error = refusal(STUBBORN, "none", "--target", write_target(tmp_path, STRICT))
    assert "4 nodes are not supported by small" in error
    assert '2 Erf, such as node "first" (Erf): `dtype == float` does not hold of double' in error
    assert '1 Gelu, at node "bend" (Gelu): the target does not list it; ' in error
    assert "lowering it would need Erf\n" in error
    assert '1 NonZero, at node "search"' in error
    assert "Neg" not in error


def test_a_partial_lowering_leaves_only_what_has_no_way():
    lowered, _ = legalized(STUBBORN, "legalize(partial=true)", entries=STRICT)
    assert op_counts(lowered) == {"Erf": 2, "Mul": 1, "Gelu": 1, "NonZero": 1}
    assert legalized(lowered, "legalize(partial=true)", entries=STRICT)[0] == lowered


@pytest.mark.parametrize(("operator", "status"), [("Mul", 0), ("Relu", 1)])
def test_a_dry_run_answers_and_writes_nothing(operator, status, tmp_path):
    (tmp_path / "in.onnxtxt").write_text(unary("y = Neg (x)"))
    arguments = ["-p", only(operator), "in.onnxtxt", "-o", "out.onnx", "--dry-run"]
    result = onnxopt(*arguments, cwd=tmp_path, status=status)
    assert ("1 Neg, " if status else "every node is supported") in result.stderr
    assert not result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnxtxt"]


# Opsets.


def opset_of(model):
    return next(entry.version for entry in model.opset_import if not entry.domain)


@pytest.mark.parametrize(
    ("own", "entries", "chosen"),
    [
        (20, "opsets 11 to 13", 13),
        (11, "opsets 15 to 18", 15),
        (17, "supports Sin where opset >= 19", 19),
        (17, "supports Sin where opset <= 12", 12),
        (17, "supports Sin where opset >= 19\nsupports Cos, Sub", 19),
    ],
)
def test_the_nearest_opset_that_serves_is_chosen(own, entries, chosen):
    model = unary("y = Sin (x)", own)
    lowered, _ = legalized(model, entries=entries)
    assert opset_of(lowered) == chosen
    assert_same_results(model, lowered)


def test_the_opset_rises_for_an_operator_that_a_rule_needs():
    model = unary("y = MatMul (x, w)", 11, f"<float[4,4] w = {{{', '.join('1' * 16)}}}>")
    lowered = optimize(model, only("Einsum"))
    assert (opset_of(lowered), op_counts(lowered)) == (12, {"Einsum": 1})
    assert_same_results(model, lowered)


def test_the_opset_rises_for_a_composite_operator_too():
    rule = "rule by_mish rounding { Erf(x) => Mish(x) }"
    lowered, _ = legalized(unary("y = Erf (x)", 13), entries="supports Mish", rules=rule)
    assert (opset_of(lowered), op_counts(lowered)) == (18, {"Mish": 1})


def test_an_operator_of_a_later_opset_is_spelled_out_where_the_opset_cannot_rise():
    model = unary("y = Floor (x)", 11)
    rule = """rule by_order exact {
      Floor(x) => Ceil(x) - cast_like(Not(GreaterOrEqual(x, Ceil(x))), x)
    }"""
    entries = """opsets 11 to 11
                 supports Ceil, Cast, Not, Or, Greater, Equal
                 supports Sub where not is_constant(a)  # so that there is no way by Neg"""
    lowered, fired = legalized(model, entries=entries, rules=rule)
    assert opset_of(lowered) == 11 and fired["by_order"]
    assert_same_results(model, lowered)


# Fusions.

FUSED = """operator com.acme.NegExp(x) => Exp(Neg(x))
           rule neg_exp exact { Exp(Neg(x)!) => com.acme.NegExp(x) }"""


@pytest.mark.parametrize("parts", ["Neg, Exp", "Exp", "Neg", "Relu"])
def test_a_targets_rule_fuses_whether_or_not_the_parts_are_supported(parts):
    model = unary("t = Neg (x) y = Exp (t)")
    lowered, _ = legalized(model, entries=f"supports com.acme.NegExp, {parts}", rules=FUSED)
    assert op_counts(lowered) == {"NegExp": 1}


def test_a_fusion_into_an_unsupported_operator_is_not_made():
    lowered, _ = legalized(
        unary("t = Neg (x) y = Exp (t)"), entries="supports Neg, Exp", rules=FUSED
    )
    assert op_counts(lowered) == {"Neg": 1, "Exp": 1}
    assert "com.acme" not in {entry.domain for entry in lowered.opset_import}


@pytest.mark.parametrize("operand", ["x", "w"])
def test_rules_that_gain_nothing_leave_supported_nodes_alone(operand):
    model = unary(f"t = Sin ({operand}) y = Add (x, t)", constants="<float[4] w = {1, 2, 3, 4}>")
    rules = "rule there exact { Sin(x) => Cos(x) } rule back exact { Cos(x) => Sin(x) }"
    lowered, fired = legalized(model, entries="", rules=rules)
    assert op_counts(lowered) == {"Sin": 1, "Add": 1} and not fired


def test_a_fusion_never_leaves_the_targets_opsets():
    rule = """rule dot rounding {
      ReduceSum<keepdims = 0>(Mul(a, a)!) => Einsum<equation = "i,i->">(a, a)
    }"""
    model = text(
        "(float[4] x) => (float y) { t = Mul (x, x) y = ReduceSum <keepdims = 0> (t) }", 11
    )
    assert opset_of(legalized(model, entries="opsets 9 to 11", rules=rule)[0]) == 11


# Subgraphs and functions.


def branching(then_nodes, inputs="float[2,3] x", result="float[2,3]"):
    return text(
        f"""({inputs}, bool c) => ({result} y) {{
          y = If (c) <
            then_branch = a () => ({result} p) {{ {then_nodes} }},
            else_branch = b () => ({result} q) <float[1,3] w = {{1, 2, 3}}> {{
              t = Sub (x, w) q = CastLike (t, x)
            }}
          >
        }}"""
    )


def explained(model, missing, rule, folder):
    (folder / "in.onnxtxt").write_text(model)
    options = ["--target", write_target(folder, f"lacks {missing}"), "--explain", rule, "--dry-run"]
    return onnxopt("-p", "legalize(partial=true)", folder / "in.onnxtxt", *options).stderr


def test_nodes_in_subgraphs_are_lowered():
    model = branching("p = Neg (x)")
    lowered = optimize(model, only("If", "Add", "Mul"))
    assert set(op_counts(lowered)) == {"If", "Add", "Mul"}
    assert_same_results(model, lowered, range(4))


def test_a_leftover_in_a_subgraph_says_where_it_is():
    error = refusal(branching("[inner] p = Sin (x)"), only("If", "Sub"))
    assert '1 Sin, at node "inner" (Sin) in main > ' in error and "then_branch" in error


def test_a_weight_of_a_dissolved_branch_keeps_its_name():
    lowered = optimize(branching("p = Neg (x)"), only("Where", "Sub", "Neg"))
    assert [tensor.name for tensor in lowered.graph.initializer] == ["w"]


@pytest.mark.parametrize(
    ("nodes", "inputs"),
    [
        ("p = Gather (x, i)", "float[2,3] x, int64[2] i"),
        ("k = Div (i, i) f = Cast <to = 1> (k) p = Add (x, f)", "float[2,3] x, int64 i"),
        ("p = Add (x, z)", "float[2,3] x, float[M] z"),
        ("p = Reshape (x, s)", "float[2,3] x, int64[2] s"),
    ],
)
def test_a_branch_that_could_fail_is_not_run_unasked(nodes, inputs, tmp_path):
    summary = explained(branching(nodes, inputs), "If", "select_from_branches", tmp_path)
    assert "1 If, " in summary and "might fail" in summary


@pytest.mark.parametrize(
    ("turns", "step", "why"),
    [
        ("count", "Neg", "not a small constant"),
        ("many", "Neg", "not a small constant"),
        ("few", "RandomUniformLike <seed = 1.0>", "the same numbers"),
    ],
)
def test_loops_that_cannot_be_unrolled(turns, step, why, tmp_path):
    model = text(
        f"""(float[2] x, int64 count) => (float[2] y)
        <int64 many = {{1000000}}, int64 few = {{2}}> {{
          y = Loop ({turns}, , x) <body = b (int64 k, bool c, float[2] h) => (bool d, float[2] n) {{
            d = Identity (c) t = {step} (h) n = Add (h, t)
          }}>
        }}"""
    )
    summary = explained(model, "Loop", "unroll_loop", tmp_path)
    assert "1 Loop, " in summary and why in summary


CALLS = text(
    "(float[N,4] x) => (float[N,4] y) { y = local.Outer (x) }",
    functions="""
    <domain: "local", opset_import: ["" : 20, "local" : 1]>
    Outer (a) => (b) { t = Neg (a) b = local.Inner (t) }
    <domain: "local", opset_import: ["" : 20]>
    Inner (a) => (b) { t = Sub (a, a) b = Softsign (t) }""",
)


def test_functions_are_inlined_and_lowered():
    lowered = optimize(CALLS, only("Add", "Mul", "Div", "Abs"))
    assert set(op_counts(lowered)) == {"Add", "Mul", "Div", "Abs"} and not lowered.functions
    assert_same_results(CALLS, lowered)


def test_a_function_that_the_back_end_has_stays():
    lowered = optimize(CALLS, only("Mul", "local.Inner"))
    assert op_counts(lowered) == {"Mul": 1, "Inner": 1}
    assert [function.name for function in lowered.functions] == ["Inner"]
    assert_same_results(CALLS, lowered)
