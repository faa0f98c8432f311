"""The program's arguments, streams, exit statuses and golden runner."""

import difflib
import json
import os
import random
import resource
import signal
import subprocess

import onnx
import pytest

import support
from support import onnxopt

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'
MODEL = HEADER + "g (float[N] x) => (float[N] y) {\n  dead = Exp (x)\n  y = Relu (x)\n}\n"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.onnxtxt").write_text(MODEL)
    return tmp_path / "m.onnxtxt"


def chain(operators):
    nodes = "".join(f"  v{i + 1} = {op} (v{i})\n" for i, op in enumerate(operators))
    return f"{HEADER}g (float[N] v0) => (float[N] v{len(operators)}) {{\n{nodes}}}\n"


def test_text_goes_to_stdout_and_the_summary_to_stderr(model):
    result = onnxopt("-p", "dce", "-", stdin=MODEL, cwd=model.parent)
    assert support.op_counts(support.as_model(result.stdout)) == {"Relu": 1}
    assert "2 -> 1" in result.stderr and "Exp 1 -> 0" in result.stderr
    assert onnxopt("-q", "-pdce", model).stderr == ""
    assert list(model.parent.iterdir()) == [model]


def test_json_summary(model):
    summary = json.loads(onnxopt("--pipeline=dce", "--json", "--time-passes", model).stderr)
    assert summary["before"]["operators"] == {"Exp": 1, "Relu": 1}
    assert summary["after"]["nodes"] == 1
    assert summary["rules"] == {"dead_node": 1}
    assert [stage["name"] for stage in summary["times"]] == ["load", "dce", "save"]


def test_json_error():
    error = json.loads(onnxopt("--json", "-p", "dce,css", "m", status=2).stderr)["error"]
    assert error["column"] == 5 and '"cse"' in error["try"]


def test_debugging_options(model):
    options = ["--stats", "--time-passes", "--print-after", "cse"]
    errors = onnxopt("-q", "-p", "cse,dce", *options, model).stderr
    assert "# after cse" in errors and "Exp" in errors and "# after dce" not in errors
    assert "1  dead_node" in errors and "ms  total" in errors


def test_a_second_file_is_never_replaced(model):
    output = model.with_name("out.onnx")
    onnxopt("-p", "none", model, output)
    written = output.read_bytes()
    assert "exists" in onnxopt("-p", "dce", model, output, status=2).stderr
    assert output.read_bytes() == written
    onnxopt("-p", "dce", model, "-o", output)
    assert len(onnx.load(output).graph.node) == 1


def test_binary_on_stdout(model):
    data = subprocess.check_output([support.PROGRAM, "-q", "-p", "none", model, "-o", "-"])
    assert len(onnx.load_from_string(data).graph.node) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no model"),
        (["a", "b", "c"], "too many"),
        (["a", "b", "-o", "c"], "too many"),
        (["a", "-o"], "needs a value"),
        (["a", "-o", "b", "-o", "c"], "twice"),
        (["--jsn", "a"], '"--json"'),
        (["--json=1", "a"], "takes no value"),
        (["-p", "inlin", "missing.onnx"], '"inline"'),
        (["-p", "inline(kep=x)", "missing.onnx"], '"keep"'),
        (["-p", "dce", "--print-after", "dec", "missing.onnx"], "unknown pass"),
        (["--help", "dec"], "unknown pass"),
        (["test"], "needs a golden"),
    ],
)
def test_wrong_usage(arguments, words, tmp_path):
    result = onnxopt(*arguments, status=2, cwd=tmp_path)
    assert words in result.stderr and result.stdout == ""


def test_rule_files_are_read_before_the_model(tmp_path):
    (tmp_path / "bad.rules").write_text("nonsense\n")
    for name, start in ("bad.rules", "bad.rules:1:1: "), ("missing.rules", "missing.rules: "):
        result = onnxopt("-p", "none", "--rules", name, "missing.onnx", status=1, cwd=tmp_path)
        assert result.stderr.startswith(start)


def test_every_listed_pass_has_help():
    lines = onnxopt("--list-passes").stdout.splitlines()
    names = [line.split()[0] for line in lines if line[2] != " "]
    assert {"inline", "dce", "cse", "none", "repeat"} <= set(names)
    for name in names:
        text = onnxopt("--help", name).stdout
        assert text.startswith(f"{name}: ") and "(null)" not in text
    assert "--verify-each" in onnxopt("--help").stdout
    assert onnxopt("--version").stdout.startswith("onnxopt ")


def test_names_cannot_drive_the_terminal(tmp_path):
    hostile = support.as_model(MODEL)
    hostile.opset_import.add(domain="d", version=1)
    hostile.graph.node[0].domain, hostile.graph.node[0].op_type = "d", "\x1b]0;title\x07\x9b\n"
    path = tmp_path / "\x1b[2J.onnx"
    onnx.save(hostile, path)
    for result in onnxopt("-p", "dce", path), onnxopt("-p", "none", f"{path}.missing", status=1):
        assert "\\x1b" in result.stderr
        assert result.stderr.replace("\n", "").isprintable()


