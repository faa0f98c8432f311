/* onnxruntime's own attention, rotary embeddings and biases for positions. */
#include "ir/infer/inference.h"
#include "ir/infer/shape_rule.h"
#include "ir/operators/generated/runtime.h"

static const oo_dim *positive_attr(const oo_site *site, const char *name)
{
    return oo_get_int(site->node, name, 0) > 0 ? oo_attr_dim(site, name) : NULL;
}

/* The size of a head, where the first input holds the keys and values too unless there is a second.
 */
static const oo_dim *grouped_head_size(const oo_site *site)
{
    const oo_dim *heads = positive_attr(site, "num_heads");
    if (!oo_input(site->node, 1))
        heads = oo_dim_add(site->ctx, heads,
                           oo_dim_affine(site->ctx, positive_attr(site, "kv_num_heads"), 2, 0));
    return oo_dim_floor_div(site->ctx, oo_input_dim(site, 0, -1), heads);
}

static const oo_dim *grouped_width(const oo_site *site)
{
    return oo_input(site->node, 1)
               ? oo_input_dim(site, 0, -1)
               : oo_dim_mul(site->ctx, grouped_head_size(site), positive_attr(site, "num_heads"));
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
        oo_yield(site, i, OO_DIMS(batch, positive_attr(site, "kv_num_heads"), rows, size));
        oo_yield_dtype(site, i, oo_dtype_of(past ? past : oo_input(site->node, 0)));
    }
    oo_yield(site, 3, OO_DIMS(batch, positive_attr(site, "num_heads"), queries, total));
}

static void sparse_attention(oo_site *site)
{
    oo_yield(site, 0,
             OO_DIMS(oo_input_dim(site, 0, 0), oo_input_dim(site, 0, 1), grouped_width(site)));
    oo_yield_type(site, 1, oo_input_type(site, 3));
    oo_yield_type(site, 2, oo_input_type(site, 4));
}

static void paged_attention(oo_site *site)
{
    const oo_dim *width = grouped_width(site);
    if (oo_get_int(site->node, "v_head_size", 0) != 0)
        width = oo_dim_mul(site->ctx, positive_attr(site, "num_heads"),
                           positive_attr(site, "v_head_size"));
    oo_yield(site, 0, OO_DIMS(oo_input_dim(site, 0, 0), width));
    oo_yield_type(site, 1, oo_input_type(site, 3));
    if (oo_input(site->node, 4))
        oo_yield_type(site, 2, oo_input_type(site, 4));
}

/* The number of tokens and the size of a head, in any layout of queries, keys or values. */
typedef struct {
    const oo_dim *tokens, *size;
} head_sizes;

static head_sizes sizes_of_heads(const oo_site *site, int input, int64_t parts)
{
    const oo_dim *heads = oo_dim_affine(site->ctx, positive_attr(site, "num_heads"), parts, 0);
    const oo_dim *last = oo_input_dim(site, input, -1);
    switch (oo_rank(oo_input(site->node, input))) {
    case 3:
        return (head_sizes){oo_input_dim(site, input, 1), oo_dim_floor_div(site->ctx, last, heads)};
    case 4:
        return (head_sizes){oo_input_dim(site, input, 2), last};
    case 5:
        return (head_sizes){oo_input_dim(site, input, 1), last};
    default:
        return (head_sizes){0};
    }
}

/* The input `past` is followed by the past values, and by how much of a buffer they fill. */
static void attend_with_past(oo_site *site, int past, bool is_buffer)
{
    oo_ctx *ctx = site->ctx;
    int key = oo_input(site->node, 1) ? 1 : 0, value = oo_input(site->node, 2) ? 2 : key;
    head_sizes keys = sizes_of_heads(site, key, key ? 1 : 3);
    head_sizes values = sizes_of_heads(site, value, key ? 1 : 3);
    const oo_dim *batch = oo_input_dim(site, 0, 0), *queries = oo_input_dim(site, 0, 1);
    const oo_dim *heads = positive_attr(site, "num_heads"), *total = keys.tokens, *rows = total;
    if (oo_input(site->node, past)) {
        const oo_dim *capacity = oo_input_dim(site, past, 2);
        total = oo_dim_add(ctx, total, is_buffer ? oo_operand_dim(site, past + 2) : capacity);
        rows = is_buffer ? capacity : total;
    }
    oo_yield(site, 0, OO_DIMS(batch, queries, oo_dim_mul(ctx, heads, values.size)));
    oo_yield(site, 1, OO_DIMS(batch, heads, rows, keys.size));
    oo_yield(site, 2, OO_DIMS(batch, heads, rows, values.size));
    oo_yield(site, 3, OO_DIMS(batch, heads, queries, total));
    /* The schema leaves the type of the scores to their declaration. */
    const oo_value *scores = oo_result(site->node, 3);
    if (scores && !oo_declared_type(scores, OO_TRUST_RANK))
        oo_yield_dtype(site, 3, oo_dtype_of(oo_input(site->node, 0)));
}

