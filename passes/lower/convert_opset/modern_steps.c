/* The other steps from opset 7 on, in the order of the operators' names. */
#include "ir/build/sliding_window.h"
#include "ir/graph/edit.h"
#include "ir/target/target.h"
#include "passes/lower/convert_opset/steps.h"

#include <math.h>

static bool pads_are_equal(oo_ints pads)
{
    for (int i = 0; i < pads.count; i++)
        if (pads.items[i] != pads.items[0])
            return false;
    return pads.count > 0;
}

/* Only then does ceil_mode find the same windows once the padding is part of the image. */
static bool windows_start_in_image(const oo_window *window, oo_ints kernel)
{
    for (int i = 0; i < kernel.count && window->pads.count; i++)
        if (window->strides.items[i] > kernel.items[i] - window->pads.items[kernel.count + i])
            return false;
    return window->pads.count > 0;
}

/* A Pad before the pool means the same as pads that are counted. */
static const char *average_pool_up(oo_conversion *c)
{
    oo_node *node = c->node;
    oo_value *x = oo_input(node, 0);
    oo_ints kernel = oo_get_ints(node, "kernel_shape");
    oo_window window;
    if (!oo_target_has(c->b->ctx, OO_QUIRK_average_pool_19_miscounts_unequal_pads) ||
        !oo_get_int(node, "count_include_pad", 0) || kernel.count < 2 ||
        !oo_window_of(c->b, node, x, oo_result(node, 0), oo_build_ints(c->b, kernel), &window) ||
        pads_are_equal(window.pads) ||
        (oo_get_int(node, "ceil_mode", 0) && !windows_start_in_image(&window, kernel)))
        return NULL;
    oo_swap_input(node, 0, oo_build_window_padding(c->b, &window, x, 2));
    oo_remove_attr(node, "auto_pad");
    oo_remove_attr(node, "pads");
    oo_remove_attr(node, "count_include_pad");
    return NULL;
}

/* Multiplying by ones of the common shape broadcasts each input, and changes no bit. */
static const char *broadcast_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    bool alike = true;
    for (int i = 1; i < node->input_count; i++)
        alike = alike && oo_same_shape(oo_input(node, 0), oo_input(node, i));
    if (alike)
        return NULL;
    if (!oo_dtype_is_float(oo_dtype_of(oo_input(node, 0))))
        return "before opset 8 its inputs must have one shape";
    oo_value *all = oo_input(node, 0);
    for (int i = 1; i < node->input_count; i++)
        all = OO_EMIT(b, Add, all, oo_input(node, i));
    oo_value *ones = oo_build_cast_like(b, OO_EMIT(b, Not, OO_EMIT(b, Less, all, all)), all);
    for (int i = 0; i < node->input_count; i++)
        if (!oo_same_shape(oo_input(node, i), ones))
            oo_swap_input(node, i, OO_EMIT(b, Mul, oo_input(node, i), ones));
    return NULL;
}

/* Its bounds must stay integers, which neither a float attribute nor a double holds exactly. */
static const char *integer_clip_down(oo_conversion *c)
{
    return oo_dtype_is_integer(oo_dtype_of(oo_input(c->node, 0)))
               ? "it took no integers before opset 12"
               : NULL;
}

/* Crossed bounds give the upper one, but the versions with attributes do not say so. */
static const char *clip_down(oo_conversion *c)
{
    double low = 0, high = 0;
    if (oo_operand_number(c->node, 1, &low) && oo_operand_number(c->node, 2, &high) && low > high)
        oo_swap_input(c->node, 1, oo_input(c->node, 2));
    /* An attribute that is left out is the largest float, which a double may exceed. */
    for (int i = 1; i <= 2 && oo_dtype_of(oo_input(c->node, 0)) == OO_DOUBLE; i++)
        if (!oo_input(c->node, i))
            oo_set_input(c->node, i,
                         oo_build_scalar(c->b, OO_DOUBLE, i == 1 ? -INFINITY : INFINITY));
    return NULL;
}

static const char *constant_down(oo_conversion *c)
{
    const oo_tensor *tensor = oo_constant_node_tensor(c->node);
    if (!tensor || oo_find_attr(c->node, "value"))
        return NULL;
    oo_remove_attr(c->node, c->node->attrs[0].name);
    oo_set_attr(c->node, oo_attr_tensor("value", tensor));
    return NULL;
}

