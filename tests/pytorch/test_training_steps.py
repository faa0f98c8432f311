"""Training steps follow PyTorch's optimizers, and a LAMB written from its paper."""

import copy
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
import torchvision
import transformers as hf
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from torch import nn

from exporting import EXPORTERS, export, feeds_of
from support import onnxopt, optimize, run
from support.training import train

STEPS = 16
assert_close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5, equal_nan=False)


class Lamb(torch.optim.Optimizer):
    """Algorithm 2 of You et al., "Large Batch Optimization for Deep Learning", with phi(z) = z."""

    def __init__(self, parameters, lr=1e-3, betas=(0.9, 0.999), eps=1e-6, weight_decay=0.01):
        super().__init__(parameters, {"lr": lr})
        self.betas, self.eps, self.weight_decay = betas, eps, weight_decay

    @torch.no_grad()
    def step(self):
        (group,), (beta1, beta2) = self.param_groups, self.betas
        for x in (p for p in group["params"] if p.grad is not None):
            state = self.state[x]
            t = state["step"] = state.get("step", 0) + 1
            m = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * x.grad
            v = state["exp_avg_sq"] = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * x.grad**2
            r = m / (1 - beta1**t) / ((v / (1 - beta2**t)).sqrt() + self.eps)
            r += self.weight_decay * x
            x -= group["lr"] * (x.norm() / r.norm() if x.norm() and r.norm() else 1) * r


OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
OPTIMIZERS["lamb"] = Lamb


class ResNet(nn.Sequential):
    def __init__(self):
        block = torchvision.models.resnet.BasicBlock
        shortcut = nn.Sequential(nn.Conv2d(4, 8, 1, 2, bias=False), nn.BatchNorm2d(8))
        super().__init__(
            *(nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU()),
            *(nn.MaxPool2d(3, 2, 1), block(4, 4), block(4, 8, 2, shortcut)),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)),
        )


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
        rates = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        config = hf.BertConfig(vocab_size=32, num_hidden_layers=2, num_labels=4, **sizes, **rates)
        config.max_position_embeddings, config.initializer_range = 8, 0.2
        self.bert = hf.BertForSequenceClassification(config)

    def forward(self, ids):
        return self.bert(input_ids=ids).logits


def mlp():
    return nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 4))


class Twice(nn.Module):
    """One layer, and so one pair of statistics, is used twice."""

    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.BatchNorm1d(6, momentum=0.3), nn.Linear(6, 6, bias=False)

    def forward(self, x):
        return self.norm(self.linear(self.norm(x).tanh()))


MODELS = {
    "mlp": (mlp, lambda n: torch.randn(n, 6)),
    "resnet": (ResNet, lambda n: torch.randn(n, 3, 8, 8)),
    "bert": (Bert, lambda n: torch.randint(1, 32, (n, 5))),
    "twice": (Twice, lambda n: torch.randn(n, 6)),
}


@cache
def case(name, exporter="dynamo"):
    """A module, its export in evaluation mode, and batches of changing size."""
    make_module, make_input = MODELS[name]
    torch.manual_seed(0)
    module = make_module().eval()
    options = {}
    if exporter == "torchscript":
        options["do_constant_folding"] = False
        for parameter in module.parameters():  # it merges equal ones; the statistics stay equal
            parameter.data += 0.1 * torch.randn_like(parameter)
    batches = [(make_input(6 + i % 3), torch.randint(4, (6 + i % 3,))) for i in range(STEPS)]
    return module, export(module, (batches[0][0],), exporter, **options), batches


def feeds(batches):
    return [feeds_of((x,)) | {"target": y.numpy()} for x, y in batches]


def step_of(model, kind, options, after=""):
    spelled = "".join(f", {key}={str(value).lower()}" for key, value in options.items())
    spelled = spelled.replace("_", "-")
    return optimize(
        model,
        f"mode(train=true),loss(kind=cross-entropy),joint,optimizer(kind={kind}{spelled}){after}",
    )


