#!/usr/bin/env python3
"""Prints, as CSV, how many nodes other optimisers leave of each model.

Run it in an environment of its own that has onnxsim, onnxslim and onnxscript. Nodes are counted
at every depth, Constant aside. A crash or a result that the checker refuses counts as `failed`.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

PEERS = {
    "onnxsim": "import onnxsim; result = onnxsim.simplify(model)[0]",
    "onnxslim": "import onnxslim; result = onnxslim.slim(model)",
    "onnxscript": "from onnxscript import optimizer; result = optimizer.optimize(model)",
}
SCRIPT = "import onnx, sys; model = onnx.load(sys.argv[1]); {}; onnx.save(result, sys.argv[2])"


def count_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> int:
    inner = [g for node in graph.node for a in node.attribute for g in (a.g, *a.graphs)]
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count_nodes, inner))


def nodes_of(path: Path) -> int:
    model = onnx.load(path, load_external_data=False)
    return count_nodes(model.graph) + sum(map(count_nodes, model.functions))


def nodes_left(peer: str, source: Path, folder: Path) -> str:
    result = folder / f"{source.stem}.{peer}.onnx"
    if not result.exists():
        command = [sys.executable, "-c", SCRIPT.format(PEERS[peer]), str(source), str(result)]
        if subprocess.run(command, capture_output=True).returncode:
            return "failed"
    try:
        onnx.checker.check_model(result)
    except onnx.checker.ValidationError:
        return "failed"
    return str(nodes_of(result))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder that keeps results, for later runs")
    arguments = parser.parse_args()
    print("model", "before", *PEERS, sep=",")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        for path in arguments.models:
            counts = [nodes_left(peer, path, folder) for peer in PEERS]
            print(path.stem, nodes_of(path), *counts, sep=",", flush=True)


if __name__ == "__main__":
    main()
