"""What is masked, ignored or overwritten sends nothing into the gradients, not even NaN."""

from typing import Any

import numpy as np
import pytest

from support import Values, assert_close, check_gradients, op_counts, optimize, run

INF, NAN = np.inf, np.nan
BEFORE = ["", "decompose,", "simplify,"]


def model(inputs: str, body: str, constants: str = "", opset: int = 18) -> str:
    """Its loss is the sum of y."""
    return f"""<ir_version: 10, opset_import: ["" : {opset}]>
      g ({inputs}) => (float loss) <float zero = {{0}}, float two = {{2}} {constants}>
      {{ {body} loss = ReduceSum <keepdims = 0> (y) }}"""


def floats(**arrays: Any) -> Values:
    return {name: np.asarray(array, np.float32) for name, array in arrays.items()}


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize(
    "singular",
    [
        "v = Log (x)",
        "v = Sqrt (x)",
        "v = Div (w, x)",
        "v = Reciprocal (x)",
        "v = Pow (x, w)",
        "l = Log (x) v = Mul (x, l)",
        "l = Log (x) m = Mul (l, w) v = Sin (m)",
        "l = Log (x) t = Transpose (l) m = Mul (t, t) v = Transpose (m)",
        "q = Div (two, x) e = Exp (q) v = Mul (e, w)",
        "l = Log (x) m = Mul (l, w) big = Greater (w, zero) v = Where (big, m, l)",
        """v = If (yes) <then_branch = a () => (float[4] l) { l = Log (x) },
          else_branch = b () => (float[4] i) { i = Add (x, w) }>""",
    ],
)
def test_where_hides_a_singularity(singular: str, before: str) -> None:
    body = f"{singular} keep = Greater (x, least) y = Where (keep, v, w)"
    text = model("float[4] x, float[1] w", body, ", float least = {0.1}, bool yes = {1}")
    for after in ["", ",simplify"]:
        joint = optimize(text, f"{before}joint(wrt=x, wrt=w){after}")
        check_gradients(joint, floats(x=[0, -1, 1.5, 2], w=[0.5]))


@pytest.mark.parametrize(
    "body",
    [
        "l = Log (x) y = Gather (l, last)",
        "l = Log (x) y = Clip (l, low)",
        "l = Log (x) y = Max (l, low)",
        "r = Sqrt (x) k = Greater (x, two) m = Cast <to = 1> (k) y = Mul (r, m)",
        "r = Sqrt (x) y = Slice (r, last, far)",
    ],
)
def test_what_is_not_selected_may_lie_on_a_pole(body: str) -> None:
    constants = ", int64[1] last = {1}, int64[1] far = {9}, float low = {-100}"
    joint = optimize(model("float[2] x", body, constants), "joint(wrt=x)")
    assert run(joint, floats(x=[0, 4]))["x.grad"].tolist() == [0, 0.25]


def test_a_guard_keeps_second_derivatives_where_the_first_is_zero() -> None:
    body = "l = Log (x) p = Gather (l, last) y = Mul (p, p)"
    text = model("float[2] x", body, ", int64[1] last = {1}")
    twice = optimize(text, "joint(wrt=x),joint(loss=x.grad, wrt=x)")
    results = run(twice, floats(x=[0, 1]) | {twice.graph.input[-1].name: np.float32([1, 1])})
    assert results[twice.graph.output[-1].name].tolist() == [0, 2]


def test_a_nan_that_is_not_masked_shows() -> None:
    body = "r = Sqrt (x) y = Gather (r, last)"
    joint = optimize(model("float[2] x", body, ", int64[1] last = {1}"), "joint(wrt=x)")
    gradient = run(joint, floats(x=[-1, -1]))["x.grad"]
    assert gradient[0] == 0
    assert np.isnan(gradient[1])


