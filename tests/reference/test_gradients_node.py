"""`joint` agrees with finite differences on ONNX's own operator tests, wherever they are smooth."""

from functools import cache

import numpy as np
import onnx
import pytest

from support import node_tests, op_counts, optimize, run, runner
from support.gradient_cases import differentiate, float_outputs, gradient_names
from support.runtime import NEWEST_RUNNABLE_OPSET

FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)
SAMPLES = 6
TOLERANCE = 5e-3
STEPS = {"float16": (1 / 8, 1 / 32), "float32": (1e-2, 1e-3), "float64": (1e-4, 1e-6)}


def float_inputs(test):
    return [v.name for v in test.model.graph.input if v.type.tensor_type.elem_type in FLOATS]


def is_too_new(test):
    """For onnxruntime, which gets the joint graph converted, while onnx.reference runs the test."""
    return test.model.opset_import[0].version > NEWEST_RUNNABLE_OPSET


CANDIDATES = [test for test in node_tests() if float_inputs(test) and float_outputs(test.model)]


class Differences:
    """Slopes of the sum of a model's outputs, weighted by the seeds, along single elements."""

    def __init__(self, test, feeds):
        self.inputs, self.run = test.inputs, runner(test.model, fallback=is_too_new(test))
        if is_too_new(test):  # float16 would hide small slopes
            self.inputs = {
                k: v.astype("f") if v.dtype == "e" else v for k, v in test.inputs.items()
            }
        self.centre = self.run(self.inputs)
        self.weights = {name: feeds.get(f"{name}.grad", 1.0) for name in float_outputs(test.model)}
        if not self.repeats():  # a seeded generator starts afresh in each session
            self.run = lambda inputs: run(test.model, inputs)

    def repeats(self):
        again = self.run(self.inputs)
        return all(np.array_equal(again[y], self.centre[y], equal_nan=True) for y in self.weights)

    def one_sided(self, name, index, step):
        """The slope and a bound on its rounding error, or NaN where there is no slope."""
        moved = np.array(self.inputs[name])
        moved.flat[index] += step
        step = float(moved.flat[index]) - float(self.inputs[name].flat[index])
        try:
            results = self.run({**self.inputs, name: moved})
        except Exception:  # the step left the operator's domain
            return np.nan, np.nan
        change = noise = 0.0
        for output, weight in self.weights.items():
            before, after = self.centre[output], results[output]
            if before.shape != after.shape:
                return np.nan, np.nan
            changed = before != after
            change += np.sum((after.astype(np.float64) - before) * weight, where=changed)
            errors = np.finfo(before.dtype).eps * before.astype(np.float64) * weight
            noise += np.sqrt(np.sum(errors**2, where=changed))
        return change / step, noise / abs(step)

    def confirm(self, name, index, slope):
        """True if the function is smooth at that element, which must then have that slope."""
        point, changes = self.inputs[name], []
        for step in STEPS[point.dtype.name]:
            step *= max(1.0, abs(float(point.flat[index])) / 8)
            left, left_noise = self.one_sided(name, index, -step)
            right, right_noise = self.one_sided(name, index, step)
            central, noise = (left + right) / 2, left_noise + right_noise
            bound = TOLERANCE * (1 + abs(central)) + noise
            if not np.isfinite(central):
                return False
            if abs(slope - central) <= bound:
                return True
            changes.append(central * step)
        # A jump through the point has two equal sides too, but changes as much at any step.
        jumps = abs(changes[0] - changes[1]) < TOLERANCE * abs(changes[1])
        smooth = abs(left - right) <= bound and not jumps
        assert not smooth, f"{name}[{index}]: {slope}, but differences give {left} and {right}"
        return False


@cache
def confirmed_elements(test):
    wrt = float_inputs(test)
    joint, feeds = differentiate(test.model, test.inputs, wrt, float_outputs(test.model))
    for name in float_outputs(test.model):  # an infinite output has no slope to weigh
        if f"{name}.grad" in feeds:
            feeds[f"{name}.grad"] *= np.isfinite(test.outputs[name])
    if is_too_new(test):
        joint = optimize(joint, f"convert-opset(to={NEWEST_RUNNABLE_OPSET})")
        if "Scan" in op_counts(joint) and any(feeds[name].size == 0 for name in wrt):
            pytest.skip("neither runtime runs a Scan backwards over no steps")
    results, differences = run(joint, feeds, fallback=is_too_new(test)), Differences(test, feeds)
    count, rng = 0, np.random.default_rng(0)
    for name, gradient_name in zip(wrt, gradient_names(joint), strict=True):
        gradient, point = results[gradient_name], test.inputs[name]
        assert (gradient.shape, gradient.dtype) == (point.shape, point.dtype), name
        for index in rng.permutation(point.size)[:SAMPLES]:
            with np.errstate(all="ignore"):
                count += differences.confirm(name, index, float(gradient.flat[index]))
    return count


@pytest.mark.parametrize("test", CANDIDATES, ids=str)
def test_gradient_matches_differences(test):
    if not test.passes_on_onnxruntime and not is_too_new(test):
        pytest.skip("onnxruntime does not pass the test itself")
    confirmed_elements(test)


def test_enough_is_confirmed():
    """The test above passes where nothing is smooth, so count where something was."""
    confirmed = [
        test
        for test in CANDIDATES
        if all(test.inputs[name].dtype == np.float32 for name in float_inputs(test))
        and test.passes_on_onnxruntime
        and confirmed_elements(test)
    ]
    operators = {t.model.graph.node[0].op_type for t in confirmed if len(t.model.graph.node) == 1}
    print(f"{len(confirmed)} tests over {len(operators)} operators")
    assert len(confirmed) >= 619
    assert len(operators) >= 116
