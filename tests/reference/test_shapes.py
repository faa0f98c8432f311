"""Inferred shapes, against onnx.shape_inference and against what models really compute."""

import copy
import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import (
    ROOT,
    as_model,
    make_inputs,
    node_tests,
    onnxopt,
    optimize,
    run,
    runner,
    shared_files,
)
from support.shapes import assert_describes, declared_types, infer, symbol_values, without_types


def _facts(kind, path=()):
    """What a type says, leaving out the names of sizes."""
    field = kind.WhichOneof("value")
    if field in ("sequence_type", "optional_type"):
        return {(path, field)} | _facts(getattr(kind, field).elem_type, (*path, "element"))
    tensor = kind.tensor_type
    facts = {(path, "dtype", tensor.elem_type)} if tensor.elem_type else set()
    if tensor.HasField("shape"):
        facts.add((path, "rank", len(tensor.shape.dim)))
    sizes = enumerate(tensor.shape.dim)
    return facts | {(path, axis, dim.dim_value) for axis, dim in sizes if dim.HasField("dim_value")}


def _unnamed(kind):
    kind = copy.deepcopy(kind)
    inner = kind
    while (field := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, field).elem_type
    for dim in inner.tensor_type.shape.dim:
        dim.ClearField("dim_param")
    return kind


def _as_given(test):
    return without_types(test.model)


def _with_symbolic_sizes(test):
    model = without_types(test.model)
    for index, value in enumerate(model.graph.input):
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"d{index}_{axis}"
    return model


def _with_constants(model, test, wanted):
    for value in list(model.graph.input):
        data = test.inputs.get(value.name)
        if value.type.HasField("tensor_type") and wanted(np.asarray(data)):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(data), value.name))
            model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)
    return model


def _with_constant_inputs(test):
    return _with_constants(_as_given(test), test, lambda data: True)


def _with_constant_operands(test):
    """Symbolic data, but constant axes, shapes, scales and the like."""
    return _with_constants(
        _with_symbolic_sizes(test), test, lambda data: data.ndim <= 1 and data.size <= 8
    )


@pytest.mark.parametrize(
    "variant", [_as_given, _with_symbolic_sizes, _with_constant_inputs, _with_constant_operands]
)
@pytest.mark.parametrize("test", node_tests(), ids=str)
def test_node_tests_are_described_truly_and_as_fully_as_onnx_does(test, variant):
    model = variant(test)
    for output in model.graph.output:
        output.ClearField("type")
    ours = declared_types(optimize(model, "infer-shapes", check=False))
    symbols = symbol_values(model, test.inputs)
    for name, value in test.outputs.items():
        assert_describes(ours[name], value, symbols, name)
    if "dilations_same" in test.name and not test.passes_on_onnxruntime:
        return  # the runtime gives such a pool another size, so inference claims none
    for name, kind in declared_types(onnx.shape_inference.infer_shapes(model)).items():
        if name in test.outputs:
            try:
                assert_describes(_unnamed(kind), test.outputs[name], {}, name)
            except AssertionError:
                continue  # onnx is wrong here: it gives Attention sizes of 0 for unknown ones
        missing = _facts(kind) - _facts(ours.get(name, onnx.TypeProto()))
        assert not missing, name


