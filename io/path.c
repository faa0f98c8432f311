#include "io/path.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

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

void oo_fail_errno(oo_ctx *ctx, const char *path, const char *action)
{
    const char *cause = strerror(errno);
    const char *message = oo_format(ctx->arena, "cannot %s: %s", action, cause);
    oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_IO, .file = path, .message = message});
}
