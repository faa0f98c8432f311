#include "ir/build/channel_layout.h"

#include "ir/graph/value_queries.h"

/* Longer progressions are left to Range. */
enum {
    LONGEST_TABLE = 1024
};

oo_value *oo_build_ranked(oo_builder *b, oo_value *x, int rank)
{
    if (oo_rank(x) != OO_UNRANKED || rank < 0)
        return x;
    return OO_EMIT(b, Reshape, x, oo_build_ints(b, oo_repeated(b, 0, rank)));
}

oo_ints oo_repeated(oo_builder *b, int64_t value, int count)
{
    count = count < 0 ? 0 : count; /* from the rank of a stand-in */
    int64_t *items = OO_NEW_ARRAY(b->scratch, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = value;
    return (oo_ints){items, count};
}

oo_ints oo_joined(oo_builder *b, oo_ints first, oo_ints second)
{
    int count = first.count + second.count;
    int64_t *items = OO_NEW_ARRAY(b->scratch, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return (oo_ints){items, count};
}

oo_ints oo_spatial_axes(oo_builder *b, const oo_value *x)
{
    return oo_ints_range(b->scratch, 2, oo_rank(x));
}

oo_value *oo_build_spatial_size(oo_builder *b, oo_value *x)
{
    return oo_build_dims(b, x, oo_spatial_axes(b, x));
}

oo_value *oo_build_span(oo_builder *b, oo_value *x, int first, int end)
{
    if (first == end)
        return oo_build_ints(b, OO_INTS(1));
    oo_value *product = oo_build_dims(b, x, OO_INTS(first));
    for (int axis = first + 1; axis < end; axis++)
        product = OO_EMIT(b, Mul, product, oo_build_dims(b, x, OO_INTS(axis)));
    return product;
}

oo_value *oo_build_merged(oo_builder *b, oo_value *x, oo_ints runs)
{
    oo_value **sizes = OO_NEW_ARRAY(b->scratch, oo_value *, runs.count);
    int first = 0;
    for (int i = 0; i < runs.count; i++) {
        int end = first + (int)runs.items[i];
        sizes[i] = oo_build_span(b, x, first, end);
        first = end;
    }
    return oo_build_reshape(b, x, oo_build_concat(b, 0, sizes, runs.count));
}

oo_value *oo_build_move_axis(oo_builder *b, oo_value *x, int from, int to)
{
    int rank = oo_rank(x);
    if (rank == OO_UNRANKED) { /* as is the stand-in for what could not be built */
        b->failure = b->failure ? b->failure : "a value's rank is not known";
        return x;
    }
    int64_t *perm = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    for (int i = 0; i < rank; i++) {
        int other = i - (i > to);
        perm[i] = i == to ? from : other + (other >= from);
    }
    return oo_build_transpose(b, x, (oo_ints){perm, rank});
}

oo_value *oo_build_multiples(oo_builder *b, oo_value *count, oo_value *step)
{
    oo_ints known;
    bool tabled = oo_constant_ints(count, &known) && known.count == 1 && known.items[0] >= 0 &&
                  known.items[0] <= LONGEST_TABLE;
    oo_value *counting = tabled ? oo_build_ints(b, oo_ints_range(b->scratch, 0, known.items[0]))
                                : OO_EMIT(b, Range, oo_build_int(b, 0), count, oo_build_int(b, 1));
    if (oo_constant_ints(step, &known) && oo_ints_equal(known, OO_INTS(1)))
        return counting;
    return OO_EMIT(b, Mul, counting, step);
}

oo_value *oo_build_item(oo_builder *b, oo_value *vector, int index)
{
    return OO_EMIT(b, Gather, vector, oo_build_int(b, index));
}

oo_value *oo_build_by_channel(oo_builder *b, oo_value *vector, int rank)
{
    return oo_build_unsqueeze(b, vector, oo_ints_range(b->scratch, 1, rank > 2 ? rank - 1 : 1));
}

oo_value *oo_build_reshape_to(oo_builder *b, oo_value *const *operands, int count)
{
    return oo_build_reshape(b, operands[0], oo_build_concat(b, 0, operands + 1, count - 1));
}
