#include "io/files/data_owner.h"

#include "base/strings.h"
#include "io/files/input_files.h"
#include "io/files/path.h"
#include "io/io.h"

#include <dirent.h>
#include <string.h>

typedef struct {
    oo_ctx *ctx;
    const char *path;
} loading;

static void load(void *argument)
{
    const loading *job = argument;
    oo_load_file(job->ctx, job->path);
}

typedef enum {
    READS_NEITHER,
    READS_DATA,
    READS_SPARE, /* it is a bridge that a killed run left */
} reading;

/* A model that is faulty in some other way still counts. */
static reading ask(oo_ctx *ctx, const char *model, const char *data)
{
    loading job = {oo_ctx_new(&ctx->allocator), model};
    if (!job.ctx)
        oo_fail_memory(ctx);
    oo_status status = oo_protect(job.ctx, load, &job);
    reading answer = oo_find_input(job.ctx, data, OO_FILE_DATA) ? READS_DATA : READS_NEITHER;
    const oo_input_file *last = job.ctx->inputs;
    if (answer == READS_NEITHER && last && last->role == OO_FILE_DATA &&
        oo_is_temporary_name(oo_path_name(last->entry)))
        answer = READS_SPARE;
    oo_ctx_free(job.ctx);
    if (status == OO_ERROR_MEMORY)
        oo_fail_memory(ctx);
    return answer;
}

static _Noreturn void refuse(oo_arena *arena, const char *data, const char *why, const char *hint)
{
    const char *message =
        oo_format(arena, "saving would overwrite %s, which may hold another model's weights",
                  oo_quoted(arena, data));
    oo_raise(oo_arena_ctx(arena),
             (oo_diagnostic){.status = OO_ERROR_IO, .message = message, .why = why, .hint = hint});
}

/* A file that is named as a model is, or that could be a copy of this one. */
static bool is_other_model(oo_arena *arena, const char *path, const char *model, off_t model_size)
{
    struct stat status;
    return strcmp(path, model) != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (status.st_size == model_size || oo_path_ends_with(path, ".onnx")) &&
           !oo_is_temporary_name(oo_path_name(path)) &&
           !oo_same_text(oo_path_resolved(arena, path), model);
}

static void close_folder(void *folder)
{
    closedir(folder);
}

/* After `cp a.onnx backup.onnx`, both read a.onnx.data. */
static const char *other_reader(oo_arena *arena, const char *model, off_t model_size,
                                const char *data)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    const char *folder = oo_path_folder(arena, model);
    DIR *listing = opendir(folder);
    if (!listing)
        return NULL;
    oo_cleanup closing;
    oo_defer(ctx, &closing, close_folder, listing);
    const char *reader = NULL;
    for (const struct dirent *item; !reader && (item = readdir(listing));) {
        const char *path = oo_format(arena, "%s/%s", folder[1] ? folder : "", item->d_name);
        if (!is_other_model(arena, path, model, model_size))
            continue;
        oo_progress(ctx, "save", 0);
        if (ask(ctx, path, data) == READS_DATA)
            reader = oo_strdup(arena, item->d_name);
    }
    oo_cleanup_run(ctx, &closing);
    return reader;
}

static bool is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

void oo_require_own_data(oo_ctx *ctx, const char *model, const char *data)
{
    static const char or_delete[] = "choose another output name, or delete it if no model needs it";
    struct stat status;
    if (stat(data, &status) != 0)
        return;
    oo_arena *arena = oo_arena_open(ctx);
    const char *name = oo_quoted(arena, oo_path_name(model));
    if (stat(model, &status) != 0)
        refuse(arena, data, oo_format(arena, "there is no %s that it could belong to", name),
               or_delete);
    if (ask(ctx, model, data) == READS_NEITHER)
        refuse(arena, data, oo_format(arena, "%s does not read it", name), or_delete);
    if (is_link(model) && !is_link(data))
        refuse(arena, data,
               oo_format(arena, "%s is a symbolic link, and the model that it leads to would stay",
                         name),
               "choose another output name");
    const char *reader = other_reader(arena, model, status.st_size, data);
    if (reader)
        refuse(arena, data, oo_format(arena, "%s reads it", oo_quoted(arena, reader)),
               "choose another output name, or first give that model a data file of its own "
               "with `onnxopt -p none MODEL -o MODEL`");
    oo_arena_close(arena);
}

bool oo_is_sole_reader(oo_ctx *ctx, const char *model, const char *data)
{
    struct stat status;
    if (lstat(data, &status) != 0 || !S_ISREG(status.st_mode) || lstat(model, &status) != 0 ||
        !S_ISREG(status.st_mode) || ask(ctx, model, data) != READS_DATA)
        return false;
    for (const oo_input_file *input = ctx->inputs; input; input = input->older)
        if (oo_is_input(input, data) && !(input->owner && oo_is_input(input->owner, model)))
            return false;
    oo_arena *arena = oo_arena_open(ctx);
    bool is_sole = !other_reader(arena, model, status.st_size, data);
    oo_arena_close(arena);
    return is_sole;
}
