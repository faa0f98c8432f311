#include "passes/lower/decompose/sampling.h"

#include "ir/graph/value_queries.h"

static oo_value *floats(oo_builder *b, oo_value *like, const double *values, int count)
{
    return oo_build_constant(
        b, oo_tensor_of_doubles(b->ctx->arena, oo_dtype_of(like), OO_INTS(count), values));
}

oo_taps oo_nearest_taps(oo_builder *b, oo_value *at)
{
    return (oo_taps){.index = oo_build_cast(b, OO_EMIT(b, Round, at), OO_INT64)};
}

/* Each weight is a polynomial in the fraction of the coordinate. `terms` has a row of `count`
 * coefficients for each power, the highest first. */
static oo_taps polynomial_taps(oo_builder *b, oo_value *at, const double *terms, int count)
{
    oo_value *whole = OO_EMIT(b, Floor, at);
    oo_value *fraction = OO_EMIT(b, Sub, at, whole);
    oo_value *weight = floats(b, at, terms, count);
    for (int row = 1; row < count; row++) {
        terms += count;
        weight = OO_EMIT(b, Add, OO_EMIT(b, Mul, weight, fraction), floats(b, at, terms, count));
    }
    oo_ints offsets = oo_ints_range(b->scratch, 1 - count / 2, 1 + count / 2);
    oo_value *index = OO_EMIT(b, Add, oo_build_cast(b, whole, OO_INT64), oo_build_ints(b, offsets));
    return (oo_taps){.index = index, .weight = weight};
}

oo_taps oo_linear_taps(oo_builder *b, oo_value *at)
{
    return polynomial_taps(b, at, (const double[]){-1, 1, 1, 0}, 2);
}

/* Cubic convolution with a = -3/4. */
oo_taps oo_cubic_taps(oo_builder *b, oo_value *at)
{
    static const double terms[] = {
        -0.75, 1.25,  -1.25, 0.75,  /* cubes */
        1.5,   -2.25, 1.5,   -0.75, /* squares */
        -0.75, 0,     0.75,  0,     /* the fraction */
        0,     1,     0,     0,
    };
    return polynomial_taps(b, at, terms, 4);
}

oo_value *oo_build_between(oo_builder *b, oo_value *x, oo_value *low, oo_value *high)
{
    return OO_EMIT(b, Not, OO_EMIT(b, Or, OO_EMIT(b, Less, x, low), OO_EMIT(b, Greater, x, high)));
}

/* Clip, Min and Max take no integers before opset 12. */
oo_value *oo_build_clamped(oo_builder *b, oo_value *x, oo_value *low, oo_value *high)
{
    oo_value *raised = OO_EMIT(b, Where, OO_EMIT(b, Less, x, low), low, x);
    return OO_EMIT(b, Where, OO_EMIT(b, Greater, raised, high), high, raised);
}

oo_value *oo_build_last_index(oo_builder *b, oo_value *x, int axis)
{
    return OO_EMIT(b, Sub, oo_build_dim(b, x, axis), oo_build_int(b, 1));
}

/* Either may be NULL, for what `op` leaves unchanged. */
static oo_value *combined(oo_builder *b, oo_op op, oo_value *left, oo_value *right)
{
    if (!left || !right)
        return left ? left : right;
    return oo_build_value(b, op, OO_NO_ATTRS, OO_OPERANDS(left, right));
}

/* Gives the taps of one spatial axis an axis of their own, among `count`. */
static oo_value *apart(oo_builder *b, oo_value *value, int axis, int count)
{
    if (!value)
        return NULL;
    int first = oo_rank(value) - 1;
    return oo_build_unsqueeze(
        b, value,
        oo_joined(b, oo_ints_range(b->scratch, first, first + axis),
                  oo_ints_range(b->scratch, first + axis + 1, first + count)));
}

static oo_value *merge_taps(oo_builder *b, oo_value *value, int count)
{
    return oo_build_merged(b, value,
                           oo_joined(b, oo_repeated(b, 1, oo_rank(value) - count), OO_INTS(count)));
}

oo_value *oo_build_taps(oo_builder *b, oo_value *x, oo_value *images, const oo_taps *axes)
{
    int count = oo_rank(x) - 2;
    int point_rank = oo_rank(axes[0].index) - 1;
    if (!images) {
        oo_value *batch = oo_build_dim(b, x, 0);
        images = oo_build_multiples(b, batch, oo_build_int(b, 1));
    }
    oo_taps all = {
        .index = oo_build_unsqueeze(b, images, oo_ints_range(b->scratch, 1, point_rank + count))};
    for (int i = 0; i < count; i++) {
        all.index = OO_EMIT(b, Add, OO_EMIT(b, Mul, all.index, oo_build_dim(b, x, i + 2)),
                            apart(b, axes[i].index, i, count));
        all.weight = combined(b, OO_OP_Mul, all.weight, apart(b, axes[i].weight, i, count));
        all.inside = combined(b, OO_OP_And, all.inside, apart(b, axes[i].inside, i, count));
    }
    /* With the channels last, one index fetches them all. */
    oo_value *pixels =
        oo_build_merged(b, oo_build_move_axis(b, x, 1, count + 1), OO_INTS(count + 1, 1));
    if (all.inside) { /* a pixel of zeros, since a weight of zero would not hide an infinity */
        all.index = OO_EMIT(b, Where, all.inside, all.index, oo_build_dim(b, pixels, 0));
        pixels = OO_EMIT(b, Pad, pixels, oo_build_ints(b, OO_INTS(0, 0, 1, 0)));
    }
    oo_value *taps = OO_EMIT(b, Gather, pixels, merge_taps(b, all.index, count));
    if (!all.weight)
        return taps;
    return OO_EMIT(
        b, Mul, taps,
        oo_build_unsqueeze(b, merge_taps(b, all.weight, count), OO_INTS(point_rank + 1)));
}
