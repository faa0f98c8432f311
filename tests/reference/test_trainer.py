"""onnxopt.Trainer, against a loop written by hand."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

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


ON_EACH_PROVIDER = pytest.mark.parametrize(
    "provider",
    [
        "CPUExecutionProvider",
        pytest.param(CUDA, marks=pytest.mark.skipif(NO_CUDA, reason="no GPU")),
    ],
)


@ON_EACH_PROVIDER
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


@ON_EACH_PROVIDER
@pytest.mark.parametrize("steps", [0, 3])
def test_resuming_continues_exactly(steps, provider, tmp_path):
    first, second = (trained(count, providers=[provider]) for count in (steps, 1))
    first.save(tmp_path / "state.safetensors")
    second.load(tmp_path / "state.safetensors")
    for trainer in (first, second):
        trainer.step(batch(7))
    testing.assert_weights_close(first, second, rtol=0, atol=0)
    testing.assert_optimizer_state_close(first, second, rtol=0, atol=0)
    assert first.optimizer_state()["w"]["step"] == steps + 1


@ON_EACH_PROVIDER
def test_the_export_is_the_trained_inference_model(provider, tmp_path):
    trainer = trained(150, providers=[(provider, {"device_id": 0})])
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


@ON_EACH_PROVIDER
def test_the_packages_own_sessions_work_beside_a_trainer(provider):
    """The package holds one copy of the runtime, and the trainer loads another."""
    model, inputs = onnxopt.run(MODEL, "none"), {"x": batch(0)["x"]}
    expected = support.run(onnx.load_from_string(model), inputs)["y"]
    held = []
    for _ in range(2):
        session = onnxruntime.InferenceSession(model, providers=[provider])
        assert session.get_providers()[0] == provider
        held.append((session, trained(1, providers=[provider])))
        for session, trainer in held:
            testing.assert_outputs_close(session.run(None, inputs)[0], expected, rtol=1e-2)
            assert np.isfinite(trainer.step(batch(0))["loss"])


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
        (lambda t: t.step(batch(0) | {"x": np.ones((8, 3), np.float32)}), r'"x" \(float\[8,3\]\)'),
        (lambda t: t.step(batch(0) | {"x": np.ones((8, 2))}), "double"),
        (lambda t: t.load_state_dict(t.weights()), "lacks"),
        (lambda t: t.load_state_dict(trained(0).state_dict() | {"w": np.ones(3)}), r"double\[3\]"),
        (lambda t: t.load(__file__), "not a safetensors"),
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


HALF = b"""<ir_version: 10, opset_import: ["" : 18]>
g (float16[N,2] x) => (float16[N,2] y) <float16[2] w = {15360, 16384}> { y = Mul (x, w) }"""


def test_float16_parameters_train():
    trainer = onnxopt.Trainer(HALF, "loss(kind=mse),joint,optimizer(kind=sgd,lr=0.25)")
    batch = {"x": np.ones((3, 2), np.float16), "target": np.zeros((3, 2), np.float16)}
    assert [float(trainer.step(batch)["loss"]) for _ in range(2)] == [2.5, 2.5 * 0.75**2]


@pytest.mark.filterwarnings("ignore::onnxopt.ModelWarning")
def test_float16_learns_at_usual_rates_and_resumes_without_a_master_copy(tmp_path):
    trainer = onnxopt.Trainer(HALF, "loss(kind=sum),joint,optimizer(kind=adam,lr=1e-4),simplify")
    assert trainer.state_dict()["w.master"].tolist() == [1, 2]
    for _ in range(100):
        trainer.step({"x": np.ones((1, 2), np.float16)})
    state = trainer.state_dict()
    np.testing.assert_allclose(state.pop("w.master"), [0.99, 1.99], rtol=1e-5)
    assert np.array_equal(state["w"], np.float16([0.99, 1.99]))
    save_file(state, tmp_path / "old.safetensors")
    trainer.load(tmp_path / "old.safetensors")
    assert np.array_equal(trainer.state_dict()["w.master"], state["w"])
    trainer.step({"x": np.ones((1, 2), np.float16)})
    trainer.load_state_dict(state)
    assert np.array_equal(trainer.state_dict()["w.master"], state["w"])


LAYERS = b"""<ir_version: 10, opset_import: ["" : 18]>
g (float[N,2,3] x) => (float[N,2,3] y)
<float[2,2,1] w = {0.5, -0.3, 0.2, 0.8}, float[2] scale = {1, 2}, float[2] bias = {0.5, -1},
 float[2] mean = {0, 0}, float[2] variance = {1, 1}, float ratio = {0.25}> {
  h = Conv (x, w)
  n = BatchNormalization (h, scale, bias, mean, variance)
  y = Dropout (n, ratio)
}"""
UPDATE = "joint,optimizer(kind=adam, lr=0.05)"


@pytest.mark.parametrize(
    "pipeline",
    [
        f"decompose,loss(kind=mse),{UPDATE}",
        f"simplify,loss(kind=mse),{UPDATE},simplify",
        f"loss(kind=mse),{UPDATE},decompose,simplify",
        f"decompose,simplify,loss(kind=mse),{UPDATE},simplify",
        f"set-shapes(N=4),decompose,simplify,loss(kind=mse),{UPDATE},simplify",
    ],
)
def test_every_pipeline_exports_an_inference_model(pipeline, tmp_path):
    trainer = onnxopt.Trainer(onnxopt.run(LAYERS, f"mode(train=true),{pipeline}"))
    x = np.random.default_rng(0).normal(3, 2, (4, 2, 3)).astype(np.float32)
    for _ in range(3):
        trainer.step({"x": x, "target": -x})
    w, scale, bias, mean, variance = (
        trainer.weights()[name].reshape(2, -1)
        for name in ("w", "scale", "bias", "mean", "variance")
    )
    expected = (w @ x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    exported = onnx.load(trainer.export(tmp_path / "trained.onnx"))
    assert [value.name for value in exported.graph.input] == ["x"]
    testing.assert_outputs_close(support.run(exported, {"x": x}), {"y": expected})
    testing.assert_outputs_close(trainer.evaluate({"x": x, "target": x})["y"], expected)


def test_threads_lose_no_step():
    shared, alone = trained(0), trained(0)

    def work(_):
        for _ in range(25):
            shared.step(batch(0))
            state = shared.state_dict()
            yield int(state["step"]), state["w"]

    with ThreadPoolExecutor(4) as pool:
        seen = [pair for pairs in pool.map(lambda i: list(work(i)), range(4)) for pair in pairs]
    history = [(alone.step(batch(0)), alone.weights()["w"])[1] for _ in range(100)]
    testing.assert_outputs_close(shared.state_dict(), alone.state_dict(), rtol=0, atol=0)
    assert all(np.array_equal(weight, history[step - 1]) for step, weight in seen)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("element", ["INT4", "UINT4", "FLOAT8E4M3FN", "FLOAT8E5M2", "BFLOAT16"])
def test_frozen_weights_may_have_any_type(element, tmp_path):
    levels = np.arange(256).reshape(16, 16) % 7
    read = "Cast <to = 1> (q)" if element == "BFLOAT16" else "DequantizeLinear (q, one)"
    model = support.as_model(f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[N,16] x) => (float[N,16] y) <float one = {{1}}, float[1] gain = {{1}}> {{
          w = {read} h = MatMul (x, w) y = Mul (h, gain)
        }}""")
    kind = getattr(onnx.TensorProto, element)
    model.graph.initializer.append(onnx.helper.make_tensor("q", kind, [16, 16], levels.ravel()))
    trainer = onnxopt.Trainer(model, "loss(kind=mean),joint(wrt=gain),optimizer(kind=sgd,lr=1)")
    x = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
    trainer.step({"x": x})
    trainer.save(tmp_path / "state.safetensors")
    trainer.load(tmp_path / "state.safetensors")
    product = x @ levels.astype(np.float32)
    y = support.run(trainer.export(tmp_path / "trained.onnx"), {"x": x})["y"]
    testing.assert_outputs_close(y, product * (1 - product.mean()), atol=1e-4)


