"""Assertions that two models agree.

Each fails unless |actual - expected| <= atol + rtol * |expected| for every float, and all else is
equal. Passing or failing, it reports the largest absolute and relative error.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Agreement",
    "assert_gradients_close",
    "assert_optimizer_state_close",
    "assert_outputs_close",
    "assert_weights_close",
]

_MOST_LISTED = 10


@dataclasses.dataclass(frozen=True)
class Agreement:
    """The largest errors, and the names of the values that have them."""

    absolute: float = 0.0
    relative: float = 0.0  # among elements whose expected value is not zero
    absolute_at: str | None = None
    relative_at: str | None = None

    def __str__(self) -> str:
        def at(name: str | None) -> str:
            return f" in {name}" if name else ""

        return (
            f"largest absolute error {self.absolute:.3g}{at(self.absolute_at)}, "
            f"largest relative error {self.relative:.3g}{at(self.relative_at)}"
        )


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        items = list(value.items())
    elif dataclasses.is_dataclass(value):
        items = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, list | tuple):
        items = list(enumerate(value))
    else:
        yield path or "the value", value
        return
    for key, item in items:
        yield from _leaves(item, f"{path}.{key}" if path else str(key))


def _array(value: Any) -> tuple[NDArray[Any], str]:
    """With the name of its type, which numpy may lack."""
    if not hasattr(value, "detach"):
        return np.asarray(value), str(np.asarray(value).dtype)
    tensor = value.detach().cpu().to_dense()
    wide = tensor.double() if tensor.is_floating_point() else tensor
    return wide.resolve_conj().numpy(), str(tensor.dtype).removeprefix("torch.")


class _Comparison:
    def __init__(self, rtol: float, atol: float) -> None:
        self._rtol, self._atol = rtol, atol
        self.largest = Agreement()

    def fault(self, name: str, actual: Any, expected: Any) -> str | None:
        if actual is None or expected is None:
            return None if actual is expected else "only one is None"
        (left, left_type), (right, right_type) = _array(actual), _array(expected)
        if (left.shape, left_type) != (right.shape, right_type) and right.dtype.kind not in "US":
            return f"{left_type}{list(left.shape)}, expected {right_type}{list(right.shape)}"
        if right.dtype.kind in "OUS":
            return None if np.array_equal(left, right) else f"{actual!r}, expected {expected!r}"
        wrong = self._wrong_elements(name, left.ravel(), right.ravel())
        return f"{wrong} of {right.size} elements differ" if wrong else None

    def _wrong_elements(self, name: str, left: NDArray[Any], right: NDArray[Any]) -> int:
        exact = right.dtype.kind in "biu"
        differs = (left != right) & ~((left != left) & (right != right))
        wide = np.complex128 if right.dtype.kind == "c" else np.float64
        left, right = left[differs].astype(wide), right[differs].astype(wide)
        with np.errstate(invalid="ignore", over="ignore"):
            error, size = np.abs(left - right), np.abs(right)
            unbounded = ~np.isfinite(error)
            error[unbounded], size[unbounded] = np.inf, 1
            relative = float((error[size > 0] / size[size > 0]).max(initial=0))
        if (absolute := float(error.max(initial=0))) > self.largest.absolute:
            self.largest = dataclasses.replace(self.largest, absolute=absolute, absolute_at=name)
        if relative > self.largest.relative:
            self.largest = dataclasses.replace(self.largest, relative=relative, relative_at=name)
        return error.size if exact else int((error > self._atol + self._rtol * size).sum())


def _assert_close(what: str, actual: Any, expected: Any, rtol: float, atol: float) -> Agreement:
    left, right = dict(_leaves(actual, "")), dict(_leaves(expected, ""))
    comparison = _Comparison(rtol, atol)
    faults = [f"{name}: not expected" for name in left if name not in right]
    for name, value in right.items():
        if fault := comparison.fault(name, left[name], value) if name in left else "missing":
            faults.append(f"{name}: {fault}")
    if len(faults) > _MOST_LISTED:
        faults[_MOST_LISTED:] = [f"and {len(faults) - _MOST_LISTED} more"]
    if faults:
        heading = f"{what} differ (rtol {rtol:g}, atol {atol:g}): {comparison.largest}"
        raise AssertionError("\n  ".join([heading, *faults]))
    return comparison.largest


def assert_outputs_close(
    actual: Any, expected: Any, *, rtol: float = 1e-4, atol: float = 1e-5
) -> Agreement:
    """Of tensors, arrays and plain values, nested in lists, tuples, mappings and dataclasses."""
    return _assert_close("outputs", actual, expected, rtol, atol)


def _gradients(model: Any) -> Any:
    if isinstance(model, Mapping):
        return model
    return {name: parameter.grad for name, parameter in model.named_parameters()}


def assert_gradients_close(
    actual: Any, expected: Any, *, rtol: float = 1e-4, atol: float = 1e-5
) -> Agreement:
    """Of PyTorch modules, or mappings from names to gradients. None equals only None."""
    return _assert_close("gradients", _gradients(actual), _gradients(expected), rtol, atol)


def _weights(model: Any) -> Any:
    if isinstance(model, Mapping):
        return model
    return model.weights() if hasattr(model, "optimizer_state") else model.state_dict()


def assert_weights_close(
    actual: Any, expected: Any, *, rtol: float = 1e-4, atol: float = 1e-5
) -> Agreement:
    """Parameters and buffers, of PyTorch modules, Trainers or mappings."""
    return _assert_close("weights", _weights(actual), _weights(expected), rtol, atol)


def _optimizer_state(optimizer: Any) -> Any:
    if isinstance(optimizer, Mapping):
        return optimizer
    if hasattr(optimizer, "optimizer_state"):
        return optimizer.optimizer_state()
    state = optimizer.state_dict()
    names: dict[int, Any] = {}
    for group in state["param_groups"]:
        names.update(zip(group["params"], group.get("param_names", group["params"]), strict=True))
    return {  # PyTorch counts steps in a float
        names[index]: {key: int(item) if key == "step" else item for key, item in entries.items()}
        for index, entries in state["state"].items()
    }


def assert_optimizer_state_close(
    actual: Any, expected: Any, *, rtol: float = 1e-4, atol: float = 1e-5
) -> Agreement:
    """Of PyTorch optimizers, Trainers or mappings.

    A PyTorch optimizer knows its parameters' names if it was given `named_parameters()`.
    """
    states = _optimizer_state(actual), _optimizer_state(expected)
    return _assert_close("optimizer states", *states, rtol, atol)
