/* Reading an image between its pixels. Interpolation is separable, so each axis gives its own taps,
 * and their outer product picks the pixels. */
#pragma once

#include "ir/build/channel_layout.h"

/* The pixels that contribute to some points. The values broadcast to [points..., taps], and the
 * first axis of the points says which image each lies in. */
typedef struct {
    oo_value *index;  /* int64 */
    oo_value *weight; /* NULL for 1 */
    oo_value *inside; /* NULL for true; elsewhere the pixel is 0, whatever its index */
} oo_taps;

/* `at` holds pixel coordinates, [points..., 1]. */
oo_taps oo_nearest_taps(oo_builder *b, oo_value *at);
oo_taps oo_linear_taps(oo_builder *b, oo_value *at);
oo_taps oo_cubic_taps(oo_builder *b, oo_value *at);
/* Whether low <= x <= high; and x moved into that range. The bounds have x's type. */
oo_value *oo_build_between(oo_builder *b, oo_value *x, oo_value *low, oo_value *high);
oo_value *oo_build_clamped(oo_builder *b, oo_value *x, oo_value *low, oo_value *high);
/* The last index along an axis, at rank 0. */
oo_value *oo_build_last_index(oo_builder *b, oo_value *x, int axis);

/* The weighted pixels of x, [points..., taps, channels], given the taps along each of its spatial
 * axes. `images` is an int64 vector: the image of each point along the first axis, or NULL where
 * that axis is the batch. */
oo_value *oo_build_taps(oo_builder *b, oo_value *x, oo_value *images, const oo_taps *axes);
