#include "patterns/helpers/putting_back.h"

#include "base/number.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "patterns/term.h"

#include <math.h>
#include <string.h>

enum {
    SCATTER_REDUCTION_OPSET = 16
};

static oo_value *count_up_to(oo_builder *b, oo_value *size)
{
    return OO_EMIT(b, Range, oo_build_int(b, 0), size, oo_build_int(b, 1));
}

static oo_value *product_of(oo_builder *b, oo_value *shape)
{
    return OO_EMIT_WITH(b, ReduceProd, OO_ATTRS(oo_attr_int("keepdims", 0)), shape);
}

static oo_value *flattened(oo_builder *b, oo_value *x)
{
    return oo_rank(x) == 1 ? x : oo_build_reshape(b, x, oo_build_ints(b, OO_INTS(-1)));
}

oo_value *oo_build_positions(oo_builder *b, oo_value *shape)
{
    return oo_build_reshape(b, count_up_to(b, product_of(b, shape)), shape);
}

static oo_value *zero_list(oo_builder *b, int count)
{
    return oo_build_ints(b, (oo_ints){OO_NEW_ARRAY(b->scratch, int64_t, count), count});
}

oo_value *oo_build_pad_along(oo_builder *b, oo_value *g, int axis, oo_value *before,
                             oo_value *after)
{
    int rank = oo_rank(g);
    double first = 1, last = 1;
    if (oo_constant_number(before, &first) && oo_constant_number(after, &last) && first == 0 &&
        last == 0)
        return g;
    oo_value *pads = oo_build_concat(b, 0,
                                     OO_OPERANDS(zero_list(b, axis), before, zero_list(b, rank - 1),
                                                 after, zero_list(b, rank - 1 - axis)));
    return OO_EMIT(b, Pad, g, pads);
}

static oo_value *zeros_resized(oo_builder *b, oo_value *g, int axis, oo_value *size)
{
    oo_value *leading = oo_build_dims(b, g, oo_ints_range(b->scratch, 0, axis));
    oo_value *along = oo_build_unsqueeze(b, size, OO_INTS(0));
    oo_value *trailing = oo_build_dims(b, g, oo_ints_range(b->scratch, axis + 1, oo_rank(g)));
    return oo_build_filled(b, 0, g, oo_build_concat(b, 0, OO_OPERANDS(leading, along, trailing)));
}

static oo_value *pad_by(oo_builder *b, oo_value *g, int axis, int64_t before, int64_t after)
{
    oo_value *first = oo_build_ints(b, OO_INTS(before));
    return oo_build_pad_along(b, g, axis, first, oo_build_ints(b, OO_INTS(after)));
}

/* A list of indices into the first axis, as ScatterND takes them. */
static oo_value *index_tuples(oo_builder *b, oo_value *indices)
{
    return oo_build_unsqueeze(b, oo_build_cast(b, indices, OO_INT64), OO_INTS(1));
}

/* On an inner axis, each place gathers its slice or an appended zero one. That copies blocks,
 * where ScatterElements would need an index for each element. */
oo_value *oo_build_put_along(oo_builder *b, oo_value *g, int axis, oo_value *indices,
                             oo_value *size)
{
    oo_value *rows = index_tuples(b, indices);
    if (axis == 0)
        return OO_EMIT(b, ScatterND, zeros_resized(b, g, 0, size), rows, g);
    oo_value *count = oo_build_dim(b, indices, 0);
    oo_value *unused = OO_EMIT(b, Expand, count, oo_build_unsqueeze(b, size, OO_INTS(0)));
    oo_value *sources = OO_EMIT(b, ScatterND, unused, rows, count_up_to(b, count));
    return oo_build_gather(b, pad_by(b, g, axis, 0, 1), axis, sources);
}

/* A long sum stalls in 16 bits, whatever the target. */
static oo_value *scatter(oo_builder *b, oo_value *x, oo_value *indices, oo_value *updates,
                         int64_t axis, const char *reduction)
{
    oo_dtype narrow = oo_dtype_of(updates);
    bool widen = oo_dtype_bits(narrow) == 16 &&
                 (strcmp(reduction, "add") == 0 ||
                  oo_target_has(b->ctx, OO_QUIRK_scatter_elements_lacks_16_bit_reductions));
    if (widen) {
        x = oo_build_cast(b, x, OO_FLOAT);
        updates = oo_build_cast(b, updates, OO_FLOAT);
    }
    oo_value *result =
        OO_EMIT_WITH(b, ScatterElements,
                     OO_ATTRS(oo_attr_int("axis", axis), oo_attr_string("reduction", reduction)), x,
                     indices, updates);
    return widen ? oo_build_cast(b, result, narrow) : result;
}

