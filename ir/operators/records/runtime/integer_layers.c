/* onnxruntime's own layers that compute on integers. */
#include "ir/operators/generated/runtime.h"
#include "ir/operators/records/matrices.h"
#include "ir/operators/records/windows.h"

static void quantize(oo_site *site)
{
    if (!oo_input(site->node, 2))
        oo_yield_dtype(site, 0, OO_UINT8);
    oo_infer_same_shape(site);
}

static oo_dims broadcast_inputs(const oo_site *site, int first, int second)
{
    oo_dims a = oo_input_shape(site, first), b = oo_input_shape(site, second);
    return oo_dims_broadcast(site->ctx, &a, &b);
}

static void arithmetic(oo_site *site)
{
    oo_dims shape = broadcast_inputs(site, 0, 3);
    oo_yield(site, 0, &shape);
}

static void where(oo_site *site)
{
    oo_dims condition = oo_input_shape(site, 0), choices = broadcast_inputs(site, 1, 4);
    oo_dims shape = oo_dims_broadcast(site->ctx, &condition, &choices);
    oo_yield(site, 0, &shape);
}

/* Each tensor is followed by its scale and its zero point. */
static void concat(oo_site *site)
{
    oo_dims whole = oo_input_shape(site, 2);
    int64_t axis = 0;
    if (!oo_axis_attr(site, 0, whole.count, &axis))
        return;
    for (int i = 5; i < site->node->input_count; i += 3) {
        oo_dims part = oo_input_shape(site, i);
        oo_concat_shapes(site->ctx, &whole, &part, axis);
    }
    oo_yield(site, 0, &whole);
}

static void reduce_mean(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0), shape = {0};
    oo_dims axes = oo_dims_of_ints(site->ctx, oo_get_ints(site->node, "axes"));
    uint64_t reduced = 0;
    if (input.count < 0 || axes.count < 1 || !oo_axes_mask(&axes, input.count, &reduced))
        return;
    for (int i = 0; i < input.count; i++)
        if (!(reduced >> i & 1))
            oo_dims_push(&shape, input.at[i]);
        else if (oo_get_int(site->node, "keepdims", 1))
            oo_dims_push(&shape, oo_dim_constant(site->ctx, 1));
    oo_yield(site, 0, &shape);
}

/* NhwcMaxPool alone has no attribute for it. */
static bool has_channels_last(const oo_site *site)
{
    return oo_get_int(site->node, "channels_last", 1);
}

static oo_dims image_of(const oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    return has_channels_last(site) ? oo_channels_second(&shape) : shape;
}

static void yield_image(oo_site *site, const oo_dims *image)
{
    oo_dims shape = has_channels_last(site) ? oo_channels_last(image) : *image;
    oo_yield(site, 0, &shape);
}

static void convolution(oo_site *site)
{
    oo_dims image = image_of(site), weights = oo_input_shape(site, 3);
    oo_dims shape = oo_convolved_shape(site, &image, &weights);
    yield_image(site, &shape);
}

static void pool(oo_site *site)
{
    oo_dims image = image_of(site), shape = oo_pooled_shape(site, &image);
    yield_image(site, &shape);
}

static void global_pool(oo_site *site)
{
    oo_dims shape = image_of(site);
    for (int i = 2; i < shape.count; i++)
        shape.at[i] = oo_dim_constant(site->ctx, 1);
    yield_image(site, &shape);
}

static void gemm(oo_site *site)
{
    const oo_value *zero = oo_input(site->node, 8);
    oo_yield_dtype(site, 0, zero ? oo_dtype_of(zero) : OO_FLOAT);
    oo_yield(site, 0,
             OO_DIMS(oo_input_dim(site, 0, oo_get_int(site->node, "transA", 0) ? 1 : 0),
                     oo_input_dim(site, 3, oo_get_int(site->node, "transB", 0) ? 0 : 1)));
}

/* Its weights are stored transposed. */
static void lstm(oo_site *site)
{
    oo_yield_recurrence(site, oo_input_dim(site, 2, 1));
}

static void embedding(oo_site *site)
{
    const oo_dim *batch = oo_input_dim(site, 0, 0);
    oo_yield(site, 0, OO_DIMS(batch, oo_input_dim(site, 0, 1), oo_input_dim(site, 2, 1)));
    oo_yield(site, 1, OO_DIMS(batch));
}

/* In every order, a tensor has the shape that it would have by rows. */
static void ordered_product(oo_site *site)
{
    oo_dims a = oo_input_shape(site, 0), b = oo_input_shape(site, 2);
    oo_dims shape = oo_product_shape(site->ctx, &a, &b);
    oo_yield(site, 0, &shape);
}

static void ordered_attention(oo_site *site)
{
    oo_yield(site, 0,
             OO_DIMS(oo_input_dim(site, 0, 0), oo_input_dim(site, 0, 1), oo_input_dim(site, 7, 1)));
}

