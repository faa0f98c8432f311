"""set-shapes and extract."""

import numpy as np
import pytest

from support import (
    as_model,
    assert_same_outputs,
    make_inputs,
    op_counts,
    optimize,
    refusal,
    run,
    shared_files,
)

NET = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[batch,4] x, float[batch,2] z) => (float[batch,2] y, float[flat] rest)
<float[2] w = {1, 2}, int64[1] all = {-1}, float[batch,4] r> {
  r = Relu (x)
  a, b = Split <axis = 1, num_outputs = 2> (r)
  s = Mul (a, w)
  y = Add (s, z)
  rest = Reshape (b, all)
}"""

STATIC = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[1,4] x, bool c) => (float[1,4] y) <float[1,4] r> {
  r = Relu (x)
  y = If (c) <then_branch = a () => (float[1,4] t) { t = Neg (r) },
              else_branch = b () => (float[1,4] e) { e = Abs (r) }>
}"""


def shapes(values):
    return {
        value.name: [
            dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
            for dim in value.type.tensor_type.shape.dim
        ]
        for value in values
    }


def test_a_fixed_dimension_reaches_every_declaration():
    fixed = optimize(NET, "set-shapes(batch=5)")
    assert shapes(fixed.graph.input) == {"x": [5, 4], "z": [5, 2]}
    assert shapes(fixed.graph.output) == {"y": [5, 2], "rest": [10]}
    assert shapes(fixed.graph.value_info) == {"r": [5, 4]}
    feeds = make_inputs(NET, 5)
    assert_same_outputs(run(fixed, feeds), run(NET, feeds))


def test_dimensions_are_renamed_at_once():
    model = (
        '<ir_version: 10, opset_import: ["" : 21]> g (float[a,b] x) => (float[a,b] y) {y = Neg (x)}'
    )
    swapped = optimize(model, "set-shapes(a=b, b=a)")
    assert shapes([*swapped.graph.input, *swapped.graph.output]) == {
        "x": ["b", "a"],
        "y": ["b", "a"],
    }


@pytest.mark.parametrize(
    ("shape", "expected", "fed"),
    [
        ("[N,4]", ["N", 4], (3, 4)),
        ("[?,2]", [None, 2], (5, 2)),
        ("[2,N,4]", [2, "N", 4], (2, 3, 4)),
    ],
)
def test_freeing_drops_what_no_longer_holds(shape, expected, fed):
    freed = optimize(STATIC, f"set-shapes(x={shape})")
    assert shapes(freed.graph.output) == {"y": expected}
    result = run(freed, {"x": np.ones(fed, np.float32), "c": np.array(True)})
    np.testing.assert_array_equal(result["y"], -np.ones(fed))


@pytest.mark.parametrize(
    ("pipeline", "words", "status"),
    [
        ("set-shapes(bacth=1)", '"batch"', 1),
        ("set-shapes(xx=[1])", '"x"', 1),
        ("set-shapes(batch=-1)", "no size", 2),
        ("set-shapes", "batch=1", 2),
        ("extract(output=rst)", '"rest"', 1),
        ("extract(output=2)", "2", 1),
        ("extract", "output=", 2),
    ],
)
def test_mistakes(pipeline, words, status):
    assert words in refusal(NET, pipeline, status=status)


def test_a_default_must_still_fit():
    model = NET.replace("float[batch,2] z)", "float[batch,2] z, float[n] w)")
    assert "default" in refusal(model, "set-shapes(n=3)")


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_zoo_models_get_static_outputs(path):
    feeds = dict(np.load(path.with_suffix(".inputs.npz")))
    options = ", ".join(f'"{name}"={list(value.shape)}' for name, value in feeds.items())
    fixed = optimize(path, f"set-shapes({options})")
    results = run(fixed, feeds)
    assert_same_outputs(results, run(path, feeds))
    assert shapes(fixed.graph.output) == {n: list(value.shape) for n, value in results.items()}