oo_value *oo_build_is_finite(oo_builder *b, oo_value *x)
{
    return OO_EMIT(b, Less, OO_EMIT(b, Abs, x), oo_build_scalar_like(b, INFINITY, x));
}

oo_finite_part oo_build_finite_part(oo_builder *b, oo_value *x, oo_dtype flaw_type)
{
    oo_value *finite = oo_build_is_finite(b, x);
    return (oo_finite_part){OO_EMIT(b, Where, finite, x, oo_build_scalar_like(b, 0, x)),
                            oo_build_cast(b, OO_EMIT(b, Not, finite), flaw_type)};
}

oo_value *oo_build_spoiled(oo_builder *b, oo_value *sums, oo_value *flaws)
{
    return OO_EMIT(b, Where, oo_build_cast(b, flaws, OO_BOOL), oo_build_scalar_like(b, NAN, sums),
                   sums);
}

static oo_value *sums_between(oo_builder *b, oo_value *x, int axis, oo_value *starts,
                              oo_value *ends)
{
    oo_value *totals = OO_EMIT(b, CumSum, x, oo_build_int(b, axis));
    return OO_EMIT(b, Sub, oo_build_gather(b, totals, axis, ends),
                   oo_build_gather(b, totals, axis, starts));
}

/* For opsets in which no scatter accumulates. Once the slices are sorted by index, each sum is the
 * difference of two running totals. Those are kept in double, so that it loses nothing of a float.
 */
static oo_value *add_by_sorting(oo_builder *b, oo_value *g, int axis, oo_value *indices,
                                oo_value *size)
{
    oo_value *places = oo_build_wrapped(b, oo_build_cast(b, indices, OO_INT64), size);
    oo_value *count = oo_build_shape(b, places);
    oo_node *sort = oo_build_node(b, OO_OP_TopK, OO_ATTRS(oo_attr_int("largest", 0)),
                                  OO_OPERANDS(places, count), 2);
    oo_node *runs = oo_build_node(b, OO_OP_Unique, OO_NO_ATTRS, &places, 1, 4);
    oo_value *lengths = runs->outputs[3];
    oo_value *ends = OO_EMIT(b, CumSum, lengths, oo_build_int(b, 0));
    oo_value *starts = OO_EMIT(b, Sub, ends, lengths);

    oo_value *sorted = pad_by(b, oo_build_gather(b, g, axis, sort->outputs[1]), axis, 1, 0);
    oo_finite_part part = oo_build_finite_part(b, sorted, OO_INT32);
    oo_value *sums = sums_between(b, oo_build_cast(b, part.values, OO_DOUBLE), axis, starts, ends);
    sums = oo_build_cast_like(b, sums, g);
    sums = oo_build_spoiled(b, sums, sums_between(b, part.flaws, axis, starts, ends));
    return oo_build_put_along(b, sums, axis, runs->outputs[0], size);
}

static oo_value *add_rows(oo_builder *b, oo_value *g, oo_value *indices, oo_value *size)
{
    return OO_EMIT_WITH(b, ScatterND, OO_ATTRS(oo_attr_string("reduction", "add")),
                        zeros_resized(b, g, 0, size), index_tuples(b, indices), g);
}

oo_value *oo_build_add_along(oo_builder *b, oo_value *g, int axis, oo_value *indices,
                             oo_value *size)
{
    int64_t opset = oo_builder_opset(b);
    /* A target without Unique is better served by a later opset. */
    if (opset < SCATTER_REDUCTION_OPSET &&
        oo_target_supports(b->ctx, OO_OP_Unique, OO_INT64, opset))
        return add_by_sorting(b, g, axis, indices, size);
    oo_value *wide = oo_dtype_bits(oo_dtype_of(g)) == 16 ? oo_build_cast(b, g, OO_FLOAT) : g;
    if (axis == 0 && !oo_target_has(b->ctx, OO_QUIRK_scatter_nd_races_on_repeated_indices))
        return oo_build_cast_like(b, add_rows(b, wide, indices, size), g);
    oo_value *column =
        oo_build_unsqueeze(b, indices, oo_ints_range(b->scratch, 1, oo_rank(g) - axis));
    oo_value *everywhere = oo_build_expand_like(b, column, g);
    oo_value *sums = scatter(b, zeros_resized(b, wide, axis, size), everywhere, wide, axis, "add");
    return oo_build_cast_like(b, sums, g);
}

typedef oo_value *along_builder(oo_builder *b, oo_value *g, int axis, oo_value *indices,
                                oo_value *size);

