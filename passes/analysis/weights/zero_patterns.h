/* What the exact zeros of a weight say of where they came from. */
#pragma once

#include "ir/types/tensor.h"

typedef struct {
    /* More than chance gives, and not those of a tensor that starts as zeros or as an identity. */
    bool is_telling;
    bool looks_initial;     /* all zeros, or like an identity, whatever mask it was given */
    bool has_negative_zero; /* as a product with a mask has, and no filled tensor */
    bool is_scattered;      /* not all in whole rows, columns or filters */
    /* Bool, and false where they are, if they fill a matrix's triangle or a kernel's taps and
     * nothing else; or NULL. */
    const oo_tensor *regular_mask;
} oo_zero_pattern;

/* Of an ordinary weight it reads a sample alone, and of one whose elements are absent nothing. */
oo_zero_pattern oo_zero_pattern_of(oo_ctx *ctx, const oo_tensor *tensor, bool is_kernel);
/* Bool, and false at every zero. */
const oo_tensor *oo_mask_of_zeros(oo_ctx *ctx, const oo_tensor *tensor);
