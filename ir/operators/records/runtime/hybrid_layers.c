/* onnxruntime's own layers for models that mix attention with recurrences and convolutions. */
#include "ir/operators/generated/runtime.h"
#include "ir/operators/records/stateful_layers.h"

static void causal_conv(oo_site *site)
{
    const oo_node *node = site->node;
    if (oo_get_int(node, "ndim", 1) == 1 && !oo_get_int(node, "input_channels", 0) &&
        !oo_get_int(node, "input_channel_offset", 0) && !oo_get_int(node, "state_length", 0) &&
        oo_get_int(node, "state_channels_last", -1) == -1)
        oo_infer_causal_conv(site);
}

/* From an operand with the offset of each sequence, and the end of the last. */
static const oo_dim *sequence_count(const oo_site *site, int index)
{
    return oo_dim_affine(site->ctx, oo_input_dim(site, index, 0), 1, -1);
}

static void varlen_causal_conv(oo_site *site)
{
    const oo_dim *batch = oo_input(site->node, 4) && oo_input_dim(site, 4, 0)
                              ? oo_input_dim(site, 4, 0)
                              : sequence_count(site, 2);
    const oo_dim *channels = oo_dim_either(oo_input_dim(site, 0, 1), oo_input_dim(site, 1, 0));
    oo_yield(site, 0, OO_DIMS(oo_input_dim(site, 0, 0), channels));
    oo_yield(site, 1, OO_DIMS(batch, channels, oo_causal_history(site)));
    oo_yield(site, 2, OO_DIMS(batch, oo_attr_dim(site, "state_update_capacity"), channels));
}

enum {
    QUERY,
    KEY,
    VALUE,
    OFFSETS,
    DECAY,
    INITIAL_STATE = 6,
    A_LOG,
    DT_BIAS
};

/* What is captured of one token: its decay, its keys and the rows that it writes. */
static const oo_dim *transition_size(const oo_site *site, int token_axes, const oo_dims *state)
{
    oo_ctx *ctx = site->ctx;
    const oo_value *decay = oo_input(site->node, DECAY);
    if (decay && oo_rank(decay) == OO_UNRANKED)
        return NULL;
    const oo_dim *values = oo_dim_mul(ctx, state->at[1], state->at[2]);
    const oo_dim *last = oo_input_dim(site, QUERY, -1);
    const oo_dim *keys =
        oo_input(site->node, KEY)
            ? oo_dim_mul(ctx, oo_input_dim(site, QUERY, -2), last)
            : oo_dim_floor_div(ctx, oo_dim_sub(ctx, last, values), oo_dim_constant(ctx, 2));
    const oo_dim *decays = oo_rank(decay) == token_axes + 2
                               ? oo_dim_mul(ctx, state->at[1], state->at[3])
                               : state->at[1];
    return oo_dim_add(ctx, decays, oo_dim_add(ctx, keys, values));
}

static void gated_delta_net(oo_site *site)
{
    bool is_packed = !oo_input(site->node, KEY);
    oo_dims shape = oo_input_shape(site, QUERY);
    int token_axes = shape.count - (is_packed ? 1 : 2);
    if (token_axes != 1 && token_axes != 2)
        return;
    const oo_dim *sizes[] = {token_axes == 2 ? shape.at[0] : sequence_count(site, OFFSETS),
                             oo_input_dim(site, VALUE, -2), oo_input_dim(site, VALUE, -1),
                             oo_input_dim(site, KEY, -1)};
    oo_dims state = {0};
    for (int i = 0; i < OO_COUNT(sizes); i++)
        oo_dims_push(&state, oo_dim_either(oo_input_dim(site, INITIAL_STATE, i), sizes[i]));
    shape.count = token_axes;
    oo_dims_append(&shape, &state, 1, 3);
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, &state);
    oo_yield(site, 2,
             OO_DIMS(state.at[0], oo_dim_mul(site->ctx, oo_attr_dim(site, "state_update_capacity"),
                                             transition_size(site, token_axes, &state))));
}

static void gates(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, &shape);
}

const oo_operator oo_operators_hybrid_layers[] = {
    {OO_MICROSOFT(CausalConvWithState),
     .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS, [3] = OO_OPERAND_STATE},
     .infer = causal_conv},
    {OO_MICROSOFT(GatedAdd), .cost = OO_COST_CHEAP, .roles = {[3] = OO_OPERAND_WEIGHT},
     .infer = oo_infer_same_shape},
    {OO_MICROSOFT(GatedDeltaNet),
     .roles = {[INITIAL_STATE] = OO_OPERAND_STATE,
               [A_LOG] = OO_OPERAND_WEIGHT,
               [DT_BIAS] = OO_OPERAND_BIAS},
     .infer = gated_delta_net},
    {OO_MICROSOFT(GatedRMSNorm), .cost = OO_COST_MODERATE, .roles = {[1] = OO_OPERAND_WEIGHT},
     .infer = oo_infer_same_shape},
    {OO_MICROSOFT(LinearAttention), .roles = {[3] = OO_OPERAND_STATE},
     .infer = oo_infer_linear_attention},
    {OO_MICROSOFT(LinearAttentionGate), .cost = OO_COST_CHEAP,
     .roles = {[1] = OO_OPERAND_BIAS, [2] = OO_OPERAND_WEIGHT}, .infer = gates},
    {OO_MICROSOFT(VarlenCausalConvWithState),
     .roles = {[1] = OO_OPERAND_WEIGHT, [3] = OO_OPERAND_BIAS, [4] = OO_OPERAND_STATE},
     .infer = varlen_causal_conv},
    {0},
};
