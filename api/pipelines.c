#include "api/pipelines.h"

#include "api/results.h"

#include <math.h>

typedef struct {
    oo_ctx *ctx;
    const char *text;
    onnxopt_pipeline *pipeline;
} setting;

static void parse(void *argument)
{
    setting *r = argument;
    oo_ctx *ctx = r->ctx;
    oo_api_require(ctx, r->text, "onnxopt_pipeline_new needs a text");
    const char *text = oo_strdup(ctx->arena, r->text);
    const oo_pipeline *steps = oo_parse_pipeline(ctx->api->session, text);
    r->pipeline = OO_PUBLISH(ctx, onnxopt_pipeline, .context = ctx->api, .text = text,
                             .steps = steps, .check.tolerance = {-1, -1});
}

onnxopt_pipeline *onnxopt_pipeline_new(onnxopt_context *context, const char *text)
{
    if (!context)
        return NULL;
    setting r = {.ctx = context->ctx, .text = text};
    oo_api_call(r.ctx, parse, &r);
    return r.pipeline;
}

static void copy_text(void *argument)
{
    setting *r = argument;
    r->text = oo_strdup(r->ctx->arena, r->text);
}

static onnxopt_status set_text(const onnxopt_pipeline *pipeline, const char **field,
                               const char *text)
{
    setting r = {.ctx = pipeline->context->ctx, .text = text};
    onnxopt_status status = oo_api_call(r.ctx, copy_text, &r);
    if (status == ONNXOPT_OK)
        *field = r.text;
    return status;
}

void onnxopt_pipeline_verify_each(onnxopt_pipeline *pipeline, bool on)
{
    if (pipeline)
        pipeline->verify_each = on;
}

void onnxopt_pipeline_record_stages(onnxopt_pipeline *pipeline, bool on)
{
    if (pipeline)
        pipeline->record_stages = on;
}

onnxopt_status onnxopt_pipeline_explain(onnxopt_pipeline *pipeline, const char *rule)
{
    return pipeline ? set_text(pipeline, &pipeline->explained_rule, rule) : ONNXOPT_ERROR_USAGE;
}

void onnxopt_pipeline_after_pass(onnxopt_pipeline *pipeline, onnxopt_pass_handler *handler,
                                 void *user)
{
    if (pipeline) {
        pipeline->after_pass = handler;
        pipeline->user = user;
    }
}

void onnxopt_pipeline_check(onnxopt_pipeline *pipeline, bool on)
{
    if (pipeline)
        pipeline->check.on = on;
}

onnxopt_status onnxopt_pipeline_check_inputs(onnxopt_pipeline *pipeline, const char *path)
{
    return pipeline ? set_text(pipeline, &pipeline->check.inputs, path) : ONNXOPT_ERROR_USAGE;
}

static void refuse_tolerance(void *ctx)
{
    oo_fail(ctx, OO_ERROR_USAGE, "rtol and atol must be numbers");
}

onnxopt_status onnxopt_pipeline_check_tolerance(onnxopt_pipeline *pipeline, double rtol,
                                                double atol)
{
    if (!pipeline)
        return ONNXOPT_ERROR_USAGE;
    if (isnan(rtol) || isnan(atol))
        return oo_api_call(pipeline->context->ctx, refuse_tolerance, pipeline->context->ctx);
    pipeline->check.tolerance = (oo_tolerance){rtol, atol};
    return ONNXOPT_OK;
}
