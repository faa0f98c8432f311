"""What a probe must give, and whether a runtime gave it."""

from __future__ import annotations

import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import runtimes
from runtimes import Tensors

from . import element_types
from .forms import Array
from .models import Inexpressible, Probe, build

# Relative to the largest element. They tell a wrong formula from an approximate kernel.
_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_USUAL_TOLERANCE = 5e-4
_MOMENT_TOLERANCE = 0.1
_RICHEST_OPSET = 21  # in later ones, onnxruntime lacks kernels for operators that only gained types


@dataclass(frozen=True)
class Exercise:
    model: onnx.ModelProto
    feeds: Tensors
    expected: Tensors
    tolerance: float
    is_random: bool

    def fault(self, results: Tensors) -> str | None:
        for name, expected in self.expected.items():
            actual = results[name]
            if actual.shape != expected.shape:
                return f"{name} has the shape {actual.shape}, not {expected.shape}"
            if expected.dtype.kind == "u" and actual.dtype.kind == "i":
                actual = actual.view(f"u{actual.itemsize}")  # IREE's integers have no sign
            if actual.dtype != expected.dtype:
                return f"{name} is {actual.dtype}, not {expected.dtype}"
            if not self._agree(actual, expected):
                return f"{name} is {actual.ravel()[:12]}, not {expected.ravel()[:12]}"
        return None

    def _agree(self, actual: Array, expected: Array) -> bool:
        if self.is_random:
            moments = [
                [np.mean(a, dtype=float), np.std(a, dtype=float)] for a in (actual, expected)
            ]
            return np.allclose(moments[0], moments[1], rtol=0, atol=_MOMENT_TOLERANCE)
        if expected.dtype.kind != "f":
            return np.array_equal(actual, expected)
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        return np.allclose(actual, expected, rtol=0, atol=self.tolerance * scale, equal_nan=True)


def run_model(runtime: str, model: onnx.ModelProto, feeds: Tensors) -> Tensors:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "probe.onnx"))
        return runtimes.open_session(runtime, path)(feeds)


def _by_reference(model: onnx.ModelProto, feeds: Tensors) -> Tensors | None:
    np.random.seed(0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = ReferenceEvaluator(model).run(None, feeds)
        return {v.name: np.asarray(r) for v, r in zip(model.graph.output, results, strict=True)}
    except Exception:  # it has many ways of saying that it lacks a form
        return None


def _by_onnxruntime(model: onnx.ModelProto, feeds: Tensors) -> Tensors:
    def run() -> Tensors:
        try:
            return run_model("onnxruntime", model, feeds)
        except Exception:
            model.opset_import[0].version = min(model.opset_import[0].version, _RICHEST_OPSET)
            return run_model("onnxruntime", model, feeds)

    runtimes.load("onnxruntime")
    try:
        return runtimes.isolated(run)
    except runtimes.RuntimeFault as fault:
        raise Unjudged from fault


class Unjudged(Exception):
    """Neither judge can compute it, so nothing shows that a runtime does."""


def prepare(probe: Probe, hidden_types: tuple[str, ...]) -> Exercise:
    model, feeds = build(probe, hidden_types)
    expected = None if probe.form.reference_errs else _by_reference(model, feeds)
    expected = expected or _by_onnxruntime(model, feeds)
    types = {probe.dtype}
    for value in model.graph.output:
        tensor = value.type.tensor_type
        dtype = element_types.name_of_code(tensor.elem_type)
        types.add(dtype)
        expected[value.name] = expected[value.name].astype(element_types.numpy_type(dtype))
        if not tensor.HasField("shape"):
            for twin in [v for v in model.graph.value_info if v.name == value.name]:
                model.graph.value_info.remove(twin)
            tensor.shape.SetInParent()
            for _ in expected[value.name].shape:
                tensor.shape.dim.add()
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        raise Inexpressible from error
    tolerance = max(_TOLERANCES.get(dtype or "", _USUAL_TOLERANCE) for dtype in types)
    return Exercise(model, feeds, expected, tolerance, probe.form.is_random)
