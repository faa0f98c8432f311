"""ONNX text loses nothing, and the onnx package reads it."""

import random
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnx.printer
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import node_tests, onnxopt, refusal, shared_files

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
KINDS = ("node", "simple")
TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")


def normalized(message):
    """Erases what text need not keep: how tensors are stored, and empty fields that are set."""
    if isinstance(message, TensorProto) and any(getattr(message, f) for f in TYPED_FIELDS):
        message.raw_data = numpy_helper.from_array(numpy_helper.to_array(message)).raw_data
        for name in TYPED_FIELDS:
            message.ClearField(name)
    for field, value in message.ListFields():
        is_empty = value in ("", b"") or (field.name in ("elem_type", "key_type") and value == 0)
        if is_empty and field.containing_oneof is None:
            message.ClearField(field.name)
        elif field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                normalized(item)
    return message


def through_text(source: Path, folder: Path) -> tuple[str, onnx.ModelProto]:
    """A model's text, and what that text gives, which must be the model again."""
    onnxopt("-q", "-p", "none", source, "-o", folder / "text.onnxtxt")
    onnxopt("-q", "-p", "none", folder / "text.onnxtxt", "-o", folder / "back.onnx")
    back = onnx.load(folder / "back.onnx")
    expected = normalized(onnx.load(source))
    actual = normalized(onnx.load(folder / "back.onnx"))
    assert actual.SerializeToString() == expected.SerializeToString(), f"{actual}\n{expected}"
    return (folder / "text.onnxtxt").read_bytes().decode(), back


def text_of(model: onnx.ModelProto, folder: Path) -> tuple[str, onnx.ModelProto]:
    """The model's text, checked as above, and what onnx.parser makes of it."""
    (folder / "in.onnx").write_bytes(model.SerializeToString())
    text, _ = through_text(folder / "in.onnx", folder)
    return text, onnx.parser.parse_model(text)


def model_of(nodes=(), inputs=(), outputs=(), domains=(), **parts) -> onnx.ModelProto:
    imports = [helper.make_opsetid("", 21), *(helper.make_opsetid(d, 1) for d in domains)]
    graph = helper.make_graph(nodes, "g", inputs, outputs, **parts)
    return helper.make_model(graph, ir_version=10, opset_imports=imports)


def floats(name, shape=(2,)) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


@pytest.mark.parametrize("case", [c for kind in KINDS for c in node_tests(kind=kind)], ids=str)
def test_backend_model_survives_text(case, tmp_path):
    text, back = through_text(case.path, tmp_path)
    theirs = onnx.parser.parse_model(text)
    if "#@" not in text:
        ours = normalized(onnx.load(case.path))
        assert normalized(theirs).SerializeToString() == ours.SerializeToString()
    if case.folder.parent.name == "node" and case.passes_on_onnxruntime:
        case.check(back)
        case.check(theirs)


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.name)
def test_exported_model_survives_text(path, tmp_path):
    text, _ = through_text(path, tmp_path)
    onnx.checker.check_model(onnx.parser.parse_model(text))
    onnx.parser.parse_model(onnxopt("-q", "-p", "none", path).stdout)


PIECES = [
    *(
        "float",
        "seq",
        "opaque",
        "undefined",
        "inf",
        "nan_",
        "doc",
        "tensor",
        "sparse",
        "dtype",
        "pinned",
        "meta",
        "x",
    ),
    *("1", "-", ".", " ", "\t", "\n", "\r\n", '"', "\\", "\\n", "#", "#@ ", "#@= ", "(", "}", ","),
    *("é", "名", "\x1b[2J", "\x7f", "\x9b", "\u202e", "\u2028"),
]


