/* Chooses the inputs of a check: two ordinary sets, and those at the edges of what the input model
 * accepts. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/strings.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"
#include "runtime/check/decoder_inputs.h"
#include "runtime/check/finite_differences.h"
#include "runtime/check/lineage.h"
#include "runtime/check/stages.h"

enum {
    ORDINARY_TRIALS = 2,
    CACHED_TOKENS = 4,
    NO_CACHE = -1, /* the inputs are sized as those of any model */
    HEAD_SIZE_STEP = 4,
    LARGEST_HEAD_SIZE = 512,
    MOST_SIZES_VARIED = 8,
    MOST_AXES_OF_A_SIZE = 4,
};

/* Different sizes tell symbols apart, and ones broadcast. The rest are for models that need equal
 * sizes, a batch of one, or larger sizes. */
static const oo_size_plan plans[] = {
    {3, 3, 1},  {1, 1, 0},  {3, 3, 0},   {2, 2, 0},   {1, 3, 0},
    {2, 32, 0}, {1, 64, 0}, {2, 224, 0}, {1, 256, 0},
};

typedef struct {
    oo_bench *bench;
    const oo_program *program;
    const oo_program *forward; /* gives the shapes of the seeds, if there are any */
    const oo_model *next;
    oo_decoder decoder;
    int past;
    oo_trial *trial;
    bool finite;
    const char *first_refusal;
} search;

static bool assumes(const search *s, oo_assumption what, const char *name)
{
    return oo_assumes(s->bench->result, what, name);
}

/* Running one set. */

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

static void require_promises_kept(const search *s)
{
    const oo_graph *graph = s->program->model->graph;
    oo_ctx *ctx = s->bench->ctx;
    oo_map sizes = {.arena = s->trial->arena};
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        const oo_tensor *tensor = oo_trial_tensor(s->trial, input);
        for (int axis = 0; tensor && axis < tensor->rank; axis++) {
            const char *name = oo_size_name(input, axis);
            int64_t size = tensor->dims[axis];
            if (!size && oo_static_dim(input, axis) < 0 && assumes(s, OO_ASSUME_NONZERO, name))
                oo_fail(ctx, OO_ERROR_PASS, "the input %s is empty, which assume rules out",
                        oo_quoted(ctx->arena, input->name));
            if (!name || !assumes(s, OO_ASSUME_EQUAL, name))
                continue;
            void **first = oo_map_name_slot(&sizes, name);
            if (*first && *(int64_t *)*first != size)
                oo_fail(ctx, OO_ERROR_PASS, "the sizes named %s differ, which assume rules out",
                        oo_quoted(ctx->arena, name));
            *first = oo_memdup(sizes.arena, &size, sizeof size);
        }
    }
}

static void try_trial(void *argument)
{
    search *s = argument;
    oo_trial *trial = s->trial;
    const oo_model *model = s->program->model;
    oo_trial_give(trial, model, s->bench->check->given);
    oo_trial_fix_sizes(trial, model, s->next);
    if (s->past != NO_CACHE)
        oo_size_decoder(trial, &s->decoder, s->past);
    trial->may_crash = trial->at_edge || s->decoder.fused;
    if (s->forward)
        oo_trial_observe(trial, s->forward->model, oo_trial_run(trial->arena, trial, s->forward));
    if (!s->bench->check->given.count)
        require_promises_kept(s);
    oo_arena *arena = oo_arena_open(s->bench->ctx);
    oo_data results = oo_trial_run(arena, trial, s->program);
    s->finite = true;
    for (int i = 0; s->finite && i < results.count; i++)
        s->finite = !has_nan(results.items[i].datum);
    oo_arena_close(arena);
}

static oo_trial *start_trial(search *s, oo_size_plan plan, oo_value_style style)
{
    return s->trial = oo_trial_new(s->bench->arena, s->bench->trials.count, plan, style);
}

static bool runs(search *s)
{
    const char *refusal = oo_refusal(s->bench->ctx, try_trial, s);
    if (!s->first_refusal)
        s->first_refusal = refusal;
    return !refusal;
}

static void keep(search *s, oo_trial *trial)
{
    trial->chosen = true;
    OO_PUSH(s->bench->arena, &s->bench->trials, trial);
}

/* Ordinary sets. */

/* The first style that gives no NaN, which would hide a difference; else the first that runs. */
static oo_trial *try_plan(search *s, oo_size_plan plan)
{
    oo_trial *runnable = NULL;
    for (int style = 0; style < OO_ORDINARY_STYLES; style++) {
        start_trial(s, plan, style);
        if (!runs(s))
            continue;
        if (s->finite)
            return s->trial;
        runnable = runnable ? runnable : s->trial;
    }
    return runnable;
}

static void add_ordinary(search *s)
{
    int wanted = s->bench->check->given.count ? 1 : ORDINARY_TRIALS;
    for (int i = 0; i < OO_COUNT(plans) && s->bench->trials.count < wanted; i++) {
        oo_trial *trial = try_plan(s, plans[i]);
        if (trial)
            keep(s, trial);
    }
}

/* Only the kernel that reads the cache knows it, and it refuses a wrong one at once. */
static void find_head_size(search *s)
{
    for (int size = HEAD_SIZE_STEP; size <= LARGEST_HEAD_SIZE; size += HEAD_SIZE_STEP) {
        s->decoder.head_size = size;
        start_trial(s, (oo_size_plan){1, 1, 0}, OO_VALUES_SAFE);
        if (runs(s)) {
            s->first_refusal = NULL;
            return;
        }
    }
    s->decoder.head_size = 0;
}

/* Sets at the edges. */

