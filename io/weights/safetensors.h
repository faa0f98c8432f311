/* Weight files in the safetensors format. Payloads stream both ways. */
#pragma once

#include "ir/types/tensor.h"

typedef struct {
    const char *name;
    const oo_tensor *tensor;
} oo_named_tensor;
typedef OO_VEC(oo_named_tensor) oo_named_tensors;

/* A regular file that starts as a safetensors file does, or one whose name says that it is one or
 * an index of shards. */
bool oo_is_safetensors(oo_ctx *ctx, const char *path);
/* `path` is a safetensors file or the JSON index of several. The tensors are in the order that it
 * lists them, and their payloads stay on disk. Names are as oo_json_spelling gives them. */
oo_named_tensors oo_read_safetensors(oo_ctx *ctx, const char *path);
/* That entry of the file's metadata. NULL if it has none, or is an index of shards. */
const char *oo_safetensors_note(oo_ctx *ctx, const char *path, const char *key);

/* Adds the file to the context's transaction, which a pipeline always has. Names must be distinct.
 * Those of the `notes` that have a value go into the file's metadata. */
void oo_write_safetensors(oo_ctx *ctx, const char *path, oo_named_tensors tensors,
                          const oo_property *notes, int note_count);
