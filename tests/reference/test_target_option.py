"""--target and --dry-run together with the other options, and mistakes in a target's file."""

import json
import os
import re
from pathlib import Path

import onnx
import pytest

import support
from support import onnxopt
from support.files import contents

MODEL = """<ir_version: 10, opset_import: ["" : 18]>
g (float[5,2] x) => (float[5,2] y) <float[2,2] w = {0.5, -0.3, 0.2, 0.8}> {
  h = MatMul (x, w)
  s = Tanh (h)
  y = Neg (s)
}"""
ACME = """# A made-up runtime.
target acme {
  has defaults_cannot_be_fed
  lacks Neg because "it has no sign bit"
}

rule neg_by_product exact { Neg(x) where rank(x) == 2 => x * -1 }
"""
FUSING = """target fusing { supports MatMul, Neg, com.acme.Layer }
operator com.acme.Layer(x, w: weight) => Tanh(MatMul(x, w))
rule layer exact { Tanh(MatMul(x, w)) => com.acme.Layer(x, w) }
"""
STEP = "loss(kind=mse),joint,optimizer(kind=adam),simplify"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("model.onnxtxt").write_text(MODEL)
    Path("acme.target").write_text(ACME)


def run(*options, target="acme.target", status=0):
    return onnxopt("--target", target, "model.onnxtxt", *options, status=status)


def lowers(target):
    run("-o", "out.onnx", target=target)
    return "Neg" not in support.op_counts(onnx.load("out.onnx"))


def test_the_list_and_the_note_of_joint_agree():
    lines = re.split(r"(?m)^  (?=\S)", onnxopt("--list-targets").stdout)[1:]
    listed = {line.split()[0]: " ".join(line.split()) for line in lines}
    assert list(listed) == ["iree", "onnxruntime", "openvino", "tract", "tvm"]
    assert all(re.match(r"\w+ (release \d\S*, )?opsets \d+ to \d\d\b", t) for t in listed.values())
    apart = [name for name, text in listed.items() if "OUT.safetensors" in text]
    note = f"to run the result on {', '.join(apart[:-1])} or {apart[-1]}, make it with --target"
    assert note in onnxopt("-p", "joint", "model.onnxtxt").stderr
    assert "--target" not in run("-p", "joint").stderr


@pytest.mark.parametrize("output", [[], ["-o", "out.onnx"], ["-o", "-"], ["-o", "out.html"]])
def test_a_dry_run_writes_nothing(output):
    passes = "strip-weights(file=w.safetensors),bind-weights(file=w.safetensors)"
    passes += f",lora(rank=1,on=w),{STEP},strip-weights(file=/dev/stdout)"
    before = contents(Path.cwd())
    done = run("--dry-run", "-p", passes, *output)
    assert contents(Path.cwd()) == before
    assert done.stdout == ""
    assert done.stderr.startswith("model.onnxtxt: a dry run, which writes nothing\n")
    assert "every node is supported by acme" in done.stderr


def test_a_dry_run_leaves_no_folder():
    Path("model.onnxtxt").write_text(re.sub(r"\bw\b", '"fc.weight"', MODEL))
    run("--dry-run", "-p", "lora(rank=1,on=fc),save-adapter(file=adapter/new)")
    assert sorted(os.listdir()) == ["acme.target", "model.onnxtxt"]


def test_a_dry_run_claims_no_output_in_json():
    report = json.loads(run("--dry-run", "--json", "-p", "joint", "-o", "out.onnx").stderr)
    assert (report["output"], report["dry_run"]) == (None, True)
    assert "initial_values" not in report


def test_what_remains_is_listed_in_json():
    Path("few.target").write_text("target few { supports Neg }")
    error = json.loads(run("--dry-run", "--json", target="few.target", status=1).stderr)["error"]
    assert error["message"] == "legalize: 2 nodes are not supported by few"
    assert "MatMul" in error["why"] and "Tanh" in error["why"]


