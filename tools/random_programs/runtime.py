"""onnxruntime with its own rewrites off, and the library under test, both in this process."""

import ctypes
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read while the library loads

import onnxruntime as ort

Values = dict[str, np.ndarray[Any, Any]]
Runner = Callable[[Values], Values]

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("ONNXOPT", ROOT / "build" / "onnxopt")).resolve()

ort.set_default_logger_severity(4)
_OPTIONS = ort.SessionOptions()
_OPTIONS.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
_OPTIONS.intra_op_num_threads = 1
_OPTIONS.log_severity_level = 4
_OPTIONS.enable_cpu_mem_arena = False
_OPTIONS.enable_mem_pattern = False
_OPTIONS.enable_mem_reuse = False  # it trusts sizes that onnx infers, which fail at zero
# A constant matrix would get another kernel, which rounds differently.
_OPTIONS.add_session_config_entry("session.disable_prepacking", "1")


class RuntimeRefusal(Exception):
    """onnxruntime does not load a model, or fails on its inputs."""

    @property
    def lacks_kernel(self) -> bool:
        return "NOT_IMPLEMENTED" in str(self)


def has_empty(feeds: Values) -> bool:
    return any(isinstance(value, np.ndarray) and value.size == 0 for value in feeds.values())


def _separate_casts(body: onnx.GraphProto | onnx.FunctionProto) -> None:
    for index, node in reversed(list(enumerate(body.node))):
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _separate_casts(attribute.g)
        if node.op_type in ("Cast", "CastLike"):
            apart = f"{node.output[0]}/apart"
            body.node.insert(index, onnx.helper.make_node("Identity", node.input[:1], [apart]))
            node.input[0] = apart


def _with_casts_apart(model: onnx.ModelProto) -> bytes:
    """Even with its rewrites off, onnxruntime merges adjacent Casts, and gets some wrong.

    It skips the integer in float, integer, bool, and loses a result that a subgraph captures.
    """
    data = bytes(model.SerializeToString())
    if data.count(b"Cast") < 2:
        return data
    copy = onnx.ModelProto.FromString(data)
    for function in copy.functions:
        _separate_casts(function)
    _separate_casts(copy.graph)
    return bytes(copy.SerializeToString())


class Session:
    def __init__(self, model: onnx.ModelProto) -> None:
        try:
            self._session = ort.InferenceSession(
                _with_casts_apart(model), _OPTIONS, ["CPUExecutionProvider"], enable_fallback=0
            )
        except Exception as error:  # its errors have no base class of their own
            raise RuntimeRefusal(str(error)) from error
        self._inputs = {value.name for value in model.graph.input}
        self._outputs = [value.name for value in model.graph.output]
        self._rehearsed: list[list[tuple[int, ...]]] = []

    def _rehearse(self, feeds: Values) -> None:
        """In a copy of this process, since some kernels crash or hang on empty tensors."""
        shapes = [array.shape for array in feeds.values()]
        if shapes in self._rehearsed:
            return
        child = os.fork()
        if child == 0:
            try:
                os.close(2)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_CPU, (1, 1))
                self._session.run(None, feeds)
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1] != 0:
            raise RuntimeRefusal("onnxruntime crashes or hangs")
        self._rehearsed.append(shapes)

    def __call__(self, feeds: Values) -> Values:
        """Feeds that the model has no input for are ignored."""
        own = {name: value for name, value in feeds.items() if name in self._inputs}
        if has_empty(own):
            self._rehearse(own)
        try:
            return dict(zip(self._outputs, self._session.run(None, own), strict=True))
        except Exception as error:
            raise RuntimeRefusal(str(error)) from error


class _Diagnostic(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char_p))


class PassRefusal(Exception):
    """onnxopt fails. It is `deliberate` if a pass says that it cannot be done on this model."""

    def __init__(self, diagnostic: _Diagnostic) -> None:
        super().__init__(diagnostic.message.decode(errors="replace"))
        self.deliberate: bool = diagnostic.status == 2


@cache
def _library() -> ctypes.CDLL:
    name = "libonnxopt.dylib" if sys.platform == "darwin" else "libonnxopt.so"
    library = ctypes.CDLL(str(PROGRAM.with_name(name)))
    handle, text, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
    signatures: dict[str, list[Any]] = {
        "context_new": [handle],
        "context_free": [None, handle],
        "error": [ctypes.POINTER(_Diagnostic), handle],
        "load_memory": [handle, handle, text, size, text],
        "run": [ctypes.c_int, handle, text],
        "save": [ctypes.c_int, handle, text],
        "save_memory": [handle, handle, ctypes.POINTER(size)],
    }
    for function, (result, *parameters) in signatures.items():
        getattr(library, "onnxopt_" + function).restype = result
        getattr(library, "onnxopt_" + function).argtypes = parameters
    return library


def optimize(model: bytes, pipeline: str, *, as_text: bool = False) -> bytes:
    library = _library()
    context = library.onnxopt_context_new()
    try:
        loaded = library.onnxopt_load_memory(context, model, len(model), None)
        if loaded and library.onnxopt_run(loaded, pipeline.encode()) == 0:
            result = _save_text(loaded) if as_text else _save_binary(loaded)
            if result is not None:
                return result
        raise PassRefusal(library.onnxopt_error(context).contents)
    finally:
        library.onnxopt_context_free(context)


def _save_binary(model: int) -> bytes | None:
    size = ctypes.c_size_t()
    data = _library().onnxopt_save_memory(model, size)
    return ctypes.string_at(data, size.value) if data else None


def _save_text(model: int) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnxtxt"
        return None if _library().onnxopt_save(model, bytes(path)) else path.read_bytes()
