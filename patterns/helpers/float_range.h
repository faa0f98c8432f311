/* Whether a constant that a rule computes still fits its float type. */
#pragma once

#include "ir/graph/graph.h"

/* False also for a tensor that holds no floats, or whose payload is not available. */
bool oo_all_finite(oo_ctx *ctx, const oo_tensor *tensor);

/* False if the node overflowed, or lost digits that matter to underflow, in computing `result` from
 * `inputs`. The runtime would not have, since it applies the constants one after another. */
bool oo_stays_in_range(const oo_node *node, const oo_tensor *const *inputs,
                       const oo_tensor *result);
