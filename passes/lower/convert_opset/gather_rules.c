/* Range, and the forms of Slice and Pad that old opsets lack, which become a Gather for each axis.
 */
#include "ir/build/branches_and_loops.h"
#include "ir/build/channel_layout.h"
#include "ir/graph/operand.h"
#include "passes/lower/decompose/sampling.h"
#include "patterns/rule.h"

enum {
    FIRST_OPSET_WITH_NONZERO = 9
};

static bool is_number(const oo_value *x, double wanted)
{
    double number = 0;
    return oo_constant_number(x, &number) && number == wanted;
}

static oo_value *not_negative(oo_builder *b, oo_value *x)
{
    return OO_EMIT(b, Div, OO_EMIT(b, Add, x, OO_EMIT(b, Abs, x)), oo_build_int(b, 2));
}

static oo_value *count_by_nonzero(oo_builder *b, oo_value *count)
{
    oo_attr truth =
        oo_attr_tensor("value", oo_tensor_filled(b->ctx->arena, OO_BOOL, OO_INTS(1), 1));
    oo_value *all = OO_EMIT_WITH(b, ConstantOfShape, OO_ATTRS(truth),
                                 oo_build_reshape(b, count, oo_build_ints(b, OO_INTS(1))));
    return oo_build_squeeze(b, OO_EMIT(b, NonZero, all), OO_INTS(0));
}

/* A Loop had to carry something. */
static oo_value *count_by_loop(oo_builder *b, oo_value *count)
{
    oo_counted_loop loop = oo_loop_begin(b, "count");
    oo_build_output(&loop.body, oo_loop_carry(&loop, count, count->type));
    oo_build_output(&loop.body, loop.index);
    return oo_loop_end(&loop, count)->outputs[1];
}

/* The decomposition of Range brings every other to this form. */
static bool count_up(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    oo_value *start = oo_input(rewrite->node, 0), *limit = oo_input(rewrite->node, 1);
    bool has_nonzero = oo_builder_opset(b) >= FIRST_OPSET_WITH_NONZERO;
    if (oo_dtype_of(start) != OO_INT64 || !is_number(oo_input(rewrite->node, 2), 1))
        return false;
    bool from_zero = is_number(start, 0);
    oo_value *count = from_zero ? limit : OO_EMIT(b, Sub, limit, start);
    if (!count->contents || oo_static_count(count) != 1 ||
        !oo_dim_at_least(b->ctx, count->contents[0], 0))
        count = not_negative(b, count);
    oo_value *numbers = has_nonzero ? count_by_nonzero(b, count) : count_by_loop(b, count);
    rewrite->results[0] = from_zero ? numbers : OO_EMIT(b, Add, numbers, start);
    return true;
}

static oo_value *integer_at(oo_builder *b, oo_value *vector, int index)
{
    return oo_build_cast(b, oo_build_item(b, vector, index), OO_INT64);
}

static oo_value *is_negative(oo_builder *b, oo_value *x)
{
    return oo_build_cast(b, OO_EMIT(b, Less, x, oo_build_int(b, 0)), OO_INT64);
}

static oo_value *slice_bound(oo_builder *b, oo_value *given, oo_value *size, oo_value *low,
                             oo_value *high)
{
    if (is_number(given, (double)INT64_MAX))
        return high;
    oo_value *counted = OO_EMIT(b, Add, given, OO_EMIT(b, Mul, is_negative(b, given), size));
    return oo_build_clamped(b, counted, low, high);
}

static oo_value *slice_axis(oo_builder *b, const oo_node *node, oo_value *x, int index,
                            int64_t axis)
{
    oo_value *zero = oo_build_int(b, 0);
    oo_value *step =
        oo_input(node, 4) ? integer_at(b, oo_input(node, 4), index) : oo_build_int(b, 1);
    oo_value *backwards = is_negative(b, step);
    oo_value *size = oo_build_dim(b, x, axis);
    oo_value *high = is_number(backwards, 0) ? size : OO_EMIT(b, Sub, size, backwards);
    oo_value *start = integer_at(b, oo_input(node, 1), index);
    if (!is_number(start, 0) || !is_number(backwards, 0))
        start = slice_bound(b, start, size, zero, high);
    oo_value *end = slice_bound(b, integer_at(b, oo_input(node, 2), index), size,
                                OO_EMIT(b, Neg, backwards), high);
    return oo_build_gather(b, x, axis, OO_EMIT(b, Range, start, end, step));
}

static bool slice_by_gathers(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    int64_t count = oo_static_count(oo_input(node, 1));
    oo_ints axes = oo_ints_range(b->scratch, 0, count <= OO_SMALL_TENSOR ? count : 0);
    rewrite->why_not = "its axes are not known";
    if (!oo_input(node, 2) ||
        (oo_input(node, 3) ? !oo_constant_ints(oo_input(node, 3), &axes) : !axes.count))
        return false;
    oo_value *y = oo_input(node, 0);
    for (int i = 0; i < axes.count; i++)
        y = slice_axis(b, node, y, i, axes.items[i]);
    rewrite->results[0] = y;
    return true;
}