def test_a_rule_of_the_target_is_counted_and_explained():
    Path("fusing.target").write_text(FUSING)
    report = json.loads(run("--json", "--explain", "layer", target="fusing.target").stderr)
    assert report["rules"]["layer"] == 1
    Path("fusing.target").write_text(
        FUSING.replace("Neg,", "Neg, Tanh,").replace("w)) =>", "w)) where rank(x) == 3 =>")
    )
    summary = run("--explain", "layer", target="fusing.target").stderr
    assert re.search(r"layer does not match .*Tanh.*rank\(x\) == 3", summary)


def test_legalize_is_a_pass_like_the_others():
    error = run("--print-after", "legalize", "--time-passes", "-o", "report.html").stderr
    assert "# after legalize" in error and re.search(r"ms  legalize\n", error)
    assert "legalize" in Path("report.html").read_text()


@pytest.mark.usefixtures("check_environment")
@pytest.mark.parametrize("pipeline", ["simplify", "joint,simplify", STEP])
def test_a_check_covers_the_lowering(pipeline):
    report = json.loads(run("--json", "--check", "-p", pipeline, "-o", "out.onnx").stderr)
    assert report["check"] and all(finding["passes"] for finding in report["check"])
    run("-p", pipeline, "-o", "unchecked.onnx")
    assert Path("out.onnx").read_bytes() == Path("unchecked.onnx").read_bytes()

    Path("wrong.target").write_text(
        "target wrong { has defaults_cannot_be_fed lacks Tanh }\n"
        "rule no_tanh exact { Tanh(x) => Sigmoid(x) }"
    )
    before = contents(Path.cwd())
    error = run("--check", "-p", pipeline, "-o", "new.onnx", target="wrong.target", status=1).stderr
    assert 'rule "no_tanh" of pass legalize changes the results' in error
    assert contents(Path.cwd()) == before


@pytest.mark.usefixtures("check_environment")
def test_a_check_takes_a_joint_graph_whose_values_lie_beside_it():
    run("-p", "loss(kind=mse),joint", "-o", "j.onnx")
    options = ["--target", "acme.target", "--json", "--check", "-p", "optimizer(kind=sgd)"]
    report = json.loads(onnxopt(*options, "j.onnx", "-o", "step.onnx").stderr)
    assert "finite differences" in {finding["against"] for finding in report["check"]}


@pytest.mark.usefixtures("check_environment")
def test_a_stand_in_is_built_for_the_runtime_that_checks_it():
    Path("fusing.target").write_text(
        FUSING.replace("=> Tanh(", "where target_supports(Tanh, float) => Tanh(")
    )
    assert "ran as its decomposition" in run("--check", target="fusing.target").stderr


@pytest.mark.usefixtures("check_environment")
def test_a_check_runs_types_that_only_the_target_has():
    Path("model.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 18]>
    g (bool[4] a, bool[4] b) => (bool[4] y) { y = And (a, b) }""")
    Path("choosy.target").write_text("target choosy { supports Where }")
    summary = run("--check", "-o", "out.onnx", target="choosy.target").stderr
    assert support.op_counts(onnx.load("out.onnx")) == {"Where": 1}
    assert "which were lowered for it" in summary


@pytest.mark.usefixtures("check_environment")
def test_a_check_does_not_blame_a_step_for_the_runtimes_own_fault():
    """onnxruntime writes over the statistics that a step for another runtime does not copy."""
    Path("model.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 18]>
    g (float[6,2] x) => (float[6,2] y)
    <float[2] scale = {1, 2}, float[2] bias = {0, 1}, float[2] mean = {0, 1}, float[2] v = {1, 3}> {
      y = BatchNormalization (x, scale, bias, mean, v)
    }""")
    report = json.loads(run("--json", "--check", "-p", f"mode(train=true),{STEP}").stderr)
    assert "mean.new" in {finding["output"] for finding in report["check"] if finding["compared"]}


