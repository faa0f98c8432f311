#include "ir/graph/lowest_float.h"

#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

#include <float.h>

enum {
    MOST_STEPS = 6,
    LARGEST_SCANNED = 1 << 20,
    LOWEST_FLOAT16 = -65504,
};

/* It multiplies by just under 1, as is done to get away from the lowest number. */
static bool steps_inwards(const oo_node *node)
{
    double factor = 0;
    return node->op == OO_OP_Mul && oo_constant_number(oo_input(node, 1), &factor) &&
           factor > 0.999 && factor < 1;
}

static bool may_hold(const oo_value *value, double lowest, int steps)
{
    const oo_tensor *tensor = oo_small_constant(value, LARGEST_SCANNED);
    for (int64_t i = 0; tensor && i < tensor->count; i++)
        if (oo_tensor_double(tensor, i) == lowest)
            return true;
    const oo_node *node = value->producer;
    if (tensor || !node || steps == MOST_STEPS)
        return !tensor;
    if (node->op == OO_OP_Where)
        return may_hold(oo_input(node, 1), lowest, steps + 1) ||
               may_hold(oo_input(node, 2), lowest, steps + 1);
    if (node->op == OO_OP_Expand || oo_has_trait(node, OO_ONLY_RESHAPES))
        return may_hold(oo_input(node, 0), lowest, steps + 1);
    return !steps_inwards(node);
}

bool oo_may_hold_lowest(const oo_value *value)
{
    return may_hold(value, oo_dtype_of(value) == OO_FLOAT16 ? LOWEST_FLOAT16 : -FLT_MAX, 0);
}