/* The default axis is 1 as an attribute, and -2 as an input. */
static const char *dft_up(oo_conversion *c)
{
    oo_set_attr(c->node, oo_attr_int("axis", oo_get_int(c->node, "axis", 1)));
    return NULL;
}

static const char *dft_down(oo_conversion *c)
{
    if (!oo_input(c->node, 2))
        oo_set_input(c->node, 2, oo_build_int(c->b, -2));
    return NULL;
}

static const char *dropout_mask(oo_conversion *c)
{
    return oo_drop_outputs(c->node, 1) ? NULL : "its mask changed type and meaning in opset 10";
}

static const char *dropout_down(oo_conversion *c)
{
    double training = 0;
    if (oo_input(c->node, 2) &&
        (!oo_constant_number(oo_input(c->node, 2), &training) || training != 0))
        return "its training mode came in opset 12";
    if (!oo_drop_outputs(c->node, 1)) { /* runtimes disagree on the mask of the older versions */
        const oo_tensor *kept = oo_tensor_filled(c->b->ctx->arena, OO_BOOL, OO_INTS(1), 1);
        oo_value *mask =
            OO_EMIT_WITH(c->b, ConstantOfShape, OO_ATTRS(oo_attr_tensor("value", kept)),
                         oo_build_shape(c->b, oo_input(c->node, 0)));
        oo_replace_value(c->node->outputs[1], mask);
    }
    oo_swap_input(c->node, 2, NULL);
    if (oo_dtype_of(oo_input(c->node, 1)) != OO_FLOAT || !oo_constant(oo_input(c->node, 1)))
        oo_swap_input(c->node, 1, NULL); /* without training, the ratio has no effect */
    oo_remove_attr(c->node, "seed");
    return NULL;
}

static const char *gemm_down(oo_conversion *c)
{
    if (oo_input(c->node, 2))
        return NULL;
    oo_set_input(c->node, 2, oo_build_scalar_like(c->b, 0, oo_input(c->node, 0)));
    oo_remove_attr(c->node, "beta");
    return NULL;
}

static bool shapes_differ(const oo_value *a, const oo_value *b)
{
    if (oo_rank(a) < 0 || oo_rank(b) < 0)
        return false;
    bool differ = oo_rank(a) != oo_rank(b);
    for (int i = 0; !differ && i < oo_rank(a); i++)
        differ = oo_dim_differs(oo_graph_ctx(a->graph), oo_dim_of(a, i), oo_dim_of(b, i));
    return differ;
}

static const char *if_down(oo_conversion *c)
{
    const oo_graph *yes = oo_get_graph(c->node, "then_branch");
    const oo_graph *no = oo_get_graph(c->node, "else_branch");
    for (int i = 0; yes && no && i < yes->outputs.count && i < no->outputs.count; i++)
        if (shapes_differ(yes->outputs.items[i]->use.value, no->outputs.items[i]->use.value))
            return "before opset 11 its branches must give the same shapes";
    return NULL;
}

static const char *pad_axes_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    int rank = oo_rank(oo_input(node, 0));
    oo_ints axes = {0};
    if (rank <= 0 || !oo_constant_ints(oo_input(node, 3), &axes))
        return NULL;
    int64_t *places = OO_NEW_ARRAY(b->scratch, int64_t, 2 * (size_t)axes.count);
    for (int i = 0; i < axes.count; i++) {
        places[i] = axes.items[i];
        if (!oo_normalize_axis(&places[i], rank))
            return "its axes do not fit its input";
        places[axes.count + i] = places[i] + rank;
    }
    oo_value *zeros =
        oo_build_constant(b, oo_tensor_filled(b->ctx->arena, OO_INT64, OO_INTS(2 * rank), 0));
    oo_swap_input(node, 1,
                  oo_build_for_all_axes(b, oo_input(node, 1), (oo_ints){places, 2 * axes.count},
                                        zeros, 2 * rank));
    oo_swap_input(node, 3, NULL);
    return NULL;
}

static const char *pad_wrap_down(oo_conversion *c)
{
    return oo_string_attr_is(c->node, "mode", "wrap") ? "the mode wrap came in opset 19" : NULL;
}

