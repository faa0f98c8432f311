"""Models that are built through `onnxopt.graph` are valid, and compute what they should."""

import itertools

import numpy as np
import pytest

import onnxopt
from onnxopt.graph import AttributeKind, Builder, ElementType, Reference
from support import op_counts, run
from support.graphs import checked, loaded

SCALE = "g (float[N,3] x, bool c) => (float[N,3] y) <float[3] w = {1, 2, 3}> { y = Mul (x, w) }"
X = np.arange(-5, 7, dtype=np.float32).reshape(4, 3)
W = np.array([1, 2, 3], np.float32)


def assert_results(model, expected, **feeds):
    """As built, and again after simplifying, which relies on what inference made of the edits."""
    for pipeline in ("none", "simplify"):
        model.run(pipeline)
        results = run(checked(model), {"x": X, "c": np.array(True)} | feeds)
        for name, array in expected.items():
            np.testing.assert_array_equal(results[name], array, strict=True)


def returning(builder, name, value_from):
    branch = builder.subgraph(name)
    branch.add_output(value_from(Builder.at_end(branch)))
    return branch


@pytest.mark.parametrize("opset", [11, 18])
def test_constants_take_tensors(opset):
    model = loaded(SCALE, opset)
    b = Builder.at_end(model.graph)
    words = np.array([["a", "é"], ["", "c"]], object)
    model.graph.add_output(b.op("Constant", value=words), "words")
    shape = b.shape([model.graph.inputs[0].shape[0] + 1, 2])
    model.graph.add_output(b.op("ConstantOfShape", shape, value=np.array([7], np.int32)), "sevens")
    assert_results(model, {"words": words, "sevens": np.full((5, 2), 7, np.int32)})


def test_a_list_of_strings_chooses_activations():
    model = loaded(SCALE)
    b = Builder.at_end(model.graph)
    steps = b.op("Unsqueeze", model.graph.inputs[0], b.constant(np.array([0])))
    weights = b.constant(np.eye(3, dtype=np.float32)[None])
    states = b.op("RNN", steps, weights, weights, hidden_size=3, activations=["Relu"])
    model.graph.add_output(states, "states")
    assert_results(model, {"states": np.maximum(X, 0)[None, None]})


@pytest.mark.parametrize("condition", [True, False])
@pytest.mark.parametrize(("opset", "ir_version"), [(9, 3), (18, 10)])
def test_an_if_goes_behind_the_value_that_it_captures(opset, ir_version, condition):
    text = "g (float[N,3] x, bool c) => (float[N,3] y) { y = Neg (x) }"
    model = loaded(text, opset, ir_version)
    (_, c), (y,) = model.graph.inputs, model.graph.outputs
    b = Builder.at_end(model.graph)
    yes = returning(b, "yes", lambda b: b.op("Add", y, b.graph.add_initializer("k", W)))
    choice = b.node("If", [c], {"then_branch": yes, "else_branch": returning(b, "no", lambda _: y)})
    assert choice.captures == [y] and yes.node == choice
    y.replace_uses(choice.output())
    assert_results(model, {"y": W - X if condition else -X}, c=np.array(condition))


def loop_body(builder, carried_type, step):
    body = builder.subgraph("body")
    body.add_input("i", builder.dim(0).type)
    body.add_output(body.add_input("going"))
    for result in step(Builder.at_end(body), body.inputs[0], body.add_input(type=carried_type)):
        body.add_output(result)
    return body


def test_a_loop_carries_and_stacks_with_an_if_inside():
    model = loaded(SCALE)
    (x, _), (w,) = model.graph.inputs, model.graph.initializers

    def step(b, index, total):
        first = returning(b, "first", lambda b: b.op("Mul", total, w))
        later = returning(b, "later", lambda b: b.op("Add", total, x))
        is_first = b.op("Equal", index, b.scalar(0, like=index))
        return b.op("If", is_first, then_branch=first, else_branch=later), b.op("Neg", index)

    b = Builder.at_end(model.graph)
    body = loop_body(b, x.type, step)
    loop = b.node("Loop", [b.dim(x.shape[0]), None, x], {"body": body}, outputs=2)
    model.graph.add_output(loop.output(0), "total")
    model.graph.add_output(loop.output(1), "counts")
    assert loop.output(0).has_shape_of(x)
    assert_results(model, {"total": X * W + 3 * X, "counts": -np.arange(4)})


def test_a_loop_carries_a_sequence():
    model = loaded(SCALE)
    x = model.graph.inputs[0]
    b = Builder.at_end(model.graph)
    items = model.tensor_type(ElementType.FLOAT, None).in_sequence()
    body = loop_body(b, items, lambda b, _, items: [b.op("SequenceInsert", items, x)])
    filled = b.op("Loop", b.dim(2), None, b.op("SequenceEmpty"), body=body)
    twice = model.tensor_type(ElementType.FLOAT, [2 * x.shape[0], 3])
    model.graph.add_output(b.op("ConcatFromSequence", filled, axis=0), "twice", twice)
    assert checked(model).graph.output[1].type.tensor_type.shape.dim[0].dim_param == "2*N"
    assert_results(model, {"twice": np.concatenate([X, X])})


