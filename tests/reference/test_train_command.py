"""`onnxopt train`: what it trains on, what it reports and writes, and what it refuses."""

import json
import math
import os
import pty
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file

from support import PROGRAM, onnxopt, op_counts, optimize, run
from support.fitting import Job, labelled, linear, with_weights
from support.published import weights_of
from support.training import train

pytestmark = pytest.mark.usefixtures("check_environment")
CLASSIFY = "loss(kind=cross-entropy),joint,optimizer(kind=adamw,lr=0.05)"
NEXT_TOKEN = "loss(kind=next-token),joint,optimizer(kind=adamw,lr=0.05)"


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "job", linear(), labelled(22), CLASSIFY)


def cross_entropy(logits, labels):
    logits, labels = logits[labels >= 0].astype(np.float64), labels[labels >= 0]
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels])


def decoder():
    graph = """g (int64[n,t] input_ids) => (float[n,t,7] logits) {
      e = Gather(table, input_ids)  h = MatMul(e, proj)  a = Tanh(h)  logits = MatMul(a, head) }"""
    return with_weights(graph, table=(7, 8), proj=(8, 8), head=(8, 7))


def tokens(count):
    return np.random.default_rng(0).integers(0, 7, (count, 5))


def test_it_equals_a_loop_around_the_step(job):
    summary = job.run("--batch 8 --epochs 2 --no-shuffle").stderr
    data = labelled(22)
    batches = [{k: v[at : at + 8] for k, v in data.items()} for at in (0, 8, 16)] * 2
    losses, states = zip(*train(optimize(linear(), CLASSIFY), batches), strict=True)
    np.testing.assert_allclose(job.column("loss"), losses, rtol=1e-6)
    trained = onnx.load(job.output)
    for name, weight in weights_of(trained).items():
        np.testing.assert_allclose(weight, states[-1][name], rtol=1e-6)
    assert op_counts(trained) == {"Gemm": 1}
    assert (trained.graph.input, trained.graph.output) == (
        linear().graph.input,
        linear().graph.output,
    )
    assert job.column("samples") == [8, 16, 22, 30, 38, 44]
    assert job.column("epoch") == [1, 1, 1, 2, 2, 2]
    assert "joint: 2 parameters chosen" in summary
    assert f"{np.average(losses[3:], weights=[8, 8, 6]):.4g} in the last epoch" in summary
    assert "\r" not in summary


def test_a_step_needs_no_pipeline(job):
    job.run()
    expected = weights_of(onnx.load(job.output))
    job.pipeline = ""
    assert "step" in job.refusal()
    onnx.save(optimize(linear(), CLASSIFY), job.folder / "model.onnx")
    job.run()
    x = labelled(3)["x"]
    np.testing.assert_allclose(
        run(job.output, {"x": x})["y"], x @ expected["w"] + expected["b"], rtol=1e-5
    )


# Which samples a step gets.


