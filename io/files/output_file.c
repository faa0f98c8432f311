#include "io/files/output_file.h"

#include "io/files/file_source.h"
#include "io/files/input_files.h"
#include "io/files/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 1 << 18,
    KERNEL_COPY_FROM = 1 << 16, /* smaller payloads are not worth a flush */
    KERNEL_COPY_CHUNK = 1 << 30,
};

struct oo_output_file {
    oo_ctx *ctx;
    oo_arena *arena;
    const char *path;
    const char *entry;     /* NULL for a stream */
    const char *temporary; /* NULL while the file has no name */
    const char *handle;    /* a path that leads to a file with no name */
    int descriptor;
    bool finished, synced, kernel_cannot_copy;
    char *buffer;
    size_t buffered;
    uint64_t size;
    /* Room for the largest computed payload so far. Fresh pages for each cost as much as the copy.
     */
    oo_arena *workspace;
    char *room;
    size_t room_size;
};

static _Noreturn void fail_write(const oo_output_file *file)
{
    oo_fail_errno(file->ctx, file->path, "write");
}

oo_output_file *oo_output_file_new(oo_arena *arena, const char *path, const char *entry)
{
    oo_output_file *file = OO_NEW(arena, oo_output_file);
    *file = (oo_output_file){.ctx = oo_arena_ctx(arena),
                             .arena = arena,
                             .path = path,
                             .entry = entry,
                             .descriptor = -1,
                             .buffer = oo_alloc_raw(arena, BUFFER_SIZE)};
    return file;
}

/* A file with no name leaves nothing behind when the process is killed. */
static bool open_nameless(oo_output_file *file, const char *folder, mode_t mode)
{
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (file->descriptor >= 0)
        file->handle = oo_format(file->arena, "/proc/self/fd/%d", file->descriptor);
#else
    (void)folder, (void)mode;
#endif
    return file->handle != NULL;
}

static void open_regular(oo_output_file *file)
{
    const char *folder = oo_path_folder(file->arena, file->entry);
    mode_t mode = 0666 & oo_permitted_mode(file->ctx, NULL, true);
    if (!open_nameless(file, folder, mode))
        file->temporary = oo_create_temporary(file->arena, folder, mode, &file->descriptor);
}

static void open_stream(oo_output_file *file)
{
    int named = oo_path_descriptor(file->path);
    file->descriptor =
        named >= 0 ? fcntl(named, F_DUPFD_CLOEXEC, 0) : open(file->path, O_WRONLY | O_CLOEXEC);
}

void oo_output_file_open(oo_output_file *file)
{
    if (file->entry)
        open_regular(file);
    else
        open_stream(file);
    if (file->descriptor < 0)
        fail_write(file);
}

/* Returns the old file's mode, less what it gave to a group that the new one cannot have. */
static mode_t take_over(const oo_output_file *file, const struct stat *old)
{
    if (fchown(file->descriptor, old->st_uid, old->st_gid) == 0 ||
        fchown(file->descriptor, (uid_t)-1, old->st_gid) == 0)
        return old->st_mode;
    return old->st_mode & (~(mode_t)S_IRWXG | (old->st_mode & S_IRWXO) << 3);
}

void oo_output_file_set_access(oo_output_file *file, const char *predecessor, bool holds_data)
{
    struct stat old;
    struct stat own;
    bool inherits = lstat(predecessor, &old) == 0 && S_ISREG(old.st_mode);
    mode_t mode = inherits ? take_over(file, &old) : 0;
    if (fstat(file->descriptor, &own) != 0)
        fail_write(file);
    if (!inherits) /* what a symbolic link leads to is not replaced, but may be private */
        mode = own.st_mode & (stat(predecessor, &old) == 0 ? old.st_mode | S_IRWXU : own.st_mode);
    mode &= oo_permitted_mode(file->ctx, &own.st_gid, holds_data);
    if (mode != (own.st_mode & 0777))
        (void)fchmod(file->descriptor, mode); /* some file systems have no modes */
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
    if (file->entry && size > BUFFER_SIZE)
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
    if (from < 0 || size < KERNEL_COPY_FROM || !file->entry || file->kernel_cannot_copy)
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
        if (!file->workspace)
            file->workspace = oo_arena_open(file->ctx);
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
    size_t done = copy_in_kernel(file, from, tensor->offset, tensor->size);
    if (done > 0)
        oo_require_unchanged(file->ctx, tensor->source);
    while (done < tensor->size) {
        oo_progress(file->ctx, "save", 0);
        size_t chunk = make_room(file, tensor->size - done);
        oo_tensor_read(file->ctx, tensor, done, chunk, file->buffer + file->buffered);
        file->buffered += chunk;
        file->size += chunk;
        done += chunk;
    }
}

void oo_output_file_copy(oo_output_file *file, const oo_output_file *finished)
{
    for (size_t done = copy_in_kernel(file, finished->descriptor, 0, finished->size);
         done < finished->size;) {
        size_t chunk = make_room(file, finished->size - done);
        ssize_t got =
            pread(finished->descriptor, file->buffer + file->buffered, chunk, (off_t)done);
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

void oo_output_file_finish(oo_output_file *file)
{
    flush(file);
    if (file->workspace)
        oo_arena_close(file->workspace);
    file->finished = true;
}

const oo_source *oo_output_file_source(const oo_output_file *file)
{
    return oo_descriptor_source(file->ctx, file->path, file->descriptor);
}

const char *oo_output_file_name(oo_output_file *file)
{
    if (!file->temporary)
        file->temporary = oo_link_temporary(file->arena, oo_path_folder(file->arena, file->entry),
                                            file->handle, AT_SYMLINK_FOLLOW);
    if (!file->temporary)
        fail_write(file);
    return file->temporary;
}

bool oo_output_file_has_name(const oo_output_file *file)
{
    return file->temporary != NULL;
}

void oo_output_file_sync(oo_output_file *file)
{
    if (!file->synced && fsync(file->descriptor) != 0 && errno != EINVAL)
        fail_write(file);
    file->synced = true;
}

void oo_output_file_close(oo_output_file *file)
{
    if (!file->finished)
        oo_fail(file->ctx, OO_ERROR_INTERNAL, "an output was left unfinished");
    oo_output_file_name(file);
    /* Network file systems report a full disk only now. */
    int closed = close(file->descriptor);
    file->descriptor = -1;
    if (closed != 0)
        fail_write(file);
}

bool oo_output_file_move(oo_output_file *file)
{
    if (rename(file->temporary, file->entry) != 0)
        return false;
    file->temporary = NULL;
    return true;
}

void oo_output_file_keep(oo_output_file *file)
{
    file->temporary = NULL;
}

void oo_output_file_release(oo_output_file *file)
{
    if (file && file->descriptor >= 0)
        close(file->descriptor);
    if (file && file->temporary)
        unlink(file->temporary);
}
