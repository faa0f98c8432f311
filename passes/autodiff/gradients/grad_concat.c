/* The gradient of Concat: the arriving one, cut at the seams. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/rule.h"

/* One Split serves where every part is wanted, unless its sizes must be constants and are not. */
static bool split_all(oo_backward *step, int64_t axis)
{
    oo_builder *b = step->b;
    int count = step->operand_count;
    bool sizes_are_input = !oo_operand_in_attr(oo_schema_at(OO_OP_Split, oo_builder_opset(b)), 1);
    for (int i = 0; i < count; i++)
        if (!step->wanted[i] || (!sizes_are_input && oo_static_dim(step->operands[i], axis) < 0))
            return false;
    oo_value **sizes = OO_NEW_ARRAY(b->scratch, oo_value *, count);
    for (int i = 0; i < count; i++)
        sizes[i] = oo_build_dims(b, step->operands[i], OO_INTS(axis));
    oo_node *split =
        oo_build_node(b, OO_OP_Split, OO_ATTRS(oo_attr_int("axis", axis)),
                      OO_OPERANDS(step->incoming[0], oo_build_concat(b, 0, sizes, count)), count);
    for (int i = 0; i < count; i++)
        step->outgoing[i] = split->outputs[i];
    return true;
}

/* Where each part starts, and the last ends. A constant distance from the far end serves where the
 * one from the start is not constant. */
static oo_value **seams(oo_backward *step, int64_t axis)
{
    oo_builder *b = step->b;
    int count = step->operand_count;
    oo_value **at = OO_NEW_ARRAY(b->scratch, oo_value *, count + 1);
    at[0] = oo_build_ints(b, OO_INTS(0));
    for (int i = 0; i < count; i++) {
        oo_value *size = oo_build_dims(b, step->operands[i], OO_INTS(axis));
        at[i + 1] = i == 0 ? size : OO_EMIT(b, Add, at[i], size);
    }
    int64_t distance = 0;
    for (int i = count; i > 0 && !oo_constant(at[i]); i--) {
        at[i] = oo_build_ints(b, OO_INTS(distance ? -distance : INT64_MAX));
        int64_t size = oo_static_dim(step->operands[i - 1], axis);
        if (size < 0 || __builtin_add_overflow(distance, size, &distance))
            break;
    }
    return at;
}

static bool differentiate_concat(oo_backward *step)
{
    oo_builder *b = step->b;
    int64_t axis = oo_get_int(step->node, "axis", 1);
    if (step->operand_count == 1) {
        step->outgoing[0] = step->incoming[0];
        return true;
    }
    for (int i = 0; i < step->operand_count; i++)
        if (!step->operands[i])
            return false;
    (void)oo_normalize_axis(&axis, oo_rank(step->incoming[0]));
    if (split_all(step, axis))
        return true;
    oo_value **at = seams(step, axis);
    oo_value *axes = oo_build_ints(b, OO_INTS(axis));
    for (int i = 0; i < step->operand_count; i++)
        if (step->wanted[i])
            step->outgoing[i] = OO_EMIT(b, Slice, step->incoming[0], at[i], at[i + 1], axes);
    return true;
}

const oo_rule oo_rules_concat_gradient[] = {
    {.name = "Concat",
     .group = "grad",
     .root = OO_OP_Concat,
     .differentiate = differentiate_concat},
    {0},
};
