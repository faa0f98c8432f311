"""What a caller adds to the library. Every function hands it to a context through here."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from ._library import Context

if TYPE_CHECKING:
    from .graph import Operator
    from .graph._owner import Owner

FilePath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = FilePath | Iterable[FilePath] | None
Operators: TypeAlias = "Operator | str | Iterable[Operator | str] | None"


def _each(paths: Paths) -> Iterable[FilePath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths or ()


@dataclass(frozen=True)
class Extensions:
    rules: Paths = None
    plugins: Paths = None
    operators: Operators = None
    target: FilePath | None = None

    def _add_files(self, context: Context) -> None:
        """Plugins come first, because a target and rules may call their helpers."""
        for path in _each(self.plugins):
            context.load_plugin(path)
        if self.target is not None:
            context.set_target(self.target)
        for path in _each(self.rules):
            context.add_rule_file(path)

    def add_for_good(self, owner: "Owner") -> None:
        from .graph import Operator  # which is large, and builds on this module

        self._add_files(owner.context)
        given = [self.operators] if isinstance(self.operators, Operator | str) else self.operators
        for item in given or ():
            (Operator(item) if isinstance(item, str) else item)._declare(owner)

    @contextmanager
    def added_to(self, context: Context) -> Iterator[None]:
        """They last until the end of the block."""
        if self.operators is None:
            self._add_files(context)
            yield
            return
        from .graph._owner import Owner

        owner = Owner(context)
        try:
            with owner:
                self.add_for_good(owner)
                yield
        finally:
            owner.close()
