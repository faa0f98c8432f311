/* Compares two stages, and on a mismatch finds the change that caused it. */
#include <inttypes.h>
#include <string.h>

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/analysis/weights/hidden_weights.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/training/batch_statistics.h"
#include "passes/training/optimizer_state.h"
#include "runtime/check/compare_outputs.h"
#include "runtime/check/stages.h"

typedef struct {
    oo_bench *bench;
    int from, to;
    oo_effect effect;
    bool hunts; /* for the culprit */
    oo_reference reference;
    oo_data *expected;      /* for each trial */
    const oo_trial *latest; /* that was judged */
} segment;

/* Preparing the reference. */

static void expose(const oo_map *names, const char *name)
{
    oo_value *value = oo_map_get_name(names, name);
    if (value && value->producer && !value->graph->owner && !oo_is_graph_output(value))
        oo_add_output(value->graph, value, NULL);
}

/* A pass such as extract makes inputs and outputs of inner values. */
static void expose_interface(oo_arena *arena, oo_model *model, const oo_graph *result)
{
    oo_assign_names(model);
    oo_map names = oo_collect_names(arena, model->graph);
    for (int i = 0; i < result->inputs.count; i++)
        expose(&names, result->inputs.items[i]->name);
    for (int i = 0; i < result->outputs.count; i++)
        expose(&names, result->outputs.items[i]->use.value->name);
}

static void feed_onward(oo_trial *trial, oo_data data, const oo_graph *result)
{
    oo_map index = oo_index_data(trial->arena, data);
    for (int i = 0; i < result->inputs.count; i++) {
        const oo_datum *datum = oo_map_get_name(&index, result->inputs.items[i]->name);
        if (datum)
            oo_trial_set(trial, result->inputs.items[i]->name, *datum);
    }
}

static oo_data list_weights(oo_trial *trial, const oo_graph *graph)
{
    oo_data weights = {0};
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (value->initializer && !oo_map_get_name(&trial->overrides, value->name))
            OO_PUSH(trial->arena, &weights,
                    (oo_named_datum){value->name, {.tensor = value->initializer}});
    return weights;
}

/* strip-weights also makes inputs of the weights that the exporter had hidden. */
static const oo_graph *with_all_weights(const segment *s)
{
    oo_model *model = oo_load_stage(s->bench, s->from);
    oo_infer_model(model);
    oo_reveal_weights(model, OO_HIDDEN_BY_EXPORTER);
    oo_assign_names(model);
    return model->graph;
}

/* The backward half is fed by the forward one. */
static void run_forward_half(const segment *s, const oo_graph *result)
{
    oo_bench *bench = s->bench;
    oo_step step = bench->pipeline->steps.items[s->from];
    if (!step.pass || strcmp(step.pass->name, "partition") != 0 || !result->inputs.count ||
        result->inputs.items[0]->input->role != OO_ROLE_SAVED)
        return;
    step.arguments.items =
        oo_memdup(bench->arena, step.arguments.items, step.arguments.count * sizeof(oo_argument));
    for (int i = 0; i < step.arguments.count; i++)
        if (strcmp(step.arguments.items[i].key, "part") == 0)
            step.arguments.items[i].text = "forward";
    oo_model *model = oo_load_stage(bench, s->from);
    oo_run_pipeline(bench->session, &(oo_pipeline){{&step, 1, 1}}, model);
    oo_program *program = oo_program_open(bench->check->runtime, model);
    for (int i = 0; i < bench->trials.count; i++) {
        oo_trial *trial = bench->trials.items[i];
        if (!trial->given_up)
            feed_onward(trial, oo_program_run(bench->arena, program, oo_trial_feeds(trial, model)),
                        result);
    }
    oo_program_close(program);
}

typedef struct {
    segment *s;
    oo_model *model;
    oo_program *program;
    oo_check_findings *findings;
} attempt;

