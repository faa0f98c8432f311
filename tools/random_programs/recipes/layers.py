"""Products, windows, normalisations, recurrent layers and losses, with what fuses into them."""

from math import inf
from typing import Any

from ..builder import Builder, Value, product
from ..operators import FLOAT, INT32, NUMBERS, require
from .registry import recipe
from .shapes import expand, reshape, shape_tensor


def batch_norm(g: Builder, x: Value) -> Value:
    shape = [x.size(1)]
    statistics = [g.like(shape, x.dtype, weight=0.95) for _ in range(3)]
    variance = g.weight(shape, x.dtype, positive=True)
    return g.op("BatchNormalization", x, *statistics, variance, **g.some(epsilon=0.1, momentum=0.5))


def _scale_and_shift(g: Builder, y: Value, channel: int) -> Value:
    for _ in range(g.between(0, 3)):
        if g.chance(0.25):
            y = batch_norm(g, y)
            continue
        axis = channel % max(y.rank, 1) if g.chance(0.8) else g.between(0, y.rank - 1)
        shape = [y.size(axis)] + [1] * (y.rank - axis - 1) if g.chance(0.7) else []
        shape = [1] * g.pick([0, 0, 0, 1, 2]) + shape
        op = g.word("Add Add Sub Mul Mul Div")
        other = (
            g.weight(shape, y.dtype, positive=op == "Div")
            if g.chance(0.85) or op == "Div"
            else g.partner(y)
        )
        y = g.op(op, other, y) if op == "Sub" and g.chance(0.3) else g.op(op, y, other)
    return y


def _swapped(g: Builder, x: Value) -> Value:
    return g.op("Transpose", x, perm=g.pick([None, [1, 0], [1, 0], [0, 1]]))


@recipe(5)
def matmul(g: Builder) -> Value:
    a = g.tensor(NUMBERS, range(1, 5))
    a = _swapped(g, a) if a.rank == 2 and g.chance(0.3) else a
    inner, columns = a.dims[-1], g.dim()
    if g.chance(0.25):
        b = _swapped(g, g.like([columns, inner], a.dtype))
    else:
        dims = g.pick(
            [
                [inner],
                *[[inner, columns]] * 4,
                [*a.dims[:-2], inner, columns],
                [(2, 2), (1, 1), inner, columns],
            ]
        )
        b = g.like(dims, a.dtype, weight=0.8)
    if g.chance(0.15):
        a, b = a * 0.5, b * 3
    return _scale_and_shift(g, g.op("MatMul", a, b), -1)


@recipe(5)
def gemm(g: Builder) -> Value:
    x = g.floats(2, 2, 3)
    a = x if x.rank == 2 else reshape(g, x, [product(x.dims[:2]), x.dims[2]])
    a = _swapped(g, a) if g.chance(0.2) else a
    left, right = int(g.chance(0.25)), g.between(0, 1)
    dims = [a.dims[1 - left], g.dim()][:: -1 if right else 1]
    b = (
        _swapped(g, g.like(dims[::-1], a.dtype))
        if g.chance(0.2)
        else g.like(dims, a.dtype, weight=0.8)
    )
    rows, columns = a.dims[left], b.dims[1 - right]
    bias = g.pick([[], [columns], [columns], [(1, 1), columns], [rows, (1, 1)], [rows, columns]])
    c = g.like(bias, a.dtype, weight=0.8) if g.opset < 11 or g.chance(0.6) else None
    y = g.op(
        "Gemm",
        a,
        b,
        c,
        transA=left,
        transB=right,
        **g.some(0.3, alpha=-0.5, beta=g.pick([2.0, 0.0])),
    )
    if x.rank == 3:
        return reshape(g, y, [*g.pick([x.dims[:2], x.dims[1::-1]]), columns])
    return _swapped(g, y) if g.chance(0.15) else _scale_and_shift(g, y, -1)


@recipe(2)
def einsum(g: Builder) -> Value:
    equation = g.word("""ij,jk->ik bij,bjk->bik ij,kj->ik bij,jk->bik ij,jk ij->ji ii->i ii ij->j
        i,j->ij bij,bkj->bki ij,ij->i ij,jk,kb->ib ...ij,...jk->...ik ij,j->i ij,jk->ki ij,kb->ib
        ji,jk""")
    sizes = {letter: g.dim() for letter in "bijk."}
    terms = equation.replace("...", ".").split("->")[0].split(",")
    shapes = [
        [(1, 1) if c in "b." and g.chance(0.15) else sizes[c] for c in term] for term in terms
    ]
    # onnx takes a letter's size from its first use, even if that is 1.
    require(terms[0][0] != "b" or shapes[0][0] == sizes["b"])
    operands = [g.like(dims) for dims in shapes]
    # onnx infers no sizes for Einsum.
    letters = "".join(terms)
    implied = sorted(c for c in letters if letters.count(c) == 1)
    output = equation.replace("...", ".").split("->")[1] if "->" in equation else implied
    found = list(zip(letters, [dim for dims in shapes for dim in dims], strict=True))
    y = g.result(g.real, [max((d for c, d in found if c == letter), key=sum) for letter in output])
    g.raw("Einsum", [operand.name for operand in operands], [y.name], equation=equation)
    return y


