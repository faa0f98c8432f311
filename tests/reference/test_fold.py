"""`fold` and `lift-constants` against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.compare import assert_same_outputs, assert_same_results
from support.models import as_model, op_counts
from support.node_tests import node_tests
from support.program import onnxopt, optimize, shared_files
from support.runtime import run

PIPELINE = "repeat(eliminate-casts,lift-constants,fold)"
FLOAT = onnx.TensorProto.FLOAT


def model_of(nodes, constants, outputs, inputs=(), opset=21):
    """Outputs and inputs are names of float tensors, paired with their shapes."""
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info(name, FLOAT, shape) for name, shape in inputs],
        [helper.make_tensor_value_info(name, FLOAT, shape) for name, shape in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def stored_bytes(model):
    return sum(numpy_helper.to_array(tensor).nbytes for tensor in model.graph.initializer)


def weight(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def folded(model, pipeline=PIPELINE):
    """The result, which a second run must leave as it is."""
    result = optimize(model, pipeline)
    assert optimize(result, pipeline).SerializeToString() == result.SerializeToString()
    return result


def with_constant_inputs(case):
    """Sequences are built from their items; optionals and empty sequences stay inputs."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    graph, feeds = model.graph, {}
    for declared in list(graph.input):
        name, value = declared.name, case.inputs.get(declared.name)
        if declared.type.HasField("tensor_type"):
            if name in case.inputs:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        elif declared.type.HasField("sequence_type") and value:
            names = [f"{name}.{index}" for index in range(len(value))]
            graph.initializer.extend(map(numpy_helper.from_array, value, names))
            graph.node.insert(0, helper.make_node("SequenceConstruct", names, [name]))
        else:
            feeds[name] = value
            continue
        graph.input.remove(declared)
    return model, feeds


def growth(case):
    before, after = (sum(v.nbytes for v in side.values()) for side in (case.inputs, case.outputs))
    return after - before


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


# The node tests of these operators must leave no node, so that declining cannot pass for folding.
MUST_FOLD = """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh BitShift BitwiseAnd
    BitwiseNot BitwiseOr BitwiseXor Ceil Clip Concat ConstantOfShape Cos Cosh CumSum DepthToSpace
    Div Equal Erf Exp Expand EyeLike Flatten Floor Gather GatherElements GatherND Gemm Greater
    GreaterOrEqual IsInf IsNaN LeakyRelu Less LessOrEqual Log MatMul Max Mean Min Mod Mul Neg Not
    OneHot Or Pad Pow PRelu Range Reciprocal ReduceMean ReduceProd ReduceSum Relu Reshape Round
    Scatter ScatterElements ScatterND Shape Sigmoid Sign Sin Sinh Size Slice Softplus Softsign
    SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Trilu Unsqueeze Where Xor"""


@pytest.mark.parametrize("case", node_tests(), ids=str)
def test_node_test_with_constant_inputs(case):
    model, feeds = with_constant_inputs(case)
    result = optimize(model, "simplify", check=is_valid(model))
    case.check_rewrite(model, result, feeds)
    operators = [node.op_type for node in case.model.graph.node]
    if len(operators) == 1 and operators[0] in MUST_FOLD.split() and growth(case) <= 40 << 10:
        assert not result.graph.node


VARIED_TYPES = "f2 f4 f8 i1 u1 i2 i4 u4 i8 u8"


def varied(case, rng):
    """The test with constant inputs, some of another type, size or sign."""
    model, _ = with_constant_inputs(case)
    dtype = rng.choice(VARIED_TYPES.split())
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32:
            values = np.rint(np.nan_to_num(values * 3).clip(-99, 99)).astype(np.int64).astype(dtype)
        elif values.dtype == np.int64 and rng.random() < 0.5:
            values = values // 2 + rng.integers(-2, 3, values.shape)
        if values.ndim and rng.random() < 0.1:
            values = values[..., 1:]
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))
    for output in model.graph.output:
        output.ClearField("type")
    return model


def evaluated_cases():
    prefixes = (*MUST_FOLD.lower().split(), "reduce")
    plain = [case for case in node_tests() if "expanded" not in case.name]
    return [case for case in plain if case.name[4:].replace("_", "").startswith(prefixes)]


@pytest.mark.parametrize("case", evaluated_cases(), ids=str)
def test_varied_node_test(case):
    """Many variants are invalid. Those must not crash us, and the others must agree."""
    rng = np.random.default_rng(list(case.name.encode()))
    for _ in range(3):
        model = varied(case, rng)
        result = optimize(model, "fold", check=False)
        if result.graph.node:
            continue
        try:
            expected = run(model, {})
        except Exception:
            continue
        actual = {tensor.name: numpy_helper.to_array(tensor) for tensor in result.graph.initializer}
        assert_same_outputs({name: actual[name] for name in expected}, expected)


