"""Lists the built-in rules that never fire: python -m tools.random_programs.coverage"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from .checks import Inconclusive, pipeline_of
from .generate import generate
from .runtime import PROGRAM, ROOT


def _text_rules(path: Path) -> set[str]:
    text = path.read_text()
    names = set(re.findall(r"^rule (\w+)", text, re.MULTILINE))
    # These are named after the first operator that their root may be, without its domain.
    heading = r"^(decompose|grad) (?:[\w., ]+=\s+)?(?:\$\w+\{)?(?:\w+\.)*(\w+)"
    return names | {f"{kind} {op}" for kind, op in re.findall(heading, text, re.MULTILINE)}


def _documented_rules(page: Path) -> set[str]:
    """The first columns of the tables of rules, which also name those that are written in C."""
    tables = re.findall(r"^\| Rule \|.*\n((?:\|.*\n)+)", page.read_text(), re.MULTILINE)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return {name for cell in cells for name in re.findall(r"`([a-z_0-9]+)`", cell)}


def built_in_rules() -> set[str]:
    """Without those of legalize, which only a target makes fire; its tests count them."""
    files = [f for f in ROOT.glob("patterns/rules/**/*.rules") if f.parent.name != "legalize"]
    pages = ROOT.glob("docs/*.md")
    return set().union(*map(_text_rules, files), *map(_documented_rules, pages))


def _firings(arguments: list[str], folder: Path) -> Counter[str]:
    command = [str(PROGRAM), *arguments, "--stats", "--json"]
    report = subprocess.run(command, cwd=folder, capture_output=True, check=False).stderr
    return Counter(json.loads(report).get("rules", {}))


def fired_by_goldens() -> Counter[str]:
    fired = Counter[str]()
    for path in sorted(ROOT.glob("tests/golden/**/*.onnxtxt")):
        if command := re.search(r"^# RUN: onnxopt (-p .*)", path.read_text(), re.MULTILINE):
            words = shlex.split(command[1])
            words = [word.replace("%s", path.name).replace("%S", ".") for word in words]
            fired += _firings(words, path.parent)
    return fired


def fired_by_seeds(seeds: range) -> Counter[str]:
    fired = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        for program in map(generate, seeds):
            (Path(folder) / "in.onnx").write_bytes(program.model.SerializeToString())
            try:
                pipeline = ",".join(
                    pipeline_of(stage, program.model) for stage in program.stages[:2]
                )
            except Inconclusive:
                continue
            fired += _firings(["-p", pipeline, "in.onnx"], Path(folder))
    return fired


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 5000], metavar=("FIRST", "END"))
    by_seeds, by_goldens = fired_by_seeds(range(*parser.parse_args().seeds)), fired_by_goldens()
    rules = sorted(built_in_rules() | set(by_seeds) | set(by_goldens))
    print("  random  goldens  rule")
    for rule in rules:
        print(f"{by_seeds[rule]:8} {by_goldens[rule]:8}  {rule}")
    idle = [rule for rule in rules if not by_seeds[rule] + by_goldens[rule]]
    print(f"{len(rules) - len(idle)} of {len(rules)} rules fired; not these: {', '.join(idle)}")
    return 1 if idle else 0


if __name__ == "__main__":
    sys.exit(main())
