"""A published, trained model gets gradients that agree with finite differences."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from support import optimize, runner, signature

STEP = 2e-3


def sentences(rng):
    """MiniLM's inputs, and a gradient for its output."""
    ids = rng.integers(1000, 20000, (2, 9))
    mask = np.ones_like(ids)
    mask[1, 6:] = 0
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    return inputs, rng.standard_normal((2, 9, 384)).astype(np.float32)


def test_minilm_along_random_directions():
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    original, joint = onnx.load(path), optimize(path, "decompose,joint")
    assert joint.opset_import == original.opset_import

    rng = np.random.default_rng(0)
    inputs, seed = sentences(rng)
    run = runner(joint)
    results = run(inputs | {"last_hidden_state.grad": seed})
    (forward,) = runner(original)(inputs).values()
    np.testing.assert_allclose(results["last_hidden_state"], forward, rtol=0, atol=1e-4)

    names = [e["name"] for e in signature(joint)["inputs"] if e["kind"] == "parameter"]
    weights = {t.name: numpy_helper.to_array(t) for t in joint.graph.initializer}
    assert sum(weights[name].size for name in names) > 22_000_000

    def objective(direction, distance):
        moved = {n: (weights[n] + distance * d).astype(np.float32) for n, d in direction.items()}
        output = run(inputs | moved | {"last_hidden_state.grad": seed})["last_hidden_state"]
        return np.sum(output.astype(np.float64) * seed)

    # All parameters at once, and then groups, so that no large gradient hides a small one.
    for group in [names, *np.array_split(names, 10)]:
        direction = {n: rng.standard_normal(weights[n].shape) * weights[n].std() for n in group}
        terms = [np.sum(results[f"{n}.grad"] * d) for n, d in direction.items()]
        difference = (objective(direction, STEP) - objective(direction, -STEP)) / (2 * STEP)
        assert abs(sum(terms) - difference) <= 5e-3 * (1 + np.linalg.norm(terms)), group


@pytest.mark.parametrize("pipeline", ["joint", "decompose,joint"])
def test_int8_minilm_has_the_gradient_of_the_float_one(pipeline):
    inputs, seed = sentences(np.random.default_rng(0))
    real, int8 = (
        runner(optimize(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file)), pipeline))(
            inputs | {"last_hidden_state.grad": seed}
        )
        for file in ["onnx/model.onnx", "onnx/model_quantized.onnx"]
    )
    shared = [name for name in real if name in int8 and name.endswith(".grad")]
    assert len(shared) == 62  # the biases, and the weights of the normalisations

    def cosine(names):
        a, b = (np.concatenate([side[name].ravel() for name in names]) for side in (real, int8))
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    # The last layers are right in any case, so the first are judged on their own too.
    first = [name for name in shared if name.startswith("embeddings.")]
    print(cosine(shared), cosine(first))
    assert cosine(shared) > 0.9
    assert cosine(first) > 0.9
