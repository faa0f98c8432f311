"""Whether a gradient is the slope of a model, along a random direction."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx

from .operators import Array
from .reference import NoVerdict, Reference, in_double
from .runtime import Runner, RuntimeRefusal, Values

_STEPS, _STEPS_IN_DOUBLE = (4e-3, 1e-3, 2e-4), (1e-5, 1e-7)
_NEARBY = 0.03


class WrongSlope(Exception):
    pass


@dataclass(frozen=True)
class Slope:
    """That of the outputs' weighted sum, as the input `name` moves."""

    model: onnx.ModelProto
    session: Runner
    feeds: Values
    weights: Values
    name: str

    @property
    def direction(self) -> Array:
        point = self.feeds[self.name]
        numbers = np.random.default_rng(0).standard_normal(point.shape)
        return np.asarray(numbers / np.sqrt(max(point.size, 1)))

    def _height(self, distance: float) -> float:
        point = self.feeds[self.name]
        moved = np.asarray(point + distance * self.direction, point.dtype)
        results = self.session(self.feeds | {self.name: moved})
        return float(
            sum(np.sum(results[key] * w.astype(np.float64)) for key, w in self.weights.items())
        )

    def agrees(self, gradient: Array, steps: tuple[float, ...] = _STEPS) -> bool:
        claim = float(np.sum(gradient * self.direction))
        return np.isfinite(claim) and any(
            abs((self._height(step) - self._height(-step)) / (2 * step) - claim)
            <= 0.01 * (1 + abs(claim))
            for step in steps
        )

    def one_sided(self, steps: tuple[float, ...] = _STEPS) -> list[float]:
        here = self._height(0)
        return [(self._height(s) - here) / s for step in steps for s in (step, -step)]

    def precisely(self) -> "Slope":
        wide = {
            name: array.astype(np.float64) if array.dtype == np.float32 else array
            for name, array in self.feeds.items()
        }
        return replace(self, session=Reference(in_double(self.model)), feeds=wide)

    def nearby(self, seed: int) -> "Slope":
        """Every input moves, since a kink may lie where two of them tie."""
        rng = np.random.default_rng(seed)
        moved = {
            name: np.asarray(array + _NEARBY * rng.standard_normal(array.shape), array.dtype)
            for name, array in self.feeds.items()
            if array.dtype.kind == "f"
        }
        return replace(self, feeds=self.feeds | moved)


def _agrees_in_double(slope: Slope, gradient: Array) -> bool:
    try:
        return slope.precisely().agrees(gradient, _STEPS_IN_DOUBLE)
    except NoVerdict:
        return False


def _is_undefined(slope: Slope) -> bool:
    try:
        both = slope.one_sided(), slope.precisely().one_sided(_STEPS_IN_DOUBLE)
    except NoVerdict:
        return False
    return not any(np.isfinite(estimates).all() for estimates in both)


def _agrees_nearby(slope: Slope, gradient_at: Callable[[Values], Array]) -> bool:
    for near in (slope.nearby(seed) for seed in (1, 2, 3)):
        try:
            gradient = gradient_at(near.feeds)
            if near.agrees(gradient) or _agrees_in_double(near, gradient):
                return True
        except RuntimeRefusal:
            continue
    return False


def judge_slope(
    slope: Slope, gradient: Array, gradient_at: Callable[[Values], Array]
) -> str | None:
    """None if the differences agree with the gradient; else the excuse, if there is one."""
    if slope.agrees(gradient):
        return None
    if _agrees_in_double(slope, gradient):
        return "gradients that only onnx.reference, in double, confirms"
    if _is_undefined(slope):
        return "gradients where neither runtime gives a finite function"
    claim, estimates = float(np.sum(gradient * slope.direction)), slope.one_sided()
    has_kink = np.ptp(estimates) >= abs(np.mean(estimates) - claim) / 4
    if has_kink and _agrees_nearby(slope, gradient_at):
        return "gradients at a kink, confirmed at a point nearby"
    raise WrongSlope(f"{slope.name}: {claim}, but differences give {estimates}")
