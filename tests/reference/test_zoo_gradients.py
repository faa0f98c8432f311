"""Real exported models give PyTorch's gradients."""

import numpy as np
import onnx
import pytest

from support import all_nodes, optimize, runner, shared_files

MODELS = shared_files("zoo/*.onnx")


def arrays(path, kind):
    return dict(np.load(path.with_suffix(f".{kind}.npz")))


def assert_matches(actual, expected, name):
    assert actual.shape == expected.shape, name
    bound = 1e-5 + 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=name)


@pytest.mark.parametrize("pipeline", ["joint", "decompose,joint"])
@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_gradients_match_pytorch_at_two_batch_sizes(path, pipeline):
    joint = optimize(path, pipeline)
    assert {node.domain for node in all_nodes(joint.graph)} == {""}
    assert not joint.functions
    assert joint.opset_import[0].version == onnx.load(path).opset_import[0].version

    feeds, expected = arrays(path, "inputs"), arrays(path, "expected")
    feeds["output.grad"] = expected.pop("output.grad")
    run = runner(joint)
    results = run(feeds)
    for name, value in expected.items():
        assert_matches(results[name], value, name)

    # A third sample whose seed is zero changes no gradient.
    larger = {name: np.concatenate([value, value[:1]]) for name, value in feeds.items()}
    larger["output.grad"][-1] = 0
    expected["output"] = np.concatenate([expected["output"], expected["output"][:1]])
    results = run(larger)
    for name, value in expected.items():
        assert_matches(results[name], value, name)
