"""onnxruntime's Attention, MultiHeadAttention and their kin.

Where the CPU has no kernel for a form, the same computation in a form that it has is the oracle.
"""

import copy

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from support.compare import assert_close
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
    numbered,
    on_kernel,
)
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers

HEADS, SIZE, WIDTH = 2, 8, 16
MASKS = {
    "none": lambda batch, count, total: None,
    "lengths": lambda batch, count, total: RNG.integers(1, total + 1, batch),
    "ends_and_starts": lambda batch, count, total: [total] * batch + [total // 2] * batch,
    "with_offsets": lambda batch, count, total: RNG.integers(1, total + 1, 3 * batch + 2),
    "keys": lambda batch, count, total: RNG.integers(-1, 3, (batch, total)),
    "pairs": lambda batch, count, total: RNG.integers(0, 2, (batch, count, total)),
    "one_column": lambda batch, count, total: [[0]] * batch,
}
# The batch, the queries, the new keys and the past.
SIZES = [(2, 3, 3, 0), (3, 1, 1, 4), (1, 2, 2, 3), (2, 2, 4, 1), (1, 1, 3, 0), (1, 4, 2, 0)]


def masked(kind, *sizes):
    mask = MASKS[kind](*sizes)
    return {} if mask is None else {"mask": ints(mask)}


def separate(batch, count, new, past=None, value_size=SIZE):
    given = {
        "q": floats(batch, count, WIDTH),
        "k": floats(batch, new, WIDTH),
        "v": floats(batch, new, HEADS * value_size),
        "bias": floats(2 * WIDTH + HEADS * value_size),
    }
    if past is not None:
        given["past_key"] = floats(batch, HEADS, past, SIZE)
        given["past_value"] = floats(batch, HEADS, past, value_size)
    return given


def multi_head(given, **settings):
    return node_model("MultiHeadAttention", given, num_heads=HEADS, **settings)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", ["none", "lengths", "with_offsets", "keys", "pairs"])
def test_multi_head_masks(mask, causal):
    runs = [
        separate(batch, count, new, past)
        | masked(mask, batch, count, past + new)
        | {"added": floats(batch, 1, count, past + new)}
        for batch, count, new, past in SIZES
    ]
    settings = {"unidirectional": causal, "mask_filter_value": -3.0, "scale": 0.3 * causal}
    lowered = assert_lowers(multi_head(runs[0], outputs=4, **settings), *runs)
    assert lowered.opset_import[0].version == 14


@pytest.mark.parametrize("opset", [11, 13, 17, 24])
def test_multi_head_without_a_past(opset):
    sizes = [(2, 3, 4), (1, 1, 1), (2, 0, 3), (2, 3, 0)]
    runs = [separate(*three, value_size=4) for three in sizes]
    assert_lowers(multi_head(runs[0], opset=opset), *runs)


@pytest.mark.parametrize("causal", [0, 1])
def test_a_query_that_the_lowest_float_blinds_averages_the_keys(causal):
    given = separate(2, 3, 3) | {"mask": ints([[0, 0, 1], [0, 0, 0]])}
    assert_lowers(multi_head(given, mask_filter_value=LOWEST, unidirectional=causal), given)


def test_multi_head_in_float16():
    given = halved(separate(2, 3, 3, 2) | {"mask": ints([[1, 1, 0, 1, 0], [1, 0, 1, 1, 1]])})
    assert_lowers(multi_head(given, outputs=3, unidirectional=1, mask_filter_value=LOWEST), given)


def test_keys_that_are_split_into_heads_get_no_bias():
    given = separate(2, 3, 4) | {name: floats(2, HEADS, 4, SIZE) for name in "kv"}
    assert_lowers(multi_head(given, outputs=3), given)


@pytest.mark.parametrize("names", ["qkv", "kv"])
def test_packed_inputs(names):
    given = separate(2, 3, 3)
    expected = numbered(on_kernel("MultiHeadAttention", given, num_heads=HEADS))
    parts = [given.pop(name).reshape(2, 3, HEADS, SIZE) for name in names]
    given[names[0]] = np.stack(parts, 3)
    assert_lowers(multi_head(given), given, oracle=lambda _: expected)


def in_buffer(count, held, beams=0):
    given = separate(4, count, count, 6) | {"held": ints([held])}
    given["mask"] = ints(RNG.integers(0, 2, (4, held + count)))
    given["added"] = floats(4, HEADS, count, held + count)
    return given | (
        {"beams": ints(RNG.integers(0, beams, (4 // beams, beams, 6)))} if beams else {}
    )


@pytest.mark.parametrize("beams", [0, 2])
def test_a_shared_buffer(beams):
    runs = [in_buffer(count, held, beams) for count, held in [(1, 3), (3, 0), (2, 2), (1, 0)]]
    assert_lowers(multi_head(runs[0], outputs=4, mask_filter_value=-3.0), *runs)


def decoder(given, **settings):
    settings = {"past_present_share_buffer": 1, "mask_filter_value": -3.0} | settings
    return node_model("DecoderMaskedMultiHeadAttention", given, num_heads=HEADS, **settings)


@pytest.mark.parametrize("beams", [0, 2])
def test_decoder_with_a_buffer(beams):
    width = {"beam_width": ints([beams])} if beams else {}
    runs = [in_buffer(1, held, beams) | width for held in (0, 3, 5)]
    assert_lowers(decoder(runs[0], outputs=4, output_qk=1), *runs)


def test_decoder_across():
    given = separate(2, 1, 4) | {name: floats(2, HEADS, 4, SIZE) for name in "kv"}
    given["mask"] = ints([[1, 1, 0, 0], [1, 0, 1, 1]])
    assert_lowers(decoder(given, past_present_share_buffer=0), given)


def test_decoder_with_packed_inputs():
    given = in_buffer(1, 3)
    settings = {"outputs": 3, "num_heads": HEADS, "mask_filter_value": -3.0}
    expected = numbered(on_kernel("MultiHeadAttention", given, **settings))
    given["q"] = np.concatenate([given["q"], given.pop("k"), given.pop("v")], 2)
    assert_lowers(decoder(given, outputs=3), given, oracle=lambda _: expected)


def projecting(batch, count, past=None, width=3 * WIDTH):
    given = {"x": floats(batch, count, 6), "weights": floats(6, width) / 2, "bias": floats(width)}
    return given | ({} if past is None else {"past": floats(2, batch, HEADS, past, SIZE)})


def attention(given, **settings):
    return node_model("Attention", given, **{"num_heads": HEADS} | settings)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(mask, causal):
    runs = [
        projecting(batch, count, past) | masked(mask, batch, count, past + count)
        for batch, count, _, past in SIZES
    ]
    assert_lowers(
        attention(runs[0], outputs=2, unidirectional=causal, mask_filter_value=-3.0), *runs
    )


@pytest.mark.parametrize("opset", [11, 12, 14])
def test_attention_as_the_optimiser_writes_it(opset):
    given = projecting(2, 3, width=40) | {"added": floats(2, HEADS, 3, 3), "mask": ints([3, 1])}
    model = attention(given, qkv_hidden_sizes=[16, 16, 8], scale=0.2, opset=opset)
    assert assert_lowers(model, given).opset_import[0].version <= max(opset, 12)
    del given["bias"]
    assert_lowers(attention(given, qkv_hidden_sizes=[16, 16, 8], opset=opset, dynamic=False), given)


def test_a_square_mask_for_the_longest_sequence():
    given, square = projecting(2, 2, 3), ints(RNG.integers(0, 2, (2, 1, 7, 7)))
    settings = {"outputs": 2, "num_heads": HEADS, "mask_filter_value": -3.0}
    expected = numbered(on_kernel("Attention", given | {"mask": square[:, 0, 3:5, :5]}, **settings))
    given["mask"] = square
    assert_lowers(attention(given, **settings), given, oracle=lambda _: expected)


def as_multi_head(given, turned):
    """The inputs of MultiHeadAttention, after the projection and GPT-NeoX's rotation."""
    batch, count, _ = given["x"].shape
    first = given["held"][0] if "held" in given else given["past"].shape[3]
    angles = np.outer(first + np.arange(count), 1e4 ** -(np.arange(0, turned, 2) / max(turned, 1)))
    heads = (given["x"] @ given["weights"] + given["bias"]).reshape(batch, count, 3, HEADS, SIZE)
    halves = np.split(heads[:, :, :2, :, :turned], 2, -1)
    rotated = (halves[0] + 1j * halves[1]) * np.exp(1j * angles)[:, None, None]
    heads[:, :, :2, :, :turned] = np.concatenate([rotated.real, rotated.imag], -1)
    inputs = {name: heads[:, :, i].reshape(batch, count, WIDTH) for i, name in enumerate("qkv")}
    inputs |= {"past_key": given["past"][0], "past_value": given["past"][1]}
    return inputs | {name: given[name] for name in ("held", "mask", "beams") if name in given}


@pytest.mark.parametrize(("turned", "shares"), [(SIZE, 0), (4, 1), (0, 1)])
def test_rotation_and_a_shared_buffer_inside_attention(turned, shares):
    given = projecting(2, 2, 6) | ({"held": ints([3])} if shares else {})
    settings = {"num_heads": HEADS, "unidirectional": 1}
    y, *present = on_kernel(
        "MultiHeadAttention", as_multi_head(given, turned), outputs=3, **settings
    )
    settings |= {"do_rotary": int(turned > 0), "rotary_embedding_dim": turned % SIZE}
    model = attention(given, outputs=2, past_present_share_buffer=shares, **settings)
    assert_lowers(model, given, oracle=lambda _: numbered([y, np.stack(present)]))


@pytest.mark.parametrize("rotary", [0, 1])
def test_decoder_with_its_own_projection(rotary):
    def by_pieces(keys):
        return keys.reshape(4, HEADS, 6, SIZE // 4, 4).swapaxes(2, 3).reshape(keys.shape)

    given = projecting(4, 1, 6) | {"held": ints([3]), "beams": ints(RNG.integers(0, 2, (2, 2, 6)))}
    given["mask"] = ints([[1, 0, 1, 1]] * 4)
    inputs = as_multi_head(given, SIZE * rotary)
    y, keys, values = on_kernel("MultiHeadAttention", inputs, outputs=3, num_heads=HEADS)
    given["past"][0] = by_pieces(given["past"][0])
    settings = {"num_heads": HEADS, "past_present_share_buffer": 1, "do_rotary": rotary}
    model = node_model("DecoderMaskedSelfAttention", given, outputs=2, **settings)
    assert_lowers(model, given, oracle=lambda _: numbered([y, np.stack([by_pieces(keys), values])]))


def quantized(columns, dtype):
    middle = 0 if dtype == np.int8 else 128
    return projecting(2, 3, 2) | {
        "x": RNG.integers(0, 256, (2, 3, 6)).astype(np.uint8),
        "weights": (RNG.integers(-60, 60, (6, 3 * WIDTH)) + middle).astype(dtype),
        "x_scale": np.array(0.01, np.float32),
        "weight_scale": RNG.uniform(0.01, 0.02, columns).astype(np.float32),
        "mask": ints([5, 3]),
        "x_zero": np.array(120, np.uint8),
        "weight_zero": np.array(RNG.integers(-3, 3, columns) + middle, dtype),
    }


@pytest.mark.parametrize(("columns", "dtype"), [((), np.int8), ((3 * WIDTH,), np.uint8)])
def test_quantised_attention(columns, dtype):
    given = quantized(columns, dtype)
    model = node_model("QAttention", given, outputs=2, num_heads=HEADS, unidirectional=1, opset=12)
    assert op_counts(assert_lowers(model, given))["MatMulInteger"] == 1
    stored = ["weights", "bias", "x_scale", "weight_scale", "x_zero", "weight_zero"]
    model = node_model("QAttention", given, outputs=2, num_heads=HEADS, stored=stored)
    assert_trains(model, ["bias"])


@pytest.mark.parametrize("before", ["", "decompose,"])
def test_the_gradient_after_the_quantiser_is_near_that_in_float(before, tmp_path):
    given = projecting(2, 3) | {"mask": ints([3, 2])}
    model = attention(given, stored=["weights", "bias"])
    # The full range of the weights saturates the runtime's products on some processors.
    settings = {"per_channel": True, "reduce_range": True}
    quantize_dynamic(copy.deepcopy(model), tmp_path / "int8.onnx", **settings)
    rounded = onnx.load(tmp_path / "int8.onnx")
    assert op_counts(rounded)["QAttention"] == 1
    feeds = {"x": given["x"], "mask": given["mask"], "y0.grad": floats(2, 3, WIDTH)}
    actual, exact = (
        runner(optimize(form, f"{before}joint(wrt=x,wrt=bias)"))(feeds) for form in (rounded, model)
    )
    for name in ("x.grad", "bias.grad"):
        assert np.linalg.norm(actual[name] - exact[name]) < 0.05 * np.linalg.norm(exact[name])


def test_gradients():
    given = projecting(2, 3, 2) | {"mask": ints([5, 2]), "added": floats(2, 1, 3, 5)}
    model = attention(given, outputs=2, unidirectional=1, do_rotary=1)
    assert_differentiates(
        model, given, ["x", "weights", "bias", "past", "added"], ["y0", "y1"], elements=6
    )
    given = in_buffer(1, 3, beams=2)
    model = multi_head(given, outputs=4, mask_filter_value=-3.0, opset=23)
    assert_differentiates(
        model, given, ["q", "k", "v", "bias", "past_key"], ["y0", "y1", "y3"], elements=6
    )


def test_projections_are_trained():
    stored = ["weights", "bias"]
    assert_trains(attention(projecting(2, 3), stored=stored, do_rotary=1), stored)
    assert_trains(multi_head(separate(2, 3, 3), stored=["bias"]), ["bias"])


def test_the_standard_operator_can_be_kept():
    given = separate(2, 3, 4) | {"mask": ints([4, 2])}
    fused = optimize(multi_head(given), "decompose(keep=Attention)")
    assert op_counts(fused)["Attention"] == 1
    (expected,) = on_kernel("MultiHeadAttention", given, num_heads=HEADS)
    assert_close(runner(fused)(given)["y0"], expected)


def test_refusals():
    given = projecting(2, 3, 2)
    assert_left(attention(given, num_heads=-1), "num_heads")
    assert_left(attention(given, qkv_hidden_sizes=[24, 12, 12]), "qkv_hidden_sizes")
    assert_left(attention(given, past_present_share_buffer=1), "past_sequence_length")
    assert_left(attention(given, do_rotary=1, rotary_embedding_dim=3), "rotary_embedding_dim")
    assert_left(multi_head({"q": floats(2, 3, WIDTH)}), "key or value")
    assert_left(decoder(in_buffer(1, 3), past_present_share_buffer=0), "past_present_share_buffer")
    rotating = node_model("QAttention", quantized((), np.int8), num_heads=HEADS, do_rotary=1)
    assert_left(rotating, "do_rotary")
