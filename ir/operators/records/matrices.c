/* Matrix products, and the layers that are made of them. */
#include "ir/operators/records/matrices.h"

#include "ir/eval/kernels.h"

#include <string.h>

oo_dims oo_product_shape(oo_ctx *ctx, const oo_dims *a, const oo_dims *b)
{
    if (a->count < 1 || b->count < 1)
        return oo_dims_unknown(OO_UNRANKED);
    oo_dims a_batch = {0}, b_batch = {0};
    oo_dims_append(&a_batch, a, 0, a->count - 2);
    oo_dims_append(&b_batch, b, 0, b->count - 2);
    oo_dims shape = oo_dims_broadcast(ctx, &a_batch, &b_batch);
    if (a->count > 1)
        oo_dims_push(&shape, a->at[a->count - 2]);
    if (b->count > 1)
        oo_dims_push(&shape, b->at[b->count - 1]);
    return shape;
}

void oo_infer_matmul(oo_site *site)
{
    oo_dims a = oo_input_shape(site, 0);
    oo_dims b = oo_input_shape(site, site->node->op == OO_OP_QLinearMatMul ? 3 : 1);
    oo_dims shape = oo_product_shape(site->ctx, &a, &b);
    oo_yield(site, 0, &shape);
}

static bool takes_only_matrices(const oo_node *gemm)
{
    return gemm->schema->since < 29;
}

static bool has_other_rank_too_early(const oo_node *gemm)
{
    int rank = oo_rank(oo_input(gemm, 0));
    return takes_only_matrices(gemm) && rank != OO_UNRANKED && rank != 2;
}

static void gemm(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    if (takes_only_matrices(site->node))
        shape = *OO_DIMS(oo_input_dim(site, 0, 0), oo_input_dim(site, 0, 1));
    if (shape.count < 1)
        return;
    int last = shape.count - 1;
    if (last > 0 && oo_get_int(site->node, "transA", 0))
        shape.at[last - 1] = shape.at[last];
    shape.at[last] = oo_input_dim(site, 1, oo_get_int(site->node, "transB", 0) ? 0 : 1);
    oo_yield(site, 0, &shape);
}

static void grouped_matmul(oo_site *site)
{
    const oo_dim *rows = oo_dim_either(oo_input_dim(site, 0, 0), oo_input_dim(site, 2, 0));
    const oo_dim *columns = oo_input_dim(site, 1, oo_get_int(site->node, "transB", 0) ? 1 : 2);
    oo_yield(site, 0, OO_DIMS(rows, oo_input_dim(site, 2, 1), columns));
}

static void determinant(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    shape.count = shape.count < 2 ? OO_UNRANKED : shape.count - 2;
    oo_yield(site, 0, &shape);
}

enum {
    LETTERS = 'z' - 'A' + 1
};

/* What the operands of an Einsum say about its labels. */
typedef struct {
    const oo_dim *sizes[LETTERS];
    int uses[LETTERS];
    oo_dims ellipsis;
} einsum_labels;

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool read_einsum_term(oo_ctx *ctx, const char *term, const char *end, const oo_dims *shape,
                             einsum_labels *labels)
{
    int unlabelled = shape->count, axis = 0;
    for (const char *at = term; at < end; at++)
        unlabelled -= is_letter(*at);
    if (unlabelled < 0)
        return false;
    for (const char *at = term; at < end; at++) {
        if (is_letter(*at)) {
            int label = *at - 'A';
            const oo_dim *size = shape->at[axis++];
            labels->sizes[label] =
                labels->uses[label]++ ? oo_dim_broadcast(ctx, labels->sizes[label], size) : size;
        } else if (*at == '.') {
            oo_dims batch = {0};
            oo_dims_append(&batch, shape, axis, axis + unlabelled);
            labels->ellipsis = oo_dims_broadcast(ctx, &labels->ellipsis, &batch);
            axis += unlabelled;
            unlabelled = 0;
        }
    }
    return unlabelled == 0;
}

