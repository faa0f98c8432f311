"""onnxopt.Trainer, against a loop written by hand."""

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxopt
import support
from onnxopt import testing

MODEL = b"""<ir_version: 10, opset_import: ["" : 18]>
g (float[N,2] x) => (float[N,2] y)
<float[2,2] w = {0.5, -0.3, 0.2, 0.8}, float[2] scale = {1, 1}, float[2] bias = {0, 0},
 float[2] mean = {0, 0}, float[2] variance = {1, 1}> {
  h = MatMul (x, w)
  y = BatchNormalization (h, scale, bias, mean, variance)
}"""
PIPELINE = "mode(train=true),loss(kind=mse),joint,optimizer(kind=adam, lr=0.05),simplify"
CUDA = "CUDAExecutionProvider"
NO_CUDA = CUDA not in onnxruntime.get_available_providers()


def batch(seed):
    x = np.random.default_rng(seed).normal(size=(8 + seed % 3, 2)).astype(np.float32)
    return {"x": x, "target": 2 * x[:, ::-1] + 1}


def trained(steps, **options):
    trainer = onnxopt.Trainer(MODEL, PIPELINE, **options)
    for seed in range(steps):
        trainer.step(batch(seed))
    return trainer


@pytest.mark.parametrize(
    "provider",
    [
        "CPUExecutionProvider",
        pytest.param(CUDA, marks=pytest.mark.skipif(NO_CUDA, reason="no GPU")),
    ],
)
@pytest.mark.parametrize("prebuilt", [False, True])
def test_steps_feed_every_target_back(provider, prebuilt):
    step = onnx.load_from_string(onnxopt.run(MODEL, PIPELINE))
    trainer = onnxopt.Trainer(*([step] if prebuilt else [MODEL, PIPELINE]), providers=[provider])
    targets = {e["name"]: e["target"] for e in support.signature(step)["outputs"] if e["target"]}
    run, state = support.runner(step), {}
    for seed in range(5):
        results = run(batch(seed) | state)
        state = {target: results.pop(name) for name, target in targets.items()}
        testing.assert_outputs_close(trainer.step(batch(seed)), results)
    testing.assert_outputs_close(trainer.state_dict(), state)
    assert trainer.evaluate(batch(0)).keys() == {"loss", "y"}


def test_evaluation_uses_the_running_statistics_and_changes_nothing():
    trainer = trained(5)
    before, inputs = trainer.state_dict(), batch(9)
    normal = (inputs["x"] @ before["w"] - before["mean"]) / np.sqrt(before["variance"] + 1e-5)
    y = normal * before["scale"] + before["bias"]
    expected = {"y": y, "loss": np.mean((y - inputs["target"]) ** 2)}
    testing.assert_outputs_close(trainer.evaluate(inputs), expected)
    testing.assert_outputs_close(trainer.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("steps", [0, 3])
def test_resuming_continues_exactly(steps, tmp_path):
    first, second = trained(steps), trained(1)
    first.save(tmp_path / "state.safetensors")
    second.load(tmp_path / "state.safetensors")
    for trainer in (first, second):
        trainer.step(batch(7))
    testing.assert_weights_close(first, second, rtol=0, atol=0)
    testing.assert_optimizer_state_close(first, second, rtol=0, atol=0)
    assert first.optimizer_state()["w"]["step"] == steps + 1


def test_the_export_is_the_trained_inference_model(tmp_path):
    trainer = trained(150)
    model = onnx.load(trainer.export(tmp_path / "trained.onnx"))
    onnx.checker.check_model(model, full_check=True)
    assert [[v.name for v in side] for side in (model.graph.input, model.graph.output)] == [
        ["x"],
        ["y"],
    ]
    inputs = batch(200)
    result = trainer.evaluate(inputs)
    testing.assert_outputs_close(support.runner(model)({"x": inputs["x"]})["y"], result["y"])
    assert result["loss"] < 0.1 * trained(0).evaluate(inputs)["loss"]


def test_the_learning_rate_is_an_input():
    trainer = trained(0)
    before = trainer.weights()["w"]
    trainer.step(batch(0) | {"lr": 0.0})
    assert np.array_equal(trainer.weights()["w"], before)
    trainer.step(batch(0))
    assert not np.array_equal(trainer.weights()["w"], before)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda t: t.step({"x": batch(0)["x"]}), '"target" is missing'),
        (lambda t: t.step(batch(0) | {"w": 1}), '"w" is no input'),
        (lambda t: t.step(batch(0) | {"x": np.ones((8, 3), np.float32)}), "cannot run"),
        (lambda t: t.step(batch(0) | {"x": np.ones((8, 2))}), "double"),
        (lambda t: t.load_state_dict(t.weights()), "lacks"),
        (lambda t: t.load_state_dict(trained(0).state_dict() | {"w": np.ones(3)}), r"float64\[3\]"),
        (lambda t: t.load(__file__), "no safetensors"),
        (lambda t: onnxopt.Trainer(MODEL, "joint"), "not a training step"),
        (lambda t: onnxopt.Trainer(MODEL, f"strip-weights,{PIPELINE}"), "has no value"),
        (lambda t: onnxopt.Trainer(MODEL, PIPELINE, providers=["Absent"]), "offers no Absent"),
    ],
)
def test_mistakes_are_errors_that_change_nothing(action, message):
    trainer = trained(1)
    before = trainer.state_dict()
    with pytest.raises(onnxopt.Error, match=message):
        action(trainer)
    testing.assert_outputs_close(trainer.state_dict(), before, rtol=0, atol=0)


def test_float16_parameters_train():
    model = b"""
    <ir_version: 10, opset_import: ["" : 18]>
    g (float16[N,2] x) => (float16[N,2] y) <float16[2] w = {15360, 16384}> { y = Mul (x, w) }
    """
    trainer = onnxopt.Trainer(model, "loss(kind=mse),joint,optimizer(kind=sgd,lr=0.25)")
    batch = {"x": np.ones((3, 2), np.float16), "target": np.zeros((3, 2), np.float16)}
    assert [float(trainer.step(batch)["loss"]) for _ in range(2)] == [2.5, 2.5 * 0.75**2]
