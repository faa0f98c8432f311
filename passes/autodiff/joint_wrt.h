/* What `joint` differentiates with respect to: its options wrt= and freeze=, resolved. */
#pragma once

#include "passes/analysis/weights/tied_weights.h"
#include "passes/manager/pass.h"

typedef struct {
    oo_values values;
    oo_ties ties; /* among the values */
} oo_wrt;

/* The values become inputs, as do buffers and lifted constants, and every input gets its role. */
oo_wrt oo_choose_wrt(oo_run *run);
