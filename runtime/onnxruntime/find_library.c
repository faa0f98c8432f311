#include "runtime/onnxruntime/find_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"

#define VARIABLE "ONNXOPT_ONNXRUNTIME"

static void *open_library(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* The library in a folder that `pattern` matches below `root`. */
static void *search(oo_ctx *ctx, const char *root, const char *pattern)
{
    if (!root || !*root)
        return NULL;
    oo_buffer wanted = {.arena = ctx->arena};
    for (const char *c = root; *c; c++)
        oo_appendf(&wanted, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    oo_appendf(&wanted, "%s/libonnxruntime.*", pattern);
    glob_t found = {0};
    void *library = NULL;
    if (glob(oo_buffer_text(&wanted), 0, NULL, &found) == 0)
        for (size_t i = 0; !library && i < found.gl_pathc; i++)
            library = open_library(found.gl_pathv[i]);
    globfree(&found);
    return library;
}

static void *search_environment(oo_ctx *ctx, const char *root)
{
    return search(ctx, root, "/lib/python*/site-packages/onnxruntime/capi");
}

/* It imports nothing from the current folder, and not the package itself either. */
static void *ask_python(oo_ctx *ctx)
{
    static const char command[] =
        "python3 -B -c 'import sys; sys.path[:] = filter(None, sys.path); import importlib.util as "
        "u; "
        "print(u.find_spec(\"onnxruntime\").submodule_search_locations[0])' 2>/dev/null </dev/null";
    FILE *answer = popen(command, "r"); /* NOLINT(cert-env33-c): the command is a constant */
    if (!answer)
        return NULL;
    char folder[PATH_MAX] = "";
    bool answered = fgets(folder, sizeof folder, answer);
    pclose(answer);
    folder[strcspn(folder, "\n")] = '\0';
    return answered ? search(ctx, folder, "/capi") : NULL;
}

static void *open_named(oo_ctx *ctx, const char *path)
{
    struct stat status;
    bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    void *library = folder ? search(ctx, path, "") : open_library(path);
    if (!library && folder)
        library = search_environment(ctx, path);
    return library;
}

void *oo_load_onnxruntime(oo_ctx *ctx, const char *purpose)
{
    /* Newer releases start their telemetry as they load, before it can be turned off by a call. */
    if (setenv("ORT_DISABLE_TELEMETRY", "1", 1) != 0)
        oo_fail(ctx, OO_ERROR_IO, "cannot turn off onnxruntime's telemetry");
    const char *named = getenv(VARIABLE);
    const char *why = "it is not on the system's library path, in the active Python environment, "
                      "or in that of python3";
    void *library = NULL;
    if (named && *named) {
        library = open_named(ctx, named);
        const char *cause = library ? NULL : dlerror();
        why = oo_format(ctx->arena, VARIABLE " is %s: %s", named,
                        cause ? cause : "there is no libonnxruntime there");
    } else {
        library = open_library("libonnxruntime.so.1");
        library = library ? library : open_library("libonnxruntime.so");
        library = library ? library : search_environment(ctx, getenv("VIRTUAL_ENV"));
        library = library ? library : search_environment(ctx, getenv("CONDA_PREFIX"));
        library = library ? library : ask_python(ctx);
    }
    if (library)
        return library;
    oo_raise(
        ctx,
        (oo_diagnostic){
            .status = OO_ERROR_IO,
            .message = oo_format(ctx->arena, "%s needs the onnxruntime library, and cannot load it",
                                 purpose),
            .why = why,
            .hint = "pip install onnxruntime, or set " VARIABLE " to the path of libonnxruntime.so",
        });
}
