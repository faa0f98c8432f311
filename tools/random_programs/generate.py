"""A seed gives a model, inputs for it, and the stages to put it through."""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from .builder import RUNS, Builder, Dim, Value
from .checks import PROMISE
from .operators import BOOL, FLOATS, Array, Shape, free_names, make_model, numpy_type
from .recipes import grow
from .runtime import Values

_EXACT = """simplify(exact=true) simplify(exact=true) simplify(exact=true) simplify(exact=true)
    inline,canonicalize(exact=true) fuse(exact=true) fold eliminate-casts cse,dce inline
    lift-constants lift-constants(to=inputs) infer-shapes text"""
_ROUNDING = """simplify simplify simplify simplify simplify simplify(skip=fuse) canonicalize fuse
    decompose decompose decompose(ops=*) decompose,simplify
    convert-opset convert-opset repeat(fuse,canonicalize)"""


@dataclass
class Program:
    model: onnx.ModelProto
    feeds: list[Values]  # the model must run on the first two, and may refuse the others
    stages: list[str]  # each works on the result of the one before


def _stages(g: Builder) -> list[str]:
    if g.smooth:
        before = [g.word("decompose simplify inline")] * g.chance(0.25)
        stages = [
            *before,
            "joint",
            *[g.word("simplify simplify joint partition text")] * g.chance(0.7),
        ]
    else:
        stages = [g.word(_EXACT if g.wild else _ROUNDING) for _ in range(g.pick([1, 1, 1, 2]))]
    stages = [f"{s}(to={g.between(7, 29)})" if s == "convert-opset" else s for s in stages]
    multiplies = any("MatMul" in node.op_type or "Gemm" in node.op_type for node in g.scope.nodes)
    return stages + ["lora", "merge-lora"] * (multiplies and not g.wild and not g.smooth)


def _numbers(g: Builder, dtype: int, shape: Shape, *, extreme: bool) -> Array:
    kind = numpy_type(dtype)
    if dtype == BOOL:
        return np.asarray(g.numbers.random(shape) < 0.5)
    if dtype in FLOATS:
        usual = np.asarray(g.numbers.standard_normal(shape)).astype(kind)
        largest = np.finfo(kind).max
        odd = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, -0.0, 1, -1, largest, -largest], kind)
    else:
        usual = np.asarray(g.numbers.integers(0 if kind.kind == "u" else -5, 6, shape)).astype(kind)
        odd = np.array([np.iinfo(kind).min, np.iinfo(kind).max, np.iinfo(kind).max - 1], kind)
    if not extreme:
        return usual
    return np.where(g.numbers.random(shape) < 0.3, g.numbers.choice(odd, shape), usual)


def _feed(g: Builder, run: int, *, extreme: bool = False, empty: Dim | None = None) -> Values:
    def fill(value: Value) -> Array:
        if value.contents:
            return value.contents[run]
        shape = tuple(0 if dim == empty else dim[run] for dim in value.dims)
        return _numbers(g, value.dtype, shape, extreme=extreme)

    return {value.name: fill(value) for value in g.inputs}


def _feeds_at_edges(g: Builder, dims: list[Dim]) -> list[Values]:
    """Each dynamic size is zero in turn, and then unlike itself on one of the axes that have it."""
    feeds = []
    for dim in dims:
        feeds.append(_feed(g, 0, empty=dim))
        places = [(v, at) for v in g.inputs for at, own in enumerate(v.dims) if own == dim]
        value, axis = g.pick(places)
        if len(places) > 1 and not value.contents:
            shape = list(value.shapes[0])
            shape[axis] = 1 if dim[0] > 1 and g.chance(0.6) else dim[0] + 2
            odd = _numbers(g, value.dtype, tuple(shape), extreme=False)
            feeds.append(_feed(g, 0) | {value.name: odd})
    return feeds


def _declared_input(g: Builder, value: Value, *, one_name: bool) -> onnx.ValueInfoProto:
    def declared(dim: Dim) -> str | int | None:
        if dim[0] == dim[1]:
            return dim[0] if g.chance(0.97) else g.name("D")
        if one_name:
            return "N"
        return f"N{dim[0]}_{dim[1]}" if g.chance(0.9) else g.pick([None, g.name("D")])

    return helper.make_tensor_value_info(value.name, value.dtype, [declared(d) for d in value.dims])


def _model(g: Builder, *, one_name: bool) -> onnx.ModelProto:
    made = {name for node in g.scope.nodes for name in node.output}
    read = {name for node in g.scope.nodes for name in free_names([node])}
    values = [value for value in g.scope.values if value.name in made]
    outputs = [v for v in values if g.chance(0.04 if v.name in read else 0.9) or v is values[-1]]
    inputs = [_declared_input(g, value, one_name=one_name) for value in g.inputs]
    for tensor in g.scope.initializers:
        if tensor.name.startswith("w") and g.chance(0.3 if g.smooth else 0.05):
            inputs.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    declared = [value.declaration() for value in outputs]
    graph = helper.make_graph(g.scope.nodes, "g", inputs, declared, g.scope.initializers)
    return make_model(graph, g.opset, g.functions)


def _bake(g: Builder, model: onnx.ModelProto, feeds: Values) -> None:
    """Turns most inputs of a static shape into constants, which gives `fold` work."""
    static = {v.name for v in g.inputs if v.shapes[0] == v.shapes[1] and not v.contents}
    for value in [value for value in model.graph.input if value.name in static and g.chance(0.9)]:
        model.graph.input.remove(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds[value.name], value.name))


def generate(seed: int) -> Program:
    rng = random.Random(seed)
    kind = rng.random()
    g = Builder(rng, wild=kind < 0.4, smooth=kind > 0.82)
    while not any(value.name.startswith("v") for value in g.scope.values):
        grow(g, g.pick([1, 2, 2, 3, 3, 4]))
    promises = not g.smooth and g.chance(0.2)
    model = _model(g, one_name=not promises and g.chance(0.2))
    feeds, stages = [_feed(g, run) for run in RUNS], _stages(g)
    for tensor in model.graph.initializer:  # a default that is overridden must not have been folded
        if any(value.name == tensor.name for value in model.graph.input):
            default = onnx.numpy_helper.to_array(tensor)
            feeds[0][tensor.name], feeds[1][tensor.name] = default, np.asarray(default + default)
    if g.wild:
        feeds += [_feed(g, run, extreme=True) for run in RUNS]
    if promises:
        stages = [stage if stage == "text" else PROMISE + stage for stage in stages]
    else:
        dynamic = {dim for value in g.inputs for dim in value.dims if dim[0] != dim[1]}
        feeds += _feeds_at_edges(g, sorted(dynamic))
    if not g.smooth and g.chance(0.2):
        _bake(g, model, _feed(g, 0, extreme=g.wild and g.chance(0.5)))
    if g.chance(0.1):
        model = onnx.shape_inference.infer_shapes(model)
    return Program(model, feeds, stages)
