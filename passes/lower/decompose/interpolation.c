/* Resize as a Gather along each axis. The weights of the linear and cubic modes are smooth
 * functions of `scales` and `roi`, so this is also how those get their gradients. */
#include "passes/lower/decompose/interpolation.h"

#include "ir/build/common_graphs.h"
#include "ir/build/resize_operands.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

#define COORDINATES "coordinate_transformation_mode"

/* One resized axis. These are floats of rank 0. */
typedef struct {
    oo_value *before, *after, *scale;
} extent;

static oo_value *number(oo_builder *b, double value, oo_value *like)
{
    return oo_build_scalar_like(b, value, like);
}

static oo_value *entry(oo_builder *b, oo_value *vector, int index, oo_value *like)
{
    return oo_build_cast_like(b, OO_EMIT(b, Gather, vector, oo_build_int(b, index)), like);
}

static extent measure(oo_builder *b, const oo_resize *r, int at, oo_value *like)
{
    extent e = {.before = oo_build_cast_like(b, oo_build_dim(b, r->x, r->axes.items[at]), like)};
    if (r->scales) { /* runtimes round this product in float */
        e.scale = entry(b, r->scales, at, like);
        oo_value *product = OO_EMIT(b, Mul, oo_build_cast(b, e.before, OO_FLOAT),
                                    oo_build_cast(b, e.scale, OO_FLOAT));
        e.after = oo_build_cast_like(b, OO_EMIT(b, Floor, product), like);
    } else if (r->keeps_aspect) {
        oo_value *ratios = OO_EMIT(b, Div, oo_build_cast_like(b, r->sizes, like),
                                   oo_build_cast_like(b, oo_build_dims(b, r->x, r->axes), like));
        oo_op extreme = oo_attr_is(r->node, "keep_aspect_ratio_policy", "not_larger")
                            ? OO_OP_ReduceMin
                            : OO_OP_ReduceMax;
        e.scale = oo_build_value(b, extreme, OO_ATTRS(oo_attr_int("keepdims", 0)), &ratios, 1);
        e.after = OO_EMIT(
            b, Floor, OO_EMIT(b, Add, OO_EMIT(b, Mul, e.before, e.scale), number(b, 0.5, like)));
    } else {
        e.after = entry(b, r->sizes, at, like);
        e.scale = OO_EMIT(b, Div, e.after, e.before);
    }
    return e;
}

/* first, first + 1, ..., end - 1, as floats. */
static oo_value *counting(oo_builder *b, oo_value *first, oo_value *end)
{
    return oo_build_cast_like(b,
                              OO_EMIT(b, Range, oo_build_cast(b, first, OO_INT64),
                                      oo_build_cast(b, end, OO_INT64), oo_build_int(b, 1)),
                              end);
}

/* Where in the input each result lies. */
static oo_value *coordinates(oo_builder *b, const oo_resize *r, int at, extent e)
{
    oo_value *zero = number(b, 0, e.scale);
    oo_value *half = number(b, 0.5, e.scale);
    oo_value *one = number(b, 1, e.scale);
    oo_value *places = counting(b, zero, e.after);
    oo_value *is_long = OO_EMIT(b, Greater, e.after, one);
    if (!r->modern || oo_attr_is(r->node, COORDINATES, "asymmetric"))
        return OO_EMIT(b, Div, places, e.scale);
    if (r->roi || oo_attr_is(r->node, COORDINATES, "align_corners")) {
        oo_value *last = OO_EMIT(b, Sub, e.before, one);
        oo_value *steps = OO_EMIT(b, Max, OO_EMIT(b, Sub, e.after, one), one);
        if (!r->roi)
            return OO_EMIT(b, Div, OO_EMIT(b, Mul, places, last), steps);
        oo_value *start = entry(b, r->roi, at, one);
        oo_value *span = OO_EMIT(b, Sub, entry(b, r->roi, r->axes.count + at, one), start);
        if (oo_attr_is(r->node, "mode", "nearest")) /* the order of rounding decides the pixel */
            return OO_EMIT(
                b, Where, is_long,
                OO_EMIT(
                    b, Add, OO_EMIT(b, Mul, start, last),
                    OO_EMIT(b, Div, OO_EMIT(b, Mul, OO_EMIT(b, Mul, places, span), last), steps)),
                OO_EMIT(b, Mul, OO_EMIT(b, Add, start, OO_EMIT(b, Mul, half, span)), last));
        oo_value *share = OO_EMIT(b, Where, is_long, OO_EMIT(b, Div, places, steps), half);
        return OO_EMIT(b, Mul, OO_EMIT(b, Add, start, OO_EMIT(b, Mul, share, span)), last);
    }
    oo_value *centres = OO_EMIT(b, Div, OO_EMIT(b, Add, places, half), e.scale);
    if (oo_attr_is(r->node, COORDINATES, "tf_half_pixel_for_nn"))
        return OO_EMIT(b, Where, OO_EMIT(b, Equal, e.scale, one), places,
                       centres); /* as runtimes do */
    centres = OO_EMIT(b, Sub, centres, half);
    if (oo_attr_is(r->node, COORDINATES, "pytorch_half_pixel"))
        return OO_EMIT(b, Where, is_long, centres, zero);
    if (!oo_attr_is(r->node, COORDINATES, "half_pixel_symmetric"))
        return centres;
    return OO_EMIT(
        b, Add, centres,
        OO_EMIT(b, Mul, OO_EMIT(b, Sub, e.before, OO_EMIT(b, Div, e.after, e.scale)), half));
}

