/* Training. */
#include "api/pipelines.h"
#include "api/values_files.h"
#include "base/strings.h"
#include "runtime/train/trainer.h"
#include "runtime/train/trainer_parts.h"

#include <string.h>

/* The arguments of any call, and its result. */
typedef struct {
    oo_trainer *trainer;
    const char *text, *second_text;
    const char *const *texts;
    const onnxopt_array *arrays;
    size_t count;
    uint64_t number;
    const void *result;
} call;

static void refuse_nested_call(void *argument)
{
    oo_api_require(((const call *)argument)->trainer->ctx, false,
                   "a trainer cannot be called from a handler while it works");
}

static onnxopt_status on_trainer(onnxopt_trainer *handle, void (*body)(void *), call *c)
{
    oo_trainer *trainer = c->trainer = (oo_trainer *)handle;
    if (!trainer)
        return ONNXOPT_ERROR_USAGE;
    if (trainer->is_busy)
        return oo_api_call(trainer->ctx, refuse_nested_call, c);
    trainer->is_busy = true;
    onnxopt_status status = oo_api_call(trainer->ctx, body, c);
    trainer->is_busy = false;
    return status;
}

/* Making one. */

typedef struct {
    oo_model *model;
    oo_origin *origin;
    oo_trainer *trainer;
} making;

static void note_origin(void *argument)
{
    making *m = argument;
    m->origin = oo_origin_new(m->model);
}

static void make(void *argument)
{
    making *m = argument;
    oo_follow_earlier_values(m->origin, oo_api_earlier_values(m->model));
    m->trainer = oo_trainer_new(m->model->ctx->api->session, m->origin);
}

onnxopt_trainer *onnxopt_trainer_new(onnxopt_model *model, onnxopt_pipeline *pipeline)
{
    making m = {.model = (oo_model *)model};
    if (!model || !pipeline || oo_api_read(m.model, note_origin, &m) != ONNXOPT_OK)
        return NULL;
    m.origin->pipeline = pipeline->text;
    oo_ctx *ctx = m.model->ctx;
    oo_session *session = ctx->api->session;
    oo_pass_watcher *outer = session->watcher;
    const struct oo_target *target = ctx->target;
    ctx->target = m.origin->target;
    session->watcher = &m.origin->watcher;
    onnxopt_status status = onnxopt_pipeline_run(pipeline, model);
    session->watcher = outer;
    ctx->target = target;
    if (status == ONNXOPT_OK)
        oo_api_read(m.model, make, &m);
    return (onnxopt_trainer *)m.trainer;
}

/* Settings. */

static oo_engine_settings *settings_of(const call *c)
{
    oo_api_require(c->trainer->ctx, !c->trainer->engine,
                   "a trainer's settings come before its start");
    return &c->trainer->settings;
}

static const char *required(const call *c, const char *text)
{
    oo_api_require(c->trainer->ctx, text, "a trainer was given NULL in place of a text");
    return text;
}

static const char *kept(const call *c, const char *text)
{
    return oo_strdup(c->trainer->ctx->arena, required(c, text));
}

static void set_threads(void *argument)
{
    const call *c = argument;
    oo_api_require(c->trainer->ctx, c->number <= 4096,
                   "the number of threads must be from 0 to 4096");
    settings_of(c)->threads = (int)c->number;
}

onnxopt_status onnxopt_trainer_set_threads(onnxopt_trainer *trainer, int count)
{
    return on_trainer(trainer, set_threads, &(call){.number = (uint64_t)count});
}

static void add_provider(void *argument)
{
    const call *c = argument;
    oo_arena *arena = c->trainer->ctx->arena;
    oo_engine_settings *settings = settings_of(c);
    oo_api_require(c->trainer->ctx, c->count % 2 == 0 && (c->texts || !c->count),
                   "a provider's options are keys and values in turn");
    const char **keys = OO_NEW_ARRAY(arena, const char *, c->count), **values = keys + c->count / 2;
    for (size_t i = 0; i < c->count; i++)
        (i % 2 ? values : keys)[i / 2] = kept(c, c->texts[i]);
    oo_provider provider = {kept(c, c->text), keys, values, (int)(c->count / 2)};
    OO_PUSH(arena, &settings->providers, provider);
}

