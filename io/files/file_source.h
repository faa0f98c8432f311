/* Files that are read in pieces, as the sources of lazy payloads. */
#pragma once

#include "io/files/input_files.h"
#include "ir/types/tensor.h"

/* Opens the file now and holds it until the context is freed, so it may be replaced meanwhile.
 * "-" is standard input. Read it with `source->read`; reading past the end fails as truncated. */
const oo_source *oo_open_input(oo_ctx *ctx, const char *path, oo_file_role role, uint64_t *size);
/* The same for a file that no output may replace. */
const oo_source *oo_file_source(oo_ctx *ctx, const char *path, uint64_t *size);
/* Holds a duplicate of `descriptor`. `path` is for messages. */
const oo_source *oo_descriptor_source(oo_ctx *ctx, const char *path, int descriptor);
/* `data` must outlive the source. */
const oo_source *oo_memory_source(oo_arena *arena, const void *data);

/* A file that is opened only when read, and closed when too many of its pool are open. */
typedef struct oo_file_pool oo_file_pool;
typedef enum {
    OO_POOL_OF_DATA,   /* a model's */
    OO_POOL_OF_SHARDS, /* an index's */
} oo_pool_kind;
/* For the files that the one at `owner` names. They must lie where io/files/data_roots.h allows. */
oo_file_pool *oo_file_pool_new(oo_ctx *ctx, oo_pool_kind kind, const char *folder,
                               const char *owner);
/* `location` is relative to the folder. The same location gives the same source. */
const oo_source *oo_pooled_source(oo_file_pool *pool, const char *location);
/* Fails if the file cannot be read. */
uint64_t oo_pooled_size(oo_ctx *ctx, const oo_source *source);

/* These two are for the files that have become sources since `ctx->source_files` was `mark`. The
 * first goes on with nameless copies of them, so that they may change or go. The second closes
 * them, for a caller that has kept none of their tensors. */
void oo_copy_sources(oo_ctx *ctx, const struct oo_source_file *mark);
void oo_close_sources(oo_ctx *ctx, const struct oo_source_file *mark);

/* The descriptor behind a source, valid until another source is used; -1 if it is no file. */
int oo_source_descriptor(oo_ctx *ctx, const oo_source *source);
/* After reading that descriptor: fails if another program has written into the file. */
void oo_require_unchanged(oo_ctx *ctx, const oo_source *source);
