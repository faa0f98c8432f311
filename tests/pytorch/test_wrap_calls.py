"""onnxopt.torch: arguments, results, guards and refusals."""

import collections
import copy
import dataclasses
import logging
import pickle
import warnings

import onnx
import pytest
import torch
from torch import nn

import onnxopt.torch
from onnxopt import testing
from wrapping import Custom, assert_same_call, pair


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)
        self.offset = 0.0

    def forward(self, x, scale=2.0, *, shift=None):
        y = self.layer(x.float()) * scale + self.offset + self.training
        return y if shift is None else y + shift


def test_it_exports_again_only_when_a_guard_fails():
    wrapped, plain = pair(Scaled(), dynamic={"x": [0]})
    assert wrapped.export_count == 0

    def exports(*args, **kwargs):
        before = wrapped.export_count
        assert_same_call(wrapped, plain, *args, **kwargs)
        return wrapped.export_count - before

    x = torch.randn(2, 4)
    assert exports(x) == 1
    assert [exports(torch.randn(size, 4)) for size in (2, 7, 1)] == [0, 0, 0]
    assert exports(x=x) == 0
    assert exports(torch.randn(4, 5).t()) == 0
    assert exports(x.double()) == 1
    assert exports(torch.randn(2, 3, 4)) == 1
    assert exports(torch.randn(2, 5, 4)) == 1
    assert [exports(x, 3.0), exports(x, scale=3.0), exports(x, 4.0)] == [1, 0, 1]
    assert exports(x, shift=torch.randn(3, requires_grad=True)) == 1
    assert exports(x.clone().requires_grad_()) == 1
    for change in (
        lambda module: module.eval(),
        lambda module: module.layer.bias.requires_grad_(False),
        lambda module: setattr(module, "offset", 1.0),
    ):
        change(wrapped), change(plain)
        assert [exports(x), exports(x)] == [1, 0]
    for module in (wrapped, plain):
        module.train().requires_grad_().offset = 0.0
    assert exports(x) == 0


def test_a_callback_gives_the_dynamic_axes_once():
    seen = []

    def axes(batch):
        seen.append(batch["x"].shape)
        return {"batch.x": [0]}

    class Named(nn.Linear):
        def forward(self, batch):
            return super().forward(batch["x"])

    wrapped, plain = pair(Named(4, 2), dynamic=axes)
    for size in (1, 3, 0):
        assert_same_call(wrapped, plain, {"x": torch.randn(size, 4)})
    assert (seen, wrapped.export_count) == ([(1, 4)], 1)


def test_a_wrong_dynamic_name_is_an_error():
    with pytest.raises(onnxopt.Error, match='"y", but the tensors are x'):
        onnxopt.torch.wrap(Scaled(), dynamic={"y": [0]})(torch.ones(1, 4))


@pytest.mark.parametrize(
    ("function", "sizes", "exports"),
    [
        (lambda m, x, y: m.a(x) if x.shape[0] > 3 else m.b(x), [5, 6, 2, 3], 2),
        (lambda m, x, y: m.a(x).squeeze(0), [3, 1, 2], 2),
        (lambda m, x, y: (m.a(x) + y, x.shape[0] * 2), [3, 5], 1),
    ],
    ids=["branch", "squeeze", "size"],
)
def test_what_a_trace_assumed_of_dynamic_sizes_is_guarded(function, sizes, exports):
    wrapped, plain = pair(Custom(function), dynamic={"args": [0]})
    for size in sizes:
        assert_same_call(wrapped, plain, torch.randn(size, 4), torch.randn(size, 4))
    assert wrapped.export_count == exports


def test_dynamic_sizes_that_were_equal_may_broadcast_later():
    wrapped, plain = pair(Custom(lambda m, x, y: m.a(x) + m.b(y)), dynamic={"args": [0]})
    for left, right in [(3, 3), (3, 1), (1, 1)]:
        assert_same_call(wrapped, plain, torch.randn(left, 4), torch.randn(right, 4))


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    x: torch.Tensor
    label: str


Pair = collections.namedtuple("Pair", "left right")


def test_nested_values_go_in_and_out():
    def function(m, batch, items, *, table):
        y = m.a(batch.x) + items[0] * items[1][0] + table["bias"]
        return {"batch": Batch(y, batch.label + "!"), "rest": [Pair(m.b(y), None), (y.argmax(), 7)]}

    wrapped, plain = pair(Custom(function))
    for _ in range(2):
        arguments = Batch(torch.randn(2, 4), "a"), [torch.randn(4), (torch.randn(4),)]
        table = {"bias": torch.randn(4)}
        actual, expected = (module(*arguments, table=table) for module in (wrapped, plain))
        testing.assert_outputs_close(actual, expected)
        assert (type(actual["batch"]), type(actual["rest"][0])) == (Batch, Pair)
        for result in (actual, expected):
            (result["batch"].x.sum() + result["rest"][0].left.square().sum()).backward()
        testing.assert_gradients_close(wrapped, plain)
    assert wrapped.export_count == 1


