"""Running pipelines, and asking about models."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar, overload

from ._library import Context


class Proto(Protocol):
    """An `onnx.ModelProto`, without depending on that package."""

    def SerializeToString(self) -> bytes: ...

    def ParseFromString(self, data: bytes, /) -> Any: ...


FilePath: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "FilePath | bytes | bytearray | memoryview | Proto"
Rules: TypeAlias = "FilePath | Iterable[FilePath] | None"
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


def _load(context: Context, model: Model, rules: Rules = None) -> None:
    for path in [rules] if isinstance(rules, str | os.PathLike) else rules or ():
        context.add_rule_file(path)
    context.load(source_of(model))


@overload
def run(
    model: FilePath | bytes | bytearray | memoryview,
    pipeline: str = ...,
    output: None = ...,
    rules: Rules = ...,
) -> bytes: ...
@overload
def run(model: _Proto, pipeline: str = ..., output: None = ..., rules: Rules = ...) -> _Proto: ...
@overload
def run(model: Model, pipeline: str, output: FilePath, rules: Rules = ...) -> Path: ...
@overload
def run(model: Model, pipeline: str = ..., *, output: FilePath, rules: Rules = ...) -> Path: ...
def run(
    model: Model, pipeline: str = "simplify", output: FilePath | None = None, rules: Rules = None
) -> Any:
    """Runs a pipeline, spelled as on the command line. `rules` names rule files.

    With `output` it writes that file and returns its path; from path to path the weights are
    streamed. Otherwise a ModelProto gives a new ModelProto, and anything else gives bytes.
    """
    with Context() as context, context.outputs_together():
        _load(context, model, rules)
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
    model: Model, pipeline: str = "simplify", output: FilePath | None = None, rules: Rules = None
) -> dict[str, Any]:
    """As `run`, but returns what happened: "before", "after", "rules" and "notes"."""
    with Context() as context, context.outputs_together():
        _load(context, model, rules)
        facts = context.run_with_summary(pipeline)
        if output is not None:
            context.save(output)
        return facts


def info(model: Model) -> dict[str, Any]:
    """What `onnxopt info --json` shows: inputs, outputs, operator counts and sizes."""
    with Context() as context:
        _load(context, model)
        return context.info()


def signature(model: Model) -> dict[str, Any] | None:
    """What each input and output is for; None if no pass has recorded that."""
    return info(model).get("signature")


def passes() -> dict[str, str]:
    """The name and summary of each pass."""
    with Context() as context:
        return context.passes()
