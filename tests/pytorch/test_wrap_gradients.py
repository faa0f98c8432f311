"""onnxopt.torch: a gradient is autograd's, or the module is refused."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import onnxopt.torch
from onnxopt import testing
from wrapping import Custom, assert_same_call, pair


def without_gradient(m, x):
    with torch.no_grad():
        scale, view = m.a(x).exp(), m.b.weight[0]
        with torch.enable_grad():
            inner = m.b(x)
    return m.a(x) * scale + inner * view + view.sin()


def updated_in_place(m, x):
    y = m.a(x).detach().clone()
    y[0] += m.b(x)[1]
    z = m.b(x).detach().exp()
    z.mul_(m.a(x))
    w = torch.zeros(2, 4)
    w[:, :2] = m.a(x)[:, 2:]
    return y * z + w


STOPS = {
    "detach": lambda m, x: m.a(x) * m.a(x).detach() + m.b(x).detach().sin(),
    "data": lambda m, x: m.a(x) * m.a.weight.data[0] + torch.cat([x.data[:1], m.b(x)[1:]]),
    "straight through": lambda m, x: m.b((y := m.a(x)) + (y.round() - y).detach()),
    "item": lambda m, x: m.a(x) * m.b(x).sum().item(),
    "no_grad": without_gradient,
    "in place": updated_in_place,
}


@pytest.mark.parametrize("name", STOPS)
def test_the_gradient_stops_where_autograd_stops(name):
    assert_same_call(*pair(Custom(STOPS[name])), torch.randn(2, 4, requires_grad=True))


def test_a_detach_inside_a_pytorch_function_counts():
    """Far apart, the logits leave the noise no say in the choice, and the soft part a gradient."""
    wrapped = onnxopt.torch.wrap(Custom(lambda m, x: F.gumbel_softmax(x, tau=1e4, hard=True)))
    x = torch.tensor([0.0, 1e4], requires_grad=True)
    wrapped(x)[0].backward()
    (expected,) = torch.autograd.grad(F.gumbel_softmax(x, tau=1e4, hard=True)[0], x)
    testing.assert_outputs_close(x.grad, expected, rtol=1e-2, atol=0)


def test_the_padding_of_an_embedding_gets_no_gradient():
    wrapped, plain = pair(nn.Embedding(5, 3, padding_idx=1))
    assert_same_call(wrapped, plain, torch.tensor([[1, 2, 1], [0, 2, 4]]))
    assert not wrapped.weight.grad[1].any()


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def rounded_secretly(m, x):
    y = m.a(x)
    y.data.round_()
    return y


def clamped_secretly(m, x):
    y = m.a(x)
    with torch.no_grad():
        y.clamp_(0, 1)
    return y


def hooked(m, x):
    y = m.a(x)
    y.register_hook(torch.neg)
    return y


REFUSALS = {
    "Reverse is a torch.autograd.Function": lambda m, x: m.b(Reverse.apply(m.a(x))),
    "autograd's back, in round_": rounded_secretly,
    "autograd's back, in clamp_": clamped_secretly,
    "gradient hook": hooked,
    "new tensor that requires": lambda m, x: m.a(x).detach().requires_grad_() * m.b(x),
    "autograd.grad": lambda m, x: torch.autograd.grad(m.a(x).sum(), m.a.weight, create_graph=True),
    "scale_grad_by_freq": lambda m, x: F.embedding(x.long(), m.a.weight, scale_grad_by_freq=True),
    "max_norm": lambda m, x: F.embedding(x.long(), m.a.weight, max_norm=1.0),
    "cond|cannot export": lambda m, x: torch.cond(x.sum() > 0, m.a, m.b, (x,)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_would_change_a_gradient_is_refused(message):
    with pytest.raises(onnxopt.Error, match=message):
        onnxopt.torch.wrap(Custom(REFUSALS[message]))(torch.ones(2, 4))


def test_a_custom_backward_is_kept_by_the_fallback_and_needless_under_no_grad():
    wrapped, plain = pair(Custom(lambda m, x: m.b(Reverse.apply(m.a(x)))), fallback=True)
    with pytest.warns(onnxopt.ModelWarning, match="Reverse"):
        assert_same_call(wrapped, plain, torch.randn(2, 4))
    with torch.no_grad():
        assert_same_call(wrapped, plain, torch.randn(2, 4))
    assert wrapped.export_count == 1


def test_a_second_derivative_is_refused():
    x = torch.ones(4, requires_grad=True)
    y = onnxopt.torch.wrap(Custom(lambda m, x: m.a(x).tanh()))(x)
    with pytest.raises(onnxopt.Error, match="twice"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


def test_what_the_loss_does_not_reach_keeps_none():
    module = Custom(lambda m, x: (m.a(x), m.b(x)))
    module.unused = nn.Parameter(torch.ones(2))
    wrapped, plain = pair(module)
    x = torch.randn(2, 4)
    for model in (wrapped, plain):
        model(x)[0].sum().backward()
    testing.assert_gradients_close(wrapped, plain)
    assert wrapped.b.weight.grad is None and wrapped.unused.grad is None


def test_tied_weights_share_one_gradient():
    module = Custom(lambda m, x: m.b(m.a(x).tanh()) @ m.a.weight)
    module.b.weight = module.a.weight
    assert_same_call(*pair(module), torch.randn(2, 4))


def test_two_forward_calls_come_before_one_backward():
    wrapped, plain = pair(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh()))
    x, y = torch.randn(2, 5, 4)
    for module in (wrapped, plain):
        loss = (module(x) * module(y)).sum()
        loss.backward(retain_graph=True)
        loss.backward()
    testing.assert_gradients_close(wrapped, plain)
    testing.assert_weights_close(wrapped, plain)
    assert wrapped.export_count == 1


def test_a_weight_changed_before_backward_is_noticed():
    wrapped = onnxopt.torch.wrap(Custom(lambda m, x: m.b(m.a(x))))
    y = wrapped(torch.ones(2, 4))
    wrapped.b.weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_buffers_attributes_and_inputs_are_updated():
    def function(m, x, counter):
        counter += 1
        y = m.a(x)
        m.total = m.total + y.detach().sum()
        with torch.no_grad():
            m.history.mul_(0.5).add_(y.mean(0))
        m.last = y.detach(), counter * 2
        return y * m.history + m.total

    module = Custom(function)
    for name in ("history", "total"):
        module.register_buffer(name, torch.ones(4))
    module.last = torch.zeros(2, 4), torch.zeros(())
    wrapped, plain = pair(module)
    for _ in range(3):
        assert_same_call(wrapped, plain, torch.randn(2, 4), torch.zeros(()))
        testing.assert_outputs_close(wrapped.last, plain.last)
    assert wrapped.export_count == 1


def test_the_gradient_passes_through_a_mutated_input():
    wrapped, plain = pair(Custom(lambda m, x: m.a(x.mul_(m.b.bias).relu_())))
    start = torch.randn(2, 4)
    found = []
    for module in (wrapped, plain):
        leaf = start.clone().requires_grad_()
        x = leaf * 2
        (module(x).sum() + x.square().sum()).backward()
        found.append((x, leaf.grad))
    testing.assert_outputs_close(*found)
    testing.assert_gradients_close(wrapped, plain)


def test_a_mutated_input_that_shares_memory_is_refused():
    wrapped = onnxopt.torch.wrap(Custom(lambda m, x, y: x.add_(1) * y))
    both = torch.zeros(8)
    assert wrapped(both[:4], both[4:] + 2).tolist() == [2] * 4
    with pytest.raises(onnxopt.Error, match="shares memory"):
        wrapped(both[:4], both[2:6])


def test_a_flag_that_forward_sets_is_followed():
    def function(m, x):
        m.odd = not m.odd
        return m.a(x) if m.odd else m.b(x)

    module = Custom(function)
    module.odd = False
    wrapped, plain = pair(module)
    for _ in range(4):
        assert_same_call(wrapped, plain, torch.randn(4))
    assert wrapped.export_count == 2


def test_dropout_draws_anew_and_backward_uses_its_mask():
    wrapped = onnxopt.torch.wrap(nn.Dropout(0.5))
    x = torch.ones(1000, requires_grad=True)
    first, second = wrapped(x), wrapped(x)
    first.sum().backward()
    assert torch.equal(x.grad, first) and not torch.equal(first, second)
    with torch.no_grad():
        assert wrapped(x).unique().tolist() == [0, 2]


@pytest.mark.parametrize(
    "layer",
    [
        nn.InstanceNorm1d(3, affine=True, track_running_stats=True),
        nn.BatchNorm1d(3, affine=False, track_running_stats=False),
    ],
    ids=["instance", "batch"],
)
def test_normalizations_use_the_batch_in_training(layer):
    wrapped, plain = pair(layer, dynamic={"input": [0, 2]})
    for shape in [(2, 3, 5), (4, 3, 7)]:
        assert_same_call(wrapped, plain, torch.randn(shape, requires_grad=True))


def test_attention_keeps_its_dropout():
    def attend(m, x, rate, **options):
        return F.scaled_dot_product_attention(m.a(x), m.b(x), x, dropout_p=rate, **options)

    wrapped, plain = pair(Custom(attend))
    x = torch.randn(1, 2, 3, 4)
    mask = torch.tensor([[True, False, True], [False] * 3, [True] * 3])
    for options in ({"is_causal": True}, {"attn_mask": mask, "scale": 0.3}):
        assert_same_call(wrapped, plain, x, 1e-12, **options)
    assert not torch.equal(wrapped(x, 0.5), wrapped(x, 0.5))


def test_recurrent_layers_work_but_not_dropout_between_them():
    wrapped, plain = pair(nn.LSTM(3, 2, num_layers=2, dropout=0.5))
    x = torch.randn(4, 2, 3)
    with pytest.raises(onnxopt.Error, match="dropout between"):
        wrapped(x)
    assert_same_call(wrapped.eval(), plain.eval(), x)


def test_a_normalised_sum_keeps_its_statistics():
    """onnxruntime would fuse the two nodes into one that does not give them."""

    def forward(self, x, y):
        return F.layer_norm(x + y, (4,), self.a.bias, self.b.bias)

    wrapped, plain = pair(Custom(forward))
    assert_same_call(wrapped, plain, torch.randn(2, 3, 4), torch.randn(2, 3, 4))


def test_attention_with_a_learned_bias_may_be_viewed():
    """As in T5."""

    def forward(self, x):
        heads = self.a(x).view(2, 4, 2, 2).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads, self.b.weight[None, None])
        return mixed.transpose(1, 2).contiguous().view(2, 4, 4)

    assert_same_call(*pair(Custom(forward)), torch.randn(2, 4, 4))
