"""Adapters in files of their own: PEFT's, and onnxruntime's."""

import json

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from safetensors.numpy import load_file, save_file

from support import assert_same_outputs, onnxopt, optimize, refusal, run
from support.lora import (
    TOKENS,
    adapters_of,
    decoder,
    model_of,
    parameters_of,
    trained,
    with_weights,
)
from support.published import weights_of

RNG = np.random.default_rng(0)
Q, UP = "model.layers.0.self_attn.q_proj", "model.layers.0.mlp.up_proj"
HEAD = "head(classes=3,from=normal,output=labels)"


def pair(layer, rank=2, inputs=8, outputs=8, dtype=np.float32):
    return {
        f"{layer}.lora_A.weight": RNG.normal(0, 0.3, (rank, inputs)).astype(dtype),
        f"{layer}.lora_B.weight": RNG.normal(0, 0.3, (outputs, rank)).astype(dtype),
    }


def change(tensors, layer):
    a, b = (tensors[f"{layer}.lora_{side}.weight"].astype("f") for side in "AB")
    return (b @ a).T


def loading(folder, tensors, **config):
    """The pass that reads them."""
    named = {f"base_model.model.{name}": tensor for name, tensor in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"} | config))
    return f'lora(file="{folder}")'


def saved(model, folder, options=""):
    optimize(model, f'save-adapter(file="{folder}"{options})')
    tensors = load_file(folder / "adapter_model.safetensors")
    config = json.loads((folder / "adapter_config.json").read_text())
    return {name.removeprefix("base_model.model."): t for name, t in tensors.items()}, config


@pytest.mark.parametrize(
    ("config", "scales", "dtype"),
    [
        ({}, (4, 2), np.float32),
        ({"lora_alpha": 3}, (1.5, 0.75), np.float16),
        ({"lora_alpha": 2, "use_rslora": True}, (2**0.5, 1), ml_dtypes.bfloat16),
        ({"alpha_pattern": {"proj": 9, "^up_proj": 9, "up_proj": 2}}, (4, 0.5), np.float32),
        ({"alpha_pattern": {r"layers\.\d+\..*\.[qk]_?proj$": 1}}, (0.5, 2), np.float32),
    ],
)
def test_scales(config, scales, dtype, tmp_path):
    tensors = pair(Q, dtype=dtype) | pair(UP, 4, 8, 12, dtype)
    adapted = optimize(decoder(), loading(tmp_path, tensors, **config))
    assert len(adapters_of(adapted)) == 4
    weights = weights_of(decoder())
    weights["onnx::q"] = weights["onnx::q"] + scales[0] * change(tensors, Q)
    weights["onnx::up"] = weights["onnx::up"] + scales[1] * change(tensors, UP)
    expected = run(with_weights(decoder(), weights), TOKENS)
    assert_same_outputs(run(adapted, TOKENS), expected)
    saved(adapted, tmp_path / "again")
    again = optimize(decoder(), f'lora(file="{tmp_path}/again/adapter_model.safetensors")')
    assert_same_outputs(run(again, TOKENS), expected)


@pytest.mark.parametrize(
    ("root", "head", "options", "first"),
    [
        ("model.", "lm_head", "", Q),
        ("lm.model.", "lm.lm_head", "", Q),
        ("", "lm_head", "", Q),
        ("model.", "lm_head", ",strip=model,prefix=text.", Q.replace("model", "text")),
    ],
)
def test_names_lose_the_wrapper(root, head, options, first, tmp_path):
    model = decoder(root, head)
    tensors, config = saved(optimize(model, "lora(on=q_proj)"), tmp_path / "new" / "peft", options)
    assert sorted(tensors) == [f"{first}.lora_{side}.weight" for side in "AB"]
    assert (config["target_modules"], config["r"], config["lora_alpha"]) == ([first], 8, 8)
    assert parameters_of(model, f"{loading(tmp_path, pair(Q))},joint")[0] == "onnx::q.lora_A"


def test_a_packed_adapter_is_cut_for_separate_layers(tmp_path):
    layer = Q.replace("q_proj", "qkv_proj")
    tensors = pair(layer, outputs=24)
    merged = weights_of(optimize(decoder(), f"{loading(tmp_path, tensors)},merge-lora"))
    before, after = (
        np.hstack([w[f"onnx::{n}"] for n in "qkv"]) for w in (weights_of(decoder()), merged)
    )
    np.testing.assert_allclose(after, before + 4 * change(tensors, layer), atol=1e-6)


def test_other_parameters_travel_too(tmp_path):
    adapted = optimize(decoder(), f"lora(on=up_proj),{HEAD}")
    names = [*adapters_of(adapted), "classifier.weight", "classifier.bias", f"{UP}.bias"]
    state = {name: RNG.normal(size=weights_of(adapted)[name].shape).astype("f") for name in names}
    save_file(state, tmp_path / "state.safetensors")
    tuned = optimize(adapted, f'bind-weights(file="{tmp_path}/state.safetensors")')
    tensors, config = saved(tuned, tmp_path)
    assert {"classifier.weight", "classifier.bias", f"{UP}.base_layer.bias"} < set(tensors)
    assert (config["modules_to_save"], config["bias"]) == (["classifier"], "all")
    loaded = optimize(decoder(), f'{HEAD},lora(file="{tmp_path}")')
    assert_same_outputs(run(loaded, TOKENS), run(tuned, TOKENS))
    assert parameters_of(loaded) == sorted(names)
    assert "add one first" in refusal(decoder(), f'lora(file="{tmp_path}")')


def test_a_saved_module_is_bound_in_the_model_s_layout(tmp_path):
    weight = RNG.normal(size=(8, 8)).astype("f")
    tensors = pair(Q) | {"model.layers.0.self_attn.k_proj.weight": weight}
    adapted = optimize(decoder(), loading(tmp_path, tensors))
    np.testing.assert_array_equal(weights_of(adapted)["onnx::k"], weight.T)
    assert_same_outputs(
        dict(sorted(saved(adapted, tmp_path / "b")[0].items())), dict(sorted(tensors.items()))
    )


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (pair(Q), {"use_dora": True}, "use_dora"),
        (pair(Q), {"peft_type": "IA3"}, "IA3"),
        (pair(Q), {"init_lora_weights": "pissa_niter_4"}, "changes the base weights"),
        (pair(Q), {"lora_alpha": "many"}, "no finite number"),
        (pair(Q), {"alpha_pattern": {"(q|v)_proj": 2}}, "too intricate"),
        (pair(Q) | {f"{Q}.lora_magnitude_vector": np.ones(8, "f")}, {}, "lora_magnitude_vector"),
        (pair(Q) | {"lm_head.weight": np.ones((16, 8), "f")}, {}, "shares that weight"),
        (pair(Q) | {f"{UP}.bias": np.ones(3, "f")}, {}, "the model has float[12]"),
        (pair(Q, inputs=9), {}, "maps 9 features to 8"),
        (pair(Q, rank=0), {}, "of one rank"),
        (dict(list(pair(Q).items())[:1]), {}, "of one rank"),
        (pair(Q.replace("0", "7")), {}, "no linear layer has that name"),
        (pair(Q) | pair(f"text.{Q}"), {}, "means the same layer"),
        ({"weight": np.ones(1, "f")}, {}, "no tensor called"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tensors, config, message, tmp_path):
    assert message in refusal(decoder(), loading(tmp_path, tensors, **config))


def test_a_name_that_fits_two_layers_is_refused(tmp_path):
    text = """g (float[N,8] x) => (float[N,8] y) {
      p = MatMul (x, "a.fc.weight") y = MatMul (p, "b.fc.weight") }"""
    model = model_of(text, {f"{n}.fc.weight": RNG.normal(size=(8, 8)).astype("f") for n in "ab"})
    assert 'may mean "a.fc" or "b.fc"' in refusal(model, loading(tmp_path, pair("fc")))


def test_without_a_configuration_alpha_must_be_given(tmp_path):
    pipeline = loading(tmp_path, pair(Q), lora_alpha=5)
    expected = run(optimize(decoder(), pipeline), TOKENS)
    (tmp_path / "adapter_config.json").unlink()
    assert "give it with alpha=" in refusal(decoder(), pipeline)
    assert_same_outputs(run(optimize(decoder(), f"{pipeline[:-1]},alpha=5)"), TOKENS), expected)


def test_one_adapter_cannot_replace_the_configuration_of_another(tmp_path):
    optimize(decoder(), f'lora,save-adapter(file="{tmp_path}/adapter_model.safetensors")')
    config = (tmp_path / "adapter_config.json").read_text()
    saving = f'lora(alpha=3),save-adapter(file="{tmp_path}/second.safetensors")'
    assert "a folder of its own" in refusal(decoder(), saving, status=2)
    assert (tmp_path / "adapter_config.json").read_text() == config


def test_a_loaded_adapter_needs_a_usable_scale(tmp_path):
    optimize(decoder(), f'lora,save-adapter(file="{tmp_path}")')
    for alpha in ("0", "-1", "1e300"):
        assert "alpha must be" in refusal(
            decoder(), f'lora(file="{tmp_path}",alpha={alpha})', status=2
        )
    config = tmp_path / "adapter_config.json"
    config.write_text(json.dumps({"r": 4, "lora_alpha": 16}))
    assert "its r is 4" in refusal(decoder(), f'lora(file="{tmp_path}")')
    config.write_text(config.read_text(), encoding="utf-16")
    assert "UTF-16" in refusal(decoder(), f'lora(file="{tmp_path}")')


def test_a_failed_run_writes_nothing(tmp_path):
    refusal(decoder(), f'lora,save-adapter(file="{tmp_path}/a/b"),lora')
    assert list(tmp_path.iterdir()) == []
    assert "has no adapters" in refusal(decoder(), f'save-adapter(file="{tmp_path}")')
    nameless = decoder()
    for node in nameless.graph.node:
        node.name = ""
    assert "could not place" in refusal(nameless, f'lora,save-adapter(file="{tmp_path}")')


def test_onnx_adapter(tmp_path):
    tuned = trained(optimize(decoder(), f"lora(rank=3),{HEAD}"), tmp_path)
    onnx.save(tuned, tmp_path / "tuned.onnx")
    pipeline = "save-adapter(file=a.onnx_adapter),simplify"
    onnxopt("-p", pipeline, "tuned.onnx", "-o", "base.onnx", cwd=tmp_path)
    path = str(tmp_path / "a.onnx_adapter")
    file = ort.AdapterFormat.read_adapter(path)
    assert file.get_format_version() == 1
    held = {name: value.numpy().copy() for name, value in file.get_parameters().items()}
    assert set(held) == {*adapters_of(tuned), "classifier.weight", "classifier.bias"}
    assert_same_outputs(held, {name: weights_of(tuned)[name] for name in held}, rtol=0, atol=0)

    session, options, adapter = (
        ort.InferenceSession(tmp_path / "base.onnx"),
        ort.RunOptions(),
        ort.LoraAdapter(),
    )
    assert [value.name for value in session.get_inputs()] == ["ids"]
    adapter.Load(path)
    options.add_active_adapter(adapter)
    for given, model in [(None, decoder()), (options, tuned)]:
        (logits,) = session.run(["logits"], TOKENS, given)
        np.testing.assert_allclose(logits, run(model, TOKENS)["logits"], atol=1e-5)


def test_separate_adapters_can_be_packed(tmp_path):
    tuned = trained(optimize(decoder(), "lora(rank=2,alpha=3,on=*.self_attn.*)"), tmp_path)
    _, config = saved(tuned, tmp_path, ",pack=true")
    assert (config["target_modules"], config["r"]) == ([Q.replace("q_proj", "qkv_proj")], 6)
    loaded = optimize(decoder(), f'lora(file="{tmp_path}")')
    assert_same_outputs(run(loaded, TOKENS), run(tuned, TOKENS))
    pipeline = f'lora(on=q_proj),save-adapter(file="{tmp_path}",pack=true)'
    assert "needs a matching adapter" in refusal(decoder(), pipeline)


@pytest.mark.parametrize(
    ("kind", "options", "count"), [("phi3", "", 1), ("phi3", ",pack=false", 3), ("llama", "", 3)]
)
def test_the_builders_configuration_decides_on_packing(kind, options, count, tmp_path):
    onnx.save(decoder(), tmp_path / "model.onnx")
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": {"type": kind}}))
    pipeline = f'lora(on=*.self_attn.*),save-adapter(file="{tmp_path}/adapter"{options})'
    optimize(tmp_path / "model.onnx", pipeline)
    assert len(load_file(tmp_path / "adapter" / "adapter_model.safetensors")) == 2 * count


def test_a_name_that_the_builder_made_up_is_refused(tmp_path):
    model = decoder()
    model.producer_name = "onnxruntime-genai"
    for node in model.graph.node:
        node.name = node.name.replace("self_attn/q_proj", "moe/router")
    assert "onnx::q.lora_A" in refusal(model, f'lora,save-adapter(file="{tmp_path}")')
    assert len(saved(optimize(model, "lora(on=k_proj)"), tmp_path)[0]) == 2


def test_layers_that_were_not_exported_can_be_skipped(tmp_path):
    pipeline = loading(tmp_path, pair(Q) | pair("pooler.dense"))
    assert "partial=true" in refusal(decoder(), pipeline)
    assert len(adapters_of(optimize(decoder(), f"{pipeline[:-1]},partial=true)"))) == 2


@pytest.mark.parametrize("first", ["dce", "decompose"])
def test_fused_attention_gets_its_layers_names_back(first, tmp_path):
    text = """g (float[N,S,8] x) => (float[N,S,8] hidden) {
      ["Attention_0"] a = com.microsoft.Attention <num_heads = 2> (x, Attention_0_qkv_weight, b)
      ["/encoder/layer.0/attention/output/dense/MatMul"] hidden = MatMul (a, "onnx::w") }"""
    shapes = {"Attention_0_qkv_weight": (8, 24), "b": 24, "onnx::w": (8, 8)}
    model = model_of(text, {n: RNG.normal(size=s).astype("f") for n, s in shapes.items()})
    _, config = saved(optimize(model, f"{first},lora"), tmp_path)
    ends = ["self.query", "self.key", "self.value", "output.dense"]
    assert config["target_modules"] == [f"encoder.layer.0.attention.{end}" for end in ends]


def test_paths_get_back_the_modules_that_were_never_called(tmp_path):
    weight = "model.model.decoder.layers.0.fc1.weight"
    text = f"""g (float[N,8] x) => (float[N,8] y) {{
      ["/model/decoder/layers.0/fc1/Gemm"] a = Gemm (x, "{weight}")
      ["/model/decoder/layers.0/fc2/MatMul"] b = MatMul (a, "onnx::a")
      ["/model/lm_head/MatMul"] y = MatMul (b, "onnx::b") }}"""
    weights = {name: RNG.normal(size=(8, 8)).astype("f") for name in (weight, "onnx::a", "onnx::b")}
    _, config = saved(optimize(model_of(text, weights), "lora"), tmp_path)
    assert config["target_modules"] == [f"model.decoder.layers.0.fc{n}" for n in (1, 2)]


@pytest.mark.parametrize(
    ("built", "original"),
    [
        ("mlp.up_proj attn.o_proj", "mlp.up_proj self_attn.o_proj"),
        ("mlp.fc1 attn.o_proj", "mlp.fc1 self_attn.dense"),
        (
            "conv.in_proj attn.o_proj mlp.gate_proj mlp.down_proj mlp.up_proj",
            "conv.in_proj self_attn.out_proj feed_forward.w1 feed_forward.w2 feed_forward.w3",
        ),
    ],
)
def test_layers_that_the_builder_renamed_are_saved_under_their_own_names(built, original, tmp_path):
    names = [f'"model.layers.0.{layer}.MatMul.weight"' for layer in built.split()]
    weights = ", ".join(f"float[2,2] {name} = {{1, 2, 3, 4}}" for name in names)
    nodes = " ".join(f"h{i + 1} = MatMul (h{i}, {name})" for i, name in enumerate(names))
    model = f"""<ir_version: 10, opset_import: ["" : 21]>
    g (float[n,2] h0) => (float[n,2] y) <{weights}> {{ {nodes} y = Add (h0, h{len(names)}) }}"""
    optimize(model, f"lora(rank=1),save-adapter(file={tmp_path}/adapter)")
    saved = load_file(tmp_path / "adapter" / "adapter_model.safetensors")
    assert {key.split("layers.0.")[1].split(".lora_")[0] for key in saved} == set(original.split())
