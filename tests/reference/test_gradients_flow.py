"""The gradients of If, Loop and Scan, and of sequences and optionals, first and second."""

import itertools

import numpy as np
import onnxruntime
import pytest

from support import (
    all_nodes,
    as_model,
    check_gradients,
    make_inputs,
    op_counts,
    optimize,
    refusal,
    run,
)
from support.structured import check_structured

TRIPS = {"n": [0, 1, 4]}
FLAGS = {"c": [True, False]}


def model(text, opset=18):
    return as_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\ng {text}')


def check(text, choices=None, opset=18, raised_to=0, **options):
    """By every input that is no choice, for each combination of the choices."""
    proto, choices = model(text, opset), choices or {}
    cases = []
    for seed, chosen in enumerate(itertools.product(*choices.values())):
        feeds = make_inputs(proto, {"T": 4, "N": 2 + seed % 2, "M": 2 + seed % 2}, seed=seed)
        for name, value in zip(choices, chosen, strict=True):
            feeds[name] = value if value is None or isinstance(value, list) else np.array(value)
        cases.append(feeds)
    wrt = [name for name in cases[0] if name not in ["n", "c", "k"]]
    joint = check_structured(proto, cases, wrt, **options)
    assert joint.opset_import[0].version <= max(opset, raised_to)
    return joint


def loop(inputs, outputs, nodes):
    """A body that leaves its condition alone."""
    return f"""<body = b (int64 i, bool go{inputs and ", "}{inputs}) => (bool on, {outputs}) {{
        on = Identity (go) {nodes} }}>"""


@pytest.mark.parametrize("opset", [9, 13, 21])
def test_if(opset):
    text = """(bool c, float[N,2] x, float[2] a, float[2] b) => (float[N,2] y, float[?] z) {
      y, z = If (c) <
        then_branch = t () => (float[N,2] p, float[2] q) { m = Mul (x, a) p = Sin (m) q = Cos (a) },
        else_branch = e () => (float[N,2] r, float[2] s) { r = Identity (x) s = Mul (b, b) }>
    }"""
    check(text, FLAGS, opset)


def test_a_branch_gets_its_gradient_through_a_round_trip_of_casts():
    text = """(float[2] x, bool c) => (float[2] y) {
      i = If (c) <then_branch = a () => (float[2] s) { s = Sin (x) },
                  else_branch = b () => (float[2] r) { r = Cos (x) }>
      d = Cast <to = 11> (i) y = Cast <to = 1> (d) }"""
    x, seed = np.float32([0.5, 2]), np.float32([1, 2])
    feeds = {"x": x, "c": np.array(True), "y.grad": seed}
    gradient = run(optimize(model(text), "joint(wrt=x)"), feeds)["x.grad"]
    np.testing.assert_allclose(gradient, seed * np.cos(x), rtol=1e-5)


def test_if_whose_branches_differ_in_shape():
    text = """(bool c, float[N,2] x, float[2] w) => (float[?,?] y) {
      v = If (c) <
        then_branch = t () => (float[?,2] p) { m = Mul (x, w) p = Concat <axis = 0> (m, x) },
        else_branch = e () => (float[N,1] q) { q = ReduceSum <axes = [1]> (x) }>
      y = Sin (v)
    }"""
    check(text, FLAGS, 11)


def test_branch_not_taken_gives_no_nan():
    text = """(bool c, float[2] x) => (float[2] y) {
      y = If (c) <then_branch = t () => (float[2] p) { p = Sqrt (x) },
                  else_branch = e () => (float[2] q) { q = Neg (x) }> }"""
    feeds = {"c": np.array(False), "x": np.float32([0, -1]), "y.grad": np.float32([1, 2])}
    assert run(optimize(model(text), "joint(wrt=x)"), feeds)["x.grad"].tolist() == [-1, -2]


