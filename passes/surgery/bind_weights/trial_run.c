#include "passes/surgery/bind_weights/trial_run.h"

#include "ir/graph/clone.h"
#include "passes/manager/pipeline.h"

typedef struct {
    const oo_model *model;
    const char *pipeline;
    oo_model *result;
} trial;

static void run_trial(void *argument)
{
    trial *attempt = argument;
    oo_session *session = oo_session_new(attempt->model->ctx);
    oo_model *copy = oo_clone_model(attempt->model);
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
