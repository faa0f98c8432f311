/* MatMulNBits' accuracy_level allows a kernel to round its input, as far as to int8. That error
 * would hide a rewrite's, and has no slope, so a check withdraws the permission. */
#pragma once

#include "ir/graph/model.h"

/* The model itself if no node has that permission; otherwise a copy. */
oo_model *oo_with_exact_kernels(oo_model *model);
