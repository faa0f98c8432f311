"""convert-opset keeps what a model computes, or names the node that it cannot express."""

import numpy as np
import onnx
import pytest

from support import (
    as_model,
    assert_same_outputs,
    assert_same_results,
    node_tests,
    onnxopt,
    op_counts,
    optimize,
    refusal,
    run,
    shared_files,
)

NEWEST_RUNNABLE = 25


def opset_of(model):
    return next((entry.version for entry in model.opset_import if entry.domain == ""), 0)


def convert(model, to):
    result = optimize(model, f"convert-opset(to={to})")
    assert opset_of(result) == to
    return result


def small(opset, text):
    return f'<ir_version: 8, opset_import: ["" : {opset}]> g {text}'


@pytest.mark.parametrize("test", node_tests(), ids=str)
def test_node_tests(test, tmp_path):
    """Up always works. Down goes on until a refusal, and what it reached comes back up."""
    if not test.passes_on_onnxruntime:
        pytest.skip("onnxruntime does not pass the original")
    test.check(convert(test.path, NEWEST_RUNNABLE), fallback=True)
    lowest, output = None, tmp_path / "out.onnx"
    for to in (to for to in (18, 13, 11, 9, 7) if to < opset_of(test.model)):
        result = onnxopt("-p", f"convert-opset(to={to})", test.path, "-o", output, status=None)
        if result.returncode:
            assert result.returncode == 1
            assert "cannot express" in result.stderr
            break
        lowest = onnx.load(output)
        onnx.checker.check_model(lowest, full_check=True)
        test.check(lowest, fallback=True)
    if lowest:
        test.check(convert(lowest, NEWEST_RUNNABLE), fallback=True)


