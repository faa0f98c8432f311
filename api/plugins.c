/* Loading plugins. */
#include "api/api.h"
#include "io/files/input_files.h"
#include "io/files/path.h"

#include <dlfcn.h>
#include <string.h>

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

/* The host's handlers stay: it may need them to report warnings, and to stop on a signal. */
static onnxopt_status initialize(onnxopt_context *context,
                                 onnxopt_status (*init)(onnxopt_context *))
{
    const onnxopt_context host = *context;
    onnxopt_status status = init(context);
    if (host.on_warning)
        onnxopt_on_warning(context, host.on_warning, host.warning_user);
    if (host.on_progress)
        onnxopt_on_progress(context, host.on_progress, host.progress_user);
    return status;
}

typedef struct {
    onnxopt_context *context;
    const char *path;
} request;

static void load_plugin(void *argument)
{
    const request *r = argument;
    onnxopt_context *context = r->context;
    oo_ctx *ctx = context->ctx;
    const char *path = r->path;
    oo_api_require(ctx, path, "onnxopt_load_plugin needs a path");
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
    if (initialize(context, init) != ONNXOPT_OK)
        oo_api_raise_latest(context,
                            (oo_diagnostic){.status = OO_ERROR_IO,
                                            .file = path,
                                            .message = "the plugin's onnxopt_plugin_init failed"});
}

onnxopt_status onnxopt_load_plugin(onnxopt_context *context, const char *path)
{
    return context ? oo_api_call(context->ctx, load_plugin, &(request){context, path})
                   : ONNXOPT_ERROR_USAGE;
}
