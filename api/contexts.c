/* Contexts and diagnostics. */
#include "api/api.h"
#include "api/editing.h"
#include "api/node_checks.h"
#include "ir/graph/edit.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"

_Static_assert((int)ONNXOPT_ERROR_INTERNAL == (int)OO_ERROR_INTERNAL,
               "the statuses are numbered alike");

const char *onnxopt_version(void)
{
    return ONNXOPT_VERSION;
}

static onnxopt_diagnostic published(const oo_diagnostic *d)
{
    return (onnxopt_diagnostic){(onnxopt_status)d->status,
                                d->message,
                                d->file,
                                d->line,
                                d->column,
                                d->source_line,
                                d->place,
                                d->why,
                                d->hint};
}

static void keep_failure(onnxopt_context *context, const oo_diagnostic *error)
{
    context->error = published(error);
    context->outputs_failed |= context->outputs != NULL;
}

onnxopt_status oo_api_call(oo_ctx *ctx, void (*body)(void *), void *argument)
{
    if (oo_protect(ctx, body, argument) == OO_OK)
        return ONNXOPT_OK;
    if (ctx->api->stopping)
        ctx->error.status = OO_ERROR_PASS;
    ctx->api->stopping = false;
    keep_failure(ctx->api, &ctx->error);
    return ctx->api->error.status;
}

onnxopt_status oo_api_edit(oo_model *model, void (*body)(void *), void *argument)
{
    oo_ctx *ctx = model->ctx;
    if (model->spoiled_by.status == OO_OK && oo_api_call(ctx, body, argument) != ONNXOPT_OK)
        model->spoiled_by = ctx->error;
    if (model->spoiled_by.status != OO_OK)
        keep_failure(ctx->api, &model->spoiled_by);
    return (onnxopt_status)model->spoiled_by.status;
}

void oo_api_check_unspoiled(const oo_model *model)
{
    if (model->spoiled_by.status != OO_OK)
        oo_raise(model->ctx, model->spoiled_by);
}

void oo_api_raise_latest(onnxopt_context *context, oo_diagnostic otherwise)
{
    oo_diagnostic error = context->error.status == ONNXOPT_OK ? otherwise : context->ctx->error;
    if (!error.file)
        error.file = otherwise.file;
    oo_raise(context->ctx, error);
}

void oo_api_settle(oo_model *model)
{
    oo_api_finish_edits(model);
    oo_sort_graph(model->graph);
    oo_verify(model);
    oo_infer_model(model);
    oo_verify_types(model);
    oo_api_check_subgraph_results(model);
}

static void forward_warning(void *user, const oo_diagnostic *warning)
{
    const onnxopt_context *context = user;
    onnxopt_diagnostic diagnostic = published(warning);
    if (context->on_warning)
        context->on_warning(context->warning_user, &diagnostic);
}

/* It unwinds under another status than the caller sees, which a check would take for a refusal of
 * the runtime's, and go on. */
static void forward_progress(void *user, const char *stage, double fraction)
{
    onnxopt_context *context = user;
    if (!context->on_progress || context->on_progress(context->progress_user, stage, fraction))
        return;
    context->stopping = true;
    oo_fail(context->ctx, OO_ERROR_IO, "stopped by the progress handler");
}

static void open_session(void *argument)
{
    oo_ctx *ctx = argument;
    oo_session *session = oo_session_new(ctx);
    ctx->api = OO_NEW(ctx->arena, onnxopt_context);
    *ctx->api = (onnxopt_context){.ctx = ctx,
                                  .session = session,
                                  .origins.arena = ctx->arena,
                                  .values_files.arena = ctx->arena};
}

onnxopt_context *onnxopt_context_new(void)
{
    oo_ctx *ctx = oo_ctx_new(NULL);
    if (!ctx || oo_protect(ctx, open_session, ctx) != OO_OK) {
        oo_ctx_free(ctx);
        return NULL;
    }
    ctx->on_warning = forward_warning;
    ctx->on_progress = forward_progress;
    ctx->user = ctx->api;
    return ctx->api;
}

void onnxopt_context_free(onnxopt_context *context)
{
    if (context)
        oo_ctx_free(context->ctx);
}

const onnxopt_diagnostic *onnxopt_error(const onnxopt_context *context)
{
    static const onnxopt_diagnostic no_context = {.status = ONNXOPT_ERROR_MEMORY,
                                                  .message = "out of memory"};
    if (!context)
        return &no_context;
    return context->error.status == ONNXOPT_OK ? NULL : &context->error;
}

void onnxopt_on_warning(onnxopt_context *context, onnxopt_warning_handler *handler, void *user)
{
    if (context) {
        context->on_warning = handler;
        context->warning_user = user;
    }
}

void onnxopt_on_progress(onnxopt_context *context, onnxopt_progress_handler *handler, void *user)
{
    if (context) {
        context->on_progress = handler;
        context->progress_user = user;
    }
}
