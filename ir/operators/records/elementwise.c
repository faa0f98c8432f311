/* Operators whose result has the shape of their input, or of their inputs broadcast together. */
#include "ir/infer/shape_rule.h"

static void broadcast(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    for (int i = 1; i < site->node->input_count; i++) {
        oo_dims other = oo_input_shape(site, i);
        shape = oo_dims_broadcast(site->ctx, &shape, &other);
    }
    oo_yield(site, 0, &shape);
}

static void identity(oo_site *site)
{
    oo_yield_value(site, 0, oo_input(site->node, 0));
}

static void cast(oo_site *site)
{
    oo_yield_dtype(site, 0, oo_get_int(site->node, "to", OO_UNDEFINED));
    oo_infer_same_shape(site);
}

static void dropout(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, &shape);
}

static void quantize(oo_site *site)
{
    int64_t asked = oo_get_int(site->node, "output_dtype", OO_UNDEFINED);
    if (!oo_input(site->node, 2))
        oo_yield_dtype(site, 0, asked ? asked : OO_UINT8);
    oo_infer_same_shape(site);
}

static void dequantize(oo_site *site)
{
    int64_t asked = oo_get_int(site->node, "output_dtype", OO_UNDEFINED);
    if (site->node->schema->since >= 19)
        oo_yield_dtype(site, 0, asked ? asked : oo_dtype_of(oo_input(site->node, 1)));
    oo_infer_same_shape(site);
}

static void dynamic_quantize(oo_site *site)
{
    oo_infer_same_shape(site);
    oo_yield_scalar(site, 1);
    oo_yield_scalar(site, 2);
}

const oo_shape_rule oo_shapes_elementwise[] = {
    {OO_OP_Add, broadcast},
    {OO_OP_And, broadcast},
    {OO_OP_BitShift, broadcast},
    {OO_OP_BitwiseAnd, broadcast},
    {OO_OP_BitwiseOr, broadcast},
    {OO_OP_BitwiseXor, broadcast},
    {OO_OP_Div, broadcast},
    {OO_OP_Equal, broadcast},
    {OO_OP_Greater, broadcast},
    {OO_OP_GreaterOrEqual, broadcast},
    {OO_OP_Less, broadcast},
    {OO_OP_LessOrEqual, broadcast},
    {OO_OP_Max, broadcast},
    {OO_OP_Mean, broadcast},
    {OO_OP_Min, broadcast},
    {OO_OP_Mod, broadcast},
    {OO_OP_Mul, broadcast},
    {OO_OP_Or, broadcast},
    {OO_OP_Pow, broadcast},
    {OO_OP_StringConcat, broadcast},
    {OO_OP_Sub, broadcast},
    {OO_OP_Sum, broadcast},
    {OO_OP_Where, broadcast},
    {OO_OP_Xor, broadcast},
    {OO_OP_Abs, oo_infer_same_shape},
    {OO_OP_Acos, oo_infer_same_shape},
    {OO_OP_Acosh, oo_infer_same_shape},
    {OO_OP_Asin, oo_infer_same_shape},
    {OO_OP_Asinh, oo_infer_same_shape},
    {OO_OP_Atan, oo_infer_same_shape},
    {OO_OP_Atanh, oo_infer_same_shape},
    {OO_OP_BitwiseNot, oo_infer_same_shape},
    {OO_OP_CastLike, oo_infer_same_shape},
    {OO_OP_Ceil, oo_infer_same_shape},
    {OO_OP_Celu, oo_infer_same_shape},
    {OO_OP_Clip, oo_infer_same_shape},
    {OO_OP_Cos, oo_infer_same_shape},
    {OO_OP_Cosh, oo_infer_same_shape},
    {OO_OP_Elu, oo_infer_same_shape},
    {OO_OP_Erf, oo_infer_same_shape},
    {OO_OP_Exp, oo_infer_same_shape},
    {OO_OP_Floor, oo_infer_same_shape},
    {OO_OP_Gelu, oo_infer_same_shape},
    {OO_OP_HardSigmoid, oo_infer_same_shape},
    {OO_OP_HardSwish, oo_infer_same_shape},
    {OO_OP_IsInf, oo_infer_same_shape},
    {OO_OP_IsNaN, oo_infer_same_shape},
    {OO_OP_LeakyRelu, oo_infer_same_shape},
    {OO_OP_Log, oo_infer_same_shape},
    {OO_OP_Mish, oo_infer_same_shape},
    {OO_OP_Neg, oo_infer_same_shape},
    {OO_OP_Not, oo_infer_same_shape},
    {OO_OP_PRelu, oo_infer_same_shape},
    {OO_OP_Reciprocal, oo_infer_same_shape},
    {OO_OP_RegexFullMatch, oo_infer_same_shape},
    {OO_OP_Relu, oo_infer_same_shape},
    {OO_OP_Round, oo_infer_same_shape},
    {OO_OP_Selu, oo_infer_same_shape},
    {OO_OP_Shrink, oo_infer_same_shape},
    {OO_OP_Sigmoid, oo_infer_same_shape},
    {OO_OP_Sign, oo_infer_same_shape},
    {OO_OP_Sin, oo_infer_same_shape},
    {OO_OP_Sinh, oo_infer_same_shape},
    {OO_OP_Softplus, oo_infer_same_shape},
    {OO_OP_Softsign, oo_infer_same_shape},
    {OO_OP_Sqrt, oo_infer_same_shape},
    {OO_OP_Swish, oo_infer_same_shape},
    {OO_OP_Tan, oo_infer_same_shape},
    {OO_OP_Tanh, oo_infer_same_shape},
    {OO_OP_ThresholdedRelu, oo_infer_same_shape},
    {OO_OP_BitCast, cast},
    {OO_OP_Cast, cast},
    {OO_OP_DequantizeLinear, dequantize},
    {OO_OP_Dropout, dropout},
    {OO_OP_DynamicQuantizeLinear, dynamic_quantize},
    {OO_OP_Identity, identity},
    {OO_OP_QuantizeLinear, quantize},
    {0},
};
