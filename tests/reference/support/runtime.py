"""Running models on onnxruntime, with its own rewrites off."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from .models import Model, as_model

Values = dict[str, Any]
Runner = Callable[[Values], Values]

NEWEST_RUNNABLE_OPSET = {"1.23": 23, "1.32": 28}[ort.__version__.rpartition(".")[0]]

ort.set_default_logger_severity(4)


def _onnxruntime_runner(model: onnx.ModelProto, threads: int) -> Runner:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


class MatMul(OpRun):
    """The one in onnx.reference fails on bfloat16, whose product numpy gives as float."""

    op_domain = ""

    def _run(self, *operands: Any, **_: Any) -> tuple[Any]:
        return (np.asarray(np.matmul(*operands)).astype(operands[0].dtype),)


def reference_runner(model: onnx.ModelProto) -> Runner:
    evaluator = ReferenceEvaluator(model, new_ops=[MatMul])
    names = [output.name for output in model.graph.output]
    return lambda feeds: dict(zip(names, evaluator.run(None, feeds), strict=True))


def runner(model: Model, *, fallback: bool = False, threads: int = 1) -> Runner:
    """Loads a model once, as a function from inputs to outputs, both by name and in order.

    With `fallback`, onnx.reference runs a model that onnxruntime has no kernels for. Zero threads
    is onnxruntime's default number.
    """
    proto = as_model(model)
    if fallback and any(
        opset.version > NEWEST_RUNNABLE_OPSET or opset.domain == "ai.onnx.preview"
        for opset in proto.opset_import
    ):
        return reference_runner(proto)
    try:
        return _onnxruntime_runner(proto, threads)
    except ort_errors.NotImplemented:
        if not fallback:
            raise
        return reference_runner(proto)


def run(model: Model, feeds: Values, *, fallback: bool = False) -> Values:
    return runner(model, fallback=fallback)(feeds)
