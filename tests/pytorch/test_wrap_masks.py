"""An output of a wrapped module that the loss does not use adds nothing to the gradients."""

import pytest
import torch

from onnxopt import Error, testing
from wrapping import Custom, pair

UNUSED = {
    "root": lambda m, h: (h - h).sqrt(),
    "logarithm": lambda m, h: m.b(h.relu().log()).tanh(),
    "overflow": lambda m, h: (h * 1e4).exp(),
}


@pytest.mark.parametrize("name", UNUSED)
def test_an_unused_output_with_an_infinite_slope(name):
    def forward(module, x):
        h = module.a(x)
        return module.b(h), UNUSED[name](module, h)

    modules = pair(Custom(forward))
    x = torch.randn(3, 4)
    for module in modules:
        module(x)[0].sum().backward()
    testing.assert_gradients_close(*modules)


@pytest.mark.parametrize("detached", [False, True])
def test_an_unused_output_whose_nan_would_leak_is_refused(detached):
    def forward(module, x):
        h = module.a(x)
        unused = module.b(module.b(module.b(h.log()).tanh()).tanh())
        return module.b(h), unused.detach() if detached else unused

    wrapped, plain = pair(Custom(forward))
    x = torch.randn(3, 4)
    if not detached:
        with pytest.raises(Error, match="loss does not use"):
            wrapped(x)[0].sum().backward()
        return
    for module in (wrapped, plain):
        module(x)[0].sum().backward()
    testing.assert_gradients_close(wrapped, plain)
