"""Attention with masked rows, a soft cap, a window or a static cache, lowered and fused."""

import itertools

import numpy as np
import pytest
from onnx import helper

from support import as_model, assert_same_outputs, check_gradients, op_counts, optimize, run
from support.runtime import reference_runner
from support.runtime_operators import assert_left, single_node

LOWEST = np.finfo(np.float32).min
KEPT = np.array([[0, 0, 0, 0], [0, 1, 0, 1], [1, 1, 1, 0]], bool)
MASKS = {
    "none": None,
    "bool": KEPT,
    "infinite": np.where(KEPT, 0.5, -np.inf).astype(np.float32),
    "lowest": np.where(KEPT, 0, LOWEST).astype(np.float32),
}
CASES = list(itertools.product(MASKS, [None, [0, 2], [4, 3]], [0, 1], [0.0, 1.5]))


def single(operands, opset=25, **options):
    if opset == 23:
        del operands["lengths"]
    return single_node("Attention", operands, domain="", opset=opset, **options)


def operands_of(mask="none", lengths=None, keys=4, past=None):
    rng = np.random.default_rng(0)
    shapes = {"q": (2, 4, 3, 2), "k": (2, 2, keys, 2), "v": (2, 2, keys, 2)}
    cache = None if past is None else rng.normal(size=(2, 2, 2, past, 2)).astype(np.float32)
    return {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()} | {
        "mask": None if MASKS[mask] is None else MASKS[mask][:, :keys],
        "past_key": None if cache is None else cache[0],
        "past_value": None if cache is None else cache[1],
        "lengths": lengths and np.int64(lengths),
    }


def attention(mask, lengths, causal, cap, keys=4, **options):
    return single(operands_of(mask, lengths, keys), 24, is_causal=causal, softcap=cap, **options)


def specified(model, feeds):
    return reference_runner(model)(feeds)


@pytest.mark.parametrize("pipeline", ["decompose", "decompose,simplify", "convert-opset(to=13)"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_lowering(case, pipeline):
    model, feeds = attention(*case)
    assert_same_outputs(run(optimize(model, pipeline), feeds), specified(model, feeds), atol=1e-5)


@pytest.mark.parametrize("stage", range(4))
def test_scores(stage):
    options = {"outputs": 4, "qk_matmul_output_mode": stage}
    model, feeds = attention("bool", [4, 3], 1, 1.5, **options)
    expected = specified(model, feeds)
    if stage == 0:  # onnx.reference caps these scores too, against its document
        expected["y3"] = specified(*attention("bool", [4, 3], 1, 0.0, **options))["y3"]
    assert_same_outputs(run(optimize(model, "decompose"), feeds), expected, atol=1e-5)


@pytest.mark.parametrize("mask", ["none", "bool"])
def test_no_keys_give_zeros(mask):
    model, feeds = attention(mask, None, 1, 0.0, keys=0)
    np.testing.assert_array_equal(run(optimize(model, "decompose"), feeds)["y0"], 0)


@pytest.mark.parametrize(
    ("left", "right", "causal"),
    [(0, 0, 0), (1, -1, 1), (-1, 1, 0), (0, 2, 1), (2**63 - 1,) * 2 + (0,)],
)
@pytest.mark.parametrize(
    "operands",
    [{"keys": 1}, {"keys": 1, "past": 2}, {"lengths": [2, 4]}, {"mask": "infinite"}],
    ids=str,
)
def test_windows(operands, left, right, causal):
    """With fewer keys than queries, a window leaves the last queries without any."""
    model, feeds = single(
        operands_of(**operands),
        dims={"q": ["B", 4, "Q", 2], "k": ["B", 2, "K", 2], "v": ["B", 2, "K", 2]},
        is_causal=causal,
        left_window_size=left,
        right_window_size=right,
    )
    expected = specified(model, feeds)
    for pipeline in ["decompose,simplify", "convert-opset(to=24)", "convert-opset(to=11)"]:
        assert_same_outputs(run(optimize(model, pipeline), feeds), expected)
    joint = optimize(model, "joint(wrt=q, wrt=k, wrt=v)")
    check_gradients(joint, feeds | {"y0.grad": feeds["q"]}, elements=4)


def test_a_window_below_minus_one_is_refused():
    assert_left(single(operands_of(), left_window_size=-2)[0], "left_window_size")


@pytest.mark.parametrize("dims", [None, {"mask": [3, "M"]}], ids=str)
@pytest.mark.parametrize("mask", ["bool", "infinite"])
@pytest.mark.parametrize("past", [None, 2])
def test_a_mask_of_one_key_is_broadcast_in_opset_23_and_padded_later(past, mask, dims):
    operands = operands_of(past=past)
    narrow = MASKS[mask][:, 1:2]
    spread = narrow.repeat(4 + (past or 0), 1)
    outputs = 3 if past else 1
    for opset, other, meant in [(23, 24, spread), (24, 23, narrow)]:
        model, feeds = single(operands | {"mask": narrow}, opset, dims=dims, outputs=outputs)
        expected = specified(*single(operands | {"mask": meant}, outputs=outputs))
        converted = optimize(model, f"convert-opset(to={other})")
        assert op_counts(converted)["Attention"] == 1
        for result in (converted, optimize(model, "decompose")):
            assert_same_outputs(run(result, feeds), expected)


def test_opset_25_does_not_prove_that_there_are_queries():
    text = """<ir_version: 13, opset_import: ["" : 25]>
      g (float[1,2,N,4] q, float[1,2,5,4] k) => (float[1,2,N,4] y, float[1,2,M,5] z)
      <int64[8] amounts = {0, 0, 1, 1, 0, 0, 1, 1}>
      { y = Attention (q, k, k)  p = Pad (q, amounts)
        z = AveragePool <kernel_shape = [2, 2]> (p) }"""
    feeds = {"q": np.ones((1, 2, 0, 4), np.float32), "k": np.ones((1, 2, 5, 4), np.float32)}
    assert_same_outputs(run(optimize(text, "simplify"), feeds), run(text, feeds))


def test_opset_25_forbids_counting_heads_that_are_apart():
    model, feeds = single(operands_of(), 24, q_num_heads=4, kv_num_heads=2)
    assert_same_outputs(run(optimize(model, "convert-opset(to=25)"), feeds), run(model, feeds))


@pytest.mark.parametrize("lengths", [None, [0, 2]], ids=str)
@pytest.mark.parametrize("mask", ["bool", "infinite"])
def test_gradients_of_masked_rows(mask, lengths):
    model, feeds = attention(mask, lengths, 1, 1.5)
    joint = optimize(model, "joint(wrt=q, wrt=k, wrt=v)")
    feeds["y0.grad"] = np.ones_like(feeds["q"])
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
