/* onnxruntime's own layers whose weights are stored in a few bits. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

/* The first input's shape, with another last size. */
static void yield_product(oo_site *site, const oo_dim *width)
{
    oo_dims shape = oo_input_shape(site, 0);
    if (shape.count < 1)
        return;
    shape.at[shape.count - 1] = width;
    oo_yield(site, 0, &shape);
}

static const oo_dim *size_attr(const oo_site *site, const char *name)
{
    return oo_get_int(site->node, name, -1) < 0 ? NULL : oo_attr_dim(site, name);
}

static void matmul_n_bits(oo_site *site)
{
    yield_product(site, size_attr(site, "N"));
}

static void matmul_bnb4(oo_site *site)
{
    yield_product(site, size_attr(site, oo_get_int(site->node, "transB", 1) ? "N" : "K"));
}

static void matmul_by_rows(oo_site *site)
{
    yield_product(site, oo_input_dim(site, 1, 0));
}

/* Bytes hold several levels each along the last axis. */
static const oo_dim *unpacked_size(const oo_site *site, const oo_dim *size)
{
    oo_dtype dtype = oo_dtype_of(oo_input(site->node, 0));
    int64_t bits = oo_get_int(site->node, "bits", 4);
    if (dtype != OO_UINT8)
        return dtype ? size : NULL;
    if (bits != 2 && bits != 4 && bits != 8)
        return NULL;
    return oo_dim_affine(site->ctx, size, 8 / bits, 0);
}

static void gather_block_quantized(oo_site *site)
{
    oo_dims data = oo_input_shape(site, 0), indices = oo_input_shape(site, 1), shape = {0};
    int64_t axis = oo_get_int(site->node, "gather_axis", 0);
    if (!oo_normalize_axis(&axis, data.count))
        return;
    data.at[data.count - 1] = unpacked_size(site, data.at[data.count - 1]);
    oo_dims_append(&shape, &data, 0, (int)axis);
    oo_dims_append(&shape, &indices, 0, indices.count);
    oo_dims_append(&shape, &data, (int)axis + 1, data.count);
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operators_packed_weights[] = {
    {OO_MICROSOFT(GatherBlockQuantized), .cost = OO_COST_CHEAP,
     .roles = {[1] = OO_OPERAND_INDEX, [2] = OO_OPERAND_SETTING, [3] = OO_OPERAND_SETTING},
     .infer = gather_block_quantized},
    {OO_MICROSOFT(MatMulBlockQuantizedFp4Weight),
     .linear = {OO_RETURNS_PRODUCT, .weight = 1, .is_packed = true, .bias = 5},
     .roles = {[2] = OO_OPERAND_SETTING,
               [3] = OO_OPERAND_SETTING,
               [4] = OO_OPERAND_SETTING,
               [5] = OO_OPERAND_BIAS},
     .infer = matmul_by_rows},
    {OO_MICROSOFT(MatMulBlockQuantizedFp8Weight),
     .linear = {OO_RETURNS_PRODUCT, .weight = 1, .is_packed = true, .bias = 4},
     .roles = {[2] = OO_OPERAND_SETTING, [3] = OO_OPERAND_SETTING, [4] = OO_OPERAND_BIAS},
     .infer = matmul_by_rows},
    {OO_MICROSOFT(MatMulBnb4), .linear = {OO_RETURNS_PRODUCT, .weight = 1, .is_packed = true},
     .roles = {[2] = OO_OPERAND_SETTING}, .infer = matmul_bnb4},
    {OO_MICROSOFT(MatMulNBits),
     .linear = {OO_RETURNS_PRODUCT, .weight = 1, .is_packed = true, .bias = 5},
     .roles = {[2] = OO_OPERAND_SETTING,
               [3] = OO_OPERAND_SETTING,
               [4] = OO_OPERAND_INDEX,
               [5] = OO_OPERAND_BIAS},
     .infer = matmul_n_bits},
    {0},
};
