"""Questions about a tool's output. Each prints one line of JSON.

judge.py expect MODEL NPY      saves what the model computes from MODEL.inputs.npz
judge.py check MODEL NPY OUT   the nodes of OUT, and whether it computes the same
judge.py rewritten MODEL OUT   the bytes of the largest weight of OUT that MODEL lacks
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from peer_counts import nodes_of


def first_output(path: str, source: str) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    feeds = dict(np.load(Path(source).with_suffix(".inputs.npz")))
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feeds)[0]


def expect(source: str, expected: str) -> int:
    np.save(expected, first_output(source, source))
    return nodes_of(Path(source))


def check(source: str, expected: str, target: str) -> dict[str, Any]:
    wanted, got = np.load(expected), first_output(target, source)
    bound = 1e-4 * np.abs(wanted).max()
    right = got.shape == wanted.shape and bool(np.abs(got - wanted).max() <= bound)
    return {"nodes": nodes_of(Path(target)), "right": right}


def payloads(path: str) -> set[tuple[int, int]]:
    """The size and a hash of each weight, read one at a time."""
    found = set()
    for tensor in onnx.load(path, load_external_data=False).graph.initializer:
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        data = onnx.numpy_helper.to_array(copy, str(Path(path).parent)).tobytes()
        found.add((len(data), hash(data)))
    return found


def rewritten(source: str, target: str) -> int:
    return max((size for size, _ in payloads(target) - payloads(source)), default=0)


if __name__ == "__main__":
    jobs: list[Callable[..., Any]] = [expect, check, rewritten]
    print(json.dumps({job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])))