@pytest.mark.parametrize(
    "test", node_tests(kind="pytorch-converted") + node_tests(kind="pytorch-operator"), ids=str
)
def test_models_from_before_opset_7(test):
    results = run(convert(test.path, 21), test.inputs, fallback=True)
    assert_same_outputs(results, test.outputs, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("to", [13, 23])
@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_zoo(path, to):
    feeds = dict(np.load(path.with_suffix(".inputs.npz")))
    assert_same_outputs(run(convert(path, to), feeds), run(path, feeds))


X = "(float[N,4,3] x) => (float[?,?,?] y)"
IMAGE = "(float[N,1,5,7] x) => (float[?,?,?,?] y)"

# These must convert, where the node tests would accept a refusal.
CHANGES = [
    *[
        (old, new, f"{X} {{ y = {op} {axis} (x) }}")
        for old, new in [(11, 13), (13, 9)]
        for op in ["Softmax", "LogSoftmax", "Hardmax"]
        for axis in ["", "<axis = 0>", "<axis = -2>", "<axis = 2>"]
    ],
    *[
        (old, new, f'{IMAGE} <float[4] s = {{1, 1, {by}}}> {{ y = {op} <mode = "{mode}"> (x, s) }}')
        for old, new, op, by in [
            (9, 19, "Upsample", "1.7, 3"),
            (9, 10, "Upsample", "1.7, 3"),
            (10, 7, "Resize", "1.7, 3"),
            (10, 11, "Resize", "1.7, 0.6"),
            (10, 13, "Resize", "0.7, 0.6"),
        ]
        for mode in ["nearest", "linear"]
    ],
    (18, 13, f"{IMAGE} <int64[1] s = {{9}}> {{ y = Resize <axes = [2]> (x, , , s) }}"),
    (18, 9, f"{X} <int64[2] p = {{1, 2}}, int64[1] a = {{-2}}> {{ y = Pad (x, p, , a) }}"),
    (9, 13, f"{X} {{ y = Pad <pads = [0, 1, 0, 2, 0, 0], value = 2.5> (x) }}"),
    (9, 13, f"{X} {{ y = Clip <min = -0.5> (x) }}"),
    (13, 9, "(float[N] x, float low) => (float[N] y) { y = Clip (x, low) }"),
    (13, 11, "(int64[N] x, int64[N] z) => (int64[N] y) { y = Min (x, z) }"),
    (18, 13, f"{X} {{ y = ReduceL1 <noop_with_empty_axes = 1> (x) }}"),
    (11, 18, f"{X} {{ y = ReduceMean <axes = [-1]> (x) }}"),
    (20, 13, "(bool[N,2] x) => (bool[1,2] y) <int64[1] a = {0}> { y = ReduceMin (x, a) }"),
    (
        18,
        11,
        "(float[N] x) => (float[?] a, float[?] b) { c = Concat <axis = 0> (x, x, x)\n"
        "a, b = Split <num_outputs = 2> (c) }",
    ),
    (15, 9, "(float[N,4,3] x) => (int64[2] y) { y = Shape <end = -1> (x) }"),
    (14, 11, f"{X} <int64 k = {{-1}}> {{ y = Trilu (x, k) }}"),
    (16, 11, "(float[N] x, float z) => (bool[N] y) { y = LessOrEqual (x, z) }"),
    (13, 9, "(float[N,N] x) => (float[N,N] y) { y = Gemm (x, x) }"),
    (9, 13, f"{X} {{ y, i = TopK <k = 2> (x) }}"),
    (17, 20, "(float[N,4,6,1] x) => (float[N,4,6,2] y) { y = DFT (x) }"),
    (20, 17, "(float[N,4,6,1] x) => (float[N,4,6,2] y) { y = DFT (x) }"),
    (
        8,
        13,
        "(float[N,3] s, float[N,4,3] x) => (float[N,3] last, float[N,4,3] all) { last, all = Scan"
        "<num_scan_inputs = 1, directions = [1], body = b (float[3] a, float[3] i) =>"
        '(float[3] n, float[3] o) { n = Add (a, i) o = Neg (n) }> ("", s, x) }',
    ),
    (20, 13, f"{X} {{ y = Gelu (x) }}"),
    (17, 11, "(float[N,4] x, float[4] s) => (float[N,4] y) { y = LayerNormalization (x, s) }"),
    (
        18,
        21,
        "(float[N,6,3] x, float[2] s, float[2] b) => (float[N,6,3] y)"
        "{ y = GroupNormalization <num_groups = 2> (x, s, b) }",
    ),
    (
        9,
        15,
        "(float[N,2,3] x, float[2] s, float[2] m, float[2] v) => (float[N,2,3] y, float[2] mean)"
        "{ y, mean, a, b, c = BatchNormalization (x, s, s, m, v) }",
    ),
    (
        11,
        18,
        "(float[N,4,3] x, bool c) => (float[N,4,3] y) { y = If (c) <"
        "then_branch = a () => (float[N,4,3] t) { t = Softmax (x) },"
        "else_branch = b () => (float[N,4,3] e) { e = Clip (x) }> }",
    ),
]


@pytest.mark.parametrize(("old", "new", "text"), CHANGES, ids=lambda v: str(v).split("{")[-1][:40])
def test_changes_of_meaning(old, new, text):
    model = small(old, text)
    assert_same_results(model, convert(model, new))


def with_function(opset, call, function):
    return f"""<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>
    g (float[N,4,3] x) => (float[?,?,?] y) {{ y = local.F {call} (x) }}
    <domain: "local", opset_import: ["" : {opset}]> F {function}"""


def test_functions_are_converted_in_place():
    model = with_function(11, "", "(x) => (y) { s = Softmax (x) y = ReduceSum <axes = [2]> (s) }")
    result = convert(model, 18)
    assert op_counts(result) == {"F": 1}
    assert opset_of(result.functions[0]) == 18
    assert_same_results(model, result)


def test_functions_are_inlined_where_the_caller_matters():
    model = with_function(11, "<a = [1]>", "<a> (x) => (y) { y = ReduceSum <axes: ints = @a> (x) }")
    assert_same_results(model, convert(model, 18))


def test_dropping_allowzero_warns():
    text = "(float[N,4] x, int64[2] s) => (float[?,?] y) { y = Reshape <allowzero = 1> (x, s) }"
    assert "non-zero" in onnxopt("-p", "convert-opset(to=13)", "-", stdin=small(14, text)).stderr


def test_initializers_stay_constants_when_the_ir_version_rises():
    model = as_model(
        small(7, "(float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { y = Mul (x, w) }")
    )
    model.ir_version = 3
    result = convert(model, 21)
    assert result.ir_version == 10
    assert [value.name for value in result.graph.input] == ["x"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('(float[4] x, int64[2] p) => (float[?] y) { [n] y = Pad <mode = "wrap"> (x, p) }', "wrap"),
        ("(float[4] x, int64[1] a) => (float[?] y) { [n] y = ReduceMax (x, a) }", "constant"),
        ("(int8[4] x) => (int8[4] y) { [n] y = Add (x, x) }", "int8"),
        ("(string[4] x) => (string[4] y) { [n] y = StringConcat (x, x) }", "opset 20"),
    ],
)
def test_refusals_name_the_node_and_the_reason(text, words):
    error = refusal(small(20, text), "convert-opset(to=13)")
    assert 'node "n"' in error
    assert words in error


@pytest.mark.parametrize("to", [6, 1000])
def test_targets_out_of_range(to):
    assert "from 7" in refusal(
        small(13, f"{X} {{ y = Neg (x) }}"), f"convert-opset(to={to})", status=2
    )
