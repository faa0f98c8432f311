"""Running pipelines, and asking about models."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar, overload

from ._extensions import Extensions, FilePath, Operators, Paths
from ._library import Context
from ._targets import saved_initial_values


class Proto(Protocol):
    """An `onnx.ModelProto`, without depending on that package."""

    def SerializeToString(self) -> bytes: ...

    def ParseFromString(self, data: bytes, /) -> Any: ...


Model: TypeAlias = "FilePath | bytes | bytearray | memoryview | Proto"
_Proto = TypeVar("_Proto", bound=Proto)


def _is_proto(model: object) -> bool:
    return getattr(getattr(model, "DESCRIPTOR", None), "name", None) == "ModelProto"


def source_of(model: Model) -> FilePath | bytes:
    if isinstance(model, str | os.PathLike):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not _is_proto(model):
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    return model.SerializeToString()


def quoted(name: FilePath) -> str:
    """A name as a literal value in a pipeline."""
    return '"' + os.fspath(name).replace("\\", "\\\\").replace('"', '\\"') + '"'


@contextmanager
def opened(model: Model, extensions: Extensions, dry_run: bool = False) -> Iterator[Context]:
    """A context that holds the model. The files of the block appear at its end, if it succeeds."""
    with Context() as context, extensions.added_to(context):
        context.load(source_of(model))
        with context.outputs_together(dry_run):
            yield context


@overload
def run(
    model: FilePath | bytes | bytearray | memoryview,
    pipeline: str = ...,
    output: None = ...,
    rules: Paths = ...,
    *,
    plugins: Paths = ...,
    operators: Operators = ...,
    target: FilePath | None = ...,
) -> bytes: ...
@overload
def run(
    model: _Proto,
    pipeline: str = ...,
    output: None = ...,
    rules: Paths = ...,
    *,
    plugins: Paths = ...,
    operators: Operators = ...,
    target: FilePath | None = ...,
) -> _Proto: ...
@overload
def run(
    model: Model,
    pipeline: str,
    output: FilePath,
    rules: Paths = ...,
    *,
    plugins: Paths = ...,
    operators: Operators = ...,
    target: FilePath | None = ...,
) -> Path: ...
@overload
def run(
    model: Model,
    pipeline: str = ...,
    *,
    output: FilePath,
    rules: Paths = ...,
    plugins: Paths = ...,
    operators: Operators = ...,
    target: FilePath | None = ...,
) -> Path: ...
def run(
    model: Model,
    pipeline: str = "simplify",
    output: FilePath | None = None,
    rules: Paths = None,
    *,
    plugins: Paths = None,
    operators: Operators = None,
    target: FilePath | None = None,
) -> Any:
    """Runs a pipeline, spelled as on the command line.

    `rules` names rule files, and `plugins` shared libraries, whose code is run. `operators` has
    declarations, as text or as `onnxopt.graph.Operator`. `target` is the runtime that the result
    must suit: one of `targets()`, or a file.

    With `output` it writes that file and returns its path; from path to path the weights are
    streamed. Otherwise a ModelProto gives a new ModelProto, and anything else gives bytes. A model
    whose initial values the target puts in `OUTPUT.safetensors` needs `output`.
    """
    with opened(model, Extensions(rules, plugins, operators, target)) as context:
        context.run(pipeline)
        if output is not None:
            context.save(output)
            return Path(output)
        data = context.to_bytes()
    if not _is_proto(model):
        return data
    kind: Any = type(model)
    result = kind()
    result.ParseFromString(data)
    return result


def summary(
    model: Model,
    pipeline: str = "simplify",
    output: FilePath | None = None,
    rules: Paths = None,
    *,
    plugins: Paths = None,
    operators: Operators = None,
    target: FilePath | None = None,
    dry_run: bool = False,
) -> dict[str, Any]:
    """As `run`, but returns what happened: "before", "after", "rules" and "notes".

    "initial_values" names the file beside `output`, if one is written. `dry_run` writes nothing.
    """
    with opened(model, Extensions(rules, plugins, operators, target), dry_run) as context:
        facts = context.run_with_summary(pipeline)
        if output is None or dry_run:
            return facts
        context.save(output)
        if values := saved_initial_values(context):
            facts["initial_values"] = values.path
            facts["notes"].append(values.text)
        return facts


def info(model: Model) -> dict[str, Any]:
    """What `onnxopt info --json` shows: inputs, outputs, operator counts and sizes."""
    with opened(model, Extensions()) as context:
        return context.info()


def signature(model: Model) -> dict[str, Any] | None:
    """What each input and output is for; None if no pass has recorded that."""
    return info(model).get("signature")


def passes(*, plugins: Paths = None) -> dict[str, str]:
    """The name and summary of each pass."""
    with Context() as context, Extensions(plugins=plugins).added_to(context):
        return context.passes()
