"""The plain forms compute what the default target's do, and the library names no runtime.

tests/unit/test_target.c describes the cases, and shows that their forms differ.
"""

import re
import subprocess

import onnx
import pytest

import support
from support.runtime import reference_runner

CASES = sorted((support.ROOT / "tests" / "targets" / "cases").glob("*.onnxtxt"))
# These lines are about the runtime's file format and its own operators, which are inputs to us.
ABOUT_INPUTS = ("onnxruntime's own", "onnxruntime runs its own operators")


def comment(case, key):
    found = re.search(rf"^# {key}: (.*)$", case.read_text(), re.MULTILINE)
    return found and found[1]


def written_for(entries, case, folder):
    target, output = folder / "t.target", folder / "out.onnx"
    target.write_text(f"target t {{ {entries} }}")
    options = ["--verify-each", "--target", target, "-p", comment(case, "PIPELINE")]
    subprocess.run([support.PROGRAM, *options, case, "-o", output], check=True)
    onnx.checker.check_model(output, full_check=True)
    return onnx.load(output)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_other_targets_get_the_same_results(case, tmp_path):
    """A target that says nothing, and one that has this quirk and no other."""
    runner = support.runner if comment(case, "EVALUATOR") else reference_runner
    default = support.optimize(case, comment(case, "PIPELINE"))
    feeds = support.make_inputs(default)
    expected = runner(default)(feeds)
    entry = comment(case, "ENTRY")
    for entries in ["", entry] if entry.startswith("has ") else [""]:
        actual = runner(written_for(entries, case, tmp_path))(feeds)
        support.assert_same_outputs(actual, expected)


def test_only_descriptions_and_the_runtime_folder_name_onnxruntime():
    folders = ("base", "ir", "io", "patterns", "passes", "inspect", "api")
    files = [path for name in folders for path in (support.ROOT / name).rglob("*.*")]
    assert len(files) > 100
    mentions = [
        f"{path}:{number}"
        for path in files
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search(r"onnx ?runtime|\bORT_", line, re.IGNORECASE)
        and not any(words in line for words in ABOUT_INPUTS)
    ]
    assert mentions == []
