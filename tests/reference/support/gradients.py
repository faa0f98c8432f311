"""Checking a joint graph against finite differences, by its signature."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from .models import Model, as_model
from .runtime import Runner, Values, runner

GRADIENT_KINDS = ("gradient_to_parameter", "gradient_to_user_input")


def signature(model: onnx.ModelProto) -> Any:
    """The parsed onnxopt.signature, or None."""
    entries = {entry.key: entry.value for entry in model.metadata_props}
    return json.loads(entries.get("onnxopt.signature", "null"))


def _objective(roles: Any, feeds: Values, results: Values) -> float:
    """The number whose gradient a joint graph returns: the loss, and each seeded output."""
    weights = {entry["name"]: 1.0 for entry in roles["outputs"] if entry["kind"] == "loss_output"}
    for entry in roles["inputs"]:
        if entry["kind"] == "seed":
            output = entry.get("target") or entry["name"].removesuffix(".grad")
            weights[output] = feeds[entry["name"]]
    return sum(
        float(np.sum(results[name].astype(np.float64) * np.asarray(weight, np.float64)))
        for name, weight in weights.items()
    )


def _directions(shape: tuple[int, ...], limit: int) -> Iterator[tuple[str, Any]]:
    """Each element of a small tensor; of a large one, a sample and some dense directions."""
    size, rng = int(np.prod(shape)), np.random.default_rng(0)
    for index in rng.permutation(size)[:limit]:
        direction = np.zeros(size)
        direction[index] = 1
        yield f"element {index}", direction.reshape(shape)
    for index in range(4 if size > limit else 0):
        direction = rng.standard_normal(shape)
        yield f"random direction {index}", direction / np.linalg.norm(direction)


def _slopes(along: Callable[[float], float], step: float) -> Iterator[float]:
    """The central difference, then estimates for where a kink, such as Relu's, lies in its span."""
    yield (along(step) - along(-step)) / (2 * step)
    small = step / 4
    yield (along(small) - along(-small)) / (2 * small)
    for side in (small, -small):
        yield (4 * along(side) - along(2 * side) - 3 * along(0)) / (2 * side)


def _line(
    run: Runner, roles: Any, feeds: Values, name: str, direction: Any
) -> Callable[[float], float]:
    def along(distance: float) -> float:
        moved = np.asarray(feeds[name] + distance * direction).astype(feeds[name].dtype)
        return _objective(roles, feeds, run({**feeds, name: moved}))

    return along


def check_gradients(
    joint: Model,
    feeds: Values,
    *,
    step: float = 1e-2,
    tolerance: float = 5e-3,
    elements: int = 48,
    fallback: bool = False,
    forward: Runner | None = None,
) -> Values:
    """Each gradient is within tolerance * (1 + |gradient|) of a finite difference.

    `feeds` needs the inputs without a default, seeds included: make_inputs(joint) gives them. The
    differences come from the joint graph's own outputs, or from `forward`. Returns the outputs.
    """
    model = as_model(joint)
    roles, run = signature(model), runner(model, fallback=fallback)
    gradients = {e["name"]: e["target"] for e in roles["outputs"] if e["kind"] in GRADIENT_KINDS}
    assert gradients, "the signature lists no gradients"
    defaults = [t for t in model.graph.initializer if t.name in gradients.values()]
    feeds = {tensor.name: numpy_helper.to_array(tensor) for tensor in defaults} | feeds
    results = run(feeds)
    for name, target in gradients.items():
        gradient, point = results[name], feeds[target]
        assert (gradient.shape, gradient.dtype) == (point.shape, point.dtype), name
        for where, direction in _directions(point.shape, elements):
            slope = float(np.sum(gradient.astype(np.float64) * direction))
            along = _line(forward or run, roles, feeds, target, direction)
            bound = tolerance * (1 + abs(slope))
            assert np.isfinite(slope) and any(
                abs(slope - estimate) <= bound for estimate in _slopes(along, step)
            ), f"{name}, {where}: {slope}, but differences give {list(_slopes(along, step))}"
    return results
