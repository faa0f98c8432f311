#include "passes/autodiff/gradient_flow.h"

#include "ir/graph/traits.h"
#include "passes/autodiff/quantized_levels.h"

bool oo_is_detach_mark(const oo_node *node)
{
    return node->op == OO_OP_Identity && oo_notes_get(node->notes, OO_DETACH_KEY);
}

bool oo_is_backward_node(const oo_node *node)
{
    return oo_notes_get(node->notes, OO_FORWARD_KEY);
}

static oo_passage gradient_enters(const oo_node *node, int index, const oo_value *operand)
{
    if (oo_ignores_elements(node, index) || oo_is_detach_mark(node) ||
        (oo_is_index_operand(node, index) && !oo_is_table_lookup(node)))
        return OO_PASSAGE_CLOSED;
    return oo_has_level_type(operand) ? OO_PASSAGE_LEVELS : OO_PASSAGE_OPEN;
}

/* An integer varies only as a level: it was made of a float that varies, or of other levels. */
static oo_passage gradient_leaves(const oo_value *result)
{
    if (oo_carries_gradient(result))
        return OO_PASSAGE_OPEN;
    if (!oo_has_level_type(result) || oo_ends_levels(result))
        return OO_PASSAGE_CLOSED;
    if (oo_has_known_bodies(result->producer))
        return OO_PASSAGE_SUBGRAPHS;
    return oo_makes_levels(result->producer) ? OO_PASSAGE_OPEN : OO_PASSAGE_LEVELS;
}

const oo_dependence oo_by_gradient = {gradient_enters, gradient_leaves};
