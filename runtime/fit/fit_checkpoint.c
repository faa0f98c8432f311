#include "runtime/fit/fit_checkpoint.h"

#include "base/json.h"
#include "base/number.h"
#include "base/strings.h"
#include "io/files/file_source.h"
#include "runtime/fit/fingerprint.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define NOTE_KEY "onnxopt.fit"
#define STAMP_KEY "data_stamp"

/* Something that decides the result. */
typedef struct {
    const char *name, *value;
    bool is_hash;
} condition;

/* Those of them that explain another. */
enum {
    PIPELINE,
    MODEL,
    SEED,
    TRAINER_SEED
};

struct oo_fit_checkpoint {
    oo_ctx *ctx;
    const oo_fit_settings *settings;
    const oo_fit_plan *plan;
    OO_VEC(condition) conditions;
};

#define FIELD(name, member, is_count)                                                              \
    {                                                                                              \
        name, offsetof(oo_fit_progress, member), is_count                                          \
    }

static const struct {
    const char *name;
    size_t offset;
    bool is_count; /* an int64_t; else a double, kept as text because JSON lacks NaN */
} fields[] = {
    FIELD("step", status.step, true),
    FIELD("samples", status.samples, true),
    FIELD("skipped_steps", status.skipped_steps, true),
    FIELD("unlabelled_steps", unlabelled_steps, true),
    FIELD("awaits_validation", awaits_validation, true),
    FIELD("finished", has_finished, true),
    FIELD("batches_hash", batches_hash, true),
    FIELD("loss", status.loss, false),
    FIELD("rate", status.rate, false),
    FIELD("validation_loss", status.validation_loss, false),
    FIELD("first_validation_loss", status.first_validation_loss, false),
    FIELD("seconds", status.seconds, false),
    FIELD("loss_sum", loss_sum, false),
    FIELD("loss_weight", loss_weight, false),
};

static const char *count_text(oo_arena *arena, uint64_t count)
{
    return oo_format(arena, "%" PRIu64, count);
}

/* A constant rate does not depend on the run's length, which may therefore change. */
static const char *schedule_text(oo_arena *arena, const oo_fit_plan *plan)
{
    const char *name = oo_schedule_name(plan->schedule);
    return plan->schedule == OO_SCHEDULE_CONSTANT
               ? name
               : oo_format(arena, "%s over %" PRId64 " updates", name, plan->updates);
}

oo_fit_checkpoint *oo_fit_checkpoint_new(oo_arena *arena, const oo_fit_settings *settings,
                                         const oo_fit_plan *plan)
{
    const oo_origin *origin = oo_trainer_origin(settings->trainer);
    const condition conditions[] = {
        [PIPELINE] = {"pipeline", oo_json_spelling(arena, origin->pipeline), false},
        [MODEL] = {"model", count_text(arena, oo_fingerprint_model(0, origin->step)), true},
        [SEED] = {"seed", count_text(arena, settings->seed), false},
        [TRAINER_SEED] = {"trainer's seed", count_text(arena, oo_trainer_seed(settings->trainer)),
                          false},
        {"data", count_text(arena, oo_fingerprint_data(&plan->data)), true},
        {"batch size", count_text(arena, plan->batch), false},
        {"shuffle", settings->shuffles ? "on" : "off", false},
        {"number of samples held out for validation", count_text(arena, plan->split.held), false},
        {"schedule", schedule_text(arena, plan), false},
        {"warm-up", count_text(arena, plan->warmup_updates), false},
    };
    oo_fit_checkpoint *checkpoint = OO_NEW(arena, oo_fit_checkpoint);
    *checkpoint = (oo_fit_checkpoint){oo_arena_ctx(arena), settings, plan, {0}};
    for (int i = 0; i < OO_COUNT(conditions); i++)
        OO_PUSH(arena, &checkpoint->conditions, conditions[i]);
    return checkpoint;
}

/* The first epoch reads every sample, unless each epoch leaves some out. */
static bool may_read_new_samples(const oo_fit_plan *plan, int64_t step)
{
    return step < plan->epoch_steps ||
           (plan->shuffles && plan->epoch_samples < plan->training_samples);
}

