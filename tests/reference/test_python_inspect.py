"""Checking, comparing, explaining, pictures and plugins from Python, against the program."""

import json
import os
import pickle
import re
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import onnx
import pytest

import onnxopt
import support
from support import PROGRAM, ROOT

pytestmark = pytest.mark.usefixtures("check_environment")

CLASSIFIER = ROOT / "examples" / "classifier.onnxtxt"
POWERS = ROOT / "examples" / "plugin" / "powers.onnxtxt"
HEAD = b'<ir_version: 10, opset_import: ["" : 18]>\n'
SMALL = (
    HEAD
    + b"""g (float[N,2] x) => (float[N,2] y) <float[2] w = {1, 2}> {
    a = Abs (x)
    b = Relu (a)
    c = Sub (b, w)
    [last] y = Relu (c)
}"""
)
NUMBERS = ("elements", "differing", "max_absolute_error", "max_relative_error", "passing_atol")


@pytest.fixture
def rules(tmp_path):
    def write(text):
        (tmp_path / "mine.rules").write_text(text)
        return tmp_path / "mine.rules"

    return write


def assert_same_numbers(difference, entry):
    assert {key: getattr(difference, key) for key in NUMBERS} == pytest.approx(
        {key: entry[key] for key in NUMBERS}, rel=1e-14
    )


def test_a_check_finds_what_the_programs_does(tmp_path):
    pipeline, expected = "decompose,joint,simplify", tmp_path / "expected.onnx"
    done = support.onnxopt("--check", "--json", "-p", pipeline, CLASSIFIER, "-o", expected)
    entries = json.loads(done.stderr)["check"]
    for model in (CLASSIFIER, CLASSIFIER.read_bytes()):
        result = onnxopt.check(model, pipeline, tmp_path / "out.onnx")
        assert (tmp_path / "out.onnx").read_bytes() == expected.read_bytes()
        assert result.passed and result.seconds > 0 and result.input_sets >= 2
        assert "finite differences" in {finding.against for finding in result.findings}
        for finding, entry in zip(result.findings, entries, strict=True):
            for key in ("output", "against", "passes", "compared", "text"):
                assert getattr(finding, key) == entry[key]
            if "elements" in entry:
                assert_same_numbers(finding.difference, entry)


def test_a_mismatch_names_the_rule_and_writes_nothing(rules, tmp_path):
    wrong = rules("rule drop exact { Relu(x) => x }")
    weights, output = tmp_path / "w.safetensors", tmp_path / "out.onnx"
    pipeline = f"rewrite,strip-weights(file={weights})"
    with pytest.raises(onnxopt.CheckError, match='rule "drop"') as caught:
        onnxopt.check(SMALL, pipeline, output, wrong)
    assert not weights.exists() and not output.exists()
    error = pickle.loads(pickle.dumps(caught.value))
    (finding,) = error.result.findings
    assert error.kind == "pass" and not error.result.passed
    assert finding.output == "y" and not finding.passes and finding.error > 1

    assert onnxopt.check(SMALL, pipeline, output, wrong, atol=2).passed
    assert weights.exists() and output.exists()
    np.savez(tmp_path / "large.npz", x=np.full((1, 2), 5, np.float32))
    assert (
        onnxopt.check(SMALL, "rewrite", rules=wrong, inputs=tmp_path / "large.npz").input_sets == 1
    )


@pytest.mark.parametrize(
    ("options", "kind"),
    [({"rtol": -1}, "usage"), ({"atol": float("nan")}, "usage"), ({"inputs": "absent.npz"}, "io")],
)
def test_a_check_that_cannot_start_is_no_mismatch(options, kind):
    with pytest.raises(onnxopt.Error) as caught:
        onnxopt.check(SMALL, **options)
    assert type(caught.value) is onnxopt.Error and caught.value.kind == kind


