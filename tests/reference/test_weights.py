"""strip-weights, bind-weights, and the safetensors files between them."""

import json
import struct

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import (
    as_model,
    assert_same_outputs,
    assert_same_results,
    make_inputs,
    onnxopt,
    op_counts,
    optimize,
    refusal,
    run,
    shared_files,
)

CODES = {"float32": "F32", "float16": "F16", "float64": "F64", "int64": "I64", "int8": "I8"}
EXPORTER_KIND = "pkg.torch.export.graph_signature.InputSpec.kind"

NET = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[N,2,1,1] x) => (float[N,8] y)
<float[2] gamma = {1, 2}, float[2] beta = {3, 4}, float16[2] mean = {0, 15360},
 float[2] variance = {1, 4}, float[4] scales = {1, 1, 2, 2}, float half = {0.5},
 int64[2] shape = {-1, 8}> {
  wide = Cast <to = 1> (mean)
  normal = BatchNormalization (x, gamma, beta, wide, variance)
  large = Resize (normal, , scales)
  small = Mul (large, half)
  y = Reshape (small, shape)
}"""


def framed(header, payload=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + payload


def save(path, tensors):
    header, payload = {"__metadata__": {"format": "np"}}, b""
    for name, array in tensors.items():
        offsets = [len(payload), len(payload) + array.nbytes]
        code = CODES[array.dtype.name]
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": offsets}
        payload += array.tobytes()
    path.write_bytes(framed(header, payload))
    return path


def load(path):
    data = path.read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    dtypes = {code: name for name, code in CODES.items()}
    return {
        name: np.frombuffer(
            data[start:][slice(*entry["data_offsets"])], dtypes[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in json.loads(data[8:start]).items()
    }


def kinds(model):
    (text,) = [p.value for p in model.metadata_props if p.key == "onnxopt.signature"]
    return {entry["name"]: entry["kind"] for entry in json.loads(text)["inputs"]}


def stored(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def floats(*values):
    return np.array(values, np.float32)


def test_strip_tells_parameters_from_buffers_and_settings(tmp_path):
    file = tmp_path / "w.safetensors"
    bare = optimize(NET, f'strip-weights(file="{file}")')
    assert kinds(bare) == {
        "x": "user_input",
        "gamma": "parameter",
        "beta": "parameter",
        "mean": "buffer",
        "variance": "buffer",
    }
    assert list(stored(bare)) == ["scales", "half", "shape"]
    feeds = make_inputs(NET)
    assert_same_outputs(run(bare, feeds | load(file)), run(NET, feeds))


def test_the_exporters_marks_overrule_the_guess():
    model = as_model(NET)
    for name, kind in [("half", "PARAMETER"), ("gamma", "BUFFER")]:
        model.graph.value_info.add(name=name).metadata_props.add(key=EXPORTER_KIND, value=kind)
    found = kinds(optimize(model, "strip-weights"))
    assert (found["half"], found["gamma"], found["mean"]) == ("parameter", "buffer", "buffer")
    assert found["beta"] == "parameter"  # a missing mark proves nothing


def test_uses_are_followed_into_functions_and_subgraphs():
    model = """
    <ir_version: 10, opset_import: ["" : 21, "local" : 1]>
    g (float[1,1,2,2] x, bool c) => (float[1,1,?,?] y)
    <float[4] scales = {1, 1, 2, 2}, float[1] w = {3}> {
      y = If (c) <then_branch = a () => (float[1,1,?,?] t) { t = local.Grow (x, scales) },
                  else_branch = b () => (float[1,1,?,?] e) { e = Mul (x, w) }>
    }
    <domain: "local", opset_import: ["" : 21]>
    Grow (x, s) => (y) { y = Resize (x, , s) }"""
    bare = optimize(model, "strip-weights")
    assert kinds(bare) == {"x": "user_input", "c": "user_input", "w": "parameter"}


def test_large_weights_of_subgraphs_are_stripped_too(tmp_path):
    def branch(name, value):
        elements = ", ".join([value] * 65)
        return f"{name} () => (float[65] r) <float[65] w = {{{elements}}}> {{ r = Add (x, w) }}"

    model = f"""<ir_version: 10, opset_import: ["" : 21]>
    g (float[65] x, bool c) => (float[65] y) {{
      y = If (c) <then_branch = {branch("b", "1")}, else_branch = {branch("b", "2")}>
    }}"""
    file = tmp_path / "w.safetensors"
    bare = optimize(model, f'strip-weights(file="{file}")')
    assert sorted(array[0] for array in load(file).values()) == [1, 2]
    assert_same_results(model, optimize(bare, f'bind-weights(file="{file}")'), sizes=[1] * 4)


@pytest.mark.parametrize("model", [NET, *shared_files("zoo/*.onnx")], ids=lambda m: str(m)[-24:])
def test_bind_undoes_strip(model, tmp_path):
    file = tmp_path / "w.safetensors"
    bound = optimize(
        optimize(model, f'strip-weights(file="{file}")'), f'bind-weights(file="{file}")'
    )
    original = as_model(model)
    assert bound.graph.input == original.graph.input
    assert op_counts(bound) == op_counts(original)
    assert bound.metadata_props == original.metadata_props
    np.testing.assert_equal(stored(bound), stored(original))


def test_strip_needs_no_external_data_unless_it_saves(tmp_path):
    model = as_model(NET)
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    path = tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    (tmp_path / "data").unlink()
    assert not optimize(path, "strip-weights").graph.initializer
    file = tmp_path / "w.safetensors"
    assert "data" in refusal(path, f'strip-weights(file="{file}")')
    assert not file.exists()


def test_bind_replaces_and_reports(tmp_path):
    file = save(tmp_path / "w.safetensors", {"gamma": floats(5, 6), "gamma.exp_avg": floats(0)})
    source, output = tmp_path / "m.onnxtxt", tmp_path / "out.onnx"
    source.write_text(NET)
    messages = onnxopt("-p", f'bind-weights(file="{file}")', source, "-o", output).stderr
    assert 'extra in the file, and not bound: "gamma.exp_avg"' in messages
    assert 'left as they were: "beta", "mean", "variance"' in messages
    assert stored(onnx.load(output))["gamma"].tolist() == [5, 6]


def test_bind_names_every_misfit(tmp_path):
    tensors = {"gamma": floats(1, 2, 3), "mean": floats(0, 1), "beta": floats(1, 2), "z": floats()}
    file = save(tmp_path / "w.safetensors", tensors)
    error = refusal(optimize(NET, "strip-weights"), f'bind-weights(file="{file}")')
    assert '"gamma" (float[3] in the file, float[2] in the model)' in error
    assert '"mean" (float[2] in the file, float16[2] in the model)' in error
    assert 'missing from the file: "variance"' in error
    assert 'extra in the file: "z"' in error


def test_bind_refuses_an_unrelated_file(tmp_path):
    file = save(tmp_path / "w.safetensors", {"module.delta": floats(1, 2)})
    assert "module.delta" in refusal(NET, f'bind-weights(file="{file}")')


def test_partial_binding_is_asked_for(tmp_path):
    file = save(tmp_path / "w.safetensors", {"gamma": floats(5, 6)})
    bare = optimize(NET, "strip-weights")
    assert "partial=true" in refusal(bare, f'bind-weights(file="{file}")')
    bound = optimize(bare, f'bind-weights(file="{file}", partial=true)')
    assert list(kinds(bound)) == ["x", "beta", "mean", "variance"]


def training_step():
    model = as_model("""<ir_version: 10, opset_import: ["" : 21]>
    g (float[2] w, float[M] m) => (float[2] next) <float[2] w = {1, 2}, float[1] m = {0}> {
      next = Add (w, m)
    }""")
    signature = {
        "version": 1,
        "inputs": [
            {"name": "w", "kind": "parameter"},
            {"name": "m", "kind": "optimizer_state", "target": "w"},
        ],
        "outputs": [{"name": "next", "kind": "parameter_mutation", "target": "w"}],
    }
    helper.set_model_props(model, {"onnxopt.signature": json.dumps(signature)})
    return model


def test_a_training_step_keeps_its_inputs_and_takes_full_state(tmp_path):
    file = save(tmp_path / "w.safetensors", {"w": floats(3, 4), "m": floats(10, 20)})
    bound = optimize(training_step(), f'strip-weights,bind-weights(file="{file}")')
    assert kinds(bound) == {"w": "parameter", "m": "optimizer_state"}
    assert run(bound, {})["next"].tolist() == [13, 24]
    save(file, {"m": floats(1, 2, 3)})
    assert "float[2] in the model" in refusal(training_step(), f'bind-weights(file="{file}")')


ENTRY = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "truncated"),
        (framed({"gamma": ENTRY})[:-3], "truncated"),
        (framed({"gamma": ENTRY}, b"1234"), "truncated"),
        (struct.pack("<Q", 2**40) + b"{}", "limit"),
        (framed(b"{nope"), "not JSON"),
        (framed(b'{"a":' + b"[" * 100_000), "not JSON"),
        (framed({"gamma": 1}), "no dtype"),
        (framed({"gamma": ENTRY | {"dtype": "F33"}}), "F33"),
        (framed({"gamma": ENTRY | {"shape": [-2]}}), "not a list of sizes"),
        (framed({"gamma": ENTRY | {"shape": [2**50, 2**50]}}), "too large"),
        (framed({"gamma": ENTRY | {"data_offsets": [8, 0]}}, bytes(8)), "do not fit"),
        (framed({"gamma": ENTRY, "beta": ENTRY}, bytes(8)), "an overlap"),
        (framed({"gamma": ENTRY | {"data_offsets": [4, 12]}}, bytes(12)), "a gap"),
        (framed({"gamma": ENTRY}, bytes(9)), "goes on after its last tensor"),
        (framed({"gamma": ENTRY | {"dtype": "F4", "shape": [15]}}, bytes(8)), "end on a byte"),
        (framed({"gamma": ENTRY | {"dtype": "F6_E2M3", "shape": [10]}}, bytes(8)), "on a byte"),
        (framed(b'{"a":%s,"a":%s}' % ((json.dumps(ENTRY).encode(),) * 2), bytes(8)), "twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_files(data, words, tmp_path):
    file = tmp_path / "w.safetensors"
    file.write_bytes(data)
    error = refusal(NET, f'bind-weights(file="{file}")')
    assert error.startswith(str(file))
    assert words in error


@pytest.mark.parametrize("blanks", [b"", b" \n\t\r", b" " * 200])
def test_narrow_floats_are_saved_and_bound(blanks, tmp_path):
    codes = {
        "F6_E2M3": onnx.TensorProto.FLOAT6E2M3,
        "F6_E3M2": onnx.TensorProto.FLOAT6E3M2,
        "F8_E4M3FNUZ": onnx.TensorProto.FLOAT8E4M3FNUZ,
        "F8_E5M2FNUZ": onnx.TensorProto.FLOAT8E5M2FNUZ,
    }
    bits = np.random.default_rng(0).integers(0, 64, (12, 25), np.uint8)
    model = as_model('<ir_version: 14, opset_import: ["" : 28]> g () => () {}')
    for name, dtype in codes.items():
        values = bits.view(helper.tensor_dtype_to_np_dtype(dtype))
        model.graph.initializer.append(numpy_helper.from_array(values, name))
        model.graph.node.append(helper.make_node("Cast", [name], [f"{name}_wide"], to=1))
        model.graph.output.append(helper.make_tensor_value_info(f"{name}_wide", 1, bits.shape))
    stripped = optimize(model, f'strip-weights(file="{tmp_path}/w.safetensors")')

    data = (tmp_path / "w.safetensors").read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8:start])
    assert [header[name]["dtype"] for name in codes] == list(codes)
    (tmp_path / "padded").write_bytes(framed(blanks + data[8:start], data[start:]))
    bound = optimize(stripped, f'bind-weights(file="{tmp_path}/padded")')
    assert list(bound.graph.initializer) == list(model.graph.initializer)