static bool try_edge(search *s, const char *edge)
{
    s->trial->at_edge = edge;
    bool usable = runs(s) && (s->finite || s->trial->style != OO_VALUES_ZERO);
    if (usable)
        keep(s, s->trial);
    return usable;
}

static void add_empty_cache(search *s)
{
    int past = s->past;
    s->past = 0;
    oo_value_style style = s->bench->trials.items[0]->style;
    static const oo_size_plan prompts[] = {{2, 3, 1}, {2, 3, 0}, {1, 3, 0}, {1, 1, 0}};
    for (int i = 0; i < OO_COUNT(prompts); i++) {
        start_trial(s, prompts[i], style);
        if (try_edge(s, "an empty cache"))
            break;
    }
    s->past = past;
}

typedef struct {
    const oo_value *input;
    int axis;
    int64_t size; /* in the first set */
} input_axis;

/* The axes with one name, or those without a name at one position. */
typedef struct {
    const char *name;
    OO_VEC(input_axis) axes;
    bool counts_labels;
} size_group;
typedef OO_VEC(size_group *) size_groups;

static size_groups group_sizes(const search *s)
{
    oo_arena *arena = s->bench->arena;
    const oo_graph *graph = s->program->model->graph;
    size_groups groups = {0};
    oo_map index = {.arena = arena};
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        const oo_tensor *tensor = oo_trial_tensor(s->bench->trials.items[0], input);
        if (!tensor || input->input->role == OO_ROLE_SEED)
            continue;
        for (int axis = 0; axis < tensor->rank; axis++) {
            const char *name = oo_size_name(input, axis);
            if (oo_static_dim(input, axis) >= 0 || oo_is_formula(s->bench->ctx, name))
                continue;
            void **slot = oo_map_name_slot(&index, name ? name : oo_format(arena, "\n%d", axis));
            if (!*slot) {
                *slot = oo_memdup(arena, &(size_group){.name = name}, sizeof(size_group));
                OO_PUSH(arena, &groups, *slot);
            }
            size_group *group = *slot;
            group->counts_labels |= oo_holds_labels(input);
            OO_PUSH(arena, &group->axes, (input_axis){input, axis, tensor->dims[axis]});
        }
    }
    return groups;
}

/* Like the first set, but that the group has another size: all of it, or with `odd` one axis. */
static void try_resized(search *s, size_groups groups, const size_group *group,
                        const input_axis *odd, int64_t size)
{
    const oo_trial *first = s->bench->trials.items[0];
    oo_trial *trial = start_trial(s, first->plan, first->style);
    for (int g = 0; g < groups.count; g++) {
        for (int i = 0; i < groups.items[g]->axes.count; i++) {
            const input_axis *at = &groups.items[g]->axes.items[i];
            bool changes = odd ? at == odd : groups.items[g] == group;
            /* The mask of a decoder follows its other inputs. */
            if (changes || s->past == NO_CACHE || at->input != s->decoder.mask || at->axis == 0)
                oo_trial_size_axis(trial, at->input, at->axis, changes ? size : at->size);
        }
    }
    oo_arena *arena = s->bench->arena;
    const input_axis *named = odd ? odd : &group->axes.items[0];
    const char *place =
        oo_format(arena, "axis %d of %s", named->axis, oo_quoted(arena, named->input->name));
    try_edge(s, odd ? oo_format(arena, "%s of size %" PRId64 ", unlike the others named %s", place,
                                size, oo_quoted(arena, group->name))
                    : oo_format(arena, "%s empty", place));
}

static void add_other_sizes(search *s)
{
    size_groups groups = group_sizes(s);
    for (int g = 0; g < groups.count && g < MOST_SIZES_VARIED; g++) {
        const size_group *group = groups.items[g];
        try_resized(s, groups, group, NULL, 0);
        /* onnxruntime accepts too few labels, though the standard does not. */
        if (!group->name || group->axes.count < 2 || group->counts_labels)
            continue;
        for (int i = 0; i < group->axes.count && i < MOST_AXES_OF_A_SIZE; i++) {
            const input_axis *odd = &group->axes.items[i];
            if (odd->size != 1)
                try_resized(s, groups, group, odd, 1);
            try_resized(s, groups, group, odd, odd->size + 2);
        }
    }
}

static void add_edges(search *s)
{
    if (s->past != NO_CACHE)
        add_empty_cache(s);
    if (s->decoder.fused)
        return; /* its kernel trusts the sizes, and would read outside the tensors */
    add_other_sizes(s);
    if (oo_lineage_of_outputs(s->bench->arena, s->program->model).selects &&
        !assumes(s, OO_ASSUME_NONZERO, NULL)) {
        start_trial(s, s->bench->trials.items[0]->plan, OO_VALUES_ZERO);
        try_edge(s, "all elements zero, so that nothing is selected");
    }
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
    s.decoder = oo_find_decoder(bench->arena, program->model);
    s.past = s.decoder.caches.count ? CACHED_TOKENS : NO_CACHE;
    bench->trials.count = 0;
    if (s.decoder.fused && oo_hides_head_size(&s.decoder))
        find_head_size(&s);
    add_ordinary(&s);
    if (!bench->trials.count && s.past != NO_CACHE) { /* some run only a prompt */
        s.past = 0;
        add_ordinary(&s);
    }
    if (!bench->trials.count && s.past != NO_CACHE) { /* it only looked like a decoder */
        s.past = NO_CACHE;
        add_ordinary(&s);
    }
    if (!bench->trials.count)
        oo_fail_unrunnable(bench, stage, s.first_refusal);
    if (!bench->check->given.count)
        add_edges(&s);
    if (forward)
        oo_program_close(forward);
}
