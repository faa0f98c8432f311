"""Gradients that differentiators have been known to get wrong."""

import numpy as np
import pytest

from support import (
    as_model,
    assert_close,
    check_gradients,
    make_inputs,
    onnxopt,
    op_counts,
    optimize,
    run,
    runner,
    shared_files,
)


def model(opset, inputs, body, output="float loss"):
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    return f"{header} g ({inputs}) => ({output}) {{\n{body}\n}}"


def slope(opset, body, x, dtype="float", before=""):
    """The gradient of the sum of y, which `body` computes from x."""
    x = np.asarray(x, {"float": np.float32, "float16": np.float16}[dtype])
    text = model(
        opset,
        f"{dtype}{list(x.shape)} x",
        f"{body}\nloss = ReduceSum <keepdims = 0> (y)",
        f"{dtype} loss",
    )
    return run(optimize(text, f"{before}joint(wrt=x)"), {"x": x})["x.grad"]


@pytest.mark.parametrize("pipeline", ["joint", "decompose,joint"])
@pytest.mark.parametrize("path", shared_files("traps/gradient/*.onnxtxt"), ids=lambda p: p.stem)
def test_outside_case(path, pipeline):
    joint = optimize(path, pipeline)
    assert joint.opset_import == as_model(path).opset_import
    for seed, size in enumerate([3, 1, 2]):
        check_gradients(joint, make_inputs(joint, size, seed=seed))


@pytest.mark.parametrize("to", [6, 7, 9])
def test_no_gradient_passes_through_integers(to):
    body = f"i = Cast <to = {to}> (x)\nwhole = Cast <to = 1> (i)\ny = Add (x, whole)"
    assert slope(18, body, [1.5, -2.5]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("op", "expected"), [("Add", 2), ("Sub", 0), ("Mul", 6), ("Div", 0), ("Max", 1), ("Mean", 1)]
)
def test_one_value_as_both_operands(op, expected):
    assert slope(18, f"y = {op} (x, x)", [3]).tolist() == [expected]


# Each makes m zero where x is negative.
MASKS = [
    "m = Relu (x)",
    "m = ThresholdedRelu (x)",
    "m = Max (x, zero)",
    "m = Clip (x, zero)",
    "m = HardSigmoid (x)",
    "m = HardSwish (x)",
    "keep = Greater (x, zero)\nm = Where (keep, x, zero)",
    "both = Concat <axis = 0> (x, zeros)\nm = ReduceMax <axes = [0]> (both)",
]


@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_stops_an_infinite_gradient(mask):
    constants = "zero = Constant <value = float {0}> ()\nzeros = Constant <value = float[1] {0}> ()"
    assert slope(17, f"{constants}\n{mask}\ny = Sqrt (m)", [-4]).tolist() == [0]


@pytest.mark.parametrize("before", ["", "decompose,"])
@pytest.mark.parametrize("dtype", ["float", "float16"])
@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Sigmoid", [0, 0]),
        ("Tanh", [0, 0]),
        ("Softplus", [0, 1]),
        ("Elu", [0, 1]),
        ("Mish", [0, 1]),
        ("Gelu", [0, 1]),
        ('Gelu <approximate = "tanh">', [0, 1]),
        ("ReduceLogSumExp", [0, 1]),
    ],
)
def test_large_inputs(node, expected, dtype, before):
    gradient = slope(20, f"y = {node} (x)", [-2e4, 2e4], dtype, before)
    assert_close(gradient, np.array(expected, gradient.dtype))


@pytest.mark.parametrize("before", ["", "decompose,"])
def test_a_row_of_minus_infinity_gets_zeros(before):
    body = "y = ReduceLogSumExp <axes = [1]> (x)"
    gradient = slope(17, body, [[-np.inf, -np.inf], [-np.inf, 1]], before=before)
    assert gradient.tolist() == [[0, 0], [0, 1]]


def test_a_mean_of_more_elements_than_float16_can_count():
    gradient = slope(17, "y = ReduceMean (x)", np.zeros([2, 2**16]), "float16")
    assert np.all(gradient == 2.0**-17)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("lookup", ["Gather (table, tokens)", "GatherND (table, column)"])
def test_repeated_tokens_add_up_on_all_threads(opset, lookup):
    inputs = "float[50,768] table, int64[N] tokens, int64[N,1] column"
    joint = optimize(model(opset, inputs, f"y = {lookup}", "float[N,768] y"), "joint(wrt=table)")
    assert joint.opset_import[0].version == opset
    assert all(not n.attribute for n in joint.graph.node if n.op_type == "ScatterND")
    rng = np.random.default_rng(0)
    tokens, seed = rng.integers(-4, 4, 1024), rng.integers(-8, 8, [1024, 768]).astype(np.float32)
    expected = np.zeros([50, 768], np.float32)
    np.add.at(expected, tokens, seed)
    feeds = {"table": expected, "tokens": tokens, "column": tokens[:, None], "y.grad": seed}
    compute = runner(joint, threads=0)
    for _ in range(20):
        np.testing.assert_array_equal(compute(feeds)["table.grad"], expected)


@pytest.mark.parametrize("opset", [11, 18])
def test_an_empty_batch_gives_zeros(opset):
    body = "e = Gather (table, tokens)\nh = MatMul (e, w)\nloss = ReduceSum <keepdims = 0> (h)"
    text = model(opset, "float[5,3] table, float[3,2] w, int64[N,2] tokens", body)
    results = run(optimize(text, "joint(wrt=table, wrt=w)"), make_inputs(text, 0))
    assert_close(results["table.grad"], np.zeros([5, 3], np.float32))
    assert_close(results["w.grad"], np.zeros([3, 2], np.float32))


