/* RoiAlign and MaxRoiPool, as reductions of gathered pixels. Their gradients come from these.
 *
 * Regions differ in how many points a bin has. All get as many as the largest, and repeat their
 * last one. Values are laid out as [regions, bins along one axis, points]. */
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/decompose/sampling.h"
#include "patterns/rule.h"

#include <string.h>

static oo_value *plus(oo_builder *b, oo_value *x, double number)
{
    return number == 0 ? x : OO_EMIT(b, Add, x, oo_build_scalar_like(b, number, x));
}

static oo_value *at_least(oo_builder *b, oo_value *x, double number)
{
    return OO_EMIT(b, Max, x, oo_build_scalar_like(b, number, x));
}

/* One coordinate of each region, in pixels. */
static oo_value *corner(oo_builder *b, const oo_node *node, int column)
{
    oo_value *regions = oo_build_widened(b, oo_input(node, 1));
    oo_value *scaled =
        OO_EMIT(b, Mul, oo_build_slice(b, regions, 1, column, column + 1),
                oo_build_scalar_like(b, oo_get_float(node, "spatial_scale", 1), regions));
    return oo_build_unsqueeze(b, scaled, OO_INTS(2));
}

/* 0, 1, ..., count - 1 in the type of `like`. */
static oo_value *counting(oo_builder *b, oo_value *count, oo_value *like)
{
    return oo_build_cast_like(b, oo_build_multiples(b, count, oo_build_int(b, 1)), like);
}

static oo_value *bin_numbers(oo_builder *b, int64_t bins, oo_value *like)
{
    return oo_build_unsqueeze(b, counting(b, oo_build_int(b, bins), like), OO_INTS(1));
}

/* Counts up to the largest of `counts`, and at least to 1. */
static oo_value *point_numbers(oo_builder *b, oo_value *counts)
{
    oo_value *most = OO_EMIT_WITH(b, ReduceMax, OO_ATTRS(oo_attr_int("keepdims", 0)), counts);
    return counting(b, oo_build_cast(b, at_least(b, most, 1), OO_INT64), counts);
}

/* Lays [regions, bins, taps] out for [regions, rows, columns, taps]. */
static oo_value *in_plane(oo_builder *b, oo_value *value, int axis)
{
    return oo_build_unsqueeze(b, value, OO_INTS(2 - axis));
}

/* The two taps of each point are further taps of its bin. */
static oo_value *by_bin(oo_builder *b, oo_value *value, int axis)
{
    return in_plane(b, oo_build_merged(b, value, OO_INTS(1, 1, 2)), axis);
}

static oo_taps aligned_taps(oo_builder *b, const oo_node *node, int axis, int64_t bins,
                            bool averages)
{
    bool shifted =
        !oo_has_old_meaning(node) &&
        strcmp(oo_get_string(node, "coordinate_transformation_mode", ""), "half_pixel") == 0;
    int64_t ratio = oo_get_int(node, "sampling_ratio", 0);
    oo_value *start = plus(b, corner(b, node, 1 - axis), shifted ? -0.5 : 0);
    oo_value *size = OO_EMIT(b, Sub, plus(b, corner(b, node, 3 - axis), shifted ? -0.5 : 0), start);
    oo_value *bin = OO_EMIT(b, Div, shifted ? size : at_least(b, size, 1),
                            oo_build_scalar_like(b, (double)bins, size));
    oo_value *counts =
        ratio > 0 ? oo_build_scalar_like(b, (double)ratio, bin) : OO_EMIT(b, Ceil, bin);
    oo_value *points =
        ratio > 0 ? counting(b, oo_build_int(b, ratio), bin) : point_numbers(b, counts);
    oo_value *taken = ratio > 0 ? points : OO_EMIT(b, Min, points, plus(b, counts, -1));
    oo_value *divisor = at_least(b, counts, 1);
    oo_value *at =
        OO_EMIT(b, Add, OO_EMIT(b, Add, start, OO_EMIT(b, Mul, bin_numbers(b, bins, bin), bin)),
                OO_EMIT(b, Div, OO_EMIT(b, Mul, plus(b, taken, 0.5), bin), divisor));

    /* A point within a pixel of the image moves into it; one further out is zero. */
    oo_value *last = oo_build_last_index(b, oo_input(node, 0), axis + 2);
    oo_value *edge = oo_build_cast_like(b, last, at);
    oo_value *lowest = oo_build_scalar_like(b, -1, at);
    oo_value *inside = oo_build_between(b, at, lowest, plus(b, edge, 1));
    if (ratio <= 0)
        inside =
            OO_EMIT(b, And, inside,
                    OO_EMIT(b, Less, averages ? points : oo_build_scalar_like(b, 0, at), counts));
    at = oo_build_clamped(b, at, oo_build_scalar_like(b, 0, at), edge);
    oo_taps taps = oo_linear_taps(b, oo_build_unsqueeze(b, at, OO_INTS(3)));
    taps.inside =
        OO_EMIT(b, Expand, oo_build_unsqueeze(b, inside, OO_INTS(3)), oo_build_ints(b, OO_INTS(2)));
    taps.index = by_bin(b, oo_build_clamped(b, taps.index, oo_build_int(b, 0), last), axis);
    taps.inside = by_bin(b, taps.inside, axis);
    taps.weight = oo_build_merged(b, taps.weight, OO_INTS(1, 1, 2));
    taps.weight = in_plane(b, averages ? OO_EMIT(b, Div, taps.weight, divisor) : taps.weight, axis);
    return taps;
}

