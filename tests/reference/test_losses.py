"""A loss fails on a target that does not fit, and does not apply an activation twice."""

import numpy as np
import onnxruntime as ort
import pytest

from support import check_gradients, onnxopt, optimize, refusal, run

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((4, 3)).astype(np.float32)
LEVELS = [ort.GraphOptimizationLevel.ORT_DISABLE_ALL, ort.GraphOptimizationLevel.ORT_ENABLE_ALL]
AFTER = ["", ",simplify", ",joint,simplify", ",decompose,joint,optimizer(kind=adam),simplify"]


def model(body, x="N,3", y=None, weights="", opset=18):
    return f"""<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>
        g (float[{x}] x) => (float[{y or x}] y) <float[1] w = {{2}} {weights and ","} {weights}> {{
            z = Mul (x, w) {body}
        }}"""


def sessions(text, pipeline):
    data = optimize(text, pipeline).SerializeToString()
    for level in LEVELS:
        options = ort.SessionOptions()
        options.graph_optimization_level, options.log_severity_level = level, 4
        yield ort.InferenceSession(data, options, ["CPUExecutionProvider"])


def assert_fails(session, x, target, words=None):
    with pytest.raises(Exception, match=words or "ONNXRuntimeError"):
        session.run(None, {"x": x, "target": target})


def log_softmax(z, axis=-1):
    z = z.astype(np.float64) - z.max(axis, keepdims=True)
    return z - np.log(np.exp(z).sum(axis, keepdims=True))


@pytest.mark.parametrize("after", AFTER)
@pytest.mark.parametrize("x", ["N,3", "4,3", "N,C", "?,3"])
def test_labels_that_do_not_fit_fail_the_run(x, after):
    for session in sessions(model("y = Identity (z)", x), f"loss(kind=cross-entropy){after}"):
        (loss,) = session.run(["loss"], {"x": X, "target": np.array([0, 2, -100, 1])})
        assert loss == pytest.approx(-log_softmax(2 * X)[[0, 1, 3], [0, 2, 1]].mean(), rel=1e-5)
        for label in (-1, -3, -101, 3, 2**32, -(2**63)):
            assert_fails(session, X, np.array([0, label, 1, 1]), "each label must be a class")
        for count in (0, 1, 3, 5):
            assert_fails(session, X, np.zeros(count, np.int64))
        assert_fails(session, X[:1], np.zeros(4, np.int64))
        assert_fails(session, X[:0], np.zeros(1, np.int64))


@pytest.mark.parametrize("after", AFTER)
def test_labels_must_fit_on_every_axis(after):
    x = RANDOM.standard_normal((2, 3, 4)).astype(np.float32)
    pipeline = f"loss(kind=cross-entropy, axis=1, ignore-index=-1){after}"
    for session in sessions(model("y = Identity (z)", "N,3,T"), pipeline):
        assert np.isfinite(session.run(["loss"], {"x": x, "target": np.eye(2, 4, dtype=int) - 1}))
        assert_fails(session, x, np.full((2, 4), -100), "each label")
        for shape in [(2, 3), (1, 4), (4, 2)]:
            assert_fails(session, x, np.zeros(shape, np.int64), "must have the shape")


@pytest.mark.parametrize("after", AFTER)
@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("kind", ["mse", "l1", "bce", "cross-entropy, soft=true"])
def test_a_float_target_is_never_broadcast(kind, opset, after):
    for session in sessions(model("y = Neg (z)", "N,C", opset=opset), f"loss(kind={kind}){after}"):
        assert np.isfinite(session.run(["loss"], {"x": X, "target": X}))
        for x, target in [(X, X[:1]), (X[:1], X), (X, X[:, :1]), (X, X.T), (X[:0], X[:1])]:
            assert_fails(session, x, target, "must have the shape")


def test_the_gradients_alone_are_guarded_too():
    pipeline = "loss(kind=cross-entropy),joint,extract(output=w.grad),simplify"
    for session in sessions(model("y = Identity (z)"), pipeline):
        assert_fails(session, X, np.array([0, -1, 1, 1]), "each label")
        assert_fails(session, X, np.array([0, 1]))


FUNCTION = """
    <domain: "local", opset_import: ["" : 18]>
    Head <axis> (a) => (b) { p = Softmax <axis: int = @axis> (a) b = Identity (p) }"""
