#include "runtime/fit/fit_loop.h"

#include "base/clock.h"
#include "base/strings.h"
#include "io/files/file_source.h"
#include "io/files/path.h"
#include "runtime/fit/fit_checkpoint.h"
#include "runtime/fit/fit_log.h"
#include "runtime/fit/fit_outputs.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

/* By the clock, checkpoints are this many seconds apart, or more if they would take a larger share
 * of the time than this. */
static const double CHECKPOINT_SECONDS = 10, CHECKPOINT_SHARE = 0.02;

typedef struct {
    const oo_fit_settings *settings;
    oo_ctx *ctx;
    oo_arena *batch_arena;
    oo_fit_plan plan;
    oo_fit_log *log;
    oo_fit_checkpoint *checkpoint; /* or NULL */
    oo_fit_progress progress;
    double started; /* on the clock, as if the run had never been broken */
    double next_checkpoint;
    bool is_stopping;
    bool has_old_checkpoint; /* there may be one of a run that this one replaces */
    /* What the context had before the run, which it gets back. */
    void (*on_progress)(void *user, const char *stage, double fraction);
    const struct oo_input_file *inputs;
    const struct oo_source_file *sources;
} run;

static void update_status(run *r)
{
    onnxopt_fit_status *status = &r->progress.status;
    status->epoch = (status->step + r->plan.epoch_steps - 1) / r->plan.epoch_steps;
    status->epoch_loss =
        r->progress.loss_weight > 0 ? r->progress.loss_sum / r->progress.loss_weight : NAN;
    status->seconds = oo_seconds() - r->started;
}

static void announce(run *r, onnxopt_fit_event event)
{
    update_status(r);
    r->progress.status.event = event;
    if (r->settings->handler && !r->settings->handler(r->settings->user, &r->progress.status))
        r->is_stopping = true;
}

/* The progress handler could abort the very checkpoint that a stop asks for. */
static void mute_progress(const run *r)
{
    r->ctx->on_progress = NULL;
}

static void restore_context(void *argument)
{
    const run *r = argument;
    r->ctx->on_progress = r->on_progress;
    r->ctx->inputs = r->inputs;
    oo_close_sources(r->ctx, r->sources);
}

/* Checkpoints. */

static bool has_learnt(const oo_fit_progress *progress)
{
    return progress->status.step > progress->status.skipped_steps + progress->unlabelled_steps;
}

static void require_finite_weights(const run *r)
{
    const char *name = oo_trainer_find_not_finite(r->settings->trainer);
    if (name)
        oo_raise(r->ctx,
                 (oo_diagnostic){
                     .status = OO_ERROR_PASS,
                     .message = oo_format(r->ctx->arena, "%s is not finite after step %" PRId64,
                                          oo_quoted(r->ctx->arena, name), r->progress.status.step),
                     .hint = "lower the optimizer's lr=, or check the data"});
}

/* One of a run that has learnt nothing would only stand in the way of the next attempt. */
static void save_checkpoint(run *r)
{
    if (!r->checkpoint || !has_learnt(&r->progress))
        return;
    double start = oo_seconds();
    require_finite_weights(r);
    oo_sync_fit_log(r->log);
    update_status(r);
    oo_save_fit(r->checkpoint, &r->progress);
    r->progress.status.checkpoint_step = r->progress.status.step;
    double end = oo_seconds();
    r->next_checkpoint = end + fmax(CHECKPOINT_SECONDS, (end - start) / CHECKPOINT_SHARE);
}

/* Not before a step has worked, so that a mistaken command costs no state and no log. */
static void discard_old_run(run *r)
{
    oo_cut_fit_log(r->log, 0);
    if (r->has_old_checkpoint && unlink(r->settings->checkpoint) != 0 && errno != ENOENT)
        oo_fail_errno(r->ctx, r->settings->checkpoint, "replace");
    r->has_old_checkpoint = false;
}

static bool is_checkpoint_due(const run *r)
{
    int64_t every = r->settings->checkpoint_every, step = r->progress.status.step;
    return step < r->plan.steps && (every ? step % every == 0 : oo_seconds() >= r->next_checkpoint);
}

/* Steps. */

/* Over how many things a batch's loss is the mean. */
static double weight_of(oo_step_result result, oo_batch batch)
{
    return (double)(result.labels >= 0 ? result.labels : batch.samples);
}