static oo_value *at_positions(oo_builder *b, along_builder *along, oo_value *g, oo_value *positions,
                              oo_value *like)
{
    oo_value *elements = flattened(b, g);
    oo_value *indices = flattened(b, positions);
    oo_value *size = OO_EMIT(b, Size, like);
    return oo_build_reshape_like(b, along(b, elements, 0, indices, size), like);
}

oo_value *oo_build_put_at(oo_builder *b, oo_value *g, oo_value *positions, oo_value *like)
{
    return at_positions(b, oo_build_put_along, g, positions, like);
}

oo_value *oo_build_add_at(oo_builder *b, oo_value *g, oo_value *positions, oo_value *like)
{
    return at_positions(b, oo_build_add_along, g, positions, like);
}

/* Helpers for rules. */

static oo_term call_along(oo_builder *b, along_builder *along, const oo_term *arguments)
{
    oo_value *g = arguments[0].value;
    int64_t axis = arguments[1].integer;
    if (axis < 0 || axis >= oo_rank(g))
        return oo_decline("the axis is not within a known rank");
    return oo_term_value(along(b, g, (int)axis, arguments[2].value, arguments[3].value));
}

static oo_term call_pad_along(oo_builder *b, const oo_term *arguments)
{
    return call_along(b, oo_build_pad_along, arguments);
}

static oo_term call_put_along(oo_builder *b, const oo_term *arguments)
{
    return call_along(b, oo_build_put_along, arguments);
}

static oo_term call_add_along(oo_builder *b, const oo_term *arguments)
{
    return call_along(b, oo_build_add_along, arguments);
}

static oo_term call_put_at(oo_builder *b, const oo_term *arguments)
{
    return oo_term_value(
        oo_build_put_at(b, arguments[0].value, arguments[1].value, arguments[2].value));
}

static oo_term call_add_at(oo_builder *b, const oo_term *arguments)
{
    return oo_term_value(
        oo_build_add_at(b, arguments[0].value, arguments[1].value, arguments[2].value));
}

static oo_term call_positions(oo_builder *b, const oo_term *arguments)
{
    return oo_term_value(oo_build_positions(b, arguments[0].value));
}

static oo_term call_scatter(oo_builder *b, const oo_term *arguments)
{
    return oo_term_value(scatter(b, arguments[0].value, arguments[1].value, arguments[2].value,
                                 arguments[3].integer, arguments[4].text));
}

/* Each write leaves its own number, and looks whether that is still there. */
static oo_term call_is_last_write(oo_builder *b, const oo_term *arguments)
{
    oo_value *places = flattened(b, arguments[0].value);
    oo_value *numbers = count_up_to(b, OO_EMIT(b, Size, places));
    oo_value *blank =
        oo_build_filled(b, 0, numbers, oo_build_unsqueeze(b, arguments[1].value, OO_INTS(0)));
    oo_value *writers = OO_EMIT(b, ScatterElements, blank, places, numbers);
    oo_value *stays = OO_EMIT(b, Equal, oo_build_gather(b, writers, 0, places), numbers);
    return oo_term_value(oo_build_reshape_like(b, stays, arguments[0].value));
}

/* Without a constant size, an index from the front and one from the back may meet. */
static oo_term call_are_distinct(oo_builder *b, const oo_term *arguments)
{
    oo_ints indices = {0};
    if (!oo_constant_ints(arguments[0].value, &indices))
        return oo_term_int(false);
    int64_t size = 0;
    bool sized = oo_term_as_int(arguments[1], &size) && size >= 0;
    int64_t *places = OO_NEW_ARRAY(b->scratch, int64_t, indices.count);
    for (int i = 0; i < indices.count; i++)
        places[i] = indices.items[i] + (sized && indices.items[i] < 0 ? size : 0);
    oo_sort_ints(places, indices.count);
    for (int i = 1; i < indices.count; i++)
        if (places[i] == places[i - 1] || (places[i] < 0) != (places[i - 1] < 0))
            return oo_term_int(false);
    return oo_term_int(true);
}

const oo_helper oo_helpers_indexing[] = {
    {"add_along", "vivv", call_add_along},     {"add_at", "vvv", call_add_at},
    {"are_distinct", "va", call_are_distinct}, {"is_last_write", "vv", call_is_last_write},
    {"pad_along", "vivv", call_pad_along},     {"positions", "v", call_positions},
    {"put_along", "vivv", call_put_along},     {"put_at", "vvv", call_put_at},
    {"scatter", "vvvis", call_scatter},        {0},
};