def _passes_the_checker(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


@pytest.mark.parametrize("test", node_tests(), ids=str)
def test_node_tests_stay_valid(test):
    inferred = optimize(test.model, "infer-shapes", check=_passes_the_checker(test.model))
    if test.passes_on_onnxruntime:
        test.check(inferred)


def _check_intermediates(model, inferred, all_feeds):
    types = declared_types(inferred)
    probe = without_types(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del probe.graph.output[:]
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    run_probe = runner(probe)
    for feeds in all_feeds:
        symbols = symbol_values(model, feeds)
        for name, value in run_probe(feeds).items():
            assert_describes(types[name], value, symbols, name)


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_every_zoo_value_has_a_true_formula(path):
    model = as_model(path)
    inferred = infer(model)
    for name, kind in declared_types(inferred).items():
        if kind.HasField("sequence_type"):
            continue  # its items may differ; what is taken out of it is checked
        assert kind.tensor_type.HasField("shape"), name
        assert all(dim.WhichOneof("value") for dim in kind.tensor_type.shape.dim), name
    sizes = [{"batch": 1, "sequence": 5}, {"batch": 3, "sequence": 11}]
    _check_intermediates(model, inferred, [make_inputs(model, size) for size in sizes])
    run(optimize(path, "infer-shapes"), make_inputs(model))


def _graph(body, inputs="float[n] x", opset=21):
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> g ({inputs}) => (y) {{ {body} }}'
    return as_model(text)


def _ints(name, *values):
    return f"{name} = Constant <value_ints = [{', '.join(map(str, values))}]> ()\n"


def _check_at_sizes(model, sizes):
    _check_intermediates(model, infer(model), [make_inputs(model, size) for size in sizes])


@pytest.mark.parametrize("step", [1, 2, 3, -1, -2])
def test_slices_at_every_length(step):
    bounds = [-(2**63), -(2**63) + 1, -4, -1, 0, 1, 3, 2**31 - 1, 2**63 - 1]
    body = _ints("axis", 0) + _ints("step", step) + _ints("two", 2)
    body += "".join(_ints(f"b{index}", bound) for index, bound in enumerate(bounds))
    body += "size = Shape (x) half = Div (size, two) back = Neg (half) near = Sub (size, two)\n"
    names = [*(f"b{index}" for index in range(len(bounds))), "size", "half", "back", "near"]
    body += "".join(f"{a}_{b} = Slice (x, {a}, {b}, axis, step)\n" for a in names for b in names)
    _check_at_sizes(_graph(body + "y = Identity (x)"), range(8))


@pytest.mark.parametrize("opset", [12, 19, 22])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "Conv", "ConvTranspose"])
def test_windows_at_every_length(op, opset):
    rng, body = np.random.default_rng(0), ""
    for index in range(120):
        kernel, stride = rng.integers(1, 5, 2)
        mode = rng.choice(["NOTSET"] * 3 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
        if "Pool" in op and "SAME" in mode:  # onnxruntime refuses the negative padding of others
            stride = min(stride, kernel)
        attributes = f'kernel_shape = [{kernel}], strides = [{stride}], auto_pad = "{mode}"'
        if mode == "NOTSET":
            attributes += f", pads = {rng.integers(0, kernel, 2).tolist()}"
        if op == "MaxPool" or ("SAME" not in mode and (op != "AveragePool" or opset >= 19)):
            attributes += f", dilations = [{rng.integers(1, 3)}]"
        if "Pool" in op:
            body += f"v{index} = {op} <{attributes}, ceil_mode = {rng.integers(2)}> (x)\n"
            continue
        if op == "ConvTranspose":
            attributes += f", output_padding = [{rng.integers(stride)}]"
        body += _ints(f"s{index}", 1, 1, kernel) + f"w{index} = ConstantOfShape (s{index})\n"
        body += f"v{index} = {op} <{attributes}> (x, w{index})\n"
    body += "y = Identity (x)"
    _check_at_sizes(_graph(body, "float[1,1,n] x", opset), range(7, 20))
    for size in (7, 8, 9):
        fixed = _graph(body, f"float[1,1,{size}] x", opset)
        _check_at_sizes(fixed, [size])
        onnx.checker.check_model(infer(fixed), full_check=True)


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_on_sizes(seed):
    """Each result is the length of a Range, up or down, which puts its formula in a shape."""
    rng = np.random.default_rng(seed)
    constants = {"zero": 0, "one": 1, "minus": -1, "two": 2, "three": 3, "five": -5}
    body = "".join(f"{name} = Constant <value_int = {v}> ()\n" for name, v in constants.items())
    body += "n = Size (x) m = Size (z)\n"
    for index in range(150):
        names = ["n", "m", "n", "m", *constants]
        for depth in range(3):
            (a, b), name = rng.choice(names, 2), f"v{index}_{depth}"
            a = names[-1] if depth else a
            op = rng.choice(["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Less", "Equal"])
            if op in ("Less", "Equal"):
                body += f"{name}c = {op} ({a}, {b}) {name} = Where ({name}c, n, three)\n"
            elif op in ("Div", "Mod"):
                sign = f"<fmod = {rng.integers(2)}>" if op == "Mod" else ""
                body += f"{name} = {op} {sign} ({a}, {rng.choice(['two', 'three', 'five', 'm'])})\n"
            else:
                body += f"{name} = {op} ({a}, {b})\n"
            names.append(name)
        body += f"up{index} = Range (zero, {name}, one) down{index} = Range (one, {name}, five)\n"
    sizes = [{"a": a, "b": b} for a in range(6) for b in range(1, 5)]
    _check_at_sizes(_graph(body + "y = Identity (x)", "float[a] x, float[b] z"), sizes)


def test_doubling_calls_take_bounded_work():
    header = '<domain: "f", opset_import: ["" : 21, "f" : 1]>'
    text = '<ir_version: 10, opset_import: ["" : 21, "f" : 1]> g (float[n] x) => (y, z) {'
    text += "y = f.F38 (x) z = f.F0 (x) }\n"
    for i in range(40):
        text += f"{header} F{i} (a) => (c) {{ b = f.F{i + 1} (a) c = f.F{i + 1} (b) }}\n"
    text += f"{header} F40 (a) => (c) {{ c = Concat <axis = 0> (a, a) }}"
    inferred = optimize(text, "infer-shapes", check=False)
    assert inferred.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "16*n"


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/golden/infer-shapes").glob("*.onnxtxt")), ids=lambda p: p.stem
)
def test_golden_shapes_are_true(path):
    _check_at_sizes(as_model(path), [1, 2, 5])


