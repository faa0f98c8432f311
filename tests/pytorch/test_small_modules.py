"""Small modules, from both exporters, get autograd's gradients."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from exporting import EXPORTERS, assert_gradients_match, export

TIGHT = {"absolute": 1e-6, "relative": 0}


class WithParameter(nn.Module):
    def __init__(self, shape, function):
        super().__init__()
        self.p = nn.Parameter(torch.randn(shape))
        self.function = function

    def forward(self, x):
        return self.function(self.p, x)


class IndexPut(nn.Module):
    def __init__(self, accumulate):
        super().__init__()
        self.base = nn.Parameter(torch.randn(10, 3))
        self.values = nn.Parameter(torch.randn(2, 4, 3))
        self.accumulate = accumulate

    def forward(self, indices):
        return self.base.index_put((indices,), self.values, accumulate=self.accumulate)


class LeNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
            *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
        )

    def forward(self, images, labels):
        return F.cross_entropy(self.layers(images), labels)


def conv_then_linear(padding):
    return nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=padding), nn.ReLU(), nn.Linear(12 + 2 * padding, 10)
    )


def mnist():
    return nn.Sequential(
        *(nn.Conv2d(1, 4, 3, stride=2), nn.Sigmoid(), nn.Conv2d(4, 8, 3, stride=2), nn.Sigmoid()),
        *(nn.Flatten(), nn.Linear(288, 32), nn.Sigmoid(), nn.Linear(32, 10), nn.LogSoftmax(1)),
    )


def doubled(p, x):
    x = x + p
    return x + x


def stacked(p, x):
    rows = (x * p)[:-1].reshape(-1, 2)
    return torch.stack([rows, rows * rows])


def floats(*shape):
    return lambda batch: (torch.randn(batch, *shape),)


CASES = {
    "linear": (lambda: nn.Sequential(nn.Linear(14, 10), nn.ReLU()), floats(1, 14, 14), {}),
    "conv": (lambda: conv_then_linear(0), floats(1, 14, 14), {}),
    "conv-padded": (lambda: conv_then_linear(1), floats(1, 14, 14), {}),
    "doubled": (lambda: WithParameter([1], doubled), floats(), TIGHT),
    "topk": (lambda: WithParameter([7], lambda p, x: torch.topk(x * p, 3)[0].sum()), floats(7), {}),
    "mnist": (mnist, floats(1, 28, 28), {}),
    "lenet": (LeNet, lambda n: (torch.randn(n, 3, 32, 32), torch.randint(10, (n,))), {}),
    "ones": (
        lambda: WithParameter([3], lambda p, x: (p + torch.ones(x.shape[0], 3)).sum()),
        floats(2),
        TIGHT,
    ),
    "stack": (lambda: WithParameter([4], stacked), floats(4), {}),
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", CASES)
def test_gradients_at_several_batch_sizes(name, exporter):
    torch.manual_seed(0)
    make_module, make_batch, tolerances = CASES[name]
    module = make_module().eval()
    batches = [make_batch(size) for size in (3, 2 if name == "stack" else 1, 4)]
    assert_gradients_match(module, export(module, batches[0], exporter), batches, **tolerances)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_linear_with_static_shapes(exporter):
    torch.manual_seed(0)
    module, batch = CASES["linear"][0]().eval(), (torch.randn(1, 1, 14, 14),)
    assert_gradients_match(module, export(module, batch, exporter, dynamic_batch=False), [batch])


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("accumulate", [False, True])
def test_index_put(accumulate, exporter):
    torch.manual_seed(0)
    module = IndexPut(accumulate).eval()
    batches = [(torch.randperm(10)[:8].reshape(2, 4),)]
    model = export(module, batches[0], exporter, dynamic_batch=False)
    # TorchScript exports accumulation as a plain scatter into zeros, which loses repeats.
    if any(a.s == b"add" for node in model.graph.node for a in node.attribute):
        batches.append((torch.tensor([[1, 1, 4, 9], [0, 4, 1, 2]]),))
    assert_gradients_match(module, model, batches, **TIGHT)