onnxopt_status onnxopt_trainer_add_provider(onnxopt_trainer *trainer, const char *name,
                                            const char *const *options, size_t count)
{
    return on_trainer(trainer, add_provider,
                      &(call){.text = name, .texts = options, .count = count});
}

static void set_session_option(void *argument)
{
    const call *c = argument;
    oo_engine_settings *settings = settings_of(c);
    oo_property entry = {kept(c, c->text), kept(c, c->second_text)};
    for (int i = 0; i < settings->options.count; i++) {
        if (strcmp(settings->options.items[i].key, entry.key) == 0) {
            settings->options.items[i] = entry;
            return;
        }
    }
    OO_PUSH(c->trainer->ctx->arena, &settings->options, entry);
}

onnxopt_status onnxopt_trainer_set_session_option(onnxopt_trainer *trainer, const char *key,
                                                  const char *value)
{
    return on_trainer(trainer, set_session_option, &(call){.text = key, .second_text = value});
}

static void set_seed(void *argument)
{
    const call *c = argument;
    settings_of(c)->seed = c->number;
}

onnxopt_status onnxopt_trainer_set_seed(onnxopt_trainer *trainer, uint64_t seed)
{
    return on_trainer(trainer, set_seed, &(call){.number = seed});
}

static void return_outputs(void *argument)
{
    const call *c = argument;
    settings_of(c);
    c->trainer->returns_outputs = c->number;
}

onnxopt_status onnxopt_trainer_return_outputs(onnxopt_trainer *trainer, bool on)
{
    return on_trainer(trainer, return_outputs, &(call){.number = on});
}

static void start(void *argument)
{
    oo_trainer_begin_call(((call *)argument)->trainer);
}

onnxopt_status onnxopt_trainer_start(onnxopt_trainer *trainer)
{
    return on_trainer(trainer, start, &(call){0});
}

/* Arrays. */

/* The call is about to free the latest result. */
static bool lies_in_result(const oo_trainer *trainer, const void *data)
{
    for (int i = 0; i < trainer->shown.count; i++) {
        const oo_tensor *shown = trainer->shown.items[i].tensor;
        if ((uintptr_t)data - (uintptr_t)shown->data < shown->size)
            return true;
    }
    return false;
}

static oo_named_tensors taken_arrays(oo_arena *arena, const call *c)
{
    oo_ctx *ctx = c->trainer->ctx;
    oo_api_require(ctx, c->arrays || !c->count, "a trainer was given NULL in place of its arrays");
    oo_named_tensors tensors = {0};
    for (size_t i = 0; i < c->count; i++) {
        const onnxopt_array *array = &c->arrays[i];
        int type = array->element_type;
        oo_api_require(ctx,
                       array->name && (array->dims || !array->rank) && array->rank <= INT16_MAX,
                       "an array needs a name and its dimensions");
        if (type <= OO_UNDEFINED || type >= OO_DTYPE_COUNT || type == OO_STRING)
            oo_fail(ctx, OO_ERROR_USAGE, "the array %s has no numeric element type",
                    oo_quoted(arena, array->name));
        int64_t count = 0;
        if (!oo_element_count((oo_ints){array->dims, (int)array->rank}, &count))
            oo_fail(ctx, OO_ERROR_USAGE, "the array %s has a negative size, or too many elements",
                    oo_quoted(arena, array->name));
        oo_tensor *tensor =
            oo_tensor_header(arena, (oo_dtype)type, (oo_ints){array->dims, (int)array->rank});
        if (tensor->size && !array->data)
            oo_fail(ctx, OO_ERROR_USAGE, "the array %s has no data", oo_quoted(arena, array->name));
        tensor->data = tensor->size ? array->data : "";
        if (lies_in_result(c->trainer, tensor->data))
            tensor->data = oo_memdup(arena, tensor->data, tensor->size);
        OO_PUSH(arena, &tensors, (oo_named_tensor){oo_strdup(arena, array->name), tensor});
    }
    return tensors;
}

static const onnxopt_array *published_array(oo_trainer *trainer, const char *name,
                                            const oo_tensor *tensor)
{
    oo_arena *arena = trainer->latest;
    OO_PUSH(arena, &trainer->shown, (oo_named_tensor){NULL, tensor});
    onnxopt_array *array = OO_NEW(arena, onnxopt_array);
    *array = (onnxopt_array){oo_strdup(arena, name), (int)tensor->dtype, tensor->dims,
                             (size_t)tensor->rank, tensor->data};
    return array;
}

