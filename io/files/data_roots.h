/* Where the files that another file names may lie, so that a model cannot read whatever it likes.
 */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *folder; /* where names are looked up, resolved; NULL for nowhere */
    OO_VEC(const char *) linked_folders;
} oo_data_roots;

/* `owner` is the path of the file that holds the names. It and `folder` may be NULL. */
oo_data_roots oo_find_data_roots(oo_arena *arena, const char *folder, const char *owner);
/* `resolved` has no symbolic links in it. */
bool oo_roots_contain(const oo_data_roots *roots, const char *resolved);
