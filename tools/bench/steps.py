"""One forward and backward pass, timed in a process of its own. Runs where PyTorch is.

steps.py export NAME FOLDER        writes NAME.step.onnx, whose output is a loss, and its inputs
steps.py PyTorch NAME FOLDER       prints the seconds and the gradients' norm, as JSON
steps.py onnxruntime NAME FOLDER JOINT   the same, and each operator's share of the time
"""

import json
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RUNS = 5
THREADS = len(os.sched_getaffinity(0))


def with_loss(name: str) -> tuple[Any, dict[str, Any]]:
    import networks
    import torch

    module, arguments = networks.build(name)
    if "ids" in arguments:
        arguments = {
            "ids": torch.randint(256, (4, 64)),
            "mask": torch.ones(4, 64, dtype=torch.int64),
        }
    else:
        arguments = {"x": torch.randn(8, 3, 224, 224)}
    return networks.wrapped(
        module, lambda self, *inputs: self.inner(*inputs).square().mean()
    ).eval(), arguments


def export(name: str, folder: Path) -> None:
    """Without the exporter's folding, so that the graph has the module's own parameters."""
    import torch

    module, arguments = with_loss(name)
    axes = {0: "batch", 1: "length"} if "ids" in arguments else {0: "batch"}
    np.savez(
        folder / f"{name}.step.npz", **{key: value.numpy() for key, value in arguments.items()}
    )
    torch.onnx.export(
        module,
        tuple(arguments.values()),
        str(folder / f"{name}.step.onnx"),
        input_names=list(arguments),
        dynamic_axes=dict.fromkeys(arguments, axes),
        dynamo=False,
        opset_version=17,
        do_constant_folding=False,
    )


def fastest(step: Callable[[], list[Any]]) -> dict[str, Any]:
    norm = float(np.sqrt(sum(np.square(gradient).sum(dtype=np.float64) for gradient in step())))
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "norm": norm}


def in_pytorch(name: str) -> dict[str, Any]:
    import torch

    torch.set_num_threads(THREADS)
    module, arguments = with_loss(name)

    def step() -> list[Any]:
        module.zero_grad()
        module(*arguments.values()).backward()
        return [p.grad.numpy() for p in module.parameters() if p.grad is not None]

    return fastest(step)


def shares(profile: str) -> dict[str, float]:
    spent: Counter[str] = Counter()
    for event in json.loads(Path(profile).read_text()):
        if event["name"].endswith("_kernel_time"):
            spent[event["args"]["op_name"]] += event["dur"]
    return {op: round(duration / spent.total(), 3) for op, duration in spent.most_common(8)}


def in_onnxruntime(name: str, folder: Path, joint: str) -> dict[str, Any]:
    import onnxruntime

    feeds = dict(np.load(folder / f"{name}.step.npz"))
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = THREADS, 3
        options.enable_profiling, options.profile_file_prefix = True, f"{scratch}/profile"
        session = onnxruntime.InferenceSession(joint, options, providers=["CPUExecutionProvider"])
        for _ in range(3):
            session.run(None, feeds)
        profile = shares(session.end_profiling())
    return fastest(lambda: session.run(None, feeds)[1:]) | {"profile": profile}


if __name__ == "__main__":
    job, network, place = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    if job == "export":
        export(network, place)
    else:
        print(
            json.dumps(
                in_pytorch(network)
                if job == "PyTorch"
                else in_onnxruntime(network, place, sys.argv[4])
            )
        )
