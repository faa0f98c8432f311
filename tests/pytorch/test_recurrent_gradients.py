"""Recurrent layers and scripted control flow, against autograd."""

import numpy as np
import pytest
import torch
from torch import nn

from exporting import assert_gradients_match, assert_near, export, feeds_of
from support import op_counts, optimize, runner

LAYERS = {
    "LSTM": lambda **options: nn.LSTM(3, 4, **options),
    "GRU": lambda **options: nn.GRU(3, 4, **options),
    "RNN": lambda **options: nn.RNN(3, 4, **options),
    "RNN-relu": lambda **options: nn.RNN(3, 4, nonlinearity="relu", **options),
}


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths=None):
        if lengths is not None:
            x = nn.utils.rnn.pack_padded_sequence(x, lengths)
        y, state = self.layer(x)
        if lengths is not None:
            y = nn.utils.rnn.pad_packed_sequence(y)[0]
        return y.sum(2) * (state[1] if isinstance(state, tuple) else state).sum((0, 2))


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("packed", [False, True])
def test_layer(kind, packed):
    """Without constant folding the parameters keep their names and PyTorch's order of gates."""
    torch.manual_seed(0)
    module = Recurrent(LAYERS[kind](num_layers=2, bidirectional=True))
    batches = [
        (torch.randn(5, 3, 3), torch.tensor([5, 3, 1])),
        (torch.randn(2, 1, 3), torch.tensor([2])),
    ]
    batches = [batch[: 1 + packed] for batch in batches]
    axes = {"x0": {0: "time", 1: "batch"}} | ({"x1": {0: "batch"}} if packed else {})
    model = export(module, batches[0], "torchscript", dynamic_axes=axes, do_constant_folding=False)
    assert op_counts(model)[kind.removesuffix("-relu")] == 2
    assert_gradients_match(module, model, batches)


class Scripted(nn.Module):
    """A loop over the rows, with a branch in it, that appends to a list."""

    def __init__(self):
        super().__init__()
        self.up = nn.Linear(3, 3)
        self.down = nn.Linear(3, 3)

    def forward(self, x):
        state = torch.zeros_like(x[0])
        outputs = []
        for step in range(x.size(0)):
            if bool(x[step].sum() > 0):
                state = torch.tanh(self.up(state) + x[step])
            else:
                state = torch.sigmoid(self.down(state) * x[step])
            outputs.append(state)
        return torch.stack(outputs)


def test_scripted_loop():
    torch.manual_seed(0)
    module = Scripted()
    batches = [(torch.randn(steps, 2, 3),) for steps in (9, 6)]
    model = export(torch.jit.script(module), batches[0], "torchscript")
    assert {"Loop", "If", "SequenceInsert"} <= set(op_counts(model))
    assert_gradients_match(module, model, batches)

    x = batches[0][0].clone().requires_grad_()
    module(x).sum().backward()
    feeds = feeds_of((x,)) | {"y.grad": np.ones(x.shape, np.float32)}
    results = runner(optimize(model, "joint(wrt=x0)"))(feeds)
    assert_near(results["x0.grad"], x.grad.numpy(), "x0")