/* With ceil_mode, a last window that starts in the padding used to count, and no longer does. */
static const char *pool_down(oo_conversion *c)
{
    oo_node *node = c->node;
    oo_ints kernel = oo_get_ints(node, "kernel_shape");
    oo_ints strides = oo_get_ints(node, "strides");
    oo_ints dilations = oo_get_ints(node, "dilations");
    oo_ints pads = oo_get_ints(node, "pads");
    if (!oo_get_int(node, "ceil_mode", 0) || !oo_string_attr_is(node, "auto_pad", "NOTSET"))
        return NULL;
    bool ceiling_fits = true;
    bool floor_fits = true;
    for (int i = 0; i < kernel.count; i++) {
        double size = (double)oo_static_dim(oo_input(node, 0), i + 2);
        double count = (double)oo_static_dim(oo_result(node, 0), i + 2);
        if (size < 0 || count < 0)
            return NULL; /* only shape inference differs: runtimes never made that window */
        if (pads.count == 2 * kernel.count)
            size += (double)pads.items[i] + (double)pads.items[i + kernel.count];
        double extent =
            ((double)kernel.items[i] - 1) * (double)(i < dilations.count ? dilations.items[i] : 1) +
            1;
        double steps = (size - extent) / (double)(i < strides.count ? strides.items[i] : 1);
        ceiling_fits = ceiling_fits && ceil(steps) + 1 == count;
        floor_fits = floor_fits && floor(steps) + 1 == count;
    }
    if (!ceiling_fits && floor_fits)
        oo_remove_attr(node, "ceil_mode");
    return ceiling_fits || floor_fits ? NULL : "before opset 22 its ceil_mode gives another shape";
}

static const char *pow_down(oo_conversion *c)
{
    oo_dtype base = oo_dtype_of(oo_input(c->node, 0));
    if (base == OO_FLOAT || base == OO_DOUBLE)
        oo_swap_input(c->node, 1, oo_build_cast(c->b, oo_input(c->node, 1), base));
    return NULL;
}

static const char *per_axis_down(oo_conversion *c)
{
    if (oo_static_count(oo_input(c->node, 1)) != 1)
        return "before opset 13 it must have a single scale";
    oo_remove_attr(c->node, "axis");
    return NULL;
}

/* The zero point alone used to give the type. */
static const char *quantize_type_down(oo_conversion *c)
{
    int64_t dtype = oo_get_int(c->node, "output_dtype", 0);
    if (dtype != OO_UNDEFINED && dtype != OO_UINT8 && !oo_input(c->node, 2)) {
        oo_ints dims = {0};
        if (dtype != OO_INT8 || !oo_static_shape(oo_input(c->node, 1), &dims))
            return NULL;
        oo_set_input(c->node, 2,
                     oo_build_constant(c->b, oo_tensor_filled(c->b->ctx->arena, OO_INT8, dims, 0)));
    }
    oo_remove_attr(c->node, "output_dtype");
    return NULL;
}

/* Reducing over no axes is reducing over a new one of size 1. */
static const char *reduce_down(oo_conversion *c)
{
    oo_node *node = c->node;
    oo_value *axes = oo_input(node, 1);
    if (!oo_get_int(node, "noop_with_empty_axes", 0))
        return NULL;
    if (!axes || oo_static_count(axes) == 0) {
        oo_swap_input(node, 0, oo_build_unsqueeze(c->b, oo_input(node, 0), OO_INTS(0)));
        oo_swap_input(node, 1, oo_build_ints(c->b, OO_INTS(0)));
        oo_set_attr(node, oo_attr_int("keepdims", 0));
    } else if (oo_static_count(axes) < 0) {
        return NULL;
    }
    oo_remove_attr(node, "noop_with_empty_axes");
    return NULL;
}

/* No entry of the target can be a zero that differs from the input's size on that axis. */
static bool zeros_may_copy(oo_ctx *ctx, const oo_value *x, const oo_value *target)
{
    bool harmless = target->contents != NULL;
    for (int i = 0; target->contents && i < oo_static_count(target); i++) {
        const oo_dim *size = target->contents[i];
        if (oo_dim_is(size, -1)) /* which allowzero forbids beside a zero */
            return true;
        harmless =
            harmless && (oo_dim_at_least(ctx, size, 1) || oo_dim_equal(size, oo_dim_of(x, i)));
    }
    bool has_elements = oo_rank(x) >= 0;
    for (int axis = 0; axis < oo_rank(x); axis++)
        has_elements = has_elements && oo_dim_at_least(ctx, oo_dim_of(x, axis), 1);
    return harmless || has_elements;
}

