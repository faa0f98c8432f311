/* onnxruntime's own activations, most with the bias that comes before them. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

static void gated_halves(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    if (shape.count < 1)
        return;
    const oo_dim *both = oo_dim_either(shape.at[shape.count - 1], oo_input_dim(site, 1, 0));
    shape.at[shape.count - 1] = oo_dim_floor_div(site->ctx, both, oo_dim_constant(site->ctx, 2));
    oo_yield(site, 0, &shape);
}

#define SAME_SHAPE .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape

const oo_operator oo_operators_fused_activations[] = {
    {OO_MICROSOFT(BiasAdd), .roles = {[1] = OO_OPERAND_BIAS}, SAME_SHAPE},
    {OO_MICROSOFT(BiasGelu), .roles = {[1] = OO_OPERAND_BIAS}, SAME_SHAPE},
    {OO_MICROSOFT(BiasSoftmax), .cost = OO_COST_MODERATE, .roles = {[1] = OO_OPERAND_MASK},
     .infer = oo_infer_same_shape},
    {OO_MICROSOFT(BiasSplitGelu), .cost = OO_COST_CHEAP, .roles = {[1] = OO_OPERAND_BIAS},
     .infer = gated_halves},
    /* For types that it has no kernel for, the runtime adds the bias as Add does. */
    {OO_MICROSOFT(FastGelu), .cost = OO_COST_CHEAP, .roles = {[1] = OO_OPERAND_BIAS},
     .infer = oo_infer_broadcast},
    {OO_MICROSOFT(Gelu), SAME_SHAPE},
    {OO_MICROSOFT(QuickGelu), SAME_SHAPE},
    {OO_MICROSOFT(ScaledSiLU), SAME_SHAPE},
    {0},
};
