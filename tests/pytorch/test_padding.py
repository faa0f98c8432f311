"""Padding and zero distances give PyTorch's finite gradients."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from exporting import EXPORTERS, assert_gradients_match, export
from wrapping import assert_same_call, pair

IDS = torch.tensor([[0, 1, 2], [3, 4, 5]])
LEFT = torch.tensor([[True, False, False], [False, False, False]])
WHOLE = torch.tensor([[True, True, True], [False, False, False]])


class Decoder(nn.Module):
    def __init__(self, depth):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.head = nn.Embedding(7, 4), nn.Linear(4, 7)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(4, 2, 8, 0.0, "gelu", batch_first=True) for _ in range(depth)
        )
        for parameter in self.parameters():  # or an exporter merges the equal ones
            parameter.data += 0.1 * torch.randn_like(parameter)

    def forward(self, ids, padded):
        h, causal = self.embedding(ids), torch.ones(3, 3, dtype=torch.bool).triu(1)
        for layer in self.layers:
            h = layer(h, causal, padded)
        labels = ids.masked_fill(padded, -100)
        return functional.cross_entropy(self.head(h).flatten(0, 1), labels.flatten())


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize(("depth", "padded"), [(1, LEFT), (2, WHOLE)], ids=["left", "whole"])
def test_queries_that_see_no_key(depth, padded, exporter):
    module, arguments = Decoder(depth), (IDS, padded)
    model = export(module, arguments, exporter, dynamic_batch=False)
    assert_gradients_match(module, model, [arguments])


def test_a_wrapped_decoder_takes_left_padding_through_several_layers():
    assert assert_same_call(*pair(Decoder(2)), IDS, LEFT).isfinite()


class Spread(nn.Module):
    def __init__(self, measure):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.measure = nn.Linear(4, 4, bias=False), measure
        # Small whole numbers, so that a distance that is multiplied out is exactly 0 too.
        # None is 0, which in a folded weight might be a mask's.
        whole = torch.randint(-3, 4, (4, 4)).float()
        self.linear.weight.data = whole.masked_fill(whole == 0, 1)

    def forward(self, x):
        return self.measure(self.linear(x))


MEASURES = {
    "std": lambda h: h.std(-1),
    "cdist": lambda h: torch.cdist(h, h),
    "cdist of fourth powers": lambda h: torch.cdist(h, h, p=4),
    "cdist by product": lambda h: torch.cdist(h, h, compute_mode="use_mm_for_euclid_dist"),
}


@pytest.mark.parametrize(
    ("name", "exporter"),
    [(name, "torchscript") for name in MEASURES]
    + [("std", "dynamo"), ("cdist by product", "dynamo")],  # it exports no other cdist
)
def test_a_spread_of_zero(name, exporter):
    module = Spread(MEASURES[name])
    arguments = (torch.tensor([[0.0, 0, 0, 0], [1, -2, 0, 3], [2, 1, 1, -1]]),)
    model = export(module, arguments, exporter, dynamic_batch=False)
    assert_gradients_match(module, model, [arguments])
