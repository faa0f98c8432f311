"""Comparing a wrapped module with a plain copy of itself."""

import copy

import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

import onnxopt.torch
from onnxopt import testing

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
    ),
]


class Custom(nn.Module):
    """Two linear layers, `a` and `b`, and a forward that is `function(self, ...)`."""

    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def pair(module, **options):
    """The module wrapped, and an independent plain copy."""
    return onnxopt.torch.wrap(copy.deepcopy(module), **options), module


def _twin(tensor):
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def tensors_in(value):
    return [leaf for leaf in pytree.tree_leaves(value) if torch.is_tensor(leaf)]


def weighted_sum(value):
    """A loss in which every element of every differentiable output counts differently."""
    parts = [t.flatten() for t in tensors_in(value) if t.requires_grad]
    flat = torch.cat(parts)
    return (flat * torch.linspace(0.5, 1.5, len(flat), device=flat.device)).sum()


def assert_same_call(wrapped, plain, *args, **kwargs):
    """Outputs, what requires a gradient, all gradients and the state afterwards agree."""
    found = []
    for module in (wrapped, plain):
        module.zero_grad()
        given = pytree.tree_map_only(torch.Tensor, _twin, (args, kwargs))
        result = module(*given[0], **given[1])
        required = [t.requires_grad for t in tensors_in(result)]
        if any(required):
            weighted_sum(result).backward()
        found.append((result, required, [(t, t.grad) for t in tensors_in(given)]))
    testing.assert_outputs_close(*found)
    testing.assert_gradients_close(wrapped, plain)
    testing.assert_weights_close(wrapped, plain)
    return found[0][0]
