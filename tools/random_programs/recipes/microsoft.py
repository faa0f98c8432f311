"""onnxruntime's own operators, in the domain com.microsoft."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from ..builder import Builder, Dim, Value
from ..operators import FLOAT, INT32, INT64, MICROSOFT, UINT8, require
from .movement import RANKED
from .registry import recipe

Dims = Sequence[Dim | int]


def fused(
    g: Builder,
    op: str,
    operands: Sequence[Value | None],
    *results: Dims | None,
    **attributes: Any,
) -> None:
    """onnx knows nothing of these, so the recipe states the shape of each float result."""
    inputs = [value.name if value else "" for value in operands]
    outputs = ["" if dims is None else g.result(FLOAT, dims).name for dims in results]
    g.scope.nodes.append(helper.make_node(op, inputs, outputs, domain=MICROSOFT, **attributes))


def maybe(g: Builder, dims: Dims) -> Value | None:
    return g.like(dims, FLOAT, weight=0.8) if g.chance(0.5) else None


@recipe()
def activations(g: Builder) -> None:
    x, op = g.tensor([FLOAT], RANKED), g.word("Gelu QuickGelu FastGelu BiasGelu")
    has_bias = op == "BiasGelu" or (op == "FastGelu" and g.chance(0.5))
    bias = [g.like([x.size(-1)], FLOAT, weight=0.8)] if has_bias else []
    fused(g, op, [x, *bias], x.dims, **g.some(0.5 * (op == "QuickGelu"), alpha=1.0))


@recipe()
def skip_normalization(g: Builder) -> None:
    x, is_simplified = g.like([g.dim(), g.dim(), 4], FLOAT), g.chance(0.5)
    terms = [maybe(g, [4]) for _ in range(1 if is_simplified else 2)]
    operands = [x, g.like(x.dims, FLOAT), g.like([4], FLOAT, weight=0.8), *terms]
    results = [x.dims, None, None, x.dims] if g.chance(0.5) else [x.dims]
    op = "SkipSimplifiedLayerNormalization" if is_simplified else "SkipLayerNormalization"
    fused(g, op, operands, *results, epsilon=0.01)


@recipe()
def fused_product(g: Builder) -> None:
    a, left, right = g.tensor([FLOAT], (2, 3, 4)), g.between(0, 1), g.between(0, 1)
    rows, inner = a.dims[-2:][:: -1 if left else 1]
    columns = g.dim()
    b = g.like([inner, columns][:: -1 if right else 1], FLOAT, weight=0.8)
    attributes = {"transA": left, "transB": right} | g.some(alpha=0.5)
    fused(g, "FusedMatMul", [a, b], [*a.dims[:-2], rows, columns], **attributes)


@recipe()
def few_bits(g: Builder) -> None:
    bits, blocks, columns = g.pick([4, 4, 8]), g.between(1, 3), g.between(1, 3)
    x = g.like([g.dim(), 16 * blocks], FLOAT)

    def levels(*shape: int) -> Value:
        return g.constant(g.numbers.integers(0, 256, shape), UINT8)

    scales = g.constant(g.numbers.uniform(0.5, 1, (columns, blocks)) / 2**bits, FLOAT)
    zeros = levels(columns, (blocks * bits + 7) // 8) if g.chance(0.5) else None
    operands = [x, levels(columns, blocks, 2 * bits), scales, zeros, None, maybe(g, [columns])]
    sizes = {"K": 16 * blocks, "N": columns, "bits": bits, "block_size": 16}
    fused(g, "MatMulNBits", operands, [x.dims[0], columns], **sizes)


def angles(g: Builder, positions: int, size: int) -> list[Value]:
    turns = g.numbers.uniform(0, 6, (positions, size // 2))
    return [g.constant(wave(turns), FLOAT) for wave in (np.cos, np.sin)]


@recipe()
def rotation(g: Builder) -> None:
    batch, length = g.dim(), g.dim()
    x = g.like(g.pick([[batch, length, 8], [batch, 2, length, 4]]), FLOAT)
    places = [g.numbers.integers(0, 6, shape) for shape in zip(batch, length, strict=True)]
    require(all(item.size > 1 for item in places))  # a lone one is an offset
    operands = [x, g.input([batch, length], INT64, places), *angles(g, 6, 4)]
    fused(g, "RotaryEmbedding", operands, x.dims, **g.some(interleaved=1))


@recipe()
def many_heads(g: Builder) -> None:
    batch, queries = g.dim(), g.dim()
    is_causal = g.chance(0.3)
    keys = queries if is_causal else g.dim()
    q, k, v = (g.like([batch, length, 4], FLOAT) for length in (queries, keys, keys))
    bias = maybe(g, [batch, 2, queries, keys])
    attributes = {"num_heads": 2, "unidirectional": int(is_causal)} | g.some(scale=0.3)
    fused(g, "MultiHeadAttention", [q, k, v, maybe(g, [12]), None, bias], q.dims, **attributes)


@recipe()
def grouped_queries(g: Builder) -> None:
    batch, length, past = g.between(1, 2), g.dim(), g.pick([0, 0, 2])
    require(batch == 1 or not past or length == (1, 1))  # the kernel takes no other
    total = (length[0] + past, length[1] + past)
    q, k, v = (g.like([batch, length, size], FLOAT) for size in (32, 16, 16))
    caches = [g.like([batch, 1, past, 16], FLOAT) if past else None for _ in range(2)]
    last = g.input([batch], INT32, [[size - 1] * batch for size in total])
    rotary = angles(g, 8, 16) if g.chance(0.5) else []
    fused(
        g,
        "GroupQueryAttention",
        [q, k, v, *caches, last, g.input([], INT32, total), *rotary],
        q.dims,
        [batch, 1, total, 16],
        [batch, 1, total, 16],
        num_heads=2,
        kv_num_heads=1,
        do_rotary=int(bool(rotary)),
        **g.some(0.3, softcap=2.0, local_window_size=2),
    )