/* Before opset 14 a zero in the shape always copies the input's size. So the input becomes a single
 * row, which is expanded to size zero on each axis where the target has that. */
static const char *reshape_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    oo_value *x = oo_input(node, 0), *target = oo_input(node, 1);
    int64_t rank = oo_static_count(target);
    if (oo_get_int(node, "allowzero", 0) && rank != 0 && !zeros_may_copy(b->ctx, x, target)) {
        if (rank < 0 || rank > OO_SMALL_TENSOR)
            return "before opset 14 it has no allowzero, and the rank of its result is not known";
        int64_t row[OO_SMALL_TENSOR];
        for (int i = 0; i < rank; i++)
            row[i] = i + 1 < rank ? 1 : -1;
        oo_value *flat = OO_EMIT(b, Reshape, x, oo_build_ints(b, (oo_ints){row, (int)rank}));
        oo_value *sizes = oo_build_cast(b, oo_build_cast(b, target, OO_BOOL), OO_INT64);
        oo_swap_input(node, 0, OO_EMIT(b, Expand, flat, sizes));
    }
    oo_remove_attr(node, "allowzero");
    return NULL;
}

static const char *scatter_extremes_down(oo_conversion *c)
{
    bool extreme = oo_string_attr_is(c->node, "reduction", "max") ||
                   oo_string_attr_is(c->node, "reduction", "min");
    return extreme ? "the reductions max and min came in opset 18" : NULL;
}

static const char *shape_down(oo_conversion *c)
{
    int64_t start = oo_get_int(c->node, "start", 0);
    int64_t end = oo_get_int(c->node, "end", INT64_MAX);
    if (start != 0 || oo_find_attr(c->node, "end"))
        oo_replace_by_value(
            c->node,
            oo_build_slice(c->b, OO_EMIT(c->b, Shape, oo_input(c->node, 0)), 0, start, end));
    return NULL;
}

static const char *slice_steps_down(oo_conversion *c)
{
    oo_ints steps = {0};
    bool ones = !oo_input(c->node, 4) || oo_constant_ints(oo_input(c->node, 4), &steps);
    for (int i = 0; i < steps.count; i++)
        ones = ones && steps.items[i] == 1;
    if (ones)
        oo_swap_input(c->node, 4, NULL);
    return NULL;
}

static const char *slice_axes_down(oo_conversion *c)
{
    oo_value *given = oo_input(c->node, 3);
    oo_ints axes = {0};
    if (!oo_constant_ints(given, &axes))
        return NULL;
    int64_t *counted = OO_NEW_ARRAY(c->b->scratch, int64_t, axes.count);
    for (int i = 0; i < axes.count; i++) {
        counted[i] = axes.items[i];
        if (counted[i] < 0 && !oo_normalize_axis(&counted[i], oo_rank(oo_input(c->node, 0))))
            return oo_negative_axis_of_unknown_rank;
    }
    if (!oo_ints_equal(axes, (oo_ints){counted, axes.count}))
        oo_swap_input(
            c->node, 3,
            oo_build_constant(c->b, oo_tensor_of_ints(c->b->ctx->arena, oo_dtype_of(given),
                                                      OO_INTS(axes.count), counted)));
    return NULL;
}

static const char *split_up(oo_conversion *c)
{
    if (!oo_input(c->node, 1))
        oo_set_attr(c->node, oo_attr_int("num_outputs", c->node->output_count));
    return NULL;
}

/* Never negative, for a Split that cannot run may stand in a branch that does not. */
static oo_value *static_split_sizes(oo_builder *b, int64_t total, int parts)
{
    int64_t each = total / parts + 1;
    int64_t *sizes = OO_NEW_ARRAY(b->scratch, int64_t, parts);
    for (int i = 0; i < parts; i++) {
        sizes[i] = each < total ? each : total;
        total -= sizes[i];
    }
    return oo_build_ints(b, (oo_ints){sizes, parts});
}

