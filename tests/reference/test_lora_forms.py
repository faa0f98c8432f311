"""Whatever form a linear layer has, its adapter acts as a change of its weight would."""

import numpy as np
import pytest
from onnx import numpy_helper

from support import as_model, assert_close, check_gradients, make_inputs, op_counts, optimize, run
from support.lora import adapters_of, change_of, model_of, trained, with_weights
from support.published import weights_of

RNG = np.random.default_rng(0)
IN, OUT = 16, 24
WEIGHTS = {
    "w": RNG.normal(0, 0.3, (IN, OUT)).astype("f"),
    "t": RNG.normal(0, 0.3, (OUT, IN)).astype("f"),
    "h": RNG.normal(0, 0.3, (IN, OUT)).astype(np.float16),
    "d": RNG.normal(0, 0.3, (IN, OUT)),
    "a_qkv_weight": RNG.normal(0, 0.3, (IN, OUT)).astype("f"),
    "b": RNG.normal(0, 0.3, OUT).astype("f"),
    "levels": RNG.integers(-60, 60, (IN, OUT), np.int8),
    "rows": RNG.integers(-60, 60, (OUT, IN), np.int8),
    "nibbles": RNG.integers(0, 256, (OUT, 1, IN // 2), np.uint8),
    "codes": RNG.integers(0, 256, OUT * IN // 2, np.uint8),
    "steps": RNG.uniform(0.005, 0.01, OUT).astype("f"),
    "blocks": RNG.uniform(0.005, 0.01, (2, OUT)).astype("f"),
    "sums": RNG.integers(-500, 500, OUT, np.int32),
    "step": np.float32(0.01),
    "sx": np.float32(1 / 32),
    "sy": np.float32(0.11),
    "middle": np.uint8(128),
    "zero": np.int8(0),
    "half": np.float32(0.5),
    "two": np.int64(2),
}
MS = "com.microsoft"
TOKENS, ROWS = "float[N,S,16] x) => (float[N,S,24] y", "float[N,16] x) => (float[N,24] y"
ATTENDS = "float[N,S,16] x) => (float[N,S,8] y"
DYNAMIC = "q, s, z = DynamicQuantizeLinear (x)"
STATIC = "q = QuantizeLinear (x, sx, middle)"


def built(ports, nodes, opset=18):
    return model_of(f"g ({ports}) {{ {nodes} }}", WEIGHTS, opset)


def feeds_of(model, size=3):
    """On the grid of the static quantiser."""
    feeds = make_inputs(model, size)
    return feeds | {"x": (np.round(feeds["x"].clip(-3, 3) * 32) / 32).astype(feeds["x"].dtype)}


FLOAT = {
    "MatMul": (TOKENS, "p = MatMul (x, w) y = Add (b, p)"),
    "vector": ("float[16] x) => (float[24] y", "y = MatMul (x, w)"),
    "on the left": ("float[N,16,S] x) => (float[N,24,S] y", "y = MatMul (t, x)"),
    "through copies": (TOKENS, "u = Identity (t) v = Transpose (u) y = MatMul (x, v)"),
    "double": ("double[N,16] x) => (double[N,24] y", "y = MatMul (x, d)"),
    "Gemm": (ROWS, "y = Gemm <transB = 1, alpha = 0.5, beta = 2.0> (x, t, b)"),
    "Conv1D": (ROWS, "p = Gemm (x, w, b) y = Mul (p, half)"),
    "transA": ("float[16,N] x) => (float[N,24] y", "y = Gemm <transA = 1> (x, w)"),
    "Gemm on the left": (
        "float[N,16] x) => (float[24,N] y",
        "y = Gemm <transA = 1, transB = 1> (w, x)",
    ),
    "both ways": (
        "float[N,16] x) => (float[N,16] y",
        "p = MatMul (x, w) r = Tanh (p) y = Gemm <transB = 1> (r, w)",
    ),
    "FusedMatMul": (
        "float[N,16,S] x) => (float[N,S,24] y",
        f"y = {MS}.FusedMatMul <transA = 1, transB = 1, alpha = 0.25> (x, t)",
    ),
    "FusedGemm": (
        ROWS,
        f'y = {MS}.FusedGemm <activation = "Tanh", alpha = 0.5, beta = 2.0, transB = 1> (x, t, b)',
    ),
    "FusedGemm without bias": (ROWS, f'y = {MS}.FusedGemm <activation = "Tanh"> (x, w)'),
    "Attention": (ATTENDS, f"y = {MS}.Attention <num_heads = 2, unidirectional = 1> (x, w, b)"),
    "branches": (
        TOKENS,
        """total = ReduceSum <keepdims = 0> (x) c = Greater (total, half)
        y = If (c) <then_branch = a () => (float[N,S,24] p) { p = MatMul (x, w) },
                    else_branch = e () => (float[N,S,24] n) { m = MatMul (x, w) n = Neg (m) }>""",
    ),
    "loop": (
        "float[N,24] x) => (float[N,24] y",
        """y = Loop (two, , x) <body = l (int64 i, bool c, float[N,24] u) => (
          bool k, float[N,24] v) {
          k = Identity (c) p = MatMul (u, t) r = Tanh (p) v = MatMul (r, w) }>""",
    ),
}


def with_changed_weights(model, adapters):
    weights = weights_of(model)
    for name in (name.removesuffix(".lora_A") for name in adapters if name.endswith("A")):
        change = change_of(adapters, name)
        weights[name] = weights[name] + (
            change if change.shape == weights[name].shape else change.T
        )
    return with_weights(model, weights)


@pytest.mark.parametrize("form", FLOAT)
def test_float_layer(form, tmp_path):
    model = built(*FLOAT[form])
    fresh = optimize(model, "lora(rank=2)")
    tuned = trained(fresh, tmp_path)
    changed = with_changed_weights(model, adapters_of(tuned))
    merged = optimize(tuned, "merge-lora")
    assert merged.graph.node == optimize(model, "dce").graph.node
    assert list(weights_of(merged)) == list(weights_of(model))
    others = [
        optimize(tuned, f"{first},merge-lora") for first in ("simplify", "decompose,simplify")
    ]
    assert not any(adapters_of(other) for other in others)
    feeds = feeds_of(model)
    np.testing.assert_array_equal(run(fresh, feeds)["y"], run(model, feeds)["y"])
    for feeds in (feeds_of(model), feeds_of(model, 1)):
        for result in (tuned, merged, *others):
            assert_close(run(result, feeds)["y"], run(changed, feeds)["y"], atol=2e-5)
    joint = optimize(tuned, "joint")
    check_gradients(joint, feeds_of(joint), elements=8, step=2e-3)


@pytest.mark.parametrize("opset", [7, 9, 11, 13])
def test_old_opsets_stay(opset, tmp_path):
    model = built(ATTENDS, f"y = {MS}.Attention <num_heads = 2> (x, a_qkv_weight, b)", opset)
    tuned = trained(optimize(model, "lora(rank=2,on=v_proj)"), tmp_path)
    assert tuned.opset_import == model.opset_import
    weight = WEIGHTS["a_qkv_weight"].copy()
    weight[:, 16:] += change_of(adapters_of(tuned), "a_qkv_weight.v_proj")
    feeds = feeds_of(model)
    expected = run(with_weights(model, {"a_qkv_weight": weight}), feeds)["y"]
    for result in (tuned, optimize(tuned, "merge-lora")):
        assert_close(run(result, feeds)["y"], expected, atol=2e-5)


def test_layer_without_a_kernel(tmp_path):
    model = built(TOKENS, f"y = {MS}.GemmFastGelu (x, w, b)")
    tuned = trained(optimize(model, "lora"), tmp_path)
    changed, feeds = with_changed_weights(model, adapters_of(tuned)), feeds_of(model)
    actual, expected = (run(optimize(m, "decompose"), feeds)["y"] for m in (tuned, changed))
    assert_close(actual, expected, atol=2e-5)
    assert optimize(tuned, "merge-lora").graph.node == model.graph.node


def test_half_precision_has_float_adapters(tmp_path):
    model = built("float16[N,16] x) => (float16[N,24] y", "y = MatMul (x, h)")
    fresh, feeds = optimize(model, "lora"), feeds_of(model)
    assert {w.dtype for w in adapters_of(fresh).values()} == {np.dtype("f")}
    np.testing.assert_array_equal(run(fresh, feeds)["y"], run(model, feeds)["y"])
    tuned = trained(fresh, tmp_path)
    changed = with_changed_weights(model, adapters_of(tuned))
    assert_close(run(tuned, feeds)["y"], run(changed, feeds)["y"], atol=5e-3)
    merged = optimize(tuned, "merge-lora")
    assert merged.graph.node == model.graph.node
    np.testing.assert_array_equal(weights_of(merged)["h"], weights_of(changed)["h"])


NBITS = f"{MS}.MatMulNBits <K = 16, N = 24, bits = 4, block_size = 16>"
SUMS = f"{DYNAMIC} i = MatMulInteger (q, levels, z, zero) f = Cast <to = 1> (i)"
# The weight, the node's own factor, the step of its result, and the model.
QUANTIZED = {
    "QDQ": ("levels", 1, 0, TOKENS, "v = DequantizeLinear (levels, steps) y = MatMul (x, v)"),
    "blocked": (
        *("levels", 1, 0, TOKENS),
        "v = DequantizeLinear <axis = 0, block_size = 8> (levels, blocks) y = MatMul (x, v)",
        21,
    ),
    "MatMulInteger": ("levels", 1, 0, TOKENS, f"{SUMS} m = Mul (s, step) y = Mul (f, m)"),
    "two scalings": ("levels", 1, 0, TOKENS, f"{SUMS} m = Mul (f, steps) y = Mul (s, m)"),
    "MatMulIntegerToFloat": (
        *("levels", 1, 0, TOKENS),
        f"{STATIC} y = {MS}.MatMulIntegerToFloat (q, levels, sx, steps, middle, , b)",
    ),
    "DynamicQuantizeMatMul": (
        *("levels", 1, 0, TOKENS),
        f"y = {MS}.DynamicQuantizeMatMul (x, levels, steps, , b)",
    ),
    "QLinearMatMul": (
        *("levels", 1, 0.11, TOKENS),
        f"""{STATIC} r = QLinearMatMul (q, sx, middle, levels, step, zero, sy, middle)
        y = DequantizeLinear (r, sy, middle)""",
    ),
    "QGemm": (
        *("rows", 0.5, 0.11, ROWS),
        f"""{STATIC} r = {MS}.QGemm <transB = 1, alpha = 0.5> (
          q, sx, middle, rows, step, zero, sums, sy, middle)
        y = DequantizeLinear (r, sy, middle)""",
    ),
    "QGemm to float": (
        *("levels", 1, 0, ROWS),
        f"{STATIC} y = {MS}.QGemm (q, sx, middle, levels, step, zero, sums)",
    ),
    "MatMulNBits": ("nibbles", 1, 0, TOKENS, f"y = {NBITS} (x, nibbles, steps, , , b)"),
    "MatMulBnb4": (
        *("codes", 1, 0, TOKENS),
        f"y = {MS}.MatMulBnb4 <K = 16, N = 24, block_size = 16, quant_type = 1> (x, codes, steps)",
    ),
}


@pytest.mark.parametrize("form", QUANTIZED)
def test_quantized_layer(form, tmp_path):
    weight, factor, step, *graph = QUANTIZED[form]
    model = built(*graph)
    fresh, feeds = optimize(model, "lora(rank=2)"), feeds_of(model)
    base = run(model, feeds)["y"]
    np.testing.assert_array_equal(run(fresh, feeds)["y"], base)
    tuned = trained(fresh, tmp_path)
    adapters = adapters_of(tuned)
    expected = base + factor * feeds["x"] @ change_of(adapters, weight)
    merged = optimize(tuned, "merge-lora")
    np.testing.assert_array_equal(weights_of(merged)[weight], WEIGHTS[weight])
    for result in (tuned, merged):
        assert_close(run(result, feeds)["y"], expected, atol=2e-5 + step)

    seed = RNG.normal(size=base.shape).astype("f")
    gradients = run(optimize(tuned, "joint"), feeds | {"y.grad": seed})
    by_change = 4 * factor * seed.reshape(-1, OUT).T @ feeds["x"].reshape(-1, IN)
    a, b = (f"{weight}.lora_{side}" for side in "AB")
    assert [name for name in gradients if name.endswith(".grad")] == [f"{a}.grad", f"{b}.grad"]
    assert_close(gradients[f"{a}.grad"], adapters[b].T @ by_change, atol=1e-4)
    assert_close(gradients[f"{b}.grad"], by_change @ adapters[a].T, atol=1e-4)


@pytest.mark.parametrize(
    "form",
    ["blocked", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "MatMulNBits", "MatMulBnb4"],
)
@pytest.mark.parametrize("first", ["decompose", "decompose,simplify"])
def test_quantized_layer_that_was_lowered(form, first, tmp_path):
    model = optimize(built(*QUANTIZED[form][3:]), first)
    tuned, feeds = trained(optimize(model, "lora"), tmp_path), feeds_of(model)
    feeds["x"].flat[:2] = -4, 127 / 32  # the dynamic quantiser then has the same grid
    (name,) = {name.rpartition(".")[0] for name in adapters_of(tuned)}
    expected = run(model, feeds)["y"] + feeds["x"] @ change_of(adapters_of(tuned), name)
    assert_close(run(tuned, feeds)["y"], expected, atol=2e-5)


@pytest.mark.parametrize(
    ("mask", "given", "stays_fused"),
    [
        ("int32[N,S]", [[1, 1, 0], [1, 1, 1], [1, 0, 0]], True),
        ("int32[3]", [2, 3, 1], True),
        ("int32[6]", [2, 3, 3, 0, 1, 0], False),
    ],
)
def test_quantized_attention(mask, given, stays_fused, tmp_path):
    ports = f"{mask} mask, {ATTENDS}".replace("N", "3")
    node = f"{MS}.QAttention <num_heads = 2> (q, levels, b, sx, step, mask, middle, zero)"
    model = built(ports, f"{STATIC} y = {node}")
    feeds = feeds_of(model) | {"mask": np.array(given, np.int32)}
    fresh = optimize(model, "lora(rank=2)")
    assert_close(run(fresh, feeds)["y"], run(model, feeds)["y"], atol=1e-6)
    assert op_counts(fresh)["MultiHeadAttention"] == stays_fused
    tuned = trained(fresh, tmp_path)
    np.testing.assert_array_equal(weights_of(tuned)["levels"], WEIGHTS["levels"])
    weight = WEIGHTS["levels"] * WEIGHTS["step"] + change_of(adapters_of(tuned), "levels")
    twin = built(ports, f"y = {MS}.Attention <num_heads = 2> (x, w, b, mask)")
    expected = run(with_weights(twin, {"w": weight}), feeds)["y"]
    assert_close(run(optimize(tuned, "merge-lora"), feeds)["y"], expected, atol=2e-5)
    joint = optimize(tuned, "joint")
    check_gradients(joint, feeds_of(joint) | feeds, elements=8, step=2e-3)


@pytest.mark.parametrize("form", ["MatMul", "FusedGemm", "Attention"])
def test_a_step_computes_nothing_of_the_weight_s_size(form):
    step = optimize(built(*FLOAT[form]), "lora(rank=2),joint,infer-shapes")
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in step.graph.value_info
    }
    products = [node.output[0] for node in step.graph.node if node.op_type in ("MatMul", "Gemm")]
    assert products
    assert [name for name in products if np.prod(shapes.get(name, 0)) >= IN * OUT] == []


def test_a_rounding_float16_product_keeps_its_kernel():
    """Between nodes that run in float, onnxruntime would widen it too, and lose its scales."""
    model = as_model("""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float16[n,64] x) => (float[n,32] y) {
      h = Sin (x)
      p = com.microsoft.MatMulNBits <K=64, N=32, block_size=32, accuracy_level=4> (h, w, scales)
      y = Cast <to = 1> (p) }""")
    random = np.random.default_rng(0)
    packed = random.integers(0, 256, (32, 2, 16), np.uint8)
    for name, array in {"w": packed, "scales": np.full((32, 2), 0.05, np.float16)}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    feeds = {"x": random.normal(size=(3, 64)).astype(np.float16)}
    expected = run(model, feeds)["y"]
    assert np.abs(expected).max() > 1
    np.testing.assert_allclose(run(optimize(model, "lora,merge-lora"), feeds)["y"], expected)
