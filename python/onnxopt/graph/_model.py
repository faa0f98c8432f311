"""A model in memory, with its own rules and passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from ctypes import c_char_p, c_void_p
from typing import Any

from .._api import Model as Source
from .._api import source_of
from .._extensions import FilePath
from . import _extensions
from ._dims import Dim, DimLike
from ._graph import Function, Graph, Node, Value
from ._operator import Operator
from ._owner import Handle, Owner, c_text, text_of
from ._prototypes import c_array
from ._tensors import SparseTensor, Tensor, TensorLike
from ._types import Type


class Pattern(Handle):
    def match(self, node: Node, *names: str) -> list[Value | None] | None:
        """What each of the names stands for; None if the node does not match."""
        wanted = c_array(c_char_p, map(c_text, names))
        found = (c_void_p * len(names))()
        with self.owner:
            if self._ask("match", Node._raw(self.owner, node), wanted, found, len(names)):
                return [Value(value, self.owner) if value else None for value in found]
            # C gives false for a failure too. That spoils the model, so that any edit reports it.
            if self.owner.ask("error", self.owner.handle):
                node._make(Handle, "build_before")
        return None


class Model(Handle):
    """Its memory is freed by `close`, or once nothing refers to it or to any part of it."""

    def close(self) -> None:
        self.owner.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def graph(self) -> Graph:
        """The main graph. Asking for it brings types and shapes up to date."""
        return self._make(Graph, "model_graph")

    @property
    def functions(self) -> list[Function]:
        return self._list(Function, "model_function")

    def opset(self, domain: str = "") -> int | None:
        return int(self._ask("model_opset", c_text(domain))) or None

    def metadata(self, key: str) -> str | None:
        found = self._ask("model_metadata", c_text(key))
        return None if found is None else text_of(found)

    def info(self) -> dict[str, Any]:
        """What `onnxopt info --json` shows."""
        with self.owner as context:
            return context.info()

    def add_function(self, domain: str, name: str) -> Function:
        """With an empty body. Nodes of that domain and name become its calls."""
        return self._make(Function, "add_function", c_text(domain), c_text(name))

    def dim(self, size: DimLike) -> Dim:
        """A constant, the symbol of a name, or for None an unknown size."""
        return Dim.of(self.owner, size)

    def tensor_type(self, element_type: int, shape: Iterable[DimLike] | None) -> Type:
        return Type.tensor(self.owner, element_type, shape)

    def tensor(self, array: TensorLike) -> Tensor:
        return Tensor.of(self.owner, array)

    def tensor_from_bytes(self, element_type: int, shape: Iterable[int], data: bytes) -> Tensor:
        """`data` is laid out as ONNX's raw_data."""
        return Tensor.from_bytes(self.owner, element_type, shape, data)

    def sparse_tensor(
        self, values: TensorLike, indices: TensorLike, shape: Iterable[int]
    ) -> SparseTensor:
        return SparseTensor.of(self.owner, values, indices, shape)

    def pattern(self, text: str) -> Pattern:
        """In the rule language: "Add(x, Neg(y)) where rank(x) == 2"."""
        return Pattern(self.owner.make("pattern_new", self.owner.handle, c_text(text)), self.owner)

    def add_rules(self, text: str, name: str = "<rules>") -> None:
        """As --rules does. `name` is for messages."""
        self.owner.do("add_rules", self.owner.handle, c_text(name), c_text(text))

    def add_rule_file(self, path: FilePath) -> None:
        with self.owner as context:
            context.add_rule_file(path)

    def set_target(self, target: FilePath) -> None:
        """As --target does, for every later `run`. A model takes one target."""
        with self.owner as context:
            context.set_target(target)

    def declare_operator(self, operator: Operator | str) -> None:
        """A string is a declaration without callbacks."""
        (Operator(operator) if isinstance(operator, str) else operator)._declare(self.owner)

    def register_pass(
        self,
        name: str,
        function: _extensions.Pass,
        *,
        summary: str = "",
        options: Mapping[str, str] | None = None,
        functions: bool = False,
    ) -> None:
        """`function(graph, options)` is called for the main graph, and then for each subgraph.

        `options` has a summary for each option's name, and the pass gets a list of values for
        each. With `functions`, the pass also visits the bodies of local functions.
        """
        _extensions.register_pass(self.owner, name, function, summary, options or {}, functions)

    def register_helper(self, name: str, parameters: str, function: Callable[..., Any]) -> None:
        """`function(builder, *arguments)` serves the rules that are added later.

        `parameters` has a letter for each: v a Value, i an integer, f a number, L a list of
        integers, s text. It returns one of the first four, or None to make the rule decline.
        """
        _extensions.register_helper(self.owner, name, parameters, function)

    def run(self, pipeline: str = "simplify") -> None:
        with self.owner as context:
            context.run(pipeline)

    def run_with_summary(self, pipeline: str = "simplify") -> dict[str, Any]:
        """Also returns what happened: "before", "after", "rules" and "notes"."""
        with self.owner as context:
            return context.run_with_summary(pipeline)

    def save(self, path: FilePath) -> None:
        with self.owner as context:
            context.save(path)

    def to_bytes(self) -> bytes:
        with self.owner as context:
            return context.to_bytes()


def load(source: Source) -> Model:
    """From a path, bytes (binary or text) or an `onnx.ModelProto`."""
    owner = Owner()
    with owner as context:
        context.load(source_of(source))
        return Model(context._model, owner)
