#include "runtime/fit/fit_plan.h"

#include "base/strings.h"
#include "ir/graph/value_queries.h"

#include <inttypes.h>
#include <math.h>

enum {
    DEFAULT_BATCH = 8
};

/* JSON and doubles hold each whole number up to here. */
static const int64_t largest_count = (INT64_C(1) << 53) - 1;

static const char *const schedule_names[] = {
    [OO_SCHEDULE_CONSTANT] = "constant",
    [OO_SCHEDULE_LINEAR] = "linear",
    [OO_SCHEDULE_COSINE] = "cosine",
};

const char *oo_schedule_name(oo_schedule schedule)
{
    return schedule_names[schedule];
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static oo_schedule find_schedule(oo_ctx *ctx, const char *name)
{
    for (int i = 0; i < OO_COUNT(schedule_names); i++)
        if (!name || oo_same_text(name, schedule_names[i]))
            return (oo_schedule)i;
    oo_fail(ctx, OO_ERROR_USAGE, "the schedule must be constant, linear or cosine, not %s",
            oo_quoted(ctx->arena, name));
}

static void require_count(oo_ctx *ctx, int64_t count, const char *what)
{
    if (count < 0 || count > largest_count)
        oo_fail(ctx, OO_ERROR_USAGE, "%s cannot be %" PRId64, what, count);
}

static void require_share(oo_ctx *ctx, double share, const char *what)
{
    if (!(share >= 0 && share <= (double)largest_count) || (share > 1 && share != floor(share)))
        oo_fail(ctx, OO_ERROR_USAGE, "%s must be a fraction below 1 or a whole number, not %g",
                what, share);
}

static void check_settings(oo_ctx *ctx, const oo_fit_settings *settings)
{
    require_count(ctx, settings->batch, "the batch size");
    require_count(ctx, settings->epochs, "the number of epochs");
    require_count(ctx, settings->steps, "the number of steps");
    require_count(ctx, settings->validate_every, "the steps between validations");
    require_count(ctx, settings->checkpoint_every, "the steps between checkpoints");
    require_share(ctx, settings->held_out, "the share for validation");
    require_share(ctx, settings->warmup, "the warm-up");
    if (settings->held_out > 0 && settings->validation_data)
        oo_fail(ctx, OO_ERROR_USAGE, "validate on held-out samples or on a file, not on both");
    if (settings->validate_every && settings->held_out == 0 && !settings->validation_data)
        oo_fail(ctx, OO_ERROR_USAGE,
                "there is nothing to validate on: hold out samples, or give a file");
    if (!settings->output && (settings->adapter || settings->export_pipeline))
        oo_fail(ctx, OO_ERROR_USAGE, "an adapter or a pipeline for the export needs an output");
}

static int64_t choose_batch(oo_arena *arena, const oo_data_file *data, int64_t asked)
{
    if (!data->fixes_batch)
        return asked ? asked : DEFAULT_BATCH;
    int64_t fixed = oo_static_dim(data->fixes_batch, 0);
    if (!asked || asked == fixed)
        return fixed;
    oo_raise(
        oo_arena_ctx(arena),
        (oo_diagnostic){
            .status = OO_ERROR_PASS,
            .message = oo_format(arena, "the model takes batches of %" PRId64 ", not of %" PRId64,
                                 fixed, asked),
            .why = oo_format(arena, "its input %s is %s", oo_quoted(arena, data->fixes_batch->name),
                             oo_type_text(arena, data->fixes_batch->type)),
            .hint = oo_format(arena,
                              "use --batch %" PRId64
                              ", and optimizer(accumulate=N) to update on more samples",
                              fixed)});
}

static int64_t count_held_out(oo_ctx *ctx, const oo_fit_plan *plan, double share)
{
    int64_t total = plan->data.samples, held = (int64_t)share;
    if (share > 0 && share < 1) {
        int64_t unit = plan->data.fixes_batch ? plan->batch : 1;
        held = unit * llround(fmax(1, share * (double)total / (double)unit));
    }
    if (held < total)
        return held;
    oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_PASS,
                                  .file = plan->data.path,
                                  .message = oo_format(ctx->arena,
                                                       "holding out %" PRId64 " of %" PRId64
                                                       " samples leaves none to train on",
                                                       held, total)});
}

/* Of `count` samples, those that a model of a fixed batch size can take. */
static int64_t usable(const oo_fit_plan *plan, const oo_data_file *file, int64_t count,
                      const char *purpose)
{
    oo_ctx *ctx = oo_trainer_ctx(file->trainer);
    int64_t spare = file->fixes_batch ? count % plan->batch : 0;
    if (spare && spare == count)
        oo_raise(ctx,
                 (oo_diagnostic){.status = OO_ERROR_PASS,
                                 .file = file->path,
                                 .message = oo_format(ctx->arena,
                                                      "%" PRId64 " samples are too few for a "
                                                      "%s, as the model takes batches of %" PRId64,
                                                      count, purpose, plan->batch)});
    if (spare)
        oo_warn(ctx,
                "the model takes only batches of %" PRId64 ", so each %s leaves out %" PRId64
                " of %" PRId64 " samples",
                plan->batch, purpose, spare, count);
    return count - spare;
}

static bool updates_statistics(const oo_graph *step)
{
    for (int i = 0; i < step->outputs.count; i++)
        if (step->outputs.items[i]->info.role == OO_ROLE_BUFFER_MUTATION)
            return true;
    return false;
}

