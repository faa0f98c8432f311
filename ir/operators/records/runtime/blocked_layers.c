/* onnxruntime's own layers on images whose channels lie in blocks. A value's shape is still
 * [N, C, H, W], with C rounded up to whole blocks; see passes/lower/decompose/channel_blocks.h. */
#include "ir/operators/generated/runtime.h"
#include "ir/operators/records/windows.h"

static oo_dims image_of(const oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    return shape.count == 4 ? shape : oo_dims_unknown(4);
}

static void blocked_conv(oo_site *site)
{
    oo_operator_Conv.infer(site);
}

static void blocked_pool(oo_site *site)
{
    oo_dims image = image_of(site), shape = oo_pooled_shape(site, &image);
    oo_yield(site, 0, &shape);
}

static void blocked_global_pool(oo_site *site)
{
    oo_operator_GlobalMaxPool.infer(site);
}

static void blocked_upsample(oo_site *site)
{
    oo_dims shape = image_of(site);
    oo_dims scales = oo_dims_of_ints(site->ctx, oo_get_ints(site->node, "scales"));
    for (int i = 2; i < 4; i++)
        shape.at[i] = scales.count == 4 ? oo_dim_mul(site->ctx, shape.at[i], scales.at[i]) : NULL;
    oo_yield(site, 0, &shape);
}

/* A block has 8 channels or 16, so the padded count is known only where both give the same. */
static void reorder_input(oo_site *site)
{
    oo_dims given = image_of(site);
    oo_dims shape = oo_get_int(site->node, "channels_last", 0) ? oo_channels_second(&given) : given;
    int64_t channels = 0;
    bool is_known = oo_dim_is_constant(shape.at[1], &channels);
    int64_t missing = (16 - channels % 16) % 16;
    shape.at[1] =
        is_known && missing < 8 ? oo_dim_affine(site->ctx, shape.at[1], 1, missing) : NULL;
    oo_yield(site, 0, &shape);
}

static void reorder_output(oo_site *site)
{
    oo_dims shape = image_of(site);
    shape.at[1] = oo_attr_dim(site, "channels");
    if (oo_get_int(site->node, "channels_last", 0))
        shape = oo_channels_last(&shape);
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operators_blocked_layers[] = {
    {OO_NCHWC(AveragePool), .cost = OO_COST_MODERATE, .infer = blocked_pool},
    {OO_NCHWC(Conv), .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS},
     .infer = blocked_conv},
    {OO_NCHWC(GlobalAveragePool), .cost = OO_COST_MODERATE, .infer = blocked_global_pool},
    {OO_NCHWC(GlobalMaxPool), .cost = OO_COST_MODERATE, .infer = blocked_global_pool},
    {OO_NCHWC(MaxPool), .cost = OO_COST_MODERATE, .infer = blocked_pool},
    {OO_NCHWC(ReorderInput), .cost = OO_COST_CHEAP, .roles = {[0] = OO_OPERAND_MOVED},
     .infer = reorder_input},
    {OO_NCHWC(ReorderOutput), .cost = OO_COST_CHEAP, .roles = {[0] = OO_OPERAND_MOVED},
     .infer = reorder_output},
    {OO_NCHWC(Upsample), .cost = OO_COST_CHEAP, .infer = blocked_upsample},
    {0},
};
