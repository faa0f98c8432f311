"""Checking a pipeline on onnxruntime. The classes follow the structs of onnxopt/check.h."""

import ctypes
import os
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ._api import Model, opened
from ._compare import Difference
from ._errors import Error
from ._extensions import Extensions, FilePath, Operators, Paths
from ._library import _c, _c_string
from ._structs import Size, read_struct


@dataclass(frozen=True)
class Finding:
    """The worst that one output did against one reference, such as "finite differences".

    `error` is relative to the tolerance, and negative unless the elements were `compared`.
    """

    output: str
    against: str
    passes: bool
    compared: bool
    error: float
    text: str
    difference: Difference | None


@dataclass(frozen=True)
class CheckResult:
    """`omissions` has each set of inputs that was given up, and each missing kernel."""

    passed: bool
    findings: tuple[Finding, ...]
    omissions: tuple[str, ...]
    input_sets: Size
    probed_nodes: Size
    seconds: float


class CheckError(Error):
    """The check found a mismatch, or could not finish. `result` is what it had found by then."""

    result: CheckResult


def _prefer_this_onnxruntime() -> None:
    """The library's own search then finds it, also in an environment that is not activated."""
    package = None if os.environ.get("ONNXOPT_ONNXRUNTIME") else find_spec("onnxruntime")
    if not package or not package.origin:
        return
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it starts as the library loads
    for path in Path(package.origin).parent.glob("capi/libonnxruntime.so*"):
        with suppress(OSError):  # the search goes on, and says what to do if it fails
            ctypes.CDLL(str(path))


def _tolerance(name: str, value: float | None) -> float:
    if value is not None and not value >= 0:
        raise Error(f"{name} must be a number that is not negative")
    return -1 if value is None else value


def check(
    model: Model,
    pipeline: str = "simplify",
    output: FilePath | None = None,
    rules: Paths = None,
    *,
    plugins: Paths = None,
    operators: Operators = None,
    target: FilePath | None = None,
    inputs: FilePath | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> CheckResult:
    """Runs a pipeline as `--check` does, and writes `output` only if the check passes.

    `inputs` is an .npz or safetensors file. The tolerances follow the element type unless they are
    given. A mismatch raises `CheckError`, which names the pass and the rule at fault.
    """
    tolerances = _tolerance("rtol", rtol), _tolerance("atol", atol)
    _prefer_this_onnxruntime()
    with opened(model, Extensions(rules, plugins, operators, target)) as context:
        handle = context.new_pipeline(pipeline)
        _c.onnxopt_pipeline_check(handle, True)
        context._checked(_c.onnxopt_pipeline_check_tolerance(handle, *tolerances) == 0)
        if inputs is not None:
            context._checked(_c.onnxopt_pipeline_check_inputs(handle, _c_string(inputs)) == 0)
        status = _c.onnxopt_pipeline_run(handle, context._model)
        found = _c.onnxopt_pipeline_check_result(handle)
        if not found:
            raise context.latest_error(Error)
        result = read_struct(CheckResult, found)
        if status != 0:
            error = context.latest_error(CheckError)
            error.result = result
            raise error
        if output is not None:
            context.save(output)
        return result
