/* Checks the gradients of a stage, and on a mismatch finds the rule that is wrong. */
#include <string.h>

#include "base/strings.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/manager/rule_groups.h"
#include "runtime/check/blame_rule.h"
#include "runtime/check/inner_values.h"
#include "runtime/check/lineage.h"
#include "runtime/check/smooth_model.h"
#include "runtime/check/stages.h"

static bool detaches(const oo_step *step)
{
    for (int i = 0; i < step->arguments.count; i++)
        if (strcmp(step->arguments.items[i].key, "detach") == 0)
            return true;
    return false;
}

static oo_model *load_objective(const oo_bench *bench, int stage)
{
    oo_model *model = oo_load_stage(bench, stage);
    oo_keep_objective(model);
    if (model->functions.count && oo_lineage_of_outputs(bench->arena, model).stepped) {
        oo_run_pipeline(bench->session, oo_parse_pipeline(bench->session, "inline"), model);
        oo_infer_model(model);
    }
    return model;
}

typedef struct {
    oo_bench *bench;
    int stage;
    oo_model *joint;
    oo_smoothing smoothing;
    oo_program *forward, *recorder;
} comparison;

static void open_smoothed(void *argument)
{
    comparison *c = argument;
    const oo_runtime *runtime = c->bench->check->runtime;
    oo_map targets = oo_gradient_targets(c->bench->arena, c->joint);
    oo_model *forward = load_objective(c->bench, c->stage);
    c->smoothing = oo_hold_steps(forward, &targets);
    oo_remove_dead_nodes(forward->graph);
    c->forward = oo_program_open(runtime, forward);
    if (!c->smoothing.held)
        return;
    oo_model *recorder = load_objective(c->bench, c->stage);
    oo_record_steps(recorder, &targets);
    c->recorder = oo_program_open(runtime, recorder);
}

static oo_smoothing compare_whole(oo_bench *bench, int stage, oo_model *objective,
                                  oo_check_findings *findings, oo_trial **latest)
{
    const oo_runtime *runtime = bench->check->runtime;
    comparison c = {.bench = bench, .stage = stage, .joint = oo_load_stage(bench, stage)};
    if (oo_refusal(bench->ctx, open_smoothed, &c)) { /* as for a BitShift of levels */
        c.smoothing =
            (oo_smoothing){.steps_remain = true, .quantization_remains = c.smoothing.quantizes};
        c.forward = oo_program_open(runtime, objective);
    }
    oo_program *joint = oo_program_open(runtime, c.joint);
    oo_slope_programs programs = {joint, c.forward, c.recorder, c.smoothing.quantizes};
    for (int i = 0; i < bench->trials.count; i++) {
        oo_trial *trial = bench->trials.items[i];
        /* What the maker of a joint graph assumed of its sizes is not known. */
        if (trial->given_up || (trial->at_edge && (!stage || oo_describe_failures(findings))))
            continue;
        oo_check_findings found = {.index = {.arena = bench->arena}};
        oo_compare_slopes(&found, programs, *latest = trial);
        if (trial->at_edge && oo_describe_failures(&found) &&
            oo_runtime_reduces_wrongly(bench, stage, trial))
            oo_give_up_trial(bench, trial, OO_REDUCES_WRONGLY);
        else
            oo_add_findings(findings, &found);
    }
    oo_program_close(joint);
    if (c.recorder)
        oo_program_close(c.recorder);
    oo_program_close(c.forward);
    return c.smoothing;
}

/* Nothing was settled, or a rule of the user's may lie behind what was not. */
static bool leaves_doubt(const oo_bench *bench, const oo_check_findings *found)
{
    int unsettled = 0;
    for (int i = 0; i < found->list.count; i++)
        unsettled += found->list.items[i]->error < 0;
    const oo_rule_list *rules = &oo_ruleset_group(oo_session_rules(bench->session), "grad")->all;
    for (int i = 0; unsettled && i < rules->count; i++)
        if (rules->items[i]->from_user)
            return true;
    return unsettled == found->list.count;
}

static oo_probe_result probe_operators(oo_bench *bench, int stage)
{
    oo_probe_result result = {0};
    for (int i = 0; i < bench->trials.count && !result.node; i++)
        if (!bench->trials.items[i]->at_edge)
            result = oo_probe_operators(bench->session, bench->check->runtime,
                                        oo_load_stage(bench, stage), bench->trials.items[i]);
    return result;
}

static _Noreturn void fail_gradient(const oo_bench *bench, int stage, oo_probe_result culprit,
                                    bool quantizes, const char *why)
{
    oo_arena *arena = bench->arena;
    oo_diagnostic error = {.status = OO_ERROR_PASS, .why = why};
    if (culprit.node) {
        error.message = oo_format(
            arena, "check failed: %s%s%spass joint gives a wrong gradient for %s",
            culprit.rule ? "rule " : "", culprit.rule ? oo_quoted(arena, culprit.rule) : "",
            culprit.rule ? " of " : "", oo_node_label(arena, culprit.node));
    } else if (stage && quantizes) {
        error.message =
            "check failed: pass joint gives gradients that are not those of the float computation";
    } else if (stage) {
        error.message =
            "check failed: pass joint gives wrong gradients, though no single rule does";
    } else {
        error.message = "check failed: the input model's own gradients are wrong";
        error.hint = "if it was made with detach=, check it in the run that makes it";
    }
    oo_raise(bench->ctx, error);
}

/* For when the gradients of the whole graph are not meant to be its slopes. */
static void set_aside(oo_check_findings *found, bool only_failures, const char *excuse)
{
    for (int i = 0; i < found->list.count; i++) {
        oo_check_finding *finding = found->list.items[i];
        if (finding->is_not_finite || (finding->passes && only_failures))
            continue;
        finding->passes = true;
        finding->error = -1;
        finding->text = excuse;
    }
}

void oo_check_gradients(oo_bench *bench, int stage)
{
    oo_model *objective = oo_load_stage(bench, stage);
    oo_keep_objective(objective);
    oo_lineage lineage = oo_lineage_of_outputs(bench->arena, objective);
    oo_check_findings found = {.index = {.arena = bench->arena}};
    oo_smoothing smoothing = {0};
    oo_trial *latest = NULL;
    if (!lineage.random)
        smoothing = compare_whole(bench, stage, objective, &found, &latest);
    const char *why = oo_on_inputs(bench, latest, oo_describe_failures(&found));

    /* Rules can be tried alone only where they made this stage. */
    oo_probe_result culprit = {0};
    if (stage && (why || leaves_doubt(bench, &found)))
        culprit = probe_operators(bench, stage);
    bool detached = stage && detaches(&bench->pipeline->steps.items[stage - 1]);
    /* The slope of such a model is that through its scales alone, so agreeing shows nothing. */
    if (smoothing.quantization_remains)
        set_aside(&found, false, "not compared, because its float computation is not known");
    else if (!culprit.node && (detached || smoothing.steps_remain))
        set_aside(&found, true,
                  detached ? "not compared, because of detach="
                           : "not compared, because the model has steps");
    oo_add_findings(&bench->check->findings, &found);
    if (culprit.node || oo_describe_failures(&found))
        fail_gradient(bench, stage, culprit, smoothing.quantizes, why);
    bench->check->probed_nodes += culprit.probed;
}
