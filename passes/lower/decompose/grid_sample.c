/* GridSample and DeformConv, as weighted sums of gathered pixels. Their gradients come from these.
 */
#include "ir/build/sliding_window.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/decompose/sampling.h"
#include "patterns/rule.h"

#include <string.h>

static void pad_with_zeros(oo_builder *b, oo_taps *taps, oo_value *last)
{
    taps->inside = oo_build_between(b, taps->index, oo_build_int(b, 0), last);
}

/* Mirrors at the centres of the outer pixels if `aligned`, else at their edges. */
static oo_value *reflected(oo_builder *b, oo_value *index, oo_value *last, bool aligned)
{
    oo_value *one = oo_build_int(b, 1);
    oo_value *mirror = OO_EMIT(b, Add, last, aligned ? last : OO_EMIT(b, Add, last, one));
    oo_value *period = aligned ? OO_EMIT(b, Max, mirror, one) : OO_EMIT(b, Add, mirror, one);
    oo_value *phase = OO_EMIT(b, Mod, index, period);
    return OO_EMIT(b, Min, phase, OO_EMIT(b, Sub, mirror, phase));
}

/* From -1 and 1, the centres or the edges of the outer pixels, to pixel coordinates. */
static oo_value *in_pixels(oo_builder *b, oo_value *at, oo_value *last, bool aligned)
{
    oo_value *one = oo_build_scalar_like(b, 1, at);
    oo_value *span = oo_build_cast_like(b, last, at);
    at = OO_EMIT(b, Mul, OO_EMIT(b, Add, at, one), aligned ? span : OO_EMIT(b, Add, span, one));
    return OO_EMIT(b, Mul, aligned ? at : OO_EMIT(b, Sub, at, one),
                   oo_build_scalar_like(b, 0.5, at));
}

static bool grid_taps(oo_builder *b, const oo_node *node, oo_value *at, oo_value *last,
                      oo_taps *taps)
{
    const char *mode = oo_get_string(node, "mode", "");
    const char *padding = oo_get_string(node, "padding_mode", "");
    bool aligned = oo_get_int(node, "align_corners", 0);
    at = in_pixels(b, at, last, aligned);
    if (strcmp(mode, "nearest") == 0)
        *taps = oo_nearest_taps(b, at);
    else if (strcmp(mode, "linear") == 0 || strcmp(mode, "bilinear") == 0)
        *taps = oo_linear_taps(b, at);
    else if (strcmp(mode, "cubic") == 0 || strcmp(mode, "bicubic") == 0)
        *taps = oo_cubic_taps(b, at);
    else
        return false;
    if (strcmp(padding, "zeros") == 0)
        pad_with_zeros(b, taps, last);
    else if (strcmp(padding, "border") == 0)
        taps->index = oo_build_clamped(b, taps->index, oo_build_int(b, 0), last);
    else if (strcmp(padding, "reflection") == 0)
        taps->index = reflected(b, taps->index, last, aligned);
    else
        return false;
    return true;
}

static bool decompose_grid_sample(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    oo_value *input = oo_input(rewrite->node, 0);
    oo_value *grid = oo_input(rewrite->node, 1);
    int count = oo_rank(input) - 2;
    if (count < 1 || oo_rank(grid) != count + 2 || !oo_dtype_of(grid) ||
        !oo_dtype_is_float(oo_dtype_of(input)))
        return false;
    oo_value *x = oo_build_widened(b, input);
    grid = oo_build_widened(b, grid);
    oo_taps *axes = OO_NEW_ARRAY(b->scratch, oo_taps, count);
    for (int i = 0; i < count; i++) { /* the grid lists the last axis first */
        oo_value *at = oo_build_slice(b, grid, count + 1, count - 1 - i, count - i);
        if (!grid_taps(b, rewrite->node, at, oo_build_last_index(b, x, i + 2), &axes[i]))
            return false;
        if (axes[i].weight)
            axes[i].weight = oo_build_cast_like(b, axes[i].weight, x);
    }
    oo_value *y = oo_build_sum(b, oo_build_taps(b, x, NULL, axes), OO_INTS(count + 1), false);
    rewrite->results[0] = oo_build_cast_like(b, oo_build_move_axis(b, y, count + 1, 1), input);
    return true;
}

