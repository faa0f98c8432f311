"""The exporter's record of an embedding's call decides its gradient, as in PyTorch."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import all_nodes, as_model, op_counts, optimize, run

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


def lookups(body, calls, table=TABLE):
    """`calls` gives the settings of each Gather, in order."""
    model = as_model(
        f"""<ir_version: 10, opset_import: ["" : 18]>
        g (float[2,4,3] x, int64[1,4] row, int64[2,4] ids) => (float[2,4,3] y)
        <int64[2] size = {{2, 4}}, int64 one = {{1}}, int64[1] first = {{0}},
         int64[{len(table)}] each = {{{str(list(range(len(table))))[1:-1]}}},
         int64[4] some = {{1, 1, 0, 3}}> {{ {body} }}"""
    )
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    gathers = [node for node in model.graph.node if node.op_type == "Gather"]
    for node, settings in zip(gathers, calls, strict=True):
        node.metadata_props.add(key="pkg.torch.onnx.fx_node", value=CALL.format(settings))
    return model


def table_gradient(model, pipeline):
    feeds = {"x": SEED, "row": IDS[:1], "ids": IDS, "y.grad": SEED}
    return run(optimize(model, pipeline), feeds)["table.grad"]


@pytest.mark.parametrize("table", ["stored", "overridable"])
@pytest.mark.parametrize("settings", [", 1", ", 1, True"])
@pytest.mark.parametrize(
    "body",
    [
        "all = Expand (row, size) e = Gather (table, all) y = Add (x, e)",
        "e = Gather (table, one) u = Unsqueeze (e, first) y = Add (x, u)",
        "e = Gather (table, each) s = ReduceSum (e, first) y = Add (x, s)",
        "e = Gather (table, some) y = Add (x, e)",
    ],
    ids=["broadcast", "one row", "every row", "constant indices"],
)
@pytest.mark.parametrize("copies", [1, 20], ids=["small enough for inference", "large"])
def test_simplify_keeps_the_settings(body, settings, table, copies):
    rows = np.tile(TABLE, (copies, 1))
    model = lookups(body, [settings], rows)
    if table == "overridable":  # which nothing folds
        model.graph.input.append(onnx.helper.make_tensor_value_info("table", 1, rows.shape))
    actual = table_gradient(model, "simplify,joint(wrt=table)")
    assert not actual[1].any()
    np.testing.assert_allclose(actual, table_gradient(model, "joint(wrt=table)"), atol=1e-6)


@pytest.mark.parametrize(
    ("calls", "expected", "left"),
    [
        ([", 1", ""], gradient(SEED, 1) + gradient(SEED), 2),
        (["", ", 1"], gradient(SEED, 1) + gradient(SEED), 2),
        ([", 1", ", 4"], gradient(SEED, 1) + gradient(SEED, 4), 2),
        ([", 1", ", 1, True"], gradient(SEED, 1) + gradient(SEED, 1, True), 2),
        ([", 1", ", 1"], 2 * gradient(SEED, 1), 1),
    ],
)
def test_only_lookups_with_the_same_settings_are_merged(calls, expected, left):
    model = lookups("a = Gather (table, ids) b = Gather (table, ids) y = Add (a, b)", calls)
    assert op_counts(optimize(model, "cse"))["Gather"] == left
    np.testing.assert_allclose(table_gradient(model, "cse,joint"), expected, atol=1e-5)