def test_a_closed_pipe_ends_the_run_quietly(model):
    reader, writer = os.pipe()
    os.close(reader)
    command = [support.PROGRAM, "-p", "none", model]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_full_stdout_is_an_error(model):
    with open("/dev/full", "w") as full:
        command = [support.PROGRAM, "-p", "none", model]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"standard output" in result.stderr


def test_a_file_size_limit_leaves_nothing(model):
    result = subprocess.run(
        [support.PROGRAM, "-p", "none", model, "-o", model.with_name("out.onnx")],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16)),
        capture_output=True,
    )
    assert result.returncode == 1
    assert list(model.parent.iterdir()) == [model]


def test_an_interrupt_leaves_no_temporary_file(tmp_path):
    """The weight is a gigabyte of holes, so that the signal arrives while it is being copied."""
    large = support.as_model(MODEL)
    weight = large.graph.initializer.add(name="w", data_type=onnx.TensorProto.UINT8, dims=[2**30])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.data")
    with open(tmp_path / "w.data", "wb") as data:
        data.truncate(2**30)
    (tmp_path / "large.onnx").write_bytes(large.SerializeToString())
    folder = tmp_path / "out"
    folder.mkdir()
    command = [support.PROGRAM, "-p", "none", tmp_path / "large.onnx", "-o", folder / "o.onnx"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not any(folder.iterdir()):
            pass
        process.terminate()
    assert process.returncode in (0, -signal.SIGTERM)
    # A file system that shares blocks can finish the copy before the signal arrives.
    assert sorted(os.listdir(folder)) in ([], ["o.onnx", "o.onnx.data"])
    for written in folder.iterdir():
        written.unlink()


def test_golden_cycle(tmp_path):
    golden = tmp_path / "a.onnxtxt"
    golden.write_text("# RUN: onnxopt -p 'cse, dce' %s\n" + MODEL)
    assert "no EXPECT" in onnxopt("test", tmp_path, status=1).stdout
    assert "blessed" in onnxopt("test", "--bless", golden).stdout
    blessed = golden.read_text()
    assert onnxopt("test", "--bless", tmp_path).stdout == "1 passed, 0 failed\n"
    assert golden.read_text() == blessed

    golden.write_text(blessed.replace("Relu", "Tanh", 1))
    report = onnxopt("test", tmp_path, status=1).stdout
    assert "\n-  y = Relu (x)\n+  y = Tanh (x)\n" in report
    assert report.endswith("0 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "no line like"),
        ("# RUN: rm %s", "starts with"),
        ("# RUN: onnxopt -p dce %s | cat", "no shell"),
        ("# RUN: onnxopt -p 'dce %s", "never closed"),
        ("# RUN: onnxopt -p nonsense %s", "unknown pass"),
        ("# RUN: not onnxopt -p dce %s", "succeeded"),
    ],
)
def test_a_broken_golden_is_not_blessed(line, words, tmp_path):
    (tmp_path / "a.onnxtxt").write_text(f"{line}\n{MODEL}")
    assert words in onnxopt("test", "--bless", tmp_path, status=1).stdout
    assert (tmp_path / "a.onnxtxt").read_text() == f"{line}\n{MODEL}"


def test_an_empty_folder_does_not_pass(tmp_path):
    assert "no .onnxtxt" in onnxopt("test", tmp_path, status=1).stderr


@pytest.mark.parametrize("seed", range(20))
def test_the_diff_leads_from_expected_to_actual(seed, tmp_path):
    rng = random.Random(seed)
    text = chain(rng.choices(["Abs", "Neg"], k=40))
    actual = onnxopt("-p", "none", "-", stdin=text).stdout.splitlines()
    expected = [line for line in actual if rng.random() > 0.1]
    for _ in range(rng.randint(1, 4)):
        expected.insert(rng.randint(0, len(expected)), "stale")
    block = "".join(f"# {line}\n" for line in expected)
    (tmp_path / "a.onnxtxt").write_text(f"# RUN: onnxopt -p none %s\n{text}# EXPECT:\n{block}")
    hunks = onnxopt("test", tmp_path, status=1).stdout.splitlines()[3:-2]

    patched, at = [], 0
    for line in hunks:
        if line.startswith("@@"):
            start = int(line[4:].split(",")[0]) - 1
            patched, at = patched + expected[at:start], start
            continue
        if line[0] != "+":
            assert expected[at] == line[1:]
            at += 1
        if line[0] != "-":
            patched.append(line[1:])
    assert patched + expected[at:] == actual
    theirs = list(difflib.unified_diff(expected, actual))[2:]
    assert sum(line[0] in "+-" for line in hunks) <= sum(line[0] in "+-" for line in theirs)
