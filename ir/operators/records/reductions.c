/* Operators that work along axes: reductions, normalisations and losses. */
#include "ir/eval/kernels.h"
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
    /* Before opset 17 the scale may differ from the input in type, and then decides. */
    if (oo_dtype_of(oo_input(site->node, 1)))
        oo_yield_dtype(site, 0, oo_dtype_of(oo_input(site->node, 1)));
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

/* Before opset 13 they worked on all axes from `axis` on. */
static bool flattens_from_axis(const oo_node *node)
{
    if (node->schema->since >= 13)
        return false;
    int64_t axis = oo_get_int(node, "axis", 1);
    return axis != -1 && (axis < 0 || axis != oo_rank(oo_input(node, 0)) - 1);
}

/* Before opset 14, BatchNormalization trained if it had several outputs. */
static bool takes_mode_from_outputs(const oo_node *node)
{
    return node->schema->since < 14 &&
           (node->output_count > 1 || oo_get_int(node, "spatial", 1) != 1);
}

/* Before opset 21, GroupNormalization had one scale and bias for each group. */
static bool scales_whole_groups(const oo_node *node)
{
    return node->schema->since < 21;
}

const oo_operator oo_operator_ArgMax = {
    OO_STANDARD(ArgMax),
    .cost = OO_COST_MODERATE,
    .infer = arg_reduce,
    .kernel = oo_kernel_arg_extreme,
};

const oo_operator oo_operator_ArgMin = {
    OO_STANDARD(ArgMin),
    .cost = OO_COST_MODERATE,
    .infer = arg_reduce,
    .kernel = oo_kernel_arg_extreme,
};

const oo_operator oo_operator_BatchNormalization = {
    OO_STANDARD(BatchNormalization),
    .traits = OO_COMPOSITE,
    .cost = OO_COST_MODERATE,
    .roles = {[1] = OO_OPERAND_WEIGHT,
              [2] = OO_OPERAND_BIAS,
              [3] = OO_OPERAND_STATISTIC,
              [4] = OO_OPERAND_STATISTIC},
    .infer = batch_normalization,
    .history.has_old_meaning = takes_mode_from_outputs,
};

const oo_operator oo_operator_CumProd = {
    OO_STANDARD(CumProd),         .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_MODERATE,     .along = OO_ALONG_AXIS_OPERAND,
    .infer = oo_infer_same_shape, .kernel = oo_kernel_running_total,
};

const oo_operator oo_operator_CumSum = {
    OO_STANDARD(CumSum),          .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_MODERATE,     .along = OO_ALONG_AXIS_OPERAND,
    .infer = oo_infer_same_shape, .kernel = oo_kernel_running_total,
};

const oo_operator oo_operator_GroupNormalization = {
    OO_STANDARD(GroupNormalization), .cost = OO_COST_MODERATE,
    .along = OO_ALONG_ALL_BUT_BATCH, .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS},
    .infer = oo_infer_same_shape,    .history.has_old_meaning = scales_whole_groups,
};

const oo_operator oo_operator_Hardmax = {
    OO_STANDARD(Hardmax),         .traits = OO_STAIRCASE,
    .cost = OO_COST_MODERATE,     .along = OO_ALONG_AXIS,
    .infer = oo_infer_same_shape, .history.has_old_meaning = flattens_from_axis,
};

const oo_operator oo_operator_InstanceNormalization = {
    OO_STANDARD(InstanceNormalization),
    .traits = OO_COMPOSITE,
    .cost = OO_COST_MODERATE,
    .along = OO_ALONG_ALL_BUT_BATCH,
    .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS},
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_LRN = {
    OO_STANDARD(LRN),
    .traits = OO_COMPOSITE,
    .cost = OO_COST_MODERATE,
    .along = OO_ALONG_ALL_BUT_BATCH,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_LayerNormalization = {
    OO_STANDARD(LayerNormalization),  .history.is_accepted_early = true,
    .traits = OO_INDEPENDENT_OUTPUTS, .cost = OO_COST_MODERATE,
    .along = OO_ALONG_AXES_FROM,      .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS},
    .infer = layer_normalization,
};

