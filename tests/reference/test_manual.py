"""The commands of the README and the manual run, and their links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import PROGRAM, ROOT, onnxopt

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These set a machine up or take minutes. Each has a smaller run in the place named.
RUN_ELSEWHERE = {
    "scripts/": ".ci/run",
    "pip install": "the package's tests",
    "python -m venv": "scripts/test",
    ".venv/bin/python -m tools.random_programs": "test_random_programs.py",
    "tools/bench/run.py": "test_the_benchmark_writes_its_report",
}


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.strip() and not line.startswith(tuple(RUN_ELSEWHERE))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_commands_run_in_order(page, tmp_path):
    """Beside the examples, with the classifier as model.onnx and its weights as a checkpoint."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    logits_first = "extract(output=logits,output=loss)"
    onnxopt("-p", logits_first, "examples/classifier.onnxtxt", "-o", "model.onnx", cwd=tmp_path)
    onnxopt("-p", "strip-weights(file=trained.safetensors)", "model.onnx", cwd=tmp_path)
    path = os.pathsep.join(
        [str(PROGRAM.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    for command in commands(page):
        done = subprocess.run(
            ["bash", "-ec", command],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_pass_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES[1:])
    passes = re.findall(r"^  ([a-z-]+)", onnxopt("--list-passes").stdout, re.MULTILINE)
    assert len(passes) > 20
    assert [name for name in passes if not re.search(rf"[`'#,] ?{name}\b", manual)] == []


def test_the_benchmark_writes_its_report(tmp_path):
    """Its exit status says whether a time was met, which is no test's business."""
    options = ["--rows", "heavy", "--program", PROGRAM, "--cache", tmp_path, "--report", tmp_path]
    subprocess.run([sys.executable, ROOT / "tools" / "bench" / "run.py", *options], check=False)
    measurements = json.loads((tmp_path / "results.json").read_text())["measurements"]
    chains = ["loss(kind=mean),joint(wrt=w),simplify"] * 2
    assert [(m["work"], m["problem"]) for m in measurements] == [
        (work, "") for work in ("info", "text", "simplify", *chains)
    ]
