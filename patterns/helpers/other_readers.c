/* Helpers that ask who else reads a value, for the conditions of targets. */
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "patterns/term.h"

enum {
    LONGEST_DETOUR = 8,
    MOST_FIXED_VALUES = 256
};

/* How a product goes through its weight. Einsum may do either. */
enum {
    AS_STORED = 1,
    TRANSPOSED = 2
};

static bool can_feed_defaults(const oo_model *model)
{
    return model->keeps_defaults_apart ||
           !oo_target_has(model->ctx, OO_QUIRK_defaults_cannot_be_fed);
}

/* A runtime can compute it when it loads the model. */
static bool is_fixed(const oo_value *value, int *values_left)
{
    if (!value || oo_constant(value))
        return true;
    const oo_node *node = value->producer;
    if (!node)
        return value->initializer && !(value->input && can_feed_defaults(value->graph->model));
    bool fixed = --*values_left >= 0 && !node->has_subgraphs && oo_node_is_pure(node);
    for (int i = 0; fixed && i < node->input_count; i++)
        fixed = is_fixed(oo_input(node, i), values_left);
    return fixed;
}

/* A runtime may leave the first operand's bytes where they are, and only read them differently. */
static bool is_view(const oo_node *node)
{
    return node && node->output_count && node->outputs[0] &&
           (oo_has_trait(node, OO_ONLY_RESHAPES | OO_CONVERTS) || oo_is_plain_copy(node) ||
            node->op == OO_OP_Transpose || node->op == OO_OP_DequantizeLinear);
}

static bool moves_last_axis(const oo_node *node)
{
    if (node->op != OO_OP_Transpose)
        return false;
    oo_ints perm = oo_get_ints(node, "perm");
    return !perm.count || perm.items[perm.count - 1] != perm.count - 1;
}

static unsigned ways_of_reading(const oo_node *node, int index, bool is_turned)
{
    if (node->op == OO_OP_Einsum)
        return AS_STORED | TRANSPOSED;
    bool turns = node->op == OO_OP_ConvTranspose ||
                 (node->op == OO_OP_Gemm && oo_get_int(node, "transB", 0));
    if (index != 1 || !oo_has_trait(node, OO_MULTIPLIES_MATRICES | OO_CONVOLVES))
        return 0;
    return turns == is_turned ? AS_STORED : TRANSPOSED;
}

static unsigned ways_of_others(const oo_value *weight, const oo_node *self, bool is_turned,
                               int depth)
{
    unsigned ways = 0;
    OO_FOR_EACH_USE (use, weight) {
        const oo_node *node = use->node;
        if (!node || node == self)
            continue;
        if (is_view(node) && oo_input(node, 0) == weight && depth < LONGEST_DETOUR)
            ways |= ways_of_others(node->outputs[0], self, is_turned != moves_last_axis(node),
                                   depth + 1);
        else
            ways |= ways_of_reading(node, node->input_count > 1 && oo_input(node, 1) == weight,
                                    is_turned);
    }
    return ways;
}

static bool transposes_shared_operand(const oo_node *node, int index)
{
    const oo_value *weight = oo_input(node, index);
    bool is_turned = false;
    for (int i = 0; weight && i < LONGEST_DETOUR && is_view(weight->producer); i++) {
        is_turned ^= moves_last_axis(weight->producer);
        weight = oo_input(weight->producer, 0);
    }
    int values_left = MOST_FIXED_VALUES;
    return weight && (ways_of_reading(node, index, is_turned) & TRANSPOSED) &&
           is_fixed(weight, &values_left) &&
           (ways_of_others(weight, node, false, 0) &
            (node->op == OO_OP_Einsum ? AS_STORED | TRANSPOSED : AS_STORED));
}

static OO_HELPER(transposes_shared_weight)
{
    const oo_node *node = args[0].value->producer;
    bool found = false;
    for (int i = 0; node && !found && i < node->input_count; i++)
        found = transposes_shared_operand(node, i);
    return oo_term_int(found);
}

static OO_HELPER(is_fixed_at_load)
{
    int values_left = MOST_FIXED_VALUES;
    return oo_term_int(is_fixed(args[0].value, &values_left));
}

static OO_HELPER(readers)
{
    OO_VEC(oo_term) names = {0};
    OO_FOR_EACH_USE (use, args[0].value)
        if (use->node)
            OO_PUSH(b->scratch, &names, oo_term_text(use->node->op_type));
    return oo_term_list(names.items, names.count);
}

const oo_helper oo_helpers_readers[] = {
    {"transposes_shared_weight", "v", transposes_shared_weight},
    {"is_fixed_at_load", "v", is_fixed_at_load},
    {"readers", "v", readers},
    {0},
};
