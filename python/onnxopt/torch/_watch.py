"""The variables that an export depends on, and the values that they had.

Every call checks them all. Identity decides nearly always, in a few passes that run in C.
"""

import collections
import contextlib
import dataclasses
import itertools
import operator
import pickle
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from ._state import is_replayed
from ._trees import PLAIN, Tree, fingerprint

_ABSENT = object()


def _frozen(value: object, depth: int = 8) -> object:
    """Equal for values that a trace cannot tell apart; tensors are guarded elsewhere."""
    if isinstance(value, (*PLAIN, np.generic)):
        return fingerprint(value)
    if isinstance(value, torch.Tensor):
        return torch.Tensor
    if depth and isinstance(value, dict | list | tuple) and not hasattr(value, "__dict__"):
        items = value.items() if isinstance(value, dict) else value
        return type(value), [_frozen(item, depth - 1) for item in items]
    return id(value)


def _items(collection: Any) -> list[object]:
    if isinstance(collection, dict):
        return [*collection, *dict.values(collection)]
    return list(collection)


def _state_of(generator: Any) -> tuple[Callable[[], object], Callable[[Any], None]]:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        return lambda: bits.state, lambda state: setattr(bits, "state", state)
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate, generator.setstate
    return lambda: generator.get_state(legacy=False), generator.set_state


@dataclasses.dataclass
class _Watched:
    label: str
    read: Callable[[], list[object]]
    write: Callable[[list[object]], None]
    store: Any = None  # that it is an entry of

    def note(self) -> None:
        self.values = self.read()
        self.frozen = list(map(_frozen, self.values))

    def holds(self) -> bool:
        now = self.read()
        return len(now) == len(self.values) and all(
            new is old or _frozen(new) == frozen
            for new, old, frozen in zip(now, self.values, self.frozen, strict=True)
        )


class Watch:
    def __init__(self) -> None:
        self._watched: list[_Watched] = []
        self._entries: list[tuple[Callable[[Any, object], object], object]] = []
        self._collections: list[Any] = []
        self._arrays: list[_Watched] = []
        self._scopes: list[tuple[Any, set[object], set[str]]] = []
        self._generators: list[tuple[str, Any, object]] = []
        self._changed: list[_Watched] = []
        self._new: list[tuple[Any, str]] = []
        self._sizes: list[int] = []
        self._values: list[object] = []

    def _add(self, watched: _Watched) -> None:
        watched.note()
        self._watched.append(watched)

    def add_entry(self, store: Any, key: object, label: str) -> None:
        def write(values: list[object]) -> None:
            store[key] = values[0]

        self._entries.append((store.get, key))
        self._add(_Watched(label, lambda: [store.get(key, _ABSENT)], write, store))

    def add_collection(self, collection: Any, label: str) -> None:
        def write(items: list[object]) -> None:
            half = len(items) // 2
            pairs = zip(items[:half], items[half:], strict=False)
            collection.clear()
            if isinstance(collection, list | collections.deque):
                collection.extend(items)
            else:
                collection.update(dict(pairs) if isinstance(collection, dict) else items)

        self._collections.append(collection)
        self._add(_Watched(label, lambda: _items(collection), write))

    def add_array(self, array: Any, label: str) -> None:
        def write(values: list[Any]) -> None:
            array[...] = np.frombuffer(values[0], array.dtype).reshape(array.shape)

        self._add(_Watched(label, lambda: [array.tobytes()], write))
        self._arrays.append(self._watched[-1])

    def add_scope(self, store: Any, names: set[str]) -> None:
        """None of `names`, which may grow, must appear in it."""
        self._scopes.append((store, set(store.keys()), names))

    def add_generator(self, generator: Any, label: str) -> None:
        with contextlib.suppress(NotImplementedError):  # the system's has no state
            self._generators.append((label, generator, _state_of(generator)[0]()))

    def advanced_generator(self) -> str | None:
        """Of numpy's. Python's are seen as they are called, so that other threads do not count."""
        for label, generator, state in self._generators:
            is_numpys = generator is not random and not isinstance(generator, random.Random)
            if is_numpys and pickle.dumps(_state_of(generator)[0]()) != pickle.dumps(state):
                return label
        return None

    def _added(self) -> list[tuple[Any, str]]:
        return [
            (store, name)
            for store, known, names in self._scopes
            for name in names.intersection(store.keys()) - known
        ]

    def record_changes(self, own: Iterable[object]) -> tuple[str | None, str | None]:
        """A variable that has changed, and one that has been given a value of the trace.

        `own` are the stores in which each call repeats the assignments of numbers and tensors.
        """
        stores = set(map(id, own))

        def is_repeated(store: Any, value: object) -> bool:
            return id(store) in stores and is_replayed(value)

        changing = (watched for watched in self._watched if not _same(watched))
        self._changed = [
            w for w in changing if w.store is None or not is_repeated(w.store, *w.read())
        ]
        self._new = [(s, name) for s, name in self._added() if not is_repeated(s, s.get(name))]
        changed = [(watched.label, watched.read(), watched.values) for watched in self._changed]
        changed += [(name, [store.get(name)], []) for store, name in self._new]
        leaked = (
            label
            for label, now, before in changed
            if set(map(id, Tree(now).leaves)) - set(map(id, Tree(before).leaves))
        )
        return (changed[0][0] if changed else None), next(leaked, None)

    def undo(self) -> None:
        """Puts back the recorded changes."""
        while self._changed:
            watched = self._changed.pop()
            watched.write(watched.values)
        while self._new:
            store, name = self._new.pop()
            store.pop(name)

    def undo_draws(self) -> None:
        for _, generator, state in self._generators:
            _state_of(generator)[1](state)

    def settle(self) -> None:
        """Takes the present values for the export's: the exporter patches some during a trace."""
        for watched in self._watched:
            watched.note()
        self._scopes = [(store, set(store.keys()), names) for store, _, names in self._scopes]
        self._sized = [*self._collections, *(store.keys() for store, _, _ in self._scopes)]
        self._dicts = [c for c in self._collections if isinstance(c, dict)]
        self._sizes, self._values = self._look()

    def _look(self) -> tuple[list[int], list[object]]:
        values = [get(key, _ABSENT) for get, key in self._entries]
        values += itertools.chain.from_iterable(self._collections)
        values += itertools.chain.from_iterable(map(dict.values, self._dicts))
        return list(map(len, self._sized)), values

    def holds(self) -> bool:
        """Everything is as it was at `settle`."""
        sizes, values = self._look()
        if sizes == self._sizes and all(map(operator.is_, values, self._values)):
            return all(array.holds() for array in self._arrays)
        if self._added() or not all(watched.holds() for watched in self._watched):
            return False
        if all(map(operator.is_, values, self._values)):  # only names that nothing reads were added
            self._sizes = sizes
        return True


def _same(watched: _Watched) -> bool:
    """Unlike `holds`, it tells one tensor from another."""
    if not watched.holds():
        return False
    pairs = zip(watched.read(), watched.values, strict=True)
    return all(
        new is old or all(map(operator.is_, Tree(new).leaves, Tree(old).leaves))
        for new, old in pairs
    )
