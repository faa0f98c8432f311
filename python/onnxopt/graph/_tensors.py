"""Constant tensors. Only their ways to and from arrays need numpy."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ._owner import Handle, Owner
from ._prototypes import CBytes, c_array, int64_array, read_array
from ._types import ElementType, named_element_type

if TYPE_CHECKING:
    from numpy.typing import NDArray


class HasArray(Protocol):
    def __array__(self) -> Any: ...


TensorLike: TypeAlias = "Tensor | HasArray"

# numpy itself lacks these, and learns their names from ml_dtypes.
_ML_DTYPES: dict[int, str] = {
    ElementType.BFLOAT16: "bfloat16",
    ElementType.FLOAT8E4M3FN: "float8_e4m3fn",
    ElementType.FLOAT8E4M3FNUZ: "float8_e4m3fnuz",
    ElementType.FLOAT8E5M2: "float8_e5m2",
    ElementType.FLOAT8E5M2FNUZ: "float8_e5m2fnuz",
    ElementType.FLOAT8E8M0: "float8_e8m0fnu",
}
_DTYPES: dict[int, str] = {
    **{
        kind: kind.name.lower()
        for kind in ElementType
        if ElementType.UNDEFINED < kind < ElementType.BFLOAT16
    },
    **_ML_DTYPES,
    ElementType.FLOAT: "float32",
    ElementType.DOUBLE: "float64",
    ElementType.STRING: "object",
}
_ELEMENT_TYPES = {name: kind for kind, name in _DTYPES.items()}


def encoded(string: str | bytes) -> bytes:
    if not isinstance(string, str | bytes):
        raise TypeError(f"expected a string or bytes, not {type(string).__name__}")
    return string.encode() if isinstance(string, str) else bytes(string)


def decoded(address: int | None, size: int) -> str | bytes:
    """ONNX's strings are bytes, and stay so where they are not UTF-8."""
    data = ctypes.string_at(address, size) if address else b""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def string_array(strings: Iterable[str | bytes]) -> Any:
    buffers = [encoded(string) for string in strings]
    array = c_array(
        CBytes,
        (
            CBytes(ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value, len(data))
            for data in buffers
        ),
    )
    array.buffers = buffers  # what it points to
    return array


def _shape(handle: Handle, function: str) -> tuple[int, ...]:
    rank = ctypes.c_size_t()
    with handle.owner:
        address = handle._ask(function, ctypes.byref(rank))
        return tuple(read_array(ctypes.c_int64, address, rank.value))


class Tensor(Handle):
    """It never changes, and a large one stays in its file until it is read."""

    @classmethod
    def of(cls, owner: Owner, source: TensorLike) -> Tensor:
        """A copy of an array; a Tensor stands for itself."""
        if isinstance(source, Handle):
            return cls(cls._raw(owner, source), owner)
        if not hasattr(source, "__array__"):
            raise TypeError(f"expected a Tensor or an array, not {type(source).__name__}")
        import numpy as np

        array = np.asarray(source)
        if array.dtype.kind in "OSU":
            strings = string_array(array.flat)
            size = ctypes.sizeof(strings)
            return cls._new(owner, ElementType.STRING, array.shape, strings, size)
        if array.dtype.name not in _ELEMENT_TYPES:
            raise TypeError(f"an array of {array.dtype} cannot become a tensor; give its bytes")
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        data = np.ascontiguousarray(array, native)
        element_type = _ELEMENT_TYPES[array.dtype.name]
        return cls._new(owner, element_type, array.shape, data.ctypes.data, data.nbytes)

    @classmethod
    def from_bytes(
        cls, owner: Owner, element_type: int, shape: Iterable[int], data: bytes
    ) -> Tensor:
        if element_type == ElementType.STRING:
            raise TypeError("a tensor of strings is made from an array")
        raw = data if isinstance(data, bytes) else bytes(memoryview(data))
        return cls._new(owner, ElementType(element_type), shape, raw, len(raw))

    @classmethod
    def _new(
        cls, owner: Owner, element_type: int, shape: Iterable[int], data: Any, size: int
    ) -> Tensor:
        dims = int64_array(shape)
        return cls(
            owner.make("tensor_new", owner.handle, element_type, dims, len(dims), data, size), owner
        )

    @property
    def element_type(self) -> int:
        return named_element_type(self._ask("tensor_element_type"))

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape(self, "tensor_dims")

    def _read(self, room: Any, size: int) -> None:
        self.owner.do("tensor_read", self.owner.handle, self.handle, room, size)

    def to_bytes(self) -> bytes:
        """Laid out as ONNX's raw_data."""
        if self.element_type == ElementType.STRING:
            raise TypeError("a tensor of strings has no bytes; use strings()")
        room = ctypes.create_string_buffer(self._ask("tensor_size"))
        self._read(room, len(room))
        return room.raw

    def strings(self) -> list[str | bytes]:
        """The elements of a tensor of strings, in row-major order."""
        if self.element_type != ElementType.STRING:
            raise TypeError("this is not a tensor of strings")
        with self.owner:
            room = (CBytes * (self._ask("tensor_size") // ctypes.sizeof(CBytes)))()
            self._read(room, ctypes.sizeof(room))
            return [decoded(item.data, item.size) for item in room]

    def numpy(self) -> NDArray[Any]:
        """A copy. bfloat16 and the float8 types need ml_dtypes."""
        import numpy as np

        element_type = self.element_type
        if element_type == ElementType.STRING:
            return np.array(self.strings(), object).reshape(self.shape)
        if element_type not in _DTYPES:
            raise TypeError(f"numpy cannot hold packed {element_type!r}; use to_bytes()")
        if element_type in _ML_DTYPES:
            importlib.import_module("ml_dtypes")
        array = np.empty(self.shape, _DTYPES[element_type])
        self._read(array.ctypes.data, array.nbytes)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Tensor becomes an array only by a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def _describe(self) -> str:
        return f"{getattr(self.element_type, 'name', '?').lower()}{list(self.shape)}"


class SparseTensor(Handle):
    @classmethod
    def of(
        cls, owner: Owner, values: TensorLike, indices: TensorLike, shape: Iterable[int]
    ) -> SparseTensor:
        parts = [Tensor.of(owner, part).handle for part in (values, indices)]
        dims = int64_array(shape)
        return cls(owner.make("sparse_new", owner.handle, *parts, dims, len(dims)), owner)

    @property
    def values(self) -> Tensor:
        return self._make(Tensor, "sparse_values")

    @property
    def indices(self) -> Tensor:
        return self._make(Tensor, "sparse_indices")

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape(self, "sparse_dims")