@pytest.mark.parametrize("before", [*BEFORE, "decompose(ops=*Softmax),"])
@pytest.mark.parametrize(
    "rows",
    [
        "p = Softmax (s) dead = IsNaN (p) z = Where (dead, zero, p)",
        "p = Softmax (s) z = Where (seen, p, zero)",
        "p = LogSoftmax (s) z = Where (seen, p, zero)",
        "l = LogSoftmax (s) p = Exp (l) e = Mul (p, l) z = Where (seen, e, zero)",
        "p = ReduceLogSumExp (s, last) z = Where (live, p, zero)",
        "p = Softmax (s) o = MatMul (p, v) z = Where (live, o, zero)",
        "p = Softmax (s) n = LayerNormalization (p, w) z = Where (live, n, zero)",
    ],
)
def test_a_row_without_keys(rows: str, before: str) -> None:
    constants = """, float[2,3] bias = {-inf, -inf, -inf, 0, -inf, 0}, int64[1] last = {-1},
      bool[2,3] seen = {0, 0, 0, 1, 0, 1}, bool[2,1] live = {0, 1}"""
    body = f"m = MatMul (x, v) s = Add (m, bias) {rows} y = Mul (z, w)"
    joint = optimize(
        model("float[2,3] x, float[3,3] v, float[3] w", body, constants),
        f"{before}joint(wrt=x, wrt=v, wrt=w)",
    )
    rng = np.random.default_rng(0)
    check_gradients(joint, floats(x=rng.random((2, 3)), v=rng.random((3, 3)), w=[1, -2, 0.5]))


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize("mask", ["bool[2,3] m = {0, 0, 0, 1, 0, 1}", "float[2,3] m = {ROWS}"])
def test_attention_with_a_masked_row(mask: str, before: str) -> None:
    mask = mask.replace("ROWS", "-inf, -inf, -inf, 0, -inf, 0")
    inputs = "float[1,1,2,2] q, float[1,1,3,2] k, float[1,1,3,2] v"
    text = model(inputs, "a = Attention (q, k, v, m) y = Sin (a)", f", {mask}", opset=23)
    rng = np.random.default_rng(0)
    feeds = floats(q=rng.random((1, 1, 2, 2)), k=rng.random((1, 1, 3, 2)))
    feeds |= floats(v=rng.random((1, 1, 3, 2)))
    check_gradients(optimize(text, f"{before}joint(wrt=q, wrt=k, wrt=v)"), feeds)


def attention_layers(hiding: str, tail: str, layers: int) -> str:
    """`hiding` makes h# of the scores s#, and `tail` makes y of the last layer's o."""
    layer = f"""q# = MatMul (x#, w) k# = Transpose <perm = [0, 2, 1]> (x#) s# = MatMul (q#, k#)
      {hiding} p# = Softmax (h#) a# = MatMul (p#, x#) r# = Add (a#, x#)
      n# = LayerNormalization (r#, g) m# = MatMul (n#, w) x@ = Tanh (m#) """
    body = "".join(layer.replace("#", str(i)).replace("@", str(i + 1)) for i in range(layers))
    inputs = """float[2,3,3] x0, float[3,3] w, float[3] g, int64[2,3] t, bool[2,3,3] hide,
      float[2,3,3] bias, float[2,3,3] keep"""
    constants = ", float low = {-inf}, int64[1] last = {-1}"
    return model(inputs, f"{body} o = MatMul (x{layers}, w) {tail}", constants)


HIDINGS = [
    "h# = Where (hide, low, s#)",
    "b# = Where (hide, low, zero) h# = Add (s#, b#)",
    "h# = Add (s#, bias)",
    "b# = Log (keep) h# = Add (s#, b#)",
]
IGNORING = """c = Transpose <perm = [0, 2, 1]> (o)
  y = SoftmaxCrossEntropyLoss <ignore_index = -100> (c, t)"""


def assert_padding_has_no_effect(text: str, before: str, padded: Any) -> None:
    """The gradients are those that the model has if each padded place sees itself."""
    rng = np.random.default_rng(0)
    feeds = floats(x0=rng.random((2, 3, 3)), w=rng.normal(size=(3, 3)), g=[1, -2, 0.5])
    feeds["t"] = np.where(padded, -100, 1)

    def hiding(hide: Any) -> Values:
        return feeds | {"hide": hide} | floats(bias=np.where(hide, -INF, 0), keep=~hide)

    hide = np.triu(np.ones((3, 3), bool), 1) | np.array(padded, bool)[:, None]
    joint = optimize(text, f"{before}joint(wrt=x0, wrt=w, wrt=g)")
    sighted = hiding(hide & ~np.eye(3, dtype=bool))
    check_gradients(joint, sighted)
    for name, value in run(joint, hiding(hide)).items():
        assert np.isfinite(value).all(), name
        assert_close(value, run(joint, sighted)[name])


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize("hiding", HIDINGS)
@pytest.mark.parametrize("tail", [IGNORING, "y = Gather <axis = 1> (o, last)"])
def test_left_padding_under_a_causal_mask(hiding: str, tail: str, before: str) -> None:
    assert_padding_has_no_effect(attention_layers(hiding, tail, 1), before, [[1, 0, 0], [1, 1, 0]])


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize("hiding", HIDINGS)
def test_a_sample_that_is_all_padding(hiding: str, before: str) -> None:
    text = attention_layers(hiding, IGNORING, 3)
    assert_padding_has_no_effect(text, before, [[1, 1, 1], [0, 0, 0]])