@pytest.mark.parametrize("seed", range(40))
def test_any_name_survives_and_none_controls_a_terminal(seed, tmp_path):
    rng = random.Random(seed)
    drawn = ("".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 4]))) for _ in range(60))
    x, w, y, inner, dim, domain, op, attr, label, text, key, sub, *_ = dict.fromkeys(drawn)
    branch = helper.make_graph([helper.make_node("Neg", [x], [inner])], sub, [], [floats(inner)])
    tensor = helper.make_tensor(label, TensorProto.STRING, [1], [text.encode()])
    node = helper.make_node(op, [x, "", w], ["", y], label, text, domain, overload=key)
    attributes = {attr: 1, "Text": text, "Body": branch, "Value": tensor}
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    node.metadata_props.add(key=key, value=text)
    weight = numpy_helper.from_array(np.ones(2, np.float32), w)
    model = model_of([node], [floats(x, [dim])], [floats(y)], [domain], initializer=[weight])
    model.graph.name, model.doc_string = label, text
    model.metadata_props.add(key=key, value=text)

    printed, theirs = text_of(model, tmp_path)
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u202e]", printed)
    (their_node,) = theirs.graph.node
    assert their_node.input == [theirs.graph.input[0].name, "", theirs.graph.initializer[0].name]
    assert their_node.output == ["", theirs.graph.output[0].name]


def test_bytes_that_are_not_utf8_survive(tmp_path):
    strings = helper.make_tensor("s", TensorProto.STRING, [1], [b""])
    strings.string_data[0] = bytes(range(256)) + b"\xed\xa0\x80\xc0\x80"
    model = model_of([helper.make_node("Neg", ["MARK"], ["y"])], [floats("MARK")], [floats("y")])
    model.graph.initializer.append(strings)
    data = model.SerializeToString().replace(b"MARK", b"\xff\xc3(\x80")
    _, theirs = text_of(onnx.ModelProto.FromString(data), tmp_path)
    onnx.checker.check_model(theirs)


@pytest.mark.parametrize(("real", "integer"), [(np.float32, np.uint32), (np.float64, np.uint64)])
def test_floats_keep_their_bits(real, integer, tmp_path):
    info = np.finfo(real)
    edges = np.array([0, info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan], real)
    near = np.concatenate([edges, -edges]).view(integer)
    noise = np.frombuffer(np.random.default_rng(0).bytes(20000 * info.bits // 8), integer)
    values = np.concatenate([near, near + 1, near - 1, noise]).view(real)
    _, theirs = text_of(model_of(initializer=[numpy_helper.from_array(values, "w")]), tmp_path)
    np.testing.assert_array_equal(numpy_helper.to_array(theirs.graph.initializer[0]), values)


@pytest.mark.parametrize("dtype", sorted(set(TensorProto.DataType.values()) - {0, 8, 9}))
def test_every_element_type_means_the_same_to_onnx(dtype, tmp_path):
    values = np.array([1, 0.5, 4, 1, 2, 0.5, 1]) * (1 if dtype == TensorProto.FLOAT8E8M0 else -1)
    kind = helper.tensor_dtype_to_np_dtype(dtype)
    tensor = numpy_helper.from_array(values.astype(np.float32).astype(np.int8).astype(kind), "w")
    _, theirs = text_of(model_of(initializer=[tensor]), tmp_path)
    assert normalized(theirs.graph.initializer[0]) == tensor


def test_annotations_hold_what_the_syntax_cannot(tmp_path):
    values = numpy_helper.from_array(np.array([1.5], np.float32), "s")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([3])), [4])
    branch = helper.make_graph([helper.make_node("Neg", ["x"], ["r"])], "b", [], [floats("r")])
    x = helper.make_tensor_value_info("x", 1, ["2*n", None], "an input", ["DATA_BATCH", "TIME"])
    x.type.denotation = "IMAGE"
    odd = helper.make_tensor_value_info("odd", 77, [1])
    opaque = onnx.ValueInfoProto(name="opaque")
    opaque.type.opaque_type.name = "Handle"
    lists = {"a": [branch, branch], "b": 1, "c": [values], "d": sparse, "e": [sparse]}
    types = {"f": x.type, "g": [x.type, odd.type], "h": opaque.type}
    node = helper.make_node("Op", ["x", "w", "s"], ["y"], domain="a.b", **lists, **types)
    node.attribute[1].doc_string = "an attribute"
    node.metadata_props.add(key="trace", value="a long line\n" * 30)
    node.metadata_props.add(key="short", value="one")
    node.device_configurations.add(configuration_id="pair")
    weight = numpy_helper.from_array(np.ones(2, np.float32), "w")
    weight.doc_string = "a weight"
    unknown = TensorProto(name="u", data_type=77, dims=[2], raw_data=b"\x01\x02\xff")
    model = model_of(
        [node],
        [x, odd, opaque, floats("w", ["n"])],
        [floats("y")],
        ["a.b"],
        initializer=[unknown, weight],
        sparse_initializer=[sparse],
        value_info=[floats("y"), floats("w")],
        doc_string="a graph",
    )
    model.graph.value_info[1].metadata_props.add(key="kind", value="PARAMETER")
    model.graph.quantization_annotation.add(tensor_name="y")
    model.configuration.add(name="pair", num_devices=2)
    body = [helper.make_node("Neg", ["p"], ["q"])]
    defaults = [helper.make_attribute("t", [values]), helper.make_attribute("alpha", 1.0)]
    function = helper.make_function(
        "a.b", "F", ["p"], ["q"], body, model.opset_import[:1], ["k"], defaults, "a function", "v2"
    )
    function.value_info.append(floats("p"))
    function.metadata_props.add(key="k", value="v")
    model.functions.append(function)

    _, theirs = text_of(model, tmp_path)
    assert [attribute.name for attribute in theirs.graph.node[0].attribute] == ["b", "f", "h"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("opaque()", "opaque(n)", "opaque(a.b,n)", "opaque(d,)", 'opaque("a-b","c d")'),
        *("undefined", "undefined[2,N]", "sparse_tensor(undefined[])", "map(undefined, float)"),
        *("seq()", "optional()", "map(int64, )", "seq(optional(opaque(n)))"),
        *('float6e2m3["16*batch","",?]', "float6e3m2[]"),
    ],
)
def test_type_is_read_and_written_as_onnx_does(spelling, tmp_path):
    source = f"{HEADER}g ({spelling} x) => () {{ = Op <t = {spelling}> (x) }}"
    model = onnx.parser.parse_model(source)
    text, theirs = text_of(model, tmp_path)
    assert f"({spelling} x)" in text
    assert normalized(theirs) == normalized(model)
    for written in (source, onnx.printer.to_text(model)):
        assert onnxopt("-q", "-p", "none", "-", stdin=written).stdout == text


