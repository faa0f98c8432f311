"""What a caller adds to the library. Every function hands it to a context through here."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from ._library import Context

FilePath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = FilePath | Iterable[FilePath] | None


def _each(paths: Paths) -> Iterable[FilePath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths or ()


@dataclass(frozen=True)
class Extensions:
    rules: Paths = None
    plugins: Paths = None

    def add_to(self, context: Context) -> None:
        """Plugins come first, because rules may call their helpers."""
        for path in _each(self.plugins):
            context.load_plugin(path)
        for path in _each(self.rules):
            context.add_rule_file(path)
