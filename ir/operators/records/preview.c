/* The operators of ai.onnx.preview. */
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"

static void infer_modifier(oo_site *site, const char *name, const oo_type *scores)
{
    oo_graph *modifier = oo_get_graph(site->node, name);
    if (!modifier || modifier->inputs.count != 1)
        return;
    oo_record_only_type(modifier->inputs.items[0], scores);
    oo_infer_graph(site->inference, modifier);
}

static oo_dtype softmax_dtype(const oo_node *node)
{
    oo_dtype input = oo_dtype_of(oo_input(node, 0));
    int64_t chosen = oo_get_int(node, "softmax_precision",
                                input == OO_FLOAT16 || input == OO_BFLOAT16 ? OO_FLOAT : input);
    return chosen > 0 && chosen < OO_DTYPE_COUNT ? (oo_dtype)chosen : OO_UNDEFINED;
}

static void flex_attention(oo_site *site)
{
    oo_dims shape = *OO_DIMS(oo_input_dim(site, 0, 0), oo_input_dim(site, 0, 1),
                             oo_input_dim(site, 0, 2), oo_input_dim(site, 1, 2));
    const oo_type *scores =
        oo_tensor_type(site->ctx, softmax_dtype(site->node), shape.count, shape.at);
    infer_modifier(site, "score_mod", scores);
    infer_modifier(site, "prob_mod", scores);
    shape.at[3] = oo_input_dim(site, 2, 3);
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operator_FlexAttention = {
    OO_STANDARD(FlexAttention),
    .along = OO_ALONG_ALL_BUT_BATCH,
    .infer = flex_attention,
};
