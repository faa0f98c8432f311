#include "api/reports.h"

#include "api/pipelines.h"
#include "api/results.h"
#include "inspect/describe.h"

const onnxopt_check_result *oo_publish_check(oo_ctx *ctx, const oo_check *check, bool passed,
                                             double seconds)
{
    int count = check->findings.list.count;
    const onnxopt_finding **findings = OO_RESULT_LIST(ctx, onnxopt_finding, count);
    for (int i = 0; i < count; i++) {
        const oo_check_finding *found = check->findings.list.items[i];
        findings[i] = OO_PUBLISH(
            ctx, onnxopt_finding, .output = found->output, .against = found->against,
            .passes = found->passes, .compared = found->error >= 0, .error = found->error,
            .text = found->text,
            .difference = found->difference ? oo_publish_difference(ctx, found->difference) : NULL);
    }
    return OO_PUBLISH(ctx, onnxopt_check_result, .passed = passed, .findings = findings,
                      .finding_count = count, .omissions = check->omissions.items,
                      .omission_count = check->omissions.count, .input_sets = check->trial_count,
                      .probed_nodes = check->probed_nodes, .seconds = seconds);
}

const onnxopt_check_result *onnxopt_pipeline_check_result(const onnxopt_pipeline *pipeline)
{
    return pipeline ? pipeline->latest.check_result : NULL;
}

const onnxopt_explanation *oo_publish_explanation(oo_ctx *ctx, const oo_rule_account *account)
{
    const onnxopt_miss **misses = OO_RESULT_LIST(ctx, onnxopt_miss, account->misses.count);
    for (int i = 0; i < account->misses.count; i++) {
        oo_near_miss miss = account->misses.items[i];
        misses[i] = OO_PUBLISH(ctx, onnxopt_miss, miss.node, miss.place, miss.why);
    }
    return OO_PUBLISH(ctx, onnxopt_explanation, account->rule, account->matched, misses,
                      account->misses.count);
}

const onnxopt_explanation *onnxopt_pipeline_explanation(const onnxopt_pipeline *pipeline)
{
    return pipeline ? pipeline->latest.explanation : NULL;
}

static const onnxopt_report *publish_report(oo_ctx *ctx, const oo_run_record *run)
{
    const oo_tally *tally = &run->tally;
    int count = tally->rule_counts.count;
    const onnxopt_rule_count **rules = OO_RESULT_LIST(ctx, onnxopt_rule_count, count);
    for (int i = 0; i < count; i++) {
        const oo_rule_count *fired = tally->rule_counts.items[i];
        rules[i] = OO_PUBLISH(ctx, onnxopt_rule_count, fired->rule, fired->count);
    }
    oo_operator_changes changes = oo_compare_operators(ctx->arena, &run->before, &run->after);
    return OO_PUBLISH(ctx, onnxopt_report, .before = oo_publish_summary(ctx, &run->before),
                      .after = oo_publish_summary(ctx, &run->after),
                      .operator_changes = oo_publish_operator_changes(ctx, changes),
                      .operator_change_count = changes.count, .rules = rules, .rule_count = count,
                      .notes = tally->reports.items, .note_count = tally->reports.count);
}

typedef struct {
    onnxopt_pipeline *pipeline;
    const char *text;
    const onnxopt_report *report;
} request;

static oo_run_record *latest_run(const request *r)
{
    oo_api_require(r->pipeline->context->ctx, r->pipeline->latest.succeeded,
                   "there is no report, because the pipeline has not run, or has failed");
    return &r->pipeline->latest;
}

static onnxopt_status answer(void (*body)(void *), request *r)
{
    return r->pipeline ? oo_api_call(r->pipeline->context->ctx, body, r) : ONNXOPT_ERROR_USAGE;
}

static void make_report(void *argument)
{
    request *r = argument;
    r->report = publish_report(r->pipeline->context->ctx, latest_run(r));
}

const onnxopt_report *onnxopt_pipeline_report(onnxopt_pipeline *pipeline)
{
    request r = {.pipeline = pipeline};
    answer(make_report, &r);
    return r.report;
}

static void make_json(void *argument)
{
    request *r = argument;
    const oo_run_record *run = latest_run(r);
    oo_json json;
    oo_json_open(&json, r->pipeline->context->ctx);
    oo_describe_run(&json, &run->tally, &run->before, &run->after);
    if (run->check)
        oo_describe_check(&json, run->check);
    r->text = oo_publish_json(&json);
}

const char *onnxopt_pipeline_report_json(onnxopt_pipeline *pipeline)
{
    request r = {.pipeline = pipeline};
    answer(make_json, &r);
    return r.text;
}

static void add_note(void *argument)
{
    const request *r = argument;
    oo_ctx *ctx = r->pipeline->context->ctx;
    oo_api_require(ctx, r->text, "onnxopt_pipeline_add_note needs a note");
    oo_tally *tally = &latest_run(r)->tally;
    OO_PUSH(ctx->arena, &tally->reports, oo_strdup(ctx->arena, r->text));
}

onnxopt_status onnxopt_pipeline_add_note(onnxopt_pipeline *pipeline, const char *note)
{
    return answer(add_note, &(request){.pipeline = pipeline, .text = note});
}
