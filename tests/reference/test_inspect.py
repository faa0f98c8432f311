"""onnxopt info and onnxopt diff."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import as_model, onnxopt

TEXT = """<ir_version: 10, opset_import: ["" : 21]>
g (float[N,100] x) => (float[N,100] y) <float[1] b = {1}> {
  p = MatMul (x, w)
  q = Add (p, b)
  y = Relu (q)
}"""


@pytest.fixture
def make(tmp_path):
    def build(name, text=TEXT, corner=1.0, constant=False):
        weight = np.ones((100, 100), np.float32)
        weight[-1, -1] = corner
        model, tensor = as_model(text), numpy_helper.from_array(weight, "w")
        if constant:
            model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=tensor))
        else:
            model.graph.initializer.append(tensor)
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return build


def as_json(*arguments, status=0):
    return json.loads(onnxopt(*arguments, "--json", status=status).stdout)


def test_info(make):
    path = make("a.onnx")
    facts = as_json("info", path)
    assert facts["inputs"] == [{"name": "x", "type": "float[N,100]"}]
    assert facts["operators"] == {"Add": 1, "MatMul": 1, "Relu": 1}
    assert facts["weights"] == {"parameters": {"tensors": 2, "elements": 10001, "bytes": 40004}}
    text = onnxopt("info", path).stdout
    assert re.search(r"y +float\[N,100\]", text)
    assert re.search(r"parameters +2 tensors +10001 elements +39.1 KiB", text)


def test_info_of_a_stripped_model_and_its_weights(make, tmp_path):
    bare, file = tmp_path / "bare.onnx", tmp_path / "weights"
    onnxopt("-p", f'strip-weights(file="{file}")', make("a.onnx"), "-o", bare)
    facts = as_json("info", bare)
    assert facts["weights"]["parameters"]["elements"] == 10001
    assert facts["stored"] == {}
    assert facts["signature"]["inputs"][2] == {"name": "w", "kind": "parameter", "target": None}
    assert re.search(r"w +float\[100,100\] +parameter", onnxopt("info", bare).stdout)
    assert as_json("info", file)["tensors"][1] == {"name": "w", "type": "float[100,100]"}
    onnxopt("diff", make("a.onnx"), file)
    onnxopt("diff", make("b.onnx", corner=2), file, status=1)


def test_names_stay_text(make):
    path = make("a.onnx", TEXT.replace(" y", ' "y@@@@@"'))
    path.write_bytes(path.read_bytes().replace(b"@@@@@", b'\x1b[2"\xff'))
    assert '\\x1b[2"\\xff' in onnxopt("info", path).stdout
    assert as_json("info", path)["outputs"][0]["name"] == 'y\x1b[2"\\xff'
    assert "\x1b" not in onnxopt("diff", make("b.onnx"), path, status=1).stdout


@pytest.mark.parametrize("constant", [False, True])
def test_diff_finds_one_element_and_quotes_a_tolerance_that_passes(make, constant):
    a, b = make("a.onnx", constant=constant), make("b.onnx", corner=1.01, constant=constant)
    assert onnxopt("diff", a, a).stdout == "no differences\n"
    text = onnxopt("diff", a, b, status=1).stdout
    assert "w: 1 of 10000 elements differ" in text
    assert "graph:" not in text
    onnxopt("diff", a, b, "--atol", re.search(r"--atol (\S+)", text)[1])
    onnxopt("diff", a, b, "--rtol=0.011")
    onnxopt("diff", a, b, "--rtol=0.009", status=1)


def test_small_weights_have_the_tolerance_too(make):
    onnxopt("diff", make("a.onnx"), make("b.onnx", TEXT.replace("{1}", "{1.5}")), "--atol=0.5")


def test_nan_equals_only_nan(make):
    a, b = make("a.onnx"), make("b.onnx", corner=np.nan)
    onnxopt("diff", b, b)
    weight = as_json("diff", a, b, "--atol=1e30", status=1)["weights"][1]
    assert (weight["differing"], weight["max_absolute_error"]) == (1, None)


def test_diff_of_structure(make):
    changed = TEXT.replace("Relu", "Tanh").replace("[N,100] x", "[1,100] x")
    a, b = make("a.onnx"), make("b.onnx", changed.replace("[1] b", " b"))
    text = onnxopt("diff", a, b, status=1).stdout
    assert "input x: float[N,100] -> float[1,100]" in text
    assert "Relu: 1 -> 0" in text
    assert "b: float[1] became float" in text
    assert re.search(r"^\+ +y = Tanh", text, re.MULTILINE)
    facts = as_json("diff", a, b, status=1)
    assert not facts["same"]
    assert facts["operators"]["Tanh"] == {"a": 0, "b": 1}


@pytest.mark.parametrize(
    "line",
    ["info", "info a b", "info a --rtol=1", "diff a", "diff a b --atol", "diff a b --rtol -1"],
)
def test_wrong_usage(line):
    assert "error" in onnxopt(*line.split(), status=2).stderr