def _garbled(test, rng):
    """The test with wrong ranks, sizes, attributes and integer operands."""
    model = _with_constant_operands(test)
    numbers = [-(2**63), -70, -3, -1, 0, 0, 1, 1, 2, 2, 3, 5, 64, 2**31, 2**62, 2**63 - 1]

    def pick():
        return numbers[rng.integers(len(numbers))]

    for value in model.graph.input:
        if value.type.HasField("tensor_type") and rng.random() < 0.5:
            dims = [pick() if rng.random() < 0.7 else "n" for _ in range(rng.choice([0, 1, 2, 5]))]
            dims = None if rng.random() < 0.2 else dims + [1] * rng.choice([0, 0, 0, 62, 70])
            value.type.CopyFrom(
                helper.make_tensor_type_proto(value.type.tensor_type.elem_type, dims)
            )
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT64 and rng.random() < 0.5:
            data = np.array([pick() for _ in range(rng.integers(5))], np.int64)
            tensor.CopyFrom(numpy_helper.from_array(data, tensor.name))
    for attribute in (a for node in model.graph.node for a in node.attribute):
        if attribute.type == attribute.INT and rng.random() < 0.4:
            attribute.i = pick()
        elif attribute.type == attribute.INTS and rng.random() < 0.4:
            attribute.ints[:] = [pick() for _ in range(rng.integers(5))]
    return model


