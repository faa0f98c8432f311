"""--check finds inputs for decoders, and tries the sizes that declarations do not rule out."""

import numpy as np
import onnx
import pytest

from support import as_model, onnxopt, optimize, refusal, shared_files

pytestmark = pytest.mark.usefixtures("check_environment")

HEAD = '<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>\n'


@pytest.fixture
def rewrite(tmp_path):
    def with_rule(rule):
        (tmp_path / "my.rules").write_text(f"rule mine exact {{ {rule} }}")
        return f'rewrite(rules="{tmp_path / "my.rules"}")'

    return with_rule


# Decoders.

WEIGHTS = """<float[3,4] table = {1, 2, -1, 0.5, 0.25, -2, 1, 3, -0.5, 1, 2, -3},
    int64[1] one = {1}, int64[2] middle = {1, 2}>"""
ATTEND = """
    turned = Transpose <perm = [0, 1, 3, 2]> (present)
    scores = MatMul (new, turned)
    seen = Cast <to = 1> (attention_mask)
    spread = Unsqueeze (seen, middle)
    weights = Mul (scores, spread)
    y = MatMul (weights, present)
"""


def decoder(total):
    return f"""{HEAD} g (int64[batch,tokens] input_ids, int64[batch,{total}] attention_mask,
        float[batch,1,past,4] kept) => (float[batch,1,tokens,4] y, float[batch,1,?,4] present)
    {WEIGHTS} {{
        rows = Gather (table, input_ids)
        new = Unsqueeze (rows, one)
        present = Concat <axis = 2> (kept, new)
        {ATTEND}
    }}"""


MERGED = f"""{HEAD} g (int64[batch,tokens] input_ids, int64[batch,total] attention_mask,
    float[batch,1,past,4] past_key, bool[1] use_cache_branch) => (float[batch,1,tokens,4] y)
{WEIGHTS} {{
    rows = Gather (table, input_ids)
    new = Unsqueeze (rows, one)
    present = If (use_cache_branch) <
        then_branch = a () => (float[?,1,?,4] s) {{
            c = Concat <axis = 2> (past_key, new)
            s = Sin (c)
        }},
        else_branch = b () => (float[?,1,?,4] r) {{ r = Cos (new) }}>
    {ATTEND}
}}"""


def built_decoder():
    """As onnxruntime-genai's builder writes it: not even the size of a head is declared."""
    model = as_model(f"""{HEAD} g (int64[batch,tokens] input_ids, int64[batch,total] attention_mask,
        float[batch,1,past,head] past_key, float[batch,1,past,head] past_value)
        => (float[batch,tokens,32] y, float[batch,1,total,head] key,
            float[batch,1,total,head] value)
        <int64[1] axis = {{1}}, int64 one = {{1}}> {{
        seen = ReduceSum <keepdims = 0> (attention_mask, axis)
        last = Sub (seen, one)
        lengths = Cast <to = 6> (last)
        shape = Shape (attention_mask)
        columns = Gather (shape, one)
        total = Cast <to = 6> (columns)
        packed = Gather (table, input_ids)
        old = Identity (past_value)
        mixed, key, value = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
            (packed, "", "", past_key, old, lengths, total)
        y = Tanh (mixed)
    }}""")
    table = np.random.default_rng(0).standard_normal((5, 64), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    return model


@pytest.mark.newest_runtime("older ones have no sliding_window_cache")
def test_a_cache_that_holds_a_window_gets_that_size_and_its_free_rows_do_not_count(rewrite):
    model = built_decoder()
    old, attention = model.graph.node[-3:-1]
    attention.input[4] = old.input[0]
    for name, value in {"sliding_window_cache": 1, "local_window_size": 300}.items():
        attention.attribute.append(onnx.helper.make_attribute(name, value))
    optimize(model, "decompose", "--check", check=False)
    assert "changes the results" in refusal(model, rewrite("Tanh(x) => Sigmoid(x)"), "--check")


def test_attention_with_the_norms_of_a_build_for_a_gpu_runs_as_its_decomposition(rewrite):
    model = built_decoder()
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(16, 0.5, "f"), "norm"))
    model.graph.node[-2].input.extend([""] * 7 + ["norm"] * 2)
    optimize(model, "decompose", "--check", check=False)
    assert "changes the results" in refusal(model, rewrite("Tanh(x) => Sigmoid(x)"), "--check")


