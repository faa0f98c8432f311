/* The files that a context has read. Outputs must not replace them, nor be open to more readers. */
#pragma once

#include "base/arena.h"

#include <sys/stat.h>

typedef enum {
    OO_FILE_OTHER,
    OO_FILE_MODEL,
    OO_FILE_DATA, /* named by a model or by an index of shards */
    OO_FILE_WEIGHTS,
    OO_FILE_PLUGIN,
} oo_file_role;

typedef struct oo_input_file {
    oo_file_role role;
    const char *entry; /* as oo_path_entry gives it; NULL for a descriptor, such as stdin */
    struct stat status;
    const struct oo_input_file *owner; /* of data: the file that names it, if there is one */
    bool was_read;                     /* of data, which is noted before that */
    bool is_closed;                    /* so another file may have taken its number */
    const struct oo_input_file *older;
} oo_input_file;

/* Remembers a regular file until the context is freed. Gives NULL for any other. */
oo_input_file *oo_note_input(oo_ctx *ctx, oo_input_file input);
/* The file at `path` was read, or has since taken the place of one that was. */
bool oo_is_input(const oo_input_file *input, const char *path);
/* The newest such input of this role, or NULL. */
const oo_input_file *oo_find_input(const oo_ctx *ctx, const char *path, oo_file_role role);
/* Fails if the output `path`, which is the file `existing`, is an input that it may not replace. A
 * model may replace a model, and weights may replace weights. Data may replace the data of `model`,
 * the path that its model goes to. */
void oo_protect_inputs(oo_ctx *ctx, const char *path, const struct stat *existing,
                       oo_file_role role, const char *model);
/* Likewise if an open descriptor, which may be -1, writes into any input. */
void oo_protect_from_stream(oo_ctx *ctx, const char *path, int descriptor);

/* Some bytes of a data file have been read, and so may be anywhere in a model. */
bool oo_data_was_read(const oo_ctx *ctx);
/* The permission bits that an output may have, so that whoever can read it could read the inputs.
 * With `group` NULL, the output's group is taken to be theirs. Data files count if `holds_data`. */
mode_t oo_permitted_mode(const oo_ctx *ctx, const gid_t *group, bool holds_data);
