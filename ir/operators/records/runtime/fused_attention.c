/* onnxruntime's own attention and rotary embeddings. */
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

static const oo_dim *head_count(const oo_site *site, const char *name)
{
    return oo_get_int(site->node, name, 0) > 0 ? oo_attr_dim(site, name) : NULL;
}

/* The size of a head, where the first input holds the keys and values too unless there is a second. */
static const oo_dim *grouped_head_size(const oo_site *site)
{
    const oo_dim *heads = head_count(site, "num_heads");
    if (!oo_input(site->node, 1))
        heads = oo_dim_add(site->ctx, heads,
                           oo_dim_affine(site->ctx, head_count(site, "kv_num_heads"), 2, 0));
    return oo_dim_floor_div(site->ctx, oo_input_dim(site, 0, -1), heads);
}

static const oo_dim *grouped_width(const oo_site *site)
{
    return oo_input(site->node, 1)
               ? oo_input_dim(site, 0, -1)
               : oo_dim_mul(site->ctx, grouped_head_size(site), head_count(site, "num_heads"));
}

static void group_query_attention(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_dim *batch = oo_input_dim(site, 0, 0), *queries = oo_input_dim(site, 0, 1);
    const oo_dim *total = oo_operand_dim(site, 6), *size = grouped_head_size(site);
    if (oo_get_int(site->node, "kv_cache_bit_width", 0) == 4)
        size = oo_dim_ceil_div(ctx, size, oo_dim_constant(ctx, 2));
    oo_yield(site, 0, OO_DIMS(batch, queries, grouped_width(site)));
    for (int i = 1; i <= 2; i++) {
        const oo_value *past = oo_input(site->node, 2 + i);
        const oo_dim *rows = past ? oo_input_dim(site, 2 + i, 2) : total;
        if (oo_get_int(site->node, "sliding_window_cache", 0) != 1)
            rows = past ? oo_dim_max(ctx, rows, total) : queries;
        oo_yield(site, i, OO_DIMS(batch, head_count(site, "kv_num_heads"), rows, size));
        oo_yield_dtype(site, i, oo_dtype_of(past ? past : oo_input(site->node, 0)));
    }
    oo_yield(site, 3, OO_DIMS(batch, head_count(site, "num_heads"), queries, total));
}

const oo_operator oo_operators_fused_attention[] = {
    {OO_MICROSOFT(Attention), .roles = {[3] = OO_OPERAND_MASK}},
    {OO_MICROSOFT(GroupQueryAttention), .cost = OO_COST_EXPENSIVE, .infer = group_query_attention,
     .roles = {[3] = OO_OPERAND_STATE,
               [4] = OO_OPERAND_STATE,
               [7] = OO_OPERAND_ROTARY,
               [8] = OO_OPERAND_ROTARY,
               [10] = OO_OPERAND_MASK,
               [11] = OO_OPERAND_BIAS,
               [12] = OO_OPERAND_SETTING,
               [13] = OO_OPERAND_SETTING,
               [14] = OO_OPERAND_WEIGHT,
               [15] = OO_OPERAND_WEIGHT}},
    {OO_MICROSOFT(QAttention),
     .roles = {[2] = OO_OPERAND_BIAS, [3] = OO_OPERAND_SETTING, [4] = OO_OPERAND_SETTING}},
    {OO_MICROSOFT(RotaryEmbedding), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape,
     .roles = {[2] = OO_OPERAND_ROTARY, [3] = OO_OPERAND_ROTARY}},
    {0},
};
