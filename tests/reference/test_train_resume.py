"""`onnxopt train` continues after an interrupt or a kill, with the bits of an unbroken run."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from support import PROGRAM
from support.fitting import Job, labelled, linear, with_weights

pytestmark = pytest.mark.usefixtures("check_environment")
PIPELINE = (
    "mode(train=true),loss(kind=cross-entropy),joint,optimizer(kind=adamw,lr=0.01,accumulate=3)"
)
OPTIONS = "--batch 4 --epochs 30 --validation 12 --validate-every 1 --warmup 5 --schedule cosine"


def make_job(folder):
    graph = """g (float[n,4] x) => (float[n,3] y) <float ratio = {0.25}> {
      h = MatMul(x, w)  z = BatchNormalization(h, s, b, m, v)  d = Dropout(z, ratio)
      y = MatMul(d, head) }"""
    model = with_weights(graph, w=(4, 8), s=(8,), b=(8,), m=(8,), v=(8,), head=(8, 3))
    return Job(folder, model, labelled(50), PIPELINE)


@pytest.fixture
def job(tmp_path):
    return make_job(tmp_path / "job")


def launch(job, options, stderr):
    """The tests' own shell may be ignoring SIGINT."""
    return subprocess.Popen(
        [PROGRAM, *job.arguments(options)],
        cwd=job.folder,
        stderr=stderr,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def start(job, options, step):
    """A run that has passed the step. Its messages fill a small pipe, so it cannot get far."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    process = launch(job, options, writer)
    os.close(writer)
    process.stderr = os.fdopen(reader, "rb", buffering=0)
    assert any(f" step {step}/".encode() in line for line in process.stderr)
    return process


def break_off(job, options, number=signal.SIGINT, step=23):
    with start(job, options, step) as process:
        process.send_signal(number)
        messages = process.stderr.readall().decode()
    assert process.returncode == -number
    return messages


def continued_after(messages):
    return int(re.search(r"continuing after step (\d+)", messages)[1])


@pytest.mark.parametrize(
    ("number", "resume"), [(signal.SIGINT, ""), (signal.SIGTERM, "--resume"), (signal.SIGKILL, "")]
)
def test_a_broken_run_ends_as_an_unbroken_one(tmp_path, job, number, resume):
    unbroken = make_job(tmp_path / "unbroken")
    unbroken.run(f"{OPTIONS} --no-checkpoint")
    job.output.write_text("old")
    options = f"{OPTIONS} --checkpoint-every 7 {resume}"
    for step in (23, 125):
        messages = break_off(job, options, number, step)
        assert job.output.read_text() == "old"
    reached = job.column("step")[-1]
    continued = continued_after(job.run(options).stderr)
    if number == signal.SIGKILL:
        assert reached - 7 <= continued <= reached
    else:
        assert f"stopped after step {continued} of 300" in messages
        assert continued == reached
    assert job.output.read_bytes() == unbroken.output.read_bytes()
    assert job.log() == unbroken.log()
    assert job.column("step") == list(range(301))


def test_a_second_signal_ends_the_process_at_once(job):
    os.mkfifo(job.folder / "log")  # which nobody reads, so the run cannot come to a stop
    with launch(job, "--log log", subprocess.PIPE) as process:
        process.stderr.readline()
        for _ in range(100):
            process.send_signal(signal.SIGINT)
            time.sleep(0.05)
            if process.poll() is not None:
                break
        process.kill()
    assert process.returncode == -signal.SIGINT


def test_an_unfinished_run_is_not_overwritten(job):
    break_off(job, OPTIONS)
    for old, new, words in [
        ("--batch 4", "--batch 5", "the batch size was 4, and is now 5"),
        ("--batch 4", "--batch 4 --seed 3", "the seed was 0, and is now 3"),
        ("--batch 4", "--batch 4 --no-shuffle", "the shuffle was on"),
        ("--validation 12", "--validation 11", "validation was 12"),
        ("--warmup 5", "--warmup 6", "the warm-up was 5"),
        ("cosine", "linear --resume", "the schedule was cosine over 100 updates"),
        ("--epochs 30", "--epochs 33", "is now cosine over 110 updates"),
    ]:
        error = job.refusal(OPTIONS.replace(old, new))
        assert words in error
        assert "--restart" in error
    job.write(labelled(50, seed=1), "other.safetensors")
    assert "why: the data has changed\n" in job.refusal(f"{OPTIONS} --data other.safetensors")
    job.pipeline = PIPELINE.replace("0.01", "0.02")
    assert f"why: the pipeline was {PIPELINE}, and is now {job.pipeline}\n" in job.refusal(OPTIONS)
    job.pipeline = PIPELINE.replace(",", ", ")
    assert "why: the seed was 0, and is now 1\n" in job.refusal(f"{OPTIONS} --seed 1")
    job.pipeline = PIPELINE
    model = onnx.load(job.folder / "model.onnx")
    model.graph.initializer[-1].raw_data = model.graph.initializer[-1].raw_data[:-4] + bytes(4)
    onnx.save(model, job.folder / "model.onnx")
    assert "why: the model has changed\n" in job.refusal(OPTIONS)
    assert "continuing" not in job.run("--restart").stderr


def test_a_finished_run_trains_again_or_further(job):
    job.run("--epochs 6")
    expected, rows = job.output.read_bytes(), job.log()
    assert "continuing" not in job.run("--epochs 6").stderr
    assert "continuing" not in job.run("--steps 10").stderr
    assert "ends sooner" in job.refusal("--steps 9 --resume")
    assert continued_after(job.run("--epochs 6 --resume").stderr) == 10
    assert (job.output.read_bytes(), job.log()) == (expected, rows)
    job.output.unlink()
    assert continued_after(job.run("--epochs 6 --resume").stderr) == 42
    assert (job.output.read_bytes(), job.log()) == (expected, rows)


def test_a_checkpoint_that_the_pipeline_reads_is_not_replaced(job):
    job.run()
    job.pipeline += f",bind-weights(file={job.checkpoint.name})"
    assert "would overwrite" in job.refusal()
    job.run("--checkpoint second")


def test_a_failed_export_loses_no_training(tmp_path, job):
    with start(job, OPTIONS, 1) as process:
        job.output.mkdir()
        assert "cannot write" in process.stderr.readall().decode()
    assert process.returncode == 1
    job.output.rmdir()
    assert continued_after(job.run(OPTIONS).stderr) == 300
    unbroken = make_job(tmp_path / "unbroken")
    unbroken.run(OPTIONS)
    assert job.output.read_bytes() == unbroken.output.read_bytes()


def test_two_runs_cannot_share_a_log(job):
    with start(job, OPTIONS, 1) as process:
        assert "another run is writing this log" in job.run(OPTIONS, status=1).stderr
        process.stderr.readall()
    assert job.column("step") == list(range(301))


def test_a_file_that_is_no_checkpoint_stays(tmp_path):
    job = Job(tmp_path / "job", linear(), labelled(8), PIPELINE.replace("=3", "=1"))
    job.write(labelled(2), job.checkpoint.name)
    assert "not the checkpoint of a run" in job.refusal()
    job.checkpoint.write_bytes(b"cut")
    assert "not the checkpoint of a run" in job.refusal("--resume")
    job.run("--restart")


def test_an_edit_anywhere_in_a_large_file_is_noticed(tmp_path):
    """The first look at an array above 64 MiB skips the end of each of its 1,024 stretches."""
    width = 17_000
    model = with_weights(
        f"g (float[n,{width}] x) => (float[n,1] y) {{ y = MatMul(x, w) }}", w=(width, 1)
    )
    data = {"x": np.zeros((1024, width), np.float32), "target": np.ones((1024, 1), np.float32)}
    job = Job(tmp_path / "job", model, data, "loss(kind=mse),joint,optimizer(kind=sgd)")
    job.run("--no-shuffle --steps 2")
    shutil.copy(job.folder / "data.safetensors", job.folder / "copy")
    assert continued_after(job.run("--no-shuffle --steps 3 --resume --data copy").stderr) == 2
    data["x"][20, -1] = 1
    job.write(data, "copy")
    assert "the data has changed" in job.refusal("--no-shuffle --steps 4 --resume --data copy")


def test_a_run_that_cannot_take_a_step_keeps_the_old_checkpoint(tmp_path):
    graph = "g (float[n,k] x) => (float[n,3] y) { y = MatMul(x, w) }"
    job = Job(tmp_path / "job", with_weights(graph, w=(4, 3)), labelled(24), PIPELINE)
    job.run()
    trained = job.checkpoint.read_bytes()
    job.write(labelled(24) | {"x": np.ones((24, 5), np.float32)})
    assert "cannot run the graph" in job.run(status=1).stderr
    assert job.checkpoint.read_bytes() == trained


@pytest.mark.parametrize("options", ["", "--validation-data held.safetensors"])
def test_the_old_log_stays_until_a_step_has_worked(tmp_path, options):
    graph = "g (float[n,k] x) => (float[n,3] y) { y = MatMul(x, w) }"
    job = Job(tmp_path / "job", with_weights(graph, w=(4, 3)), labelled(24), PIPELINE)
    job.write(labelled(8), "held.safetensors")
    job.run("--epochs 2")
    log = job.folder / "out.onnx.log.csv"
    rows = log.read_bytes()
    job.write(labelled(24) | {"x": np.ones((24, 5), np.float32)})
    assert "cannot run the graph" in job.run(options, status=1).stderr
    assert log.read_bytes() == rows
    job.write(labelled(24))
    job.run(options)
    assert job.column("step") == list(range(0 if options else 1, 4))


@pytest.mark.parametrize(
    "damage", [{"skipped_steps": 99}, {"seconds": "-1e300"}, {"step": "7"}, {"loss": None}], ids=str
)
def test_a_damaged_note_is_refused(job, damage):
    job.run()
    notes = safe_open(job.checkpoint, "np").metadata()
    notes["onnxopt.fit"] = json.dumps(json.loads(notes["onnxopt.fit"]) | damage)
    save_file(load_file(job.checkpoint), job.checkpoint, notes)
    assert "damaged" in job.refusal("--resume --epochs 2")


def test_an_old_log_becomes_as_private_as_the_data(job):
    log = job.folder / "out.onnx.log.csv"
    log.touch()
    log.chmod(0o644)
    (job.folder / "data.safetensors").chmod(0o600)
    job.run()
    assert log.stat().st_mode & 0o777 == 0o600
