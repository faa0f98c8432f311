"""What onnxruntime-genai's builder writes has the results and gradients of its PyTorch module."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import tokenizers
import torch
import transformers

from support import assert_close, assert_same_outputs, optimize, run
from support.published import (
    dequantized,
    exact_results,
    fitted,
    matched_by_value,
    parameter_gradients,
    relative_errors,
    with_exact_products,
)
from support.runtime_operators import assert_standard

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 32,
    "pad_token_id": 0,
    "eos_token_id": 1,
}
# Biases; norms of the heads; tied weights, a soft cap and a window that the tokens outgrow.
ARCHITECTURES = {"qwen2": {}, "qwen3": {}, "gemma2": {"sliding_window": 3}}
TOKENS = np.array([[5, 17, 60, 5, 33, 81]])


def built(folder, precision):
    # The builder would load onnxruntime first, and so a C++ library too old for conda's PyTorch.
    start = (
        "import runpy, torch; runpy.run_module('onnxruntime_genai.models.builder', {}, '__main__')"
    )
    options = ["-i", "module", "-o", precision, "-c", "cache", "-p", precision, "-e", "cpu"]
    command = [sys.executable, "-c", start, *options, "--extra_options", "hf_token=false"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return onnx.load(folder / precision / "model.onnx")


@pytest.fixture(scope="module", params=ARCHITECTURES)
def source(request, tmp_path_factory):
    """The module, and the folder in which it is saved."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        request.param, **SIZES, **ARCHITECTURES[request.param]
    )
    module = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for parameter in module.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
    folder = tmp_path_factory.mktemp(request.param)
    module.save_pretrained(folder / "module")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(
        folder / "module"
    )
    return module.eval(), folder


def inputs(model, first, end, earlier=None):
    """For those of the tokens, after the step whose results are `earlier`."""
    feeds = {"input_ids": TOKENS[:, first:end], "attention_mask": np.ones((1, end), np.int64)}
    for name in (value.name for value in model.graph.input if "past" in value.name):
        present = name.replace("past_key_values", "present")
        feeds[name] = earlier[present] if earlier else np.zeros((1, 2, 0, 16), np.float32)
    if "position_ids" in [value.name for value in model.graph.input]:
        feeds["position_ids"] = np.arange(first, end)[None]
    return fitted(feeds, model)


def test_in_float(source):
    module, folder = source
    model, logits = built(folder, "fp32"), module(torch.tensor(TOKENS)).logits
    lowered = optimize(model, "decompose,simplify(skip=fuse)")
    assert_standard(lowered)
    prompt = run(lowered, inputs(model, 0, 5))
    step = run(lowered, inputs(model, 5, 6, prompt))
    both = np.concatenate([prompt["logits"], step["logits"]], axis=1)
    assert_close(both, logits.detach().numpy(), rtol=1e-3, atol=1e-4)

    arriving = np.random.default_rng(0).standard_normal(logits.shape).astype(np.float32)
    logits.backward(torch.tensor(arriving))
    theirs = {name: (p.detach().numpy(), p.grad.numpy()) for name, p in module.named_parameters()}
    for pipeline in ("joint", "decompose,joint"):
        ours = parameter_gradients(optimize(model, pipeline, check=False), inputs(model, 0, 6))
        pairs = matched_by_value(ours, theirs)
        assert pairs.keys() == ours.keys()
        assert sum(value.size for value, _ in ours.values()) == module.num_parameters()
        assert max(relative_errors(pairs).values()) < 2e-3


def test_in_4_bits(source):
    model = built(source[1], "int4")
    lowered = optimize(model, "decompose,simplify(skip=fuse)")
    assert_standard(lowered)
    assert lowered.ByteSize() < 1.2 * model.ByteSize()
    prompt = exact_results(model, inputs(model, 0, 5))
    for feeds in (inputs(model, 0, 5), inputs(model, 5, 6, prompt)):
        assert_same_outputs(run(lowered, feeds), exact_results(model, feeds), rtol=1e-3, atol=1e-4)

    ours, theirs = (
        parameter_gradients(optimize(form, "joint", check=False), inputs(model, 0, 6))
        for form in (with_exact_products(model), dequantized(model))
    )
    assert ours.keys() == {name for name in theirs if not name.startswith("dequantized.")}
    assert max(relative_errors({n: (ours[n][1], theirs[n][1]) for n in ours}).values()) < 2e-3
