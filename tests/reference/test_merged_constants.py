"""Constants are merged only where the new one fits its type."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from support import op_counts, optimize

BFLOAT16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


def scaled(kind: str, op: str, w: np.ndarray, c: np.ndarray) -> onnx.ModelProto:
    """A product of one row with the matrix `w`, and then `op` by `c`."""
    code = helper.np_dtype_to_tensor_dtype(w.dtype)
    rows, columns = w.shape
    tail = [1] if kind.startswith("Conv") else []
    stored = (w.T if kind == "Conv" else w).reshape(*(w.T if kind == "Conv" else w).shape, *tail)
    graph = helper.make_graph(
        [helper.make_node(kind, ["x", "w"], ["p"]), helper.make_node(op, ["p", "c"], ["y"])],
        "scaled",
        [helper.make_tensor_value_info("x", code, [1, rows, *tail])],
        [helper.make_tensor_value_info("y", code, [1, columns, *tail])],
        [numpy_helper.from_array(stored, "w"), numpy_helper.from_array(c, "c")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)


@pytest.mark.parametrize("kind", ["MatMul", "Gemm", "Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("dtype", "op", "w", "c"),
    [
        (np.float16, "Div", [[5e-4], [5e-4]], 32768),
        (np.float16, "Mul", [[5e-4], [5e-4]], 1e-3),
        (np.float16, "Div", [[5e-4], [2000]], 32768),
        (np.float16, "Div", [[5e-4, 2000], [5e-4, 2000]], 32768),
        (np.float16, "Mul", [[300], [1]], 300),
        (BFLOAT16, "Mul", [[1e-30], [1e-30]], 1e-20),
        (BFLOAT16, "Mul", [[1e30], [1]], 1e20),
        (np.float32, "Div", [[1e-30], [1e-30]], 1e20),
        (np.float32, "Mul", [[1e-36], [1e-36]], 1e-6),
        (np.float32, "Mul", [[1e35], [1]], 1e5),
        (np.float64, "Mul", [[1e-200], [1e-200]], 1e-200),
        (np.float64, "Div", [[1e200], [1]], 1e-200),
    ],
)
def test_a_scale_that_leaves_the_range_stays(kind, dtype, op, w, c):
    model = scaled(kind, op, np.array(w, dtype), np.array(c, dtype))
    assert op_counts(optimize(model, "simplify"))[op] == 1


@pytest.mark.parametrize("kind", ["MatMul", "Conv"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_ordinary_weights_near_zero_do_not_prevent_merging(kind, dtype):
    rng = np.random.default_rng(0)
    w = rng.normal(0, 0.02, (64, 64))
    w[0, :2], w[:, 2] = (1e-6, 1e-40), 0
    model = scaled(kind, "Mul", w.astype(dtype), np.array(0.3, dtype))
    result = optimize(model, "simplify")
    assert op_counts(result) == {kind: 1}
    feeds = {"x": rng.normal(size=(1, 64, 1) if kind == "Conv" else (1, 64)).astype(dtype)}
    before, after = (ReferenceEvaluator(m).run(None, feeds)[0] for m in (model, result))
    np.testing.assert_allclose(after, before, atol=2e-4)


def test_a_factor_that_float16_cannot_hold_does_not_become_alpha():
    text = """<ir_version: 10, opset_import: ["" : 18]>
    g (float16[1,2] x, float16[2,1] w) => (float16[1,1] y) <float16 d = {30720}> {
      p = Gemm <alpha = 0.001> (x, w)
      y = Div (p, d)
    }"""
    assert op_counts(optimize(text, "simplify"))["Div"] == 1


@pytest.mark.parametrize("product", ["MatMul", "Gemm"])
def test_a_row_of_biases_becomes_a_vector(product):
    text = f"""<ir_version: 8, opset_import: ["" : 15]>
    g (float[N,1] x) => (float[N,2] y) <float[1,2] w = {{2, 3}}, float[1,2] b = {{5, 7}}> {{
      p = {product} (x, w)
      y = Add (p, b)
    }}"""
    result = optimize(text, "simplify")
    bias = next(t for t in result.graph.initializer if t.name == result.graph.node[0].input[2])
    assert (bias.name, numpy_helper.to_array(bias).tolist()) == ("b", [5, 7])