void oo_note_batch(const oo_fit_checkpoint *checkpoint, oo_fit_progress *progress,
                   oo_named_tensors batch)
{
    if (!may_read_new_samples(checkpoint->plan, progress->status.step))
        return;
    uint64_t hash = (uint64_t)progress->batches_hash;
    for (int i = 0; i < batch.count; i++)
        hash = oo_fingerprint_tensor(checkpoint->ctx, hash, batch.items[i].tensor);
    progress->batches_hash = (int64_t)(hash >> 11); /* as much as a number of JSON holds */
}

void oo_save_fit(const oo_fit_checkpoint *checkpoint, const oo_fit_progress *progress)
{
    oo_json json;
    oo_json_value *root = oo_json_open(&json, checkpoint->ctx);
    for (int i = 0; i < OO_COUNT(fields); i++) {
        const void *field = (const char *)progress + fields[i].offset;
        oo_buffer text = {.arena = json.arena};
        if (fields[i].is_count) {
            oo_json_add_int(&json, root, fields[i].name, *(const int64_t *)field);
        } else {
            oo_append_double(&text, *(const double *)field);
            oo_json_add_string(&json, root, fields[i].name, oo_buffer_text(&text));
        }
    }
    oo_json_add_string(&json, root, STAMP_KEY,
                       count_text(json.arena, checkpoint->plan->data.stamp));
    oo_json_value *conditions = oo_json_add_object(&json, root, "conditions");
    for (int i = 0; i < checkpoint->conditions.count; i++) {
        condition item = checkpoint->conditions.items[i];
        oo_json_add_string(&json, conditions, item.name, item.value);
    }
    oo_trainer_save(checkpoint->settings->trainer, checkpoint->settings->checkpoint,
                    (oo_property){NOTE_KEY, oo_json_text(json.arena, root)});
    oo_json_close(&json);
}

/* Continuing. */

static _Noreturn void refuse(const oo_fit_checkpoint *checkpoint, const char *message,
                             const char *why)
{
    oo_raise(checkpoint->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .file = checkpoint->settings->checkpoint,
                 .message = message,
                 .why = why,
                 .hint = "discard it with --restart, or keep it and name another --checkpoint"});
}

static bool read_progress(const oo_json_value *note, oo_fit_progress *progress)
{
    for (int i = 0; i < OO_COUNT(fields); i++) {
        void *field = (char *)progress + fields[i].offset;
        const oo_json_value *item = oo_json_get(note, fields[i].name);
        const char *text = oo_json_string(item);
        if (fields[i].is_count ? !oo_json_is_int(item, field) || *(int64_t *)field < 0
                               : !text || !oo_parse_double(text, NULL, field))
            return false;
    }
    const onnxopt_fit_status *status = &progress->status;
    return status->skipped_steps + progress->unlabelled_steps <= status->step &&
           status->seconds >= 0 && isfinite(status->seconds);
}

static bool has_changed(const oo_fit_checkpoint *checkpoint, const oo_json_value *recorded, int i)
{
    condition now = checkpoint->conditions.items[i];
    return !oo_same_text(oo_json_get_string(recorded, now.name), now.value);
}

/* NULL if there are none. The model is the step, so it decides whether another spelling of the
 * pipeline matters; but where both differ, the pipeline is the cause. */
static const char *list_changes(oo_arena *arena, const oo_fit_checkpoint *checkpoint,
                                const oo_json_value *recorded)
{
    oo_buffer text = {.arena = arena};
    for (int i = 0; i < checkpoint->conditions.count; i++) {
        condition now = checkpoint->conditions.items[i];
        const char *before = oo_json_get_string(recorded, now.name);
        if (!has_changed(checkpoint, recorded, i) || (i == MODEL && text.size) ||
            (i == TRAINER_SEED && has_changed(checkpoint, recorded, SEED)) ||
            (i == PIPELINE && !has_changed(checkpoint, recorded, MODEL)))
            continue;
        oo_appendf(&text, "%sthe %s ", text.size ? "; " : "", now.name);
        if (now.is_hash || !before)
            oo_append_text(&text, "has changed");
        else
            oo_appendf(&text, "was %s, and is now %s", before, now.value);
    }
    return text.size ? oo_buffer_text(&text) : NULL;
}

typedef struct {
    const oo_fit_checkpoint *checkpoint;
    const char *text;
} note_request;

