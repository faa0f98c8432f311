"""NumPy's arrays as the library's `onnxopt_array`, and back."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._library import _c_string, _text

Arrays = dict[str, NDArray[Any]]

# By their numbers in ONNX.
_DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(code) for number, code in enumerate(" fBbHhiq ?edIQFD") if code != " "
}
_NUMBERS = {dtype.name: number for number, dtype in _DTYPES.items()}


class CArray(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("element_type", ctypes.c_int),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_size_t),
        ("data", ctypes.POINTER(ctypes.c_byte)),
    )


def dtype_of(type_text: str) -> np.dtype[Any] | None:
    """Of a type as `info` spells it; None if numpy lacks it."""
    element = type_text.partition("[")[0]
    name = {"float": "float32", "double": "float64"}.get(element, element)
    return np.dtype(name) if name in _NUMBERS else None


def lent(arrays: Mapping[str, NDArray[Any]]) -> "ctypes.Array[CArray]":
    """The result keeps the arrays alive, and copies only those that are not contiguous."""
    items = (CArray * len(arrays))()
    held = []
    for item, (name, given) in zip(items, arrays.items(), strict=True):
        if given.dtype.name not in _NUMBERS:
            raise Error(f'the array "{name}" is {given.dtype}, which is no numeric type of ONNX')
        held.append(np.require(given, given.dtype.newbyteorder("="), ["C", "A"]))
        item.name = _c_string(name)
        item.element_type = _NUMBERS[given.dtype.name]
        item.dims = (ctypes.c_int64 * given.ndim)(*given.shape)
        item.rank = given.ndim
        item.data = held[-1].ctypes.data_as(ctypes.POINTER(ctypes.c_byte))
    items.held = held  # type: ignore[attr-defined]
    return items


def copied(array: CArray) -> tuple[str, NDArray[Any]]:
    name = _text(array.name)
    if array.element_type not in _DTYPES:
        raise Error(f'"{name}" has an element type that numpy lacks')
    result = np.empty(array.dims[: array.rank], _DTYPES[array.element_type])
    ctypes.memmove(result.ctypes.data, array.data, result.nbytes)
    return name, result
