"""Operators that the exporter would change without a word, spelled out so that it cannot.

It exports normalizations and attention as in evaluation mode, and drops the options that affect
only a gradient. Each function takes the original and its arguments.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from .._errors import Error

Original = Callable[..., Any]


def _moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it and the biased variance, in float or wider."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(axes, keepdim=True)
    centered = wide - mean
    return mean, centered, (centered * centered).mean(axes, keepdim=True)


def _normalize(axes: list[int], x: Tensor, *rest: Any) -> Tensor:
    weight, bias, running_mean, running_var, _, momentum, eps = rest[:7]
    mean, centered, variance = _moments(x, axes)
    if running_mean is not None:
        count = math.prod(x.shape[axis] for axis in axes)
        unbiased = variance.detach() * count / (count - 1)
        for running, now in ((running_mean, mean.detach()), (running_var, unbiased)):
            running.detach().copy_(running * (1 - momentum) + now.mean(0).flatten() * momentum)
    shape = [-1, *[1] * (x.ndim - 2)]
    y = centered * torch.rsqrt(variance + eps)
    y = y if weight is None else y * weight.view(shape)
    return (y if bias is None else y + bias.view(shape)).to(x.dtype)


def _batch_norm(original: Original, *args: Any) -> Any:
    return _normalize([0, *range(2, args[0].ndim)], *args) if args[5] else original(*args)


def _instance_norm(original: Original, *args: Any) -> Any:
    tracks = args[5] and args[3] is not None
    return _normalize(list(range(2, args[0].ndim)), *args) if tracks else original(*args)


def _with_fixed_strides(x: Tensor) -> Tensor:
    """The exporter's stages may pick different attention kernels, which order the heads and
    positions differently in memory. A view that one stage allowed would fail in the next."""
    if x.ndim == 4 and statically_known_true(x.stride(1) < x.stride(2)):
        return x.transpose(1, 2).clone(memory_format=torch.contiguous_format).transpose(1, 2)
    return x.clone(memory_format=torch.contiguous_format)


def _attention(
    original: Original,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    # The exporter gives zeros for a query that sees no key only if the mask is boolean.
    if not dropout_p and (attn_mask is None or attn_mask.dtype == torch.bool):
        result = original(
            query, key, value, attn_mask, 0.0, is_causal, scale=scale, enable_gqa=enable_gqa
        )
        return _with_fixed_strides(result)
    if enable_gqa:
        key, value = (t.repeat_interleave(query.shape[-3] // t.shape[-3], -3) for t in (key, value))
    scores = query @ key.transpose(-2, -1) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=query.device).tril()
    if attn_mask is None:
        weights = scores.softmax(-1)
    else:
        boolean = attn_mask.dtype == torch.bool
        scores = scores.masked_fill(~attn_mask, -math.inf) if boolean else scores + attn_mask
        hidden = ~attn_mask if boolean else attn_mask == -math.inf
        blind = hidden.all(-1, keepdim=True)  # such a row gives zeros
        weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    return (torch.dropout(weights, dropout_p, True) if dropout_p else weights) @ value


def _embedding(
    original: Original,
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    rows = original(weight, indices)
    if rows.requires_grad and (scale_grad_by_freq or sparse):
        raise Error("an embedding with scale_grad_by_freq or sparse cannot be differentiated")
    if padding_idx < 0 or not rows.requires_grad:
        return rows
    return torch.where((indices == padding_idx).unsqueeze(-1), rows.detach(), rows)


def _embedding_bag(original: Original, *args: Any) -> Any:
    if args[3] or args[5] or (len(args) > 8 and args[8] not in (None, -1)):
        raise Error("embedding_bag cannot have padding_idx, scale_grad_by_freq or sparse")
    return original(*args)


def _recurrent(original: Original, *args: Any) -> Any:
    flag = next(index for index, argument in enumerate(args) if isinstance(argument, bool))
    layers, dropout, training = args[flag + 1 : flag + 4]
    if training and dropout and layers > 1:
        raise Error(
            "dropout between recurrent layers cannot be exported",
            hint="stack single layers, with torch.nn.Dropout between them",
        )
    return original(*args)


def _squeeze(original: Original, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """The tracer takes a dynamic size not to be 1, and only a question makes that a guard."""
    axes = pytree.tree_leaves((args, kwargs)) or range(input.ndim)
    ones = [axis for axis in axes if input.ndim and input.shape[axis] == 1]
    return original(input, ones) if ones else input.view(input.shape)


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "batch_norm": _batch_norm,
    "instance_norm": _instance_norm,
    "scaled_dot_product_attention": _attention,
    "embedding": _embedding,
    "embedding_bag": _embedding_bag,
    "squeeze": _squeeze,
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _recurrent),
}