static void read_note(void *argument)
{
    note_request *request = argument;
    request->text = oo_safetensors_note(request->checkpoint->ctx,
                                        request->checkpoint->settings->checkpoint, NOTE_KEY);
}

/* NULL unless the file is a checkpoint. */
static const char *find_note(const oo_fit_checkpoint *checkpoint)
{
    oo_ctx *ctx = checkpoint->ctx;
    const oo_input_file *inputs = ctx->inputs;
    const struct oo_source_file *sources = ctx->source_files;
    note_request request = {checkpoint, NULL};
    if (oo_protect(ctx, read_note, &request) != OO_OK && ctx->error.status != OO_ERROR_MODEL)
        oo_raise(ctx, ctx->error);
    oo_close_sources(ctx, sources);
    ctx->inputs = inputs; /* a look at it does not make it one */
    return request.text;
}

/* Unless the file is untouched, this reads again what the run has read. */
static bool has_same_batches(const oo_fit_checkpoint *checkpoint, const oo_json_value *note,
                             const oo_fit_progress *saved)
{
    const oo_fit_plan *plan = checkpoint->plan;
    oo_arena *arena = oo_arena_open(checkpoint->ctx);
    bool is_untouched = plan->data.stamp && oo_same_text(oo_json_get_string(note, STAMP_KEY),
                                                         count_text(arena, plan->data.stamp));
    oo_fit_progress again = {0};
    for (int64_t step = 0;
         !is_untouched && step < saved->status.step && may_read_new_samples(plan, step);
         again.status.step = ++step) {
        oo_progress(checkpoint->ctx, "comparing data", (double)step / (double)saved->status.step);
        oo_arena_reset(arena);
        oo_note_batch(checkpoint, &again, oo_training_batch(arena, plan, step).arrays);
    }
    oo_arena_close(arena);
    return is_untouched || again.batches_hash == saved->batches_hash;
}

static void require_same_run(oo_arena *arena, const oo_fit_checkpoint *checkpoint,
                             const oo_json_value *note, const oo_fit_progress *saved)
{
    const char *changes = list_changes(arena, checkpoint, oo_json_get(note, "conditions"));
    if (!changes && saved->status.step > checkpoint->plan->steps)
        changes =
            oo_format(arena, "this run ends sooner, at step %" PRId64, checkpoint->plan->steps);
    if (!changes && !has_same_batches(checkpoint, note, saved))
        changes = "the data has changed";
    if (changes)
        refuse(checkpoint,
               oo_format(arena, "this checkpoint is of another run, which %s at step %" PRId64,
                         saved->has_finished ? "finished" : "stopped", saved->status.step),
               changes);
}

static bool resume_from_file(const oo_fit_checkpoint *checkpoint, oo_fit_progress *progress)
{
    const oo_fit_settings *settings = checkpoint->settings;
    const char *text = find_note(checkpoint);
    oo_json json;
    const oo_json_value *note =
        text ? oo_json_parse(&json, checkpoint->ctx, text, strlen(text)) : NULL;
    oo_fit_progress saved = *progress;
    if (!note || !read_progress(note, &saved))
        refuse(checkpoint, "this file is not the checkpoint of a run, or it is damaged", NULL);
    bool continues = !saved.has_finished || settings->resume == ONNXOPT_RESUME_ALWAYS;
    if (continues) {
        require_same_run(json.arena, checkpoint, note, &saved);
        oo_trainer_resume(settings->trainer, settings->checkpoint, false);
        *progress = saved;
        progress->has_finished = false;
        progress->status.checkpoint_step = saved.status.step;
    }
    oo_json_close(&json);
    return continues;
}

bool oo_continue_fit(const oo_fit_checkpoint *checkpoint, oo_fit_progress *progress)
{
    const oo_fit_settings *settings = checkpoint->settings;
    struct stat file;
    if (stat(settings->checkpoint, &file) != 0)
        return false;
    if (settings->resume != ONNXOPT_RESUME_NEVER && resume_from_file(checkpoint, progress))
        return true;
    /* If the pipeline has bound weights from it, the next attempt will need it too. */
    oo_protect_inputs(checkpoint->ctx, settings->checkpoint, &file, OO_FILE_OTHER, NULL);
    return false;
}
