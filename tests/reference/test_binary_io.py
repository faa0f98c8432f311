"""Binary models load and save with nothing lost, and bad files are refused with their cause."""

import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import PROGRAM, node_tests, onnxopt, optimize, shared_files

FLOAT = TensorProto.FLOAT
KINDS = ["node", "simple"]
DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def parse(graph: str, header: str = 'ir_version: 10, opset_import: ["" : 21]') -> onnx.ModelProto:
    return onnx.parser.parse_model(f"<{header}> {graph}")


def relu() -> onnx.ModelProto:
    return parse("g (float[2] x) => (float[2] y) { y = Relu (x) }")


def rewritten(data: bytes, pipeline: str = "none") -> bytes:
    command = [PROGRAM, "-q", "-p", pipeline, "-", "-o", "/dev/stdout"]
    result = subprocess.run(command, input=data, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_nothing_lost(model: onnx.ModelProto) -> None:
    again = onnx.ModelProto.FromString(rewritten(model.SerializeToString()))
    assert again.SerializeToString() == model.SerializeToString()


def error_for(data: bytes, folder: Path) -> str:
    (folder / "in.onnx").write_bytes(data)
    (folder / "out.onnx").write_bytes(b"old")
    error = onnxopt("-p", "none", "in.onnx", "-o", "out.onnx", cwd=folder, status=1).stderr
    assert "in.onnx" in error
    assert (folder / "out.onnx").read_bytes() == b"old"
    return error


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, contents: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def with_graph_fields(model: onnx.ModelProto, fields: bytes) -> bytes:
    """A repeated message merges into the first, so these bytes extend the graph."""
    return model.SerializeToString() + field(7, fields)


@pytest.mark.parametrize("kind", KINDS)
def test_backend_models_come_back_byte_for_byte(kind: str, tmp_path: Path) -> None:
    assert node_tests(kind=kind)
    changed = []
    for test in node_tests(kind=kind):
        result = onnxopt("-q", "-p", "none", test.path, "-o", tmp_path / test.name, status=None)
        if result.returncode or (tmp_path / test.name).read_bytes() != test.path.read_bytes():
            changed.append((test.name, result.stderr))
    assert not changed


@pytest.mark.parametrize(
    "path", [*sorted(DATA.glob("light/*.onnx")), *shared_files("zoo/*.onnx")], ids=lambda p: p.stem
)
def test_whole_models_lose_nothing(path: Path) -> None:
    assert_nothing_lost(onnx.load(path))


@pytest.mark.parametrize("count", [0, 5, 3001])
@pytest.mark.parametrize("raw", [False, True])
def test_every_element_type_keeps_its_storage(count: int, raw: bool) -> None:
    model = relu()
    numbers = np.random.default_rng(0).integers(-100, 100, count)
    for name, dtype in TensorProto.DataType.items()[1:]:
        if dtype == TensorProto.STRING:
            strings = [b"a\0b"] * count
            tensor = TensorProto(name=name, data_type=dtype, dims=[count], string_data=strings)
        else:
            array = numbers.astype(np.int8).astype(helper.tensor_dtype_to_np_dtype(dtype))
            typed = not raw and count
            tensor = (
                helper.make_tensor(name, dtype, [count], array)
                if typed
                else numpy_helper.from_array(array, name)
            )
        model.graph.initializer.append(tensor)
    model.graph.initializer.add(name="no_field", data_type=FLOAT, dims=[0])
    model.graph.initializer.add(name="future", data_type=99, dims=[3], raw_data=b"12345")
    model.graph.initializer.add(
        name="future_typed", data_type=99, dims=[2], int32_data=[-1, 7] * (count + 1)
    )
    assert_nothing_lost(model)


def test_floats_in_several_pieces_are_joined() -> None:
    values = np.arange(601, dtype=np.float32)
    tensor = TensorProto(name="w", data_type=FLOAT, dims=[601]).SerializeToString()
    tensor += field(4, values[:300].tobytes()) + field(4, values[300:600].tobytes())
    tensor += b"\x25" + values[600].tobytes()
    model = onnx.ModelProto.FromString(rewritten(with_graph_fields(relu(), field(5, tensor))))
    assert list(model.graph.initializer[0].float_data) == values.tolist()


def sparse(name: str) -> onnx.SparseTensorProto:
    values = numpy_helper.from_array(np.ones(2, np.float32), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([0, 3])), [2, 2])


