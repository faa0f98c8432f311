"""Operators that no simplifying rule looks for, but that have shapes, lowerings and gradients."""

from onnx import TensorProto

from ..builder import Builder, Value
from ..operators import BOOL, FLOAT, INT64, require
from .movement import RANKED
from .registry import recipe
from .shapes import reshape, shape_tensor


@recipe()
def selected(g: Builder) -> Value:
    """Passes through a size that depends on the data."""
    x, chosen = g.tensor([FLOAT], RANKED), g.name("u")
    axis = g.between(0, x.rank - 1)
    mask = g.like([x.dims[axis]], BOOL)
    if g.chance(0.5):
        g.raw("Compress", [x.name, mask.name], [chosen], axis=axis)
    else:
        places, flat = g.name("u"), g.name("u")
        g.raw("NonZero", [mask.name], [places])
        g.raw("Gather", [places, g.constant(0).name], [flat])
        g.raw("Gather", [x.name, flat], [chosen], axis=axis)
    joined, sizes = g.name("u"), g.result(INT64, [x.rank])
    g.raw("Concat", [chosen, x.name], [joined], axis=axis)
    g.raw("Shape", [joined], [sizes.name])
    y = g.result(FLOAT, [(1, 1) if at == axis else dim for at, dim in enumerate(x.dims)])
    g.raw("Slice", [joined, *(g.constant([n]).name for n in (0, 1, axis))], [y.name])
    require(g.opset >= 10)
    return y


@recipe()
def unranked(g: Builder) -> Value:
    """Passes through a rank that inference cannot know."""
    x, squeezed, changed = g.tensor([FLOAT], RANKED), g.name("u"), g.name("u")
    g.raw("Squeeze", [x.name], [squeezed])
    op, others = g.pick(
        [("Tanh", []), ("Transpose", []), ("Mul", [squeezed]), ("Add", [g.like([], FLOAT).name])]
    )
    g.raw(op, [squeezed, *others], [changed])
    target, y = shape_tensor(g, x.dims), g.result(FLOAT, x.dims)
    g.raw("Reshape", [changed, target.name], [y.name])
    return y


@recipe()
def narrow_floats(g: Builder) -> Value:
    require(not g.smooth)
    x = y = g.tensor([FLOAT])
    small = [TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2, TensorProto.FLOAT8E4M3FNUZ]
    for to in g.rng.choices([TensorProto.BFLOAT16, FLOAT, *small], k=g.between(1, 3)):
        name = g.name("u")
        g.raw("Cast", [y.name], [name], to=to, **g.some(0.2 * (to in small), saturate=0))
        require(g.opset >= (19 if to in small else 13))
        y = Value(g, name, to, x.shapes)
    return g.op("Cast", y, to=FLOAT)


@recipe()
def sampled(g: Builder) -> Value:
    batch = g.dim()
    x = g.like([batch, g.dim(), g.pick([(2, 2), (3, 3), (2, 4)]), 3], FLOAT)
    if g.chance(0.3):
        size = shape_tensor(g, [batch, 1, 2, 3])
        grid = g.op("AffineGrid", g.like([batch, 2, 3], FLOAT), size, **g.some(align_corners=1))
    else:
        grid = g.like([batch, 2, g.dim(), 2], FLOAT)
    mode = g.word("linear nearest cubic" if g.opset >= 20 else "bilinear nearest bicubic")
    return g.op(
        "GridSample",
        x,
        grid,
        mode=mode,
        **g.some(align_corners=1, padding_mode=g.word("border reflection")),
    )


@recipe()
def embedded_angles(g: Builder) -> Value:
    batch, heads, length = g.dim(), g.between(1, 2), g.dim()
    x, turned = g.like([batch, heads, length, 4], FLOAT), g.pick([2, 4])
    cos, sin = (g.like([batch, length, turned // 2], FLOAT) for _ in range(2))
    attributes = g.some(interleaved=1) | {"rotary_embedding_dim": turned}
    if g.chance(0.3):
        x = reshape(g, x, [batch, length, heads * 4])
        attributes["num_heads"] = heads
    return g.op("RotaryEmbedding", x, cos, sin, **attributes)


@recipe(2)
def odd_ones(g: Builder) -> Value:
    x = g.tensor([FLOAT], RANKED)
    axes = g.axes(x.rank)
    return g.one_of(
        lambda: g.op("CenterCropPad", x, [g.between(1, 5) for _ in axes], axes=axes),
        lambda: g.op("Det", g.like([*x.dims[:1], 2, 2], FLOAT)),
        lambda: g.op(
            "DFT", g.like([g.dim(), g.between(2, 5), g.between(1, 2)], FLOAT), **g.some(inverse=1)
        ),
        lambda: g.op("Col2Im", g.like([g.dim(), 4, 6], FLOAT), [3, 4], [2, 2]),
    )
