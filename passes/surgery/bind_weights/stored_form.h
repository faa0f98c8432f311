/* A checkpoint's tensor in the form that a model stores. Both are computed when they are read. */
#pragma once

#include "ir/types/tensor.h"

/* Every number of the float type `from` is one of `to`, too. */
bool oo_float_fits_in(oo_dtype from, oo_dtype to);
const oo_tensor *oo_widened_tensor(oo_ctx *ctx, const oo_tensor *tensor, oo_dtype to);
/* Of a matrix whose elements are whole bytes. */
const oo_tensor *oo_transposed_tensor(oo_ctx *ctx, const oo_tensor *matrix);
