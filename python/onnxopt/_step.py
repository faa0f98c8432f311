"""A training step on disk, apart from its state. What is frozen stays inside, whatever its type."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from ._api import info, opened, quoted, run
from ._errors import Error
from ._extensions import Extensions, FilePath
from ._library import Context

Arrays = dict[str, NDArray[Any]]

_NUMPY_TYPES = {"bool", "float16", "float", "double"}
_NUMPY_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def _extract(end: str, names: Iterable[str]) -> str:
    return f"extract({','.join(f'{end}={quoted(name)}' for name in names)})"


def _only_these(names: Iterable[str], path: FilePath) -> str:
    """The passes that save these weights and no others."""
    return f"{_extract('output', names)},strip-weights(file={quoted(path)})"


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a worker that was forked from it
        shutil.rmtree(folder, ignore_errors=True)


def _state_names(facts: dict[str, Any]) -> list[str]:
    """The inputs that are fed back, and every other weight that numpy can hold."""
    signature = facts.get("signature") or {"outputs": []}
    if not any(entry["kind"] == "parameter_mutation" for entry in signature["outputs"]):
        raise Error(
            "the model is not a training step",
            hint='give a pipeline such as "loss(kind=mse),joint,optimizer(kind=sgd)"',
        )
    fed = {e["name"] for e in signature["inputs"] if e["kind"] in ("user_input", "seed")}
    updated = {entry["target"] for entry in signature["outputs"]}
    names = []
    for entry in (entry for entry in facts["inputs"] if entry["name"] not in fed):
        name, element = entry["name"], entry["type"].partition("[")[0]
        if not entry.get("has_default"):
            raise Error(f'"{name}" has no value', hint="start the pipeline with bind-weights")
        if element in _NUMPY_TYPES:
            names.append(name)
        elif name in updated:
            raise Error(
                f'"{name}" is {element}, which numpy lacks, so a Trainer cannot update it',
                hint="leave it out with joint(freeze=...), or export the model in float or float16",
            )
    return names


class Step:
    """The model at `path` has its state as inputs without a default."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="onnxopt-")
        weakref.finalize(self, _remove, folder, os.getpid())
        self.path = Path(folder, "step.onnx")
        self.signature: dict[str, Any] = {}
        self._metadata: dict[str, str] | None = None

    @staticmethod
    def make(
        source: FilePath | bytes, pipeline: str, extensions: Extensions
    ) -> tuple[Step, Arrays]:
        """The step that the pipeline gives, and its initial state."""
        step = Step()
        with tempfile.TemporaryDirectory() as folder:
            whole = Path(folder, "whole.onnx")
            with opened(source, extensions) as context:
                context.run(pipeline)
                context.save(whole)
            facts = info(whole)
            names = _state_names(facts)
            plain = [e["name"] for e in facts["inputs"] if not e.get("has_default")]
            run(whole, _extract("input", [*plain, *names]), step.path)
            run(whole, _only_these(names, Path(folder, "state")))
            with safe_open(Path(folder, "state"), "numpy") as file:
                step._metadata = file.metadata()
                state = {name: file.get_tensor(name) for name in names}
        step.signature = facts["signature"]
        return step, state

    def run_with(
        self, model: Path, state: Arrays, pipeline: str = "none", output: FilePath | None = None
    ) -> None:
        """Runs a pipeline on the step or a part of it, once the state is bound."""
        with tempfile.TemporaryDirectory() as folder, Context() as context:
            path = Path(folder, "state.safetensors")
            save_file(state, path, self._metadata)
            shutil.copymode(self.path, path)  # an output is no more readable than its inputs
            context.load(model)
            context.run(f"bind-weights(file={quoted(path)})" if state else "none")
            context.warnings.clear()  # of the weights that the model holds itself
            context.run(pipeline)
            if output:
                context.save(output)

    def save_checkpoint(self, state: Arrays, path: FilePath) -> None:
        self.run_with(self.path, state, _only_these(state, path))

    def with_checkpoint(
        self, state: Arrays, path: FilePath, rewritten: bool
    ) -> tuple[Step, Arrays]:
        """A new step, since a checkpoint may hold frozen weights too. `state` fills its gaps."""
        with tempfile.TemporaryDirectory() as folder:
            bound = Path(folder, "bound.onnx")
            options = f"file={quoted(path)},rewritten={str(rewritten).lower()}"
            self.run_with(self.path, state, f"bind-weights({options})", bound)
            return Step.make(bound, "none", Extensions())

    def write_inference_graph(self, outputs: list[str], folder: str) -> Path:
        """`mode` knows the update of running statistics by its outputs, so they go last."""
        updates = [e["name"] for e in self.signature["outputs"] if e["kind"] == "buffer_mutation"]
        forward, wanted = _extract("output", [*outputs, *updates]), _extract("output", outputs)
        return run(self.path, f"{forward},mode(train=false),{wanted}", Path(folder, "model.onnx"))
