/* Runs pipelines, and keeps for each pass the promises of pass.h. */
#include <inttypes.h>

#include "base/clock.h"
#include "io/files/transaction.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "ir/infer/sizes.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/manager/pipeline.h"
#include "passes/manager/rule_groups.h"

enum {
    MAX_REPEAT_ROUNDS = 32
};

static void verify_model(void *model)
{
    oo_verify(model);
    oo_infer_model(model);
    oo_verify_types(model);
}

/* The verifier's error, with the pass to blame. */
static void verify_after(const oo_pass *pass, oo_model *model)
{
    oo_ctx *ctx = model->ctx;
    if (oo_protect(ctx, verify_model, model) == OO_OK)
        return;
    oo_diagnostic error = ctx->error;
    if (error.status != OO_ERROR_MEMORY)
        error.why = oo_format(ctx->arena, "--verify-each found this after %s", pass->name);
    oo_raise(ctx, error);
}

/* The pass may have built operators that the model's opset lacks. */
static void raise_opset(oo_run *run)
{
    oo_model *model = run->model;
    int64_t from = oo_graph_opset(model->graph), to = model->needed_opset;
    if (to <= from)
        return;
    oo_raise_opset(run, to);
    oo_warn(model->ctx,
            "%s raised the opset from %" PRId64 " to %" PRId64 ", for operators that it needs",
            run->pass->name, from, to);
}

static void check_skipped_rules(oo_run *run)
{
    if (!run->pass->rules || !oo_argument_at(run, "skip", 0))
        return;
    oo_names names = oo_skippable_rules(run, run->pass);
    oo_check_skipped_names(run, "rule", names.items, names.count);
}

static void run_pass(oo_run run)
{
    oo_progress(run.ctx, run.pass->name, 0);
    oo_infer_model(run.model);
    run.scratch = oo_arena_open(run.ctx);
    check_skipped_rules(&run);
    run.pass->run(&run);
    raise_opset(&run);
    oo_arena_close(run.scratch);
    if (run.session->verify_each)
        verify_after(run.pass, run.model);
    if (run.session->after_change)
        run.session->after_change(run.session->user, &run, NULL);
}

void oo_run_part(oo_run *run, const oo_pass *pass, const oo_argument *arguments, int count)
{
    oo_run part = *run;
    part.pass = pass;
    part.arguments = arguments;
    part.argument_count = count;
    run_pass(part);
}

static void run_step(oo_session *session, const oo_step *step, oo_model *model)
{
    double start = oo_seconds();
    oo_infer_sizes_anew(model);
    if (session->watcher)
        session->watcher->before(session->watcher, step->pass, model);
    oo_arena *scratch = oo_arena_open(session->ctx);
    const oo_weight_watch *watch = step->pass->weights ? oo_watch_weights(scratch, model) : NULL;
    run_pass((oo_run){.ctx = session->ctx,
                      .model = model,
                      .session = session,
                      .pass = step->pass,
                      .arguments = step->arguments.items,
                      .argument_count = step->arguments.count});
    if (watch)
        oo_record_weight_changes(watch, step->pass->weights == OO_REWRITES_OR_ADDS_WEIGHTS);
    oo_arena_close(scratch);
    if (session->watcher)
        session->watcher->after(session->watcher, step->pass, model);
    if (session->after_pass)
        session->after_pass(session->user, step->pass, model, oo_seconds() - start);
}

static bool run_steps(oo_session *session, const oo_pipeline *pipeline, oo_model *model);

/* False if it gave up. So then do the repeats around it, or their rounds would multiply. */
static bool repeat_steps(oo_session *session, const oo_pipeline *pipeline, oo_model *model)
{
    for (int round = 0; round < MAX_REPEAT_ROUNDS; round++) {
        uint64_t edits = model->edits;
        if (!run_steps(session, pipeline, model))
            return false;
        if (model->edits == edits)
            return true;
    }
    oo_warn(session->ctx, "repeat stopped at its limit of %d rounds, with the model still changing",
            MAX_REPEAT_ROUNDS);
    return false;
}

static bool run_steps(oo_session *session, const oo_pipeline *pipeline, oo_model *model)
{
    bool settled = true;
    for (int i = 0; i < pipeline->steps.count; i++) {
        const oo_step *step = &pipeline->steps.items[i];
        if (step->pass)
            run_step(session, step, model);
        else if (!repeat_steps(session, step->repeated, model))
            settled = false;
    }
    return settled;
}

void oo_run_pipeline(oo_session *session, const oo_pipeline *pipeline, oo_model *model)
{
    oo_transaction *own = model->ctx->transaction ? NULL : oo_transaction_begin(model->ctx);
    uint64_t edits = model->edits;
    run_steps(session, pipeline, model);
    if (model->edits != edits || (pipeline->steps.count && oo_has_stale_declarations(model))) {
        oo_infer_sizes_anew(model);
        oo_reconcile_declarations(model);
    }
    /* Synced, because the caller may go on to replace the model that the weights came from. */
    if (own)
        oo_transaction_commit(own, true);
}

void oo_count_rule(oo_run *run, const char *rule)
{
    oo_session *session = run->session;
    void **slot = oo_map_name_slot(&session->tally.rule_count_index, rule);
    oo_rule_count *entry = *slot;
    if (!entry) {
        entry = OO_NEW(run->ctx->arena, oo_rule_count);
        entry->rule = oo_strdup(run->ctx->arena, rule);
        OO_PUSH(run->ctx->arena, &session->tally.rule_counts, entry);
        *slot = entry;
    }
    entry->count++;
    if (session->after_change)
        session->after_change(session->user, run, rule);
}

void oo_report(oo_run *run, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *line = oo_vformat(run->ctx->arena, format, arguments);
    va_end(arguments);
    OO_PUSH(run->ctx->arena, &run->session->tally.reports, line);
}