/* Where each tap of the kernel lies along one axis before it is moved, as [taps, positions, 1]. */
static oo_value *resting_coordinates(oo_builder *b, const oo_window *window, int axis)
{
    oo_value *padded = oo_build_window_coordinates(b, window, axis, oo_build_int(b, 1));
    oo_value *all =
        OO_EMIT(b, Expand, OO_EMIT(b, Sub, padded, oo_build_int(b, window->pads.items[axis])),
                oo_build_concat(b, 0, OO_OPERANDS(window->places, window->kernel)));
    return oo_build_transpose(b, oo_build_merged(b, all, OO_INTS(window->rank, window->rank, 0)),
                              OO_INTS(1, 0, 2));
}

/* The moved patches, as [batch * offset groups, channels of one, taps, positions]. Each group of
 * channels that shares offsets is treated as an image of its own. */
static oo_value *deformed_patches(oo_builder *b, const oo_node *node, const oo_window *window,
                                  oo_value *x, int64_t offset_groups)
{
    int rank = window->rank;
    oo_value *offsets = oo_build_widened(b, oo_input(node, 2));
    oo_value *groups = oo_build_ints(b, OO_INTS(offset_groups));
    oo_value *images = OO_EMIT(b, Mul, oo_build_dims(b, x, OO_INTS(0)), groups);
    oo_value *taps = oo_build_span(b, oo_input(node, 1), 2, rank + 2);
    oo_value *positions = oo_build_span(b, offsets, 2, rank + 2);
    oo_value *one = oo_build_ints(b, OO_INTS(1));
    x = OO_RESHAPE(b, x, images, OO_EMIT(b, Div, oo_build_dims(b, x, OO_INTS(1)), groups),
                   window->image);
    offsets = OO_RESHAPE(b, offsets, images, taps, oo_build_ints(b, OO_INTS(rank)), positions, one);

    oo_taps *axes = OO_NEW_ARRAY(b->scratch, oo_taps, rank);
    for (int i = 0; i < rank; i++) {
        oo_value *moved =
            OO_EMIT_WITH(b, Gather, OO_ATTRS(oo_attr_int("axis", 2)), offsets, oo_build_int(b, i));
        oo_value *resting = oo_build_cast_like(b, resting_coordinates(b, window, i), x);
        axes[i] = oo_linear_taps(b, OO_EMIT(b, Add, resting, moved));
        pad_with_zeros(b, &axes[i], oo_build_last_index(b, x, i + 2));
    }
    oo_value *patches = oo_build_sum(b, oo_build_taps(b, x, NULL, axes), OO_INTS(3), false);
    if (oo_input(node, 4))
        patches = OO_EMIT(
            b, Mul, patches,
            OO_RESHAPE(b, oo_build_widened(b, oo_input(node, 4)), images, taps, positions, one));
    return oo_build_move_axis(b, patches, 3, 1);
}

static bool decompose_deform_conv(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *x = oo_build_widened(b, oo_input(node, 0));
    oo_value *weights = oo_build_widened(b, oo_input(node, 1));
    oo_value *offsets = oo_input(node, 2);
    int64_t group_count = oo_get_int(node, "group", 1);
    int64_t offset_groups = oo_get_int(node, "offset_group", 1);
    int rank = oo_rank(x);
    oo_window window;
    if (rank < 3 || oo_rank(weights) != rank || !oo_dtype_of(x) || group_count < 1 ||
        offset_groups < 1 ||
        !oo_window_of(b, node, x, offsets, oo_build_spatial_size(b, weights), &window))
        return false;
    oo_value *batch = oo_build_dims(b, x, OO_INTS(0));
    oo_value *features = oo_build_dims(b, weights, OO_INTS(0));
    oo_value *groups = oo_build_ints(b, OO_INTS(group_count));
    oo_value *depth = oo_build_span(b, weights, 1, rank);
    oo_value *y =
        OO_EMIT(b, MatMul, OO_RESHAPE(b, weights, groups, OO_EMIT(b, Div, features, groups), depth),
                OO_RESHAPE(b, deformed_patches(b, node, &window, x, offset_groups), batch, groups,
                           depth, oo_build_span(b, offsets, 2, rank)));
    y = OO_RESHAPE(b, y, batch, features, window.places);
    if (oo_input(node, 3))
        y = OO_EMIT(b, Add, y,
                    oo_build_by_channel(b, oo_build_widened(b, oo_input(node, 3)), rank));
    rewrite->results[0] = oo_build_cast_like(b, y, oo_input(node, 0));
    return true;
}

const oo_rule oo_rules_grid_decompositions[] = {
    {"GridSample", "decompose", OO_OP_GridSample, .rewrite = decompose_grid_sample},
    {"DeformConv", "decompose", OO_OP_DeformConv, .rewrite = decompose_deform_conv},
    {0},
};
