"""The Python package's functions, against the program."""

import json
import pickle
import subprocess
import sys
import threading
import warnings

import numpy as np
import onnx
import pytest

import onnxopt
import support
from onnxopt import testing
from support.program import ROOT

CLASSIFIER = ROOT / "examples" / "classifier.onnxtxt"
UNUSED = b"""<ir_version: 10, opset_import: ["" : 18]>
g (float[2] x) => (float[2] y) <float[2] w = {1, 2}, float[2] idle = {3, 4}> { y = Mul (x, w) }"""


def test_every_kind_of_model_gives_the_programs_bytes(tmp_path):
    source, expected = tmp_path / "in.onnx", tmp_path / "expected.onnx"
    support.onnxopt("-p", "none", CLASSIFIER, "-o", source)
    support.onnxopt("-p", "joint", source, "-o", expected)
    data, proto = source.read_bytes(), onnx.load(source)
    for model in (source, str(source), data, bytearray(data), memoryview(data)):
        assert onnxopt.run(model, "joint") == expected.read_bytes()
    assert onnxopt.run(proto, "joint") == onnx.load(expected)
    assert proto == onnx.load(source)
    for index, model in enumerate((source, data, proto)):
        output = tmp_path / f"{index}.onnx"
        assert onnxopt.run(model, "joint", str(output)) == output
        assert output.read_bytes() == expected.read_bytes()


def test_the_default_pipeline_is_simplify():
    assert onnxopt.run(UNUSED) == onnxopt.run(UNUSED, "simplify") != onnxopt.run(UNUSED, "none")


@pytest.mark.parametrize("wrap", [str, lambda path: [path]])
def test_rule_files_are_used(wrap):
    folder = ROOT / "examples" / "rules"
    result = onnxopt.run(folder / "subtract.onnxtxt", "rewrite", rules=wrap(folder / "my.rules"))
    assert onnxopt.info(result)["operators"] == {"Add": 1, "Neg": 1, "Sub": 1}


def test_an_error_carries_its_diagnostic(tmp_path):
    path = tmp_path / "bad.onnxtxt"
    path.write_bytes(UNUSED.replace(b"Mul (", b"Mul (("))
    with pytest.raises(onnxopt.Error) as caught:
        onnxopt.run(path, output=tmp_path / "out.onnx")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kind, error.file, error.line) == ("model", str(path), 2)
    assert str(error).startswith(f"{path}:2:{error.column}: {error.message}")
    assert error.message in support.onnxopt(path, status=1).stderr
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("model", "pipeline", "kind", "text"),
    [
        (CLASSIFIER, "simplfy", "usage", "simplify"),
        (CLASSIFIER, "none\0,joint", "usage", "null character"),
        (CLASSIFIER, "joint(wrt=nothing)", "pass", "nothing"),
        ("-", "none", "io", "-"),
        (b"", "none", "model", "empty"),
    ],
)
def test_failures_have_kinds(model, pipeline, kind, text):
    with pytest.raises(onnxopt.Error, match=text) as caught:
        onnxopt.run(model, pipeline)
    assert caught.value.kind == kind


def test_other_objects_are_no_models():
    with pytest.raises(TypeError, match="GraphProto"):
        onnxopt.run(onnx.GraphProto())


def test_warnings_are_pythons():
    with pytest.warns(onnxopt.ModelWarning, match="idle") as caught:
        onnxopt.run(UNUSED, "joint")
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(), pytest.raises(onnxopt.ModelWarning):
        warnings.simplefilter("error")
        onnxopt.run(UNUSED, "joint")


