"""LayerNormalization before opset 17, where onnxruntime has it and the standard does not.

There its input and its scale may differ in type, and the result has the scale's.
"""

import numpy as np
import onnx
import pytest

from support import as_model, assert_close, assert_same_results, make_inputs, optimize, refusal, run
from support.models import all_nodes
from support.shapes import declared_types, infer

NORM = "y = LayerNormalization <epsilon = 0.01> (x, scale, bias)"
PLACES = {
    "main": (NORM, ""),
    "branch": (
        """y = If (c) <then_branch = t () => ({V}[N,4] a) {{ a = LayerNormalization (x, scale) }},
             else_branch = e () => ({V}[N,4] b) {{ b = LayerNormalization (x, scale, bias) }}>""",
        "",
    ),
    # onnxruntime 1.32 crashes on a function that leaves these attributes out.
    "function": (
        "y = local.Norm <small = 0.01> (x, scale, bias)",
        """<domain: "local", opset_import: ["" : 14]> Norm <small> (x, scale, bias) => (y) {
             y = LayerNormalization <epsilon: float = @small, axis = -1, stash_type = 1>
               (x, scale, bias)
           }""",
    ),
}
TYPES = [("float", "float"), ("float16", "float"), ("float", "float16"), ("float", "double")]
RANGES = {"x": (-1000, 1000)}  # whose squares no float16 holds

everywhere = pytest.mark.parametrize("place", PLACES)
of_any_types = pytest.mark.parametrize("types", TYPES, ids="-".join)


def model_of(place="main", types=TYPES[0]):
    (body, functions), (x_type, scale_type) = PLACES[place], types
    return as_model(
        f"""<ir_version: 8, opset_import: ["" : 14, "local" : 1, "com.microsoft" : 1]>
        g ({x_type}[N,4] x, {scale_type}[4] scale, {scale_type}[4] bias, bool c, float[2] other)
          => ({scale_type}[N,4] y, float[2] z) {{
          {body.format(V=scale_type)}
          z = com.microsoft.FastGelu (other)
        }} {functions}"""
    )


def norms_in(model):
    bodies = [model.graph, *model.functions]
    return [n for body in bodies for n in all_nodes(body) if n.op_type == "LayerNormalization"]


def opset_of(model):
    return next(opset.version for opset in model.opset_import if not opset.domain)


def assert_same(before, after):
    """The runtime computes a double result from a float input in float."""
    is_double = before.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
    tolerances = {"rtol": 1e-4, "atol": 1e-5} if is_double else {}
    assert_same_results(before, after, ranges=RANGES, **tolerances)


@of_any_types
def test_the_result_has_the_type_of_the_scale(types):
    model = model_of(types=types)
    declared = model.graph.output[0].type.tensor_type.elem_type
    model.graph.output[0].ClearField("type")
    assert declared_types(infer(model))["y"].tensor_type.elem_type == declared


@everywhere
@of_any_types
def test_simplify_and_inline_leave_it(place, types):
    model = model_of(place, types)
    result = optimize(model, "inline,simplify", "--verify-each", check=False)
    assert (opset_of(result), len(norms_in(result))) == (14, len(norms_in(model)))
    assert_same(model, result)


@pytest.mark.parametrize("outer, inner", [("float16", 1), ("float", 10)])
def test_the_casts_around_it_keep_their_effect(outer, inner):
    back = {"float": 1, "float16": 10}[outer]
    model = f"""<ir_version: 8, opset_import: ["" : 14]>
    g ({outer}[N,4] x, float[4] bias) => ({outer}[N,4] y) <float[4] ones = {{1, 1, 1, 1}}> {{
      a = Cast <to = {inner}> (x)
      n = LayerNormalization (a, ones)
      b = Add (n, bias)
      y = Cast <to = {back}> (b)
    }}"""
    result = optimize(model, "simplify", "--verify-each", check=False)
    assert opset_of(result) == 14
    assert_same_results(model, result)


@everywhere
@of_any_types
@pytest.mark.parametrize(
    "pipeline, opset, stays",
    [
        ("decompose", 14, False),
        ("convert-opset(to=11)", 11, False),
        ("convert-opset(to=16)", 16, False),
        ("convert-opset(to=17)", 17, True),
        ("convert-opset(to=23)", 23, True),
        ("decompose(ops=FastGelu)", 20, True),
    ],
)
def test_lowering_and_converting_make_it_standard(place, types, pipeline, opset, stays):
    model = model_of(place, types)
    result = optimize(model, pipeline)
    assert (opset_of(result), bool(norms_in(result))) == (opset, stays)
    assert_same(model, result)


def test_a_kept_function_is_raised_only_if_its_types_are_certain():
    pipeline, model = "decompose(ops=FastGelu, keep=Norm)", model_of("function")
    assert_same(model, optimize(model, pipeline))
    assert "run inline first" in refusal(model_of("function", TYPES[1]), pipeline)


def test_a_pass_that_raises_the_opset_a_little_leaves_it():
    model = """<ir_version: 8, opset_import: ["" : 12, "com.microsoft" : 1]>
    g (float16[N,4] x, float[4] scale) => (float[N,4] y) {
      n = LayerNormalization (x, scale)
      y = com.microsoft.Trilu (n)
    }"""
    result = optimize(model, "decompose(ops=com.microsoft.Trilu)", "--verify-each", check=False)
    assert (opset_of(result), len(norms_in(result))) == (14, 1)
    assert_same_results(model, result)


@pytest.mark.parametrize("pipeline", ["decompose", "convert-opset(to=17)"])
def test_statistics_in_double(pipeline):
    model = """<ir_version: 8, opset_import: ["" : 14]>
    g (double[N,4] x, double[4] scale) => (double[N,4] y, double[N,1] mean, double[N,1] inv) {
      y, mean, inv = LayerNormalization <stash_type = 11> (x, scale)
    }"""
    assert_same_results(model, optimize(model, pipeline), rtol=1e-6)


@everywhere
@of_any_types
def test_gradients_are_those_of_the_operator_in_floats(place, types):
    """test_gradients_node.py compares those with differences."""
    pipeline = "joint(wrt=x, wrt=scale, wrt=bias, seed=y)"
    joint = optimize(model_of(place, types), pipeline, "--verify-each", check=False)
    assert opset_of(joint) == 14
    feeds = make_inputs(joint)
    as_floats = {k: v.astype(np.float32) if v.dtype.kind == "f" else v for k, v in feeds.items()}
    expected = run(optimize(model_of(place), f"convert-opset(to=17),{pipeline}"), as_floats)
    tolerance = 1e-2 if "float16" in types else 1e-4
    for name, value in run(joint, feeds).items():
        assert value.dtype == feeds.get(name.removesuffix(".grad"), value).dtype
        assert_close(np.float32(value), expected[name], name, rtol=tolerance, atol=tolerance)


NAMESAKE = """<ir_version: 8, opset_import: ["" : 14]>
g (float[N,4] x, float[4] scale) => (float[N,4] y) { y = LayerNormalization (x, scale) }
<domain: "", opset_import: ["" : 14]> LayerNormalization (a, b) => (c) { c = Mul (a, b) }"""


@pytest.mark.parametrize(
    "pipeline", ["inline", "decompose", "simplify,inline", "convert-opset(to=17),inline"]
)
def test_it_goes_before_a_local_function_of_its_name(pipeline):
    """As it does on onnxruntime and onnx.reference."""
    assert_same_results(NAMESAKE, optimize(NAMESAKE, pipeline, "--verify-each", check=False))
