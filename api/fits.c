/* The settings of a run over a data file. */
#include "api/api.h"
#include "runtime/fit/fit_loop.h"

struct onnxopt_fit {
    oo_ctx *ctx;
    oo_fit_settings settings;
    onnxopt_fit_status result;
};

typedef struct {
    oo_ctx *ctx;
    onnxopt_fit *fit;
    oo_trainer *trainer;
    const char *texts[3];
} request;

static void copy_texts(void *argument)
{
    request *r = argument;
    for (int i = 0; i < OO_COUNT(r->texts); i++)
        r->texts[i] = oo_strdup(r->ctx->arena, r->texts[i]);
}

/* Leaves lasting copies of the texts in the request, if it succeeds. */
static onnxopt_status call(onnxopt_fit *fit, void (*body)(void *), request *r)
{
    if (!fit)
        return ONNXOPT_ERROR_USAGE;
    r->ctx = fit->ctx;
    r->fit = fit;
    return oo_api_call(r->ctx, body, r);
}

static void create(void *argument)
{
    request *r = argument;
    oo_api_require(r->ctx, r->texts[0], "onnxopt_fit_new needs a path");
    copy_texts(r);
    r->fit = OO_NEW(r->ctx->arena, onnxopt_fit);
    r->fit->ctx = r->ctx;
    r->fit->settings =
        (oo_fit_settings){.trainer = r->trainer, .data = r->texts[0], .shuffles = true};
}

onnxopt_fit *onnxopt_fit_new(onnxopt_trainer *trainer, const char *data)
{
    if (!trainer)
        return NULL;
    request r = {.trainer = (oo_trainer *)trainer, .texts = {data}};
    r.ctx = oo_trainer_ctx(r.trainer);
    oo_api_call(r.ctx, create, &r);
    return r.fit;
}

static void add_feed(void *argument)
{
    request *r = argument;
    oo_api_require(r->ctx, r->texts[0] && r->texts[1], "onnxopt_fit_feed needs two names");
    copy_texts(r);
    OO_PUSH(r->ctx->arena, &r->fit->settings.feeds, (oo_feed){r->texts[0], r->texts[1]});
}

onnxopt_status onnxopt_fit_feed(onnxopt_fit *fit, const char *input, const char *array)
{
    return call(fit, add_feed, &(request){.texts = {input, array}});
}

void onnxopt_fit_set_batch(onnxopt_fit *fit, int64_t samples)
{
    if (fit)
        fit->settings.batch = samples;
}

void onnxopt_fit_set_length(onnxopt_fit *fit, int64_t epochs, int64_t steps)
{
    if (fit) {
        fit->settings.epochs = epochs;
        fit->settings.steps = steps;
    }
}

void onnxopt_fit_set_seed(onnxopt_fit *fit, uint64_t seed)
{
    if (fit)
        fit->settings.seed = seed;
}

void onnxopt_fit_shuffle(onnxopt_fit *fit, bool on)
{
    if (fit)
        fit->settings.shuffles = on;
}

void onnxopt_fit_hold_out(onnxopt_fit *fit, double samples)
{
    if (fit)
        fit->settings.held_out = samples;
}

onnxopt_status onnxopt_fit_set_validation_data(onnxopt_fit *fit, const char *path)
{
    request r = {.texts = {path}};
    onnxopt_status status = call(fit, copy_texts, &r);
    if (status == ONNXOPT_OK)
        fit->settings.validation_data = r.texts[0];
    return status;
}

void onnxopt_fit_validate_every(onnxopt_fit *fit, int64_t steps)
{
    if (fit)
        fit->settings.validate_every = steps;
}

onnxopt_status onnxopt_fit_set_schedule(onnxopt_fit *fit, const char *schedule, double warmup)
{
    request r = {.texts = {schedule}};
    onnxopt_status status = call(fit, copy_texts, &r);
    if (status == ONNXOPT_OK) {
        fit->settings.schedule = r.texts[0];
        fit->settings.warmup = warmup;
    }
    return status;
}

onnxopt_status onnxopt_fit_set_log(onnxopt_fit *fit, const char *path)
{
    request r = {.texts = {path}};
    onnxopt_status status = call(fit, copy_texts, &r);
    if (status == ONNXOPT_OK)
        fit->settings.log = r.texts[0];
    return status;
}

onnxopt_status onnxopt_fit_set_checkpoint(onnxopt_fit *fit, const char *path, int64_t steps,
                                          onnxopt_resume resume)
{
    request r = {.texts = {path}};
    onnxopt_status status = call(fit, copy_texts, &r);
    if (status == ONNXOPT_OK) {
        fit->settings.checkpoint = r.texts[0];
        fit->settings.checkpoint_every = steps;
        fit->settings.resume = resume;
    }
    return status;
}

onnxopt_status onnxopt_fit_set_output(onnxopt_fit *fit, const char *path, const char *pipeline,
                                      const char *adapter)
{
    request r = {.texts = {path, pipeline, adapter}};
    onnxopt_status status = call(fit, copy_texts, &r);
    if (status == ONNXOPT_OK) {
        fit->settings.output = r.texts[0];
        fit->settings.export_pipeline = r.texts[1];
        fit->settings.adapter = r.texts[2];
    }
    return status;
}

void onnxopt_fit_on_event(onnxopt_fit *fit, onnxopt_fit_handler *handler, void *user)
{
    if (fit) {
        fit->settings.handler = handler;
        fit->settings.user = user;
    }
}

static void run(void *argument)
{
    const request *r = argument;
    oo_api_require(r->ctx, !r->ctx->transaction,
                   "onnxopt_fit_run cannot follow onnxopt_begin_outputs, or be called from a pass");
    oo_fit_settings settings = r->fit->settings; /* which the handler cannot change under the run */
    r->fit->result = oo_run_fit(&settings);
}

const onnxopt_fit_status *onnxopt_fit_run(onnxopt_fit *fit)
{
    return call(fit, run, &(request){0}) == ONNXOPT_OK ? &fit->result : NULL;
}
