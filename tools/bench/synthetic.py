"""Graphs of any size, for scaling, and a model of any weight. All are written as ONNX text."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

HEADER = '<ir_version: 10, opset_import: ["" : 20]>\n'


def step(index: int, source: str, target: str) -> str:
    """Ten nodes, with something for each pass to do."""
    n = f"n{index}_"
    return f"""\
{n}k = Constant <value = float {{{index + 2}}}> ()
{n}a = Neg ({n}k)
{n}b = Mul ({source}, {n}a)
{n}c = Cast <to = 1> ({n}b)
{n}d = Transpose <perm = [1, 0]> ({n}c)
{n}e = Transpose <perm = [1, 0]> ({n}d)
{n}f = Softsign ({n}e)
{n}g = Softsign ({n}e)
{n}h = Add ({n}f, {n}g)
{target} = MatMul ({n}h, w)
"""


def chain(nodes: int) -> Iterator[str]:
    steps = nodes // 10
    for i in range(steps):
        yield step(i, f"v{i - 1}" if i else "x", f"v{i}")
    yield f"y = Tanh (v{steps - 1})\n"


def fan(nodes: int) -> Iterator[str]:
    """One value feeds every step, and one node reads them all."""
    steps = nodes // 10
    for i in range(steps):
        yield step(i, "x", f"v{i}")
    yield f"y = Sum ({', '.join(f'v{i}' for i in range(steps))})\n"


def subgraphs(nodes: int) -> Iterator[str]:
    """A chain of Ifs, whose branches read from the graph around them."""
    steps = nodes // 21
    for i in range(steps):
        source = f"v{i - 1}" if i else "x"
        branches = (
            f"{name}_branch = {name}{i} () => (float[N, 4] {name}_{i}) "
            f"{{\n{step(2 * i + side, source, f'{name}_{i}')}}}"
            for side, name in enumerate(("then", "else"))
        )
        yield f"v{i} = If <{', '.join(branches)}> (c)\n"
    yield f"y = Tanh (v{steps - 1})\n"


SHAPES: dict[str, Callable[[int], Iterator[str]]] = {
    "chain": chain,
    "fan": fan,
    "subgraphs": subgraphs,
}


def write_graph(path: Path, shape: str, nodes: int) -> None:
    weights = ", ".join(str(i / 16) for i in range(16))
    with path.open("w") as file:
        file.write(f"{HEADER}g (float[N, 4] x, bool c) => (float[N, 4] y)\n")
        file.write(f"<float[4, 4] w = {{{weights}}}> {{\n")
        file.writelines(SHAPES[shape](nodes))
        file.write("}\n")


def write_stacked(path: Path, layers: int, width: int) -> None:
    """Layers that each take their matrix from one stacked weight, as a scan of them exports."""
    data = path.with_suffix(".data")
    matrix = random.Random(0).randbytes(4 * width * width)
    with data.open("wb") as file:  # piecewise, since children inherit this process's peak memory
        file.writelines([matrix] * layers)
    indices = ", ".join(f"int64 i{i} = {{{i}}}" for i in range(layers))
    nodes = "".join(
        f"g{i} = Gather (w, i{i})\nt{i} = Transpose (g{i})\nv{i + 1} = MatMul (v{i}, t{i})\n"
        for i in range(layers)
    )
    ports = f"(float[N, L, {width}] v0) => (float[N, L, {width}] v{layers})"
    stack = f'float[{layers}, {width}, {width}] w = ["location": "{data.name}"]'
    path.write_text(f"{HEADER}g {ports}\n<{stack}, {indices}> {{\n{nodes}}}\n")


def write_products(path: Path, op: str, count: int) -> None:
    """A chain of Muls or MatMuls by one weight, whose backward pass begins with an Expand."""
    shape, size = ("4, 4", 16) if op == "MatMul" else ("4", 4)
    weight = f"float[{shape}] w = {{{', '.join(str(1 + i / 1024) for i in range(size))}}}"
    nodes = "".join(f"v{i + 1} = {op} (v{i}, w)\n" for i in range(count))
    ports = f"(float[N, 4] v0) => (float[N, 4] v{count})"
    path.write_text(f"{HEADER}g {ports}\n<{weight}> {{\n{nodes}}}\n")


def write_heavy(path: Path, gigabytes: int) -> None:
    """A chain of MatMuls, of a gigabyte each, whose data file is one hole."""
    width = 15812
    size = 4 * width * width
    data = path.with_suffix(".data")
    with data.open("wb") as file:
        file.truncate(gigabytes * size)
    weights = ",\n".join(
        f'float[{width}, {width}] w{i} = ["location": "{data.name}", '
        f'"offset": "{i * size}", "length": "{size}"]'
        for i in range(gigabytes)
    )
    nodes = "".join(f"v{i + 1} = MatMul (v{i}, w{i})\n" for i in range(gigabytes))
    ports = f"(float[N, {width}] v0) => (float[N, {width}] v{gigabytes})"
    path.write_text(f"{HEADER}g {ports}\n<{weights}> {{\n{nodes}}}\n")
