"""onnxruntime's GroupQueryAttention, against its kernel."""

import numpy as np
import pytest

from support.runtime_operators import assert_lowers, single_node

RNG = np.random.default_rng(0)
HEADS, KV_HEADS, SIZE = 4, 2, 16
INPUTS = [
    *("q", "k", "v", "past_key", "past_value", "seqlens_k", "total", "cos", "sin", "ids", "bias"),
    *("sink", "k_scale", "v_scale", "q_weight", "k_weight", "query_seqlens"),
]
DIMS = {
    "q": ["B", "S", None],
    "k": ["B", "S", None],
    "v": ["B", "S", None],
    "past_key": ["B", None, "P", "D"],
    "past_value": ["B", None, "P", "D"],
    "seqlens_k": ["B"],
    "ids": ["B", "S"],
    "bias": ["B", None, "S", "T"],
    "query_seqlens": ["B"],
}
# The number of queries, the rows of the past, and each item's length afterwards.
PROMPT, PADDED, BUFFERED = (5, 0, [5]), (6, 0, [6, 2, 1]), (3, 7, [3, 2])
CHUNK, DECODE, BUFFERED_DECODE = (3, 4, [7]), (1, 5, [6, 2]), (1, 8, [3, 6])
STEPS = [PROMPT, PADDED, BUFFERED, CHUNK, DECODE, BUFFERED_DECODE, (1, 0, [1]), (2, 9, [5])]


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def step(count, past, lengths, *options, dtype=np.float32, size=SIZE):
    batch, total = len(lengths), max(lengths)
    given = {
        "seqlens_k": np.array(lengths, np.int32) - 1,
        "total": np.array(total, np.int32),
        "q": floats(batch, count, (HEADS + 2 * KV_HEADS * ("packed" in options)) * size),
    }
    for name in ("k", "v") * ("packed" not in options):
        given[name] = floats(batch, 0 if "shared" in options else count, KV_HEADS * size)
    for name in ("past_key", "past_value") * (past is not None):
        given[name] = floats(batch, KV_HEADS, past, size)
    if "rotary" in options:
        angles = np.random.default_rng(1).uniform(0, 6, (16, 8)).astype(np.float32)
        given |= {"cos": np.cos(angles), "sin": np.sin(angles)}
    optional = {
        "ids": RNG.integers(0, 9, (batch, count)),
        "bias": floats(batch, HEADS, count, total),
        "sink": floats(HEADS),
    }
    given |= {name: value for name, value in optional.items() if name in options}
    return {name: v.astype(dtype) if v.dtype == np.float32 else v for name, v in given.items()}


def attention(feeds, *, outputs=3, dynamic=True, stored=(), **attributes):
    dims = {
        name: [label or size for label, size in zip(DIMS[name], value.shape, strict=True)]
        for name, value in feeds.items()
        if name in DIMS and dynamic
    }
    if "k" in dims and feeds["k"].shape[1] == 0:
        dims["k"][1] = dims["v"][1] = "N"
    return single_node(
        "GroupQueryAttention",
        {name: feeds.get(name) for name in INPUTS},
        outputs=outputs,
        dims=dims,
        stored=stored,
        **{"num_heads": HEADS, "kv_num_heads": KV_HEADS} | attributes,
    )[0]


FORMS = {
    "plain": ((), {}),
    "packed": (("packed", "rotary"), {"do_rotary": 1, "scale": 0.4, "softcap": 0.0}),
    "interleaved": (("rotary",), {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.0}),
    "position_ids": (("rotary", "ids"), {"do_rotary": 1}),
    "unused_caches": (("rotary", "ids"), {}),
    "window": (("packed",), {"local_window_size": 3}),
    "capped_window": ((), {"local_window_size": 2, "softcap": 1.5}),
    "smooth": ((), {"smooth_softmax": 1}),
    "sink": (("sink", "bias"), {"local_window_size": 3}),
    "bias": (("bias",), {"local_window_size": 3}),
    "bidirectional": (("packed",), {"causal": 0}),
    "scores": (("bias",), {"qk_output": 1, "softcap": 2.0, "local_window_size": 4, "outputs": 4}),
    "weights": ((), {"qk_output": 2, "outputs": 4}),
    "weights_with_sink": (("sink",), {"qk_output": 2, "outputs": 4}),
}


@pytest.mark.parametrize("form", FORMS)
def test_prompts_and_decoding(form):
    options, attributes = FORMS[form]
    runs = [step(*sizes, *options) for sizes in STEPS]
    lowered = assert_lowers(attention(runs[0], **attributes), *runs)
    assert lowered.opset_import[0].version == 14