static void validate(run *r)
{
    onnxopt_fit_status *status = &r->progress.status;
    double sum = 0, weight = 0;
    for (status->validated_samples = 0; status->validated_samples < r->plan.validation_samples;) {
        if (status->validated_samples)
            announce(r, ONNXOPT_FIT_VALIDATING);
        if (r->is_stopping)
            return;
        oo_arena_reset(r->batch_arena);
        oo_batch batch = oo_validation_batch(r->batch_arena, &r->plan, status->validated_samples);
        oo_step_result result = oo_trainer_evaluate(r->settings->trainer, batch.arrays);
        sum += result.labels ? result.loss * weight_of(result, batch) : 0;
        weight += weight_of(result, batch);
        status->validated_samples += batch.samples;
    }
    status->validation_loss = weight > 0 ? sum / weight : NAN;
    if (!status->step)
        status->first_validation_loss = status->validation_loss;
    r->progress.awaits_validation = false;
    announce(r, ONNXOPT_FIT_VALIDATION);
}

static bool is_validation_due(const run *r)
{
    int64_t every = r->settings->validate_every, step = r->progress.status.step;
    return r->plan.validation_samples && (step % r->plan.epoch_steps == 0 ||
                                          step == r->plan.steps || (every && step % every == 0));
}

static void finish_row(run *r)
{
    bool validates = r->progress.awaits_validation && r->plan.validation_samples;
    if (validates)
        validate(r);
    update_status(r);
    oo_log_step(r->log, &r->progress.status, validates && !r->progress.awaits_validation);
}

/* Returns it as the step will see it. A skipped step brings an update no nearer. */
static double add_rate(const run *r, oo_batch *batch)
{
    const onnxopt_fit_status *status = &r->progress.status;
    const oo_value *input = oo_trainer_rate_input(r->settings->trainer);
    if (!input)
        return NAN;
    const oo_tensor *rate = oo_tensor_filled(
        r->batch_arena, input->initializer->dtype, oo_tensor_dims(input->initializer),
        oo_rate_at(&r->plan, status->step - status->skipped_steps));
    OO_PUSH(r->batch_arena, &batch->arrays, (oo_named_tensor){input->name, rate});
    return oo_tensor_double(rate, 0);
}

static void take_step(run *r)
{
    oo_trainer *trainer = r->settings->trainer;
    oo_fit_progress *progress = &r->progress;
    onnxopt_fit_status *status = &progress->status;
    oo_arena_reset(r->batch_arena);
    oo_batch batch = oo_training_batch(r->batch_arena, &r->plan, status->step);
    if (r->checkpoint)
        oo_note_batch(r->checkpoint, progress, batch.arrays);
    double rate = add_rate(r, &batch);
    int64_t skipped_before = oo_trainer_skipped_steps(trainer);
    oo_step_result result = oo_trainer_step(trainer, batch.arrays);
    discard_old_run(r);

    if (status->step % r->plan.epoch_steps == 0)
        progress->loss_sum = progress->loss_weight = 0;
    if (isfinite(result.loss)) {
        progress->loss_sum += result.loss * weight_of(result, batch);
        progress->loss_weight += weight_of(result, batch);
    }
    status->step++;
    status->samples += batch.samples;
    bool was_skipped = result.skipped_steps != skipped_before;
    status->skipped_steps += was_skipped;
    progress->unlabelled_steps += result.labels == 0 && !was_skipped;
    status->loss = result.loss;
    status->rate = rate;
    progress->awaits_validation = is_validation_due(r);
    announce(r, ONNXOPT_FIT_STEP);
}

static void judge_skipped_steps(const run *r)
{
    const onnxopt_fit_status *status = &r->progress.status;
    const char *skipped = oo_format(
        r->batch_arena, "%" PRId64 " of %" PRId64 " steps had a gradient that is not finite",
        status->skipped_steps, status->step);
    if (has_learnt(&r->progress) && status->step - status->skipped_steps >= r->plan.accumulation) {
        if (status->skipped_steps)
            oo_warn(r->ctx, "%s, and changed nothing", skipped);
        return;
    }
    oo_raise(r->ctx,
             (oo_diagnostic){.status = OO_ERROR_PASS,
                             .message = "nothing was learnt",
                             .why = oo_format(r->batch_arena,
                                              "%s, and %" PRId64 " had no label that counts",
                                              skipped, r->progress.unlabelled_steps),
                             .hint = "check the data for NaN, infinities and ignored labels"});
}

