/* Rearranging tensors laid out as [batch, channels, spatial...]. Their ranks must be known. A size
 * is an int64[n] value, which the builder makes a constant where it can. */
#pragma once

#include "ir/build/common_graphs.h"

/* x, with a rank that inference knows if it knew none. */
oo_value *oo_build_ranked(oo_builder *b, oo_value *x, int rank);

oo_ints oo_repeated(oo_builder *b, int64_t value, int count);
oo_ints oo_joined(oo_builder *b, oo_ints first, oo_ints second);
/* 2, 3, ..., rank - 1 */
oo_ints oo_spatial_axes(oo_builder *b, const oo_value *x);
oo_value *oo_build_spatial_size(oo_builder *b, oo_value *x);
/* The product of the dimensions from `first` to before `end`, as int64[1]. */
oo_value *oo_build_span(oo_builder *b, oo_value *x, int first, int end);
/* Merges runs of neighbouring axes: OO_INTS(1, 2) turns [a, b, c] into [a, b*c]. A run of no axes
 * gives a dimension of 1. */
oo_value *oo_build_merged(oo_builder *b, oo_value *x, oo_ints runs);
oo_value *oo_build_move_axis(oo_builder *b, oo_value *x, int from, int to);
/* 0, step, ..., (count - 1) * step. Both operands are int64, of rank 0. */
oo_value *oo_build_multiples(oo_builder *b, oo_value *count, oo_value *step);
/* Element `index` of a vector, at rank 0. */
oo_value *oo_build_item(oo_builder *b, oo_value *vector, int index);
/* Lines a vector up with the channels of a tensor of that rank. */
oo_value *oo_build_by_channel(oo_builder *b, oo_value *vector, int rank);

/* Reshapes to the concatenation of some sizes. */
#define OO_RESHAPE(b, x, ...) oo_build_reshape_to((b), OO_OPERANDS((x), __VA_ARGS__))
oo_value *oo_build_reshape_to(oo_builder *b, oo_value *const *operands, int count);
