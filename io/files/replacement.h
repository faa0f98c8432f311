/* Renames several files into place, and puts the old ones back if that fails. */
#pragma once

#include "io/files/output_file.h"

typedef struct {
    const char *path, *entry; /* as given, and as oo_path_entry gives it */
    oo_output_file *file;     /* NULL removes the old file */
    oo_output_file *needed;   /* NULL, or a temporary file that `file` refers to */
} oo_replacement;
typedef OO_VEC(oo_replacement) oo_replacements;

/* In order. With `durable`, each rename reaches the disk before the next. Where the old files
 * cannot be put back, as on a file system without hard links, the earlier steps stay made. */
void oo_replace_files(oo_arena *arena, oo_replacements steps, bool durable);
