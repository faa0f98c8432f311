/* The experimental operators that rule text cannot describe: their schemas are not generated, or
 * their attributes become a tensor. */
#include "ir/build/common_graphs.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "patterns/rule.h"

/* As the runtime's kernel has it: over the batch too, and with nothing added to the deviation. */
static bool decompose_first_mean_variance(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    oo_value *x = oo_input(rewrite->node, 0);
    oo_value *axes =
        oo_build_ints(b, oo_get_int(rewrite->node, "across_channels", 0) ? OO_INTS(0, 1, 2, 3)
                                                                         : OO_INTS(0, 2, 3));
    oo_value *wide = oo_build_widened(b, x);
    oo_value *y = OO_EMIT(b, Sub, wide, OO_EMIT(b, ReduceMean, wide, axes));
    if (oo_get_int(rewrite->node, "normalize_variance", 1))
        y = OO_EMIT(b, Div, y,
                    OO_EMIT(b, Sqrt, OO_EMIT(b, ReduceMean, OO_EMIT(b, Mul, y, y), axes)));
    rewrite->results[0] = oo_build_cast_like(b, y, x);
    return true;
}

static oo_value *filled_shape(oo_builder *b, const oo_node *node)
{
    oo_value *given = oo_input(node, 0);
    if (!given)
        return oo_build_ints(b, oo_get_ints(node, "shape"));
    oo_value *shape = oo_get_int(node, "input_as_shape", 0) ? oo_build_cast(b, given, OO_INT64)
                                                            : oo_build_shape(b, given);
    return oo_build_concat(b, 0,
                           OO_OPERANDS(shape, oo_build_ints(b, oo_get_ints(node, "extra_shape"))));
}

static bool decompose_constant_fill(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    oo_dtype dtype = oo_dtype_of(oo_result(rewrite->node, 0));
    rewrite->why_not = "its dtype must be a type of numbers";
    if (!oo_dtype_is_differentiable(dtype) && !oo_dtype_is_integer(dtype) && dtype != OO_BOOL)
        return false;
    rewrite->results[0] =
        oo_build_filled(b, oo_get_float(rewrite->node, "value", 0), oo_build_scalar(b, dtype, 0),
                        filled_shape(b, rewrite->node));
    return true;
}

static bool decompose_given_fill(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_attr *values = oo_find_attr(rewrite->node, "values");
    oo_dtype dtype = oo_dtype_of(oo_result(rewrite->node, 0));
    rewrite->why_not = "its values, or their element type, are not known";
    if (!values || !oo_dtype_is_differentiable(dtype))
        return false;
    void *payload = NULL;
    const oo_tensor *list = oo_tensor_new(b->ctx->arena, dtype, OO_INTS(values->count), &payload);
    for (int i = 0; i < values->count; i++)
        oo_store_double(dtype, payload, i, values->floats[i]);
    rewrite->results[0] =
        oo_build_reshape(b, oo_build_constant(b, list), filled_shape(b, rewrite->node));
    return true;
}

const oo_rule oo_rules_experimental_decompositions[] = {
    {"decompose ConstantFill", "decompose", .rewrite = decompose_constant_fill, .domain = "",
     .op_type = "ConstantFill"},
    {"decompose GivenTensorFill", "decompose", .rewrite = decompose_given_fill, .domain = "",
     .op_type = "GivenTensorFill"},
    {"decompose MeanVarianceNormalization", "decompose", .rewrite = decompose_first_mean_variance,
     .domain = "", .op_type = "MeanVarianceNormalization"},
    {0},
};
