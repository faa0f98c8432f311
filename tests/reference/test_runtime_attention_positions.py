"""onnxruntime's rotary embeddings and biases for positions."""

import numpy as np
import pytest

from support.runtime_attention import (
    RNG,
    assert_trains,
    floats,
    halved,
    ints,
    node_model,
    numbered,
    rotations,
)
from support.runtime_operators import assert_differentiates, assert_left, assert_lowers

LAYOUTS = [
    ((2, 3, 16), {"scale": 2.0}),
    ((2, 3, 16), {"interleaved": 1, "num_heads": 2, "is_packed_batching": 1}),
    ((2, 3, 24), {"num_heads": 2, "rotary_embedding_dim": 8}),
    ((2, 4, 3, 8), {"num_heads": 0, "rotary_embedding_dim": 0}),
    ((2, 4, 3, 12), {"interleaved": 1, "num_heads": 4, "rotary_embedding_dim": 8}),
]


def rotary(shape, ids):
    return {"x": floats(*shape), "ids": RNG.integers(0, 6, ids)} | rotations(9, 4)


@pytest.mark.parametrize("ids", [(2, 3), (1,)])
@pytest.mark.parametrize(("shape", "attributes"), LAYOUTS)
def test_rotary_embedding(shape, attributes, ids):
    given = rotary(shape, ids)
    assert_lowers(node_model("RotaryEmbedding", given, opset=11, **attributes), given)


def test_rotary_embedding_in_float16_from_a_scalar():
    given = halved(rotary((2, 3, 16), ()) | {"ids": np.array(4)})
    assert_lowers(node_model("RotaryEmbedding", given), given)


@pytest.mark.parametrize(("layout", "sections"), [(0, [1, 2, 1]), (1, [2, 1, 1]), (1, [1, 3, 0])])
@pytest.mark.parametrize(("shape", "attributes"), LAYOUTS[::2])
def test_three_positions_for_each_token(shape, attributes, layout, sections):
    given = rotary(shape, (3, 2, 3))
    attributes = {"num_heads": 2, "mrope_layout": layout, "mrope_section": sections} | attributes
    assert_lowers(node_model("MRotaryEmbedding", given, **attributes), given)


@pytest.mark.parametrize(
    ("op_type", "ids", "attributes"),
    [
        ("RotaryEmbedding", (2, 3), {}),
        ("MRotaryEmbedding", (3, 2, 3), {"mrope_section": [2, 1, 1]}),
    ],
)
def test_the_input_has_a_gradient_and_the_caches_are_not_trained(op_type, ids, attributes):
    given = rotary((2, 3, 16), ids)
    assert_differentiates(node_model(op_type, given, **attributes), given, ["x"], elements=6)
    assert_trains(node_model(op_type, given, stored=["x", "cos", "sin"], **attributes), ["x"])


def test_gemma_rotary_embedding():
    given = halved({name: floats(2, 2, 3, 4) for name in ("q", "q_partner", "k", "k_partner")})
    given["angle"] = floats(2, 3, 4)
    cos, sin = (f(given["angle"][:, None]).astype(np.float16) for f in (np.cos, np.sin))
    expected = numbered(given[name] * cos + given[f"{name}_partner"] * sin for name in "qk")
    model = node_model("GemmaRotaryEmbedding", given, outputs=2)
    assert_lowers(model, given, oracle=lambda _: expected)


def t5_bucket(ahead, count, farthest, both_ways):
    """In whole numbers, so that rounding cannot move a bucket's first distance."""
    count //= 1 + both_ways
    distance, exact = abs(ahead) if both_ways else max(-ahead, 0), count // 2
    spaced = count - exact
    far = sum(distance**spaced * exact**k >= farthest**k * exact**spaced for k in range(1, spaced))
    return (distance if distance < exact else exact + far) + count * (both_ways and ahead > 0)


@pytest.mark.parametrize("both_ways", [0, 1])
def test_relative_position_bias(both_ways):
    by_head, length = floats(3, 32), np.array(140)
    given = {"table": by_head.reshape(32, 3), "query_length": length, "key_length": length}
    buckets = np.array([t5_bucket(ahead, 32, 128, both_ways) for ahead in range(-139, 140)])
    expected = by_head[None, :, buckets[139 + np.arange(140) - np.arange(140)[:, None]]]
    settings = {"max_distance": 128, "is_bidirectional": both_ways}
    model = node_model("RelativePositionBias", given, **settings)
    assert_lowers(model, given, oracle=lambda _: {"y0": expected})
    assert_trains(
        node_model("RelativePositionBias", given, stored=["table"], **settings), ["table"]
    )


@pytest.mark.parametrize("is_packed", [False, True])
def test_gated_relative_position_bias(is_packed):
    given = {"q": floats(2, 3, 8), "q_bias": floats(8), "relative": floats(1, 2, 3, 3)}
    given |= {"weight": floats(4, 6), "bias": floats(6), "gain": floats(1, 2, 1, 1)}
    queries = given["q"] + given["q_bias"]
    if is_packed:
        given |= {"q": given["q"].reshape(6, 8)[[0, 3, 4]], "offsets": ints([[0, 3, 4], [1, 2, 5]])}
        queries.reshape(6, 8)[[1, 2, 5]] = 0
    logits = queries.reshape(2, 3, 2, 4).swapaxes(1, 2) @ given["weight"] + given["bias"]
    update, reset = np.split(1 / (1 + np.exp(-logits.reshape(2, 2, 3, 2, 3).sum(-1))), 2, -1)
    expected = (update * (reset * given["gain"] - 1) + 2) * given["relative"]
    model = node_model("GatedRelativePositionBias", given, num_heads=2, dynamic=False)
    assert_lowers(model, given, oracle=lambda _: {"y0": expected})
    assert_differentiates(model, given, ["q", "weight", "gain"], elements=4)


def test_refusals():
    given = rotary((2, 3, 16), (2, 3))
    narrow = node_model("RotaryEmbedding", given, num_heads=2, rotary_embedding_dim=4)
    assert_left(narrow, "rotary_embedding_dim")
    given = rotary((2, 3, 16), (3, 2, 3))
    assert_left(node_model("MRotaryEmbedding", given, mrope_section=[4]), "mrope_section")
    given = {"table": floats(32, 3), "query_length": np.array(2), "key_length": np.array(2)}
    assert_left(node_model("RelativePositionBias", given, max_distance=16), "max_distance")