@pytest.mark.parametrize("typed", [True, False])
def test_a_scan_and_its_copy(typed):
    model = loaded(SCALE)
    (x, _), (w,) = model.graph.inputs, model.graph.initializers
    b = Builder.at_end(model.graph)
    body = b.subgraph("body")
    state, row = (body.add_input(type=w.type if typed else None) for _ in range(2))
    body.add_output(Builder.at_end(body).op("Add", state, row))
    model.graph.add_output(b.op("Scan", w, x, body=body, num_scan_inputs=1), "sum")

    longer = b.subgraph_copy(body)
    longer.add_output(longer.outputs[0])
    scan = b.node("Scan", [w, x], {"body": longer, "num_scan_inputs": 1}, outputs=2)
    model.graph.add_output(scan.output(1), "sums")
    assert_results(model, {"sum": W + X.sum(0), "sums": W + X.cumsum(0)})


def test_functions_refer_to_attributes_and_call_each_other():
    model = loaded(SCALE, ir_version=7)
    inner = model.add_function("com.acme", "Shift")
    inner.add_attribute("slope", 0.5)
    inner.add_attribute("by")
    b = Builder.at_end(inner.body)
    leaked = b.op(
        "LeakyRelu", inner.body.add_input(), alpha=Reference("slope", AttributeKind.FLOAT)
    )
    shift = b.op("Constant", value=Reference("by", AttributeKind.TENSOR))
    inner.body.add_output(b.op("Add", leaked, shift))

    outer = model.add_function("com.other", "Both")
    outer.add_attribute("offset")
    v = outer.body.add_input("v")
    by = Reference("offset", AttributeKind.TENSOR)
    outer.body.add_output(Builder.at_end(outer.body).call(inner, v, by=by, slope=0.25).output())
    outer.body.add_output(v)

    x = model.graph.inputs[0]
    b = Builder.at_end(model.graph)
    both = b.call(outer, x, offset=W)
    assert both.output().has_shape_of(x) and inner.attributes == {"by": None, "slope": 0.5}
    model.graph.add_output(both.output(0), "quarter")
    model.graph.add_output(both.output(1), "same")
    model.graph.add_output(b.call(inner, x, by=-W).output(), "half")
    expected = {"quarter": np.maximum(X, X / 4) + W, "half": np.maximum(X, X / 2) - W, "same": X}
    assert_results(model, expected)


def test_calls_gain_the_outputs_that_their_function_gains():
    model = loaded(SCALE)
    function = model.add_function("com.acme", "Signs")
    v, b = function.body.add_input(), Builder.at_end(function.body)
    function.body.add_output(b.op("Neg", v))
    call = Builder.at_end(model.graph).call(function, model.graph.inputs[0])
    model.graph.add_output(call.output(), "negated")
    function.body.add_output(b.op("Abs", v))
    checked(model)
    model.graph.add_output(call.output(1), "absolute")
    assert_results(model, {"negated": -X, "absolute": abs(X)})


def test_a_new_function_gives_a_custom_operator_its_meaning():
    text = "g (float[N,3] x, bool c) => (float[N,3] y) { t = com.acme.Flip (x) y = Transpose (t) }"
    model = loaded(text, imports=', "com.acme" : 2')
    flip = next(iter(model.graph))
    assert flip.output().shape is None
    body = model.add_function("com.acme", "Flip").body
    body.add_output(Builder.at_end(body).op("Transpose", body.add_input()))
    assert flip.output().graph == model.graph and flip.callee.body == body
    assert str(flip.output().type) == "float[3,N]"
    assert_results(model, {"y": X})


def test_a_pass_edits_the_graphs_inside_a_function():
    model = loaded(
        """g (float[N,3] x, bool c) => (float[N,3] y) { y = local.F (x, c) }
        <domain: "local", opset_import: ["" : 18]> F (v, c) => (r) {
          n = Neg (v)
          r = If (c) <then_branch = t () => (p) { p = Neg (n) },
                      else_branch = e () => (q) { q = Abs (n) }> }""",
        imports=', "local" : 1',
    )
    negation = model.pattern("Neg(x)")

    def double_instead(graph, _):
        for node in graph:
            if found := negation.match(node, "x"):
                b = Builder.before(node)
                node.replace(b.op("Mul", found[0], b.scalar(2, like=found[0])))

    model.register_pass("plain", double_instead)
    model.register_pass("deep", double_instead, functions=True)
    model.run("plain")
    np.testing.assert_array_equal(run(checked(model), {"x": X, "c": np.array(True)})["y"], X)
    model.run("deep")
    assert_results(model, {"y": 4 * X})


FORMULAS = [
    lambda m, n: 2 * m * n + 1 - n,
    lambda m, n: (m - 7) // 2,
    lambda m, n: (m - n) // (n + 1),
    lambda m, n: 9 // (-n - 1),
    lambda m, n: (m + 3) // 4 + (3 - n) % 4,
    lambda m, n: 20 % (m + 1),
]


