"""MatMulNBits, against its kernel."""

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto, helper, numpy_helper

from support.compare import assert_same_outputs
from support.models import op_counts
from support.packed_weights import (
    RNG,
    assert_lowers_packed,
    floats,
    interleaved,
    random_bytes,
    steps,
    unpacked,
)
from support.program import onnxopt, optimize
from support.runtime import run, runner
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node

WEIGHTS = ("w", "scales", "zeros", "g_idx", "bias")


def product(
    k=64,
    n=24,
    bits=4,
    block=16,
    zeros=None,
    *,
    flat=False,
    dtype=np.float32,
    stored=WEIGHTS,
    given=None,
    dims=None,
    **attributes,
):
    blocks = -(-k // block)
    inputs = {
        "x": floats(2, 3, k, dtype=dtype),
        "w": random_bytes(n, blocks, block * bits // 8),
        "scales": steps(n, blocks, dtype=dtype, size=1 / 2**bits),
        "zeros": {
            None: None,
            "packed": random_bytes(n, -(-blocks * bits // 8)),
            "float": steps(n, blocks, dtype=dtype, size=2**bits),
        }[zeros],
        "g_idx": None,
        "bias": None,
    }
    for name in ("scales", "zeros") if flat else ():
        inputs[name] = None if inputs[name] is None else inputs[name].ravel()
    return single_node(
        "MatMulNBits",
        inputs | (given or {}),
        stored=stored,
        dims={"x": ["batch", "sequence", k]} if dims is None else dims,
        **{"K": k, "N": n, "bits": bits, "block_size": block} | attributes,
    )


def tensor_named(model, name):
    return next(tensor for tensor in model.graph.initializer if tensor.name == name)


@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize(("bits", "opset"), [(2, 25), (4, 21), (8, 21)])
def test_the_same_bytes_go_behind_dequantize_linear(bits, opset, zeros):
    model, feeds = product(bits=bits, zeros=zeros)
    lowered = assert_lowers_packed(model, feeds, {"x": floats(1, 1, 64)}, {"x": floats(0, 3, 64)})
    assert op_counts(lowered) == {"DequantizeLinear": 1, "Transpose": 1, "MatMul": 1}
    assert lowered.opset_import[0].version == opset
    weights = tensor_named(lowered, "w")
    assert weights.data_type == getattr(TensorProto, f"UINT{bits}")
    assert weights.raw_data == tensor_named(model, "w").raw_data


@pytest.mark.parametrize("stored", [WEIGHTS, ()], ids=["stored", "fed"])
@pytest.mark.parametrize(
    ("k", "bits", "zeros"),
    [
        (48, 4, "packed"),
        (40, 4, None),
        (37, 4, "packed"),
        (5, 4, None),
        (71, 2, "packed"),
        (37, 8, "packed"),
        (37, 4, "float"),
    ],
)
def test_rows_that_end_in_padding(k, bits, zeros, stored):
    assert_lowers_packed(*product(k, 7, bits, zeros=zeros, flat=k % 2, stored=stored))


def test_padding_is_dropped_from_a_weight_that_is_saved_in_pieces():
    model, _ = product(1025, 4099, block=32)
    levels = unpacked(numpy_helper.to_array(tensor_named(model, "w")).reshape(4099, -1), 4)
    saved = numpy_helper.to_array(tensor_named(optimize(model, "decompose"), "w"))
    assert np.array_equal(saved.astype(np.uint8), levels[:, :1025])


@pytest.mark.parametrize("zeros", [None, "float"])
@pytest.mark.parametrize("stored", [WEIGHTS, ()], ids=["stored", "fed"])
def test_columns_in_any_group(zeros, stored):
    groups = RNG.integers(0, 3, 48, np.int32)
    assert_lowers_packed(*product(48, 64, zeros=zeros, given={"g_idx": groups}, stored=stored))


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_groups_with_packed_zero_points(bits):
    """Given g_idx, the CPU's kernel ignores those, and reads only levels of four bits."""
    groups = RNG.integers(0, 3, 48, np.int32)
    model, feeds = product(40, 64, bits, zeros="packed", given={"g_idx": groups})
    w, scales, zeros = (numpy_helper.to_array(tensor_named(model, name)) for name in WEIGHTS[:3])
    levels = unpacked(w, bits).reshape(64, 48)
    weights = (levels - unpacked(zeros, bits)[:, groups]) * scales[:, groups]
    assert_lowers_packed(model, feeds, oracle=lambda v: {"y0": v["x"] @ weights[:, :40].T})


@pytest.mark.parametrize("zeros", [None, "packed", "float"])
def test_half_floats(zeros):
    bias = floats(24, dtype=np.float16)
    model, feeds = product(zeros=zeros, dtype=np.float16, given={"bias": bias})
    assert_lowers_packed(model, feeds)


def test_a_vector_and_an_unknown_rank():
    model, feeds = product(given={"x": floats(64)}, dims={})
    assert_lowers_packed(model, feeds)
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.ClearField("shape")
    feeds = {"x": floats(2, 64)}
    assert_same_outputs(run(optimize(model, "decompose", check=False), feeds), run(model, feeds))


def test_activations_are_not_rounded_whatever_the_accuracy_level():
    exact, feeds = product()
    model = onnx.ModelProto.FromString(exact.SerializeToString())
    model.graph.node[0].attribute.append(helper.make_attribute("accuracy_level", 4))
    assert_lowers_packed(model, feeds, oracle=lambda values: run(exact, values))


@pytest.mark.parametrize("bias", [None, floats(24)], ids=["plain", "bias"])
def test_an_empty_weight_is_an_omitted_projection(bias):
    given = {"w": random_bytes(0, 4, 8), "scales": steps(0), "bias": bias}
    assert_lowers_packed(*product(given=given))


@pytest.mark.parametrize(
    "settings",
    [{"zeros": "packed"}, {"zeros": "float"}, {"given": {"g_idx": np.arange(64, dtype="i") % 4}}],
    ids=["packed", "float", "groups"],
)
def test_only_the_bias_is_trained(settings):
    given = settings.get("given", {}) | {"bias": floats(24)}
    model, feeds = product(**settings | {"given": given})
    assert_differentiates(model, feeds, ["x", "bias"])
    for pipeline in ("joint", "decompose,joint", "decompose,simplify,joint,simplify"):
        joint = optimize(model, pipeline)
        assert [port.name for port in joint.graph.output] == ["y0", "bias.grad"], pipeline
        assert tensor_named(joint, "w").raw_data == tensor_named(model, "w").raw_data


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"weight_prepacked": 3}, "weight_prepacked"),
        ({"weight_prepacked": 1, "k": 96}, "weight_prepacked"),
        ({"weight_prepacked": 2, "zeros": "float"}, "weight_prepacked"),
        ({"given": {"bias": floats(24, dtype=np.float16)}}, "bias is float16"),
        ({"bits": 3}, "bits"),
        ({"block_size": 0}, "block_size"),
        ({"block_size": 2**62}, "block_size"),
        ({"N": -1}, "N"),
        ({"N": 2**62}, "N"),
        ({"block_size": 128}, "size of B"),
        ({"K": 48}, "K"),
        ({"given": {"scales": steps(24, 3)}}, "scales"),
        ({"given": {"zeros": random_bytes(24, 4)}}, "zero_points"),
        ({"given": {"g_idx": np.zeros(3, "i")}}, "g_idx"),
        ({"given": {"bias": floats(3)}}, "bias"),
        ({"stored": (), "dims": {"w": ["rows", 4, 8]}}, "shape of B"),
    ],
)
def test_refusals(settings, name):
    assert_left(product(**settings)[0], name)


