#include "io/files/transaction.h"

#include "base/strings.h"
#include "io/files/data_owner.h"
#include "io/files/lock.h"
#include "io/files/path.h"
#include "io/files/replacement.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

typedef struct output {
    oo_file_role role;
    const char *path;  /* as given, for messages */
    const char *entry; /* NULL for a stream */
    oo_output_file *file;
    oo_output_file *stand_in;   /* a model's bridge, or its data's spare */
    const struct output *model; /* of data */
    bool holds_data;
} output;

struct oo_transaction {
    oo_ctx *ctx;
    oo_arena *arena;
    oo_transaction *outer;
    OO_VEC(output *) outputs;
    OO_VEC(const char *) folders; /* that it has made, outer ones first */
    bool is_replay, is_dry;
    oo_cleanup cleanup;
};

static void release(void *argument)
{
    oo_transaction *transaction = argument;
    for (int i = 0; i < transaction->outputs.count; i++) {
        const output *out = transaction->outputs.items[i];
        oo_output_file_release(out->file);
        oo_output_file_release(out->stand_in);
    }
    for (int i = transaction->folders.count - 1; i >= 0; i--)
        rmdir(transaction->folders.items[i]);
    transaction->ctx->transaction = transaction->outer;
}

oo_transaction *oo_transaction_begin(oo_ctx *ctx)
{
    oo_arena *arena = oo_arena_open(ctx);
    oo_transaction *transaction = OO_NEW(arena, oo_transaction);
    *transaction = (oo_transaction){.ctx = ctx, .arena = arena, .outer = ctx->transaction};
    ctx->transaction = transaction;
    oo_defer(ctx, &transaction->cleanup, release, transaction);
    return transaction;
}

void oo_transaction_discard(oo_transaction *transaction)
{
    oo_cleanup_run(transaction->ctx, &transaction->cleanup);
    oo_arena_close(transaction->arena);
}

void oo_transaction_make_dry(oo_transaction *transaction)
{
    transaction->is_dry = true;
}

bool oo_transaction_is_dry(const oo_transaction *transaction)
{
    return transaction->is_dry;
}

/* Adding files. */

static bool exists(const char *entry)
{
    struct stat status;
    return lstat(entry, &status) == 0;
}

static const output *find_output(const oo_transaction *transaction, const char *entry)
{
    for (int i = 0; entry && i < transaction->outputs.count; i++)
        if (oo_same_text(transaction->outputs.items[i]->entry, entry))
            return transaction->outputs.items[i];
    return NULL;
}

static void check_destination(oo_ctx *ctx, const output *out)
{
    struct stat old;
    if (stat(out->entry, &old) != 0) {
        if (errno != ENOENT || !*oo_path_name(out->path))
            oo_fail_errno(ctx, out->path, "write");
    } else if (S_ISDIR(old.st_mode)) {
        errno = EISDIR;
        oo_fail_errno(ctx, out->path, "write");
    } else {
        oo_protect_inputs(ctx, out->path, &old, out->role, out->model ? out->model->entry : NULL);
    }
}

static output *plan(oo_transaction *transaction, const char *path, oo_file_role role,
                    const output *model)
{
    oo_ctx *ctx = transaction->ctx;
    oo_arena *arena = transaction->arena;
    output *out = OO_NEW(arena, output);
    *out =
        (output){.role = role, .path = oo_strdup(arena, path), .model = model, .holds_data = true};
    if (oo_path_is_stream(path)) {
        oo_protect_from_stream(ctx, path, oo_path_descriptor(path));
        return out;
    }
    out->entry = oo_path_entry(arena, path);
    if (!out->entry)
        oo_fail_errno(ctx, path, "write");
    if (find_output(transaction, out->entry))
        oo_fail(ctx, OO_ERROR_IO, "two outputs would be written to %s: choose another name for one",
                oo_quoted(arena, path));
    check_destination(ctx, out);
    return out;
}

static void set_access(const output *out, oo_output_file *file)
{
    const char *predecessor = out->model && !exists(out->entry) ? out->model->entry : out->entry;
    oo_output_file_set_access(file, predecessor, out->holds_data);
}

/* `*file` is set before anything can fail, so that `release` finds it. */
static void start_file(oo_transaction *transaction, const output *out, oo_output_file **file)
{
    const char *path = transaction->is_dry && !out->entry ? "/dev/null" : out->path;
    *file = oo_output_file_new(transaction->arena, path, out->entry);
    oo_output_file_open(*file);
    if (out->entry)
        set_access(out, *file);
}

static oo_output_file *start(oo_transaction *transaction, output *out)
{
    OO_PUSH(transaction->arena, &transaction->outputs, out);
    start_file(transaction, out, &out->file);
    return out->file;
}

oo_output_file *oo_transaction_add(oo_transaction *transaction, const char *path, oo_file_role role)
{
    return start(transaction, plan(transaction, path, role, NULL));
}

void oo_transaction_add_folder(oo_transaction *transaction, const char *path)
{
    for (size_t end = 0; path[end];) {
        end += 1 + strcspn(path + end + 1, "/");
        const char *folder = oo_memdup(transaction->arena, path, end);
        if (exists(folder))
            continue;
        OO_PUSH(transaction->arena, &transaction->folders, folder);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            oo_fail_errno(transaction->ctx, folder, "make the folder");
    }
}