def rare_types() -> list[onnx.TypeProto]:
    tensor = helper.make_tensor_type_proto(FLOAT, [1, "a + b", None], ["DATA_BATCH", "", "C"])
    tensor.denotation = "IMAGE"
    return [
        tensor,
        helper.make_tensor_type_proto(FLOAT, None),
        helper.make_tensor_type_proto(FLOAT, [-1, ""]),
        helper.make_sparse_tensor_type_proto(FLOAT, []),
        helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor)),
        helper.make_map_type_proto(TensorProto.INT64, tensor),
        onnx.TypeProto(opaque_type={"domain": "d", "name": "n"}),
        onnx.TypeProto(),
    ]


def test_rare_parts_and_unknown_fields_survive() -> None:
    model = parse(
        """g (float[2] x) => (float[2] y) { a = local.F <k = 2> (x)  b = Neg (a)  y = Neg (b) }
        <domain: "local", opset_import: ["" : 21]>
        F <k, alpha: float = 0.5> (p) => (q) { q = Elu <alpha: float = @alpha> (p) }""",
        'ir_version: 10, model_version: 0, domain: "", opset_import: ["" : 21, "local" : 1]',
    )
    graph, function = model.graph, model.functions[0]
    tensor = numpy_helper.from_array(np.ones(2, np.float32), "t")
    tensor.data_location = TensorProto.DEFAULT
    graph.initializer.append(tensor)
    graph.sparse_initializer.append(sparse("s"))
    values = [1.5, 2, "s\0", tensor, sparse("v"), rare_types()[0], relu().graph]
    attributes = {f"one{i}": value for i, value in enumerate(values)}
    attributes |= {f"many{i}": [value, value] for i, value in enumerate(values[:-1])}
    attributes["types"] = rare_types()
    attributes["graphs"] = [parse("h () => (float[2] z) { z = Neg (a) }").graph] * 2
    attributes["one6"] = attributes["graphs"][0]
    graph.node.append(
        helper.make_node("Odd", ["", "x", ""], ["", "o"], "", "", "local", **attributes)
    )
    graph.value_info.extend(helper.make_tensor_value_info(name, FLOAT, [2]) for name in "bta")
    function.value_info.append(helper.make_tensor_value_info("q", FLOAT, [2]))
    function.overload = graph.node[0].overload = "v2"
    noted = [model, graph, function, graph.node[0], graph.input[0], graph.value_info[0]]
    for part in [*noted, graph.initializer[0]]:
        part.doc_string = ""
        part.metadata_props.add(key="k", value="v")
    others = [graph.node[0].attribute[0], graph.input[0].type, graph.sparse_initializer[0]]
    for part in [*noted, graph.initializer[0], *others]:
        part.MergeFromString(field(2000, b"future") + varint(99 << 3) + varint(300))
    assert_nothing_lost(model)


@pytest.mark.parametrize("padding", [0, 100, 9000])
def test_texts_and_types_that_nearly_repeat_stay_apart(padding: int) -> None:
    """The reader remembers what it decoded, by a hash of a few of the bytes."""
    count = 1500
    chain = " ".join(f"v{i + 1} = Neg (v{i})" for i in range(count))
    model = parse(f"g (float[N] v0) => (float[N] v{count}) {{ {chain} }}")
    for i, node in enumerate(model.graph.node):
        text = f"{'.' * padding}{i * i % 701:03}{'.' * (padding // 10)}"
        for key in ("first", "second")[: i % 3]:
            node.metadata_props.add(key=key, value=text)
        if i:
            model.graph.value_info.append(helper.make_tensor_value_info(f"v{i}", FLOAT, [text]))
    assert_nothing_lost(model)


