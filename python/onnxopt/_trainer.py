"""The loop around a training step: each output that has a target is fed back there."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._api import Model, info, source_of
from ._errors import Error
from ._extensions import Extensions, FilePath, Operators, Paths
from ._runtime import OrtValue, open_session
from ._step import Arrays, Step

_ON_CUDA = ("CUDAExecutionProvider", "TensorrtExecutionProvider")


def _device_of(provider: Any) -> tuple[str, int]:
    name, options = (provider, {"device_id": 0}) if isinstance(provider, str) else provider
    return ("cuda", int(options.get("device_id", 0))) if name in _ON_CUDA else ("cpu", 0)


class Trainer:
    """Trains `model` on onnxruntime.

    `pipeline` makes it a training step, as "loss(kind=mse),joint,optimizer(kind=adam)" does; leave
    it out if it is one. `providers` is onnxruntime's list, and the state lives on the first.
    Threads may share a Trainer; their calls take turns.
    """

    def __init__(
        self,
        model: Model,
        pipeline: str = "none",
        *,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] = ("CPUExecutionProvider",),
        rules: Paths = None,
        plugins: Paths = None,
        operators: Operators = None,
    ) -> None:
        source = source_of(model)
        self._lock = threading.RLock()
        self._providers = list(providers)
        self._device = _device_of(self._providers[0])
        step, weights = Step.make(source, pipeline, Extensions(rules, plugins, operators))
        self._read_roles(info(source), step.signature)
        self._adopt(step, weights)

    def _adopt(self, step: Step, weights: Arrays) -> None:
        values = {name: self._on_device(array) for name, array in weights.items()}
        self._session = open_session(str(step.path), self._providers)
        self._evaluator: Any = None
        self._step, self._values = step, values

    def _read_roles(self, original: dict[str, Any], signature: dict[str, Any]) -> None:
        inputs, outputs = signature["inputs"], signature["outputs"]
        self._kinds = {entry["name"]: entry["kind"] for entry in inputs}
        self._fed = {name for name, kind in self._kinds.items() if kind in ("user_input", "seed")}
        self._updates = {
            e["name"]: e["target"] for e in outputs if e["target"] and e["target"] not in self._fed
        }
        self._reported = [e["name"] for e in outputs if e["name"] not in self._updates]
        self._parameter_of = {
            e["name"]: e["target"]
            for e in inputs
            if e["kind"] == "optimizer_state" and e["target"] not in (None, e["name"])
        }
        self._masters = {n: p for n, p in self._parameter_of.items() if n.startswith(f"{p}.master")}
        own = [e["name"] for e in outputs if e["kind"] == "user_output"]
        losses = [e["name"] for e in outputs if e["kind"] == "loss_output"]
        given = [e["name"] for e in original["outputs"] if e["name"] in (*losses, *own)]
        was_step = any(e["name"] in self._updates for e in original["outputs"])
        self._exported = own if was_step and own else given or losses
        self._evaluated = list(dict.fromkeys([*losses, *self._exported]))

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
        with self._lock:
            results = self._run(self._session, inputs)
            self._values |= {target: results[name] for name, target in self._updates.items()}
        return {name: results[name].numpy().copy() for name in self._reported}

    def evaluate(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """The loss and the model's outputs in evaluation mode. Nothing is updated."""
        with self._lock:
            if self._evaluator is None:
                with tempfile.TemporaryDirectory() as folder:
                    graph = self._step.write_inference_graph(self._evaluated, folder)
                    self._evaluator = open_session(str(graph), self._providers)
            results = self._run(self._evaluator, inputs)
        return {name: value.numpy().copy() for name, value in results.items()}

    def _arrays(self, *kinds: str) -> Arrays:
        with self._lock:
            held = ((name, kind) for name, kind in self._kinds.items() if name in self._values)
            return {name: self._values[name].numpy().copy() for name, k in held if k in kinds}

    def weights(self) -> Arrays:
        """Copies of the parameters and buffers."""
        return self._arrays("parameter", "buffer")

    def _optimizer_arrays(self) -> Arrays:
        with self._lock:
            arrays = self._arrays("optimizer_state")
            for name, parameter in self._parameter_of.items():  # each starts as a single zero
                weight = self._values[parameter]
                arrays[name] = np.broadcast_to(arrays[name], weight.shape()).copy()
                if name in self._masters:  # as the step reads it
                    half = weight.numpy()
                    arrays[name] = np.where(
                        arrays[name].astype(half.dtype) == half, arrays[name], half
                    )
        return arrays

    def _unset_masters(self) -> Arrays:
        """Such a master copy leaves it to the weight."""
        ranks = {name: len(self._values[p].shape()) for name, p in self._masters.items()}
        return {name: np.zeros([1] * rank, np.float32) for name, rank in ranks.items()}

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
        with self._lock:
            return self.weights() | self._optimizer_arrays()

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Takes what `state_dict` gives; master copies are optional. An error changes nothing."""
        current = self.state_dict()
        for name in sorted((current.keys() ^ state.keys()) - self._masters.keys()):
            raise Error(f'the state {"lacks" if name in current else "has an unknown"} "{name}"')
        arrays = {name: np.asarray(array) for name, array in state.items()}
        for name, array in arrays.items():
            have, want = (f"{a.dtype}{list(a.shape)}" for a in (array, current[name]))
            if have != want:
                raise Error(f'"{name}" is {have} in the state, and {want} in the model')
        with self._lock:
            arrays = self._unset_masters() | arrays
            self._values |= {name: self._on_device(array) for name, array in arrays.items()}

    def save(self, path: FilePath) -> None:
        """Writes `state_dict` as safetensors. After a failure the file is as it was."""
        with self._lock:
            self._step.save_checkpoint(self.state_dict(), path)

    def load(self, path: FilePath, *, rewritten: bool = False) -> None:
        """Takes any checkpoint that `bind-weights` does. An error changes nothing.

        `rewritten` is that pass's option: the file was trained from this very step, though it does
        not record the weights that a pass such as `simplify` had rewritten.
        """
        with self._lock:
            current = {name: value.numpy() for name, value in self._values.items()}
            state = current | self._unset_masters()
            self._adopt(*self._step.with_checkpoint(state, path, rewritten))

    def export(self, path: FilePath, outputs: Iterable[str] | None = None) -> Path:
        """Writes the inference model with the trained weights. `outputs` defaults to its own."""
        with self._lock, tempfile.TemporaryDirectory() as folder:
            wanted = list(self._exported if outputs is None else outputs)
            graph = self._step.write_inference_graph(wanted, folder)
            names = [e["name"] for e in info(graph)["inputs"] if e["name"] in self._values]
            weights = {name: self._values[name].numpy() for name in names}
            self._step.run_with(graph, weights, output=path)
        return Path(path)


def _as_array(value: ArrayLike, declared: str) -> NDArray[Any]:
    """Python's numbers and lists take the input's type; an array keeps its own."""
    name = declared.removeprefix("tensor(").removesuffix(")")
    dtype = "float32" if name == "float" else name
    return np.asarray(value, None if hasattr(value, "dtype") else dtype, order="C")
