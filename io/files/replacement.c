#include "io/files/replacement.h"

#include "io/files/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *folder;
    bool existed;
    const char *backup; /* a second name of the old file */
} former_state;

typedef struct {
    oo_arena *arena;
    oo_replacements steps;
    former_state *before;
    int done;
    bool durable;
} progress;

/* Makes renames reach the disk in their order. Not every file system can. */
static void sync_folder(const progress *job, int step)
{
    int descriptor =
        job->durable ? open(job->before[step].folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        (void)fsync(descriptor);
        close(descriptor);
    }
}

static bool undo_step(const progress *job, int step)
{
    const former_state *old = &job->before[step];
    const char *entry = job->steps.items[step].entry;
    if (old->existed ? !old->backup || rename(old->backup, entry) != 0 : unlink(entry) != 0)
        return false;
    sync_folder(job, step);
    return true;
}

/* Backwards, so that it passes only through states that were whole on the way there. */
static void undo(void *argument)
{
    progress *job = argument;
    if (job->before[job->done].backup)
        unlink(job->before[job->done].backup);
    while (job->done > 0 && undo_step(job, job->done - 1))
        job->done--;
    for (int i = 0; i < job->done; i++)
        if (job->steps.items[i].needed)
            oo_output_file_keep(job->steps.items[i].needed);
}

static void take_step(progress *job)
{
    const oo_replacement *step = &job->steps.items[job->done];
    former_state *old = &job->before[job->done];
    struct stat status;
    old->folder = oo_path_folder(job->arena, step->entry);
    old->existed = lstat(step->entry, &status) == 0;
    if (old->existed && job->done + 1 < job->steps.count) /* the last step is never undone */
        old->backup = oo_link_temporary(job->arena, old->folder, step->entry, 0);
    if (step->file ? !oo_output_file_move(step->file) : unlink(step->entry) != 0)
        oo_fail_errno(oo_arena_ctx(job->arena), step->path, "write");
    sync_folder(job, job->done++);
}

void oo_replace_files(oo_arena *arena, oo_replacements steps, bool durable)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    for (int i = 0; i < steps.count; i++)
        if (steps.items[i].file)
            oo_output_file_close(steps.items[i].file);
    progress job = {arena, steps, OO_NEW_ARRAY(arena, former_state, steps.count + 1), 0, durable};
    oo_cleanup undoing;
    oo_defer(ctx, &undoing, undo, &job);
    while (job.done < steps.count)
        take_step(&job);
    oo_cleanup_cancel(ctx, &undoing);
    for (int i = 0; i < steps.count; i++)
        if (job.before[i].backup)
            unlink(job.before[i].backup);
}
