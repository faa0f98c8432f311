/* onnxruntime's own normalisations, some with the sum that comes before them. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

/* The statistics keep the normalised axes, with size 1. */
static void skip_normalization(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    if (shape.count < 1)
        return;
    int last = shape.count - 1;
    shape.at[last] = oo_dim_either(shape.at[last], oo_input_dim(site, 2, 0));
    oo_yield(site, 0, &shape);
    oo_yield(site, 3, &shape);
    shape.at[last] = oo_dim_constant(site->ctx, 1);
    oo_yield(site, 1, &shape);
    oo_yield(site, 2, &shape);
}

static void simplified_normalization(oo_site *site)
{
    oo_operator_LayerNormalization.infer(site);
}

static void embedding(oo_site *site)
{
    const oo_dim *batch = oo_input_dim(site, 0, 0), *length = oo_input_dim(site, 0, 1);
    const oo_dim *hidden = oo_dim_either(oo_input_dim(site, 2, 1), oo_input_dim(site, 5, 0));
    oo_yield(site, 0, OO_DIMS(batch, length, hidden));
    oo_yield(site, 1, OO_DIMS(batch));
    oo_yield(site, 2, OO_DIMS(batch, length, hidden));
}

static void group_normalization(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, &shape);
}

const oo_operator oo_operators_fused_norms[] = {
    /* A table of positions may hold sinusoids, so its elements decide whether it is trained. */
    {OO_MICROSOFT(EmbedLayerNormalization), .cost = OO_COST_MODERATE,
     .roles = {[2] = OO_OPERAND_WEIGHT,
               [4] = OO_OPERAND_WEIGHT,
               [5] = OO_OPERAND_WEIGHT,
               [6] = OO_OPERAND_BIAS},
     .infer = embedding},
    {OO_MICROSOFT(GroupNorm), .cost = OO_COST_MODERATE,
     .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS}, .infer = group_normalization},
    {OO_MICROSOFT(SkipGroupNorm), .cost = OO_COST_MODERATE,
     .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS, [4] = OO_OPERAND_BIAS},
     .infer = group_normalization},
    {OO_MICROSOFT(SkipLayerNormalization), .cost = OO_COST_MODERATE,
     .roles = {[2] = OO_OPERAND_WEIGHT, [3] = OO_OPERAND_BIAS, [4] = OO_OPERAND_BIAS},
     .infer = skip_normalization},
    {OO_MICROSOFT(SkipSimplifiedLayerNormalization), .cost = OO_COST_MODERATE,
     .roles = {[2] = OO_OPERAND_WEIGHT, [3] = OO_OPERAND_BIAS}, .infer = skip_normalization},
    {OO_UNOFFICIAL(SimplifiedLayerNormalization), .cost = OO_COST_MODERATE,
     .roles = {[1] = OO_OPERAND_WEIGHT}, .infer = simplified_normalization},
    {0},
};
