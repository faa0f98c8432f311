"""convert-opset keeps what a model computes, or names the node that it cannot express."""

import re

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
from support.opsets import convert, opset_of, small
from support.runtime import NEWEST_RUNNABLE_OPSET, reference_runner

TARGETS = (21, 17, 13, 11, 10, 9, 7)
NARROW = r"(bfloat16|float[468]e\w+|u?int[24])\b"

# All that the node tests may be refused for: operators, the end of the reason, and why nothing in
# the older opset computes the same. The operator is the innermost that the error names.
REFUSALS = [
    (r"\w+", f"there its \\w+ cannot be {NARROW}", "no operator there reads or makes the type"),
    (
        "Cast|QuantizeLinear",
        "its attribute (saturate|round_mode) came",
        "it is a setting of a type that the opset lacks",
    ),
    ("Identity|If|Loop", r"cannot be (seq|optional)\(", "no branch or loop there passes them on"),
    (r"\w*Sequence\w*|Optional\w*", "came in opset 1[15]", "the opset has no such values"),
    (r"String\w+|RegexFullMatch", "came in opset [12]0", "no older operator looks into a string"),
    ("Equal", "cannot be string", "no older operator looks into a string"),
    ("BitCast", "the bits of a NaN", "arithmetic cannot tell one NaN from another"),
    ("ImageDecoder", "came in opset 20", "a decoder for each format is too large to be practical"),
    ("Mod", "remainder of doubles", "exact long division takes a step for each bit of the range"),
    ("NonMaxSuppression", "came in opset 10", "it takes nested loops, with a step for each box"),
    ("Unique", "whole slices cannot be sorted", "comparing all pairs of slices is too large"),
    ("Erf", "exact enough for doubles", "a formula with all those digits is too large"),
    ("If", "must give the same shapes", "nothing there has a shape that depends on a condition"),
    ("TopK", "neither is the size of its axis one", "nothing there sorts a dynamic length"),
    (
        "Compress|MaxUnpool|NonZero|Scatter(Elements)?|TfIdfVectorizer",
        "came in opset 9",
        "nothing there writes to a computed place, short of a loop over all elements",
    ),
]


def assert_no_equivalent(error):
    assert "cannot express" in error, error
    why = error.partition("why: ")[2]
    operator = (re.findall(r"\((\w+)\) in opset", error) + re.findall(r"it needs (\w+);", why))[-1]
    assert any(
        re.fullmatch(operators, operator) and re.search(reason, why.rpartition("; ")[2])
        for operators, reason, _ in REFUSALS
    ), error


def descend(test, output):
    """The valid models that it gives on the way down, until a refusal that must be a listed one."""
    # A function body that is written out has many nodes, and none that its operator's test lacks.
    for to in TARGETS[2::4] if "_expanded" in test.name else TARGETS:
        if to >= opset_of(test.model):
            continue
        result = onnxopt("-p", f"convert-opset(to={to})", test.path, "-o", output, status=None)
        if result.returncode:
            assert result.returncode == 1
            assert_no_equivalent(result.stderr)
            return
        model = onnx.load(output)
        onnx.checker.check_model(model, full_check=True)
        yield model


def assert_passes(test, model):
    """onnxruntime keeps float between nodes of float16, so onnx.reference judges those too."""
    try:
        test.check(model, fallback=True)
    except AssertionError:
        if not any(getattr(value, "dtype", None) == np.float16 for value in test.outputs.values()):
            raise
        assert_same_outputs(
            reference_runner(model)(test.inputs), test.outputs, rtol=1e-3, atol=1e-7
        )


@pytest.mark.parametrize("test", node_tests(), ids=str)
def test_node_tests(test, tmp_path):
    """Up always works. Down goes on until a refusal, and what it reached comes back up."""
    if not opset_of(test.model):
        pytest.skip("it has no operator of the default domain")
    # Optional has no kernel in opset 28, and onnx.reference wraps its value in a list.
    newest = min(NEWEST_RUNNABLE_OPSET, 27 if "Optional" in op_counts(test.model) else 28)
    models = list(descend(test, tmp_path / "out.onnx"))
    if models and "_expanded" not in test.name:
        models.append(convert(models[-1], newest))
    if opset_of(test.model) < newest:
        models.append(convert(test.path, newest))
    distinct = {model.graph.SerializeToString(): model for model in models}
    for model in distinct.values() if test.passes_on_onnxruntime else []:
        assert_passes(test, model)


