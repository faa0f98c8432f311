"""The two tutorials on fine-tuning run in a small form, and learn."""

import csv
import os
import re
import subprocess
import sys
from pydoc_data.topics import topics

import onnx
import tokenizers
import torch
import transformers

from support import PROGRAM, ROOT, op_counts


def run_example(name, folder, *options, **variables):
    variables |= {"ONNXOPT": str(PROGRAM), "PYTHON": sys.executable}
    variables["ONNXOPT_ONNXRUNTIME"] = sys.prefix
    command = [ROOT / "examples" / name / "run", folder, *options]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def validation_losses(model):
    with open(f"{model}.log.csv") as log:
        return [
            float(row["validation_loss"]) for row in csv.DictReader(log) if row["validation_loss"]
        ]


def save_small_decoder(folder):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        topics.values(), 512, special_tokens=["<end>"], show_progress=False
    )
    transformers.GPT2TokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(tokenizer.to_str()),
        **dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<end>"),
    ).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=512,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=128,
        tie_word_embeddings=True,
        initializer_range=0.1,
        bos_token_id=0,
        eos_token_id=0,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def test_a_decoder_in_4_bits(tmp_path):
    save_small_decoder(tmp_path / "module")
    printed = run_example("tune_decoder", tmp_path, STEPS="400", MODEL=str(tmp_path / "module"))
    first, *_, last = validation_losses(tmp_path / "tuned" / "model.onnx")
    assert last < 0.95 * first
    _, before, after = re.split(r"== \w+\n", printed)
    assert after != before
    assert len(after) > len('The "with" statement') + 20

    base, tuned = (onnx.load(tmp_path / form / "model.onnx") for form in ("base", "tuned"))
    assert (tuned.graph.input, tuned.graph.output) == (base.graph.input, base.graph.output)
    for fused in ("MatMulNBits", "GroupQueryAttention"):
        assert op_counts(tuned)[fused] == op_counts(base)[fused] > 0


def test_a_classifier_on_minilm_in_int8(tmp_path):
    printed = run_example("tune_classifier", tmp_path, "--steps", "40")
    accuracy, commonest = map(float, re.findall(r"([\d.]+)%", printed))
    assert accuracy > commonest + 25
    first, last = validation_losses(tmp_path / "classifier.onnx")
    assert last < 0.7 * first
