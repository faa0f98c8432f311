/* Operators that work along axes: reductions, normalisations and losses. */
#include "ir/infer/shape_rule.h"

static oo_dims reduced(oo_ctx *ctx, const oo_dims *input, uint64_t mask, bool keep)
{
    oo_dims shape = {.count = input->count < 0 ? OO_UNRANKED : 0};
    for (int i = 0; i < input->count; i++) {
        if (!(mask >> i & 1))
            oo_dims_push(&shape, input->at[i]);
        else if (keep)
            oo_dims_push(&shape, oo_dim_constant(ctx, 1));
    }
    return shape;
}

static void reduce(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0), axes = oo_operand_dims(site, 1), shape;
    bool keep = oo_get_int(site->node, "keepdims", 1);
    uint64_t mask;
    if (!oo_has_operand(site->node, 1) || axes.count == 0) {
        mask = oo_get_int(site->node, "noop_with_empty_axes", 0) ? 0 : UINT64_MAX;
        shape = mask && !keep ? oo_dims_unknown(0) : reduced(site->ctx, &input, mask, keep);
    } else if (oo_axes_mask(&axes, input.count, &mask)) {
        shape = reduced(site->ctx, &input, mask, keep);
    } else if (keep) {
        shape = input;
        for (int i = 0; i < shape.count; i++)
            shape.at[i] = oo_dim_is(shape.at[i], 1) ? shape.at[i] : NULL;
    } else { /* several unknown axes may repeat */
        shape = oo_dims_unknown(axes.count == 1 ? input.count - 1 : OO_UNRANKED);
    }
    oo_yield(site, 0, &shape);
}

static void arg_reduce(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0);
    int64_t axis;
    if (!oo_axis_attr(site, 0, input.count, &axis))
        return;
    oo_dims shape =
        reduced(site->ctx, &input, (uint64_t)1 << axis, oo_get_int(site->node, "keepdims", 1));
    oo_yield(site, 0, &shape);
}

static void top_k(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    int64_t axis;
    if (!oo_axis_attr(site, -1, shape.count, &axis))
        return;
    shape.at[axis] =
        oo_find_attr(site->node, "k") ? oo_attr_dim(site, "k") : oo_operand_dim(site, 1);
    const oo_value *values = oo_result(site->node, 0);
    if (!shape.at[axis] && values)
        shape.at[axis] = oo_dim_nameless(site->ctx, values, values->id, (int)axis);
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, &shape);
}

static void batch_normalization(oo_site *site)
{
    oo_dims statistics = oo_input_shape(site, 3);
    if (statistics.count < 0 && oo_get_int(site->node, "spatial", 1))
        statistics = *OO_DIMS(oo_input_dim(site, 0, 1));
    oo_infer_same_shape(site);
    for (int i = 1; i < site->node->output_count; i++)
        oo_yield(site, i, &statistics);
}

static void layer_normalization(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0), statistics = oo_dims_unknown(OO_UNRANKED);
    int64_t axis;
    if (oo_axis_attr(site, -1, input.count, &axis))
        statistics = reduced(site->ctx, &input, UINT64_MAX << axis, true);
    oo_yield(site, 0, &input);
    for (int i = 1; i < site->node->output_count; i++) {
        oo_yield_dtype(site, i, oo_get_int(site->node, "stash_type", OO_FLOAT));
        oo_yield(site, i, &statistics);
    }
}

static void loss(oo_site *site)
{
    oo_dims scores = oo_input_shape(site, 0), shape = oo_input_shape(site, 1);
    if (shape.count < 0)
        shape = reduced(site->ctx, &scores, 2, false);
    if (!oo_attr_is(site->node, "reduction", "none"))
        shape.count = 0;
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, &scores);
}

const oo_shape_rule oo_shapes_reductions[] = {
    {OO_OP_ArgMax, arg_reduce},
    {OO_OP_ArgMin, arg_reduce},
    {OO_OP_BatchNormalization, batch_normalization},
    {OO_OP_CumProd, oo_infer_same_shape},
    {OO_OP_CumSum, oo_infer_same_shape},
    {OO_OP_GroupNormalization, oo_infer_same_shape},
    {OO_OP_Hardmax, oo_infer_same_shape},
    {OO_OP_InstanceNormalization, oo_infer_same_shape},
    {OO_OP_LRN, oo_infer_same_shape},
    {OO_OP_LayerNormalization, layer_normalization},
    {OO_OP_LogSoftmax, oo_infer_same_shape},
    {OO_OP_LpNormalization, oo_infer_same_shape},
    {OO_OP_MeanVarianceNormalization, oo_infer_same_shape},
    {OO_OP_NegativeLogLikelihoodLoss, loss},
    {OO_OP_RMSNormalization, oo_infer_same_shape},
    {OO_OP_ReduceL1, reduce},
    {OO_OP_ReduceL2, reduce},
    {OO_OP_ReduceLogSum, reduce},
    {OO_OP_ReduceLogSumExp, reduce},
    {OO_OP_ReduceMax, reduce},
    {OO_OP_ReduceMean, reduce},
    {OO_OP_ReduceMin, reduce},
    {OO_OP_ReduceProd, reduce},
    {OO_OP_ReduceSum, reduce},
    {OO_OP_ReduceSumSquare, reduce},
    {OO_OP_Softmax, oo_infer_same_shape},
    {OO_OP_SoftmaxCrossEntropyLoss, loss},
    {OO_OP_TopK, top_k},
    {0},
};