@pytest.mark.parametrize("to", [7, 10, 13, 23])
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
    *[
        (17, 19, f"{IMAGE} {{ y = AveragePool <kernel_shape = [3, 4], {padding}> (x) }}")
        for padding in [
            "count_include_pad = 1, pads = [2, 0, 2, 1]",
            "count_include_pad = 1, pads = [1, 0, 1, 0], strides = [2, 3], ceil_mode = 1",
            'count_include_pad = 1, auto_pad = "SAME_UPPER"',
        ]
    ],
    *[
        (
            20,
            13,
            f"(float[N,6,3,2] x) => (float[?,?,?,2] y) <int64 n = {{{n}}}> {{ y = DFT (x, n) }}",
        )
        for n in (2, 5)
    ],
    (
        17,
        13,
        "(float[N,20] x) => (float[N,?,?,2] y) <int64 step = {3}, float[4] w = {1, 2, 3, 4}>"
        "{ y = STFT <onesided = 1> (x, step, w) }",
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


def test_functions_are_inlined_where_a_rule_needs_ranks():
    function = "(x) => (y) { y = MaxPool <kernel_shape = [2], dilations = [2]> (x) }"
    model = with_function(18, "", function)
    assert_same_results(model, convert(model, 9))


def test_functions_are_inlined_where_the_caller_matters():
    model = with_function(11, "<a = [1]>", "<a> (x) => (y) { y = ReduceSum <axes: ints = @a> (x) }")
    assert_same_results(model, convert(model, 18))


@pytest.mark.parametrize("shape", [(2, 0, 3), (0, 5, 1), (1, 7, 0), (0, 0, 0), (2, 2, 3)], ids=str)
def test_zeros_stay_sizes_without_allowzero(shape):
    text = "(float[N,4] x, int64[3] s) => (float[?,?,?] y) { y = Reshape <allowzero = 1> (x, s) }"
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(-1, 4)
    results = run(convert(small(14, text), 13), {"x": x, "s": np.int64(shape)})
    assert_same_outputs(results, {"y": x.reshape(shape)})


def test_softmax_of_an_empty_tensor_converts_upwards():
    model = small(11, "(float[N,3,M] x) => (float[N,3,M] y) { y = Softmax (x) }")
    assert run(convert(model, 13), {"x": np.ones((2, 3, 0), np.float32)})["y"].shape == (2, 3, 0)


@pytest.mark.parametrize("to", [11, 10, 9])
def test_integer_bounds_keep_every_digit(to):
    high = 2**53 + 1
    text = f"(int64[2] x) => (int64[2] y) <int64 h = {{{high}}}> {{ y = Clip (x, , h) }}"
    results = run(convert(small(13, text), to), {"x": np.int64([high + 2, 5])})
    assert results["y"].tolist() == [high, 5]


@pytest.mark.parametrize("dtype", ["int64", "float"])
def test_negative_indices_of_one_hot(dtype):
    text = f"""({dtype}[5] i) => (float[5,3] y) <{dtype} d = {{3}}, float[2] v = {{0, 1}}>
      {{ y = OneHot (i, d, v) }}"""
    feeds = {"i": np.array([1, -1, -3, -4, 3], "float32" if dtype == "float" else dtype)}
    results = run(convert(small(11, text), 10), feeds)
    np.testing.assert_array_equal(results["y"], np.equal.outer([1, 2, 0, 3, 3], range(3)))


@pytest.mark.parametrize("node", ["Gather (x, i)", "ScatterElements (x, i, u)"])
def test_no_index_is_negative_before_opset_11(node):
    model = small(13, f"(float[N] x, int32[2] i, float[2] u) => (float[?] y) {{ y = {node} }}")
    feeds = {"x": np.float32([1, 2, 3]), "i": np.int32([-1, 1]), "u": np.float32([8, 9])}
    result = convert(model, 9)
    assert_same_outputs(run(result, feeds), run(model, feeds))
    indices = result.graph.node[-1].input[1]
    result.graph.output.append(onnx.helper.make_empty_tensor_value_info(indices))
    assert run(result, feeds)[indices].tolist() == [2, 1]


def test_no_axis_of_scan_is_negative_before_opset_11():
    text = """(float[3,4] x) => (float[3,4] y) {
      y = Scan <num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [-1],
                body = b (float[3] i) => (float[3] o) { o = Neg (i) }> (x) }"""
    attributes = convert(small(11, text), 10).graph.node[0].attribute
    assert [a.ints for a in attributes if a.name.endswith("axes")] == [[1], [1]]


@pytest.mark.parametrize(
    ("extra", "imports", "version"),
    [
        ("", "", 7),
        (", optional(float[2]) o", "", 8),
        (", float8e5m2[2] f", "", 9),
        (", seq(int4[2]) s", "", 10),
        ("", ', "ai.onnx.ml" : 3', 8),
    ],
)
def test_the_ir_version_falls_as_far_as_the_model_allows(extra, imports, version):
    model = f"""<ir_version: 11, opset_import: ["" : 20{imports}]>
    g (float[2] x{extra}) => (float[2] y) {{ y = Gelu (x) }}"""
    assert convert(model, 13).ir_version == version


def test_functions_keep_the_ir_version_that_they_need():
    assert convert(with_function(18, "", "(x) => (y) { y = Neg (x) }"), 13).ir_version == 8


@pytest.mark.parametrize("test", node_tests("test_dft*") + node_tests("test_stft*"), ids=str)
def test_fourier_transforms_become_products(test):
    model = onnx.load(test.path)
    for value in model.graph.input:
        if value.name == "axis":
            model.graph.input.remove(value)
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(test.inputs["axis"], "axis")
            )
    feeds = {name: value for name, value in test.inputs.items() if name != "axis"}
    assert_same_outputs(run(convert(model, 13), feeds), test.outputs, atol=1e-3)


