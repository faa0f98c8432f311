"""Running forward for an export, which may trace it several times."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch.nn.modules.module as modules

from .._errors import Error
from ._call import Call
from ._reads import Reads
from ._trees import objects_in
from ._watch import Watch

_GLOBAL_HOOKS = (
    modules._global_forward_pre_hooks,
    modules._global_forward_hooks,
    modules._global_backward_pre_hooks,
    modules._global_backward_hooks,
)


def has_global_hooks() -> bool:
    return any(_GLOBAL_HOOKS)


@contextlib.contextmanager
def _global_hooks(wanted: list[dict[int, Any]]) -> Iterator[list[dict[int, Any]]]:
    """Puts these in the place of the present ones, which it yields."""

    def swap(fresh: list[dict[int, Any]]) -> list[dict[int, Any]]:
        old = [dict(table) for table in _GLOBAL_HOOKS]
        for table, hooks in zip(_GLOBAL_HOOKS, fresh, strict=True):
            table.clear()
            table.update(hooks)
        return old

    present = swap(wanted)
    try:
        yield present
    finally:
        swap(present)


class TracedForward:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._hooks: list[dict[int, Any]] = []
        self.watch = Watch()
        self.effect: str | None = None  # a variable that it changed, which no graph would

    @contextlib.contextmanager
    def exporting(self) -> Iterator[None]:
        """Hides the global hooks, which would act on the exporter's own modules too."""
        with _global_hooks([{} for _ in _GLOBAL_HOOKS]) as self._hooks:
            yield

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """Around each run of forward. Only the last leaves its changes behind."""
        module = self._call.module
        self.watch.undo()
        reads = Reads(module, objects_in(self._call.arguments.structure))
        self.watch = reads.watch
        with _global_hooks(self._hooks):
            try:
                with reads.following():
                    yield
            finally:
                self.effect, leak = self.watch.record_changes(map(vars, module.modules()))
        if leak:
            raise Error(
                f"forward or a hook stores a tensor in {leak}, which a graph cannot do",
                hint="return the tensor, or assign it to an attribute of the module",
            )
