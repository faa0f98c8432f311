/* Pools with ceil_mode, dilations or indices, for the opsets that lack those. */
#include "ir/build/sliding_window.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "passes/lower/decompose/sampling.h"
#include "patterns/helpers/flat_places.h"
#include "patterns/rule.h"

#include <math.h>

typedef struct {
    oo_builder *b;
    const oo_node *node;
    oo_value *x;
    oo_ints kernel;
    oo_window window; /* for its attributes */
    bool is_same;     /* auto_pad decides the padding */
    bool counts_pads;
} pool;

static bool read_pool(oo_rewrite *rewrite, pool *p)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    *p = (pool){
        .b = b, .node = node, .x = oo_input(node, 0), .kernel = oo_get_ints(node, "kernel_shape")};
    p->is_same =
        oo_attr_is(node, "auto_pad", "SAME_UPPER") || oo_attr_is(node, "auto_pad", "SAME_LOWER");
    p->counts_pads = oo_get_int(node, "count_include_pad", 0);
    rewrite->why_not = "its window does not fit its input";
    for (int i = 0; i < p->kernel.count; i++)
        if (p->kernel.items[i] < 1 || p->kernel.items[i] > INT32_MAX)
            return false;
    p->x = oo_build_ranked(b, p->x, p->kernel.count + 2);
    return oo_dtype_of(p->x) && oo_rank(p->x) == p->kernel.count + 2 &&
           oo_window_over(b, node, oo_build_spatial_size(b, p->x), oo_build_ints(b, p->kernel),
                          &p->window);
}

static int64_t extent(const pool *p, int axis)
{
    return (p->kernel.items[axis] - 1) * p->window.dilations.items[axis] + 1;
}

static int64_t end_pad(const pool *p, int axis)
{
    return p->window.pads.items[p->kernel.count + axis];
}

/* The padding that ceil_mode adds at the end, whatever the size. No window starts in the padding.
 */
static int64_t overhang(const pool *p, int axis)
{
    int64_t room = extent(p, axis) - 1 - end_pad(p, axis);
    int64_t wanted = p->window.strides.items[axis] - 1;
    if (p->is_same || !oo_get_int(p->node, "ceil_mode", 0) || room < 0)
        return 0;
    return wanted < room ? wanted : room;
}

static bool needs_indices(const oo_node *node)
{
    const oo_value *indices = oo_result(node, 1);
    return indices && (indices->uses || indices->pinned);
}

/* An average never counts the overhang, so the pads that it does count become part of the image. */
static bool pad_for_ceil_mode(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    pool p;
    if (!oo_get_int(node, "ceil_mode", 0) || !read_pool(rewrite, &p) ||
        !oo_ints_equal(p.window.dilations, oo_repeated(b, 1, p.kernel.count)))
        return false;
    int count = p.kernel.count;
    bool pads_first = p.counts_pads && !p.is_same;
    int64_t *pads = OO_NEW_ARRAY(b->scratch, int64_t, 2 * (size_t)count);
    for (int i = 0; i < count; i++) {
        pads[i] = pads_first ? 0 : p.window.pads.items[i];
        pads[count + i] = (pads_first ? 0 : end_pad(&p, i)) + overhang(&p, i);
    }
    oo_attr attrs[4] = {oo_attr_ints("kernel_shape", p.kernel),
                        oo_attr_ints("strides", p.window.strides),
                        p.is_same ? *oo_get_attr(node, "auto_pad")
                                  : oo_attr_ints("pads", (oo_ints){pads, 2 * count})};
    if (node->op == OO_OP_AveragePool)
        attrs[3] = oo_attr_int("count_include_pad", p.counts_pads && !pads_first);
    else
        attrs[3] = *oo_get_attr(node, node->op == OO_OP_LpPool ? "p" : "storage_order");
    oo_value *x = pads_first ? oo_build_window_padding(b, &p.window, p.x, 2) : p.x;
    const oo_node *plain = oo_build_node(b, node->op, (oo_attrs){attrs, OO_COUNT(attrs)}, &x, 1,
                                         1 + needs_indices(node));
    for (int i = 0; i < plain->output_count; i++)
        rewrite->results[i] = plain->outputs[i];
    return true;
}

/* The taps along one axis, as [places, kernel]. Those outside the image read one past its end. */
typedef struct {
    oo_value *index, *counted;
} taps;

static taps taps_along(const pool *p, int axis)
{
    oo_builder *b = p->b;
    oo_value *zero = oo_build_int(b, 0), *one = oo_build_int(b, 1);
    oo_value *size = oo_build_dim(b, p->x, axis + 2);
    oo_value *stride = oo_build_int(b, p->window.strides.items[axis]);
    oo_value *reach = oo_build_int(b, extent(p, axis));
    oo_value *begin = oo_build_int(b, p->window.pads.items[axis]);
    oo_value *padding = OO_EMIT(b, Add, begin, oo_build_int(b, end_pad(p, axis)));
    if (p->is_same) {
        oo_value *last = OO_EMIT(b, Sub, size, one);
        oo_value *needed =
            OO_EMIT(b, Sub, OO_EMIT(b, Sub, reach, one), OO_EMIT(b, Mod, last, stride));
        padding = OO_EMIT(b, Max, needed, zero);
        bool lower = oo_attr_is(p->node, "auto_pad", "SAME_LOWER");
        begin =
            OO_EMIT(b, Div, OO_EMIT(b, Add, padding, oo_build_int(b, lower)), oo_build_int(b, 2));
    }
    oo_value *padded = OO_EMIT(b, Add, size, padding);
    oo_value *room =
        OO_EMIT(b, Sub, OO_EMIT(b, Add, padded, oo_build_int(b, overhang(p, axis))), reach);
    oo_value *places = OO_EMIT(b, Add, OO_EMIT(b, Div, room, stride), one);
    oo_value *starts = oo_build_unsqueeze(b, oo_build_multiples(b, places, stride), OO_INTS(1));
    oo_value *in_padded =
        OO_EMIT(b, Add, starts,
                oo_build_multiples(b, oo_build_int(b, p->kernel.items[axis]),
                                   oo_build_int(b, p->window.dilations.items[axis])));
    oo_value *at = OO_EMIT(b, Sub, in_padded, begin);
    oo_value *inside = oo_build_between(b, at, zero, OO_EMIT(b, Sub, size, one));
    return (taps){.index = OO_EMIT(b, Where, inside, at, size),
                  .counted = p->counts_pads ? OO_EMIT(b, Less, in_padded, padded) : inside};
}

