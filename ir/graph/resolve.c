/* Deciding which standard operator a node is, if any. */
#include "base/strings.h"
#include "ir/graph/model.h"

enum {
    FIRST_MODERN_OPSET = 7
};

static const char *arity_mismatch(oo_arena *arena, const char *what, int count, int least, int most)
{
    if (count >= least && count <= most)
        return NULL;
    const char *bound = count < least ? "at least " : "at most ";
    return oo_format(arena, "it has %d %s%s, but takes %s%d", count, what, count == 1 ? "" : "s",
                     least == most ? "" : bound, count < least ? least : most);
}

static const char *operand_mismatch(oo_arena *arena, const oo_node *node, const oo_schema *schema)
{
    const char *why =
        arity_mismatch(arena, "input", node->input_count, schema->min_inputs, schema->max_inputs);
    if (!why)
        why = arity_mismatch(arena, "output", node->output_count, schema->min_outputs,
                             schema->max_outputs);
    for (int i = 0; !why && i < node->input_count; i++)
        if (!oo_input(node, i) && oo_schema_input(schema, i)->arity != OO_OPTIONAL)
            why = oo_format(arena, "its input %d (%s) is required", i,
                            oo_schema_input(schema, i)->name);
    for (int i = 0; !why && i < node->output_count; i++)
        if (!node->outputs[i] && oo_schema_output(schema, i)->arity == OO_SINGLE)
            why = oo_format(arena, "its output %d (%s) is required", i,
                            oo_schema_output(schema, i)->name);
    return why;
}

static bool lacks_value(const oo_attr *attr)
{
    bool is_pointer =
        attr->kind == OO_ATTR_TENSOR || attr->kind == OO_ATTR_GRAPH || attr->kind == OO_ATTR_SPARSE;
    return is_pointer && !attr->reference && !attr->tensor;
}

const char *oo_schema_mismatch(oo_arena *arena, const oo_node *node, const oo_schema *schema)
{
    for (int i = 0; i < node->attr_count; i++) {
        const oo_attr *attr = &node->attrs[i];
        const oo_attr_spec *spec = oo_schema_attr(schema, attr->name);
        if (!spec)
            return oo_format(arena, "it takes no attribute %s", oo_quoted(arena, attr->name));
        if (attr->kind != spec->value.kind && !attr->reference)
            return oo_format(arena, "its attribute %s must be %s, not %s", attr->name,
                             oo_attr_kind_name(spec->value.kind), oo_attr_kind_name(attr->kind));
        if (lacks_value(attr))
            return oo_format(arena, "its attribute %s has no value", attr->name);
    }
    for (int i = 0; i < schema->attr_count; i++)
        if (schema->attrs[i].required && !oo_find_attr(node, schema->attrs[i].value.name))
            return oo_format(arena, "its attribute %s is required", schema->attrs[i].value.name);
    return operand_mismatch(arena, node, schema);
}

static const oo_schema *schema_in_force(const oo_node *node, oo_op op)
{
    const oo_operator *record = oo_standard_operators[op];
    int64_t opset = oo_opset_version(oo_graph_opsets(node->graph), node->domain);
    bool is_early = opset && opset < record->versions->since && record->history.is_accepted_early;
    return is_early ? record->versions : oo_schema_at(op, opset);
}

void oo_node_resolve(oo_node *node)
{
    oo_op op = oo_op_named(node->domain, node->op_type);
    const oo_schema *schema = op ? schema_in_force(node, op) : NULL;
    node->schema = schema;
    node->op = OO_OP_UNKNOWN;
    oo_make_stale(node);
    if (!schema || oo_schema_mismatch(oo_node_ctx(node)->arena, node, schema))
        return;
    if (oo_is_default_domain(node->domain) && schema->since < FIRST_MODERN_OPSET &&
        schema != oo_schema_at(op, FIRST_MODERN_OPSET))
        return;
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].reference)
            return;
    node->op = op;
}
