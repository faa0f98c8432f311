"""What a module holds, and what its forward method does to that."""

import copy
import gc
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from .._errors import Error
from ._trees import PLAIN, Tree, fingerprint

# A submodule's path, the dictionary of it that holds the value, and the key there.
Slot = tuple[str, str, str]

BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {"training"}
_HOLDERS = (torch.Tensor, list, tuple, dict)


def _slots(module: torch.nn.Module) -> Iterator[tuple[Slot, Any]]:
    for path, part in module.named_modules():
        for store in ("_parameters", "_buffers", "__dict__"):
            for key, value in getattr(part, store).items():
                if key not in BOOKKEEPING:
                    yield (path, store, key), value


def _store(module: torch.nn.Module, slot: Slot) -> Any:
    return getattr(module.get_submodule(slot[0]), slot[1])


def _name(slot: Slot) -> str:
    return ".".join(filter(None, ("self", slot[0], slot[2])))


def assign(module: torch.nn.Module, values: dict[Slot, Any]) -> None:
    for slot, value in values.items():
        _store(module, slot)[slot[2]] = value


def holds_tensors(value: object) -> bool:
    return isinstance(value, _HOLDERS) and bool(Tree(value).leaves)


def is_replayed(value: object) -> bool:
    """Whether every call repeats an assignment of this to an attribute of the module."""
    return isinstance(value, PLAIN) or bool(Tree(value).leaves)


def read_state(module: torch.nn.Module) -> tuple[list[tuple[str, torch.Tensor]], list[object]]:
    """Every tensor with its name, and a description of the rest that a trace may depend on."""
    tensors: list[tuple[str, torch.Tensor]] = []
    rest: list[object] = [type(part) for part in module.modules()]
    for slot, value in _slots(module):
        if isinstance(value, PLAIN):
            rest.append((slot, fingerprint(value)))
        elif isinstance(value, torch.Tensor):
            tensors.append((_name(slot), value))
        elif isinstance(value, _HOLDERS) and value and (tree := Tree({_name(slot): value})).leaves:
            tensors += zip(tree.paths, tree.leaves, strict=True)
            rest.append(tree.structure)
    return tensors, rest


class Snapshot:
    """A trace must leave a module as it was; its assignments are replayed by every call."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._values = dict(_slots(module))
        self._contents = {
            slot: (copy.copy(value), Tree(value).leaves)
            for slot, value in self._values.items()
            if isinstance(value, list | dict)
        }

    def assignments(self) -> dict[Slot, Any]:
        for slot in self._refilled():
            raise Error(
                f"forward changes the tensors in {_name(slot)} in place",
                hint="assign a new list or dict, or return the tensors",
            )
        return {
            slot: value
            for slot, value in _slots(self._module)
            if (slot not in self._values or value is not self._values[slot]) and is_replayed(value)
        }

    def restore(self) -> None:
        for slot in self._refilled():
            container = self._values[slot]
            container.clear()
            refill = container.update if isinstance(container, dict) else container.extend
            refill(self._contents[slot][0])
        for slot in self.assignments():
            if slot in self._values:
                assign(self._module, {slot: self._values[slot]})
            else:
                del _store(self._module, slot)[slot[2]]

    def _refilled(self) -> list[Slot]:
        return [
            slot
            for slot, (_, leaves) in self._contents.items()
            if not same_objects(Tree(self._values[slot]).leaves, leaves)
        ]


def same_objects(left: Iterable[object], right: Iterable[object]) -> bool:
    return list(map(id, left)) == list(map(id, right))


class Captures:
    """Tensors that forward reaches by a closure, a global or another object."""

    def __init__(self, tensors: Iterable[torch.Tensor] = ()) -> None:
        self.tensors = tuple(tensors)
        self._cells: list[tuple[types.CellType, object]] = []
        self._entries: list[tuple[Any, object, object]] = []
        wanted = {id(tensor) for tensor in self.tensors}
        for holder in gc.get_referrers(*self.tensors) if wanted else ():
            if isinstance(holder, types.CellType):
                self._cells.append((holder, holder.cell_contents))
            elif not isinstance(holder, tuple):
                self._watch(holder, wanted)

    def _watch(self, holder: object, wanted: set[int]) -> None:
        store = holder if isinstance(holder, dict | list) else getattr(holder, "__dict__", {})
        entries = enumerate(store) if isinstance(store, list) else store.items()
        self._entries += [(store, key, value) for key, value in entries if id(value) in wanted]

    def are_current(self) -> bool:
        """False once a variable that held one of them holds something else."""
        try:
            return all(cell.cell_contents is value for cell, value in self._cells) and all(
                store[key] is value for store, key, value in self._entries
            )
        except (LookupError, ValueError):
            return False
