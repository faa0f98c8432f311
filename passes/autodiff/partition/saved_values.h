/* Choosing what the forward half of a joint graph hands to the backward half. */
#pragma once

#include "passes/analysis/cost.h"

/* Gradients, and the optimizer's results if there are any. */
bool oo_is_backward_output(const oo_output *output);
/* Seeds and the optimizer's state. */
bool oo_is_backward_input(const oo_value *input);

/* The values of least total size from which the backward half can compute the rest, repeating only
 * forward nodes of at most `recomputed` work. They are in the graph's order, and depend only on its
 * data flow, its types and the roles of its inputs and outputs. */
oo_values oo_choose_saved(oo_arena *arena, oo_model *model, oo_cost recomputed, int64_t nominal);
