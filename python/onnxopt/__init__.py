"""Graph rewrites and automatic differentiation for ONNX models.

`onnxopt.graph`, `onnxopt.torch` and `onnxopt.testing` are imported by name.
"""

from typing import TYPE_CHECKING

from ._api import info, passes, run, signature, summary
from ._check import CheckError, CheckResult, Finding, check
from ._compare import Diff, Difference, InterfaceChange, OperatorChange, WeightPair, diff
from ._errors import Error, ModelWarning
from ._explain import Explanation, Miss, explain
from ._fit import FitEvent, FitStatus
from ._library import version as _version
from ._pictures import dot, html
from ._targets import Target, targets

if TYPE_CHECKING:
    from ._trainer import Trainer as Trainer

__all__ = [
    "CheckError",
    "CheckResult",
    "Diff",
    "Difference",
    "Error",
    "Explanation",
    "Finding",
    "FitEvent",
    "FitStatus",
    "InterfaceChange",
    "Miss",
    "ModelWarning",
    "OperatorChange",
    "Target",
    "WeightPair",
    "check",
    "diff",
    "dot",
    "explain",
    "html",
    "info",
    "passes",
    "run",
    "signature",
    "summary",
    "targets",
]
__version__ = _version()


def __getattr__(name: str) -> "type[Trainer]":
    """`Trainer` needs numpy, and the rest of the package must not."""
    if name != "Trainer":
        raise AttributeError(f"module 'onnxopt' has no attribute {name!r}")
    try:
        from ._trainer import Trainer
    except ModuleNotFoundError as error:
        raise ImportError(f"Trainer needs {error.name}: pip install 'onnxopt[train]'") from error
    return Trainer