oo_output_pair oo_transaction_add_pair(oo_transaction *transaction, const char *path,
                                       const char *data_path, bool mixes)
{
    oo_ctx *ctx = transaction->ctx;
    output *model = plan(transaction, path, OO_FILE_MODEL, NULL);
    output *data = plan(transaction, data_path, OO_FILE_DATA, model);
    if (!model->entry || !data->entry)
        oo_fail(ctx, OO_ERROR_IO, "cannot write %s: it is not a regular file",
                oo_quoted(ctx->arena, model->entry ? data_path : path));
    /* onnx.save makes data files private. A model that is saved in place need not follow suit. */
    model->holds_data = mixes || !oo_find_input(ctx, path, OO_FILE_MODEL);
    /* The commit asks again, but this refuses before gigabytes are written. */
    if (exists(data->entry)) {
        oo_locks *locks = oo_lock_outputs(transaction->arena, &model->entry, 1);
        oo_require_own_data(ctx, model->entry, data->entry);
        oo_unlock_outputs(locks);
    }
    start(transaction, data);
    start(transaction, model);
    if (exists(data->entry) && exists(model->entry)) {
        start_file(transaction, data, &data->stand_in);
        start_file(transaction, model, &model->stand_in);
    }
    return (oo_output_pair){model->file, data->file, model->stand_in, data->stand_in};
}

/* Committing. */

static void prepare_file(const output *out, oo_output_file *file, bool durable)
{
    if (!file || !out->entry)
        return;
    set_access(out, file); /* again, as more inputs may have been read */
    if (durable)
        oo_output_file_sync(file);
}

/* Returns whether the files were synced. */
static bool prepare(const oo_transaction *transaction, bool durable)
{
    output *const *outputs = transaction->outputs.items;
    for (int i = 0; i < transaction->outputs.count; i++)
        durable |= outputs[i]->entry && exists(outputs[i]->entry);
    for (int i = 0; i < transaction->outputs.count; i++) {
        prepare_file(outputs[i], outputs[i]->file, durable);
        prepare_file(outputs[i], outputs[i]->stand_in, durable);
    }
    return durable;
}

static oo_locks *lock(const oo_transaction *transaction)
{
    OO_VEC(const char *) entries = {0};
    for (int i = 0; i < transaction->outputs.count; i++) {
        const output *out = transaction->outputs.items[i];
        if (out->entry && !out->model)
            OO_PUSH(transaction->arena, &entries, out->entry);
    }
    return oo_lock_outputs(transaction->arena, entries.items, entries.count);
}

static void add_replacements(oo_transaction *transaction, const output *out, oo_replacements *list)
{
    oo_arena *arena = transaction->arena;
    check_destination(transaction->ctx, out);
    const output *model = out->model;
    if (model) {
        oo_require_own_data(transaction->ctx, model->entry, out->entry);
        /* Without a bridge, this pair is another run's, which came while ours was written. Its
         * model goes first, so that it is never seen with our data. */
        if (exists(out->entry))
            OO_PUSH(arena, list,
                    (oo_replacement){model->path, model->entry, model->stand_in, out->stand_in});
    }
    OO_PUSH(arena, list, (oo_replacement){out->path, out->entry, out->file, NULL});
}

/* The data file that would be left without its model, and stand in the way of a later one. */
static const char *orphan_of(const oo_transaction *transaction, const output *out)
{
    if (!out->entry || out->role != OO_FILE_MODEL)
        return NULL;
    const char *data = oo_format(transaction->arena, "%s.data", out->entry);
    return !find_output(transaction, data) && oo_is_sole_reader(transaction->ctx, out->entry, data)
               ? data
               : NULL;
}

void oo_transaction_commit(oo_transaction *transaction, bool durable)
{
    /* Syncing is slow, so it comes before the locks. Another run may add files until then. */
    durable = prepare(transaction, durable);
    oo_locks *locks = lock(transaction);
    durable = prepare(transaction, durable);
    oo_replacements list = {0};
    OO_VEC(const char *) orphans = {0};
    for (int i = 0; i < transaction->outputs.count; i++) {
        const output *out = transaction->outputs.items[i];
        if (out->entry)
            add_replacements(transaction, out, &list);
        const char *orphan = orphan_of(transaction, out);
        if (orphan)
            OO_PUSH(transaction->arena, &orphans, orphan);
    }
    oo_replace_files(transaction->arena, list, durable);
    for (int i = 0; i < orphans.count; i++)
        unlink(orphans.items[i]);
    oo_unlock_outputs(locks);
    oo_transaction_discard(transaction);
}

/* Asking. */

const oo_output_file *oo_pending_weights(oo_ctx *ctx, const char *path)
{
    for (const oo_transaction *open = ctx->transaction; open; open = open->outer) {
        const output *out = find_output(open, oo_path_entry(open->arena, path));
        if (out && out->role == OO_FILE_WEIGHTS)
            return out->file;
    }
    return NULL;
}

bool oo_has_temporary_files(const oo_ctx *ctx)
{
    for (const oo_transaction *open = ctx->transaction; open; open = open->outer)
        for (int i = 0; i < open->outputs.count; i++)
            if (open->outputs.items[i]->file &&
                oo_output_file_has_name(open->outputs.items[i]->file))
                return true;
    return false;
}

void oo_transaction_set_replay(oo_transaction *transaction, bool is_replay)
{
    transaction->is_replay = is_replay;
}

bool oo_transaction_is_replay(const oo_transaction *transaction)
{
    return transaction->is_replay;
}