@pytest.mark.parametrize("opset", [9, 11, 18])
def test_loop_with_captured_weights(opset):
    body = loop("float[N,3] h", "float[N,3] next", "m = MatMul (h, w) next = Tanh (m)")
    text = (
        f'(int64 n, float[N,3] x, float[3,3] w) => (float[N,3] y) {{ y = Loop (n, "", x) {body} }}'
    )
    assert "SequenceInsert" not in op_counts(check(text, {"n": [-1, 0, 1, 4]}, opset))


def test_loop_with_scan_outputs_and_counter():
    nodes = "t = Cast <to = 1> (i) m = Mul (h, t) s = Add (m, w) next = Sin (s) row = Mul (h, next)"
    body = loop("float[3] h", "float[3] next, float[3] row", nodes)
    text = f"""(int64 n, float[3] x, float[3] w) => (float[?,3] y) {{
      last, y = Loop (n, "", x) {body} }}"""
    check(text, TRIPS)


@pytest.mark.parametrize("count", ["n", '""'])
def test_while_loop(count):
    text = f"""(int64 n, bool c, float[2] x, float[2] w) => (float[2] y, float[?,2] z) {{
      zero = Constant <value_int = 0> ()
      y, used, z = Loop ({count}, c, x, zero) <
        body = b (int64 i, bool go, float[2] h, int64 j)
          => (bool on, float[2] p, int64 l, float[2] r)
        <int64 one = {{1}}, int64 three = {{3}}> {{
          l = Add (j, one) on = Less (l, three) m = Mul (h, w) p = Cos (m) r = Mul (p, p) }}>
    }}"""
    check(text, {"n": [0, 2, 9]} | FLAGS)


def test_carried_values_that_swap_idle_and_stay():
    """Only b reaches the loss, by way of a. The gradient of `idle` is never asked for."""
    nodes = """m = Mul (b, u) a2 = Sin (m) b2 = Identity (a) u2 = Identity (u)
        idle2 = Mul (idle, a) lost2 = Cos (w)"""
    names = ["a", "b", "u", "idle", "lost"]
    body = loop(*(", ".join(f"float[2] {n}{end}" for n in names) for end in ("", "2")), nodes)
    text = f"""(int64 n, float[2] x, float[2] w) => (float[2] y, float[2] v, float[2] z) {{
      p, y, v, q, z = Loop (n, "", x, x, w, w, x) {body} }}"""
    check(text, TRIPS)


@pytest.mark.parametrize("opset", [11, 18])
def test_carried_value_that_grows(opset):
    nodes = "m = Mul (h, w) s = Sin (m) next = Concat <axis = 0> (s, x) e = ReduceMean (s)"
    body = loop("float[?,2] h", "float[?,2] next, float[1,1] e", nodes)
    text = f"""(int64 n, float[N,2] x, float[2] w) => (float[?,2] y, float[?,1,1] z) {{
      y, z = Loop (n, "", x) {body} }}"""
    check(text, TRIPS, opset, raised_to=13)


def test_carried_value_that_broadcasts():
    body = loop("float[?,2] h", "float[?,2] next", "m = Mul (h, w) next = Sin (m)")
    text = (
        f'(int64 n, float[1,2] x, float[N,2] w) => (float[?,2] y) {{ y = Loop (n, "", x) {body} }}'
    )
    check(text, TRIPS)


@pytest.mark.parametrize(("axis", "shape"), [(0, "T,N,3"), (1, "N,T,3"), (-1, "N,3,T")])
@pytest.mark.parametrize("through", ["x", "carried"])
def test_rows_are_scattered_once(axis, shape, through):
    """The gradient of all of x in every iteration would cost the square of their number."""
    nodes = f"""row = Gather <axis = {axis}> ({through}, i) m = Mul (h, row) next = Sin (m)
        same = Identity (carried)"""
    body = loop(
        f"float[N,3] h, float[{shape}] carried", f"float[N,3] next, float[{shape}] same", nodes
    )
    text = f"""(int64 n, float[{shape}] x, float[N,3] h0) => (float[N,3] y) {{
      y, unused = Loop (n, "", h0, x) {body} }}"""
    backward = [node for node in check(text, TRIPS).graph.node if node.op_type == "Loop"][-1]
    inside = {node.op_type for node in backward.attribute[0].g.node}
    assert not inside & {"ScatterElements", "ScatterND", "ConstantOfShape", "Pad"}