def random_movement(rng, shape):
    """A node that reads `w`, with its other constant operands."""
    rank, axis = len(shape), int(rng.integers(len(shape)))
    size = shape[axis]
    steps = rng.choice([-3, -1, 1, 2], rank)
    ends = np.where(steps > 0, rng.integers(-2, 99, rank), -99)
    choices = [
        ("Transpose", {"perm": rng.permutation(rank).tolist()}, []),
        ("Slice", {}, [np.where(steps > 0, 0, -1), ends, np.arange(rank) - rank, steps]),
        ("Gather", {"axis": axis}, [rng.integers(-size, size, size)]),
        ("Mul", {}, [weight(*np.where(rng.random(rank) < 0.5, shape, 1).tolist())]),
        ("ReduceSum", {"keepdims": 1}, [np.array([axis])]),
        ("ReduceMax", {"keepdims": 1}, [np.array([axis])]),
        ("CumSum", {"reverse": 1, "exclusive": 1}, [np.array(axis)]),
    ]
    return choices[rng.integers(len(choices))]


@pytest.mark.parametrize("seed", range(80))
def test_recipes_of_large_tensors(seed):
    rng = np.random.default_rng(seed)
    shape = [
        *rng.choice([1, 2, 3, 5], rng.integers(0, 3)).tolist(),
        37,
        int(rng.choice([1, 70, 600])),
    ]
    op_type, attributes, operands = random_movement(rng, shape)
    constants = {"w": weight(*shape), **{f"c{i}": value for i, value in enumerate(operands)}}
    nodes = [
        helper.make_node(op_type, list(constants), ["t"], **attributes),
        helper.make_node("Transpose", ["t"], ["y"]),
    ]
    model = model_of(nodes, constants, [("y", [None] * len(shape))])
    result = folded(model)
    assert not result.graph.node
    assert_same_outputs(run(result, {}), run(model, {}), atol=1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "float64", "int4", "str"])
def test_transposes_of_every_width(dtype):
    numbers = np.arange(3 * 35 * 41).reshape(3, 35, 41) % 7
    kind = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4) if dtype == "int4" else dtype
    values = numbers.astype(kind).astype(object) if dtype == "str" else numbers.astype(kind)
    model = model_of(
        [helper.make_node("Transpose", ["w"], ["y"], perm=[2, 0, 1])],
        {"w": values},
        [("y", [41, 3, 35])],
    )
    model.graph.output[0].type.tensor_type.elem_type = model.graph.initializer[0].data_type
    (result,) = optimize(model, "fold").graph.initializer
    assert numpy_helper.to_array(result).tolist() == values.transpose(2, 0, 1).tolist()


def many_biases(count, size):
    nodes, previous = [], "x"
    for index in range(count):
        value = numpy_helper.from_array(np.array([index], np.float32))
        nodes.append(helper.make_node("ConstantOfShape", ["size"], [f"b{index}"], value=value))
        nodes.append(helper.make_node("Add", [previous, f"b{index}"], [f"y{index}"]))
        previous = f"y{index}"
    return model_of(nodes, {"size": [size]}, [(previous, [size])], [("x", [size])])


@pytest.mark.parametrize(("count", "size"), [(5, 96), (2000, 60), (300, 1000), (3, 1 << 20)])
def test_growth_is_bounded_in_all(count, size):
    model = many_biases(count, size)
    result = folded(model)
    assert result.ByteSize() <= model.ByteSize() + (64 << 10)
    assert op_counts(result)["ConstantOfShape"] == (0 if count == 5 else count)


def test_doubling_stops():
    nodes = [helper.make_node("Concat", [f"t{i}"] * 2, [f"t{i + 1}"], axis=0) for i in range(36)]
    model = model_of(nodes, {"t0": weight(2)}, [("t36", [None])])
    assert stored_bytes(folded(model)) < 1 << 10


def test_slices_of_one_weight_fold_together():
    constants = {"w": weight(300, 100), **{f"at{i}": [100 * i] for i in range(4)}}
    nodes = [helper.make_node("Slice", ["w", f"at{i}", f"at{i + 1}"], [f"w{i}"]) for i in range(3)]
    nodes += [helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(3)]
    model = model_of(nodes, constants, [("h3", ["N", 100])], [("h0", ["N", 100])])
    result = folded(model)
    assert op_counts(result) == {"MatMul": 3}
    assert stored_bytes(result) == constants["w"].nbytes
    assert_same_results(model, result)


@pytest.mark.parametrize("size", [4, 16, 200])
@pytest.mark.parametrize("second", ["w", "negated"])
def test_tied_weight_is_stored_once(size, second):
    nodes = [
        helper.make_node("Transpose", ["w"], ["turned"]),
        *([helper.make_node("Neg", ["w"], ["negated"])] if second != "w" else []),
        helper.make_node("MatMul", ["x", "turned"], ["h"]),
        helper.make_node("MatMul", ["h", second], ["y"]),
    ]
    model = model_of(nodes, {"w": weight(size, size)}, [("y", [1, size])], [("x", [1, size])])
    assert stored_bytes(folded(model)) == stored_bytes(model)


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_narrow_weight_stays_narrow(size, dtype):
    nodes = [
        helper.make_node("Cast", ["w"], ["wide"], to=FLOAT),
        helper.make_node("Mul", ["wide", "step"], ["scaled"]),
        helper.make_node("MatMul", ["x", "scaled"], ["y"]),
    ]
    constants = {"w": (weight(size, size) * 20).astype(dtype), "step": np.float32(0.1)}
    model = model_of(nodes, constants, [("y", [1, size])], [("x", [1, size])])
    assert stored_bytes(folded(model)) == stored_bytes(model)


