"""Each workaround in a target has a small model, which goes wrong on its runtime without it.

The models are in tests/targets/RUNTIME. Comments at their top say the rest:

    # ENTRY: the start of the `lacks` or `has` entry, or `rule NAME`, that the model is about
    # PIPELINE: what to run on it first; by default nothing
    # REFUSED: an operator's name, if there is no way round and the target refuses the model
    # TRIES: how often to run it before it must have gone wrong, if the fault is a race of threads
"""

import json
import re
import shutil

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file

import runtimes
import support

TARGETS = support.ROOT / "targets"
CASES = sorted(
    case
    for runtime in runtimes.NAMES
    for case in (support.ROOT / "tests/targets" / runtime).glob("*.onnxtxt")
)
# An entry is indented by two spaces, and its further lines by more.
ENTRY = re.compile(r"^  (?:lacks|has) .*\n(?:   .*\n)*", re.MULTILINE)
# test_steps.py shows the first, and the last test here the second.
NEED_NO_CASE = ("has defaults_cannot_be_fed", "has open_types_are_checked_at_load")


def comment(case, key, otherwise=None):
    found = re.search(rf"^# {key}: (.*)$", case.read_text(), re.MULTILINE)
    return found[1] if found else otherwise


def description(runtime):
    return (TARGETS / f"{runtime}.target").read_text()


def entries(runtime):
    return ENTRY.findall(description(runtime))


def is_about(case, entry):
    return " ".join(entry.split()).startswith(comment(case, "ENTRY"))


def write(case, output, *options):
    pipeline = comment(case, "PIPELINE", "none")
    return support.onnxopt("--json", *options, "-p", pipeline, case, "-o", output, status=None)


def right_results(runtime, model, feeds):
    if runtime != "onnxruntime":
        return support.run(model, feeds, fallback=True)
    names = [value.name for value in model.graph.output]
    return dict(zip(names, ReferenceEvaluator(model).run(None, feeds), strict=True))


def goes_wrong(runtime, path, feeds, expected):
    """How it does; or None if the runtime computes what is expected."""
    beside = path.with_name(f"{path.name}.safetensors")
    feeds = feeds | (load_file(beside) if beside.exists() else {})
    try:
        actual = runtimes.isolated(
            lambda: runtimes.open_session(runtime, path, tensors_only=True)(feeds)
        )
    except runtimes.RuntimeFault as fault:
        return str(fault)
    for name, value in expected.items():
        if actual[name].shape != value.shape:
            return f"{name} has the shape {actual[name].shape}"
        if not np.allclose(actual[name], value, rtol=1e-3, atol=1e-4, equal_nan=True):
            return f"{name} is {actual[name]}, not {value}"
    return None


def written_without_entry(case, folder):
    """If the rest of the target refuses the model, or the entry is a rule, it has no target."""
    runtime, output = case.parent.name, folder / "without.onnx"
    if comment(case, "ENTRY").startswith("rule "):
        return None
    [entry] = [entry for entry in entries(runtime) if is_about(case, entry)]
    target = shutil.copytree(TARGETS, folder / "targets") / f"{runtime}.target"
    target.write_text(description(runtime).replace(entry, ""))
    done = write(case, output, "--target", target)
    assert done.returncode == 0 or "not supported by" in done.stderr
    return output if done.returncode == 0 else None


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}-{case.stem}")
def test_a_workaround_is_needed_and_helps(case, tmp_path):
    runtime, plain, suited = case.parent.name, tmp_path / "plain.onnx", tmp_path / "suited.onnx"
    assert write(case, plain).returncode == 0
    model = onnx.load(plain)
    feeds = support.make_inputs(model)
    expected = right_results(runtime, model, feeds)
    exposed, tries = written_without_entry(case, tmp_path) or plain, int(comment(case, "TRIES", 1))
    assert any(goes_wrong(runtime, exposed, feeds, expected) for _ in range(tries))

    done = write(case, suited, "--target", runtime)
    if operator := comment(case, "REFUSED"):
        assert done.returncode == 1 and f" {operator}, " in done.stderr
        return
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model(suited, full_check=True)
    assert goes_wrong(runtime, suited, feeds, expected) is None


@pytest.mark.parametrize("runtime", runtimes.NAMES)
def test_every_workaround_has_a_model(runtime, tmp_path):
    cases = [case for case in CASES if case.parent.name == runtime]
    bare = [e for e in entries(runtime) if not any(is_about(case, e) for case in cases)]
    assert [entry for entry in bare if entry.strip() not in NEED_NO_CASE] == []
    unused = set(re.findall(r"^rule (\w+)", description(runtime), re.MULTILINE))
    for case in cases:
        done = write(case, tmp_path / "out.onnx", "--target", runtime)
        if done.returncode == 0:
            unused -= set(json.loads(done.stderr)["rules"])
    assert unused == set()


def test_only_a_runtime_that_checks_types_is_trusted_with_unknown_ones(tmp_path):
    source, output = tmp_path / "source.onnxtxt", tmp_path / "out.onnx"
    source.write_text("""
        <ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[2,3] x) => (float[2,3] y) {
          hidden = com.microsoft.SampleOp (x)
          negated = Neg (hidden)
          y = Relu (negated)
        }""")
    assert write(source, output, "--target", "onnxruntime").returncode == 0
    x = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
    assert goes_wrong("onnxruntime", output, {"x": x}, {"y": np.maximum(-x, 0)}) is None

    target = shutil.copytree(TARGETS, tmp_path / "targets") / "onnxruntime.target"
    target.write_text(description("onnxruntime").replace(NEED_NO_CASE[1], ""))
    assert "a type that is not known" in write(source, output, "--target", target).stderr
