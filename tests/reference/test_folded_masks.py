"""The zeros of a folded weight stay masked, are trained or are refused, by what they show."""

import numpy as np
import pytest
from onnx import numpy_helper
from safetensors.numpy import load_file, save_file

from support import as_model, optimize, refusal, run

RANDOM = np.random.default_rng(0)
MATRIX, KERNEL, BIAS = "onnx::MatMul_7", "onnx::Conv_5", "onnx::Conv_6"
PRODUCT = f'["/dense/MatMul"] y = MatMul (x, "{MATRIX}")'


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def model_of(body, x, tensors):
    sizes, free = ",".join(map(str, x.shape)), ",".join("?" * x.ndim)
    model = as_model(
        f"""<ir_version: 8, opset_import: ["" : 17], producer_name: "pytorch">
        g (float[{sizes}] x) => (float[{free}] y) {{ {body} }}"""
    )
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(array), name) for name, array in tensors.items()
    )
    return model


def assert_gradient_of_product(model, pipeline, name, x, keep):
    seed = normal(len(x), keep.shape[1])
    results = run(optimize(model, pipeline), {"x": x, "y.grad": seed})
    np.testing.assert_allclose(results["y"], run(model, {"x": x})["y"], atol=1e-5)
    np.testing.assert_allclose(results[f"{name}.grad"], x.T @ seed * keep, atol=1e-5)


