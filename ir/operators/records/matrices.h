/* The shape of a matrix product, which a runtime's own operators share with the standard's. */
#pragma once

#include "ir/infer/shape_rule.h"

/* As numpy.matmul has it. Unranked unless both have at least one axis. */
oo_dims oo_product_shape(oo_ctx *ctx, const oo_dims *a, const oo_dims *b);
