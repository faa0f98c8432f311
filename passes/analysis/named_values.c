#include "passes/analysis/named_values.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/parameters.h"

oo_values oo_nameable_values(oo_arena *arena, const oo_graph *graph, oo_values first)
{
    oo_values all = {0};
    for (int i = 0; i < first.count; i++)
        OO_PUSH(arena, &all, first.items[i]);
    oo_values sources = oo_graph_sources(arena, graph);
    for (int i = 0; i < sources.count; i++)
        OO_PUSH(arena, &all, sources.items[i]);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                OO_PUSH(arena, &all, node->outputs[i]);
    return all;
}

typedef struct {
    oo_arena *arena;
    oo_values values;
} value_list;

static void collect_values(oo_graph *graph, void *user)
{
    value_list *list = user;
    oo_values own = oo_nameable_values(list->arena, graph, (oo_values){0});
    for (int i = 0; i < own.count; i++)
        OO_PUSH(list->arena, &list->values, own.items[i]);
}

oo_values oo_nested_values(oo_arena *arena, oo_graph *graph)
{
    value_list all = {.arena = arena};
    oo_visit_graphs(graph, collect_values, &all);
    return all.values;
}

oo_value *oo_input_named(const oo_graph *graph, const char *name)
{
    for (int i = 0; i < graph->inputs.count; i++)
        if (oo_same_text(graph->inputs.items[i]->name, name))
            return graph->inputs.items[i];
    return NULL;
}

static const oo_type *declared_type(const oo_value *value)
{
    OO_FOR_EACH_USE (use, value)
        if (!use->node && ((const oo_output *)use)->info.type)
            return ((const oo_output *)use)->info.type;
    return value->info ? value->info->type : NULL;
}

/* Some exporters write -1 or 0 for a size that they do not know. */
static bool says_something(const oo_dim *declared)
{
    int64_t size = 0;
    return declared && (!oo_dim_is_constant(declared, &size) || size > 0);
}

const oo_type *oo_described_type(const oo_value *value)
{
    const oo_type *inferred = value->type, *declared = declared_type(value);
    if (!declared || declared->kind != OO_TYPE_TENSOR ||
        (inferred && inferred->kind != OO_TYPE_TENSOR && inferred->kind != OO_TYPE_UNSET))
        return inferred ? inferred : declared;
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    int rank = oo_rank(value) < 0 ? declared->rank : oo_rank(value);
    const oo_dim **dims = rank > 0 ? OO_NEW_ARRAY(ctx->arena, const oo_dim *, rank) : NULL;
    for (int i = 0; i < rank; i++) {
        dims[i] = oo_dim_of(value, i);
        if ((!dims[i] || oo_dim_is_nameless(dims[i])) && declared->rank == rank &&
            says_something(declared->dims[i]))
            dims[i] = declared->dims[i];
    }
    return oo_tensor_type(ctx, oo_dtype_of(value) ? oo_dtype_of(value) : declared->dtype, rank,
                          dims);
}

bool oo_is_port(const oo_value *value)
{
    if (value->graph->owner)
        return false;
    OO_FOR_EACH_USE (use, value)
        if (!use->node && ((const oo_output *)use)->graph == value->graph)
            return true;
    return value->input;
}

bool oo_is_inner_result(const oo_value *value)
{
    return !oo_is_port(value) && !value->pinned && !oo_stored_tensor(value) &&
           !value->sparse_initializer;
}
