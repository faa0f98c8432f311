"""The C library, through ctypes, which releases the GIL for each call."""

import ctypes
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, TypeVar

from ._errors import Error, ModelWarning, warn

_Result = TypeVar("_Result")
_Kind = TypeVar("_Kind", bound=Error | ModelWarning)
_Error = TypeVar("_Error", bound=Error)
_STATUSES = ("ok", "model", "pass", "usage", "io", "limit", "memory", "internal")


class _Diagnostic(ctypes.Structure):
    _fields_ = (
        ("status", c_int),
        ("message", c_char_p),
        ("file", c_char_p),
        ("line", c_int),
        ("column", c_int),
        ("source_line", c_char_p),
        ("place", c_char_p),
        ("why", c_char_p),
        ("hint", c_char_p),
    )


_WarningHandler = ctypes.CFUNCTYPE(None, c_void_p, POINTER(_Diagnostic))
_FitHandler = ctypes.CFUNCTYPE(c_bool, c_void_p, c_void_p)
_Writer = ctypes.CFUNCTYPE(c_bool, c_void_p, c_void_p, c_size_t)

# The result's type, then those of the arguments.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "context_new": (c_void_p,),
    "context_free": (None, c_void_p),
    "error": (POINTER(_Diagnostic), c_void_p),
    "on_warning": (None, c_void_p, _WarningHandler, c_void_p),
    "load": (c_void_p, c_void_p, c_char_p),
    "load_memory": (c_void_p, c_void_p, c_char_p, c_size_t, c_char_p),
    "model_info": (c_char_p, c_void_p),
    "save": (c_int, c_void_p, c_char_p),
    "save_memory": (c_void_p, c_void_p, POINTER(c_size_t)),
    "begin_outputs": (c_int, c_void_p),
    "begin_dry_run": (c_int, c_void_p),
    "commit_outputs": (c_int, c_void_p),
    "add_rule_file": (c_int, c_void_p, c_char_p),
    "set_target": (c_int, c_void_p, c_char_p),
    "describe_target": (c_void_p, c_void_p, c_size_t),
    "saved_initial_values": (c_void_p, c_void_p),
    "load_plugin": (c_int, c_void_p, c_char_p),
    "write": (c_int, c_void_p, c_int, _Writer, c_void_p, POINTER(c_bool)),
    "load_contents": (c_void_p, c_void_p, c_char_p),
    "model_contents": (c_void_p, c_void_p),
    "compare": (c_void_p, c_void_p, c_void_p, c_double, c_double),
    "pipeline_new": (c_void_p, c_void_p, c_char_p),
    "pipeline_run": (c_int, c_void_p, c_void_p),
    "pipeline_report_json": (c_char_p, c_void_p),
    "pipeline_record_stages": (None, c_void_p, c_bool),
    "pipeline_explain": (c_int, c_void_p, c_char_p),
    "pipeline_explanation": (c_void_p, c_void_p),
    "pipeline_check": (None, c_void_p, c_bool),
    "pipeline_check_inputs": (c_int, c_void_p, c_char_p),
    "pipeline_check_tolerance": (c_int, c_void_p, c_double, c_double),
    "pipeline_check_result": (c_void_p, c_void_p),
    "trainer_new": (c_void_p, c_void_p, c_void_p),
    "trainer_set_threads": (c_int, c_void_p, c_int),
    "trainer_add_provider": (c_int, c_void_p, c_char_p, c_void_p, c_size_t),
    "trainer_set_session_option": (c_int, c_void_p, c_char_p, c_char_p),
    "trainer_set_seed": (c_int, c_void_p, c_uint64),
    "trainer_return_outputs": (c_int, c_void_p, c_bool),
    "trainer_start": (c_int, c_void_p),
    "trainer_step": (c_void_p, c_void_p, c_void_p, c_size_t),
    "trainer_evaluate": (c_void_p, c_void_p, c_void_p, c_size_t),
    "trainer_get_state": (c_void_p, c_void_p, c_char_p),
    "trainer_set_state": (c_int, c_void_p, c_void_p, c_size_t),
    "trainer_save": (c_int, c_void_p, c_char_p),
    "trainer_resume": (c_int, c_void_p, c_char_p, c_bool),
    "trainer_export": (c_int, c_void_p, c_char_p, c_char_p, c_void_p, c_size_t),
    "fit_new": (c_void_p, c_void_p, c_char_p),
    "fit_feed": (c_int, c_void_p, c_char_p, c_char_p),
    "fit_set_batch": (None, c_void_p, c_int64),
    "fit_set_length": (None, c_void_p, c_int64, c_int64),
    "fit_set_seed": (None, c_void_p, c_uint64),
    "fit_shuffle": (None, c_void_p, c_bool),
    "fit_hold_out": (None, c_void_p, c_double),
    "fit_set_validation_data": (c_int, c_void_p, c_char_p),
    "fit_validate_every": (None, c_void_p, c_int64),
    "fit_set_schedule": (c_int, c_void_p, c_char_p, c_double),
    "fit_set_log": (c_int, c_void_p, c_char_p),
    "fit_set_checkpoint": (c_int, c_void_p, c_char_p, c_int64, c_int),
    "fit_set_output": (c_int, c_void_p, c_char_p, c_char_p, c_char_p),
    "fit_on_event": (None, c_void_p, _FitHandler, c_void_p),
    "fit_run": (c_void_p, c_void_p),
    "pass_name": (c_char_p, c_void_p, c_size_t),
    "pass_summary": (c_char_p, c_void_p, c_size_t),
}


