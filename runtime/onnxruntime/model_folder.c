#include "runtime/onnxruntime/model_folder.h"

#include "base/strings.h"
#include "io/files/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define PREFIX "onnxopt-loading-"

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Closes the descriptor, and so gives up the lock. */
static void remove_folder(int parent, const char *name, int descriptor)
{
    DIR *listing = fdopendir(descriptor);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (oo_glob_matches("*" OO_TEMPORARY_MODEL "*", entry->d_name) ||
            oo_is_temporary_name(entry->d_name))
            (void)unlinkat(descriptor, entry->d_name, 0);
    (void)unlinkat(parent, name, AT_REMOVEDIR);
    if (listing)
        closedir(listing);
    else
        close(descriptor);
}

static void remove_own_folder(void *argument)
{
    const oo_model_folder *folder = argument;
    remove_folder(AT_FDCWD, folder->path, folder->descriptor);
}

/* False if another process has taken it for abandoned before it was locked. */
static bool make_locked(oo_arena *arena, oo_model_folder *folder)
{
    folder->path = oo_format(arena, "%s/" PREFIX "XXXXXX", oo_temporary_folder());
    if (!mkdtemp(folder->path))
        oo_fail_errno(oo_arena_ctx(arena), oo_temporary_folder(), "make a temporary folder");
    folder->descriptor = open_folder(AT_FDCWD, folder->path);
    if (folder->descriptor < 0 && errno != ENOENT)
        oo_fail_errno(oo_arena_ctx(arena), folder->path, "open");
    if (folder->descriptor < 0)
        return false;
    while (flock(folder->descriptor, LOCK_EX) != 0 && errno == EINTR)
        continue;
    if (access(folder->path, F_OK) == 0)
        return true;
    close(folder->descriptor);
    return false;
}

void oo_open_model_folder(oo_arena *arena, oo_model_folder *folder)
{
    while (!make_locked(arena, folder))
        continue;
    oo_defer(oo_arena_ctx(arena), &folder->removal, remove_own_folder, folder);
}

void oo_remove_abandoned_folders(void)
{
    DIR *listing = opendir(oo_temporary_folder());
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int descriptor = oo_glob_matches(PREFIX "??????", entry->d_name)
                             ? open_folder(dirfd(listing), entry->d_name)
                             : -1;
        struct stat status;
        if (descriptor < 0)
            continue;
        if (fstat(descriptor, &status) == 0 && status.st_uid == geteuid() &&
            !(status.st_mode & (S_IRWXG | S_IRWXO)) && flock(descriptor, LOCK_EX | LOCK_NB) == 0)
            remove_folder(dirfd(listing), entry->d_name, descriptor);
        else
            close(descriptor);
    }
    closedir(listing);
}
