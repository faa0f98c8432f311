"""The types of values, and of their elements."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from ._dims import Dim, DimLike, dim_array, shape_of
from ._owner import Handle, Owner, text_of


class ElementType(IntEnum):
    """Named and numbered as `onnx.TensorProto.DataType`."""

    UNDEFINED = 0
    FLOAT = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    STRING = 8
    BOOL = 9
    FLOAT16 = 10
    DOUBLE = 11
    UINT32 = 12
    UINT64 = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    BFLOAT16 = 16
    FLOAT8E4M3FN = 17
    FLOAT8E4M3FNUZ = 18
    FLOAT8E5M2 = 19
    FLOAT8E5M2FNUZ = 20
    UINT4 = 21
    INT4 = 22
    FLOAT4E2M1 = 23
    FLOAT8E8M0 = 24
    UINT2 = 25
    INT2 = 26
    FLOAT6E2M3 = 27
    FLOAT6E3M2 = 28


def named_element_type(number: int) -> int:
    """A file may hold a number that has no name yet."""
    return ElementType(number) if 0 <= number < len(ElementType) else number


class Type(Handle):
    """The type of a value. Two are equal only if they are the same object of the library."""

    @classmethod
    def tensor(cls, owner: Owner, element_type: int, shape: Iterable[DimLike] | None) -> Type:
        dims = None if shape is None else dim_array(owner, shape)
        rank = -1 if dims is None else len(dims)
        made = owner.make("tensor_type", owner.handle, ElementType(element_type), dims, rank)
        return cls(made, owner)

    def in_sequence(self) -> Type:
        """The type of a sequence of these."""
        return Type(self.owner.make("sequence_type", self.owner.handle, self.handle), self.owner)

    def in_optional(self) -> Type:
        return Type(self.owner.make("optional_type", self.owner.handle, self.handle), self.owner)

    @property
    def kind(self) -> str:
        kinds = ("unknown", "tensor", "sequence", "optional", "map", "sparse", "opaque")
        return kinds[int(self._ask("kind_of_type"))]

    @property
    def element_type(self) -> int:
        """Of a tensor's elements, or a map's keys."""
        return named_element_type(self._ask("type_element_type"))

    @property
    def shape(self) -> tuple[Dim, ...] | None:
        return shape_of(self, self._ask("type_rank"), "type_dim")

    @property
    def item(self) -> Type | None:
        """What a sequence, an optional or a map holds."""
        return self._find(Type, "type_item")

    def __str__(self) -> str:
        return text_of(self.owner.make("type_text", self.owner.handle, self.handle))

    def _describe(self) -> str:
        return str(self)
