/* The operators that opsets 27 to 29 revised. What a step declines is decomposed. */
#include "ir/graph/edit.h"
#include "passes/lower/convert_opset/steps.h"

static bool is_half(oo_dtype dtype)
{
    return dtype == OO_FLOAT16 || dtype == OO_BFLOAT16;
}

void oo_compute_in(oo_conversion *c, int index, oo_dtype wide)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    oo_dtype own = oo_dtype_of(oo_input(node, index));
    int group = oo_schema_input(node->schema, index)->group;
    oo_value **inputs = OO_NEW_ARRAY(b->scratch, oo_value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = oo_input(node, i);
        if (inputs[i] && oo_schema_input(node->schema, i)->group == group)
            inputs[i] = oo_build_cast(b, inputs[i], wide);
    }
    const oo_node *twin =
        oo_build_node(b, node->schema->op, (oo_attrs){node->attrs, node->attr_count}, inputs,
                      node->input_count, node->output_count);
    oo_value **results = OO_NEW_ARRAY(b->scratch, oo_value *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        results[i] = oo_schema_output(node->schema, i)->group == group
                         ? oo_build_cast(b, twin->outputs[i], own)
                         : twin->outputs[i];
    oo_replace_node(node, results, node->output_count);
}

static const char *range_down(oo_conversion *c)
{
    int64_t stash = oo_get_int(c->node, "stash_type", OO_FLOAT);
    bool stashes = is_half(oo_dtype_of(oo_input(c->node, 0)));
    if (stashes && stash != OO_FLOAT && stash != OO_DOUBLE)
        return "its stash_type must be float or double";
    oo_remove_attr(c->node, "stash_type");
    if (stashes)
        oo_compute_in(c, 0, (oo_dtype)stash);
    return NULL;
}

static const char *integer_logarithm_up(oo_conversion *c)
{
    if (oo_dtype_is_integer(oo_dtype_of(oo_input(c->node, 0))))
        oo_compute_in(c, 0, OO_DOUBLE);
    return NULL;
}

/* An operand that is no optional is always there, whatever its type. */
static const char *present_element_down(oo_conversion *c)
{
    oo_value *x = oo_input(c->node, 0);
    const oo_schema *older = c->node->schema - 1;
    if (!x || !x->type || x->type->kind == OO_TYPE_OPTIONAL ||
        oo_formal_allows(oo_schema_input(older, 0), x->type))
        return NULL;
    oo_replace_by_value(
        c->node, older->op == OO_OP_OptionalGetElement ? x : oo_build_scalar(c->b, OO_BOOL, true));
    return NULL;
}

static const char *gemm_down(oo_conversion *c)
{
    return oo_rank(oo_result(c->node, 0)) == 2 ? NULL : "before opset 29 its A must be a matrix";
}

static const char *const hamming_coefficients[] = {"alpha", "beta"};

static const char *hamming_up(oo_conversion *c)
{
    for (int i = 0; i < OO_COUNT(hamming_coefficients); i++)
        oo_set_attr(c->node, *oo_former_value(c->node->schema, hamming_coefficients[i]));
    return NULL;
}

static const char *hamming_down(oo_conversion *c)
{
    for (int i = 0; i < OO_COUNT(hamming_coefficients); i++) {
        const char *name = hamming_coefficients[i];
        if (oo_get_float(c->node, name, 0) != oo_former_value(c->node->schema - 1, name)->f)
            return "before opset 29 its alpha and beta are 25/46 and 21/46";
    }
    for (int i = 0; i < OO_COUNT(hamming_coefficients); i++)
        oo_remove_attr(c->node, hamming_coefficients[i]);
    return NULL;
}

static const char *mean_variance_down(oo_conversion *c)
{
    (void)c;
    return "before opset 29 its variance is a difference of means, which may cancel";
}

static const char *index_tuples_down(oo_conversion *c)
{
    oo_swap_input(c->node, 1, oo_build_cast(c->b, oo_input(c->node, 1), OO_INT64));
    return NULL;
}

static const char *scatter_down(oo_conversion *c)
{
    if (oo_attr_is(c->node, "reduction", "mean"))
        return "the reduction mean came in opset 29";
    return c->node->schema->op == OO_OP_ScatterND ? index_tuples_down(c) : NULL;
}

static oo_dtype dtype_of_operands(const oo_node *node)
{
    oo_dtype first = oo_dtype_of(oo_input(node, 0));
    return first ? first : oo_dtype_of(oo_input(node, 1));
}

