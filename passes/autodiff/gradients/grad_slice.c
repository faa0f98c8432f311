/* The gradient of Slice: one Pad for all axes with a step of 1, and a placement for each other. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/rule.h"

enum {
    STARTS = 1,
    ENDS,
    AXES,
    STEPS
};

/* What the node does to one axis. The bounds are int64[1]. */
typedef struct {
    int axis;
    oo_value *start, *end, *step;
} cut;

static oo_value *operand(oo_builder *b, const oo_node *node, int index)
{
    oo_ints values = {0};
    if (oo_operand_ints(node, index, &values))
        return oo_build_ints(b, values);
    return oo_input(node, index) ? oo_build_cast(b, oo_input(node, index), OO_INT64) : NULL;
}

static bool holds(const oo_value *list, int64_t *value)
{
    oo_ints values = {0};
    if (!oo_constant_ints(list, &values) || values.count != 1)
        return false;
    *value = values.items[0];
    return true;
}

static bool is(const oo_value *list, int64_t expected)
{
    int64_t value = 0;
    return holds(list, &value) && value == expected;
}

/* The start, counted from the front and clamped to the axis. */
static oo_value *first_index(oo_builder *b, oo_value *x, const cut *along)
{
    oo_value *size = oo_build_dims(b, x, OO_INTS(along->axis));
    const oo_dim *dim = oo_dim_of(x, along->axis);
    int64_t start = 0;
    if (holds(along->start, &start) && start != INT64_MIN) {
        if (oo_dim_at_least(b->ctx, dim, start < 0 ? -start : start))
            return start < 0 ? OO_EMIT(b, Add, size, along->start) : along->start;
        if (start >= 0)
            return OO_EMIT(b, Where, OO_EMIT(b, Less, size, along->start), size, along->start);
    }
    oo_value *zero = oo_build_ints(b, OO_INTS(0));
    oo_value *index = OO_EMIT(b, Where, OO_EMIT(b, Less, along->start, zero),
                              OO_EMIT(b, Add, along->start, size), along->start);
    index = OO_EMIT(b, Where, OO_EMIT(b, Less, index, zero), zero, index);
    return OO_EMIT(b, Where, OO_EMIT(b, Less, size, index), size, index);
}

/* Fills in the two amounts of padding. */
static void margins(oo_builder *b, const oo_node *node, const cut *along, oo_value **before,
                    oo_value **after)
{
    oo_value *x = oo_input(node, 0), *y = oo_result(node, 0);
    oo_value *dropped = OO_EMIT(b, Sub, oo_build_dims(b, x, OO_INTS(along->axis)),
                                oo_build_dims(b, y, OO_INTS(along->axis)));
    if (is(along->start, 0) || is(dropped, 0)) {
        *after = dropped;
    } else if (is(along->end, INT64_MAX)) {
        *before = dropped;
    } else {
        *before = first_index(b, x, along);
        *after = OO_EMIT(b, Sub, dropped, *before);
    }
}

static oo_value *undo_stride(oo_builder *b, const oo_node *node, const cut *along, oo_value *g)
{
    oo_value *x = oo_input(node, 0);
    oo_value *axes = oo_build_ints(b, OO_INTS(along->axis));
    bool whole =
        oo_dim_equal(oo_dim_of(x, along->axis), oo_dim_of(oo_result(node, 0), along->axis));
    if (whole && is(along->step, -1))
        return OO_EMIT(b, Slice, g, along->start, along->end, axes, along->step);
    oo_value *all = oo_build_positions(b, oo_build_dims(b, x, OO_INTS(along->axis)));
    oo_value *taken =
        OO_EMIT(b, Slice, all, along->start, along->end, oo_build_ints(b, OO_INTS(0)), along->step);
    return oo_build_put_along(b, g, along->axis, taken, oo_build_dim(b, x, along->axis));
}

static oo_value *pad_if_needed(oo_builder *b, oo_value *g, oo_value *const *pads, int count)
{
    for (int i = 0; i < count; i++)
        if (!is(pads[i], 0))
            return OO_EMIT(b, Pad, g, oo_build_concat(b, 0, pads, count));
    return g;
}

static oo_value *undo_cuts(oo_builder *b, const oo_node *node, oo_ints axes, oo_value *g)
{
    int rank = oo_rank(g);
    oo_value *starts = operand(b, node, STARTS), *ends = operand(b, node, ENDS);
    oo_value *steps = operand(b, node, STEPS);
    oo_value **pads = OO_NEW_ARRAY(b->scratch, oo_value *, 2 * (size_t)rank);
    for (int i = 0; i < 2 * rank; i++)
        pads[i] = oo_build_ints(b, OO_INTS(0));
    for (int i = 0; i < axes.count; i++) {
        cut along = {.axis = (int)axes.items[i]};
        along.start = oo_build_slice(b, starts, 0, i, i + 1);
        along.end = oo_build_slice(b, ends, 0, i, i + 1);
        along.step = steps ? oo_build_slice(b, steps, 0, i, i + 1) : NULL;
        if (!along.step || is(along.step, 1))
            margins(b, node, &along, &pads[along.axis], &pads[rank + along.axis]);
        else
            g = undo_stride(b, node, &along, g);
    }
    return pad_if_needed(b, g, pads, 2 * rank);
}

/* False unless they are known, and within a known rank. */
static bool sliced_axes(oo_builder *b, const oo_node *node, int rank, oo_ints *axes)
{
    oo_ints given = {0};
    if (!oo_has_operand(node, AXES)) {
        int64_t count = oo_static_count(operand(b, node, STARTS));
        if (count < 0 || count > rank)
            return false;
        given = oo_ints_range(b->scratch, 0, count);
    } else if (!oo_operand_ints(node, AXES, &given)) {
        return false;
    }
    int64_t *items = OO_NEW_ARRAY(b->scratch, int64_t, given.count);
    for (int i = 0; i < given.count; i++) {
        items[i] = given.items[i];
        if (!oo_normalize_axis(&items[i], rank))
            return false;
    }
    *axes = (oo_ints){items, given.count};
    return true;
}

static bool differentiate_slice(oo_backward *step)
{
    oo_builder *b = step->b;
    const oo_node *node = step->node;
    oo_value *x = step->operands[0], *g = step->incoming[0];
    if (!oo_has_operand(node, STARTS) || !oo_has_operand(node, ENDS))
        return false;
    oo_ints axes = {0};
    if (oo_rank(g) != OO_UNRANKED && sliced_axes(b, node, oo_rank(g), &axes)) {
        step->outgoing[0] = undo_cuts(b, node, axes, g);
        return true;
    }
    oo_value *taken =
        OO_EMIT(b, Slice, oo_build_positions(b, oo_build_shape(b, x)), operand(b, node, STARTS),
                operand(b, node, ENDS), operand(b, node, AXES), operand(b, node, STEPS));
    step->outgoing[0] = oo_build_put_at(b, g, taken, x);
    return true;
}

const oo_rule oo_rules_slice_gradient[] = {
    {.name = "Slice", .group = "grad", .root = OO_OP_Slice, .differentiate = differentiate_slice},
    {0},
};
