/* The inputs that data seldom holds: empty caches, an attention mask and positions. */
#pragma once

#include "io/weights/safetensors.h"
#include "ir/graph/model.h"

typedef enum {
    OO_SUPPLY_NONE,
    OO_SUPPLY_CACHE,
    OO_SUPPLY_CACHE_SWITCH,
    OO_SUPPLY_MASK,
    OO_SUPPLY_POSITIONS,
} oo_supply_kind;

/* How to make one input. Other inputs go by their names. */
typedef struct {
    oo_supply_kind kind;
    oo_dtype dtype;
    int rank;
    const char *tokens; /* it has the batch's size and the number of new tokens */
    const char *cache;  /* one that grows, if they have one */
    int cache_axis;
    const char *mask;    /* of positions, if they have one */
    const int64_t *dims; /* of an empty cache, with -1 for the batch's size */
    int64_t longest;     /* of a cache: the most tokens that its reader can place, if not zero */
    bool pads_right;     /* of a mask: the model counts its ones, and takes them to come first */
} oo_supply;

/* For an input of a model that has been inferred. */
oo_supply oo_plan_supply(const oo_model *model, const oo_value *input);
/* `batch` maps names to tensors, and has the tokens. This many tokens are cached and new. */
int64_t oo_total_length(const oo_supply *supply, const oo_map *batch);
const oo_tensor *oo_supplied_tensor(oo_arena *arena, const oo_supply *supply, const oo_map *batch);
