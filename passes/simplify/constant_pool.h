/* Storing constants as initializers, equal ones once. */
#pragma once

#include "ir/graph/model.h"

/* Start one as `oo_constant_pool pool = {.values = {.arena = arena}}`. */
typedef struct {
    oo_map values;
    bool complete; /* it has seen the initializers that the model already had */
} oo_constant_pool;

/* Enters the model's initializers that are surely no parameters, and with `merge` replaces those
 * that repeat another. Returns how many it replaced. */
int oo_pool_initializers(oo_constant_pool *pool, oo_model *model, bool merge);
/* The place for a value of `graph` that holds the tensor: set if there is one there or in an
 * enclosing graph, else empty. NULL if the tensor cannot be shared. */
oo_value **oo_pool_find(oo_constant_pool *pool, oo_graph *graph, const oo_tensor *tensor);

/* Going by its type and shape, no parameter could hold this tensor. */
bool oo_is_plain_constant(const oo_tensor *tensor);
/* A new initializer; or with `share`, an equal one from the pool if there is one. */
oo_value *oo_store_constant(oo_constant_pool *pool, oo_graph *graph, const oo_tensor *tensor,
                            bool share);
/* Redirects the uses of a node's output to such an initializer. The node stays. */
oo_value *oo_replace_with_constant(oo_constant_pool *pool, oo_value *old, const oo_tensor *tensor,
                                   bool share);
/* After `source` was pruned, passes its name and metadata to the weight that was made from it. */
void oo_inherit_weight_name(oo_value *weight, oo_value *source);
/* A Cast that would turn a quantised or half-precision weight into a larger one. */
bool oo_widens_weight(const oo_tensor *tensor, oo_dtype to);

/* Constants of up to this many elements are shapes and settings, not weights. */
enum {
    OO_TINY_TENSOR = 8
};
