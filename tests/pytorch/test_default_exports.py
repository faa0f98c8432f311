"""Models as `torch.onnx.export(model, arguments)` writes them: joint trains every weight."""

import copy
import importlib.util
import sys
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from safetensors.torch import save_file
from torch import nn

from architectures import trained_looking
from exporting import EXPORTERS, assert_near, autograd
from support import SHARED, optimize, refusal, run, signature


def default_export(module, arguments, exporter, folder):
    path = folder / f"{len(list(folder.iterdir()))}.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, arguments, path, dynamo=exporter == "dynamo", verbose=False)
    return path


def feeds_for(path, arguments):
    names = [value.name for value in onnx.load(path, load_external_data=False).graph.input]
    return {name: value.numpy() for name, value in zip(names, arguments, strict=True)}


def parameters_of(joint):
    """Each parameter's value. The second copy of a tied weight would count it twice."""
    entries = [
        e for e in signature(joint)["inputs"] if e["kind"] == "parameter" and not e["target"]
    ]
    stored = {t.name: numpy_helper.to_array(t) for t in joint.graph.initializer}
    return {entry["name"]: stored[entry["name"]] for entry in entries}


def gradients_of(joint, feeds, output, seed):
    (entry,) = (e for e in signature(joint)["inputs"] if e["kind"] == "seed")
    results = run(joint, feeds | {entry["name"]: seed})
    assert_near(results[entry["target"]], output, "the output")
    return results


def moved(module, steps):
    other = copy.deepcopy(module)
    with torch.no_grad():
        for name, weight in other.named_parameters():
            weight += torch.as_tensor(steps.get(name, 0), dtype=weight.dtype)
    return other


def compare_one_by_one(stored, results, weights):
    """Of the parameters that the file holds as they are, transposed or with unit axes. Takes those
    out of both dictionaries."""
    for name, (value, gradient) in list(weights.items()):
        holders = [
            (other, layout)
            for other, candidate in stored.items()
            for layout in ([np.asarray, np.transpose] if min(value.shape) > 1 else [np.asarray])
            if np.array_equal(candidate.squeeze(), layout(value).squeeze())
        ]
        if holders:
            other, layout = holders[0]
            expected = layout(gradient).reshape(stored.pop(other).shape)
            assert_near(results[f"{other}.grad"], expected, name)
            del weights[name]


def zoo():
    if not SHARED:
        return []
    spec = importlib.util.spec_from_file_location("make_zoo", SHARED / "zoo" / "make_zoo.py")
    script = sys.modules["make_zoo"] = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "0")  # the script would set it for all later tests
        patch.setattr(sys, "dont_write_bytecode", True)
        spec.loader.exec_module(script)
    return [pytest.param(script, each.__name__, id=each.__name__) for each in script.STANDARD]


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize(("script", "name"), zoo())
def test_every_weight_of_the_zoo_gets_pytorchs_gradient(script, name, exporter, tmp_path):
    case = script.build(name, tiny=True)
    module = case.module.requires_grad_(True)
    path = default_export(module, case.args, exporter, tmp_path)
    output, seed, weights = autograd(module, case.args)
    joint = optimize(path, "decompose,joint")
    results = gradients_of(joint, feeds_for(path, case.args), output, seed)
    stored = parameters_of(joint)
    compare_one_by_one(stored, results, weights)
    assert bool(stored) == bool(weights), f"unaccounted for: {[*stored, *weights]}"
    if not weights:
        return

    # The exporter computed the rest from the parameters. Each parameter takes a step that raises
    # the loss equally, and the steps of what the file holds must raise it by the sum of those. A
    # weight without its gradient would leave a whole share missing.
    share = 1e-3 * min(
        np.linalg.norm(gradient) for _, gradient in weights.values() if gradient.any()
    )
    steps = {n: share * g / (g**2).sum() for n, (_, g) in weights.items() if g.any()}
    ends = [
        parameters_of(optimize(default_export(other, case.args, exporter, tmp_path), "joint"))
        for other in (moved(module, {n: sign * s for n, s in steps.items()}) for sign in (1, -1))
    ]
    rises = [
        np.sum((ends[0][n].astype(np.float64) - ends[1][n]) / 2 * results[f"{n}.grad"])
        for n in stored
    ]
    assert all(rises), "a constant is trained"
    assert sum(rises) / share == pytest.approx(len(steps), abs=0.1)


