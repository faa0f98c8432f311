/* What it costs to save a value, and to compute one again. */
#pragma once

#include "ir/graph/model.h"

typedef enum {
    OO_WORK_NONE,      /* constants and shapes */
    OO_WORK_CHEAP,     /* views, copies and elementwise operators */
    OO_WORK_MODERATE,  /* a few sweeps over the input: reductions, normalisations, pooling */
    OO_WORK_EXPENSIVE, /* everything else, and whatever might not give the same result twice */
} oo_work;

oo_work oo_work_of(const oo_node *node);

/* Every size that is not a constant, a sequence's length too, counts as `nominal`. */
double oo_nominal_bytes(const oo_type *type, int64_t nominal);