static void multi_head_attention(oo_site *site)
{
    attend_with_past(site, 6, oo_input(site->node, 8) != NULL);
}

static bool shares_buffer(const oo_site *site)
{
    return oo_get_int(site->node, "past_present_share_buffer", 0) != 0;
}

static void decoder_multi_head_attention(oo_site *site)
{
    attend_with_past(site, 5, shares_buffer(site));
}

/* Of the values, where the second input projects to queries, keys and values at once. */
static const oo_dim *projected_width(const oo_site *site)
{
    oo_ints sizes = oo_get_ints(site->node, "qkv_hidden_sizes");
    if (!sizes.count)
        return oo_dim_floor_div(site->ctx, oo_input_dim(site, 1, 1), oo_dim_constant(site->ctx, 3));
    return sizes.count == 3 && sizes.items[2] > 0 ? oo_dim_constant(site->ctx, sizes.items[2])
                                                  : NULL;
}

static void project_and_attend(oo_site *site, int past, bool is_buffer)
{
    oo_ctx *ctx = site->ctx;
    const oo_dim *batch = oo_input_dim(site, 0, 0), *rows = oo_input_dim(site, 0, 1);
    const oo_dim *heads = positive_attr(site, "num_heads"), *width = projected_width(site);
    oo_yield(site, 0, OO_DIMS(batch, rows, width));
    if (oo_input(site->node, past))
        rows = is_buffer ? oo_input_dim(site, past, 3)
                         : oo_dim_add(ctx, rows, oo_input_dim(site, past, 3));
    oo_yield(
        site, 1,
        OO_DIMS(oo_dim_constant(ctx, 2), batch, heads, rows, oo_dim_floor_div(ctx, width, heads)));
}

static void projecting_attention(oo_site *site)
{
    project_and_attend(site, 4, shares_buffer(site));
}

static void quantized_attention(oo_site *site)
{
    project_and_attend(site, 8, false);
}

static void packed_attention(oo_site *site)
{
    oo_yield(site, 0, OO_DIMS(oo_input_dim(site, 0, 0), projected_width(site)));
}

static void packed_multi_head_attention(oo_site *site)
{
    const oo_dim *width = oo_input(site->node, 2) ? oo_input_dim(site, 2, 1)
                                                  : oo_dim_mul(site->ctx, oo_input_dim(site, 0, 1),
                                                               oo_input_dim(site, 0, 3));
    oo_yield(site, 0, OO_DIMS(oo_input_dim(site, 0, 0), width));
}

static void remove_padding(oo_site *site)
{
    const oo_dim *batch = oo_input_dim(site, 0, 0);
    oo_yield(site, 0, OO_DIMS(NULL, oo_input_dim(site, 0, 2)));
    oo_yield(site, 1, OO_DIMS(batch, oo_input_dim(site, 0, 1)));
    oo_yield(site, 2, OO_DIMS(oo_dim_affine(site->ctx, batch, 1, 1)));
    oo_yield(site, 3, OO_DIMS(oo_dim_constant(site->ctx, 1)));
}

static void restore_padding(oo_site *site)
{
    oo_yield(site, 0,
             OO_DIMS(oo_input_dim(site, 1, 0), oo_input_dim(site, 1, 1), oo_input_dim(site, 0, 1)));
}

static void gemma_rotary_embedding(oo_site *site)
{
    oo_yield_type(site, 0, oo_input_type(site, 1));
    oo_yield_type(site, 1, oo_input_type(site, 3));
}

static const oo_dim *length_operand(const oo_site *site, int index)
{
    const oo_dim *length = oo_operand_dim(site, index);
    return oo_dim_at_least(site->ctx, length, 0) ? length : NULL;
}

static void relative_position_bias(oo_site *site)
{
    oo_yield(site, 0,
             OO_DIMS(oo_dim_constant(site->ctx, 1), oo_input_dim(site, 0, 1),
                     length_operand(site, 1), length_operand(site, 2)));
}

static void gated_relative_position_bias(oo_site *site)
{
    int source = oo_input(site->node, 6) ? 6 : 0;
    const oo_dim *tokens = oo_input_dim(site, source, 1);
    oo_yield(
        site, 0,
        OO_DIMS(oo_input_dim(site, source, 0), positive_attr(site, "num_heads"), tokens, tokens));
}

