/* The lines of joint's summary on what it does not train. */
#pragma once

#include "passes/analysis/parameters.h"
#include "passes/manager/pass.h"

typedef struct {
    int count;
    oo_names lines;
    const char *warning;         /* or NULL */
    const oo_node *merged_layer; /* one that also stands for a layer whose weights are gone */
} oo_left_out;

/* Names every weight and every sizeable float tensor that is not chosen, with the reason. `chosen`
 * and `frozen` are by value id. */
oo_left_out oo_describe_left_out(oo_arena *arena, const oo_weight_survey *survey,
                                 const bool *chosen, const bool *frozen);