const oo_operator oo_operator_LogCumSumExp = {
    OO_STANDARD(LogCumSumExp), .traits = OO_PASSES_PROBABILITIES, .cost = OO_COST_MODERATE,
    .along = OO_ALONG_AXIS,    .infer = oo_infer_same_shape,      .kernel = oo_kernel_running_total,
};

const oo_operator oo_operator_LogSoftmax = {
    OO_STANDARD(LogSoftmax),      .traits = OO_GIVES_PROBABILITIES | OO_CORE,
    .cost = OO_COST_MODERATE,     .along = OO_ALONG_AXIS,
    .infer = oo_infer_same_shape, .history.has_old_meaning = flattens_from_axis,
};

const oo_operator oo_operator_LpNormalization = {
    OO_STANDARD(LpNormalization), .traits = OO_PASSES_PROBABILITIES | OO_COMPOSITE,
    .cost = OO_COST_MODERATE,     .along = OO_ALONG_AXIS,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_MeanVarianceNormalization = {
    OO_STANDARD(MeanVarianceNormalization),
    .cost = OO_COST_MODERATE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_NegativeLogLikelihoodLoss = {
    OO_STANDARD(NegativeLogLikelihoodLoss),
    .traits = OO_GRADIENT_SELECTS,
    .roles = {[2] = OO_OPERAND_SETTING},
    .infer = loss,
};

const oo_operator oo_operator_RMSNormalization = {
    OO_STANDARD(RMSNormalization),      .cost = OO_COST_MODERATE,     .along = OO_ALONG_AXES_FROM,
    .roles = {[1] = OO_OPERAND_WEIGHT}, .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_ReduceL1 = {
    OO_STANDARD(ReduceL1),
    .traits = OO_REDUCES | OO_ADDS_UP | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceL2 = {
    OO_STANDARD(ReduceL2),
    .traits = OO_REDUCES | OO_ADDS_UP | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceLogSum = {
    OO_STANDARD(ReduceLogSum),  .traits = OO_REDUCES | OO_HAS_POLES,         .infer = reduce,
    .kernel = oo_kernel_reduce, OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceLogSumExp = {
    OO_STANDARD(ReduceLogSumExp),
    .traits = OO_REDUCES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceMax = {
    OO_STANDARD(ReduceMax),
    .traits = OO_REDUCES | OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceMean = {
    OO_STANDARD(ReduceMean),
    .traits = OO_REDUCES | OO_ADDS_UP | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceMin = {
    OO_STANDARD(ReduceMin),
    .traits = OO_REDUCES | OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceProd = {
    OO_STANDARD(ReduceProd),
    .traits = OO_REDUCES | OO_MAY_UNDERFLOW | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_ReduceSum = {
    OO_STANDARD(ReduceSum),
    .traits = OO_REDUCES | OO_ADDS_UP | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 13}),
};

const oo_operator oo_operator_ReduceSumSquare = {
    OO_STANDARD(ReduceSumSquare),
    .traits = OO_REDUCES | OO_ADDS_UP | OO_PASSES_PROBABILITIES,
    .infer = reduce,
    .kernel = oo_kernel_reduce,
    OO_MOVED_OPERANDS({1, "axes", .since = 18}),
};

const oo_operator oo_operator_Softmax = {
    OO_STANDARD(Softmax),         .traits = OO_GIVES_PROBABILITIES | OO_CORE,
    .cost = OO_COST_MODERATE,     .along = OO_ALONG_AXIS,
    .infer = oo_infer_same_shape, .history.has_old_meaning = flattens_from_axis,
};

const oo_operator oo_operator_SoftmaxCrossEntropyLoss = {
    OO_STANDARD(SoftmaxCrossEntropyLoss),
    .traits = OO_INDEPENDENT_OUTPUTS,
    .roles = {[2] = OO_OPERAND_SETTING},
    .infer = loss,
};

const oo_operator oo_operator_TopK = {
    OO_STANDARD(TopK),
    .traits = OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES,
    .along = OO_ALONG_AXIS,
    .infer = top_k,
    OO_MOVED_OPERANDS({1, "k", .since = 10}),
};
