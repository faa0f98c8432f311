"""Resize's decomposition, and the gradients of `scales` and `roi` that come from it."""

import pytest

from support import assert_close, check_gradients, make_inputs, node_tests, op_counts, optimize, run

INTERPOLATING = [
    test
    for test in node_tests("test_resize_*")
    if any(a.name == "mode" and a.s != b"nearest" for a in test.model.graph.node[0].attribute)
]


@pytest.mark.parametrize("test", INTERPOLATING, ids=str)
def test_the_decomposition_gives_the_runtimes_result(test):
    lowered = optimize(test.model, "decompose(ops=Resize)")
    assert "Resize" not in op_counts(lowered)
    assert_close(
        run(lowered, test.inputs)["Y"], run(test.model, test.inputs)["Y"], rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_crop_can_be_learned(mode):
    model = f"""
    <ir_version: 10, opset_import: ["" : 19]>
    g (float[N,2,5,6] x) => (float[N,2,3,4] y)
    <float[4] box = {{0.11, 0.23, 0.82, 0.71}}, int64[2] sizes = {{3, 4}}> {{
      y = Resize <mode = "{mode}", axes = [2, 3],
                  coordinate_transformation_mode = "tf_crop_and_resize"> (x, box, "", sizes)
    }}"""
    joint = optimize(model, "joint(wrt=box,wrt=x)")
    results = check_gradients(joint, make_inputs(joint), step=1e-3)
    assert results["box.grad"].all()
