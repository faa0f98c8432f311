"""Check the sources' layout: the order of the folders, include cycles and the files' names."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

LIBRARY = ("base", "ir", "io", "patterns", "targets", "passes", "inspect", "runtime", "api")
PROGRAM = "tools/onnxopt"
INCLUDE = re.compile(r'^ *# *include +["<]([^">]+)', re.MULTILINE)
# More operators than this in a row, as case labels or joined by || or &&, are a trait in hiding.
LONGEST_LIST = 4
OPERATOR_LIST = re.compile(
    rf"(?:case OO_OP_\w+:\s*(?:/\*.*\*/\s*)?){{{LONGEST_LIST + 1}}}"
    rf"|(?:[!=]= OO_OP_\w+\s*(?:\|\||&&)\s*[\w>()-]+ ){{{LONGEST_LIST}}}[!=]= OO_OP_"
)


def sources(root: Path) -> dict[str, str]:
    paths = (path for folder in (*LIBRARY, PROGRAM) for path in (root / folder).rglob("*.[ch]"))
    return {path.relative_to(root).as_posix(): path.read_text() for path in sorted(paths)}


def forbidden_includes(root: Path, name: str, text: str) -> Iterator[str]:
    folder = name.split("/")[0]
    for header in INCLUDE.findall(text):
        top = header.split("/")[0]
        if name.startswith(PROGRAM):
            if top == ".." or (root / header).exists():
                yield f"{name}: the program includes only public headers, not {header}"
        elif top in ("..", "tools", "tests", *LIBRARY[LIBRARY.index(folder) + 1 :]):
            yield f"{name}: {header} breaks the order {', '.join(LIBRARY)}"
        if folder != "io" and re.search(r"protobuf|\.pb-c\.h", header):
            yield f"{name}: only io sees protobuf"


def include_cycles(files: dict[str, str]) -> Iterator[str]:
    """A C file and its header count as one."""
    needs: dict[str, set[str]] = defaultdict(set)
    for name, text in files.items():
        for header in INCLUDE.findall(text):
            included = header if header in files else f"{Path(name).parent}/{header}"
            if included in files and included[:-2] != name[:-2]:
                needs[name[:-2]].add(included[:-2])
    while True:
        try:
            TopologicalSorter(needs).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield f"these include one another: {' > '.join(cycle)}"
            needs[cycle[0]].remove(cycle[1])


def faults(root: Path) -> Iterator[str]:
    files = sources(root)
    namesakes = defaultdict(list)
    for name, text in files.items():
        yield from forbidden_includes(root, name, text)
        if OPERATOR_LIST.search(text) and not name.startswith("ir/eval/"):
            yield f"{name}: a list of operators belongs in their records, as a trait"
        if name.endswith(".c") and not name.startswith(PROGRAM):
            namesakes[Path(name).name].append(name)
    for names in namesakes.values():
        if len(names) > 1:
            yield f"these have one name: {', '.join(names)}"
    yield from include_cycles(files)


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parents[1])) or 0)
