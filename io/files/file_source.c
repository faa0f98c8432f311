#include "io/files/file_source.h"

#include "base/map.h"
#include "base/strings.h"
#include "io/files/data_roots.h"
#include "io/files/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPEN_FILES = 8,
    SPOOL_CHUNK = 1 << 18,
};

typedef struct oo_source_file {
    oo_source source;
    const char *path;
    int descriptor; /* -1 while closed */
    oo_file_pool *pool;
    bool seen;
    struct stat identity; /* once seen */
    oo_input_file *noted;
    bool owner_replaced;         /* before it was seen, so it may be the new owner's */
    struct oo_source_file *copy; /* which is read in its place, from `start` on */
    uint64_t start;
    struct oo_source_file *older;
    oo_cleanup closer;
} source_file;

struct oo_file_pool {
    oo_ctx *ctx;
    const oo_input_file *owner;
    oo_pool_kind kind;
    oo_data_roots roots;
    oo_map by_location;
    source_file *open[OPEN_FILES];
    int next_slot;
    oo_cleanup closer;
};

static void close_file(void *argument)
{
    source_file *file = argument;
    if (file && file->descriptor >= 0) {
        close(file->descriptor);
        file->descriptor = -1;
    }
}

static void close_pool(void *argument)
{
    oo_file_pool *pool = argument;
    for (int i = 0; i < OPEN_FILES; i++)
        close_file(pool->open[i]);
}

static const struct {
    const char *file, *outside, *nowhere;
} pool_words[] = {
    [OO_POOL_OF_DATA] = {"external data file", "it resolves outside the model's folder",
                         "the model has no folder to find it in"},
    [OO_POOL_OF_SHARDS] = {"shard", "it resolves outside the index's folder",
                           "the index has no folder to find it in"},
};

static bool is_unchanged(const struct stat *before, const struct stat *now)
{
    return oo_same_identity(before, now) && before->st_size == now->st_size &&
           before->st_mtim.tv_sec == now->st_mtim.tv_sec &&
           before->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

/* Returns why the file cannot be used, or NULL. */
static const char *check_identity(source_file *file)
{
    struct stat now;
    if (fstat(file->descriptor, &now) != 0)
        return strerror(errno);
    if (!S_ISREG(now.st_mode))
        return "it is not a regular file";
    if (file->owner_replaced || (file->seen && !is_unchanged(&file->identity, &now)))
        return "it has changed since the model was loaded";
    file->seen = true;
    file->identity = now;
    return NULL;
}

/* Returns why the file cannot be opened, or NULL. */
static const char *open_pooled(source_file *file)
{
    oo_file_pool *pool = file->pool;
    char resolved[PATH_MAX];
    if (file->descriptor >= 0 || !pool)
        return NULL;
    if (!pool->roots.folder)
        return pool_words[pool->kind].nowhere;
    if (!realpath(file->path, resolved))
        return errno == ENOENT ? "it is missing (no such file)" : strerror(errno);
    if (!oo_roots_contain(&pool->roots, resolved))
        return pool_words[pool->kind].outside;

    close_file(pool->open[pool->next_slot]);
    pool->open[pool->next_slot] = NULL;
    /* Without O_NONBLOCK a named pipe would hang here. */
    file->descriptor = open(resolved, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    const char *why = file->descriptor < 0 ? strerror(errno) : check_identity(file);
    if (why) {
        close_file(file);
        return why;
    }
    pool->open[pool->next_slot] = file;
    pool->next_slot = (pool->next_slot + 1) % OPEN_FILES;
    return NULL;
}

static int descriptor_of(oo_ctx *ctx, source_file *file)
{
    if (file->copy)
        return file->copy->descriptor;
    const char *why = open_pooled(file);
    if (why)
        oo_fail(ctx, OO_ERROR_IO, "cannot read %s %s: %s", pool_words[file->pool->kind].file,
                oo_quoted(ctx->arena, file->path), why);
    return file->descriptor;
}

static _Noreturn void fail_short(oo_ctx *ctx, const source_file *file, uint64_t needed)
{
    static const char pointer[] = "version https://git-lfs";
    char head[sizeof pointer] = "";
    bool is_pointer = pread(file->descriptor, head, sizeof head - 1, 0) > 0 &&
                      memcmp(head, pointer, sizeof head) == 0;
    oo_fail(ctx, OO_ERROR_MODEL, "%s %s is truncated: too short for data up to byte %" PRIu64 "%s",
            file->pool ? pool_words[file->pool->kind].file : "file",
            oo_quoted(ctx->arena, file->path), needed,
            is_pointer ? " (it is a git-lfs pointer: run `git lfs pull`)" : "");
}

void oo_require_unchanged(oo_ctx *ctx, const oo_source *source)
{
    const source_file *file = (const source_file *)source;
    struct stat now;
    if (file->seen && fstat(file->descriptor, &now) == 0 && !is_unchanged(&file->identity, &now))
        oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_IO,
                                      .file = file->path,
                                      .message = "the file has changed while it was being read"});
}

