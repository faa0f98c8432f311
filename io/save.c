#include "io/binary.h"
#include "io/file_source.h"
#include "io/path.h"
#include "io/picture/picture.h"
#include "ir/edit.h"
#include "ir/signature.h"

static void save_text(oo_model *model, const char *path)
{
    oo_arena *arena = oo_arena_open(model->ctx);
    oo_output_file *file = oo_output_file_open(arena, path);
    oo_print_model(model, oo_output_file_sink(file), false);
    oo_output_file_commit(file);
    oo_arena_close(arena);
}

/* The first row whose ending matches is taken. */
static const struct {
    const char *ending;
    void (*save)(oo_model *model, const char *path);
} formats[] = {
    {".onnxtxt", save_text}, {".onnxtext", save_text}, {".dot", oo_save_dot},
    {".html", oo_save_html}, {"", oo_save_binary},
};

static void prepare(oo_model *model)
{
    oo_assign_names(model);
    oo_signature_write(model);
}

void oo_save_file(oo_model *model, const char *path)
{
    int row = 0;
    while (!oo_path_ends_with(path, formats[row].ending))
        row++;
    oo_protect_data_files(model->ctx, path, NULL);
    prepare(model);
    formats[row].save(model, path);
}

oo_bytes oo_save_memory(oo_arena *arena, oo_model *model)
{
    prepare(model);
    return oo_binary_bytes(arena, model);
}
