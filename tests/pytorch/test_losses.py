"""Each loss, and its gradient, is PyTorch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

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


@pytest.mark.parametrize("options", [o for o in CASES if "axis" not in o])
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
