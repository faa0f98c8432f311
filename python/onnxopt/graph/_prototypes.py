"""The structs and functions of the C graph API, for ctypes."""

import ctypes
import operator
from collections.abc import Iterable
from ctypes import POINTER, c_bool, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any, SupportsIndex

from .._library import _c


class CBytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class CAttribute(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int),
        ("f", c_float),
        ("i", c_int64),
        ("s", c_void_p),
        ("floats", c_void_p),
        ("pointer", c_void_p),  # the union
        ("count", c_size_t),
    )


CPass = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
CHelper = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
CShapeRule = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)
CKernel = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)

# P is a handle, an array or a place for a result; S is text; N is a size or an index.
P, S, N = c_void_p, c_char_p, c_size_t
_ATTRIBUTE = POINTER(CAttribute)

# The result's type and then those of the arguments, for each group of functions.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "error model_graph graph_owner graph_function first_node next_node": (P, P),
    "first_initializer next_initializer node_graph node_callee function_body": (P, P),
    "value_graph value_producer value_type value_tensor value_initializer": (P, P),
    "type_item sparse_values sparse_indices": (P, P),
    "build_before build_at_end builder_graph call_builder": (P, P),
    "graph_name node_op_type node_domain node_name value_name": (S, P),
    "function_domain function_name function_overload": (S, P),
    "node_input_count node_output_count value_use_count tensor_size": (N, P),
    "value_element_type value_rank tensor_element_type": (c_int, P),
    "kind_of_type type_element_type type_rank": (c_int, P),
    "graph_input graph_output node_input node_output node_subgraph": (P, P, N),
    "model_function value_symbolic_element argument_value": (P, P, N),
    "value_symbolic_dim type_dim": (P, P, c_int),
    "value_users node_captures": (N, P, P, N),
    "model_opset": (c_int64, P, S),
    "model_metadata": (S, P, S),
    "node_is": (c_bool, P, S),
    "node_operand_ints": (c_bool, P, N, P, P),
    "node_any_attribute": (c_bool, P, S, _ATTRIBUTE),
    "node_attribute_at function_attribute_at": (c_bool, P, N, _ATTRIBUTE),
    "same_shape dim_equal dim_is_constant": (c_bool, P, P),
    "dim_text type_text": (S, P, P),
    "dim_at_most": (c_bool, P, P, P),
    "dim_constant": (P, P, c_int64),
    "dim_symbol pattern_new build_subgraph": (P, P, S),
    "dim_add dim_subtract dim_multiply dim_divide dim_remainder": (P, P, P, P),
    "dim_min dim_max dim_broadcast": (P, P, P, P),
    "tensor_type": (P, P, c_int, P, c_int),
    "sequence_type optional_type tensor_dims sparse_dims": (P, P, P),
    "tensor_new": (P, P, c_int, P, N, P, N),
    "tensor_read": (c_int, P, P, P, N),
    "sparse_new": (P, P, P, P, P, N),
    "build_node": (P, P, S, P, N, _ATTRIBUTE, N, N),
    "build_call": (P, P, P, P, N, _ATTRIBUTE, N),
    "build_tensor build_dim build_subgraph_copy": (P, P, P),
    "build_scalar": (P, P, c_double, P),
    "build_shape": (P, P, P, N),
    "graph_add_input graph_add_initializer": (P, P, S, P),
    "graph_add_output": (c_int, P, P, S, P),
    "set_initializer replace_uses": (c_int, P, P),
    "replace_node": (c_int, P, P, N),
    "set_input": (c_int, P, N, P),
    "set_attribute function_add_attribute": (c_int, P, _ATTRIBUTE),
    "remove_attribute fail": (c_int, P, S),
    "add_function": (P, P, S, S),
    "add_rules": (c_int, P, S, S),
    "match": (c_bool, P, P, P, P, N),
    "register_pass register_pass_with_functions": (c_int, P, S, S, P, CPass, P),
    "option": (S, P, S, N),
    "register_helper": (c_int, P, S, S, CHelper, P),
    "declare_operator": (c_int, P, S, CShapeRule, CKernel, P),
    "argument_int": (c_int64, P, N),
    "argument_number": (c_double, P, N),
    "argument_ints": (P, P, N, P),
    "argument_text": (S, P, N),
    "return_value": (None, P, P),
    "return_int": (None, P, c_int64),
    "return_number": (None, P, c_double),
    "return_ints": (None, P, P, N),
}

# By the name without "onnxopt_".
FUNCTIONS: dict[str, Any] = {
    name: ctypes.CFUNCTYPE(*prototype)((f"onnxopt_{name}", _c))
    for names, prototype in _PROTOTYPES.items()
    for name in names.split()
}


def int64(number: SupportsIndex) -> int:
    """ctypes would silently keep the low bits of a larger one."""
    whole = operator.index(number)
    if c_int64(whole).value != whole:
        raise OverflowError(f"{whole} does not fit in 64 bits")
    return whole


def c_array(kind: Any, items: Iterable[Any]) -> Any:
    listed = list(items)
    return (kind * len(listed))(*listed)


def int64_array(numbers: Iterable[SupportsIndex]) -> Any:
    return c_array(c_int64, map(int64, numbers))


def read_array(kind: Any, address: int | None, count: int) -> list[Any]:
    return list((kind * count).from_address(address)) if address else []
