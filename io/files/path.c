#include "io/files/path.h"

#include "base/strings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NAME_ATTEMPTS = 1000
};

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

bool oo_same_identity(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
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

static const char *temporary_name(oo_arena *arena, const char *folder, int attempt)
{
    return oo_format(arena, "%s/onnxopt-%ld-%d.tmp", folder, (long)getpid(), attempt);
}

bool oo_is_temporary_name(const char *name)
{
    return oo_glob_matches("onnxopt-*-*.tmp", name);
}

const char *oo_create_temporary(oo_arena *arena, const char *folder, mode_t mode, int *descriptor)
{
    for (int attempt = 0; attempt == 0 || (errno == EEXIST && attempt < NAME_ATTEMPTS); attempt++) {
        const char *name = temporary_name(arena, folder, attempt);
        *descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (*descriptor >= 0)
            return name;
    }
    return NULL;
}

const char *oo_link_temporary(oo_arena *arena, const char *folder, const char *existing, int flags)
{
    for (int attempt = 0; attempt == 0 || (errno == EEXIST && attempt < NAME_ATTEMPTS); attempt++) {
        const char *name = temporary_name(arena, folder, attempt);
        if (linkat(AT_FDCWD, existing, AT_FDCWD, name, flags) == 0)
            return name;
    }
    return NULL;
}

const char *oo_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}
