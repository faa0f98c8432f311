/* Summing a broadcast result back to an operand's shape: statically where shapes prove what was
 * broadcast, and at run time where they do not. */
#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"
#include "ir/target/target.h"

typedef OO_VEC(int64_t) axis_list;

static oo_ints as_ints(axis_list list)
{
    return (oo_ints){list.items, list.count};
}

/* Over the axes where `sizes`, which is as long as x's rank, has a 1. */
static oo_value *sum_where_one(oo_builder *b, oo_value *x, oo_value *sizes)
{
    oo_value *axes =
        OO_EMIT(b, Reshape, OO_EMIT(b, NonZero, OO_EMIT(b, Equal, sizes, oo_build_int(b, 1))),
                oo_build_ints(b, OO_INTS(-1)));
    return OO_EMIT_WITH(b, ReduceSum, OO_ATTRS(oo_attr_int("noop_with_empty_axes", 1)), x, axes);
}

static oo_value *unbroadcast_unranked(oo_builder *b, oo_value *x, oo_value *operand)
{
    oo_value *shape = oo_build_shape(b, operand);
    oo_value *missing =
        OO_EMIT(b, Sub, OO_EMIT(b, Shape, oo_build_shape(b, x)), OO_EMIT(b, Shape, shape));
    oo_value *parts[] = {oo_build_filled(b, 1, shape, missing), shape};
    return oo_build_reshape_like(b, sum_where_one(b, x, oo_build_concat(b, 0, parts, 2)), operand);
}

/* Before opset 13 the axes of a sum are fixed. So the sum is put in front of x, and then taken if
 * the operand's size is 1, and x otherwise. */
static oo_value *sum_if_one(oo_builder *b, oo_value *x, oo_value *operand, int64_t axis)
{
    oo_value *size = oo_build_dims(b, operand, OO_INTS(axis));
    oo_value *is_one = OO_EMIT(b, Equal, size, oo_build_int(b, 1));
    oo_value *is_other = OO_EMIT(b, Not, is_one);
    oo_value *start = oo_builder_opset(b) >= 10 ? oo_build_cast(b, is_other, OO_INT64) : NULL;
    oo_value *parts[] = {oo_build_sum(b, x, OO_INTS(axis), true), x};
    oo_value *both = oo_build_concat(b, axis, parts, OO_COUNT(parts));
    if (start)
        return OO_EMIT(b, Slice, both, start, OO_EMIT(b, Add, start, size),
                       oo_build_ints(b, OO_INTS(axis)));
    /* Before opset 10 the bounds of a Slice are fixed too. */
    oo_value *taken[] = {is_one, OO_EMIT(b, Expand, is_other, oo_build_dims(b, x, OO_INTS(axis)))};
    return OO_EMIT_WITH(b, Compress, OO_ATTRS(oo_attr_int("axis", axis)), both,
                        oo_build_concat(b, 0, taken, OO_COUNT(taken)));
}

/* The same, with a length that is evident to a runtime that derives shapes. */
static oo_value *gather_sum_if_one(oo_builder *b, oo_value *x, oo_value *operand, int64_t axis)
{
    oo_value *size = OO_EMIT(b, Gather, oo_build_shape(b, operand), oo_build_int(b, axis));
    oo_value *is_other = OO_EMIT(b, Not, OO_EMIT(b, Equal, size, oo_build_int(b, 1)));
    oo_value *places = OO_EMIT(b, Range, oo_build_int(b, 0), size, oo_build_int(b, 1));
    oo_value *parts[] = {oo_build_sum(b, x, OO_INTS(axis), true), x};
    return OO_EMIT_WITH(b, Gather, OO_ATTRS(oo_attr_int("axis", axis)),
                        oo_build_concat(b, axis, parts, OO_COUNT(parts)),
                        OO_EMIT(b, Add, places, oo_build_cast(b, is_other, OO_INT64)));
}

oo_value *oo_build_unbroadcast(oo_builder *b, oo_value *x, oo_value *operand)
{
    if (oo_same_shape(x, operand))
        return x;
    if (oo_static_count(operand) == 1 && oo_static_count(x) != 1)
        return oo_build_reshape_like(
            b,
            OO_EMIT_WITH(b, ReduceSum,
                         OO_ATTRS(oo_attr_int("keepdims", oo_rank(x) == oo_rank(operand))), x),
            operand);
    int added = oo_rank(x) - oo_rank(operand);
    if (oo_rank(x) < 0 || oo_rank(operand) < 0)
        return unbroadcast_unranked(b, x, operand);
    if (added < 0) {
        b->failure = "unbroadcast: the gradient has fewer axes than the operand";
        return x;
    }

    axis_list stretched = {0};
    axis_list unsure = {0};
    for (int64_t i = 0; i < oo_rank(operand); i++) {
        const oo_dim *own = oo_dim_of(operand, i);
        const oo_dim *result = oo_dim_of(x, added + i);
        if (oo_dim_equal(own, result) || oo_dim_is(result, 1))
            continue;
        if (oo_dim_is(own, 1))
            OO_PUSH(b->scratch, &stretched, i);
        else if (!oo_dim_is_constant(own, NULL) && !oo_dim_survives_broadcast(b->ctx, own, result))
            OO_PUSH(b->scratch, &unsure, i);
    }
    oo_value *sum = oo_build_sum(b, x, oo_ints_range(b->scratch, 0, added), false);
    bool gathers =
        oo_target_has(b->ctx, OO_QUIRK_reductions_need_constant_axes) && oo_builder_opset(b) >= 11;
    if (unsure.count && oo_builder_opset(b) >= 13 && !gathers) {
        oo_value *shape = oo_build_shape(b, operand);
        sum = sum_where_one(b, sum, shape);
        if (oo_target_has(b->ctx, OO_QUIRK_empty_sum_ignores_noop) && !oo_is_never_empty(operand))
            sum = OO_EMIT(b, Expand, sum, shape);
    } else {
        sum = oo_build_sum(b, sum, as_ints(stretched), true);
        for (int i = 0; i < unsure.count; i++)
            sum = (gathers ? gather_sum_if_one : sum_if_one)(b, sum, operand, unsure.items[i]);
    }
    if (sum != x)
        oo_assume_shape(sum, operand);
    return sum;
}
