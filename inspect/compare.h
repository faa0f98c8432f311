/* What differs between two models, or two sets of weights. */
#pragma once

#include "inspect/summary.h"
#include "inspect/weight_list.h"
#include "ir/types/tensor_difference.h"

/* A side's description is NULL where that side lacks the entry. */
typedef struct {
    const char *what; /* input, output or opset */
    const char *name, *before, *after;
} oo_interface_change;
typedef OO_VEC(oo_interface_change) oo_interface_changes;

typedef struct {
    const oo_weight *before, *after; /* one may be NULL */
    oo_difference difference;        /* if neither is */
} oo_weight_pair;
typedef OO_VEC(oo_weight_pair) oo_weight_pairs;

/* Every weight of either side, paired by name. `before` counts as the expected side. */
oo_weight_pairs oo_compare_weights(oo_arena *arena, oo_weights before, oo_weights after,
                                   oo_tolerance tolerance);
bool oo_weight_pair_passes(const oo_weight_pair *pair);

static inline const char *oo_weight_pair_name(const oo_weight_pair *pair)
{
    return pair->before ? pair->before->name : pair->after->name;
}

typedef struct {
    oo_interface_changes interface; /* by name: types, kinds and targets, and the imported opsets */
    oo_operator_changes operators;
    oo_weight_pairs weights;
    const char *graph; /* the hunks of a unified diff */
} oo_comparison;

/* Fills in all but the weights, which it takes as given. It changes `after` for a while, and a
 * failure leaves it changed. */
void oo_compare_models(oo_arena *arena, oo_comparison *found, oo_model *before, oo_model *after);
int oo_count_differing_weights(oo_weight_pairs pairs);
bool oo_found_no_difference(const oo_comparison *found);
