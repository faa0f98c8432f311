/* The steps of the operators whose indices may be negative from opset 11 on. */
#include "ir/graph/traits.h"
#include "passes/lower/convert_opset/steps.h"

static bool is_never_negative(const oo_value *indices)
{
    while (indices->producer && oo_has_trait(indices->producer, OO_ONLY_RESHAPES))
        indices = oo_input(indices->producer, 0);
    const oo_tensor *tensor = oo_small_constant(indices, INT64_MAX);
    for (int64_t i = 0; tensor && i < tensor->count; i++)
        if (oo_tensor_double(tensor, i) < 0)
            return false;
    oo_dtype dtype = oo_dtype_of(indices);
    return tensor || (oo_dtype_is_integer(dtype) && !oo_dtype_is_signed(dtype)) ||
           oo_produced_by(indices, OO_OP_ArgMax) || oo_produced_by(indices, OO_OP_ArgMin) ||
           oo_produced_by(indices, OO_OP_NonZero);
}

/* Adds `amount` to those of the int64 indices that are negative. Less took no integers at first. */
static oo_value *build_shifted(oo_builder *b, oo_value *indices, oo_value *amount)
{
    oo_value *negative =
        OO_EMIT(b, Less, oo_build_cast(b, indices, OO_FLOAT), oo_build_scalar(b, OO_FLOAT, 0));
    return OO_EMIT(b, Add, indices, OO_EMIT(b, Mul, oo_build_cast(b, negative, OO_INT64), amount));
}

static const char *count_indices_from_front(oo_conversion *c)
{
    oo_value *data = oo_input(c->node, 0), *indices = oo_input(c->node, 1);
    int64_t axis = oo_get_int(c->node, "axis", 0);
    if (is_never_negative(indices))
        return NULL;
    if (axis < 0 && !oo_normalize_axis(&axis, oo_rank(data)))
        return "before opset 11 indices cannot be negative, and the rank is not known";
    oo_value *wide = oo_build_cast(c->b, indices, OO_INT64);
    oo_swap_input(c->node, 1, build_shifted(c->b, wide, oo_build_dim(c->b, data, axis)));
    return NULL;
}

/* An index that is negative even then selects nothing, as one at the depth does. */
static const char *one_hot_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_value *indices = oo_input(c->node, 0);
    if (is_never_negative(indices))
        return NULL;
    oo_value *wide = oo_build_cast(b, indices, OO_INT64);
    oo_value *depth = oo_build_cast(b, oo_input(c->node, 1), OO_INT64);
    if (oo_rank(depth) != 0)
        depth = OO_EMIT(b, Reshape, depth, oo_build_ints(b, (oo_ints){0}));
    oo_value *shifted = build_shifted(b, wide, depth);
    shifted = build_shifted(b, shifted, OO_EMIT(b, Sub, depth, shifted));
    /* Runtimes have kernels for few combinations of types, but a narrow one may not hold the depth.
     */
    oo_dtype dtype = oo_dtype_of(indices);
    oo_swap_input(c->node, 0,
                  oo_dtype_bits(dtype) >= 32 ? oo_build_cast(b, shifted, dtype) : shifted);
    return NULL;
}

static const char *scatter_up(oo_conversion *c)
{
    oo_rename_operator(c->node, OO_OP_ScatterElements, 11);
    return NULL;
}

static const char *scatter_elements_down(oo_conversion *c)
{
    const char *why = oo_adapt_signature(c, oo_schema_at(OO_OP_Scatter, 9));
    if (!why)
        why = count_indices_from_front(c);
    if (!why)
        oo_rename_operator(c->node, OO_OP_Scatter, 9);
    return why;
}

/* The axes belong to the last of the node's inputs, or else outputs. */
static bool count_scan_axes_from_front(oo_conversion *c, const char *name, bool of_inputs)
{
    oo_node *node = c->node;
    oo_ints given = oo_get_ints(node, name);
    int first = (of_inputs ? node->input_count : node->output_count) - given.count;
    int64_t *axes = oo_memdup(c->b->scratch, given.items, given.count * sizeof *given.items);
    for (int i = 0; i < given.count && first >= 0; i++) {
        const oo_value *value = of_inputs ? oo_input(node, first + i) : node->outputs[first + i];
        if (axes[i] < 0 && !oo_normalize_axis(&axes[i], oo_rank(value)))
            return false;
    }
    if (given.count)
        oo_set_attr(node, oo_attr_ints(name, (oo_ints){axes, given.count}));
    return true;
}

static const char *scan_axes_down(oo_conversion *c)
{
    bool counted = count_scan_axes_from_front(c, "scan_input_axes", true) &&
                   count_scan_axes_from_front(c, "scan_output_axes", false);
    return counted ? NULL : oo_negative_axis_of_unknown_rank;
}

const oo_version_step oo_indexing_steps[] = {
    {OO_OP_Gather, 11, NULL, count_indices_from_front},
    {OO_OP_OneHot, 11, NULL, one_hot_down},
    {OO_OP_Scan, 11, NULL, scan_axes_down},
    {OO_OP_Scatter, 11, scatter_up, NULL},
    {OO_OP_ScatterElements, 11, NULL, scatter_elements_down},
    {0},
};
