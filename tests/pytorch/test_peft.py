"""Adapters train as PEFT's do, and go back and forth between it and each published form."""

import copy
import warnings

import numpy as np
import onnx
import peft
import pytest
import tokenizers
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from safetensors.numpy import load_file, save_file

import support.lora
from exporting import export
from support import run
from support.published import dequantized, weights_of, with_exact_products
from support.training import train
from test_model_builder import SIZES, built

IDS = np.random.default_rng(0).integers(2, 96, (2, 6))
EMPTY = np.zeros((2, 2, 0, 16), np.float32)


def optimize(model, pipeline):
    """onnx.checker refuses the builder's models as they come."""
    return support.optimize(model, pipeline, "--verify-each", check=False)


def trained(model, folder):
    return support.lora.trained(model, folder, check=False)


class Wrapper(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)[0]


def module_of(family, kind=transformers.AutoModelForCausalLM):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES)
    module = kind.from_config(config, attn_implementation="eager").eval()
    for parameter in module.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
    return module


def exported(module, exporter):
    options = {"optimize": True} if exporter == "dynamo" else {}
    wrapper = Wrapper(module).eval()
    return export(wrapper, (torch.tensor(IDS),), exporter, dynamic_batch=False, **options)


def encoder_forms(folder):
    module = module_of("bert", transformers.AutoModel)
    module.pooler = None
    plain = exported(module, "torchscript")
    onnx.save(plain, folder / "plain.onnx")
    quantize_dynamic(folder / "plain.onnx", folder / "int8.onnx")
    quantizer = MatMulNBitsQuantizer(copy.deepcopy(plain), block_size=32)
    quantizer.process()
    fused = optimize_model(str(folder / "plain.onnx"), "bert", 4, 64, opt_level=0)
    fused.save_model_to_file(str(folder / "fused.onnx"))
    forms = {name: onnx.load(folder / f"{name}.onnx") for name in ("plain", "fused", "int8")}
    return module, forms | {"int4": quantizer.model.model}


def decoder_forms(folder):
    module = module_of("llama")
    module.save_pretrained(folder / "module")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
    fast.save_pretrained(folder / "module")
    forms = {"genai": built(folder, "fp32"), "genai4": with_exact_products(built(folder, "int4"))}
    return module, forms | {"dynamo": exported(module, "dynamo")}


def gpt2_forms(_):
    module = module_of("gpt2")
    return module, {"conv1d": exported(module, "torchscript")}


FAMILIES = {
    encoder_forms: ["plain", "fused", "int8", "int4"],
    decoder_forms: ["dynamo", "genai", "genai4"],
    gpt2_forms: ["conv1d"],
}
FLOAT = ["plain", "fused", "dynamo", "genai", "conv1d"]
TWINS = {"int8": "plain", "int4": "plain", "genai4": "genai"}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """From a form's name to the module, the model and the folder of its family."""
    found = {}

    def form(name):
        if name not in found:
            make = next(make for make, names in FAMILIES.items() if name in names)
            folder = tmp_path_factory.mktemp(name)
            module, models = make(folder)
            found.update({key: (module, model, folder) for key, model in models.items()})
        return found[name]

    return form


def feeds_of(model):
    given = {"x0": IDS, "input_ids": IDS, "attention_mask": np.ones_like(IDS)}
    return {v.name: given.get(v.name, EMPTY) for v in model.graph.input}


def first_output(model):
    return run(model, feeds_of(model))[model.graph.output[0].name]


def result_of(module):
    return module(input_ids=torch.tensor(IDS))[0]


