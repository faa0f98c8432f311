/* What the record of a node's operator says of the node. */
#pragma once

#include "ir/graph/model.h"

/* The node's opset is newer than the tables, so its operator may have changed its meaning. */
bool oo_is_past_tables(const oo_node *node);

/* The node's opset is older than its operator, which runtimes accept all the same. They then let
 * its first operand differ from the others in type. */
bool oo_is_early(const oo_node *node);

/* The record of the operator that the node names, even if the node does not fit it. A call of a
 * local function, an operator that nobody knows, and a node past the tables have an empty one. */
const oo_operator *oo_named_operator(const oo_node *node);
/* The same for a node that is not a standard one that passes can rely on. */
const oo_operator *oo_foreign_operator(const oo_node *node);

/* The record that holds for the node: empty also where it does not fit a standard operator. */
static inline const oo_operator *oo_operator_of(const oo_node *node)
{
    return node->op ? oo_standard_operators[node->op] : oo_foreign_operator(node);
}

/* The schema of the runtime's own operator that the node names; else NULL. */
static inline const oo_schema *oo_runtime_schema(const oo_node *node)
{
    return node->schema ? NULL : oo_foreign_operator(node)->versions;
}
/* Why what is built in about such an operator does not hold of the node; NULL if it does. */
const char *oo_runtime_mismatch(oo_arena *arena, const oo_node *node);

/* Any of those traits. Accepts NULL. */
static inline bool oo_has_trait(const oo_node *node, oo_traits traits)
{
    return node && (oo_operator_of(node)->traits & traits);
}

oo_operand_role oo_recorded_role(const oo_operator *record, int index);
/* Also for the forms from before opset 7. The operands of unknown operators are data. */
oo_operand_role oo_role_of_operand(const oo_node *node, int index);
/* The same of a use by a node. */
oo_operand_role oo_role_of_use(const oo_use *use);

/* The outputs depend on that input's shape and type, not on its elements. */
static inline bool oo_ignores_elements(const oo_node *node, int index)
{
    return index < OO_MOST_ROLES && oo_operator_of(node)->roles[index] == OO_OPERAND_UNREAD;
}

/* Each element of its results is an element of its first operand. */
bool oo_copies_first_operand(const oo_operator *record);
/* The same, perhaps in another type. */
bool oo_repeats_first_operand(const oo_operator *record);
/* Without a cost of its own, what is elementwise or copies is cheap, a reduction is moderate, and
 * all else is expensive. */
oo_cost oo_cost_of(const oo_operator *record);
/* `decompose` lowers it unless told otherwise. */
bool oo_is_composite(const oo_operator *record);
