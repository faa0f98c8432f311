"""Decompositions and fusions keep the results of empty tensors."""

import numpy as np
import pytest

from support import assert_same_outputs, optimize, run


@pytest.mark.parametrize(
    ("opset", "node", "expected"),
    [
        (18, "y = GroupNormalization <num_groups = 4> (x, s, s)", (0, 4, 4)),
        (21, "y = GroupNormalization <num_groups = 2> (x, s, s)", (0, 4, 4)),
        (18, "normal, y = LayerNormalization (x, s)", (0, 4, 1)),
        (18, "y = LogSoftmax (x)", (0, 4, 4)),
    ],
)
def test_an_empty_batch(opset, node, expected):
    model = f"""<ir_version: 10, opset_import: ["" : {opset}]>
    g (float[N,4,M] x, float[4] s) => (float[?,?,?] y) {{ {node} }}"""
    lowered = optimize(model, "decompose,decompose(ops=LogSoftmax)")
    feeds = {"x": np.ones((0, 4, 4), np.float32), "s": np.ones(4, np.float32)}
    assert run(lowered, feeds)["y"].shape == expected


def test_a_pool_of_nothing_but_padding():
    model = """<ir_version: 10, opset_import: ["" : 18]>
    g (float[1,1,L] x) => (float[1,1,?] y) <int64[6] pads = {0, 0, 1, 0, 0, 1}> {
      padded = Pad (x, pads)
      y = AveragePool <kernel_shape = [2]> (padded)
    }"""
    feeds = {"x": np.ones((1, 1, 0), np.float32)}
    assert_same_outputs(run(optimize(model, "simplify"), feeds), run(model, feeds))
