"""Subgraphs, functions, sequences and optionals."""

from collections.abc import Sequence

import onnx
from onnx import helper

from ..builder import Builder, Value, shapes_of
from ..operators import BOOL, INT64, NUMBERS, free_names, require
from .elementwise import activation
from .movement import RANKED
from .registry import grow, recipe
from .shapes import scalar_size


def _parameter(g: Builder, like: Value) -> Value:
    return Value(g, g.name("p"), like.dtype, like.shapes)


def _graph(g: Builder, inputs: Sequence[Value], results: Sequence[Value]) -> onnx.GraphProto:
    made = {name for node in g.scope.nodes for name in node.output}
    outputs = []
    for value in results:  # each must come from a node of its own
        outputs.append(value if value.name in made else g.op("Identity", value))
        made.discard(value.name)
    declared = [[value.declaration() for value in values] for values in (inputs, outputs)]
    return helper.make_graph(
        g.scope.nodes, g.name("g"), declared[0], declared[1], g.scope.initializers
    )


def _next_state(g: Builder, x: Value) -> Value:
    """Something of x's shape and type that depends on it."""
    if g.chance(0.6):
        grow(g, 1)
    y = g.op("Xor" if x.dtype == BOOL else g.word("Add Sub Mul"), x, g.like(x.dims, x.dtype))
    return activation(g, y) if g.chance(0.6) else y


@recipe(3)
def branch(g: Builder) -> Value:
    truth = [g.chance(0.5), g.chance(0.5)]
    if g.chance(0.3):
        dim, bound = g.dim(), g.between(0, 3)
        condition = g.op("Greater", scalar_size(g, dim), bound)
        truth = [size > bound for size in dim]
    elif truth[0] == truth[1] and g.chance(0.7):
        condition = g.constant(truth[0], BOOL)
    else:
        condition = g.input([], BOOL, truth)
    with g.nested():
        grow(g, g.between(1, 2))
        first = g.tensor()
        then_branch = _graph(g, [], [first])
    with g.nested():
        second = g.like(
            [dim if g.opset < 11 or g.chance(0.85) else g.dim() for dim in first.dims], first.dtype
        )
        second = _next_state(g, second) if g.chance(0.7) else second
        else_branch = _graph(g, [], [second])
    taken = [(first if holds else second).shapes[run] for run, holds in enumerate(truth)]
    y = g.result(first.dtype, list(zip(taken[0], taken[1], strict=True)))
    g.raw("If", [condition.name], [y.name], then_branch=then_branch, else_branch=else_branch)
    return y


@recipe(3)
def loop(g: Builder) -> None:
    states = [g.tensor(ranks=range(4)) for _ in range(g.between(1, 2))]
    trips = g.dim() if g.chance(0.9) else (0, 0)
    count = scalar_size(g, trips) if trips[0] != trips[1] else g.constant(trips[0])
    index, going = (Value(g, g.name("p"), dtype, shapes_of([])) for dtype in (INT64, BOOL))
    carried = [_parameter(g, state) for state in states]
    start = g.constant(True, BOOL).name
    with g.nested(index, *carried):
        updated = [_next_state(g, state) if g.chance(0.85) else state for state in carried]
        if updated[0].dtype in NUMBERS and g.chance(0.3):
            updated[0] += g.op("Cast", index, to=updated[0].dtype)
        if updated[0].shapes == updated[-1].shapes and updated[0].dtype == updated[-1].dtype:
            g.rng.shuffle(updated)
        scanned = [g.tensor(ranks=range(4))] if trips[0] and g.chance(0.5) else []
        goes_on = going
        if g.chance(0.25):
            goes_on, trips = g.op("Less", index, 1), (min(trips[0], 2), min(trips[1], 2))
        body = _graph(g, [index, going, *carried], [goes_on, *updated, *scanned])
    results = [g.result(state.dtype, state.dims) for state in states]
    results += [g.result(value.dtype, [trips, *value.dims]) for value in scanned]
    g.raw(
        "Loop", [count.name, start, *(s.name for s in states)], [r.name for r in results], body=body
    )