def _open_library() -> ctypes.CDLL:
    package = Path(__file__).resolve().parent
    path = package / "libonnxopt.so"
    checkout = package.parent.parent
    if not path.exists() and (checkout / "CMakeLists.txt").exists():
        path = checkout / "build" / "libonnxopt.so"
    try:
        library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)  # so that plugins bind to it
    except OSError as error:
        raise ImportError(f"onnxopt needs its library, installed or built: {error}") from error
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, f"onnxopt_{name}")
        function.restype, function.argtypes = result, arguments
    return library


_c = _open_library()


def version() -> str:
    return _text(_c.onnxopt_version())


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="backslashreplace")


def _c_string(text: "str | os.PathLike[str]") -> bytes:
    data = os.fsencode(text)
    if b"\0" in data:
        raise Error(f"{text!r} holds a null character")
    return data


def _input_path(path: "str | os.PathLike[str]") -> bytes:
    data = _c_string(path)
    return b"./-" if data == b"-" else data  # "-" would be standard input


def _converted(kind: type[_Kind], found: _Diagnostic) -> _Kind:
    texts = {name: _text(getattr(found, name)) or None for name in ("file", "place", "why", "hint")}
    return kind(_text(found.message), line=found.line or None, column=found.column or None, **texts)


class Context:
    """Holds one model. Leaving the `with` block frees it, and issues the warnings."""

    def __enter__(self) -> "Context":
        found: list[ModelWarning] = []
        # An exception cannot pass through C, and a filter may turn a warning into one.
        self._handler = _WarningHandler(
            lambda _, warning: found.append(_converted(ModelWarning, warning.contents))
        )
        self.warnings = found
        self._sources: list[object] = []
        self._context = None
        self._context = self._checked(_c.onnxopt_context_new())
        _c.onnxopt_on_warning(self._context, self._handler, None)
        return self

    def __exit__(self, *_: object) -> None:
        _c.onnxopt_context_free(self._context)
        for warning in self.warnings:
            warn(warning)

    def _checked(self, result: _Result | None) -> _Result:
        if result:
            return result
        raise self.latest_error(Error)

    def latest_error(self, kind: type[_Error]) -> _Error:
        found = _c.onnxopt_error(self._context).contents
        error = _converted(kind, found)
        error.kind = _STATUSES[found.status]
        return error

    def load_plugin(self, path: "str | os.PathLike[str]") -> None:
        self._checked(_c.onnxopt_load_plugin(self._context, _c_string(path)) == 0)

    def add_rule_file(self, path: "str | os.PathLike[str]") -> None:
        self._checked(_c.onnxopt_add_rule_file(self._context, _c_string(path)) == 0)

    def set_target(self, target: "str | os.PathLike[str]") -> None:
        """A `Path` is a file, even if it is called as a built-in target is."""
        name = _c_string(target)
        if not isinstance(target, str) and b"/" not in name:
            name = b"./" + name
        self._checked(_c.onnxopt_set_target(self._context, name) == 0)

    def load(self, source: "bytes | str | os.PathLike[str]") -> None:
        self._sources.append(source)  # the library reads bytes in place
        if isinstance(source, bytes):
            model = _c.onnxopt_load_memory(self._context, source, len(source), None)
        else:
            model = _c.onnxopt_load(self._context, _input_path(source))
        self._model = self._checked(model)

    def load_contents(self, source: "bytes | str | os.PathLike[str]") -> int:
        """The handle of a model, or of a weight file."""
        if not isinstance(source, bytes):
            return int(self._checked(_c.onnxopt_load_contents(self._context, _input_path(source))))
        self.load(source)
        return int(self._checked(_c.onnxopt_model_contents(self._model)))

    @contextmanager
    def outputs_together(self, dry_run: bool = False) -> Iterator[None]:
        """The files of the block appear at its end, and only if it succeeds."""
        begin = _c.onnxopt_begin_dry_run if dry_run else _c.onnxopt_begin_outputs
        self._checked(begin(self._context) == 0)
        yield
        self._checked(_c.onnxopt_commit_outputs(self._context) == 0)

    def run(self, pipeline: str) -> None:
        self.run_pipeline(self.new_pipeline(pipeline))

    def new_pipeline(self, text: str) -> int:
        """A handle to give settings to."""
        return int(self._checked(_c.onnxopt_pipeline_new(self._context, _c_string(text))))

    def run_pipeline(self, handle: int) -> None:
        self._checked(_c.onnxopt_pipeline_run(handle, self._model) == 0)

    def run_with_summary(self, pipeline: str) -> dict[str, Any]:
        handle = self.new_pipeline(pipeline)
        self.run_pipeline(handle)
        return dict(json.loads(self._checked(_c.onnxopt_pipeline_report_json(handle))))

    def info(self) -> dict[str, Any]:
        return dict(json.loads(self._checked(_c.onnxopt_model_info(self._model))))

    def save(self, path: "str | os.PathLike[str]") -> None:
        self._checked(_c.onnxopt_save(self._model, _c_string(path)) == 0)

    def to_bytes(self) -> bytes:
        size = c_size_t()
        address = self._checked(_c.onnxopt_save_memory(self._model, ctypes.byref(size)))
        return ctypes.string_at(address, size.value)

    def passes(self) -> dict[str, str]:
        found = {}
        for index in itertools.count():
            name = _c.onnxopt_pass_name(self._context, index)
            if name is None:
                break
            found[_text(name)] = _text(_c.onnxopt_pass_summary(self._context, index))
        return found