static void einsum(oo_site *site)
{
    const char *at = oo_get_string(site->node, "equation", "");
    einsum_labels labels = {0};
    for (int i = 0; i < site->node->input_count; i++) {
        oo_dims operand = oo_input_shape(site, i);
        const char *end = at + strcspn(at, ",-");
        if (!read_einsum_term(site->ctx, at, end, &operand, &labels))
            return;
        at = end + (*end == ',');
    }
    oo_dims shape = {0};
    if (*at == '\0') {
        shape = labels.ellipsis;
        for (int label = 0; label < LETTERS; label++)
            if (labels.uses[label] == 1)
                oo_dims_push(&shape, labels.sizes[label]);
    }
    for (; *at; at++) {
        if (is_letter(*at))
            oo_dims_push(&shape, labels.sizes[*at - 'A']);
        else if (*at == '.' && at[1] != '.')
            oo_dims_append(&shape, &labels.ellipsis, 0, labels.ellipsis.count);
    }
    oo_yield(site, 0, &shape);
}

void oo_yield_recurrence(oo_site *site, const oo_dim *weights_width)
{
    bool batch_first = oo_get_int(site->node, "layout", 0);
    const oo_dim *steps = oo_input_dim(site, 0, batch_first ? 1 : 0);
    const oo_dim *batch = oo_input_dim(site, 0, batch_first ? 0 : 1);
    const oo_dim *hidden = oo_dim_either(oo_attr_dim(site, "hidden_size"), weights_width);
    const oo_dim *directions =
        oo_dim_constant(site->ctx, oo_attr_is(site->node, "direction", "bidirectional") ? 2 : 1);
    oo_yield(site, 0,
             batch_first ? OO_DIMS(batch, steps, directions, hidden)
                         : OO_DIMS(steps, directions, batch, hidden));
    for (int i = 1; i < site->node->output_count; i++)
        oo_yield(site, i,
                 batch_first ? OO_DIMS(batch, directions, hidden)
                             : OO_DIMS(directions, batch, hidden));
}

static void recurrent(oo_site *site)
{
    oo_yield_recurrence(site, oo_input_dim(site, 2, 2));
}

/* Attention's Q, K or V as [batch, heads, length, head size], in whichever form it is given. */
static oo_dims split_heads(const oo_site *site, int index, const char *heads_attr)
{
    oo_dims shape = oo_input_shape(site, index);
    if (shape.count != 3)
        return shape.count == 4 ? shape : oo_dims_unknown(4);
    const oo_dim *heads = oo_attr_dim(site, heads_attr);
    return *OO_DIMS(shape.at[0], heads, shape.at[1],
                    oo_dim_floor_div(site->ctx, shape.at[2], heads));
}

static void attention(oo_site *site)
{
    oo_dims q = split_heads(site, 0, "q_num_heads"), k = split_heads(site, 1, "kv_num_heads");
    oo_dims v = split_heads(site, 2, "kv_num_heads");
    const oo_dim *total = k.at[2];
    if (oo_input(site->node, 4))
        total = oo_dim_add(site->ctx, total, oo_input_dim(site, 4, 2));
    int rank = oo_rank(oo_input(site->node, 0));
    if (rank == 3)
        oo_yield(site, 0, OO_DIMS(q.at[0], q.at[2], oo_dim_mul(site->ctx, q.at[1], v.at[3])));
    else if (rank == 4)
        oo_yield(site, 0, OO_DIMS(q.at[0], q.at[1], q.at[2], v.at[3]));
    oo_yield(site, 1, OO_DIMS(k.at[0], k.at[1], total, k.at[3]));
    oo_yield(site, 2, OO_DIMS(v.at[0], v.at[1], total, v.at[3]));
    oo_yield(site, 3, OO_DIMS(q.at[0], q.at[1], q.at[2], total));
}

const oo_operator oo_operator_Attention = {
    OO_STANDARD(Attention),
    .along = OO_ALONG_ALL_BUT_BATCH,
    .roles = {[3] = OO_OPERAND_MASK},
    .infer = attention,
};

const oo_operator oo_operator_Det = {OO_STANDARD(Det), .infer = determinant};

const oo_operator oo_operator_Einsum = {
    OO_STANDARD(Einsum),
    .traits = OO_MULTIPLIES_MATRICES | OO_COMPOSITE,
    .every_role = OO_OPERAND_WEIGHT,
    .infer = einsum,
};

