/* Operators that pass each element on: as it is, in another type, or quantised. */
#include "ir/eval/kernels.h"
#include "ir/infer/shape_rule.h"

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

const oo_operator oo_operator_BitCast = {OO_STANDARD(BitCast), .infer = cast};

const oo_operator oo_operator_Cast = {
    OO_STANDARD(Cast),
    .traits = OO_ELEMENTWISE | OO_CONVERTS | OO_CONSTANT_SLOPES | OO_QUANTIZER_STEP,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = cast,
    .kernel = oo_kernel_cast,
};

const oo_operator oo_operator_CastLike = {
    OO_STANDARD(CastLike),        .traits = OO_CONVERTS,
    .cost = OO_COST_CHEAP,        .roles = {[0] = OO_OPERAND_MOVED, [1] = OO_OPERAND_UNREAD},
    .infer = oo_infer_same_shape, .kernel = oo_kernel_cast,
};

const oo_operator oo_operator_DequantizeLinear = {
    OO_STANDARD(DequantizeLinear),
    .cost = OO_COST_CHEAP,
    .roles = {[1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING},
    .zero_points = 1U << 2,
    .infer = dequantize,
};

const oo_operator oo_operator_Dropout = {
    OO_STANDARD(Dropout),
    .traits = OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES | OO_INDEPENDENT_OUTPUTS,
    .cost = OO_COST_CHEAP,
    .roles = {[1] = OO_OPERAND_SETTING},
    .infer = dropout,
    OO_MOVED_OPERANDS({1, "ratio", .since = 12}),
};

const oo_operator oo_operator_DynamicQuantizeLinear = {
    OO_STANDARD(DynamicQuantizeLinear),
    .infer = dynamic_quantize,
};

const oo_operator oo_operator_Identity = {
    OO_STANDARD(Identity),
    .traits = OO_COPIES | OO_KEEPS_ALL_ELEMENTS | OO_QUANTIZER_STEP,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = identity,
};

const oo_operator oo_operator_QuantizeLinear = {
    OO_STANDARD(QuantizeLinear), .traits = OO_GRADIENT_SELECTS,
    .cost = OO_COST_CHEAP,       .roles = {[1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING},
    .zero_points = 1U << 2,      .infer = quantize,
};
