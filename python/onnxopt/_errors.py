"""The library's diagnostics, as exceptions and warnings."""

import contextlib
import sys
import warnings
from pathlib import Path
from types import FrameType


class _Diagnostic(Exception):
    def __init__(
        self,
        message: str,
        *,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
        place: str | None = None,
        why: str | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line
        self.column = column
        self.place = place
        self.why = why
        self.hint = hint

    def __str__(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        details = {"in": self.place, "why": self.why, "try": self.hint}
        lines = [f"{where}: {self.message}" if where else self.message]
        lines += [
            f"  {label}: {text}".replace("\n", "\n" + " " * 7)
            for label, text in details.items()
            if text
        ]
        return "\n".join(lines)


class Error(_Diagnostic):
    """A failure. `kind` is model, pass, usage, io, limit, memory or internal."""

    kind = "usage"


class ModelWarning(_Diagnostic, UserWarning):
    """Something doubtful that did not stop the work."""


def warn(warning: Warning) -> None:
    """Attributes the warning to the nearest caller outside this package and its `with` blocks."""
    package = str(Path(__file__).parent / "_")[:-1]
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith((package, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
