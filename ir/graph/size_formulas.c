#include "ir/graph/size_formulas.h"

#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

enum {
    MOST_VISITS = 1024
};

static bool is_formula(const oo_value *value, int *visits_left)
{
    if (!value || oo_stored_constant(value))
        return true;
    const oo_node *node = value->producer;
    if (!node || !node->op || node->has_subgraphs || --*visits_left < 0)
        return false;
    if (node->op == OO_OP_Shape || node->op == OO_OP_Size)
        return true;
    if (node->op == OO_OP_CastLike || node->op == OO_OP_Range ||
        (oo_dtype_of(value) != OO_INT64 && oo_dtype_of(value) != OO_BOOL))
        return oo_constant(value) != NULL;
    for (int i = 0; i < node->input_count; i++)
        if (!is_formula(oo_input(node, i), visits_left))
            return false;
    return true;
}

bool oo_is_size_formula(const oo_value *value)
{
    int visits_left = MOST_VISITS;
    return is_formula(value, &visits_left);
}