static void open_reference(void *argument)
{
    attempt *a = argument;
    a->program = oo_program_open(a->s->bench->check->runtime, a->s->reference.model);
}

/* What was added may ask more of the inputs than the model before it did. */
static void choose_trials_for_result(void *argument)
{
    const attempt *a = argument;
    oo_program *program = oo_program_open(a->s->bench->check->runtime, a->model);
    oo_choose_trials(a->s->bench, a->s->to, program, a->model);
    oo_program_close(program);
}

static void run_reference(segment *s, oo_model *result)
{
    oo_bench *bench = s->bench;
    oo_model *model = s->reference.model = oo_load_stage(bench, s->from);
    if (s->effect == OO_CHANGES_INTERFACE)
        expose_interface(bench->arena, model, result->graph);
    attempt opened = {.s = s};
    const char *refusal = oo_refusal(bench->ctx, open_reference, &opened);
    if (refusal)
        oo_fail_unrunnable(bench, s->from, refusal);

    if (s->effect == OO_ADDS_TO_INTERFACE) /* if that fails, judging the result will say why */
        oo_refusal(bench->ctx, choose_trials_for_result, &(attempt){.s = s, .model = result});
    bool fit = bench->trials.count;
    for (int i = 0; fit && s->effect != OO_KEEPS_ALL && i < bench->trials.count; i++)
        fit = oo_trial_fits(bench->trials.items[i], result);
    if (!fit)
        oo_choose_trials(bench, s->from, opened.program,
                         s->effect == OO_KEEPS_ALL ? model : result);
    const oo_graph *weights = s->effect == OO_CHANGES_INTERFACE ? with_all_weights(s) : NULL;
    s->expected = OO_NEW_ARRAY(bench->arena, oo_data, bench->trials.count);
    for (int i = 0; i < bench->trials.count; i++) {
        oo_trial *trial = bench->trials.items[i];
        if (trial->given_up)
            continue;
        s->expected[i] = oo_program_run(bench->arena, opened.program, oo_trial_feeds(trial, model));
        oo_trial_observe(trial, model, s->expected[i]);
        if (weights) {
            feed_onward(trial, list_weights(trial, weights), result->graph);
            feed_onward(trial, s->expected[i], result->graph);
        }
    }
    oo_program_close(opened.program);
    if (s->effect == OO_CHANGES_INTERFACE)
        run_forward_half(s, result->graph);
}

/* Judging a model. */

typedef struct {
    const attempt *a;
    int number;
    oo_check_findings found;
} trial_run;

/* A run that `optimizer` skips returns its buffers as they were, and not as the reference does. */
static void forget_skipped_buffers(oo_arena *arena, const segment *s, const oo_model *model,
                                   oo_data expected, oo_data actual)
{
    const oo_graph *graph = model->graph;
    bool skipped = false;
    for (int i = 0; s->effect == OO_CHANGES_INTERFACE && i < actual.count; i++) {
        const oo_info *info = &graph->outputs.items[i]->info;
        const oo_tensor *count = actual.items[i].datum.tensor;
        if (info->role == OO_ROLE_OPTIMIZER_STATE && oo_same_text(info->target, OO_SKIPPED_STEPS) &&
            count && count->count == 1)
            skipped = oo_tensor_double(count, 0) > 0;
    }
    oo_map before = oo_index_data(arena, expected);
    for (int i = 0; skipped && i < actual.count; i++) {
        const oo_datum *datum = oo_map_get_name(&before, actual.items[i].name);
        if (datum && graph->outputs.items[i]->info.role == OO_ROLE_BUFFER_MUTATION)
            actual.items[i].datum = *datum;
    }
}

