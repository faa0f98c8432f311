"""Making nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ._dims import Dim, DimLike, dim_array
from ._graph import ATTRIBUTES, Function, Graph, Node, Value
from ._owner import Handle, c_text
from ._prototypes import int64
from ._tensors import Tensor, TensorLike


class Builder(Handle):
    """A place in a graph. Nodes are spelled as in the newest opset, and built in the model's."""

    @classmethod
    def before(cls, node: Node) -> Builder:
        return cls(node.owner.make("build_before", Node._raw(node.owner, node)), node.owner)

    @classmethod
    def at_end(cls, graph: Graph) -> Builder:
        return cls(graph.owner.make("build_at_end", Graph._raw(graph.owner, graph)), graph.owner)

    @property
    def graph(self) -> Graph:
        return self._make(Graph, "builder_graph")

    def _operands(
        self, inputs: Iterable[Value | None], attributes: Mapping[str, Any]
    ) -> tuple[Any, ...]:
        values = Value._raw_array(self.owner, inputs)
        given = {name: value for name, value in attributes.items() if value is not None}
        return values, len(values), ATTRIBUTES.write(self.owner, given), len(given)

    def node(
        self,
        op: str,
        inputs: Iterable[Value | None] = (),
        attributes: Mapping[str, Any] | None = None,
        outputs: int = 1,
    ) -> Node:
        """`op` is "Relu" or "com.acme.Warp". None omits an input or an attribute."""
        operands = self._operands(inputs, attributes or {})
        return self._make(Node, "build_node", c_text(op), *operands, int64(outputs))

    def op(self, op: str, /, *inputs: Value | None, **attributes: Any) -> Value:
        """The output of a node that has one."""
        return self.node(op, inputs, attributes).output()

    def call(self, function: Function, /, *inputs: Value | None, **attributes: Any) -> Node:
        callee = Function._raw(self.owner, function)
        return self._make(Node, "build_call", callee, *self._operands(inputs, attributes))

    def constant(self, tensor: TensorLike) -> Value:
        return self._make(Value, "build_tensor", Tensor.of(self.owner, tensor).handle)

    def scalar(self, number: float, like: Value) -> Value:
        """Of rank 0, in the element type of `like`."""
        return self._make(Value, "build_scalar", float(number), Value._raw(self.owner, like))

    def dim(self, size: DimLike) -> Value:
        """The size at run time, as an int64 of rank 0."""
        return self._make(Value, "build_dim", Dim.of(self.owner, size).handle)

    def shape(self, sizes: Iterable[DimLike]) -> Value:
        """The sizes at run time, as an int64 vector."""
        dims = dim_array(self.owner, sizes)
        return self._make(Value, "build_shape", dims, len(dims))

    def subgraph(self, name: str) -> Graph:
        """An empty graph, to fill and then give as an attribute to one node of this graph."""
        return self._make(Graph, "build_subgraph", c_text(name))

    def subgraph_copy(self, original: Graph) -> Graph:
        """The same, starting as a copy of another subgraph."""
        return self._make(Graph, "build_subgraph_copy", Graph._raw(self.owner, original))
