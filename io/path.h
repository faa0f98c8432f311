/* Paths of files. */
#pragma once

#include "ir/arena.h"

/* "." if the path has no slash. */
const char *oo_path_folder(oo_arena *arena, const char *path);
const char *oo_path_name(const char *path);
/* Ignores the case of ASCII letters; `ending` is in lower case. */
bool oo_path_ends_with(const char *path, const char *ending);
/* Both exist and lead to one file. */
bool oo_same_file(const char *a, const char *b);
/* Fails with "cannot ACTION: " and what errno says. */
_Noreturn void oo_fail_errno(oo_ctx *ctx, const char *path, const char *action);
