/* Helpers that merge axes, and bring back those that a reduction dropped. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

static oo_term call_merge_axes(oo_builder *b, const oo_term *arguments)
{
    oo_value *x = arguments[0].value;
    int64_t first = arguments[1].integer, end = arguments[2].integer;
    int rank = oo_rank(x);
    if (first < 0 || first > end || end > rank)
        return oo_decline("the axes are not within a known rank");
    if (end - first == 1)
        return arguments[0];
    if (first == 0 && end == rank - 1)
        return oo_term_value(OO_EMIT_WITH(b, Flatten, OO_ATTRS(oo_attr_int("axis", end)), x));
    oo_value *shape = OO_EMIT_WITH(
        b, Concat, OO_ATTRS(oo_attr_int("axis", 0)),
        oo_build_dims(b, x, oo_ints_range(b->scratch, 0, first)),
        OO_EMIT(b, ReduceProd, oo_build_dims(b, x, oo_ints_range(b->scratch, first, end))),
        oo_build_dims(b, x, oo_ints_range(b->scratch, end, rank)));
    return oo_term_value(oo_build_reshape(b, x, shape));
}

/* Makes g, in the shape of a reduction's result y, broadcast against the reduction's input. */
static oo_term call_unreduce(oo_builder *b, const oo_term *arguments)
{
    oo_value *g = arguments[0].value;
    const oo_node *reduction = arguments[1].value->producer;
    if (!reduction || !reduction->schema || !oo_schema_attr(reduction->schema, "keepdims"))
        return oo_decline("the value is not the result of a reduction");
    if (oo_get_int(reduction, "keepdims", 1) || !oo_has_operand(reduction, 1))
        return arguments[0];
    oo_ints axes = {0};
    if (oo_reduced_axes(reduction, &axes)) {
        bool leading = !axes.count || axes.items[axes.count - 1] == axes.count - 1;
        return oo_term_value(leading ? g : oo_build_unsqueeze(b, g, axes));
    }
    if (oo_operand_ints(reduction, 1, &axes))
        return oo_term_value(oo_build_unsqueeze(b, g, axes));
    return oo_term_value(OO_EMIT(b, Unsqueeze, g, oo_input(reduction, 1)));
}

const oo_helper oo_helpers_axes[] = {
    {"merge_axes", "vii", call_merge_axes},
    {"unreduce", "vv", call_unreduce},
    {0},
};
