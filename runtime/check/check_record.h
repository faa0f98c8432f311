/* What a check was asked to do, and what it has found. */
#pragma once

#include "io/weights/safetensors.h"
#include "runtime/check/findings.h"

typedef struct {
    oo_tolerance tolerance; /* a negative member is chosen by element type */
    oo_named_tensors given; /* the user's inputs */
    const struct oo_runtime *runtime;
    const char *path;
    oo_bytes copy; /* of a model that cannot be read twice */

    /* Filled as the check goes on, so there are some after a failure too. */
    oo_check_findings findings;
    OO_VEC(const char *) omissions; /* what the check left out, and why */
    int trial_count;
    int probed_nodes; /* whose gradients were checked one by one */
} oo_check;