const oo_operator oo_operator_GroupedMatMul = {
    OO_STANDARD(GroupedMatMul),
    .traits = OO_MULTIPLIES_MATRICES | OO_MAY_UNDERFLOW,
    .roles = {[0] = OO_OPERAND_WEIGHT, [1] = OO_OPERAND_WEIGHT, [3] = OO_OPERAND_BIAS},
    .infer = grouped_matmul,
};

const oo_operator oo_operator_GRU = {
    OO_STANDARD(GRU),
    .traits = OO_INDEPENDENT_OUTPUTS | OO_COMPOSITE,
    .along = OO_ALONG_TIME,
    .roles = {[1] = OO_OPERAND_WEIGHT,
              [2] = OO_OPERAND_WEIGHT,
              [3] = OO_OPERAND_BIAS,
              [5] = OO_OPERAND_STATE},
    .infer = recurrent,
};

const oo_operator oo_operator_Gemm = {
    OO_STANDARD(Gemm),
    .linear = {OO_RETURNS_PRODUCT, .weight = 1, .bias = 2},
    .traits = OO_MULTIPLIES_MATRICES | OO_MAY_UNDERFLOW | OO_COMPOSITE,
    .roles = {[0] = OO_OPERAND_WEIGHT, [1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS},
    .infer = gemm,
    .kernel = oo_kernel_gemm,
    .history.needs_later_version = has_other_rank_too_early,
};

const oo_operator oo_operator_LSTM = {
    OO_STANDARD(LSTM),
    .traits = OO_INDEPENDENT_OUTPUTS | OO_COMPOSITE,
    .along = OO_ALONG_TIME,
    .roles = {[1] = OO_OPERAND_WEIGHT,
              [2] = OO_OPERAND_WEIGHT,
              [3] = OO_OPERAND_BIAS,
              [5] = OO_OPERAND_STATE,
              [6] = OO_OPERAND_STATE,
              [7] = OO_OPERAND_WEIGHT},
    .infer = recurrent,
};

const oo_operator oo_operator_MatMul = {
    OO_STANDARD(MatMul),
    .linear = {OO_RETURNS_PRODUCT, .weight = 1},
    .traits = OO_MULTIPLIES_MATRICES | OO_MAY_UNDERFLOW,
    .roles = {[0] = OO_OPERAND_WEIGHT, [1] = OO_OPERAND_WEIGHT},
    .infer = oo_infer_matmul,
    .kernel = oo_kernel_mat_mul,
};

const oo_operator oo_operator_MatMulInteger = {
    OO_STANDARD(MatMulInteger),
    .linear = {OO_RETURNS_SUMS, .weight = 1},
    .zero_points = 1U << 2 | 1U << 3,
    .infer = oo_infer_matmul,
};

const oo_operator oo_operator_QLinearMatMul = {
    OO_STANDARD(QLinearMatMul),
    .linear = {OO_RETURNS_PRODUCT, .weight = 3, .input_scale = 1, .input_zero = 2,
               .weight_scale = 4, .weight_zero = 5, .output_scale = 6, .output_zero = 7},
    .every_role = OO_OPERAND_SETTING,
    .zero_points = 1U << 2 | 1U << 5 | 1U << 7,
    .infer = oo_infer_matmul,
};

const oo_operator oo_operator_RNN = {
    OO_STANDARD(RNN),
    .traits = OO_INDEPENDENT_OUTPUTS | OO_COMPOSITE,
    .along = OO_ALONG_TIME,
    .roles = {[1] = OO_OPERAND_WEIGHT,
              [2] = OO_OPERAND_WEIGHT,
              [3] = OO_OPERAND_BIAS,
              [5] = OO_OPERAND_STATE},
    .infer = recurrent,
};

const oo_operator oo_operator_RotaryEmbedding = {
    OO_STANDARD(RotaryEmbedding),
    .cost = OO_COST_MODERATE,
    .roles = {[1] = OO_OPERAND_ROTARY, [2] = OO_OPERAND_ROTARY},
    .infer = oo_infer_same_shape,
};
