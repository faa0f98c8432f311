"""onnxruntime's normalisations, against its kernels, or numpy where the CPU has none."""

import numpy as np
import pytest

from support import op_counts, optimize, signature
from support.layer_operands import given, in_numpy, operands
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers, single_node

SKIP_NORMS = ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"]


def simplified_norm(inputs, **settings):
    return single_node("SimplifiedLayerNormalization", inputs, domain="", **settings)


@pytest.mark.parametrize("opset", [11, 23])
@pytest.mark.parametrize("axis, scale", [(-1, (4,)), (1, (3, 4)), (-2, (4,)), (2, (3, 1))])
def test_simplified_norm(axis, scale, opset):
    inputs, dims = operands(x=(2, 3, 4), scale=scale), {"x": ["B", 3, 4]}
    model, feeds = simplified_norm(
        inputs, outputs=2, dims=dims, opset=opset, axis=axis, epsilon=0.1
    )
    lowered = assert_lowers(model, feeds, feeds | {"x": feeds["x"][:0]})
    assert lowered.opset_import[0].version == opset
    assert_differentiates(model, feeds, feeds, elements=6)


@pytest.mark.parametrize("x_type, scale_type", ["ee", "ef", "fe", "dd"])
def test_simplified_norm_gives_the_type_of_its_scale(x_type, scale_type):
    """The squares would overflow in float16."""
    x, scale = operands(x=(2, 4), scale=(4,)).values()
    inputs = {"x": (x * 1000).astype(x_type), "scale": scale.astype(scale_type)}
    model, feeds = simplified_norm(inputs, outputs=2)
    assert_lowers(model, feeds, rtol=1e-6 if x_type == "d" else None)
    assert op_counts(optimize(model, "decompose(keep=RMSNormalization)"))["RMSNormalization"] == 1


@pytest.mark.parametrize("stash_type", [0, 10, 11, 16])
def test_stash_type_does_not_change_the_result(stash_type):
    assert_lowers(*simplified_norm(operands(x=(2, 4), scale=(4,)), stash_type=stash_type))


def skip_operands(op_type, x, skip, has_beta=True, has_bias=True, dtype=np.float32):
    beta = {} if "Simplified" in op_type else {"beta": (4,) if has_beta else None}
    return operands(dtype, x=x, skip=skip, gamma=(4,), **beta, bias=(4,) if has_bias else None)


@pytest.mark.parametrize("op_type", SKIP_NORMS)
@pytest.mark.parametrize(
    "x, skip, has_beta, has_bias, opset",
    [
        ((2, 3, 4), (2, 3, 4), True, True, 11),
        ((2, 3, 4), (1, 3, 4), False, True, 17),
        ((2, 3, 4), (3, 4), True, False, 23),
        ((3, 4), (3, 4), False, False, 14),
    ],
)
def test_skip_norm(op_type, x, skip, has_beta, has_bias, opset):
    dims = {"x": ["B", "S", 4][-len(x) :], "skip": ["K", "S", 4][-len(skip) :]}
    inputs = skip_operands(op_type, x, skip, has_beta, has_bias)
    model, feeds = single_node(op_type, inputs, outputs=4, dims=dims, opset=opset, epsilon=0.01)
    shorter = [feeds | {name: feeds[name][..., :n, :] for name in dims} for n in (1, 0)]
    assert assert_lowers(model, feeds, *shorter).opset_import[0].version == opset
    assert_differentiates(model, feeds, feeds, elements=6)


@pytest.mark.parametrize("op_type", SKIP_NORMS)
def test_skip_norm_adds_float16_in_float(op_type):
    inputs = skip_operands(op_type, (1, 2, 4), (1, 2, 4), dtype=np.float16)
    model, feeds = single_node(op_type, inputs, outputs=4)
    large = np.float16([[[60000, 50000, -40000, 1], [1, 2, 3, 4]]])
    assert_lowers(model, feeds, feeds | {"x": large, "skip": large})


@pytest.mark.parametrize(
    "op_type, standard",
    [(SKIP_NORMS[0], "LayerNormalization"), (SKIP_NORMS[1], "RMSNormalization")],
)
def test_skip_norm_becomes_the_standard_one_on_request(op_type, standard):
    model, _ = single_node(op_type, skip_operands(op_type, (3, 4), (3, 4)))
    assert op_counts(optimize(model, f"decompose(keep={standard})")) == {"Add": 2, standard: 1}


TABLES = ["words", "places", "segments", "gamma", "beta"]