def test_a_type_in_several_pieces_is_joined() -> None:
    model = parse("g (float[2] x) => (float[2] y) { a = Neg (x)  b = Neg (a)  y = Neg (b) }")
    element, shape = onnx.TypeProto(), onnx.TypeProto()
    element.tensor_type.elem_type = FLOAT
    shape.tensor_type.shape.dim.add(dim_value=2)
    first, second = (field(2, piece.SerializeToString()) for piece in (element, shape))
    infos = field(13, field(1, b"a") + first) + field(13, field(1, b"b") + first + second)
    data = with_graph_fields(model, infos)
    assert onnx.ModelProto.FromString(rewritten(data)) == onnx.ModelProto.FromString(data)


def test_a_graph_in_pieces_keeps_the_unknown_fields_of_each() -> None:
    data = with_graph_fields(relu(), field(2000, b"first")) + field(7, field(2001, b"second"))
    assert onnx.ModelProto.FromString(rewritten(data)) == onnx.ModelProto.FromString(data)


def test_a_tensor_in_pieces_is_joined() -> None:
    values = np.arange(600, dtype=np.float32)
    head = TensorProto(data_type=FLOAT, dims=[600]).SerializeToString()
    value = onnx.AttributeProto(name="value", type=onnx.AttributeProto.TENSOR).SerializeToString()
    value += field(5, head + field(4, values[:300].tobytes()))
    value += field(5, field(4, values[300:].tobytes()))
    node = helper.make_node("Constant", [], ["c"]).SerializeToString() + field(5, value)
    model = onnx.ModelProto.FromString(rewritten(with_graph_fields(relu(), field(1, node))))
    assert list(model.graph.node[-1].attribute[0].t.float_data) == values.tolist()


def test_values_named_by_unmodelled_fields_are_kept() -> None:
    model = parse(
        """g (float[2] x) => (float[2] y) <float scale = {2}, float w = {1}, float unused = {3}>
        { sharded = Neg (x)  y = Relu (x) }"""
    )
    model.graph.quantization_annotation.add(tensor_name="y").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="scale"
    )
    model.training_info.add().algorithm.node.append(helper.make_node("Neg", ["w"], ["w_new"]))
    model.graph.node[1].device_configurations.add().sharding_spec.add(tensor_name="sharded")
    model.configuration.add(name="pair", num_devices=2)
    assert_nothing_lost(model)
    pruned = optimize(model, "dce", check=False)
    assert [tensor.name for tensor in pruned.graph.initializer] == ["scale", "w"]
    assert len(pruned.graph.node) == 2


def test_strings_keep_nuls_and_invalid_utf8() -> None:
    model = parse(
        "g (float[2] x) => (float[2] y) { n_a = Neg (x)  n_b = Abs (n_a)  y = Neg (n_b) }"
    )
    model.doc_string = "@@@@"
    data = model.SerializeToString().replace(b"n_", b"n\0").replace(b"@@@@", b"\xc0\x80\0\xc0")
    assert rewritten(data) == data