def numbered(tmp_path, count, batch="n"):
    """The loss of a batch is the mean of its samples, which are powers of two."""
    model = with_weights(f"g (float[{batch},1] x) => (float[{batch},1] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1, 1), np.float32), "w"))
    data = {"x": 2 ** np.arange(count, dtype=np.float32)[:, None]}
    return Job(tmp_path / "job", model, data, "loss(kind=mean),joint,optimizer(kind=sgd,lr=1e-30)")


def order(job):
    return [round(math.log2(loss)) for loss in job.column("loss")]


def test_each_epoch_has_an_order_of_its_own(tmp_path):
    job = numbered(tmp_path, 20)
    orders = []
    for seed in (0, 0, 1):
        job.run(f"-q --batch 1 --epochs 2 --seed {seed}")
        orders += [tuple(order(job)[:20]), tuple(order(job)[20:])]
    assert [sorted(samples) for samples in orders] == [list(range(20))] * 6
    assert orders[:2] == orders[2:4]
    assert len(set(orders)) == 4


def test_every_order_is_as_likely(tmp_path):
    job = numbered(tmp_path, 4)
    job.run("-q --batch 1 --epochs 2400")
    counts = Counter(map(tuple, np.reshape(order(job), (-1, 4))))
    assert len(counts) == 24
    assert sum((count - 100) ** 2 / 100 for count in counts.values()) < 50  # chi-squared, at 0.001


@pytest.mark.parametrize(("share", "count"), [("0.25", 5), ("0.001", 1), ("1", 1), ("17", 17)])
def test_held_out_samples_are_never_trained_on(tmp_path, share, count):
    job = numbered(tmp_path, 20)
    job.run(f"-q --batch 1 --epochs 3 --validation {share}")
    held = set(range(20)) - set(order(job))
    assert Counter(order(job)) == dict.fromkeys(set(range(20)) - held, 3)
    assert len(held) == count
    assert job.column("validation_loss") == [pytest.approx(sum(2**i for i in held) / count)] * 4
    job.run(f"-q --batch 1 --validation {share} --no-shuffle")
    assert order(job) == sorted(set(range(20)) - held)
    job.run(f"-q --batch 1 --validation {share} --no-shuffle --seed 5")
    assert order(job) != sorted(set(range(20)) - held)


def test_a_billion_samples_are_not_read(tmp_path):
    job, count = numbered(tmp_path, 1), 10**9
    entry = {"dtype": "F32", "shape": [count, 1], "data_offsets": [0, 4 * count]}
    header = json.dumps({"x": entry}).encode()
    with (job.folder / "data.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + 4 * count)
    assert peak_memory(job, "--steps 5 --validation 16") < 200e6
    assert job.column("loss") == [0] * 5


def peak_memory(job, options):
    """In bytes. A process inherits its parent's peak, so a small one starts the program."""
    script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    command = [sys.executable, "-c", script, PROGRAM, *job.arguments(f"-q {options}")]
    return int(subprocess.check_output(command, cwd=job.folder)) * 1024


def test_memory_grows_with_neither_steps_nor_checkpoints(job):
    options = "--batch 1 --validation 1 --validate-every 3 --checkpoint-every 30 --steps"
    assert peak_memory(job, f"{options} 6000") < peak_memory(job, f"{options} 100") + 5e5


def test_shards_are_one_file(job):
    job.run("-q")
    expected = job.output.read_bytes()
    for name, array in labelled(22).items():
        job.write({name: array}, f"{name}.safetensors")
    index = {"weight_map": {"x": "x.safetensors", "target": "target.safetensors"}}
    (job.folder / "index.json").write_text(json.dumps(index))
    job.run("-q --data index.json")
    assert job.output.read_bytes() == expected
    assert "would overwrite" in job.refusal("--data index.json --checkpoint x.safetensors")


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ("", [8, 16, 22]),
        ("--batch 100", [22]),
        ("--steps 4", [8, 16, 22, 30]),
        ("--steps 2 --epochs 5", [8, 16]),
        ("--steps 9 --epochs 1", [8, 16, 22]),
        ("--batch 7", [7, 14, 21, 22]),
    ],
)
def test_the_length_of_a_run(job, options, samples):
    assert job.run(f"-q {options}").stderr == ""
    assert job.column("samples") == samples


def test_a_fixed_batch_size(tmp_path):
    job = Job(tmp_path / "job", linear("4"), labelled(22), CLASSIFY)
    assert "batches of 4, not of 2" in job.refusal("--batch 2")
    assert "3 samples are too few" in job.refusal("--validation 3")
    assert "leaves out 2 of 18 samples" in job.run("-q --validation 0.1").stderr
    assert job.column("samples") == [0, 4, 8, 12, 16]
    job.write(labelled(3))
    assert "3 samples are too few" in job.refusal()