AXIS = "int64[1] one = {1}"
MORE = "int64[2] more = {2, 3}"
# Each has the logits z, of shape [N,3].
SOFTMAXES = {
    "plain": model("y = Softmax (z)"),
    "log": model("y = LogSoftmax (z)"),
    "log of it": model("p = Softmax (z) y = Log (p)"),
    "exp of log": model("p = LogSoftmax (z) y = Exp (p)"),
    "cast": model("p = Softmax (z) h = Cast <to = 10> (p) y = Cast <to = 1> (h)"),
    "transposed": model("t = Transpose (z) p = Softmax <axis = 0> (t) y = Transpose (p)"),
    "old": model(
        "u = Unsqueeze <axes = [2, 3]> (z) p = Softmax (u) y = Squeeze <axes = [2, 3]> (p)",
        opset=11,
    ),
    "flattened": model(
        "u = Unsqueeze (z, more) p = Softmax <axis = 1> (u) y = Flatten (p)", weights=MORE
    ),
    "last position": model(
        "u = Unsqueeze (z, one) p = Softmax (u) y = Gather <axis = 1> (p, last)",
        weights=f"{AXIS}, int64 last = {{-1}}",
    ),
    "quantized": model(
        "p = Softmax (z) q = QuantizeLinear (p, s) y = DequantizeLinear (q, s)",
        weights="float s = {0.004}",
    ),
    "function": model("y = local.Head <axis = 1> (z)") + FUNCTION,
}


def loss_and_gradient(text, pipeline, x, target):
    results = run(optimize(text, f"{pipeline},joint(wrt=x)"), {"x": x, "target": target})
    return results["loss"], results["x.grad"]


@pytest.mark.parametrize("before", ["none", "decompose(ops=Softmax, ops=LogSoftmax)"])
@pytest.mark.parametrize("name", SOFTMAXES)
def test_cross_entropy_takes_the_logits_behind_a_softmax(name, before):
    x, labels = X * np.float32([[1], [1], [1], [90]]), np.array([0, 2, 1, X[3].argmin()])
    loss, gradient = loss_and_gradient(
        SOFTMAXES[name], f"{before},loss(kind=cross-entropy)", x, labels
    )
    logs = log_softmax(2 * x)
    assert loss == pytest.approx(-logs[range(4), labels].mean(), rel=1e-5)
    np.testing.assert_allclose(gradient, (np.exp(logs) - np.eye(3)[labels]) / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "y", "pick"),
    [
        ("y = Sigmoid (z)", "N,3", lambda z: z),
        ("p = Sigmoid (z) y = Reshape (p, flat)", "M", np.ravel),
        ("p = Sigmoid (z) y = Gather <axis = 1> (p, one)", "N,1", lambda z: z[:, 1:2]),
        ("n = Neg (z) e = Exp (n) s = Add (unit, e) y = Div (unit, s)", "N,3", lambda z: z),
    ],
)
def test_bce_takes_the_logits_behind_a_sigmoid(body, y, pick):
    text = model(body, y=y, weights=f"{AXIS}, int64[1] flat = {{-1}}, float unit = {{1}}")
    z, target = pick(40 * X).astype(np.float64), pick(np.abs(X) / 3)
    loss = run(optimize(text, "loss(kind=bce)"), {"x": 20 * X, "target": target})["loss"]
    assert loss == pytest.approx(np.mean(np.logaddexp(0, z) - z * target), rel=1e-5)


def test_the_summary_says_so():
    said = onnxopt("-p", "loss(kind=bce)", "-", stdin=model("y = Sigmoid (z)")).stderr
    assert '"y" comes from a Sigmoid, so bce takes the logits' in said


HALF = "float half = {0.5}"
ENSEMBLE = model("p = Softmax (z) q = Softmax (x) s = Add (p, q) y = Mul (s, half)", weights=HALF)
BRANCHES = """y = If (c) <then_branch = t () => (float[N,3] p) { p = Sigmoid (z) },
                          else_branch = e () => (float[N,3] q) { q = Sigmoid (x) }>"""


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (model("y = Softmax <axis = 0> (z)"), "cross-entropy", "another axis"),
        (model("y = LogSoftmax <axis = 1> (z)", "N,3,3"), "cross-entropy", "another axis"),
        (model("y = Softmax (z)", "N,3,3", opset=11), "cross-entropy", "another axis"),
        (model("p = Softmax (z) y = Transpose (p)", "3,3"), "cross-entropy", "another axis"),
        (
            model("p = Softmax (z) y = Flatten (p)", "N,2,3", "N,6"),
            "cross-entropy",
            "by way of Flatten",
        ),
        (model("y = Sigmoid (z)"), "cross-entropy", "comes from a Sigmoid"),
        (model("y = Softmax (z)"), "bce", "comes from a Softmax"),
        (model("p = Sigmoid (z) y = Clip (p, half)", weights=HALF), "bce", "by way of Clip"),
        (model(BRANCHES, weights="bool c = {1}"), "bce", "by way of If"),
        (ENSEMBLE, "cross-entropy", "from=probabilities"),
    ],
)
def test_probabilities_without_such_logits_are_refused(text, kind, words):
    assert words in refusal(text, f"loss(kind={kind})")


