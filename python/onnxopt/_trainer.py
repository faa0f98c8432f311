"""The library's trainer, on NumPy's arrays."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._api import Model, source_of
from ._arrays import Arrays, CArray, copied, dtype_of, lent
from ._check import _prefer_this_onnxruntime
from ._errors import Error
from ._extensions import Extensions, FilePath, Operators, Paths
from ._fit import fit
from ._library import _c, _c_string, _input_path
from .graph._owner import Owner

Provider = str | tuple[str, Mapping[str, Any]]


class _StepResult(ctypes.Structure):
    _fields_ = (
        ("loss", ctypes.c_double),
        ("outputs", ctypes.POINTER(ctypes.POINTER(CArray))),
        ("output_count", ctypes.c_size_t),
    )


def _texts(items: Iterable[object]) -> tuple[Any, int]:
    texts = [_c_string(str(item)) for item in items]
    return (ctypes.c_char_p * len(texts))(*texts), len(texts)


class Trainer:
    """Trains `model` on onnxruntime.

    `pipeline` makes it a training step, as "loss(kind=mse),joint,optimizer(kind=adam)" does; leave
    it out if it is one. `providers` is onnxruntime's list, and the state lives on the first.
    `session_options` has its configuration entries, and `seed` is that of Dropout's masks.
    With a `target`, the step and the exported model suit that runtime.
    Threads may share a Trainer; their calls take turns.
    """

    def __init__(
        self,
        model: Model,
        pipeline: str = "none",
        *,
        providers: Sequence[Provider] = ("CPUExecutionProvider",),
        threads: int = 0,
        session_options: Mapping[str, str] | None = None,
        seed: int = 0,
        rules: Paths = None,
        plugins: Paths = None,
        operators: Operators = None,
        target: FilePath | None = None,
    ) -> None:
        _prefer_this_onnxruntime()
        self._owner = Owner()
        with self._owner as context:
            Extensions(rules, plugins, operators, target).add_for_good(self._owner)
            context.load(source_of(model))
            with context.outputs_together():
                passes = context.new_pipeline(pipeline)
                self._handle = context._checked(_c.onnxopt_trainer_new(context._model, passes))
            self._read_roles(context.info())
        for provider in providers:
            name, options = (provider, {}) if isinstance(provider, str) else provider
            flat = (text for option in dict(options).items() for text in option)
            self._do("add_provider", _c_string(name), *_texts(flat))
        for key, value in (session_options or {}).items():
            self._do("set_session_option", _c_string(key), _c_string(str(value)))
        self._do("set_threads", threads)
        self._do("set_seed", seed)
        self._do("start")

    def _do(self, function: str, *arguments: Any) -> None:
        with self._owner as context:
            status = getattr(_c, f"onnxopt_trainer_{function}")(self._handle, *arguments)
            context._checked(status == 0)

    def _read_roles(self, facts: dict[str, Any]) -> None:
        self._dtypes = {entry["name"]: dtype_of(entry["type"]) for entry in facts["inputs"]}
        updated = {entry["target"] for entry in facts["signature"]["outputs"]}
        self._weights: list[str] = []
        self._parameter_of: dict[str, str | None] = {}
        for entry in facts["signature"]["inputs"]:
            name, kind, target = entry["name"], entry["kind"], entry["target"]
            if kind == "optimizer_state":
                self._parameter_of[name] = None if target == name else target
            elif kind in ("parameter", "buffer") and self._dtypes[name] is not None:
                self._weights.append(name)
            elif kind in ("parameter", "buffer") and name in updated:
                raise Error(
                    f'"{name}" has a type that numpy lacks, so a Trainer cannot update it',
                    hint="leave it out with joint(freeze=...), or export the model in float16",
                )

    def _run(self, function: Any, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """Python's numbers and lists take the input's type; an array keeps its own."""
        arrays = {
            name: np.asarray(value, None if hasattr(value, "dtype") else self._dtypes.get(name))
            for name, value in inputs.items()
        }
        with self._owner as context:
            address = context._checked(function(self._handle, lent(arrays), len(arrays)))
            result = _StepResult.from_address(address)
            return dict(copied(item.contents) for item in result.outputs[: result.output_count])

    def step(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """One update. Returns the loss and the model's outputs, from before it."""
        return self._run(_c.onnxopt_trainer_step, inputs)

    def evaluate(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """The loss and the model's outputs in evaluation mode. Nothing is updated."""
        return self._run(_c.onnxopt_trainer_evaluate, inputs)

    fit = fit

    def _state(self, names: Iterable[str]) -> Arrays:
        with self._owner as context:
            found = (_c.onnxopt_trainer_get_state(self._handle, _c_string(name)) for name in names)
            return dict(copied(CArray.from_address(context._checked(item))) for item in found)

    def weights(self) -> Arrays:
        """Copies of the parameters and buffers."""
        return self._state(self._weights)

    def optimizer_state(self) -> dict[str, Arrays]:
        """As PyTorch lays it out: for each parameter, such entries as "exp_avg" and "step"."""
        arrays = self._state(self._parameter_of)
        shared = [name for name, parameter in self._parameter_of.items() if not parameter]
        counts = [arrays[name] for name in shared if name.startswith("step")]
        state: dict[str, Arrays] = {}
        for name, parameter in self._parameter_of.items():
            if parameter:
                entries = state.setdefault(parameter, {"step": counts[0].copy()} if counts else {})
                entries[name.removeprefix(f"{parameter}.")] = arrays[name]
        return state

    def state_dict(self) -> Arrays:
        """Copies of all that training changes, under the names of the step's inputs."""
        return self._state([*self._weights, *self._parameter_of])

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Takes what `state_dict` gives. An error changes nothing.

        Master copies and the count of skipped steps are optional.
        """
        needed = [
            name
            for name, parameter in self._parameter_of.items()
            if not name.startswith(f"{parameter}.master" if parameter else "skipped_steps")
        ]
        for name in sorted({*self._weights, *needed} - state.keys()):
            raise Error(f'the state lacks "{name}"')
        self._do("set_state", lent({name: np.asarray(a) for name, a in state.items()}), len(state))

    def save(self, path: FilePath) -> None:
        """Writes `state_dict` as safetensors. After a failure the file is as it was."""
        self._do("save", _c_string(path))

    def load(self, path: FilePath, *, rewritten: bool = False) -> None:
        """Takes any checkpoint that `bind-weights` does. An error changes nothing.

        `rewritten` is that pass's option: the file was trained from this very step, though it does
        not record the weights that a pass such as `simplify` had rewritten.
        """
        self._do("resume", _input_path(path), rewritten)

    def export(
        self, path: FilePath, outputs: Iterable[str] | None = None, pipeline: str | None = None
    ) -> Path:
        """Writes the inference model with the trained weights. `outputs` defaults to its own.

        `pipeline` runs on it first, in place of the "merge-lora" that adapters otherwise get.
        """
        passes = None if pipeline is None else _c_string(pipeline)
        self._do("export", _c_string(path), passes, *_texts(outputs or ()))
        return Path(path)