def test_a_check_uses_the_interpreters_own_onnxruntime(tmp_path):
    code = f"import onnxopt; print(onnxopt.check({SMALL!r}).passed)"
    bare = {"PYTHONPATH": str(ROOT / "python"), "PATH": os.fspath(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=bare, text=True) == "True\n"


def test_diff_finds_what_the_program_does(tmp_path):
    before, after = tmp_path / "before.onnxtxt", tmp_path / "after.onnx"
    before.write_bytes(SMALL)
    onnxopt.run(SMALL.replace(b"{1, 2}", b"{1, 2.5}"), "joint", after)
    expected = json.loads(support.onnxopt("diff", "--json", before, after, status=1).stdout)
    for sides in ((before, after), (SMALL, onnx.load(after))):
        found = onnxopt.diff(*sides)
        assert not found.same and found.graph == expected["graph"] != ""
        assert [tuple(asdict(change).values()) for change in found.interface_changes] == [
            tuple(entry.values()) for entry in expected["interface"]
        ]
        changes = {c.name: {"a": c.before, "b": c.after} for c in found.operator_changes}
        assert changes == expected["operators"] != {}
        assert [(pair.name, pair.before, pair.after) for pair in found.weights] == [
            (entry["name"], entry["a"], entry["b"]) for entry in expected["weights"]
        ]
        assert found.differing_weights == sum(not entry["passes"] for entry in expected["weights"])
        assert_same_numbers(found.weights[0].difference, expected["weights"][0])


def test_diff_takes_tolerances_and_weight_files(tmp_path):
    changed, weights = SMALL.replace(b"{1, 2}", b"{1, 2.5}"), tmp_path / "w.safetensors"
    onnxopt.run(SMALL, f"strip-weights(file={weights})")
    for before in (SMALL, weights):
        assert not onnxopt.diff(before, changed, atol=0.25).same
        assert onnxopt.diff(before, changed, rtol=0.25).same
    with pytest.raises(onnxopt.Error, match="negative"):
        onnxopt.diff(SMALL, SMALL, atol=-1)


def test_explain_gives_every_miss(rules):
    path = rules("rule plain exact { Relu(Abs(x)) => Abs(x) }")
    found = onnxopt.explain(SMALL, "plain", "rewrite", path)
    (miss,) = found.misses
    assert (found.rule, found.matched) == ("plain", 1)
    options = ("--rules", path, "--explain", "plain", "-p", "rewrite", "-")
    printed = support.onnxopt(*options, stdin=SMALL.decode()).stderr
    assert f'plain does not match node "last" (Relu) in {miss.place}: {miss.why}\n' in printed
    assert miss.node == 'node "last" (Relu)'

    chain = "".join(f"v{i + 1} = Relu (v{i})\n" for i in range(30))
    long = HEAD + f"g (float[2] v0) => (float[2] v30) {{ {chain} }}".encode()
    assert len(onnxopt.explain(long, "plain", "rewrite", path).misses) == 30
    with pytest.raises(onnxopt.Error, match='did you mean "plain"'):
        onnxopt.explain(SMALL, "plane", "rewrite", path)


@pytest.mark.parametrize("ending", ["dot", "html"])
def test_pictures_are_the_programs(ending, tmp_path):
    def without_times(text):
        return re.sub(r'(\[\["\w+"),[\d.e-]+\]', r"\1]", text)

    path = tmp_path / f"picture.{ending}"
    support.onnxopt("-p", "decompose,joint", CLASSIFIER, "-o", path)
    drawn = getattr(onnxopt, ending)(CLASSIFIER, "decompose,joint")
    assert without_times(drawn) == without_times(path.read_text())


def build_plugin(source, folder):
    plugin = folder / f"{source.stem}.so"
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT / 'include'}", source, "-o", plugin]
    subprocess.run(command, check=True)
    return plugin


def test_every_function_that_takes_rules_takes_plugins(rules, tmp_path):
    plugin = build_plugin(ROOT / "examples" / "plugin" / "expand_powers.c", tmp_path)
    expected = subprocess.check_output(
        [PROGRAM, "-q", "--plugin", plugin, "-p", "expand-powers", POWERS, "-o", "-"]
    )
    assert onnxopt.run(POWERS, "expand-powers", plugins=plugin) == expected
    assert (
        onnxopt.summary(POWERS, "expand-powers", plugins=[plugin])["after"]["operators"]["Mul"] == 2
    )
    assert onnxopt.check(POWERS, "expand-powers", plugins=plugin).passed
    assert "Mul" in onnxopt.dot(POWERS, "expand-powers", plugins=plugin)
    assert '"expand-powers"' in onnxopt.html(POWERS, "expand-powers", plugins=plugin)
    swap = rules("rule square exact { Mul(x, x) => Pow(x, 2) }")
    assert (
        onnxopt.explain(POWERS, "square", "expand-powers,rewrite", swap, plugins=plugin).matched
        == 1
    )
    step = "expand-powers,loss(kind=mse),joint,optimizer(kind=sgd)"
    assert list(onnxopt.Trainer(SMALL, step, plugins=plugin).weights()) == ["w"]
    assert "expand-powers" not in onnxopt.passes()
    with pytest.raises(onnxopt.Error, match="cannot load this plugin"):
        onnxopt.run(POWERS, plugins=POWERS)


def test_rules_can_call_a_plugins_helper(rules, tmp_path):
    manual = (ROOT / "docs" / "plugins.md").read_text()
    code = re.search(r"```c\n(static void even_width.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "even.c").write_text(f"#include <onnxopt.h>\n{code}")
    path = rules("rule even exact { Relu(Abs(x)) where even_width(x) => Abs(x) }")
    plugin = build_plugin(tmp_path / "even.c", tmp_path)
    assert onnxopt.summary(SMALL, "rewrite", rules=path, plugins=plugin)["rules"] == {"even": 1}