def hidden_by_a_branch(nodes: str) -> str:
    """`nodes` make the mask u. No input that the caller must give decides on the branch."""
    hiding = f"""mask = If (masks) <then_branch = a () => (bool[2,3,3] u) {{ {nodes} }},
        else_branch = b () => (bool[2,3,3] v) {{ v = Less (ones, ones) }}>
      h# = Where (mask, low, s#)"""
    ones = ", ".join(["1"] * 18)
    defaults = f"bool masks = {{1}}, float[2,3,3] ones = {{{ones}}}"
    return attention_layers(hiding, IGNORING, 1).replace("] keep", f"] keep, {defaults}")


def test_padding_that_a_branch_captures() -> None:
    text = hidden_by_a_branch("u = Or (hide, hide)")
    assert_padding_has_no_effect(text, "", [[1, 0, 0], [1, 1, 0]])


def attention_in_a_loop(passing: str, hiding: str) -> str:
    """Two layers as two iterations. What `hiding` reads gets into the body as `passing` says."""
    name = next(word for word in ["hide", "bias", "keep"] if word in hiding)
    kind = "bool" if name == "hide" else "float"
    layer = f"""q = MatMul (x, w) k = Transpose <perm = [0, 2, 1]> (x) s = MatMul (q, k)
      {hiding.replace(name, "mask").replace("#", "")} p = Softmax (h) a = MatMul (p, x)
      r = Add (a, x) n = LayerNormalization (r, g) m = MatMul (n, w) next = Tanh (m)"""
    x, mask, after = "float[2,3,3] x", f"{kind}[2,3,3] mask", "float[2,3,3] next"
    both = f"one = Unsqueeze ({name}, first) both = Concat <axis = 0> (one, one)"
    loop = "body = b (int64 i, bool go, {}) => (bool on, {}) {{ on = Identity (go) {} }}"
    handed_on = f"{layer} same = Transpose <perm = [0, 1, 2]> (mask)"
    same = f"{kind}[2,3,3] same"
    carrying = loop.format(f"{x}, {mask}", f"{after}, {same}", handed_on)
    gathering = loop.format(x, after, f"mask = Gather (both, i) {layer}")
    nodes = {
        "scanned": f"""{both} z = Scan <num_scan_inputs = 1,
          body = b ({x}, {mask}) => ({after}) {{ {layer} }}> (x0, both)""",
        "state": f"""z, unused = Scan <num_scan_inputs = 1,
          body = b ({x}, {mask}, int64 i) => ({after}, {same}) {{ {handed_on} }}>
          (x0, {name}, steps)""",
        "carried": f'z, unused = Loop <{carrying}> (count, "", x0, {name})',
        "gathered": f'{both} z = Loop <{gathering}> (count, "", x0)',
    }[passing]
    text = attention_layers("", IGNORING, 0).replace("o = MatMul (x0", f"{nodes} o = MatMul (z")
    constants = "int64 count = {2}, int64[1] first = {0}, int64[2] steps = {0, 1}, float low"
    return text.replace("float low", constants)


@pytest.mark.parametrize("hiding", HIDINGS)
@pytest.mark.parametrize("passing", ["scanned", "state", "carried", "gathered"])
def test_padding_that_enters_a_loop(passing: str, hiding: str) -> None:
    assert_padding_has_no_effect(attention_in_a_loop(passing, hiding), "", [[1, 1, 1], [0, 0, 0]])


@pytest.mark.parametrize("passing", ["scanned", "state", "carried", "gathered"])
def test_a_loop_with_a_finite_mask_gets_no_guards(passing: str) -> None:
    text = attention_in_a_loop(passing, "b# = Where (hide, two, zero) h# = Sub (s#, b#)")
    assert b"IsNaN" not in optimize(text, "joint(wrt=g)").SerializeToString()


def test_a_pole_that_passes_along_a_chain_of_carried_values() -> None:
    links = range(8)
    inputs, outputs = (", ".join(f"float[2] {c}{i}" for i in links) for c in "ab")
    shifts = " ".join(f"b{i} = Identity (a{i - 1})" for i in links[1:])
    body = f"""{", ".join(f"r{i}" for i in links)} = Loop <body = b (int64 i, bool go, {inputs})
        => (bool on, {outputs}) {{ on = Identity (go) b0 = Log (x) {shifts} }}>
        (count, "", {", ".join("ones" for _ in links)})
      v = Mul (r7, w) keep = Greater (x, zero) y = Where (keep, v, zero)"""
    text = model("float[2] x, float[2] w", body, ", int64 count = {8}, float[2] ones = {1, 1}")
    results = run(optimize(text, "joint(wrt=w)"), floats(x=[0, 4], w=[1, 1]))
    assert_close(results["w.grad"], np.float32([0, np.log(4)]))