def test_one_last_sample_joins_the_batch_before_under_batch_normalization(tmp_path):
    graph = "g (float[n,4] x) => (float[n,4] y) { y = BatchNormalization(x, s, b, m, v) }"
    model = with_weights(graph, s=(4,), b=(4,), m=(4,), v=(4,))
    job = Job(tmp_path / "job", model, labelled(17), f"mode(train=true),{CLASSIFY}")
    job.run("--epochs 2")
    assert job.column("samples") == [8, 17, 25, 34]


def test_inputs_without_samples_are_fed_whole(tmp_path):
    graph = """g (float[n,4] x, float t, float[3] shift) => (float[n,3] y) {
      p = MatMul(x, w)  q = Mul(p, t)  y = Add(q, shift) }"""
    model = with_weights(graph, w=(4, 3))
    data = labelled(10) | {"t": np.array(2, np.float32), "shift": np.float32([1, 2, 4])}
    job = Job(tmp_path / "job", model, data, CLASSIFY)
    job.run("--batch 4 --validation-data data.safetensors")
    logits = data["x"] @ weights_of(model)["w"] * 2 + data["shift"]
    assert job.column("validation_loss")[0] == pytest.approx(cross_entropy(logits, data["target"]))


# Losses and rates.


def test_validation_is_the_mean_over_the_labels_that_count(tmp_path):
    ids, labels = tokens(11), tokens(11)
    labels[:4], labels[5, 1:4] = -100, -100
    job = Job(tmp_path / "job", decoder(), {"input_ids": ids, "labels": labels}, NEXT_TOKEN)
    options = "--input target=labels --validation-data data.safetensors --validate-every 2"
    summary = job.run(f"{options} --batch 4 --no-shuffle --steps 5").stderr
    expected = [
        cross_entropy(run(model, {"input_ids": ids})["logits"][:, :-1], labels[:, 1:])
        for model in (decoder(), job.output)
    ]
    validated = [row for row in job.log() if row["validation_loss"] is not None]
    assert [row["step"] for row in validated] == [0, 2, 3, 4, 5]
    assert [validated[i]["validation_loss"] for i in (0, -1)] == pytest.approx(expected, rel=1e-5)
    assert [math.isnan(loss) for loss in job.column("loss")] == [True, False, False, True, False]
    assert f"{job.column('loss')[-1]:.4g} in the last epoch" in summary


HALF_TURN = [(1 + math.cos(math.pi * i / 4)) / 2 for i in range(4)]


@pytest.mark.parametrize(
    ("options", "accumulate", "shares"),
    [
        ("--warmup 4", 1, [0, 0.25, 0.5, 0.75, 1, 1]),
        ("--schedule linear", 1, [1, 0.75, 0.5, 0.25]),
        ("--schedule linear --warmup 0.2", 1, [0, 0.5, 1, 0.75, 0.5, 0.25]),
        ("--schedule cosine --warmup 2", 1, [0, 0.5, *HALF_TURN]),
        ("--schedule cosine --warmup 2", 2, np.repeat([0, 0.5, *HALF_TURN], 2)),
    ],
)
def test_schedules(job, options, accumulate, shares):
    job.pipeline = f"{CLASSIFY[:-1]},accumulate={accumulate})"
    job.run(f"{options} --steps {len(shares)} --batch 22")
    rates = [np.float32(0.05 * share) for share in shares]
    assert job.column("rate") == pytest.approx(rates)
    batches = [labelled(22) | {"lr": np.array(rate)} for rate in rates]
    *_, (_, state) = train(optimize(linear(), job.pipeline), batches)
    np.testing.assert_allclose(weights_of(onnx.load(job.output))["w"], state["w"], rtol=1e-5)


def test_steps_that_complete_no_update(job):
    job.pipeline = f"{CLASSIFY[:-1]},accumulate=4)"
    assert "an update takes 4 steps, and the run has 3" in job.refusal()
    assert "the last 2 of 6 will not reach the weights" in job.run("-q --epochs 2").stderr