static void read_file(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size, void *out)
{
    source_file *file = (source_file *)source;
    int descriptor = descriptor_of(ctx, file);
    if (file->noted && file->pool)
        file->noted->was_read = true;
    if (file->copy && offset + size > (uint64_t)file->identity.st_size)
        fail_short(ctx, file, offset + size);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, (char *)out + done, size - done,
                            (off_t)(file->start + offset + done));
        if (got == 0)
            fail_short(ctx, file, offset + size);
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            oo_fail_errno(ctx, file->path, "read");
    }
    oo_require_unchanged(ctx, source);
}

static bool pooled_available(oo_ctx *ctx, const oo_source *source)
{
    (void)ctx;
    return open_pooled((source_file *)source) == NULL;
}

oo_file_pool *oo_file_pool_new(oo_ctx *ctx, oo_pool_kind kind, const char *folder,
                               const char *owner)
{
    oo_file_pool *pool = OO_NEW(ctx->arena, oo_file_pool);
    pool->ctx = ctx;
    pool->by_location.arena = ctx->arena;
    pool->kind = kind;
    if (owner)
        pool->owner =
            oo_find_input(ctx, owner, kind == OO_POOL_OF_DATA ? OO_FILE_MODEL : OO_FILE_WEIGHTS);
    if (owner && !pool->owner) /* its data is as safe as a file that no output may replace */
        pool->owner = oo_find_input(ctx, owner, OO_FILE_OTHER);
    pool->roots = oo_find_data_roots(ctx->arena, folder, owner);
    oo_on_close(ctx, &pool->closer, close_pool, pool);
    return pool;
}

/* The file is opened later, and by then another run may have replaced it. Such a run replaces the
 * owner first, so the file that is here while the owner still is, is the right one. */
static void note_pooled(source_file *file)
{
    const oo_file_pool *pool = file->pool;
    if (!pool->roots.folder)
        return;
    file->seen = stat(file->path, &file->identity) == 0;
    if (file->seen)
        file->noted = oo_note_input(pool->ctx, (oo_input_file){.role = OO_FILE_DATA,
                                                               .entry = file->path,
                                                               .status = file->identity,
                                                               .owner = pool->owner});
    struct stat owner;
    file->owner_replaced =
        pool->owner && pool->owner->entry &&
        (stat(pool->owner->entry, &owner) != 0 || !oo_same_identity(&owner, &pool->owner->status));
}

static source_file *new_file(oo_ctx *ctx, const char *path)
{
    source_file *file = OO_NEW(ctx->arena, source_file);
    *file = (source_file){
        .source.read = read_file, .path = path, .descriptor = -1, .older = ctx->source_files};
    ctx->source_files = file;
    return file;
}

const oo_source *oo_pooled_source(oo_file_pool *pool, const char *location)
{
    oo_arena *arena = pool->ctx->arena;
    void **slot = oo_map_name_slot(&pool->by_location, location);
    if (!*slot) {
        const char *path = pool->roots.folder
                               ? oo_format(arena, "%s/%s", pool->roots.folder, location)
                               : oo_strdup(arena, location);
        source_file *file = new_file(pool->ctx, path);
        file->source.available = pooled_available;
        file->pool = pool;
        note_pooled(file);
        *slot = file;
    }
    return *slot;
}

uint64_t oo_pooled_size(oo_ctx *ctx, const oo_source *source)
{
    source_file *file = (source_file *)source;
    descriptor_of(ctx, file);
    return (uint64_t)file->identity.st_size;
}

static source_file *new_held_file(oo_ctx *ctx, const char *path)
{
    source_file *file = new_file(ctx, oo_strdup(ctx->arena, path));
    oo_on_close(ctx, &file->closer, close_file, file);
    return file;
}

/* A file that has no name. */
static source_file *new_copy(oo_ctx *ctx, const char *path)
{
    source_file *copy = new_held_file(ctx, path);
    char *name = oo_format(ctx->arena, "%s/onnxopt-XXXXXX", oo_temporary_folder());
    copy->descriptor = mkostemp(name, O_CLOEXEC);
    if (copy->descriptor < 0 || unlink(name) != 0)
        oo_fail_errno(ctx, name, "create a temporary file");
    return copy;
}

static void append(oo_ctx *ctx, const source_file *copy, const char *data, size_t size)
{
    errno = ENOSPC; /* what a partial write means */
    if (write(copy->descriptor, data, size) != (ssize_t)size)
        oo_fail_errno(ctx, oo_temporary_folder(), "write a temporary file");
}