def torch_history(module, kind, options, batches, rates=None):
    """Like `train`, computed in float64. Returns the trained module too."""
    module, options = copy.deepcopy(module).double().train(), dict(options)
    clip_norm = options.pop("clip_norm", None)
    if "beta1" in options:
        options["betas"] = options.pop("beta1"), options.pop("beta2")
    optimizer = OPTIMIZERS[kind](module.parameters(), **options)
    history = []
    for index, (x, y) in enumerate(batches):
        optimizer.zero_grad()
        loss = F.cross_entropy(module(x.double() if x.is_floating_point() else x), y)
        loss.backward()
        if clip_norm:
            nn.utils.clip_grad_norm_(module.parameters(), clip_norm)
        if rates:
            optimizer.param_groups[0]["lr"] = rates[index]
        optimizer.step()
        state = {n: v for n, v in module.state_dict().items() if v.is_floating_point()}
        for name, parameter in module.named_parameters():
            for key, value in optimizer.state[parameter].items():
                state["step" if key == "step" else f"{name}.{key}"] = value
        history.append(
            (loss.item(), {n: torch.as_tensor(v).numpy().copy() for n, v in state.items()})
        )
    return history, module.float().eval()


def assert_follows(actual, expected):
    for index, ((loss, state), (their_loss, theirs)) in enumerate(
        zip(actual, expected, strict=True)
    ):
        assert_close(loss, their_loss, err_msg=f"loss of step {index}")
        assert state.keys() - {"step", "skipped_steps"} == theirs.keys() - {"step"}
        for name, value in theirs.items():
            assert state[name].shape == value.shape, name
            assert_close(state[name], value, err_msg=f"{name} after step {index}")


# The gradient of attention's key bias is zero but for rounding, which Adam's default eps would blow
# up to steps of either sign, in PyTorch as much as here. So BERT gets a larger one.
@pytest.mark.parametrize("after", ["", ",simplify"])
@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("name", ["mlp", "resnet", "bert"])
def test_sixteen_steps(name, kind, after):
    module, model, batches = case(name)
    options = {"lr": 0.02, "momentum": 0.9} if kind == "sgd" else {}
    if name == "bert" and kind != "sgd":
        options["eps"] = 1e-4
    actual = train(step_of(model, kind, options, after), feeds(batches))
    assert_follows(actual, torch_history(module, kind, options, batches)[0])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("sgd", {}),
        ("sgd", {"lr": 0.1, "weight_decay": 0.1, "dampening": 0.5}),
        ("sgd", {"lr": 0.1, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.05}),
        ("sgd", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.05}),
        ("sgd", {"lr": 0.1, "clip_norm": 0.8}),
        ("adam", {"lr": 0.02, "weight_decay": 0.1, "beta1": 0.7, "beta2": 0.9, "eps": 0.01}),
        ("adam", {"lr": 0.02, "beta1": 0.0, "beta2": 0.99999}),
        ("adamw", {"lr": 0.02, "weight_decay": 0.3, "clip_norm": 0.1}),
        ("lamb", {"lr": 0.05, "weight_decay": 0.2, "clip_norm": 0.8}),
    ],
    ids=str,
)
def test_options(kind, options):
    module, model, batches = case("mlp")
    actual = train(step_of(model, kind, options), feeds(batches))
    assert_follows(actual, torch_history(module, kind, options, batches)[0])


def test_a_schedule_needs_no_new_graph():
    module, model, batches = case("mlp")
    rates = [0.05 / (1 + index) for index in range(STEPS)]
    scheduled = [f | {"lr": np.array(r, "f")} for f, r in zip(feeds(batches), rates, strict=True)]
    actual = train(step_of(model, "adamw", {}, ",simplify"), scheduled)
    assert_follows(actual, torch_history(module, "adamw", {}, batches, rates)[0])


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["resnet", "twice"])
def test_statistics_that_are_merged_or_shared(name, exporter):
    module, model, batches = case(name, exporter)
    actual = train(step_of(model, "sgd", {"lr": 0.02}), feeds(batches))
    assert_follows(actual, torch_history(module, "sgd", {"lr": 0.02}, batches)[0])


