/* For back ends whose Scan cannot see the graph around it: what it reads there becomes state. */
#include "base/strings.h"
#include "ir/build/branches_and_loops.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/lower/legalize/node_copies.h"
#include "patterns/rule.h"

static oo_values computed_captures(oo_arena *arena, const oo_node *node)
{
    oo_values all = oo_captures(arena, node), computed = {0};
    for (int i = 0; i < all.count; i++)
        if (!oo_stored_constant(all.items[i]))
            OO_PUSH(arena, &computed, all.items[i]);
    return computed;
}

static bool are_tensors(oo_values values)
{
    for (int i = 0; i < values.count; i++)
        if (!oo_dtype_of(values.items[i]))
            return false;
    return true;
}

/* The body with the captured values as its first inputs, which it also hands on. */
static oo_graph *closed_body(oo_builder *outer, const oo_graph *body, oo_values captured)
{
    oo_builder inner = oo_build_subgraph(outer, body->name);
    oo_cloner cloner = oo_cloner_new(outer->scratch);
    for (int i = 0; i < captured.count; i++)
        oo_clone_bind(&cloner, captured.items[i], oo_build_input(&inner, captured.items[i]->type));
    for (int i = 0; i < body->inputs.count; i++)
        oo_clone_bind(&cloner, body->inputs.items[i],
                      oo_build_input(&inner, body->inputs.items[i]->type));
    OO_FOR_EACH_INITIALIZER (value, body)
        if (!value->input)
            oo_clone_bind(&cloner, value, oo_build_constant(&inner, value->initializer));
    OO_FOR_EACH_NODE (node, body)
        oo_infer_node(oo_build_copy(&inner, &cloner, node));
    for (int i = 0; i < captured.count; i++)
        oo_build_output(&inner, inner.graph->inputs.items[i]);
    for (int i = 0; i < body->outputs.count; i++)
        oo_build_output(&inner, oo_clone_lookup(&cloner, body->outputs.items[i]->use.value));
    oo_close_subgraph(outer, &inner);
    return inner.graph;
}

static bool has_sparse_initializer(const oo_graph *body)
{
    OO_FOR_EACH_INITIALIZER (value, body)
        if (!value->initializer)
            return true;
    return false;
}

static bool carry_captures(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    const oo_graph *body = oo_get_graph(node, "body");
    oo_values inputs = computed_captures(b->scratch, node);
    int added = inputs.count;
    if (!added || !are_tensors(inputs) || oo_has_old_meaning(node) || node->schema->since < 9 ||
        has_sparse_initializer(body))
        return false;
    oo_attr *attrs = oo_memdup(b->scratch, node->attrs, node->attr_count * sizeof *attrs);
    for (int i = 0; i < node->attr_count; i++)
        if (oo_same_text(attrs[i].name, "body"))
            attrs[i] = oo_attr_graph("body", closed_body(b, body, inputs));
    for (int i = 0; i < node->input_count; i++)
        OO_PUSH(b->scratch, &inputs, oo_input(node, i));
    const oo_node *scan = oo_build_node(b, OO_OP_Scan, (oo_attrs){attrs, node->attr_count},
                                        inputs.items, inputs.count, added + node->output_count);
    for (int i = 0; i < node->output_count; i++)
        rewrite->results[i] = scan->outputs[added + i];
    return true;
}

const oo_rule oo_rules_closed_bodies[] = {
    {"carry_captures", "legalize", OO_OP_Scan, .rewrite = carry_captures},
    {0},
};
