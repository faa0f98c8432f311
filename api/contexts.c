/* Contexts, diagnostics and plugins. */
#include "api/api.h"
#include "io/files/input_files.h"
#include "io/files/path.h"
#include "ir/graph/edit.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"

#include <dlfcn.h>
#include <string.h>

_Static_assert((int)ONNXOPT_ERROR_INTERNAL == (int)OO_ERROR_INTERNAL,
               "the statuses are numbered alike");

const char *onnxopt_version(void)
{
    return ONNXOPT_VERSION;
}

static onnxopt_diagnostic published(const oo_diagnostic *d)
{
    return (onnxopt_diagnostic){(onnxopt_status)d->status,
                                d->message,
                                d->file,
                                d->line,
                                d->column,
                                d->source_line,
                                d->place,
                                d->why,
                                d->hint};
}

/* The public face of a session, which is how the program offers its own to plugins. */
static onnxopt_context *api_of(oo_session *session)
{
    oo_ctx *ctx = session->ctx;
    if (!ctx->api) {
        ctx->api = OO_NEW(ctx->arena, onnxopt_context);
        *ctx->api = (onnxopt_context){.ctx = ctx, .session = session};
    }
    return ctx->api;
}

static void keep_failure(onnxopt_context *context, const oo_diagnostic *error)
{
    context->error = published(error);
    context->outputs_failed |= context->outputs != NULL;
}

onnxopt_status oo_api_call(oo_ctx *ctx, void (*body)(void *), void *argument)
{
    oo_status status = oo_protect(ctx, body, argument);
    if (status != OO_OK)
        keep_failure(ctx->api, &ctx->error);
    return (onnxopt_status)status;
}

onnxopt_status oo_api_edit(oo_model *model, void (*body)(void *), void *argument)
{
    oo_ctx *ctx = model->ctx;
    if (model->spoiled_by.status == OO_OK && oo_api_call(ctx, body, argument) != ONNXOPT_OK)
        model->spoiled_by = ctx->error;
    if (model->spoiled_by.status != OO_OK)
        keep_failure(ctx->api, &model->spoiled_by);
    return (onnxopt_status)model->spoiled_by.status;
}

void oo_api_check_unspoiled(const oo_model *model)
{
    if (model->spoiled_by.status != OO_OK)
        oo_raise(model->ctx, model->spoiled_by);
}

void oo_api_settle(oo_model *model)
{
    oo_sort_graph(model->graph);
    oo_verify(model);
    oo_infer_model(model);
    oo_verify_types(model);
}

static void forward_warning(void *user, const oo_diagnostic *warning)
{
    const onnxopt_context *context = user;
    onnxopt_diagnostic diagnostic = published(warning);
    if (context->on_warning)
        context->on_warning(context->warning_user, &diagnostic);
}

static void forward_progress(void *user, const char *stage, double fraction)
{
    const onnxopt_context *context = user;
    if (context->on_progress && !context->on_progress(context->progress_user, stage, fraction))
        oo_fail(context->ctx, OO_ERROR_PASS, "stopped by the progress handler");
}

static void open_session(void *ctx)
{
    api_of(oo_session_new(ctx));
}

onnxopt_context *onnxopt_context_new(void)
{
    oo_ctx *ctx = oo_ctx_new(NULL);
    if (!ctx || oo_protect(ctx, open_session, ctx) != OO_OK) {
        oo_ctx_free(ctx);
        return NULL;
    }
    ctx->on_warning = forward_warning;
    ctx->on_progress = forward_progress;
    ctx->user = ctx->api;
    return ctx->api;
}

void onnxopt_context_free(onnxopt_context *context)
{
    if (context)
        oo_ctx_free(context->ctx);
}

const onnxopt_diagnostic *onnxopt_error(const onnxopt_context *context)
{
    static const onnxopt_diagnostic no_context = {.status = ONNXOPT_ERROR_MEMORY,
                                                  .message = "out of memory"};
    if (!context)
        return &no_context;
    return context->error.status == ONNXOPT_OK ? NULL : &context->error;
}

void onnxopt_on_warning(onnxopt_context *context, onnxopt_warning_handler *handler, void *user)
{
    if (context) {
        context->on_warning = handler;
        context->warning_user = user;
    }
}

void onnxopt_on_progress(onnxopt_context *context, onnxopt_progress_handler *handler, void *user)
{
    if (context) {
        context->on_progress = handler;
        context->progress_user = user;
    }
}

static void unload(void *library)
{
    dlclose(library);
}

static _Noreturn void fail_plugin(oo_ctx *ctx, const char *path, const char *message,
                                  const char *why)
{
    oo_raise(ctx,
             (oo_diagnostic){.status = OO_ERROR_IO, .file = path, .message = message, .why = why});
}

void oo_load_plugin(oo_session *session, const char *path)
{
    oo_ctx *ctx = session->ctx;
    onnxopt_context *context = api_of(session);
    oo_cleanup *closer = OO_NEW(ctx->arena, oo_cleanup);
    /* Without a slash, dlopen would search the system's folders instead of this one. */
    void *library = dlopen(strchr(path, '/') ? path : oo_format(ctx->arena, "./%s", path),
                           RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fail_plugin(ctx, path, "cannot load this plugin", dlerror());
    oo_on_close(ctx, closer, unload, library);
    oo_input_file input = {.role = OO_FILE_PLUGIN, .entry = oo_path_entry(ctx->arena, path)};
    if (stat(path, &input.status) == 0)
        oo_note_input(ctx, input);
    onnxopt_status (*init)(onnxopt_context *) = NULL;
    *(void **)&init = dlsym(library, "onnxopt_plugin_init");
    if (!init)
        fail_plugin(ctx, path, "this is not a plugin: it does not define onnxopt_plugin_init",
                    NULL);
    context->error.status = ONNXOPT_OK;
    if (init(context) == ONNXOPT_OK)
        return;
    if (context->error.status == ONNXOPT_OK)
        fail_plugin(ctx, path, "the plugin's onnxopt_plugin_init failed", NULL);
    if (!ctx->error.file)
        ctx->error.file = path;
    oo_raise(ctx, ctx->error);
}

typedef struct {
    onnxopt_context *context;
    const char *path;
} plugin_request;

static void load_plugin(void *argument)
{
    const plugin_request *request = argument;
    oo_api_require(request->context->ctx, request->path, "onnxopt_load_plugin needs a path");
    oo_load_plugin(request->context->session, request->path);
}

onnxopt_status onnxopt_load_plugin(onnxopt_context *context, const char *path)
{
    return context ? oo_api_call(context->ctx, load_plugin, &(plugin_request){context, path})
                   : ONNXOPT_ERROR_USAGE;
}
