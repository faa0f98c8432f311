"""Copies the library's result structs into dataclasses that list the same fields in order."""

import ctypes
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

from ._library import _text

_Record = TypeVar("_Record")
Size: TypeAlias = Annotated[int, ctypes.c_size_t]
_SCALARS = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}


class _List(ctypes.Structure):
    _fields_ = (("items", ctypes.POINTER(ctypes.c_void_p)), ("count", ctypes.c_size_t))


def _pointed_to(kind: Any, address: int | None) -> Any:
    if not address:
        return None
    return _text(ctypes.string_at(address)) if kind is str else read_struct(kind, address)


def _field(hint: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Its C type, and what turns that into the value. A tuple is an array and its count."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return arguments[1], hint.__origin__
    if hint in _SCALARS:
        return _SCALARS[hint], hint
    if origin is tuple:
        return _List, lambda found: tuple(
            _pointed_to(arguments[0], found.items[index]) for index in range(found.count)
        )
    (kind,) = set(arguments) - {NoneType} if origin is UnionType else {hint}
    return ctypes.c_void_p, lambda address: _pointed_to(kind, address)


@cache
def _layout(kind: Any) -> tuple[Any, dict[str, Callable[[Any], Any]]]:
    hints = get_type_hints(kind, include_extras=True)
    fields = {name: _field(hint) for name, hint in hints.items()}
    members = [(name, c_type) for name, (c_type, _) in fields.items()]
    struct = type(kind.__name__, (ctypes.Structure,), {"_fields_": members})
    return struct, {name: convert for name, (_, convert) in fields.items()}


def read_struct(kind: Callable[..., _Record], address: int) -> _Record:
    struct, converters = _layout(kind)
    found = struct.from_address(address)
    return kind(**{name: convert(getattr(found, name)) for name, convert in converters.items()})
