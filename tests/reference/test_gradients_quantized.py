"""Gradients pass straight through quantised models, or `joint` says where they cannot."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

from support import (
    Values,
    as_model,
    assert_close,
    check_gradients,
    op_counts,
    optimize,
    refusal,
    run,
    runner,
)

SETTINGS = "float s = {0.5}, int8 z = {0}"


def model(body: str, x: str = "4", y: str = "?", opset: int = 19, **arrays: Any) -> onnx.ModelProto:
    made = as_model(f"""<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>
      g (float[{x}] x) => (float[{y}] y) <{SETTINGS}> {{ {body} }}""")
    made.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()
    )
    return made


def with_seed(forward: onnx.ModelProto, x: Any) -> Values:
    feeds = {"x": np.asarray(x, np.float32)}
    seed = np.random.default_rng(1).standard_normal(run(forward, feeds)["y"].shape)
    return feeds | {"y.grad": seed.astype(np.float32)}


def assert_gradient_of(real: onnx.ModelProto, quantized: onnx.ModelProto, x: Any) -> None:
    """The quantised model's gradient is the finite difference of the real one."""
    forward = runner(real)
    for pipeline in ["joint(wrt=x)", "decompose,joint(wrt=x),simplify"]:
        check_gradients(
            optimize(quantized, pipeline),
            with_seed(real, x),
            forward=lambda feeds: forward({"x": feeds["x"]}),
        )


LOOP = """r = Loop (two, "", q)
  <body = b (int64 i, bool go, T[1,1,2,4] h) => (bool on, T[1,1,2,4] n)
  { on = Identity (go) n = Slice (h, last, far, last, last) }>"""
BETWEEN = {
    "pool": "r = MaxPool <kernel_shape = [2, 2]> (q)",
    "concat": "r = Concat <axis = 2> (q, q)",
    "pad": 'r = Pad <mode = "reflect"> (q, pads)',
    "resize": 'r = Resize <mode = "nearest"> (q, "", scales)',
    "split": "a, r = Split <axis = 3, num_outputs = 2> (q)",
    "relu": "r = Relu (q)",
    "where": "w = Cast <to = 6> (q) n = Neg (w) c = Where (mask, w, n) r = CastLike (c, q)",
    "maximum": "n = Neg (q) r = Max (q, n)",
    "reduce": "r = ReduceMax (q, last)",
    "expand": "t = Tile (q, tiles) r = Expand (t, tiles)",
    "wide": "w = Cast <to = 6> (q) d = Add (w, w) r = CastLike (d, q)",
    "indices": "w = Cast <to = 6> (q) v, i = TopK (w, pair) r = GatherElements <axis = 3> (q, i)",
    "long": " ".join(f"t{i + 1} = Transpose (t{i})" for i in range(20))
    .replace("(t0)", "(q)")
    .replace("t20", "r"),
    "loop": LOOP,
    "branch": """r = If (yes) <then_branch = a () => (T[1,1,2,4] n) { n = Neg (q) },
      else_branch = b () => (T[1,1,2,4] m) { m = Identity (q) }>""",
    "scan": """r = Scan (q) <num_scan_inputs = 1,
      body = b (T[1,2,4] row) => (T[1,2,4] n) { n = Neg (row) }>""",
}


@pytest.mark.parametrize("name", BETWEEN)
def test_what_runs_on_levels_has_its_float_gradient(name: str) -> None:
    arrays = {
        "pads": [0, 0, 1, 1, 0, 0, 0, 1],
        "scales": np.float32([1, 1, 2, 2]),
        "mask": [True, False, False, True],
        "tiles": [2, 1, 1, 1],
        "last": [-1],
        "far": [-9],
        "pair": [2],
        "two": 3,
        "yes": True,
    }
    between = BETWEEN[name]
    real = between.replace("T[", "float[").replace("to = 6", "to = 1")
    levels = between.replace("T[", "int8[")
    shapes: dict[str, Any] = {"x": "1,1,2,4", "y": "?,?,?,?"} | arrays
    assert_gradient_of(
        model(f"q = Identity (x) {real} y = Identity (r)", **shapes),
        model(f"q = QuantizeLinear (x, s, z) {levels} y = DequantizeLinear (r, s, z)", **shapes),
        [[[[1, -2, 3.5, 0.5], [-1.5, 2, 4, -3]]]],
    )


