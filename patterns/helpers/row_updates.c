/* Recognising the gradient that a classification loss sends to its log-probabilities. */
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

/* The node that replaces one element in each row along `axis`; or NULL. */
static const oo_node *row_scatter(const oo_value *value, int64_t axis)
{
    const oo_node *scatter = oo_produced_by(value, OO_OP_ScatterElements);
    int64_t own = scatter ? oo_get_int(scatter, "axis", 0) : 0;
    return scatter && !oo_find_attr(scatter, "reduction") &&
                   oo_normalize_axis(&own, oo_rank(value)) && own == axis &&
                   oo_static_dim(oo_input(scatter, 1), axis) == 1
               ? scatter
               : NULL;
}

/* The one number of each row, if the value only repeats that along `axis`; or NULL. */
static oo_value *row_level(const oo_value *value, int64_t axis)
{
    const oo_node *expand = oo_produced_by(value, OO_OP_Expand);
    oo_value *level = expand ? oo_input(expand, 0) : NULL;
    return oo_rank(level) == oo_rank(value) && oo_static_dim(level, axis) == 1 ? level : NULL;
}

/* [data, indices, updates, level], if the value is ScatterElements(data, indices, updates) with one
 * index in each row along the axis, plus a `level` for each row, which may be none. */
static OO_HELPER(row_updates)
{
    const oo_value *value = args[0].value;
    int64_t axis = args[1].integer;
    if (!oo_normalize_axis(&axis, oo_rank(value)))
        return oo_decline("a value's rank is not known");
    const oo_node *scatter = row_scatter(value, axis);
    const oo_node *sum = oo_produced_by(value, OO_OP_Add);
    oo_value *level = NULL;
    for (int i = 0; sum && !scatter && i < 2; i++) {
        level = row_level(oo_input(sum, i), axis);
        if (level && oo_same_shape(oo_input(sum, 1 - i), value))
            scatter = row_scatter(oo_input(sum, 1 - i), axis);
    }
    if (!scatter)
        return oo_decline("a value is no update of one element in each row");
    const oo_term items[] = {oo_term_value(oo_input(scatter, 0)),
                             oo_term_value(oo_input(scatter, 1)),
                             oo_term_value(oo_input(scatter, 2)), oo_term_value(level)};
    return oo_term_list(oo_memdup(b->scratch, items, sizeof items), OO_COUNT(items));
}

const oo_helper oo_helpers_row_updates[] = {
    {"row_updates", "vi", row_updates},
    {0},
};
