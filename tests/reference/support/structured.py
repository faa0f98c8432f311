"""Gradients of models whose inputs and outputs may be sequences and optionals."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from .compare import assert_close
from .gradient_cases import gradient_names
from .gradients import signature
from .models import Model, as_model
from .program import optimize
from .runtime import Values, runner


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        yield from value
    elif value is not None:
        yield value


def mapped(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    if isinstance(value, list):
        return [function(*items) for items in zip(value, *others, strict=True)]
    return None if value is None else function(value, *others)


def random_like(value: Any, rng: np.random.Generator) -> Any:
    return mapped(lambda x: np.asarray(rng.uniform(-1, 1, x.shape)).astype(x.dtype), value)


def dot(left: Any, right: Any) -> float:
    pairs = list(zip(leaves(left), leaves(right), strict=True))
    assert all(a.shape == b.shape for a, b in pairs)
    return sum(float(np.sum(a.astype(np.float64) * b)) for a, b in pairs)


def _check_order(
    model: onnx.ModelProto, cases: list[Values], wrt: Sequence[str], of: Sequence[str], around: str
) -> tuple[onnx.ModelProto, list[Values]]:
    options = [f'loss="{of[0]}"', *(f'seed="{name}"' for name in of)]
    options += [f'wrt="{name}"' for name in wrt]
    joint = optimize(model, around.format(f"joint({', '.join(options)})"))
    roles, rng = signature(joint), np.random.default_rng(0)
    seeds = {e["target"]: e["name"] for e in roles["inputs"] if e["kind"] == "seed"}
    gradients = {e["target"]: e["name"] for e in roles["outputs"] if "gradient" in e["kind"]}
    forward, both, extended = runner(model), runner(joint), []
    for feeds in cases:
        expected = forward(feeds)
        weights = {name: random_like(expected[name], rng) for name in of}
        extended.append(feeds | {seeds[name]: weights[name] for name in of})
        results = both(extended[-1])
        for name, value in expected.items():
            assert_close(results[name], value, name)
        for name in [*wrt, *wrt]:
            direction, step = random_like(feeds[name], rng), 2e-3
            ends = []
            for t in (step, -step):
                moved = mapped(lambda x, d, t=t: np.asarray(x + t * d), feeds[name], direction)
                outputs = forward(feeds | {name: moved})
                ends.append(sum(dot(outputs[output], weights[output]) for output in of))
            slope, estimate = (
                dot(results[gradients[name]], direction),
                (ends[0] - ends[1]) / 2 / step,
            )
            assert abs(slope - estimate) <= 4e-3 * (1 + abs(slope)), (name, slope, estimate, feeds)
    return joint, extended


def check_structured(
    model: Model, cases: list[Values], wrt: Sequence[str], *, second_order: bool = True
) -> onnx.ModelProto:
    """All outputs' derivatives against differences of the model itself. Returns the joint graph."""
    proto = as_model(model)
    outputs = [value.name for value in proto.graph.output]
    joint, extended = _check_order(proto, cases, wrt, outputs, "{}")
    _check_order(proto, cases, wrt, outputs, "decompose,{},simplify")
    if second_order:
        seeds = [name for name in extended[0] if name not in cases[0]]
        _check_order(joint, extended, [*wrt, *seeds], gradient_names(joint), "{}")
    return joint