def test_rows_read_in_a_branch_are_scattered_once():
    nodes = """next = If (c) <
      then_branch = t () => (float[N] p) { row = Gather (x, i) m = Mul (h, row) p = Sin (m) },
      else_branch = e () => (float[N] q) { q = Gather (x, i) }>"""
    text = f"""(bool c, float[T,N] x, float[N] h0) => (float[N] y) <int64 zero = {{0}}> {{
      shape = Shape (x) n = Gather (shape, zero)
      y = Loop (n, "", h0) {loop("float[N] h", "float[N] next", nodes)} }}"""
    backward = [node for node in check(text, FLAGS).graph.node if node.op_type == "Loop"][-1]
    inside = {node.op_type for node in all_nodes(backward.attribute[0].g)}
    assert not inside & {"ScatterElements", "ScatterND", "Pad"}


@pytest.mark.parametrize("depth", [2, 5])
def test_loops_in_loops(depth):
    nodes = f"m = Mul (h{depth}, w) h{depth}_next = Sin (m)"
    for level in range(depth, 0, -1):
        nodes = f"""h{level - 1}_next = Loop (n, "", h{level - 1}) <
          body = b{level} (int64 i{level}, bool go{level}, float[2] h{level})
            => (bool on{level}, float[2] h{level}_next)
              {{ on{level} = Identity (go{level}) {nodes} }}>"""
    text = f"(int64 n, float[2] h0, float[2] w) => (float[2] h0_next) {{ {nodes} }}"
    check(text, {"n": [0, 1, 2]}, second_order=depth < 3)


QUANTIZE = "q = QuantizeLinear (w, scale, zero)"
DEQUANTIZE = "v = DequantizeLinear (q, scale, zero) next = Mul (h, v)"


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (
            'y = Loop (n, "", x) '
            + loop("float[2] h", "float[2] next", f"{QUANTIZE} {DEQUANTIZE}"),
            [4, 12],
        ),
        (
            QUANTIZE + ' y = Loop (n, "", x) ' + loop("float[2] h", "float[2] next", DEQUANTIZE),
            [4, 12],
        ),
        (
            QUANTIZE
            + f""" y = If (c) <else_branch = e () => (float[2] r) {{ r = Neg (x) }},
              then_branch = t () => (float[2] next) {{ h = Identity (x) {DEQUANTIZE} }}>""",
            [1, 2],
        ),
    ],
)
def test_straight_through_quantization(nodes, expected):
    text = f"""(int64 n, bool c, float[2] x, float[2] w) => (float[2] y)
      <float scale = {{1}}, int8 zero = {{0}}> {{ {nodes} }}"""
    feeds = {"n": np.array(2), "c": np.array(True), "x": np.float32([1, 2])}
    feeds |= {"w": np.float32([2.2, 2.9]), "y.grad": np.float32([1, 1])}
    assert run(optimize(model(text), "joint(wrt=w)"), feeds)["w.grad"].tolist() == expected


def test_repeated_rows():
    nodes = "ids = Gather (k, i) rows = Gather (table, ids) m = Mul (h, rows) next = Cos (m)"
    text = f"""(int64 n, int64[4,2] k, float[3,2] table, float[2,2] x) => (float[2,2] y) {{
      y = Loop (n, "", x) {loop("float[2,2] h", "float[2,2] next", nodes)} }}"""
    check(text, TRIPS | {"k": [((0, 0), (-1, 2), (1, 0), (0, 2))]})


