"""The shared checks can fail: the other tests mean nothing unless they do."""

import json

import numpy as np
import pytest

import support

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'


def joint_of_relu(backward):
    model = support.as_model(
        f"""{HEADER} g (float[N] x, float[N] "y.grad") => (float[N] y, float[N] "x.grad")
        <float zero = {{0.0}}, float slightly_more = {{1.03}}>
        {{
          y = Relu (x)
          positive = Greater (x, zero)
          right = Where (positive, "y.grad", zero)
          "x.grad" = {backward}
        }}"""
    )
    roles = {
        "inputs": [
            {"name": "x", "kind": "user_input"},
            {"name": "y.grad", "kind": "seed", "target": "y"},
        ],
        "outputs": [
            {"name": "y", "kind": "user_output"},
            {"name": "x.grad", "kind": "gradient_to_user_input", "target": "x"},
        ],
    }
    model.metadata_props.add(key="onnxopt.signature", value=json.dumps(roles))
    return model


# Two of the points lie closer to the kink than the step of the differences.
FEEDS = {"x": np.float32([0.001, -0.004, 1, -1]), "y.grad": np.float32([1, 2, -3, 1])}


def test_a_right_gradient_passes_beside_a_kink():
    support.check_gradients(joint_of_relu("Identity (right)"), FEEDS)


@pytest.mark.parametrize(
    "backward", ['Identity ("y.grad")', "Mul (right, slightly_more)", "Acosh (right)"]
)
def test_a_wrong_gradient_fails(backward):
    with pytest.raises(AssertionError, match="differences give"):
        support.check_gradients(joint_of_relu(backward), FEEDS)


def test_different_models_fail():
    text = HEADER + "g (float[N,4] x) => (float[N,4] y) {{ y = {} (x) }}"
    with pytest.raises(AssertionError):
        support.assert_same_results(text.format("Relu"), text.format("Abs"))


@pytest.mark.parametrize("actual", [np.float64([1]), np.float32(1), np.float32([np.nan])])
def test_type_shape_and_nan_count(actual):
    with pytest.raises(AssertionError):
        support.assert_close(actual, np.float32([1]))