static const char *mod_down(oo_conversion *c)
{
    return oo_get_int(c->node, "fmod", 0) || oo_dtype_is_integer(dtype_of_operands(c->node))
               ? NULL
               : "before opset 28 fmod=0 takes only operands that are known to be integers";
}

/* BitShift. */

static bool are_all_below(const oo_value *distances, int width)
{
    oo_ints known = {0};
    if (!oo_constant_ints(distances, &known))
        return false;
    for (int i = 0; i < known.count; i++)
        if (known.items[i] < 0 || known.items[i] >= width)
            return false;
    return true;
}

/* Of unsigned bits. Before opset 28 a distance must be below their width, so one that is not takes
 * two shifts. It is examined as an int64, for which old runtimes have the kernels. */
static oo_value *shifted(oo_builder *b, const oo_node *node, oo_value *bits, oo_dtype dtype)
{
    oo_attrs direction = {node->attrs, node->attr_count};
    oo_value *distance = oo_input(node, 1);
    if (are_all_below(distance, oo_dtype_bits(dtype)))
        return OO_EMIT_WITH(b, BitShift, direction, bits, oo_build_cast(b, distance, dtype));
    distance = oo_build_cast(b, distance, OO_INT64);
    oo_value *longest = oo_build_int(b, oo_dtype_bits(dtype) - 1);
    oo_value *is_beyond = OO_EMIT(b, Or, OO_EMIT(b, Less, distance, oo_build_int(b, 0)),
                                  OO_EMIT(b, Greater, distance, longest));
    oo_value *first = oo_build_cast(b, OO_EMIT(b, Where, is_beyond, longest, distance), dtype);
    return OO_EMIT_WITH(b, BitShift, direction, OO_EMIT_WITH(b, BitShift, direction, bits, first),
                        oo_build_cast(b, is_beyond, dtype));
}

static oo_value *inverted_where(oo_builder *b, oo_value *condition, oo_value *x)
{
    return OO_EMIT(b, Where, condition, OO_EMIT(b, Sub, oo_build_int(b, -1), x), x);
}

/* In 64 bits. A negative number goes to the right with its bits inverted, so that ones come in. */
static oo_value *signed_shift(oo_builder *b, const oo_node *node)
{
    if (oo_attr_is(node, "direction", "LEFT"))
        return shifted(b, node, oo_build_cast(b, oo_input(node, 0), OO_UINT64), OO_UINT64);
    oo_value *x = oo_build_cast(b, oo_input(node, 0), OO_INT64);
    oo_value *is_negative = OO_EMIT(b, Less, x, oo_build_int(b, 0));
    oo_value *bits = oo_build_cast(b, inverted_where(b, is_negative, x), OO_UINT64);
    return inverted_where(b, is_negative,
                          oo_build_cast(b, shifted(b, node, bits, OO_UINT64), OO_INT64));
}

static const char *shift_down(oo_conversion *c)
{
    oo_node *node = c->node;
    oo_dtype dtype = dtype_of_operands(node);
    if (!oo_dtype_is_integer(dtype))
        return "before opset 28 it takes only unsigned integers, and its type is not known";
    if (oo_dtype_is_signed(dtype))
        oo_replace_by_value(node, oo_build_cast(c->b, signed_shift(c->b, node), dtype));
    else if (!are_all_below(oo_input(node, 1), oo_dtype_bits(dtype)))
        oo_replace_by_value(node, shifted(c->b, node, oo_input(node, 0), dtype));
    return NULL;
}

const oo_version_step oo_revision_steps[] = {
    {OO_OP_BitShift, 28, NULL, shift_down},
    {OO_OP_GatherND, 29, NULL, index_tuples_down},
    {OO_OP_Gemm, 29, NULL, gemm_down},
    {OO_OP_HammingWindow, 29, hamming_up, hamming_down},
    {OO_OP_MeanVarianceNormalization, 29, NULL, mean_variance_down},
    {OO_OP_Mod, 28, NULL, mod_down},
    {OO_OP_OptionalGetElement, 28, NULL, present_element_down},
    {OO_OP_OptionalHasElement, 28, NULL, present_element_down},
    {OO_OP_Range, 27, NULL, range_down},
    {OO_OP_ReduceLogSum, 28, integer_logarithm_up, NULL},
    {OO_OP_ReduceLogSumExp, 28, integer_logarithm_up, NULL},
    {OO_OP_ScatterElements, 29, NULL, scatter_down},
    {OO_OP_ScatterND, 29, NULL, scatter_down},
    {0},
};
