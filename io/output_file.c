#include "io/output_file.h"

#include "io/file_source.h"
#include "io/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 1 << 18,
    KERNEL_COPY_FROM = 1 << 16, /* smaller payloads are not worth a flush */
    KERNEL_COPY_CHUNK = 1 << 30,
    NAME_ATTEMPTS = 1000,
};

struct oo_output_file {
    oo_ctx *ctx;
    oo_arena *arena;
    const char *path;
    const char *temporary; /* NULL while the file has no name */
    const char *handle;    /* a path that leads to a file with no name */
    int descriptor;
    bool is_stream, replaces, synced, kernel_cannot_copy;
    char *buffer;
    size_t buffered;
    uint64_t size;
    /* Room for the largest computed payload so far. Fresh pages for each cost as much as the copy.
     */
    oo_arena *workspace;
    char *room;
    size_t room_size;
    oo_cleanup cleanup;
};

static _Noreturn void fail_write(const oo_output_file *file)
{
    oo_fail_errno(file->ctx, file->path, "write");
}

static void release(void *argument)
{
    oo_output_file *file = argument;
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->temporary)
        unlink(file->temporary);
}

/* Gives the file a temporary name, creating the file too unless it is open already. */
static void name_temporary(oo_output_file *file)
{
    const char *folder = oo_path_folder(file->arena, file->path);
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        const char *name =
            oo_format(file->arena, "%s/onnxopt-%ld-%d.tmp", folder, (long)getpid(), attempt);
        if (!file->handle)
            file->descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->handle ? linkat(AT_FDCWD, file->handle, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0
                         : file->descriptor >= 0) {
            file->temporary = name;
            return;
        }
        if (errno != EEXIST)
            break;
    }
    fail_write(file);
}

/* A file with no name leaves nothing behind when the process is killed. */
static bool open_nameless(oo_output_file *file)
{
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor =
            open(oo_path_folder(file->arena, file->path), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (file->descriptor >= 0)
        file->handle = oo_format(file->arena, "/proc/self/fd/%d", file->descriptor);
#endif
    return file->handle != NULL;
}

static void open_regular(oo_output_file *file)
{
    struct stat old;
    file->replaces = stat(file->path, &old) == 0;
    if (file->replaces && S_ISDIR(old.st_mode)) {
        errno = EISDIR;
        fail_write(file);
    }
    if (!file->replaces && (errno != ENOENT || !*oo_path_name(file->path)))
        fail_write(file);
    if (!open_nameless(file))
        name_temporary(file);
    if (file->replaces)
        (void)fchmod(file->descriptor, old.st_mode & 0777); /* some file systems have no modes */
}

static void open_stream(oo_output_file *file)
{
    int named = oo_path_descriptor(file->path);
    file->descriptor =
        named >= 0 ? fcntl(named, F_DUPFD_CLOEXEC, 0) : open(file->path, O_WRONLY | O_CLOEXEC);
    if (file->descriptor < 0)
        fail_write(file);
}

oo_output_file *oo_output_file_open(oo_arena *arena, const char *path)
{
    oo_output_file *file = OO_NEW(arena, oo_output_file);
    file->ctx = oo_arena_ctx(arena);
    file->arena = arena;
    file->path = oo_strdup(arena, path);
    file->buffer = oo_alloc_raw(arena, BUFFER_SIZE);
    file->descriptor = -1;
    file->is_stream = oo_path_is_stream(path);
    file->workspace = oo_arena_open(file->ctx);
    oo_defer(file->ctx, &file->cleanup, release, file);
    if (file->is_stream)
        open_stream(file);
    else
        open_regular(file);
    return file;
}

static void write_through(oo_output_file *file, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file->descriptor, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            fail_write(file);
    }
}

static void flush(oo_output_file *file)
{
    write_through(file, file->buffer, file->buffered);
    file->buffered = 0;
}

void oo_output_file_reserve(oo_output_file *file, uint64_t size)
{
#ifdef __linux__
    /* A failure is left for the writes to report. */
    if (!file->is_stream && size > BUFFER_SIZE)
        (void)fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, 0, (off_t)size);
#else
    (void)file, (void)size;
#endif
}

void oo_output_file_write(oo_output_file *file, const void *data, size_t size)
{
    if (size > BUFFER_SIZE - file->buffered)
        flush(file);
    if (size >= BUFFER_SIZE) {
        write_through(file, data, size);
    } else if (size) {
        memcpy(file->buffer + file->buffered, data, size);
        file->buffered += size;
    }
    file->size += size;
}

