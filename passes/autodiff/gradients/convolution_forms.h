/* The choice of form for a convolution's gradients. The target's thresholds make it, and every form
 * computes what the plain one in grad_convolution.c does. */
#pragma once

#include "ir/build/sliding_window.h"

typedef struct {
    oo_window window;
    oo_value *weights;
    int64_t groups;
    oo_ints kernel; /* empty unless the weights' shape is static */
} oo_convolution;

static inline oo_value *oo_swap_leading_axes(oo_builder *b, oo_value *x)
{
    return oo_build_move_axis(b, x, 0, 1);
}

/* The gradients of the image and of the weights. NULL where the target prefers the plain form.
 * `tight` says that the positions fill the padded image, but for less than a stride. */
oo_value *oo_build_preferred_spread(oo_builder *b, const oo_convolution *conv, oo_value *placed);
oo_value *oo_build_preferred_correlation(oo_builder *b, const oo_convolution *conv, oo_value *image,
                                         oo_value *placed, bool tight);

/* For a Conv in which the batch stands for the channels. If the target needs it, an empty batch
 * gains a sample of zeros. */
void oo_guard_empty_batch(oo_builder *b, const oo_window *window, oo_value **image,
                          oo_value **placed);