/* One sample has no variance, so where statistics are kept it joins the batch before it. */
static int64_t count_epoch_steps(const oo_fit_plan *plan, const oo_graph *step)
{
    int64_t full = plan->epoch_samples / plan->batch, rest = plan->epoch_samples % plan->batch;
    return full + (rest > 0 && !(rest == 1 && full > 0 && updates_statistics(step)));
}

static int64_t count_steps(oo_ctx *ctx, const oo_fit_settings *settings, int64_t epoch_steps)
{
    if (!settings->epochs)
        return settings->steps ? settings->steps : epoch_steps;
    if (settings->epochs <= largest_count / epoch_steps)
        return smaller(settings->epochs * epoch_steps,
                       settings->steps ? settings->steps : largest_count);
    if (!settings->steps)
        oo_fail(ctx, OO_ERROR_LIMIT, "the run passes the limit of 2^53 steps");
    return settings->steps;
}

static void plan_updates(oo_arena *arena, oo_fit_plan *plan, const oo_fit_settings *settings)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    const oo_value *rate = oo_trainer_rate_input(settings->trainer);
    if (!rate && (settings->warmup > 0 || plan->schedule != OO_SCHEDULE_CONSTANT))
        oo_fail(ctx, OO_ERROR_PASS,
                "the rate cannot be scheduled, as the step has no input \"lr\"");
    plan->peak_rate = rate ? oo_tensor_double(oo_tensor_load(arena, rate->initializer), 0) : NAN;
    plan->accumulation = oo_trainer_accumulation(settings->trainer);
    plan->updates = plan->steps / plan->accumulation;
    double warmup = settings->warmup;
    plan->warmup_updates = (int64_t)(warmup < 1 ? ceil(warmup * (double)plan->updates) : warmup);
    if (!plan->updates)
        oo_fail(ctx, OO_ERROR_PASS,
                "nothing would be learnt: an update takes %" PRId64
                " steps, and the run has %" PRId64,
                plan->accumulation, plan->steps);
    if (plan->updates == 1 && plan->warmup_updates)
        oo_fail(ctx, OO_ERROR_PASS,
                "nothing would be learnt: the run has one update, and a warm-up starts at rate 0");
    if (plan->steps % plan->accumulation)
        oo_warn(ctx,
                "an update takes %" PRId64 " steps, so the last %" PRId64 " of %" PRId64
                " will not reach the weights",
                plan->accumulation, plan->steps % plan->accumulation, plan->steps);
}

oo_fit_plan oo_plan_fit(oo_arena *arena, const oo_fit_settings *settings)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    check_settings(ctx, settings);
    oo_fit_plan plan = {.schedule = find_schedule(ctx, settings->schedule)};
    plan.data = plan.validation = oo_open_data_file(arena, settings, settings->data);
    plan.batch = choose_batch(arena, &plan.data, settings->batch);
    plan.split = (oo_split){plan.data.samples, count_held_out(ctx, &plan, settings->held_out),
                            settings->seed};
    plan.training_samples = plan.split.total - plan.split.held;
    plan.epoch_samples = usable(&plan, &plan.data, plan.training_samples, "training epoch");
    plan.shuffles = settings->shuffles && plan.training_samples > plan.batch;

    int64_t validating = plan.split.held;
    if (settings->validation_data) {
        plan.validation = oo_open_data_file(arena, settings, settings->validation_data);
        validating = plan.validation.samples;
    }
    plan.validation_samples = usable(&plan, &plan.validation, validating, "validation");

    plan.epoch_steps = count_epoch_steps(&plan, oo_trainer_origin(settings->trainer)->step->graph);
    plan.steps = count_steps(ctx, settings, plan.epoch_steps);
    plan_updates(arena, &plan, settings);
    return plan;
}

static double share_of_peak(const oo_fit_plan *plan, int64_t update)
{
    if (update < plan->warmup_updates)
        return (double)update / (double)plan->warmup_updates;
    double decaying = fmax(1, (double)(plan->updates - plan->warmup_updates));
    switch (plan->schedule) {
    case OO_SCHEDULE_LINEAR:
        return (double)(plan->updates - update) / decaying;
    case OO_SCHEDULE_COSINE:
        return (1 + cos(M_PI * ((double)(update - plan->warmup_updates) / decaying))) / 2;
    default:
        return 1;
    }
}

double oo_rate_at(const oo_fit_plan *plan, int64_t steps)
{
    return plan->peak_rate * share_of_peak(plan, steps / plan->accumulation);
}

oo_batch oo_training_batch(oo_arena *arena, const oo_fit_plan *plan, int64_t step)
{
    int64_t epoch = step / plan->epoch_steps, first = step % plan->epoch_steps * plan->batch;
    bool is_last = (step + 1) % plan->epoch_steps == 0;
    int64_t count = is_last ? plan->epoch_samples - first : plan->batch;
    int64_t *samples = OO_NEW_ARRAY(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = first + i;
        if (plan->shuffles)
            index = oo_shuffled(index, plan->training_samples, plan->split.seed, epoch);
        samples[i] = oo_kept_sample(&plan->split, index);
    }
    return (oo_batch){oo_read_batch(arena, &plan->data, samples, count), count};
}

oo_batch oo_validation_batch(oo_arena *arena, const oo_fit_plan *plan, int64_t first)
{
    int64_t count = smaller(plan->batch, plan->validation_samples - first);
    int64_t *samples = OO_NEW_ARRAY(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        samples[i] = plan->split.held ? oo_held_sample(&plan->split, first + i) : first + i;
    return (oo_batch){oo_read_batch(arena, &plan->validation, samples, count), count};
}
