/* Running a pipeline with its settings. */
#include "api/pipelines.h"
#include "api/reports.h"
#include "base/clock.h"
#include "io/files/transaction.h"
#include "io/picture/picture.h"

typedef struct {
    onnxopt_pipeline *pipeline;
    oo_model *model;
    /* What the context had before, which it gets back. */
    oo_session outer;
    oo_transaction *outputs;
} job;

static void after_pass(void *user, const oo_pass *pass, oo_model *model, double seconds)
{
    const onnxopt_pipeline *pipeline = user;
    onnxopt_context *context = pipeline->context;
    if (pipeline->record_stages)
        oo_record_stage(model, pass->name, seconds);
    if (!pipeline->after_pass)
        return;
    /* Settling the pass's edits when the handler looks at the model would change the result. */
    uint64_t edits = model->settled_edits = model->edits;
    onnxopt_status earlier = context->error.status;
    context->error.status = ONNXOPT_OK;
    if (pipeline->after_pass(pipeline->user, (onnxopt_model *)model, pass->name, seconds))
        oo_api_raise_latest(
            context,
            (oo_diagnostic){.status = OO_ERROR_PASS,
                            .message = oo_format(model->ctx->arena,
                                                 "stopped by the handler after %s", pass->name)});
    if (context->error.status == ONNXOPT_OK)
        context->error.status = earlier;
    oo_api_check_unspoiled(model);
    oo_api_require(model->ctx, model->edits == edits,
                   "the handler that follows a pass must not change the model");
}

/* Gives the session the pipeline's settings, and counts that start at zero. */
static void enter(job *j)
{
    onnxopt_context *context = j->pipeline->context;
    oo_session *session = context->session;
    j->outer = *session;
    j->outputs = context->outputs;
    context->outputs = NULL;
    session->explained_rule = j->pipeline->explained_rule;
    session->verify_each = j->pipeline->verify_each;
    session->after_pass = after_pass;
    session->user = j->pipeline;
    session->tally = (oo_tally){.rule_count_index.arena = context->ctx->arena};
}

static void leave(void *argument)
{
    const job *j = argument;
    onnxopt_context *context = j->pipeline->context;
    oo_session *session = context->session;
    context->outputs = j->outputs;
    session->explained_rule = j->outer.explained_rule;
    session->verify_each = j->outer.verify_each;
    session->after_pass = j->outer.after_pass;
    session->user = j->outer.user;
    session->tally = j->outer.tally;
}

static void finish_check(void *argument)
{
    const job *j = argument;
    onnxopt_context *context = j->pipeline->context;
    context->checking = true;
    oo_progress(context->ctx, "check", 0);
    oo_check_finish(j->pipeline->latest.check, context->session, j->pipeline->latest.steps,
                    j->model);
}

/* What it found is kept after a failure too. */
static void check_result(job *j)
{
    oo_ctx *ctx = j->model->ctx;
    oo_run_record *record = &j->pipeline->latest;
    double start = oo_seconds();
    bool was_checking = ctx->api->checking;
    bool passed = oo_protect(ctx, finish_check, j) == OO_OK;
    ctx->api->checking = was_checking;
    record->check_result = oo_publish_check(ctx, record->check, passed, oo_seconds() - start);
    if (!passed)
        oo_raise(ctx, ctx->error);
}

static void run(void *argument)
{
    job *j = argument;
    onnxopt_pipeline *pipeline = j->pipeline;
    oo_run_record *record = &pipeline->latest;
    oo_model *model = j->model;
    oo_ctx *ctx = model->ctx;
    oo_session *session = ctx->api->session;
    oo_cleanup cleanup;
    enter(j);
    oo_defer(ctx, &cleanup, leave, j);
    oo_transaction *own = ctx->transaction ? NULL : oo_transaction_begin(ctx);

    oo_api_start_run(model);
    record->steps = oo_pipeline_for_target(session, pipeline->steps);
    oo_run_pipeline(session, record->steps, model);
    if (pipeline->explained_rule) {
        oo_rule_account account = oo_report_explanation(session);
        record->explanation = oo_publish_explanation(ctx, &account);
    }
    if (record->check)
        check_result(j);
    record->after = oo_summarize(ctx->arena, model);
    record->tally = session->tally;
    oo_api_end_run(model);

    /* Synced, because the caller may go on to replace the model that the weights came from. */
    if (own)
        oo_transaction_commit(own, true);
    oo_cleanup_run(ctx, &cleanup);
    record->succeeded = true;
}

/* What can fail here, such as a search for the runtime, does not spoil the model. */
static void prepare(void *argument)
{
    const job *j = argument;
    onnxopt_pipeline *pipeline = j->pipeline;
    oo_model *model = j->model;
    oo_api_require(model->ctx, pipeline->context->ctx == model->ctx,
                   "the pipeline and the model belong to different contexts");
    const char *path = oo_api_original_path(model);
    if (pipeline->record_stages && !model->page)
        oo_record_stage(model, "input", -1);
    pipeline->latest.before = oo_summarize(model->ctx->arena, model);
    if (pipeline->check.on)
        pipeline->latest.check =
            oo_check_begin(model, path, pipeline->check.inputs, pipeline->check.tolerance);
}

onnxopt_status onnxopt_pipeline_run(onnxopt_pipeline *pipeline, onnxopt_model *model)
{
    if (pipeline)
        pipeline->latest = (oo_run_record){0};
    if (!pipeline || !model)
        return ONNXOPT_ERROR_USAGE;
    job j = {.pipeline = pipeline, .model = (oo_model *)model};
    onnxopt_status status = oo_api_read(j.model, prepare, &j);
    return status == ONNXOPT_OK ? oo_api_edit(j.model, run, &j) : status;
}
