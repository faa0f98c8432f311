/* The gradient of Pad: the border is cut off and, where it held copies, added to its sources. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/rule.h"

#include <string.h>

enum {
    PADS = 1,
    VALUE,
    AXES
};

typedef struct {
    int axis;
    int64_t before, after;
} border;

typedef OO_VEC(border) borders;

/* The padded axes. False unless all amounts are known, and none is negative. */
static bool read_borders(oo_builder *b, const oo_node *node, int rank, borders *found)
{
    oo_ints pads = {0}, axes = oo_ints_range(b->scratch, 0, rank < 0 ? 0 : rank);
    if (rank == OO_UNRANKED || !oo_operand_ints(node, PADS, &pads) ||
        (oo_has_operand(node, AXES) && !oo_operand_ints(node, AXES, &axes)) ||
        pads.count != 2 * axes.count)
        return false;
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i], before = pads.items[i], after = pads.items[axes.count + i];
        if (!oo_normalize_axis(&axis, rank) || before < 0 || after < 0 || before > INT32_MAX ||
            after > INT32_MAX)
            return false;
        if (before || after)
            OO_PUSH(b->scratch, found, (border){(int)axis, before, after});
    }
    return true;
}

static oo_value *crop(oo_builder *b, oo_value *g, const border *sides, int count)
{
    if (count == 0)
        return g;
    int64_t *starts = OO_NEW_ARRAY(b->scratch, int64_t, count);
    int64_t *ends = OO_NEW_ARRAY(b->scratch, int64_t, count);
    int64_t *axes = OO_NEW_ARRAY(b->scratch, int64_t, count);
    for (int i = 0; i < count; i++) {
        starts[i] = sides[i].before;
        ends[i] = sides[i].after ? -sides[i].after : INT64_MAX;
        axes[i] = sides[i].axis;
    }
    return OO_EMIT(b, Slice, g, oo_build_ints(b, (oo_ints){starts, count}),
                   oo_build_ints(b, (oo_ints){ends, count}),
                   oo_build_ints(b, (oo_ints){axes, count}));
}

/* Adds the strip g[from:from + width] to `inner`, on the elements that it copied. */
static oo_value *add_strip(oo_builder *b, const char *mode, oo_value *inner, oo_value *g, int axis,
                           int64_t from, int64_t width)
{
    if (width == 0)
        return inner;
    bool at_start = from == 0;
    int64_t size = oo_static_dim(inner, axis), offset = 0;
    oo_value *strip = oo_build_slice(b, g, axis, from, from + width);
    if (strcmp(mode, "edge") == 0) {
        strip = oo_build_sum(b, strip, OO_INTS(axis), true);
        width = 1;
    } else if (strcmp(mode, "wrap") == 0) {
        at_start = !at_start;
    } else {
        offset = 1;
        if (width > 1)
            strip = oo_build_reversed(b, strip, axis);
    }
    int64_t rest = size - width - offset;
    oo_value *before = oo_build_ints(b, OO_INTS(at_start ? offset : rest));
    oo_value *after = oo_build_ints(b, OO_INTS(at_start ? rest : offset));
    return OO_EMIT(b, Add, inner, oo_build_pad_along(b, strip, axis, before, after));
}

/* A border that may be wider than its source copies elements several times. */
static oo_value *fold_border(oo_builder *b, const char *mode, oo_value *x, oo_value *g, border side)
{
    int64_t size = oo_static_dim(x, side.axis);
    bool fits = strcmp(mode, "edge") == 0 || (side.before < size && side.after < size);
    oo_value *inner = crop(b, g, &side, 1);
    if (size > 0 && size <= INT32_MAX && fits && oo_static_dim(inner, side.axis) == size) {
        inner = add_strip(b, mode, inner, g, side.axis, 0, side.before);
        return add_strip(b, mode, inner, g, side.axis, side.before + size, side.after);
    }
    oo_value *sources = OO_EMIT_WITH(b, Pad, OO_ATTRS(oo_attr_string("mode", mode)),
                                     oo_build_positions(b, oo_build_dims(b, x, OO_INTS(side.axis))),
                                     oo_build_ints(b, OO_INTS(side.before, side.after)));
    return oo_build_add_along(b, g, side.axis, sources, oo_build_dim(b, x, side.axis));
}

static oo_value *amounts(oo_builder *b, const oo_node *node)
{
    oo_ints pads = {0};
    return oo_operand_ints(node, PADS, &pads) ? oo_build_ints(b, pads) : oo_input(node, PADS);
}

static oo_value *data_gradient(oo_builder *b, const oo_node *node, const char *mode, oo_value *g)
{
    oo_value *x = oo_input(node, 0), *axes = oo_input(node, AXES);
    bool constant = strcmp(mode, "constant") == 0;
    borders sides = {0};
    if (read_borders(b, node, oo_rank(g), &sides)) {
        if (constant)
            return crop(b, g, sides.items, sides.count);
        for (int i = 0; i < sides.count; i++)
            g = fold_border(b, mode, x, g, sides.items[i]);
        return g;
    }
    if (constant)
        return OO_EMIT(b, Pad, g, OO_EMIT(b, Neg, amounts(b, node)), NULL, axes);
    oo_value *sources =
        OO_EMIT_WITH(b, Pad, OO_ATTRS(oo_attr_string("mode", mode)),
                     oo_build_positions(b, oo_build_shape(b, x)), amounts(b, node), NULL, axes);
    return oo_build_add_at(b, g, sources, x);
}

static oo_value *value_gradient(oo_builder *b, const oo_node *node, oo_value *g)
{
    oo_value *ones = oo_build_filled_like(b, 1, oo_input(node, 0));
    oo_value *inside = OO_EMIT(b, Pad, ones, amounts(b, node), NULL, oo_input(node, AXES));
    oo_value *outside =
        OO_EMIT(b, Where, oo_build_cast(b, inside, OO_BOOL), oo_build_scalar_like(b, 0, g), g);
    oo_value *total = OO_EMIT_WITH(b, ReduceSum, OO_ATTRS(oo_attr_int("keepdims", 0)), outside);
    return oo_build_reshape_like(b, total, oo_input(node, VALUE));
}

static bool differentiate_pad(oo_backward *step)
{
    const char *mode = oo_get_string(step->node, "mode", "constant");
    bool constant = strcmp(mode, "constant") == 0;
    bool copies =
        strcmp(mode, "edge") == 0 || strcmp(mode, "reflect") == 0 || strcmp(mode, "wrap") == 0;
    if (!(constant || copies) || !amounts(step->b, step->node))
        return false;
    if (step->wanted[0])
        step->outgoing[0] = data_gradient(step->b, step->node, mode, step->incoming[0]);
    if (constant && step->operand_count > VALUE && step->wanted[VALUE])
        step->outgoing[VALUE] = value_gradient(step->b, step->node, step->incoming[0]);
    return true;
}

const oo_rule oo_rules_pad_gradient[] = {
    {.name = "Pad", .group = "grad", .root = OO_OP_Pad, .differentiate = differentiate_pad},
    {0},
};
