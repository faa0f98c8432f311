/* The index of a checkpoint that is split over several safetensors files. */
#pragma once

#include "ir/types/tensor.h"

typedef struct {
    const char *tensor, *shard;
} oo_shard_entry;
typedef OO_VEC(oo_shard_entry) oo_shard_index;

/* The file starts as a JSON object does. */
bool oo_is_shard_index(oo_ctx *ctx, const oo_source *source, uint64_t size);
/* The entries of its "weight_map", in order, with distinct tensors. `path` is for messages. */
oo_shard_index oo_read_shard_index(oo_ctx *ctx, const char *path, const oo_source *source,
                                   uint64_t size);
