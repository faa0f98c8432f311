/* Which inputs of a decoder are its key-value cache, its tokens and its mask. */
#pragma once

#include "ir/graph/model.h"

typedef struct {
    oo_values caches; /* none if the model is no such decoder */
    const oo_value *tokens, *mask;
    const oo_value *cache_switch; /* of a merged decoder, such as use_cache_branch */
    bool fused;                   /* an operator outside the standard reads the cache */
    int head_size;                /* for caches that do not declare it; 0 if all do */
} oo_decoder;

oo_decoder oo_find_decoder(oo_arena *arena, const oo_model *model);
/* The axis that counts a cache's tokens; -1 if the input is no cache that grows. */
int oo_cache_length_axis(const oo_value *input);
/* A cache that holds just a window of the tokens has that size from the start. Zero for others. */
int64_t oo_cache_window(const oo_value *cache);
/* A cache that does not declare it has the head size of what its reader makes of it. Negative if
 * that is not known either. */
int64_t oo_cache_head_size(const oo_value *cache);