#define SETTINGS_ONLY .every_role = OO_OPERAND_SETTING
/* Those whose inputs are a tensor, its scale and zero point, and the same two for the result. */
#define UNARY SETTINGS_ONLY, .zero_points = 1U << 2 | 1U << 4
#define BINARY SETTINGS_ONLY, .zero_points = 1U << 2 | 1U << 5 | 1U << 7
#define CONVERSION                                                                                 \
    .cost = OO_COST_CHEAP, .roles = {[1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING},          \
    .zero_points = 1U << 2

const oo_operator oo_operators_integer_layers[] = {
    {OO_MICROSOFT(DequantizeLinear), CONVERSION, .infer = oo_infer_same_shape},
    {OO_MICROSOFT(DynamicQuantizeLSTM),
     .roles = {[3] = OO_OPERAND_BIAS,
               [5] = OO_OPERAND_STATE,
               [6] = OO_OPERAND_STATE,
               [7] = OO_OPERAND_WEIGHT,
               [8] = OO_OPERAND_SETTING,
               [9] = OO_OPERAND_SETTING,
               [10] = OO_OPERAND_SETTING,
               [11] = OO_OPERAND_SETTING},
     .zero_points = 1U << 9 | 1U << 11, .infer = lstm},
    {OO_MICROSOFT(DynamicQuantizeMatMul), .linear = {OO_RETURNS_PRODUCT, .weight = 1, .bias = 4},
     .roles = {[2] = OO_OPERAND_SETTING, [3] = OO_OPERAND_SETTING, [4] = OO_OPERAND_BIAS},
     .zero_points = 1U << 3, .infer = oo_infer_matmul},
    {OO_MICROSOFT(MatMulIntegerToFloat),
     .linear = {OO_RETURNS_PRODUCT, .weight = 1, .bias = 6, .input_scale = 2, .input_zero = 4},
     .roles = {[2] = OO_OPERAND_SETTING,
               [3] = OO_OPERAND_SETTING,
               [4] = OO_OPERAND_SETTING,
               [5] = OO_OPERAND_SETTING,
               [6] = OO_OPERAND_BIAS},
     .zero_points = 1U << 4 | 1U << 5, .infer = oo_infer_matmul},
    {OO_MICROSOFT(NhwcMaxPool), .cost = OO_COST_MODERATE, .infer = pool},
    {OO_MICROSOFT(QEmbedLayerNormalization), SETTINGS_ONLY, .zero_points = 0x1FU << 13,
     .cost = OO_COST_MODERATE, .infer = embedding},
    {OO_MICROSOFT(QGemm),
     .linear = {OO_RETURNS_PRODUCT, .weight = 3, .input_scale = 1, .input_zero = 2,
                .weight_scale = 4, .weight_zero = 5, .bias = 6, .output_scale = 7,
                .output_zero = 8},
     SETTINGS_ONLY, .zero_points = 1U << 2 | 1U << 5 | 1U << 8, .infer = gemm},
    {OO_MICROSOFT(QLinearAdd), BINARY, .cost = OO_COST_CHEAP, .infer = arithmetic},
    {OO_MICROSOFT(QLinearAveragePool), UNARY, .cost = OO_COST_MODERATE, .infer = pool},
    {OO_MICROSOFT(QLinearConcat), SETTINGS_ONLY, .zero_points = 0x92492492U /* every third */,
     .cost = OO_COST_CHEAP, .infer = concat},
    {OO_MICROSOFT(QLinearConv), BINARY, .infer = convolution},
    {OO_MICROSOFT(QLinearGlobalAveragePool), UNARY, .cost = OO_COST_MODERATE, .infer = global_pool},
    {OO_MICROSOFT(QLinearLeakyRelu), UNARY, .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {OO_MICROSOFT(QLinearMul), BINARY, .cost = OO_COST_CHEAP, .infer = arithmetic},
    {OO_MICROSOFT(QLinearReduceMean), UNARY, .cost = OO_COST_MODERATE, .infer = reduce_mean},
    {OO_MICROSOFT(QLinearSigmoid), UNARY, .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape},
    {OO_MICROSOFT(QLinearSoftmax), UNARY, .cost = OO_COST_MODERATE, .infer = oo_infer_same_shape},
    {OO_MICROSOFT(QLinearWhere), SETTINGS_ONLY, .zero_points = 1U << 3 | 1U << 6 | 1U << 8,
     .cost = OO_COST_CHEAP, .infer = where},
    {OO_MICROSOFT(QOrderedAttention),
     .roles = {[1] = OO_OPERAND_SETTING,
               [2] = OO_OPERAND_SETTING,
               [3] = OO_OPERAND_SETTING,
               [4] = OO_OPERAND_SETTING,
               [8] = OO_OPERAND_SETTING,
               [9] = OO_OPERAND_SETTING,
               [10] = OO_OPERAND_SETTING,
               [11] = OO_OPERAND_BIAS,
               [12] = OO_OPERAND_BIAS,
               [13] = OO_OPERAND_BIAS,
               [14] = OO_OPERAND_SETTING,
               [15] = OO_OPERAND_SETTING,
               [16] = OO_OPERAND_SETTING},
     .infer = ordered_attention},
    {OO_MICROSOFT(QOrderedGelu), SETTINGS_ONLY, .cost = OO_COST_CHEAP,
     .infer = oo_infer_same_shape},
    {OO_MICROSOFT(QOrderedLayerNormalization),
     .roles = {[1] = OO_OPERAND_SETTING,
               [2] = OO_OPERAND_WEIGHT,
               [3] = OO_OPERAND_BIAS,
               [4] = OO_OPERAND_SETTING},
     .cost = OO_COST_MODERATE, .infer = oo_infer_same_shape},
    {OO_MICROSOFT(QOrderedMatMul),
     .roles = {[1] = OO_OPERAND_SETTING,
               [3] = OO_OPERAND_SETTING,
               [4] = OO_OPERAND_SETTING,
               [5] = OO_OPERAND_BIAS,
               [7] = OO_OPERAND_SETTING},
     .infer = ordered_product},
    {OO_MICROSOFT(QuantizeLinear), CONVERSION, .infer = quantize},
    {0},
};