def mixed(body, activation):
    """`p` holds three experts' probabilities, and `gate` their weights."""
    return model(
        f"""u = Unsqueeze (z, one) v = Unsqueeze (x, two) all = Mul (u, v) p = {activation} (all)
            g = Softmax (x) gate = Unsqueeze (g, two) row = Unsqueeze (g, one)
            q = {activation} (z) big = Greater (x, half) mask = Cast <to = 1> (big) {body}""",
        weights=f"""{AXIS}, {HALF}, int64[1] two = {{2}}, int64[1] three = {{3}},
            float unit = {{1}},
            float[3] parts = {{0.2, 0.3, 0.5}}, float[3,1] column = {{0.2, 0.3, 0.9}},
            float[3,3] groups = {{1, 0, 0, 1, 0, 0, 0, 1, 0}}, float[3] bias = {{0, 0, 0}},
            float[3,3] dense = {{1, -2, 3, 0, 1, 2, -1, 0, 1}},
            float[3,3] small = {{0.1, 0.2, 0.3, 0.1, 0.2, 0.1, 0, 0.3, 0.2}}""",
    )


SUMMED = "y = ReduceSum <keepdims = 0> (m, one)"
MIXTURES = {
    "sum": f"m = Identity (p) {SUMMED}",
    "gated sum": f"m = Mul (gate, p) {SUMMED}",
    "fixed weights": f"m = Mul (p, column) {SUMMED}",
    "product": "m = MatMul (row, p) y = Squeeze (m, one)",
    "fixed product": "y = MatMul (parts, p)",
    "grouped classes": "y = Gemm (q, groups)",
    "einsum": 'y = Einsum <equation = "ne,nec->nc"> (g, p)',
    "mask": "y = Mul (q, mask)",
    "inverted mask": "k = Sub (unit, mask) y = Mul (k, q)",
    "masked mean": f"""k = Unsqueeze (mask, two) m = Mul (p, k) {SUMMED.replace("y =", "s =")}
        n = ReduceSum (mask, one) c = Clip (n, half) y = Div (s, c)""",
    "normalised": "s = ReduceSum (q, one) y = Div (q, s)",
    "normalised with a margin": "s = ReduceSum (q, one) t = Add (s, half) y = Div (q, t)",
    "by a reciprocal": "s = ReduceSum (q, one) r = Reciprocal (s) y = Mul (q, r)",
    "norm": "y = LpNormalization <p = 1> (q)",
    "noisy or": "n = Sub (unit, p) a = ReduceProd <keepdims = 0> (n, one) y = Sub (unit, a)",
    "best experts": """t, i = TopK (g, three) s = Shape (g) e = ConstantOfShape (s)
        k = ScatterElements <axis = 1> (e, i, t) y = Einsum <equation = "ne,nec->nc"> (k, p)""",
    "scan": """y = Scan <num_scan_inputs = 1,
        body = b (float[3] a) => (float[3] o) { o = Sigmoid (a) }> (z)""",
    "many experts": "s0 = Identity (q) "
    + " ".join(
        f"a{i} = Mul (q, g) b{i} = Mul (a{i}, half) s{i + 1} = Add (s{i}, b{i})" for i in range(200)
    )
    + " y = Identity (s200)",
}
LOGITS = {
    "attention": "m = MatMul (row, all) y = Squeeze (m, one)",
    "attention and a layer": "m = MatMul (row, p) s = Squeeze (m, one) y = MatMul (s, dense)",
    "mixed logits": f"m = Mul (gate, all) {SUMMED}",
    "mixed logits by einsum": 'y = Einsum <equation = "ne,nec->nc"> (g, all)',
    "layer": "y = Gemm (q, dense, bias)",
    "layer of small weights": "m = MatMul (q, small) y = Add (m, bias)",
    "summed SiLU": f"m = Mul (p, all) {SUMMED}",
    "gated unit": "t = Tanh (x) y = Mul (q, t)",
    "gated input": "y = Mul (q, x)",
    "masked logits": "y = Mul (z, mask)",
    "temperature": "y = Div (q, half)",
}
KINDS = [("Sigmoid", "bce"), ("Softmax", "cross-entropy, soft=true")]


