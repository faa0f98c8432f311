"""Builds a model node by node, and refuses nodes that would make it invalid.

Every value has a concrete shape in each of two runs, so a dimension is a pair of sizes and needs no
algebra. The builder also makes the small mistakes that turn a rule's pattern into a near miss.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .operators import (
    BOOL,
    DOUBLE,
    FLOAT,
    FLOATS,
    HALF,
    INT8,
    INT32,
    INT64,
    MOVED_OPERANDS,
    NUMBERS,
    UINT8,
    Array,
    Shape,
    Unfit,
    infer,
    numpy_type,
    require,
    schema_of,
)

T = TypeVar("T")
Dim = tuple[int, int]
RUNS = (0, 1)
MOST_ELEMENTS = 2000
HIGHEST_RANK = 6

_COMMUTATIVE = {"Add", "And", "Equal", "Max", "Min", "Mul", "Or", "Xor"}
_LOOKALIKES = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Add",
    "Max": "Min",
    "Min": "Max",
    "And": "Or",
    "Erf": "Tanh",
    "Tanh": "Sigmoid",
    "Neg": "Abs",
    "ReduceMean": "ReduceSum",
}
_BROADCASTING = {"Add", "Div", "Max", "Min", "Mul", "Pow", "Sub"}


@dataclass(frozen=True, eq=False)
class Value:
    builder: Builder
    name: str
    dtype: int
    shapes: tuple[Shape, ...]
    contents: tuple[Array, ...] | None = None  # of constants and shape arithmetic

    @property
    def rank(self) -> int:
        return len(self.shapes[0])

    @property
    def dims(self) -> list[Dim]:
        return list(zip(self.shapes[0], self.shapes[1], strict=True))

    def size(self, axis: int) -> int:
        """The size of an axis that must be the same in both runs."""
        require(-self.rank <= axis < self.rank and self.shapes[0][axis] == self.shapes[1][axis])
        return self.shapes[0][axis]

    def declaration(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, self.dtype, [None] * self.rank)

    def __add__(self, other: Value | float) -> Value:
        return self.builder.op("Add", self, other)

    def __sub__(self, other: Value | float) -> Value:
        return self.builder.op("Sub", self, other)

    def __mul__(self, other: Value | float) -> Value:
        return self.builder.op("Mul", self, other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.builder.op("Div", self, other)


# A number takes the type of the first value among the operands; a list is of int64.
Argument = Value | float | Sequence[int] | None


@dataclass
class Scope:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    initializers: list[onnx.TensorProto] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    constants: list[Value] = field(default_factory=list)


def pairs(dims: Sequence[Dim | int]) -> list[Dim]:
    return [(dim, dim) if isinstance(dim, int) else dim for dim in dims]


def shapes_of(dims: Sequence[Dim | int]) -> tuple[Shape, ...]:
    return tuple(tuple(dim[run] for dim in pairs(dims)) for run in RUNS)


def product(dims: Sequence[Dim]) -> Dim:
    return math.prod(dim[0] for dim in dims), math.prod(dim[1] for dim in dims)


class Builder:
    """A `wild` model may leave its operators' domains; a `smooth` one suits finite differences."""

    def __init__(self, rng: random.Random, *, wild: bool, smooth: bool) -> None:
        self.rng, self.wild, self.smooth = rng, wild, smooth
        self.numbers = np.random.default_rng(rng.getrandbits(64))
        self.opset = rng.choice([*range(7, 30), 11, 13, 17, 18, 20, 23, 23, 24, 28, 29, 29])
        self.symbols = rng.sample(
            [(3, 1), (2, 3), (1, 2), (4, 2), (2, 5)], rng.choice([0, 1, 2, 3])
        )
        self.real = FLOAT if self.chance(0.8) else self.pick([DOUBLE] if smooth else [DOUBLE, HALF])
        self.scope = Scope()
        self.inputs: list[Value] = []
        self.functions: list[onnx.FunctionProto] = []
        self.depth = 0
        self._names = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, items: Sequence[T]) -> T:
        require(items)
        return self.rng.choice(items)

    def one_of(self, *ways: Callable[[], T]) -> T:
        return self.pick(ways)()

    def word(self, words: str) -> str:
        return self.pick(words.split())

    def between(self, low: int, high: int) -> int:
        require(low <= high)
        return self.rng.randint(low, high)

    def some(self, probability: float = 0.5, **attributes: Any) -> dict[str, Any]:
        return {name: value for name, value in attributes.items() if self.chance(probability)}

    def name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def dim(self) -> Dim:
        if self.symbols and self.chance(0.4):
            return self.pick(self.symbols)
        return pairs([self.pick([1, 1, 2, 2, 3, 3, 4, 6])])[0]

    def axis(self, x: Value) -> int:
        return self.spelled(self.between(0, x.rank - 1), x.rank)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        chosen = self.rng.sample(range(rank), min(self.between(least, rank), self.between(1, 3)))
        return [
            self.spelled(axis, rank) for axis in (sorted(chosen) if self.chance(0.6) else chosen)
        ]

    def spelled(self, axis: int, rank: int) -> int:
        return axis - rank if self.opset >= 11 and self.chance(0.35) else axis

    def dtype(self, among: Sequence[int] | None = None) -> int:
        usual = [self.real] * 12 + [INT64, INT64, INT32, BOOL, UINT8, INT8]
        if among and (self.chance(0.1) or not set(usual) & set(among)):
            return self.pick([t for t in among if t != HALF or not self.smooth])
        return self.pick([t for t in usual if not among or t in among])

    def input(
        self, dims: Sequence[Dim | int], dtype: int | None = None, contents: Sequence[Any] = ()
    ) -> Value:
        dtype = dtype or self.real
        fixed = tuple(np.asarray(item, numpy_type(dtype)) for item in contents)
        value = Value(self, self.name("x"), dtype, shapes_of(dims), fixed or None)
        self.inputs.append(value)
        return value

    def tensor(self, among: Sequence[int] | None = None, ranks: Sequence[int] = range(5)) -> Value:
        """Mostly a recent value, else a new input or weight."""
        fit = [v for v in self.scope.values if v.rank in ranks and (not among or v.dtype in among)]
        if fit and self.chance(0.9):
            return fit[-1] if self.chance(0.6) else self.pick(fit)
        rank = self.pick([*ranks, *(rank for rank in (2, 2, 3, 3) if rank in ranks)])
        return self.like([self.dim() for _ in range(rank)], self.dtype(among), weight=0.15)

    def floats(self, *ranks: int) -> Value:
        return self.tensor(FLOATS, ranks or range(5))

    def like(
        self, dims: Sequence[Dim | int], dtype: int | None = None, weight: float = 0.4
    ) -> Value:
        """A value of that shape and type: an earlier one, a weight or an input."""
        dtype, shapes = dtype or self.real, shapes_of(dims)
        fit = [v for v in self.scope.values if v.shapes == shapes and v.dtype == dtype]
        if fit and self.chance(0.4):
            return self.pick(fit)
        if shapes[0] == shapes[1] and self.chance(weight):
            return self.weight(shapes[0], dtype)
        value = self.input(dims, dtype)
        self.scope.values.append(value)
        return value

    def partner(self, x: Value, dtype: int | None = None) -> Value:
        """A value that broadcasts against x, and now and then widens it."""
        dims = [(1, 1) if self.chance(0.3) else dim for dim in x.dims]
        if self.chance(0.15):
            dims = [self.dim() if dim == (1, 1) else dim for dim in [(1, 1), *x.dims]]
        return self.like(dims[self.between(0, len(dims)) * self.chance(0.5) :], dtype or x.dtype)

    def weight(self, shape: Sequence[int], dtype: int, *, positive: bool = False) -> Value:
        if not positive and self.chance(0.15):
            return self.constant(np.full(shape, self.pick([0, 0, 1, 1, -0.0, 2])), dtype)
        if dtype in FLOATS:
            numbers = self.numbers.standard_normal(shape)
            return self.constant(abs(numbers) + 0.5 if positive else numbers, dtype, "w")
        return self.constant(
            self.numbers.integers(int(positive), 2 if dtype == BOOL else 5, shape), dtype
        )

    def constant(self, numbers: Any, dtype: int = INT64, prefix: str = "c") -> Value:
        """An initializer or a Constant node, or an equal one that is already there."""
        array = np.asarray(numbers).astype(numpy_type(dtype))
        for old in self.scope.constants:
            if old.dtype == dtype and old.shapes[0] == array.shape and old.contents:
                reusable = prefix == "w" == old.name[0] and array.min(initial=0) < 0
                if (reusable or old.contents[0].tobytes() == array.tobytes()) and self.chance(0.5):
                    return old
        value = Value(self, self.name(prefix), dtype, (array.shape,) * 2, (array,) * 2)
        if self.chance(0.75) or (self.opset < 9 and dtype not in FLOATS):
            self.scope.initializers.append(numpy_helper.from_array(array, value.name))
        else:
            self.raw("Constant", [], [value.name], **self._constant_attribute(array, dtype))
        self.scope.constants.append(value)
        return value

    def _constant_attribute(self, array: Array, dtype: int) -> dict[str, Any]:
        if self.opset >= 12 and dtype in (FLOAT, INT64) and array.size and array.ndim < 2:
            kind = ("value_float" if dtype == FLOAT else "value_int") + "s" * array.ndim
            if self.chance(0.4):
                return {kind: array.tolist()}
        return {"value": numpy_helper.from_array(array)}

    def raw(
        self, op: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
    ) -> None:
        """Adds a node that the caller vouches for."""
        require(schema_of(op, self.opset))
        self.scope.nodes.append(helper.make_node(op, inputs, outputs, **attributes))

    def result(self, dtype: int, dims: Sequence[Dim | int]) -> Value:
        """The output of a node that is about to be added with `raw`."""
        value = Value(self, self.name("v"), dtype, shapes_of(dims))
        self.scope.values.append(value)
        return value

    def op(self, op: str, *arguments: Argument, **attributes: Any) -> Value:
        return self.ops(1, op, *arguments, **attributes)[0]

    def slipped(self, op: str, *arguments: Argument, **attributes: Any) -> Value:
        """The operator, or rarely one that looks like it."""
        return self.op(_LOOKALIKES[op] if self.chance(0.06) else op, *arguments, **attributes)

    def ops(self, count: int, op: str, *arguments: Argument, **attributes: Any) -> list[Value]:
        """Takes the newest opset's spelling. Attributes that are None are left out."""
        operands = self._operands(op, self._respelled(op, list(arguments), attributes))
        node = helper.make_node(op, [], [f"o{i}" for i in range(count)], **attributes)
        key = node.SerializeToString()
        found = [
            infer(key, self.opset, tuple(_operand(v, op, run) for v in operands)) for run in RUNS
        ]
        require(found[0] and found[1])
        node.input.extend(value.name if value else "" for value in operands)
        results = []
        for index, ((dtype, first), (_, second)) in enumerate(zip(*found, strict=True)):
            require(len(first) == len(second) <= HIGHEST_RANK)
            sizes = math.prod(first), math.prod(second)
            require(max(sizes) <= MOST_ELEMENTS and (min(sizes) > 0 or op == "Slice"))
            results.append(Value(self, self.name("v"), dtype, (first, second)))
            node.output[index] = results[-1].name
        self.scope.nodes.append(node)
        self.scope.values += [v for v in results if 0 not in v.shapes[0] + v.shapes[1]]
        return results

    def _respelled(
        self, op: str, arguments: list[Argument], attributes: dict[str, Any]
    ) -> list[Argument]:
        while arguments and arguments[-1] is None:
            arguments.pop()
        since, names = MOVED_OPERANDS.get(op, (0, []))
        if self.opset >= since:
            return arguments
        require(len(arguments) <= len(names) + 1)
        for name, argument in zip(names, arguments[1:], strict=False):
            if isinstance(argument, Value) or argument == []:
                raise Unfit
            if isinstance(argument, float | int):
                attributes[name] = float(argument)
            elif argument is not None:
                attributes[name] = argument[0] if name == "k" else argument
        if op == "Squeeze" and self.opset < 11 and "axes" in attributes:
            attributes["axes"] = sorted(attributes["axes"])  # or onnx infers the wrong rank
        return arguments[:1]

    def _operands(self, op: str, arguments: list[Argument]) -> list[Value | None]:
        values = [argument for argument in arguments if isinstance(argument, Value)]
        operands: list[Value | None] = []
        for argument in arguments:
            if isinstance(argument, float | int):
                operands.append(self._literal(argument, values[op == "Where"], op in _BROADCASTING))
            elif argument is None or isinstance(argument, Value):
                operands.append(argument)
            else:
                operands.append(self.constant(argument))
        if op in _COMMUTATIVE and self.chance(0.3):
            operands.reverse()
        return operands

    def _literal(self, number: float, sibling: Value, may_slip: bool) -> Value:
        require(sibling.dtype in NUMBERS and (sibling.dtype in FLOATS or math.isfinite(number)))
        if sibling.dtype not in FLOATS:
            return self.constant(int(number), sibling.dtype)
        if may_slip and self.chance(0.03):
            number *= self.pick([1.02, 2])
        rank = self.between(1, sibling.rank + 1) if may_slip and self.chance(0.12) else 0
        return self.constant(np.full([1] * rank, number), sibling.dtype)

    @contextmanager
    def nested(self, *parameters: Value) -> Iterator[Scope]:
        """The scope of a subgraph, which sees all that is outside it."""
        require(self.depth < 2)
        outer = self.scope
        self.scope = Scope(values=[*outer.values, *parameters], constants=list(outer.constants))
        self.depth += 1
        try:
            yield self.scope
        finally:
            self.scope = outer
            self.depth -= 1

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Takes back all that the block added, if one of its nodes is unfit."""
        lists = [*vars(self.scope).values(), self.inputs, self.functions]
        lengths = [len(items) for items in lists]
        try:
            yield
        except Unfit:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]


def _operand(value: Value | None, op: str, run: int) -> tuple[int, Shape, bytes | None] | None:
    if value is None:
        return None
    shapes_result = value.dtype in (INT32, INT64) or op in ("Range", "Resize", "Upsample")
    if value.contents and shapes_result and op not in _BROADCASTING:
        return value.dtype, value.shapes[run], value.contents[run].tobytes()
    return value.dtype, value.shapes[run], None
