"""Following forward during a trace, to learn what it reads besides its arguments.

Python reports each function that starts, but no reading of a variable. So the names in the code
that runs stand for what it may read: whatever they lead to, from the module, a global or a closure,
is watched. It is noted before that code runs, which also shows what the code changes.
"""

import _random
import collections
import contextlib
import contextvars
import dataclasses
import datetime
import dis
import enum
import functools
import io
import logging
import os
import random
import sys
import time
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from .._errors import Error
from ._state import BOOKKEEPING, holds_tensors
from ._stores import Attributes, ClassAttributes, ContextValue, slots_of
from ._trees import PLAIN, SYMBOLIC
from ._watch import Watch

_LIBRARIES = {"torch", "numpy", "sympy", "mpmath", "onnx", "onnx_ir", "onnxscript", "onnxopt"}
_CLOCKS = {getattr(time, name) for name in dir(time) if not name.startswith(("_", "sleep"))}
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "attrgetter", "asdict", "astuple", "copy"}
_REACHES_GLOBALS = {"globals", "eval", "exec", "__globals__", "f_globals", "sys"}
_IMPORT = dis.opmap["IMPORT_NAME"]
_COLLECTIONS = (list, dict, set, collections.deque)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_MACHINERY = (logging.Logger, logging.Handler, io.IOBase, dataclasses.Field, enum.Enum)
_UNWATCHED = (*PLAIN, *SYMBOLIC, torch.Tensor, *_MACHINERY)


def _is_standard(module: object) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names


def _is_library(module: object) -> bool:
    return _is_standard(module) or str(module).partition(".")[0] in _LIBRARIES


def _module_of(frame: types.FrameType) -> object:
    return frame.f_globals.get("__name__")


def _is_incidental(frame: types.FrameType | None) -> bool:
    """It runs for an import or a message, and not for forward's result."""
    while frame and _module_of(frame) != f"{__package__}._export":
        if str(_module_of(frame)).partition(".")[0] in ("importlib", "logging", "warnings"):
            return True
        frame = frame.f_back
    return False


def _names_in(code: types.CodeType) -> set[str]:
    """With the strings, which getattr may be given, and its own, which syntax may have called."""
    constants = (c if isinstance(c, tuple | frozenset) else (c,) for c in code.co_consts)
    strings = {item for items in constants for item in items if isinstance(item, str)}
    return {code.co_name, *code.co_names, *strings}


def _globals_in(code: types.CodeType) -> set[str]:
    instructions = dis.get_instructions(code)
    return {i.argval for i in instructions if "GLOBAL" in i.opname or i.opname == "LOAD_NAME"}


@dataclasses.dataclass
class _Scope:
    """The attributes of an object or class, or the globals of a file."""

    store: Any
    label: str
    names: set[str]  # those that may be read from it
    is_own: bool  # of a part of the wrapped module: each call reads its tensors and numbers anyway
    is_data: bool  # reflection may read any of it
    watched: set[str] = dataclasses.field(default_factory=set)


