"""Writes targets/probed/RUNTIME.target: PYTHONPATH=tools python -m probe RUNTIME..."""

from __future__ import annotations

import argparse
import difflib
import sys
from pathlib import Path

import runtimes

from .catalog import families_of
from .forms import Family
from .kernel_registry import own_operators
from .limits import find_limits
from .models import Probe
from .subjects import SUBJECTS
from .survey import Survey
from .trials import Trials
from .writing import entries_of, target_text

FOLDER = Path(__file__).resolve().parents[2] / "targets/probed"


def describe(trials: Trials, families: list[Family], is_whole: bool = False) -> str:
    name, limits = trials.subject.name, find_limits(trials)
    entries = entries_of(Survey(trials, limits).findings(families), families, limits.opsets)
    own = own_operators(limits.opsets, families) if is_whole and name == "onnxruntime" else {}
    return target_text(name, runtimes.release(name), limits, entries, own)


def _probe_text(probe: Probe) -> str:
    arguments = [
        f"{name}={value}" if isinstance(value, str | int | float | list) else name
        for name, value in probe.form.arguments.items()
    ]
    return f"{probe.form.op}-{probe.opset} {probe.dtype or ''}({', '.join(arguments)})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="probe", description=__doc__)
    parser.add_argument("runtimes", nargs="+", choices=SUBJECTS)
    parser.add_argument("--check", action="store_true", help="compare with the files; write none")
    parser.add_argument("--only", metavar="OP,OP", help="print the entries of these operators")
    parser.add_argument("--explain", action="store_true", help="say how each failed probe failed")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep verdicts between runs")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)
    families = families_of(options.only and options.only.split(","), options.cache)
    differs = False
    for runtime in options.runtimes:
        trials = Trials(SUBJECTS[runtime], options.cache)
        text, path = describe(trials, families, not options.only), FOLDER / f"{runtime}.target"
        if options.explain:
            failures = (f"{_probe_text(p)}: {fault}" for p, fault in trials.faults.items() if fault)
            print("\n".join(sorted(failures)), file=sys.stderr)
        if options.only:
            print(text)
        elif options.check:
            changes = difflib.unified_diff(path.read_text().splitlines(), text.splitlines())
            for line in changes:
                differs = True
                print(line)
        else:
            path.write_text(text)
    sys.exit(differs)


if __name__ == "__main__":
    main()
