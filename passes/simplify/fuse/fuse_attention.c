/* Finds Attention: MatMul(Softmax(MatMul(q, k') + mask), v), with scales in any of its places. */
#include "ir/build/common_graphs.h"
#include "ir/graph/lowest_float.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "patterns/rule.h"

#include <float.h>
#include <math.h>

enum {
    FIRST_OPSET_WITH_ATTENTION = 23,
    RANK = 4,
    MOST_SCALES = 4,
};

/* Adding this to a score of any ordinary size gives this again, so it may replace a Where. */
static const double swallowing = -1e38;

typedef struct {
    oo_value *queries, *transposed_keys, *values;
    oo_value *scores;
    oo_value *bias;
    oo_node *selection; /* a Where that hides scores */
    int fill_index;     /* its input that does so */
    double scale;
} attention;

static oo_node *sole_producer(const oo_value *value, oo_op op)
{
    oo_node *node = oo_produced_by(value, op);
    return node && value->use_count == 1 && !value->pinned ? node : NULL;
}

static bool is_factor(const oo_value *value, double *factor)
{
    return oo_constant_number(value, factor) && *factor > 0 && isfinite(*factor);
}

/* Steps back over positive scalar factors, and multiplies `scale` by them. */
static oo_value *unscaled(oo_value *value, double *scale)
{
    for (int i = 0; i < MOST_SCALES; i++) {
        const oo_node *product = sole_producer(value, OO_OP_Mul);
        const oo_node *node = product ? product : sole_producer(value, OO_OP_Div);
        double factor = 1;
        int kept = product && is_factor(oo_input(node, 0), &factor) ? 1 : 0;
        if (!node || !is_factor(oo_input(node, 1 - kept), &factor) ||
            oo_rank(oo_input(node, kept)) != oo_rank(value))
            break;
        *scale *= product ? factor : 1 / factor;
        value = oo_input(node, kept);
    }
    return value;
}

static bool find_product(oo_value *scores, attention *found)
{
    found->scale = 1;
    found->scores = unscaled(scores, &found->scale);
    const oo_node *product = sole_producer(found->scores, OO_OP_MatMul);
    if (!product)
        return false;
    found->queries = unscaled(oo_input(product, 0), &found->scale);
    found->transposed_keys = unscaled(oo_input(product, 1), &found->scale);
    return true;
}

static bool find_scores(oo_value *logits, attention *found)
{
    oo_node *selection = sole_producer(logits, OO_OP_Where);
    double fill = 0;
    for (int i = 1; selection && !found->selection && i <= 2; i++)
        if (oo_constant_number(oo_input(selection, i), &fill) && fill <= swallowing) {
            found->selection = selection;
            found->fill_index = i;
            logits = oo_input(selection, 3 - i);
        }
    const oo_node *sum = sole_producer(logits, OO_OP_Add);
    for (int i = 0; sum && i < 2; i++)
        if (find_product(oo_input(sum, i), found)) {
            found->bias = oo_input(sum, 1 - i);
            return true;
        }
    return find_product(logits, found);
}

static bool same_dim(const oo_value *a, int a_axis, const oo_value *b, int b_axis)
{
    return oo_dim_equal(oo_dim_of(a, a_axis), oo_dim_of(b, b_axis));
}

/* MatMul broadcasts where Attention does not. A single head of keys may serve all queries. */
static bool shapes_fit(const attention *found, const oo_value *logits)
{
    const oo_value *q = found->queries;
    const oo_value *k = found->transposed_keys;
    const oo_value *v = found->values;
    return oo_rank(q) == RANK && oo_rank(k) == RANK && oo_rank(v) == RANK &&
           oo_same_shape(logits, found->scores) && same_dim(q, 0, k, 0) && same_dim(q, 0, v, 0) &&
           same_dim(k, 1, v, 1) && (same_dim(q, 1, k, 1) || oo_static_dim(k, 1) == 1);
}

static bool mask_fits(const oo_ctx *ctx, const attention *found, const oo_value *mask)
{
    return !mask || !oo_target_has(ctx, OO_QUIRK_attention_shared_keys_need_one_mask) ||
           same_dim(found->queries, 1, found->values, 1) ||
           (oo_rank(mask) >= 0 && (oo_rank(mask) < 3 || oo_static_dim(mask, -3) == 1));
}

/* Range(0, n, 1). In a 16-bit float, neighbouring positions soon round to one number. */
static bool counts_up(const oo_value *value)
{
    const oo_node *range = oo_produced_by(value, OO_OP_Range);
    double first = 0;
    double step = 0;
    return range && oo_dtype_of(value) != OO_FLOAT16 && oo_dtype_of(value) != OO_BFLOAT16 &&
           oo_operand_number(range, 0, &first) && first == 0 &&
           oo_operand_number(range, 2, &step) && step == 1;
}

