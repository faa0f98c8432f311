#include "ir/graph/traits.h"

bool oo_is_past_tables(const oo_node *node)
{
    int newest = node->schema ? 0 : oo_newest_known_opset(node->domain);
    return newest && oo_opset_version(oo_graph_opsets(node->graph), node->domain) > newest &&
           !oo_callee(node);
}

bool oo_is_early(const oo_node *node)
{
    return node->schema && oo_standard_operators[node->schema->op]->history.is_accepted_early &&
           oo_graph_opset(node->graph) < node->schema->since;
}

const oo_operator *oo_named_operator(const oo_node *node)
{
    if (node->schema)
        return oo_standard_operators[node->schema->op];
    const oo_operator *record = oo_find_operator(oo_node_ctx(node), node->domain, node->op_type);
    if (record && record->id && !record->declaration) { /* before its time, it may be a runtime's */
        const oo_operator *forerunner = oo_find_runtime_operator(node->domain, node->op_type);
        record = forerunner ? forerunner : record;
    }
    bool holds = record && !oo_callee(node) &&
                 (record->declaration || oo_opset_version(oo_graph_opsets(node->graph),
                                                          node->domain) <= record->newest_opset);
    return holds ? record : oo_standard_operators[OO_OP_UNKNOWN];
}

const oo_operator *oo_foreign_operator(const oo_node *node)
{
    const oo_operator *record = oo_named_operator(node);
    return record->id ? oo_standard_operators[OO_OP_UNKNOWN] : record;
}

const char *oo_runtime_mismatch(oo_arena *arena, const oo_node *node)
{
    const oo_schema *schema = oo_runtime_schema(node);
    if (!schema || oo_opset_version(oo_graph_opsets(node->graph), node->domain) >
                       oo_named_operator(node)->newest_opset)
        return "onnxopt does not know it in this opset";
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].reference)
            return "it takes an attribute from its function's caller";
    return oo_schema_mismatch(arena, node, schema);
}

static bool takes_only_indices(const oo_node *node, int index)
{
    const uint32_t indices = 1U << OO_INT32 | 1U << OO_INT64 | 1U << OO_BOOL;
    const oo_schema *schema = node->schema ? node->schema : oo_runtime_schema(node);
    const oo_formal *formal = schema ? oo_schema_input(schema, index) : NULL;
    return formal && formal->tensors && !(formal->tensors & ~indices);
}

oo_operand_role oo_recorded_role(const oo_operator *record, int index)
{
    return index < OO_MOST_ROLES && record->roles[index] ? record->roles[index]
                                                         : record->every_role;
}

oo_operand_role oo_role_of_operand(const oo_node *node, int index)
{
    oo_operand_role role = oo_recorded_role(oo_named_operator(node), index);
    return role != OO_OPERAND_UNREAD && takes_only_indices(node, index) ? OO_OPERAND_INDEX : role;
}

oo_operand_role oo_role_of_use(const oo_use *use)
{
    return oo_role_of_operand(use->node, (int)(use - use->node->inputs));
}

bool oo_copies_first_operand(const oo_operator *record)
{
    return (record->traits & OO_COPIES) && oo_recorded_role(record, 0) == OO_OPERAND_MOVED &&
           oo_recorded_role(record, 1) != OO_OPERAND_MOVED;
}

bool oo_repeats_first_operand(const oo_operator *record)
{
    return oo_copies_first_operand(record) || (record->traits & OO_CONVERTS);
}

oo_cost oo_cost_of(const oo_operator *record)
{
    if (record->cost)
        return record->cost;
    if (record->traits & (OO_ELEMENTWISE | OO_COPIES))
        return OO_COST_CHEAP;
    return record->traits & OO_REDUCES ? OO_COST_MODERATE : OO_COST_EXPENSIVE;
}

bool oo_is_composite(const oo_operator *record)
{
    return record->has_function ? !(record->traits & OO_CORE) : record->traits & OO_COMPOSITE;
}
