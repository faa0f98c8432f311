"""GatherBlockQuantized against its kernel, alone and with its table tied to MatMulNBits."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.compare import assert_same_outputs
from support.packed_weights import (
    RNG,
    assert_lowers_packed,
    floats,
    random_bytes,
    steps,
    stored_bytes,
)
from support.program import optimize
from support.runtime import run
from support.runtime_operators import assert_differentiates, assert_left, single_node
from support.shapes import declared_types, infer

TABLE = ("data", "scales", "zeros")
INDICES = np.array([[0, 4, -1], [-5, 1000, -1000]])


def lookup(data, scales, zeros=None, indices=INDICES, stored=TABLE, **attributes):
    return single_node(
        "GatherBlockQuantized",
        {"data": data, "indices": indices, "scales": scales, "zeros": zeros},
        stored=stored,
        dims={"indices": ["batch", "sequence"][: np.ndim(indices)]},
        opset=23 if data.dtype == ml_dtypes.float4_e2m1fn else 21,
        **{"block_size": 16} | attributes,
    )


def nibbles(dtype, *shape):
    return (RNG.integers(0, 16, shape) - 8 * (dtype == ml_dtypes.int4)).astype(dtype)


def assert_dequantizes_rows_alone(lowered):
    types = declared_types(infer(lowered))
    for node in lowered.graph.node:
        if node.op_type == "DequantizeLinear":
            assert types[node.output[0]].tensor_type.shape.dim[0].dim_param == "batch"


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_bytes(bits, has_zeros):
    zeros = random_bytes(40, -(-3 * bits // 8)) if has_zeros else None
    model, feeds = lookup(random_bytes(40, 40 * bits // 8), steps(40, 3), zeros, bits=bits)
    lowered = assert_lowers_packed(model, feeds, {"indices": np.zeros((2, 0), np.int64)})
    assert_dequantizes_rows_alone(lowered)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("width", "has_zeros"), [(64, False), (64, True), (48, True), (37, True)])
def test_four_bit_types(dtype, width, has_zeros):
    blocks = -(-width // 16)
    zeros = nibbles(dtype, 40, blocks) if has_zeros else None
    model, feeds = lookup(nibbles(dtype, 40, width), steps(40, blocks), zeros)
    assert_dequantizes_rows_alone(assert_lowers_packed(model, feeds))


@pytest.mark.parametrize(
    ("at", "along"), [(0, 0), (0, 1), (1, 0), (1, 1), (-2, -1), (2, 1), (2, 2)]
)
def test_any_axes(at, along):
    sizes = [18, 20, 34]
    blocks = list(sizes)
    blocks[along] = -(-sizes[along] // 16)
    data, zeros = nibbles(ml_dtypes.int4, *sizes), nibbles(ml_dtypes.int4, *blocks)
    assert_lowers_packed(*lookup(data, steps(*blocks), zeros, gather_axis=at, quantize_axis=along))


@pytest.mark.parametrize("indices", [np.int32(3), np.array([7, -9], np.int32)])
def test_half_floats_and_other_indices(indices):
    scales = steps(8, 2, dtype=np.float16)
    assert_lowers_packed(*lookup(random_bytes(8, 16), scales, indices=np.array(indices)))


def test_one_index_into_rows_of_one_block():
    assert_lowers_packed(*lookup(random_bytes(8, 8), steps(8, 1), indices=np.array(3)))


def test_a_table_that_is_fed():
    assert_lowers_packed(*lookup(random_bytes(8, 16), steps(8, 2), random_bytes(8, 1), stored=()))


@pytest.mark.parametrize(
    ("dtype", "scales", "attributes"),
    [
        (ml_dtypes.float8_e4m3fn, (40, 3), {}),
        (ml_dtypes.float8_e5m2, (1, 1), {"block_size": 0}),
        (ml_dtypes.float8_e4m3fnuz, (3, 1), {"quantize_axis": 0}),
        (ml_dtypes.float8_e5m2fnuz, (40, 3), {"gather_axis": 1}),
        (ml_dtypes.float4_e2m1fn, (40, 3), {}),
    ],
)
def test_small_floats(dtype, scales, attributes):
    assert_lowers_packed(*lookup((floats(40, 36) * 3).astype(dtype), steps(*scales), **attributes))


def tied():
    """As the model builder ties them."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (int64[batch, sequence] ids) => (float[batch, sequence, 512] y)
        <int64[2] rows = {512, 48}> {
            table = Reshape(w, rows)
            found = com.microsoft.GatherBlockQuantized<block_size = 32>(table, ids, scales, zeros)
            h = Mul(found, gain)
            y = com.microsoft.MatMulNBits<K = 96, N = 512, block_size = 32>(h, w, scales, zeros)
        }""")
    weights = {
        "w": random_bytes(512, 3, 16),
        "scales": steps(512, 3),
        "zeros": random_bytes(512, 2),
        "gain": floats(96),
    }
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model, {"ids": np.array([[3, 511, 0], [7, 7, 100]])}


def test_a_tied_table_lowers():
    model, feeds = tied()
    assert_lowers_packed(model, feeds)
    assert_differentiates(model, feeds, ["gain"])


@pytest.mark.parametrize(
    "pipeline",
    [
        "decompose,simplify",
        "decompose(keep=MatMulNBits),simplify",
        "decompose(ops=MatMulNBits),simplify",
        "joint,simplify",
        "decompose,joint,simplify",
        "joint,decompose,simplify",
    ],
)
def test_a_tied_table_is_stored_once(pipeline):
    model, feeds = tied()
    result = optimize(model, pipeline)
    assert stored_bytes(result) <= stored_bytes(model) * 1.1
    if "joint" in pipeline:
        assert [port.name for port in result.graph.output] == ["y", "gain.grad"]
    else:
        assert_same_outputs(run(result, feeds), run(model, feeds))


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"bits": 3}, "bits"),
        ({"block_size": 0}, "block_size"),
        ({"gather_axis": 2}, "gather_axis"),
        ({"quantize_axis": 0}, "quantize_axis"),
        ({"quantize_axis": -(2**63)}, "quantize_axis"),
        ({"block_size": 2**63 - 1}, "block_size"),
        ({"block_size": 32}, "scales"),
        ({"zeros": random_bytes(8, 2)}, "zero_points"),
    ],
)
def test_refusals(settings, name):
    model, _ = lookup(random_bytes(8, 16), steps(8, 2), **settings)
    assert_left(model, name)
