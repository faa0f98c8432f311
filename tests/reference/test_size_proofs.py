"""A rewrite rests on what operators force, not on the names of sizes or their being nonzero."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import onnxopt
import support

HEADER = '<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>'
FAILURES = (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException)

DIFFERENCE = """g (float[n] a, float[n] b) => (int64[1] y) {
  p = Shape (a)  q = Shape (b)  y = Sub (q, p) }"""
HEADS = """g (float[n,s,4] x) => (float[?,?,?,?] y) <int64[2] rest = {%s}> {
  rows = Shape <end = 2> (x)  target = Concat <axis = 0> (rows, rest)
  y = Reshape <allowzero = %d> (x, target) }"""
SWAPPED = """g (float[n,s] x) => (int64[2] y) <int64[2] order = {1, 0}> {
  size = Shape (x)  target = Gather (size, order)  r = Reshape (x, target)  y = Shape (r) }"""

MODELS = {
    "one name": DIFFERENCE,
    "a formula": DIFFERENCE.replace("float[n] b", 'float["2*n"] b'),
    "an unknown operator": """g (float[n,2] a, float[m,2] b) => (int64[2] y) <float[n,2] t> {
      t = com.microsoft.SampleOp (b)  p = Shape (a)  q = Shape (t)  y = Sub (q, p) }""",
    "an expansion": """g (float[n] a, float[n] b) => (float[?] y) {
      size = Shape (b)  y = Expand (a, size) }""",
    "a product that nothing needs": """g (float[1,n] a, float[n,1] b, bool c) => (int64[1] y) {
      y = If (c) <
        then_branch = yes () => (int64[1] u) { m = MatMul (a, b)  u = Shape <end = 1> (m) },
        else_branch = no () => (int64[1] v) {
          p = Shape <start = 1> (a)  q = Shape <end = 1> (b)  v = Sub (p, q) }> }""",
    "literal zeros": HEADS % ("2, 2", 1),
    "the rest beside a zero": HEADS % ("-1, 2", 0),
    "a zero that copies": SWAPPED,
    "merged axes": """g (float[n,c,d] x) => (float[?,?,?] y) <int64[1] one = {1}> {
      n1 = Shape <end = 1> (x)  c1 = Shape <start = 1, end = 2> (x)  d1 = Shape <start = 2> (x)
      cd = Mul (c1, d1)  target = Concat <axis = 0> (n1, one, cd)
      y = Reshape <allowzero = 1> (x, target) }""",
    "a slice to the count": """g (float[n,4] x) => (float[?,?] y) <int64[1] one = {1}> {
      count = Size (x)  end = Reshape (count, one)  y = Slice (x, one, end, one) }""",
    "a quotient of nothing": """g (float[n] x) => (int64[?] y) <int64[1] six = {6}> {
      size = Shape (x)  sizes = Expand (size, size)  y = Div (six, sizes) }""",
    "a loop that may not run": """g (float[n] x, float[m] z) => (int64[2] y) {
      trips = Size (x)
      all = Loop (trips, "") <body = step (int64 i, bool go) => (bool on, float[m] item) {
        on = Identity (go)  item = Neg (z) }>
      y = Shape (all) }""",
    "a window that may not fit": """g (float[1,1,w] x) => (int64[1] y) <int64[1] two = {2}> {
      p = MaxPool <kernel_shape = [2], strides = [2]> (x)
      pooled = Shape <start = 2> (p)  width = Shape <start = 2> (x)
      half = Div (width, two)  y = Sub (pooled, half) }""",
}


def all_feeds(model: onnx.ModelProto) -> Iterator[support.Values]:
    """Each dynamic axis takes each size, whatever its name."""
    rng = np.random.default_rng(0)
    choices = []
    for value in model.graph.input:
        tensor = value.type.tensor_type
        sizes = [[d.dim_value] if d.HasField("dim_value") else [0, 1, 3] for d in tensor.shape.dim]
        if tensor.elem_type == onnx.TensorProto.BOOL:
            choices.append([np.array(False), np.array(True)])
        else:
            choices.append([rng.normal(size=s).astype("f") for s in itertools.product(*sizes)])
    for arrays in itertools.product(*choices):
        yield {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}


def operators(graph: str, pipeline: str, *options: str | Path) -> set[str]:
    return set(support.op_counts(support.optimize(HEADER + graph, pipeline, *options)))


@pytest.mark.parametrize("pipeline", ["simplify", "decompose,simplify", "infer-shapes"])
@pytest.mark.parametrize("name", MODELS)
def test_results_stay_at_every_size(name: str, pipeline: str) -> None:
    model = support.optimize(HEADER + MODELS[name], "none")  # onnx reads no formulas
    before, after = support.runner(model), support.runner(support.optimize(model, pipeline))
    compared = 0
    for feeds in all_feeds(model):
        try:
            expected = before(feeds)
        except FAILURES:
            continue
        support.assert_same_outputs(after(feeds), expected)
        compared += 1
    assert compared > 1


@pytest.mark.parametrize("opset", [11, 18])
def test_gradients_allow_for_a_broadcast_under_one_name(opset: int) -> None:
    graph = "g (float[n] a, float[n] b) => (float[n] y) { y = Mul (a, b) }"
    header = HEADER.replace("18", str(opset))
    joint = support.optimize(header + graph, "joint(wrt=a, wrt=b),simplify")
    assert joint.opset_import[0].version == opset
    a, b, seed = np.array([2], "f"), np.array([1, 2, 3], "f"), np.array([1, 10, 100], "f")
    results = support.run(joint, {"a": a, "b": b, "y.grad": seed})
    assert results["a.grad"].tolist() == [321]
    assert results["b.grad"].tolist() == [2, 20, 200]
    results = support.run(joint, {"a": a, "b": b[:0], "y.grad": seed[:0]})
    assert (results["a.grad"].tolist(), results["b.grad"].tolist()) == ([0], [])


def test_a_gradient_may_be_empty_in_an_opset_without_allowzero() -> None:
    graph = "g (float[n,s,2] x) => (float[?,2] y) { y = Flatten <axis = 2> (x) }"
    joint = support.optimize(HEADER.replace("18", "13") + graph, "joint(wrt=x)")
    assert joint.opset_import[0].version == 13
    for n, s in itertools.product([0, 3], repeat=2):
        x = np.arange(n * s * 2, dtype="f").reshape(n, s, 2)
        results = support.run(joint, {"x": x, "y.grad": x.reshape(n * s, 2)})
        support.assert_close(results["x.grad"], x)


def test_a_seed_has_the_shape_of_its_output() -> None:
    graph = "g (float[n] a) => (float[n] y) { y = Exp (a) }"
    joint = support.optimize(HEADER + graph, "joint(wrt=a)")
    second = support.optimize(joint, 'joint(wrt=a, seed="a.grad")')
    assert "NonZero" not in support.op_counts(second)


@pytest.mark.parametrize(
    ("forcing", "inputs"),
    [
        ("MatMul (a, b)", "float[1,n] a, float[n,1] b"),
        ("Concat <axis = 0> (a, c)", "float[1,n] a, float[n,1] b"),
    ],
)
def test_operators_prove_sizes_equal(forcing: str, inputs: str) -> None:
    graph = f"""g ({inputs}) => (int64[1] y, float[?,?] z, float[1] u, float[1] v)
      <int64 first = {{0}}> {{
      u = Gather <axis = 1> (a, first)  v = Gather (b, first)  c = Transpose (b)  z = {forcing}
      p = Shape <start = 1> (a)  q = Shape <end = 1> (b)  y = Sub (p, q) }}"""
    assert "Sub" not in operators(graph, "simplify")
    assert "Sub" in operators(graph, "extract(output=y),simplify")


def test_a_reshape_proves_that_nothing_is_empty() -> None:
    graph = """g (float[n,s,4] x) => (float[?,?,?] y, float[?,?,?,?] z)
      <int64[4] heads = {0, 0, -1, 2}, int64[3] order = {1, 0, 2}> {
      z = Reshape (x, heads)  size = Shape (x)  target = Gather (size, order)
      y = Reshape (x, target) }"""
    shaped = support.optimize(HEADER + graph, "infer-shapes")
    assert [d.dim_param for d in shaped.graph.output[0].type.tensor_type.shape.dim] == [
        "s",
        "n",
        "",
    ]


def test_attention_is_fused_only_where_nothing_is_empty() -> None:
    model = HEADER.replace("18", "23") + (
        "g (float[n,2,s,4] x) => (float[n,2,s,4] y) { y = Attention (x, x, x) }"
    )
    assert "Attention" in support.op_counts(support.optimize(model, "decompose,simplify"))
    lowered = support.optimize(model, "decompose")
    assert "Attention" in support.op_counts(support.optimize(lowered, "assume(nonzero=*),simplify"))
    result = support.optimize(lowered, "simplify")
    support.assert_same_results(lowered, result, (3, 0))


def test_a_fused_rotation_takes_empty_tensors() -> None:
    graph = """g (float[n,2,s,4] x, float[n,s,2] cos, float[n,s,2] sin) => (float[n,2,s,4] y) {
      y = RotaryEmbedding (x, cos, sin) }"""
    lowered = support.optimize(HEADER.replace("18", "23") + graph, "assume(equal=*),decompose")
    fused = support.optimize(lowered, "assume(equal=*),simplify")
    assert "RotaryEmbedding" in support.op_counts(fused)
    support.assert_same_results(lowered, fused, ({"n": 0, "s": 3}, {"n": 3, "s": 0}, 0))


def test_names_are_written_where_they_are_true() -> None:
    graph = """g (float[n] a, float[n] b) => (float[?] sum, float[?] both) {
      sum = Add (a, b)  both = Concat <axis = 0> (a, b) }"""

    def names(pipeline: str) -> list[str]:
        outputs = support.optimize(HEADER + graph, pipeline).graph.output
        return [value.type.tensor_type.shape.dim[0].dim_param for value in outputs]

    assert names("infer-shapes") == ["n", "n + n"]
    assert names("assume(equal=n),infer-shapes") == ["n", "2*n"]


@pytest.mark.parametrize(
    ("graph", "promise", "other"),
    [
        (DIFFERENCE, "equal=n", "nonzero=*"),
        (DIFFERENCE, "equal=*", "nonzero=n"),
        (MODELS["an unknown operator"], "equal=n", "equal=m"),
        (SWAPPED, "nonzero=n, nonzero=s", "equal=n"),
        (SWAPPED, "nonzero=*", "equal=*"),
    ],
)
def test_a_promise_is_used(graph: str, promise: str, other: str) -> None:
    assert not {"Sub", "Reshape"} & operators(graph, f"assume({promise}),simplify")
    assert {"Sub", "Reshape"} & operators(graph, f"assume({other}),simplify")


@pytest.mark.parametrize(
    ("rule", "promise"),
    [
        ("exact { Add(a, b) where same_shape(a, b) => Sum(a, b) }", "equal=*"),
        ("exact nonzero { Add(a, b) => Sum(a, b) }", "nonzero=*"),
        ("exact nonzero { Add(a, b) => Sum(a, b) }", "nonzero=n"),
    ],
)
def test_a_promise_serves_the_users_rules(tmp_path: Path, rule: str, promise: str) -> None:
    rules = tmp_path / "my.rules"
    rules.write_text(f"rule mine {rule}")
    graph = "g (float[n] a, float[n] b) => (float[?] y) { y = Add (a, b) }"
    assert operators(graph, "rewrite", "--rules", rules) == {"Add"}
    assert operators(graph, f"assume({promise}),rewrite", "--rules", rules) == {"Sum"}
    assert operators(graph.replace("[n]", "[2]"), "rewrite", "--rules", rules) == {"Sum"}


def test_explain_names_the_missing_promise(tmp_path: Path) -> None:
    rules = tmp_path / "my.rules"
    rules.write_text("rule mine exact nonzero { Sub(a, b) => a + -b }")
    model = tmp_path / "model.onnxtxt"
    model.write_text(HEADER + "g (float[n] a) => (float[n] y) { y = Sub (a, a) }")
    summary = support.onnxopt("-p", "rewrite", "--rules", rules, "--explain", "mine", model).stderr
    assert "assume(nonzero=*)" in summary


def test_a_promise_holds_from_python() -> None:
    model = support.as_model(HEADER + DIFFERENCE)
    assert "Sub" in support.op_counts(onnxopt.run(model, "simplify"))
    assert "Sub" not in support.op_counts(onnxopt.run(model, "assume(equal=n),simplify"))


def test_a_promise_must_name_a_dimension() -> None:
    assert 'did you mean "n"' in support.refusal(HEADER + DIFFERENCE, "assume(equal=nn)")
    assert "needs an option" in support.refusal(HEADER + DIFFERENCE, "assume", status=2)


@pytest.mark.parametrize("pipeline", ["simplify", "infer-shapes", "dce"])
@pytest.mark.parametrize(
    "graph",
    [
        "g (float[n] x) => (float[n] y) <float16[n] t> { t = Exp (x)  y = Neg (t) }",
        "g (float[n] x) => (float[n] y) <float[n,1] t> { t = Exp (x)  y = Neg (t) }",
        "g (float[n] x) => (float[n] y) <float[1] t> { t = Exp (x)  y = Neg (t) }",
        "g (float[n] x) => (float16[n] y) { t = Exp (x)  y = Neg (t) }",
        """g (float[n] x, bool c) => (float[n] y) { y = If (c) <
          then_branch = yes () => (float16[n] u) { u = Exp (x) },
          else_branch = no () => (float[n] v) <int64[n] t> { t = Exp (x)  v = Neg (t) }> }""",
    ],
)
def test_stale_declarations_are_corrected(graph: str, pipeline: str) -> None:
    result = support.optimize(HEADER + graph, pipeline)
    assert not any(v.type.tensor_type.shape.dim[0].dim_value for v in result.graph.value_info)
    feeds = {"x": np.zeros(3, "f"), "c": np.array(False)}
    feeds = {value.name: feeds[value.name] for value in result.graph.input}
    assert support.run(result, feeds)["y"].tolist() == [-1, -1, -1]
