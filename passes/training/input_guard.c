#include "passes/training/input_guard.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"

oo_value *oo_build_assertion(oo_builder *b, oo_value *violations, const char *name)
{
    oo_value *count = oo_build_cast(b, violations, OO_INT64);
    if (oo_rank(count) != 0)
        count = OO_EMIT_WITH(b, ReduceSum, OO_ATTRS(oo_attr_int("keepdims", 0)), count);
    oo_value *one =
        OO_EMIT(b, Gather, oo_build_ints(b, OO_INTS(1, 0)), OO_EMIT(b, Add, count, count));
    if (!oo_constant(one))
        one->producer->name = name;
    return one;
}

/* So that shapes of different ranks cannot broadcast against each other and be equal. */
static oo_value *with_length(oo_builder *b, oo_value *shape)
{
    return oo_build_concat(b, 0, OO_OPERANDS(oo_build_shape(b, shape), shape));
}

oo_value *oo_build_shape_guard(oo_builder *b, oo_value *target, oo_value *shape)
{
    if (oo_static_count(target) >= 0)
        return NULL;
    oo_value *given = oo_build_shape(b, target);
    if (oo_rank(target) == OO_UNRANKED) {
        given = with_length(b, given);
        shape = with_length(b, shape);
    }
    oo_value *guard = oo_build_assertion(b, OO_EMIT(b, Not, OO_EMIT(b, Equal, given, shape)),
                                         "the target must have the shape of the prediction");
    return oo_constant(guard) ? NULL : guard;
}