ONES = np.ones((32, 32), np.float32)
X, W = normal(3, 32), normal(32, 32)
ROW = np.arange(32)[:, None] * ONES
LEVELS = np.int8(np.round(W * 8)) * np.float32(0.013)
TRIANGLES = {"lower": np.tril(ONES), "strictly upper": np.triu(ONES, 1), "wide": np.tril(ONES, 9)}
DOUBTFUL = {
    "pruned or masked": W * (np.abs(W) > 0.5),
    "no diagonal": W * (1 - np.eye(32)),
    "band": W * np.triu(np.tril(ONES, 2), -2),
    "blocks": W * (ROW // 8 == ROW.T // 8),
    "one masked row": W * (ROW != 3),
    "filled triangle": np.tril(W),
    "triangle with holes": W * np.tril(ONES) * (np.abs(W) > 0.1),
    # Nothing tells the first of these from the second.
    "dequantised": LEVELS,
    "levels, a few of them filled": np.where(W.T > -2, LEVELS, 0),
    "levels times a mask": LEVELS * (np.abs(W.T) > 0.02),
    "levels, half of them filled": np.where(W.T > 0, LEVELS, 0),
    "levels without a diagonal": np.where(ROW == ROW.T, 0, LEVELS),
    "levels without a row": np.where(ROW == 3, 0, LEVELS),
    "filled signs": np.where(W.T > -1, np.sign(W), 0),
}
ORDINARY = {
    "zeros": 0 * ONES,
    "identity": np.eye(32),
    "padding row": np.where(ROW == 0, 0, W),
    "dense": W,
}
PIPELINES = ["joint", "decompose,joint,simplify", "simplify,joint"]


@pytest.mark.parametrize("pipeline", [*PIPELINES, "joint(wrt=dense.*)"])
@pytest.mark.parametrize("name", TRIANGLES)
def test_a_triangular_mask_keeps_its_zeros(name, pipeline):
    model = model_of(PRODUCT, X, {MATRIX: W * TRIANGLES[name]})
    assert_gradient_of_product(model, pipeline, MATRIX, X, TRIANGLES[name])


def test_a_mask_that_simplify_has_folded_is_not_forgotten():
    body, keep = "m = Mul (w, keep) y = MatMul (x, m)", TRIANGLES["lower"]
    model = model_of(body, X, {"w": W, "keep": keep})
    assert_gradient_of_product(model, "simplify,joint", "w", X, keep)
    irregular = model_of(body, X, {"w": W, "keep": np.abs(W) > 0.5})
    assert "run joint before simplify" in refusal(irregular, "simplify,joint")


def test_masked_taps_keep_their_zeros():
    keep, x, seed = np.float32([1, 1, 0]), normal(2, 4, 3), normal(2, 5, 1)
    model = model_of(f'y = Conv (x, "{KERNEL}")', x, {KERNEL: normal(5, 4, 3) * keep})
    gradient = run(optimize(model, "joint"), {"x": x, "y.grad": seed})[f"{KERNEL}.grad"]
    np.testing.assert_allclose(gradient, np.einsum("nit,noz->oit", x, seed) * keep, atol=1e-5)


@pytest.mark.parametrize("name", DOUBTFUL)
def test_zeros_that_may_be_a_mask_or_values_are_refused_unless_named(name):
    model = model_of(PRODUCT, X, {MATRIX: DOUBTFUL[name]})
    for pipeline in [*PIPELINES, "joint(wrt=@parameters)", "joint(wrt=dense.*)"]:
        error = refusal(model, pipeline)
        assert f'a mask may have been folded into "{MATRIX}"' in error
        assert "do_constant_folding=False" in error
    assert MATRIX in refusal(optimize(model, "strip-weights"), "joint")
    for naming in (f'"{MATRIX}"', "onnx::*"):
        assert_gradient_of_product(model, f"joint(wrt={naming})", MATRIX, X, ONES)
    assert "x.grad" in {output.name for output in optimize(model, "joint(wrt=x)").graph.output}


@pytest.mark.parametrize("name", ORDINARY)
def test_the_zeros_of_ordinary_weights_are_trained(name):
    model = model_of(PRODUCT, X, {MATRIX: ORDINARY[name]})
    assert_gradient_of_product(model, "joint", MATRIX, X, ONES)


@pytest.mark.parametrize("name", ["pruned or masked", "filled triangle"])
def test_a_weight_that_kept_its_name_is_trained_whole(name):
    model = model_of("y = MatMul (x, w)", X, {"w": DOUBTFUL[name]})
    assert_gradient_of_product(model, "joint", "w", X, ONES)


def test_a_few_masked_elements_are_found_in_a_large_matrix():
    hollow = normal(1024, 1024) * (1 - np.eye(1024))
    assert MATRIX in refusal(model_of(PRODUCT, normal(1, 1024), {MATRIX: hollow}), "joint")


def test_the_padding_row_of_a_small_tied_table_is_no_mask():
    table = normal(5, 32) * (np.arange(5)[:, None] > 0)
    body = f"i = ArgMax (x) e = Gather (table, i) s = ReduceSum (e) h = Add (x, s) {PRODUCT}"
    body = body.replace("MatMul (x,", "MatMul (h,").replace("Sum (e)", "Sum <keepdims = 0> (e)")
    joint = optimize(model_of(body, X, {"table": table, MATRIX: table.T}), "joint")
    assert f"{MATRIX}.grad" in {output.name for output in joint.graph.output}


def test_a_pruned_kernel_with_a_folded_normalization_is_trained_whole():
    x, kernel = normal(2, 4, 3), normal(5, 4, 3) * (normal(5, 4, 3) > 0)
    model = model_of(f'y = Conv (x, "{KERNEL}", "{BIAS}")', x, {KERNEL: kernel, BIAS: normal(5)})
    results = run(optimize(model, "joint"), {"x": x, "y.grad": normal(2, 5, 1)})
    assert results[f"{KERNEL}.grad"].all()


def test_a_stripped_model_keeps_the_mask_and_takes_a_file_without_it(tmp_path):
    keep, file = TRIANGLES["lower"], tmp_path / "w.safetensors"
    bare = optimize(model_of(PRODUCT, X, {MATRIX: W * keep}), f'strip-weights(file="{file}")')
    assert load_file(file).keys() == {MATRIX}
    save_file({MATRIX: np.tril(W)}, file)
    bound = optimize(bare, f'bind-weights(file="{file}")')
    assert_gradient_of_product(bound, "joint", MATRIX, X, keep)
