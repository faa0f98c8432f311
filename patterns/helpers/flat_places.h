/* Addressing elements by their place in a flattened tensor, which needs only the oldest Gather. */
#pragma once

#include "ir/build/builder.h"

/* 0, 1, 2, ... in the shape of x, whose rank is known. Each axis is counted on its own, as counting
 * is slow in an opset without Range. */
oo_value *oo_build_flat_places(oo_builder *b, oo_value *x);
