#include "runtime/check/lineage.h"

#include "ir/build/branches_and_loops.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/activity.h"

static const oo_lineage PLAIN = {.precision = OO_DOUBLE};

double oo_epsilon(oo_dtype precision)
{
    switch (precision) {
    case OO_BFLOAT16:
        return 0x1p-7;
    case OO_FLOAT16:
        return 0x1p-10;
    case OO_FLOAT:
        return 0x1p-23;
    default:
        return 0x1p-52;
    }
}

static void coarsen(oo_lineage *lineage, oo_dtype dtype)
{
    if (oo_epsilon(dtype) > oo_epsilon(lineage->precision))
        lineage->precision = dtype;
}

static void merge(oo_lineage *into, oo_lineage other)
{
    coarsen(into, other.precision);
    into->random |= other.random;
    into->stepped |= other.stepped;
    into->quantized |= other.quantized;
    into->selects |= other.selects;
}

static bool has_steps(const oo_node *node)
{
    if (oo_has_trait(node, OO_STAIRCASE) || node->op == OO_OP_Mod)
        return oo_carries_gradient(node->outputs[0]);
    const oo_value *input = oo_input(node, 0);
    const oo_value *result = oo_result(node, node->op == OO_OP_TopK);
    return input && result && oo_dtype_is_float(oo_dtype_of(input)) &&
           !oo_dtype_is_differentiable(oo_innermost_dtype(result)) && !oo_ignores_elements(node, 0);
}

static oo_lineage of_node(oo_map *functions, const oo_node *node);

static oo_lineage of_graph(oo_map *functions, const oo_graph *graph)
{
    oo_lineage all = PLAIN;
    OO_FOR_EACH_NODE (node, graph)
        merge(&all, of_node(functions, node));
    return all;
}

static oo_lineage of_node(oo_map *functions, const oo_node *node)
{
    oo_lineage own = PLAIN;
    own.random = oo_node_is_random(node);
    own.stepped = has_steps(node);
    own.selects = oo_has_trait(node, OO_FILTERS);
    own.quantized = node->op == OO_OP_QuantizeLinear || node->op == OO_OP_DynamicQuantizeLinear;
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i))
            coarsen(&own, oo_innermost_dtype(oo_input(node, i)));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            coarsen(&own, oo_innermost_dtype(node->outputs[i]));
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        merge(&own, of_graph(functions, subgraph));
    const oo_function *callee = oo_callee(node);
    if (callee) {
        void **known = oo_map_pointer_slot(functions, callee);
        if (!*known) {
            oo_lineage body = of_graph(functions, callee->body);
            *known = oo_memdup(functions->arena, &body, sizeof body);
        }
        merge(&own, *(const oo_lineage *)*known);
    }
    return own;
}

oo_lineage oo_lineage_of_node(oo_arena *arena, const oo_node *node)
{
    return of_node(&(oo_map){.arena = arena}, node);
}

oo_lineage *oo_trace_lineage(oo_arena *arena, oo_model *model)
{
    oo_lineage *all = OO_NEW_ARRAY(arena, oo_lineage, model->value_count);
    for (uint32_t i = 0; i < model->value_count; i++)
        all[i] = PLAIN;
    oo_map functions = {.arena = arena};
    OO_FOR_EACH_NODE (node, model->graph) {
        oo_lineage own = of_node(&functions, node);
        oo_values operands = oo_operands_of(arena, node);
        for (int i = 0; i < operands.count; i++)
            if (operands.items[i])
                merge(&own, all[operands.items[i]->id]);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                all[node->outputs[i]->id] = own;
    }
    return all;
}

oo_lineage oo_lineage_of_outputs(oo_arena *arena, oo_model *model)
{
    const oo_lineage *each = oo_trace_lineage(arena, model);
    oo_lineage all = PLAIN;
    for (int i = 0; i < model->graph->outputs.count; i++)
        merge(&all, each[model->graph->outputs.items[i]->use.value->id]);
    return all;
}
