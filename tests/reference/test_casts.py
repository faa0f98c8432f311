"""Casts of constants, and `eliminate-casts`, between all pairs of types."""

import itertools
import warnings

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.models import op_counts
from support.program import optimize
from support.runtime import reference_runner, run

NAMES = ["BOOL", *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))]
NAMES += ["FLOAT16", "FLOAT", "DOUBLE", "BFLOAT16", "FLOAT4E2M1", "INT4", "UINT4", "INT2", "UINT2"]
NAMES += [
    "FLOAT8E4M3FN",
    "FLOAT8E4M3FNUZ",
    "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ",
    "FLOAT6E2M3",
    "FLOAT6E3M2",
]
NUMPY_NAMES = NAMES[:12]
REALS = [
    0,
    -0.0,
    1,
    -1,
    0.3,
    -0.75,
    1.5,
    2.5,
    7,
    100,
    250,
    464,
    465,
    -300,
    2049,
    65519,
    65520,
    1e-7,
]
REALS += [1e-40, 3e9, 1e19, 1e300, 1 + 2**-11 + 2**-40, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, 7, -8, 100, 255, -129, 2049, 70000, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1]


def code(name):
    return TensorProto.DataType.Value(name)


def samples(name):
    dtype = helper.tensor_dtype_to_np_dtype(code(name))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.array(REALS if is_float(name) else INTEGERS).astype(dtype)


def is_float(name):
    return "FLOAT" in name or name == "DOUBLE"


def model_of(nodes, inputs, outputs, initializers=()):
    """Inputs and outputs are names, paired with type names and shapes."""
    inputs, outputs = (
        [helper.make_tensor_value_info(name, code(kind), shape) for name, kind, shape in values]
        for values in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "g", inputs, outputs, initializers)
    return helper.make_model(graph, ir_version=14, opset_imports=[helper.make_opsetid("", 28)])


def cast(source, result, to, **attributes):
    return helper.make_node("Cast", [source], [result], to=code(to), **attributes)


def assert_identical(actual, expected, what):
    assert actual.dtype == expected.dtype, what
    if "float" in expected.dtype.name:
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all(), what
    np.testing.assert_array_equal(actual, expected, err_msg=what)


def run_reference(model, feeds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return reference_runner(model)(feeds)


@pytest.mark.parametrize("saturate", [1, 0])
@pytest.mark.parametrize("source", NAMES)
def test_cast_of_a_constant(source, saturate):
    """One Cast for each element, so that an undefined one does not hide the others."""
    values = samples(source)
    targets = [name for name in NAMES if name != source and (saturate or "FLOAT8" in name)]
    cases = {f"{to}.{i}": (to, i) for to in targets for i in range(len(values))}
    model = model_of(
        [cast(f"c{i}", name, to, saturate=saturate) for name, (to, i) in cases.items()],
        [],
        [(name, to, [1]) for name, (to, _) in cases.items()],
        [numpy_helper.from_array(values[i : i + 1], f"c{i}") for i in range(len(values))],
    )
    results = {t.name: numpy_helper.to_array(t) for t in optimize(model, "fold").graph.initializer}
    judges = [run_reference(model, {})]
    if source in NUMPY_NAMES:
        plain = [name for name, (to, _) in cases.items() if to in NUMPY_NAMES]
        for field, name_of in (("node", lambda n: n.output[0]), ("output", lambda v: v.name)):
            kept = [item for item in getattr(model.graph, field) if name_of(item) in plain]
            model.graph.ClearField(field)
            getattr(model.graph, field).extend(kept)
        judges += [run(model, {})] if plain else []
    for name, (_, index) in cases.items():
        assert name in results or values[index].astype(np.float64) not in (0, 1), name
        for expected in judges:
            if name in results and name in expected:
                assert_identical(results[name], expected[name], f"{values[index]} to {name}")


def is_defined(values, to):
    """Where a Cast of these values has a defined result."""
    if "float" not in values.dtype.name or is_float(to) or to == "BOOL":
        return np.ones(values.shape, bool)
    bits = int(to.removeprefix("U").removeprefix("INT"))
    low, end = (0, 2.0**bits) if to[0] == "U" else (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1))
    wide = values.astype(np.float64)
    return (wide >= low) & (wide < end)


