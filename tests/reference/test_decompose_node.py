"""ONNX's own tests of composite operators give their results after `decompose`."""

import onnx
import pytest

from support import assert_same_outputs, node_tests, op_counts, optimize, run
from support.runtime import reference_runner

CORE = {
    "Clip",
    "DepthToSpace",
    "DequantizePacked",
    "Expm1",
    "GreaterOrEqual",
    "LessOrEqual",
    "Log1p",
    "LogSoftmax",
    "Range",
    "Relu",
    "Softmax",
    "Softplus",
    "SpaceToDepth",
}
WITH_BODY = {
    schema.name
    for schema in onnx.defs.get_all_schemas()
    if schema.has_function or schema.has_context_dependent_function
}
NORMALISATIONS = {"BatchNormalization", "InstanceNormalization", "LpNormalization", "LRN"}
COMPOSITE = (WITH_BODY - CORE) | NORMALISATIONS | {"Einsum", "Gemm", "GRU", "LSTM", "RNN"}


def single_node_tests(operators):
    return [
        test
        for test in node_tests()
        if len(test.model.graph.node) == 1 and test.model.graph.node[0].op_type in operators
    ]


def assert_expected_results(test, lowered):
    """On onnxruntime. Where that fails the test itself too, onnx.reference runs both models."""
    if "bernoulli" in test.name:  # its expected results are one random draw
        results = run(lowered, test.inputs, fallback=True)
        for name, draw in test.outputs.items():
            assert (results[name].shape, results[name].dtype) == (draw.shape, draw.dtype)
            assert set(results[name].flat) <= {0, 1}
        return
    try:
        test.check(lowered)
    except Exception:
        if test.passes_on_onnxruntime:
            raise
        results, expected = (reference_runner(m)(test.inputs) for m in (lowered, test.model))
        assert_same_outputs(results, expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("test", single_node_tests(COMPOSITE), ids=str)
def test_composite_operator(test):
    lowered = optimize(test.model, "decompose")
    assert not COMPOSITE & set(op_counts(lowered))
    assert optimize(lowered, "decompose").graph == lowered.graph
    assert_expected_results(test, lowered)


@pytest.mark.parametrize(
    "test", sorted(set(node_tests()) - set(single_node_tests(COMPOSITE)), key=str), ids=str
)
def test_every_other_node_test_keeps_its_results(test):
    lowered = optimize(test.model, "decompose", "--verify-each", check=False)
    assert not COMPOSITE & set(op_counts(lowered))
    if lowered != test.model:
        assert_expected_results(test, lowered)


@pytest.mark.parametrize("test", single_node_tests(CORE), ids=str)
def test_core_operator_is_lowered_only_on_request(test):
    op = test.model.graph.node[0].op_type
    assert op_counts(optimize(test.model, "decompose")) == {op: 1}
    lowered = optimize(test.model, f"decompose(ops={op})")
    assert op not in op_counts(lowered)
    assert_expected_results(test, lowered)