def _image(g: Builder) -> Value:
    if g.chance(0.3):
        return g.floats(3, 4)
    sizes = [g.pick([(4, 4), (5, 5), (3, 3), (5, 4), (3, 6)]) for _ in range(g.between(1, 2))]
    return g.like([g.dim(), g.pick([1, 2, 2, 4]), *sizes], weight=0)


def _padded(g: Builder, x: Value, fill: float) -> Value:
    if g.chance(0.6):
        return x
    amounts = [
        g.pick([0, 1, 1]) if axis > 1 or g.chance(0.03) else 0 for axis in [*range(x.rank)] * 2
    ]
    return g.op("Pad", x, amounts, fill if g.chance(0.85) else 1, **g.some(0.1, mode="edge"))


def _window(g: Builder, x: Value, *, dilates: bool = True) -> dict[str, Any]:
    kernel = [g.between(1, min(3, *dim)) for dim in x.dims[2:]]
    window = g.some(0.4, strides=[g.between(1, 2) for _ in kernel]) | {"kernel_shape": kernel}
    if g.chance(0.2):
        return window | {"auto_pad": g.word("VALID SAME_UPPER SAME_LOWER")}
    if dilates and g.chance(0.2):
        fits = [2 * k - 1 <= min(dim) for k, dim in zip(kernel, x.dims[2:], strict=True)]
        window["dilations"] = [g.between(1, 1 + fit) for fit in fits]
    return window | g.some(pads=[g.between(0, min(1, size - 1)) for size in kernel * 2])


