"""Why a rule did not match. The classes follow the structs of onnxopt/pipeline.h."""

from dataclasses import dataclass

from ._api import Model, opened
from ._extensions import Extensions, FilePath, Operators, Paths
from ._library import _c, _c_string
from ._structs import read_struct


@dataclass(frozen=True)
class Miss:
    """A node that has the rule's root operator, and that the pipeline left in the model."""

    node: str
    place: str
    why: str


@dataclass(frozen=True)
class Explanation:
    """`matched` counts the rule's firings."""

    rule: str
    matched: int
    misses: tuple[Miss, ...]


def explain(
    model: Model,
    rule: str,
    pipeline: str = "simplify",
    rules: Paths = None,
    *,
    plugins: Paths = None,
    operators: Operators = None,
    target: FilePath | None = None,
) -> Explanation:
    """Runs a pipeline as `--explain` does. One of its passes must have a rule of that name."""
    with opened(model, Extensions(rules, plugins, operators, target)) as context:
        handle = context.new_pipeline(pipeline)
        context._checked(_c.onnxopt_pipeline_explain(handle, _c_string(rule)) == 0)
        context.run_pipeline(handle)
        return read_struct(Explanation, _c.onnxopt_pipeline_explanation(handle))
