/* What differs between two models, or two sets of weights. */
#pragma once

#include "inspect/weight_list.h"
#include "ir/types/tensor_difference.h"

/* A side's description is NULL where that side lacks the entry. */
typedef struct {
    const char *what; /* input, output or opset */
    const char *name, *before, *after;
} oo_interface_change;
typedef OO_VEC(oo_interface_change) oo_interface_changes;

/* By name: types, kinds and targets, and the imported opsets. */
oo_interface_changes oo_compare_interfaces(oo_arena *arena, const oo_model *before,
                                           const oo_model *after);

typedef struct {
    const oo_weight *before, *after; /* one may be NULL */
    oo_difference difference;        /* if neither is */
} oo_weight_pair;
typedef OO_VEC(oo_weight_pair) oo_weight_pairs;

/* Every weight of either side, paired by name. `before` counts as the expected side. */
oo_weight_pairs oo_compare_weights(oo_arena *arena, oo_weights before, oo_weights after,
                                   oo_tolerance tolerance);
bool oo_weight_pair_passes(const oo_weight_pair *pair);

/* Gives the later model the earlier one's tensor wherever their shapes and types agree, so that
 * their texts differ in structure alone. */
void oo_equalize_weights(oo_weight_pairs pairs);