def test_a_branch_that_reads_only_the_size_of_an_input_gets_no_guards() -> None:
    text = hidden_by_a_branch("size = Size (hide) f = Cast <to = 1> (size) u = Less (f, ones)")
    assert not op_counts(optimize(text, "joint(wrt=g)"))["IsNaN"]


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize(
    "hiding",
    [
        "z# = Shape (s#) f# = Expand (low, z#) b# = Trilu (f#, last) h# = Add (s#, b#)",
        "b# = Where (hide, two, zero) h# = Sub (s#, b#)",
    ],
    ids=["mask of sizes alone", "finite mask"],
)
def test_attention_that_cannot_lose_its_keys_gets_no_guards(hiding: str, before: str) -> None:
    joint = optimize(attention_layers(hiding, IGNORING, 2), f"{before}joint(wrt=g)")
    assert not op_counts(joint)["IsNaN"]


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize(
    ("body", "slopes"),
    [
        ("s = Mul (x, x) m = ReduceSum (s, last) y = Sqrt (m)", [0.6, -0.8]),
        ("m = ReduceSumSquare (x, last) y = Sqrt (m)", [0.6, -0.8]),
        ("s = Mul (x, x) m = ReduceMean (s, last) v = Mul (m, two) y = Sqrt (v)", [0.6, -0.8]),
        ("s = Pow (x, two) m = ReduceSum (s, last) y = Pow (m, half)", [0.6, -0.8]),
        (
            "a = Abs (x) s = Pow (a, three) m = ReduceSum (s, last) y = Pow (m, half)",
            [13.5 / 91**0.5, -24 / 91**0.5],
        ),
        ("s = Mul (x, x) c = Max (s, zero) y = Sqrt (c)", [1, -1]),
        ("s = Mul (x, x) c = Clip (s, zero) y = Sqrt (c)", [1, -1]),
    ],
)
def test_a_norm_that_is_written_out_is_flat_at_zero(body: str, slopes: Any, before: str) -> None:
    constants = ", int64[1] last = {-1}, float half = {0.5}, float three = {3}"
    text = model("float[3,2] x", body, constants)
    joint = optimize(text, f"{before}joint(wrt=x)")
    gradient = run(joint, floats(x=[[0, 0], [3, -4], [NAN, NAN]]))["x.grad"]
    assert_close(gradient[:2], np.float32([[0, 0], slopes]))
    assert np.isnan(gradient[2]).all()


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize("row", [[-INF, -INF], [INF, 0], [NAN, 1]])
@pytest.mark.parametrize(
    "loss",
    [
        "y = SoftmaxCrossEntropyLoss <ignore_index = -100> (s, t)",
        "l = LogSoftmax (s) y = NegativeLogLikelihoodLoss <ignore_index = -100> (l, t)",
    ],
)
def test_an_ignored_target_may_have_any_logits(loss: str, row: list[float], before: str) -> None:
    text = model("float[2,2] x, float[2] w", f"s = Mul (x, w) {loss}", ", int64[2] t = {-100, 1}")
    results = run(optimize(text, f"{before}joint(wrt=x, wrt=w)"), floats(x=[row, [1, 1]], w=[1, 1]))
    assert_close(results["x.grad"], np.float32([[0, 0], [0.5, -0.5]]))
    assert_close(results["w.grad"], np.float32([0.5, -0.5]))


@pytest.mark.parametrize(
    "body",
    [
        "p = MatMul (x, w) d = Sub (p, t) e = Mul (d, d) gap = IsNaN (t) y = Where (gap, zero, e)",
        "p = Gemm (x, w) d = Sub (p, t) e = Pow (d, two) gap = IsNaN (t) y = Where (gap, zero, e)",
    ],
)
def test_a_missing_sample_is_left_out(body: str) -> None:
    joint = optimize(model("float[2,2] x, float[2,1] t, float[2,1] w", body), "joint(wrt=w)")
    feeds = floats(x=[[NAN, INF], [1, 2]], t=[[NAN], [1]], w=[[1], [1]])
    assert run(joint, feeds)["w.grad"].tolist() == [[4], [8]]