def scaled_weight_on_disk(folder):
    nodes = [
        helper.make_node("Mul", ["w", "gain"], ["scaled"]),
        helper.make_node("Transpose", ["scaled"], ["turned"]),
        helper.make_node("MatMul", ["x", "turned"], ["y"]),
    ]
    constants = {"w": weight(90, 70), "gain": weight(90, 1)}
    model = model_of(nodes, constants, [("y", [1, 90])], [("x", [1, 70])])
    onnx.save(model, folder / "in.onnx", save_as_external_data=True, location="weights")
    return folder / "in.onnx", (constants["w"] * constants["gain"]).T


def test_external_weight_stays_external_and_keeps_its_name(tmp_path):
    source, expected = scaled_weight_on_disk(tmp_path)
    onnxopt("-p", "fold", source, "-o", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").stat().st_size == expected.nbytes
    (tensor,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    assert tensor.name == "w"
    np.testing.assert_array_equal(numpy_helper.to_array(tensor), expected)


def test_weights_are_not_read_for_printing(tmp_path):
    source, _ = scaled_weight_on_disk(tmp_path)
    (tmp_path / "weights").unlink()
    text = onnxopt("-p", "fold", source).stdout
    assert "MatMul" in text
    assert "Transpose" not in text


def test_long_chain_over_one_weight():
    nodes = [helper.make_node("Add", [f"t{i}", f"t{i}"], [f"t{i + 1}"]) for i in range(100)]
    nodes += [helper.make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(100, 5000)]
    model = model_of(nodes, {"t0": weight(30, 30)}, [("t5000", [30, 30])])
    (tensor,) = folded(model).graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(tensor), weight(30, 30) * 2.0**100)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_constant_is_lifted(indices):
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.array([3, 4], np.float32)),
        numpy_helper.from_array(np.array(indices)),
        [2, 3],
    )
    nodes = [
        helper.make_node("Constant", [], ["c"], sparse_value=sparse),
        helper.make_node("Add", ["x", "c"], ["y"]),
    ]
    model = model_of(nodes, {}, [("y", [2, 3])], [("x", [2, 3])])
    (tensor,) = folded(model, "lift-constants").graph.initializer
    assert numpy_helper.to_array(tensor).tolist() == [[0, 3, 0], [0, 0, 4]]


@pytest.mark.parametrize(
    "path", shared_files("traps/rewrite/*.onnxtxt"), ids=lambda path: path.stem
)
def test_traps(path):
    result = folded(path)
    assert_same_results(path, result, sizes=[6])
    if path.stem.startswith("fold-"):
        assert stored_bytes(result) <= stored_bytes(as_model(path))


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_zoo(path):
    feeds = dict(np.load(path.with_suffix(".inputs.npz")))
    result = folded(path)
    assert_same_outputs(run(result, feeds), run(path, feeds))
    assert result.ByteSize() <= path.stat().st_size * 1.01 + (64 << 10)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
@pytest.mark.parametrize("shape", [(1000, 700), (3, 70000), (70000, 3)])
def test_matrix_is_transposed_from_its_file(shape, dtype):
    values = weight(*shape).astype(dtype)
    model = model_of(
        [helper.make_node("Transpose", ["w"], ["y"])], {"w": values}, [("y", [None] * 2)]
    )
    model.graph.output[0].type.tensor_type.elem_type = model.graph.initializer[0].data_type
    (result,) = optimize(model, "fold").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(result), values.T)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", [(-1, 2), (2, -1), (-2, -1), (-1, 0), (1, -2)])
def test_a_pad_crops_before_it_pads(mode, pads):
    model = f"""<ir_version: 10, opset_import: ["" : 21]> g () => (float[?] y)
        <float[5] x = {{1, 2, 3, 4, 5}}, int64[2] p = {{{pads[0]}, {pads[1]}}}>
        {{ y = Pad <mode = "{mode}"> (x, p) }}"""
    result = optimize(model, "fold")
    assert not result.graph.node
    assert_same_outputs(run(result, {}), run(model, {}))


@pytest.mark.parametrize("exclusive", [0, 1])
def test_a_running_sum_keeps_the_sign_of_its_first_zero(exclusive):
    model = f"""<ir_version: 10, opset_import: ["" : 21]> g () => (float[3] y)
        <float[3] x = {{-0.0, -0.0, 1}}, int64 axis = {{0}}>
        {{ y = CumSum <exclusive = {exclusive}> (x, axis) }}"""
    assert run(optimize(model, "fold"), {})["y"].tobytes() == run(model, {})["y"].tobytes()
