"""What keeps a C context alive for its handles, and carries exceptions across C."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from ctypes import c_void_p
from typing import Any, TypeVar

from .._errors import Error, warn
from .._library import Context, _c_string
from ._prototypes import FUNCTIONS, c_array

_Handle = TypeVar("_Handle", bound="Handle")


def c_text(text: str | None) -> bytes | None:
    return None if text is None else _c_string(text)


def text_of(data: bytes) -> str:
    """Bytes that are not UTF-8 survive the way back through `c_text`."""
    return os.fsdecode(data)


class Owner:
    """A context that lasts until it is closed, or until nothing refers to it."""

    def __init__(self, borrowed: Context | None = None) -> None:
        """A borrowed context is its lender's to free, after closing this."""
        self.context = borrowed or Context().__enter__()
        self.handle: int | None = self.context._context
        self._free = weakref.finalize(self, (lambda: None) if borrowed else self.context.__exit__)
        self._free.atexit = False  # another thread may still be inside the library
        self._lock = threading.RLock()
        self._depth = 0
        self._callbacks: list[object] = []
        self._raised: BaseException | None = None

    def close(self) -> None:
        with self._lock:
            if self._depth:
                raise Error("a model cannot be closed while it is being worked on")
            self._callbacks.clear()
            self._free()

    def __enter__(self) -> Context:
        """A `with` block surrounds every use of the library."""
        self._lock.acquire()
        if not self._free.alive:
            self._lock.release()
            raise Error("the model is closed")
        self._depth += 1
        return self.context

    def __exit__(self, *_: object) -> None:
        """A callback's exception takes the place of the Error that it led to."""
        self._depth -= 1
        raised, self._raised = self._raised, None
        try:
            while not self._depth and self.context.warnings:
                warn(self.context.warnings.pop(0))
        finally:
            self._lock.release()
        if raised is not None:
            earlier = raised.__context__
            try:
                raise raised
            finally:
                raised.__context__ = earlier

    def ask(self, function: str, *arguments: Any) -> Any:
        """Calls a function for which a NULL or a zero is an answer."""
        with self:
            return FUNCTIONS[function](*arguments)

    def make(self, function: str, *arguments: Any) -> Any:
        """Calls one that returns NULL when it fails."""
        with self as context:
            return context._checked(FUNCTIONS[function](*arguments))

    def do(self, function: str, *arguments: Any) -> None:
        """Calls one that returns a status."""
        with self as context:
            context._checked(FUNCTIONS[function](*arguments) == 0)

    def callback(
        self, prototype: Any, function: Callable[..., Any], give_up: Callable[..., Any]
    ) -> Any:
        """`function` as a C callback of that prototype, which lasts as long as the context.

        If it raises, `give_up` gets the same arguments and tells the library to stop. The
        exception is raised again from the call that led to the callback.
        """

        def guarded(*arguments: Any) -> Any:
            raised, self._raised = self._raised, None
            if raised is None:
                try:
                    return function(*arguments)
                except BaseException as error:
                    raised = error
            try:
                return give_up(*arguments)
            finally:
                self._raised = raised

        self._callbacks.append(prototype(guarded))
        return self._callbacks[-1]


class Handle:
    """A pointer of the C API, and the context that it belongs to."""

    def __init__(self, handle: int | None, owner: Owner) -> None:
        self._handle = handle
        self._expired = False
        self.owner = owner

    @property
    def handle(self) -> int | None:
        if self._expired:
            raise Error(f"this {type(self).__name__} lasted only as long as its callback")
        return self._handle

    @contextmanager
    def _lent(self: _Handle) -> Iterator[_Handle]:
        """For what the library frees when a callback returns."""
        try:
            yield self
        finally:
            self._expired = True

    @classmethod
    def _raw(cls, owner: Owner, given: object) -> int | None:
        """The pointer of an argument, which C could not tell from one of another class."""
        if not isinstance(given, cls):
            raise TypeError(f"expected a {cls.__name__}, not {type(given).__name__}")
        if given.owner is not owner:
            raise Error(f"this {cls.__name__} belongs to another model")
        return given.handle

    @classmethod
    def _raw_or_null(cls, owner: Owner, given: object) -> int | None:
        return None if given is None else cls._raw(owner, given)

    @classmethod
    def _raw_array(cls, owner: Owner, given: Iterable[object]) -> Any:
        return c_array(c_void_p, (cls._raw_or_null(owner, item) for item in given))

    def _ask(self, function: str, *arguments: Any) -> Any:
        return self.owner.ask(function, self.handle, *arguments)

    def _do(self, function: str, *arguments: Any) -> None:
        self.owner.do(function, self.handle, *arguments)

    def _make(self, kind: type[_Handle], function: str, *arguments: Any) -> _Handle:
        return kind(self.owner.make(function, self.handle, *arguments), self.owner)

    def _find(self, kind: type[_Handle], function: str, *arguments: Any) -> _Handle | None:
        found = self._ask(function, *arguments)
        return kind(found, self.owner) if found else None

    def _list(self, kind: type[_Handle], function: str) -> list[_Handle]:
        """What a function gives for each index, until it gives NULL."""
        found = (self._ask(function, index) for index in itertools.count())
        return [kind(item, self.owner) for item in itertools.takewhile(bool, found)]

    def _fill(self, kind: type[_Handle], function: str) -> list[_Handle]:
        """What a function writes into an array, having said how much room it needs."""
        with self.owner:
            room = (c_void_p * self._ask(function, None, 0))()
            self._ask(function, room, len(room))
        return [kind(item, self.owner) for item in room]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Handle):
            return NotImplemented
        same = type(other) is type(self) and other.owner is self.owner
        return same and other._handle == self._handle

    def __hash__(self) -> int:
        return hash(self._handle)

    def __repr__(self) -> str:
        """It never raises, since debuggers and tracebacks call it."""
        try:
            return f"<{type(self).__name__} {self._describe()}>"
        except Error:
            return f"<closed {type(self).__name__}>"

    def _describe(self) -> str:
        return hex(self.handle or 0)