/* The taps get an axis of their own, after that of the places. */
static oo_value *read_taps(const pool *p, oo_value *x, int axis, taps t, double filler)
{
    oo_builder *b = p->b;
    int rank = oo_rank(p->x);
    int64_t *pads = OO_NEW_ARRAY(b->scratch, int64_t, 2 * (size_t)rank);
    pads[rank + axis] = 1;
    oo_value *longer = OO_EMIT(b, Pad, x, oo_build_ints(b, (oo_ints){pads, 2 * rank}),
                               oo_build_scalar_like(b, filler, x));
    return oo_build_gather(b, longer, axis, t.index);
}

/* What MaxPool calls each element of the image. */
static oo_value *element_numbers(const pool *p)
{
    oo_builder *b = p->b;
    int rank = oo_rank(p->x);
    if (!oo_get_int(p->node, "storage_order", 0))
        return oo_build_flat_places(b, p->x);
    int64_t *perm = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    for (int i = 0; i < rank; i++)
        perm[i] = i < 2 ? i : rank + 1 - i;
    oo_ints mirror = {perm, rank};
    return oo_build_transpose(b, oo_build_flat_places(b, oo_build_transpose(b, p->x, mirror)),
                              mirror);
}

/* The last axis goes first, so that of equal maxima the first in reading order wins. */
static void gather_maxima(const pool *p, oo_value **results)
{
    oo_builder *b = p->b;
    oo_value *y = oo_dtype_of(p->x) == OO_DOUBLE ? p->x : oo_build_cast(b, p->x, OO_FLOAT);
    oo_value *numbers = needs_indices(p->node) ? element_numbers(p) : NULL;
    for (int axis = oo_rank(p->x) - 1; axis >= 2; axis--) {
        taps t = taps_along(p, axis - 2);
        oo_value *read = read_taps(p, y, axis, t, -INFINITY);
        y = OO_EMIT_WITH(b, ReduceMax, OO_ATTRS(oo_attr_int("keepdims", 0)), read,
                         oo_build_ints(b, OO_INTS(axis + 1)));
        if (!numbers)
            continue;
        oo_attr along = oo_attr_int("axis", axis + 1);
        oo_value *which = OO_EMIT_WITH(b, ArgMax, OO_ATTRS(along), read);
        numbers = OO_EMIT_WITH(b, GatherElements, OO_ATTRS(along),
                               read_taps(p, numbers, axis, t, -1), which);
        numbers = oo_build_squeeze(b, numbers, OO_INTS(axis + 1));
    }
    results[0] = oo_build_cast_like(b, y, p->x);
    if (numbers)
        results[1] = numbers;
}

static oo_value *gather_sums(const pool *p)
{
    oo_builder *b = p->b;
    bool averages = p->node->op == OO_OP_AveragePool;
    double power = (double)oo_get_int(p->node, "p", 2);
    oo_value *y = oo_build_widened(b, p->x);
    if (!averages)
        y = OO_EMIT(b, Pow, OO_EMIT(b, Abs, y), oo_build_scalar_like(b, power, y));
    for (int axis = 2, rank = oo_rank(p->x); axis < rank; axis++) {
        taps t = taps_along(p, axis - 2);
        y = oo_build_sum(b, read_taps(p, y, axis, t, 0), OO_INTS(axis + 1), false);
        if (!averages)
            continue;
        oo_value *counts = oo_build_sum(b, oo_build_cast_like(b, t.counted, y), OO_INTS(1), false);
        y = OO_EMIT(b, Div, y,
                    oo_build_unsqueeze(b, counts, oo_ints_range(b->scratch, 1, rank - axis)));
    }
    if (!averages)
        y = OO_EMIT(b, Pow, y, oo_build_scalar_like(b, 1 / power, y));
    return oo_build_cast_like(b, y, p->x);
}

/* A window is the product of its axes, so they are pooled one after another. */
static bool pool_by_gathers(oo_rewrite *rewrite)
{
    pool p;
    if (!read_pool(rewrite, &p))
        return false;
    if (p.node->op == OO_OP_MaxPool)
        gather_maxima(&p, rewrite->results);
    else
        rewrite->results[0] = gather_sums(&p);
    return true;
}

const oo_rule oo_rules_pool_conversions[] = {
    {"pad_for_ceil_mode", "convert-opset", OO_OP_AveragePool, .rewrite = pad_for_ceil_mode},
    {"pad_for_ceil_mode", "convert-opset", OO_OP_LpPool, .rewrite = pad_for_ceil_mode},
    {"pad_for_ceil_mode", "convert-opset", OO_OP_MaxPool, .rewrite = pad_for_ceil_mode},
    {"pool_by_gathers", "convert-opset", OO_OP_AveragePool, .rewrite = pool_by_gathers},
    {"pool_by_gathers", "convert-opset", OO_OP_LpPool, .rewrite = pool_by_gathers},
    {"pool_by_gathers", "convert-opset", OO_OP_MaxPool, .rewrite = pool_by_gathers},
    {0},
};
