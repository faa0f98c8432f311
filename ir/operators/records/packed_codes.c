/* Operators on codes that are packed into bytes or words. */
#include "ir/eval/kernels.h"
#include "ir/eval/packing.h"
#include "ir/infer/shape_rule.h"

static void pack(oo_site *site)
{
    int64_t word = oo_get_int(site->node, "output_type", OO_UINT8), axis = 0;
    oo_dims shape = oo_input_shape(site, 0);
    oo_packing packing;
    if (word != OO_UINT8 && word != OO_UINT32)
        return;
    oo_yield_dtype(site, 0, word);
    if (!oo_axis_attr(site, -1, shape.count, &axis) || !oo_packing_of(site->node, &packing))
        return;
    shape.at[axis] = oo_packed_length(site->ctx, packing, (oo_dtype)word, shape.at[axis]);
    oo_yield(site, 0, &shape);
}

static void unpack(oo_site *site)
{
    int64_t axis = 0;
    oo_dims shape = oo_input_shape(site, 0);
    if (!oo_axis_attr(site, -1, shape.count, &axis))
        return;
    shape.at[axis] = oo_operand_dim(site, 1);
    oo_yield(site, 0, &shape);
}

static void dequantize_packed(oo_site *site)
{
    const oo_attr *sizes = oo_get_attr(site->node, "shape");
    oo_yield_dtype(site, 0, oo_get_int(site->node, "output_dtype", OO_FLOAT));
    if (!sizes || sizes->kind != OO_ATTR_INTS)
        return;
    oo_dims shape = oo_dims_of_ints(site->ctx, (oo_ints){sizes->ints, sizes->count});
    oo_yield(site, 0, &shape);
}

/* Like DequantizeLinear it has no kernel, so that its weights stay quantised. */
const oo_operator oo_operator_DequantizePacked = {
    OO_STANDARD(DequantizePacked),
    .cost = OO_COST_MODERATE,
    .infer = dequantize_packed,
};

const oo_operator oo_operator_Pack = {
    OO_STANDARD(Pack),
    .cost = OO_COST_MODERATE,
    .infer = pack,
    .kernel = oo_kernel_packing,
};

const oo_operator oo_operator_Unpack = {
    OO_STANDARD(Unpack),
    .cost = OO_COST_MODERATE,
    .infer = unpack,
    .kernel = oo_kernel_packing,
};