def test_attention_on_packed_inputs_runs_as_its_decomposition(rewrite):
    model = f"""{HEAD} g (float[N,3,2,3,4] qkv) => (float[N,3,8] y) {{
        t = com.microsoft.MultiHeadAttention <num_heads = 2> (qkv)  y = Tanh (t) }}"""
    optimize(model, "decompose", "--check", check=False)
    assert "changes the results" in refusal(model, rewrite("Tanh(x) => Sigmoid(x)"), "--check")


def test_a_decoder_that_runs_only_a_prompt_gets_an_empty_cache(rewrite):
    model = f"""{HEAD} g (float[batch,tokens,4] x, float[batch,past,4] past_key)
        => (float[batch,tokens,4] y) {{
        key = Concat <axis = 1> (past_key, x)
        shape = Shape (x)
        same = Reshape (key, shape)
        y = Tanh (same) }}"""
    assert "changes the results" in refusal(model, rewrite("Tanh(x) => Sigmoid(x)"), "--check")


def test_an_operator_of_the_runtime_without_a_kernel_runs_as_its_decomposition(rewrite, tmp_path):
    model = f"""{HEAD} g (float[N,2,320] x, float[320] b) => (float[N,2,320] y) {{
        t = Tanh (x)  y = com.microsoft.BiasAdd (x, b, t) }}"""
    (tmp_path / "in.onnxtxt").write_text(model)
    report = onnxopt("--check", "-p", "simplify", tmp_path / "in.onnxtxt").stderr
    assert "com.microsoft.BiasAdd, which ran as its decomposition" in report
    assert "changes the results" in refusal(model, rewrite("Tanh(x) => Sigmoid(x)"), "--check")


@pytest.mark.parametrize("total", ["total", "tokens", '"past + 1"'])
def test_a_decoder_runs_with_a_cache_and_without(rewrite, total):
    model = decoder(total)
    optimize(model, "simplify,joint(wrt=table)", "--check")
    swaps = rewrite("Concat<axis = 2>(old, new = Unsqueeze(x, at)) => Concat<axis = 2>(new, old)")
    error = refusal(model, swaps, "--check")
    assert '"mine" of pass rewrite changes the results' in error
    assert "with an empty cache" not in error
    needs_a_cache = rewrite(
        "Transpose<perm = @p>(c = Concat<axis = 2>(old, new))"
        " => Transpose<perm = @p>(c + Gather<axis = 2>(old, [0]) * 0)"
    )
    assert "with an empty cache" in refusal(model, needs_a_cache, "--check")
    optimize(model, f"assume(nonzero=past),{needs_a_cache}", "--check")


@pytest.mark.parametrize("operator", ["Sin", "Cos"])
def test_both_halves_of_a_merged_decoder_run(rewrite, operator):
    optimize(MERGED, "simplify", "--check")
    error = refusal(MERGED, rewrite(f"{operator}(x) => Neg(x)"), "--check")
    assert '"mine" of pass rewrite changes the results' in error
    assert ("with an empty cache" in error) == (operator == "Cos")


def test_the_builders_decoder_runs_with_a_cache_and_without(rewrite):
    model = built_decoder()
    optimize(model, "simplify", "--check")
    assert "changes the results" in refusal(model, rewrite("Identity(x) => Neg(x)"), "--check")
    needs_a_cache = rewrite("Identity(x) => x + Gather<axis = 2>(x, [0]) * 0")
    assert "with an empty cache" in refusal(model, needs_a_cache, "--check")


@pytest.mark.parametrize("path", shared_files("published/llama.*.onnx"), ids=lambda path: path.stem)
def test_published_decoders(rewrite, path):
    optimize(path, "simplify", "--check", check=False)
    assert "changes the results" in refusal(path, rewrite("Sigmoid(x) => Tanh(x)"), "--check")


