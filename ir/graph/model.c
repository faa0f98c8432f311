#include "ir/graph/model.h"

#include "base/strings.h"

#include <string.h>

enum {
    DEFAULT_IR_VERSION = 10
};

oo_model *oo_model_new(oo_ctx *ctx)
{
    oo_model *model = OO_NEW(ctx->arena, oo_model);
    model->ctx = ctx;
    model->ir_version = DEFAULT_IR_VERSION;
    model->node_arena = oo_arena_lasting(ctx);
    model->value_arena = oo_arena_lasting(ctx);
    model->function_index.arena = ctx->arena;
    model->graph = oo_graph_new(model, "main");
    return model;
}

static bool same_domain(const char *a, const char *b)
{
    return oo_is_default_domain(a) ? oo_is_default_domain(b) : oo_same_text(a, b);
}

/* Where a domain is imported twice, runtimes take the last. */
int64_t oo_opset_version(const oo_opsets *opsets, const char *domain)
{
    for (int i = opsets->count - 1; i >= 0; i--)
        if (same_domain(opsets->items[i].domain, domain))
            return opsets->items[i].version;
    return 0;
}

void oo_set_opset(oo_ctx *ctx, oo_opsets *opsets, const char *domain, int64_t version)
{
    bool found = false;
    for (int i = 0; i < opsets->count; i++) {
        if (same_domain(opsets->items[i].domain, domain)) {
            opsets->items[i].version = version;
            found = true;
        }
    }
    if (!found)
        OO_PUSH(ctx->arena, opsets, (oo_opset){domain ? domain : "", version});
}

oo_opsets *oo_graph_opsets(const oo_graph *graph)
{
    oo_function *function = oo_graph_function(graph);
    return function ? &function->opsets : &graph->model->opsets;
}

int64_t oo_graph_opset(const oo_graph *graph)
{
    return oo_opset_version(oo_graph_opsets(graph), "");
}

static void unlist_initializers(oo_graph *graph, void *unused)
{
    (void)unused;
    for (int i = graph->inputs.count - 1; i >= 0; i--)
        if (graph->inputs.items[i]->initializer)
            oo_remove_input(graph->inputs.items[i]);
}

void oo_raise_ir_version(oo_model *model, int64_t version)
{
    if (version <= model->ir_version)
        return;
    if (model->ir_version < 4 && version >= 4)
        oo_visit_graphs(model->graph, unlist_initializers, NULL);
    model->ir_version = version;
    model->edits++;
}

static oo_buffer function_key(oo_arena *arena, const char *domain, const char *name,
                              const char *overload)
{
    const char *parts[] = {oo_is_default_domain(domain) ? "" : domain, name ? name : "",
                           overload ? overload : ""};
    oo_buffer key = {.arena = arena};
    for (int i = 0; i < OO_COUNT(parts); i++)
        oo_append(&key, parts[i], strlen(parts[i]) + 1);
    return key;
}

static void **function_slot(oo_model *model, const char *domain, const char *name,
                            const char *overload)
{
    oo_buffer key = function_key(model->ctx->arena, domain, name, overload);
    return oo_map_slot(&model->function_index, key.data, key.size);
}

oo_function *oo_add_function(oo_model *model, const char *domain, const char *name,
                             const char *overload)
{
    oo_arena *arena = model->ctx->arena;
    void **slot = function_slot(model, domain, name, overload);
    if (*slot)
        oo_fail(model->ctx, OO_ERROR_MODEL, "function %s of domain %s is defined twice",
                oo_quoted(arena, name), oo_quoted(arena, domain));
    oo_function *function = OO_NEW(arena, oo_function);
    *function = (oo_function){
        .domain = domain, .name = name, .overload = overload, .body = oo_graph_new(model, name)};
    function->body->function = function;
    OO_PUSH(arena, &model->functions, function);
    *slot = function;
    model->edits++;
    return function;
}

void oo_remove_function(oo_model *model, oo_function *function)
{
    oo_function **functions = model->functions.items;
    int at = --model->functions.count;
    while (functions[at] != function)
        at--;
    memmove(&functions[at], &functions[at + 1],
            (model->functions.count - at) * sizeof(oo_function *));
    *function_slot(model, function->domain, function->name, function->overload) = NULL;
    model->edits++;
}

oo_function *oo_find_function(const oo_model *model, const char *domain, const char *name,
                              const char *overload)
{
    if (!model->functions.count)
        return NULL;
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_buffer key = function_key(scratch, domain, name, overload);
    oo_function *function = oo_map_get(&model->function_index, key.data, key.size);
    oo_arena_close(scratch);
    return function;
}

oo_function *oo_callee(const oo_node *node)
{
    return node->schema
               ? NULL
               : oo_find_function(node->graph->model, node->domain, node->op_type, node->overload);
}

oo_values oo_graph_sources(oo_arena *arena, const oo_graph *graph)
{
    oo_values sources = {0};
    for (int i = 0; i < graph->inputs.count; i++)
        OO_PUSH(arena, &sources, graph->inputs.items[i]);
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (!value->input)
            OO_PUSH(arena, &sources, value);
    return sources;
}

void oo_visit_graphs(oo_graph *graph, oo_graph_visitor *visit, void *argument)
{
    visit(graph, argument);
    if (!graph->may_nest)
        return;
    OO_FOR_EACH_NODE (node, graph)
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            oo_visit_graphs(subgraph, visit, argument);
}

void oo_visit_model(oo_model *model, oo_graph_visitor *visit, void *argument)
{
    oo_visit_graphs(model->graph, visit, argument);
    for (int i = 0; i < model->functions.count; i++)
        oo_visit_graphs(model->functions.items[i]->body, visit, argument);
}

typedef struct {
    const oo_graph *outside;
    oo_map seen;
    oo_values found;
} capture_search;

static void note_capture(capture_search *search, oo_value *value)
{
    if (!value || !oo_graph_within(search->outside, value->graph))
        return;
    void **seen = oo_map_pointer_slot(&search->seen, value);
    if (!*seen)
        OO_PUSH(search->seen.arena, &search->found, value);
    *seen = value;
}

static void find_captures(oo_graph *graph, void *search)
{
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            note_capture(search, oo_input(node, i));
    for (int i = 0; i < graph->outputs.count; i++)
        note_capture(search, graph->outputs.items[i]->use.value);
}

oo_values oo_captures(oo_arena *arena, const oo_node *node)
{
    capture_search search = {.outside = node->graph, .seen = {.arena = arena}};
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        oo_visit_graphs(subgraph, find_captures, &search);
    return search.found;
}

static void mark_stale(oo_graph *graph, void *unused)
{
    (void)unused;
    for (oo_node *node = graph->first; node; node = node->next)
        oo_make_stale(node);
}

void oo_invalidate_inference(oo_model *model)
{
    oo_visit_model(model, mark_stale, NULL);
}