@pytest.mark.usefixtures("check_environment")
@pytest.mark.parametrize(("bits", "layout"), [(2, 1), (4, 1), (8, 1), (4, 2), (8, 2)])
@pytest.mark.parametrize("zeros", [None, "packed"])
def test_weights_that_are_interleaved_for_cuda(bits, layout, zeros):
    model, feeds = product(128, bits=bits, block=64, zeros=zeros, weight_prepacked=0)
    in_rows, w = runner(model), tensor_named(model, "w")
    w.raw_data = interleaved(numpy_helper.to_array(w).reshape(24, -1), bits, layout == 1).tobytes()
    next(a for a in model.graph.node[0].attribute if a.name == "weight_prepacked").i = layout
    assert_lowers_packed(model, feeds, oracle=in_rows, atol=1e-4)
    optimize(model, "decompose", "--check", check=False)


def parsed(text, **weights):
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


LAYER = "com.microsoft.MatMulNBits<K = 64, N = 64, block_size = 32>"


@pytest.mark.parametrize(
    "body",
    [
        f"h = {LAYER}(x, w, scales)  y = {LAYER}(h, w, scales)",
        f"same = Identity(w)  h = {LAYER}(x, same, scales)  y = {LAYER}(h, w, scales)",
        f"""y = If<then_branch = t () => (float[2, 64] a) {{ a = {LAYER}(x, w, scales) }},
                   else_branch = e () => (float[2, 64] b) {{ b = Neg(x) }}>(flag)""",
    ],
    ids=["twice", "alias", "branch"],
)
def test_a_weight_is_stored_once_whoever_reads_it(body):
    model = parsed(
        f"""<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>
            g (float[2, 64] x, bool flag) => (float[2, 64] y) {{ {body} }}""",
        w=random_bytes(64, 2, 16),
        scales=steps(64, 2, size=0.05),
    )
    assert_lowers_packed(model, {"x": floats(2, 64), "flag": np.array(True)})
    payload = tensor_named(model, "w").raw_data
    for pipeline in ("decompose", "decompose,simplify", "joint(wrt=x),simplify"):
        assert optimize(model, pipeline).SerializeToString().count(payload) == 1, pipeline


def test_a_weight_with_a_default_can_still_be_fed():
    model, feeds = product()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.UINT8, [24, 4, 8]))
    assert_lowers(model, feeds, feeds | {"w": random_bytes(24, 4, 8)})


def test_weights_in_another_file_are_copied_there(tmp_path):
    model, feeds = product(72, 256, zeros="packed")
    expected = run(model, feeds)
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, size_threshold=64)
    onnxopt("-p", "decompose", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 2000
    assert_same_outputs(run(onnx.load(tmp_path / "out.onnx"), feeds), expected)


@pytest.mark.parametrize("stored", [WEIGHTS, ("scales",)], ids=["stored", "fed"])
def test_the_backward_half_dequantises_again(stored):
    model, _ = product(stored=stored)
    forward = optimize(model, "joint(wrt=x),simplify,partition(part=forward)")
    assert [port.name for port in forward.graph.output] == ["y0"]
    backward = optimize(model, "joint(wrt=x),simplify,partition(part=backward)")
    assert op_counts(backward)["DequantizeLinear"] == 1


def test_bfloat16():
    """No kernel takes it, so the same numbers in float are the oracle."""
    given = {"x": floats(2, 3, 64), "w": random_bytes(24, 4, 8), "scales": steps(24, 4)}
    short = {k: v.astype(bfloat16) if k != "w" else v for k, v in given.items()}
    wide = {k: v.astype("f") if k != "w" else v for k, v in short.items()}
    model, feeds = product(given=short)
    actual = run(optimize(model, "decompose"), feeds, fallback=True)
    assert_same_outputs(actual, {"y0": run(*product(given=wide))["y0"].astype(bfloat16)})
