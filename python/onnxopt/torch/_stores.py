"""Places other than dictionaries that hold variables, with the few methods that a Watch needs."""

import contextvars
import types
from collections.abc import Collection


class Attributes:
    """Those of an object that has no dictionary to write to."""

    def __init__(self, owner: object, names: Collection[str]) -> None:
        self._owner, self._names = owner, names

    def keys(self) -> Collection[str]:
        return self._names

    def get(self, name: str, default: object = None) -> object:
        try:
            return getattr(self._owner, name, default)
        except ValueError:  # a cell that is empty
            return default

    def __setitem__(self, name: str, value: object) -> None:
        setattr(self._owner, name, value)


def slots_of(owner: object) -> Attributes | None:
    names = [
        name
        for kind in type(owner).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, types.MemberDescriptorType)
    ]
    return Attributes(owner, names) if names else None


class ClassAttributes:
    """As they are stored, since a class binds its methods anew at each look."""

    def __init__(self, kind: type) -> None:
        self._kind = kind
        self.keys, self.get = vars(kind).keys, vars(kind).get

    def __setitem__(self, name: str, value: object) -> None:
        setattr(self._kind, name, value)

    def pop(self, name: str) -> None:
        delattr(self._kind, name)


class ContextValue:
    def __init__(self, variable: contextvars.ContextVar[object]) -> None:
        self._variable = variable

    def get(self, _: None, default: object = None) -> object:
        return self._variable.get(None)

    def __setitem__(self, _: None, value: object) -> None:
        self._variable.set(value)
