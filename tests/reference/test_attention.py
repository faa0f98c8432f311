"""Attention with masked rows, a soft cap or a static cache, lowered and fused."""

import itertools

import numpy as np
import pytest
from onnx import helper

from support import as_model, assert_same_outputs, check_gradients, op_counts, optimize, run
from support.attention import attend

LOWEST = np.finfo(np.float32).min
KEPT = np.array([[0, 0, 0, 0], [0, 1, 0, 1], [1, 1, 1, 0]], bool)
MASKS = {
    "none": None,
    "bool": KEPT,
    "infinite": np.where(KEPT, 0.5, -np.inf).astype(np.float32),
    "lowest": np.where(KEPT, 0, LOWEST).astype(np.float32),
}
CASES = list(itertools.product(MASKS, [None, [0, 2], [4, 3]], [0, 1], [0.0, 1.5]))


def attention(mask, lengths, causal, cap, stage=None, keys=4):
    rng = np.random.default_rng(0)
    shapes = {"q": (2, 4, 3, 2), "k": (2, 2, keys, 2), "v": (2, 2, keys, 2)}
    feeds = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    if MASKS[mask] is not None:
        feeds["mask"] = MASKS[mask][:, :keys]
    if lengths:
        feeds["lengths"] = np.int64(lengths)
    node = helper.make_node(
        "Attention",
        [name if name in feeds else "" for name in ["q", "k", "v", "mask", "", "", "lengths"]],
        ["y"] if stage is None else ["y", "", "", "scores"],
        is_causal=causal,
        softcap=cap,
        qk_matmul_output_mode=stage,
    )
    expected = attend(node, feeds)
    inputs, outputs = (
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in values.items()
        ]
        for values in (feeds, expected)
    )
    graph = helper.make_graph([node], "attention", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 24)], ir_version=11)
    return model, feeds, expected


@pytest.mark.parametrize("pipeline", ["decompose", "decompose,simplify", "convert-opset(to=13)"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_lowering(case, pipeline):
    model, feeds, expected = attention(*case)
    assert_same_outputs(run(optimize(model, pipeline), feeds), expected, atol=1e-5)


@pytest.mark.parametrize("stage", range(4))
def test_scores(stage):
    model, feeds, expected = attention("bool", [4, 3], 1, 1.5, stage)
    assert_same_outputs(run(optimize(model, "decompose"), feeds), expected, atol=1e-5)


@pytest.mark.parametrize("mask", ["none", "bool"])
def test_no_keys_give_zeros(mask):
    model, feeds, _ = attention(mask, None, 1, 0.0, keys=0)
    np.testing.assert_array_equal(run(optimize(model, "decompose"), feeds)["y"], 0)


@pytest.mark.parametrize("lengths", [None, [0, 2]], ids=str)
@pytest.mark.parametrize("mask", ["bool", "infinite"])
def test_gradients_of_masked_rows(mask, lengths):
    model, feeds, _ = attention(mask, lengths, 1, 1.5)
    joint = optimize(model, "joint(wrt=q, wrt=k, wrt=v)")
    feeds["y.grad"] = np.ones_like(feeds["q"])
    results = run(joint, feeds)
    assert all(np.isfinite(value).all() for value in results.values())
    np.testing.assert_array_equal(results["q.grad"][:, :, 0], 0)
    check_gradients(joint, feeds)


@pytest.mark.parametrize(
    "masking",
    [
        "bias = Where (kept, zero, lowest)  logits = Add (scores, bias)",
        "logits = Where (kept, scores, lowest)",
        "logits = Add (scores, mask)",
    ],
)
def test_a_fused_row_of_the_lowest_float_still_averages(masking):
    """onnxruntime 1.32 gives zeros for a row of the mask that holds nothing greater."""
    model = as_model(f"""<ir_version: 11, opset_import: ["" : 23]>
    g (float[1,1,3,2] q, float[1,1,2,4] k, float[1,1,4,2] v, bool[3,4] kept, float[3,4] mask)
      => (float[1,1,3,2] y) <float zero = {{0}}, float lowest = {{{float(LOWEST)}}}> {{
      scores = MatMul (q, k)
      {masking}
      weights = Softmax (logits)
      y = MatMul (weights, v)
    }}""")
    rng = np.random.default_rng(0)
    shapes = {"q": (1, 1, 3, 2), "k": (1, 1, 2, 4), "v": (1, 1, 4, 2)}
    feeds = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    feeds |= {"kept": KEPT, "mask": MASKS["lowest"]}
    fused = optimize(model, "simplify")
    assert op_counts(fused)["Attention"] == 1
    assert_same_outputs(run(fused, feeds), run(model, feeds), atol=1e-6)
    mask = fused.graph.node[-1].input[3]
    fused.graph.output.append(helper.make_empty_tensor_value_info(mask))
    assert run(fused, feeds)[mask].min() > LOWEST


def test_fusing_changes_only_the_nan_of_a_query_that_sees_no_key():
    text = """<ir_version: 11, opset_import: ["" : 23]>
      g (float[1,1,3,2] q, float[1,1,2,4] k, float[1,1,4,2] v, float[3,4] mask)
      => (float[1,1,3,2] y)
      { s = MatMul (q, k) a = Add (s, mask) p = Softmax (a) y = MatMul (p, v) }"""
    rng = np.random.default_rng(0)
    shapes = {"q": (1, 1, 3, 2), "k": (1, 1, 2, 4), "v": (1, 1, 4, 2)}
    feeds = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    feeds["mask"] = MASKS["infinite"]
    original, fused = run(as_model(text), feeds)["y"], optimize(text, "simplify")
    assert op_counts(fused)["Attention"] == 1
    assert np.isnan(original[0, 0]).any(axis=1).tolist() == [True, False, False]
    as_specified = run(optimize(fused, "decompose"), feeds)
    assert_same_outputs(as_specified, {"y": np.nan_to_num(original)})
