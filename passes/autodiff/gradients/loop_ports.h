/* What Loop and Scan have in common, and which of their values take part in a gradient.
 *
 * Input i of the node feeds input i of the body. After a Loop's count and condition come the
 * carried values, and then a Scan's scanned ones. */
#pragma once

#include "passes/autodiff/tape.h"

typedef enum {
    OO_CARRY_INERT,     /* no gradient passes through it */
    OO_CARRY_ACTIVE,    /* the backward pass carries its gradient */
    OO_CARRY_UNCHANGED, /* the body hands it on as it is, so it is as good as captured */
} oo_carry;

typedef struct {
    oo_graph *body;
    bool is_loop;
    int first_input, first_output; /* of the carried values, in the body */
    int carried;
    oo_carry *carry; /* for each carried value */
} oo_iteration;

/* False, with the step's `why_not` set, if the body does not fit the node. */
bool oo_analyse_iteration(oo_backward *step, oo_iteration *iteration);
/* A Loop that ends by its count alone. */
bool oo_runs_to_count(const oo_node *loop);