def test_buffer_is_not_saved_for_its_shape():
    nodes = """one = Constant <value_ints = [1]> () at = Reshape (i, one) m = Mul (h, w)
        h2 = Sin (m) buffer2 = ScatterND (buffer, at, h2)"""
    body = loop("float[N] h, float[T,N] buffer", "float[N] h2, float[T,N] buffer2", nodes)
    text = f"""(int64 n, float[N] x, float[N] w, float[T,N] start) => (float[T,N] y) {{
      last, y = Loop (n, "", x, start) {body} }}"""
    forward = next(node for node in check(text, TRIPS).graph.node if node.op_type == "Loop")
    saved = forward.attribute[0].g.output[3:]
    assert all(len(value.type.tensor_type.shape.dim) < 2 for value in saved)


def test_nested():
    inner = """<body = inner (int64 j, bool go2, float[N,2] v) => (bool on2, float[N,2] v2) {
      on2 = Identity (go2)
      early = Less (j, k)
      v2 = If (early) <then_branch = t () => (float[N,2] p) { m = Mul (v, w) p = Sin (m) },
                       else_branch = e () => (float[N,2] q) { s = Mul (v, h) q = Cos (s) }> }>"""
    body = loop("float[N,2] h", "float[N,2] next", f'next = Loop (i, "", h) {inner}')
    text = f"""(int64 n, int64 k, float[N,2] x, float[2] w) => (float[N,2] y) {{
      y = Loop (n, "", x) {body} }}"""
    check(text, TRIPS | {"k": [1]})


@pytest.mark.parametrize("directions", list(itertools.product([0, 1], repeat=3)))
@pytest.mark.parametrize(("opset", "axes"), [(9, [1, 0]), (16, [-1, -1])])
def test_scan(directions, opset, axes):
    text = f"""(float[2] h0, float[2,T] x, float[T] u, float[2] w) => (float[2] y, float[?,?] z) {{
      y, z, unused = Scan (h0, x, u) <
        num_scan_inputs = 2, scan_input_axes = [{axes[0]}, 0], scan_output_axes = [{axes[1]}, 1],
        scan_input_directions = {list(directions[:2])},
        scan_output_directions = [{directions[2]}, 0],
        body = b (float[2] h, float[2] a, float s) => (float[2] next, float[2] r, float[2] t) {{
          m = Mul (h, w) p = Add (m, a) next = Sin (p) r = Mul (next, s) t = Neg (r) }}>
    }}"""
    check(text, opset=opset)


def test_scan_that_needs_no_input_back():
    text = """(float[2] h0, float[T,2] k, float[2] w) => (float[2] y) {
      y = Scan (h0, k) <num_scan_inputs = 1, body = b (float[2] h, float[2] a) => (float[2] next) {
        s = Add (h, w) next = Add (s, a) }> }"""
    check(text)


def test_batched_scan_of_opset_8():
    text = """(float[N,2] h0, float[N,T,2] x) => (float[N,2] y, float[N,T,2] z) {
      y, z = Scan ("", h0, x) <num_scan_inputs = 1,
        body = b (float[2] h, float[2] a) => (float[2] next, float[2] r) {
          m = Mul (h, a) next = Sin (m) r = Neg (next) }> }"""
    check(text, opset=8, raised_to=9)


# Each makes `next` the product of h and something random, so that y = x * dy/dx.
DRAWS = [
    "noise = RandomUniformLike <low = 1.0, high = 2.0> (h) next = Mul (h, noise)",
    "next = Dropout (h, ratio, c)",
]
HOLDERS = {
    "Loop": 'y = Loop (n, "", x) ' + loop("float[N] h", "float[N] next", "DRAW"),
    "Scan": """y = Scan (x, steps) <num_scan_inputs = 1,
        body = b (float[N] h, float a) => (float[N] next) { DRAW }>""",
    "If": """y = If (c) <then_branch = t () => (float[N] next) { h = Neg (x) DRAW },
        else_branch = e () => (float[N] q) { q = Neg (x) }>""",
}