def test_a_checkpoint_may_hold_some_weights_and_frozen_ones(tmp_path):
    trainer = onnxopt.Trainer(MODEL, PIPELINE.replace("joint", "joint(freeze=w)"))
    trainer.step(batch(0))
    before = trainer.state_dict()
    weights = {"w": np.zeros((2, 2), np.float32), "bias": np.float32([3, 4])}
    save_file(weights, tmp_path / "some.safetensors")
    with pytest.warns(onnxopt.ModelWarning, match="missing from the file"):
        trainer.load(tmp_path / "some.safetensors")
    trainer.save(tmp_path / "all.safetensors")
    expected = before | {"bias": weights["bias"]}
    testing.assert_outputs_close(load_file(tmp_path / "all.safetensors"), expected, rtol=0, atol=0)
    testing.assert_outputs_close(trainer.step(batch(0))["y"], np.float32([[3, 4]] * 8))


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_outputs_are_as_readable_as_the_model(mode, tmp_path):
    source = onnxopt.run(MODEL, "none", tmp_path / "model.onnx")
    source.chmod(mode)
    trainer = onnxopt.Trainer(source, PIPELINE)
    trainer.save(tmp_path / "state.safetensors")
    trainer.export(tmp_path / "trained.onnx")
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [mode] * 3


def test_weights_that_simplify_rewrote_train_resume_and_export(tmp_path):
    trainer = onnxopt.Trainer(LAYERS, f"simplify,loss(kind=mse),{UPDATE}")
    x = np.ones((1, 2, 3), np.float32)
    trainer.step({"x": x, "target": x})
    trainer.save(tmp_path / "state.safetensors")
    expected = trainer.step({"x": x, "target": x})["y"]
    trainer.load(tmp_path / "state.safetensors")
    save_file({"w": np.ones((2, 2, 1), np.float32)}, tmp_path / "original.safetensors")
    with pytest.raises(onnxopt.Error, match='"w"'):
        trainer.load(tmp_path / "original.safetensors")
    exported = trainer.export(tmp_path / "trained.onnx")
    testing.assert_outputs_close(support.run(exported, {"x": x})["y"], expected)


