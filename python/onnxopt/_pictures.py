"""Pictures of models, as text."""

import ctypes

from ._api import Model, opened
from ._extensions import Extensions, FilePath, Operators, Paths
from ._library import Context, _c, _text, _Writer

# Of onnxopt_format.
_DOT, _HTML = 3, 4


def _written(context: Context, form: int) -> str:
    pieces: list[bytes] = []

    def keep(_: int | None, data: int, size: int) -> bool:
        pieces.append(ctypes.string_at(data, size))
        return True

    context._checked(_c.onnxopt_write(context._model, form, _Writer(keep), None, None) == 0)
    return _text(b"".join(pieces))


def dot(
    model: Model,
    pipeline: str = "none",
    rules: Paths = None,
    *,
    plugins: Paths = None,
    operators: Operators = None,
    target: FilePath | None = None,
) -> str:
    """The result of the pipeline, for Graphviz."""
    with opened(model, Extensions(rules, plugins, operators, target)) as context:
        context.run(pipeline)
        return _written(context, _DOT)


def html(
    model: Model,
    pipeline: str = "none",
    rules: Paths = None,
    *,
    plugins: Paths = None,
    operators: Operators = None,
    target: FilePath | None = None,
) -> str:
    """A page that works offline, with a column for the model and one for each pass."""
    with opened(model, Extensions(rules, plugins, operators, target)) as context:
        handle = context.new_pipeline(pipeline)
        _c.onnxopt_pipeline_record_stages(handle, True)
        context.run_pipeline(handle)
        return _written(context, _HTML)
