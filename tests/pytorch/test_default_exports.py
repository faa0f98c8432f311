"""Models as `torch.onnx.export(model, arguments)` writes them: joint trains every weight."""

import importlib.util
import sys

import numpy as np
import pytest

from exporting import (
    EXPORTERS,
    assert_near,
    autograd,
    default_export,
    feeds_for,
    moved,
    parameters_of,
)
from support import SHARED, optimize, run, signature


def gradients_of(joint, feeds, output, seed):
    (entry,) = (e for e in signature(joint)["inputs"] if e["kind"] == "seed")
    results = run(joint, feeds | {entry["name"]: seed})
    assert_near(results[entry["target"]], output, "the output")
    return results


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