class Fresh(nn.Module):
    """Its biases are zeros and its scales ones, and its blocks are clones."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(40, 8), nn.Linear(8, 40, bias=False)
        self.head.weight = self.embed.weight
        block = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.Tanh())
        self.blocks = nn.Sequential(block, copy.deepcopy(block))
        self.shared, self.pool = nn.Linear(8, 8), nn.Linear(8, 8)
        self.conv = nn.Conv1d(8, 8, 1)
        self.groups = nn.Sequential(nn.GroupNorm(2, 8), nn.Tanh(), nn.GroupNorm(2, 8))
        self.norms = nn.Sequential(nn.BatchNorm1d(8), nn.Tanh(), nn.BatchNorm1d(8))
        for name, weight in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(weight)

    def forward(self, ids):
        x = self.shared(self.shared(self.blocks(self.embed(ids))).tanh())
        x = self.norms(self.groups(self.conv(x.transpose(1, 2))).tanh()).transpose(1, 2)
        return self.head(x + self.pool(x.mean(1))[:, None])


def fresh():
    torch.manual_seed(0)
    return Fresh().eval(), (torch.randint(40, (2, 5)),)


@pytest.mark.parametrize("first", ["", "decompose,"])
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_an_untrained_module_takes_pytorchs_steps(exporter, first, tmp_path):
    """Exporters merge its equal weights, drop its biases and store its tied matrix twice."""
    module, arguments = fresh()
    path = default_export(module, arguments, exporter, tmp_path)
    step = optimize(path, f"{first}loss(kind=mean),joint,optimizer(kind=sgd,lr=0.5)")
    targets = {e["name"]: e["target"] for e in signature(step)["outputs"] if e["target"]}
    feeds, state = feeds_for(path, arguments), {}
    optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
    for _ in range(3):
        results = run(step, feeds | state)
        state = {target: results[name] for name, target in targets.items()}
        optimizer.zero_grad()
        module(*arguments).mean().backward()
        optimizer.step()
    save_file({name: torch.tensor(a) for name, a in state.items()}, tmp_path / "w.safetensors")
    bound = optimize(path, f'bind-weights(file="{tmp_path}/w.safetensors")')
    (output,) = run(bound, feeds).values()
    assert_near(output, module(*arguments).detach().numpy(), "the output")


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_layer_is_frozen_by_the_modules_name_for_it(exporter, tmp_path):
    module = nn.Sequential(nn.Sequential(nn.Linear(4, 6), nn.ReLU()), nn.Linear(6, 2))
    path = default_export(module.eval(), (torch.randn(2, 3, 4),), exporter, tmp_path)
    for options, shapes in [("freeze=0.*", [(2,), (6, 2)]), ("wrt=0.0.weight", [(4, 6)])]:
        chosen = parameters_of(optimize(path, f"decompose,joint({options})"))
        assert sorted(array.shape for array in chosen.values()) == shapes


def checkpoint(module, folder):
    """The pipeline that binds the module's state, as DataParallel would have saved it."""
    state = {f"module.{name}": tensor.clone() for name, tensor in module.state_dict().items()}
    save_file(state, folder / "w.safetensors")
    return f'bind-weights(file="{folder}/w.safetensors")'


def test_a_modules_checkpoint_binds_into_its_optimised_export(tmp_path):
    module, arguments = fresh()
    path = default_export(module, arguments, "dynamo", tmp_path)
    other = moved(module, {n: torch.randn_like(w) / 4 for n, w in module.named_parameters()})
    bound = optimize(path, checkpoint(trained_looking(other), tmp_path))
    (output,) = run(bound, feeds_for(path, arguments)).values()
    assert_near(output, other(*arguments).detach().numpy(), "the output")


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_checkpoint_whose_normalization_was_folded_is_refused(exporter, bias, tmp_path):
    module = nn.Sequential(nn.Conv2d(2, 2, 1, bias=bias), nn.BatchNorm2d(2), nn.Linear(3, 3))
    path = default_export(trained_looking(module), (torch.randn(1, 2, 3, 3),), exporter, tmp_path)
    error = refusal(path, checkpoint(module, tmp_path))
    assert "folded" in error
    assert '"1.running_mean"' in error