def test_skipped_steps(job):
    data = labelled(22)
    data["x"][9] = np.nan
    job.write(data)
    messages = job.run("--no-shuffle --epochs 2 --warmup 4").stderr
    assert re.search(r"skipped steps +2\n", messages)
    assert "warning: 2 of 6 steps had a gradient that is not finite" in messages
    assert job.column("rate") == pytest.approx([0.0125 * i for i in (0, 1, 1, 2, 3, 3)])
    assert job.column("skipped") == [0, 1, 1, 1, 2, 2]


@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize("spoilt", [{"x": np.nan}, {"target": -100}], ids=str)
def test_a_run_that_learns_nothing_fails(job, spoilt, accumulate):
    job.pipeline = f"{CLASSIFY[:-1]},accumulate={accumulate})"
    job.write({k: np.full_like(v, spoilt[k]) if k in spoilt else v for k, v in labelled(9).items()})
    assert "nothing was learnt" in job.run("--checkpoint-every 1", status=1).stderr
    assert not job.output.exists()
    job.write(labelled(9))
    job.run()


@pytest.mark.parametrize("options", ["", "--no-checkpoint"])
def test_weights_that_are_not_finite_are_not_written(job, options):
    job.pipeline = "loss(kind=cross-entropy),joint,optimizer(kind=sgd,lr=3e38)"
    job.write(labelled(8) | {"x": labelled(8)["x"] * 1000})
    job.output.write_text("old")
    assert '"w" is not finite' in job.run(options, status=1).stderr
    assert job.output.read_text() == "old"
    assert not job.checkpoint.exists()


# What it shows and writes.


def test_a_terminal_gets_a_bar(job):
    reader, terminal = pty.openpty()
    subprocess.run([PROGRAM, *job.arguments("")], cwd=job.folder, stderr=terminal, check=True)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader), os.close(terminal)
    assert re.search(r"\r\[#{6}-{14}\] epoch 1/1  step 1/3  loss [\d.]+  \d:\d\d left", shown)


