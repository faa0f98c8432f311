/* One vector for each sample, from a sequence or an image of them. */
#pragma once

#include "ir/build/builder.h"
#include "passes/manager/pass.h"

typedef struct {
    oo_value *value;
    int rank;
    const char *description; /* for the summary */
} oo_pooled;

/* Pools as the run's pool= and mask= say, and puts the features, which lie along `axis`, last.
 * `type` is the value's, and has a rank. */
oo_pooled oo_build_pooled(oo_run *run, oo_builder *b, oo_value *value, const oo_type *type,
                          int axis);
