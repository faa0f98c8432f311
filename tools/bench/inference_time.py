#!/usr/bin/env python3
"""Times models on onnxruntime, at its default optimisation level, before and after a pipeline.

Each MODEL.onnx needs its inputs in MODEL.inputs.npz. Runs alternate between the two models and
count CPU time on one thread, so that a busy machine slows both alike. The table also shows how
onnxruntime's own optimised graphs differ, which reveals a fusion of its that was lost.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "onnxopt"
FEWEST_PAIRS = 5


def load(path: Path, folder: Path) -> tuple[Any, Counter[str]]:
    """A session, and the operators of the graph that it runs."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    graph = onnx.load(options.optimized_model_filepath, load_external_data=False).graph
    return session, Counter(node.op_type for node in graph.node)


def seconds(session: Any, feeds: dict[str, Any]) -> float:
    start = time.thread_time()
    session.run(None, feeds)
    return time.thread_time() - start


def compare(path: Path, options: argparse.Namespace, folder: Path) -> str:
    result = folder / "result.onnx"
    subprocess.run([PROGRAM, "-q", "-p", options.pipeline, path, "-o", result], check=True)
    inputs = np.load(path.with_suffix(".inputs.npz"))
    feeds = {name: np.concatenate([value] * options.batches) for name, value in inputs.items()}
    (before, old), (after, new) = load(path, folder), load(result, folder)
    pairs: list[tuple[float, float]] = []
    spent = 0.0
    while len(pairs) <= FEWEST_PAIRS or spent < options.seconds:
        pairs.append((seconds(before, feeds), seconds(after, feeds)))
        spent += sum(pairs[-1])
    milliseconds = 1000 * statistics.median(first for first, _ in pairs[1:])
    ratio = statistics.median(second / first for first, second in pairs[1:])
    added = " ".join(f"+{count} {op}" for op, count in sorted((new - old).items()))
    lost = [f"-{count} {op}" for op, count in sorted((old - new).items()) if not onnx.defs.has(op)]
    nodes = f"{old.total():5} {new.total():5}"
    return f"{path.stem:28} {milliseconds:9.3f} {ratio:6.2f} {nodes}  {added} {' '.join(lost)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("-p", "--pipeline", default="simplify")
    parser.add_argument("--seconds", type=float, default=1.0, help="of CPU time for each model")
    parser.add_argument("--batches", type=int, default=1, help="repeat inputs along axis 0")
    arguments = parser.parse_args()
    print(
        f"{'model':28} {'ms before':>9} {'ratio':>6} {'nodes run':>11}  operators gained and lost"
    )
    for path in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(path, arguments, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
