"""Runs probes on a runtime, in few processes and few compilations, and remembers the verdicts."""

from __future__ import annotations

import hashlib
import json
import math
import resource
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import onnx

import runtimes

from .judging import Exercise, Unjudged, prepare, run_model
from .models import Inexpressible, Probe
from .subjects import Subject

_RIGHT = ""
_PROBES_IN_A_PROCESS = 256
_PROBES_IN_A_MODEL = 32
_PROBES_IN_A_SCREENING = 16
_SECONDS = 600
_Attempt = Callable[[Exercise], str | None]
_Verdicts = Iterable[tuple[str, str]]  # with the digests of their probes
_Work = Callable[[list[Exercise]], list[str]]


def _digest(exercise: Exercise) -> str:
    digest = hashlib.sha256(exercise.model.SerializeToString(deterministic=True))
    for array in (*exercise.feeds.values(), *exercise.expected.values()):
        digest.update(repr((array.shape, array.tolist())).encode())
    digest.update(str(exercise.tolerance).encode())
    return digest.hexdigest()[:24]


def _brief(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


def _allow(seconds: int) -> None:
    """Some probes never end. Processor time tells them from those that wait on a busy machine."""
    ceiling = resource.getrlimit(resource.RLIMIT_CPU)[1]
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + seconds, ceiling))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _log_verdicts(attempt: _Attempt, exercises: list[Exercise], log: Path) -> None:
    for exercise in exercises:
        _allow(4)
        try:
            verdict = attempt(exercise) or _RIGHT
        except Exception as error:
            verdict = _brief(error)
        with log.open("a") as lines:
            print(json.dumps(verdict), file=lines)


def _one_by_one(attempt: _Attempt, exercises: list[Exercise]) -> Iterator[str]:
    """After a crash, a new process starts with the same probe, which is blamed if that crashes."""
    while exercises:
        with tempfile.TemporaryDirectory() as folder:
            (log := Path(folder, "verdicts")).touch()
            crash = _RIGHT
            try:
                work = partial(_log_verdicts, attempt, exercises[:_PROBES_IN_A_PROCESS], log)
                runtimes.isolated(work, _SECONDS)
            except runtimes.RuntimeFault as fault:
                crash = _brief(fault)
            verdicts = [json.loads(line) for line in log.read_text().splitlines()] or [crash]
        yield from verdicts
        exercises = exercises[len(verdicts) :]


def _packed(exercises: list[Exercise]) -> tuple[onnx.ModelProto, runtimes.Tensors]:
    feeds: runtimes.Tensors = {}
    model = onnx.ModelProto()
    model.CopyFrom(exercises[0].model)
    model.graph.Clear()
    for i, exercise in enumerate(exercises):
        model.graph.MergeFrom(onnx.compose.add_prefix_graph(exercise.model.graph, f"p{i}_"))
        feeds |= {f"p{i}_{name}": array for name, array in exercise.feeds.items()}
    model.graph.name = "main"
    return model, feeds


def _screened(screen: Callable[[onnx.ModelProto], None], exercises: list[Exercise]) -> list[str]:
    _allow(2)
    screen(_packed(exercises)[0])
    return [_RIGHT] * len(exercises)


def _in_one_model(runtime: str, exercises: list[Exercise]) -> list[str]:
    _allow(8 + len(exercises) // 2)
    results = run_model(runtime, *_packed(exercises))
    return [
        exercise.fault({name: results[f"p{i}_{name}"] for name in exercise.expected}) or _RIGHT
        for i, exercise in enumerate(exercises)
    ]


def _bisected(work: _Work, exercises: list[Exercise], must_fail: bool = False) -> list[str]:
    """A probe is blamed for a crash or an error only when it was alone."""
    if len(exercises) == 1 or not must_fail:
        try:
            return runtimes.isolated(lambda: work(exercises), _SECONDS)
        except runtimes.RuntimeFault as fault:
            if len(exercises) == 1:
                return [_brief(fault)]
    half = len(exercises) // 2
    first = _bisected(work, exercises[:half])
    return first + _bisected(work, exercises[half:], must_fail=not any(first))


def _alone(attempt: _Attempt, waiting: dict[str, Exercise]) -> _Verdicts:
    return zip(waiting, _one_by_one(attempt, list(waiting.values())), strict=True)


def _together(work: _Work, waiting: dict[str, Exercise], size: int) -> _Verdicts:
    digests = list(waiting)
    for start in range(0, len(digests), size):
        part = digests[start : start + size]
        yield from zip(part, _bisected(work, [waiting[digest] for digest in part]), strict=True)


class Trials:
    def __init__(self, subject: Subject, cache: Path | None = None) -> None:
        self.subject = subject
        self.faults: dict[Probe, str | None] = {}
        self._known: dict[str, str] = {}
        self._file = cache and cache / f"{subject.name}-{runtimes.release(subject.name)}.jsonl"
        if self._file and self._file.exists():
            self._known = dict(map(json.loads, self._file.read_text().splitlines()))
        runtimes.load(subject.name)

    def holds(self, probe: Probe) -> bool | None:
        """None if the standard has no such node."""
        self.run([probe])
        fault = self.faults[probe]
        return None if fault is None else fault == _RIGHT

    def run(self, probes: Iterable[Probe]) -> None:
        """Asking for many at once is far quicker."""
        digests, waiting = {}, {}
        for probe in dict.fromkeys(p for p in probes if p not in self.faults):
            try:
                exercise = prepare(probe, self.subject.hidden_types)
            except Inexpressible:
                self.faults[probe] = None
            except Unjudged:
                self.faults[probe] = "no judge can compute it"
            else:
                digests[probe] = digest = _digest(exercise)
                if digest not in self._known:
                    waiting[digest] = exercise
        self._try(waiting)
        self.faults |= {probe: self._known[digest] for probe, digest in digests.items()}

    def _try(self, waiting: dict[str, Exercise]) -> None:
        name, screens = self.subject.name, self.subject.screens
        if not screens:
            self._note(_alone(lambda e: e.fault(run_model(name, e.model, e.feeds)), waiting))
            return
        waiting = self._sifted(waiting, _alone(lambda e: screens.single(e.model), waiting))
        by_version: dict[tuple[int, int], dict[str, Exercise]] = defaultdict(dict)
        for digest, exercise in waiting.items():
            model = exercise.model
            by_version[model.opset_import[0].version, model.ir_version][digest] = exercise
        for group in by_version.values():
            screening = partial(_screened, screens.packed)
            left = self._sifted(group, _together(screening, group, _PROBES_IN_A_SCREENING))
            self._note(_together(partial(_in_one_model, name), left, _PROBES_IN_A_MODEL))

    def _sifted(self, waiting: dict[str, Exercise], verdicts: _Verdicts) -> dict[str, Exercise]:
        self._note((digest, verdict) for digest, verdict in verdicts if verdict != _RIGHT)
        return {digest: waiting[digest] for digest in waiting if digest not in self._known}

    def _note(self, verdicts: _Verdicts) -> None:
        for digest, verdict in verdicts:
            self._known[digest] = verdict
            if self._file:
                with self._file.open("a") as lines:
                    print(json.dumps([digest, verdict]), file=lines)
