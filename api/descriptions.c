/* A model and a run as JSON, for bindings. */
#include "api/results.h"
#include "inspect/describe.h"

typedef struct {
    oo_model *model;
    oo_summary before;
    const char *text;
} request;

static void describe_model(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->model->ctx;
    oo_api_check_unspoiled(r->model);
    oo_json json;
    oo_json_open(&json, ctx);
    oo_describe_file(&json, r->model, oo_list_weights(ctx->arena, r->model));
    r->text = oo_publish_json(&json);
}

const char *onnxopt_model_info(onnxopt_model *model)
{
    request r = {.model = (oo_model *)model};
    if (model)
        oo_api_call(r.model->ctx, describe_model, &r);
    return r.text;
}

/* The session counts across runs, and the summary is of one. */
static void start_summary(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->model->ctx;
    oo_api_check_unspoiled(r->model);
    ctx->api->session->tally = (oo_tally){.rule_count_index.arena = ctx->arena};
    r->before = oo_summarize(ctx->arena, r->model);
}

static void finish_summary(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->model->ctx;
    oo_summary after = oo_summarize(ctx->arena, r->model);
    oo_json json;
    oo_json_open(&json, ctx);
    oo_describe_run(&json, &ctx->api->session->tally, &r->before, &after);
    r->text = oo_publish_json(&json);
}

const char *onnxopt_run_with_summary(onnxopt_model *model, const char *pipeline)
{
    request r = {.model = (oo_model *)model};
    if (model && oo_api_call(r.model->ctx, start_summary, &r) == ONNXOPT_OK &&
        onnxopt_run(model, pipeline) == ONNXOPT_OK)
        oo_api_call(r.model->ctx, finish_summary, &r);
    return r.text;
}
