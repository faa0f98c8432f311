/* A window that slides over an image, as in convolutions and pools. */
#pragma once

#include "ir/build/channel_layout.h"

/* The values are sizes, with one element for each spatial axis. */
typedef struct {
    int rank; /* spatial axes */
    oo_ints strides, dilations;
    oo_value *kernel;
    oo_value *image;
    oo_value *places;      /* how many positions the window takes */
    oo_value *begin, *end; /* padding, never negative */
    oo_ints pads;          /* both of those; empty if they are known only at run time */
} oo_window;

/* Reads the window of a node. `image` is what it slides over and `placed` has an element for each
 * position: a Conv's input and output, a ConvTranspose's output and input. False if a rank is
 * unknown or an attribute malformed. */
bool oo_window_of(oo_builder *b, const oo_node *node, oo_value *image, oo_value *placed,
                  oo_value *kernel, oo_window *window);
/* The same from sizes alone, for a node with explicit padding; it computes `places`. */
bool oo_window_over(oo_builder *b, const oo_node *node, oo_value *image_size, oo_value *kernel,
                    oo_window *window);
/* How much of the padded image lies beyond the last position; negative where that overhangs. False
 * if it is known only at run time. */
bool oo_window_slack(oo_builder *b, const oo_window *window, oo_ints *slack);

/* Pads the spatial axes of x, which start at `first_axis`, with zeros. */
oo_value *oo_build_window_padding(oo_builder *b, const oo_window *window, oo_value *x,
                                  int first_axis);
/* For [places..., kernel...], the coordinate along one axis of the padded image, times `pitch`.
 * The other axes have size 1. */
oo_value *oo_build_window_coordinates(oo_builder *b, const oo_window *window, int axis,
                                      oo_value *pitch);
/* For [places..., kernel...], the index into the flattened padded image. */
oo_value *oo_build_window_indices(oo_builder *b, const oo_window *window);
/* The start of each spatial axis of x, up to `size`. */
oo_value *oo_build_cropped(oo_builder *b, oo_value *x, oo_value *size);

/* Conv, whose result may have more than `places` positions; and its adjoint, of the image's size.
 */
oo_value *oo_build_window_sums(oo_builder *b, const oo_window *window, oo_value *image,
                               oo_value *weights, int64_t groups);
oo_value *oo_build_window_spread(oo_builder *b, const oo_window *window, oo_value *placed,
                                 oo_value *weights, int64_t groups);
