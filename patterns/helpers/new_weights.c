/* Helpers for rules that compute new weights from old ones. */
#include "ir/eval/evaluate.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/weight_marks.h"
#include "patterns/helpers/float_range.h"
#include "patterns/term.h"

enum {
    MOST_EVALUATED_NODES = 256,
};

static bool is_stored_float(const oo_value *value)
{
    const oo_tensor *tensor = oo_stored_constant(value);
    return tensor && oo_dtype_is_float(tensor->dtype) && oo_dtype_bits(tensor->dtype) >= 16;
}

static OO_HELPER(is_weight)
{
    return oo_term_int(args[0].kind == OO_TERM_VALUE && is_stored_float(args[0].value));
}

static bool is_new(const oo_builder *b, const oo_node *node)
{
    for (int i = 0; node && i < b->built.count; i++)
        if (b->built.items[i] == node)
            return true;
    return false;
}

/* Stops counting at `limit`. */
static int count_old_uses(const oo_builder *b, const oo_value *value, int limit)
{
    int count = value->pinned;
    for (const oo_use *use = value->uses; use && count < limit; use = use->next)
        count += !is_new(b, use->node);
    return count;
}

static OO_HELPER(is_own_weight)
{
    return oo_term_int(is_weight(b, args).integer && count_old_uses(b, args[0].value, 2) == 1);
}

/* It descends only through the rule's own nodes, and `budget` bounds those. */
static const oo_tensor *evaluate(oo_builder *b, const oo_value *value, int *budget)
{
    const oo_node *node = value->producer;
    if (oo_stored_constant(value) || !is_new(b, node))
        return oo_stored_constant(value);
    if (--*budget < 0 || !oo_can_evaluate(oo_operator_of(node)))
        return NULL;
    const oo_tensor **inputs = OO_NEW_ARRAY(b->scratch, const oo_tensor *, node->input_count);
    const oo_tensor **outputs = OO_NEW_ARRAY(b->scratch, const oo_tensor *, node->output_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = oo_input(node, i) ? evaluate(b, oo_input(node, i), budget) : NULL;
        if (oo_input(node, i) && !inputs[i])
            return NULL;
    }
    if (!oo_evaluate_lazily(node, inputs, outputs))
        return NULL;
    return oo_stays_in_range(node, inputs, outputs[value->index]) ? outputs[value->index] : NULL;
}

/* Names are labels, so both may bear it until the rewrite removes `source`. Under a statistic's
 * name, a bias would not be trained. */
static void succeed(const oo_builder *b, oo_value *weight, const oo_value *source)
{
    if (!is_stored_float(source) || oo_is_known_statistic(source) ||
        count_old_uses(b, source, 2) != 1)
        return;
    weight->name = source->name;
    if (source->info && source->info->notes) {
        weight->info = oo_memdup(b->ctx->arena, source->info, sizeof *source->info);
        weight->info->type = weight->type;
    }
}

static OO_HELPER(folded)
{
    oo_value *value = args[0].value;
    if (oo_stored_constant(value) && value->name)
        return args[0];
    int budget = MOST_EVALUATED_NODES;
    const oo_tensor *tensor = evaluate(b, value, &budget);
    if (!tensor)
        return oo_decline("a new weight cannot be computed from constants within its type's range");
    oo_value *weight = oo_build_constant(b, tensor);
    if (args[1].kind == OO_TERM_VALUE && tensor->rank > 0)
        succeed(b, weight, args[1].value);
    return oo_term_value(weight);
}

static OO_HELPER(first_named)
{
    return args[0].kind == OO_TERM_VALUE && args[0].value->name ? args[0] : args[1];
}

static OO_HELPER(is_finite)
{
    int budget = MOST_EVALUATED_NODES;
    const oo_tensor *tensor = evaluate(b, args[0].value, &budget);
    return oo_term_int(tensor && oo_all_finite(b->ctx, tensor));
}

static OO_HELPER(is_dequantized)
{
    const oo_value *value = args[0].value;
    if (oo_produced_by(value, OO_OP_Transpose))
        value = oo_input(value->producer, 0);
    return oo_term_int(oo_produced_by(value, OO_OP_DequantizeLinear) != NULL);
}

static OO_HELPER(use_count)
{
    return oo_term_int(args[0].value->use_count + args[0].value->pinned);
}

const oo_helper oo_helpers_weights[] = {
    {"is_weight", "a", is_weight},           {"is_own_weight", "a", is_own_weight},
    {"is_dequantized", "v", is_dequantized}, {"is_finite", "v", is_finite},
    {"use_count", "v", use_count},           {"folded", "va", folded},
    {"first_named", "aa", first_named},      {0},
};
