"""Exporters merge, drop, repeat and fold weights. Training still gives PyTorch's model."""

import copy
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune

from architectures import trained_looking
from exporting import (
    EXPORTERS,
    assert_gradients_match,
    assert_near,
    default_export,
    export,
    feeds_for,
    moved,
    parameters_of,
)
from support import onnxopt, optimize, refusal, run, signature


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


class Made(nn.Module):
    """Of a function and what it reads. A plain tensor becomes a buffer."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            if type(part) is torch.Tensor:
                self.register_buffer(name, part)
            else:
                setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def linear():
    return nn.Linear(8, 8)


def weight(*shape, fill=torch.randn):
    return nn.Parameter(fill(shape))


def plain_beside_affine(norm, **plain):
    return nn.Sequential(linear(), nn.Tanh(), norm(**plain), linear(), nn.Tanh(), norm(), linear())


def response_norm():
    def function(m, x):
        return x + m.bias.view(1, 1, 8) + m.weight.view(1, 1, 8) * x.tanh()

    return Made(function, weight=weight(8, fill=torch.zeros), bias=weight(8, fill=torch.zeros))


def with_token(fill):
    def function(m, x):
        return m.dense(torch.cat([m.token.expand(x.shape[0], -1, -1), x], 1)).tanh()

    return Made(function, token=weight(1, 1, 8, fill=fill), dense=linear())


def with_table(function, **tables):
    return Made(lambda m, x: function(m, m.dense(x)), dense=linear(), **tables)


def decoder(width):
    """Its layers are clones. The exporter merges tensors of up to 1,024 elements."""
    layer = nn.TransformerDecoderLayer(width, 2, 16, batch_first=True)
    return Made(
        lambda m, x: m.stack(m.widen(x), m.widen(x).tanh()),
        widen=nn.Linear(8, width),
        stack=nn.TransformerDecoder(layer, 2),
    )


def sinusoids():
    angles = torch.arange(20)[:, None] * 0.1 ** torch.arange(4)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def masked(keep, function=functional.linear):
    return Made(lambda m, x: function(x, m.w * m.keep), w=weight(*keep.shape), keep=keep)


HABITS = {
    "masked_matrix": lambda: masked(torch.ones(8, 8).tril()),
    "masked_taps": lambda: masked(torch.tensor([1.0, 1, 0]).repeat(4, 5, 1), functional.conv1d),
    "statistics": lambda: nn.Sequential(linear(), nn.Tanh(), nn.BatchNorm1d(5), linear()),
    "plain_layer_norm": lambda: plain_beside_affine(
        lambda **options: nn.LayerNorm(8, **options), elementwise_affine=False
    ),
    "plain_batch_norm": lambda: plain_beside_affine(
        lambda **options: nn.BatchNorm1d(5, **options), affine=False
    ),
    "plain_instance_norm": lambda: plain_beside_affine(
        lambda affine=True: nn.InstanceNorm1d(5, affine=affine), affine=False
    ),
    "views": lambda: nn.Sequential(linear(), response_norm(), linear(), response_norm()),
    "decoder": lambda: decoder(24),
    "token": lambda: with_token(torch.randn),
    "token_of_zeros": lambda: with_token(torch.zeros),
    "positions": lambda: with_table(
        lambda m, x: x * m.table(torch.arange(5).expand(2, 5)), table=nn.Embedding(9, 8)
    ),
    "autoencoder": lambda: Made(
        lambda m, x: functional.linear(functional.linear(x, m.w).tanh(), m.w.t()), w=weight(4, 8)
    ),
    "sinusoids": lambda: with_table(lambda m, x: x + m.pe[:5], pe=sinusoids()),
    "alibi": lambda: with_table(
        lambda m, x: (x + m.slopes).softmax(-1), slopes=torch.arange(8.0) * torch.rand(5, 1)
    ),
    "pixel_statistics": lambda: with_table(
        lambda m, x: (x - m.mean) / m.std, mean=torch.rand(8), std=torch.rand(8) + 1
    ),
}
# The TorchScript exporter leaves no record of these.
RECORDED_HABITS = {
    "lightly_masked_matrix": lambda: masked(1 - torch.eye(40, 8)),
    "scalar_like_a_literal": lambda: with_table(
        lambda m, x: (x * m.gain).tanh() * 0.5, gain=nn.Parameter(torch.tensor(0.5))
    ),
}


def assert_takes_pytorchs_steps(module, arguments, exporter, folder):
    """As in the tutorial: only what the steps have changed is bound into the export."""
    path = default_export(module.eval(), arguments, exporter, folder)
    feeds, target = feeds_for(path, arguments), torch.randn_like(module(*arguments))
    optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        functional.mse_loss(module(*arguments), target).backward()
        optimizer.step()
    for first in ("", "decompose,"):
        step = optimize(path, f"{first}loss(kind=mse),joint,optimizer(kind=sgd,lr=0.5)")
        targets = {e["name"]: e["target"] for e in signature(step)["outputs"] if e["target"]}
        state = {}
        for _ in range(3):
            results = run(step, feeds | state | {"target": target.numpy()})
            state = {target: results[name] for name, target in targets.items()}
        save_file({name: torch.tensor(a) for name, a in state.items()}, folder / "w.safetensors")
        bound = optimize(path, f'bind-weights(file="{folder}/w.safetensors")')
        (output,) = run(bound, feeds).values()
        assert_near(output, module(*arguments).detach().numpy(), f"the output of {first}joint")


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_an_untrained_module_takes_pytorchs_steps(exporter, tmp_path):
    assert_takes_pytorchs_steps(*fresh(), exporter, tmp_path)


@pytest.mark.parametrize(
    ("name", "exporter"),
    [(name, exporter) for name in HABITS for exporter in EXPORTERS]
    + [(name, "dynamo") for name in RECORDED_HABITS],
)
def test_what_the_exporter_hides_takes_pytorchs_steps(name, exporter, tmp_path):
    torch.manual_seed(0)
    module = (HABITS | RECORDED_HABITS)[name]()
    assert_takes_pytorchs_steps(module, (torch.randn(2, 5, 8),), exporter, tmp_path)


def test_an_irregular_mask_is_refused_until_the_export_keeps_it():
    torch.manual_seed(0)
    module, arguments = masked((torch.rand(8, 8) > 0.3).float()).eval(), (torch.randn(2, 5, 8),)
    error = refusal(export(module, arguments, "torchscript"), "joint")
    assert "do_constant_folding=False" in error
    unfolded = export(module, arguments, "torchscript", do_constant_folding=False)
    assert parameters_of(optimize(unfolded, "joint")).keys() == {"w"}
    assert_gradients_match(module, unfolded, [arguments])


@pytest.mark.parametrize("start", [torch.zeros(8, 8), torch.eye(8)], ids=["zeros", "identity"])
@pytest.mark.parametrize(
    "hide",
    [lambda m: m.w * m.keep, lambda m: m.w.tril(), lambda m: m.w.masked_fill(m.keep == 0, 0)],
    ids=["product", "tril", "fill"],
)
def test_a_mask_that_the_weights_own_zeros_cover_is_refused(hide, start):
    tensors = {"w": nn.Parameter(start.clone()), "keep": torch.ones(8, 8).tril()}
    module, arguments = Made(lambda m, x: x @ hide(m), **tensors).eval(), (torch.randn(2, 8),)
    error = refusal(export(module, arguments, "dynamo", optimize=True), "joint")
    assert "a mask may have been folded into" in error
    assert "optimize=False" in error
    assert_gradients_match(module, export(module, arguments, "dynamo"), [arguments])


def test_a_pruned_kernel_before_a_normalization_is_no_mask(tmp_path):
    module = trained_looking(nn.Sequential(nn.Conv1d(5, 4, 3), nn.BatchNorm1d(4)))
    prune.remove(prune.l1_unstructured(module[0], "weight", 0.5), "weight")
    path = default_export(module.eval(), (torch.randn(2, 5, 8),), "torchscript", tmp_path)
    assert len(parameters_of(optimize(path, "joint"))) == 2


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{"padding_idx": 1}, {"padding_idx": -1, "scale_grad_by_freq": True}],
    ids=["padding", "frequency"],
)
def test_an_embedding_has_pytorchs_gradient(settings, optimized):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Embedding(5, 8, **settings), linear()).eval()
    arguments = (torch.tensor([[0, 1, 2, 1], [4, 4, 0, 0]]),)
    model = export(module, arguments, "dynamo", optimize=optimized)
    assert_gradients_match(module, model, [arguments])


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("padding", [None, 0])
def test_a_bag_that_scales_its_gradient_is_refused_unless_frozen(padding, optimized):
    torch.manual_seed(0)
    bag = nn.EmbeddingBag(5, 8, mode="sum", padding_idx=padding)
    module, arguments = nn.Sequential(bag, linear()).eval(), (torch.tensor([[0, 1, 1], [2, 1, 0]]),)
    options = {"dynamic_batch": False, "optimize": optimized}
    assert_gradients_match(module, export(module, arguments, "dynamo", **options), [arguments])
    bag.scale_grad_by_freq = True
    model = export(module, arguments, "dynamo", **options)
    for pipeline in ("joint", "simplify,joint"):
        assert "EmbeddingBag with scale_grad_by_freq" in refusal(model, pipeline)
    assert parameters_of(optimize(model, "joint(freeze=0.weight)")).keys() == {"1.weight", "1.bias"}


@pytest.mark.parametrize("name", ["plain_batch_norm", "token", "decoder", "masked_matrix"])
def test_stripping_and_binding_keep_what_the_exporter_hides(name, tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # where --check finds onnxruntime
    module, arguments = (HABITS | RECORDED_HABITS)[name]().eval(), (torch.randn(2, 5, 8),)
    path = default_export(module, arguments, "dynamo", tmp_path)
    file = f'file="{tmp_path}/w.safetensors"'
    onnxopt("--check", "-p", f"strip-weights({file})", path, "-o", tmp_path / "bare.onnx")
    for model in (tmp_path / "bare.onnx", path):
        (output,) = run(
            optimize(model, f"bind-weights({file})"), feeds_for(path, arguments)
        ).values()
        assert_near(output, module(*arguments).detach().numpy(), model.name)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_frozen_layer_does_not_follow_the_one_that_it_was_merged_with(exporter, tmp_path):
    module, arguments = (
        nn.Sequential(nn.LayerNorm(8), linear(), nn.LayerNorm(8)),
        (torch.randn(2, 8),),
    )
    path = default_export(module.eval(), arguments, exporter, tmp_path)
    other = moved(module, {"0.weight": torch.rand(8), "0.bias": torch.rand(8)})
    names = parameters_of(optimize(path, "joint(freeze=2.*)"))
    save_file({name: other.state_dict()[name] for name in names}, tmp_path / "w.safetensors")
    file = f'file="{tmp_path}/w.safetensors"'
    assert '"2.weight"' in refusal(path, f"bind-weights({file})")
    bound = optimize(path, f"bind-weights({file},merged=false)")
    (output,) = run(bound, feeds_for(path, arguments)).values()
    assert_near(output, other(*arguments).detach().numpy(), "the output")


def test_a_layer_that_was_merged_into_another_is_refused(tmp_path):
    module = Made(
        lambda m, x: m.dense(m.first(x)) + m.second(x).tanh(),
        dense=linear(),
        first=nn.LayerNorm(8),
        second=nn.LayerNorm(8),
    )
    path = default_export(module.eval(), (torch.randn(2, 8),), "dynamo", tmp_path)
    assert 'merged other weights into "first"' in refusal(path, "decompose,joint")
    assert '"second.weight"' in refusal(path, checkpoint(module, tmp_path))
    assert len(parameters_of(optimize(path, "joint(wrt=@parameters)"))) == 4


def test_two_tokens_that_were_merged_are_refused(tmp_path):
    module = Made(
        lambda m, x: torch.cat([m.first.expand(2, -1, -1), m.second.expand(2, -1, -1), x], 1),
        first=weight(1, 1, 8, fill=torch.zeros),
        second=weight(1, 1, 8, fill=torch.zeros),
    )
    path = default_export(module.eval(), (torch.randn(2, 5, 8),), "dynamo", tmp_path)
    assert "merged other weights" in refusal(path, "decompose,joint")


def test_decoder_layers_that_share_their_keys_are_refused(tmp_path):
    module = decoder(8)
    path = default_export(module.eval(), (torch.randn(2, 5, 8),), "dynamo", tmp_path)
    for pipeline in ("joint", "decompose,joint"):
        assert 'into "stack.layers.0.multihead_attn"' in refusal(path, pipeline)
    assert "layers.1.multihead_attn.in_proj_weight" in refusal(path, checkpoint(module, tmp_path))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_learnt_scalar_that_is_left_out_is_named(exporter, tmp_path):
    module = with_table(lambda m, x: x * m.gain, gain=nn.Parameter(torch.tensor(1.0)))
    path = default_export(module.eval(), (torch.randn(2, 8),), exporter, tmp_path)
    assert '"gain"' in onnxopt("-p", "decompose,joint", path, "-o", tmp_path / "o.onnx").stderr
    if exporter == "dynamo":  # it has removed the product
        assert '"gain"' in refusal(path, checkpoint(module, tmp_path))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_layer_is_frozen_through_a_module_that_only_holds_it(exporter, tmp_path):
    module = Made(
        lambda m, x: m.head(m.encoder["a"](x)),
        encoder=nn.ModuleDict({"a": linear()}),
        head=nn.Linear(8, 2),
    )
    path = default_export(module.eval(), (torch.randn(2, 5, 8),), exporter, tmp_path)
    chosen = parameters_of(optimize(path, "decompose,joint(freeze=encoder.*)"))
    assert sorted(array.shape for array in chosen.values()) == [(2,), (8, 2)]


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
