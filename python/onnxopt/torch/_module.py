"""The wrapper, and its cache of exports."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .._errors import Error, ModelWarning, warn
from ._call import Call, Dynamic
from ._export import export
from ._forward import TracedForward, has_global_hooks
from ._program import Program
from ._watch import Watch

_MOST_KEPT = 32
_MANY_EXPORTS = 16


class _Exports:
    """A copy or a pickle keeps the settings, and exports again."""

    def __init__(
        self, dynamic: Dynamic | Callable[..., Dynamic], fallback: bool, dump: Path | None
    ) -> None:
        self.dynamic = dynamic
        self.fallback = fallback
        self.dump = dump
        self.count = 0
        self._warned = False
        self._kept: list[tuple[object, Watch, Program | None]] = []  # None runs in PyTorch
        self._last_effect: object = None  # the key of the last call, if it changed something

    def __reduce__(self) -> tuple[Any, ...]:
        return _Exports, (self.dynamic, self.fallback, self.dump)

    def call(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self._kept:
            given = self.dynamic(*args, **kwargs) if callable(self.dynamic) else self.dynamic
            self.dynamic = {name: tuple(axes) for name, axes in given.items()}
        dynamic: Any = self.dynamic
        call = Call(module, args, kwargs, dynamic)
        if not self._kept:
            call.check_names(dynamic)
        program = self._program_for(call)
        return program(call) if program else module(*args, **kwargs)

    def _program_for(self, call: Call) -> Program | None:
        for index, (key, watch, program) in enumerate(self._kept):
            if key == call.key and (program is None or (program.admits(call) and watch.holds())):
                self._kept.insert(0, self._kept.pop(index))
                self._last_effect = None
                return program
        forward = TracedForward(call)
        program = self._build(call, forward)
        if program is None or forward.effect is None:
            forward.watch.settle()
            self._kept = [(call.key, forward.watch, program), *self._kept[: _MOST_KEPT - 1]]
        return program

    def _check_effect(self, call: Call, effect: str | None) -> None:
        """A graph whose trace changed something serves that call alone, as in filling a cache."""
        if effect and self._last_effect == call.key:
            raise Error(
                f"forward or a hook changes {effect} at every call, which a graph cannot do",
                hint="keep it in a buffer, or register the hook on the wrapper",
            )
        self._last_effect = call.key if effect else None

    def _build(self, call: Call, forward: TracedForward) -> Program | None:
        try:
            folder = self.dump and self.dump / str(self.count)
            exported = export(call, forward)
            self._check_effect(call, forward.effect)
            program = Program(call, exported, folder)
        except Error as error:
            forward.watch.undo()
            if not self.fallback:
                raise
            if not self._warned:
                self._warned = True
                message = f"{type(call.module).__name__} runs in PyTorch: {error.message}"
                warn(ModelWarning(message, place=error.place, why=error.why, hint=error.hint))
            return None
        self.count += 1
        if self.count == _MANY_EXPORTS:
            message = f"{type(call.module).__name__} has been exported {self.count} times"
            hint = "name changing sizes in dynamic=, and keep changing numbers in tensors"
            warn(ModelWarning(message, hint=hint))
        return program


class Module(torch.nn.Module):
    """What `wrap` returns. Its tensors, submodules, attributes and mode are the original's."""

    _onnxopt_original: torch.nn.Module
    _onnxopt_exports: _Exports

    def __init__(self, original: torch.nn.Module, exports: _Exports) -> None:
        super().__init__()
        for name in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"):
            self.__dict__[name] = vars(original)[name]
        del self.__dict__["training"]
        self.__dict__.update(_onnxopt_original=original, _onnxopt_exports=exports)

    @property
    def export_count(self) -> int:
        """How many exports there have been."""
        return self._onnxopt_exports.count

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_exporting():  # as part of a larger module
            return self._onnxopt_original(*args, **kwargs)
        return self._onnxopt_exports.call(self._onnxopt_original, args, kwargs)

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        """Global hooks see the original, and must not see its result a second time."""
        hooks = (
            self._forward_pre_hooks,
            self._forward_hooks,
            self._backward_pre_hooks,
            self._backward_hooks,
        )
        if has_global_hooks() and not any(hooks):
            return self.forward(*args, **kwargs)
        return super()._call_impl(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_onnxopt_original" not in self.__dict__:
            raise AttributeError(name)
        return getattr(self._onnxopt_original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            self.__dict__[name] = value
        else:
            setattr(self._onnxopt_original, name, value)

    # The original may override these, or have hooks on them.

    def train(self, mode: bool = True) -> "Module":
        self._onnxopt_original.train(mode)
        return self

    def _apply(self, *args: Any, **kwargs: Any) -> "Module":
        self._onnxopt_original._apply(*args, **kwargs)
        return self

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._onnxopt_original.state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self._onnxopt_original.load_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._onnxopt_original._load_from_state_dict(*args, **kwargs)


def wrap(
    module: torch.nn.Module,
    *,
    dynamic: Dynamic | Callable[..., Dynamic] | None = None,
    fallback: bool = False,
    dump: str | os.PathLike[str] | None = None,
) -> Module:
    """A module to use in place of `module`, whose forward and backward run on onnxruntime.

    `dynamic` maps argument names to the axes whose sizes may change, as in {"x": [0]}; or it is a
    function of the first call's arguments that returns such a mapping. With `fallback`, what cannot
    be exported or differentiated warns once and runs in PyTorch. `dump` is a folder for the graphs.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"wrap takes a torch.nn.Module, not {type(module).__name__}")
    return Module(module, _Exports(dynamic or {}, fallback, None if dump is None else Path(dump)))
