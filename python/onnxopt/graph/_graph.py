"""Graphs, and the nodes, values and functions that they are made of."""

from __future__ import annotations

from collections.abc import Iterator
from ctypes import byref, c_int64, c_size_t, c_void_p
from math import prod
from typing import Any, NoReturn

from ._attributes import Converter
from ._dims import Dim, shape_of
from ._owner import Handle, c_text, text_of
from ._prototypes import CAttribute, int64, read_array
from ._tensors import Tensor, TensorLike
from ._types import Type, named_element_type


class Value(Handle):
    @property
    def name(self) -> str:
        """Empty until a new value is saved."""
        return text_of(self._ask("value_name"))

    @property
    def graph(self) -> Graph:
        return self._make(Graph, "value_graph")

    @property
    def producer(self) -> Node | None:
        """None for inputs and initializers."""
        return self._find(Node, "value_producer")

    @property
    def users(self) -> list[Node]:
        """Once for each use, in subgraphs too."""
        return self._fill(Node, "value_users")

    @property
    def use_count(self) -> int:
        """Uses by nodes, and as a graph's output."""
        return int(self._ask("value_use_count"))

    @property
    def type(self) -> Type | None:
        return self._find(Type, "value_type")

    @property
    def element_type(self) -> int:
        """`ElementType.UNDEFINED` unless it is known to be a tensor."""
        return named_element_type(self._ask("value_element_type"))

    @property
    def shape(self) -> tuple[Dim, ...] | None:
        """None where the rank is not known."""
        return shape_of(self, self._ask("value_rank"), "value_symbolic_dim")

    @property
    def symbolic_elements(self) -> tuple[Dim, ...] | None:
        """Those of a small integer tensor, such as Shape's result, if each has a formula."""
        shape = self.shape
        dims = self._list(Dim, "value_symbolic_element")
        return tuple(dims) if shape is not None and prod(shape) == len(dims) else None

    @property
    def constant(self) -> Tensor | None:
        """What it always equals."""
        return self._find(Tensor, "value_tensor")

    @property
    def initializer(self) -> Tensor | None:
        """Also one that a caller can override."""
        return self._find(Tensor, "value_initializer")

    def has_shape_of(self, other: Value) -> bool:
        """Proven, symbolic dimensions included."""
        return bool(self._ask("same_shape", Value._raw(self.owner, other)))

    def set_initializer(self, tensor: TensorLike) -> None:
        """Replaces an initializer's tensor, or gives an input of the main graph a default."""
        self._do("set_initializer", Tensor.of(self.owner, tensor).handle)

    def replace_uses(self, replacement: Value) -> None:
        """Every use but those by the replacement's own node."""
        self._do("replace_uses", Value._raw(self.owner, replacement))

    def _describe(self) -> str:
        return f"{self.name!r} {self.type or '?'}"


