"""One call of a module: the tensors that go in, and what an export of it depends on."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._errors import Error
from ._state import read_state
from ._trees import Tree

Dynamic = Mapping[str, Iterable[int]]


def _positional_names(signature: inspect.Signature, count: int) -> list[str]:
    names, rest = [], "args"
    for parameter in signature.parameters.values():
        if parameter.kind == parameter.VAR_POSITIONAL:
            rest = parameter.name
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            names.append(parameter.name)
    return names[:count] + [f"{rest}.{index}" for index in range(count - len(names))]


def _within(path: str, name: str) -> bool:
    return path == name or path.startswith(name + ".")


def describe(tensor: torch.Tensor, free: Iterable[int] = ()) -> object:
    shape = [None if axis in free else size for axis, size in enumerate(tensor.shape)]
    return tensor.dtype, tensor.device, tensor.layout, shape, wants_gradient(tensor)


def wants_gradient(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


class Call:
    """The sources are the distinct tensors among the arguments, then those of the module."""

    def __init__(
        self,
        module: torch.nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        dynamic: Dynamic,
    ) -> None:
        self.module = module
        signature = inspect.signature(module.forward)
        signature.bind(*args, **kwargs)  # a wrong call is a TypeError, as ever
        self._parameters = signature.parameters
        self.positional = _positional_names(signature, len(args))
        self.arguments = Tree(dict(zip(self.positional, args, strict=True)) | kwargs)

        self.sources: list[torch.Tensor] = []
        self.names: list[str] = []
        paths, leaves = self.arguments.paths, self.arguments.leaves
        self.source_of_leaf = self._add(zip((f"input.{p}" for p in paths), leaves, strict=True))
        self.argument_count = len(self.sources)
        tensors, settings = read_state(module)
        ties = self._add(tensors)
        self.free_axes = self._free_axes(dynamic)

        self.key = (
            self.arguments.structure,
            self.source_of_leaf,
            self.names,
            ties,
            settings,
            [describe(t, self.free_axes.get(i, ())) for i, t in enumerate(self.sources)],
            torch.is_grad_enabled(),
            torch.get_default_dtype(),
            self.uses_autocast(),
        )

    def _add(self, tensors: Iterable[tuple[str, torch.Tensor]]) -> list[int]:
        known: dict[int, int] = {}
        indices = []
        for name, tensor in tensors:
            if torch.nn.parameter.is_lazy(tensor):
                raise Error(f"{name} is not initialized", hint="call the module once, unwrapped")
            if id(tensor) not in known:
                known[id(tensor)] = len(self.sources)
                self.sources.append(tensor)
                self.names.append(name)
            indices.append(known[id(tensor)])
        return indices

    def _free_axes(self, dynamic: Dynamic) -> dict[int, list[int]]:
        free: dict[int, set[int]] = {}
        for path, index in zip(self.arguments.paths, self.source_of_leaf, strict=True):
            rank = self.sources[index].ndim
            for axes in (axes for name, axes in dynamic.items() if _within(path, name)):
                free.setdefault(index, set()).update(a % rank for a in axes if -rank <= a < rank)
        return {index: sorted(axes) for index, axes in free.items()}

    def check_names(self, dynamic: Dynamic) -> None:
        for name in dynamic:
            paths = self.arguments.paths
            if name not in self._parameters and not any(_within(path, name) for path in paths):
                raise Error(f'dynamic names "{name}", but the tensors are {", ".join(paths)}')

    def free_sizes(self, sources: list[torch.Tensor]) -> list[int]:
        return [sources[i].shape[axis] for i, axes in self.free_axes.items() for axis in axes]

    def uses_autocast(self) -> bool:
        devices = {tensor.device.type for tensor in self.sources} & {"cpu", "cuda"}
        return any(torch.is_autocast_enabled(device) for device in devices)
