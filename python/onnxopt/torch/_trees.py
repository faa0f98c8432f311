"""Taking tensors out of nested arguments and results, and putting others back."""

import dataclasses
import enum
import logging
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

PLAIN = (bool, int, float, complex, str, bytes, type(None))
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_OPAQUE = (type, enum.Enum, types.ModuleType, logging.Logger)


def _attributes(value: object) -> dict[str, Any]:
    if isinstance(value, _OPAQUE) or callable(value):
        return {}
    found = dict(getattr(value, "__dict__", {}))
    if dataclasses.is_dataclass(value):  # its fields may be slots
        found |= {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return found


def fingerprint(value: object) -> object:
    """Equal where a trace cannot tell two values apart: 1, 1.0 and True all differ."""
    if isinstance(value, float | complex):
        return type(value), repr(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, set):
        return set, frozenset(value)
    if isinstance(value, PLAIN):
        return type(value), value
    return type(value), value


@dataclasses.dataclass
class _Constant:
    value: object = dataclasses.field(compare=False)
    fingerprint: object


@dataclasses.dataclass
class _Container:
    """One that PyTorch knows how to rebuild."""

    spec: pytree.TreeSpec
    children: list["Structure"]


@dataclasses.dataclass
class _Object:
    kind: Any
    attributes: dict[str, "Structure"]
    items: "Structure"  # of a subclass of dict, list or tuple


# None stands for a leaf.
Structure = _Constant | _Container | _Object | None


class Tree:
    """A value's leaves, which are tensors and symbolic numbers, with paths such as batch.ids."""

    def __init__(self, value: object) -> None:
        self.leaves: list[Any] = []
        self.paths: list[str] = []
        self._open: set[int] = set()
        self.structure = self._visit(value, ())

    def _visit(self, value: object, path: tuple[object, ...]) -> Structure:
        if isinstance(value, (torch.Tensor, *SYMBOLIC)):
            self.leaves.append(value)
            self.paths.append(".".join(map(str, path)))
            return None
        if isinstance(value, PLAIN) or id(value) in self._open:
            return _Constant(value, fingerprint(value))
        self._open.add(id(value))
        structure = self._descend(value, path)
        self._open.remove(id(value))
        return structure

    def _descend(self, value: Any, path: tuple[object, ...]) -> Structure:
        children, spec = pytree.tree_flatten(value, is_leaf=lambda other: other is not value)
        if not spec.is_leaf():
            keys = value if isinstance(value, dict) else getattr(value, "_fields", ())
            labels = keys if len(keys) == len(children) else range(len(children))
            pairs = zip(labels, children, strict=True)
            return _Container(spec, [self._visit(child, (*path, key)) for key, child in pairs])
        count = len(self.leaves)
        attributes = {k: self._visit(v, (*path, k)) for k, v in _attributes(value).items()}
        base = next((kind for kind in (dict, list, tuple) if isinstance(value, kind)), None)
        items = self._visit(base and base(value), path)
        if len(self.leaves) > count or base or dataclasses.is_dataclass(value):
            return _Object(type(value), attributes, items)
        return _Constant(value, (fingerprint(value), attributes))


def objects_in(structure: Structure) -> Iterator[object]:
    """The values that are passed on as they are, and the classes of those that are rebuilt."""
    if isinstance(structure, _Constant):
        yield structure.value
    elif isinstance(structure, _Container):
        for child in structure.children:
            yield from objects_in(child)
    elif structure is not None:
        yield structure.kind
        for child in (*structure.attributes.values(), structure.items):
            yield from objects_in(child)


def rebuild(structure: Structure, leaves: Sequence[object]) -> Any:
    return _rebuild(structure, iter(leaves))


def _rebuild(structure: Structure, leaves: Iterator[object]) -> Any:
    if structure is None:
        return next(leaves)
    if isinstance(structure, _Constant):
        return structure.value
    if isinstance(structure, _Container):
        return structure.spec.unflatten([_rebuild(child, leaves) for child in structure.children])
    attributes = {name: _rebuild(child, leaves) for name, child in structure.attributes.items()}
    items = _rebuild(structure.items, leaves)
    kind = structure.kind
    made = kind(items) if isinstance(items, tuple) else kind.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(made, name, value)
    if isinstance(items, dict):
        made.update(items)
    elif isinstance(items, list):
        made.extend(items)
    return made
