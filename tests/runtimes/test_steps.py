"""Each runtime trains a small model as onnxruntime does, once the step is made for its target."""

import re

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file

import runtimes
import support

STEP = "loss(kind=mse),joint,optimizer(kind=adamw,lr=0.01,eps=1e-4),simplify"
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
classifier (float[2,2,6,6] image, int64[2,9] tokens) => (float[2,3] scores)
  <int64[3] rows = {2, 4, 9}> {
  features = Conv <pads = [1, 1, 1, 1]> (image, kernel)
  active = Relu (features)
  pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active)
  flat = Reshape (pooled, rows)
  patches = Transpose <perm = [0, 2, 1]> (flat)
  words = Gather (table, tokens)
  both = Add (patches, words)
  values = LayerNormalization (both, gain)
  queries = MatMul (values, projection)
  keys = Transpose <perm = [0, 2, 1]> (values)
  likeness = MatMul (queries, keys)
  attention = Softmax (likeness)
  mixed = MatMul (attention, values)
  summary = ReduceMean <axes = [1], keepdims = 0> (mixed)
  scores = Gemm <transB = 1> (summary, head)
}
"""
WEIGHTS = {
    "kernel": (4, 2, 3, 3),
    "table": (5, 4),
    "gain": (4,),
    "projection": (4, 4),
    "head": (3, 4),
}
WITH_DEFAULT = """
<ir_version: 8, opset_import: ["" : 17]>
shift (float[2] x, float[2] offset) => (float[2] y) <float[2] offset = {1, 2}> {
  y = Add (x, offset)
}
"""


def normal(random, *shape):
    return random.standard_normal(shape).astype(np.float32)


def make_model():
    random, model = np.random.default_rng(0), support.as_model(MODEL)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(random, *shape), name))
    return model


def make_batch(seed, spoiled_by=None):
    random = np.random.default_rng(seed)
    batch = {
        "image": normal(random, 2, 2, 6, 6),
        "tokens": random.integers(0, 5, (2, 9)),
        "target": normal(random, 2, 3),
    }
    if spoiled_by is not None:
        batch["target"][1, 2] = spoiled_by
    return batch


GOOD_BATCHES = [make_batch(seed) for seed in range(3)]
BAD_BATCHES = [make_batch(3, value) for value in (np.nan, np.inf, -np.inf)]


def train(run, step, state, batches):
    """For each batch, the loss and all that is fed back."""
    fed_back = {e["target"]: e["name"] for e in support.signature(step)["outputs"] if e["target"]}
    history = []
    for batch in batches:
        results = run(state | batch)
        state = state | {target: results[name] for target, name in fed_back.items()}
        history.append({"loss": results["loss"]} | {name: state[name] for name in fed_back})
    return history


def has_plain_parameters(runtime):
    description = (support.ROOT / "targets" / f"{runtime}.target").read_text()
    return bool(re.search(r"^  has defaults_cannot_be_fed\b", description, re.MULTILINE))


@pytest.fixture(scope="module")
def expected():
    step = support.optimize(make_model(), STEP)
    return train(lambda feeds: support.run(step, feeds), step, {}, GOOD_BATCHES)


@pytest.fixture(scope="module", params=runtimes.NAMES)
def history(request, tmp_path_factory):
    """Of the good batches and then the bad ones. Compiling is slow, so the tests share it."""
    runtime, folder = request.param, tmp_path_factory.mktemp(request.param)
    source, path = folder / "model.onnx", folder / "step.onnx"
    onnx.save(make_model(), source)
    support.onnxopt("--target", runtime, "-p", STEP, source, "-o", path)
    onnx.checker.check_model(path, full_check=True)
    step, beside = onnx.load(path), folder / "step.onnx.safetensors"
    assert beside.exists() == has_plain_parameters(runtime)
    if beside.exists():
        start = load_file(beside)
    else:
        stored = {t.name: onnx.numpy_helper.to_array(t) for t in step.graph.initializer}
        start = {v.name: stored[v.name] for v in step.graph.input if v.name in stored}

    def work():
        run = runtimes.open_session(runtime, path, overrides_defaults=True)
        return train(run, step, start, GOOD_BATCHES + BAD_BATCHES)

    return runtimes.isolated(work)


def test_three_steps_follow_onnxruntime(history, expected):
    for name in WEIGHTS:
        assert np.abs(expected[-1][name] - expected[0][name]).max() > 0.01
    for found, wanted in zip(history[: len(GOOD_BATCHES)], expected, strict=True):
        assert found.keys() == wanted.keys()
        for name, value in wanted.items():
            assert found[name].shape == value.shape, name
            limit = 1e-4 * np.abs(value).max()
            np.testing.assert_allclose(found[name], value, rtol=0, atol=limit, err_msg=name)


def test_a_gradient_that_is_not_finite_is_skipped(history):
    before, *after = history[len(GOOD_BATCHES) - 1 :]
    assert [state["skipped_steps"] for state in after] == [1, 2, 3]
    for state in after:
        for name in before.keys() - {"loss", "skipped_steps"}:
            np.testing.assert_array_equal(state[name], before[name], err_msg=name)


@pytest.mark.parametrize("runtime", runtimes.NAMES)
def test_the_target_says_whether_a_default_can_be_fed(runtime, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(support.as_model(WITH_DEFAULT), path)
    feeds = {"x": np.float32([10, 20]), "offset": np.float32([3, 4])}

    def result(**options):
        return runtimes.isolated(
            lambda: runtimes.open_session(runtime, path, **options)(feeds)["y"].tolist()
        )

    assert result() == [11, 22]
    try:
        overrides = result(overrides_defaults=True) == [13, 24]
    except runtimes.RuntimeFault:
        overrides = False
    assert overrides != has_plain_parameters(runtime)