def test_untidy_models_become_valid() -> None:
    model = parse(
        """g (bool c, float[2] x) => (float[2] y) {
          [same] y = If (c) <then_branch = t () => (float[2] p) { p = Neg (q)  q = Neg (late) },
                             else_branch = e () => (float[2] p) { p = Abs (x) }>
          [same] late = Relu (x)
        }"""
    )
    model.opset_import[0].domain = model.graph.node[1].domain = "ai.onnx"
    model.graph.value_info.append(helper.make_tensor_value_info("gone", FLOAT, [1]))
    result = optimize(model, "none")
    assert [node.op_type for node in result.graph.node] == ["Relu", "If"]
    assert len({node.name for node in result.graph.node}) == 2
    assert result.opset_import[0].domain == ""


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git-lfs"),
        (b"\n<!DOCTYPE html>\n<html></html>", "HTML"),
        (b"<html><body>404</body></html>", "HTML"),
        (b"\x80\x02\x8a\nl\xfc\x9cF", "PyTorch"),
        (b"\x14\0\0\0ORTM\0\0", ".ort"),
        (b'# a comment\nir_version: 10\ngraph {\n name: "g" }', "protobuf text"),
        (b"\x1b[1m<\x1b[0mir_version: 10", "colour codes"),
        (b'{"irVersion": "10"}', "JSON"),
        (b"\x08\0\0\0\0\0\0\0{}      ", "safetensors"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(99), "not an ONNX model"),
        (numpy_helper.from_array(np.ones(3)).SerializeToString(), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_files_are_named(data: bytes, cause: str, tmp_path: Path) -> None:
    assert cause in error_for(data, tmp_path)


def test_zip_is_named(tmp_path: Path) -> None:
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    assert "zip" in error_for((tmp_path / "model.pt").read_bytes(), tmp_path)


def test_a_cut_anywhere_is_called_truncated(tmp_path: Path) -> None:
    data = relu().SerializeToString()
    for size in range(1, len(data)):
        assert "truncated" in error_for(data[:size], tmp_path), size


def test_a_cut_names_its_place(tmp_path: Path) -> None:
    model = relu()
    model.graph.initializer.extend(numpy_helper.from_array(np.ones(1000), name) for name in "ab")
    error = error_for(model.SerializeToString()[:12000], tmp_path)
    assert "graph > initializer[1] > raw_data" in error


def add_tensor(**fields: object) -> Callable[[onnx.GraphProto], object]:
    return lambda graph: graph.initializer.add(**{"name": "w", "data_type": FLOAT, **fields})


def add_node(*names: str) -> Callable[[onnx.GraphProto], object]:
    return lambda graph: graph.node.append(helper.make_node("Neg", names[:1], names[1:]))


def add_attributes(*attributes: dict[str, object]) -> Callable[[onnx.GraphProto], object]:
    return lambda graph: [graph.node[0].attribute.add(name="a", **each) for each in attributes]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (add_node("ghost", "z"), 'undefined value "ghost"'),
        (lambda graph: graph.output.add(name="ghost"), 'undefined value "ghost"'),
        (add_node("x", "y"), '"y" is defined twice'),
        (add_node("y", "x"), '"x" is defined twice'),
        (add_node("z", "z"), "cycle"),
        (lambda graph: graph.input.add(), "has no name"),
        (add_tensor(dims=[3], raw_data=b"1234"), "holds 4 bytes"),
        (add_tensor(dims=[10**12]), "holds 0 values"),
        (add_tensor(data_type=7, dims=[10**12], int64_data=[1] * 2000), "does not hold"),
        (add_tensor(data_type=7, dims=[1999], int64_data=[1] * 2000), "does not hold"),
        (add_tensor(dims=[-1]), "negative"),
        (add_tensor(dims=[2**40, 2**40]), "limit"),
        (add_attributes({"type": "TENSOR"}), "has no value"),
        (add_attributes({"i": 1}, {"i": 2}), "given twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_graphs_are_refused(
    damage: Callable[[onnx.GraphProto], object], cause: str, tmp_path: Path
) -> None:
    model = relu()
    damage(model.graph)
    assert cause in error_for(model.SerializeToString(), tmp_path)


def nested_graphs(depth: int) -> bytes:
    fields = b""
    for _ in range(depth):
        attribute = field(1, b"body") + field(6, fields) + b"\xa0\x01\x05"
        fields = field(1, field(4, b"Nest") + field(5, attribute) + field(7, b"local"))
    model = relu()
    model.opset_import.add(domain="local", version=1)
    return with_graph_fields(model, fields)


def test_nesting_has_a_limit(tmp_path: Path) -> None:
    assert rewritten(nested_graphs(64)).count(b"Nest") == 64
    for depth in (65, 3000):
        assert "limit" in error_for(nested_graphs(depth), tmp_path)
    kind = b""
    for _ in range(3000):
        kind = field(4, field(1, kind))
    declared = field(13, field(1, b"y") + field(2, kind))
    assert "limit" in error_for(with_graph_fields(relu(), declared), tmp_path)


@pytest.mark.parametrize("version", [-1, 2**31])
def test_an_impossible_opset_is_refused(version: int, tmp_path: Path) -> None:
    model = relu()
    model.opset_import[0].version = version
    assert "no version" in error_for(model.SerializeToString(), tmp_path)