/* Returns how much was copied. Whatever stopped it, the ordinary copy of the rest will report. */
static size_t copy_in_kernel(oo_output_file *file, int from, uint64_t offset, size_t size)
{
    size_t done = 0;
#ifdef __linux__
    if (from < 0 || size < KERNEL_COPY_FROM || file->is_stream || file->kernel_cannot_copy)
        return 0;
    flush(file);
    while (done < size && !file->kernel_cannot_copy) {
        oo_progress(file->ctx, "save", 0); /* a chance to interrupt a long copy */
        off_t position = (off_t)(offset + done);
        size_t chunk = size - done < KERNEL_COPY_CHUNK ? size - done : KERNEL_COPY_CHUNK;
        ssize_t copied = copy_file_range(from, &position, file->descriptor, NULL, chunk, 0);
        if (copied > 0)
            done += (size_t)copied;
        else
            file->kernel_cannot_copy = true;
    }
    file->size += done;
#else
    (void)file, (void)from, (void)offset, (void)size;
#endif
    return done;
}

/* Returns how many of `wanted` bytes now fit in the buffer. */
static size_t make_room(oo_output_file *file, size_t wanted)
{
    if (wanted > BUFFER_SIZE - file->buffered)
        flush(file);
    return wanted < BUFFER_SIZE ? wanted : BUFFER_SIZE;
}

static const void *compute(oo_output_file *file, const oo_tensor *tensor)
{
    if (tensor->size > file->room_size) {
        oo_arena_reset(file->workspace);
        file->room = oo_alloc_raw(file->workspace, tensor->size);
        file->room_size = tensor->size;
    }
    oo_tensor_read(file->ctx, tensor, 0, tensor->size, file->room);
    return file->room;
}

void oo_output_file_write_tensor(oo_output_file *file, const oo_tensor *tensor)
{
    if (!tensor->size)
        return;
    if (tensor->data || tensor->source->computed) {
        oo_output_file_write(file, tensor->data ? tensor->data : compute(file, tensor),
                             tensor->size);
        return;
    }
    int from = oo_source_descriptor(file->ctx, tensor->source);
    for (size_t done = copy_in_kernel(file, from, tensor->offset, tensor->size);
         done < tensor->size;) {
        oo_progress(file->ctx, "save", 0);
        size_t chunk = make_room(file, tensor->size - done);
        oo_tensor_read(file->ctx, tensor, done, chunk, file->buffer + file->buffered);
        file->buffered += chunk;
        file->size += chunk;
        done += chunk;
    }
}

void oo_output_file_copy(oo_output_file *file, const oo_output_file *staged)
{
    for (size_t done = copy_in_kernel(file, staged->descriptor, 0, staged->size);
         done < staged->size;) {
        size_t chunk = make_room(file, staged->size - done);
        ssize_t got = pread(staged->descriptor, file->buffer + file->buffered, chunk, (off_t)done);
        if (got <= 0)
            fail_write(file);
        file->buffered += (size_t)got;
        file->size += (size_t)got;
        done += (size_t)got;
    }
}

static void write_to_sink(void *user, const void *data, size_t size)
{
    oo_output_file_write(user, data, size);
}

oo_sink oo_output_file_sink(oo_output_file *file)
{
    return (oo_sink){write_to_sink, file};
}

uint64_t oo_output_file_size(const oo_output_file *file)
{
    return file->size;
}

const char *oo_output_file_stage(oo_output_file *file)
{
    flush(file);
    if (!file->synced && fsync(file->descriptor) != 0 && errno != EINVAL)
        fail_write(file);
    file->synced = true;
    if (!file->temporary)
        name_temporary(file);
    return file->temporary;
}

static void finish(oo_output_file *file)
{
    oo_cleanup_run(file->ctx, &file->cleanup);
    oo_arena_close(file->workspace);
}

void oo_output_file_keep(oo_output_file *file)
{
    file->temporary = NULL;
    finish(file);
}

/* Makes renames reach the disk in their order. Not every file system can. */
static void sync_folder(const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        (void)fsync(descriptor);
        close(descriptor);
    }
}

static void move_into_place(oo_output_file *file)
{
    const char *folder = oo_path_folder(file->arena, file->path);
    if (file->replaces)
        oo_output_file_stage(file);
    else if (!file->temporary)
        name_temporary(file);
    /* Network file systems report a full disk only now. */
    int closed = close(file->descriptor);
    file->descriptor = -1;
    if (closed != 0 || rename(file->temporary, file->path) != 0)
        fail_write(file);
    file->temporary = NULL;
    if (file->synced)
        sync_folder(folder);
}

void oo_output_file_commit(oo_output_file *file)
{
    flush(file);
    if (!file->is_stream)
        move_into_place(file);
    finish(file);
}
