"""What differs between two models. The classes follow the structs of onnxopt/compare.h."""

from dataclasses import dataclass

from ._api import Model, source_of
from ._library import Context, _c
from ._structs import Size, read_struct


@dataclass(frozen=True)
class Difference:
    """How far two tensors are apart. `incomparable` says why, if the elements were not compared."""

    passes: bool
    text: str
    incomparable: str | None
    elements: int
    differing: int
    max_absolute_error: float
    max_relative_error: float
    passing_atol: float


@dataclass(frozen=True)
class InterfaceChange:
    """Of an "opset", an "input" or an "output". A side that lacks it has None."""

    what: str
    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class OperatorChange:
    """How often each side has the operator."""

    name: str
    before: int
    after: int


@dataclass(frozen=True)
class WeightPair:
    """The types on each side. If one lacks the weight, that type and `difference` are None."""

    name: str
    before: str | None
    after: str | None
    difference: Difference | None


@dataclass(frozen=True)
class Diff:
    """`weights` has every weight, and `graph` the hunks of a unified diff of the models' texts."""

    same: bool
    interface_changes: tuple[InterfaceChange, ...]
    operator_changes: tuple[OperatorChange, ...]
    weights: tuple[WeightPair, ...]
    differing_weights: Size
    graph: str


def diff(before: Model, after: Model, *, rtol: float = 0, atol: float = 0) -> Diff:
    """As `onnxopt diff`. A path may also name safetensors, and then only weights are compared.

    A float passes where |after - before| <= atol + rtol * |before|.
    """
    with Context() as context:
        sides = [context.load_contents(source_of(side)) for side in (before, after)]
        return read_struct(Diff, context._checked(_c.onnxopt_compare(*sides, rtol, atol)))