def test_the_data_is_the_programs(tmp_path):
    output = tmp_path / "joint.onnx"
    facts = onnxopt.summary(CLASSIFIER, "joint,simplify", output)
    printed = json.loads(support.onnxopt("--json", "-p", "joint,simplify", CLASSIFIER).stderr)
    assert facts == {key: printed[key] for key in ("before", "after", "rules", "notes")}
    printed = json.loads(support.onnxopt("info", "--json", output).stdout)
    assert onnxopt.info(output) | {"warnings": []} == printed
    assert onnxopt.signature(output) == support.signature(onnx.load(output))
    assert onnxopt.signature(CLASSIFIER) is None
    listing = support.onnxopt("--list-passes").stdout
    assert "joint" in onnxopt.passes()
    assert all(name in listing and text in listing for name, text in onnxopt.passes().items())
    assert support.onnxopt("--version").stdout == f"onnxopt {onnxopt.__version__}\n"


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, cwd=ROOT / "python", text=True, timeout=120)


def test_the_gil_is_released(tmp_path):
    """The library waits on a pipe that only another thread of the same interpreter fills."""
    code = """if True:
        import os, sys, threading, onnxopt
        os.mkfifo(sys.argv[1])
        def fill():
            with open(sys.argv[1], "w") as pipe:
                pipe.write(sys.argv[2])
        threading.Thread(target=fill).start()
        print(onnxopt.info(sys.argv[1])["nodes"])"""
    assert python(code, tmp_path / "pipe", UNUSED.decode()) == "1\n"


def test_threads_do_not_disturb_each_other():
    results = []
    threads = [
        threading.Thread(target=lambda: results.append(onnxopt.run(CLASSIFIER, "joint,simplify")))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [onnxopt.run(CLASSIFIER, "joint,simplify")] * 4


def test_from_path_to_path_the_weights_are_never_held(tmp_path):
    size = 128 << 20
    model = onnx.parser.parse_model(UNUSED.decode().replace("[2]", f"[{size // 4}]"))
    del model.graph.initializer[1:]
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = weight.EXTERNAL
    weight.external_data.add(key="location", value="weights")
    (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
    with open(tmp_path / "weights", "wb") as file:
        file.truncate(size)
    code = """if True:
        import sys, onnxopt
        onnxopt.run(sys.argv[1], output=sys.argv[2])
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    peak = int(python(code, tmp_path / "in.onnx", tmp_path / "out.onnx")) << 10
    assert (tmp_path / "out.onnx.data").stat().st_size >= size > 2 * peak
    (tmp_path / "out.onnx.data").unlink()


def test_agreement_reports_the_largest_errors():
    expected = {"a": np.array([100.0, np.nan, np.inf]), "b": [np.array(0.5), None, "text"]}
    actual = {"a": np.array([100.25, np.nan, np.inf]), "b": [np.array(0.625), None, "text"]}
    agreement = testing.assert_outputs_close(actual, expected, rtol=0.25, atol=0)
    assert agreement == testing.Agreement(0.25, 0.25, "a", "b.0")
    with pytest.raises(
        AssertionError, match=r"absolute error 0.25 in a.*relative error 0.25 in b.0"
    ):
        testing.assert_outputs_close(actual, expected, rtol=0.2, atol=0)


@pytest.mark.parametrize(
    ("actual", "expected", "text"),
    [
        (np.array([np.nan]), np.array([1.0]), "1 of 1"),
        (np.array([1.0]), np.array([np.inf]), "1 of 1"),
        (np.array([2**60 + 1]), np.array([2**60]), "1 of 1"),
        (np.zeros(2), np.zeros((1, 2)), r"expected float64\[1, 2\]"),
        (np.zeros(2, np.float32), np.zeros(2), "float32"),
        (np.zeros(2), None, "None"),
        ("a", "bc", "expected 'bc'"),
        ({}, {"w": 1}, "w: missing"),
        ({"w": 1}, {}, "w: not expected"),
    ],
)
@pytest.mark.parametrize("name", [name for name in testing.__all__ if name.startswith("assert")])
def test_disagreements_fail(name, actual, expected, text):
    with pytest.raises(AssertionError, match=text):
        getattr(testing, name)({"x": actual}, {"x": expected})
