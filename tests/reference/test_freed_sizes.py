"""set-shapes frees a size in the nodes that spell it out, or names the node where it cannot."""

import numpy as np
import pytest

from support import assert_close, optimize, refusal, run

WEIGHTS = "float[4,4] w = {" + ", ".join(str(np.sin(i).round(2)) for i in range(16)) + "}"


def ints(name: str, *values: int) -> str:
    return f"int64[{len(values)}] {name} = {{{', '.join(map(str, values))}}}"


def model(shape: list[int], rank: int, body: str, *constants: str) -> str:
    return f"""<ir_version: 9, opset_import: ["" : 18]>
    g (float{shape} x) => (float[{",".join("?" * rank)}] y) <{", ".join([WEIGHTS, *constants])}>
    {{ {body} }}"""


def static_models(b: int) -> dict[str, str]:
    """Each takes [b, 3, 4], and treats its samples apart."""

    def of(rank: int, body: str, *constants: str) -> str:
        return model([b, 3, 4], rank, body, *constants)

    filled = "ConstantOfShape <value = float[1] {0.5}>"
    return {
        "flattened": of(2, "r = Reshape (x, s)  y = Softmax (r)", ints("s", b, -1)),
        "rows": of(
            3,
            "r = Reshape (x, s)  p = Gemm (r, w)  y = Reshape (p, t)",
            ints("s", b * 3, 4),
            ints("t", b, -1, 4),
        ),
        "heads": of(
            3,
            """f = Transpose <perm = [1, 0, 2]> (x)  r = Reshape (f, s)
            q = Transpose <perm = [1, 0, 2]> (r)  k = Transpose <perm = [1, 2, 0]> (r)
            p = MatMul (q, k)  a = Softmax (p)  m = MatMul (a, q)
            n = Transpose <perm = [1, 0, 2]> (m)  o = Reshape (n, t)  u = Reshape (o, v)
            y = Transpose <perm = [1, 0, 2]> (u)""",
            ints("s", 3, b * 2, 2),
            ints("t", 3 * b, 4),
            ints("v", 3, b, 4),
        ),
        "biased": of(
            3,
            "r = Reshape (x, s)  c = Tile (k, u)  a = Add (r, c)  y = Reshape (a, t)",
            "float[3,1] k = {1, 2, 3}",
            ints("s", b * 3, 4),
            ints("t", b, 3, 4),
            ints("u", b, 1),
        ),
        "expanded": of(3, "e = Expand (x, s)  y = Neg (e)", ints("s", b, 3, 4)),
        "filled": of(3, f"c = {filled} (s)  y = Add (x, c)", ints("s", b, 3, 4)),
        "token": of(
            3,
            "t = Tile (c, s)  y = Concat <axis = 1> (t, x)",
            "float[1,1,4] c = {1, 2, 3, 4}",
            ints("s", b, 1, 1),
        ),
        "resized": of(3, "y = Resize (x, , , s)", ints("s", b, 3, 8)),
        "sliced": of(3, "y = Slice (x, s, t)", ints("s", 0, 1), ints("t", b, 3)),
        "indexed": of(3, "y = Gather (x, s)", ints("s", *range(b))),
        "recurrent": of(
            3,
            f"""f = Transpose <perm = [1, 0, 2]> (x)  h = {filled} (s)  k = Unsqueeze (w, z)
            all, last = RNN <hidden_size = 4> (f, k, k, , , h)
            y = Transpose <perm = [1, 0, 2]> (last)""",
            ints("s", 1, b, 4),
            ints("z", 0),
        ),
        "branch": of(
            2,
            f"""y = If (c) <then_branch = a () => (float[{b},12] t) {{ t = Reshape (x, s) }},
                else_branch = b () => (float[{b},12] e) {{ e = Flatten (x) }}>""",
            "bool c = {1}",
            ints("s", b, 12),
        ),
    }