@pytest.mark.parametrize(("activation", "kind"), KINDS)
@pytest.mark.parametrize("name", MIXTURES)
def test_mixed_probabilities_are_refused(name, activation, kind):
    assert "from=probabilities" in refusal(mixed(MIXTURES[name], activation), f"loss(kind={kind})")


@pytest.mark.parametrize(
    "mask", ["bool[N,3] m", "int64[N,3] m", "float[N,3] mask", "float[N,3] valid", "float16[3] m"]
)
def test_a_mask_may_be_an_input(mask):
    text = model(f"p = Sigmoid (z) k = Cast <to = 1> ({mask.split()[1]}) y = Mul (p, k)")
    assert "by way of Mul" in refusal(text.replace("] x)", f"] x, {mask})"), "loss(kind=bce)")


def with_input(body, declaration):
    text = model(f"p = Sigmoid (z) {body}", weights=f"{AXIS}, {HALF}, int64[1] two = {{2}}")
    return text.replace("] x)", f"] x, {declaration})")


@pytest.mark.parametrize("first", ["", "strip-weights,"])
@pytest.mark.parametrize(
    ("body", "declaration"),
    [
        ("y = Mul (k, p)", "float[N,3] k"),
        ("u = Unsqueeze (k, one) n = Sub (half, u) y = Mul (p, n)", "float[N] k"),
        ("y = MatMul (k, p)", "float[N,N] k"),
        ("c = Slice (x, one, two, one) y = Mul (p, c)", "float k"),
        (
            """y = Scan <num_scan_inputs = 2,
            body = b (float[3] a, float[3] m) => (float[3] o) { o = Mul (a, m) }> (p, k)""",
            "float[N,3] k",
        ),
    ],
)
def test_a_float_input_of_any_name_may_weight_probabilities(body, declaration, first):
    assert "from=probabilities" in refusal(with_input(body, declaration), f"{first}loss(kind=bce)")


def test_masked_probabilities_have_pytorchs_loss_once_they_are_declared():
    step = optimize(
        with_input("y = Mul (p, k)", "float[N,3] k"), "loss(kind=bce,from=probabilities)"
    )
    valid = np.float32(X > 0)
    p, target = valid / (1 + np.exp(-2 * X)), valid * np.abs(X) / 3
    each = -target * np.log(np.maximum(p, 1e-30)) - (1 - target) * np.log(1 - p)
    loss = run(step, {"x": X, "k": valid, "target": target})["loss"]
    assert loss == pytest.approx(each.mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("body", "shape"), [("y = Mul (z, k)", (4, 3)), ("y = MatMul (p, k)", (3, 3))]
)
def test_masked_logits_and_a_layer_whose_matrix_is_an_input_stay_logits(body, shape):
    step = optimize(with_input(body, f"float[{shape[0]},3] k"), "loss(kind=bce)")
    target = np.abs(X) / 3
    results = run(step, {"x": X, "k": X[: shape[0]], "target": target})
    y = results["y"].astype(np.float64)
    assert results["loss"] == pytest.approx(np.mean(np.logaddexp(0, y) - y * target), rel=1e-5)


@pytest.mark.parametrize("activation", ["Sigmoid", "Softmax"])
@pytest.mark.parametrize("name", LOGITS)
def test_values_that_probabilities_weight_are_logits(name, activation):
    step, target = optimize(mixed(LOGITS[name], activation), "loss(kind=bce)"), np.abs(X) / 3
    results = run(step, {"x": X, "target": target})
    y = results["y"].astype(np.float64)
    assert results["loss"] == pytest.approx(np.mean(np.logaddexp(0, y) - y * target), rel=1e-5)


def test_the_user_may_say_what_the_output_holds():
    p = (np.exp(log_softmax(2 * X)) + np.exp(log_softmax(X))) / 2
    labels, soft = np.array([0, 2, 1, 1]), np.abs(X) / 3
    for options, target, expected in [
        ("cross-entropy, from=probabilities", labels, -np.log(p)[range(4), labels]),
        ("cross-entropy, from=logits", labels, -log_softmax(p)[range(4), labels]),
        ("bce, from=probabilities", soft, -soft * np.log(p) - (1 - soft) * np.log(1 - p)),
    ]:
        loss = run(optimize(ENSEMBLE, f"loss(kind={options})"), {"x": X, "target": target})["loss"]
        assert loss == pytest.approx(expected.mean(), rel=1e-5)


