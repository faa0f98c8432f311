/* Checks the gradients of a stage, and on a mismatch finds the rule that is wrong. */
#include <string.h>

#include "ir/verify.h"
#include "ir/words.h"
#include "passes/check/bench.h"
#include "passes/check/lineage.h"
#include "passes/check/operators.h"
#include "passes/rules.h"

static bool detaches(const oo_step *step)
{
    for (int i = 0; i < step->arguments.count; i++)
        if (strcmp(step->arguments.items[i].key, "detach") == 0)
            return true;
    return false;
}

static void compare_whole(oo_bench *bench, int stage, oo_model *objective,
                          oo_check_findings *findings)
{
    oo_program *joint = oo_program_open(bench->check->runtime, oo_load_stage(bench, stage));
    oo_program *forward = oo_program_open(bench->check->runtime, objective);
    for (int i = 0; i < bench->trials.count; i++)
        oo_compare_slopes(findings, joint, forward, bench->trials.items[i]);
    oo_program_close(forward);
    oo_program_close(joint);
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
        result = oo_probe_operators(bench->session, bench->check->runtime,
                                    oo_load_stage(bench, stage), bench->trials.items[i]);
    return result;
}

static _Noreturn void fail_gradient(const oo_bench *bench, int stage, oo_probe_result culprit,
                                    const char *why)
{
    oo_arena *arena = bench->arena;
    oo_diagnostic error = {.status = OO_ERROR_PASS, .why = why};
    if (culprit.node) {
        error.message = oo_format(
            arena, "check failed: %s%s%spass joint gives a wrong gradient for %s",
            culprit.rule ? "rule " : "", culprit.rule ? oo_quoted(arena, culprit.rule) : "",
            culprit.rule ? " of " : "", oo_node_label(arena, culprit.node));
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
static void excuse_failures(oo_check_findings *found, const char *excuse)
{
    for (int i = 0; i < found->list.count; i++) {
        oo_check_finding *finding = found->list.items[i];
        if (finding->passes)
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
    if (!lineage.random)
        compare_whole(bench, stage, objective, &found);
    const char *why = oo_describe_failures(&found);

    /* Rules can be tried alone only where they made this stage. */
    oo_probe_result culprit = {0};
    if (stage && (why || leaves_doubt(bench, &found)))
        culprit = probe_operators(bench, stage);
    bool detached = stage && detaches(&bench->pipeline->steps.items[stage - 1]);
    if (!culprit.node && (detached || lineage.stepped))
        excuse_failures(&found, detached ? "not compared, because of detach="
                                         : "not compared, because the model has steps");
    for (int i = 0; i < found.list.count; i++)
        oo_add_finding(&bench->check->findings, *found.list.items[i]);
    if (culprit.node || oo_describe_failures(&found))
        fail_gradient(bench, stage, culprit, why);
    bench->check->probed_nodes += culprit.probed;
}
