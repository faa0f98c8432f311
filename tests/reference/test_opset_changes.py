"""The operators that opsets 27 to 29 revised have the meaning of their version in every pass."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import (
    as_model,
    assert_same_outputs,
    assert_same_results,
    check_gradients,
    make_inputs,
    node_tests,
    op_counts,
    optimize,
    refusal,
    run,
)
from support.runtime import reference_runner

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def small(opset, text):
    return as_model(f'<ir_version: 13, opset_import: ["" : {opset}]> g {text}')


def convert(model, to):
    return optimize(model, f"convert-opset(to={to})")


def reference(model, feeds):
    with np.errstate(all="ignore"):
        return reference_runner(model)(feeds)


def folded(model, feeds):
    """What `fold` makes of the model once all its inputs are constants."""
    constant = onnx.ModelProto.FromString(model.SerializeToString())
    constant.graph.ClearField("input")
    constant.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in feeds.items())
    result = optimize(constant, "fold")
    assert set(op_counts(result)) <= {"Constant", "Identity"}
    return reference(result, {})


def assert_keeps_meaning(model, feeds, *opsets, expected=None, **tolerances):
    """When it is folded, and when it runs in each of those opsets."""
    expected = expected or reference(model, feeds)
    outcomes = [folded(model, feeds), *(run(convert(model, to), feeds) for to in opsets)]
    for results in outcomes:
        assert_same_outputs(results, expected, **tolerances)
    return outcomes


def assert_differentiates(model, wrt, given=None, size=3, before=""):
    options = ",".join(f"wrt={name}" for name in wrt)
    joint = optimize(model, f"{before}joint({options}),convert-opset(to=21)")
    check_gradients(joint, make_inputs(joint, size) | (given or {}), elements=12)


OF_OPSET_29 = [
    test
    for pattern in ("gemm", "gathernd", "hamming", "mvn", "scatter")
    for test in node_tests(f"test_{pattern}*")
    if len(test.model.graph.node) == 1 and test.model.opset_import[0].version == 29
]


@pytest.mark.parametrize("test", OF_OPSET_29, ids=str)
def test_node_tests_that_onnxruntime_cannot_load(test):
    older = convert(test.model, 18)
    test.check(older)
    test.check(optimize(older, "convert-opset(to=29),simplify,convert-opset(to=28)"))


# Gemm.


def gemm(a, attributes="", c="5", y=None):
    b = "5,4" if "transB" in attributes else "4,5"
    y = y or ",".join("?" * len(a.split(",")))
    return small(
        29,
        f"(float[{a}] a, float[{b}] b, float[{c}] c) => (float[{y}] y)"
        f"{{ y = Gemm <alpha = 0.5, beta = 2.0 {attributes}> (a, b, c) }}",
    )


GEMMS = [
    ("4", ""),
    ("4", ", transA = 1"),
    ("4,N", ", transA = 1, transB = 1"),
    ("N,2,4", ", transB = 1", "N,1,5"),
    ("N,4,2", ", transA = 1", "2,1"),
    ("2,N,4,3", ", transA = 1, transB = 1", "2,1,3,5"),
]


@pytest.mark.parametrize("case", GEMMS, ids=str)
def test_gemm_of_any_rank(case):
    model = gemm(*case)
    assert_keeps_meaning(model, make_inputs(model, 3), 28, 9)
    assert_keeps_meaning(model, make_inputs(model, 0), 28)
    assert_differentiates(model, "abc")
    assert ("Gemm" in op_counts(convert(model, 28))) == (case[0].count(",") == 1)


@pytest.mark.parametrize("shape", [(4,), (4, 2), (3, 4, 2), (2, 0, 4, 3)], ids=str)
def test_gemm_of_unknown_rank(shape):
    model = small(
        29,
        f"""(float[?] x, int64[?] s, float[4,5] b) => (float[?] y) <int64[1] all = {{-1}}> {{
          a = Reshape <allowzero = {int(0 in shape)}> (x, s)
          p = Gemm <transA = 1> (a, b) y = Reshape (p, all) }}""",
    )
    feeds = make_inputs(model) | {"x": np.arange(np.prod(shape), dtype="f"), "s": np.int64(shape)}
    for pipeline in [f"convert-opset(to={13 + (0 in shape)})", "simplify,convert-opset(to=21)"]:
        assert_same_outputs(run(optimize(model, pipeline), feeds), reference(model, feeds))
    if np.prod(shape):
        seed = np.linspace(-1, 1, np.prod(shape) // 4 * 5, dtype="f")
        assert_differentiates(model, "xb", feeds | {"y.grad": seed})


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Transpose (a) y = Gemm (t, w)",
        "t = Transpose (a) y = Gemm <transA = 1> (t, w)",
        "t = Transpose (w) y = Gemm (a, t)",
        "p = Gemm (a, w) y = Transpose (p)",
        "p = Gemm (a, w) y = Add (p, v)",
        "p = Gemm <transA = 1, transB = 1> (a, w, v) y = Mul (p, u)",
        "p = Gemm (a, w, v) y = BatchNormalization (p, u, v, v, u)",
        "y = Gemm (a, w, zeros)",
    ],
)
def test_simplify_takes_no_gemm_for_a_matrix_product(nodes):
    model = small(
        29,
        f"""(float[2,2,2] a) => (float[2,2,2] y) <float[2,2] w = {{1, 2, -3, 5}},
          float[2] v = {{1, -2}}, float[2] u = {{3, 0.5}}, float[2] zeros = {{0, 0}}>
          {{ {nodes} }}""",
    )
    assert_same_results(model, optimize(model, "simplify"), fallback=True)


@pytest.mark.parametrize("beta", [0.0, 1.0])
def test_a_batched_gemm_trains_its_weight_and_bias(beta):
    model = small(
        29,
        f"""(float[N,3,2] a) => (float[N,3,2] y)
          <float[2,2] w = {{1, 2, -3, 5}}, float[2] c = {{1, -2}}>
          {{ y = Gemm <transB = 1, beta = {beta}> (a, w, c) }}""",
    )
    joint = optimize(model, "joint,convert-opset(to=21)")
    assert {"w.grad", "c.grad"} <= check_gradients(joint, make_inputs(joint)).keys()


def test_a_masked_row_of_a_batched_gemm_spoils_no_gradient():
    model = small(
        29,
        """(float[2,2,3] a, float[3,2] b, bool[2,2,1] keep) => (float[2,2,2] y) <float zero = {0}>
          { p = Gemm (a, b) y = Where (keep, p, zero) }""",
    )
    joint = optimize(model, "joint(wrt=b),convert-opset(to=21)")
    feeds = make_inputs(joint) | {"keep": np.arange(4).reshape(2, 2, 1) > 0}
    feeds["a"][0, 0] = np.nan
    check_gradients(joint, feeds)


@pytest.mark.parametrize(("a", "flag"), [("2,3,4", 0), ("2,4,3", 1)])
def test_set_shapes_frees_the_batch_of_a_gemm_and_its_bias(a, flag):
    model = small(
        29,
        f"""(float[{a}] a, float[4,1] b) => (float[2,3,1] y) <float[2,3,1] c = {{1, 2, 3, 1, 2, 3}}>
          {{ y = Gemm <transA = {flag}> (a, b, c) }}""",
    )
    freed = optimize(model, f"set-shapes(a=[N,{a[2:]}])")
    feeds = make_inputs(freed, 5)
    left = feeds["a"].swapaxes(1, 2) if flag else feeds["a"]
    assert_same_outputs(
        reference(freed, feeds), {"y": left @ feeds["b"] + np.float32([[1], [2], [3]])}
    )


# The scatters and GatherND.

SCATTERS = [
    ("ScatterElements <axis = -1, reduction = 'mean'>", [[0, 0, -3, 2], [1, 2, 1, 1]], (2, 4)),
    ("ScatterND <reduction = 'mean'>", [[0], [-2], [0]], (3, 3)),
    ("ScatterND <reduction = 'mean'>", [[0, 1], [1, -1], [1, 2]], (3,)),
    ("ScatterND <reduction = 'mean'>", [[], []], (2, 2, 3)),
    ("ScatterND <reduction = 'mean'>", np.zeros((0, 1)), (0, 3)),
]


def scatter(dtype, node, indices, shape):
    indices = np.int32(indices)
    dims = [",".join(map(str, sizes)) for sizes in (indices.shape, shape)]
    text = f"""({dtype}[2,3] x, int32[{dims[0]}] i, {dtype}[{dims[1]}] u) => ({dtype}[2,3] y)
      {{ y = {node} (x, i, u) }}"""
    return small(29, text.replace("'", '"')), indices


@pytest.mark.parametrize("case", SCATTERS[:3], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64"])
def test_integer_means_are_floored_and_never_overflow(dtype, case):
    model, indices = scatter(dtype, *case)
    limits, rng = np.iinfo(dtype), np.random.default_rng(1)
    ends = np.array([limits.min, limits.min + 1, 1, limits.max - 1, limits.max, limits.max], dtype)
    feeds = {"x": rng.choice(ends, (2, 3)), "i": indices, "u": rng.choice(ends, case[2])}
    assert_keeps_meaning(model, feeds, 28)


@pytest.mark.parametrize("case", SCATTERS[:2], ids=str)
@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("float", np.float32)])
def test_real_means_never_overflow(name, dtype, case):
    model, indices = scatter(name, *case)
    large = np.finfo(dtype).max * dtype(0.75)
    x = np.array([[large, np.nan, -np.inf], [-np.inf, large, 1]], dtype)
    assert_keeps_meaning(model, {"x": x, "i": indices, "u": np.full(case[2], large, dtype)}, 28)


@pytest.mark.parametrize("case", SCATTERS, ids=str)
def test_means_convert_and_differentiate(case):
    model, indices = scatter("float", *case)
    feeds = make_inputs(model) | {"i": indices}
    for to in (28, 16):
        assert_same_outputs(run(convert(model, to), feeds), reference(model, feeds))
    assert_differentiates(model, "xu" if len(indices) else "x", {"i": indices})


@pytest.mark.parametrize("reduction", ["none", "mul"])
def test_an_empty_tuple_names_the_whole_tensor(reduction):
    model, indices = scatter("float", f"ScatterND <reduction = '{reduction}'>", [[]], (1, 2, 3))
    assert_differentiates(model, "xu", {"i": indices})


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max"])
def test_scatter_nd_takes_int32_indices(reduction):
    model, indices = scatter("float", f"ScatterND <reduction = '{reduction}'>", [[-1]], (1, 3))
    assert_keeps_meaning(model, make_inputs(model) | {"i": indices}, 28)
    assert_differentiates(model, "xu", {"i": indices})


def test_gather_nd_takes_int32_indices():
    model = small(29, "(float[2,3] x, int32[3,1] i) => (float[3,3] y) { y = GatherND (x, i) }")
    feeds = make_inputs(model) | {"i": np.int32([[1], [-1], [0]])}
    assert_keeps_meaning(model, feeds, 28, 11)
    assert_differentiates(model, "x", feeds)


def test_a_mean_of_bools_is_refused():
    model, _ = scatter("bool", *SCATTERS[0])
    assert "reduction mean" in refusal(model, "convert-opset(to=28)")


# Mod and BitShift.


def binary(opset, dtype, node):
    return small(
        opset, f"({dtype}[N,1] a, {dtype}[M] b) => ({dtype}[N,M] y) {{ y = {node} (a, b) }}"
    )


@pytest.mark.parametrize("name", ["float16", "float", "double"])
def test_mod_floors_floats_to_the_sign_of_zero(name):
    values = [0, 1e-4, 0.3, 2, 7.5, 6e4, np.inf, np.nan]
    values = np.array(values + [-float(v) for v in values], "float32" if name == "float" else name)
    model, feeds = binary(28, name, "Mod"), {"a": values[:, None], "b": values}
    expected = reference(model, feeds)["y"]
    for results in assert_keeps_meaning(model, feeds, 27, 11, rtol=0, atol=0):
        zeros = expected == 0
        assert np.array_equal(np.signbit(results["y"][zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("before", ["", "convert-opset(to=21),"])
def test_floored_mod_differentiates(before):
    feeds = {"a": np.float32([[5.3], [-5.3], [0.4]]), "b": np.float32([2, -2, 1.5])}
    assert_differentiates(binary(28, "float", "Mod"), "ab", feeds, before=before)


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts_of_any_sign_and_distance(dtype, direction):
    limits = np.iinfo(dtype)
    values = [limits.min, -5, -1, 0, 1, 3, limits.bits - 1, limits.bits, 63, 64, 65, limits.max]
    values = np.array([v for v in values if v >= limits.min], dtype)
    model = binary(28, dtype, f'BitShift <direction = "{direction}">')
    assert_keeps_meaning(model, {"a": values[:, None], "b": values}, 11)


def test_a_shift_within_the_width_stays_one_node():
    text = (
        '(uint8[N] x) => (uint8[N] y) <uint8 n = {7}> { y = BitShift <direction = "LEFT"> (x, n) }'
    )
    assert op_counts(convert(small(28, text), 11)) == {"BitShift": 1}


def test_levels_that_are_shifted_away_have_no_gradient():
    model = small(
        28,
        """(float[3] x) => (float[3] y) <float s = {1}, int8 z = {0}, int8[3] n = {1, -1, 8}> {
          q = QuantizeLinear (x, s, z) m = BitShift <direction = "LEFT"> (q, n)
          y = DequantizeLinear (m, s, z) }""",
    )
    ones = np.ones(3, "f")
    results = run(optimize(model, "joint(wrt=x),convert-opset(to=21)"), {"x": ones, "y.grad": ones})
    assert list(results.values())[-1].tolist() == [2, 0, 0]


# Windows, normalisation and blocks.


def hamming(opset, attributes=""):
    text = f"(int64 n) => (float[?] y) {{ y = HammingWindow <periodic = 0 {attributes}> (n) }}"
    return small(opset, text)


@pytest.mark.parametrize(
    ("opset", "attributes", "alpha", "beta"),
    [
        (17, "", 25 / 46, 21 / 46),
        (29, "", 0.54, 0.46),
        (29, ", alpha = 0.54, beta = 0.46", 0.54, 0.46),
        (29, ", beta = 0.25", 0.54, 0.25),
    ],
)
@pytest.mark.parametrize(
    "pipeline",
    ["decompose", "convert-opset(to=29)", "convert-opset(to=17)", "convert-opset(to=11)"],
)
def test_hamming_keeps_its_coefficients(pipeline, opset, attributes, alpha, beta):
    window = np.float32(alpha - beta * np.cos(np.linspace(0, 2 * np.pi, 7)))
    results = run(optimize(hamming(opset, attributes), pipeline), {"n": np.array(7)}, fallback=True)
    assert_same_outputs(results, {"y": window})


def test_an_old_hamming_window_comes_back_as_it_was():
    assert convert(convert(hamming(17), 29), 17).graph.node == hamming(17).graph.node


@pytest.mark.parametrize("dtype", ["float16", "float", "double"])
@pytest.mark.parametrize("attributes", ["axes = [-1], epsilon = 0.5", "axes: ints = []"])
def test_mean_variance_normalization(dtype, attributes):
    model = small(
        29,
        f"({dtype}[N,4] x) => ({dtype}[N,4] y)"
        f"{{ y = MeanVarianceNormalization <{attributes}> (x) }}",
    )
    x = make_inputs(model)["x"] + 100
    wide, axis = x.astype(np.float64), -1 if "-1" in attributes else None
    spread = wide.std(axis, keepdims=True) + (0.5 if axis else 1e-9)
    expected = ((wide - wide.mean(axis, keepdims=True)) / spread).astype(x.dtype)
    assert_same_outputs(run(convert(model, 28), {"x": x}), {"y": expected})
    if dtype == "float":
        assert_differentiates(model, "x")


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("op", ["SpaceToDepth", "DepthToSpace"])
def test_blocks_move_in_either_order(op, mode):
    text = f"""(float[N,8,2,4] x) => (float[N,?,?,?] y)
      {{ y = {op} <blocksize = 2, mode = "{mode}"> (x) }}"""
    model = small(28, text)
    assert_keeps_meaning(model, make_inputs(model), 27, 9)
    assert (op in op_counts(convert(model, 9))) == (mode == "DCR")
    assert_same_results(model, optimize(model, f"decompose(ops={op})"), (2, 0))
    assert_differentiates(model, "x", size=1)


# New element types.


def half_range(dtype, stash):
    return small(
        27,
        f"({dtype} a, {dtype} b, {dtype} c) => ({dtype}[?] y)"
        f"{{ y = Range <stash_type = {stash}> (a, b, c) }}",
    )


@pytest.mark.parametrize("stash", [1, 11])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float", "int32"])
def test_range_counts_in_its_stash_type(dtype, stash):
    kind = {"float": np.float32, "bfloat16": ml_dtypes.bfloat16}.get(dtype, dtype)
    model = half_range(dtype, stash)
    feeds = {name: np.array(v, kind) for name, v in zip("abc", (2048, 2080, 1), strict=True)}
    expected = {"y": np.arange(2048, 2080).astype(kind)}
    assert_same_outputs(folded(model, feeds), expected, rtol=0, atol=0)
    for pipeline in ["convert-opset(to=26)", "decompose(ops=Range)"]:
        assert_same_outputs(reference(optimize(model, pipeline), feeds), expected, rtol=0, atol=0)


def test_the_gradient_of_a_half_range_is_summed_in_float():
    feeds = {name: np.array(v, "float16") for name, v in zip("abc", (0, 1024, 2**-7), strict=True)}
    joint = optimize(half_range("float16", 11), "joint(wrt=a,wrt=c),convert-opset(to=21)")
    count = 2**17
    _, start, delta = run(joint, feeds | {"y.grad": np.full(count, 2**-20, "float16")}).values()
    np.testing.assert_allclose([start, delta], [count / 2**20, count**2 / 2**21], rtol=1e-3)


def test_other_stash_types_are_refused():
    assert "stash_type" in refusal(half_range("float16", 10), "convert-opset(to=26)")


@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_celu_in_other_types(dtype):
    model = small(28, f"({dtype}[N] x) => ({dtype}[N] y) {{ y = Celu <alpha = 2.0> (x) }}")
    x = np.array([-3, -1e-3, 0, 2], "float16" if dtype == "float16" else "float64")
    for pipeline in ["decompose", "convert-opset(to=27)"]:
        assert_same_outputs(
            run(optimize(model, pipeline), {"x": x}), run(model, {"x": x}), atol=1e-9
        )


@pytest.mark.parametrize(
    "test",
    [
        t
        for t in node_tests("*bfloat16*")
        if t.model.graph.node[0].op_type
        in {"Celu", "Compress", "Einsum", "OneHot", "Range", "ReverseSequence", "Unique"}
    ],
    ids=str,
)
def test_bfloat16_converts_by_way_of_float(test):
    assert_same_outputs(reference(convert(test.model, 21), test.inputs), test.outputs)


def test_an_einsum_of_bfloat16_keeps_its_kernel():
    model = small(
        28,
        """(float[2,2] x) => (float[2,2] y) { h = Cast <to = 16> (x)
          p = Einsum <equation = "ik,kj->ij"> (h, h) y = Cast <to = 1> (p) }""",
    )
    assert_same_results(model, optimize(model, "simplify"))


def test_a_tensor_of_a_new_type_is_always_present():
    model = small(
        28,
        """(bfloat16[2] x) => (bfloat16[2] y, bool has)
          { y = OptionalGetElement (x) has = OptionalHasElement (x) }""",
    )
    x = np.array([1, 2], ml_dtypes.bfloat16)
    assert_same_outputs(reference(convert(model, 21), {"x": x}), {"y": x, "has": np.array(True)})


@pytest.mark.parametrize("op", ["ReduceLogSum", "ReduceLogSumExp"])
@pytest.mark.parametrize("in_function", [False, True])
def test_logarithms_of_integers_convert_upwards(op, in_function):
    node = f"y = {op} <axes = [1], keepdims = 0> (x)"
    model = as_model(
        f"""<ir_version: 10, opset_import: ["" : 13, "local" : 1]>
        g (int32[2,2] x) => (int32[2] y) {{ {"y = local.F (x)" if in_function else node} }}"""
        + in_function * f'<domain: "local", opset_import: ["" : 13]> F (x) => (y) {{ {node} }}'
    )
    results = run(convert(model, 28), {"x": np.int32([[1, 20], [100, 3]])})
    assert results["y"].tolist() == ([3, 4] if op == "ReduceLogSum" else [20, 100])


# Rules.


def rewritten(tmp_path, model, rule):
    (tmp_path / "my.rules").write_text(f"rule r exact {{ {rule} }}")
    return optimize(model, "rewrite", "--rules", tmp_path / "my.rules")


@pytest.mark.parametrize(
    ("result", "since"),
    [
        ("Gemm(x, reshape(x, [2, 2]))", 29),
        ("Mod(x, x)", 28),
        ("Mod<fmod = 1>(x, x)", 21),
        ('ScatterElements<reduction = "mean">(x, cast(x, int64), x)', 29),
        ("reshape_like(GatherND(x, cast([0], int32)), x)", 29),
        ('reshape_like(SpaceToDepth<blocksize = 2, mode = "CRD">(x), x)', 28),
        ('reshape_like(SpaceToDepth<blocksize = 2, mode = "DCR">(x), x)', 21),
        ("MeanVarianceNormalization<epsilon = 0.1>(x)", 29),
        ("MeanVarianceNormalization<axes = [3]>(x)", 21),
        ("x * HammingWindow<alpha = 0.54>(2)", 29),
        ("x * HammingWindow<alpha = 25.0 / 46>(2)", 21),
        ("x * HammingWindow(2)", 21),
        ('x * cast(BitShift<direction = "LEFT">(1, 2), float)', 21),
    ],
)
def test_no_rule_builds_a_new_meaning_in_an_old_opset(tmp_path, result, since):
    for opset in (21, since - 1, since) if since > 21 else (21,):
        model = small(opset, "(float[1,1,2,2] x) => (float[1,1,2,2] y) { y = Neg (x) }")
        applied = "Neg" not in op_counts(rewritten(tmp_path, model, f"Neg(x) => {result}"))
        assert applied == (opset >= since)


@pytest.mark.parametrize(
    ("pattern", "opsets"),
    [
        ("HammingWindow<periodic = 0>(n)", {17, 29}),
        ("HammingWindow<alpha = 0.54, ...>(n)", {29}),
        ("HammingWindow<alpha = @a, ...>(n) where near(@a, 25.0 / 46)", {17}),
    ],
)
def test_patterns_see_the_coefficients_of_their_opset(tmp_path, pattern, opsets):
    for opset in (17, 29):
        result = rewritten(tmp_path, hamming(opset), f"{pattern} => HannWindow(n)")
        assert ("HannWindow" in op_counts(result)) == (opset in opsets)