def with_peft(module, **options):
    torch.manual_seed(1)
    config = peft.LoraConfig(**{"r": 4, "target_modules": "all-linear"} | options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")
        return peft.get_peft_model(copy.deepcopy(module), config).eval()


def loaded(module, folder):
    """It has each tensor of the file, and no other."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        adapted = peft.PeftModel.from_pretrained(copy.deepcopy(module), folder).eval()
    held, file = peft.get_peft_model_state_dict(adapted), folder / "adapter_model.safetensors"
    for name, tensor in load_file(file).items():
        np.testing.assert_array_equal(held[name], tensor, err_msg=name)
    assert all(name in load_file(file) for name in held if "lora_" in name)
    return adapted


@pytest.mark.parametrize("form", FLOAT)
def test_training_follows_peft(form, forms, tmp_path):
    module, model, _ = forms(form)
    theirs = with_peft(module)
    theirs.save_pretrained(tmp_path / "start")
    adapted = optimize(model, f'lora(file="{tmp_path}/start")')
    step = optimize(adapted, "loss(kind=cross-entropy),joint,optimizer(kind=adamw,lr=0.003)")
    target = IDS % 64
    losses, states = zip(*train(step, [feeds_of(model) | {"target": target}] * 50), strict=True)

    optimizer = torch.optim.AdamW([p for p in theirs.parameters() if p.requires_grad], lr=0.003)
    expected = []
    for _ in losses:
        optimizer.zero_grad()
        logits = result_of(theirs).flatten(0, 1)
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(target).flatten())
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    assert expected[-1] < 0.5 * expected[0]
    np.testing.assert_allclose(losses, expected, rtol=1e-3)

    save_file(states[-1], tmp_path / "state.safetensors")
    finish = (
        f'bind-weights(file="{tmp_path}/state.safetensors"),save-adapter(file="{tmp_path}/end")'
    )
    merged = optimize(adapted, f"{finish},merge-lora")
    theirs = result_of(loaded(module, tmp_path / "end")).detach()
    np.testing.assert_allclose(first_output(merged), theirs, atol=1e-4)


@pytest.mark.parametrize("form", [*FLOAT, *TWINS])
def test_our_adapters_are_pefts_all_linear(form, forms, tmp_path):
    module, model, _ = forms(form)
    tuned = trained(optimize(model, "lora(rank=4)"), tmp_path)
    optimize(tuned, f'save-adapter(file="{tmp_path}")')
    names = load_file(tmp_path / "adapter_model.safetensors")
    assert set(names) == set(peft.get_peft_model_state_dict(with_peft(module)))
    twin = optimize(forms(TWINS.get(form, form))[1], f'lora(file="{tmp_path}")')
    theirs = result_of(loaded(module, tmp_path)).detach()
    np.testing.assert_allclose(first_output(twin), theirs, atol=2e-4)
    if form in FLOAT:
        np.testing.assert_array_equal(first_output(tuned), first_output(twin))


def take_rounded_weights(module, plain, rounded):
    """Each matrix of the module is found by its numbers, in the float form."""
    exact, levels = weights_of(plain), weights_of(rounded)
    products = [[n for n in m.graph.node if n.op_type == "MatMul"] for m in (plain, rounded)]
    by_output = {node.output[0]: node.input[1] for node in products[1]}
    for node in (node for node in products[0] if node.input[1] in exact):
        columns, others = exact[node.input[1]].T, levels[by_output[node.output[0]]].T
        for weight in (p.data for p in module.parameters() if p.ndim == 2):
            for at in range(0, len(columns), 32):
                if np.array_equal(weight, columns[at : at + len(weight)]):
                    weight.copy_(torch.tensor(others[at : at + len(weight)]))


@pytest.mark.parametrize("form", [*FLOAT, *TWINS])
def test_pefts_adapter_gives_its_results(form, forms, tmp_path):
    module, model, _ = forms(form)
    if form.endswith("4"):
        module = copy.deepcopy(module)
        take_rounded_weights(module, forms(TWINS[form])[1], dequantized(model))
    patterns = {"rank_pattern": {"value": 2, "v_proj": 2}, "alpha_pattern": {r"1\..*": 3}}
    theirs = with_peft(module, init_lora_weights=False, use_rslora=True, lora_alpha=2, **patterns)
    theirs.save_pretrained(tmp_path)
    expected = result_of(theirs).detach().numpy()
    before = result_of(module).detach().numpy()
    # The int8 form rounds its activations too, so it is judged by its error without the adapter.
    bound = 2 * np.abs(first_output(model) - before).max() if form == "int8" else 1e-4
    assert np.abs(expected - before).max() > max(0.5, 5 * bound)
    for finish in ("", ",merge-lora"):
        ours = first_output(optimize(model, f'lora(file="{tmp_path}"){finish}'))
        np.testing.assert_allclose(ours, expected, atol=bound)


def test_a_classifier_and_biases_go_both_ways(tmp_path):
    module = module_of("bert", transformers.AutoModelForSequenceClassification)
    model = exported(module, "torchscript")
    theirs = with_peft(module, task_type="SEQ_CLS", bias="all")
    for parameter in (p for p in theirs.parameters() if p.requires_grad):
        parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
    theirs.save_pretrained(tmp_path / "theirs")
    ours = optimize(model, f'lora(file="{tmp_path}/theirs"),save-adapter(file="{tmp_path}/ours")')
    expected = result_of(theirs).detach()
    np.testing.assert_allclose(first_output(ours), expected, atol=1e-4)
    again = result_of(loaded(module, tmp_path / "ours")).detach()
    np.testing.assert_allclose(again, expected, atol=1e-6)


@pytest.mark.parametrize(("form", "precision"), [("genai", "fp32"), ("genai4", "int4")])
def test_the_generation_loop_takes_the_merged_model(form, precision, forms, tmp_path):
    import onnxruntime_genai as genai

    _, model, folder = forms(form)
    merged = optimize(trained(optimize(model, "lora"), tmp_path), "merge-lora")
    onnx.save(merged, tmp_path / "model.onnx")
    config = "genai_config.json"
    (tmp_path / config).write_bytes((folder / precision / config).read_bytes())
    runtime = genai.Model(str(tmp_path))
    generator = genai.Generator(runtime, genai.GeneratorParams(runtime))
    generator.append_tokens(IDS[0].tolist())
    generator.generate_next_token()
    assert generator.get_sequence(0)[-1] == first_output(merged)[0, -1].argmax()
