#include "passes/lower/decompose/doubling.h"

#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"

enum {
    MOST_STEPS = 40
};

static oo_value *doubling_loop(oo_builder *b, const oo_doubling *how, oo_value *x)
{
    int64_t powers[MOST_STEPS];
    for (int i = 0; i < MOST_STEPS; i++)
        powers[i] = INT64_C(1) << i;
    oo_value *distances = oo_build_ints(b, (oo_ints){powers, MOST_STEPS});
    oo_value *is_taken = OO_EMIT(b, Less, distances, oo_build_dim(b, x, how->axis));
    oo_value *trips = oo_build_sum(b, oo_build_cast(b, is_taken, OO_INT64), OO_INTS(0), false);

    oo_counted_loop loop = oo_loop_begin(b, "doubling");
    oo_builder *body = &loop.body;
    oo_value *totals = oo_loop_carry(&loop, x, x->type);
    oo_value *distance =
        OO_EMIT(body, Gather, distances, oo_build_unsqueeze(body, loop.index, OO_INTS(0)));
    oo_build_output(body, how->step(body, how, totals, distance));
    oo_value *result = oo_loop_end(&loop, trips)->outputs[0];
    oo_assume_shape(result, x);
    return result;
}

oo_value *oo_build_doubling(oo_builder *b, const oo_doubling *how, oo_value *x)
{
    int64_t length = oo_static_dim(x, how->axis);
    if (length < 0)
        return doubling_loop(b, how, x);
    for (int i = 0; i < MOST_STEPS && INT64_C(1) << i < length; i++)
        x = how->step(b, how, x, oo_build_ints(b, OO_INTS(INT64_C(1) << i)));
    return x;
}

static oo_value *shifted(oo_builder *b, oo_value *x, int64_t axis, oo_value *before,
                         oo_value *after, double fill)
{
    oo_value *axes = oo_build_ints(b, OO_INTS(axis));
    oo_value *end = OO_EMIT(b, Sub, oo_build_dims(b, x, OO_INTS(axis)), before);
    oo_value *kept = OO_EMIT(b, Slice, x, after, end, axes);
    oo_value *pads = oo_build_concat(b, 0, (oo_value *[]){before, after}, 2);
    oo_value *result = OO_EMIT(b, Pad, kept, pads, oo_build_scalar_like(b, fill, x), axes);
    oo_assume_shape(result, x);
    return result;
}

oo_value *oo_build_earlier(oo_builder *b, oo_value *x, int64_t axis, oo_value *distance,
                           double fill)
{
    return shifted(b, x, axis, distance, oo_build_ints(b, OO_INTS(0)), fill);
}

oo_value *oo_build_later(oo_builder *b, oo_value *x, int64_t axis, oo_value *distance, double fill)
{
    return shifted(b, x, axis, oo_build_ints(b, OO_INTS(0)), distance, fill);
}
