"""What must hold of each of onnxruntime's own operators."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.capi._pybind_state import get_all_opkernel_def

from .compare import assert_same_outputs
from .gradients import check_gradients
from .models import Model, all_nodes, as_model, op_counts
from .program import optimize, warnings_of
from .runtime import Runner, Values, runner
from .shapes import assert_describes, declared_types, infer, symbol_values


@cache
def _kernels() -> set[tuple[str, str]]:
    return {(kernel.domain, kernel.op_name) for kernel in get_all_opkernel_def()}


def has_kernel(node: onnx.NodeProto) -> bool:
    return (node.domain, node.op_type) in _kernels()


def single_node(
    op_type: str,
    inputs: dict[str, Any],
    *,
    outputs: int = 1,
    stored: Iterable[str] = (),
    dims: dict[str, list[str | int]] | None = None,
    domain: str = "com.microsoft",
    opset: int = 14,
    **attributes: Any,
) -> tuple[onnx.ModelProto, Values]:
    """A model of one node, whose outputs are y0, y1 and so on, and its feeds.

    An input whose value is None is omitted. Those in `stored` are initializers, and `dims` gives
    others a shape with symbolic dimensions.
    """
    given = {name: np.asarray(value) for name, value in inputs.items() if value is not None}
    feeds = {name: value for name, value in given.items() if name not in stored}
    results = [f"y{index}" for index in range(outputs)]
    operands = [name if name in given else "" for name in inputs]
    graph = helper.make_graph(
        [helper.make_node(op_type, operands, results, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(v.dtype), (dims or {}).get(name, v.shape)
            )
            for name, v in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(v, name) for name, v in given.items() if name in stored],
    )
    imports = [helper.make_opsetid(*item) for item in ({domain: 1} | {"": opset}).items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    types = declared_types(infer(model))
    for output in model.graph.output:
        output.type.CopyFrom(types[output.name])
    return model, feeds


def assert_standard(model: onnx.ModelProto) -> None:
    assert [opset.domain for opset in model.opset_import] == [""]
    assert {node.domain for node in all_nodes(model.graph)} <= {""}
    onnx.checker.check_model(model, full_check=True)


def assert_lowers(
    model: Model,
    *runs: Values,
    oracle: Runner | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> onnx.ModelProto:
    """The inferred shapes are true, `simplify` keeps the runtime's nodes, and lowering the results.

    The runtime's kernels judge, or `oracle` where it has none. Returns the lowered model.
    """
    original = as_model(model)
    lowered = optimize(original, "decompose")
    assert_standard(lowered)
    simplified = optimize(lowered, "simplify(skip=fuse)")
    kept = op_counts(optimize(original, "simplify", check=False))
    own = {n.op_type for n in all_nodes(original.graph) if not onnx.defs.has(n.op_type, n.domain)}
    assert {name: kept[name] for name in own} == {name: op_counts(original)[name] for name in own}
    types, expect = declared_types(infer(original)), oracle or runner(original)
    assert runs
    for feeds in runs:
        expected = expect(feeds)
        for name, value in expected.items():
            assert types[name].tensor_type.HasField("shape"), f"{name} has no inferred rank"
            assert_describes(types[name], value, symbol_values(original, feeds), name)
        for result in (lowered, simplified):
            assert_same_outputs(runner(result)(feeds), expected, rtol=rtol, atol=atol)
    return lowered


def assert_differentiates(
    model: Model, feeds: Values, wrt: Iterable[str], seed: Iterable[str] = (), **settings: Any
) -> onnx.ModelProto:
    """With and without `decompose`, the gradients agree with differences. Returns `joint`'s model.

    `seed` names further outputs to differentiate. `settings` go to check_gradients.
    """
    options = [f"wrt={name}" for name in wrt] + [f"seed={name}" for name in seed]
    original, step = as_model(model), f"joint({','.join(options)})"
    for pipeline in (f"decompose,{step}", step):
        joint = optimize(original, pipeline, "--verify-each", check=pipeline != step)
        shapes = runner(optimize(original, "decompose"))(feeds)
        rng = np.random.default_rng(0)
        seeds = {
            f"{name}.grad": np.asarray(rng.standard_normal(value.shape), value.dtype)
            for name, value in shapes.items()
            if f"{name}.grad" in [port.name for port in joint.graph.input]
        }
        check_gradients(joint, feeds | seeds, **settings)
    return joint


def assert_left(model: Model, name: str) -> None:
    """`decompose` leaves the node, and names this attribute or input as the reason."""
    warning = warnings_of(model, "decompose")
    assert "decompose leaves" in warning, warning
    assert name in warning.partition("decompose leaves")[2].partition("): ")[2], warning
