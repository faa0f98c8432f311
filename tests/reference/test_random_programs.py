"""A quick slice of the random models in tools/random_programs."""

import re
import subprocess
import sys

import pytest

from support.program import ROOT

SEEDS = 250


def run_module(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("first", range(0, 4 * SEEDS, SEEDS))
def test_random_models_keep_their_results(first, tmp_path):
    result = run_module(
        "tools.random_programs", "--seeds", first, first + SEEDS, "--failures", tmp_path
    )
    goldens = "".join(path.read_text() for path in tmp_path.iterdir())
    assert result.returncode == 0, result.stdout + result.stderr + goldens
    assert int(re.search(r"(\d+)  passed", result.stdout)[1]) > 0.85 * SEEDS


def test_every_built_in_rule_fires():
    result = run_module("tools.random_programs.coverage")
    assert result.returncode == 0, result.stdout[-1000:] + result.stderr
