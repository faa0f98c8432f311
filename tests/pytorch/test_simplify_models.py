"""simplify, on architectures from both exporters, published files and a scikit-learn pipeline.

peers.csv holds what tools/bench/peer_counts.py measured on the files that architectures.py writes,
with onnxsim 0.8.1, onnxslim 0.1.98 and onnxscript 0.7.2.
"""

import csv
from pathlib import Path

import numpy as np
import onnx
import pytest

import architectures
from exporting import assert_near
from support import assert_same_outputs, op_counts, optimize, run, runner

with (Path(__file__).parent / "peers.csv").open() as file:
    PEERS = {row["model"]: row for row in csv.DictReader(file)}

FUSIONS = {
    "qwen2.dynamo23": {"Attention": 2, "RMSNormalization": 5, "RotaryEmbedding": 4},
    # Once lowered, its parallel LayerNormalizations share their statistics, and stay shared.
    "gpt_neox.dynamo23": {"Attention": 2, "RotaryEmbedding": 4, "Gelu": 2},
    "distilbert.dynamo23": {"Attention": 2, "LayerNormalization": 5, "Gelu": 2},
}


def simplified(case, model, check=True):
    """Checks all that does not need a run."""
    result = optimize(model, "simplify", "--verify-each", check=check)
    counts = [PEERS[case][peer] for peer in ("onnxsim", "onnxslim", "onnxscript")]
    assert op_counts(result).total() <= min(int(count) for count in counts if count != "failed")
    is_settled = optimize(result, "simplify", check=False) == result
    assert is_settled
    return result


def assert_agree(case, before, after):
    run_before, run_after = runner(before), runner(after)
    for batch, length in [(1, 5), (3, 12)]:
        feeds = architectures.feeds(case, batch, length)
        expected, actual = run_before(feeds), run_after(feeds)
        assert list(actual) == list(expected)
        for name, value in expected.items():
            assert_near(actual[name], value, name)


@pytest.mark.parametrize("case", architectures.EXPORTS)
def test_export(case):
    model = architectures.exported(case)
    result = simplified(case, model)
    assert_agree(case, model, result)
    lowered = optimize(model, "decompose,simplify")
    assert_agree(case, model, lowered)
    for op, count in FUSIONS.get(case, {}).items():
        assert op_counts(result)[op] == op_counts(lowered)[op] == count, op


@pytest.mark.parametrize("case", ["minilm.float", "minilm.quantized", "piper.ljspeech"])
def test_published(case):
    path = architectures.published(case)
    result = simplified(case, path)
    assert result.ByteSize() <= path.stat().st_size
    assert_agree(case, path, result)


def test_kokoro():
    """Its vocoder takes the phase of nearly silent bins, so any change of rounding, onnxruntime's
    own included, gives another waveform. Without one it must be the same to the bit; with one,
    every convolution before the phase must agree."""
    case = "kokoro.float"
    path = architectures.published(case)
    result = simplified(case, path, check=False)
    # As published, it gives STFT a signal of two axes. That must stay the checker's one complaint.
    assert complaint_about(result) == complaint_about(onnx.load(path))
    feeds = architectures.feeds(case, 1, 5)
    exact = optimize(path, "simplify(exact=true)", check=False)
    assert_same_outputs(run(exact, feeds), run(path, feeds), rtol=0, atol=0)

    model = onnx.load(path)
    probes = convolutions_before_phase(model) & convolutions_before_phase(result)
    assert len(probes) > 20
    for probed in (model, result):
        probed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(probes)))
    expected, actual = run(model, feeds), run(result, feeds)
    assert actual["waveform"].shape == expected["waveform"].shape
    for name in probes:
        assert_near(actual[name], expected[name], name)


def complaint_about(model):
    with pytest.raises(onnx.shape_inference.InferenceError, match="STFT") as error:
        onnx.checker.check_model(model, full_check=True)
    return str(error.value)


def convolutions_before_phase(model):
    after = set()
    for node in model.graph.node:
        if node.op_type == "Atan" or after.intersection(node.input):
            after.update(node.output)
    return {node.output[0] for node in model.graph.node if node.op_type == "Conv"} - after


def test_scikit_learn_pipeline():
    model = architectures.pipeline()
    result = simplified("sklearn.pipeline", model)
    assert "ai.onnx.ml" in {node.domain for node in result.graph.node}
    for batch in (1, 50):
        feeds = architectures.feeds("sklearn.pipeline", batch, 0)
        expected = runner(model)(feeds)
        assert batch == 1 or len(np.unique(expected["label"])) > 1
        assert_same_outputs(runner(result)(feeds), expected)
