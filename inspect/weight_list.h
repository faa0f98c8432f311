/* A model's weights, listed and counted without being read. */
#pragma once

#include "io/weights/safetensors.h"
#include "ir/graph/model.h"

/* A tensor that a model stores, in an initializer or in a node's attribute. */
typedef struct {
    const char *name; /* unique in the model */
    const oo_tensor *tensor;
    oo_value *initializer;
    oo_node *node;
    const char *attr;
} oo_weight;
typedef OO_VEC(oo_weight) oo_weights;

/* Of all graphs and functions; a sparse tensor gives its values and its indices. */
oo_weights oo_list_weights(oo_arena *arena, oo_model *model);
oo_weights oo_weights_of_file(oo_arena *arena, oo_named_tensors tensors);

typedef struct {
    const char *label;
    int64_t tensors, elements;
    uint64_t bytes;
} oo_weight_total;
typedef OO_VEC(oo_weight_total) oo_weight_totals;

/* Parameters, buffers and so on, also those that are inputs without a value, by their declared
 * shapes. Kinds that the model lacks are left out. */
oo_weight_totals oo_totals_by_role(oo_arena *arena, oo_model *model);
oo_weight_totals oo_totals_by_dtype(oo_arena *arena, oo_weights weights);