def test_the_log_and_the_checkpoint_can_move_or_go(job):
    job.run("--no-log --no-checkpoint")
    assert {path.name for path in job.files()} == {"data.safetensors", "model.onnx", "out.onnx"}
    job.run("--log log.jsonl --checkpoint state --validation 6")
    rows = [json.loads(line) for line in (job.folder / "log.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows] == [0, 1, 2]
    assert [row["loss"] is None for row in rows] == [True, False, False]
    assert [row["validation_loss"] is None for row in rows] == [False, True, False]
    assert rows[0]["seconds"] <= rows[2]["seconds"]
    assert (load_file(job.folder / "state")["w"] == weights_of(onnx.load(job.output))["w"]).all()
    assert job.run("-o /dev/null --log /dev/stdout").stdout.startswith("step,epoch,samples,loss,")


def test_adapters(tmp_path):
    ids = tokens(16)
    job = Job(tmp_path / "job", decoder(), {"input_ids": ids}, f"lora(rank=2,on=proj),{NEXT_TOKEN}")
    job.run("--input target=input_ids")
    merged = run(job.output, {"input_ids": ids})["logits"]
    assert op_counts(onnx.load(job.output)) == op_counts(decoder())
    job.run("--input target=input_ids --export none")
    assert op_counts(onnx.load(job.output))["MatMul"] + op_counts(onnx.load(job.output))["Gemm"] > 2
    np.testing.assert_allclose(run(job.output, {"input_ids": ids})["logits"], merged, rtol=1e-5)

    job.run("--input target=input_ids --adapter adapter")
    assert (run(job.output, {"input_ids": ids})["logits"] == merged).all()
    assert len(load_file(job.folder / "adapter" / "adapter_model.safetensors")) == 2
    job.run("--input target=input_ids --adapter tuned.onnx_adapter")
    assert (job.folder / "tuned.onnx_adapter").exists()
    assert "proj.lora_A" in [value.name for value in onnx.load(job.output).graph.input]
    assert "cannot" in job.refusal("--input target=input_ids --adapter data.safetensors/adapter")
    assert "no such" in job.refusal("--input target=input_ids --adapter new --log no/log").lower()


@pytest.mark.parametrize("ignored", [-100, -1])
def test_tokens_as_the_target_leave_out_the_padding(tmp_path, ignored):
    graph = """g (int64[n,t] input_ids, int64[n,t] attention_mask) => (float[n,t,7] logits) {
      kept = Mul(input_ids, attention_mask)  logits = Gather(table, kept) }"""
    ids, mask = tokens(8), np.int64(np.arange(5) < np.arange(8)[:, None] % 4 + 2)
    data = {"input_ids": ids, "attention_mask": mask, "copy": ids.copy()}
    data["labels"] = np.where(mask, ids, ignored)
    pipeline = NEXT_TOKEN.replace("next-token", f"next-token,ignore-index={ignored}")
    job = Job(tmp_path / "job", with_weights(graph, table=(7, 7)), data, pipeline)
    logs = {}
    for array in ("input_ids", "labels", "copy"):
        job.run(f"--batch 3 --validation 2 --input target={array}")
        logs[array] = job.log()
    assert logs["input_ids"] == logs["labels"] != logs["copy"]


def test_the_output_may_be_the_model(job):
    job.run()
    job.run("-o model.onnx")
    assert (job.folder / "model.onnx").read_bytes() == job.output.read_bytes()


def test_settings_reach_the_runtime(job):
    job.run("--provider CPUExecutionProvider --session-option session.intra_op.allow_spinning=0")
    assert "Nowhere" in job.refusal("--provider NowhereExecutionProvider:a=1,b=2", status=2)


def test_help():
    text = onnxopt("train", "--help").stdout
    assert "--validation-data FILE" in text
    assert onnxopt("--help", "train").stdout == text
    assert "onnxopt train" in onnxopt("--help").stdout


# What it refuses before the first step.


def changed(name, change):
    data = labelled(22)
    return data | {name: change(data[name])}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (
            {"x": labelled(5)["x"], "y": labelled(5)["target"]},
            ['"target"', '"y"', "--input target="],
        ),
        (changed("x", lambda x: x[:, :3].copy()), ['"x"', ",3]"]),
        (changed("x", np.float64), ['"x"', "double"]),
        (changed("target", lambda t: t[:, None].copy()), ['"target"', ",1]"]),
        (changed("target", lambda t: t[:21]), ['"x"', '"target"', "number of samples"]),
        (changed("target", lambda t: np.append(t[:21], 3)), ['"target"', "3"]),
        (changed("target", lambda t: np.append(t[:21], -1)), ['"target"', "-1"]),
        (labelled(0), ["no samples"]),
        ({}, ['"x"', "no arrays"]),
    ],
)
def test_bad_data(job, data, words):
    job.output.write_text("old")
    job.write(data, "bad.safetensors")
    for options in ("--data bad.safetensors --steps 1", "--validation-data bad.safetensors"):
        error = job.refusal(options)
        assert error.startswith("bad.safetensors: error:")
        assert [word for word in words if word not in error] == []


