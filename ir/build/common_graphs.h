/* Small graphs that many rewrites build. Each emits nothing where it is proven to change nothing,
 * and works for dynamic shapes. Negative axes count from the end. */
#pragma once

#include "ir/build/builder.h"

oo_value *oo_build_shape(oo_builder *b, oo_value *x);
/* Some of x's dimensions as int64[n], and one as a rank-0 int64. */
oo_value *oo_build_dims(oo_builder *b, oo_value *x, oo_ints axes);
oo_value *oo_build_dim(oo_builder *b, oo_value *x, int64_t axis);
/* The product of those dimensions, at rank 0 and in x's element type. */
oo_value *oo_build_count(oo_builder *b, oo_value *x, oo_ints axes);

oo_value *oo_build_cast(oo_builder *b, oo_value *x, oo_dtype dtype);
oo_value *oo_build_cast_like(oo_builder *b, oo_value *x, oo_value *like);
/* `value` everywhere, in the shape and type of `like`; or in that type and a given shape. */
oo_value *oo_build_filled_like(oo_builder *b, double value, oo_value *like);
oo_value *oo_build_filled(oo_builder *b, double value, oo_value *like, oo_value *shape);

/* `shape` lists sizes and at most one -1; a zero in it is a size, not a copy. The target becomes a
 * constant where 0 and -1 can stand for its dynamic entries. */
oo_value *oo_build_reshape(oo_builder *b, oo_value *x, oo_value *shape);
oo_value *oo_build_reshape_like(oo_builder *b, oo_value *x, oo_value *like);
oo_value *oo_build_expand_like(oo_builder *b, oo_value *x, oo_value *like);
/* No axes means no change, for these three. */
oo_value *oo_build_unsqueeze(oo_builder *b, oo_value *x, oo_ints axes);
oo_value *oo_build_squeeze(oo_builder *b, oo_value *x, oo_ints axes);
oo_value *oo_build_sum(oo_builder *b, oo_value *x, oo_ints axes, bool keepdims);
/* Merges with a Transpose that made x. */
oo_value *oo_build_transpose(oo_builder *b, oo_value *x, oo_ints perm);
oo_value *oo_build_slice(oo_builder *b, oo_value *x, int64_t axis, int64_t start, int64_t end);
oo_value *oo_build_reversed(oo_builder *b, oo_value *x, int64_t axis);
oo_value *oo_build_gather(oo_builder *b, oo_value *x, int64_t axis, oo_value *indices);
oo_value *oo_build_concat(oo_builder *b, int64_t axis, oo_value *const *parts, int count);
/* int64 indices modulo the size of their axis. That may be zero, a divisor which a runtime may
 * refuse even if there is nothing to divide. */
oo_value *oo_build_wrapped(oo_builder *b, oo_value *indices, oo_value *size);

/* Sums x, which has a shape that `operand` was broadcast to, back to the operand's shape. */
oo_value *oo_build_unbroadcast(oo_builder *b, oo_value *x, oo_value *operand);