static void compare_on_trial(void *argument)
{
    trial_run *run = argument;
    const segment *s = run->a->s;
    oo_arena *arena = oo_arena_open(s->bench->ctx);
    oo_data actual = oo_trial_run(arena, s->bench->trials.items[run->number], run->a->program);
    forget_skipped_buffers(arena, s, run->a->model, s->expected[run->number], actual);
    if (s->effect != OO_CHANGES_RESULTS)
        oo_compare_outputs(&run->found, &s->reference, s->expected[run->number], actual);
    oo_arena_close(arena);
}

/* Why a failure at an edge is not the pass's fault; or NULL. `refusal` is NULL for a mismatch. */
static const char *excuse_at_edge(const segment *s, oo_trial *trial, const char *refusal)
{
    const oo_bench *bench = s->bench;
    bool is_joint = oo_is_joint_step(bench, s->from);
    if (refusal && s->effect != OO_KEEPS_ALL && !is_joint) /* as after a loss, or fixed sizes */
        return "the new model does not take such inputs";
    if (is_joint && oo_same_text(refusal, OO_CRASHES))
        return OO_CRASHES " in the backward pass";
    if (refusal && strstr(refusal, "attempting to re-use buffer"))
        return "onnxruntime plans its buffers by the names of sizes";
    if (oo_runtime_reduces_wrongly(bench, s->from, trial) ||
        oo_runtime_reduces_wrongly(bench, s->to, trial))
        return OO_REDUCES_WRONGLY;
    return NULL;
}

static void run_and_compare(void *argument)
{
    attempt *a = argument;
    segment *s = a->s;
    oo_bench *bench = s->bench;
    a->program = oo_program_open(bench->check->runtime, a->model);
    for (int i = 0; i < bench->trials.count; i++) {
        oo_trial *trial = bench->trials.items[i];
        bool is_needed = s->hunts ? trial == s->latest : !oo_describe_failures(a->findings);
        if (trial->given_up || (trial->at_edge && !is_needed))
            continue;
        s->latest = s->hunts ? s->latest : trial;
        trial_run run = {a, i, {.index = {.arena = bench->arena}}};
        const char *refusal = oo_refusal(bench->ctx, compare_on_trial, &run);
        if (refusal && !trial->at_edge && s->effect == OO_CHANGES_RESULTS && i > 0 &&
            strstr(refusal, OO_TWO_ELEMENTS_GUARD))
            trial->at_edge = "dynamic sizes of 1";
        bool fails = refusal || oo_describe_failures(&run.found);
        const char *excuse =
            fails && trial->at_edge && !s->hunts ? excuse_at_edge(s, trial, refusal) : NULL;
        if (excuse)
            oo_give_up_trial(bench, trial, excuse);
        else if (refusal)
            oo_fail(bench->ctx, OO_ERROR_PASS, "%s", refusal);
        else
            oo_add_findings(a->findings, &run.found);
    }
    oo_program_close(a->program);
}

/* Returns why the model does not run, if it does not. */
static const char *judge(segment *s, oo_model *model, oo_check_findings *findings)
{
    return oo_refusal(s->bench->ctx, run_and_compare, &(attempt){s, model, NULL, findings});
}

/* Finding the culprit, among the changes: each firing of a rule, and the end of each pass. */

typedef struct {
    const oo_pass *step, *part;
    const char *rule;
} change;

typedef struct {
    segment *s;
    bool refused; /* the fault is that the result does not run */
    int step;
    OO_VEC(change) changes;
    int64_t countdown;
    oo_model *model;
    bool faulty;
} hunt;

static void list_change(void *user, const oo_run *run, const char *rule)
{
    hunt *h = user;
    oo_arena *arena = h->s->bench->arena;
    const oo_pass *step = h->s->bench->pipeline->steps.items[h->step].pass;
    OO_PUSH(arena, &h->changes,
            (change){step ? step : run->pass, run->pass, oo_strdup(arena, rule)});
}

