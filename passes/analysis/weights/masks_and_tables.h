/* Masks and position tables reach the same Add and Mul as weights do, so only their elements and
 * their names tell them apart. */
#pragma once

#include "ir/types/tensor.h"

/* These read a few elements of an ordinary weight. They are false for a tensor whose elements are
 * absent or would have to be computed. */
bool oo_is_uniform(oo_ctx *ctx, const oo_tensor *tensor);
/* In a few thousand elements from all over it, or in all of a smaller one. */
bool oo_sample_has_zero(oo_ctx *ctx, const oo_tensor *tensor);
/* Zeros and one other number, or a number so low that Softmax gives it no share. */
bool oo_holds_mask(oo_ctx *ctx, const oo_tensor *tensor);
/* Row p has the cosines, the sines, or both in turn, of p times some frequencies. Not one half of
 * each: that is how modules such as Whisper start an embedding, which is a parameter. */
bool oo_holds_rotations(oo_ctx *ctx, const oo_tensor *tensor);
/* A vector that falls from 1 towards 0. */
bool oo_holds_frequencies(oo_ctx *ctx, const oo_tensor *tensor);
/* The last row ends in equal steps, as ALiBi's penalties do. */
bool oo_holds_distances(oo_ctx *ctx, const oo_tensor *tensor);

/* Element `index` of a float tensor whose elements are at hand. */
double oo_peek_element(oo_ctx *ctx, const oo_tensor *tensor, int64_t index);
bool oo_can_peek(oo_ctx *ctx, const oo_tensor *tensor);