@pytest.mark.parametrize("opset", [10, 13, 18])
def test_dimensions_are_computed_as_python_computes_them(opset):
    model = loaded("g (float[M] a, float[N] b) => (float[M] y) { y = Neg (a) }", opset)
    m, n = model.graph.inputs[0].shape[0], model.dim("N")
    dims = [formula(m, n) for formula in FORMULAS] + [4, 5, m.min(n), m.max(n), m.broadcast(n)]
    model.graph.add_output(Builder.at_end(model.graph).shape(dims), "sizes")
    proto = checked(model)
    for m, n in itertools.product([0, 1, 2, 9], repeat=2):
        sizes = run(proto, {"a": np.zeros(m, np.float32), "b": np.zeros(n, np.float32)})["sizes"]
        rest = [4, 5, min(m, n), max(m, n), n if m == 1 else m]
        assert sizes.tolist() == [formula(m, n) for formula in FORMULAS] + rest


def test_a_size_without_a_name_is_computed_inside_a_branch():
    model = loaded(SCALE)
    x, c = model.graph.inputs
    b = Builder.at_end(model.graph)
    count = b.op("NonZero", x).shape[1]
    assert (count.value, count.text, str(count), count == count) == (None, None, "?", True)
    yes, no = (returning(b, "b", lambda b, size=size: b.dim(size)) for size in (count + 1, 0))
    model.graph.add_output(b.op("If", c, then_branch=yes, else_branch=no), "count")
    assert_results(model, {"count": np.array(np.count_nonzero(X) + 1)})


def test_a_name_stands_for_two_axes_only_once_they_are_assumed_equal():
    text = "g (float[N] a, float[N] b) => (float[N] y) { y = Add (a, b) }"
    doubted, assumed = loaded(text), loaded(text)
    assumed.run("assume(equal=N)")
    for model, equal in ((doubted, False), (assumed, True)):
        a, b = model.graph.inputs
        assert (a.shape[0] == b.shape[0]) is equal
    with pytest.raises(onnxopt.Error, match="may differ"):
        Builder.at_end(doubted.graph).dim("N")
    assert Builder.at_end(assumed.graph).dim("N").symbolic_elements == (assumed.dim("N"),)


def test_inputs_and_initializers_are_added():
    model = loaded(SCALE)
    graph = model.graph
    gain = graph.add_input("gain", model.tensor_type(ElementType.FLOAT, ["N", None]))
    bias = graph.add_input("bias", graph.initializers[0].type)
    bias.set_initializer(W)
    graph.initializers[0].set_initializer(-W)
    b = Builder.at_end(graph)
    total = b.op("Sum", gain, bias, graph.add_initializer("more", 10 * W), graph.outputs[0])
    graph.add_output(total, "total")
    assert [value.name for value in graph.initializers] == ["w", "bias", "more"]
    assert bias.constant is None and bias.initializer.shape == (3,)
    assert_results(model, {"total": X + 11 * W - X * W}, gain=X)
    assert_results(model, {"total": X + 10 * W - X * W}, gain=X, bias=0 * W)


def test_a_declaration_types_a_custom_operators_output():
    model = loaded(SCALE)
    warped = Builder.at_end(model.graph).op("com.acme.Warp", model.graph.inputs[0])
    model.graph.add_output(warped, "z", model.tensor_type(ElementType.INT32, [model.dim("K") // 2]))
    assert str(warped.type) == "int32[K//2]"
    assert checked(model).graph.output[1].type.tensor_type.shape.dim[0].dim_param == "K//2"


def test_a_new_input_joins_the_signature():
    model = loaded(SCALE)
    model.run("loss(kind=mean),joint")
    model.graph.add_input("extra", model.graph.inputs[0].type)
    inputs = onnxopt.signature(model.to_bytes())["inputs"]
    assert (inputs[-1]["name"], inputs[-1]["kind"]) == ("extra", "user_input")


def test_a_built_loop_is_differentiated():
    model = loaded("g (float x) => (float y) { y = Identity (x) }")
    (node,), x = model.graph, model.graph.inputs[0]
    b = Builder.before(node)
    body = loop_body(b, x.type, lambda b, _, power: [b.op("Mul", power, x)])
    node.replace(b.op("Loop", b.dim(2), None, x, body=body))
    model.run("joint(wrt=x)")
    results = run(checked(model), {"x": np.array(2, np.float32)})
    assert list(results.values()) == [8, 12]


def test_a_rules_helper_builds_an_if_or_abandons_it():
    model = loaded(SCALE)
    c = model.graph.inputs[1]

    def choose(b, x, keeps):
        yes, no = (returning(b, op, lambda b, op=op: b.op(op, x)) for op in ("Neg", "Abs"))
        return b.op("If", c, then_branch=yes, else_branch=no) if keeps else None

    model.register_helper("choose", "vi", choose)
    model.add_rules("rule declines exact { Mul(x, w) => choose(x, 0) }")
    model.add_rules("rule chooses exact { Mul(x, w) => choose(x, 1) }")
    model.run("rewrite")
    assert op_counts(checked(model)) == {"If": 1, "Neg": 1, "Abs": 1}
    assert model.graph.inputs[0].use_count == 2
    assert_results(model, {"y": -X})