def embedding(omitted=(), position_rows=2, dtype=np.float32, **settings):
    inputs = {
        "ids": np.int32([[1, 4, 1], [0, 2, 3]]),
        "segment_ids": np.int32([[0, 0, 1], [0, 1, 1]]),
        **operands(dtype, words=(5, 4), places=(6, 4), segments=(2, 4), gamma=(4,), beta=(4,)),
        "mask": np.int32([[1, 1, 1], [1, 0, 0]]),
        "position_ids": np.int32([[2, 3, 5], [0, 0, 1]])[:position_rows],
    } | dict.fromkeys(omitted)
    dims = {name: ["B", "S"] for name in ("ids", "segment_ids", "mask")}
    dims["position_ids"] = ["P", "S"]
    return single_node(
        "EmbedLayerNormalization", inputs, outputs=3, stored=TABLES, dims=dims, **settings
    )


@pytest.mark.parametrize(
    "omitted, settings",
    [
        ((), {"mask_index_type": 1, "opset": 11}),
        ((), {"position_rows": 1, "opset": 17, "epsilon": 0.1}),
        (("position_ids",), {}),
        (("segment_ids", "mask"), {}),
        (("segment_ids", "segments", "mask", "position_ids"), {"mask_index_type": 0}),
    ],
)
def test_embedding(omitted, settings):
    model, feeds = embedding(omitted, **settings)
    assert_lowers(model, feeds, {name: value[:1, :1] for name, value in feeds.items()})
    assert_differentiates(
        model, feeds, [name for name in TABLES if name not in omitted], elements=6
    )


def test_embedding_of_float16():
    assert_lowers(*embedding(dtype=np.float16))


@pytest.mark.parametrize("pipeline", ["joint", "decompose,joint"])
def test_the_tables_of_an_embedding_are_parameters(pipeline):
    roles = signature(optimize(embedding(["position_ids"])[0], pipeline, check=False))
    assert {e["name"] for e in roles["inputs"] if e["kind"] == "parameter"} == set(TABLES)


def test_segment_ids_need_their_table():
    assert_left(embedding(["segments"])[0], "segment_embedding")


def group_norm(x, gamma, beta, activation):
    """Of three groups, with the channels last."""
    grouped = x.reshape(*x.shape[:3], 3, 2)
    centered = grouped - grouped.mean((1, 2, 4), keepdims=True)
    normal = centered / np.sqrt((centered**2).mean((1, 2, 4), keepdims=True) + 0.01)
    y = normal.reshape(x.shape) * gamma + beta
    return y / (1 + np.exp(-y)) if activation else y


@pytest.mark.parametrize(
    "skip, has_bias, channels_last, activation, dtype",
    [
        (None, False, 1, 0, np.float32),
        (None, False, 0, 1, np.float32),
        (None, False, 1, 1, np.float16),
        ((2, 3, 5, 6), True, 1, 1, np.float32),
        ((2, 1, 1, 6), False, 1, 0, np.float16),
        ((2, 6), True, 1, 0, np.float32),
        ((2, 6), True, 0, 1, np.float32),
    ],
)
def test_group_norm(skip, has_bias, channels_last, activation, dtype):
    order = [0, 1, 2, 3] if channels_last else [0, 3, 1, 2]

    def expected(x, gamma, beta, skip=None, bias=0):
        total = x.transpose(np.argsort(order)) + bias
        if skip is not None:
            total += skip if skip.ndim == 4 else skip[:, None, None]
        return group_norm(total, gamma, beta, activation).transpose(order), total.transpose(order)

    inputs = operands(x=(2, 3, 5, 6), gamma=(6,), beta=(6,))
    inputs["x"] = inputs["x"].transpose(order).astype(dtype, order="C")
    inputs |= given(operands(dtype, skip=skip, bias=(6,) if has_bias else None))
    model, feeds = single_node(
        "SkipGroupNorm" if skip else "GroupNorm",
        inputs,
        outputs=2 if skip else 1,
        dims={"x": [["B", "H", "W", 6][axis] for axis in order]},
        groups=3,
        epsilon=0.01,
        channels_last=channels_last,
        activation=activation,
    )
    lowered = assert_lowers(model, feeds, oracle=in_numpy(model, expected))
    assert lowered.opset_import[0].version == 14
    if dtype == np.float32:
        assert_differentiates(model, feeds, feeds, elements=6)


@pytest.mark.parametrize("name, value", [("groups", 0), ("groups", -1), ("activation", 2)])
def test_group_norm_names_a_bad_attribute(name, value):
    inputs = operands(x=(1, 2, 2, 4), gamma=(4,), beta=(4,))
    model, _ = single_node("GroupNorm", inputs, **{"groups": 2, "activation": 0, name: value})
    assert_left(model, name)
