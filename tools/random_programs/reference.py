"""onnx.reference, the second oracle, without which no difference is excused."""

import math
from typing import Any
from unittest import mock

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_loop
from onnx.reference.ops.op_batch_normalization import BatchNormalization_14

from .operators import DOUBLE, FLOAT, MICROSOFT, all_nodes, make_model, subgraphs
from .runtime import Session, Values, optimize


class NoVerdict(Exception):
    """onnx.reference does not run a model."""


class BatchNormalization(BatchNormalization_14):
    """For every opset, because onnx.reference takes the older versions to be in training mode."""

    op_domain = ""


class Loop(op_loop.Loop):
    """onnx.reference joins the rows of a scan output along their first axis, if they have two."""

    op_domain = ""
    _run_body: Any

    def _run(self, *inputs: Any, **options: Any) -> Any:
        rows: list[Any] = []
        run_body = self._run_body

        def recording(*arguments: Any, **keywords: Any) -> Any:
            rows.append(run_body(*arguments, **keywords))
            return rows[-1]

        with mock.patch.object(self, "_run_body", recording):
            results = list(super()._run(*inputs, **options))  # type: ignore[no-untyped-call]
        for index in range(self.N, len(results) if rows else 0):
            results[index] = np.stack([row[index + 1] for row in rows])
        return tuple(results)


class Flatten(OpRun):
    """The one in onnx.reference fails on an empty tensor."""

    op_domain = ""

    def _run(self, *operands: Any, **attributes: Any) -> Any:
        (x,), axis = operands, attributes["axis"]
        return (x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),)


class Scan(OpRun):
    """The one in onnx.reference goes only forwards, along the first axis."""

    op_domain = ""
    _run_body: Any
    body: Any

    def need_context(self) -> bool:
        return True

    def _run(self, *operands: Any, **attributes: Any) -> Any:
        def layout(side: str, index: int) -> tuple[int, int]:
            axes, backwards = (attributes.get(f"scan_{side}_{k}") for k in ("axes", "directions"))
            return axes[index] if axes else 0, -1 if backwards and backwards[index] else 1

        count = len(operands) - attributes["num_scan_inputs"]
        states, scanned, rows = list(operands[:count]), [], []
        for index, value in enumerate(operands[count:]):
            axis, step = layout("input", index)
            scanned.append(np.moveaxis(value, axis, 0)[::step])
        for items in zip(*scanned, strict=True):
            given = dict(zip(self.body.input_names, [*states, *items], strict=True))
            results = self._run_body((attributes["context"] or {}) | given)
            states = list(results[:count])
            rows.append(results[count:])
        for index in range(len(self.body.output_names) - count):
            axis, step = layout("output", index)
            states.append(np.stack([row[index] for row in rows[::step]], axis))
        return tuple(states)


class Optional(OpRun):
    """The one in onnx.reference makes a list, which its OptionalGetElement does not unpack."""

    op_domain = ""

    def _run(self, *operands: Any, **_: Any) -> Any:
        return (operands[0] if operands else None,)


class _RuntimeKernel(OpRun):
    """onnx.reference lacks onnxruntime's own operators, so their kernels are their definition."""

    op_domain = MICROSOFT

    def _run(self, *operands: Any, **_: Any) -> Any:
        node = self.onnx_node
        feeds = {name: np.asarray(x) for name, x in zip(node.input, operands, strict=True) if name}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        results = Session(make_model(helper.make_graph([node], "g", inputs, outputs), 17))(feeds)
        return tuple(results.get(name, np.zeros(0)) for name in node.output)


class Reference:
    """Called as a Session is."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        own = {node.op_type for node in all_nodes(model) if node.domain == MICROSOFT}
        self._operators = [
            BatchNormalization,
            Flatten,
            Loop,
            Optional,
            Scan,
            *(type(n, (_RuntimeKernel,), {}) for n in own),
        ]

    def __call__(self, feeds: Values) -> Values:
        graph = self._model.graph
        own = {value.name: feeds[value.name] for value in graph.input if value.name in feeds}
        try:
            results = ReferenceEvaluator(self._model, new_ops=self._operators).run(None, own)
            return {v.name: np.asarray(item) for v, item in zip(graph.output, results, strict=True)}
        except Exception as error:  # it raises whatever numpy does
            raise NoVerdict(str(error)) from error


def _widen_tensor(tensor: onnx.TensorProto) -> None:
    if tensor.data_type == FLOAT:
        wide = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))


def in_double(model: onnx.ModelProto) -> onnx.ModelProto:
    """With double for float. The declarations stay, as onnx.reference does not read them."""
    wide: onnx.ModelProto = onnx.ModelProto.FromString(
        optimize(model.SerializeToString(), "inline")
    )
    nodes = all_nodes(wide)
    for graph in [wide.graph, *(inner for node in nodes for inner in subgraphs(node))]:
        for tensor in graph.initializer:
            _widen_tensor(tensor)
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.name in ("value_float", "value_floats"):
            array = np.array(onnx.helper.get_attribute_value(attribute), np.float64)
            attribute.CopyFrom(onnx.helper.make_attribute("value", numpy_helper.from_array(array)))
        elif attribute.name in ("to", "dtype") and attribute.i == FLOAT:
            attribute.i = DOUBLE
        elif attribute.HasField("t"):
            _widen_tensor(attribute.t)
    return wide
