"""Products with weights in floats of 4 and 8 bits. The CPU has a kernel for MatMulBnb4 alone."""

import numpy as np
import pytest
from ml_dtypes import float4_e2m1fn, float8_e4m3fn

from support.packed_weights import assert_lowers_packed, floats, random_bytes, steps, unpacked
from support.program import optimize
from support.runtime import run
from support.runtime_operators import assert_differentiates, assert_left, single_node

STORED = ("w", "scales", "global", "x_scale", "bias")


def bnb4(k=64, n=48, *, stored=STORED, given=None, **attributes):
    inputs = {
        "x": floats(2, 3, k if attributes.get("transB", 1) else n),
        "w": random_bytes((n * k + 1) // 2),
        "scales": steps(-(-n * k // 32)),
    }
    settings = {"K": k, "N": n, "block_size": 32, "quant_type": 1} | attributes
    dims = {"x": ["batch", "sequence", inputs["x"].shape[-1]]}
    return single_node("MatMulBnb4", inputs | (given or {}), stored=stored, dims=dims, **settings)


@pytest.mark.parametrize("kind", [0, 1], ids=["fp4", "nf4"])
@pytest.mark.parametrize(("k", "n"), [(64, 48), (37, 21)])
def test_bnb4(k, n, kind):
    assert_lowers_packed(*bnb4(k, n, quant_type=kind, training_mode=kind))


def test_bnb4_without_transposing():
    """The CPU's kernel transposes whatever transB says, so it only gives the matrix."""
    weights = {"w": random_bytes(37 * 11), "scales": steps(26)}
    transposed = run(*bnb4(37, 22, given=weights | {"x": np.eye(37, dtype="f")[None]}))["y0"][0]
    model, feeds = bnb4(37, 22, given=weights, transB=0)
    assert_lowers_packed(model, feeds, oracle=lambda values: {"y0": values["x"] @ transposed.T})


def test_bnb4_with_weights_that_are_fed():
    assert_lowers_packed(*bnb4(stored=()))


def test_bnb4_passes_gradients_and_has_no_parameters():
    model, feeds = bnb4()
    assert_differentiates(model, feeds, ["x"])
    for pipeline in ("", "decompose,", "decompose,simplify,"):
        joint = optimize(model, f"{pipeline}joint(wrt=x,wrt=@parameters)")
        assert [port.name for port in joint.graph.output] == ["y0", "x.grad"]


def product_in_half(x, weights, bias):
    y = x.astype("f") @ weights.astype(np.float16).astype("f").T
    return {"y0": (y if bias is None else y + bias).astype(np.float16)}


def nvfp4(k=64, *, stored=STORED, given=None, **attributes):
    inputs = {
        "x": floats(2, 3, k, dtype=np.float16),
        "w": random_bytes(40, k // 2),
        "scales": steps(40, -(-k // 16), size=8).astype(float8_e4m3fn).view(np.uint8),
        "global": np.array([0.01], "f"),
        "x_scale": np.float32(0.3),
        "bias": floats(40, dtype=np.float16),
    } | (given or {})

    def oracle(feeds):
        numbers = unpacked(inputs["w"], 4).astype(np.uint8).view(float4_e2m1fn).astype("f")
        scales = inputs["scales"].view(float8_e4m3fn).astype("f").repeat(16, 1)[:, :k]
        return product_in_half(feeds["x"], numbers * scales * inputs["global"], inputs["bias"])

    name = "MatMulBlockQuantizedFp4Weight"
    return *single_node(name, inputs, stored=stored, **attributes), oracle


def fp8(block=32, *, given=None, **attributes):
    inputs = {
        "x": floats(2, 3, 80, dtype=np.float16),
        "w": floats(40, 80).astype(float8_e4m3fn),
        "scales": steps(40, -(-80 // block)),
        "x_scale": None,
        "bias": floats(40, dtype=np.float16),
    } | (given or {})

    def oracle(feeds):
        x, scale = feeds["x"].astype("f"), inputs["x_scale"]
        if scale is not None:
            x = np.clip(x / scale, -448, 448).astype(float8_e4m3fn).astype("f") * scale
        weights = inputs["w"].astype("f") * inputs["scales"].repeat(block, 1)[:, :80]
        return product_in_half(x.astype(np.float16), weights, inputs["bias"])

    name, settings = "MatMulBlockQuantizedFp8Weight", {"block_size": block} | attributes
    return *single_node(name, inputs, stored=STORED, opset=21, **settings), oracle


@pytest.mark.parametrize(("k", "stored"), [(64, STORED), (42, STORED), (64, ())])
def test_nvfp4(k, stored):
    model, feeds, oracle = nvfp4(k, stored=stored)
    assert_lowers_packed(model, feeds, oracle=oracle)


@pytest.mark.parametrize("x_scale", [None, np.array([0.004], "f")], ids=["weights", "activations"])
@pytest.mark.parametrize("block", [32, 80])
def test_fp8(block, x_scale):
    model, feeds, oracle = fp8(block, given={"x_scale": x_scale})
    assert_lowers_packed(model, feeds, oracle=oracle)


@pytest.mark.parametrize("case", [nvfp4(), fp8(given={"x_scale": np.float32(0.1)})], ids=["4", "8"])
def test_small_floats_train_only_their_bias(case):
    model, feeds, oracle = case
    seed = floats(2, 3, 40, dtype=np.float16)
    width = feeds["x"].shape[-1]
    units = np.concatenate([np.eye(width) * 0.8, np.zeros((1, width))]).astype(np.float16)
    responses = oracle({"x": units})["y0"].astype("f")
    expected = seed @ (responses[:-1] - responses[-1]).T / 0.8
    for pipeline in ("", "decompose,simplify,"):
        joint = optimize(model, f"{pipeline}joint(wrt=x,wrt=@parameters)")
        results = run(joint, feeds | {"y0.grad": seed})
        assert sorted(results) == ["bias.grad", "x.grad", "y0"]
        # The responses were rounded to float16 with their bias, and forty of them are summed.
        np.testing.assert_allclose(results["x.grad"], expected, atol=2e-2)


@pytest.mark.parametrize(
    ("make", "settings", "name"),
    [
        (bnb4, {"quant_type": 2}, "quant_type"),
        (bnb4, {"block_size": 0}, "block_size"),
        (bnb4, {"block_size": 64}, "absmax"),
        (bnb4, {"N": 2**62}, "N"),
        (bnb4, {"N": 50}, "size of B"),
        (nvfp4, {"block_size": 32}, "weight_scale"),
        (nvfp4, {"given": {"global": steps(2)}}, "weight_scale_2"),
        (fp8, {"block_size": -1}, "block_size"),
        (fp8, {"block_size": 16}, "b_scale"),
        (fp8, {"given": {"x_scale": steps(2)}}, "a_scale"),
    ],
)
def test_refusals(make, settings, name):
    assert_left(make(**settings)[0], name)
