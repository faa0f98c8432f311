/* Inputs for a decoder with a key-value cache, whose sizes depend on one another in ways that its
 * declarations do not say. */
#pragma once

#include "runtime/check/trial.h"

typedef struct {
    oo_values caches; /* none if the model is no such decoder */
    const oo_value *tokens, *mask;
    const oo_value *cache_switch; /* of a merged decoder, such as use_cache_branch */
    bool fused;                   /* an operator outside the standard reads the cache */
    int head_size;                /* for caches that do not declare it; 0 if all do */
} oo_decoder;

oo_decoder oo_find_decoder(oo_arena *arena, const oo_model *model);
/* Some cache's last axis is dynamic, and is not its length. */
bool oo_hides_head_size(const oo_decoder *decoder);
/* Gives the trial a cache of `past` tokens, and a mask over those and the new ones. */
void oo_size_decoder(oo_trial *trial, const oo_decoder *decoder, int past);