def random_model(nodes):
    return model(f"""(bool c, float[N] x, int64 n) => (float[N] y)
        <float ratio = {{0.25}}, float[2] steps = {{0, 0}}> {{ {nodes} }}""")


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("flag", [True, False])
def test_random_numbers_are_drawn_once(draw, holder, flag):
    joint = optimize(random_model(HOLDERS[holder].replace("DRAW", draw)), "joint(wrt=x)")
    x = np.linspace(1, 2, 200, dtype=np.float32)
    feeds = {"c": np.array(flag), "x": x, "n": np.array(3), "y.grad": np.ones_like(x)}
    results = run(joint, feeds)
    np.testing.assert_allclose(results["x.grad"] * x, results["y"], rtol=1e-5)
    assert not flag or len(np.unique(results["x.grad"])) > 1


def test_random_numbers_two_levels_deep_are_refused():
    inner = f"""next2 = If (c) <then_branch = t () => (float[N] next) {{ {DRAWS[0]} }},
        else_branch = e () => (float[N] q) {{ q = Neg (h) }}>"""
    nodes = 'y = Loop (n, "", x) ' + loop("float[N] h", "float[N] next2", inner)
    assert "would draw new random numbers" in refusal(random_model(nodes), "joint(wrt=x)")


def test_missing_rule_in_a_body_is_named():
    body = loop("float[2] h", "float[2] next", "next = com.acme.Warp (h)")
    text = f"""<ir_version: 10, opset_import: ["" : 18, "com.acme" : 1]>
      g (int64 n, float[2] x) => (float[2] y) {{ y = Loop (n, "", x) {body} }}"""
    error = refusal(text, "joint(wrt=x)")
    assert "com.acme.Warp" in error and "Loop" in error


# Sequences and optionals.

RAGGED = [np.linspace(-1, size, 2 * size, dtype=np.float32).reshape(size, 2) for size in (1, 3, 2)]


@pytest.mark.parametrize("position", ["", ", k"])
@pytest.mark.parametrize("operation", ["SequenceInsert (s, m{})", "SequenceErase (s{})"])
def test_insert_and_erase(operation, position):
    text = f"""(seq(float[?,2]) s, float[N,2] x, int64 k) => (seq(float[?,2]) y) {{
      m = Sin (x) y = {operation.format(position)} }}"""
    check(text, {"s": [RAGGED], "k": [-3, -1, 0, 2]})


def test_items_read_twice():
    text = """(seq(float[?,2]) s, int32 k) => (float[?,2] y, float[?,2] z) <int64 last = {-1}> {
      a = SequenceAt (s, k) b = SequenceAt (s, last) y = Sin (a) z = Mul (b, b) }"""
    check(text, {"s": [RAGGED], "k": [np.int32(k) for k in (-3, 1, 2)]})


def test_construct_at_a_position_known_at_run_time():
    text = """(float[N] x, float[2] w, int64 k) => (float[?] y) {
      s = SequenceConstruct (x, w, x) a = SequenceAt (s, k) y = Sin (a) }"""
    check(text, {"k": [0, 1, -1]}, opset=11)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(
    ("split", "keepdims"), [("", 0), ("", 1), (", chunk", 1), (", one", 0), (", k", 1)]
)
def test_split_to_sequence(axis, split, keepdims):
    text = f"""(float[T,T] x, int64[?] k) => (seq(float) y)
      <int64 chunk = {{3}}, int64 one = {{1}}> {{
      m = Sin (x) y = SplitToSequence <axis = {axis}, keepdims = {keepdims}> (m{split}) }}"""
    proto = model(text)
    proto.graph.output[0].type.sequence_type.elem_type.tensor_type.ClearField("shape")
    feeds = make_inputs(proto, 4) | {"k": np.array([1, 0, 3])}
    check_structured(proto, [feeds], ["x"])


@pytest.mark.parametrize(
    ("axis", "new_axis", "items"),
    [(0, 0, RAGGED), (-2, 0, RAGGED), (1, 0, None), (1, 1, None), (-1, 1, None)],
)
def test_concat_from_sequence(axis, new_axis, items):
    text = f"""(seq(float[?,2]) s) => (float[{"?," * new_axis}?,?] y) {{
      m = ConcatFromSequence <axis = {axis}, new_axis = {new_axis}> (s) y = Sin (m) }}"""
    check(text, {"s": [items]} if items else {})


