"""Operators that are declared in Python, with shape rules and kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from ctypes import c_void_p
from dataclasses import dataclass
from typing import TypeAlias

from ._dims import DimLike
from ._graph import Node
from ._owner import Owner, c_text
from ._prototypes import CKernel, CShapeRule, read_array
from ._tensors import Tensor, TensorLike
from ._types import Type

ShapeRule: TypeAlias = Callable[[Node, int], "Type | tuple[int, Iterable[DimLike] | None] | None"]
Kernel: TypeAlias = Callable[[Node, "list[Tensor | None]", int], "TensorLike | None"]


def _shape_callback(owner: Owner, shapes: ShapeRule) -> object:
    def answer(_: int, node: int, output: int, __: None) -> int | None:
        with Node(node, owner)._lent() as lent:
            found = shapes(lent, output)
        return Type._raw_or_null(
            owner, Type.tensor(owner, *found) if isinstance(found, tuple) else found
        )

    return owner.callback(CShapeRule, answer, lambda _, node, *__: _fail(owner, node))


def _kernel_callback(owner: Owner, kernel: Kernel) -> object:
    def answer(_: int, node: int, inputs: int, output: int, __: None) -> int | None:
        with ExitStack() as loans:
            lent = loans.enter_context(Node(node, owner)._lent())
            tensors = [
                loans.enter_context(Tensor(handle, owner)._lent()) if handle else None
                for handle in read_array(c_void_p, inputs, owner.ask("node_input_count", node))
            ]
            result = kernel(lent, tensors, output)
            return None if result is None else Tensor.of(owner, result).handle

    return owner.callback(CKernel, answer, lambda _, node, *__: _fail(owner, node))


def _fail(owner: Owner, node: int) -> None:
    owner.ask("fail", node, c_text("a callback of its operator failed"))


@dataclass(frozen=True)
class Operator:
    """`declaration` is what follows the word `operator` in a rule file.

    `shapes(node, output)` gives a Type, a pair of an element type and a shape, or None if it does
    not know. `kernel(node, inputs, output)` gives an array for `fold`, or None to leave the node.
    With a decomposition in the declaration, neither is needed.
    """

    declaration: str
    shapes: ShapeRule | None = None
    kernel: Kernel | None = None

    def _declare(self, owner: Owner) -> None:
        shapes = _shape_callback(owner, self.shapes) if self.shapes else CShapeRule()
        kernel = _kernel_callback(owner, self.kernel) if self.kernel else CKernel()
        owner.do("declare_operator", owner.handle, c_text(self.declaration), shapes, kernel, None)
