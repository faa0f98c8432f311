/* Paths of files. */
#pragma once

#include "base/arena.h"

#include <sys/stat.h>

/* "." if the path has no slash. */
const char *oo_path_folder(oo_arena *arena, const char *path);
const char *oo_path_name(const char *path);
/* Absolute and without symbolic links; NULL, with errno set, if the path leads nowhere. */
const char *oo_path_resolved(oo_arena *arena, const char *path);
/* The same for its folder alone: the entry that a rename to `path` would replace. */
const char *oo_path_entry(oo_arena *arena, const char *path);
/* Ignores the case of ASCII letters; `ending` is in lower case. */
bool oo_path_ends_with(const char *path, const char *ending);
bool oo_same_identity(const struct stat *a, const struct stat *b);
/* The open descriptor that an output's path stands for, or -1. It may well be a regular file. */
int oo_path_descriptor(const char *path);
/* `path` is a device, a pipe or an open descriptor, so no file can be put beside it. */
bool oo_path_is_stream(const char *path);
/* False for an input that arrives through a pipe, which must not be given the current folder. */
bool oo_path_has_folder(const char *path);
/* Fails with "cannot ACTION: " and what errno says. */
_Noreturn void oo_fail_errno(oo_ctx *ctx, const char *path, const char *action);

/* These give a new name in `folder`; NULL, with errno set, if they fail. The first creates a file
 * and opens it, and the second links `existing` there, with the flags of linkat. */
const char *oo_create_temporary(oo_arena *arena, const char *folder, mode_t mode, int *descriptor);
const char *oo_link_temporary(oo_arena *arena, const char *folder, const char *existing, int flags);
bool oo_is_temporary_name(const char *name);
/* $TMPDIR, or else /tmp. */
const char *oo_temporary_folder(void);
