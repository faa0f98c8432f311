/* The gradients of sequences and optionals that text cannot say; grad/sequence.rules has more. */
#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/autodiff/cotangent.h"
#include "patterns/rule.h"

static bool differentiate_at(oo_backward *step)
{
    if (!oo_is_sequence(step->operands[0]))
        return false;
    oo_value *zeros = oo_build_zero_gradient(step->b, step->operands[0]);
    step->outgoing[0] = oo_build_item_sum(step->b, zeros, step->operands[1], step->incoming[0]);
    return true;
}

/* What SplitToSequence needs to cut along an axis where the items were joined. */
static oo_value *item_sizes(oo_builder *b, oo_value *sequence, int64_t axis)
{
    const oo_type *item = sequence->type ? sequence->type->element : NULL;
    int64_t size = 0;
    if (item && oo_normalize_axis(&axis, item->rank) &&
        oo_dim_is_constant(item->dims[axis], &size) && size > 0)
        return oo_build_int(b, size);
    oo_counted_loop loop = oo_loop_begin(b, "item_sizes");
    oo_build_output(
        &loop.body,
        oo_build_dim(&loop.body, OO_EMIT(&loop.body, SequenceAt, sequence, loop.index), axis));
    return oo_loop_end(&loop, OO_EMIT(b, SequenceLength, sequence))->outputs[0];
}

static bool differentiate_concat(oo_backward *step)
{
    oo_builder *b = step->b;
    int64_t axis = oo_get_int(step->node, "axis", 0);
    bool stacks = oo_get_int(step->node, "new_axis", 0) != 0;
    oo_value *sizes = stacks ? NULL : item_sizes(b, step->operands[0], axis);
    step->outgoing[0] = OO_EMIT_WITH(
        b, SplitToSequence, OO_ATTRS(oo_attr_int("axis", axis), oo_attr_int("keepdims", !stacks)),
        step->incoming[0], sizes);
    return true;
}

/* Its input need not be an optional. */
static bool differentiate_get_element(oo_backward *step)
{
    oo_value *source = step->operands[0];
    step->outgoing[0] = oo_is_optional(source)
                            ? oo_build_present_gradient(step->b, step->incoming[0], source)
                            : step->incoming[0];
    return true;
}

static bool differentiate_optional(oo_backward *step)
{
    step->outgoing[0] = oo_build_gradient_like(step->b, step->incoming[0], step->operands[0]);
    return true;
}

#define GRADIENT(op, function)                                                                     \
    {                                                                                              \
        .name = #op, .group = "grad", .root = OO_OP_##op, .differentiate = (function)              \
    }

const oo_rule oo_rules_sequence_gradients[] = {
    GRADIENT(SequenceAt, differentiate_at),
    GRADIENT(ConcatFromSequence, differentiate_concat),
    GRADIENT(Optional, differentiate_optional),
    GRADIENT(OptionalGetElement, differentiate_get_element),
    {0},
};
