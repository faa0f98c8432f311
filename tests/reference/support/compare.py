"""Comparing what models compute."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .inputs import Ranges, Sizes, make_inputs
from .models import Model, as_model
from .runtime import Values, runner

# Relative and absolute: a few roundings of each type.
_TOLERANCES = {
    "float64": (1e-9, 1e-11),
    "float32": (1e-4, 1e-5),
    "float16": (5e-3, 2e-3),
    "bfloat16": (4e-2, 2e-2),
}


def assert_close(
    actual: Any,
    expected: Any,
    what: str = "value",
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Same structure, type and shape; floats within the type's tolerance, and all else equal."""
    if expected is None or isinstance(expected, dict):
        assert actual == expected, what
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{what}: length {len(actual)}, not {len(expected)}"
        for index, item in enumerate(expected):
            assert_close(actual[index], item, f"{what}[{index}]", rtol=rtol, atol=atol)
    else:
        _assert_tensor_close(np.asarray(actual), np.asarray(expected), what, rtol, atol)


def _assert_tensor_close(
    actual: Any, expected: Any, what: str, rtol: float | None, atol: float | None
) -> None:
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "OUS":
        assert actual.tolist() == expected.tolist(), what
        return
    assert actual.dtype == expected.dtype, f"{what}: type {actual.dtype}, not {expected.dtype}"
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    relative, absolute = _TOLERANCES.get(expected.dtype.name, (0.0, 0.0))
    np.testing.assert_allclose(
        actual.astype(np.float64),
        expected.astype(np.float64),
        rtol=relative if rtol is None else rtol,
        atol=absolute if atol is None else atol,
        err_msg=what,
    )


def assert_same_outputs(
    actual: Values, expected: Values, *, rtol: float | None = None, atol: float | None = None
) -> None:
    assert list(actual) == list(expected), f"outputs {list(actual)}, not {list(expected)}"
    for name, value in expected.items():
        assert_close(actual[name], value, name, rtol=rtol, atol=atol)


def assert_same_results(
    before: Model,
    after: Model,
    sizes: Iterable[Sizes] = (3, 1),
    *,
    ranges: Ranges | None = None,
    fallback: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Two models have the same outputs on random inputs, at each of the sizes."""
    original = as_model(before)
    run_before, run_after = runner(original, fallback=fallback), runner(after, fallback=fallback)
    for seed, size in enumerate(sizes):
        feeds = make_inputs(original, size, seed=seed, ranges=ranges)
        assert_same_outputs(run_after(feeds), run_before(feeds), rtol=rtol, atol=atol)
