"""Writing generated files, or checking that the committed ones are current."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path


def write_or_check(folder: Path, generate: Callable[[], dict[str, str]], about: str | None) -> int:
    """A generator's whole command line. `generate` gives each file's text by its name."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--check", action="store_true", help="fail if a file is out of date")
    check = parser.parse_args().check
    for name, text in generate().items():
        path = folder / name
        if not check:
            path.write_text(text)
        elif path.read_text() != text:
            print(f"{path} is out of date: run {sys.argv[0]}", file=sys.stderr)
            return 1
    return 0
