"""What the Python tests share: running onnxopt, running models and comparing the results."""

from .compare import assert_close, assert_same_outputs, assert_same_results
from .gradients import check_gradients, signature
from .inputs import make_inputs
from .models import Model, all_nodes, as_model, op_counts
from .node_tests import NodeTest, node_tests
from .program import PROGRAM, ROOT, SHARED, onnxopt, optimize, refusal, shared_files
from .runtime import Runner, Values, run, runner

__all__ = [
    "PROGRAM",
    "ROOT",
    "SHARED",
    "Model",
    "NodeTest",
    "Runner",
    "Values",
    "all_nodes",
    "as_model",
    "assert_close",
    "assert_same_outputs",
    "assert_same_results",
    "check_gradients",
    "make_inputs",
    "node_tests",
    "onnxopt",
    "op_counts",
    "optimize",
    "refusal",
    "run",
    "runner",
    "shared_files",
    "signature",
]
