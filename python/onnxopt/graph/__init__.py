"""Walking, building and editing a model's graphs, and writing passes, in Python."""

from ._attributes import Attribute, AttributeKind, Reference
from ._builder import Builder
from ._dims import Dim
from ._graph import Function, Graph, Node, Value
from ._model import Model, Pattern, load
from ._operator import Operator
from ._tensors import SparseTensor, Tensor
from ._types import ElementType, Type

__all__ = [
    "Attribute",
    "AttributeKind",
    "Builder",
    "Dim",
    "ElementType",
    "Function",
    "Graph",
    "Model",
    "Node",
    "Operator",
    "Pattern",
    "Reference",
    "SparseTensor",
    "Tensor",
    "Type",
    "Value",
    "load",
]
