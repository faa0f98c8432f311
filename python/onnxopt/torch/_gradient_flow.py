"""Keeping a trace's gradient what autograd's would be.

An export records values and forgets `detach`, `no_grad` and custom backward methods. So autograd
runs during the trace, and where it would not differentiate an operand that meets one that it would,
the operand goes through `stop_gradient`, which `joint` is told to stop at. Stopping at the use, and
not at the `detach`, leaves aliases intact. What that cannot express is refused.
"""

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode, _pop_mode_temporarily, redispatch_function
from torch.utils import _pytree as pytree

from .._errors import Error
from ._operators import REPLACEMENTS

_REFUSED = {
    "backward": "calls backward",
    "grad": "calls torch.autograd.grad",
    "register_hook": "registers a gradient hook",
    "retain_grad": "calls retain_grad",
    "detach_": "calls detach_",
    "set_": "calls set_",
    "data.__set__": "assigns to .data",
    "native_batch_norm": "calls native_batch_norm",
    "embedding_renorm_": "uses an embedding with max_norm",
}
_IN_PLACE = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__idiv__", "__itruediv__"}
_IN_PLACE |= {"__ifloordiv__", "__imod__", "__ipow__"}
# Their second operand gives only a type or a shape, and their result may be the first.
_PATTERNED = {"to", "type_as", "view_as", "reshape_as", "expand_as"}


@torch.library.custom_op("onnxopt::stop_gradient", mutates_args=())
def stop_gradient(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


stop_gradient.register_fake(lambda x: torch.empty_like(x))


def _name_of(func: Any) -> str:
    name = str(getattr(func, "__name__", "")).split(".")[0]
    return f"{func.__self__.__name__}.{name}" if name in ("__get__", "__set__") else name


def _tensors(value: object) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _is_computed(tensor: torch.Tensor) -> bool:
    """A float, and no literal: the tracer knows the values of those, and should go on to."""
    return tensor.is_floating_point() and getattr(tensor, "constant", None) is None


class _PrintableFloat(torch.SymFloat):
    """What `item` gives in a trace, for modules that log it."""

    def __format__(self, _: str) -> str:
        return "?"


class GradientFlow(TorchFunctionMode):
    """Sees every call of a trace. It also puts stand-ins in place of the module's tensors."""

    def __init__(self, stand_ins: dict[int, torch.Tensor]) -> None:
        super().__init__()
        self._stand_ins = stand_ins
        self.strangers: dict[int, torch.Tensor] = {}  # real tensors without a stand-in
        self._flowing: dict[int, torch.Tensor] = {}  # by storage, which the tensor keeps alive
        self._copies: list[torch.Tensor] = []

    def stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._stand_ins and not is_fake(tensor):
            self.strangers[id(tensor)] = tensor
        return self._stand_ins.get(id(tensor), tensor)

    def check_copies(self) -> None:
        if any(copy._version for copy in self._copies):
            raise Error("forward changes a detached tensor in a way that cannot be followed")

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        args, kwargs = pytree.tree_map_only(torch.Tensor, self.stand_in, (args, kwargs or {}))
        name = _name_of(func)
        if name in _REFUSED:
            raise Error(f"forward {_REFUSED[name]}, which a graph cannot express")
        if isinstance(func, FunctionType) and func.__module__ == "torch.nn.functional":
            with self:  # some detach inside
                return redispatch_function(func, types, args, kwargs)
        if name in REPLACEMENTS:
            with self:
                return REPLACEMENTS[name](partial(self._call_unseen, name, func), *args, **kwargs)
        if name == "__format__":
            return repr(args[0])
        if name in ("item", "tolist") and _is_computed(args[0]):
            args = (stop_gradient(args[0].detach()),)  # a number is a graph value like any other
        if name == "data.__get__":
            func = torch.Tensor.detach
        result = self._call(name, func, args, kwargs)
        if name == "item" and isinstance(result, torch.SymFloat):
            result.__class__ = _PrintableFloat
        return result

    def _call_unseen(
        self, name: str, func: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        with _pop_mode_temporarily():
            return self._call(name, func, args, kwargs)

    def _call(self, name: str, func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        operands = _tensors((args, kwargs))
        flowing = {_storage(t): t for t in operands if t.requires_grad}
        self._flowing |= flowing
        recorded = torch.is_grad_enabled()
        hidden = [t for t in operands if not (recorded and t.requires_grad)]
        watched = [(t, t._version) for t in hidden if _storage(t) in self._flowing]

        if recorded and flowing and name not in _PATTERNED:
            args, kwargs = self._stopped(name, args, kwargs)
        result = func(*args, **kwargs)

        if any(t._version != version for t, version in watched):
            raise Error(
                f"forward changes a tensor that has a gradient behind autograd's back, in {name}",
                why="it is changed in place under no_grad, or through .data or detach",
                hint="compute a new tensor instead, as in x + (f(x) - x).detach()",
            )
        if not recorded and flowing:  # a view made under no_grad claims a gradient that it lacks
            known = {id(t) for t in operands}
            return _map_tensors(
                lambda t: t.detach() if t.requires_grad and id(t) not in known else t, result
            )
        return result

    def _stopped(self, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        in_place = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
        targets = {id(tensor) for tensor in _tensors(args[:1])} if in_place else set()

        def stopped(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.requires_grad or not tensor.is_floating_point():
                return tensor
            if id(tensor) in targets:  # all of its base is about to gain a gradient
                whole = tensor if tensor._base is None else tensor._base
                whole.copy_(stop_gradient(whole))
                return tensor
            self._copies.append(stop_gradient(tensor))
            return self._copies[-1]

        return _map_tensors(stopped, (args, kwargs))


def _map_tensors(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, change, value) if _tensors(value) else value


def reached_leaves(result: torch.Tensor, leaves: list[torch.Tensor]) -> set[int]:
    """The positions of those that autograd would give a gradient, starting from `result`."""
    positions = {id(leaf): position for position, leaf in enumerate(leaves)}
    reached, seen = set(), set()
    pending: list[Any] = [result.grad_fn]
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if isinstance(node, BackwardCFunction):
            raise Error(
                f"{node._forward_cls.__name__} is a torch.autograd.Function with its own backward",
                why="an export would replace that by the derivative of its forward",
                hint="write it with detach, or keep it outside the wrapped module",
            )
        if hasattr(node, "variable"):
            if id(node.variable) not in positions:
                raise Error("forward makes a new tensor that requires a gradient")
            reached.add(positions[id(node.variable)])
        pending += [following for following, _ in node.next_functions]
    return reached
