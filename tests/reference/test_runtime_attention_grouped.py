"""onnxruntime's GroupQueryAttention, against its kernel."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support.compare import assert_close, assert_same_outputs
from support.models import op_counts
from support.program import optimize
from support.runtime import runner
from support.runtime_attention import (
    LOWEST,
    RNG,
    assert_trains,
    floats,
    halved,
    ints,
    node_model,
    rotations,
)
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers

HEADS, KV_HEADS = 4, 2
# The number of queries, the rows of the past, and each item's length afterwards.
PROMPT, PADDED, BUFFERED = (5, 0, [5]), (6, 0, [6, 2, 1]), (3, 7, [3, 2])
CHUNK, DECODE, BUFFERED_DECODE = (3, 4, [7]), (1, 5, [6, 2]), (1, 8, [3, 6])
STEPS = [PROMPT, PADDED, BUFFERED, CHUNK, DECODE, BUFFERED_DECODE, (1, 0, [1]), (2, 9, [5])]


def step(count, past, lengths, *options, size=16):
    batch, total = len(lengths), max(lengths)
    given = {
        "seqlens_k": ints(lengths) - 1,
        "total": ints(total),
        "q": floats(batch, count, (HEADS + 2 * KV_HEADS * ("packed" in options)) * size),
    }
    for name in ("k", "v") * ("packed" not in options):
        given[name] = floats(batch, 0 if "shared" in options else count, KV_HEADS * size)
    for name in ("past_key", "past_value") * (past is not None):
        given[name] = floats(batch, KV_HEADS, past, size)
    optional = {
        "ids": RNG.integers(0, 9, (batch, count)),
        "added": floats(batch, HEADS, count, total),
        "sink": floats(HEADS),
    }
    given |= rotations(16, 8) if "rotary" in options else {}
    return given | {name: value for name, value in optional.items() if name in options}


def attention(given, **settings):
    defaults = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "outputs": 3}
    return node_model("GroupQueryAttention", given, **defaults | settings)


FORMS = {
    "plain": ((), {}),
    "packed": (("packed", "rotary"), {"do_rotary": 1, "scale": 0.4, "softcap": 0.0}),
    "interleaved": (("rotary",), {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.0}),
    "position_ids": (("rotary", "ids"), {"do_rotary": 1}),
    "unused_caches": (("rotary", "ids"), {}),
    "window": (("packed",), {"local_window_size": 3}),
    "capped_window": ((), {"local_window_size": 2, "softcap": 1.5}),
    "smooth": ((), {"smooth_softmax": 1}),
    "sink": (("sink", "added"), {"local_window_size": 3}),
    "bias": (("added",), {"local_window_size": 3}),
    "bidirectional": (("packed",), {"causal": 0}),
    "scores": (("added",), {"qk_output": 1, "softcap": 2.0, "local_window_size": 4, "outputs": 4}),
    "weights": ((), {"qk_output": 2, "outputs": 4}),
    "weights_with_sink": (("sink",), {"qk_output": 2, "outputs": 4}),
}


@pytest.mark.parametrize("form", FORMS)
def test_prompts_and_decoding(form):
    options, attributes = FORMS[form]
    runs = [step(*sizes, *options) for sizes in STEPS]
    lowered = assert_lowers(attention(runs[0], **attributes), *runs)
    assert lowered.opset_import[0].version == 14


@pytest.mark.parametrize("form", ["packed", "bias", "bidirectional", "capped_window"])
def test_the_standard_operators_can_be_kept(form):
    options, attributes = FORMS[form]
    model = attention(step(*PROMPT, *options), **attributes)
    fused = optimize(model, "decompose(keep=Attention,keep=RotaryEmbedding)")
    assert op_counts(fused)["Attention"] == 1
    for given in (step(*sizes, *options) for sizes in (PADDED, CHUNK, BUFFERED_DECODE)):
        assert_same_outputs(runner(fused)(given), runner(model)(given))


@pytest.mark.parametrize(("sizes", "opset"), [(PADDED, 11), (BUFFERED, 13), (DECODE, 25)])
def test_fixed_sizes_and_partial_rotation(sizes, opset):
    given = step(*sizes, "rotary", "ids", size=32)
    fixed = ["total", "cos", "sin"]
    model = attention(given, dynamic=False, stored=fixed, opset=opset, do_rotary=1)
    assert_lowers(model, {name: value for name, value in given.items() if name not in fixed})


def test_without_a_past_and_with_lengths_as_a_column():
    given = step(4, None, [4, 2])
    given |= {"seqlens_k": given["seqlens_k"][:, None], "total": given["total"][None]}
    for outputs in (1, 3):
        assert_lowers(attention(given, outputs=outputs), given)


def test_inputs_of_unknown_rank():
    given = step(*CHUNK, "rotary", "ids", "added")
    model = attention(given, do_rotary=1)
    for port in model.graph.input:
        if port.name != "cos":
            port.type.tensor_type.ClearField("shape")
    lowered = optimize(model, "decompose", check=False)
    assert "GroupQueryAttention" not in op_counts(lowered)
    assert_same_outputs(runner(lowered)(given), runner(model)(given))


def test_position_ids_that_are_longer_than_the_step():
    given = step(*DECODE, "rotary") | {"ids": np.array([[2, 7], [5, 9]])}
    assert_lowers(attention(given, do_rotary=1), given)


def test_a_layer_that_reads_the_cache_of_another():
    steps = [(2, 5, [5]), (3, 3, [3, 2]), (1, 6, [4, 2])]
    runs = [step(*sizes, "shared", "rotary") for sizes in steps]
    assert_lowers(attention(runs[0], do_rotary=1), *runs, step(*CHUNK, "rotary"))
    assert_lowers(attention(runs[0], dynamic=False, do_rotary=1), runs[0])


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST])
def test_a_query_whose_bias_hides_every_key_gives_zeros(hidden):
    given = step(*CHUNK) | {"added": floats(1, 1, 3, 7)}
    given["added"][:, :, 1] = hidden
    model = attention(given)
    assert_lowers(model, given)
    assert_differentiates(model, given, ["q"], elements=6)


@pytest.mark.parametrize("form", ["packed", "window", "capped_window", "sink"])
def test_float16(form):
    options, attributes = FORMS[form]
    runs = [halved(step(*sizes, *options)) for sizes in (PADDED, BUFFERED_DECODE)]
    assert_lowers(attention(runs[0], **attributes), *runs)


def test_norms_equal_those_outside_the_kernel():
    """The CPU has no kernel for them."""
    given, weights = step(*CHUNK, "rotary"), {"q_weight": floats(16), "k_weight": floats(16)}
    outside = runner(attention(given, do_rotary=1))

    def normalized(name, epsilon):
        x = given[name].reshape(-1, 16)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weights[f"{name}_weight"]
        return x.reshape(given[name].shape)

    expected = outside(given | {"q": normalized("q", 0.5), "k": normalized("k", 0.25)})
    model = attention(given | weights, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.25)
    assert_lowers(model, given | weights, oracle=lambda _: expected)


def assert_specified_rows(model, given, real_queries, cached_rows):
    """The document leaves the results for padding, and the rest of the cache, unspecified."""
    expected = runner(model)(given)
    for pipeline in ("decompose", "decompose,simplify(skip=fuse)"):
        actual = runner(optimize(model, pipeline))(given)
        for item, (queries, rows) in enumerate(zip(real_queries, cached_rows, strict=True)):
            assert_close(actual["y0"][item, :queries], expected["y0"][item, :queries])
            for name in ("y1", "y2"):
                assert actual[name].shape == expected[name].shape
                assert_close(actual[name][item, :, :rows], expected[name][item, :, :rows])


@pytest.mark.parametrize("options", [("rotary",), ("rotary", "ids", "added")])
def test_padded_chunks(options):
    lengths, counts = [7, 2, 4, 16], [3, 2, 0, 1]
    given = step(3, 18, lengths, *options) | {"query_seqlens": ints(counts)}
    model = attention(given, do_rotary=1, local_window_size=3)
    assert_specified_rows(model, given, counts, lengths)


@pytest.mark.parametrize(
    ("count", "capacity", "lengths", "counts"),
    [
        (1, 3, [1, 3, 4, 9], None),
        (1, 5, [2, 5, 6, 7, 8, 9, 12], None),
        (7, 4, [7], None),
        (6, 5, [13], None),
        (4, 4, [9, 3, 12, 6], [4, 3, 1, 0]),
    ],
)
def test_a_windowed_cache(count, capacity, lengths, counts):
    given = step(count, capacity, lengths, "rotary")
    given |= {"query_seqlens": ints(counts)} if counts else {}
    model = attention(given, do_rotary=1, local_window_size=3, sliding_window_cache=1)
    at_once = capacity - 3 + 1
    resident = [n - at_once * -(-max(n - capacity, 0) // at_once) for n in lengths]
    assert_specified_rows(model, given, counts or [count] * len(lengths), resident)


def quantized(sizes, width, kind):
    given = step(*sizes)
    shape = (1,) if kind == "PER_TENSOR" else (1, KV_HEADS, 1, 16)
    for name in ("key", "value"):
        past = (*given[f"past_{name}"].shape[:3], 2 * width)
        given[f"past_{name}"] = RNG.integers(0, 256, past).astype(
            np.uint8 if width == 4 else np.int8
        )
        given[f"{name[0]}_scale"] = RNG.uniform(2, 3, shape).astype(np.float32) / 2 ** (width - 1)
    return given


@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("width", [4, 8])
def test_a_quantised_cache(width, kind):
    runs = [quantized(sizes, width, kind) for sizes in (PADDED, CHUNK, BUFFERED_DECODE)]
    model = attention(runs[0], kv_cache_bit_width=width, k_quant_type=kind, v_quant_type=kind)
    assert_lowers(model, *runs)


def test_a_quantised_cache_with_float16_and_a_window():
    given = quantized(PADDED, 8, "PER_TENSOR")
    given |= halved({name: given[name] for name in "qkv"})
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    assert_lowers(attention(given, kv_cache_bit_width=8, local_window_size=3, **kinds), given)


def test_a_cache_of_small_floats():
    """The CPU has no kernel for it, so it is given the rounded numbers in float."""

    def rounded(x):
        return x.astype(ml_dtypes.float8_e4m3fn)

    given, scale = step(*CHUNK), np.full(1, 0.5, np.float32)
    cached = {name: rounded(given[name] / scale) for name in ("k", "v", "past_key", "past_value")}
    plain = given | {name: levels.astype(np.float32) * scale for name, levels in cached.items()}
    expected = runner(attention(plain))(plain)
    given |= {name: cached[name] for name in ("past_key", "past_value")}
    given |= {"k_scale": scale, "v_scale": scale}
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    lowered = optimize(attention(given, kv_cache_bit_width=8, opset=21, **kinds), "decompose")
    actual = ReferenceEvaluator(lowered).run(None, given)
    assert_close(actual[0], expected["y0"])
    assert_close(actual[1], rounded(expected["y1"] / scale))


def test_the_gradient_passes_the_rounding_of_a_quantised_cache():
    given = quantized(PROMPT, 8, "PER_TENSOR")
    given |= {name: given[name].clip(-1.9, 1.9) for name in ("k", "v")}
    kinds = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}
    plain = {name: v for name, v in given.items() if "scale" not in name and "past" not in name}
    seed = {"y0.grad": floats(*given["q"].shape)}
    rounded, exact = (
        runner(optimize(model, "joint(wrt=k,wrt=v)"))(feeds | seed)
        for model, feeds in [
            (attention(given, kv_cache_bit_width=8, outputs=1, **kinds), given),
            (attention(plain, outputs=1), plain),
        ]
    )
    for name in ("k.grad", "v.grad"):
        assert np.linalg.norm(rounded[name] - exact[name]) < 0.03 * np.linalg.norm(exact[name])


@pytest.mark.parametrize(
    ("form", "sizes", "opset"),
    [("packed", DECODE, 14), ("window", PADDED, 21), ("sink", CHUNK, 23), ("scores", BUFFERED, 17)],
)
def test_gradients(form, sizes, opset):
    options, attributes = FORMS[form]
    given = step(*sizes, *options)
    varied = ("q", "k", "v", "past_key", "past_value", "sink", "added")
    wrt = [name for name in varied if name in given and given[name].size]
    model = attention(given, opset=opset, **attributes)
    assert_differentiates(model, given, wrt, [port.name for port in model.graph.output], elements=6)


def test_sinks_and_norms_are_trained_but_caches_are_not():
    given = step(*CHUNK, "rotary", "sink") | {"q_weight": floats(16), "k_weight": floats(16)}
    trained = ["sink", "q_weight", "k_weight"]
    assert_trains(attention(given, stored=[*trained, "cos", "sin"], do_rotary=1), trained)
    given = quantized(CHUNK, 8, "PER_CHANNEL") | {"sink": floats(HEADS)}
    settings = {"k_quant_type": "PER_CHANNEL", "v_quant_type": "PER_CHANNEL"}
    stored = ["sink", "k_scale", "v_scale"]
    assert_trains(attention(given, stored=stored, kv_cache_bit_width=8, **settings), ["sink"])


def test_layers_share_their_masks_and_positions():
    model = attention(step(*PROMPT, "rotary"), do_rotary=1, local_window_size=3)
    one = op_counts(optimize(model, "decompose,simplify(skip=fuse)"))
    second = model.graph.node.add()
    second.CopyFrom(model.graph.node[0])
    second.input[0] = "y0"
    second.output[:] = ["z"]
    model.graph.output.append(onnx.ValueInfoProto(name="z", type=model.graph.output[0].type))
    two = op_counts(optimize(model, "decompose,simplify(skip=fuse)"))
    assert two["MatMul"] == 4
    for name in ("Range", "Less", "LessOrEqual", "Greater", "Gather", "ReduceMax", "Expand"):
        assert two[name] == one[name], name


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("num_heads", {"num_heads": 0}),
        ("kv_num_heads", {"kv_num_heads": 3}),
        ("cos_cache", {"do_rotary": 1}),
        ("local_window_size", {"local_window_size": 0}),
        ("causal", {"causal": 0, "local_window_size": 2}),
        ("qk_output", {"outputs": 4}),
        ("attention_bias", {"sliding_window_cache": 1, "local_window_size": 2}),
        ("v_quant_type", {"k_quant_type": "PER_TENSOR"}),
        ("k_scale", {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR"}),
    ],
)
def test_refusals(name, attributes):
    assert_left(attention(step(*CHUNK, "added"), **attributes), name)