def test_the_labels_of_an_appended_loss_are_checked_too(tmp_path):
    data = {"x": labelled(9)["x"], "labels": np.array([[0], [-100], [2]] * 3)}
    pipeline = "append(file=loss.onnxtxt,p=y),joint,optimizer(kind=sgd)"
    job = Job(tmp_path / "job", linear(), data, pipeline)
    (job.folder / "loss.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 20]>
    g (float[n,c] p, int64[n,1] labels) => (float loss) <int64[1] flat = {-1}> {
      t = Reshape(labels, flat)  loss = SoftmaxCrossEntropyLoss<ignore_index = -100>(p, t) }""")
    job.run()
    data["labels"][8] = 3
    job.write(data)
    assert '"labels" has the class 3 in sample 8' in job.refusal("--steps 1 --no-shuffle")


def test_a_pipeline_without_a_loss_is_told_so(job):
    job.pipeline = "joint,optimizer(kind=sgd)"
    assert "put loss(kind=...) before joint" in job.refusal()


def test_errors_name_the_array_that_feeds_an_input(tmp_path):
    job = Job(tmp_path / "job", decoder(), {"ids": tokens(9), "labels": tokens(9)}, NEXT_TOKEN)
    feeds = "--input input_ids=ids --input target=labels"
    assert '"target"' in job.refusal("--input taget=ids", status=2)
    assert "fed twice" in job.refusal(f"{feeds} --input target=ids", status=2)
    assert '"label" is missing' in job.refusal(feeds[:-1])
    job.write({"ids": tokens(9) + 1, "labels": tokens(9)})
    assert '"ids"' in job.refusal(feeds)
    job.write({"ids": tokens(9), "labels": np.float32(tokens(9))})
    assert '"labels"' in job.refusal(feeds)


def test_a_misspelt_mask_gets_a_warning(tmp_path):
    graph = """g (int64[n,t] input_ids, int64[n,t] attention_mask) => (float[n,t,7] logits) {
      kept = Mul(input_ids, attention_mask)  logits = Gather(table, kept) }"""
    data = {"input_ids": tokens(8), "target": tokens(8), "attn_mask": tokens(8) % 2}
    job = Job(tmp_path / "job", with_weights(graph, table=(7, 7)), data, NEXT_TOKEN)
    assert '"attn_mask" feeds no input; is it meant for "attention_mask"' in job.run("-q").stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-o missing/out.onnx", "missing/out.onnx: error: cannot write"),
        ("-o .", "cannot write"),
        ("--log missing/log", "missing/log: error: cannot write"),
        ("--checkpoint missing/state", "missing/state: error: cannot write"),
        *[
            (f"{flag} {name}", "would overwrite")
            for flag in ("-o", "--log", "--restart --checkpoint")
            for name in ("data.safetensors", "link", "weights.bin")
        ],
        ("--log model.onnx", "would overwrite"),
        ("--restart --checkpoint model.onnx", "would overwrite"),
        ("--log out.onnx", "two outputs"),
        ("--log out.onnx.data", "two outputs"),
        ("--log same --checkpoint ./same", "two outputs"),
        ("--checkpoint /dev/null", "regular file"),
        ("--export extract(output=nothing)", '"nothing"'),
        ("--adapter adapter", "adapter"),
        ("--validation 22", "leaves none to train on"),
        ("--batch 22 --warmup 1", "nothing would be learnt"),
    ],
)
def test_what_would_fail_later_fails_at_once(tmp_path, options, words):
    model = with_weights("g (float[n,4] x) => (float[n,99] y) { y = MatMul(x, w) }", w=(4, 99))
    job = Job(tmp_path / "job", model, labelled(22), CLASSIFY)
    onnx.save(model, job.folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    (job.folder / "link").symlink_to("data.safetensors")
    assert words in job.refusal(options)


@pytest.mark.parametrize(
    "options",
    [
        "--batch 0",
        "--epochs -1",
        "--steps 1.5",
        "--seed 99999999999999999999",
        "--validation 2.5",
        "--validation nan",
        "--validation 1 --validation-data data.safetensors",
        "--validate-every 1",
        "--warmup inf",
        "--schedule cos",
        "--input target",
        "--export nonsense",
        "--resume --restart",
        "--resume --no-checkpoint",
        "--provider CPUExecutionProvider:key",
        "second.onnx",
    ],
)
def test_wrong_usage(job, options):
    assert "error:" in job.refusal(options, status=2)
