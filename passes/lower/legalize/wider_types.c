/* A node whose element type the target lacks, computed in a type that holds that one. */
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/analysis/support.h"
#include "passes/lower/legalize/legalizer.h"
#include "passes/lower/legalize/node_copies.h"
#include "passes/simplify/eliminate_casts/lossless_types.h"

#include <math.h>

/* The largest of no integers is the lowest of their type. */
static bool may_give_limit(const oo_node *node)
{
    const oo_value *x = oo_input(node, 0);
    oo_ints axes = {0};
    if (node->op != OO_OP_ReduceMax && node->op != OO_OP_ReduceMin)
        return false;
    bool has_terms = oo_reduced_axes(node, &axes);
    for (int i = 0; has_terms && i < axes.count; i++)
        has_terms = oo_dim_at_least(oo_node_ctx(node), oo_dim_of(x, axes.items[i]), 1);
    return !has_terms;
}

/* A float result is then rounded once, and an integer loses the bits that it would have lost. The
 * levels of a quantiser are different, as their type sets the range. */
static bool may_widen(const oo_node *node, oo_dtype own, oo_dtype wide)
{
    if (!node->op || node->has_subgraphs || node->op == OO_OP_BitCast ||
        oo_has_trait(node, OO_CONVERTS) || oo_node_is_random(node) || !own || own == wide ||
        !oo_dtype_holds(wide, own))
        return false;
    if (oo_dtype_is_float(own))
        return oo_dtype_is_differentiable(own);
    if (oo_operator_of(node)->zero_points)
        return false;
    return !oo_dtype_is_float(wide) || node->op == OO_OP_Where || node->op == OO_OP_Equal ||
           (oo_has_trait(node, OO_COPIES) && !oo_has_trait(node, OO_SCATTERS));
}

/* The operands that share their type with the first that could have several. */
static int working_group(const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const oo_formal *formal = oo_schema_input(node->schema, i);
        if (oo_input(node, i) && !oo_formal_fixed_dtype(formal))
            return formal->group;
    }
    return -1;
}

static oo_value *within_range(oo_builder *b, const oo_node *node, oo_value *wide, oo_dtype own)
{
    bool is_signed = own == OO_INT8 || own == OO_INT16 || own == OO_INT32;
    double count = own == OO_BOOL ? 2 : ldexp(1, oo_dtype_bits(own));
    double lowest = is_signed ? -count / 2 : 0;
    return node->op == OO_OP_ReduceMax
               ? OO_EMIT(b, Max, wide, oo_build_scalar_like(b, lowest, wide))
               : OO_EMIT(b, Min, wide, oo_build_scalar_like(b, lowest + count - 1, wide));
}

static bool compute_in(oo_rewrite *rewrite, oo_dtype wide)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_dtype own = oo_working_dtype(node);
    if (!may_widen(node, own, wide) || working_group(node) < 0)
        return false;
    oo_value **inputs = OO_NEW_ARRAY(b->scratch, oo_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const oo_formal *formal = oo_schema_input(node->schema, i);
        inputs[i] = oo_input(node, i);
        if (!inputs[i] || formal->group != working_group(node))
            continue;
        if (!(formal->tensors >> wide & 1) || oo_dtype_of(inputs[i]) != own)
            return false;
        inputs[i] = oo_build_cast(b, inputs[i], wide);
    }
    oo_cloner cloner = oo_cloner_new(b->scratch);
    oo_node *twin = oo_build_copy(b, &cloner, node);
    for (int i = 0; i < node->input_count; i++)
        oo_set_input(twin, i, inputs[i]);
    oo_infer_node(twin);
    for (int i = 0; i < node->output_count; i++) {
        oo_dtype dtype = oo_dtype_of(node->outputs[i]);
        if (node->outputs[i] && !dtype)
            return false;
        oo_value *result = twin->outputs[i];
        if (dtype && !oo_dtype_is_float(own) && may_give_limit(node))
            result = within_range(b, node, result, own);
        rewrite->results[i] = dtype ? oo_build_cast(b, result, dtype) : NULL;
    }
    return true;
}

static bool in_int32(oo_rewrite *rewrite)
{
    return compute_in(rewrite, OO_INT32);
}

static bool in_int64(oo_rewrite *rewrite)
{
    return compute_in(rewrite, OO_INT64);
}

static bool in_float(oo_rewrite *rewrite)
{
    return compute_in(rewrite, OO_FLOAT);
}

static bool in_double(oo_rewrite *rewrite)
{
    return compute_in(rewrite, OO_DOUBLE);
}

static const oo_rule rules[] = {
    {"compute_in_int32", .rewrite = in_int32},
    {"compute_in_int64", .rewrite = in_int64},
    {"compute_in_float", .flags = OO_RULE_ROUNDING, .rewrite = in_float},
    {"compute_in_double", .flags = OO_RULE_ROUNDING, .rewrite = in_double},
    {0},
};
const oo_rule *const oo_widening_rules = rules;