@pytest.mark.parametrize("unused", ["z = Sqrt (x)", "l = Log (x) m = MatMul (l, w) z = Sin (m)"])
def test_an_unused_output_is_seeded_with_zeros(unused: str) -> None:
    text = f"""<ir_version: 10, opset_import: ["" : 18]>
      g (float[1,1] x, float[1,1] w) => (float[1,1] y, float[1,1] z)
      {{ y = Add (x, w) {unused} }}"""
    feeds = floats(x=[[0]], w=[[2]], **{"y.grad": [[3]], "z.grad": [[0]]})
    results = run(optimize(text, "joint(seed=z, wrt=x, wrt=w)"), feeds)
    assert results["x.grad"].item() == results["w.grad"].item() == 3


def test_an_ordinary_network_gets_no_guards() -> None:
    body = """h = MatMul (x, w) n = LayerNormalization (h, g) a = LeakyRelu (n) s = MatMul (a, w)
      p = Softmax (s) r = Relu (p) o = MatMul (r, w)
      y = SoftmaxCrossEntropyLoss <ignore_index = -100> (o, t)"""
    text = model("float[N,2] x, int64[N] t, float[2,2] w, float[2] g", body)
    for before in BEFORE:
        assert not op_counts(optimize(text, f"{before}joint(wrt=w, wrt=g)"))["IsNaN"]


def gradient_under(body: str, x: str, seed: Any, opset: int) -> Any:
    text = f"""<ir_version: 8, opset_import: ["" : {opset}]>
      g (float[{x}] x) => (float[{",".join("?" * np.ndim(seed))}] y) {{ {body} }}"""
    feeds = floats(x=np.zeros([int(size) for size in x.split(",")]), **{"y.grad": seed})
    return run(optimize(text, "joint(wrt=x)"), feeds)["x.grad"].ravel()


@pytest.mark.parametrize("flaw", [INF, NAN])
def test_an_infinite_gradient_stays_in_its_row_of_a_table(flaw: float) -> None:
    body = "i = Constant <value = int64[4] {2, 0, 1, 2}> () y = Gather (x, i)"
    gradient = gradient_under(body, "3", [1, flaw, 2, 4], 13)
    assert not np.isfinite(gradient[0])
    assert gradient[1:].tolist() == [2, 5]


@pytest.mark.parametrize("length", [8, 3000])
def test_an_infinite_gradient_reaches_only_the_pixels_that_were_read(length: int) -> None:
    body = 's = Constant <value = float[4] {1, 1, 1, 2}> () y = Resize <mode = "linear"> (x, "", s)'
    seed = np.ones((1, 1, 1, 2 * length))
    seed[..., 4] = INF
    gradient = gradient_under(body, f"1,1,1,{length}", seed, 18)
    assert np.flatnonzero(~np.isfinite(gradient)).tolist() == [1, 2]
    assert_close(gradient[3:], np.full(length - 3, 2, np.float32))


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_a_place_that_is_unpooled_twice_counts_once(stride: int) -> None:
    window = f"<kernel_shape = [3], strides = [{stride}]>"
    body = f"p, i = MaxPool {window} (x) u = MaxUnpool {window} (p, i) y = Sin (u)"
    joint = optimize(model("float[N,1,9] x", body), "joint(wrt=x)")
    check_gradients(joint, floats(x=[[[0.1, -0.4, 2, 0.5, -1, 0.2, 1.2, 0.7, 0.9]]] * 2))
    assert (op_counts(joint)["Where"] == 0) == (stride == 3)


@pytest.mark.parametrize(
    ("scatter", "opset", "indices", "updates"),
    [
        ("ScatterElements <axis = 1>", 18, [[0, -3, 2], [1, 1, 1]], (2, 3)),
        ("Scatter <axis = 1>", 10, [[0, 0, 2], [1, 1, 1]], (2, 3)),
        ("ScatterND", 18, [[1], [0], [-1]], (3, 3)),
        ("ScatterND", 11, [[[1, 2], [0, 0]], [[1, 2], [1, 1]]], (2, 2)),
    ],
)
def test_an_overwritten_update_has_no_gradient(
    scatter: str, opset: int, indices: Any, updates: tuple[int, ...]
) -> None:
    inputs = f"float[2,3] x, int64{list(np.shape(indices))} i, float{list(updates)} u"
    text = model(inputs, f"s = {scatter} (x, i, u) y = Sin (s)", opset=opset)
    rng = np.random.default_rng(0)
    feeds = floats(x=rng.random((2, 3)), u=rng.random(updates)) | {"i": np.array(indices)}
    check_gradients(optimize(text, "joint(wrt=x, wrt=u)"), feeds)
