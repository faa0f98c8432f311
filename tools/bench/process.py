"""Times whole processes.

A child's peak memory is never reported below its parent's, so the modules that start processes
import nothing large.
"""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
MOST_RUNS = 15


@dataclass
class Run:
    seconds: float
    mib: float
    printed: str  # the last line of its standard output
    problem: str  # empty if it succeeded
    timed_out: bool = False


def last_line(text: bytes) -> str:
    return text.decode(errors="replace").strip().rpartition("\n")[2]


def run(command: Command, limit: float) -> Run:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=out, stderr=err)
        timer = threading.Timer(limit, child.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        finally:
            timer.cancel()
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(max(0, out.tell() - 1000))
        err.seek(max(0, err.tell() - 1000))
        result = Run(seconds, usage.ru_maxrss / 1024, last_line(out.read()), "")
        if child.returncode:
            result.timed_out = seconds >= limit
            failure = f"failed: {last_line(err.read())[:200] or child.returncode}"
            result.problem = f"over {limit:g} s" if result.timed_out else failure
        return result


def peak_mib(command: Command) -> float:
    """Through GNU time, which is small enough not to hide a peak below this process's own."""
    timed: Command = ["time", "-f", "%M", *command]
    return int(last_line(subprocess.run(timed, capture_output=True, check=True).stderr)) / 1024


def empty(folder: Path) -> None:
    for file in folder.iterdir():
        file.unlink()


def fastest(command: Command, folder: Path, limit: float, fewest: int, budget: float) -> Run:
    """The best of `fewest` runs, or of as many as start within `budget` seconds.

    `folder` is emptied before each, since replacing a file costs more than writing one.
    """
    runs: list[Run] = []
    while len(runs) < fewest or (len(runs) < MOST_RUNS and sum(r.seconds for r in runs) < budget):
        empty(folder)
        runs.append(run(command, limit))
        if runs[-1].problem:
            return runs[-1]
    return min(runs, key=lambda r: r.seconds)