/* The model is judged in the middle of the pass, while all that it refers to is alive. */
static void judge_at_change(void *user, const oo_run *run, const char *rule)
{
    (void)rule;
    hunt *h = user;
    if (h->countdown-- != 0)
        return;
    if (run->model->needed_opset > oo_graph_opset(run->model->graph))
        oo_convert_opset(run->model, run->model->needed_opset);
    oo_check_findings findings = {.index = {.arena = run->ctx->arena}};
    bool refused = judge(h->s, run->model, &findings);
    h->faulty = h->refused ? refused : oo_describe_failures(&findings) != NULL;
    oo_fail(run->ctx, OO_ERROR_PASS, "the rest of this run is not needed");
}

static void run_steps(void *argument)
{
    hunt *h = argument;
    for (h->step = h->s->from; h->step < h->s->to; h->step++)
        oo_advance(h->s->bench, h->model, h->step, h->step + 1);
}

static void rerun(hunt *h, void (*watch)(void *user, const oo_run *run, const char *rule))
{
    oo_session *session = h->s->bench->session;
    h->model = oo_load_stage(h->s->bench, h->s->from);
    session->after_change = watch;
    session->user = h;
    oo_refusal(session->ctx, run_steps, h);
    session->after_change = NULL;
}

static int find_culprit(hunt *h)
{
    int low = 0;
    int high = h->changes.count - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        h->countdown = middle;
        h->faulty = false;
        rerun(h, judge_at_change);
        if (h->faulty)
            high = middle;
        else
            low = middle + 1;
    }
    return high;
}

static const char *name_culprit(segment *s, bool refused, const char **hint)
{
    oo_arena *arena = s->bench->arena;
    s->hunts = true;
    hunt h = {.s = s, .refused = refused};
    rerun(&h, list_change);
    int at = find_culprit(&h);
    if (at < 0)
        return "writing the model";
    change culprit = h.changes.items[at];
    const char *pass = oo_format(arena, "pass %s", culprit.step->name);
    if (culprit.part != culprit.step)
        pass = oo_format(arena, "%s (in %s)", pass, culprit.part->name);
    if (!culprit.rule)
        return pass;
    int64_t firing = 0;
    for (int i = 0; i <= at; i++)
        firing += oo_same_text(h.changes.items[i].rule, culprit.rule);
    *hint = oo_format(
        arena, "correct the rule or leave it out; the fault came with its firing %" PRId64, firing);
    return oo_format(arena, "rule %s of %s", oo_quoted(arena, culprit.rule), pass);
}

static const char *label_of(const oo_bench *bench, int stage)
{
    if (!stage)
        return "the input";
    const oo_pass *pass = bench->pipeline->steps.items[stage - 1].pass;
    return oo_format(bench->ctx->arena, "the model after %s", pass ? pass->name : "repeat");
}

void oo_check_results(oo_bench *bench, int from, int to, oo_model *result)
{
    oo_check *check = bench->check;
    segment s = {.bench = bench, .from = from, .to = to};
    s.effect = from < to ? oo_effect_of(&bench->pipeline->steps.items[from]) : OO_KEEPS_ALL;
    s.reference = (oo_reference){.label = label_of(bench, from),
                                 .tolerance = check->tolerance,
                                 .all_outputs = s.effect == OO_KEEPS_ALL};
    oo_assign_names(result);
    run_reference(&s, result);
    const char *refusal = judge(&s, result, &check->findings);
    const char *why = refusal ? refusal : oo_describe_failures(&check->findings);
    if (!why)
        return;
    why = oo_on_inputs(bench, s.latest, why);
    const char *hint = NULL;
    const char *culprit = name_culprit(&s, refusal, &hint);
    if (s.latest && s.latest->at_edge)
        hint = "if the model never gets such inputs, say so first, as in assume(equal=*,nonzero=*)";
    const char *effect =
        refusal ? "gives a model that onnxruntime does not run" : "changes the results";
    oo_raise(bench->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(bench->arena, "check failed: %s %s", culprit, effect),
                 .why = why,
                 .hint = hint,
             });
}
