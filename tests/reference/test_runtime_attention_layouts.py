"""onnxruntime's attention on tokens without padding, on pages and on sparse blocks.

Only SparseAttention has a kernel on the CPU. The others are judged item by item, on the kernels
of the plain operators.
"""

from itertools import pairwise

import numpy as np
import onnxruntime
import pytest

from support.compare import assert_close
from support.program import optimize
from support.runtime import runner
from support.runtime_attention import (
    floats,
    halved,
    ints,
    node_model,
    numbered,
    on_kernel,
    rotations,
)
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers

# The example of the operators' documents.
LENGTHS, ENDS = ints([1, 2, 4]), ints([0, 1, 3, 7])
OFFSETS = ints([[0, 4, 5, 8], [9, 10, 11, 1], [2, 3, 6, 7]])
IS_REAL = np.arange(4) < LENGTHS[:, None]


def test_padding_is_removed_and_restored():
    x = floats(3, 4, 2)
    given, expected = {"x": x, "lengths": LENGTHS}, [x[IS_REAL], OFFSETS, ENDS, ints([4])]
    model = node_model("RemovePadding", given, outputs=4, opset=11)
    assert_lowers(model, given, oracle=lambda _: numbered(expected))
    assert_differentiates(model, given, ["x"], elements=6)
    given = {"x": x[IS_REAL], "offsets": OFFSETS}
    model = node_model("RestorePadding", given, opset=11)
    assert_lowers(model, given, oracle=lambda _: {"y0": x * IS_REAL[..., None]})
    assert_differentiates(model, given, ["x"], elements=6)


def item_by_item(op_type, given, **settings):
    results = []
    for item, (start, end) in enumerate(pairwise(ENDS)):
        own = {name: v[None, start:end] if len(name) == 1 else v for name, v in given.items()}
        if "added" in given:
            own["added"] = given["added"][item : item + 1, :, : end - start, : end - start]
        results.append(on_kernel(op_type, own, **settings)[0][0])
    return {"y0": np.concatenate(results)}


def test_packed_attention():
    given = {"x": floats(7, 3), "weights": floats(3, 20), "bias": floats(20)}
    given["added"] = floats(3, 2, 4, 4)
    settings = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 4], "scale": 0.3}
    expected = item_by_item("Attention", given, **settings)
    given |= {"offsets": OFFSETS, "ends": ENDS}
    model = node_model("PackedAttention", given, **settings)
    assert_lowers(model, given, oracle=lambda _: expected)
    assert_differentiates(model, given, ["x", "weights", "added"], elements=4)


@pytest.mark.parametrize("is_joined", [False, True])
def test_packed_multi_head_attention(is_joined):
    given = {name: floats(7, 8) for name in "qkv"} | {"bias": floats(24)}
    expected = item_by_item("MultiHeadAttention", given, num_heads=2)
    if is_joined:
        given["q"] = np.stack([given.pop(name).reshape(7, 2, 4) for name in "qkv"], 2)
    given |= {"offsets": OFFSETS, "ends": ENDS}
    model = node_model("PackedMultiHeadAttention", given, num_heads=2)
    assert_lowers(model, given, oracle=lambda _: expected)


PAST_LENGTHS, PAGES = ints([5, 0, 2]), ints([[4, 1], [3, -1], [0, 5]])
GROUPS = {"num_heads": 4, "kv_num_heads": 2}


def paged():
    given = {"q": floats(7, 64), "k": floats(7, 32), "v": floats(7, 32)} | rotations(8, 8)
    for name in ("key_cache", "value_cache"):
        given[name] = floats(6, 4, 2, 16)
        given[name][3] = np.nan
    return halved(given) | {"ends": ENDS, "past_lengths": PAST_LENGTHS, "pages": PAGES}


def paged_by_groups(given, **settings):
    results, caches = [], [given[name].copy() for name in ("key_cache", "value_cache")]
    for item, (start, end) in enumerate(pairwise(ENDS)):
        held = PAST_LENGTHS[item]
        rows = (PAGES[item, :, None] * 4 + np.arange(4)).ravel()[: held + end - start]
        own = {name: given[name][None, start:end] for name in "qkv"}
        own |= {name: given[name] for name in ("cos", "sin", "sink") if name in given}
        own |= {"seqlens_k": ints([len(rows) - 1]), "total": ints(len(rows))}
        for name, cache in zip(("past_key", "past_value"), caches, strict=True):
            own[name] = cache.reshape(24, 2, 16)[None, rows[:held]].swapaxes(1, 2)
        y, *present = on_kernel("GroupQueryAttention", own, outputs=3, **settings)
        for cache, new in zip(caches, present, strict=True):
            cache.reshape(24, 2, 16)[rows] = new[0].swapaxes(0, 1)
        results.append(y[0])
    return numbered([np.concatenate(results), *caches])


