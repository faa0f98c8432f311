#include "passes/check/bench.h"

#include <math.h>
#include <string.h>

#include "io/io.h"
#include "ir/infer.h"
#include "passes/check/slopes.h"

oo_effect oo_effect_of(const oo_step *step)
{
    static const struct {
        const char *pass;
        oo_effect effect;
    } effects[] = {
        {"bind-weights", OO_CHANGES_RESULTS}, {"extract", OO_CHANGES_INTERFACE},
        {"joint", OO_CHANGES_INTERFACE},      {"loss", OO_CHANGES_INTERFACE},
        {"mode", OO_CHANGES_RESULTS},         {"mutate", OO_CHANGES_INTERFACE},
        {"optimizer", OO_CHANGES_INTERFACE},  {"partition", OO_CHANGES_INTERFACE},
        {"set-shapes", OO_CHANGES_INTERFACE}, {"strip-weights", OO_CHANGES_INTERFACE},
    };
    for (int i = 0; step->pass && i < OO_COUNT(effects); i++)
        if (strcmp(step->pass->name, effects[i].pass) == 0)
            return effects[i].effect;
    oo_effect most = OO_KEEPS_ALL;
    for (int i = 0; !step->pass && i < step->repeated->steps.count; i++) {
        oo_effect inner = oo_effect_of(&step->repeated->steps.items[i]);
        most = inner > most ? inner : most;
    }
    return most;
}

void oo_advance(const oo_bench *bench, oo_model *model, int from, int to)
{
    if (from < to) {
        oo_pipeline part = {{bench->pipeline->steps.items + from, to - from, to - from}};
        oo_run_pipeline(bench->session, &part, model);
    }
    oo_infer_model(model);
}

oo_model *oo_load_stage(const oo_bench *bench, int stage)
{
    const oo_check *check = bench->check;
    oo_model *model = check->copy.data ? oo_load_memory(bench->ctx, check->copy.data,
                                                        check->copy.size, check->path, NULL)
                                       : oo_load_file(bench->ctx, check->path);
    oo_advance(bench, model, 0, stage);
    return model;
}

void oo_fail_unrunnable(const oo_bench *bench, int stage, const char *why)
{
    bool given = bench->check->given.count;
    oo_raise(bench->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(bench->arena, "cannot check: onnxruntime does not run %s%s",
                                      stage ? "the model between two passes" : "the input model",
                                      given ? " on the given inputs" : ""),
                 .why = why,
                 .hint = given ? NULL : "if it needs particular inputs, use --check-inputs FILE",
             });
}

/* Choosing inputs. */

/* Different sizes tell symbols apart, and ones broadcast. The rest are for models that need equal
 * sizes, or larger ones. */
static const oo_size_plan plans[] = {
    {3, 3, 1}, {1, 1, 0}, {3, 3, 0}, {2, 2, 0}, {2, 32, 0}, {1, 64, 0}, {2, 224, 0}, {1, 256, 0},
};

typedef struct {
    oo_bench *bench;
    const oo_program *program;
    const oo_program *forward; /* gives the shapes of the seeds, if there are any */
    const oo_model *next;
    oo_trial *trial;
    bool finite;
    const char *first_refusal;
} search;

static bool has_nan(oo_datum datum)
{
    const oo_tensor *tensor = datum.tensor;
    for (int64_t i = 0; tensor && oo_dtype_is_float(tensor->dtype) && i < tensor->count; i++)
        if (isnan(oo_tensor_double(tensor, i)))
            return true;
    for (int i = 0; i < datum.count; i++)
        if (has_nan(datum.items[i]))
            return true;
    return false;
}

static void try_trial(void *argument)
{
    search *s = argument;
    oo_trial *trial = s->trial;
    const oo_model *model = s->program->model;
    oo_trial_give(trial, model, s->bench->check->given);
    oo_trial_fix_sizes(trial, model, s->next);
    if (s->forward) {
        oo_data feeds = oo_trial_feeds(trial, s->forward->model);
        oo_trial_observe(trial, s->forward->model, oo_program_run(trial->arena, s->forward, feeds));
    }
    oo_arena *arena = oo_arena_open(s->bench->ctx);
    oo_data results = oo_program_run(arena, s->program, oo_trial_feeds(trial, model));
    s->finite = true;
    for (int i = 0; s->finite && i < results.count; i++)
        s->finite = !has_nan(results.items[i].datum);
    oo_arena_close(arena);
}

/* The first style that gives no NaN, which would hide a difference; else the first that runs. */
static oo_trial *try_plan(search *s, oo_size_plan plan)
{
    oo_trial *runnable = NULL;
    for (int style = 0; style < OO_VALUES_COUNT; style++) {
        s->trial = oo_trial_new(s->bench->arena, s->bench->trials.count, plan, style);
        const char *refusal = oo_refusal(s->bench->ctx, try_trial, s);
        if (!refusal && s->finite)
            return s->trial;
        if (!refusal && !runnable)
            runnable = s->trial;
        if (!s->first_refusal)
            s->first_refusal = refusal;
    }
    return runnable;
}

void oo_choose_trials(oo_bench *bench, int stage, const oo_program *program, const oo_model *next)
{
    oo_program *forward = NULL;
    if (oo_is_joint(program->model)) {
        oo_model *model = oo_load_stage(bench, stage);
        oo_keep_objective(model);
        forward = oo_program_open(program->runtime, model);
    }
    search s = {.bench = bench, .program = program, .forward = forward, .next = next};
    int wanted = bench->check->given.count ? 1 : OO_TRIALS;
    bench->trials.count = 0;
    for (int i = 0; i < OO_COUNT(plans) && bench->trials.count < wanted; i++) {
        oo_trial *trial = try_plan(&s, plans[i]);
        if (!trial)
            continue;
        trial->chosen = true;
        OO_PUSH(bench->arena, &bench->trials, trial);
    }
    if (!bench->trials.count)
        oo_fail_unrunnable(bench, stage, s.first_refusal);
    if (forward)
        oo_program_close(forward);
}