class Reads:
    def __init__(self, module: torch.nn.Module, arguments: Iterable[object]) -> None:
        self.watch = Watch()
        self._own = {id(part) for part in module.modules()}
        self._roots = [module, *arguments]
        self._names = {"_onnxopt_original"}  # of a wrapper inside the module
        self._reflects = False
        self._ran: set[types.CodeType] = set()
        self._importers: set[types.CodeType] = set()
        self._functions: dict[types.CodeType, list[types.FunctionType]] = {}
        self._seen: dict[int, object] = {}
        self._scopes: dict[int, _Scope] = {}
        self._pending: list[tuple[object, str, bool]] = []
        self._iterators: list[str] = []
        self._advances = False
        self._outside: str | None = None

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Raises an Error at its end if forward has used what no export can follow."""
        self.watch.add_generator(random, "Python's random numbers")
        self.watch.add_generator(np.random, "numpy's random numbers")
        self._pending += [(root, "self", True) for root in self._roots]
        self._explore()
        profiler: Any = sys.getprofile()
        sys.setprofile(self._notice)
        try:
            yield
        finally:
            sys.setprofile(None)
            if hasattr(profiler, "enable"):  # cProfile's, which is no function
                profiler.enable()
            else:
                sys.setprofile(profiler)
        stepped = self._iterators[0] if self._advances and self._iterators else None
        if source := self._outside or self.watch.advanced_generator() or stepped:
            self.watch.undo_draws()
            raise Error(
                f"forward reads {source}, which a graph would fix at one value",
                hint="pass the value as a tensor, or draw it with torch.rand",
            )

    def _notice(self, frame: types.FrameType, event: str, callee: Any) -> None:
        if event == "return" and frame.f_code in self._importers:
            self._add_imports(frame)
        elif event == "call":
            if frame.f_code not in self._ran:
                self._enter(frame)
        elif event == "c_call" and not self._outside:
            source = _outside_source(frame, callee)
            self._outside = source if source and not _is_incidental(frame) else None

    def _enter(self, frame: types.FrameType) -> None:
        code, module = frame.f_code, _module_of(frame)
        is_users = not _is_library(module)
        is_read = is_users or str(module).startswith("torch.nn.modules.")
        if is_read and _is_incidental(frame):
            return
        self._ran.add(code)
        for function in self._functions.pop(code, ()):
            self._add_variables(function)
        if is_read:
            names = _names_in(code)
            self._reflects |= is_users and not _REFLECTION.isdisjoint(names)
            self._advances |= is_users and "next" in names
            self._names |= names
            if is_users and _IMPORT in code.co_code[::2]:
                self._importers.add(code)
            self._add_globals(frame, str(module))
            for scope in list(self._scopes.values()):
                self._read(scope)
        self._explore()

    def _add_imports(self, frame: types.FrameType) -> None:
        """A module that a function imports for itself is among no globals."""
        self._importers.remove(frame.f_code)
        package = str(frame.f_globals.get("__package__"))
        names = (full for name in frame.f_code.co_names for full in (name, f"{package}.{name}"))
        self._pending += [(sys.modules.get(name), name, True) for name in names]
        self._explore()

    def _add_globals(self, frame: types.FrameType, label: str) -> None:
        """Only a file's own code reads them by name: torch.log elsewhere is not a script's log."""
        store = frame.f_globals
        if not _REACHES_GLOBALS.isdisjoint(frame.f_code.co_names):
            self._add_scope(store, store, label)
        elif id(store) not in self._scopes:
            self._scopes[id(store)] = scope = _Scope(store, label, set(), False, False)
            self.watch.add_scope(store, scope.names)
        self._scopes[id(store)].names.update(_globals_in(frame.f_code))

    def _add_scope(self, owner: object, store: Any, label: str, is_data: bool = False) -> None:
        fresh = _Scope(store, label, set(), id(owner) in self._own, is_data)
        scope = self._scopes.setdefault(id(owner), fresh)
        if scope.names is not self._names:
            scope.names = self._names
            self.watch.add_scope(store, self._names)
            self._read(scope)

    def _read(self, scope: _Scope) -> None:
        keys = scope.names.intersection(scope.store.keys())
        if scope.is_data and self._reflects:
            others = set(scope.store.keys()) - BOOKKEEPING
            keys |= {key for key in others if not str(key).startswith("__")}
        for key in keys - scope.watched:
            scope.watched.add(key)
            value, label = scope.store.get(key), f"{scope.label}.{key}"
            if scope.is_own and key in ("_parameters", "_buffers"):
                continue
            if not (scope.is_own and (isinstance(value, PLAIN) or holds_tensors(value))):
                self.watch.add_entry(scope.store, key, label)
            self._pending.append((value, label, key in self._names))

    def _explore(self) -> None:
        while self._pending:
            value, label, is_named = self._pending.pop()
            if not isinstance(value, _UNWATCHED) and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._open(value, label, is_named)

    def _open(self, value: Any, label: str, is_named: bool) -> None:
        parts: Iterable[object] = ()
        if isinstance(value, types.ModuleType):
            if value is not sys:
                self._add_scope(vars(value), vars(value), value.__name__)
        elif isinstance(value, type):
            if not _is_library(value.__module__) or issubclass(value, torch.nn.Module):
                is_data = not issubclass(value, torch.nn.Module)
                self._add_scope(value, ClassAttributes(value), value.__name__, is_data)
                parts = value.__bases__
        elif isinstance(value, types.FunctionType):
            self._add_function(value)
        elif isinstance(value, types.MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, staticmethod | classmethod):
            parts = (value.__func__,)
        elif isinstance(value, property):
            parts = (value.fget,)
        elif isinstance(value, functools.partial):
            parts = value.func, value.args, value.keywords
        elif isinstance(value, contextvars.ContextVar):
            self.watch.add_entry(ContextValue(value), None, label)
            parts = (value.get(None),)
        elif isinstance(value, np.ndarray):
            self.watch.add_array(value, label)
        elif isinstance(value, _GENERATORS):
            self.watch.add_generator(value, f"the random numbers of {label}")
        else:
            parts = self._open_object(value, label, is_named)
        self._pending += [(part, label, is_named) for part in parts]

    def _open_object(self, value: Any, label: str, is_named: bool) -> Iterable[object]:
        kind = type(value)
        is_part = isinstance(value, torch.nn.Module)
        if _is_library(kind.__module__) and not _is_standard(kind.__module__) and not is_part:
            return ()
        if isinstance(value, Iterator) and is_named:
            self._iterators.append(f"the iterator {label}")
        if isinstance(value, _COLLECTIONS):
            self.watch.add_collection(value, label)
        store = vars(value) if hasattr(value, "__dict__") else slots_of(value)
        if isinstance(value, collections.abc.Mapping) and _is_standard(kind.__module__):
            self._names |= {
                "data",
                "_data",
                "maps",
            }  # where os.environ and its kin keep their items
        if store is not None:
            is_data = is_named or is_part or dataclasses.is_dataclass(value)
            self._add_scope(value, store, label, is_data)
        items = value if isinstance(value, (*_COLLECTIONS, tuple)) else ()
        return kind, *(dict.values(value) if isinstance(value, dict) else items)

    def _add_function(self, function: types.FunctionType) -> None:
        if function.__code__ in self._ran:
            self._add_variables(function)
        else:
            self._functions.setdefault(function.__code__, []).append(function)

    def _add_variables(self, function: types.FunctionType) -> None:
        """Of a library's function only what it decorates counts."""
        is_users = not _is_library(function.__globals__.get("__name__"))
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            store = Attributes(cell, ["cell_contents"])
            value = store.get("cell_contents")
            if is_users:
                self.watch.add_entry(store, "cell_contents", name)
            if is_users or isinstance(value, types.FunctionType | types.MethodType):
                self._pending.append((value, name, True))
        if is_users:
            label = function.__name__
            self._add_scope(function, vars(function), label)
            self._pending += [(function.__defaults__, label, True)]
            self._pending += [(function.__kwdefaults__, label, True)]


def _outside_source(frame: types.FrameType, callee: Any) -> str | None:
    """What a built-in function brings in from outside the program, if the user's code wanted it."""
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, _random.Random) or callee is os.urandom:
        caller: types.FrameType | None = frame
        while caller and _is_standard(_module_of(caller)):
            caller = caller.f_back
        return "Python's random numbers" if caller and not _is_library(_module_of(caller)) else None
    if owner is time or owner is datetime.datetime or owner is datetime.date:
        is_clock = callee in _CLOCKS or callee.__name__ in ("now", "utcnow", "today")
        return "the time" if is_clock and not _is_library(_module_of(frame)) else None
    return "a file" if callee is open and not _is_library(_module_of(frame)) else None
