/* The integers that an input may hold, as labels or as indices. */
#pragma once

#include "ir/graph/model.h"

typedef struct {
    const char *what; /* NULL if any will do */
    int64_t low, high;
    bool has_ignored;
    int64_t ignored;
    bool skips_first; /* no position predicts the first of a sequence */
} oo_allowed_range;

/* For an input of a model that has been inferred. */
oo_allowed_range oo_allowed_range_of(const oo_value *input);