def test_quoted_operators_and_attributes_need_no_annotation(tmp_path):
    node = helper.make_node("my op", [], ["y"], domain="a-b.c", overload="1", **{"x y": 1})
    model = model_of([node], [], [floats("y")], ["a-b.c"])
    text, theirs = text_of(model, tmp_path)
    assert "#@" not in text
    assert normalized(theirs) == normalized(model)


def test_numbers_below_the_smallest_round_as_in_onnx():
    source = HEADER + "g () => () <float[3] w = {1e-45, 1e-60, -1e-60}, double v = {1e-999}> {}"
    ours = onnx.parser.parse_model(onnxopt("-q", "-p", "none", "-", stdin=source).stdout)
    theirs = onnx.parser.parse_model(source)
    assert ours.graph.SerializeToString() == theirs.graph.SerializeToString()


def test_text_of_earlier_releases_is_read():
    """They had annotations for more, and no quotes around words that are now types."""
    old = """g (
      float[?] x,  #@= float["2*n"] x,
      h,  #@= opaque() opaque_domain("d") opaque_name("n") h,
      s,  #@= seq(?) s,
      u,  #@= dtype(0)[2] u,
      opaque,
      undefined  #@ doc("untyped")
    ) => (float6e2m3) {
      float6e2m3 = a.F <body = undefined () => (x) {}> (opaque)
    }
    <domain: "a", opset_import: ["" : 21]>
    F (undefined, seq) => (opaque) { opaque = Neg (undefined) }
    """
    text = onnxopt("-q", "-p", "none", "-", stdin=HEADER + old).stdout
    for new in ('float["2*n"] x', "opaque(d,n) h", "seq() s", "undefined[2] u", '"undefined"  #@'):
        assert new in text
    assert 'F ("undefined", "seq") => ("opaque")' in text


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2])
def test_six_bit_weights_survive_being_read_in_pieces(dtype, tmp_path):
    codes = np.random.default_rng(0).integers(0, 64, 70001, np.uint8)
    weight = numpy_helper.from_array(codes.view(helper.tensor_dtype_to_np_dtype(dtype)), "w")
    _, theirs = text_of(model_of(initializer=[weight]), tmp_path)
    assert theirs.graph.initializer[0].int32_data == codes.tolist()
    text_of(theirs, tmp_path)