def test_a_domain_without_an_import_gets_one():
    model = small(17, "(float[N] x) => (float[N] y) { y = com.microsoft.Gelu (x) }")
    assert "no opset import" in onnxopt("-p", "simplify", "-", stdin=model).stderr
    assert_same_results(model, optimize(model, "simplify"))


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
        ("(float[4,1] x, int64[?] a) => (float[?] y) { [n] y = Squeeze (x, a) }", "not known"),
        ("(float8e5m2[4] x) => (float[4] y) { [n] y = Cast <to = 1> (x) }", "float8e5m2"),
        ("(string[4] x) => (string[4] y) { [n] y = StringConcat (x, x) }", "opset 20"),
    ],
)
def test_refusals_name_the_node_and_the_reason(text, words):
    error = refusal(small(20, text), "convert-opset(to=12)")
    assert 'node "n"' in error
    assert words in error


def test_a_refusal_inside_a_replacement_names_the_original():
    text = """(float[4] x, int64[2] i, float[2] u) => (float[4] y)
      { [n] y = ScatterElements <reduction = "add"> (x, i, u) }"""
    assert 'node "n"' in refusal(small(18, text), "convert-opset(to=8)")


@pytest.mark.parametrize("to", [6, 1000])
def test_targets_out_of_range(to):
    assert "from 7" in refusal(
        small(13, f"{X} {{ y = Neg (x) }}"), f"convert-opset(to={to})", status=2
    )


@pytest.mark.parametrize(
    "pipeline", ["convert-opset(to=13)", "convert-opset(to=9)", "mode(train=true)"]
)
def test_training_info_holds_the_opset(pipeline):
    model = as_model("""<ir_version: 8, opset_import: ["" : 11]>
        g (float[2] x) => (float[2] y) { y = Dropout (x) }""")
    model.configuration.add(name="pair", num_devices=2)  # another field that is not modelled
    assert opset_of(optimize(model, pipeline)) != 11
    squeeze = onnx.helper.make_node("Squeeze", ["y"], ["z"], axes=[0])
    model.training_info.add().algorithm.node.append(squeeze)
    assert 'ClearField("training_info")' in refusal(model, pipeline)
    assert convert(model, 11).training_info == model.training_info
