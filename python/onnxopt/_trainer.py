"""The loop around a training step: each output that has a target is fed back there."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnxruntime import OrtValue
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ._api import FilePath, Model, Rules, info, quoted, run, source_of
from ._errors import Error
from ._runtime import open_session

Arrays = dict[str, NDArray[Any]]

_ON_CUDA = ("CUDAExecutionProvider", "TensorrtExecutionProvider")


def _device_of(provider: Any) -> tuple[str, int]:
    name, options = (provider, {"device_id": 0}) if isinstance(provider, str) else provider
    return ("cuda", int(options.get("device_id", 0))) if name in _ON_CUDA else ("cpu", 0)


def _extract(outputs: Iterable[str]) -> str:
    return f"extract({','.join(f'output={quoted(name)}' for name in outputs)})"


class Trainer:
    """Trains `model` on onnxruntime.

    `pipeline` makes it a training step, as "loss(kind=mse),joint,optimizer(kind=adam)" does; leave
    it out if it is one. `providers` is onnxruntime's list, and the state lives on the first.
    """

    def __init__(
        self,
        model: Model,
        pipeline: str = "none",
        *,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] = ("CPUExecutionProvider",),
        rules: Rules = None,
    ) -> None:
        source = source_of(model)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "weights.safetensors")
            self._graph = run(source, f"{pipeline},strip-weights(file={quoted(file)})", rules=rules)
            weights = load_file(file)
        self._read_roles(info(source), info(self._graph))
        self._providers = list(providers)
        self._session = open_session(self._graph, self._providers)
        self._evaluator: Any = None
        self._device = _device_of(self._providers[0])
        self._values = {name: self._on_device(array) for name, array in weights.items()}
        for entry in self._kinds.keys() - self._values.keys() - self._fed:
            raise Error(f'"{entry}" has no value', hint="start the pipeline with bind-weights")

    def _read_roles(self, original: dict[str, Any], step: dict[str, Any]) -> None:
        inputs, outputs = step["signature"]["inputs"], step["signature"]["outputs"]
        if not any(entry["kind"] == "parameter_mutation" for entry in outputs):
            raise Error(
                "the model is not a training step",
                hint='give a pipeline such as "loss(kind=mse),joint,optimizer(kind=sgd)"',
            )
        self._kinds = {entry["name"]: entry["kind"] for entry in inputs}
        self._fed = {name for name, kind in self._kinds.items() if kind in ("user_input", "seed")}
        self._updates = {
            e["name"]: e["target"] for e in outputs if e["target"] and e["target"] not in self._fed
        }
        self._buffer_updates = [e["name"] for e in outputs if e["kind"] == "buffer_mutation"]
        self._reported = [e["name"] for e in outputs if e["name"] not in self._updates]
        self._parameter_of = {
            e["name"]: e["target"]
            for e in inputs
            if e["kind"] == "optimizer_state" and e["target"] not in (None, e["name"])
        }
        own = [e["name"] for e in outputs if e["kind"] == "user_output"]
        losses = [e["name"] for e in outputs if e["kind"] == "loss_output"]
        given = [e["name"] for e in original["outputs"] if e["name"] in (*losses, *own)]
        was_step = any(e["name"] in self._updates for e in original["outputs"])
        self._exported = own if was_step and own else given or losses
        self._evaluated = list(dict.fromkeys([*losses, *self._exported]))

    def _inference_graph(self, outputs: list[str]) -> bytes:
        """`mode` knows the update of running statistics by its outputs, so they go last."""
        forward = _extract([*outputs, *self._buffer_updates])
        return run(self._graph, f"{forward},mode(train=false),{_extract(outputs)}")

    def _on_device(self, array: NDArray[Any]) -> Any:
        return OrtValue.ortvalue_from_numpy(np.array(array, order="C"), *self._device)

    def _run(self, session: Any, inputs: Mapping[str, ArrayLike]) -> dict[str, Any]:
        for name in inputs.keys() - self._fed:
            raise Error(f'"{name}" is no input; there are {", ".join(sorted(self._fed))}')
        binding = session.io_binding()
        held = []
        optional = session.get_overridable_initializers()
        for entry in [*session.get_inputs(), *optional]:
            if entry.name in self._values:
                binding.bind_ortvalue_input(entry.name, self._values[entry.name])
            elif entry.name in inputs:
                held.append(OrtValue.ortvalue_from_numpy(_as_array(inputs[entry.name], entry.type)))
                binding.bind_ortvalue_input(entry.name, held[-1])
            elif entry not in optional:
                raise Error(f'the input "{entry.name}" is missing')
        names = [entry.name for entry in session.get_outputs()]
        for name in names:
            binding.bind_output(name, *(self._device if name in self._updates else ("cpu", 0)))
        try:
            session.run_with_iobinding(binding)
        except RuntimeError as error:
            raise Error(
                "onnxruntime cannot run the graph on these inputs", why=str(error)
            ) from None
        return dict(zip(names, binding.get_outputs(), strict=True))

    def step(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """One update. Returns the loss and the model's outputs, from before it."""
        results = self._run(self._session, inputs)
        self._values |= {target: results[name] for name, target in self._updates.items()}
        return {name: results[name].numpy().copy() for name in self._reported}

    def evaluate(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """The loss and the model's outputs in evaluation mode. Nothing is updated."""
        if self._evaluator is None:
            graph = self._inference_graph(self._evaluated)
            self._evaluator = open_session(graph, self._providers)
        return {name: v.numpy().copy() for name, v in self._run(self._evaluator, inputs).items()}

    def _arrays(self, *kinds: str) -> Arrays:
        names = (name for name, kind in self._kinds.items() if kind in kinds)
        return {name: self._values[name].numpy().copy() for name in names}

    def weights(self) -> Arrays:
        """Copies of the parameters and buffers."""
        return self._arrays("parameter", "buffer")

    def _optimizer_arrays(self) -> Arrays:
        arrays = self._arrays("optimizer_state")
        for name, parameter in self._parameter_of.items():  # each starts as a single zero
            arrays[name] = np.broadcast_to(arrays[name], self._values[parameter].shape()).copy()
        return arrays

    def optimizer_state(self) -> dict[str, Arrays]:
        """As PyTorch lays it out: for each parameter, such entries as "exp_avg" and "step"."""
        arrays = self._optimizer_arrays()
        counts = [array for name, array in arrays.items() if name not in self._parameter_of]
        state: dict[str, Arrays] = {}
        for name, parameter in self._parameter_of.items():
            entries = state.setdefault(parameter, {"step": counts[0].copy()} if counts else {})
            entries[name.removeprefix(f"{parameter}.")] = arrays[name]
        return state

    def state_dict(self) -> Arrays:
        """Copies of all that training changes, under the names of the step's inputs."""
        return self.weights() | self._optimizer_arrays()

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Takes exactly what `state_dict` gives. After an error nothing has changed."""
        current = self.state_dict()
        for name in sorted(current.keys() ^ state.keys()):
            raise Error(f'the state {"lacks" if name in current else "has an unknown"} "{name}"')
        arrays = {name: np.asarray(array) for name, array in state.items()}
        for name, array in arrays.items():
            have, want = (f"{a.dtype}{list(a.shape)}" for a in (array, current[name]))
            if have != want:
                raise Error(f'"{name}" is {have} in the state, and {want} in the model')
        self._values |= {name: self._on_device(array) for name, array in arrays.items()}

    def save(self, path: FilePath) -> None:
        """Writes `state_dict` as safetensors. After a failure the file is as it was."""
        with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
            save_file(self.state_dict(), Path(folder, "state"))
            os.replace(Path(folder, "state"), path)

    def load(self, path: FilePath) -> None:
        """Resumes from what `save` wrote."""
        try:
            state = load_file(path)
        except SafetensorError as error:
            raise Error("this is no safetensors file", file=str(path), why=str(error)) from None
        self.load_state_dict(state)

    def export(self, path: FilePath, outputs: Iterable[str] | None = None) -> Path:
        """Writes the inference model with the trained weights. `outputs` defaults to its own."""
        graph = self._inference_graph(list(self._exported if outputs is None else outputs))
        names = [entry["name"] for entry in info(graph)["inputs"] if entry["name"] in self._values]
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "weights.safetensors")
            save_file({name: self._values[name].numpy() for name in names}, file)
            return run(graph, f"bind-weights(file={quoted(file)})" if names else "none", path)


def _as_array(value: ArrayLike, declared: str) -> NDArray[Any]:
    """Python's numbers and lists take the input's type; an array keeps its own."""
    name = declared.removeprefix("tensor(").removesuffix(")")
    dtype = "float32" if name == "float" else name
    return np.asarray(value, None if hasattr(value, "dtype") else dtype, order="C")