@pytest.mark.parametrize("test", node_tests(), ids=str)
def test_inference_survives_nonsense(test, tmp_path):
    for seed in range(int(os.environ.get("ONNXOPT_SHAPE_SEEDS", "1"))):
        model = _garbled(test, np.random.default_rng([seed, *test.name.encode()]))
        onnx.save(model, tmp_path / "in.onnx")
        onnxopt("-q", "-p", "infer-shapes", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")


_TREE = """nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0], nodes_modes = ["LEAF"],
    nodes_values = [0.0], nodes_truenodeids = [0], nodes_falsenodeids = [0]"""
_CLASSICAL = f"""
    one, two = ai.onnx.ml.LinearClassifier
        <coefficients = [1.0, 2.0], intercepts = [0.0], classlabels_ints = [0, 1]> (x)
    maps = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (two)
    word, scores = ai.onnx.ml.TreeEnsembleClassifier <{_TREE}, class_treeids = [0],
        class_nodeids = [0], class_ids = [2], class_weights = [1.0],
        classlabels_strings = ["a", "b", "c"]> (x)
    leaf = ai.onnx.ml.TreeEnsembleRegressor <{_TREE}, target_treeids = [0], target_nodeids = [0],
        target_ids = [0], target_weights = [1.0], n_targets = 2> (x)
    line = ai.onnx.ml.LinearRegressor <coefficients = [1.0, 2.0], intercepts = [0.0]> (x)
    margin = ai.onnx.ml.SVMRegressor
        <coefficients = [1.0, 2.0], rho = [0.0], kernel_params = [1.0, 0.0, 1.0]> (x)
    side, margins = ai.onnx.ml.SVMClassifier <kernel_params = [1.0, 0.0, 1.0],
        coefficients = [1.0, 2.0, 3.0, 4.0], rho = [0.0], classlabels_ints = [0, 1]> (x)
    number = ai.onnx.ml.CategoryMapper <cats_strings = ["a"], cats_int64s = [1]> (word)
    hot = ai.onnx.ml.OneHotEncoder <cats_int64s = [0, 1, 2]> (one)
    wide = ai.onnx.ml.FeatureVectorizer <inputdimensions = [2, 2]> (x, x)
    unit = ai.onnx.ml.Normalizer (x)
    full = ai.onnx.ml.Imputer <imputed_value_floats = [1.0]> (x)
    y = ai.onnx.ml.Scaler <scale = [2.0], offset = [1.0]> (x)
"""


@pytest.mark.parametrize("inputs", ["float[n,2] x", "float[2] x"])
def test_classical_operators(inputs):
    model = _graph(_CLASSICAL, inputs)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    _check_at_sizes(model, [1, 4])


_OLD_FORMS = {
    8: """up = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (x)
        last, all = Scan <num_scan_inputs = 1, body = step (float[?,?] s, float[?,?] item)
            => (float[?,?] t, float[?,?] u) { t = Add (s, item) u = Neg (t) }> ("", start, x)""",
    9: """part = Slice <starts = [1], ends = [3], axes = [-1]> (x)
        padded = Pad <pads = [0, 0, 1, 2, 0, 0, 3, 4]> (x)
        top, at = TopK <k = 2, axis = 1> (x)
        kept, mask = Dropout (x)""",
    10: "scales = Constant <value = float[4] {1, 1, 0.5, 2}> () small = Resize (x, scales)",
    12: """left, right = Split <axis = 1, split = [1, 2]> (x)
        thin = Squeeze <axes = [1]> (left)
        sums = ReduceSum <axes = [-1, 0], keepdims = 0> (x)
        more = Unsqueeze <axes = [0, -1]> (x)""",
}


@pytest.mark.parametrize("opset", _OLD_FORMS)
def test_old_forms(opset):
    inputs = "float[n,3,h,w] x, float[n,h,w] start"
    model = _graph(_OLD_FORMS[opset] + " y = Identity (x)", inputs, opset)
    for name, kind in declared_types(infer(model)).items():
        assert kind.tensor_type.HasField("shape"), name
        assert all(dim.WhichOneof("value") for dim in kind.tensor_type.shape.dim), name
    _check_at_sizes(model, [{"n": 1, "h": 2, "w": 5}, {"n": 2, "h": 5, "w": 2}])
