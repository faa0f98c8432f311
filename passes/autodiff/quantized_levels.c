#include "passes/autodiff/quantized_levels.h"

#include "ir/build/branches_and_loops.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"

enum {
    WIDEST_LEVEL = 16,
    LONGEST_HAND_QUANTIZER = 16 /* nodes between the scaling and the Cast */
};

/* Text is among them only so that a number which travels as text is noticed. */
static bool is_level_dtype(oo_dtype dtype)
{
    return oo_dtype_is_integer(dtype) || dtype == OO_STRING ||
           (oo_dtype_is_float(dtype) && !oo_dtype_is_differentiable(dtype));
}

bool oo_has_level_type(const oo_value *value)
{
    return is_level_dtype(oo_dtype_of(value)) || oo_dtype_is_integer(oo_innermost_dtype(value));
}

const oo_type *oo_straight_through_type(oo_ctx *ctx, const oo_type *type)
{
    return type && type->kind == OO_TYPE_TENSOR && is_level_dtype(type->dtype)
               ? oo_type_with_dtype(ctx, type, OO_FLOAT)
               : type;
}

static bool feeds_quantized_operator(const oo_value *value, bool as_zero_point)
{
    OO_FOR_EACH_USE (use, value) {
        unsigned zero_points = use->node ? oo_operator_of(use->node)->zero_points : 0;
        if (!zero_points)
            continue;
        ptrdiff_t index = use - use->node->inputs;
        if ((index < OO_MOST_ROLES && (zero_points >> index & 1)) == as_zero_point)
            return true;
    }
    return false;
}

/* The operand of a shift or a clamp that is not a constant, or the first. */
static const oo_value *varying_operand(const oo_node *node)
{
    return oo_input(node, node->input_count == 2 && oo_constant(oo_input(node, 0)));
}

/* Truncation is flat, like Floor. But a float that is scaled, and then rounded or put into a narrow
 * integer, is being quantised, and so is one that a quantised operator goes on to read. */
static bool quantizes_by_hand(const oo_node *node)
{
    const oo_value *result = oo_result(node, 0);
    if ((node->op != OO_OP_Cast && node->op != OO_OP_CastLike) ||
        !oo_dtype_is_integer(oo_dtype_of(result)) ||
        !oo_dtype_is_differentiable(oo_dtype_of(oo_input(node, 0))))
        return false;
    if (feeds_quantized_operator(result, false))
        return true;
    bool coarsens = oo_dtype_bits(oo_dtype_of(result)) <= WIDEST_LEVEL;
    const oo_node *at = oo_input(node, 0)->producer;
    for (int i = 0; at && i < LONGEST_HAND_QUANTIZER; i++) {
        if (at->op == OO_OP_Div || at->op == OO_OP_Mul)
            return coarsens;
        if (!oo_has_trait(at, OO_ONLY_RESHAPES | OO_QUANTIZER_STEP))
            return false;
        coarsens |= at->op == OO_OP_Round;
        at = varying_operand(at)->producer;
    }
    return false;
}

bool oo_handles_packed_bits(const oo_node *node)
{
    if (node->op == OO_OP_Mod) /* of levels, it cuts a field out of them */
        return oo_dtype_is_integer(oo_dtype_of(oo_result(node, 0)));
    return node->op == OO_OP_Pack || node->op == OO_OP_Unpack || node->op == OO_OP_DequantizePacked;
}

const char *oo_conversion_obstacle(const oo_node *node)
{
    if (node->op == OO_OP_BitCast &&
        oo_dtype_of(oo_input(node, 0)) != oo_dtype_of(oo_result(node, 0)))
        return "bits that are read as another type bear no smooth relation to their value";
    if (oo_handles_packed_bits(node))
        return "packed bits bear no smooth relation to the codes that they hold";
    if ((node->op == OO_OP_Cast || node->op == OO_OP_CastLike) &&
        oo_dtype_of(oo_result(node, 0)) == OO_STRING)
        return "it writes numbers as text";
    if (quantizes_by_hand(node))
        return "it quantises by hand, which would stop the gradient; QuantizeLinear passes it on";
    return NULL;
}

bool oo_makes_levels(const oo_node *node)
{
    return !node->op || node->has_subgraphs || node->op == OO_OP_DynamicQuantizeLinear ||
           oo_operator_of(node)->zero_points || oo_conversion_obstacle(node);
}

bool oo_ends_levels(const oo_value *result)
{
    const oo_node *node = result->producer;
    const oo_formal *formal = node->op ? oo_schema_output(node->schema, result->index) : NULL;
    return (formal && oo_formal_fixed_dtype(formal) == OO_INT64) ||
           (node->op == OO_OP_DynamicQuantizeLinear && result->index == 2) ||
           feeds_quantized_operator(result, true);
}

bool oo_is_index_operand(const oo_node *node, int index)
{
    const uint32_t index_types = 1U << OO_INT32 | 1U << OO_INT64;
    if (!node->op || index >= node->input_count || oo_operator_of(node)->zero_points)
        return false;
    const oo_formal *formal = oo_schema_input(node->schema, index);
    return formal && formal->tensors && !(formal->tensors & ~index_types);
}

bool oo_is_table_lookup(const oo_node *node)
{
    return oo_has_trait(node, OO_GATHERS) && oo_has_level_type(oo_input(node, 0));
}
