#include "passes/analysis/fixed_loops.h"

#include "ir/build/branches_and_loops.h"
#include "ir/graph/operand.h"

static bool is_optional(const oo_value *value)
{
    const oo_type *declared = value->input ? value->input->type : NULL;
    return (value->type && value->type->kind == OO_TYPE_OPTIONAL) ||
           (declared && declared->kind == OO_TYPE_OPTIONAL);
}

/* A Loop wraps a plain value for an optional input of its body; an unrolled one would not. */
static bool is_regular(const oo_node *loop, const oo_graph *body)
{
    int carried = loop->input_count - OO_FIRST_CARRIED;
    if (!body || carried < 0 || body->inputs.count != loop->input_count ||
        loop->output_count < carried || body->outputs.count != 1 + loop->output_count)
        return false;
    for (int i = OO_FIRST_CARRIED; i < loop->input_count; i++)
        if (!oo_input(loop, i) || is_optional(oo_input(loop, i)) ||
            is_optional(body->inputs.items[i]))
            return false;
    return true;
}

int oo_fixed_trips(const oo_node *node)
{
    double trips = 0;
    if (node->op != OO_OP_Loop || !oo_constant_number(oo_input(node, 0), &trips) ||
        !(trips >= 0 && trips <= INT32_MAX))
        return -1;
    const oo_graph *body = oo_get_graph(node, "body");
    return is_regular(node, body) && oo_loop_never_breaks(node) ? (int)trips : -1;
}

oo_value *oo_build_stack(oo_builder *b, oo_values slices, int64_t axis)
{
    for (int i = 0; i < slices.count; i++)
        slices.items[i] = OO_EMIT(b, Unsqueeze, slices.items[i], oo_build_ints(b, OO_INTS(axis)));
    if (slices.count == 1)
        return slices.items[0];
    return oo_build_value(b, OO_OP_Concat, OO_ATTRS(oo_attr_int("axis", axis)), slices.items,
                          slices.count);
}

/* With the rank that the body declares, as some exporters count in tensors of shape [1]. */
oo_value *oo_build_loop_counter(oo_builder *b, const oo_value *input, oo_dtype dtype, int value)
{
    oo_ints dims = oo_rank(input) == 1 ? OO_INTS(1) : (oo_ints){0};
    return oo_build_constant(b, oo_tensor_filled(b->ctx->arena, dtype, dims, value));
}
