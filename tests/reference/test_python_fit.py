"""`Trainer.fit` is the loop of `onnxopt train`."""

import os
import signal

import numpy as np
import pytest

import onnxopt
from onnxopt import FitEvent
from support.fitting import Job, labelled, linear

pytestmark = pytest.mark.usefixtures("check_environment")
PIPELINE = "loss(kind=cross-entropy),joint,optimizer(kind=adamw,lr=0.05)"
OPTIONS = {"batch": 4, "epochs": 3, "validation": 9, "seed": 5, "warmup": 2, "schedule": "linear"}


@pytest.fixture
def job(tmp_path, monkeypatch):
    job = Job(tmp_path / "job", linear(), labelled(22), PIPELINE)
    monkeypatch.chdir(job.folder)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield job
    signal.signal(signal.SIGINT, handler)


def trainer():
    return onnxopt.Trainer("model.onnx", PIPELINE, threads=1)


def test_it_gives_what_the_command_does(job):
    seen = []
    status = trainer().fit("data.safetensors", **OPTIONS, output="own.onnx", callback=seen.append)
    assert {path.name for path in job.files()} == {"data.safetensors", "model.onnx", "own.onnx"}
    job.run(" ".join(f"--{name} {value}" for name, value in OPTIONS.items()))
    assert (job.folder / "own.onnx").read_bytes() == job.output.read_bytes()
    losses = [s.loss for s in seen if s.event is FitEvent.STEP]
    assert losses == pytest.approx(job.column("loss"))
    losses = [s.validation_loss for s in seen if s.event is FitEvent.VALIDATION]
    assert losses == pytest.approx(job.column("validation_loss"))
    assert (status.event, status.step, status.samples) == (FitEvent.FINISHED, 12, 39)
    assert (status.first_validation_loss, status.validation_loss) == (losses[0], losses[-1])


def decline():
    return False


def interrupt():
    signal.raise_signal(signal.SIGINT)


def divide():
    return 1 / 0


@pytest.mark.parametrize("step", [3, 4], ids=["within an epoch", "before a validation"])
@pytest.mark.parametrize(
    ("stop", "raised"), [(decline, None), (interrupt, KeyboardInterrupt), (divide, ArithmeticError)]
)
def test_a_stopped_run_goes_on(job, stop, raised, step):
    unbroken = trainer()
    unbroken.fit("data.safetensors", **OPTIONS, log="out.onnx.log.csv")
    rows = job.log()
    options = OPTIONS | {"log": "out.onnx.log.csv", "checkpoint": "state", "output": "out.onnx"}

    def callback(status):
        return stop() if status.step == step else None

    if raised:
        with pytest.raises(raised):
            trainer().fit("data.safetensors", **options, callback=callback)
    else:
        status = trainer().fit("data.safetensors", **options, callback=callback)
        assert (status.event, status.step, status.checkpoint_step) == (FitEvent.STOPPED, step, step)
    assert not job.output.exists()
    continued, seen = trainer(), []
    continued.fit("data.safetensors", **options, callback=seen.append)
    assert [s.step for s in seen if s.event is FitEvent.STEP] == list(range(step + 1, 13))
    np.testing.assert_equal(continued.state_dict(), unbroken.state_dict())
    assert job.log() == rows


def test_a_callback_may_export_the_best_model(job):
    model, losses = trainer(), {}

    def keep(status):
        if status.event is FitEvent.VALIDATION:
            losses[model.export(f"{status.step}.onnx")] = status.validation_loss

    model.fit("data.safetensors", epochs=2, validation_data="data.safetensors", callback=keep)
    assert len(losses) == 3
    for path, loss in losses.items():
        assert onnxopt.Trainer(path, PIPELINE).evaluate(labelled(22))["loss"] == pytest.approx(loss)


def test_the_data_is_let_go_after_a_run(job):
    model = trainer()
    model.fit("data.safetensors", checkpoint="state")
    descriptors = len(os.listdir("/proc/self/fd"))
    job.write({"x": labelled(9)["x"], "labels": labelled(9)["target"]})
    with pytest.raises(onnxopt.Error, match='"target" is missing'):
        model.fit("data.safetensors")
    assert model.fit("data.safetensors", inputs={"target": "labels"}, checkpoint="state").step == 2
    assert len(os.listdir("/proc/self/fd")) == descriptors
    assert model.optimizer_state()["w"]["step"] == 5


def test_later_files_respect_the_data(job):
    (job.folder / "data.safetensors").chmod(0o600)
    model = trainer()
    model.fit("data.safetensors")
    assert model.export("tuned.onnx").stat().st_mode & 0o777 == 0o600
    with pytest.raises(onnxopt.Error, match="would overwrite"):
        model.save("data.safetensors")


def test_a_checkpoint_belongs_to_the_trainers_seed(job):
    trainer().fit("data.safetensors", checkpoint="state", callback=lambda _: False)
    with pytest.raises(onnxopt.Error, match="trainer's seed was 0, and is now 1"):
        onnxopt.Trainer("model.onnx", PIPELINE, seed=1).fit("data.safetensors", checkpoint="state")


def test_warnings_come_before_the_first_step(job):
    job.write(labelled(9) | {"spare": np.zeros(9)})
    with pytest.warns(onnxopt.ModelWarning, match='"spare" feeds no input') as caught:
        status = trainer().fit("data.safetensors", callback=lambda _: len(caught) == 1)
    assert status.event is FitEvent.FINISHED


@pytest.mark.parametrize(
    "options", [{"epochs": 0}, {"resume": True}, {"warmup": -1}, {"export": "simplify"}], ids=str
)
def test_wrong_options(job, options):
    with pytest.raises(onnxopt.Error):
        trainer().fit("data.safetensors", **options)
