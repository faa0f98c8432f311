/* Layers that hand a state of fixed size from one part of a sequence to the next. */
#include "ir/operators/records/stateful_layers.h"

/* With `state_window`, that many states lie along a new first axis. */
static void yield_state(oo_site *site, const oo_dims *state)
{
    oo_dims shape = {0};
    if (oo_get_int(site->node, "state_window", 0) > 0)
        oo_dims_push(&shape, oo_attr_dim(site, "state_window"));
    oo_dims_append(&shape, state, 0, state->count);
    oo_yield(site, 1, &shape);
}

const oo_dim *oo_causal_history(const oo_site *site)
{
    const oo_dim *gaps = oo_dim_affine(site->ctx, oo_input_dim(site, 1, 2), 1, -1);
    return oo_dim_mul(site->ctx, gaps, oo_attr_dim(site, "dilation"));
}

void oo_infer_causal_conv(oo_site *site)
{
    bool channels_last = oo_get_int(site->node, "channels_last", 0);
    oo_dims shape = oo_input_shape(site, 0);
    if (shape.count == OO_UNRANKED && !channels_last)
        shape = oo_dims_unknown(3);
    if (shape.count < 3)
        return;
    if (!channels_last)
        shape.at[1] = oo_dim_either(
            shape.at[1], oo_dim_either(oo_input_dim(site, 1, 0), oo_input_dim(site, 2, 0)));
    oo_yield(site, 0, &shape);
    shape.at[channels_last ? 1 : 2] = oo_causal_history(site);
    yield_state(site, &shape);
}

void oo_infer_linear_attention(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    bool has_value_heads = oo_get_int(site->node, "v_num_heads", 0) > 0;
    const oo_dim *query_heads = oo_attr_dim(site, "q_num_heads");
    const oo_dim *heads = oo_attr_dim(site, has_value_heads ? "v_num_heads" : "kv_num_heads");
    const oo_dim *batch = oo_input_dim(site, 0, 0), *length = oo_input_dim(site, 0, 1);
    const oo_dim *key_size = oo_dim_either(
        oo_dim_floor_div(ctx, oo_input_dim(site, 0, 2), query_heads), oo_input_dim(site, 3, -2));
    const oo_dim *value_size = oo_dim_either(oo_dim_floor_div(ctx, oo_input_dim(site, 2, 2), heads),
                                             oo_input_dim(site, 3, -1));
    const oo_dim *width = oo_dim_mul(ctx, oo_dim_max(ctx, query_heads, heads), value_size);
    oo_yield(site, 0, OO_DIMS(batch, length, width));
    yield_state(site, OO_DIMS(batch, heads, key_size, value_size));
    oo_yield(site, 2, OO_DIMS(batch, length, heads, key_size, value_size));
    for (int i = 1; i < site->node->output_count && !oo_input(site->node, 3); i++)
        oo_yield_dtype(site, i, oo_dtype_of(oo_input(site->node, 0)));
}

const oo_operator oo_operator_CausalConvWithState = {
    OO_STANDARD(CausalConvWithState),
    .along = OO_ALONG_ALL_BUT_BATCH,
    .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS, [3] = OO_OPERAND_STATE},
    .infer = oo_infer_causal_conv,
};

const oo_operator oo_operator_LinearAttention = {
    OO_STANDARD(LinearAttention),       .traits = OO_INDEPENDENT_OUTPUTS,
    .along = OO_ALONG_ALL_BUT_BATCH,    .roles = {[3] = OO_OPERAND_STATE},
    .infer = oo_infer_linear_attention,
};
