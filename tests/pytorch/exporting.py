"""Exporting modules with both of PyTorch's exporters, and comparing gradients with autograd's."""

import copy
import io
import warnings

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from support import all_nodes, optimize, runner, signature

EXPORTERS = ["torchscript", "dynamo"]
JOINT_PIPELINES = ["joint", "decompose,joint"]


def export(module, arguments, exporter, *, dynamic_batch=True, **options):
    """The inputs are x0, x1 and so on, and the first output is y."""
    names = [f"x{index}" for index in range(len(arguments))]
    options |= {"input_names": names, "output_names": ["y"]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if exporter == "dynamo":
            shapes = tuple({0: "batch"} for _ in arguments) if dynamic_batch else None
            options = {"optimize": False, "verbose": False, "dynamic_shapes": shapes} | options
            return torch.onnx.export(module, arguments, dynamo=True, **options).model_proto
        axes = {name: {0: "batch"} for name in names} if dynamic_batch else None
        file = io.BytesIO()
        options = {"opset_version": 17, "dynamic_axes": axes} | options
        torch.onnx.export(module, arguments, file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def feeds_of(arguments):
    return {f"x{index}": value.detach().numpy() for index, value in enumerate(arguments)}


def autograd(module, arguments):
    """The output, a seed, and each parameter's value and gradient by name, computed in float64."""
    exact = copy.deepcopy(module).double()
    output = exact(*(a.double() if a.is_floating_point() else a for a in arguments))
    generator = torch.Generator().manual_seed(1)
    seed = torch.randn(output.shape, generator=generator) if output.ndim else torch.ones(())
    output.backward(seed.double())
    weights = {
        name: (weight.detach().float().numpy(), weight.grad.numpy())
        for name, weight in exact.named_parameters()
        if weight.grad is not None
    }
    return output.detach().numpy(), seed.numpy(), weights


def stored_as(stored, name, value):
    """The initializer that holds a parameter, and how: an exporter may transpose and rename it."""
    if name in stored and stored[name].shape == value.shape:
        return name, np.asarray
    for other, candidate in stored.items():
        for layout in (np.asarray, np.transpose):
            if np.array_equal(candidate.reshape(-1), layout(value).reshape(-1)):
                return other, lambda a, f=layout, s=candidate.shape: f(a).reshape(s)
    raise AssertionError(f"no parameter of the joint graph holds {name}")


def assert_near(actual, expected, name, absolute=1e-5, relative=1e-4):
    """Within `absolute` plus `relative` times the array's largest magnitude."""
    assert actual.shape == expected.shape, name
    bound = absolute + relative * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=name)


def assert_gradients_match(module, model, batches, **tolerances):
    """Both pipelines give autograd's output and every parameter's gradient, on each batch."""
    references = [autograd(module, arguments) for arguments in batches]
    for pipeline in JOINT_PIPELINES:
        joint = optimize(model, pipeline)
        assert {node.domain for node in all_nodes(joint.graph)} == {""}
        parameters = {e["name"] for e in signature(joint)["inputs"] if e["kind"] == "parameter"}
        stored = {
            t.name: numpy_helper.to_array(t)
            for t in joint.graph.initializer
            if t.name in parameters
        }
        run = runner(joint)
        for arguments, (output, seed, weights) in zip(batches, references, strict=True):
            results = run(feeds_of(arguments) | ({"y.grad": seed} if seed.ndim else {}))
            assert_near(results["y"], output, "y", **tolerances)
            assert weights
            for name, (value, gradient) in weights.items():
                holder, layout = stored_as(stored, name, value)
                assert_near(results[f"{holder}.grad"], layout(gradient), name, **tolerances)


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


def moved(module, steps):
    other = copy.deepcopy(module)
    with torch.no_grad():
        for name, weight in other.named_parameters():
            weight += torch.as_tensor(steps.get(name, 0), dtype=weight.dtype)
    return other
