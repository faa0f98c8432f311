#!/usr/bin/env python3
"""Measures onnxopt beside other tools, and checks its targets. See docs/performance.md.

Writes results.json, results.md and simplify.svg, anew after each row. Exits with 1 if a target is
missed.
"""

import argparse
import fnmatch
import json
import os
import platform
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import report
import rows
import synthetic
from session import HERE, Session

BUILD = HERE.parents[1] / "build"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=rows.ROWS, default=list(rows.ROWS))
    add("--models", nargs="+", default=["*"], help=f"globs over {', '.join(rows.MODELS)}")
    add("--nodes", type=int, default=10**6, help="of the larger graphs of the row `scale`")
    add("--limit", type=float, default=60, help="seconds for one run of a peer")
    add("--prepare", action="store_true", help="only make the models")
    add("--program", type=Path, default=BUILD / "onnxopt")
    add("--peers", type=Path, default=sys.executable, help="a Python with requirements.txt")
    add("--torch", type=Path, default=sys.executable, help="a Python with PyTorch")
    add("--cache", type=Path, default=BUILD / "bench/models", help="models here are not remade")
    add("--report", type=Path, default=BUILD / "bench", help="the folder for the results")
    arguments = parser.parse_args()
    for glob in arguments.models:
        if not fnmatch.filter(rows.MODELS, glob):
            parser.error(f"no model matches {glob}")
    return arguments


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def prepare(s: Session, chosen: list[str]) -> None:
    for name in s.models if set(chosen) - {"scale", "heavy", "steps"} else []:
        s.expected(name)
    for name in rows.STEP_BOUNDS if "steps" in chosen else []:
        rows.step_model(s, name)
    for shape in synthetic.SHAPES if "scale" in chosen else []:
        rows.sizes(s, shape)


def write_report(s: Session, setting: dict[str, Any], folder: Path) -> None:
    data = setting | {"verdicts": [asdict(v) for v in s.verdicts]}
    data |= {"measurements": [asdict(m) for m in s.measurements]}
    (folder / "results.json").write_text(json.dumps(data, indent=1) + "\n")
    tables = (report.verdict_table(s.verdicts), report.measurement_table(s.measurements))
    (folder / "results.md").write_text("\n".join(tables))
    (folder / "simplify.svg").write_text(report.chart(s.measurements))


def main() -> None:
    a = parse_arguments()
    a.cache.mkdir(parents=True, exist_ok=True)
    a.report.mkdir(parents=True, exist_ok=True)
    models = [m for m in rows.MODELS if any(fnmatch.fnmatch(m, glob) for glob in a.models)]
    with tempfile.TemporaryDirectory(dir=a.cache) as out:
        s = Session(a.program, a.peers, a.torch, a.cache, Path(out), models, a.nodes, a.limit)
        prepare(s, a.rows)
        if a.prepare:
            return
        setting = {"processor": processor(), "cores": os.cpu_count(), "load": os.getloadavg()[0]}
        setting |= {"versions": s.ask("peers.py", "versions")}
        for name in a.rows:
            rows.ROWS[name](s)
            write_report(s, setting, a.report)
    print(report.verdict_table(s.verdicts), end="")
    sys.exit(0 if all(verdict.holds for verdict in s.verdicts) else 1)


if __name__ == "__main__":
    main()