static void train(run *r)
{
    const onnxopt_fit_status *status = &r->progress.status;
    announce(r, ONNXOPT_FIT_START);
    if (r->progress.awaits_validation)
        finish_row(r);
    while (!r->is_stopping && status->step < r->plan.steps) {
        take_step(r);
        finish_row(r);
        if (!r->is_stopping && is_checkpoint_due(r))
            save_checkpoint(r);
    }
    if (r->is_stopping) {
        save_checkpoint(r);
        return;
    }
    judge_skipped_steps(r);
    if (!r->checkpoint)
        require_finite_weights(r);
    r->progress.has_finished = !r->settings->output;
    save_checkpoint(r);
}

/* The start and the end. */

static onnxopt_fit_status first_status(const oo_fit_plan *plan)
{
    return (onnxopt_fit_status){.total_steps = plan->steps,
                                .total_epochs = (plan->steps - 1) / plan->epoch_steps + 1,
                                .batch = plan->batch,
                                .training_samples = plan->training_samples,
                                .validation_samples = plan->validation_samples,
                                .loss = NAN,
                                .rate = NAN,
                                .validation_loss = NAN,
                                .first_validation_loss = NAN};
}

/* No file changes until everything has been checked. */
static void prepare(oo_arena *arena, run *r)
{
    const oo_fit_settings *settings = r->settings;
    r->plan = oo_plan_fit(arena, settings);
    r->progress.status = first_status(&r->plan);
    r->progress.awaits_validation = is_validation_due(r);
    r->inputs = r->ctx->inputs; /* what the trainer writes later depends on the data too */
    oo_try_fit_outputs(settings);
    bool continues = false;
    if (settings->checkpoint) {
        r->checkpoint = oo_fit_checkpoint_new(arena, settings, &r->plan);
        continues = oo_continue_fit(r->checkpoint, &r->progress);
    }
    oo_check_data_ranges(&r->plan.data);
    if (settings->validation_data)
        oo_check_data_ranges(&r->plan.validation);

    r->log = oo_open_fit_log(arena, settings->log);
    r->has_old_checkpoint = settings->checkpoint && !continues;
    int64_t step = r->progress.status.step;
    if (continues || oo_fit_log_is_empty(r->log))
        oo_cut_fit_log(r->log, continues && !r->progress.awaits_validation ? step + 1 : step);
    r->started = oo_seconds() - r->progress.status.seconds;
    r->next_checkpoint = oo_seconds() + CHECKPOINT_SECONDS;
}

static void save_as_finished(void *argument)
{
    run *r = argument;
    r->progress.has_finished = true;
    save_checkpoint(r);
}

/* The checkpoint stays unfinished until the result is in place, so the same command can try the
 * export again. From then on nothing may fail the run. */
static void deliver(run *r)
{
    r->ctx->on_progress = r->on_progress;
    oo_write_fit_outputs(r->settings);
    mute_progress(r);
    if (oo_protect(r->ctx, save_as_finished, r) != OO_OK)
        oo_warn(r->ctx, "the checkpoint does not say that the run has finished: %s",
                r->ctx->error.message);
}

onnxopt_fit_status oo_run_fit(const oo_fit_settings *settings)
{
    oo_ctx *ctx = oo_trainer_ctx(settings->trainer);
    oo_arena *arena = oo_arena_open(ctx);
    run r = {.settings = settings,
             .ctx = ctx,
             .batch_arena = oo_arena_open(ctx),
             .on_progress = ctx->on_progress,
             .inputs = ctx->inputs,
             .sources = ctx->source_files};
    oo_cleanup cleanup;
    oo_defer(ctx, &cleanup, restore_context, &r);
    prepare(arena, &r);
    mute_progress(&r);
    train(&r);
    if (!r.is_stopping && settings->output)
        deliver(&r);

    oo_cleanup_run(ctx, &cleanup);
    oo_close_fit_log(r.log);
    oo_arena_close(r.batch_arena);
    oo_arena_close(arena);
    r.progress.status.event = r.is_stopping ? ONNXOPT_FIT_STOPPED : ONNXOPT_FIT_FINISHED;
    return r.progress.status;
}
