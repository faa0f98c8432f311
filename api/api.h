/* What the files behind the public header share. Handles are the library's own objects, cast.
 *
 * Whatever can fail runs under oo_api_call or oo_api_edit, so no failure unwinds a caller's frame.
 */
#pragma once

#include "include/onnxopt.h"
#include "passes/manager/session.h"

struct onnxopt_context {
    oo_ctx *ctx;
    oo_session *session;
    onnxopt_diagnostic error;
    onnxopt_warning_handler *on_warning;
    onnxopt_progress_handler *on_progress;
    void *warning_user, *progress_user;
    struct oo_transaction *outputs; /* between onnxopt_begin_outputs and its commit */
    /* For good: a model may lack weights that only the files that were never committed held. */
    bool outputs_failed;
    bool stopping;  /* a failure that the progress handler asked for is unwinding */
    bool checking;  /* the runtime reads models from temporary files */
    oo_map origins; /* from a model to where it came from, until a pipeline runs on it */
    oo_map handles, pending_edits, values_files; /* see the headers of those subjects */
};

/* Runs `body`, and keeps its failure as the context's latest. */
onnxopt_status oo_api_call(oo_ctx *ctx, void (*body)(void *), void *argument);
/* The same, but a failure spoils the model, and a spoiled one fails at once. */
onnxopt_status oo_api_edit(oo_model *model, void (*body)(void *), void *argument);
/* After the user's code has returned: fails if an edit of theirs did. */
void oo_api_check_unspoiled(const oo_model *model);
/* Orders and verifies a model that the user has edited. */
void oo_api_settle(oo_model *model);
/* Runs `body`, which leaves the model as it is, after settling any edits of the user's. */
onnxopt_status oo_api_read(oo_model *model, void (*body)(void *), void *argument);
/* Takes in a model that has just been read. `path` is NULL if it came from memory. */
void oo_api_adopt(oo_model *model, const char *path);
/* It is as it was loaded. */
bool oo_api_is_original(const oo_model *model);
/* The file that holds the model as it is now; or NULL. */
const char *oo_api_original_path(const oo_model *model);
/* These go around each run of a pipeline. */
void oo_api_start_run(oo_model *model);
void oo_api_end_run(oo_model *model);
/* After the user's code has returned a failure: raises the context's latest, or else `otherwise`.
 * Clear `context->error.status` before calling that code. */
_Noreturn void oo_api_raise_latest(onnxopt_context *context, oo_diagnostic otherwise);
/* Fails if nothing may be written any more, as the outputs of an earlier call are lost. */
void oo_api_require_no_failure(const onnxopt_context *context);
/* Saves at once, or after onnxopt_begin_outputs at the commit. */
void oo_api_save(oo_model *model, const char *path);
/* Fails as wrong usage unless `holds`. */
static inline void oo_api_require(oo_ctx *ctx, bool holds, const char *what)
{
    if (!holds)
        oo_fail(ctx, OO_ERROR_USAGE, "%s", what);
}