@recipe(2)
def scan(g: Builder) -> None:
    require(g.opset >= 9)
    x = g.tensor(NUMBERS, RANKED)
    axis, to = g.between(0, x.rank - 1), g.between(0, x.rank - 1)
    dims = x.dims[:axis] + x.dims[axis + 1 :]
    state = g.like(dims, x.dtype)
    carried, row = _parameter(g, state), _parameter(g, state)
    with g.nested(carried, row):
        updated = _next_state(g, carried + row)
        body = _graph(g, [carried, row], [updated, g.pick([updated, carried, row])])
    results = g.result(x.dtype, dims), g.result(x.dtype, [*dims[:to], x.dims[axis], *dims[to:]])
    g.raw(
        "Scan",
        [state.name, x.name],
        [r.name for r in results],
        body=body,
        num_scan_inputs=1,
        scan_input_axes=[g.spelled(axis, x.rank)],
        scan_output_axes=[g.spelled(to, x.rank)],
        **g.some(0.3, scan_input_directions=[1], scan_output_directions=[1]),
    )


def _lift_attributes(g: Builder, function: onnx.FunctionProto) -> list[onnx.AttributeProto]:
    """Makes some attributes references, and returns those that the caller must give."""
    given = []
    for attribute in (a for node in function.node for a in node.attribute):
        if not attribute.HasField("g") and g.chance(0.25):
            outer = onnx.AttributeProto()
            outer.CopyFrom(attribute)
            outer.name = g.name("a")
            attribute.CopyFrom(
                onnx.AttributeProto(name=attribute.name, type=outer.type, ref_attr_name=outer.name)
            )
            if g.chance(0.3):
                function.attribute_proto.append(outer)
            else:
                function.attribute.append(outer.name)
                given.append(outer)
    return given


@recipe(3)
def call(g: Builder) -> None:
    """The function's own names are also in use outside it."""
    known = len(g.scope.values)
    with g.nested() as body:
        grow(g, g.between(1, 2))
    made = {name for node in body.nodes for name in node.output}
    inner = [value for value in body.values[known:] if value.name in made][-g.between(1, 2) :]
    require(inner)
    g.scope.initializers += body.initializers
    inputs, name = free_names(body.nodes), g.name("f")
    imports = [helper.make_opsetid("", g.opset), helper.make_opsetid("local", 1)]
    function = helper.make_function(
        "local", name, inputs, [v.name for v in inner], body.nodes, imports
    )
    given = _lift_attributes(g, function)
    g.functions.append(function)
    for again in range(g.between(1, 2)):
        results = [g.result(value.dtype, value.dims) for value in inner] if again else inner
        g.scope.nodes.append(
            helper.make_node(name, inputs, [r.name for r in results], domain="local")
        )
        g.scope.nodes[-1].attribute.extend(given)
        g.scope.values += [] if again else inner


@recipe(2)
def sequence(g: Builder) -> None:
    x, items = g.tensor(ranks=range(1, 4)), g.name("s")
    dims, count = x.dims, g.between(1, 3)
    if g.chance(0.5):
        g.raw("SequenceConstruct", [g.like(dims, x.dtype).name for _ in range(count)], [items])
    else:
        axis, keep = g.axis(x), g.between(0, 1)
        count = x.size(axis)
        dims[axis % x.rank : axis % x.rank + 1] = [(1, 1)] * keep
        g.raw("SplitToSequence", [x.name], [items], axis=axis, keepdims=keep)
    for _ in range(g.between(0, 2)):
        place = [g.constant(g.between(-count, count - 1)).name] if g.chance(0.6) else []
        source, items = items, g.name("s")
        if count > 1 and g.chance(0.4):
            g.raw("SequenceErase", [source, *place], [items])
            count -= 1
        else:
            g.raw("SequenceInsert", [source, g.like(dims, x.dtype).name, *place], [items])
            count += 1
    if g.chance(0.2):
        g.raw("SequenceLength", [items], [g.result(INT64, []).name])
    if g.chance(0.5):
        index = g.constant(g.between(-count, count - 1))
        g.raw("SequenceAt", [items, index.name], [g.result(x.dtype, dims).name])
    else:
        at = g.between(0, len(dims))
        y = g.result(x.dtype, [*dims[:at], count, *dims[at:]])
        g.raw("ConcatFromSequence", [items], [y.name], axis=g.spelled(at, y.rank), new_axis=1)


@recipe()
def optional(g: Builder) -> None:
    x, box = g.tensor(), g.name("s")
    g.raw("Optional", [x.name], [box])
    g.raw("OptionalHasElement", [box], [g.result(BOOL, []).name])
    g.raw("OptionalGetElement", [box], [g.result(x.dtype, x.dims).name])
