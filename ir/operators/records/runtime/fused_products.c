/* onnxruntime's own matrix products and convolutions, with what it fuses into them. */
#include "ir/operators/generated/runtime.h"
#include "ir/operators/records/matrices.h"
#include "ir/operators/records/windows.h"

/* `batch_attr` moves the first axis behind the batch's, and `attr` then swaps the last two. */
static oo_dims oriented(const oo_site *site, int index, const char *attr, const char *batch_attr)
{
    oo_dims given = oo_input_shape(site, index), shape = given;
    int rows = shape.count - 2;
    for (int i = 0; i <= rows && oo_get_int(site->node, batch_attr, 0); i++)
        shape.at[i] = given.at[i < rows ? i + 1 : 0];
    if (rows >= 0 && oo_get_int(site->node, attr, 0)) {
        shape.at[rows + 1] = shape.at[rows];
        shape.at[rows] = given.at[rows + 1];
    }
    return shape;
}

static void fused_matmul(oo_site *site)
{
    oo_dims a = oriented(site, 0, "transA", "transBatchA");
    oo_dims b = oriented(site, 1, "transB", "transBatchB");
    oo_dims shape = oo_product_shape(site->ctx, &a, &b);
    oo_yield(site, 0, &shape);
}

static void fused_conv(oo_site *site)
{
    oo_operator_Conv.infer(site);
}

static void yield_channels_last(oo_site *site, const oo_dims *weights)
{
    oo_dims given = oo_input_shape(site, 0), image = oo_channels_second(&given);
    oo_dims result = oo_convolved_shape(site, &image, weights), shape = oo_channels_last(&result);
    oo_yield(site, 0, &shape);
}

/* Its weights have their channels last too, whatever its document says. */
static void nhwc_conv(oo_site *site)
{
    oo_dims given = oo_input_shape(site, 1), weights = oo_channels_second(&given);
    yield_channels_last(site, &weights);
}

static void nhwc_fused_conv(oo_site *site)
{
    oo_dims weights = oo_input_shape(site, 1);
    yield_channels_last(site, &weights);
}

#define FACTORS [0] = OO_OPERAND_WEIGHT, [1] = OO_OPERAND_WEIGHT
#define FILTERS [1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS

const oo_operator oo_operators_fused_products[] = {
    {OO_MICROSOFT(FusedConv), .roles = {FILTERS}, .infer = fused_conv},
    {OO_MICROSOFT(FusedGemm), .linear = {OO_ACTIVATES_PRODUCT, .weight = 1, .bias = 2},
     .roles = {FACTORS, [2] = OO_OPERAND_BIAS}, .infer = fused_matmul},
    {OO_MICROSOFT(FusedMatMul), .linear = {OO_RETURNS_PRODUCT, .weight = 1}, .roles = {FACTORS},
     .infer = fused_matmul},
    {OO_MICROSOFT(FusedMatMulActivation), .linear = {OO_ACTIVATES_PRODUCT, .weight = 1},
     .roles = {FACTORS}, .infer = fused_matmul},
    {OO_MICROSOFT(GemmFastGelu), .linear = {OO_ACTIVATES_PRODUCT, .weight = 1, .bias = 2},
     .roles = {FACTORS, [2] = OO_OPERAND_BIAS}, .infer = fused_matmul},
    {OO_MICROSOFT(NhwcConv), .roles = {FILTERS}, .infer = nhwc_conv},
    {OO_MICROSOFT(NhwcFusedConv), .roles = {FILTERS}, .infer = nhwc_fused_conv},
    {OO_MICROSOFT(TransposeMatMul), .linear = {OO_RETURNS_PRODUCT, .weight = 1}, .roles = {FACTORS},
     .infer = fused_matmul},
    {0},
};
