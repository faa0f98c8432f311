"""Attention as onnx 1.23 clarified it, which the pinned onnx and onnxruntime predate."""

from typing import Any

import numpy as np
import onnx

from .runtime import Values


def attend(node: onnx.NodeProto, feeds: Values) -> Values:
    """The node's outputs by name, computed in doubles."""
    given: dict[str, Any] = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    names = [*node.input, *[""] * 4][:7]
    q, k, v, mask, past_key, past_value, lengths = (feeds[n] if n else None for n in names)
    assert q is not None and k is not None and v is not None
    dtype, joined = q.dtype, q.ndim == 3
    if joined:
        q, k, v = (
            x.reshape(*x.shape[:2], given[f"{kind}_num_heads"], -1).swapaxes(1, 2)
            for x, kind in [(q, "q"), (k, "kv"), (v, "kv")]
        )
    offset: Any = 0
    if past_key is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
        offset = past_key.shape[2]
    keys, values = (x.astype(float).repeat(q.shape[1] // k.shape[1], 1) for x in (k, v))
    products = q @ keys.swapaxes(2, 3) * given.get("scale", q.shape[3] ** -0.5)
    cap = given.get("softcap", 0)
    capped = np.tanh(products / cap) * cap if cap else products

    bias, columns = np.zeros_like(products), np.arange(k.shape[2])
    if mask is not None:
        bias[..., : mask.shape[-1]] = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
        bias[..., mask.shape[-1] :] = -np.inf
    if lengths is not None:
        bias = np.where(columns < lengths.reshape(-1, 1, 1, 1), bias, -np.inf)
        offset = lengths.reshape(-1, 1, 1, 1) - q.shape[2]
    if given.get("is_causal"):
        bias = np.where(columns <= np.arange(q.shape[2])[:, None] + offset, bias, -np.inf)

    logits = capped + bias
    peak = logits.max(-1, keepdims=True, initial=np.finfo(float).min)
    weights = np.exp(logits - peak)
    weights /= weights.sum(-1, keepdims=True).clip(min=1)
    y = weights @ values
    if joined:
        y = y.swapaxes(1, 2).reshape(y.shape[0], y.shape[2], -1)
    scores = [products, capped, logits, weights][given.get("qk_matmul_output_mode", 0)]
    results = zip(node.output, [y, k, v, scores], strict=False)
    return {name: value.astype(dtype) for name, value in results if name}
