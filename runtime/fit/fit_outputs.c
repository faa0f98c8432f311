#include "runtime/fit/fit_outputs.h"

#include "base/buffer.h"
#include "base/strings.h"
#include "io/files/path.h"
#include "io/files/transaction.h"

/* NULL leaves the choice to the trainer. */
static const char *export_pipeline(oo_arena *arena, const oo_fit_settings *settings)
{
    if (!settings->adapter)
        return settings->export_pipeline;
    oo_buffer text = {.arena = arena};
    oo_appendf(&text, "save-adapter(file=%s)", oo_pipeline_word(arena, settings->adapter));
    if (settings->export_pipeline)
        oo_appendf(&text, ",%s", settings->export_pipeline);
    else if (!oo_path_ends_with(settings->adapter, ".onnx_adapter"))
        oo_append_text(&text, ",merge-lora");
    return oo_buffer_text(&text);
}

static void export_to(const oo_fit_settings *settings, const char *path)
{
    oo_arena *arena = oo_arena_open(oo_trainer_ctx(settings->trainer));
    oo_trainer_export(settings->trainer, path, export_pipeline(arena, settings), (oo_names){0});
    oo_arena_close(arena);
}

void oo_write_fit_outputs(const oo_fit_settings *settings)
{
    export_to(settings, settings->output);
}

/* The real export gives the warnings. A device or a pipe could not take the trial back. */
static void try_export(void *argument)
{
    const oo_fit_settings *settings = argument;
    oo_ctx *ctx = oo_trainer_ctx(settings->trainer);
    bool is_stream = oo_path_is_stream(settings->output);
    if (is_stream)
        oo_protect_from_stream(ctx, settings->output, oo_path_descriptor(settings->output));
    ctx->on_warning = NULL;
    export_to(settings, is_stream ? "/dev/null" : settings->output);
}

void oo_try_fit_outputs(const oo_fit_settings *settings)
{
    oo_ctx *ctx = oo_trainer_ctx(settings->trainer);
    oo_transaction *trial = oo_transaction_begin(ctx);
    oo_trainer_start(settings->trainer);
    void (*on_warning)(void *, const oo_diagnostic *) = ctx->on_warning;
    oo_status status = settings->output ? oo_protect(ctx, try_export, (void *)settings) : OO_OK;
    ctx->on_warning = on_warning;
    if (status != OO_OK)
        oo_raise(ctx, ctx->error);

    if (settings->checkpoint && oo_path_is_stream(settings->checkpoint))
        oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_IO,
                                      .file = settings->checkpoint,
                                      .message = "a checkpoint must be a regular file"});
    if (settings->checkpoint)
        oo_transaction_add(trial, settings->checkpoint, OO_FILE_WEIGHTS);
    if (settings->log && oo_path_is_stream(settings->log))
        oo_protect_from_stream(ctx, settings->log, oo_path_descriptor(settings->log));
    else if (settings->log)
        oo_transaction_add(trial, settings->log, OO_FILE_OTHER);
    oo_transaction_discard(trial);
}
