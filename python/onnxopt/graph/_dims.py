"""Symbolic dimensions."""

from __future__ import annotations

from collections.abc import Iterable
from ctypes import byref, c_int64, c_void_p
from numbers import Integral
from typing import Any, TypeAlias

from ._owner import Handle, Owner, c_text, text_of
from ._prototypes import c_array, int64

# A string is the symbol of that name, and None is unknown.
DimLike: TypeAlias = "Dim | int | str | None"


class Dim(Handle):
    """A size, as a formula. `==` and `at_most` are proofs: False means no, or not known."""

    @classmethod
    def of(cls, owner: Owner, size: DimLike) -> Dim:
        if size is None or isinstance(size, Dim):
            return cls(cls._raw_or_null(owner, size), owner)
        if isinstance(size, str):
            return cls(owner.make("dim_symbol", owner.handle, c_text(size)), owner)
        return cls(owner.make("dim_constant", owner.handle, int64(size)), owner)

    @property
    def is_known(self) -> bool:
        """False for what has no formula at all, and so does not even equal itself."""
        return bool(self.handle)

    @property
    def value(self) -> int | None:
        """None unless it is a constant."""
        number = c_int64()
        return number.value if self._ask("dim_is_constant", byref(number)) else None

    @property
    def text(self) -> str | None:
        """Such as "16*batch". None for a constant, and for what depends on a nameless size."""
        found = self.owner.ask("dim_text", self.owner.handle, self.handle)
        return None if found is None else text_of(found)

    def _with(self, function: str, other: DimLike) -> Any:
        owner = self.owner
        return owner.ask(function, owner.handle, self.handle, Dim.of(owner, other).handle)

    def _combine(self, function: str, other: DimLike) -> Dim:
        return Dim(self._with(function, other), self.owner)

    def _divide(self, function: str, divisor: DimLike) -> Dim:
        if Dim.of(self.owner, divisor).value == 0:
            raise ZeroDivisionError("a dimension is divided by zero")
        return self._combine(function, divisor)

    def at_most(self, other: DimLike) -> bool:
        return bool(self._with("dim_at_most", other))

    def min(self, other: DimLike) -> Dim:
        return self._combine("dim_min", other)

    def max(self, other: DimLike) -> Dim:
        return self._combine("dim_max", other)

    def broadcast(self, other: DimLike) -> Dim:
        return self._combine("dim_broadcast", other)

    def __add__(self, other: DimLike) -> Dim:
        return self._combine("dim_add", other)

    def __sub__(self, other: DimLike) -> Dim:
        return self._combine("dim_subtract", other)

    def __mul__(self, other: DimLike) -> Dim:
        return self._combine("dim_multiply", other)

    def __floordiv__(self, other: DimLike) -> Dim:
        return self._divide("dim_divide", other)

    def __mod__(self, other: DimLike) -> Dim:
        return self._divide("dim_remainder", other)

    def __radd__(self, other: int) -> Dim:
        return self + other

    def __rsub__(self, other: int) -> Dim:
        return Dim.of(self.owner, other) - self

    def __rmul__(self, other: int) -> Dim:
        return self * other

    def __rfloordiv__(self, other: int) -> Dim:
        return Dim.of(self.owner, other) // self

    def __rmod__(self, other: int) -> Dim:
        return Dim.of(self.owner, other) % self

    def __neg__(self) -> Dim:
        return self * -1

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Integral):
            return self.value == int(other)
        if not isinstance(other, Dim):
            return NotImplemented
        return other.owner is self.owner and bool(self._ask("dim_equal", other.handle))

    def __hash__(self) -> int:
        value = self.value
        return hash(self._handle if value is None else value)

    def __str__(self) -> str:
        value = self.value
        return (self.text or "?") if value is None else str(value)

    def _describe(self) -> str:
        return str(self)


def dim_array(owner: Owner, shape: Iterable[DimLike]) -> Any:
    if isinstance(shape, str):
        raise TypeError("a shape is a list of sizes, not one name")
    return c_array(c_void_p, (Dim.of(owner, size).handle for size in shape))


def shape_of(handle: Handle, rank: int, dim_function: str) -> tuple[Dim, ...] | None:
    dims = (Dim(handle._ask(dim_function, axis), handle.owner) for axis in range(rank))
    return None if rank < 0 else tuple(dims)
