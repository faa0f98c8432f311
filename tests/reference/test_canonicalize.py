"""Random graphs of the operators that canonicalize rewrites keep their results, bit for bit."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import support

# Two settings of the symbols; a size that is the same in both is static.
SIZES = [{"N": 5, "M": 7}, {"N": 11, "M": 13}]
OTHER_SIZES = [{"N": 1, "M": 1}, {"N": 2, "M": 2}, {"N": 1, "M": 3}]
EMPTY_SIZES = [{"N": 0, "M": 3}, {"N": 2, "M": 0}]
LARGEST = 100_000


class RandomGraph:
    """Each value is a name, with its shape under each of SIZES."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick([11, 13, 14, 18, 21])
        self.nodes, self.constants, self.shapes = [], [], {}
        dims = [self.pick(["N", "M", 1, 2, 3, 4, 6, 16]) for _ in range(self.rng.integers(1, 5))]
        self.input = helper.make_tensor_value_info("x", TensorProto.FLOAT, dims)
        self.shapes["x"] = np.array([[sizes.get(d, d) for d in dims] for sizes in SIZES])

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def constant(self, values, dtype=np.int64):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def emit(self, op, inputs, shape=None, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        if shape is not None:
            self.shapes[name] = np.asarray(shape, np.int64).reshape(2, -1)
        return name

    def with_axes(self, op, x, axes, shape=None, since=13, **attributes):
        if self.opset < since:
            return self.emit(op, [x], shape, axes=[int(a) for a in axes], **attributes)
        return self.emit(op, [x, self.constant(axes)], shape, **attributes)

    def rank(self, x):
        return self.shapes[x].shape[1]

    def axis(self, x):
        return int(self.rng.integers(self.rank(x)))

    def size(self, x, axis):
        """One dimension as a vector, computed the long way."""
        scalar = self.emit("Gather", [self.emit("Shape", [x]), self.constant(axis)])
        return self.with_axes("Unsqueeze", scalar, [0])

    def transpose(self, x):
        perm = self.rng.permutation(self.rank(x))
        return self.emit("Transpose", [x], self.shapes[x][:, perm], perm=perm.tolist())

    def unsqueeze(self, x):
        axis = self.rng.integers(self.rank(x) + 1)
        return self.with_axes("Unsqueeze", x, [axis], np.insert(self.shapes[x], axis, 1, 1))

    def squeeze(self, x):
        units = np.flatnonzero(self.shapes[x][0] == 1)
        if not len(units) or self.rank(x) == 1:
            return x
        axis = self.pick(units)
        return self.with_axes("Squeeze", x, [axis], np.delete(self.shapes[x], axis, 1))

    def flatten(self, x):
        axis, shape = self.axis(x), self.shapes[x]
        sizes = np.stack([shape[:, :axis].prod(1), shape[:, axis:].prod(1)], 1)
        return self.emit("Flatten", [x], sizes, axis=axis)

    def reshape(self, x):
        """Splits, merges or exchanges neighbouring sizes."""
        sizes = list(self.shapes[x].T)
        parts = [self.size(x, i) for i in range(len(sizes))]
        i = self.axis(x)
        factors = [f for f in (2, 3, 4) if not (sizes[i] % f).any()]
        if factors and self.rng.random() < 0.6:
            factor, order = self.pick(factors), self.pick([1, -1])
            rest = self.emit("Div", [parts[i], self.constant([factor])])
            parts[i : i + 1] = [self.constant([factor]), rest][::order]
            sizes[i : i + 1] = [np.full(2, factor), sizes[i] // factor][::order]
        elif i and self.rng.random() < 0.8:
            parts[i - 1 : i + 1] = [self.emit("Mul", parts[i - 1 : i + 1])]
            sizes[i - 1 : i + 1] = [sizes[i - 1] * sizes[i]]
        else:
            parts[i - 1], parts[i] = parts[i], parts[i - 1]
            sizes[i - 1], sizes[i] = sizes[i], sizes[i - 1]
        zeros = {"allowzero": 1} if self.opset >= 14 and self.rng.random() < 0.5 else {}
        if not zeros and self.rng.random() < 0.5:
            parts[self.rng.integers(len(parts))] = self.constant([-1])
        target = self.emit("Concat", parts, axis=0)
        return self.emit("Reshape", [x, target], np.stack(sizes, 1), **zeros)

    def restore(self, x):
        counts = self.shapes[x].prod(1)
        like = self.pick([v for v, s in self.shapes.items() if (s.prod(1) == counts).all()])
        return self.emit("Reshape", [x, self.emit("Shape", [like])], self.shapes[like])

    def expand(self, x):
        shape, parts = self.shapes[x].copy(), []
        for axis in range(self.rank(x)):
            if shape[0, axis] == 1 and self.rng.random() < 0.7:
                other = self.axis("x")
                shape[:, axis] = self.shapes["x"][:, other]
                parts.append(self.size("x", other))
            else:
                parts.append(self.pick([self.constant([1]), self.size(x, axis)]))
        return self.emit("Expand", [x, self.emit("Concat", parts, axis=0)], shape)

    def cut(self, x, axis, start, end, step=1):
        shape = self.shapes[x].copy()
        shape[:, axis] = [len(range(size)[start:end:step]) for size in shape[:, axis]]
        if not shape.all() or (shape[0, axis] == 1) != (shape[1, axis] == 1):
            return x
        bounds = [self.constant([value]) for value in (start, end, axis, step)]
        return self.emit("Slice", [x, *bounds], shape)

    def slice(self, x):
        if self.rng.random() < 0.15:
            return self.cut(x, self.axis(x), -1, -(2**62), -1)
        start, end = self.pick([0, 0, 1, 2, -1, -2]), self.pick([2**63 - 1, 2**63 - 1, 1, 3, -1])
        return self.cut(x, self.axis(x), start, end, self.pick([1, 1, 1, 2]))

    def rejoin(self, x):
        axis, at = self.axis(x), self.pick([1, 2, -1])
        parts = [self.cut(x, axis, 0, at), self.cut(x, axis, at, 2**63 - 1)][:: self.pick([1, -1])]
        shape = self.shapes[x].copy()
        shape[:, axis] = sum(self.shapes[part][:, axis] for part in parts)
        return self.emit("Concat", parts, shape, axis=axis - self.pick([0, self.rank(x)]))

    def gather(self, x):
        axis = self.axis(x)
        size = self.emit("Gather", [self.emit("Shape", [x]), self.constant(axis)])
        indices = self.emit("Range", [self.constant(0), size, self.constant(1)])
        if self.rng.random() < 0.3:
            indices = self.emit("Sub", [indices, self.constant(1)])
        return self.emit("Gather", [x, indices], self.shapes[x], axis=axis)

    def reduce(self, x):
        axis, keep = self.axis(x), self.pick([0, 1]) if self.rank(x) > 1 else 1
        shape = np.delete(self.shapes[x], axis, 1)
        shape = np.insert(shape, axis, 1, 1) if keep else shape
        op = self.pick(["ReduceMax", "ReduceMax", "ReduceMin"])
        return self.with_axes(op, x, [axis], shape, since=18, keepdims=keep)

    def unary(self, x):
        return self.emit(self.pick(["Neg", "Relu", "Abs", "Identity"]), [x], self.shapes[x])

    def with_constant(self, x):
        first, second = self.shapes[x][:, -1]
        shape = self.pick([(), (1,), (first if first == second else 1,)])
        values = self.pick([0, 1, 2, self.rng.integers(1, 4, shape)])
        operands = [x, self.constant(np.broadcast_to(values, shape), np.float32)]
        op = self.pick(["Add", "Sub", "Mul", "Min", "Max"])
        return self.emit(op, operands[:: self.pick([1, -1])], self.shapes[x])

    def binary(self, x):
        def joined(other):
            pairs = zip(self.shapes[x], self.shapes[other], strict=True)
            try:
                return [np.broadcast_shapes(tuple(a), tuple(b)) for a, b in pairs]
            except ValueError:
                return None

        other = self.pick([v for v in self.shapes if joined(v)])
        return self.emit(self.pick(["Add", "Sub", "Max"]), [x, other], joined(other))

    def model(self):
        layout = [self.transpose, self.transpose, self.reshape, self.reshape, self.restore]
        layout += [self.squeeze, self.unsqueeze, self.flatten]
        others = [self.expand, self.slice, self.slice, self.rejoin, self.gather, self.reduce]
        others += [self.unary, self.with_constant, self.binary, self.binary]
        steps = self.pick([layout, layout + others, layout[:1] + others[-4:], layout[-3:] + others])
        x = "x"
        for _ in range(self.rng.integers(3, 14)):
            y = self.pick(steps)(x)
            x = y if self.rank(y) <= 7 and self.shapes[y][1].prod() < LARGEST else x
        results = {self.emit("Identity", [x], self.shapes[x])}
        results |= {v for v in self.shapes if v != "x" and self.rng.random() < 0.1}
        outputs = [
            helper.make_tensor_value_info(v, TensorProto.FLOAT, [None] * self.rank(v))
            for v in sorted(results)
        ]
        graph = helper.make_graph(self.nodes, "g", [self.input], outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def check(model, pipeline, sizes):
    result = support.optimize(model, pipeline)
    before, after = support.runner(model), support.runner(result)
    for size in sizes:
        feeds = support.make_inputs(model, size)
        # Small integers keep every order of the arithmetic exact.
        feeds["x"] = np.rint(feeds["x"] * 30)
        try:
            expected = before(feeds)
        except Exception:
            assert size not in SIZES
            continue
        if pipeline == "simplify" and has_empty_value(model, feeds):
            continue
        support.assert_same_outputs(after(feeds), expected, rtol=0, atol=0)
    assert support.optimize(result, pipeline) == result
    assert len(result.graph.node) <= len(model.graph.node)


def has_empty_value(model, feeds):
    """A Slice of a short axis can be empty, which only exact=true allows for."""
    exposed = type(model).FromString(model.SerializeToString())
    del exposed.graph.output[:]
    for node in model.graph.node:
        exposed.graph.output.add(name=node.output[0])
    try:
        return any(value.size == 0 for value in support.run(exposed, feeds).values())
    except Exception:
        return True


# The last two leave a Reshape that only fresh inference proves to be a no-op.
@pytest.mark.parametrize("seed", [*range(200), 712, 1226])
def test_random_graph(seed):
    model = RandomGraph(seed).model()
    check(model, "simplify", SIZES + OTHER_SIZES)
    check(model, "simplify(exact=true)", SIZES + OTHER_SIZES + EMPTY_SIZES)
