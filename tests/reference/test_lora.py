"""Which layers `lora` adapts, what it freezes, and what `merge-lora` leaves."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from safetensors.numpy import save_file

from support import assert_same_outputs, onnxopt, op_counts, optimize, refusal, run, signature
from support.lora import (
    TOKENS,
    adapted_weights,
    adapters_of,
    decoder,
    model_of,
    parameters_of,
    trained,
)
from support.program import warnings_of
from support.published import weights_of
from support.training import train

pytestmark = pytest.mark.usefixtures("check_environment")

RNG = np.random.default_rng(0)
BLOCK = ["onnx::down", "onnx::k", "onnx::q", "onnx::up", "onnx::v"]
ADAPTERS = [f"{name}.lora_{side}" for name in BLOCK for side in "AB"]
BIAS = "model.layers.0.mlp.up_proj.bias"
ANGLES = np.outer(np.arange(16), np.arange(16)) * np.pi / 8
WEIGHTS = {name: RNG.normal(0, 0.3, (16, 16)).astype("f") for name in ("u", "v", "w")} | {
    "gain": RNG.normal(1, 0.1, 16).astype("f"),
    "stack": RNG.normal(size=(2, 16, 16)).astype("f"),
    "dft": np.cos(ANGLES).astype("f"),
    "levels": RNG.integers(-60, 60, (16, 16), np.int8),
    "step": np.float32(0.01),
    "two": np.int64(2),
}


def small(nodes, outputs="float[2,2,16] y", functions=""):
    return model_of(f"g (float[2,2,16] x) => ({outputs}) {{ {nodes} }}", WEIGHTS, 18, functions)


def test_start_is_seeded_and_pefts():
    first, again, other = (
        adapters_of(optimize(decoder(), p)) for p in ("lora", "lora(seed=0)", "lora(seed=1)")
    )
    a = first["onnx::down.lora_A"]
    assert (a.shape, first["onnx::down.lora_B"].shape) == ((8, 12), (8, 8))
    assert 0.9 < np.abs(a).max() * 12**0.5 <= 1
    assert not any(first[name].any() for name in first if name.endswith("B"))
    assert_same_outputs(again, first, rtol=0, atol=0)
    assert not np.array_equal(other["onnx::down.lora_A"], a)
    assert not np.array_equal(first["onnx::q.lora_A"], first["onnx::k.lora_A"])


def test_interface_stays():
    model, adapted = decoder(), optimize(decoder(), "lora")
    assert (adapted.graph.input, adapted.graph.output) == (model.graph.input, model.graph.output)


@pytest.mark.parametrize(
    "pipeline",
    [
        "lora",
        "lora,simplify",
        "lora,decompose,simplify",
        "simplify,lora",
        "strip-weights,lora",
        "lora,strip-weights",
    ],
)
def test_adapters_are_the_only_parameters(pipeline):
    assert parameters_of(optimize(decoder(), pipeline)) == ADAPTERS


def test_other_weights_can_be_trained_too():
    adapted = optimize(decoder(), "lora")
    assert parameters_of(adapted, "joint(wrt=@parameters,wrt=*.bias)") == [BIAS, *ADAPTERS]
    assert parameters_of(adapted, "joint(freeze=*.self_attn.*)") == ADAPTERS[:2] + ADAPTERS[6:8]
    with_head = parameters_of(adapted, "head(classes=2,from=normal,output=labels),joint")
    assert with_head == ["classifier.bias", "classifier.weight", *ADAPTERS]
    early = "head(classes=2,from=normal,output=labels),lora"
    assert 'lora freezes "classifier"' in warnings_of(decoder(), early)


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        ("on=q_proj,on=v_proj", ["onnx::q", "onnx::v"]),
        ("on=*.mlp.*", ["onnx::down", "onnx::up"]),
        ("on=model.layers.0.self_attn.k_proj", ["onnx::k"]),
        ('on="onnx::up"', ["onnx::up"]),
        ("on=lm_head", ["model.embed.weight"]),
    ],
)
def test_chosen_layers(on, expected):
    assert adapted_weights(decoder(), f"lora({on})") == expected


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (decoder(head="proj_out"), BLOCK),
        (small("y = MatMul (x, w)"), ["w"]),
        (small("p = MatMul (x, v) r = Relu (p) l = MatMul (r, w) y = Softmax (l)"), ["v"]),
        (small("p = MatMul (x, v) l = MatMul (p, w) y = Add (l, x)"), ["v", "w"]),
        (small("p = MatMul (x, v) l = MatMul (p, w) y = LayerNormalization (l, gain)"), ["v", "w"]),
        (small("p = MatMul (x, dft) l = MatMul (p, v) y = MatMul (l, w)"), ["v"]),
    ],
    ids=["tied head", "one layer", "classifier", "residual", "normalised", "table"],
)
def test_default_layers(model, expected):
    assert adapted_weights(model) == expected


@pytest.mark.parametrize(
    ("node", "named"),
    [
        ("y = MatMul (p, stack)", '"stack" (its weight is not known to be one matrix)'),
        ('y = Einsum <equation = "bsd,dh->bsh"> (p, w)', '"w" (Einsum reads it)'),
        (
            """m, y = Loop (two, , w, p)
              <body = l (int64 i, bool c, float[16,16] n, float[2,2,16] a)
              => (bool k, float[16,16] o, float[2,2,16] b) {
                k = Identity (c) o = Identity (n) b = MatMul (a, n) }>""",
            '"w" (Loop reads it)',
        ),
        (
            """q, s, z = DynamicQuantizeLinear (p)
            i = MatMulInteger (q, levels) y = Cast <to = 1> (i)""",
            '"levels" (the scales',
        ),
    ],
)
def test_what_cannot_be_adapted_is_named(node, named):
    assert named in warnings_of(small(f"p = MatMul (x, v) {node}"), "lora")


@pytest.mark.parametrize(
    ("pipeline", "status", "message"),
    [
        ("lora(on=q_prj)", 1, 'did you mean "q_proj"'),
        ("lora(rank=0)", 2, "rank must be"),
        ("lora(alpha=0)", 2, "alpha must be"),
        ("lora,lora", 1, "has an adapter already"),
        ("joint,lora", 1, "has its backward pass"),
        ("lora,joint,merge-lora", 1, "has its backward pass"),
        ("strip-weights,lora,merge-lora", 1, "run bind-weights first"),
    ],
)
def test_refusals(pipeline, status, message):
    assert message in refusal(decoder(), pipeline, status=status)


def test_a_damaged_record_is_refused():
    adapted = optimize(decoder(), "lora")
    for entry in (p for value in adapted.graph.value_info for p in value.metadata_props):
        if entry.key == "onnxopt.adapter.column":
            entry.value = "1000000"
    assert "is damaged" in refusal(adapted, "merge-lora")


def test_training_and_merging(tmp_path):
    model = decoder()
    adapted = optimize(model, "lora(rank=4)")
    step = optimize(adapted, "loss(kind=next-token),joint,optimizer(kind=adamw,lr=0.01),simplify")
    batch = TOKENS | {"target": TOKENS["ids"]}
    (first, _), *_, (last, state) = train(step, [batch] * 20)
    assert last < 0.9 * first
    save_file(state, tmp_path / "state.safetensors")
    merged = optimize(adapted, f'bind-weights(file="{tmp_path}/state.safetensors"),merge-lora')
    assert merged.graph.node == model.graph.node
    results = run(step, batch | state)
    assert_same_outputs(run(merged, TOKENS), {n: results[n] for n in ("logits", "values")})
    assert b"onnxopt." not in merged.SerializeToString()
    assert parameters_of(merged) == parameters_of(model)


def test_merging_at_once_gives_the_model_back():
    assert optimize(decoder(), "lora,merge-lora") == decoder()


def test_a_tied_weight_keeps_its_adapter(tmp_path):
    tuned = trained(optimize(decoder(), "lora(on=lm_head),lora(on=q_proj,rank=2)"), tmp_path)
    merged = optimize(tuned, "merge-lora")
    assert list(adapters_of(merged)) == [f"model.embed.weight.lora_{side}" for side in "AB"]
    assert_same_outputs(run(merged, TOKENS), run(tuned, TOKENS))
    assert parameters_of(merged) == parameters_of(decoder())


@pytest.mark.parametrize("between", ["dce", "simplify"])
def test_a_tuned_quantized_file_can_be_tuned_again(between, tmp_path):
    model = small("m = DequantizeLinear (levels, step) p = MatMul (x, m) y = Mul (p, gain)")
    feeds = {"x": RNG.normal(size=(2, 2, 16)).astype("f")}
    once = optimize(trained(optimize(model, "lora"), tmp_path), f"merge-lora,{between}")
    assert parameters_of(once) == ["gain"]
    again = optimize(once, "lora(rank=2)")
    assert parameters_of(again) == ["levels.lora_A", "levels.lora_B"]
    assert_same_outputs(run(again, feeds), run(once, feeds), rtol=0, atol=0)
    twice = trained(again, tmp_path)
    assert_same_outputs(run(optimize(twice, "merge-lora"), feeds), run(twice, feeds))


def test_stripped_weights_can_be_bound_later(tmp_path):
    file = f'file="{tmp_path}/weights.safetensors"'
    adapted = optimize(optimize(decoder(), f"strip-weights({file})"), "lora")
    tuned = trained(optimize(adapted, f"bind-weights({file})"), tmp_path)
    assert parameters_of(tuned) == ADAPTERS
    merged = optimize(tuned, "merge-lora")
    assert merged.graph.node == decoder().graph.node
    assert_same_outputs(run(merged, TOKENS), run(tuned, TOKENS))
    assert parameters_of(merged) == parameters_of(decoder())


def in_constant_nodes():
    model = small("p = MatMul (x, v) q = Mul (p, gain) y = MatMul (q, w)")
    for tensor in model.graph.initializer:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
    del model.graph.initializer[:]
    return model


def in_a_branch():
    model = small(
        """t = ReduceMax <keepdims = 0> (x) c = Greater (t, step)
        p = If (c) <then_branch = a () => (float[2,2,16] r) { r = MatMul (x, inner) },
                    else_branch = e () => (float[2,2,16] n) { n = Neg (x) }> y = MatMul (p, w)"""
    )
    branch = model.graph.node[2].attribute[0].g
    branch.initializer.append(numpy_helper.from_array(WEIGHTS["v"], "inner"))
    return model


LAYER = '<domain: "local", opset_import: ["" : 18]> Layer (a, m) => (b) { b = MatMul (a, m) }'


@pytest.mark.parametrize(
    "model",
    [
        in_constant_nodes(),
        in_a_branch(),
        small("p = local.Layer (x, v) y = local.Layer (p, w)", functions=LAYER),
    ],
    ids=["Constant", "branch", "function"],
)
def test_weights_out_of_reach(model, tmp_path):
    feeds = {"x": RNG.normal(size=(2, 2, 16)).astype("f")}
    tuned = trained(optimize(model, "lora"), tmp_path)
    assert len(adapters_of(tuned)) == 2
    assert not np.allclose(run(tuned, feeds)["y"], run(model, feeds)["y"])
    merged = optimize(tuned, "merge-lora")
    assert op_counts(merged)["MatMul"] == 2
    assert_same_outputs(run(merged, feeds), run(tuned, feeds))
    assert parameters_of(merged) == parameters_of(model)


@pytest.mark.parametrize(
    ("name", "options", "parts"),
    [
        (
            "model.layers.0.attn.qkv_proj.MatMul.weight",
            "",
            {"q_proj": 32, "k_proj": 16, "v_proj": 16},
        ),
        ("model.layers.0.attn.qkv_proj.MatMul.weight", "on=k_proj", {"k_proj": 16}),
        ("model.layers.0.attn.qkv_proj.MatMul.weight", "split=false", {"weight": 64}),
        ("model.layers.0.self_attn.qkv_proj.weight", "", {"weight": 64}),
    ],
)
def test_packed_projection(name, options, parts, tmp_path):
    text = f"""g (float[1,3,8] x) => (float[1,3,32] y)
    <int32[1] last = {{2}}, int32 total = {{3}}> {{
      p = MatMul (x, "{name}")
      y, k, v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (
        p, , , , , last, total) }}"""
    model = model_of(text, {name: RNG.normal(0, 0.3, (8, 64)).astype("f")})
    tuned = trained(optimize(model, f"lora({options})"), tmp_path)
    adapters = adapters_of(tuned)
    assert {n.split(".")[-2]: len(w) for n, w in adapters.items() if n.endswith("B")} == parts
    merged, feeds = optimize(tuned, "merge-lora"), {"x": RNG.normal(size=(1, 3, 8)).astype("f")}
    assert_same_outputs(run(merged, feeds), run(tuned, feeds))
    changed = (weights_of(merged)[name] != weights_of(model)[name]).any(axis=0)
    assert list(np.flatnonzero(changed)) == list(range(32, 48) if "k_" in options else range(64))


def test_check_accepts_the_passes(tmp_path):
    onnx.save(trained(optimize(decoder(), "lora"), tmp_path), tmp_path / "tuned.onnx")
    onnx.save(decoder(), tmp_path / "model.onnx")
    for pipeline, model in [
        ("lora,loss(kind=mean),joint,simplify", "model.onnx"),
        ("save-adapter(file=peft),merge-lora", "tuned.onnx"),
        ("lora(file=peft),merge-lora", "model.onnx"),
        ("save-adapter(file=a.onnx_adapter)", "tuned.onnx"),
    ]:
        onnxopt("--check", "-p", pipeline, model, "-o", "out.onnx", cwd=tmp_path)


def test_stored_copies_of_a_weight_share_an_adapter(tmp_path):
    text = """g (float[2,16] x) => (float[2,16] hidden) {
      p = MatMul (x, val_1) r = Tanh (p) hidden = Gemm <transB = 1> (r, "fc.weight") }"""
    model = model_of(text, {"val_1": WEIGHTS["w"].T, "fc.weight": WEIGHTS["w"]})
    tuned = trained(optimize(model, "lora"), tmp_path)
    a, b = adapters_of(tuned).values()
    x, weight = RNG.normal(size=(2, 16)).astype("f"), WEIGHTS["w"] + b @ a
    expected = {"hidden": np.tanh(x @ weight.T) @ weight.T}
    for result in (tuned, optimize(tuned, "merge-lora")):
        assert_same_outputs(run(result, {"x": x}), expected)


def test_an_adapter_is_taken_for_no_masked_or_tied_weight(tmp_path):
    adapted = optimize(decoder(), "lora(rank=8)")
    state = {name: np.tril(np.arange(1, 65, dtype="f").reshape(8, 8)) for name in ADAPTERS[2:6]}
    state["onnx::q.lora_B"] = state["onnx::q.lora_B"].T.copy()
    save_file(state, tmp_path / "state.safetensors")
    joint = optimize(adapted, f'bind-weights(file="{tmp_path}/state.safetensors"),joint')
    assert [entry["name"] for entry in signature(joint)["inputs"] if entry["target"]] == [
        "logits.grad"
    ]
    assert not any("mask" in tensor.name for tensor in joint.graph.initializer)


def test_a_reader_that_came_later_keeps_the_weight_unchanged(tmp_path):
    tuned = trained(optimize(small("y = MatMul (x, w)"), "lora"), tmp_path)
    tuned.graph.node.append(onnx.helper.make_node("Neg", ["w"], ["z"]))
    tuned.graph.output.append(onnx.helper.make_tensor_value_info("z", 1, [16, 16]))
    feeds = {"x": RNG.normal(size=(2, 2, 16)).astype("f")}
    assert_same_outputs(run(optimize(tuned, "merge-lora"), feeds), run(tuned, feeds))
