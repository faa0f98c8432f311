"""The library's loop over a data file, as a method of Trainer."""

from __future__ import annotations

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

from ._errors import Error, warn
from ._library import Context, _c, _c_string, _FitHandler, _input_path
from ._structs import read_struct

if TYPE_CHECKING:
    from ._extensions import FilePath
    from ._trainer import Trainer

_RESUME_UNFINISHED, _RESUME_ALWAYS, _RESUME_NEVER = range(3)


class FitEvent(Enum):
    START = 0
    STEP = 1
    VALIDATING = 2
    VALIDATION = 3
    STOPPED = 4
    FINISHED = 5


@dataclass(frozen=True)
class FitStatus:
    """Where a run stands. Counts include the steps before a checkpoint; an unknown loss is NaN."""

    event: Annotated[FitEvent, ctypes.c_int]
    step: int
    total_steps: int
    epoch: int
    total_epochs: int
    batch: int
    training_samples: int
    validation_samples: int
    samples: int
    validated_samples: int
    skipped_steps: int
    checkpoint_step: int
    loss: float
    rate: float
    epoch_loss: float
    validation_loss: float
    first_validation_loss: float
    seconds: float


def _text(text: FilePath | None) -> bytes | None:
    return None if text is None else _c_string(text)


def _count(name: str, count: int | None) -> int:
    """The library takes zero for the default."""
    if count is not None and not 1 <= count < 2**63:
        raise Error(f"{name} cannot be {count}")
    return count or 0


@contextmanager
def _interrupts_held() -> Iterator[list[int]]:
    """A KeyboardInterrupt at the very start of a callback would be lost, so it waits here."""
    held: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield held
        return
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if held:
        raise KeyboardInterrupt


def _run(
    trainer: Trainer, context: Context, handle: int, callback: Callable[[FitStatus], Any] | None
) -> FitStatus:
    def on_event(_: object, address: int) -> bool:
        while context.warnings:  # which would otherwise come at the end
            warn(context.warnings.pop(0))
        answer = None
        if callback:
            status = read_struct(FitStatus, address)
            if status.event in (FitEvent.STEP, FitEvent.VALIDATION):
                answer = callback(status)
        return not interrupts and (answer is None or bool(answer))

    _c.onnxopt_fit_on_event(
        handle, trainer._owner.callback(_FitHandler, on_event, lambda *_: False), None
    )
    with _interrupts_held() as interrupts:
        return read_struct(FitStatus, context._checked(_c.onnxopt_fit_run(handle)))


def fit(
    self: Trainer,
    data: FilePath,
    *,
    inputs: Mapping[str, str] | None = None,
    batch: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    shuffle: bool = True,
    validation: float = 0,
    validation_data: FilePath | None = None,
    validate_every: int | None = None,
    warmup: float = 0,
    schedule: str = "constant",
    log: FilePath | None = None,
    checkpoint: FilePath | None = None,
    checkpoint_every: int | None = None,
    resume: bool = False,
    restart: bool = False,
    output: FilePath | None = None,
    export: str | None = None,
    adapter: FilePath | None = None,
    callback: Callable[[FitStatus], Any] | None = None,
) -> FitStatus:
    """Trains over a safetensors file, as `onnxopt train` does with the options of these names.

    `inputs` maps an input to the array that feeds it. `callback` follows each step and each
    validation, and stops the run by returning False. Only the files that are named are written.
    """
    if resume and restart:
        raise Error("resume and restart exclude each other")
    if checkpoint is None and (resume or checkpoint_every):
        raise Error("resume and checkpoint_every need a checkpoint")
    mode = _RESUME_ALWAYS if resume else _RESUME_NEVER if restart else _RESUME_UNFINISHED
    second_file = None if validation_data is None else _input_path(validation_data)
    with self._owner as context:
        handle = context._checked(_c.onnxopt_fit_new(self._handle, _input_path(data)))

        def call(function: str, *arguments: Any) -> None:
            context._checked(not getattr(_c, f"onnxopt_fit_{function}")(handle, *arguments))

        for name, array in (inputs or {}).items():
            call("feed", _c_string(name), _c_string(array))
        call("set_batch", _count("batch", batch))
        call("set_length", _count("epochs", epochs), _count("steps", steps))
        call("set_seed", seed)
        call("shuffle", shuffle)
        call("hold_out", validation)
        call("set_validation_data", second_file)
        call("validate_every", _count("validate_every", validate_every))
        call("set_schedule", _c_string(schedule), warmup)
        call("set_log", _text(log))
        every = _count("checkpoint_every", checkpoint_every)
        call("set_checkpoint", _text(checkpoint), every, mode)
        call("set_output", _text(output), _text(export), _text(adapter))
        return _run(self, context, handle, callback)
