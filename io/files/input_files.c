#include "io/files/input_files.h"

#include "base/strings.h"
#include "io/files/path.h"

oo_input_file *oo_note_input(oo_ctx *ctx, oo_input_file input)
{
    if (!S_ISREG(input.status.st_mode))
        return NULL;
    input.older = ctx->inputs;
    oo_input_file *noted = oo_memdup(ctx->arena, &input, sizeof input);
    ctx->inputs = noted;
    return noted;
}

static bool is_file(const oo_input_file *input, const struct stat *file)
{
    /* Data files are not held open either. */
    if (!input->is_closed && input->role != OO_FILE_DATA && oo_same_identity(&input->status, file))
        return true;
    struct stat now;
    return input->entry && stat(input->entry, &now) == 0 && oo_same_identity(&now, file);
}

bool oo_is_input(const oo_input_file *input, const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && is_file(input, &file);
}

const oo_input_file *oo_find_input(const oo_ctx *ctx, const char *path, oo_file_role role)
{
    const oo_input_file *input = ctx->inputs;
    while (input && (input->role != role || !oo_is_input(input, path)))
        input = input->older;
    return input;
}

static bool may_replace(const oo_input_file *input, oo_file_role role, const char *model)
{
    if (role != input->role || role == OO_FILE_OTHER)
        return false;
    /* After `mv a.onnx b.onnx`, saving b.onnx as a.onnx would give b.onnx another model's data. */
    return !input->owner || oo_is_input(input->owner, model);
}

static const char *describe(const oo_input_file *input)
{
    switch (input->role) {
    case OO_FILE_MODEL:
        return "the input model";
    case OO_FILE_DATA:
        return input->owner && input->owner->role == OO_FILE_WEIGHTS
                   ? "a shard of the weights that this run reads"
                   : "the input's data file";
    case OO_FILE_WEIGHTS:
        return "a file of tensors that this run reads";
    default:
        return "a file that this run reads";
    }
}

void oo_protect_inputs(oo_ctx *ctx, const char *path, const struct stat *existing,
                       oo_file_role role, const char *model)
{
    for (const oo_input_file *input = ctx->inputs; input; input = input->older)
        if (is_file(input, existing) && !may_replace(input, role, model))
            oo_fail(ctx, OO_ERROR_IO, "saving would overwrite %s, %s: choose another output name",
                    oo_quoted(ctx->arena, path), describe(input));
}

void oo_protect_from_stream(oo_ctx *ctx, const char *path, int descriptor)
{
    struct stat status;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0)
        oo_protect_inputs(ctx, path, &status, OO_FILE_OTHER, NULL);
}

bool oo_data_was_read(const oo_ctx *ctx)
{
    const oo_input_file *input = ctx->inputs;
    while (input && !input->was_read)
        input = input->older;
    return input != NULL;
}

mode_t oo_permitted_mode(const oo_ctx *ctx, const gid_t *group, bool holds_data)
{
    mode_t mode = S_IRWXU | S_IRWXG | S_IRWXO;
    for (const oo_input_file *input = ctx->inputs; input; input = input->older) {
        const struct stat *status = &input->status;
        bool counts = input->role == OO_FILE_DATA ? holds_data : input->role != OO_FILE_PLUGIN;
        if (!counts || status->st_mode & S_IROTH)
            continue;
        mode &= ~(mode_t)S_IRWXO;
        if (!(status->st_mode & S_IRGRP) || (group && *group != status->st_gid))
            mode &= ~(mode_t)S_IRWXG;
    }
    return mode;
}