@pytest.mark.parametrize("size", ["N", "?", "6"])
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", static_models(1))
def test_samples_give_what_they_gave_in_the_old_batch(name, batch, size):
    static = static_models(batch)[name]
    x = np.random.default_rng(0).normal(size=(6, 3, 4)).astype(np.float32)
    expected = np.concatenate([run(static, {"x": part})["y"] for part in np.split(x, 6 // batch)])
    for after in ("", ",simplify"):
        freed = optimize(static, f"set-shapes(x=[{size},3,4]){after}")
        assert_close(run(freed, {"x": x})["y"], expected, atol=1e-6)


@pytest.mark.parametrize("batch", [1, 2])
def test_two_sizes_that_are_merged_and_parted_again(batch):
    body = "r = Reshape (x, s)  p = Gemm (r, w)  y = Reshape (p, t)"
    static = model([batch, 3, 4], 4, body, ints("s", -1, 4), ints("t", batch, 3, 2, 2))
    freed = optimize(static, "set-shapes(x=[N,S,4])")
    x = np.random.default_rng(0).normal(size=(5, 7, 4)).astype(np.float32)
    w = np.sin(np.arange(16)).round(2).reshape(4, 4).astype(np.float32)
    assert_close(run(freed, {"x": x})["y"], (x @ w).reshape(5, 7, 2, 2), atol=1e-6)


def test_a_batch_beside_a_size_that_was_dynamic():
    static = model([1, 3, 4], 4, "y = Reshape (x, s)", ints("s", 1, -1, 2, 2))
    freed = optimize(static.replace("[1, 3, 4]", "[1,S,4]"), "set-shapes(x=[N,S,4])")
    assert run(freed, {"x": np.ones((5, 7, 4), np.float32)})["y"].shape == (5, 7, 2, 2)


@pytest.mark.parametrize(
    ("batch", "rank", "body", "constants", "words"),
    [
        (1, 1, "r = Reshape (x, s)  [n] y = Softmax (r)", [ints("s", 12)], "mix samples"),
        (
            1,
            2,
            "r = Reshape (x, s)  [n] y = ReduceSum (r, z)",
            [ints("s", 3, 4), ints("z", 0)],
            "mix",
        ),
        (1, 2, "r = Reshape (x, s)  [n] y = Gemm <transB = 1> (r, r)", [ints("s", 3, 4)], "mix"),
        (1, 4, "u = Unsqueeze (x, s)  [n] y = Add (x, u)", [ints("s", 1)], "mix"),
        (1, 2, "[n] y = Gather (x, i)", ["int64 i = {0}"], "indices"),
        (1, 2, "[n] y = Squeeze (x)", [], "removes"),
        (2, 2, "[n] y = Reshape (x, s)", [ints("s", 3, 8)], "one axis"),
        (2, 3, "[n] y = Add (x, c)", ["float[2,1,1] c = {1, 2}"], "old size"),
        (2, 3, "[n] y, z = Split (x, s)", [ints("s", 1, 1)], "old size"),
        (2, 3, "[n] y = Slice (x, s, t)", [ints("s", 1), ints("t", 2)], "bounds"),
    ],
)
def test_refusals_name_the_node(batch, rank, body, constants, words):
    error = refusal(model([batch, 3, 4], rank, body, *constants), "set-shapes(x=[N,3,4])")
    assert 'node "n"' in error
    assert words in error


def scaled(body: str, k: float, batch: int = 5, rank: int = 2) -> str:
    return model([batch, 3, 4], rank, body, f"float k = {{{k}}}", ints("z", 0), ints("one", 1))


SUM = "s = ReduceSum <keepdims = 0> (x, z)"
MEAN = "s = ReduceMean <keepdims = 0> (x, z)"
ROWS = "r = ReduceMax <keepdims = 0> (x, one)"


@pytest.mark.parametrize("size", ["N", "7"])
@pytest.mark.parametrize(
    "text",
    [
        scaled(f"{SUM} [n] y = Div (s, k)", 5),
        scaled(f"{SUM} [n] y = Div (s, k)", 1, batch=1),
        scaled(f"{SUM} [n] y = Div (s, k)", 4),
        scaled(f"{SUM} [n] y = Div (s, k)", 10),
        scaled(f"{SUM} [n] y = Mul (k, s)", 0.2),
        scaled(f"{SUM} q = Reciprocal (k) t = Transpose (s) [n] y = Mul (t, q)", 5),
        scaled("[n] d = Div (x, k) y = ReduceSum <keepdims = 0> (d, z)", 5),
        scaled("s = ReduceSum <keepdims = 0> (x) [n] y = Div (s, k)", 60, rank=0),
        scaled("s = ReduceSum <keepdims = 0> (x) [n] y = Div (s, k)", 12, batch=1, rank=0),
        scaled("s = ReduceL2 <keepdims = 0> (x, z) [n] y = Div (s, k)", 5**0.5),
        scaled(f"{MEAN} [n] y = Mul (s, k)", 5),
        scaled(f"{MEAN} [n] y = Mul (s, k)", 1.25),
        scaled(f"{ROWS} t = Transpose (r) s = MatMul (t, r) [n] y = Div (s, k)", 5),
        scaled(f"{ROWS} [n] y = Gemm <transA = 1, alpha = 0.2> (r, r)", 0),
        scaled('s = Einsum <equation = "bij,bik->jk"> (x, x) [n] y = Div (s, k)', 5),
        scaled("[n] y = ReduceSum <keepdims = 0> (x, z)", 0, batch=1),
        scaled(f"{ROWS} t = Transpose (r) [n] y = MatMul (t, r)", 0, batch=1),
        scaled(f"{MEAN} [n] y = Div (s, k)", 0, batch=1),
    ],
)
def test_a_number_made_from_the_old_count_is_refused(text, size):
    error = refusal(text, f"set-shapes(x=[{size},3,4])")
    assert 'node "n"' in error
    assert "old size" in error


@pytest.mark.parametrize(
    ("body", "k", "expected"),
    [
        (f"{SUM} y = Div (s, k)", 3, lambda x: x.sum(0) / 3),
        (f"{SUM} y = Mul (s, k)", 5, lambda x: x.sum(0) * 5),
        (f"{MEAN} y = Div (s, k)", 5, lambda x: x.mean(0) / 5),
        ("s = ReduceSum <keepdims = 0> (x, one) y = Div (s, k)", 5, lambda x: x.sum(1) / 5),
        (
            f"{SUM} d = Shape <end = 1> (x) c = Cast <to = 1> (d) y = Div (s, c)",
            0,
            lambda x: x.mean(0),
        ),
        (
            f"{MEAN} d = Sub (x, s) m = Mul (d, k) y = ReduceMax <keepdims = 0> (m, one)",
            5,
            lambda x: (5 * (x - x.mean(0))).max(1),
        ),
    ],
)
def test_other_scales_of_a_sum_stay(body, k, expected):
    freed = optimize(scaled(body, k), "set-shapes(x=[N,3,4])")
    x = np.random.default_rng(0).normal(size=(7, 3, 4)).astype(np.float32)
    assert_close(run(freed, {"x": x})["y"], expected(x), atol=1e-5)


def test_attention_over_one_position_is_freed():
    body = (
        "k = Transpose <perm = [0, 2, 1]> (x) s = MatMul (x, k) p = Softmax (s) y = MatMul (p, x)"
    )
    freed = optimize(model([2, 1, 4], 3, body), "set-shapes(x=[2,S,4])")
    x = np.random.default_rng(0).normal(size=(2, 5, 4)).astype(np.float32)
    assert_close(run(freed, {"x": x})["y"], run(model([2, 5, 4], 3, body), {"x": x})["y"])


@pytest.mark.parametrize("between", ["none", "simplify"])
@pytest.mark.parametrize(
    ("first", "name"), [("loss(kind=mean),joint", "joint"), ("mode(train=true)", "mode")]
)
def test_what_training_made_for_the_old_sizes_is_refused(first, name, between):
    body = "p = MatMul (x, w)  y = BatchNormalization (p, s, b, m, v)"
    text = model([5, 3, 4], 3, body, *(f"float[3] {name} = {{1, 2, 3}}" for name in "sbmv"))
    error = refusal(optimize(text, f"{first},{between}"), "set-shapes(x=[N,3,4])")
    assert f"put set-shapes before {name}" in error
