"""Each loss, and its gradient, is PyTorch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers.loss.loss_utils import ForCausalLMLoss

from support import optimize, run

TYPES = {"float": (np.float32, 1e-5), "double": (np.float64, 1e-12), "float16": (np.float16, 2e-3)}


def classes_second(x):
    return x.movedim(-1, 1) if x.ndim > 1 else x


def floats(rng, shape):
    return rng.uniform(0, 1, shape)


def classes(axis, *ignored):
    def make(rng, shape):
        target = np.array(rng.integers(0, shape[axis], np.delete(shape, axis)))
        target.flat[1 : 1 + len(ignored)] = ignored
        return target

    return make


def next_token(x, target, **options):
    return F.cross_entropy(classes_second(x[:, :-1]), target[:, 1:], **options)


CASES = {
    "kind=mse": (F.mse_loss, floats),
    "kind=l1": (F.l1_loss, floats),
    "kind=bce": (F.binary_cross_entropy_with_logits, floats),
    "kind=sum": (torch.sum, None),
    "kind=mean": (torch.mean, None),
    "kind=cross-entropy": (lambda x, t: F.cross_entropy(classes_second(x), t), classes(-1, -100)),
    "kind=cross-entropy, axis=1, ignore-index=2": (
        lambda x, t: F.cross_entropy(x, t, ignore_index=2),
        classes(1, 2),
    ),
    "kind=cross-entropy, soft=true": (
        lambda x, t: F.cross_entropy(classes_second(x), classes_second(t)),
        floats,
    ),
    "kind=cross-entropy, soft=true, axis=-2": (F.cross_entropy, floats),
    "kind=cross-entropy, smoothing=0.2": (
        lambda x, t: F.cross_entropy(classes_second(x), t, label_smoothing=0.2),
        classes(-1, -100),
    ),
    "kind=cross-entropy, axis=1, smoothing=1": (
        lambda x, t: F.cross_entropy(x, t, label_smoothing=1),
        classes(1, -100),
    ),
    "kind=cross-entropy, soft=true, smoothing=0.2": (
        lambda x, t: F.cross_entropy(classes_second(x), classes_second(t), label_smoothing=0.2),
        floats,
    ),
    "kind=next-token": (next_token, classes(-1, -100)),
    "kind=next-token, smoothing=0.2, ignore-index=1": (
        lambda x, t: next_token(x, t, label_smoothing=0.2, ignore_index=1),
        classes(-1, 1),
    ),
}


def check(options, shape, element="float", opset=18):
    reference, make_target = CASES[options]
    (dtype, tolerance), rng = TYPES[element], np.random.default_rng(0)
    declared = f"{element}[{','.join('ABC'[: len(shape)])}]" if shape else element
    model = f"""<ir_version: {3 if opset < 9 else 8}, opset_import: ["" : {opset}]>
        g ({declared} x) => ({declared} y) {{ y = Identity (x) }}"""
    feeds = {"x": np.array(rng.standard_normal(shape), dtype)}
    feeds["x"].flat[:3] = [0, 200, -200]  # a kink, and where a naive exponential overflows
    if make_target:
        target = np.array(make_target(rng, shape))
        feeds["target"] = target if target.dtype == np.int64 else target.astype(dtype)
    x, *rest = (torch.tensor(v if v.dtype == np.int64 else v.astype("d")) for v in feeds.values())
    expected = reference(x.requires_grad_(), *rest)
    expected.backward()
    for after in ("", ",simplify"):
        results = run(optimize(model, f"loss({options}),joint(wrt=x){after}"), feeds, fallback=True)
        assert list(results) == ["loss", "y", "x.grad"]
        for name, value in {"loss": expected.detach(), "x.grad": x.grad}.items():
            assert (results[name].dtype, results[name].shape) == (dtype, value.shape)
            np.testing.assert_allclose(results[name], value, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("options", CASES)
def test_types(options, element):
    check(options, (2, 3, 4), element)


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 23])
@pytest.mark.parametrize("options", CASES)
def test_opsets(options, opset):
    check(options, (2, 3, 4), opset=opset)


@pytest.mark.parametrize("options", [o for o in CASES if "axis" not in o and "next" not in o])
def test_the_smallest_rank(options):
    check(options, (4,) if "cross-entropy" in options else ())


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize(
    ("options", "head", "reference", "target"),
    [
        ("kind=bce", torch.nn.Sigmoid(), F.binary_cross_entropy_with_logits, torch.eye(4, 3)),
        ("kind=cross-entropy", torch.nn.Softmax(1), F.cross_entropy, torch.tensor([0, 2, 1, -100])),
        ("kind=cross-entropy", torch.nn.LogSoftmax(1), F.cross_entropy, torch.tensor([0, 2, 1, 1])),
    ],
)
def test_a_final_activation_is_applied_once(options, head, reference, target, dynamo, tmp_path):
    torch.manual_seed(0)
    body, x = torch.nn.Conv2d(2, 3, 2), 30 * torch.randn(4, 2, 2, 2)
    path = tmp_path / "model.onnx"
    module = torch.nn.Sequential(body, head, torch.nn.Flatten()).eval()
    torch.onnx.export(module, (x,), path, input_names=["x"], dynamo=dynamo, verbose=False)
    expected = reference(body(x).flatten(1), target)
    expected.backward()
    joint = optimize(path, f"decompose,loss({options}),joint,simplify")
    results = run(joint, {"x": x.numpy(), "target": target.numpy()})
    np.testing.assert_allclose(results["loss"], expected.detach(), rtol=1e-5)
    np.testing.assert_allclose(results["0.weight.grad"], body.weight.grad, rtol=1e-4, atol=1e-5)


def compare_on_logits(options, reference, x, target, shape="B,S,V"):
    model = f"""<ir_version: 8, opset_import: ["" : 18]>
        g (float[{shape}] x) => (float[{shape}] y) {{ y = Identity (x) }}"""
    expected = reference(x.requires_grad_(), target)
    expected.backward()
    feeds = {"x": x.detach().numpy(), "target": target.numpy()}
    for pipeline in ("joint(wrt=x)", "decompose,simplify,joint(wrt=x),simplify"):
        results = run(optimize(model, f"loss({options}),{pipeline}"), feeds)
        np.testing.assert_allclose(results["loss"], expected.detach(), rtol=1e-5)
        np.testing.assert_allclose(results["x.grad"], x.grad, rtol=1e-4, atol=1e-7)
    return float(results["loss"])


@pytest.mark.parametrize("shape", ["B,S,V", "3,5,7", "?,?,7"])
def test_next_token_is_the_loss_of_transformers(shape):
    torch.manual_seed(0)
    target = torch.randint(7, (3, 5))
    target[0, :2] = target[1, 3:] = target[2] = -100
    x = torch.randn(3, 5, 7)
    compare_on_logits("kind=next-token", lambda x, t: ForCausalLMLoss(x, t, 7), x, target, shape)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("counts", [False, True])
def test_logits_of_minus_infinity(smoothing, counts):
    torch.manual_seed(0)
    x, target = torch.randn(2, 3, 4), torch.tensor([[0, -100, 1], [2, 1, 0]])
    x[0, 0, 3] = x[:, 2, 3] = -torch.inf
    x[1, 0, 3] = -torch.inf if counts else 0
    loss = compare_on_logits(
        f"kind=next-token, smoothing={smoothing}",
        lambda x, t: next_token(x, t, label_smoothing=smoothing),
        x,
        target,
    )
    assert np.isfinite(loss) != (counts and smoothing > 0)


class Layers(torch.nn.Module):
    """Exporters transpose its matrix, and merge the weights of its two norms."""

    def __init__(self):
        super().__init__()
        self.fc, self.norm = torch.nn.Linear(4, 4), torch.nn.LayerNorm(4)
        self.other = torch.nn.LayerNorm(4)

    def forward(self, x):
        return self.other(self.norm(self.fc(x)).tanh())


@pytest.mark.parametrize("dynamo", [(True, True), (True, False), (False, True)])
def test_an_appended_export_trains_like_the_two_modules(dynamo, tmp_path):
    torch.manual_seed(0)
    modules, x, seed = (
        [Layers().eval(), Layers().eval()],
        torch.randn(2, 3, 4),
        torch.randn(2, 3, 4),
    )
    paths = [tmp_path / "first.onnx", tmp_path / "second.onnx"]
    for module, path, new in zip(modules, paths, dynamo, strict=True):
        torch.onnx.export(module, (x,), path, input_names=["x"], output_names=["y"], dynamo=new)
    modules[1](modules[0](x)).backward(seed)
    appended = optimize(paths[0], f"append(file={paths[1]}, x=y, prefix=new.)")
    results = run(optimize(appended, "joint"), {"x": x.numpy(), "new.y.grad": seed.numpy()})
    assert sum(name.endswith(".grad") for name in results) == 12
    for prefix, module in zip(["", "new."], modules, strict=True):
        for name, parameter in module.named_parameters():
            actual = results.get(f"{prefix}{name}.grad")
            if actual is None:  # the exporter has transposed and renamed it
                (actual,) = (
                    gradient.T
                    for key, gradient in results.items()
                    if gradient.shape == (4, 4) and key.startswith("new.") == bool(prefix)
                )
            np.testing.assert_allclose(actual, parameter.grad, rtol=1e-3, atol=1e-4)