/* Running. */

static void run(call *c, oo_step_result (*how)(oo_trainer *, oo_named_tensors))
{
    oo_arena *scratch = oo_arena_open(c->trainer->ctx), *arena = c->trainer->latest;
    oo_step_result result = how(c->trainer, taken_arrays(scratch, c));
    oo_arena_close(scratch);
    const onnxopt_array **outputs =
        OO_NEW_ARRAY(arena, const onnxopt_array *, result.outputs.count + 1);
    for (int i = 0; i < result.outputs.count; i++)
        outputs[i] = published_array(c->trainer, result.outputs.items[i].name,
                                     result.outputs.items[i].tensor);
    onnxopt_step_result *published = OO_NEW(arena, onnxopt_step_result);
    *published = (onnxopt_step_result){result.loss, outputs, (size_t)result.outputs.count,
                                       result.steps, result.skipped_steps};
    c->result = published;
}

static void step(void *argument)
{
    run(argument, oo_trainer_step);
}

const onnxopt_step_result *onnxopt_trainer_step(onnxopt_trainer *trainer,
                                                const onnxopt_array *inputs, size_t count)
{
    call c = {.arrays = inputs, .count = count};
    on_trainer(trainer, step, &c);
    return c.result;
}

static void evaluate(void *argument)
{
    run(argument, oo_trainer_evaluate);
}

const onnxopt_step_result *onnxopt_trainer_evaluate(onnxopt_trainer *trainer,
                                                    const onnxopt_array *inputs, size_t count)
{
    call c = {.arrays = inputs, .count = count};
    on_trainer(trainer, evaluate, &c);
    return c.result;
}

/* State and files. */

static void get_state(void *argument)
{
    call *c = argument;
    oo_arena *scratch = oo_arena_open(c->trainer->ctx);
    const char *name = oo_strdup(scratch, required(c, c->text));
    c->result = published_array(c->trainer, name, oo_trainer_get_state(c->trainer, name));
    oo_arena_close(scratch);
}

const onnxopt_array *onnxopt_trainer_get_state(onnxopt_trainer *trainer, const char *name)
{
    call c = {.text = name};
    on_trainer(trainer, get_state, &c);
    return c.result;
}

static void set_state(void *argument)
{
    const call *c = argument;
    oo_arena *scratch = oo_arena_open(c->trainer->ctx);
    oo_trainer_set_state(c->trainer, taken_arrays(scratch, c));
    oo_arena_close(scratch);
}

onnxopt_status onnxopt_trainer_set_state(onnxopt_trainer *trainer, const onnxopt_array *arrays,
                                         size_t count)
{
    return on_trainer(trainer, set_state, &(call){.arrays = arrays, .count = count});
}

static void save(void *argument)
{
    const call *c = argument;
    oo_trainer_save(c->trainer, required(c, c->text), (oo_property){0});
}

onnxopt_status onnxopt_trainer_save(onnxopt_trainer *trainer, const char *path)
{
    return on_trainer(trainer, save, &(call){.text = path});
}

static void resume(void *argument)
{
    const call *c = argument;
    oo_trainer_resume(c->trainer, required(c, c->text), c->number);
}

onnxopt_status onnxopt_trainer_resume(onnxopt_trainer *trainer, const char *path, bool rewritten)
{
    return on_trainer(trainer, resume, &(call){.text = path, .number = rewritten});
}

static void export_model(void *argument)
{
    const call *c = argument;
    oo_ctx *ctx = c->trainer->ctx;
    oo_api_require(ctx, c->texts || !c->count, "a trainer was given NULL in place of its outputs");
    oo_names outputs = {0};
    for (size_t i = 0; i < c->count; i++)
        OO_PUSH(ctx->arena, &outputs, kept(c, c->texts[i]));
    oo_api_require_no_failure(ctx->api);
    oo_trainer_export(c->trainer, required(c, c->text), c->second_text, outputs);
}

onnxopt_status onnxopt_trainer_export(onnxopt_trainer *trainer, const char *path,
                                      const char *pipeline, const char *const *outputs,
                                      size_t output_count)
{
    return on_trainer(
        trainer, export_model,
        &(call){.text = path, .second_text = pipeline, .texts = outputs, .count = output_count});
}
