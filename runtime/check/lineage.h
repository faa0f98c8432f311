/* What lies behind a value, as far as it decides how closely two runs can agree. */
#pragma once

#include "ir/graph/model.h"

typedef struct {
    oo_dtype precision; /* the coarsest float type on the way; OO_DOUBLE if there is none */
    bool random;
    bool stepped; /* rounds or compares floats, so it can jump where an input moves a little */
    bool quantized;
    bool selects; /* a size depends on elements, and can be zero */
} oo_lineage;

/* By value id, for the main graph. */
oo_lineage *oo_trace_lineage(oo_arena *arena, oo_model *model);
/* Of all the main graph's outputs together. */
oo_lineage oo_lineage_of_outputs(oo_arena *arena, oo_model *model);
/* What the node itself adds, with its subgraphs or its function. */
oo_lineage oo_lineage_of_node(oo_arena *arena, const oo_node *node);
/* The relative spacing of a `precision`. */
double oo_epsilon(oo_dtype precision);