class Node(Handle):
    @property
    def op_type(self) -> str:
        return text_of(self._ask("node_op_type"))

    @property
    def domain(self) -> str:
        return text_of(self._ask("node_domain"))

    @property
    def name(self) -> str:
        return text_of(self._ask("node_name"))

    def is_op(self, op: str) -> bool:
        """`op` is "Relu", or for another domain "com.acme.Warp"."""
        return bool(self._ask("node_is", c_text(op)))

    @property
    def graph(self) -> Graph:
        return self._make(Graph, "node_graph")

    def _operands(self, side: str) -> list[Value | None]:
        count = self._ask(f"node_{side}_count")
        return [self._find(Value, f"node_{side}", index) for index in range(count)]

    @property
    def inputs(self) -> list[Value | None]:
        """None stands for an omitted one."""
        return self._operands("input")

    @property
    def outputs(self) -> list[Value | None]:
        return self._operands("output")

    def _operand(self, side: str, index: int) -> Value:
        found = self._find(Value, f"node_{side}", int64(index))
        if found is None:
            raise IndexError(f"this {self.op_type} has no {side} {index}")
        return found

    def input(self, index: int = 0) -> Value:
        """Raises IndexError if it is omitted."""
        return self._operand("input", index)

    def output(self, index: int = 0) -> Value:
        return self._operand("output", index)

    def operand_ints(self, index: int) -> list[int] | None:
        """A constant list such as Squeeze's axes, by its input position in the newest opset."""
        items, count = c_void_p(), c_size_t()
        with self.owner:
            found = self._ask("node_operand_ints", int64(index), byref(items), byref(count))
            return read_array(c_int64, items.value, count.value) if found else None

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy of the node's own."""
        return ATTRIBUTES.read_all(self, "node_attribute_at")

    def attribute(self, name: str) -> Any:
        """The node's own, else the operator's default, else None."""
        found = CAttribute()
        with self.owner:
            exists = self._ask("node_any_attribute", c_text(name), found)
            return ATTRIBUTES.read(self.owner, found) if exists else None

    @property
    def subgraphs(self) -> list[Graph]:
        return self._list(Graph, "node_subgraph")

    @property
    def captures(self) -> list[Value]:
        """The values from outside that its subgraphs read."""
        return self._fill(Value, "node_captures")

    @property
    def callee(self) -> Function | None:
        return self._find(Function, "node_callee")

    def set_input(self, index: int, value: Value | None) -> None:
        self._do("set_input", int64(index), Value._raw_or_null(self.owner, value))

    def set_attribute(self, name: str, value: Any) -> None:
        self._do("set_attribute", ATTRIBUTES.write(self.owner, {name: value}))

    def remove_attribute(self, name: str) -> None:
        self._do("remove_attribute", c_text(name))

    def replace(self, *replacements: Value | None) -> None:
        """Gives each output's uses to a replacement, and removes all that only it needed."""
        self._do("replace_node", Value._raw_array(self.owner, replacements), len(replacements))

    def fail(self, message: str) -> NoReturn:  # type: ignore[misc]
        """Raises an Error that names this node and its place, and so fails the running pass."""
        self._do("fail", c_text(message))

    def _describe(self) -> str:
        return f"{self.op_type} {self.name!r}" if self.name else self.op_type


class Graph(Handle):
    @property
    def name(self) -> str:
        return text_of(self._ask("graph_name"))

    @property
    def node(self) -> Node | None:
        """The node that holds a subgraph."""
        return self._find(Node, "graph_owner")

    @property
    def function(self) -> Function | None:
        """The function that it lies in, at any depth."""
        return self._find(Function, "graph_function")

    @property
    def inputs(self) -> list[Value]:
        return self._list(Value, "graph_input")

    @property
    def outputs(self) -> list[Value]:
        return self._list(Value, "graph_output")

    @property
    def initializers(self) -> list[Value]:
        values = []
        value = self._find(Value, "first_initializer")
        while value:
            values.append(value)
            value = value._find(Value, "next_initializer")
        return values

    def __iter__(self) -> Iterator[Node]:
        """The nodes, in an order that can be run. The loop may edit the graph."""
        node = self._find(Node, "first_node")
        while node:
            yield node
            node = node._find(Node, "next_node")

    def add_input(self, name: str | None = None, type: Type | None = None) -> Value:
        """The main graph needs both arguments, and a function's body takes no type."""
        declared = Type._raw_or_null(self.owner, type)
        return self._make(Value, "graph_add_input", c_text(name), declared)

    def add_output(self, value: Value, name: str | None = None, type: Type | None = None) -> None:
        """The main graph needs a name, and a type unless inference knows the value's rank."""
        declared = Type._raw_or_null(self.owner, type)
        self._do("graph_add_output", Value._raw(self.owner, value), c_text(name), declared)

    def add_initializer(self, name: str, tensor: TensorLike) -> Value:
        stored = Tensor.of(self.owner, tensor).handle
        return self._make(Value, "graph_add_initializer", c_text(name), stored)

    def _describe(self) -> str:
        return repr(self.name)


class Function(Handle):
    """A local function. Its body serves every call, so its inputs have no types."""

    @property
    def domain(self) -> str:
        return text_of(self._ask("function_domain"))

    @property
    def name(self) -> str:
        return text_of(self._ask("function_name"))

    @property
    def overload(self) -> str:
        return text_of(self._ask("function_overload"))

    @property
    def body(self) -> Graph:
        return self._make(Graph, "function_body")

    @property
    def attributes(self) -> dict[str, Any]:
        """Those that a call may give, each with its default or None."""
        return ATTRIBUTES.read_all(self, "function_attribute_at")

    def add_attribute(self, name: str, default: Any = None) -> None:
        self._do("function_add_attribute", ATTRIBUTES.write(self.owner, {name: default}))

    def _describe(self) -> str:
        return f"{self.domain}.{self.name}"


ATTRIBUTES = Converter(Graph)