def test_outputs_may_be_inputs_repeated_detached_or_constant():
    def function(m, x):
        y = m.a(x)
        return x, y, y, y.detach(), torch.ones(2), y > 0, m.b.bias, y.sum(), "text"

    wrapped, plain = pair(Custom(function))
    assert_same_call(wrapped, plain, torch.randn(2, 4, requires_grad=True))[4].zero_()
    x = torch.randn(2, 4, requires_grad=True)
    result = wrapped(x)
    assert result[0] is x and result[1] is result[2] and result[6] is wrapped.b.bias
    assert result[4].tolist() == [1, 1]


def test_a_module_that_computes_nothing():
    x = torch.ones(2)
    assert onnxopt.torch.wrap(nn.Identity())(x) is x


def test_one_tensor_given_twice_is_not_remembered_as_one():
    wrapped, plain = pair(Custom(lambda m, x, y: m.a(x) - 2 * y))
    x, y = torch.randn(2, 2, 4)
    for arguments in [(x, x), (x, y)]:
        testing.assert_outputs_close(wrapped(*arguments), plain(*arguments))


def test_captured_tensors_are_read_at_each_call_and_get_gradients():
    scale = torch.randn(4, requires_grad=True)
    shift = torch.randn(4)
    wrapped, plain = pair(Custom(lambda m, x: m.a(x) * scale + shift))

    def check(x):
        results = [module(x) for module in (wrapped, plain)]
        testing.assert_outputs_close(*results)
        testing.assert_outputs_close(*(torch.autograd.grad(y.sum(), scale) for y in results))

    check(shift)  # an argument too, for now
    shift += 1
    check(torch.randn(4))
    assert wrapped.export_count == 1
    shift = torch.randn(4)
    check(torch.randn(4))


def test_modules_may_print_and_log(capsys, caplog):
    def function(m, x):
        y = m.a(x)
        print("got", y, y.shape, f"{y.mean():.3f} {y.sum().item():.3f}")
        logging.getLogger("module").warning("shape %s", x.shape)
        return y

    wrapped, plain = pair(Custom(function))
    wrapped(torch.randn(2, 4))
    assert "got" in capsys.readouterr().out and "shape" in caplog.text
    assert_same_call(wrapped, plain, torch.randn(2, 4))


def data_dependent(m, x):
    return m.a(x) if x.sum() > 0 else m.b(x)


def test_what_cannot_be_exported_is_an_error():
    with pytest.raises(onnxopt.Error, match=r"(?s)cannot export Custom.*data-dependent"):
        onnxopt.torch.wrap(Custom(data_dependent))(torch.ones(4))


def test_the_fallback_warns_once_and_runs_in_pytorch():
    wrapped, plain = pair(Custom(data_dependent), fallback=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in (torch.ones(4), -torch.ones(4), torch.ones(2, 4)):
            assert_same_call(wrapped, plain, x)
    ours = [str(w.message) for w in caught if w.category is onnxopt.ModelWarning]
    assert len(ours) == 1 and "runs in PyTorch" in ours[0]


def test_an_operator_with_a_gradient_of_its_own_is_refused():
    module = Custom(
        lambda m, x: (
            torch.onnx.ops.symbolic("acme::Warp", (m.a(x),), dtype=x.dtype, shape=x.shape) + m.b(x)
        )
    )
    with pytest.raises(onnxopt.Error, match=r"onnx_symbolic.* with its own backward"):
        onnxopt.torch.wrap(module)(torch.ones(4))


def test_autocast_is_refused():
    with torch.autocast("cpu"), pytest.raises(onnxopt.Error, match="autocast"):
        onnxopt.torch.wrap(Scaled())(torch.ones(1, 4))


def test_changing_a_container_argument_is_refused():
    module = Custom(lambda m, items: items.append(m.a(items[0])))
    with pytest.raises(onnxopt.Error, match="among its arguments"):
        onnxopt.torch.wrap(module)([torch.ones(4)])


def test_the_graphs_can_be_dumped(tmp_path):
    onnxopt.torch.wrap(Scaled(), dump=tmp_path)(torch.ones(1, 4))
    files = sorted((tmp_path / "0").iterdir())
    assert [file.name for file in files] == ["backward.onnx", "exported.onnx", "forward.onnx"]
    for file in files:
        onnx.checker.check_model(file, full_check=True)
    targets = {entry["target"] for entry in onnxopt.signature(files[0])["outputs"]}
    assert targets == {"self.layer.weight", "self.layer.bias"}


def test_the_wrapper_stands_in_for_the_module():
    plain = Scaled()
    wrapped = onnxopt.torch.wrap(plain)
    assert list(wrapped.state_dict()) == list(plain.state_dict())
    assert dict(wrapped.named_parameters()).keys() == dict(plain.named_parameters()).keys()
    assert wrapped.layer is plain.layer and wrapped.eval() is wrapped and not plain.training
    other = Scaled()
    nn.Sequential(wrapped).load_state_dict(nn.Sequential(other).state_dict())
    testing.assert_weights_close(plain, other)
    wrapped(torch.ones(1, 4))
    for clone in (copy.deepcopy(wrapped), pickle.loads(pickle.dumps(wrapped))):
        assert clone.layer is not plain.layer and clone.export_count == 0
    assert_same_call(clone, plain, torch.randn(1, 4))
    assert wrapped.double().layer.weight.dtype == torch.float64
