/* The steps of Attention and LinearAttention. */
#include "ir/build/channel_layout.h"
#include "ir/graph/edit.h"
#include "passes/lower/convert_opset/steps.h"

#include <math.h>

enum {
    KEYS = 1,
    MASK = 3,
    PAST_KEYS = 4,
    KEY_COUNTS = 6
};

/* How many keys the mask should cover, as int64[1]; NULL if it does, or there is none. */
static oo_value *uncovered_keys(oo_conversion *c)
{
    oo_value *mask = oo_input(c->node, MASK), *past = oo_input(c->node, PAST_KEYS);
    if (!mask || oo_rank(mask) == 0)
        return NULL;
    oo_value *count = oo_build_dims(c->b, oo_input(c->node, KEYS), OO_INTS(-2));
    if (past)
        count = OO_EMIT(c->b, Add, count, oo_build_dims(c->b, past, OO_INTS(2)));
    return count->contents && oo_dim_equal(count->contents[0], oo_dim_of(mask, -1)) ? NULL : count;
}

/* A mask for too few keys is broadcast in opset 23, and hides the other keys from 24 on. */
static const char *mask_up(oo_conversion *c)
{
    oo_value *mask = oo_input(c->node, MASK);
    oo_value *keys = oo_dim_at_least(c->b->ctx, oo_dim_of(mask, -1), 2) ? NULL : uncovered_keys(c);
    if (keys)
        oo_swap_input(c->node, MASK, OO_EMIT(c->b, Expand, mask, keys));
    return NULL;
}

static const char *mask_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_value *mask = oo_input(c->node, MASK);
    oo_value *keys = oo_input(c->node, KEY_COUNTS) ? NULL : uncovered_keys(c);
    if (!keys)
        return NULL;
    if (!oo_dtype_of(mask))
        return "before opset 24 its mask must cover all keys, and the mask's type is not known";
    bool selects = oo_dtype_of(mask) == OO_BOOL;
    if (!selects)
        mask = oo_build_cast_like(b, mask, oo_input(c->node, KEYS));
    oo_value *missing = OO_EMIT(b, Sub, keys, oo_build_dims(b, mask, OO_INTS(-1)));
    oo_value *pads = oo_build_concat(b, 0, OO_OPERANDS(oo_build_ints(b, OO_INTS(0)), missing));
    oo_swap_input(c->node, MASK,
                  OO_EMIT(b, Pad, mask, pads,
                          oo_build_scalar_like(b, selects ? 0 : -INFINITY, mask),
                          oo_build_ints(b, OO_INTS(-1))));
    return NULL;
}

/* From opset 25 on, operands whose heads are apart forbid these attributes. */
static const char *head_counts_up(oo_conversion *c)
{
    bool has_heads = oo_rank(oo_result(c->node, 0)) == 4;
    for (int i = 0; i < MASK; i++)
        has_heads |= oo_rank(oo_input(c->node, i)) == 4;
    if (has_heads) {
        oo_remove_attr(c->node, "q_num_heads");
        oo_remove_attr(c->node, "kv_num_heads");
    }
    return NULL;
}

/* [batch, time, heads * size], with each head `copies` times in a row. */
static oo_value *repeat_heads(oo_builder *b, oo_value *x, int64_t heads, int64_t copies)
{
    oo_value *tokens = oo_build_dims(b, x, OO_INTS(0, 1));
    oo_value *width = oo_build_dims(b, x, OO_INTS(2));
    oo_value *size = OO_EMIT(b, Div, width, oo_build_ints(b, OO_INTS(heads)));
    oo_value *apart = OO_RESHAPE(b, x, tokens, oo_build_ints(b, OO_INTS(heads, 1)), size);
    oo_value *repeated = OO_EMIT(b, Expand, apart, oo_build_ints(b, OO_INTS(copies, 1)));
    return OO_RESHAPE(b, repeated, tokens,
                      OO_EMIT(b, Mul, width, oo_build_ints(b, OO_INTS(copies))));
}

/* Before opset 29, each head of the values has queries and keys of its own. */
static const char *value_heads_down(oo_conversion *c)
{
    oo_node *node = c->node;
    int64_t heads = oo_get_int(node, "kv_num_heads", 0);
    int64_t value_heads = oo_get_int(node, "v_num_heads", 0);
    if (value_heads == 0)
        return NULL;
    if (heads < 1 || value_heads < 1 || value_heads % heads ||
        oo_get_int(node, "q_num_heads", 0) != heads)
        return "its v_num_heads does not fit q_num_heads and kv_num_heads";
    for (int i = 0; i <= KEYS && value_heads > heads; i++)
        oo_swap_input(node, i, repeat_heads(c->b, oo_input(node, i), heads, value_heads / heads));
    oo_set_attr(node, oo_attr_int("q_num_heads", value_heads));
    oo_set_attr(node, oo_attr_int("kv_num_heads", value_heads));
    oo_remove_attr(node, "v_num_heads");
    return NULL;
}

const oo_version_step oo_attention_steps[] = {
    {OO_OP_Attention, 24, mask_up, mask_down},
    {OO_OP_Attention, 25, head_counts_up, NULL},
    {OO_OP_LinearAttention, 29, NULL, value_heads_down},
    {0},
};
