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


def load(model: onnx.ModelProto) -> Runner:
    """onnxruntime, unless a node's operator came or changed after its newest opset."""
    opset = next((entry.version for entry in model.opset_import if not entry.domain), 0)
    if opset <= NEWEST_RUNTIME_OPSET:
        return Session(model)
    schemas = [schema_of(node.op_type, opset) for node in all_nodes(model) if not node.domain]
    if any(schema and schema.since_version > NEWEST_RUNTIME_OPSET for schema in schemas):
        return _on_reference(model)
    older = onnx.ModelProto.FromString(model.SerializeToString())
    for imports in [older.opset_import, *(function.opset_import for function in older.functions)]:
        for entry in imports:
            entry.version = entry.version if entry.domain else NEWEST_RUNTIME_OPSET
    return Session(older)
