"""Operators that Python declares."""

import numpy as np
import onnx
import pytest

import onnxopt
from onnxopt.graph import ElementType, Operator, load
from support import ROOT, assert_close, run

MODEL = b"""<ir_version: 10, opset_import: ["" : 18, "com.acme" : 1]>
g (float[N,4] x) => (float[?,?] y) <float[1,4] w = {1, 2, 3, 4}> {
  wide = com.acme.Repeat <times = 20> (x)
  row = com.acme.Repeat <times = 20> (w)
  y = Mul (wide, row)
}"""
DECLARATION = "com.acme.Repeat<times = @times>(x)"
DECOMPOSED = f"{DECLARATION} => Tile(x, [1, @times])"


def repeated_shape(node, output):
    rows, width = node.input(0).shape
    return node.input(0).element_type, [rows, width * node.attribute("times")]


def repeat(node, inputs, output):
    return np.tile(inputs[0].numpy(), (1, node.attribute("times")))


@pytest.mark.parametrize("operator", [DECOMPOSED, Operator(DECLARATION, repeated_shape)])
def test_a_model_that_is_loaded_already_learns_the_shapes(operator):
    model = load(MODEL)
    wide = next(iter(model.graph)).output()
    assert wide.shape is None
    model.declare_operator(operator)
    assert str(model.graph.outputs[0].type) == str(wide.type) == "float[N,80]"


def test_a_kernel_folds_constants():
    operator = Operator(DECLARATION, repeated_shape, repeat)
    result = onnx.load_from_string(onnxopt.run(MODEL, "fold", operators=operator))
    assert [node.op_type for node in result.graph.node] == ["Repeat", "Mul"]
    lowered = onnxopt.run(result, "decompose", operators=[DECOMPOSED])
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    assert_close(run(lowered, {"x": x})["y"], np.tile(x * np.float32([1, 2, 3, 4]), (1, 20)))


@pytest.mark.parametrize(
    "operator",
    [
        Operator(DECLARATION, repeated_shape, lambda *_: None),
        Operator(f"{DECLARATION} is random", repeated_shape, repeat),
        Operator(DECLARATION, lambda *_: None, repeat),
    ],
    ids=["declines", "random", "no shape"],
)
def test_what_is_not_folded(operator):
    assert onnxopt.run(MODEL, "fold", operators=operator) == onnxopt.run(MODEL, "none")


def test_check_finds_a_kernel_that_disagrees_with_the_decomposition():
    assert onnxopt.check(MODEL, "fold", operators=Operator(DECOMPOSED, kernel=repeat)).passed
    wrong = Operator(DECOMPOSED, kernel=lambda *arguments: -repeat(*arguments))
    with pytest.raises(onnxopt.CheckError, match="fold"):
        onnxopt.check(MODEL, "fold", operators=wrong)


def test_a_result_of_another_type_is_an_error():
    wrong = Operator(DECOMPOSED, kernel=lambda *_: np.ones(80, np.float64))
    with pytest.raises(onnxopt.Error, match=r"gives double\[80\] for output 0, which is float"):
        onnxopt.run(MODEL, "fold", operators=wrong)


@pytest.mark.parametrize("callback", ["shapes", "kernel"])
def test_an_exception_comes_back_and_nothing_is_written(callback, tmp_path):
    operator = Operator(DECOMPOSED, **{callback: lambda *_: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        onnxopt.run(MODEL, "fold", tmp_path / "out.onnx", operators=operator)
    assert not list(tmp_path.iterdir())


def test_what_a_callback_keeps_expires():
    kept = []

    def keep(node, inputs, output):
        kept.extend([node.input(0), node, *inputs])

    shapes = Operator(DECLARATION, lambda *_: (ElementType.FLOAT, [1, 80]), keep)
    onnxopt.run(MODEL, "fold", operators=shapes)
    for use in (lambda: kept[0].name, lambda: kept[1].op_type, lambda: kept[2].numpy()):
        with pytest.raises(onnxopt.Error):
            use()


def test_a_trainer_trains_through_it():
    pipeline = "decompose,loss(kind=mean),joint,optimizer(kind=sgd,lr=1)"
    trainer = onnxopt.Trainer(MODEL, pipeline, operators=DECOMPOSED)
    trainer.step({"x": np.ones((2, 4), np.float32)})
    assert_close(trainer.weights()["w"], np.float32([[0.75, 1.75, 2.75, 3.75]]))


def test_a_malformed_declaration_declares_nothing():
    model = load(MODEL)
    with pytest.raises(onnxopt.Error, match="the end of the declaration"):
        model.declare_operator(f"{DECOMPOSED} def f(x) = x")
    assert next(iter(model.graph)).output().shape is None


def test_the_manuals_example(capsys):
    page = (ROOT / "docs" / "custom-operators.md").read_text()
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out == "1\n"