/* Of [regions, rows, columns, taps, channels]. The first of equal maxima takes the gradient. */
static oo_value *largest_tap(oo_builder *b, oo_value *taps)
{
    oo_attrs along = OO_ATTRS(oo_attr_int("axis", 3));
    oo_value *which = OO_EMIT_WITH(b, ArgMax, along, taps);
    return oo_build_squeeze(b, OO_EMIT_WITH(b, GatherElements, along, taps, which), OO_INTS(3));
}

static bool has_regions(const oo_node *node, oo_ints bins)
{
    return oo_rank(oo_input(node, 0)) == 4 && oo_rank(oo_input(node, 1)) == 2 &&
           oo_dtype_of(oo_input(node, 1)) && bins.count == 2 && bins.items[0] > 0 &&
           bins.items[1] > 0;
}

/* In mode max, runtimes take the largest weighted tap, not the largest interpolated value. */
static bool decompose_roi_align(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_ints bins =
        OO_INTS(oo_get_int(node, "output_height", 1), oo_get_int(node, "output_width", 1));
    bool averages = strcmp(oo_get_string(node, "mode", ""), "max") != 0;
    if (!has_regions(node, bins) || oo_rank(oo_input(node, 2)) != 1)
        return false;
    oo_taps axes[2];
    for (int axis = 0; axis < 2; axis++)
        axes[axis] = aligned_taps(b, node, axis, bins.items[axis], averages);
    oo_value *taps =
        oo_build_taps(b, oo_build_widened(b, oo_input(node, 0)), oo_input(node, 2), axes);
    oo_value *y = averages ? oo_build_sum(b, taps, OO_INTS(3), false) : largest_tap(b, taps);
    rewrite->results[0] = oo_build_cast_like(b, oo_build_move_axis(b, y, 3, 1), oo_input(node, 0));
    return true;
}

/* Halves round away from zero, unlike in Round. */
static oo_value *rounded(oo_builder *b, oo_value *x)
{
    return OO_EMIT(b, Mul, OO_EMIT(b, Sign, x),
                   OO_EMIT(b, Floor, plus(b, OO_EMIT(b, Abs, x), 0.5)));
}

static oo_taps pooled_taps(oo_builder *b, const oo_node *node, int axis, int64_t bins)
{
    oo_value *start = rounded(b, corner(b, node, 2 - axis));
    oo_value *size = plus(b, OO_EMIT(b, Sub, rounded(b, corner(b, node, 4 - axis)), start), 1);
    oo_value *bin =
        OO_EMIT(b, Div, at_least(b, size, 1), oo_build_scalar_like(b, (double)bins, size));
    oo_value *numbers = bin_numbers(b, bins, bin);
    oo_value *first =
        at_least(b, OO_EMIT(b, Add, start, OO_EMIT(b, Floor, OO_EMIT(b, Mul, numbers, bin))), 0);
    oo_value *end = OO_EMIT(
        b, Min, OO_EMIT(b, Add, start, OO_EMIT(b, Ceil, OO_EMIT(b, Mul, plus(b, numbers, 1), bin))),
        oo_build_cast_like(b, oo_build_dim(b, oo_input(node, 0), axis + 2), bin));
    oo_value *points = point_numbers(b, OO_EMIT(b, Sub, end, first));
    oo_value *at = OO_EMIT(b, Min, OO_EMIT(b, Add, first, points), plus(b, end, -1));
    oo_taps taps = {.index = in_plane(b, oo_build_cast(b, at, OO_INT64), axis)};
    taps.inside = in_plane(b, OO_EMIT(b, Less, first, end), axis);
    return taps;
}

static bool decompose_max_roi_pool(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_ints bins = oo_get_ints(node, "pooled_shape");
    if (!has_regions(node, bins))
        return false;
    oo_taps axes[2];
    for (int axis = 0; axis < 2; axis++)
        axes[axis] = pooled_taps(b, node, axis, bins.items[axis]);
    oo_value *images = OO_EMIT_WITH(b, Gather, OO_ATTRS(oo_attr_int("axis", 1)), oo_input(node, 1),
                                    oo_build_int(b, 0));
    oo_value *taps = oo_build_taps(b, oo_input(node, 0), oo_build_cast(b, images, OO_INT64), axes);
    rewrite->results[0] = oo_build_move_axis(b, largest_tap(b, taps), 3, 1);
    return true;
}

const oo_rule oo_rules_region_decompositions[] = {
    {"RoiAlign", "decompose", OO_OP_RoiAlign, .rewrite = decompose_roi_align},
    {"MaxRoiPool", "decompose", OO_OP_MaxRoiPool, .rewrite = decompose_max_roi_pool},
    {0},
};