def test_a_golden_file_can_name_a_target():
    Path("case.onnxtxt").write_text(f"# RUN: onnxopt --target %S/acme.target %s\n{MODEL}\n")
    onnxopt("test", "--bless", "case.onnxtxt")
    expected = Path("case.onnxtxt").read_text().split("# EXPECT:")[1]
    assert "Tanh" in expected and "Neg" not in expected


@pytest.mark.parametrize("text", ["\ufeff" + ACME, ACME.replace("\n", "\r\n"), ACME.rstrip()])
def test_files_as_editors_save_them(text):
    Path("saved.target").write_bytes(text.encode())
    assert lowers("saved.target")


NO_BLOCK = 'error: this describes no target: it has no block "target NAME { ... }"'
NO_TEXT = "bad.target: error: this is not a target file: it is binary, or UTF-16 text"
MISTAKES = {
    "empty": (b"", f"bad.target:1:1: {NO_BLOCK}"),
    "rules": (b"rule r exact { Neg(x) => x * -1 }", f"bad.target:1:34: {NO_BLOCK}"),
    "misspelt": (b"traget t {}", "bad.target:1:1: error: expected target, rule, "),
    "binary": (b"\x08\x0a\x00\x12", NO_TEXT),
    "utf-16": (ACME.encode("utf-16"), NO_TEXT),
    "crlf": (b"target t {\r\n  has speed\r\n}", "bad.target:2:7: error: unknown quirk"),
    "missing": (
        b'target t { include "no.target" }',
        'bad.target:1:20: error: cannot include "no.target": No such file',
    ),
    "folder": (
        b'target t { include "." }',
        'bad.target:1:20: error: cannot include ".": Is a directory',
    ),
    "itself": (
        b'target t { include "./bad.target" }',
        'bad.target:1:20: error: the includes go round in a circle: "./bad.target" leads',
    ),
}


@pytest.mark.parametrize(("data", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_bad_file_is_named_with_the_place_and_the_cause(data, message):
    Path("bad.target").write_bytes(data)
    assert run(target="bad.target", status=1).stderr.startswith(message)


def test_what_is_no_file():
    os.mkdir("folder")
    for name, cause in {"no.target": "No such file", "folder": "Is a directory"}.items():
        error = run(target=name, status=1).stderr
        assert error.startswith(f"{name}: error: cannot read this target: {cause}")
    error = run(target="OpenVINO", status=2).stderr
    assert 'unknown target "OpenVINO"' in error and "openvino" in error


def test_a_target_may_come_through_a_pipe():
    done = onnxopt("--target", "/dev/stdin", "model.onnxtxt", stdin=ACME)
    assert "supported by acme" in done.stderr


def write_chain(length, includes):
    for level in range(length):
        inner = f"{level + 1}.target" if level + 1 < length else "acme.target"
        Path(f"{level}.target").write_text("target t {" + f' include "{inner}"' * includes + " }")


def test_a_file_is_included_once_and_only_so_deep():
    write_chain(16, includes=10)
    assert lowers("0.target")
    write_chain(17, includes=1)
    assert "deeper than the limit of 16" in run(target="0.target", status=1).stderr


def test_a_longer_circle_is_found_where_it_closes():
    write_chain(2, includes=1)
    Path("acme.target").write_text('target t {\n  include "0.target"\n}')
    error = run(target="0.target", status=1).stderr
    assert error.startswith("acme.target:2:11: error: the includes go round in a circle")


@pytest.mark.parametrize(
    ("name", "output"), [("inner.target", "inner.target"), ("out.safetensors", "out")]
)
def test_no_output_replaces_a_file_of_the_target(name, output):
    Path(name).write_text(ACME)
    Path("outer.target").write_text(f'target outer {{ include "{name}" }}')
    before = contents(Path.cwd())
    for target in (name, "outer.target"):
        error = run("-p", "joint", "-o", output, target=target, status=1).stderr
        assert f'would overwrite "{name}", a file that this run reads' in error
    assert contents(Path.cwd()) == before
