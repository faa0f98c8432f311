#include "patterns/helpers/flat_places.h"

#include "ir/build/branches_and_loops.h"
#include "ir/build/channel_layout.h"
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

#include <string.h>

/* 0, 1, 2, ... along one axis of `like`, to broadcast against its first `rank` axes. */
static oo_value *coordinates(oo_builder *b, oo_value *like, int axis, int rank)
{
    oo_value *numbers = oo_build_multiples(b, oo_build_dim(b, like, axis), oo_build_int(b, 1));
    return oo_build_unsqueeze(b, numbers, oo_ints_range(b->scratch, 1, rank - axis));
}

/* Extends places among the earlier axes of x, if there are any, by a coordinate along this one. */
static oo_value *descend(oo_builder *b, oo_value *places, oo_value *x, int axis, oo_value *at)
{
    return places ? OO_EMIT(b, Add, OO_EMIT(b, Mul, places, oo_build_dim(b, x, axis)), at) : at;
}

static oo_value *from_front(oo_builder *b, oo_value *indices, oo_value *x, int axis)
{
    oo_value *wide = oo_build_cast(b, indices, OO_INT64);
    oo_value *negative = oo_build_cast(b, OO_EMIT(b, Less, wide, oo_build_int(b, 0)), OO_INT64);
    return OO_EMIT(b, Add, wide, OO_EMIT(b, Mul, negative, oo_build_dim(b, x, axis)));
}

oo_value *oo_build_flat_places(oo_builder *b, oo_value *x)
{
    oo_value *places = NULL;
    for (int axis = 0, rank = oo_rank(x); axis < rank; axis++)
        places = descend(b, places, x, axis, coordinates(b, x, axis, rank));
    return places ? places : oo_build_int(b, 0);
}

static oo_term unknown_rank(void)
{
    return oo_decline("a rank is not known, or the indices do not fit it");
}

static OO_HELPER(flat_places)
{
    return oo_rank(args[0].value) < 0 ? unknown_rank()
                                      : oo_term_value(oo_build_flat_places(b, args[0].value));
}

static OO_HELPER(element_places)
{
    oo_value *x = args[0].value, *indices = args[1].value, *places = NULL;
    int rank = oo_rank(x) < 0 ? oo_rank(indices) : oo_rank(x);
    int64_t along = args[2].integer;
    if (!oo_normalize_axis(&along, rank))
        return unknown_rank();
    for (int axis = 0; axis < rank; axis++)
        places = descend(b, places, x, axis,
                         axis == along ? from_front(b, indices, x, axis)
                                       : coordinates(b, indices, axis, rank));
    return oo_term_value(places);
}

static OO_HELPER(tuple_places)
{
    oo_value *x = args[0].value, *indices = args[1].value, *places = NULL;
    int last = oo_rank(indices) - 1;
    int64_t batch = args[2].integer, length = oo_static_dim(indices, -1);
    if (batch < 0 || batch > last || length < 1 || length > oo_rank(x) - batch)
        return unknown_rank();
    for (int axis = 0; axis < batch; axis++)
        places = descend(b, places, x, axis, coordinates(b, x, axis, last));
    for (int i = 0; i < length; i++) {
        oo_value *at = oo_build_gather(b, indices, last, oo_build_int(b, i));
        places = descend(b, places, x, (int)batch + i, from_front(b, at, x, (int)batch + i));
    }
    return oo_term_value(places);
}

static oo_value *carry_vector(oo_counted_loop *loop, oo_value *initial)
{
    const oo_dim *unknown[] = {NULL};
    return oo_loop_carry(loop, initial,
                         oo_tensor_type(loop->outer->ctx, oo_dtype_of(initial), 1, unknown));
}

static oo_value *chosen(oo_builder *b, oo_value *vector, oo_value *condition)
{
    return OO_EMIT_WITH(b, Compress, OO_ATTRS(oo_attr_int("axis", 0)), vector, condition);
}

static oo_op combining_operator(const char *reduction)
{
    if (strcmp(reduction, "add") == 0 || strcmp(reduction, "mul") == 0)
        return *reduction == 'a' ? OO_OP_Add : OO_OP_Mul;
    if (strcmp(reduction, "max") == 0)
        return OO_OP_Max;
    return strcmp(reduction, "min") == 0 ? OO_OP_Min : OO_OP_UNKNOWN;
}

/* A scatter with a reduction, on vectors, from plain ones. In each round the updates that are left
 * write their own numbers, and those that are read back apply. So there are as many rounds as one
 * place has updates. */
static OO_HELPER(combine_in_rounds)
{
    oo_op op = combining_operator(args[3].text);
    if (!op || !oo_dtype_of(args[0].value))
        return oo_decline("its reduction or its element type is not known");
    oo_value *blank = oo_build_filled(b, 0, args[1].value, oo_build_shape(b, args[0].value));
    oo_counted_loop loop = oo_loop_begin(b, "round");
    oo_builder *in = &loop.body;
    oo_value *x = carry_vector(&loop, args[0].value);
    oo_value *places = carry_vector(&loop, args[1].value);
    oo_value *updates = carry_vector(&loop, args[2].value);
    oo_value *numbers = oo_build_flat_places(in, places);
    oo_value *written = OO_EMIT(in, ScatterElements, blank, places, numbers);
    oo_value *applies = OO_EMIT(in, Equal, OO_EMIT(in, Gather, written, places), numbers);
    oo_value *distinct = chosen(in, places, applies);
    oo_value *old = OO_EMIT(in, Gather, x, distinct);
    oo_value *operands[] = {old, chosen(in, updates, applies)};
    oo_value *combined = oo_build_value(in, op, OO_NO_ATTRS, operands, OO_COUNT(operands));
    oo_value *waits = OO_EMIT(in, Not, applies);
    oo_value *rest = chosen(in, places, waits);
    oo_remove_output(in->graph, 0); /* the condition, which a counted loop passes on */
    oo_build_output(in, oo_build_cast(in, OO_EMIT(in, Size, rest), OO_BOOL));
    oo_build_output(in, OO_EMIT(in, ScatterElements, x, distinct, combined));
    oo_build_output(in, rest);
    oo_build_output(in, chosen(in, updates, waits));
    return oo_term_value(oo_loop_end(&loop, OO_EMIT(b, Size, args[1].value))->outputs[0]);
}

const oo_helper oo_helpers_flat_places[] = {
    {"flat_places", "v", flat_places},
    {"element_places", "vvi", element_places},
    {"tuple_places", "vvi", tuple_places},
    {"combine_in_rounds", "vvvs", combine_in_rounds},
    {0},
};