def test_rank_that_runtimes_dispute_is_not_folded():
    proto = model("""(float[3,2] x) => (int64[?] y) <int64 one = {1}> {
      s = SplitToSequence <keepdims = 0> (x, one) a = SequenceAt (s, one) y = Shape (a) }""")
    feeds = make_inputs(proto)
    assert run(optimize(proto, "simplify"), feeds)["y"].tolist() == run(proto, feeds)["y"].tolist()


def test_constant_item_is_not_taken_for_its_gradient():
    text = """(float[2] x, int64 n) => (seq(float[2]) y, float[2] z) <float[2] w = {3, 4}> {
      y = SequenceConstruct (w, x)
      z = Loop (n, "", x) """ + loop(
        "float[2] h", "float[2] next", "a = SequenceAt (y, i) next = Mul (a, h)"
    )
    check(text + "}", {"n": [0, 2]})


def test_sequence_map():
    text = """(seq(float[?,2]) s, float[2] w) => (seq(float[?,2]) y, seq(float[?,2]) z) {
      y, z = SequenceMap (s, w, s) <
        body = b (float[?,2] a, float[2] v, float[?,2] d) => (float[?,2] p, float[?,2] q) {
          p = Mul (a, v) m = Mul (d, w) q = Sin (m) }> }"""
    assert "SequenceMap" not in op_counts(check(text, {"s": [RAGGED, RAGGED[:1]]}))


def appending(nodes):
    body = loop(
        "seq(float[N]) s", "seq(float[N]) next", f"last = Constant <value_int = -1> () {nodes}"
    )
    return f"""(int64 n, float[N] x, float[N] w) => (float[?,N] y) {{
      first = SequenceConstruct (x)
      all = Loop (n, "", first) {body}
      y = ConcatFromSequence <axis = 0, new_axis = 1> (all) }}"""


def test_appending_needs_no_loop_inside_the_loop():
    text = appending(
        "h = SequenceAt (s, last) m = Mul (h, w) t = Sin (m) next = SequenceInsert (s, t)"
    )
    loops = [node for node in all_nodes(check(text, TRIPS).graph) if node.op_type == "Loop"]
    assert all(inner.op_type != "Loop" for node in loops for inner in node.attribute[0].g.node)


def test_carried_sequence_that_is_needed_whole():
    nodes = """stack = ConcatFromSequence <axis = 0, new_axis = 1> (s) m = Mul (stack, stack)
      axes = Constant <value_ints = [0]> () mean = ReduceMean <keepdims = 0> (m, axes)
      t = Mul (mean, w) u = Sin (t) next = SequenceInsert (s, u, last)"""
    check(appending(nodes), TRIPS)


def test_loop_over_a_captured_sequence():
    nodes = "a = SequenceAt (s, i) m = Mul (a, h) e = Sin (m) next = ReduceSum <keepdims = 0> (e)"
    text = f"""(int64 n, seq(float[?,2]) s, float x) => (float y) {{
      y = Loop (n, "", x) {loop("float h", "float next", nodes)} }}"""
    check(text, {"n": [0, 3], "s": [RAGGED]})


UNWRAP = """has = OptionalHasElement (o)
  v = If (has) <then_branch = t () => (float[2] p) { a = OptionalGetElement (o) p = Mul (a, x) },
                else_branch = e () => (float[2] q) { q = Cos (x) }>"""
OPTIONALS = {"o": [None, np.float32([0.5, -1])]}


def test_optional():
    text = f"""(optional(float[2]) o, float[2] x) => (optional(float[2]) y, optional(float[2]) z) {{
      {UNWRAP} m = Sin (v) y = Optional (m) z = Identity (o) }}"""
    check(text, OPTIONALS, opset=16)