def test_text_does_not_depend_on_external_data(tmp_path):
    values = np.arange(40000, dtype=np.float32)
    model = model_of(initializer=[numpy_helper.from_array(values, "w")])
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="weights")
    onnxopt("-p", "none", tmp_path / "in.onnx", "-o", tmp_path / "out.onnxtxt")
    theirs = onnx.parser.parse_model((tmp_path / "out.onnxtxt").read_text())
    np.testing.assert_array_equal(numpy_helper.to_array(theirs.graph.initializer[0]), values)

    (tmp_path / "weights").unlink()
    assert "40000 elements abbreviated" in onnxopt("-p", "none", tmp_path / "in.onnx").stdout


def test_text_may_refer_to_external_data(tmp_path):
    (tmp_path / "weights").write_bytes(np.array([1, 2, 3], np.float32).tobytes())
    text = 'g () => (float[2] w) <float[2] w = ["location": "weights", "offset": "4"]> {}'
    (tmp_path / "in.onnxtxt").write_text(HEADER + text)
    assert "w = {2.0, 3.0}" in onnxopt("-p", "none", tmp_path / "in.onnxtxt").stdout


@pytest.mark.parametrize("count", [64, 65])
def test_only_large_tensors_are_abbreviated(count, tmp_path):
    weight = numpy_helper.from_array(np.ones(count, np.float32), "w")
    onnx.save(model_of(initializer=[weight]), tmp_path / "in.onnx")
    text = onnxopt("-p", "none", tmp_path / "in.onnx").stdout
    onnx.parser.parse_model(text)
    result = onnxopt("-p", "none", "-", stdin=text, status=int(count > 64))
    assert ('"w" is abbreviated' in result.stderr) == (count > 64)


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("g (flaot[2] x) => () {}", 4, 'unknown type "flaot"'),
        ("g (float[2 3] x) => () {}", 12, 'expected "," or "]"'),
        ("g (float[2.5] x) => () {}", 10, "expected an integer"),
        ("g (float[3] w = {1, 2}) => () {}", 4, "needs 3 values, but it has 2"),
        ("g (float[1] w = {1, 2}) => () {}", 4, "needs 1 value, but it has 2"),
        ("g (float[9999999999,99] w = {1}) => () {}", 4, "but it has 1"),
        ("g (float[N] w = {1}) => () {}", 4, "must be a number"),
        ("g (int8 w = {128}) => () {}", 14, "out of range for int8"),
        ("g (uint64 w = {-1}) => () {}", 16, "out of range for uint64"),
        ("g (float6e2m3 w = {64}) => () {}", 20, "out of range for float6e2m3"),
        ("g (float6e2m3 w = {8.0}) => () {}", 20, "out of range for float6e2m3"),
        ("g (float6e3m2 w = {nan}) => () {}", 20, "out of range for float6e3m2"),
        ("g (float6e3m2[4] w = {1, 2, 3}) => () {}", 4, "needs 4 values"),
        ("g (opaque(a,b,c) w) => () {}", 14, 'expected ")"'),
        ("g (bool w = {2}) => () {}", 14, "out of range for bool"),
        ("g (float w = {1e39}) => () {}", 15, "out of range for float"),
        ("g (float16[2] w = ...) => () {}", 4, "abbreviated"),
        ("g (float x) => () { y = Elu <alpha: float = [1]> (x) }", 45, "cannot be a list"),
        ("g (float x) => () { y = Flatten <axis: int = 1.0> (x) }", 46, "of type int"),
        ("g (float x) => () { y = Transpose <perm = []> (x) }", 43, "needs a type"),
        ("g (float x) => () { y = Elu <alpha = 1.0, alpha = 2.0> (x) }", 21, "twice"),
        ("g (float x) => () { y = Neg (z) }", 30, '"z"'),
        (r'g () => () { #@ wire("z\x05ab")', 22, "not whole protobuf fields"),
        ('g (float "x) => () {}', 10, "truncated"),
    ],
)
def test_error_names_the_place_and_the_cause(line, column, words):
    error = refusal(HEADER + line + "\n", "none")
    assert f"in.onnxtxt:2:{column}:" in error
    assert words in error
    assert line in error