/* A pipe cannot be read twice, so it is copied. */
static source_file *spool(oo_ctx *ctx, source_file *stream, uint64_t *size)
{
    source_file *copy = new_copy(ctx, stream->path);
    oo_arena *arena = oo_arena_open(ctx);
    char *chunk = oo_alloc_raw(arena, SPOOL_CHUNK);
    *size = 0;
    for (ssize_t got; (got = read(stream->descriptor, chunk, SPOOL_CHUNK)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            oo_fail_errno(ctx, stream->path, "read");
        *size += (uint64_t)got;
        if (*size > INT32_MAX)
            oo_fail(ctx, OO_ERROR_LIMIT, "the input passes the limit of 2 GiB for a pipe");
        append(ctx, copy, chunk, (size_t)got);
    }
    oo_arena_close(arena);
    close_file(stream);
    return copy;
}

static void let_go(source_file *file)
{
    close_file(file);
    for (int i = 0; file->pool && i < OPEN_FILES; i++)
        if (file->pool->open[i] == file)
            file->pool->open[i] = NULL;
    if (file->noted)
        file->noted->is_closed = true;
}

void oo_close_sources(oo_ctx *ctx, const source_file *mark)
{
    for (; ctx->source_files != mark; ctx->source_files = ctx->source_files->older)
        let_go(ctx->source_files);
}

/* All go into one copy, since a model may have more data files than a process may hold open. */
void oo_copy_sources(oo_ctx *ctx, const source_file *mark)
{
    source_file *newest = ctx->source_files, *copy = NULL;
    oo_arena *arena = oo_arena_open(ctx);
    char *chunk = oo_alloc_raw(arena, SPOOL_CHUNK);
    for (source_file *file = newest; file != mark; file = file->older) {
        if (file->copy || !file->seen || open_pooled(file) || file->descriptor < 0)
            continue;
        copy = copy ? copy : new_copy(ctx, file->path);
        uint64_t start = (uint64_t)lseek(copy->descriptor, 0, SEEK_CUR);
        for (uint64_t done = 0, size = (uint64_t)file->identity.st_size; done < size;) {
            size_t piece = size - done < SPOOL_CHUNK ? (size_t)(size - done) : SPOOL_CHUNK;
            read_file(ctx, &file->source, done, piece, chunk);
            append(ctx, copy, chunk, piece);
            done += piece;
        }
        let_go(file);
        file->source.available = NULL;
        file->copy = copy;
        file->start = start;
    }
    oo_arena_close(arena);
}

const oo_source *oo_descriptor_source(oo_ctx *ctx, const char *path, int descriptor)
{
    source_file *file = new_held_file(ctx, path);
    file->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (file->descriptor < 0)
        oo_fail_errno(ctx, path, "open");
    return &file->source;
}

const oo_source *oo_open_input(oo_ctx *ctx, const char *path, oo_file_role role, uint64_t *size)
{
    bool is_stdin = strcmp(path, "-") == 0;
    source_file *file = new_held_file(ctx, is_stdin ? "<stdin>" : path);
    file->descriptor =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    oo_input_file input = {.role = role};
    if (file->descriptor < 0 || fstat(file->descriptor, &input.status) != 0)
        oo_fail_errno(ctx, file->path, "open");
    input.entry = oo_path_has_folder(path) ? oo_path_entry(ctx->arena, path) : NULL;
    file->noted = oo_note_input(ctx, input);
    if (!S_ISREG(input.status.st_mode) || lseek(file->descriptor, 0, SEEK_CUR) != 0)
        return &spool(ctx, file, size)->source;
    file->seen = true;
    file->identity = input.status;
    *size = (uint64_t)input.status.st_size;
    return &file->source;
}

const oo_source *oo_file_source(oo_ctx *ctx, const char *path, uint64_t *size)
{
    return oo_open_input(ctx, path, OO_FILE_OTHER, size);
}

int oo_source_descriptor(oo_ctx *ctx, const oo_source *source)
{
    source_file *file = (source_file *)source;
    return source->read == read_file && !file->copy ? descriptor_of(ctx, file) : -1;
}

typedef struct {
    oo_source source;
    const char *data;
} memory_source;

static void read_memory(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                        void *out)
{
    (void)ctx;
    if (size)
        memcpy(out, ((const memory_source *)source)->data + offset, size);
}

const oo_source *oo_memory_source(oo_arena *arena, const void *data)
{
    memory_source *memory = OO_NEW(arena, memory_source);
    *memory = (memory_source){{.read = read_memory}, data};
    return &memory->source;
}
