"""The exporter's record of an embedding's call decides its gradient, as in PyTorch."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import all_nodes, as_model, optimize, run

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.standard_normal((5, 3)).astype(np.float32)
SEED = RANDOM.standard_normal((2, 4, 3)).astype(np.float32)
IDS = np.int64([[0, 1, 2, 1], [4, 4, 4, 0]])
CALL = (
    "%embedding : [num_users=1] = call_function[target=torch.ops.aten.embedding.default]"
    "(args = (%p_table, %ids{}), kwargs = {{}})"
)
BODIES = {
    "output": "y = Gather (table, ids)",
    "int32": "i = Cast <to = 6> (ids) e = Gather (table, i) y = Identity (e)",
    "computed table": "n = Neg (table) e = Gather (n, ids) y = Neg (e)",
    "branch": """c = Constant <value = int64 {-1}> () least = ReduceMin <keepdims = 0> (ids)
        valid = Greater (least, c)
        y = If <then_branch = t () => (float[N,4,3] a) { a = Gather (table, ids) },
                else_branch = e () => (float[N,4,3] b) { b = Gather (table, ids) }> (valid)""",
    "loop": """once = Constant <value = int64 {1}> ()
        all = Loop <body = b (int64 i, bool go) => (bool on, float[N,4,3] a) {
            on = Identity (go) a = Gather (table, ids) }> (once, "")
        first = Constant <value = int64[1] {0}> () y = Squeeze (all, first)""",
}


def embedding(body, settings):
    model = as_model(
        f"""<ir_version: 10, opset_import: ["" : 18]>
        g (int64[N,4] ids) => (float[N,4,3] y) {{ {body} }}"""
    )
    model.graph.initializer.append(numpy_helper.from_array(TABLE, "table"))
    for node in all_nodes(model.graph):
        if node.op_type == "Gather" and settings is not None:
            node.metadata_props.add(key="pkg.torch.onnx.fx_node", value=CALL.format(settings))
    return model


def gradient(seed, padding=None, by_frequency=False):
    total = np.zeros_like(TABLE)
    np.add.at(total, IDS, seed)
    if padding is not None:
        total[padding] = 0
    return total / np.maximum(np.bincount(IDS.ravel()), 1)[:, None] if by_frequency else total


@pytest.mark.parametrize("pipeline", ["joint", "decompose,joint,simplify", "simplify,joint"])
@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    ("settings", "padding", "by_frequency"),
    [("", None, False), (", 1", 1, False), (", -1, True", None, True), (", 0, True", 0, True)],
)
def test_the_recorded_settings_decide_the_gradient(settings, padding, by_frequency, body, pipeline):
    if body == "computed table" and pipeline.startswith("simplify"):
        pipeline = "simplify(skip=fold),joint"
    joint = optimize(embedding(BODIES[body], settings), pipeline)
    results = run(joint, {"ids": IDS, "y.grad": SEED})
    np.testing.assert_array_equal(results["y"], TABLE[IDS])
    expected = gradient(SEED, padding, by_frequency)
    np.testing.assert_allclose(results["table.grad"], expected, atol=1e-6)
    assert b"onnxopt.detach" not in joint.SerializeToString()
    assert b"onnxopt.embedding_settings" not in joint.SerializeToString()


def test_another_reader_of_the_table_still_trains_the_padding_row():
    body = "e = Gather (table, ids) s = ReduceSum (table) y = Add (e, s)"
    results = run(optimize(embedding(body, ", 1"), "joint"), {"ids": IDS, "y.grad": SEED})
    np.testing.assert_allclose(results["table.grad"], gradient(SEED, 1) + SEED.sum(), atol=1e-5)


def test_the_forward_graph_stays_as_it_was():
    model = embedding("e = Gather (table, ids) y = Tanh (e)", ", 1, True")
    joint = onnx.shape_inference.infer_shapes(optimize(model, "joint"))
    forward = onnx.utils.Extractor(joint).extract_model(["ids"], ["y"]).graph
    assert [(n.op_type, n.output) for n in forward.node] == [("Gather", ["e"]), ("Tanh", ["y"])]


@pytest.mark.parametrize("settings", [None, ", ", ", %row", ", None"])
def test_without_a_recorded_index_every_row_has_a_gradient(settings):
    joint = optimize(embedding(BODIES["output"], settings), "joint")
    results = run(joint, {"ids": IDS, "y.grad": SEED})
    np.testing.assert_allclose(results["table.grad"], gradient(SEED), atol=1e-6)
