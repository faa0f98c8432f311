"""Attributes, between Python's values and the C struct."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Mapping
from ctypes import c_float, c_int64, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral, Real
from typing import Any

from ._owner import Handle, Owner, c_text, text_of
from ._prototypes import CAttribute, CBytes, c_array, int64, int64_array, read_array
from ._tensors import SparseTensor, Tensor, decoded, encoded, string_array
from ._types import Type


class AttributeKind(IntEnum):
    """Named and numbered as `onnx.AttributeProto.AttributeType`."""

    UNDEFINED = 0
    FLOAT = 1
    INT = 2
    STRING = 3
    TENSOR = 4
    GRAPH = 5
    FLOATS = 6
    INTS = 7
    STRINGS = 8
    TENSORS = 9
    GRAPHS = 10
    SPARSE_TENSOR = 11
    SPARSE_TENSORS = 12
    TYPE_PROTO = 13
    TYPE_PROTOS = 14


_Kind = AttributeKind
# What the C API has beside those.
_BYTES, _REFERENCE = 100, 101
_LIST_OF = {kind: listed for kind in _Kind for listed in _Kind if listed.name == f"{kind.name}S"}
_ITEM_OF = {listed: item for item, listed in _LIST_OF.items()}


@dataclass(frozen=True)
class Reference:
    """In a function's body, what the call gives for the attribute of that name."""

    name: str
    kind: AttributeKind


@dataclass(frozen=True)
class Attribute:
    """A value with its kind stated, as an empty list needs unless it is one of integers."""

    kind: AttributeKind
    value: Any


class Converter:
    """`graph_class` comes from outside, since graphs have attributes and attributes hold graphs."""

    def __init__(self, graph_class: type[Handle]) -> None:
        self._classes: dict[int, type[Handle]] = {
            _Kind.TENSOR: Tensor,
            _Kind.GRAPH: graph_class,
            _Kind.SPARSE_TENSOR: SparseTensor,
            _Kind.TYPE_PROTO: Type,
        }

    def read(self, owner: Owner, found: CAttribute) -> Any:
        kind, count = found.kind, found.count
        if kind == _REFERENCE:
            return Reference(text_of(ctypes.string_at(found.s)), _Kind(found.i))
        if kind in (_Kind.STRING, _BYTES):
            return decoded(found.s, count if kind == _BYTES else -1)
        if kind in (_Kind.FLOAT, _Kind.INT):
            return found.f if kind == _Kind.FLOAT else found.i
        if kind == _Kind.FLOATS:
            return read_array(c_float, found.floats, count)
        if kind == _Kind.INTS:
            return read_array(c_int64, found.pointer, count)
        if kind == _Kind.STRINGS:
            return [decoded(s.data, s.size) for s in read_array(CBytes, found.pointer, count)]
        if kind in _ITEM_OF:
            wrap = self._classes[_ITEM_OF[kind]]
            return [wrap(item, owner) for item in read_array(c_void_p, found.pointer, count)]
        return self._classes[kind](found.pointer, owner) if found.pointer else None

    def read_all(self, holder: Handle, function: str) -> dict[str, Any]:
        values = {}
        found = CAttribute()
        with holder.owner:
            for index in itertools.count():
                if not holder._ask(function, index, found):
                    break
                values[text_of(found.name)] = self.read(holder.owner, found)
        return values

    def write(self, owner: Owner, values: Mapping[str, Any]) -> Any:
        """An array of the C struct, which keeps alive all that it points to."""
        array = (CAttribute * len(values))()
        kept = []
        for slot, (name, value) in zip(array, values.items(), strict=True):
            slot.name = c_text(name)
            kept.append(self._write_value(owner, slot, value))
        array.kept = kept  # type: ignore[attr-defined]
        return array

    def _kind_of(self, value: Any) -> AttributeKind:
        if isinstance(value, list | tuple | range):
            kinds = {self._kind_of(item) for item in value} or {_Kind.INT}
            kinds = {_Kind.FLOAT} if kinds == {_Kind.INT, _Kind.FLOAT} else kinds
            if len(kinds) > 1 or not kinds <= _LIST_OF.keys():
                raise TypeError("a list in an attribute must be flat, and of one kind")
            return _LIST_OF[kinds.pop()]
        classes: dict[int, Any] = {
            _Kind.INT: Integral,
            _Kind.FLOAT: Real,
            _Kind.STRING: str | bytes,
        }
        for kind, wanted in (classes | self._classes).items():
            if isinstance(value, wanted):
                return _Kind(kind)
        if hasattr(value, "__array__"):
            return _Kind.TENSOR
        raise TypeError(f"an attribute cannot be a {type(value).__name__}")

    def _pointer(self, owner: Owner, kind: int, value: Any) -> int | None:
        value = Tensor.of(owner, value) if kind == _Kind.TENSOR else value
        return self._classes[kind]._raw(owner, value)

    def _list(self, owner: Owner, kind: AttributeKind, items: Any) -> Any:
        if kind == _Kind.FLOATS:
            return c_array(c_float, items)
        if kind == _Kind.INTS:
            return int64_array(items)
        if kind == _Kind.STRINGS:
            return string_array(items)
        return c_array(c_void_p, (self._pointer(owner, _ITEM_OF[kind], item) for item in items))

    def _write_value(self, owner: Owner, slot: CAttribute, value: Any) -> Any:
        """Returns the memory that the slot now points to."""
        if value is None:
            return None
        memory: Any = None
        if isinstance(value, Reference):
            memory = ctypes.create_string_buffer(c_text(value.name) or b"")
            slot.kind, slot.i, slot.s = _REFERENCE, _Kind(value.kind), ctypes.addressof(memory)
            return memory
        stated = value if isinstance(value, Attribute) else Attribute(self._kind_of(value), value)
        slot.kind = kind = _Kind(stated.kind)
        if kind == _Kind.FLOAT:
            slot.f = stated.value
        elif kind == _Kind.INT:
            slot.i = int64(stated.value)
        elif kind == _Kind.STRING:
            memory = ctypes.create_string_buffer(encoded(stated.value))
            slot.kind, slot.s, slot.count = _BYTES, ctypes.addressof(memory), len(memory) - 1
        elif kind in _ITEM_OF:
            memory = self._list(owner, kind, stated.value)
            slot.floats = slot.pointer = ctypes.addressof(memory)
            slot.count = len(memory)
        elif kind in self._classes:
            slot.pointer = self._pointer(owner, kind, stated.value)
        return memory
