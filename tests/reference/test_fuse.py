"""fuse, on drawn convolutions, pools and products, and on what the goldens cannot show."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import ROOT, assert_same_results, onnxopt, op_counts, optimize


class Chain:
    """A model in which each node reads the one before."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.last = [], [], "x"

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def ints(self, low, high, count):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.rng.uniform(0.5, 1.5, shape).astype(np.float32))

    def add(self, op, *operands, **attributes):
        result = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [self.last, *operands], [result], **attributes))
        self.last = result

    def add_affine(self, channels, rank, ops):
        for _ in range(3):
            op = self.pick("BatchNormalization", *ops)
            if op == "BatchNormalization":
                self.add(op, *(self.weight(channels) for _ in range(4)), epsilon=0.25)
            else:
                self.add(op, self.weight(*self.pick([], [1]), channels, *[1] * (rank - 2)))

    def add_padding(self, axes):
        pads = [0, 0, *self.ints(0, 2, axes), 0, 0, *self.ints(0, 2, axes)]
        self.add("Pad", self.constant(np.int64(pads)))

    def model(self, shape, opset):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        y = helper.make_tensor_value_info(self.last, onnx.TensorProto.FLOAT, [None] * len(shape))
        graph = helper.make_graph(self.nodes, "chain", [x], [y], self.weights)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8
        )


def fused(model):
    result = optimize(model, "fuse")
    assert_same_results(model, result, atol=1e-4)
    assert {t.name for t in result.graph.initializer} <= {t.name for t in model.graph.initializer}
    return op_counts(result)


@pytest.mark.parametrize("seed", range(40))
def test_convolution(seed):
    chain = Chain(seed)
    op, axes, groups = chain.pick("Conv", "ConvTranspose"), chain.pick(1, 2, 3), chain.pick(1, 2, 4)
    chain.add_padding(axes)
    kernel = [8, 4 // groups] if op == "Conv" else [4, 8 // groups]
    chain.add(
        op,
        chain.weight(*kernel, *chain.ints(1, 3, axes)),
        *([chain.weight(8)] if seed % 2 else []),
        group=groups,
        strides=chain.ints(1, 2, axes),
        dilations=chain.ints(1, 2, axes),
        pads=chain.ints(0 if op == "Conv" else 2, 3, 2 * axes),
    )
    chain.add_affine(8, axes + 2, ["Add", "Sub", "Mul", "Div"])
    left = fused(chain.model(["N", 4, *[7] * axes], chain.pick(11, 13, 18)))
    assert set(left) <= ({"Conv"} if op == "Conv" else {"Pad", "ConvTranspose"})


@pytest.mark.parametrize("seed", range(30))
def test_average_pool(seed):
    chain = Chain(seed)
    chain.add_padding(2)
    counts, pads = chain.pick(0, 1), chain.pick([0] * 4, chain.ints(0, 1, 4))
    chain.add(
        "AveragePool",
        kernel_shape=[4, 5],
        strides=chain.ints(1, 3, 2),
        pads=pads,
        count_include_pad=counts,
    )
    left = fused(chain.model(["N", 2, 7, 8], chain.pick(11, 18)))
    assert ("Pad" in left) == (any(pads) and not counts)


@pytest.mark.parametrize(("pads", "stays"), [([1, 1, 1, 1], False), ([0, 0, 1, 1], True)])
def test_average_pool_in_opset_19(pads, stays):
    chain = Chain(0)
    chain.add("Pad", chain.constant(np.int64([0, 0, *pads[:2], 0, 0, *pads[2:]])))
    chain.add("AveragePool", kernel_shape=[3, 3])
    assert ("Pad" in fused(chain.model(["N", 2, 5, 5], 19))) == stays


@pytest.mark.parametrize("seed", range(30))
def test_gemm(seed):
    chain = Chain(seed)
    transposed = chain.pick(0, 1)
    chain.add("Transpose")
    chain.add(
        "Gemm",
        chain.weight(*((4, 5) if transposed else (5, 4))),
        *([chain.weight(*chain.pick([], [4], [1, 4]))] if seed % 2 else []),
        alpha=chain.pick(1.0, -0.5),
        beta=chain.pick(1.0, 2.0),
        transB=transposed,
    )
    chain.add_affine(4, 2, ["Add", "Mul", "Div"])
    assert fused(chain.model([5, "N"], chain.pick(11, 18))) == {"Gemm": 1}


def test_weights_are_scaled_without_being_read(tmp_path):
    chain = Chain(0)
    chain.add("Conv", chain.weight(64, 64, 3))
    chain.add("Mul", chain.weight(64, 1))
    path = tmp_path / "model.onnx"
    onnx.save(chain.model([1, 64, 9], 18), path, save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    assert "Mul" not in onnxopt("-q", "-p", "fuse", path).stdout


def test_the_manual_names_every_rule():
    manual = (ROOT / "docs" / "fusions.md").read_text()
    files = (ROOT / "patterns" / "rules" / "fuse").glob("*.rules")
    lines = [line for file in files for line in file.read_text().splitlines()]
    names = [line.split()[1] for line in lines if line.startswith("rule ")]
    assert names
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_a_long_chain_of_scales():
    chain = Chain(0)
    chain.add("Conv", chain.weight(32, 32, 3))
    factors = [chain.constant(np.float32(factor)) for factor in (2, 0.5)]
    for index in range(5000):
        chain.add("Mul", factors[index % 2])
    model = chain.model([1, 32, 3], 18)
    result = optimize(model, "fuse")
    assert op_counts(result) == {"Conv": 1}
    assert_same_results(model, result)
