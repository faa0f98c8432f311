"""Loading a model on each runtime, on the CPU and as its own manual does."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

# Both runtimes that have telemetry decide on it when they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["CI"] = "true"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

Array = NDArray[Any]
Tensors = dict[str, Array]
Session = Callable[[Tensors], Tensors]
_Positional = Callable[[list[Array]], Sequence[Any]]


def _required_inputs(model: onnx.ModelProto) -> list[str]:
    defaults = {tensor.name for tensor in model.graph.initializer}
    return [value.name for value in model.graph.input if value.name not in defaults]


def _all_inputs(model: onnx.ModelProto) -> list[str]:
    return [value.name for value in model.graph.input]


def _onnxruntime(path: Path, model: onnx.ModelProto) -> _Positional:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options)
    required, every = _required_inputs(model), _all_inputs(model)

    def call(arrays: list[Array]) -> list[Any]:
        names = required if len(arrays) == len(required) else every
        return list(session.run(None, dict(zip(names, arrays, strict=True))))

    return call


def _openvino(path: Path, _: onnx.ModelProto) -> _Positional:
    import openvino

    # Left to itself it computes in bfloat16 on processors that have it.
    network = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda arrays: list(network(arrays).to_tuple())


def _tract(path: Path, _: onnx.ModelProto) -> _Positional:
    import tract

    plan = tract.onnx().load(str(path)).into_model().into_runnable()
    return lambda arrays: [result.to_numpy() for result in plan.run(arrays)]


def _iree(path: Path, model: onnx.ModelProto) -> _Positional:
    from iree import compiler, runtime
    from iree.compiler.tools.import_onnx import __main__ as importer

    imported, compiled = Path(f"{path}.mlir"), Path(f"{path}.vmfb")
    importer.main(importer.parse_arguments([str(path), "-o", str(imported)]))
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ]
    compiler.compile_file(str(imported), output_file=str(compiled), extra_args=flags)
    main = runtime.load_vm_flatbuffer_file(str(compiled), driver="local-sync")[model.graph.name]

    def call(arrays: list[Array]) -> list[Any]:
        results = main(*arrays)
        return [r.to_host() for r in (results if len(model.graph.output) > 1 else [results])]

    return call


def _tvm(_: Path, model: onnx.ModelProto) -> _Positional:
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    program = tvm.relax.transform.DecomposeOpsForInference()(from_onnx(model))
    machine = tvm.relax.VirtualMachine(tvm.compile(program, "llvm"), tvm.cpu())

    def call(arrays: list[Array]) -> list[Any]:
        results = machine["main"](*(tvm.runtime.tensor(array) for array in arrays))
        results = results if len(model.graph.output) > 1 else [results]
        # What the operator Shape gives is no tensor.
        return [r.numpy() if hasattr(r, "numpy") else tuple(map(int, r)) for r in results]

    return call


# Each with the package whose version is the runtime's release.
_RUNTIMES = {
    "iree": (_iree, "iree-base-compiler"),
    "onnxruntime": (_onnxruntime, "onnxruntime"),
    "openvino": (_openvino, "openvino"),
    "tract": (_tract, "tract"),
    "tvm": (_tvm, "apache-tvm"),
}
NAMES = tuple(_RUNTIMES)
_MODULES = {
    "iree": ("iree.runtime", "iree.compiler.api", "iree.compiler.tools.import_onnx.__main__"),
    "tvm": ("tvm.relax.frontend.onnx",),
}


def release(runtime: str) -> str:
    return version(_RUNTIMES[runtime][1])


def load(runtime: str) -> None:
    """Imports it, which saves the time in each process that is forked afterwards."""
    for module in _MODULES.get(runtime, (runtime,)):
        import_module(module)


def open_session(
    runtime: str, path: Path, overrides_defaults: bool = False, tensors_only: bool = False
) -> Session:
    """It takes just the inputs that have no default, or else all, which few runtimes allow.

    A compiler may write files beside `path`. A result that comes as a tuple of sizes becomes an
    array, or with `tensors_only` is an error.
    """
    model = onnx.load(path)
    call = _RUNTIMES[runtime][0](path, model)
    inputs = _all_inputs(model) if overrides_defaults else _required_inputs(model)
    outputs = [value.name for value in model.graph.output]

    def run(feeds: Tensors) -> Tensors:
        results = call([np.array(feeds[name]) for name in inputs])
        if tensors_only and any(isinstance(result, tuple) for result in results):
            raise TypeError("a result is no tensor")
        arrays = [np.array(r, np.int64 if isinstance(r, tuple) else None) for r in results]
        return dict(zip(outputs, arrays, strict=True))

    return run