/* Where the places, which count from the first of `size` elements, read. */
static oo_value *padding_sources(oo_builder *b, const oo_node *node, oo_value *places,
                                 oo_value *size)
{
    oo_value *last = OO_EMIT(b, Sub, size, oo_build_int(b, 1));
    if (oo_attr_is(node, "mode", "wrap"))
        return OO_EMIT(b, Mod, places, size);
    if (oo_attr_is(node, "mode", "edge"))
        return oo_build_clamped(b, places, oo_build_int(b, 0), last);
    /* A single element has no mirror image, and a period of 1 then serves. */
    oo_value *is_single = oo_build_cast(b, OO_EMIT(b, Equal, last, oo_build_int(b, 0)), OO_INT64);
    oo_value *period = OO_EMIT(b, Add, OO_EMIT(b, Add, last, last), is_single);
    return OO_EMIT(b, Sub, last,
                   OO_EMIT(b, Abs, OO_EMIT(b, Sub, OO_EMIT(b, Mod, places, period), last)));
}

/* x with one more slice along the axis, which holds the constant. */
static oo_value *with_filler(oo_builder *b, const oo_node *node, oo_value *x, int axis)
{
    oo_value *value = oo_input(node, 2);
    const oo_attr *listed = oo_find_attr(node, "value");
    value = value ? oo_build_reshape(b, value, oo_build_ints(b, (oo_ints){0}))
                  : oo_build_scalar_like(b, listed ? listed->f : 0, x);
    oo_value *shape = oo_build_concat(
        b, 0,
        OO_OPERANDS(oo_build_dims(b, x, oo_ints_range(b->scratch, 0, axis)),
                    oo_build_ints(b, OO_INTS(1)),
                    oo_build_dims(b, x, oo_ints_range(b->scratch, axis + 1, oo_rank(x)))));
    return oo_build_concat(b, axis, OO_OPERANDS(x, OO_EMIT(b, Expand, value, shape)));
}

/* Negative pads crop first, so that only what remains is repeated. */
static oo_value *pad_axis(oo_builder *b, const oo_node *node, oo_value *x, int axis,
                          oo_value *before, oo_value *after)
{
    oo_value *size = oo_build_dim(b, x, axis);
    oo_value *places = OO_EMIT(b, Range, OO_EMIT(b, Neg, before), OO_EMIT(b, Add, size, after),
                               oo_build_int(b, 1));
    if (oo_attr_is(node, "mode", "constant")) {
        oo_value *outside = OO_EMIT(b, Or, OO_EMIT(b, Less, places, oo_build_int(b, 0)),
                                    OO_EMIT(b, Greater, places, size));
        return oo_build_gather(b, with_filler(b, node, x, axis), axis,
                               OO_EMIT(b, Where, outside, size, places));
    }
    oo_value *first = not_negative(b, OO_EMIT(b, Neg, before));
    oo_value *cropped = OO_EMIT(b, Add, first, not_negative(b, OO_EMIT(b, Neg, after)));
    if (is_number(cropped, 0))
        return oo_build_gather(b, x, axis, padding_sources(b, node, places, size));
    oo_value *sources =
        padding_sources(b, node, OO_EMIT(b, Sub, places, first), OO_EMIT(b, Sub, size, cropped));
    return oo_build_gather(b, x, axis, OO_EMIT(b, Add, sources, first));
}

static bool pad_by_gathers(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *y = oo_input(node, 0), *pads = oo_input(node, 1);
    int rank = oo_rank(y);
    oo_ints axes = oo_ints_range(b->scratch, 0, rank);
    rewrite->why_not = "its rank, its axes or its element type is not known";
    if (rank < 0 ||
        !(oo_dtype_bits(oo_dtype_of(y)) || oo_input(node, 2) ||
          !oo_attr_is(node, "mode", "constant")) ||
        (oo_input(node, 3) && !oo_constant_ints(oo_input(node, 3), &axes)))
        return false;
    pads = pads ? pads : oo_build_ints(b, oo_get_ints(node, "pads"));
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i];
        oo_value *before = integer_at(b, pads, i), *after = integer_at(b, pads, axes.count + i);
        if (!oo_normalize_axis(&axis, rank) || oo_rank(y) != rank)
            return false;
        if (!is_number(before, 0) || !is_number(after, 0))
            y = pad_axis(b, node, y, (int)axis, before, after);
    }
    rewrite->results[0] = y;
    return true;
}

const oo_rule oo_rules_gather_conversions[] = {
    {"count_up", "convert-opset", OO_OP_Range, .rewrite = count_up},
    {"pad_by_gathers", "convert-opset", OO_OP_Pad, .rewrite = pad_by_gathers},
    {"slice_by_gathers", "convert-opset", OO_OP_Slice, .rewrite = slice_by_gathers},
    {0},
};
