"""Property tests of gradients. A test file describes how to draw one node of each operator:

    def transpose(draw: Draw) -> Case:
        shape = draw.shape()
        return Case("Transpose", [draw.floats(shape)], {"perm": draw.permutation(len(shape))})

    @pytest.mark.parametrize("seed", SEEDS)
    def test_transpose(seed):
        check_drawn(transpose, seed)

The driver picks the opset, the element type, which dimensions are dynamic and which operands are
constants. Set ONNXOPT_SEEDS to draw more cases.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from .compare import assert_same_outputs
from .gradients import GRADIENT_KINDS, check_gradients, signature
from .models import op_counts
from .program import optimize
from .runtime import NEWEST_RUNNABLE_OPSET, Runner, Values, reference_runner, run, runner

T = TypeVar("T")

SEEDS = range(int(os.environ.get("ONNXOPT_SEEDS", "6")))

# Steps and tolerances of finite differences.
_DIFFERENCES = {"float32": (1e-2, 5e-3), "float64": (1e-5, 1e-6)}
# How far a narrow gradient may lie from the float one, relative to the largest element.
_NARROW_TOLERANCES = {"float16": 1e-2, "bfloat16": 8e-2}


@dataclass
class Operand:
    """An input that gets no gradient: a constant or, unless `constant`, sometimes a graph input.

    In an opset where the operator has an attribute called `attribute`, it goes there.
    """

    value: Any
    attribute: str | None = None
    constant: bool = False


@dataclass
class Case:
    op: str
    # An array is differentiated, in the drawn type. None is an omitted input.
    inputs: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    # The opset to which `joint` may raise an older model.
    needs: int = 9
    second_order: bool = True
    # onnx.reference is precise enough to judge double, should onnxruntime have no kernel.
    double_on_reference: bool = False


class Draw:
    """Seeded choices for one case."""

    def __init__(self, seed: int, name: str, since: int, until: int) -> None:
        self.rng = np.random.default_rng([seed, *name.encode()])
        self.opset = self.integer(since, until)

    def integer(self, low: int, high: int) -> int:
        """Both ends included."""
        return int(self.rng.integers(low, high, endpoint=True))

    def flag(self) -> int:
        return self.integer(0, 1)

    def choice(self, *options: T) -> T:
        return options[self.integer(0, len(options) - 1)]

    def permutation(self, count: int) -> list[int]:
        return [int(index) for index in self.rng.permutation(count)]

    def shape(self, least: int = 1, most: int = 3) -> list[int]:
        """Of a rank between the two."""
        return [self.integer(1, 4) for _ in range(self.integer(least, most))]

    def broadcasting(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        kept = shape[self.choice(0, self.integer(0, len(shape))) :]
        return [self.choice(size, size, 1) for size in kept]

    def spelled(self, axis: int, rank: int) -> int:
        """The axis, perhaps counted from the end where the opset allows that."""
        return axis - rank * self.flag() if self.opset >= 11 else axis

    def axis(self, rank: int) -> int:
        return self.spelled(self.integer(0, rank - 1), rank)

    def axes(self, rank: int) -> list[int]:
        """At least one, in any order."""
        chosen = self.permutation(rank)[: self.integer(1, rank)]
        return [self.spelled(axis, rank) for axis in chosen]

    def floats(self, shape: Sequence[int], low: float = -2, high: float = 2) -> Any:
        return np.asarray(self.rng.uniform(low, high, shape))

    def apart(self, *shapes: Sequence[int]) -> list[Any]:
        """Arrays whose elements keep clear of each other and of zero, and so of kinks."""
        sizes = [int(np.prod(shape)) for shape in shapes]
        grid = (self.rng.permutation(sum(sizes)) - sum(sizes) // 2 + 0.5) / 8
        parts = np.split(grid, np.cumsum(sizes)[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def indices(self, shape: Sequence[int], size: int) -> Any:
        """Into an axis of that size; some are negative where the opset allows that."""
        return np.asarray(self.rng.integers(-size if self.opset >= 11 else 0, size, shape))


def _typed(value: Any, dtype: Any) -> Any:
    """Doubles stand for the drawn type; every other array keeps its own."""
    array = np.asarray(value)
    return array.astype(dtype) if array.dtype == np.float64 else array


def _declare(name: str, array: Any, dims: Sequence[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)


def _dims(name: str, shape: Sequence[int], style: str, rng: np.random.Generator) -> list[Any]:
    """Shared symbols prove equal sizes equal; separate ones prove nothing."""
    options = [
        {"static": size, "shared": f"n{size}", "separate": f"{name}_{axis}"}
        for axis, size in enumerate(shape)
    ]
    return [dim[rng.choice(list(dim)) if style == "mixed" else style] for dim in options]


def build_model(case: Case, opset: int, dtype: Any, seed: int) -> tuple[onnx.ModelProto, Values]:
    """The node as a model, and its inputs. Those to differentiate are x0, x1 and so on."""
    rng = np.random.default_rng([seed, opset])
    style = rng.choice(["static", "shared", "separate", "mixed", "mixed"])
    schema = onnx.defs.get_schema(case.op, opset)
    attributes = {key: value for key, value in case.attributes.items() if value is not None}
    graph, feeds, names = helper.make_graph([], "case", [], []), {}, []
    for index, given in enumerate(case.inputs):
        is_operand = isinstance(given, Operand)
        name = f"{'k' if is_operand else 'x'}{index}"
        array = _typed(given.value if is_operand else given, dtype)
        if given is None:
            name = ""
        elif is_operand and given.attribute in schema.attributes:
            scalar = schema.attributes[given.attribute].type == schema.AttrType.INT
            attributes[given.attribute], name = array.item() if scalar else array.tolist(), ""
        elif is_operand and (given.constant or rng.random() < 0.65):
            graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            dims = _dims(
                name, array.shape, "static" if is_operand and given.attribute else style, rng
            )
            graph.input.append(_declare(name, array, dims))
            feeds[name] = array
        names.append(name)
    while not names[-1]:
        names.pop()
    outputs = [f"y{index}" for index in range(case.outputs)]
    graph.node.append(helper.make_node(case.op, names, outputs, **attributes))
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return _with_typed_outputs(model, feeds), feeds


def _with_typed_outputs(model: onnx.ModelProto, feeds: Values) -> onnx.ModelProto:
    results = _run_anywhere(model, feeds)
    for output in model.graph.output:
        result = np.asarray(results[output.name])
        output.CopyFrom(_declare(output.name, result, [None] * result.ndim))
    return model


def _onnxruntime_loads(model: onnx.ModelProto) -> bool:
    if model.opset_import[0].version > NEWEST_RUNNABLE_OPSET:
        return False
    try:
        runner(model)
    except ort_errors.NotImplemented:
        return False
    return True


def _run_anywhere(model: onnx.ModelProto, feeds: Values) -> Values:
    bfloat = any(array.dtype.name == "bfloat16" for array in feeds.values())
    usable = not bfloat and _onnxruntime_loads(model)
    return run(model, feeds) if usable else reference_runner(model)(feeds)


def differentiate(
    model: onnx.ModelProto, feeds: Values, wrt: Sequence[str], of: Sequence[str], before: str = ""
) -> tuple[onnx.ModelProto, Values]:
    """The joint graph of outputs `of`, and `feeds` with a random seed for each of those."""
    options = [f'loss="{of[0]}"', *(f'seed="{name}"' for name in of[1:])]
    options += [f'wrt="{name}"' for name in wrt]
    joint = optimize(model, f"{before}joint({', '.join(options)})")
    results, rng = _run_anywhere(model, feeds), np.random.default_rng(len(feeds))
    feeds = dict(feeds)
    for entry in signature(joint)["inputs"]:
        if entry["kind"] == "seed" and entry["name"] not in feeds:
            like = np.asarray(results[entry.get("target") or entry["name"].removesuffix(".grad")])
            feeds[entry["name"]] = np.asarray(rng.uniform(-1, 1, like.shape)).astype(like.dtype)
    return joint, feeds


def float_outputs(model: onnx.ModelProto) -> list[str]:
    kinds = onnx.TensorProto
    floats = (kinds.FLOAT, kinds.DOUBLE, kinds.FLOAT16, kinds.BFLOAT16)
    return [
        value.name for value in model.graph.output if value.type.tensor_type.elem_type in floats
    ]


def gradient_names(joint: onnx.ModelProto) -> list[str]:
    return [e["name"] for e in signature(joint)["outputs"] if e["kind"] in GRADIENT_KINDS]


def _first_order(
    model: onnx.ModelProto, feeds: Values, before: str = ""
) -> tuple[onnx.ModelProto, Values]:
    wrt = [name for name in feeds if name.startswith("x")]
    return differentiate(model, feeds, wrt, float_outputs(model), before)


def _check_differences(
    model: onnx.ModelProto,
    joint: onnx.ModelProto,
    feeds: Values,
    dtype: Any,
    forward: Runner | None,
) -> None:
    """onnxruntime must run the joint graph if it runs the model."""
    step, tolerance = _DIFFERENCES[np.dtype(dtype).name]
    fallback = not _onnxruntime_loads(model)
    results = check_gradients(
        joint, feeds, step=step, tolerance=tolerance, elements=6, fallback=fallback, forward=forward
    )
    expected = _run_anywhere(model, {value.name: feeds[value.name] for value in model.graph.input})
    # The precision of float, to which some of onnxruntime's double kernels round.
    assert_same_outputs({name: results[name] for name in expected}, expected, rtol=1e-4, atol=1e-5)


def _check_wide(case: Case, opset: int, dtype: Any, seed: int) -> None:
    model, inputs = build_model(case, opset, dtype, seed)
    lowered, feeds = _first_order(model, inputs, "decompose,")
    _check_differences(model, lowered, feeds, dtype, None)
    assert op_counts(optimize(lowered, "decompose")) == op_counts(lowered)
    joint, feeds = _first_order(model, inputs)
    assert joint.opset_import[0].version <= max(opset, case.needs), "the opset was raised"
    precise = runner(lowered, fallback=True) if dtype == np.float64 else None
    _check_differences(model, joint, feeds, dtype, precise)
    if case.second_order:
        wrt = [name for name in feeds if not name.startswith("k")]
        second, feeds = differentiate(joint, feeds, wrt, gradient_names(joint))
        _check_differences(joint, second, feeds, dtype, None)


def _check_narrow(case: Case, opset: int, dtype: Any, seed: int) -> None:
    """Against the float gradient at the same, rounded, point."""
    joint, feeds = _first_order(*build_model(case, opset, dtype, seed))
    wide, _ = _first_order(*build_model(case, opset, np.float32, seed))
    widened = {k: v.astype(np.float32) if v.dtype == dtype else v for k, v in feeds.items()}
    on_onnxruntime = dtype == np.float16 and _onnxruntime_loads(wide)
    results = run(joint, feeds) if on_onnxruntime else reference_runner(joint)(feeds)
    expected = _run_anywhere(wide, widened)
    for name in gradient_names(joint):
        assert (results[name].dtype, results[name].shape) == (dtype, expected[name].shape), name
        bound = _NARROW_TOLERANCES[np.dtype(dtype).name] * (
            1 + np.abs(expected[name]).max(initial=0)
        )
        np.testing.assert_allclose(results[name].astype(np.float32), expected[name], 0, bound)


def _allows(case: Case, opset: int, type_name: str) -> bool:
    schema = onnx.defs.get_schema(case.op, opset)
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    formals = [
        schema.inputs[min(index, len(schema.inputs) - 1)].type_str
        for index, given in enumerate(case.inputs)
        if isinstance(given, np.ndarray) and given.dtype == np.float64
    ]
    return all(f"tensor({type_name})" in allowed.get(formal, [formal]) for formal in formals)


def _onnxruntime_runs(case: Case, opset: int, dtype: Any, seed: int) -> bool:
    try:
        return _onnxruntime_loads(build_model(case, opset, dtype, seed)[0])
    except Exception:  # neither runtime computes the forward operator in this type
        return False


def check_case(case: Case, opset: int, seed: int = 0) -> None:
    """In float, and by turns in double, float16 and bfloat16 where the operator allows them."""
    _check_wide(case, opset, np.float32, seed)
    turn = seed % 3
    if turn == 0 and _allows(case, opset, "double"):
        if case.double_on_reference or _onnxruntime_runs(case, opset, np.float64, seed):
            _check_wide(case, opset, np.float64, seed)
    elif turn == 1 and _allows(case, opset, "float16"):
        if _onnxruntime_runs(case, opset, np.float16, seed):
            _check_narrow(case, opset, np.float16, seed)
    elif turn == 2 and _allows(case, opset, "bfloat16"):
        _check_bfloat16(case, opset, seed)


def _check_bfloat16(case: Case, opset: int, seed: int) -> None:
    """onnx.reference judges, in the cases whose float joint graph it gets right."""
    joint, feeds = _first_order(*build_model(case, opset, np.float32, seed))
    try:
        assert_same_outputs(reference_runner(joint)(feeds), _run_anywhere(joint, feeds))
        build_model(case, opset, ml_dtypes.bfloat16, seed)
    except Exception:
        return
    _check_narrow(case, opset, ml_dtypes.bfloat16, seed)


def check_drawn(
    make: Callable[[Draw], Case],
    seed: int,
    since: int = 7,
    until: int = NEWEST_RUNNABLE_OPSET,
    name: str = "",
) -> None:
    """Draws a case in an opset between the two, and checks it. `name` varies the draw."""
    draw = Draw(seed, name or make.__name__, since, until)
    case = make(draw)
    print(f"opset {draw.opset}: {case}")
    check_case(case, draw.opset, seed)