def test_the_halves_of_a_cut_compose():
    head = optimize(NET, "extract(output=b, output=a)")
    tail = optimize(NET, "extract(input=a, input=b)")
    assert list(shapes(head.graph.input)) == ["x"]
    assert list(shapes(head.graph.output)) == ["b", "a"]
    assert not head.graph.initializer
    assert shapes(tail.graph.input) == {"a": ["batch", 2], "b": ["batch", 2], "z": ["batch", 2]}
    feeds = make_inputs(NET)
    middle = run(head, {"x": feeds["x"]})
    assert_same_outputs(run(tail, middle | {"z": feeds["z"]}), run(NET, feeds))


def test_a_cut_at_one_of_two_results_keeps_the_node():
    cut = optimize(NET, "extract(input=a)")
    feeds = make_inputs(cut)
    results = run(cut, feeds)
    np.testing.assert_allclose(results["y"], feeds["a"] * [1, 2] + feeds["z"], rtol=1e-6)
    np.testing.assert_array_equal(results["rest"], np.maximum(feeds["x"], 0)[:, 2:].ravel())


def test_indices_weights_and_captures():
    assert list(shapes(optimize(NET, "extract(output=1)").graph.output)) == ["rest"]
    assert list(shapes(optimize(NET, "extract(input=w, output=s)").graph.input)) == ["w", "x"]
    branches = optimize(STATIC, "extract(input=r)")
    assert [node.op_type for node in branches.graph.node] == ["If"]
    assert branches.graph.output == as_model(STATIC).graph.output


@pytest.mark.parametrize("path", shared_files("zoo/*.onnx"), ids=lambda path: path.stem)
def test_fixed_zoo_models_simplify_to_no_shape_node(path):
    feeds = np.load(path.with_suffix(".inputs.npz"))
    options = ", ".join(f'"{name}"={list(value.shape)}' for name, value in feeds.items())
    assert "Shape" not in op_counts(optimize(path, f"set-shapes({options}),simplify"))


@pytest.mark.parametrize(
    ("node", "fitting", "contradicting"),
    [
        ("Add (x, w)", "[1,3]", "[2,4]"),
        ("MatMul (x, w)", "[5,2]", "[5,3]"),
        ("Gemm <transB = 1> (x, w)", "[5,3]", "[5,2]"),
        ("Gemm (x, w)", "[5,2]", "[1,5,2]"),
        ("Concat <axis = -2> (x, w)", "[5,3]", "[2,4]"),
        ("Reshape (x, shape)", "[3,2]", "[3,3]"),
        ("Reshape (x, rest)", "[4,2]", "[3,3]"),
        ("Transpose <perm = [1, 0]> (x)", "[3,2]", "[3,2,1]"),
        ("Conv <group = 2> (x, k)", "[1,4,9]", "[1,2,9]"),
        ("ConvTranspose (x, k)", "[1,2,9]", "[1,3,9]"),
    ],
)
def test_set_shapes_refuses_what_a_node_cannot_take(
    node: str, fitting: str, contradicting: str
) -> None:
    model = f"""<ir_version: 10, opset_import: ["" : 18]>
        g (float[?,?] x) => (float[?,?] y)
        <float[2,3] w = {{1,2,3,4,5,6}}, float[2,2,1] k = {{1,2,3,4}},
         int64[2] shape = {{2,3}}, int64[2] rest = {{2,-1}}> {{ y = {node} }}"""
    optimize(model, f"set-shapes(x={fitting})")
    assert "cannot run" in refusal(model, f"set-shapes(x={contradicting})")


def test_a_key_that_names_nothing_is_shown_once():
    model = '<ir_version: 10, opset_import: ["" : 18]> g (float[N] x) => (y) { y = Relu (x) }'
    assert 'set-shapes: "batch" matches no' in refusal(model, "set-shapes(batch=1)")
    assert 'for a name, write "3"' in refusal(model, "set-shapes(3=[1])")
