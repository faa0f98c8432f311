#include "runtime/onnxruntime/gpu_forms.h"

#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

#include <string.h>

enum {
    VALUE = 2,         /* of MultiHeadAttention */
    QUERY_NORM = 14,   /* of GroupQueryAttention */
    THIRD_WEIGHTS = 6, /* of MoE */
    /* Of QMoE. Scales follow their weights. */
    FIRST_LEVELS = 2,
    SECOND_LEVELS = 5,
    THIRD_LEVELS = 8
};

/* Weights that are stored by rows have as many as their scales. */
static bool is_interleaved(const oo_node *node, int index)
{
    const oo_value *levels = oo_input(node, index), *scales = oo_input(node, index + 1);
    const oo_tensor *w = levels ? oo_stored_constant(levels) : NULL;
    const oo_tensor *s = scales ? oo_stored_constant(scales) : NULL;
    return w && s && w->rank > 1 && s->rank > 1 && w->dims[1] != s->dims[1];
}

static bool has_gpu_experts(const oo_node *node)
{
    bool prepacked = oo_get_int(node, "weights_prepacked", -1) == 1;
    if (!oo_attr_is(node, "quant_type", "int"))
        return !prepacked;
    /* The CPU rounds the activations for these, whatever accuracy_level says. */
    if (oo_get_int(node, "expert_weight_bits", 0) == 8 && oo_get_int(node, "block_size", 0) > 0)
        return true;
    return prepacked || is_interleaved(node, FIRST_LEVELS) || is_interleaved(node, SECOND_LEVELS);
}

bool oo_is_gpu_form(const oo_node *node)
{
    if (!oo_runtime_schema(node))
        return false;
    const char *name = oo_operator_of(node)->name;
    if (!strcmp(name, "GroupQueryAttention"))
        return oo_input(node, QUERY_NORM) != NULL;
    if (!strcmp(name, "MultiHeadAttention"))
        return !oo_input(node, VALUE); /* it is packed with the key */
    if (!strcmp(name, "Attention"))
        return oo_get_int(node, "do_rotary", 0) || oo_get_int(node, "past_present_share_buffer", 0);
    if (!strcmp(name, "MoE"))
        return oo_input(node, THIRD_WEIGHTS) != NULL;
    if (!strcmp(name, "QMoE"))
        return oo_input(node, THIRD_LEVELS) || has_gpu_experts(node);
    return oo_get_int(node, "weight_prepacked", 0) != 0;
}
