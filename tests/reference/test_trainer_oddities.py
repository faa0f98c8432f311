"""A trainer on unusual or hand-edited steps, and in poor surroundings."""

import fcntl
import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxopt
from support.fitting import Job, labelled, linear, with_weights

pytestmark = pytest.mark.usefixtures("check_environment")
PIPELINE = "loss(kind=cross-entropy),joint,optimizer(kind=adam)"


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "job", linear(), labelled(8), PIPELINE)


@pytest.mark.parametrize(
    ("output", "node", "returned"),
    [
        ("float[n,3] y", "", []),
        ("float[n,4] x", "", ["x"]),
        ("string[n,3] text", "text = Cast<to=8>(y)", []),
        ("seq(float[n,3]) list", "list = SequenceConstruct(y)", []),
    ],
)
def test_a_second_output_of_any_kind(tmp_path, output, node, returned):
    graph = f"g (float[n,4] x) => (float[n,3] y, {output}) {{ y = MatMul(x, w) {node} }}"
    model, batch = with_weights(graph, w=(4, 3)), labelled(8)
    trainer = onnxopt.Trainer(model, PIPELINE)
    expected = batch | {"y": batch["x"] @ trainer.weights()["w"]}
    for results in (trainer.evaluate(batch), trainer.step(batch)):
        assert results.keys() == {"loss", "y", *returned}
        for name in ("y", *returned):
            np.testing.assert_allclose(results[name], expected[name], atol=1e-6)
    exported = onnx.load(trainer.export(tmp_path / "out.onnx"))
    assert {o.name for o in exported.graph.output} == {o.name for o in model.graph.output}


def edited_step(defaults=None, outputs=()):
    """A default of a new name is a buffer's. Each further output is a name and its target."""
    step = onnxopt.run(linear(), PIPELINE)
    note = next(entry for entry in step.metadata_props if entry.key == "onnxopt.signature")
    signature = json.loads(note.value)
    for name, array in (defaults or {}).items():
        tensor = numpy_helper.from_array(array, name)
        for values in (step.graph.initializer, step.graph.input):
            for old in [value for value in values if value.name == name]:
                values.remove(old)
        step.graph.initializer.append(tensor)
        step.graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, None))
        kept = [entry for entry in signature["inputs"] if entry["name"] == name]
        signature["inputs"] = [entry for entry in signature["inputs"] if entry not in kept]
        signature["inputs"] += kept or [{"name": name, "kind": "buffer", "target": None}]
    for name, target in outputs:
        step.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
        signature["outputs"].append({"name": name, "kind": "buffer_mutation", "target": target})
    note.value = json.dumps(signature)
    return step


@pytest.mark.parametrize(
    ("defaults", "outputs", "words"),
    [
        ({"q": np.array(["a"], object)}, [], '"q" holds strings'),
        ({"q": np.zeros(3, np.float32)}, [("b.new", "q")], '"b.new" has two targets'),
        ({"q": np.zeros((8, 4), np.float32)}, [("x", "q")], '"x" is an input, and the next'),
        ({}, [("w.new", "b")], '"b" is the target of two outputs'),
    ],
)
def test_a_step_that_cannot_be_run_is_refused(tmp_path, defaults, outputs, words):
    job = Job(tmp_path / "job", edited_step(defaults, outputs), labelled(8), "")
    assert words in job.run(status=1).stderr


def test_a_count_of_skipped_steps_may_be_huge(tmp_path):
    job = Job(
        tmp_path / "job", edited_step({"skipped_steps": np.array(2**63 - 1)}), labelled(8), ""
    )
    job.run()
    assert job.column("skipped") == [0]


def test_a_step_without_a_rate_input_trains_at_its_own(tmp_path, job):
    step = onnxopt.run(linear(), PIPELINE)
    note = next(entry for entry in step.metadata_props if entry.key == "onnxopt.signature")
    note.value = note.value.replace('"lr"', '"pace"')
    for value in [*step.graph.input, *step.graph.initializer]:
        value.name = "pace" if value.name == "lr" else value.name
    step.graph.node.insert(0, helper.make_node("Identity", ["pace"], ["lr"]))
    renamed = Job(tmp_path / "renamed", step, labelled(8), "")
    assert "cannot be scheduled" in renamed.refusal("--schedule linear")
    for each in (job, renamed):
        each.run("--epochs 3")
    assert renamed.column("loss") == job.column("loss")


def test_an_old_runtime_is_refused_before_it_can_print(job, monkeypatch):
    source = """#include <stdio.h>
    static void *api(unsigned version) { fputs("unsupported", stderr); return 0; }
    static const char *release(void) { return "1.17.3"; }
    void *OrtGetApiBase(void) { static void *base[] = {api, release}; return base; }"""
    library = job.folder / "libold.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    monkeypatch.setenv("ONNXOPT_ONNXRUNTIME", str(library))
    error = job.refusal()
    assert "training needs onnxruntime 1.23 or newer, not 1.17.3" in error
    assert "unsupported" not in error


def test_the_folder_of_a_killed_load_is_removed(job, tmp_path, monkeypatch):
    temporary = tmp_path / "shared"
    killed, busy, foreign = (temporary / f"onnxopt-loading-{c * 6}" for c in "abc")
    for folder, name in [(killed, "model.onnx.data"), (busy, "model.onnx"), (foreign, "notes")]:
        folder.mkdir(0o700, parents=True)
        (folder / name).touch()
    monkeypatch.setenv("TMPDIR", str(temporary))
    descriptor = os.open(busy, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    job.run()
    os.close(descriptor)
    assert set(temporary.rglob("*")) == {busy, busy / "model.onnx", foreign, foreign / "notes"}


def test_a_missing_temporary_folder_is_named(job, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(job.folder / "absent"))
    assert "absent" in job.refusal()