static oo_value *computed_split_sizes(oo_builder *b, oo_value *total, int parts)
{
    oo_value *others = oo_build_int(b, parts - 1);
    oo_value *each = OO_EMIT(b, Div, OO_EMIT(b, Add, total, others), oo_build_int(b, parts));
    oo_value **sizes = OO_NEW_ARRAY(b->scratch, oo_value *, parts);
    for (int i = 0; i < parts - 1; i++)
        sizes[i] = each;
    sizes[parts - 1] = OO_EMIT(b, Sub, total, OO_EMIT(b, Mul, each, others));
    return oo_build_concat(b, 0, sizes, parts);
}

/* With num_outputs the last part may be smaller; without, the parts must be equal. */
static const char *split_down(oo_conversion *c)
{
    oo_node *node = c->node;
    oo_value *x = oo_input(node, 0);
    int parts = node->output_count;
    int64_t axis = oo_get_int(node, "axis", 0);
    int64_t size = oo_static_dim(x, axis);
    oo_remove_attr(node, "num_outputs");
    if (oo_input(node, 1) || parts <= 1)
        return NULL;
    if (size < 0)
        oo_set_input(node, 1,
                     computed_split_sizes(c->b, oo_build_dims(c->b, x, OO_INTS(axis)), parts));
    else if (size % parts != 0)
        oo_set_input(node, 1, static_split_sizes(c->b, size, parts));
    return NULL;
}

const oo_version_step oo_modern_steps[] = {
    {OO_OP_AveragePool, 19, average_pool_up, NULL},
    {OO_OP_AveragePool, 22, NULL, pool_down},
    {OO_OP_Clip, 11, NULL, clip_down},
    {OO_OP_Clip, 12, NULL, integer_clip_down},
    {OO_OP_Constant, 12, NULL, constant_down},
    {OO_OP_DFT, 20, dft_up, dft_down},
    {OO_OP_DequantizeLinear, 13, NULL, per_axis_down},
    {OO_OP_Dropout, 10, dropout_mask, dropout_mask},
    {OO_OP_Dropout, 12, NULL, dropout_down},
    {OO_OP_Gemm, 11, NULL, gemm_down},
    {OO_OP_If, 11, NULL, if_down},
    {OO_OP_Max, 8, NULL, broadcast_down},
    {OO_OP_MaxPool, 22, NULL, pool_down},
    {OO_OP_Mean, 8, NULL, broadcast_down},
    {OO_OP_Min, 8, NULL, broadcast_down},
    {OO_OP_Pad, 18, NULL, pad_axes_down},
    {OO_OP_Pad, 19, NULL, pad_wrap_down},
    {OO_OP_Pow, 12, NULL, pow_down},
    {OO_OP_QuantizeLinear, 13, NULL, per_axis_down},
    {OO_OP_QuantizeLinear, 21, NULL, quantize_type_down},
    {OO_OP_ReduceL1, 18, NULL, reduce_down},
    {OO_OP_ReduceL2, 18, NULL, reduce_down},
    {OO_OP_ReduceLogSum, 18, NULL, reduce_down},
    {OO_OP_ReduceLogSumExp, 18, NULL, reduce_down},
    {OO_OP_ReduceMax, 18, NULL, reduce_down},
    {OO_OP_ReduceMean, 18, NULL, reduce_down},
    {OO_OP_ReduceMin, 18, NULL, reduce_down},
    {OO_OP_ReduceProd, 18, NULL, reduce_down},
    {OO_OP_ReduceSum, 13, NULL, reduce_down},
    {OO_OP_ReduceSumSquare, 18, NULL, reduce_down},
    {OO_OP_Reshape, 14, NULL, reshape_down},
    {OO_OP_ScatterElements, 18, NULL, scatter_extremes_down},
    {OO_OP_ScatterND, 18, NULL, scatter_extremes_down},
    {OO_OP_Shape, 15, NULL, shape_down},
    {OO_OP_Slice, 10, NULL, slice_steps_down},
    {OO_OP_Slice, 11, NULL, slice_axes_down},
    {OO_OP_Split, 18, split_up, split_down},
    {OO_OP_Sum, 8, NULL, broadcast_down},
    {0},
};