@pytest.mark.parametrize("after", ["", ",simplify"])
def test_constant_gradient_of_an_optional_survives_the_runtimes_folding(after):
    text = """(optional(float[2]) o, optional(float[2]) unused) => (float y) {
      a = OptionalGetElement (o) y = ReduceSum <keepdims = 0> (a) }"""
    joint = optimize(model(text), "joint(wrt=o, wrt=unused)" + after)
    session = onnxruntime.InferenceSession(joint.SerializeToString())
    results = session.run(["o.grad", "unused.grad"], dict.fromkeys(["o", "unused"], RAGGED[0][0]))
    assert np.array(results).tolist() == [[1, 1], [0, 0]]


def test_carried_optional():
    nodes = UNWRAP + " m = Sin (v) next = Optional (m)"
    text = f"""(int64 n, optional(float[2]) start, float[2] x) => (optional(float[2]) y) {{
      y = Loop (n, "", start) {loop("optional(float[2]) o", "optional(float[2]) next", nodes)} }}"""
    check(text, {"n": [1, 3], "start": OPTIONALS["o"]})


@pytest.mark.parametrize(
    "nodes",
    [
        "q = QuantizeLinear (s, step) at = Cast <to = 7> (q) f = Gather (a, at)",
        """q, other = If (c) <
             then_branch = t () => (uint8[2] u, float[2] m) {
               u = QuantizeLinear (a, step) m = Neg (s) },
             else_branch = e () => (uint8[2] v, float[2] k) {
               v = QuantizeLinear (row, step) k = Abs (s) }>
           f = DequantizeLinear (q, step)""",
    ],
    ids=["it gives only indices", "it passes beside the levels of a branch"],
)
def test_a_state_that_no_gradient_reaches_is_not_carried_backwards(nodes):
    text = f"""(bool c, float[2] x, float[2,2] rows) => (float[2] y) <float step = {{1}}> {{
      end, y = Scan (x, x, rows) <num_scan_inputs = 1,
        body = b (float[2] s, float[2] a, float[2] row) => (float[2] s2, float[2] a2) {{
          s2 = Relu (s) {nodes} a2 = Mul (f, row) }}> }}"""
    joint = optimize(model(text), "joint(wrt=x)")
    _, backward = (node for node in joint.graph.node if node.op_type == "Scan")
    assert len(backward.output) == 1
    feeds = {"c": np.array(True), "x": np.float32([0, 1]), "rows": np.float32([[2, 3], [4, 5]])}
    assert run(joint, feeds | {"y.grad": np.float32([1, 1])})["x.grad"].tolist() == [8, 15]


@pytest.mark.parametrize(("trips", "slope"), [(0, 1), (2, 0)])
def test_levels_pass_through_a_loop_that_does_not_run(trips, slope):
    text = f"""(int64 n, float[2] x) => (float[2] y) <float step = {{1}}, uint8[2] k = {{3, 4}}> {{
      q = QuantizeLinear (x, step)
      last = Loop (n, "", q) {loop("uint8[2] a", "uint8[2] a2", "a2 = Identity (k)")}
      y = DequantizeLinear (last, step) }}"""
    feeds = {"n": np.array(trips), "x": np.float32([1, 2]), "y.grad": np.float32([1, 1])}
    assert run(optimize(model(text), "joint(wrt=x)"), feeds)["x.grad"].tolist() == [slope] * 2


def test_a_branch_whose_shape_nothing_after_it_takes():
    model = """<ir_version: 9, opset_import: ["" : 19]>
    g (float[1,2,4] a, float[1,3,5] b, bool wrong) => (float[?,?,?] y)
        <float[3,1,2] w = {1, 2, 3, 4, 5, 6}> {
      picked = If (wrong) <
        then_branch = t () => (float[?,?,?] p) {
          p = MaxPool <kernel_shape = [2], pads = [1, 1]> (a) },
        else_branch = e () => (float[?,?,?] n) { n = Neg (b) }>
      y = Conv <group = 3> (picked, w)
    }"""
    joint = optimize(model, "joint(wrt=a,wrt=b)")
    feeds = make_inputs(joint) | {"wrong": np.array(False), "y.grad": np.ones((1, 3, 4), "f")}
    assert not check_gradients(joint, feeds)["a.grad"].any()
