#include "passes/surgery/bind_weights/trial_run.h"

#include "ir/graph/clone.h"
#include "passes/manager/pipeline.h"

static void copy_graph(const oo_graph *graph, oo_graph *copy)
{
    oo_arena *scratch = oo_arena_open(oo_graph_ctx(copy));
    oo_cloner cloner = oo_cloner_new(scratch);
    copy->notes = graph->notes;
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        oo_value *twin = oo_add_input(copy, input->name, input->input->type);
        *twin->input = *input->input;
        if (input->initializer)
            oo_set_initializer(twin, input->initializer);
        oo_clone_bind(&cloner, input, twin);
    }
    oo_clone_body(&cloner, graph, copy, NULL);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        oo_add_output(copy, oo_clone_lookup(&cloner, output->use.value), NULL)->info = output->info;
    }
    oo_arena_close(scratch);
}

static void copy_opsets(oo_ctx *ctx, oo_opsets opsets, oo_opsets *copy)
{
    for (int i = 0; i < opsets.count; i++)
        oo_set_opset(ctx, copy, opsets.items[i].domain, opsets.items[i].version);
}

static oo_model *copy_model(const oo_model *model)
{
    oo_model *copy = oo_model_new(model->ctx);
    copy->ir_version = model->ir_version;
    copy->producer_name = model->producer_name;
    copy->notes = model->notes;
    copy_opsets(model->ctx, model->opsets, &copy->opsets);
    for (int i = 0; i < model->functions.count; i++) {
        const oo_function *function = model->functions.items[i];
        oo_function *twin =
            oo_add_function(copy, function->domain, function->name, function->overload);
        twin->attr_names = function->attr_names;
        twin->attr_defaults = function->attr_defaults;
        twin->notes = function->notes;
        copy_opsets(model->ctx, function->opsets, &twin->opsets);
        copy_graph(function->body, twin->body);
    }
    copy_graph(model->graph, copy->graph);
    return copy;
}

typedef struct {
    const oo_model *model;
    const char *pipeline;
    oo_model *result;
} trial;

static void run_trial(void *argument)
{
    trial *attempt = argument;
    oo_session *session = oo_session_new(attempt->model->ctx);
    oo_model *copy = copy_model(attempt->model);
    oo_run_pipeline(session, oo_parse_pipeline(session, attempt->pipeline), copy);
    attempt->result = copy;
}

oo_model *oo_try_pipeline(const oo_model *model, const char *pipeline)
{
    oo_ctx *ctx = model->ctx;
    const oo_ctx before = *ctx;
    trial attempt = {model, pipeline, NULL};
    ctx->on_warning = NULL;
    ctx->on_progress = NULL;
    oo_status status = oo_protect(ctx, run_trial, &attempt);
    ctx->on_warning = before.on_warning;
    ctx->on_progress = before.on_progress;
    if (status == OO_ERROR_MEMORY)
        oo_fail_memory(ctx);
    ctx->error = before.error;
    return attempt.result;
}
