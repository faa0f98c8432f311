"""Comparing the forms in which one model is published."""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .gradients import signature
from .runtime import Values, run


def weights_of(model: onnx.ModelProto) -> Values:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def with_exact_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy whose MatMulNBits may not round its input to int8, which accuracy_level permits."""
    exact = onnx.ModelProto()
    exact.CopyFrom(model)
    for attribute in (a for node in exact.graph.node for a in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return exact


def dequantized(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with a float MatMul for each MatMulNBits. Its kernel says what the weights are."""
    result = with_exact_products(model)
    for at, node in enumerate(n for n in result.graph.node if n.op_type == "MatMulNBits"):
        rows = next(a.i for a in node.attribute if a.name == "K")
        operands = [t for t in result.graph.initializer if t.name in node.input[1:]]
        declared = onnx.helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, None)
        output = onnx.ValueInfoProto(name=node.output[0])
        graph = onnx.helper.make_graph([node], "g", [declared], [output], operands)
        probe = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)
        (matrix,) = run(probe, {node.input[0]: np.eye(rows, dtype=np.float32)}).values()
        name = f"dequantized.{at}.weight"
        result.graph.initializer.append(numpy_helper.from_array(matrix, name))
        node.CopyFrom(onnx.helper.make_node("MatMul", [node.input[0], name], node.output))
    read = {name for node in result.graph.node for name in node.input}
    for tensor in [t for t in result.graph.initializer if t.name not in read]:
        result.graph.initializer.remove(tensor)
    return result


def windowed_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Those whose cache holds just a window of the tokens."""
    return [
        node
        for node in model.graph.node
        if any(a.name == "sliding_window_cache" and a.i for a in node.attribute)
    ]


def fitted(feeds: Values, model: onnx.ModelProto) -> Values:
    """A windowed cache has the window's size from the start."""
    feeds = dict(feeds)
    for node in windowed_nodes(model):
        window = next(a.i for a in node.attribute if a.name == "local_window_size")
        for name in node.input[3:5]:
            room = window - feeds[name].shape[2]
            feeds[name] = np.pad(feeds[name], [(0, 0), (0, 0), (0, room), (0, 0)])
    return feeds


def exact_results(model: onnx.ModelProto, feeds: Values) -> Values:
    """With zeros in the free rows of a windowed cache, which the kernel does not write."""
    results = run(with_exact_products(model), feeds)
    for name in (name for node in windowed_nodes(model) for name in node.output[1:3]):
        for item, length in enumerate(feeds["attention_mask"].sum(axis=1)):
            results[name][item, :, length:] = 0
    return results


def parameter_gradients(joint: onnx.ModelProto, feeds: Values) -> dict[str, tuple[Any, Any]]:
    """Each parameter's value and gradient. A seeded gradient goes into the first output alone."""
    roles, weights = signature(joint), weights_of(joint)
    seeds = [entry for entry in roles["inputs"] if entry["kind"] == "seed"]
    forward = onnx.utils.Extractor(joint).extract_model(list(feeds), [e["target"] for e in seeds])
    del forward.metadata_props[:]
    shapes, rng = run(forward, feeds), np.random.default_rng(0)
    arriving = {
        entry["name"]: (rng.standard_normal(shapes[entry["target"]].shape) * (at == 0)).astype("f")
        for at, entry in enumerate(seeds)
    }
    results = run(joint, feeds | arriving)
    distinct = {  # the copies of a tied weight count once
        np.sort(weights[entry["target"]], axis=None).tobytes(): entry
        for entry in roles["outputs"]
        if entry["kind"] == "gradient_to_parameter"
    }
    return {e["target"]: (weights[e["target"]], results[e["name"]]) for e in distinct.values()}


def matched_by_value(
    ours: dict[str, tuple[Any, Any]], theirs: dict[str, tuple[Any, Any]]
) -> dict[str, tuple[Any, Any]]:
    """For each of our parameters, the two gradients of those elements that both models hold.

    Forms rename, transpose and join their weights, but a random weight's value tells which it is.
    Gemma's normalisations add one to their scale, and some forms store the sum.
    """
    values, gradients = (
        np.concatenate([pair[side].ravel() for pair in theirs.values()]) for side in (0, 1)
    )
    matched = {}
    for name, (value, gradient) in ours.items():
        for known in (values, values + np.float32(1)):
            keys, first, counts = np.unique(known, return_index=True, return_counts=True)
            at = np.searchsorted(keys, value.ravel()).clip(max=len(keys) - 1)
            held = keys[at] == value.ravel()
            if held.all():
                sure = counts[at] == 1
                matched[name] = gradient.ravel()[sure], gradients[first[at]][sure]
                break
    return matched


def relative_errors(pairs: dict[str, tuple[Any, Any]]) -> dict[str, float]:
    """A key's bias has no gradient but for rounding, so tiny ones are measured by the largest."""
    floor = 1e-3 * max(np.linalg.norm(expected) for _, expected in pairs.values())
    return {
        name: float(np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), floor))
        for name, (actual, expected) in pairs.items()
    }