@pytest.mark.parametrize(
    "body", ["p = Sigmoid (z) y = Mul (p, z)", "p = Sigmoid (z) y = Mul (p, k)"]
)
def test_an_activation_inside_the_logits_stays(body):
    text, target = model(body, weights="float k = {30}"), np.abs(X) / 3
    results = run(optimize(text, "loss(kind=bce)"), {"x": X, "target": target})
    y = results["y"].astype(np.float64)
    assert results["loss"] == pytest.approx(np.mean(np.logaddexp(0, y) - y * target), rel=1e-5)


def decoder(outputs, body):
    return f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[B,S,3] x) => ({outputs})
        <float[3,3] w = {{1, 0, 2, 0, 1, 1, 3, 1, 0}}, int64[1] one = {{1}}, int64 last = {{-1}}>
        {{ z = MatMul (x, w) {body} }}"""


TOKENS = np.array([[1, 2, -100], [0, 0, 1]])
STATES = RANDOM.standard_normal((2, 3, 3)).astype(np.float32)


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("float[B,1,S,3] present, float[B,S,3] y", "present = Unsqueeze (x, one) y = Neg (z)"),
        ("float[B,S,3] state, float[B,S,3] logits", "state = Neg (x) logits = Neg (z)"),
    ],
)
@pytest.mark.parametrize("after", AFTER)
def test_next_token_finds_the_logits_and_checks_its_labels(outputs, body, after):
    text = decoder(outputs, body)
    logs = log_softmax(list(run(text, {"x": STATES}).values())[1])
    for session in sessions(text, f"loss(kind=next-token){after}"):
        (loss,) = session.run(["loss"], {"x": STATES, "target": TOKENS})
        assert loss == pytest.approx(-logs[[0, 1, 1], [0, 0, 1], [2, 0, 1]].mean(), rel=1e-5)
        assert_fails(session, STATES, np.abs(TOKENS), "each label must be a class")
        assert_fails(session, STATES, TOKENS[:, 1:], "must have the shape")
        assert_fails(session, STATES, TOKENS[:1], "must have the shape")
    (target,) = (
        i for i in optimize(text, f"loss(kind=next-token){after}").graph.input if i.name == "target"
    )
    assert {entry.key: entry.value for entry in target.metadata_props} == {
        "onnxopt.labels": "next-token",
        "onnxopt.classes": "3",
        "onnxopt.ignore_index": "-100",
    }


@pytest.mark.parametrize(
    ("outputs", "body"),
    [
        ("float[B,3] logits", "logits = Gather <axis = 1> (z, last)"),
        ("float[B,1,3] logits", "g = Gather <axis = 1> (z, last) logits = Unsqueeze (g, one)"),
    ],
)
def test_next_token_refuses_the_last_position_alone(outputs, body):
    assert "prune_lm_head" in refusal(decoder(outputs, body), "loss(kind=next-token)")


@pytest.mark.parametrize(
    "options", ["next-token, smoothing=1.5", "next-token, soft=true", "mse, smoothing=0.1"]
)
def test_options_of_cross_entropy_that_do_not_fit(options):
    text = decoder("float[B,S,3] y", "y = Neg (z)")
    assert options.split(", ")[1].split("=")[0] in refusal(text, f"loss(kind={options})", status=2)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_backward_pass_makes_no_tensor_of_zeros_like_the_logits(smoothing):
    text = decoder("float[B,S,3] y", "y = Neg (z)")
    joint = optimize(
        text, f"loss(kind=next-token, smoothing={smoothing}),joint(wrt=x),infer-shapes"
    )
    last_size = {
        info.name: info.type.tensor_type.shape.dim[-1].dim_value
        for info in joint.graph.value_info
        if len(info.type.tensor_type.shape.dim) == 3
    }
    large = [node.op_type for node in joint.graph.node if last_size.get(node.output[0]) == 3]
    backward = large[large.index("LogSoftmax") + 1 : large.index("ScatterElements")]
    assert backward == ["Exp", "Mul", "Sub"][: 3 if smoothing else 2]


def test_picking_from_fewer_rows_than_log_softmax_has():
    text = """<ir_version: 8, opset_import: ["" : 18]>
        g (float[N,3] x, int64[1,K] rows) => (float[1,K] y) {
            logs = LogSoftmax <axis = 0> (x) y = GatherElements <axis = 0> (logs, rows) }"""
    feeds = {"x": X, "rows": np.array([[3, -2]]), "y.grad": np.float32([[2, -3]])}
    check_gradients(optimize(text, "joint(wrt=x)"), feeds)
