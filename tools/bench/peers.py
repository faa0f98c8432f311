"""Runs another tool. Each job prints one line of JSON.

peers.py versions              also imports every tool, so that no run finds it cold
peers.py run PEER MODEL OUT    the seconds to load, rewrite and save, without imports

Nothing is imported for a tool that it would not import itself.
"""

import importlib
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PACKAGES = ("onnx", "onnxruntime", "onnxsim", "onnxslim", "onnxscript", "onnxoptimizer", "onnx-ad")


def has_data_file(path: str) -> bool:
    return Path(f"{path}.data").exists()


def save(model: Any, source: str, target: str) -> None:
    data = f"{Path(target).name}.data"
    onnx = importlib.import_module("onnx")
    onnx.save(model, target, save_as_external_data=has_data_file(source), location=data)


def onnxsim(tool: Any, source: str, target: str) -> None:
    save(tool.simplify(source)[0], source, target)


def onnxslim(tool: Any, source: str, target: str) -> None:
    tool.slim(source, target, save_as_external_data=has_data_file(source))


def onnxscript(tool: Any, source: str, target: str) -> None:
    ir = importlib.import_module("onnx_ir")
    data = f"{Path(target).name}.data" if has_data_file(source) else None
    ir.save(tool.optimize(ir.load(source)), target, external_data=data)


def onnxoptimizer(tool: Any, source: str, target: str) -> None:
    save(tool.optimize(importlib.import_module("onnx").load(source)), source, target)


def onnxruntime(tool: Any, source: str, target: str) -> None:
    """The basic level, since the higher ones write operators that no other runtime has."""
    options = tool.SessionOptions()
    options.graph_optimization_level = tool.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = target
    options.add_session_config_entry("session.disable_prepacking", "1")
    if has_data_file(source):
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, f"{Path(target).name}.data")
    tool.InferenceSession(source, options, ["CPUExecutionProvider"])


def onnx_ad(tool: Any, source: str, target: str) -> None:
    """It differentiates by inputs alone, so the weights become inputs."""
    onnx = importlib.import_module("onnx")
    model = onnx.load(source, load_external_data=False)
    model = onnx.shape_inference.infer_shapes(model)
    onnx.load_external_data_for_model(model, str(Path(source).parent))
    weights = [t for t in model.graph.initializer if t.data_type == t.FLOAT and t.dims]
    for tensor in weights:
        info = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
        model.graph.input.append(info)
    names = [tensor.name for tensor in weights]
    save(tool.reverse(model, names, [model.graph.output[0].name], layout="onnx"), source, target)


# Each with the module to import first.
PEERS: dict[str, tuple[str, Callable[[Any, str, str], None]]] = {
    "onnxruntime": ("onnxruntime", onnxruntime),
    "onnxsim": ("onnxsim", onnxsim),
    "onnxslim": ("onnxslim", onnxslim),
    "onnxscript": ("onnxscript.optimizer", onnxscript),
    "onnxoptimizer": ("onnxoptimizer", onnxoptimizer),
    "onnx-ad": ("onnx_ad", onnx_ad),
}


def versions() -> dict[str, str]:
    installed = importlib.import_module("importlib.metadata").distributions()
    found = {d.name.replace("_", "-"): d.version for d in installed}
    for peer in found.keys() & PEERS.keys():
        importlib.import_module(PEERS[peer][0])
    return {name: found.get(name, "not installed") for name in PACKAGES}


def cap_memory() -> None:
    """So that a tool that wants too much fails alone, and does not take the machine with it."""
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 2 // 3
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def run(peer: str, source: str, target: str) -> float:
    cap_memory()
    module, rewrite = PEERS[peer]
    tool = importlib.import_module(module)
    start = time.perf_counter()
    rewrite(tool, source, target)
    return time.perf_counter() - start


if __name__ == "__main__":
    jobs: list[Callable[..., Any]] = [versions, run]
    print(json.dumps({job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])))