@pytest.mark.parametrize("source", NAMES)
def test_chains_of_two_casts(source):
    pairs = list(itertools.product(NAMES, NAMES))
    nodes = [cast("x", f"via.{via}", via) for via in NAMES]
    nodes += [cast(f"via.{via}", f"{via}.{to}", to) for via, to in pairs]
    model = model_of(nodes, [("x", source, ["N"])], [(f"{v}.{to}", to, ["N"]) for v, to in pairs])
    result = optimize(model, "eliminate-casts")
    assert op_counts(result)["Cast"] < len(nodes)
    values = samples(source)
    before, after = (run_reference(each, {"x": values}) for each in (model, result))
    for name, expected in before.items():
        via, to = name.split(".")
        defined = is_defined(values, via) & is_defined(values, to)
        assert_identical(after[name][defined], expected[defined], f"{source}.{name}")


MOVES = {
    "Concat": (["wide", "wide"], {"axis": 0}),
    "Expand": (["wide", "one"], {}),
    "Flatten": (["wide"], {"axis": 0}),
    "Gather": (["wide", "one"], {}),
    "GatherElements": (["wide", "one"], {}),
    "GatherND": (["wide", "pair"], {}),
    "Identity": (["wide"], {}),
    "Reshape": (["wide", "all"], {}),
    "Slice": (["wide", "one", "all"], {}),
    "Squeeze": (["wide"], {}),
    "Tile": (["wide", "one"], {}),
    "Transpose": (["wide"], {}),
    "Unsqueeze": (["wide", "one"], {}),
    "Where": (["yes", "wide", "wide"], {}),
}


@pytest.mark.parametrize("op_type", MOVES)
@pytest.mark.parametrize("dtype", [*NUMPY_NAMES, "BFLOAT16", "FLOAT8E4M3FN"])
def test_casts_around_movement_stay_runnable(op_type, dtype):
    operands = {"one": [1], "all": [-1], "pair": [[1]], "yes": [True]}
    inputs, attributes = MOVES[op_type]
    nodes = [
        cast("x", "narrow", dtype),
        cast("narrow", "wide", "DOUBLE" if is_float(dtype) else "INT64"),
        helper.make_node(op_type, inputs, ["moved"], **attributes),
        cast("moved", "back", dtype),
        cast("back", "y", "FLOAT"),
    ]
    model = model_of(
        nodes,
        [("x", "FLOAT", [4])],
        [("y", "FLOAT", [None] * (2 if op_type in ("Flatten", "Unsqueeze") else 1))],
        [
            numpy_helper.from_array(np.array(v), name)
            for name, v in operands.items()
            if name in inputs
        ],
    )
    result = optimize(model, "eliminate-casts")
    feeds = {"x": np.array([0, 1, 2.5, 100], np.float32)}
    assert_identical(run(result, feeds)["y"], run(model, feeds)["y"], op_type)


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div", "Sqrt"])
@pytest.mark.parametrize(("narrow", "wide"), [("FLOAT16", "DOUBLE"), ("FLOAT", "DOUBLE")])
def test_narrow_arithmetic_gives_the_same_bits(op_type, narrow, wide):
    names = ["a"] if op_type == "Sqrt" else ["a", "b"]
    nodes = [cast(name, f"{name}.wide", wide) for name in names]
    nodes += [
        helper.make_node(op_type, [f"{n}.wide" for n in names], ["t"]),
        cast("t", "y", narrow),
    ]
    model = model_of(nodes, [(name, narrow, ["N"]) for name in names], [("y", narrow, ["N"])])
    result = optimize(model, "eliminate-casts")
    assert op_counts(result) == {op_type: 1}
    dtype, rng = samples(narrow).dtype, np.random.default_rng(0)
    feeds = {name: np.frombuffer(rng.bytes(1 << 18), dtype) for name in names}
    with np.errstate(invalid="ignore"):
        assert_identical(run(result, feeds)["y"], run(model, feeds)["y"], op_type)
