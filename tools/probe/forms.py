"""The language of the catalog: a form of an operator, and the family of its variants."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Stored:
    """An operand that is a constant of the model. A bare array is fed at run time."""

    array: Array


@dataclass(frozen=True)
class Form:
    """One node. `arguments` holds its attributes, and its inputs under their lower-case names.

    An input is an array, a Stored, a tuple of arrays if it is variadic, or a Python list or number,
    which is a constant too. Tensors are float here, and are converted to the type that is probed.
    """

    op: str
    arguments: dict[str, Any]
    outputs: int = 1
    since: int = 1
    until: int = onnx.defs.onnx_opset_version()
    tied: tuple[
        str, ...
    ] = ()  # inputs that take the probed type, though the schema lets them differ
    is_random: bool = False
    reference_errs: bool = False  # then onnxruntime is the judge
    measured: str | None = (
        None  # an input that is the Shape of a tensor, whose first size is symbolic
    )
    text: str | None = None  # a whole graph, for a node that cannot stand alone

    def changed(self, **changes: Any) -> Form:
        """None removes an argument."""
        own = {name: changes.pop(name) for name in list(changes) if name in _FIELDS}
        arguments = {k: v for k, v in (self.arguments | changes).items() if v is not None}
        return replace(self, arguments=arguments, **own)


_FIELDS = set(Form.__dataclass_fields__)


@dataclass(frozen=True)
class Variant:
    """Each of the conditions is false of the form, so any of them would keep it from a runtime."""

    form: Form
    conditions: tuple[str, ...]


@dataclass
class Family:
    """The base is tried in each type and opset, and the variants in one type.

    Where types depend on a choice, as on Cast's result, there is a family for each value of it.
    """

    base: Form
    choice: tuple[str, str] | None = None
    variants: list[Variant] = field(default_factory=list)
    types: tuple[str, ...] = ()  # by default, all that the schema allows

    def unless(self, condition: str, **changes: Any) -> Family:
        """The operator is supported just under this condition, unless the changed form works."""
        self.variants.append(Variant(self.base.changed(**changes), (condition,)))
        return self

    def each(self, attribute: str, *values: str | int, **changes: Any) -> Family:
        for value in values:
            self.unless(f"@{attribute} != {literal(value)}", **{attribute: value}, **changes)
        return self

    def flag(self, *attributes: str, **changes: Any) -> Family:
        """Attributes that are 0 by default."""
        for attribute in attributes:
            self.unless(f"@{attribute} == 0", **{attribute: 1}, **changes)
        return self


def family(op: str, choice: tuple[str, str] | None = None, /, **arguments: Any) -> Family:
    return Family(Form(op, {}).changed(**arguments), choice)


def literal(value: str | int) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def input_names(op: str) -> list[str]:
    return [formal.name.lower() for formal in onnx.defs.get_schema(op).inputs]


def spread(*shape: int, low: float = 0.5, high: float = 3, seed: int = 0) -> Array:
    """Distinct positive numbers in no order, the same on every machine."""
    count = int(np.prod(shape))
    order = np.argsort((np.arange(1, count + 1) + 7 * seed) ** 2 * 0.6180339887 % 1)
    return np.linspace(low, high, count)[order].reshape(shape).astype(np.float32)


def signed(*shape: int, low: float = 0.5, high: float = 3, seed: int = 0) -> Array:
    signs = np.where(spread(*shape, low=-1, high=1.2, seed=seed + 3) < 0, -1, 1)
    return np.asarray(spread(*shape, low=low, high=high, seed=seed) * signs, np.float32)


def floats(values: Any) -> Array:
    return np.array(values, np.float32)


def ints(values: Any) -> Array:
    return np.array(values, np.int64)
