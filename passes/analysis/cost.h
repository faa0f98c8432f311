/* What it costs to save a value, and to compute one again. */
#pragma once

#include "ir/graph/model.h"

/* Whatever might not give the same result twice is expensive. */
oo_cost oo_cost_of_node(const oo_node *node);

/* Every size that is not a constant, a sequence's length too, counts as `nominal`. */
double oo_nominal_bytes(const oo_type *type, int64_t nominal);