@pytest.mark.parametrize("form", ["plain", "windowed", "bidirectional"])
def test_paged_attention(form):
    given, settings = paged(), GROUPS | {"do_rotary": 1}
    if form == "windowed":
        given |= halved({"sink": floats(4)})
        settings |= {"local_window_size": 3, "softcap": 2.0, "rotary_interleaved": 1}
    causal = int(form != "bidirectional")
    expected = paged_by_groups(given, causal=causal, **settings)
    if form == "windowed":
        given["q"] = np.concatenate([given["q"], given.pop("k"), given.pop("v")], 1)
        given |= {"mapping": ints([5, 12, 13, 2, 3, 20, 21]), "metadata": ints([0, 0])}
    model = node_model("PagedAttention", given, outputs=3, is_causal=causal, **settings)
    assert_lowers(model, given, oracle=lambda _: expected)


def test_the_gradient_of_paged_attention():
    """The operator takes no float, in which alone differences are exact enough."""
    given, seed = paged(), floats(7, 64).astype(np.float16)
    joint = optimize(node_model("PagedAttention", given, **GROUPS), "joint(wrt=q,wrt=k,wrt=v)")
    gradients = runner(joint)(given | {"y0.grad": seed})
    wide = {name: v.astype(np.float32) if v.dtype == np.float16 else v for name, v in given.items()}
    for name in "qkv":
        gradient = gradients[f"{name}.grad"].astype(np.float32)
        direction = np.sign(gradient) + floats(*gradient.shape) / 2
        ahead, behind = (
            paged_by_groups(wide | {name: wide[name] + step * direction}, **GROUPS)["y0"]
            for step in (1e-2, -1e-2)
        )
        slope = np.sum((ahead - behind) * seed) / 2e-2
        assert np.sum(gradient * direction) == pytest.approx(slope, rel=5e-3)


def test_a_token_without_a_slot_is_not_cached():
    given = paged() | {"mapping": ints([-1, 12, 13, 2, 3, 20, -1])}
    lowered = optimize(node_model("PagedAttention", given, outputs=3, **GROUPS), "decompose")
    expected = given["value_cache"].copy()
    expected.reshape(24, 32)[[12, 13, 2, 3, 20]] = given["v"][1:6]
    assert_close(runner(lowered)(given)["y2"], expected)


@pytest.mark.parametrize(
    "attribute",
    [{"rotary_offset": 8}, {"kv_cache_layout": "LATENT"}, {"k_quant_type": "PER_TENSOR"}],
)
def test_paged_refusals(attribute):
    assert_left(node_model("PagedAttention", paged(), **GROUPS | attribute), *attribute)


def sparse(count, lengths):
    """With the two layouts of the document."""
    batch = len(lengths)
    given = {"q": floats(batch, count, 64)} | rotations(64, 8)
    given |= {name: floats(batch, count, 32) for name in "kv"}
    given |= {name: floats(batch, 2, 64, 16) for name in ("past_key", "past_value")}
    return given | {
        "starts": ints([[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]]),
        "columns": ints([[0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]]),
        "total": ints([max(lengths)]),
        "lengths": ints(lengths),
    }


def in_place(model):
    """The kernel demands that each present is the past's own memory."""
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(given):
        values = {n: onnxruntime.OrtValue.ortvalue_from_numpy(v.copy()) for n, v in given.items()}
        binding = session.io_binding()
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output("y0")
        binding.bind_ortvalue_output("y1", values["past_key"])
        binding.bind_ortvalue_output("y2", values["past_value"])
        session.run_with_iobinding(binding)
        return numbered(binding.copy_outputs_to_cpu())

    return run


@pytest.mark.parametrize("rotary", [0, 1])
def test_sparse_attention(rotary):
    runs = [sparse(60, [60, 60]), sparse(1, [64, 64]), sparse(1, [35]), sparse(20, [55])]
    settings = GROUPS | {"sparse_block_size": 16, "do_rotary": rotary, "outputs": 3}
    model = node_model("SparseAttention", runs[0], **settings)
    assert_lowers(model, *runs, oracle=in_place(model))


def test_sparse_attention_on_items_of_different_lengths():
    """The kernel mixes up their weights, so it judges them one at a time."""
    given = sparse(1, [64, 35, 2])
    unused = given | {"past_value": given["past_value"].copy()}
    unused["past_value"][2, :, 2:] = np.nan
    model = node_model("SparseAttention", given, outputs=3, sparse_block_size=16, **GROUPS)
    run, batched = in_place(model), ("q", "k", "v", "past_key", "past_value", "lengths")
    items = [
        run(given | {name: given[name][[i]] for name in batched} | {"total": given["lengths"][[i]]})
        for i in range(3)
    ]
    expected = {name: np.concatenate([item[name] for item in items]) for name in items[0]}
    lowered = assert_lowers(model, given, oracle=lambda _: expected)
    assert_close(runner(lowered)(unused)["y0"], expected["y0"])
    assert_differentiates(model, given, ["q", "k", "past_value"], elements=2)
