"""Python functions as passes, and as helpers for rules."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from ctypes import byref, c_char_p, c_int64, c_size_t
from numbers import Integral, Real
from typing import Any, TypeAlias

from .._library import _STATUSES
from ._builder import Builder
from ._graph import Graph, Value
from ._owner import Owner, c_text, text_of
from ._prototypes import CHelper, CPass, c_array, int64, int64_array, read_array

Pass: TypeAlias = Callable[[Graph, dict[str, list[str]]], object]


def register_pass(
    owner: Owner,
    name: str,
    function: Pass,
    summary: str,
    options: Mapping[str, str],
    functions: bool,
) -> None:
    keys = list(options)

    def values(given: int, key: str) -> list[str]:
        found = (owner.ask("option", given, c_text(key), index) for index in itertools.count())
        return [text_of(text) for text in itertools.takewhile(lambda text: text is not None, found)]

    def visit(graph: int, given: int, _: None) -> int:
        function(Graph(graph, owner), {key: values(given, key) for key in keys})
        return _STATUSES.index("ok")

    texts = c_array(c_char_p, map(c_text, [*itertools.chain(*options.items()), None]))
    callback = owner.callback(CPass, visit, give_up=lambda *_: _STATUSES.index("pass"))
    register = "register_pass_with_functions" if functions else "register_pass"
    owner.do(register, owner.handle, c_text(name), c_text(summary), texts, callback, None)


def _argument(owner: Owner, call: int, index: int, letter: str) -> Any:
    if letter == "v":
        value = owner.ask("argument_value", call, index)
        return Value(value, owner) if value else None
    if letter == "s":
        return text_of(owner.ask("argument_text", call, index))
    if letter == "L":
        count = c_size_t()
        return read_array(
            c_int64, owner.ask("argument_ints", call, index, byref(count)), count.value
        )
    return owner.ask("argument_int" if letter == "i" else "argument_number", call, index)


def _give_result(owner: Owner, call: int, result: Any) -> None:
    if isinstance(result, Integral):
        owner.ask("return_int", call, int64(int(result)))
    elif isinstance(result, Real):
        owner.ask("return_number", call, float(result))
    elif isinstance(result, list | tuple):
        owner.ask("return_ints", call, int64_array(result), len(result))
    elif result is not None:
        owner.ask("return_value", call, Value._raw(owner, result))


def register_helper(owner: Owner, name: str, parameters: str, function: Callable[..., Any]) -> None:
    def answer(call: int, _: None) -> None:
        arguments = [_argument(owner, call, *parameter) for parameter in enumerate(parameters)]
        with Builder(owner.ask("call_builder", call), owner)._lent() as builder:
            _give_result(owner, call, function(builder, *arguments))

    def give_up(call: int, _: None) -> None:
        # To return nothing would only make the rule decline. A failed edit ends the pass.
        graph = owner.ask("builder_graph", owner.ask("call_builder", call))
        owner.ask("fail", owner.ask("first_node", graph), c_text(f"the helper {name} failed"))

    callback = owner.callback(CHelper, answer, give_up)
    owner.do("register_helper", owner.handle, c_text(name), c_text(parameters), callback, None)
