#include "io/path.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *oo_path_folder(oo_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : oo_memdup(arena, path, (size_t)(slash - path));
}

const char *oo_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *oo_path_resolved(oo_arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? oo_strdup(arena, resolved) : NULL;
}

const char *oo_path_entry(oo_arena *arena, const char *path)
{
    const char *folder = oo_path_resolved(arena, oo_path_folder(arena, path));
    if (!folder)
        return NULL;
    return oo_format(arena, "%s/%s", folder[1] ? folder : "", oo_path_name(path));
}

bool oo_path_ends_with(const char *path, const char *ending)
{
    size_t length = strlen(path);
    if (length < strlen(ending))
        return false;
    for (const char *at = path + length - strlen(ending); *at; at++, ending++)
        if ((*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at) != *ending)
            return false;
    return true;
}

bool oo_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int oo_path_descriptor(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    if (strcmp(path, "/dev/stdout") == 0 || strcmp(path, "-") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    for (int i = 0; i < OO_COUNT(folders); i++) {
        size_t length = strlen(folders[i]);
        if (strncmp(path, folders[i], length) != 0)
            continue;
        char *end = NULL;
        long number = strtol(path + length, &end, 10);
        if (end != path + length && !*end && number >= 0 && number <= INT32_MAX)
            return (int)number;
    }
    return -1;
}

bool oo_path_is_stream(const char *path)
{
    struct stat status;
    return oo_path_descriptor(path) >= 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

bool oo_path_has_folder(const char *path)
{
    return !oo_path_is_stream(path) && strcmp(path, "/dev/stdin") != 0;
}

void oo_fail_errno(oo_ctx *ctx, const char *path, const char *action)
{
    const char *cause = strerror(errno);
    const char *message = oo_format(ctx->arena, "cannot %s: %s", action, cause);
    oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_IO, .file = path, .message = message});
}