def test_a_checkpoint_without_the_record_of_rewritten_weights_resumes(tmp_path):
    first, second = (onnxopt.Trainer(LAYERS, f"simplify,loss(kind=mse),{UPDATE}") for _ in range(2))
    x, path = np.ones((1, 2, 3), np.float32), tmp_path / "state.safetensors"
    first.step({"x": x, "target": x})
    save_file(first.state_dict(), path)
    second.load(path)
    np.testing.assert_equal(second.state_dict(), first.state_dict())

    weights = {name: first.state_dict()[name] * 2 for name in ("w", "bias")}
    save_file(weights, path)  # these could be the original's
    with pytest.raises(onnxopt.Error, match="rewritten=true"):
        second.load(path)
    with pytest.warns(onnxopt.ModelWarning, match="w.exp_avg"):
        second.load(path, rewritten=True)
    np.testing.assert_equal(second.state_dict(), first.state_dict() | weights)


def test_the_state_of_a_step_that_was_not_simplified_is_refused(tmp_path):
    model = b"""<ir_version: 10, opset_import: ["" : 18]>
    g (float[N,3,2] x) => (float[N,3,2] y) <float[2,2] w = {1, 2, 3, 4}>
    { t = Transpose (w) y = MatMul (x, t) }"""
    plain, simplified = (
        onnxopt.Trainer(model, f"{first}loss(kind=mean),{UPDATE}") for first in ("", "simplify,")
    )
    plain.step({"x": np.ones((1, 3, 2), np.float32)})
    plain.save(tmp_path / "state.safetensors")
    with pytest.raises(onnxopt.Error, match="wrong model"):
        simplified.load(tmp_path / "state.safetensors")


def test_a_batch_of_one_is_evaluated_but_not_trained_on():
    trainer, single = trained(1), {name: array[:1] for name, array in batch(0).items()}
    before = trainer.state_dict()
    with pytest.raises(onnxopt.Error, match="needs two elements"):
        trainer.step(single)
    np.testing.assert_equal(trainer.state_dict(), before)
    testing.assert_outputs_close(trainer.evaluate(single)["y"], trainer.evaluate(batch(0))["y"][:1])


def test_telemetry_is_off_before_onnxruntime_loads():
    code = """if True:
        import os, sys
        def audit(event, arguments):
            if event == "ctypes.dlopen" and "libonnxruntime" in str(arguments[0]):
                print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
                os._exit(0)
        sys.addaudithook(audit)
        from onnxopt import Trainer
        Trainer(b"")"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"1\n"


@pytest.mark.parametrize("external", [False, True])
def test_the_files_may_change_once_they_are_read(external, tmp_path, tmp_path_factory):
    model, path = support.as_model(MODEL.decode()), tmp_path / "model.onnx"
    ballast = np.arange(4096, dtype=np.float32).reshape(2, -1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(ballast, "wide"))
    model.graph.node.append(onnx.helper.make_node("MatMul", ["x", "wide"], ["z"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("z", 1, ["N", 2048]))
    onnx.save(model, path, save_as_external_data=external)
    trainer = onnxopt.Trainer(path, PIPELINE.replace("joint", "joint(freeze=wide)"))
    out = tmp_path_factory.mktemp("out") / "trained.onnx"
    for factor in (1, 2):
        for file in tmp_path.iterdir():
            file.write_bytes(b"spoilt")
        z = support.run(trainer.export(out), {"x": np.eye(2, dtype=np.float32)})["z"]
        np.testing.assert_equal(z, factor * ballast)
        save_file(trainer.state_dict() | {"wide": 2 * ballast}, tmp_path / "state.safetensors")
        trainer.load(tmp_path / "state.safetensors")


@pytest.mark.filterwarnings("ignore::onnxopt.ModelWarning")
def test_frozen_weights_that_are_bound_last_are_exported(tmp_path):
    save_file({"w": np.zeros((2, 2), np.float32)}, tmp_path / "w.safetensors")
    step = PIPELINE.replace("joint", "joint(freeze=w)")
    trainer = onnxopt.Trainer(MODEL, f'{step},bind-weights(file="{tmp_path}/w.safetensors")')
    assert not support.run(trainer.export(tmp_path / "out.onnx"), {"x": batch(0)["x"]})["y"].any()


def test_saving_and_loading_hold_no_files(tmp_path):
    trainer, counts = trained(1), []
    for _ in range(3):
        trainer.save(tmp_path / "state.safetensors")
        trainer.load(tmp_path / "state.safetensors")
        trainer.export(tmp_path / "trained.onnx")
        counts.append(len(os.listdir("/proc/self/fd")))
    assert counts[2] <= counts[0]


def test_threads_and_session_options_reach_the_runtime():
    def threads_of(**options):
        before = set(os.listdir("/proc/self/task"))
        trainer = trained(1, **options)
        return len(set(os.listdir("/proc/self/task")) - before), trainer

    assert [threads_of(threads=count)[0] for count in (1, 5)] == [0, 4]
    with pytest.raises(onnxopt.Error, match="cannot load"):
        trained(0, session_options={"session.load_model_format": "ORT"})