def test_a_weight_gradient_is_one_flat_product():
    text = model(18, "float[B,T,3] x, float[3,2] w", "y = MatMul (x, w)", "float[B,T,2] y")
    counts = op_counts(optimize(text, "joint(wrt=w)"))
    assert counts == {"MatMul": 2, "Flatten": 2, "Transpose": 1}


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul (u, w)",
        "y = MatMul (w, u)",
        "y = MatMul (u, u)",
        "row = Gather (u, zero)\ny = MatMul (u, row)",
        "row = Gather (u, zero)\ny = MatMul (row, u)",
        "y = Mul (u, w)",
        "y = ReduceMean <axes = [-1], keepdims = 0> (u)",
        "y = ReduceMax <axes = [0]> (u)",
        "y = Concat <axis = -1> (u, u)",
        "y = Transpose (u)",
        "y = Slice (u, one, three, one)",
        "y = Gather (u, one)",
        "y = Gather <axis = -1> (u, pair)",
        "y = GatherElements (u, grid)",
        "y = GatherND (u, grid)",
        "y = Tile (u, pair)",
    ],
)
@pytest.mark.parametrize("opset", [13, 17])
def test_unknown_rank(body, opset):
    lines = [
        "zero = Constant <value = int64 {0}> ()",
        "one = Constant <value = int64[1] {1}> ()",
        "three = Constant <value = int64[1] {3}> ()",
        "pair = Constant <value = int64[2] {2, 2}> ()",
        "grid = Constant <value = int64[2,2] {1, 0, 1, 1}> ()",
        "u = Reshape (x, shape)",
        body,
        "s = Sin (y)",
        "loss = ReduceSum <keepdims = 0> (s)",
    ]
    text = model(opset, "float[9] x, float[3,3] w, int64[R] shape", "\n".join(lines))
    joint = optimize(text, "joint(wrt=x, wrt=w)")
    check_gradients(joint, {**make_inputs(joint), "shape": np.array([3, 3])})


@pytest.mark.parametrize(
    "node",
    [
        "Scaler <offset = [1.0, 0.0, 2.0], scale = [2.0, -1.0, 0.5]> (x)",
        "Imputer <imputed_value_floats = [5.0], replaced_value_float = 0.0> (x)",
        "ArrayFeatureExtractor (x, picks)",
        "LinearRegressor <targets = 2, coefficients = [1.0, 2.0, 3.0, -1.0, 0.5, 4.0]> (x)",
        'Normalizer <norm = "MAX"> (x)',
        'Normalizer <norm = "L1"> (x)',
        'Normalizer <norm = "L2"> (x)',
        "Binarizer (x)",
    ],
)
def test_traditional_operator(node):
    text = f"""<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        g (float[N,3] x) => (float[N,?] y) <int64[3] picks = {{2, 0, 2}}>
        {{ y = ai.onnx.ml.{node} }}"""
    x = np.array([[1, -2, 1.5], [2, 0.5, -1]], np.float32)
    seed = np.cos(np.cumsum(run(text, {"x": x})["y"], axis=1))
    check_gradients(optimize(text, "joint(wrt=x)"), {"x": x, "y.grad": seed})


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("r = Cast <to = 2> (q)", [1, 1, 0]),
        ("t = Transpose (q)\nr = Flatten (t)", [1, 1, 0]),
        ("r = Gather (q, picks)", [0, 2, 0]),
        ("r = Clip (q, low)", [0, 1, 0]),
    ],
)
def test_quantised_levels_may_be_moved_or_clipped(between, expected):
    lines = [
        "scale = Constant <value = float {0.5}> ()",
        "low = Constant <value = uint8 {4}> ()",
        "picks = Constant <value = int64[2] {1, 1}> ()",
        "q = QuantizeLinear (x, scale)",
        between,
        "y = DequantizeLinear (r, scale)",
    ]
    assert slope(13, "\n".join(lines), [1, 5, 500]).tolist() == expected


def test_a_dynamically_quantised_pair_is_straight_through():
    body = "q, scale, zero = DynamicQuantizeLinear (x)\ny = DequantizeLinear (q, scale, zero)"
    gradient = slope(13, body, [-1, 0.3, 0.7, 2])
    assert_close(gradient, np.ones(4, np.float32), atol=1e-2)


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather <axis = 5> (x, pair)",
        "y = GatherND <batch_dims = 7> (x, pair)",
        "y = GatherElements <axis = -4> (x, pair)",
        "y = Slice (x, pair, one, pair)",
        "y = Slice (x, one, one, pair, pair)",
        "y = Pad (x, one)",
        'y = Pad <mode = "mirror"> (x, pair)',
        "y = Concat <axis = 9> (x, x)",
        "y = Tile (x, one)",
        "y = Transpose <perm = [3, 3]> (x)",
        "y = ReduceMean (x, pair)",
        "y = DepthToSpace <blocksize = 0> (x)",
    ],
)
def test_a_malformed_node_does_not_crash(body):
    constants = "<int64[1] one = {1}, int64[2] pair = {2, 2}>"
    text = model(18, "float[2,3] x", body, "float[?,?] y").replace(" {", f" {constants} {{", 1)
    result = onnxopt("-p", "joint(wrt=x)", "-", stdin=text, status=None)
    assert result.returncode == 0 or (result.returncode == 1 and "error: " in result.stderr)