/* Each query sees the keys up to its own position. */
static bool is_causal(const oo_ctx *ctx, const attention *found)
{
    const oo_node *selection = found->selection;
    if (!selection || found->bias || found->fill_index != 2)
        return false;
    if (oo_target_has(ctx, OO_QUIRK_attention_lone_query_sees_all_keys) &&
        !same_dim(found->scores, 2, found->scores, 3) && oo_static_dim(found->scores, 2) < 2)
        return false;
    const oo_value *visible = oo_input(selection, 0);
    const oo_node *order = oo_produced_by(visible, OO_OP_LessOrEqual);
    const oo_node *column = order ? oo_produced_by(oo_input(order, 1), OO_OP_Unsqueeze) : NULL;
    return column && oo_rank(visible) == 2 && oo_static_dim(oo_input(order, 1), 1) == 1 &&
           counts_up(oo_input(order, 0)) && counts_up(oo_input(column, 0)) &&
           same_dim(oo_input(order, 0), 0, found->scores, 3) &&
           same_dim(oo_input(column, 0), 0, found->scores, 2);
}

/* The next float above the lowest swallows the scores just the same. */
static oo_value *build_above_lowest(oo_builder *b, oo_value *mask)
{
    if (!mask || !oo_target_has(b->ctx, OO_QUIRK_attention_masks_lowest_float) ||
        !oo_may_hold_lowest(mask))
        return mask;
    return OO_EMIT(b, Mul, mask, oo_build_scalar_like(b, 1 - FLT_EPSILON / 2, mask));
}

/* The standard pads a mask that covers too few keys, where Add broadcasts it. */
static bool covers_scores(const oo_ctx *ctx, const attention *found, const oo_value *mask)
{
    if (oo_rank(mask) < 2 || !same_dim(mask, -1, found->scores, 3))
        return false;
    return same_dim(mask, -2, found->scores, 2) ||
           !oo_target_has(ctx, OO_QUIRK_attention_mask_needs_all_rows);
}

static oo_value *build_mask(oo_builder *b, const attention *found)
{
    oo_value *mask = build_above_lowest(b, found->bias);
    if (found->selection) {
        oo_value *seen = mask ? mask : oo_build_scalar_like(b, 0, found->queries);
        oo_value *inputs[] = {oo_input(found->selection, 0), seen, seen};
        inputs[found->fill_index] =
            build_above_lowest(b, oo_input(found->selection, found->fill_index));
        mask = oo_build_value(b, OO_OP_Where, OO_NO_ATTRS, inputs, OO_COUNT(inputs));
    }
    if (!mask || covers_scores(b->ctx, found, mask))
        return mask;
    oo_value *rows = oo_build_dims(b, found->queries, OO_INTS(2));
    oo_value *columns = oo_build_dims(b, found->values, OO_INTS(2));
    return OO_EMIT(b, Expand, mask, oo_build_concat(b, 0, OO_OPERANDS(rows, columns)));
}

static bool fuse_attention(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *softmax = sole_producer(oo_input(rewrite->node, 0), OO_OP_Softmax);
    attention found = {.values = oo_input(rewrite->node, 1)};
    int64_t axis = softmax ? oo_get_int(softmax, "axis", -1) : 0;
    if (oo_builder_opset(b) < FIRST_OPSET_WITH_ATTENTION || (axis != -1 && axis != RANK - 1) ||
        oo_dtype_of(found.values) != OO_FLOAT || !find_scores(oo_input(softmax, 0), &found) ||
        !shapes_fit(&found, oo_input(softmax, 0)) || found.scale < FLT_MIN || found.scale > FLT_MAX)
        return false;
    if (!mask_fits(b->ctx, &found, found.bias) ||
        !mask_fits(b->ctx, &found, found.selection ? oo_input(found.selection, 0) : NULL))
        return false;
    bool causal = is_causal(b->ctx, &found);
    oo_value *mask = causal ? NULL : build_mask(b, &found);
    oo_value *keys = oo_build_transpose(b, found.transposed_keys, OO_INTS(0, 1, 3, 2));
    rewrite->results[0] = OO_EMIT_WITH(
        b, Attention,
        OO_ATTRS(oo_attr_int("is_causal", causal), oo_attr_float("scale", (float)found.scale)),
        found.queries, keys, found.values, mask);
    return true;
}

const oo_rule oo_rules_attention[] = {
    {"attention", "fuse", OO_OP_MatMul, OO_RULE_ROUNDING | OO_RULE_NONZERO,
     .rewrite = fuse_attention},
    {0},
};
