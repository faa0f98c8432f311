/* The weights that a new linear layer starts with. */
#pragma once

#include "ir/types/tensor.h"

/* Uniform within 1/sqrt(inputs) of zero, as in PyTorch's nn.Linear. Each name has its own numbers.
 */
const oo_tensor *oo_linear_start(oo_arena *arena, oo_dtype dtype, oo_ints dims, int64_t inputs,
                                 int64_t seed, const char *name);
