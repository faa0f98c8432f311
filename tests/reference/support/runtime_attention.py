"""Models of one of onnxruntime's attention operators, and their inputs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx

from .gradients import signature
from .program import optimize
from .runtime import Values, runner
from .runtime_operators import single_node

RNG = np.random.default_rng(0)
LOWEST = float(np.finfo(np.float32).min)

# The inputs in order. A letter after the colon makes that axis dynamic, and a dot leaves it fixed.
INPUTS = {
    "Attention": "x:BS. weights bias mask:MNOP past:.B.P. added:B.ST held",
    "DecoderMaskedMultiHeadAttention": "q:B.. k:B... v:B... mask:BT added:B..T past_key:B.P."
    " past_value:B.P. held beam_width beams:IWP bias",
    "DecoderMaskedSelfAttention": "x:B.. weights bias mask:BT past:.B.P. added:B..T held"
    " beam_width beams:IWP",
    "GatedRelativePositionBias": "q:B q_bias relative:..SS weight bias gain offsets:BS",
    "GemmaRotaryEmbedding": "angle:BS. q:B.S. q_partner:B.S. k:B.S. k_partner:B.S.",
    "GroupQueryAttention": "q:BS. k:BN. v:BN. past_key:B.PD past_value:B.PD seqlens_k:B total"
    " cos sin ids:BI added:B.ST sink k_scale v_scale q_weight k_weight query_seqlens:B",
    "MRotaryEmbedding": "x:B ids:.B. cos sin",
    "MultiHeadAttention": "q:BS k:BL v:BL bias mask:MNO added:B.ST past_key:B.P. past_value:B.P."
    " held beams:IWP",
    "PackedAttention": "x:N. weights bias offsets:BS ends:E added:B.SS",
    "PackedMultiHeadAttention": "q:N k:N v:N bias offsets:BS ends:E added:B.SS",
    "PagedAttention": "q:N. k:N. v:N. key_cache:P value_cache:P ends:E past_lengths:B pages:BM"
    " cos sin mapping:N sink q_weight k_weight k_scale v_scale metadata",
    "QAttention": "x:BS. weights bias x_scale weight_scale mask:MN x_zero weight_zero past:.B.P.",
    "RelativePositionBias": "table query_length key_length",
    "RemovePadding": "x:BS. lengths:B",
    "RestorePadding": "x:N. offsets:BS",
    "RotaryEmbedding": "x:B ids cos sin",
    "SparseAttention": "q:BS. k:BS. v:BS. past_key:B.P. past_value:B.P. starts columns total"
    " lengths:B cos sin",
}


def floats(*shape: int) -> Any:
    return RNG.standard_normal(shape).astype(np.float32)


def ints(values: Any) -> Any:
    return np.array(values, np.int32)


def halved(values: Values) -> Values:
    return {
        name: v.astype(np.float16) if v.dtype == np.float32 else v for name, v in values.items()
    }


def rotations(rows: int, width: int) -> Values:
    """Caches that follow no formula, so that nothing can recognise them by their elements."""
    angles = np.random.default_rng(1).uniform(0, 6, (rows, width)).astype(np.float32)
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


def node_model(op_type: str, given: Values, *, dynamic: bool = True, **settings: Any) -> Any:
    """`settings` go to single_node."""
    axes = dict(item.partition(":")[::2] for item in INPUTS[op_type].split())
    assert set(given) <= set(axes)
    dims = {
        name: [
            size if letter == "." else letter
            for letter, size in zip(axes[name] + "." * value.ndim, value.shape, strict=False)
        ]
        for name, value in given.items()
        if dynamic
    }
    return single_node(op_type, {n: given.get(n) for n in axes}, dims=dims, **settings)[0]


def on_kernel(op_type: str, given: Values, **settings: Any) -> list[Any]:
    return list(runner(node_model(op_type, given, **settings))(given).values())


def numbered(results: Iterable[Any]) -> Values:
    return {f"y{index}": value for index, value in enumerate(results)}


def assert_trains(model: onnx.ModelProto, names: Iterable[str]) -> None:
    """These are the parameters of a default `joint`, whole or in parts, after any lowering."""
    for before in ("", "decompose,", "decompose,simplify,"):
        joint = optimize(model, f"{before}joint", check=False)
        found = {e["name"] for e in signature(joint)["inputs"] if e["kind"] == "parameter"}
        assert {name.partition(".part_")[0] for name in found} == set(names), before
        sizes = (
            sum(np.prod(t.dims) for t in m.graph.initializer if t.name in chosen)
            for m, chosen in ((joint, found), (model, set(names)))
        )
        assert next(sizes) == next(sizes), before
