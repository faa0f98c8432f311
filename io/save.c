#include "base/strings.h"
#include "io/binary/binary.h"
#include "io/files/path.h"
#include "io/picture/picture.h"
#include "ir/graph/edit.h"
#include "ir/graph/signature.h"

static void write_text(oo_model *model, oo_sink sink)
{
    oo_print_model(model, sink, false);
}

/* Any other ending is binary. */
static const struct {
    const char *ending;
    oo_file_role role;
    void (*write)(oo_model *model, oo_sink sink);
} formats[] = {
    {".onnxtxt", OO_FILE_MODEL, write_text},
    {".onnxtext", OO_FILE_MODEL, write_text},
    {".dot", OO_FILE_OTHER, oo_write_dot},
    {".html", OO_FILE_OTHER, oo_write_html},
};

bool oo_is_picture_path(const char *path)
{
    for (int i = 0; i < OO_COUNT(formats); i++)
        if (oo_path_ends_with(path, formats[i].ending))
            return formats[i].role != OO_FILE_MODEL;
    return false;
}

void oo_prepare_to_write(oo_model *model)
{
    oo_assign_names(model);
    oo_signature_write(model);
}

static void protect_unsaved_weights(const oo_model *model, const char *path)
{
    oo_ctx *ctx = model->ctx;
    int lost = 0;
    for (int i = 0; i < model->unsaved_weights.count; i++)
        lost += !model->unsaved_weights.items[i]->initializer;
    if (lost && oo_find_input(ctx, path, OO_FILE_MODEL))
        oo_raise(ctx, (oo_diagnostic){
                          .status = OO_ERROR_IO,
                          .message = oo_format(ctx->arena, "saving over %s would lose its weights",
                                               oo_quoted(ctx->arena, path)),
                          .why = "strip-weights took them out, and saved them nowhere",
                          .hint = "use strip-weights(file=FILE), or choose another output name",
                      });
}

void oo_write_model(oo_transaction *transaction, oo_model *model, const char *path)
{
    protect_unsaved_weights(model, path);
    oo_prepare_to_write(model);
    for (int i = 0; i < OO_COUNT(formats); i++) {
        if (!oo_path_ends_with(path, formats[i].ending))
            continue;
        oo_output_file *file = oo_transaction_add(transaction, path, formats[i].role);
        formats[i].write(model, oo_output_file_sink(file));
        oo_output_file_finish(file);
        return;
    }
    oo_write_binary(transaction, model, path);
}

void oo_save_file(oo_model *model, const char *path)
{
    oo_transaction *transaction = oo_transaction_begin(model->ctx);
    oo_write_model(transaction, model, path);
    oo_transaction_commit(transaction, false);
}

oo_bytes oo_save_memory(oo_arena *arena, oo_model *model)
{
    oo_prepare_to_write(model);
    return oo_binary_bytes(arena, model);
}
