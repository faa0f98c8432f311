"""Which runtime is the first to judge a model."""

import onnx

from .operators import all_nodes, schema_of
from .reference import NoVerdict, Reference
from .runtime import Runner, RuntimeRefusal, Session, Values

NEWEST_RUNTIME_OPSET = 28


def _on_reference(model: onnx.ModelProto) -> Runner:
    reference = Reference(model)

    def run(feeds: Values) -> Values:
        try:
            return reference(feeds)
        except NoVerdict as error:
            raise RuntimeRefusal(str(error)) from error

    return run


def _opset_of(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if not entry.domain), 0)


def is_too_new(model: onnx.ModelProto) -> bool:
    """Some node's operator came or changed after onnxruntime's newest opset."""
    schemas = [schema_of(n.op_type, _opset_of(model)) for n in all_nodes(model) if not n.domain]
    return any(schema and schema.since_version > NEWEST_RUNTIME_OPSET for schema in schemas)


def load(model: onnx.ModelProto) -> Runner:
    if _opset_of(model) <= NEWEST_RUNTIME_OPSET:
        return Session(model)
    if is_too_new(model):
        return _on_reference(model)
    older = onnx.ModelProto.FromString(model.SerializeToString())
    for imports in [older.opset_import, *(function.opset_import for function in older.functions)]:
        for entry in imports:
            entry.version = entry.version if entry.domain else NEWEST_RUNTIME_OPSET
    return Session(older)