/* The highest power first. */
static oo_value *cubic(oo_builder *b, oo_value *x, const double coefficients[4])
{
    oo_value *sum = number(b, coefficients[0], x);
    for (int i = 1; i < 4; i++)
        sum = OO_EMIT(b, Add, OO_EMIT(b, Mul, sum, x), number(b, coefficients[i], x));
    return sum;
}

static oo_value *kernel(oo_builder *b, const oo_node *node, oo_value *distance)
{
    oo_value *one = number(b, 1, distance);
    if (!oo_attr_is(node, "mode", "cubic"))
        return OO_EMIT(b, Where, OO_EMIT(b, Greater, distance, one), number(b, 0, distance),
                       OO_EMIT(b, Sub, one, distance));
    double a = oo_get_float(node, "cubic_coeff_a", 0);
    oo_value *near = cubic(b, distance, (double[]){a + 2, -(a + 3), 0, 1});
    oo_value *far = cubic(b, distance, (double[]){a, -5 * a, 8 * a, -4 * a});
    far = OO_EMIT(b, Where, OO_EMIT(b, Less, distance, number(b, 2, distance)), far,
                  number(b, 0, distance));
    return OO_EMIT(b, Where, OO_EMIT(b, Less, distance, one), near, far);
}

static oo_value *lies_outside(oo_builder *b, oo_value *places, oo_value *last)
{
    return OO_EMIT(b, Or, OO_EMIT(b, Less, places, number(b, 0, last)),
                   OO_EMIT(b, Greater, places, last));
}

static oo_value *extrapolated(oo_builder *b, const oo_resize *r, int at, oo_value *resized,
                              oo_value *centres, oo_value *last)
{
    if (!r->roi)
        return resized;
    oo_ints later_axes = oo_ints_range(b->scratch, 1, oo_rank(r->x) - r->axes.items[at]);
    oo_value *outside = oo_build_unsqueeze(b, lies_outside(b, centres, last), later_axes);
    return OO_EMIT(b, Where, outside,
                   number(b, oo_get_float(r->node, "extrapolation_value", 0), resized), resized);
}

static oo_value *gather_within(oo_builder *b, oo_value *x, int64_t axis, oo_value *places,
                               oo_value *last)
{
    oo_value *inside = OO_EMIT(b, Min, OO_EMIT(b, Max, places, number(b, 0, last)), last);
    return oo_build_gather(b, x, axis, oo_build_cast(b, inside, OO_INT64));
}

/* A coordinate within 1e-6 of a tie is one that float has rounded. */
static oo_value *nearest_pixels(oo_builder *b, const oo_resize *r, oo_value *at, oo_value *scale)
{
    oo_value *below = OO_EMIT(b, Floor, at);
    if (!r->modern)
        return OO_EMIT(b, Where, OO_EMIT(b, Less, scale, number(b, 1, at)), OO_EMIT(b, Ceil, at),
                       below);
    if (oo_attr_is(r->node, "nearest_mode", "floor"))
        return below;
    if (oo_attr_is(r->node, "nearest_mode", "ceil"))
        return OO_EMIT(b, Ceil, at);
    double margin = oo_attr_is(r->node, "nearest_mode", "round_prefer_ceil") ? -1e-6 : 1e-6;
    oo_value *past_middle = OO_EMIT(b, Sub, OO_EMIT(b, Sub, at, below), number(b, 0.5, at));
    return OO_EMIT(
        b, Add, below,
        oo_build_cast_like(b, OO_EMIT(b, Greater, past_middle, number(b, margin, at)), at));
}

