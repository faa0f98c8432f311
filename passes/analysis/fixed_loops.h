/* Loops whose iterations can be written out. */
#pragma once

#include "ir/build/builder.h"

/* A Loop has a trip count and a condition before its carried values, and so has its body. */
enum {
    OO_FIRST_CARRIED = 2
};

/* How often a Loop runs; -1 unless the node is one and that is a constant. */
int oo_fixed_trips(const oo_node *node);
/* A constant for the body's counter or condition. */
oo_value *oo_build_loop_counter(oo_builder *b, const oo_value *input, oo_dtype dtype, int value);
/* Joins what the iterations gave along a new axis. */
oo_value *oo_build_stack(oo_builder *b, oo_values slices, int64_t axis);
