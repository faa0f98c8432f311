"""onnxopt.torch: whole training loops against PyTorch's."""

import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import onnxopt.torch
from exporting import export
from onnxopt import testing
from ranks import fit, fit_one_rank, half_used
from wrapping import DEVICES, assert_same_call, pair


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.LayerNorm(16), nn.Linear(16, 3))


def convolutional():
    torch.manual_seed(0)
    layers = [nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU()]
    layers += [nn.MaxPool2d(2), nn.Conv2d(4, 4, 3), nn.Flatten(), nn.Linear(16, 3)]
    return nn.Sequential(*layers)


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize(("make", "shape"), [(mlp, (6,)), (convolutional, (2, 8, 8))])
def test_sixteen_repeats_agree(make, shape, training, device):
    modules = pair(make().to(device).train(training))
    optimizers = [torch.optim.SGD(m.parameters(), lr=0.02, momentum=0.9) for m in modules]
    for _ in range(16):
        x, target = torch.randn(8, *shape, device=device), torch.randn(8, 3, device=device)
        outputs = [module(x) for module in modules]
        for output, optimizer in zip(outputs, optimizers, strict=True):
            optimizer.zero_grad()
            F.mse_loss(output, target).backward()
            optimizer.step()
        testing.assert_outputs_close(*outputs, rtol=1e-4, atol=1e-5)
        testing.assert_gradients_close(*modules, rtol=1e-4, atol=1e-5)
        testing.assert_weights_close(*modules, rtol=1e-4, atol=1e-5)
    testing.assert_optimizer_state_close(*optimizers)
    assert modules[0].export_count == 1


def test_statistics_are_updated_under_no_grad():
    with torch.no_grad():
        wrapped, plain = pair(convolutional())
        for _ in range(2):
            assert_same_call(wrapped, plain, torch.randn(3, 2, 8, 8))


@pytest.mark.parametrize("device", DEVICES)
def test_two_graphs_run_on_the_tensors_themselves(device, monkeypatch):
    runs, given, made = [], set(), set()
    run, bind = onnxruntime.InferenceSession.run_with_iobinding, onnxruntime.IOBinding.bind_input

    def spy_on_run(session, binding):
        run(session, binding)
        runs.append(session)
        made.update(value.data_ptr() for value in binding.get_outputs())

    def spy_on_bind(binding, *arguments):
        given.add(arguments[-1])
        bind(binding, *arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", spy_on_run)
    monkeypatch.setattr(onnxruntime.IOBinding, "bind_input", spy_on_bind)
    wrapped = onnxopt.torch.wrap(mlp().to(device))
    x = torch.randn(2, 6, device=device)
    y = wrapped(x)
    gradients = torch.autograd.grad(y.sum(), list(wrapped.parameters()))
    assert len(runs) == len(set(runs)) == 2
    assert runs[0].get_providers()[0] == f"{device.upper()}ExecutionProvider"
    assert {tensor.data_ptr() for tensor in (x, *wrapped.parameters())} <= given
    assert {tensor.data_ptr() for tensor in (y, *gradients)} <= made

    for mode in (torch.inference_mode, torch.no_grad):
        del runs[:]
        with mode():
            testing.assert_outputs_close(wrapped(x), y)
            assert not wrapped(x).requires_grad
        assert [len(session.get_outputs()) for session in runs] == [1, 1]


@pytest.mark.parametrize("device", DEVICES)
def test_two_processes_agree_with_one(device, tmp_path):
    plain = half_used().to(device)
    batches = torch.randn(5, 8, 4)
    torch.multiprocessing.spawn(fit_one_rank, (tmp_path, batches, device), nprocs=2)
    fit(plain, batches.to(device))
    for rank in range(2):
        testing.assert_weights_close(torch.load(tmp_path / f"{rank}.pt"), plain)


@pytest.mark.parametrize("device", DEVICES)
def test_distilgpt2_follows_pytorch_with_one_export(device):
    """Without dropout, whose draws differ. One model at a time, to spare memory."""
    name = "distilbert/distilgpt2"
    text = "The quick brown fox jumps over the lazy dog, and then it runs far into the woods. " * 12
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids

    def losses(prepare):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0
        )
        model = prepare(model.to(device).train())
        optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
        found = []
        for step, length in enumerate([12, 20, 7, 16, 31, 9, 24, 5, 18, 14]):
            ids = tokens[0, 3 * step :][: 2 * length].view(2, length).to(device)
            optimizer.zero_grad()
            loss = model(input_ids=ids, labels=ids).loss
            loss.backward()
            optimizer.step()
            found.append(loss.item())
        return found, getattr(model, "export_count", 0)

    dynamic = {"input_ids": [1], "labels": [1]}
    actual, exports = losses(lambda model: onnxopt.torch.wrap(model, dynamic=dynamic))
    expected, _ = losses(lambda model: model)
    testing.assert_outputs_close(actual, expected)
    assert exports == 1


def test_the_trainer_follows_pytorch():
    plain, x, target = mlp(), torch.randn(8, 6), torch.randn(8, 3)
    model = export(plain, (x,), "dynamo")
    trainer = onnxopt.Trainer(model, "loss(kind=mse),joint,optimizer(kind=adamw),simplify")
    optimizer = torch.optim.AdamW(plain.named_parameters())
    for _ in range(5):
        optimizer.zero_grad()
        loss = F.mse_loss(plain(x), target)
        loss.backward()
        optimizer.step()
        testing.assert_outputs_close(trainer.step({"x0": x, "target": target})["loss"], loss)
    testing.assert_weights_close(trainer, plain)
    testing.assert_optimizer_state_close(trainer, optimizer)
