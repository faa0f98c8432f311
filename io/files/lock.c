/* An output is replaced by renaming, and may not exist yet, so the lock is on a file beside it. */
#include "io/files/lock.h"

#include "io/files/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    const char *path;
    int descriptor;
    bool is_ours;
} lock_file;

struct oo_locks {
    oo_ctx *ctx;
    lock_file *files;
    int count;
    oo_cleanup cleanup;
};

static void release_file(lock_file *file)
{
    if (file->is_ours)
        unlink(file->path);
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

static void release(void *argument)
{
    oo_locks *locks = argument;
    for (int i = 0; i < locks->count; i++)
        release_file(&locks->files[i]);
}

/* False if another run holds it. */
static bool try_lock(lock_file *file)
{
    const int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    file->descriptor = open(file->path, O_RDWR | O_CREAT | flags, 0666);
    if (file->descriptor < 0) /* another user's */
        file->descriptor = open(file->path, O_RDONLY | flags);
    if (file->descriptor < 0)
        return true;
    if (flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return false;
    /* The last holder may have removed the file after we opened it. */
    struct stat locked;
    struct stat named;
    file->is_ours = fstat(file->descriptor, &locked) == 0 && lstat(file->path, &named) == 0 &&
                    oo_same_identity(&locked, &named);
    return file->is_ours;
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const lock_file *)left)->path, ((const lock_file *)right)->path);
}

oo_locks *oo_lock_outputs(oo_arena *arena, const char *const *entries, int count)
{
    oo_locks *locks = OO_NEW(arena, oo_locks);
    lock_file *files = OO_NEW_ARRAY(arena, lock_file, count);
    for (int i = 0; i < count; i++) {
        files[i].descriptor = -1;
        files[i].path = oo_format(arena, "%s/.%.200s.onnxopt-lock",
                                  oo_path_folder(arena, entries[i]), oo_path_name(entries[i]));
    }
    /* Every run takes them in one order, so none waits for a run that waits for it. */
    qsort(files, (size_t)count, sizeof *files, by_path);
    *locks = (oo_locks){.ctx = oo_arena_ctx(arena), .files = files, .count = count};
    oo_defer(locks->ctx, &locks->cleanup, release, locks);
    for (int i = 0; i < count; i++) {
        if (i > 0 && by_path(&files[i - 1], &files[i]) == 0)
            continue;
        while (!try_lock(&files[i])) {
            release_file(&files[i]);
            oo_progress(locks->ctx, "waiting for another run", 0);
            nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        }
    }
    return locks;
}

void oo_unlock_outputs(oo_locks *locks)
{
    oo_cleanup_run(locks->ctx, &locks->cleanup);
}
