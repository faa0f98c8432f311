#include "api/editing.h"

#include "api/node_checks.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"

/* What has happened to one model since its edits were last finished. */
typedef struct {
    OO_VEC(oo_graph *) drafts;
    OO_VEC(oo_builder *) builders;
    oo_map functions; /* those edited */
    bool edited_functions, calls_are_stale;
} pending_edits;

static pending_edits *pending_of(oo_model *model)
{
    oo_ctx *ctx = model->ctx;
    ctx->api->pending_edits.arena = ctx->arena;
    void **slot = oo_map_pointer_slot(&ctx->api->pending_edits, model);
    if (!*slot) {
        pending_edits *pending = OO_NEW(ctx->arena, pending_edits);
        pending->functions.arena = ctx->arena;
        *slot = pending;
    }
    return *slot;
}

typedef struct {
    oo_graph *graph;
    oo_builder *b;
    void (*body)(void *);
    void *argument;
} edit;

static void run_edit(void *argument)
{
    const edit *e = argument;
    uint64_t edits = e->graph->model->edits;
    e->body(e->argument);
    oo_function *function = oo_graph_function(e->graph);
    if (function && e->graph->model->edits != edits)
        oo_api_note_function_edit(function);
}

onnxopt_status oo_api_edit_graph(oo_graph *graph, void (*body)(void *), void *argument)
{
    return graph ? oo_api_edit(graph->model, run_edit, &(edit){graph, NULL, body, argument})
                 : ONNXOPT_ERROR_USAGE;
}

static void run_build(void *argument)
{
    const edit *e = argument;
    oo_builder *b = e->b;
    oo_api_require_live(b->graph);
    if (b->before && b->before->removed)
        b->before = oo_next_node(b->before);
    oo_api_require(b->ctx, !b->before || b->before->graph == b->graph,
                   "a builder's node has moved to another graph");
    pending_edits *pending = pending_of(b->graph->model);
    bool lasts = b->scratch == b->ctx->arena; /* the builder of a rule does not */
    if (lasts &&
        (!pending->builders.count || pending->builders.items[pending->builders.count - 1] != b))
        OO_PUSH(b->ctx->arena, &pending->builders, b);
    oo_api_import_domain(b->graph, "", 0);
    e->body(e->argument);
    oo_api_check_built(b);
}

bool oo_api_build(onnxopt_builder *builder, void (*body)(void *), void *argument)
{
    oo_builder *b = (oo_builder *)builder;
    return b && oo_api_edit_graph(b->graph, run_build, &(edit){b->graph, b, body, argument}) ==
                    ONNXOPT_OK;
}

oo_builder *oo_api_new_builder(oo_graph *graph, oo_node *before)
{
    oo_arena *arena = oo_graph_ctx(graph)->arena;
    oo_builder *b = OO_NEW(arena, oo_builder);
    *b = oo_builder_new(arena, graph, before);
    b->keep_opset = true;
    b->notes = before ? before->notes : NULL;
    return b;
}

void oo_api_check_built(const oo_builder *b)
{
    if (b->failure)
        oo_fail(b->ctx, OO_ERROR_PASS, "%s", b->failure);
}

void oo_api_require_live(const oo_graph *graph)
{
    const oo_graph *root = graph;
    while (root->owner && !root->owner->removed)
        root = root->owner->graph;
    const oo_function *f = root->function;
    bool live = f ? oo_find_function(root->model, f->domain, f->name, f->overload) == f
                  : root == root->model->graph;
    oo_api_require(oo_graph_ctx(graph), live, "a graph is no longer part of its model");
}

void oo_api_require_visible(const oo_graph *graph, const oo_value *value)
{
    bool alive = value && (value->producer
                               ? !value->producer->removed
                               : value->input || value->initializer || value->sparse_initializer);
    oo_api_require(oo_graph_ctx(graph), alive && oo_graph_within(graph, value->graph),
                   "a value is missing, removed, or from a graph that this one cannot see");
}

void oo_api_import_domain(oo_graph *graph, const char *domain, int64_t otherwise)
{
    oo_model *model = graph->model;
    if (oo_opset_version(oo_graph_opsets(graph), domain))
        return;
    int64_t version = oo_opset_version(&model->opsets, domain);
    if (!version && !otherwise)
        return;
    domain = oo_strdup(model->ctx->arena, domain);
    oo_set_opset(model->ctx, &model->opsets, domain, version ? version : otherwise);
    oo_set_opset(model->ctx, oo_graph_opsets(graph), domain, version ? version : otherwise);
}

void oo_api_note_draft(oo_graph *graph)
{
    pending_edits *pending = pending_of(graph->model);
    oo_api_lend(oo_graph_ctx(graph), OO_HANDLE_DRAFT, graph->owner);
    OO_PUSH(oo_graph_ctx(graph)->arena, &pending->drafts, graph);
}

bool oo_api_is_draft(const oo_graph *graph)
{
    return oo_api_is_lent(oo_graph_ctx(graph), OO_HANDLE_DRAFT, graph->owner) &&
           !graph->owner->removed;
}

void oo_api_note_function_edit(oo_function *function)
{
    pending_edits *pending = pending_of(function->body->model);
    *oo_map_pointer_slot(&pending->functions, function) = function;
    pending->edited_functions = pending->calls_are_stale = true;
}

void oo_api_stop_sharing_constants(oo_model *model)
{
    pending_edits *pending = pending_of(model);
    while (pending->builders.count)
        pending->builders.items[--pending->builders.count]->shared =
            (oo_map){.arena = model->ctx->arena};
}

void oo_api_refresh_calls(oo_model *model)
{
    pending_edits *pending = pending_of(model);
    if (pending->calls_are_stale)
        oo_invalidate_inference(model);
    pending->calls_are_stale = false;
}

static void update_calls(oo_graph *graph, void *edited)
{
    OO_FOR_EACH_NODE (node, graph) {
        const oo_function *callee = oo_map_get_pointer(edited, oo_callee(node));
        if (!callee)
            continue;
        oo_api_check_call(node);
        /* ONNX's own inference refuses a call with fewer outputs than its function. */
        while (node->output_count < callee->body->outputs.count)
            oo_ensure_output(node, node->output_count);
    }
}

void oo_api_finish_edits(oo_model *model)
{
    pending_edits *pending = pending_of(model);
    oo_api_stop_sharing_constants(model); /* the passes that follow may change them */
    while (pending->drafts.count) {
        oo_graph *graph = pending->drafts.items[--pending->drafts.count];
        if (oo_api_is_draft(graph))
            oo_node_remove(graph->owner);
    }
    if (!pending->edited_functions)
        return;
    for (int i = 0; i < model->functions.count; i++)
        oo_sort_graph(model->functions.items[i]->body);
    oo_visit_model(model, update_calls, &pending->functions);
    oo_invalidate_inference(model);
    *pending = (pending_edits){.functions.arena = model->ctx->arena};
}