def test_a_model_exported_in_training_mode():
    module, _, batches = case("resnet", "torchscript")
    training = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    model = export(copy.deepcopy(module), (batches[0][0],), "torchscript", **training)
    module = copy.deepcopy(module)
    stored = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in model.graph.initializer}
    module.load_state_dict(stored, strict=False)  # tracing may have moved the statistics
    actual = train(step_of(model, "sgd", {}), feeds(batches))
    assert_follows(actual, torch_history(module, "sgd", {}, batches)[0])
    x = batches[1][0]
    assert_close(run(optimize(model, "mode(train=false)"), feeds_of((x,)))["y"], module(x).detach())


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_mode_says_what_the_exporter_folded(exporter, tmp_path):
    module, _, batches = case("resnet")
    options = {"optimize": True} if exporter == "dynamo" else {}
    onnx.save(export(module, (batches[0][0],), exporter, **options), tmp_path / "model.onnx")
    said = onnxopt("-p", "mode(train=true)", tmp_path / "model.onnx").stderr
    assert "folded 6 BatchNormalization nodes away" in said


@pytest.mark.parametrize(
    ("exporter", "words"), [("dynamo", "removed 1 Dropout node"), ("torchscript", "no Dropout")]
)
def test_mode_says_what_the_exporter_removed(exporter, words, tmp_path):
    module = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.Tanh()).eval()
    onnx.save(export(module, (torch.zeros(3, 2),), exporter), tmp_path / "model.onnx")
    assert words in onnxopt("-p", "mode(train=true)", tmp_path / "model.onnx").stderr


@pytest.mark.parametrize("weightless", [False, True])
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_stopping_and_resuming_changes_nothing(kind, weightless, tmp_path):
    _, model, batches = case("resnet")
    options = {"momentum": 0.9, "dampening": 0.1} if kind == "sgd" else {}
    step = step_of(model, kind, options)
    whole = list(train(step, feeds(batches)))
    save_file(whole[6][1], tmp_path / "checkpoint")
    binding = f'bind-weights(file="{tmp_path / "checkpoint"}")'
    resumed = optimize(step, f"strip-weights,{binding}" if weightless else binding)
    rest = list(train(resumed, feeds(batches[7:])))
    np.testing.assert_equal(rest, whole[7:])


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_trained_weights_bind_into_the_inference_model(exporter, tmp_path):
    module, model, batches = case("resnet", exporter)
    options = {"lr": 0.02, "momentum": 0.9}
    *_, (_, state) = train(step_of(model, "sgd", options), feeds(batches))
    save_file(state, tmp_path / "trained")
    trained = optimize(model, f'bind-weights(file="{tmp_path / "trained"}"),simplify')
    assert [value.name for value in trained.graph.input] == ["x0"]
    x = batches[0][0]
    expected = torch_history(module, "sgd", options, batches)[1](x).detach()
    assert_close(run(trained, feeds_of((x,)))["y"], expected)


def test_minilm_fine_tunes():
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    step = optimize(path, "loss(kind=mse),joint,optimizer(kind=adamw, lr=1e-4, clip-norm=1)")
    ids = np.random.default_rng(0).integers(1000, 20000, (2, 8))
    batch = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    # Each sentence is to be embedded as the other one was.
    target = run(path, batch)["last_hidden_state"][::-1].copy()
    losses = [loss for loss, _ in train(step, [batch | {"target": target}] * 8)]
    assert all(np.diff(losses) < 0) and losses[-1] < 0.7 * losses[0], losses
