"""Accumulation, groups of parameters and a frozen backbone follow PyTorch."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import save_file
from torch import nn

from exporting import EXPORTERS, export, feeds_of
from support import optimize, run
from support.training import train
from test_training_steps import OPTIMIZERS, assert_close, case, feeds, step_of


def assert_has(state, tensors):
    for name, value in tensors:
        assert_close(state[name], value.detach().numpy(), err_msg=name)


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_accumulation_with_a_bad_batch(kind):
    module, model, batches = case("resnet", "torchscript")
    options = {"lr": 0.02, "weight_decay": 0.1} | ({"momentum": 0.9} if kind == "sgd" else {})
    step = step_of(model, kind, options | {"accumulate": 3, "clip_norm": 0.5}, ",simplify")
    bad = (batches[0][0] * np.inf, batches[0][1])
    history = [state for _, state in train(step, feeds([*batches[:4], bad, *batches[4:9]]))]
    assert history.pop(4)["skipped_steps"] == 1
    module = copy.deepcopy(module).double().train()
    optimizer = OPTIMIZERS[kind](module.parameters(), **options)
    for index, (state, (x, y)) in enumerate(zip(history, batches[:9], strict=True)):
        (F.cross_entropy(module(x.double()), y) / 3).backward()
        if index % 3 == 2:
            nn.utils.clip_grad_norm_(module.parameters(), 0.5)
            optimizer.step()
            optimizer.zero_grad()
        assert_has(state, (e for e in module.state_dict().items() if e[1].is_floating_point()))


class Tagger(nn.Module):
    """On a sequence, exporters transpose each matrix and make up a name for it."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 7, bias=False))
        self.classifier = nn.Linear(7, 4)

    def forward(self, x):
        return self.classifier(self.encoder(x).tanh()).mean(1)


@pytest.fixture(scope="module", params=EXPORTERS)
def tagger(request):
    torch.manual_seed(0)
    module = Tagger().eval()
    batches = [(torch.randn(4, 3, 5), torch.randint(4, (4,))) for _ in range(6)]
    options = {"optimize": True} if request.param == "dynamo" else {}
    return module, export(module, (batches[0][0],), request.param, **options), batches


@pytest.mark.parametrize("between", ["", "simplify,"])
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_groups_by_module_names_under_a_schedule(kind, between, tagger):
    module, model, batches = tagger
    assert "classifier.weight" not in [tensor.name for tensor in model.graph.initializer]
    groups = "group=classifier.*, group-lr=0.1, group=*.bias, group-decay=0"
    groups += ", group=encoder.2.weight, group-lr=0.04, group-decay=0.5"
    optimizer = f"optimizer(kind={kind}, lr=0.01, weight-decay=0.2, {groups})"
    step = optimize(model, f"loss(kind=cross-entropy),joint,{between}{optimizer}")
    scheduled = [f | {"lr": np.array(0.01 / (1 + i), "f")} for i, f in enumerate(feeds(batches))]
    *_, (_, state) = train(step, scheduled)

    module = copy.deepcopy(module).double()
    settings = [(0.01, 0.2), (0.01, 0), (0.04, 0.5), (0.1, 0.2), (0.1, 0)]
    optimizers = [
        OPTIMIZERS[kind]([parameter], lr=lr, weight_decay=decay)
        for parameter, (lr, decay) in zip(module.parameters(), settings, strict=True)
    ]
    schedules = [torch.optim.lr_scheduler.LambdaLR(o, lambda i: 1 / (1 + i)) for o in optimizers]
    for x, y in batches:
        module.zero_grad()
        F.cross_entropy(module(x.double()), y).backward()
        for stepper in optimizers + schedules:
            stepper.step()
    x, y = batches[0]
    assert_close(run(step, feeds(batches)[0] | state)["y"], module(x.double()).detach())


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.BatchNorm1d(6), nn.Dropout())

    def forward(self, x):
        return F.dropout(self.features(x), 0.5, self.training)


class Classifier(nn.Module):
    """Both BatchNorms start alike, so exporters merge their weights and statistics."""

    def __init__(self, calls_backbone):
        super().__init__()
        self.calls_backbone, self.backbone = calls_backbone, Backbone()
        self.head = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.BatchNorm1d(6), nn.Tanh())

    def forward(self, x):
        return self.head((self.backbone if self.calls_backbone else self.backbone.features)(x))


def exported_with_dropout(module, x, exporter):
    module = copy.deepcopy(module).train()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d):
            layer.eval()
    options = {"optimize": True}
    if exporter == "torchscript":
        options = {"training": torch.onnx.TrainingMode.PRESERVE, "do_constant_folding": False}
    return export(module, (x,), exporter, **options)


@pytest.mark.parametrize("calls_backbone", [True, False])
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_frozen_backbone_keeps_its_statistics(exporter, calls_backbone, tmp_path):
    torch.manual_seed(0)
    module = Classifier(calls_backbone)
    batches = [(torch.randn(8, 6), torch.randint(6, (8,))) for _ in range(5)]
    model = exported_with_dropout(module, batches[0][0], exporter)
    assert sum(node.op_type == "Dropout" for node in model.graph.node) == 1 + calls_backbone

    module.double().backbone.eval().requires_grad_(False)
    optimizer = torch.optim.SGD(module.head.parameters(), lr=0.1)
    losses = []
    for x, y in batches:
        optimizer.zero_grad()
        losses.append(F.cross_entropy(module(x.double()), y))
        losses[-1].backward()
        optimizer.step()

    rest = "loss(kind=cross-entropy),joint(freeze=backbone.*),optimizer(kind=sgd, lr=0.1)"
    for modes in [
        "mode(train=false),mode(train=true, keep=backbone.*)",
        "mode(train=false),mode(train=true, on=head)",
        "mode(train=true),mode(train=false, on=backbone.*)",
    ]:
        history = list(train(optimize(model, f"{modes},{rest}"), feeds(batches)))
        assert_close([loss for loss, _ in history], [loss.item() for loss in losses])
        state = history[-1][1]
        assert not any("backbone" in name for name in state)
        assert_has(state, (e for e in module.head.named_buffers("head") if "running" in e[0]))

    save_file(state, tmp_path / "trained")
    trained = optimize(model, f'bind-weights(file="{tmp_path / "trained"}"),mode(train=false)')
    x = batches[0][0]
    assert_close(run(trained, feeds_of((x,)))["y"], module.eval()(x.double()).detach())
