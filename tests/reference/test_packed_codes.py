"""Pack, Unpack and DequantizePacked."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from support import op_counts, optimize, refusal, run
from support.new_opsets import assert_runs_lowered, folded, new_node
from support.program import warnings_of
from support.runtime import reference_runner

RNG = np.random.default_rng(0)
LAYOUTS = [{"bits": bits} for bits in (1, 3, 4, 8)] + [
    {"radix": radix, "group_size": size}
    for radix, size in [(3, 5), (3, 39), (5, 1), (7, 4), (256, 7), (2, 62)]
]


def codes(layout, shape):
    radix = layout.get("radix") or 2 ** layout["bits"]
    return RNG.integers(0, radix, shape).astype(np.uint8)


@pytest.mark.parametrize(("word", "axis"), [(TensorProto.UINT8, -1), (TensorProto.UINT32, 1)])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_codes_are_packed_and_unpacked(layout, word, axis):
    runs = [
        {"x": codes(layout, shape)}
        for shape in [(2, 83, 5) if axis == 1 else (2, 3, 67), (1, 1, 1), (2, 0, 0), (0, 5, 5)]
    ]
    dims = {"x": list("ABC")}
    pack, _ = new_node("Pack", runs[0], dims=dims, axis=axis, output_type=word, **layout)
    assert_runs_lowered(pack, *runs)
    packed = [
        {"x": reference_runner(pack)(feeds)["y0"], "count": np.array(feeds["x"].shape[axis])}
        for feeds in runs
    ]
    unpack, _ = new_node("Unpack", packed[0], dims=dims, axis=axis, **layout)
    assert_runs_lowered(unpack, *packed)

    few = codes(layout, (1, 5, 2) if word == TensorProto.UINT32 else (1, 1, 3))
    words, expected = folded("Pack", {"x": few}, axis=axis, output_type=word, **layout)
    np.testing.assert_array_equal(words, expected, strict=True)
    count = np.array(few.shape[axis])
    again, _ = folded("Unpack", {"x": words, "count": count}, axis=axis, **layout)
    np.testing.assert_array_equal(again, few, strict=True)


@pytest.mark.parametrize("word", [np.uint8, np.uint32])
def test_packed_weights_stay_packed(word):
    words = RNG.integers(0, 255, (16, 24)).astype(word)
    inputs = {"x": words, "count": np.array(24 * 2 * words.itemsize)}
    model, _ = new_node("Unpack", inputs, stored=list(inputs), bits=4)
    assert op_counts(optimize(model, "simplify")) == {"Unpack": 1}
    lowered = optimize(model, "convert-opset(to=13),simplify")
    assert model.graph.initializer[0] in lowered.graph.initializer
    np.testing.assert_array_equal(run(lowered, {})["y0"], reference_runner(model)({})["y0"])


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_blocks_are_decoded_to_the_bit_and_stay_stored(name):
    """Random bytes also give scales that are subnormal, infinite or NaN."""
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = RNG.integers(0, 256, (24, size)).astype(np.uint8)
    for row, pair in enumerate([(0, 0), (255, 255), (0, 124), (0, 252), (1, 128), (127, 127)]):
        blocks[row] = np.resize(pair, size)
    attributes = {"format": name, "shape": [3, 4, 2 * elements]}
    model, feeds = new_node("DequantizePacked", {"x": blocks.ravel()}, **attributes)
    assert_runs_lowered(model, feeds, rtol=0, atol=0)
    stored, _ = new_node("DequantizePacked", feeds, stored=["x"], **attributes)
    lowered = optimize(stored, "simplify,convert-opset(to=17),simplify")
    assert blocks.tobytes() in [tensor.raw_data for tensor in lowered.graph.initializer]


QUANTIZED_LAYER = """
<ir_version: 14, opset_import: ["" : 29]>
g (float[N,1] x) => (float[N,32] y)
<uint8[18] q = {0, 60, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}> {
  w = DequantizePacked <format = "gguf:iq4_nl", shape = [1, 32]> (q)
  y = MatMul (x, w)
}"""


@pytest.mark.parametrize("before", ["none", "decompose(ops=DequantizePacked),simplify"])
def test_gradients_pass_a_quantised_weight_and_do_not_train_it(before):
    joint = optimize(QUANTIZED_LAYER, f"{before},joint(wrt=x)")
    assert [port.name for port in joint.graph.output] == ["y", "x.grad"]
    assert "no " in refusal(QUANTIZED_LAYER, f"{before},joint")


@pytest.mark.parametrize("before", ["none", "decompose"])
def test_a_gradient_through_packed_bits_is_refused(before):
    model = """<ir_version: 14, opset_import: ["" : 29]>
    g (float[4] x) => (float[4] y) <float s = {0.5}, int64 n = {4}> {
      q = QuantizeLinear (x, s) p = Pack <bits = 4> (q) u = Unpack <bits = 4> (p, n)
      y = DequantizeLinear (u, s) }"""
    assert "packed bits" in refusal(model, f"{before},joint(wrt=x)")


@pytest.mark.parametrize("count", [-1, 9, 2**63 - 1])
def test_a_count_that_does_not_fit_is_left(count):
    inputs = {"x": np.zeros(3, np.uint8), "count": np.array(count)}
    model, _ = new_node("Unpack", inputs, stored=list(inputs), bits=3)
    assert "decompose leaves" in warnings_of(model, "fold,decompose")


BYTES = np.zeros(18, np.uint8)


@pytest.mark.parametrize(
    ("op_type", "attributes", "words"),
    [
        ("Pack", {}, "either bits"),
        ("Pack", {"bits": 2, "radix": 3, "group_size": 2}, "either bits"),
        ("Pack", {"bits": 9}, "bits is not"),
        ("Pack", {"bits": -(2**63)}, "bits is not"),
        ("Pack", {"radix": 1, "group_size": 2**62}, "radix"),
        ("Pack", {"radix": 2, "group_size": 2**62}, "int64"),
        ("Pack", {"radix": 2, "group_size": 0}, "group_size"),
        ("Pack", {"bits": 2, "axis": -(2**63)}, "axis"),
        ("Pack", {"bits": 2, "output_type": 1}, "output_type"),
        ("DequantizePacked", {"format": "gguf:q9", "shape": [32]}, "format"),
        ("DequantizePacked", {"format": "gguf:q4_0", "shape": [33]}, "shape"),
        ("DequantizePacked", {"format": "gguf:q4_0", "shape": [-1, 32]}, "shape"),
        ("DequantizePacked", {"format": "gguf:q4_0", "shape": [2, 32]}, "bytes"),
        ("DequantizePacked", {"format": "gguf:q4_0", "shape": [2**62, 2**62]}, "leaves"),
    ],
)
def test_invalid_attributes_are_named(op_type, attributes, words):
    model, _ = new_node("Identity", {"x": BYTES}, stored=["x"])
    model.graph.node[0].CopyFrom(helper.make_node(op_type, ["x"], ["y0"], **attributes))
    model.graph.output[0].ClearField("type")
    assert words in warnings_of(model, f"fold,decompose(ops={op_type})")
