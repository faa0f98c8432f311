"""An operator that fixes its input's rank has a gradient where inference knows no rank."""

import numpy as np
import pytest

from support import check_gradients, make_inputs, optimize

STEP = "body = b (float[2] s, float[2] e) => (float[2] t) { m = Mul (s, e) t = Sin (m) }"


@pytest.mark.parametrize("before", ["", "decompose,"])
@pytest.mark.parametrize(
    ("node", "x", "w"),
    [
        ("y = LSTM <hidden_size = 1> (u, v, v)", [3, 2, 1], [1, 4, 1]),
        ('y = GRU <hidden_size = 1, direction = "bidirectional"> (u, v, v)', [3, 2, 1], [2, 3, 1]),
        ('a, y = RNN <hidden_size = 2> (u, v, v, "", lengths, v)', [3, 2, 2], [1, 2, 2]),
        ("y = Conv <kernel_shape = [2]> (u, v)", [1, 1, 4], [2, 1, 2]),
        ("y = ConvTranspose <strides = [2]> (u, v)", [1, 1, 4], [1, 2, 2]),
        ("y = GridSample (u, w)", [1, 1, 3, 3], [1, 1, 2, 2]),
        ("y = Attention (u, w, v)", [1, 1, 3, 2], [1, 1, 2, 2]),
        ('r = Resize <mode = "linear"> (u, "", scales) y = Mul (r, v)', [1, 1, 2, 3], [1]),
        (f"y = Scan <num_scan_inputs = 1, {STEP}> (v, u)", [3, 2], [2]),
    ],
)
def test_an_input_without_a_rank(node: str, x: list[int], w: list[int], before: str) -> None:
    text = f"""<ir_version: 10, opset_import: ["" : 23]>
      g (float{x} x, float{w} w, int64[X] x_shape, int64[W] w_shape) => (float loss)
      <int32[2] lengths = {{3, 1}}> {{
        scales = Constant <value = float[4] {{1, 1, 2, 2}}> ()
        u = Reshape (x, x_shape)
        v = Reshape (w, w_shape)
        {node}
        z = Sin (y)
        loss = ReduceSum <keepdims = 0> (z)
      }}"""
    joint = optimize(text, f"{before}joint(wrt=x, wrt=w)")
    check_gradients(joint, make_inputs(joint) | {"x_shape": np.array(x), "w_shape": np.array(w)})