#define ATTENTION(name, rule) OO_MICROSOFT(name), .cost = OO_COST_EXPENSIVE, .infer = (rule)
#define PROJECTS [1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS
#define PAST(first) [first] = OO_OPERAND_STATE, [(first) + 1] = OO_OPERAND_STATE
#define ROTATES(first) [first] = OO_OPERAND_ROTARY, [(first) + 1] = OO_OPERAND_ROTARY
#define NORMALIZES(first) [first] = OO_OPERAND_WEIGHT, [(first) + 1] = OO_OPERAND_WEIGHT
#define SCALES(first) [first] = OO_OPERAND_SETTING, [(first) + 1] = OO_OPERAND_SETTING

const oo_operator oo_operators_fused_attention[] = {
    {ATTENTION(Attention, projecting_attention),
     .linear = {OO_ATTENDS_TO_PRODUCT, .weight = 1, .bias = 2},
     .roles = {PROJECTS, [4] = OO_OPERAND_STATE, [5] = OO_OPERAND_MASK}},
    {ATTENTION(DecoderMaskedMultiHeadAttention, decoder_multi_head_attention),
     .roles = {[4] = OO_OPERAND_MASK, PAST(5), [10] = OO_OPERAND_BIAS}},
    {ATTENTION(DecoderMaskedSelfAttention, projecting_attention),
     .linear = {OO_ATTENDS_TO_PRODUCT, .weight = 1, .bias = 2},
     .roles = {PROJECTS, [4] = OO_OPERAND_STATE, [5] = OO_OPERAND_MASK}},
    {ATTENTION(GroupQueryAttention, group_query_attention),
     .roles = {PAST(3), ROTATES(7), [10] = OO_OPERAND_MASK, [11] = OO_OPERAND_BIAS, SCALES(12),
               NORMALIZES(14)}},
    {ATTENTION(MultiHeadAttention, multi_head_attention),
     .roles = {[3] = OO_OPERAND_BIAS, [5] = OO_OPERAND_MASK, PAST(6)}},
    {ATTENTION(PackedAttention, packed_attention),
     .linear = {OO_ATTENDS_TO_PRODUCT, .weight = 1, .bias = 2},
     .roles = {PROJECTS, [5] = OO_OPERAND_MASK}},
    {ATTENTION(PackedMultiHeadAttention, packed_multi_head_attention),
     .roles = {[3] = OO_OPERAND_BIAS, [6] = OO_OPERAND_MASK}},
    {ATTENTION(PagedAttention, paged_attention),
     .roles = {PAST(3), ROTATES(8), [11] = OO_OPERAND_BIAS, NORMALIZES(12), SCALES(14)}},
    {ATTENTION(QAttention, quantized_attention),
     .linear = {OO_ATTENDS_TO_PRODUCT, .weight = 1, .bias = 2, .input_scale = 3, .input_zero = 6,
                .weight_scale = 4, .weight_zero = 7},
     .roles = {[2] = OO_OPERAND_BIAS, SCALES(3), [8] = OO_OPERAND_STATE},
     .zero_points = 1U << 6 | 1U << 7},
    {ATTENTION(SparseAttention, sparse_attention), .roles = {PAST(3), ROTATES(9)}},

    {OO_MICROSOFT(RemovePadding), .cost = OO_COST_CHEAP, .infer = remove_padding},
    {OO_MICROSOFT(RestorePadding), .cost = OO_COST_CHEAP, .infer = restore_padding},

    {OO_MICROSOFT(GemmaRotaryEmbedding), .cost = OO_COST_CHEAP, .infer = gemma_rotary_embedding,
     .roles = {[0] = OO_OPERAND_ANGLE}},
    {OO_MICROSOFT(MRotaryEmbedding), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape,
     .roles = {ROTATES(2)}},
    {OO_MICROSOFT(RotaryEmbedding), .cost = OO_COST_CHEAP, .infer = oo_infer_same_shape,
     .roles = {ROTATES(2)}},

    {OO_MICROSOFT(GatedRelativePositionBias), .cost = OO_COST_MODERATE,
     .infer = gated_relative_position_bias,
     .roles = {[1] = OO_OPERAND_BIAS,
               [3] = OO_OPERAND_WEIGHT,
               [4] = OO_OPERAND_BIAS,
               [5] = OO_OPERAND_WEIGHT}},
    {OO_MICROSOFT(RelativePositionBias), .cost = OO_COST_CHEAP, .infer = relative_position_bias,
     .roles = {[0] = OO_OPERAND_WEIGHT}},
    {0},
};