static oo_value *pick_along_axis(oo_builder *b, const oo_resize *r, int at, oo_value *x)
{
    oo_value *one = oo_build_scalar(b, OO_FLOAT, 1);
    extent e = measure(b, r, at, one);
    oo_value *last = OO_EMIT(b, Sub, e.before, one);
    oo_value *centres = coordinates(b, r, at, e);
    oo_value *picked =
        gather_within(b, x, r->axes.items[at], nearest_pixels(b, r, centres, e.scale), last);
    return extrapolated(b, r, at, picked, centres, last);
}

static oo_value *blend_along_axis(oo_builder *b, const oo_resize *r, int at, oo_value *x)
{
    int64_t axis = r->axes.items[at];
    int later_axes = oo_rank(r->x) - 1 - (int)axis;
    extent e = measure(b, r, at, x);
    oo_value *zero = number(b, 0, x);
    oo_value *one = number(b, 1, x);
    oo_value *last = OO_EMIT(b, Sub, e.before, one);
    oo_value *centres = coordinates(b, r, at, e);

    /* Antialiasing widens the kernel by as much as the axis shrinks. */
    oo_value *sharpness = oo_get_int(r->node, "antialias", 0) ? OO_EMIT(b, Min, e.scale, one) : one;
    oo_value *reach = OO_EMIT(
        b, Ceil,
        OO_EMIT(b, Div, number(b, oo_attr_is(r->node, "mode", "cubic") ? 2 : 1, x), sharpness));
    oo_value *first = OO_EMIT(b, Sub, one, reach);
    oo_value *offsets = counting(b, first, OO_EMIT(b, Add, reach, one));
    oo_value *column = oo_build_unsqueeze(b, centres, OO_INTS(1));
    oo_value *taps = OO_EMIT(b, Add, OO_EMIT(b, Floor, column), offsets);
    /* Not Abs, whose slope of 0 would lose the gradient where a result lies right on an input. */
    oo_value *sides = OO_EMIT(b, Where, OO_EMIT(b, Greater, offsets, zero), sharpness,
                              OO_EMIT(b, Neg, sharpness));
    oo_value *weights = kernel(b, r->node, OO_EMIT(b, Mul, OO_EMIT(b, Sub, taps, column), sides));
    if (oo_get_int(r->node, "exclude_outside", 0))
        weights = OO_EMIT(b, Where, lies_outside(b, taps, last), zero, weights);
    oo_value *total = oo_build_sum(b, weights, OO_INTS(1), true);
    weights =
        OO_EMIT(b, Div, weights, OO_EMIT(b, Where, oo_build_cast(b, total, OO_BOOL), total, one));

    oo_value *read = gather_within(b, x, axis, taps, last);
    weights = oo_build_unsqueeze(b, weights, oo_ints_range(b->scratch, 2, 2 + later_axes));
    oo_value *resized = oo_build_sum(b, OO_EMIT(b, Mul, read, weights), OO_INTS(axis + 1), false);
    return extrapolated(b, r, at, resized, centres, last);
}

static bool resize_axes(oo_rewrite *rewrite, bool skips_unchanged)
{
    oo_builder *b = rewrite->b;
    oo_resize r;
    rewrite->why_not = "the rank of its input is not known, or its operands do not fit it";
    if (!oo_read_resize(b, rewrite->node, &r))
        return false;
    bool picks = oo_attr_is(r.node, "mode", "nearest");
    oo_dtype dtype = oo_dtype_of(r.x);
    rewrite->why_not = "only floats can be interpolated, as runtimes round integers differently";
    if (picks ? r.roi && !oo_dtype_bits(dtype) : !oo_dtype_is_differentiable(dtype))
        return false;
    oo_value *y = picks ? r.x : oo_build_widened(b, r.x);
    for (int at = 0; at < r.axes.count; at++)
        if (!(skips_unchanged || picks) || oo_whole_resize_factor(b, &r, at) != 1)
            y = picks ? pick_along_axis(b, &r, at, y) : blend_along_axis(b, &r, at, y);
    rewrite->results[0] = picks ? y : oo_build_cast_like(b, y, r.x);
    return true;
}

static bool decompose_resize(oo_rewrite *rewrite)
{
    return resize_axes(rewrite, false);
}

bool oo_resize_changed_axes(oo_rewrite *rewrite)
{
    return resize_axes(rewrite, true);
}

const oo_rule oo_rules_resize_decompositions[] = {
    {"decompose Resize", "decompose", OO_OP_Resize, .rewrite = decompose_resize},
    {"decompose Upsample", "decompose", OO_OP_Upsample, .rewrite = decompose_resize},
    {0},
};