@recipe(5)
def convolution(g: Builder) -> Value:
    x = _padded(g, _image(g), 0)
    window, channels = _window(g, x), x.size(1)
    groups = g.pick([n for n in (1, 1, 2, channels) if channels % n == 0])
    each, op = g.between(1, 2), g.word("Conv Conv ConvTranspose")
    shape = [each * groups, channels // groups] if op == "Conv" else [channels, each]
    w = g.like(shape + window["kernel_shape"], x.dtype, weight=0.9)
    bias = g.like([each * groups], x.dtype, weight=0.9) if g.chance(0.5) else None
    if op == "ConvTranspose" and "auto_pad" not in window and g.chance(0.3):
        window["output_padding"] = [
            g.between(0, s - 1) for s in window.get("strides", [1] * (x.rank - 2))
        ]
    if g.chance(0.3):
        del window["kernel_shape"]
    return _scale_and_shift(g, g.op(op, x, w, bias, group=groups, **window), 1)


@recipe(3)
def pool(g: Builder) -> object:
    op, x = g.word("MaxPool MaxPool AveragePool AveragePool LpPool"), _image(g)
    if g.chance(0.15):
        return g.op("Global" + op, x)
    x = _padded(g, x, -inf if op == "MaxPool" and not g.smooth and g.wild else 0)
    window = _window(g, x)
    window |= g.some(0.2, ceil_mode=1) if "auto_pad" not in window else {}
    window |= g.some(count_include_pad=1) if op == "AveragePool" else {}
    window |= g.some(p=g.pick([1, 3])) if op == "LpPool" else {}
    return g.ops(2 if op == "MaxPool" and g.chance(0.15) else 1, op, x, **window)


@recipe(2)
def resize(g: Builder) -> Value:
    x = _image(g)
    y, moves_samples = _resized(g, x)
    # onnxruntime copies its input whenever the shape stays, whatever the scales are.
    require(not moves_samples or all(a != b for a, b in zip(x.shapes, y.shapes, strict=True)))
    return y


def _resized(g: Builder, x: Value) -> tuple[Value, bool]:
    factors = [1, 1] + [
        g.pick([1, 1, 2, 1.5, 0.5 if g.opset > 9 else 3, 1.125]) for _ in x.dims[2:]
    ]
    scales, moves = g.constant(factors, FLOAT), set(factors) != {1}
    mode = g.word("nearest linear")
    if g.opset < 11:
        return g.op("Resize" if g.opset == 10 else "Upsample", x, scales, mode=mode), moves
    attributes = g.some(
        coordinate_transformation_mode=g.word("asymmetric align_corners pytorch_half_pixel"),
        nearest_mode=g.word("floor ceil round_prefer_ceil"),
    ) | {"mode": "cubic" if x.rank == 4 and g.chance(0.15) else mode}
    nothing = g.constant([], FLOAT) if g.opset < 13 else None
    if g.chance(0.6):
        return g.op("Resize", x, nothing, scales, **attributes), moves
    sizes = shape_tensor(g, x.dims[:2] + [g.pick([dim, g.dim()]) for dim in x.dims[2:]])
    return g.op("Resize", x, nothing, nothing, sizes, **attributes), False


@recipe(2)
def softmax(g: Builder) -> Value:
    x = g.floats(1, 2, 3, 4)
    axis = g.axis(x) if x.rank == 1 or g.chance(0.8) else None
    if g.chance(0.3):
        return g.op("Log", g.op("Softmax", g.op("Tanh", x), axis=axis))
    return g.op(g.word("Softmax Softmax LogSoftmax Hardmax"), x, axis=axis)


@recipe(3)
def normalization(g: Builder) -> object:
    x, op = g.floats(2, 3, 4), g.word("Batch Instance Layer RMS Group Lp LRN")
    axis, epsilon = g.axis(x), g.pick([0.1, 0.01])
    if op == "Batch":
        return batch_norm(g, x)
    if op == "Lp":
        return g.op("LpNormalization", x, axis=axis, p=g.between(1, 2))
    if op == "LRN":
        require(x.rank == 4)
        return g.op("LRN", x, size=g.pick([1, 3]), alpha=0.5, **g.some(beta=0.5, bias=2.0))
    if op in ("Layer", "RMS"):
        scale = g.like(x.dims[axis:], x.dtype)
        bias = g.like(scale.dims, x.dtype) if op == "Layer" and g.chance(0.5) else None
        count = g.pick([1, 1, 3]) if op == "Layer" else 1
        return g.ops(count, op + "Normalization", x, scale, bias, axis=axis, epsilon=epsilon)
    require(x.rank > 2)
    scale, bias = (g.like([x.size(1)], x.dtype) for _ in range(2))
    if op == "Instance":
        return g.op("InstanceNormalization", x, scale, bias, epsilon=epsilon)
    require(g.opset >= 21)
    y = g.result(x.dtype, x.dims)
    groups = g.pick([n for n in (1, 2, 3) if x.size(1) % n == 0])
    g.raw(
        "GroupNormalization",
        [x.name, scale.name, bias.name],
        [y.name],
        num_groups=groups,
        epsilon=epsilon,
    )
    return y


@recipe(2)
def recurrent(g: Builder) -> object:
    x = g.tensor([FLOAT], [3])
    op, gates = g.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = g.word("forward forward reverse bidirectional")
    ways, hidden = 1 + (direction == "bidirectional"), g.between(1, 2)
    w, r = (g.like([ways, gates * hidden, size], FLOAT, weight=0.9) for size in (x.size(2), hidden))
    bias = g.like([ways, 2 * gates * hidden], FLOAT) if g.chance(0.5) else None
    lengths = None
    if g.chance(0.2):
        lengths = g.constant(g.numbers.integers(1, min(x.dims[0]) + 1, x.size(1)), INT32)
    dims = [(ways, ways), x.dims[1], (hidden, hidden)]
    states = [
        g.one_of(
            lambda: None,
            lambda: g.like(dims, FLOAT),
            lambda: expand(g, g.constant(0, FLOAT), dims),
        )
        for _ in range(1 + (op == "LSTM"))
    ]
    attributes = g.some(linear_before_reset=1) if op == "GRU" else {}
    return g.ops(
        g.between(1, 1 + len(states)),
        op,
        x,
        w,
        r,
        bias,
        lengths,
        *states,
        hidden_size=hidden,
        direction=direction,
        **attributes,
    )


@recipe()
def loss(g: Builder) -> Value:
    x = g.floats(2, 3)
    classes, shape = x.size(1), [x.size(axis) for axis in range(x.rank) if axis != 1]
    target = g.constant(g.numbers.integers(0, classes, shape))
    weights = g.weight([classes], x.dtype, positive=True) if g.chance(0.4) else None
    attributes = g.some(reduction=g.word("none sum"), ignore_index=g.pick([1, -100]))
    return g.op(
        g.word("SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss"),
        x,
        target,
        weights,
        **attributes,
    )
