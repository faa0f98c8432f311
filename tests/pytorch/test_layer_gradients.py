"""Gradients of single layers against PyTorch's in double: at realistic sizes, at kinks, and where
finite differences in float are too coarse."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional
from torchvision import ops

from support import op_counts, run
from support.gradient_cases import Case, Operand, build_model, differentiate

LAYOUTS = range(4)  # seeds, which decide what is static and what is dynamic


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape)


def check(case: Case, layer: Callable[..., torch.Tensor], opset: int = 20) -> list[onnx.ModelProto]:
    """`layer` takes the differentiated inputs. Returns the joint graph of each layout."""
    joints = []
    for seed in LAYOUTS:
        model, feeds = build_model(case, opset, np.float32, seed)
        names = [name for name in feeds if name.startswith("x")]
        joint, feeds = differentiate(model, feeds, names, ["y0"])
        results = run(joint, feeds)
        inputs = [torch.tensor(feeds[name], dtype=torch.double).requires_grad_() for name in names]
        arriving = torch.tensor(feeds.get("y0.grad", 1), dtype=torch.double)
        gradients = torch.autograd.grad(layer(*inputs), inputs, arriving)
        for name, gradient in zip(names, gradients, strict=True):
            bound = 1e-5 + 1e-4 * gradient.abs().max().item()
            np.testing.assert_allclose(results[f"{name}.grad"], gradient, 0, bound, False, name)
        joints.append(joint)
    return joints


@pytest.mark.parametrize("opset", [9, 20])
@pytest.mark.parametrize(
    ("inputs", "outputs", "kernel", "stride", "groups"),
    [
        (3, 16, 7, 2, 1),
        (16, 24, 3, 1, 1),
        (16, 24, 3, 2, 1),
        (16, 24, 1, 1, 1),
        (16, 24, 1, 2, 1),
        (16, 16, 3, 1, 16),
        (16, 16, 5, 2, 16),
        (16, 16, 7, 1, 16),
        (16, 24, 3, 2, 4),
    ],
)
def test_convolution(inputs, outputs, kernel, stride, groups, opset):
    weights = normal(outputs, inputs // groups, kernel, kernel)
    attributes = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": groups}
    settings = {"stride": stride, "padding": kernel // 2, "groups": groups}
    joints = check(
        Case("Conv", [normal(4, inputs, 28, 25), weights, normal(outputs)], attributes),
        lambda *operands: functional.conv2d(*operands, **settings),
        opset,
    )
    joints += check(
        Case("ConvTranspose", [normal(4, outputs, 9, 12), weights, normal(inputs)], attributes),
        lambda *operands: functional.conv_transpose2d(*operands, **settings),
        opset,
    )
    assert not any("Range" in op_counts(joint) for joint in joints if opset < 11)


@pytest.mark.parametrize("opset", [12, 20])
def test_the_first_maximum_takes_the_gradient(opset):
    x = np.round(normal(2, 3, 9, 8))
    attributes = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    check(Case("MaxPool", [x], attributes), lambda x: functional.max_pool2d(x, 3, 2, 1), opset)
    check(Case("GlobalMaxPool", [x]), lambda x: functional.adaptive_max_pool2d(x, 1), opset)


def test_a_window_of_zeros_passes_no_gradient():
    x = np.maximum(normal(2, 3, 8, 8) - 1, 0)
    check(
        Case("LpPool", [x], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        lambda x: functional.lp_pool2d(x, 2, 2),
    )


@pytest.mark.parametrize(
    ("op", "layer"), [("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)]
)
def test_large_and_masked_logits(op, layer):
    x = normal(4, 7) * 300
    x[:, 2] = -np.inf
    check(Case(op, [x]), lambda x: layer(x, -1))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy(reduction):
    x, weight = normal(5, 300, 3) * 40, np.abs(normal(300))
    x[:, 7] = -np.inf
    target = np.arange(20, 35).reshape(5, 3)
    target[1] = -100
    attributes = {"ignore_index": -100, "reduction": reduction}
    check(
        Case("SoftmaxCrossEntropyLoss", [x, Operand(target), Operand(weight)], attributes),
        lambda x: functional.cross_entropy(
            x, torch.tensor(target), torch.tensor(weight), reduction=reduction
        ),
    )


def test_normalisations_far_from_zero():
    x, scale, bias = normal(4, 6, 10, 6) + 10, normal(6), normal(6) + 1
    operands = [x, scale, bias]
    statistics = [Operand(np.zeros(6)), Operand(np.ones(6))]
    check(
        Case("LayerNormalization", operands),
        lambda x, *affine: functional.layer_norm(x, [6], *affine),
    )
    check(
        Case("InstanceNormalization", operands),
        lambda x, *affine: functional.instance_norm(x, None, None, *affine),
    )
    check(
        Case("BatchNormalization", operands + statistics, {"training_mode": 1}, outputs=3),
        lambda x, *affine: functional.batch_norm(x, None, None, *affine, training=True),
    )
    check(
        Case("GroupNormalization", operands, {"num_groups": 3}),
        lambda x, *affine: functional.group_norm(x, 3, *affine),
        opset=21,
    )


@pytest.mark.parametrize(
    ("mode", "name"), [("nearest", "nearest-exact"), ("linear", "bilinear"), ("cubic", "bicubic")]
)
@pytest.mark.parametrize("width", [9, 2100])
def test_resize(mode, name, width):
    size = [12, 2 * width]
    check(
        Case(
            "Resize",
            [normal(2, 3, 6, width), None, None, Operand(np.array([2, 3, *size]), "sizes")],
            {"mode": mode},
        ),
        lambda x: functional.interpolate(x, size, mode=name),
    )


def test_resizing_a_long_signal_makes_no_square_matrix():
    scales = Operand(np.array([1, 1, 2], np.float32), constant=True)
    check(
        Case("Resize", [normal(1, 2, 200_000), None, scales], {"mode": "linear"}),
        lambda x: functional.interpolate(x, scale_factor=2, mode="linear"),
    )


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "name"), [("linear", "bilinear"), ("cubic", "bicubic")])
def test_grid_sample(mode, name, padding, aligned):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": int(aligned)}
    check(
        Case("GridSample", [normal(2, 3, 8, 7), normal(2, 5, 6, 2)], attributes),
        lambda x, grid: functional.grid_sample(x, grid, name, padding, aligned),
    )


def test_regions():
    rois = np.array([[1, 0.3, 1.1, 6.2, 7.4], [0, -2, 2.2, 3.3, 12], [1, 4, 4, 4.4, 4.7]])
    x = np.round(normal(2, 3, 9, 8))
    operands = [x, Operand(rois[:, 1:]), Operand(rois[:, 0].astype(np.int64))]
    check(
        Case("RoiAlign", operands, {"output_height": 3, "output_width": 2}),
        lambda x: ops.roi_align(x, torch.tensor(rois), (3, 2), aligned=True),
    )
    check(
        Case("MaxRoiPool", [x, Operand(rois)], {"pooled_shape": [3, 2]}),
        lambda x: ops.roi_pool(x, torch.tensor(rois), (3, 2)),
    )


def test_deform_conv():
    operands = [normal(2, 4, 7, 6), normal(6, 2, 3, 3), normal(2, 36, 7, 6), normal(6)]
    attributes = {"group": 2, "offset_group": 2, "pads": [1] * 4}
    check(
        Case("DeformConv", [*operands, normal(2, 18, 7, 6)], attributes),
        lambda x, w, offset, bias, mask: ops.deform_conv2d(x, offset, w, bias, 1, 1, 1, mask),
    )
