"""One run of the benchmark: its models, its measurements and its verdicts."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import synthetic
from process import Command, Run, fastest, run

HERE = Path(__file__).resolve().parent
PATIENCE = 600.0  # seconds, for work that is not a peer's


@dataclass
class Measurement:
    model: str
    work: str
    tool: str
    seconds: float  # of the whole process; the limit, if it passed that
    mib: float
    problem: str
    timed_out: bool
    load: float  # the machine's load average afterwards
    own_seconds: float | None = None  # without imports
    nodes: int | None = None
    right: bool | None = None


@dataclass
class Verdict:
    """A figure against its target."""

    row: str
    case: str
    what: str
    figure: float
    target: float
    at_least: bool
    holds: bool


@dataclass
class Session:
    program: Path
    peers_python: Path
    torch_python: Path
    folder: Path  # of models, kept between runs
    out: Path  # for each run's output, and emptied often
    models: list[str]
    nodes: int
    limit: float
    measurements: list[Measurement] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def result(self) -> Path:
        return self.out / "result.onnx"

    def model(self, name: str) -> Path:
        path = self.folder / f"{name}.onnx"
        if not path.exists():
            command: Command = [self.torch_python, HERE / "networks.py", "export", name]
            subprocess.run([*command, self.folder], check=True)
        return path

    def expected(self, name: str) -> Path:
        path = self.folder / f"{name}.expected.npy"
        if not path.exists():
            self.ask("judge.py", "expect", self.model(name), path)
        return path

    def graph(self, shape: str, nodes: int) -> Path:
        path = self.folder / f"{shape}.{nodes}.onnx"
        if not path.exists():
            text = self.out / "graph.onnxtxt"
            synthetic.write_graph(text, shape, nodes)
            subprocess.run([self.program, "-q", "-p", "none", text, "-o", path], check=True)
        return path

    def job(self, script: str, *arguments: str | Path) -> Command:
        return [self.peers_python, HERE / script, *arguments]

    def ask(self, script: str, *arguments: str | Path) -> Any:
        answer = run(self.job(script, *arguments), PATIENCE)
        if answer.problem:
            sys.exit(f"{script} {arguments[0]}: {answer.problem}")
        return json.loads(answer.printed)

    def record(self, model: str, work: str, tool: str, done: Run) -> Measurement:
        figures = (done.seconds, done.mib, done.problem, done.timed_out, os.getloadavg()[0])
        self.measurements.append(Measurement(model, work, tool, *figures))
        outcome = done.problem or f"{done.seconds:.3f} s, {done.mib:.0f} MiB"
        print(f"{model:20} {work:24} {tool:14} {outcome}", file=sys.stderr)
        return self.measurements[-1]

    def ours(self, path: Path, pipeline: str, fewest: int = 3, budget: float = 1.5) -> Measurement:
        """The output stays in `result` until the next measurement."""
        command: Command = [self.program, "-q", "-p", pipeline, path, "-o", self.result]
        done = fastest(command, self.out, PATIENCE, fewest, budget)
        if done.problem:
            sys.exit(f"onnxopt -p '{pipeline}' {path}: {done.problem}")
        return self.record(path.stem, pipeline.replace(f"{self.folder}/", ""), "onnxopt", done)

    def copy(self, name: str) -> Measurement:
        files = sorted(self.folder.glob(f"{name}.onnx*"))
        command: Command = ["cp", *files, self.out]
        return self.record(name, "copy", "cp", fastest(command, self.out, PATIENCE, 3, 1.5))

    def peer(self, name: str, work: str, tool: str) -> Measurement:
        job = self.job("peers.py", "run", tool, self.model(name), self.result)
        done = fastest(job, self.out, self.limit, 1, 1.5)
        measured = self.record(name, work, tool, done)
        if not done.problem:
            measured.own_seconds = float(done.printed)
        return measured

    def check(self, measured: Measurement) -> Measurement:
        """Runs the latest output. One that onnxruntime refuses is wrong."""
        if not measured.problem:
            files = (self.model(measured.model), self.expected(measured.model), self.result)
            answer = run(self.job("judge.py", "check", *files), PATIENCE)
            found = {} if answer.problem else json.loads(answer.printed)
            measured.nodes, measured.right = found.get("nodes"), found.get("right", False)
        return measured

    def at_least(self, row: str, case: str, what: str, figure: float, target: float) -> Verdict:
        self.verdicts.append(Verdict(row, case, what, figure, target, True, figure >= target))
        return self.verdicts[-1]

    def at_most(self, row: str, case: str, what: str, figure: float, target: float) -> Verdict:
        self.verdicts.append(Verdict(row, case, what, figure, target, False, figure <= target))
        return self.verdicts[-1]