# Other sizes.


@pytest.mark.parametrize("size", ["N", "?"])
def test_a_rule_that_fails_on_an_empty_tensor_is_caught(rewrite, size):
    model = f"{HEAD} g (float[{size},3] x) => (float[?,3] y) {{ y = Relu (x) }}"
    pipeline = rewrite("Relu(x) => Max(x, Gather(x, [0]) * 0)")
    assert 'with axis 0 of "x" empty' in refusal(model, pipeline, "--check")
    optimize(model, f"assume(nonzero=*),{pipeline}", "--check")


def test_a_rule_that_fails_when_nothing_is_selected_is_caught(rewrite):
    model = f"""{HEAD} g (float[40,3] x, bool[40] keep) => (float[?,3] y) {{
        rows = Compress <axis = 0> (x, keep)
        y = Relu (rows)
    }}"""
    pipeline = rewrite("Relu(x) => Max(x, Gather(x, [0]) * 0)")
    assert "nothing is selected" in refusal(model, pipeline, "--check")
    optimize(model, f"assume(nonzero=*),{pipeline}", "--check")


def test_a_rule_that_believes_names_is_caught(rewrite):
    model = f"""{HEAD} g (float[N] a, float[N] b) => (int64[1] y) {{
        first = Shape (a)
        second = Shape (b)
        y = Max (first, second)
    }}"""
    pipeline = rewrite("Max(first, second) => first")
    assert 'unlike the others named "N"' in refusal(model, pipeline, "--check")
    optimize(model, f"assume(equal=N),{pipeline}", "--check")


def test_a_gradient_that_forgets_a_broadcast_is_caught(tmp_path):
    model = f"{HEAD} g (float[N] a, float[N] b) => (float[?] y) {{ y = Add (a, b) }}"
    optimize(model, "joint(wrt=a, wrt=b)", "--check")
    rules = tmp_path / "my.rules"
    rules.write_text(
        "grad y = Add(a, b) { a: reshape_like(Slice(d(y), [0], Shape(a)), a)  b: d(y) }"
    )
    assert "unlike the others" in refusal(model, "joint(wrt=a)", "--check", "--rules", rules)
    optimize(model, "assume(equal=N),joint(wrt=a)", "--check", "--rules", rules)


@pytest.mark.parametrize("opset", [8, 9, 11, 13])
def test_the_gradient_of_a_broadcast_is_right_at_every_edge(tmp_path, opset):
    (tmp_path / "in.onnxtxt").write_text(f"""<ir_version: 7, opset_import: ["" : {opset}]>
        g (float[N,M] a, float[N,M] b) => (float[?,?] y) {{ y = Mul (a, b) }}""")
    arguments = ["-p", "joint(wrt=a, wrt=b)", tmp_path / "in.onnxtxt", "-o", tmp_path / "o.onnx"]
    assert 'not checked with axis 0 of "a" empty' not in onnxopt("--check", *arguments).stderr


def test_a_fault_of_the_runtime_on_an_empty_tensor_is_reported_and_not_blamed(
    rewrite, tmp_path, monkeypatch, older_library_folder
):
    monkeypatch.setenv("ONNXOPT_ONNXRUNTIME", str(older_library_folder))
    (tmp_path / "in.onnxtxt").write_text(f"""{HEAD} g (float[N,3] x) => (float[?,?] y)
        <int64[1] last = {{-1}}> {{ y = ReduceSum (x, last) }}""")
    pipeline = rewrite("ReduceSum(x, [-1]) => ReduceSum(x, [1])")
    summary = onnxopt("--check", "-p", pipeline, tmp_path / "in.onnxtxt", "-o", tmp_path / "o.onnx")
    assert 'not checked with axis 0 of "x" empty: onnxruntime reduces' in summary.stderr


def test_sizes_on_which_the_runtime_crashes_are_passed_over():
    model = f"""{HEAD} g (float[N,M] x) => (int64 y) {{
        count = Size (x)
        y = Mod (count, count)
    }}"""
    optimize(model, "none", "--check")