PRODUCTS = {
    "MatMul": ((2, 3), (3, 4), (4,), ""),
    "Conv": ((1, 2, 4, 4), (4, 1, 2, 2), (4, 1, 1, 1), "<group = 2, pads = [1, 0, 1, 0]>"),
}


@pytest.mark.parametrize("opset", [10, 13, 21])
@pytest.mark.parametrize("per_axis", [False, True])
@pytest.mark.parametrize("requantized", [False, True])
@pytest.mark.parametrize("op", PRODUCTS)
def test_quantised_products(op: str, requantized: bool, per_axis: bool, opset: int) -> None:
    x_shape, w_shape, layout, attributes = PRODUCTS[op]
    rng = np.random.default_rng(0)
    levels = rng.integers(100, 120, w_shape).astype(np.uint8)
    scale = np.float32([0.1, 0.2, 0.05, 0.3] if per_axis else 0.1)
    # onnxruntime's convolutions want one zero point for all channels.
    zero = np.uint8([108, 110, 112, 105] if per_axis and op == "MatMul" else 110)
    spread = [a.reshape(layout) if a.ndim else a for a in (scale, zero)]
    arrays: dict[str, Any] = {
        "x": ",".join(map(str, x_shape)),
        "y": ",".join("?" * len(x_shape)),
        "opset": opset,
        "w": levels,
        "ws": scale,
        "wz": zero,
        "xz": np.uint8(120),
        "by": spread[0].reshape(layout[:-1]) if per_axis and op == "Conv" else scale,
        "real": ((levels.astype(np.float32) - spread[1]) * spread[0]),
    }
    body = (
        f"p = QLinear{op} {attributes} (q, s, xz, w, ws, wz, s, xz) y = DequantizeLinear (p, s, xz)"
        if requantized
        else f"""p = {op}Integer {attributes} (q, w, xz, wz)
          f = Cast <to = 1> (p) k = Mul (s, by) y = Mul (f, k)"""
    )
    assert_gradient_of(
        model(f"y = {op} {attributes} (x, real)", **arrays),
        model(f"q = QuantizeLinear (x, s, xz) {body}", **arrays),
        rng.standard_normal(x_shape),
    )


def test_a_quantised_convolution_saturates_and_trains_its_scales_as_its_parts_do() -> None:
    arrays: dict[str, Any] = {
        "x": "1,1,6",
        "y": "?,?,?",
        "w": np.int8([[[60, -30]], [[10, 20]]]),
        "ws": np.float32([0.1, 0.3]),
        "wz": np.int8([0, 0]),
        "b": np.int32([700, -150]),
        "ys": np.float32(0.31),
    }
    parts = """a = DequantizeLinear (q, s, z) k = DequantizeLinear <axis = 0> (w, ws, wz)
      bs = Mul (s, ws) bias = DequantizeLinear <axis = 0> (b, bs) c = Conv (a, k, bias)
      p = QuantizeLinear (c, ys, z)"""
    results = []
    for product in ["p = QLinearConv (q, s, z, w, ws, wz, ys, z, b)", parts]:
        body = f"q = QuantizeLinear (x, s, z) {product} y = DequantizeLinear (p, ys, z)"
        made = model(body, **arrays)
        joint = optimize(made, "joint(wrt=x, wrt=s, wrt=ws, wrt=ys)")
        results.append(run(joint, with_seed(made, [[[9, -4, 1, 0.7, -2, 3]]])))
    assert results[0]["y"].max() == np.float32(0.31) * 127
    for name, expected in results[1].items():
        assert_close(results[0][name], expected, name, atol=1e-3)


