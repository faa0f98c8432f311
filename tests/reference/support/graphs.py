"""Models for the tests of `onnxopt.graph`."""

import onnx

from onnxopt import graph


def loaded(text: str, opset: int = 18, ir_version: int = 10, imports: str = "") -> graph.Model:
    """`text` is ONNX text without its header."""
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}{imports}]>'
    return graph.load((header + text).encode())


def checked(model: graph.Model) -> onnx.ModelProto:
    proto = onnx.load_from_string(model.to_bytes())
    onnx.checker.check_model(proto, full_check=True)
    return proto
