"""Element types, by the names that they have in a target file."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from .forms import Array

COMMON = ("float", "int64", "int32", "bool", "uint8", "int8", "float16", "double")
USUAL = (*COMMON, "int16", "uint16", "uint32", "uint64", "bfloat16")
# Python cannot hand these to every runtime, so a probe casts them from float and back.
NARROW = (
    *("bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float8e8m0"),
    *("float6e2m3", "float6e3m2", "float4e2m1", "int4", "uint4", "int2", "uint2"),
)
ALL = (*USUAL, "string", *NARROW[1:])
_ORDER = (
    *("float", "float16", "bfloat16", "double", "bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "string", *NARROW[1:]),
)


def in_order(names: set[str] | frozenset[str]) -> list[str]:
    return sorted(names, key=_ORDER.index)


def code(name: str) -> int:
    return int(onnx.TensorProto.DataType.Value(name.upper()))


def name_of_code(number: int) -> str:
    return str(onnx.TensorProto.DataType.Name(number)).lower()


def name_of(array: Array) -> str:
    return name_of_code(onnx.helper.np_dtype_to_tensor_dtype(array.dtype))


def numpy_type(name: str) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(code(name))


def converted(array: Array, name: str) -> Array:
    """Floats are doubled on their way to integers, so that one of 0.5 or more is not zero."""
    if name == name_of(array):
        return array
    if name == "bool":
        return np.asarray(array > 0)
    if name.startswith("uint") or name == "float8e8m0":
        array = np.abs(array)
    if array.dtype.kind == "f" and ("int" in name or name == "string"):
        array = np.rint(array * 2).astype(np.int64)
    if name == "string":
        array = array.astype(str)
    return np.asarray(array).astype(numpy_type(name))