def test_both_factors_may_vary_and_have_a_zero_point_for_each_row() -> None:
    """onnxruntime has no kernel for this form, so the product is cut out of the joint graph."""
    body = """q = QuantizeLinear (x, s, z) p = MatMulInteger (q, q, rows, columns)
      y = Cast <to = 1> (p)"""
    rows, columns = np.int8([1, -2]), np.int8([3, 5])
    joint = optimize(
        model(body, x="2,2", y="2,2", rows=rows, columns=columns),
        "joint(wrt=x),extract(output=x.grad)",
    )
    x, seed = np.float32([[1, 2], [-3, 4]]), np.float32([[1, 2], [4, 8]])
    expected = 2 * (seed @ (2 * x - columns).T + (2 * x - rows[:, None]).T @ seed)
    assert_close(run(joint, {"x": x, "y.grad": seed})["x.grad"], expected)


def test_a_shift_rescales_levels() -> None:
    body = """q = QuantizeLinear (x, s) r = BitShift <direction = "RIGHT"> (q, places)
      y = DequantizeLinear (r, s)"""
    assert_gradient_of(
        model("y = Div (x, by)", by=np.float32([1, 2, 4, 8])),
        model(body, places=np.uint8([0, 1, 2, 3])),
        [8, 16, 24, 32],
    )


def test_float8_levels_do_not_round_the_gradient() -> None:
    body = "q = Cast <to = 17> (x) r = Identity (q) y = Cast <to = 1> (r)"
    feeds = {"x": np.float32([1, 2, 3, 4]), "y.grad": np.float32([1e-6, 1.01, 3e4, -7])}
    joint = optimize(model(body), "joint(wrt=x)")
    assert run(joint, feeds)["x.grad"].tolist() == feeds["y.grad"].tolist()


class Samples(quantization.CalibrationDataReader):
    def __init__(self, x: Any) -> None:
        self.left = [{"x": x}]

    def get_next(self) -> Values | None:
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_onnxruntimes_quantisers(form: str, per_channel: bool, tmp_path: Path) -> None:
    rng = np.random.default_rng(0)
    body = """c = Conv <pads = [1, 1, 1, 1]> (x, k, b) r = Relu (c)
      p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r) f = Reshape (p, rows)
      y = MatMul (f, w)"""
    weights = {"k": (4, 3, 3, 3), "b": (4,), "w": (64, 5)}
    arrays: dict[str, Any] = {n: np.float32(rng.standard_normal(s)) for n, s in weights.items()}
    real = model(body, x="N,3,8,8", y="N,5", opset=17, rows=[0, 64], **arrays)
    x = rng.standard_normal((8, 3, 8, 8)).astype(np.float32)
    source, target = tmp_path / "real.onnx", tmp_path / "int8.onnx"
    onnx.save(real, source)
    options = {"per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(
            source, target, weight_type=quantization.QuantType.QUInt8, **options
        )
    else:
        quantization.quantize_static(
            source, target, Samples(x), quantization.QuantFormat[form], **options
        )
    marker = {"dynamic": "ConvInteger", "QDQ": "QuantizeLinear", "QOperator": "QLinearConv"}[form]
    assert op_counts(onnx.load(target))[marker]
    feeds = with_seed(real, x)
    ours, true = (
        run(optimize(path, "decompose,joint(wrt=x)"), feeds)["x.grad"] for path in (target, source)
    )
    assert np.linalg.norm(ours - true) < 0.25 * np.linalg.norm(true)


