"""Checks random models: python -m tools.random_programs --seeds 0 1000"""

import argparse
import multiprocessing
import re
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from .checks import Fault, Inconclusive, admit, check_stage
from .generate import generate
from .shrink import as_golden, shrink

PASSED, FAILED = "passed", "failed"


def check_seed(seed: int, folder: Path, on_admitted: Callable[[], None]) -> Counter[str]:
    program, notes = generate(seed), Counter[str]()
    try:
        subject = admit(program.model, program.feeds, notes)
        on_admitted()
        for stage in program.stages:
            subject = check_stage(subject, stage, notes)
            if not subject.feeds:
                break
    except Inconclusive as reason:
        return notes + Counter([str(reason).split(":")[0]])
    except Fault as fault:
        subject, smallest = shrink(subject, stage, fault)
        path = folder / f"{re.sub('[^a-z]+', '_', fault.kind)}_{seed}.onnxtxt"
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(as_golden(subject, stage, smallest))
        operators = " ".join(node.op_type for node in subject.nodes if node.op_type != "Constant")
        print(f"seed {seed}, {stage}: {fault.kind}: {operators}", flush=True)
        return notes + Counter([FAILED])
    return notes + Counter([PASSED])


def _work(seeds: range, folder: Path, parent: Connection, far_end: Connection) -> None:
    far_end.close()  # so that this process ends with its parent
    warnings.simplefilter("ignore", RuntimeWarning)  # numpy's, within onnx.reference
    with np.errstate(all="ignore"):
        for seed in seeds:
            parent.send(check_seed(seed, folder, lambda: parent.send(None)))


def campaign(seeds: range, folder: Path, seconds: float) -> Counter[str]:
    """Works in a child process, so that a crash or a hang costs only its own seed."""
    totals, deadline = Counter[str](), time.monotonic() + seconds
    while seeds and time.monotonic() < deadline:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=_work, args=(seeds, folder, theirs, ours)
        )
        child.start()
        theirs.close()
        admitted = False
        try:
            while seeds and time.monotonic() < deadline:
                if not ours.poll(300):
                    raise EOFError
                outcome = ours.recv()
                admitted = outcome is None
                if not admitted:
                    totals += outcome
                    seeds = seeds[1:]
                    if seeds.start % 2000 == 0:
                        print(f"{totals[PASSED]} passed before seed {seeds.start}", flush=True)
        except EOFError:
            # Status 1 is an exception in this package.
            child.join(1)
            if admitted or child.exitcode == 1:
                print(f"seed {seeds[0]}: a crash or a hang", flush=True)
                totals[FAILED] += 1
            else:
                print(f"seed {seeds[0]}: onnxruntime crashes on the generated model", flush=True)
                totals["the generated model crashes onnxruntime"] += 1
            seeds = seeds[1:]
        finally:
            child.kill()
            child.join()
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 1000], metavar=("FIRST", "END"))
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument(
        "--failures", type=Path, default=Path("build/failures"), help="where goldens go"
    )
    options = parser.parse_args()
    totals = campaign(range(*options.seeds), options.failures, options.seconds)
    for outcome, count in totals.most_common():
        print(f"{count:8}  {outcome}")
    return 1 if totals[FAILED] else 0


if __name__ == "__main__":
    sys.exit(main())