BY_HAND = "d = Div (x, s) r = Round (d) c = Clip (r, low, high) bad = Cast <to = {}> (c) "
BACK = "f = Cast <to = 1> (bad) v = Mul (f, s)"
STOPPED = {
    "foreign": """q = QuantizeLinear (x, s, z)
      bad = com.microsoft.ReduceSumInteger <axes = [0], keepdims = 1> (q)
      v = Cast <to = 1> (bad)""",
    "by hand": BY_HAND.format(3) + BACK,
    "by hand, wide": BY_HAND.format(6) + BACK,
    "by hand, truncated": "m = Mul (s, x) bad = Cast <to = 3> (m) " + BACK,
    "by hand, dequantised": "bad = Cast <to = 3> (x) v = DequantizeLinear (bad, s)",
    "by hand, with its own scale": """k = ReduceMax <keepdims = 0> (x) d = Div (x, k)
      bad = Cast <to = 3> (d) f = Cast <to = 1> (bad) v = Mul (f, k)""",
    "bits": "i = BitCast <to = 6> (x) bad = BitCast <to = 1> (i) v = Identity (bad)",
    "text": "bad = Cast <to = 8> (x) v = Cast <to = 1> (bad)",
    "bitwise": "q = QuantizeLinear (x, s, z) bad = BitwiseNot (q) v = DequantizeLinear (bad, s, z)",
    "table": """q = QuantizeLinear (x, s, z) i = Cast <to = 7> (q) bad = Gather (table, i)
      v = DequantizeLinear (bad, s, z)""",
    "sequence": """q = QuantizeLinear (x, s, z) all = SplitToSequence (q, count)
      bad = ConcatFromSequence <axis = 0> (all) v = DequantizeLinear (bad, s, z)""",
}


def beside_identity(body: str) -> onnx.ModelProto:
    return model(
        f"{body} y = Add (x, v)",
        x="N",
        opset=26,
        low=np.float32(-100),
        high=np.float32(100),
        table=np.arange(-128, 128, dtype=np.int8),
        count=2,
    )


@pytest.mark.parametrize("name", STOPPED)
def test_a_path_that_cannot_be_differentiated_is_an_error(name: str) -> None:
    made = beside_identity(STOPPED[name])
    error = refusal(made, "joint(wrt=x)")
    assert "cannot differentiate" in error
    assert 'joint(detach="bad")' in error
    joint = optimize(made, 'joint(wrt=x, detach="bad")', check=False)
    assert joint.graph.output[-1].name == "x.grad"


def test_a_rule_gives_a_foreign_quantised_operator_its_gradient(tmp_path: Path) -> None:
    rules = tmp_path / "add.rules"
    rules.write_text("""grad y = com.microsoft.QLinearAdd(a, s, _, b, t, _, u, _) {
      a: d(y) * (s / u)
      b: d(y) * (2 * t / u)
    }""")
    made = model("""q = QuantizeLinear (x, s, z)
      r = com.microsoft.QLinearAdd (q, s, z, q, s, z, s, z)
      v = DequantizeLinear (r, s, z) y = Add (x, v)""")
    joint = optimize(made, "joint(wrt=x)", "--rules", rules)
    feeds = with_seed(made, [1, 2, 3, 4])
    assert_close(run(joint, feeds)["x.grad"], 4 * feeds["y.grad"])


@pytest.mark.parametrize(
    "body",
    [
        "i = Cast <to = 3> (x) v = Cast <to = 1> (i)",
        "m = Mul (x, high) f = Floor (m) i = Cast <to = 7> (f) v = Cast <to = 1> (i)",
        "m = Mul (x, s) r = Round (m) i = Cast <to = 7> (r) v = Gather (floats, i)",
        "q = QuantizeLinear (x, s, z) i = ArgMax (q) v = Cast <to = 1> (i)",
        "q = QuantizeLinear (x, s, z) i = Shape (q) v = Cast <to = 1> (i)",
        "q = QuantizeLinear (x, s, z) w = Cast <to = 6> (q) i = Equal (w, w) v = Cast <to = 1> (i)",
    ],
)
def test_what_is_flat_stays_flat(body: str) -> None:
    made = model(f"{body} y = Add (x, v)", high=np.float32(10), floats=np.float32([1, 5, 7, 2]))
    feeds = with_seed(made, [0.33, 1.45, 2.27, 4.11])
    assert_close(run(optimize(made, "joint(wrt=x)"), feeds)["x.grad"], feeds["y.grad"])
