/* The steps of the operators that resample images. */
#include "passes/lower/convert_opset/steps.h"

static const char coordinates[] = "coordinate_transformation_mode";

static bool never_shrinks(const oo_value *scales)
{
    const oo_tensor *tensor = oo_small_constant(scales, OO_SMALL_TENSOR);
    for (int64_t i = 0; tensor && i < tensor->count; i++)
        if (!(oo_tensor_double(tensor, i) >= 1))
            return false;
    return tensor != NULL;
}

static oo_value *no_floats(oo_builder *b)
{
    return oo_build_constant(b, oo_tensor_filled(b->ctx->arena, OO_FLOAT, OO_INTS(0), 0));
}

static oo_value *asymmetric_resize(oo_builder *b, oo_value *x, oo_value *scales, const char *mode,
                                   const char *rounding)
{
    oo_value *roi = oo_graph_opset(b->graph) < 13 ? no_floats(b) : NULL;
    return OO_EMIT_WITH(b, Resize,
                        OO_ATTRS(oo_attr_string(coordinates, "asymmetric"),
                                 oo_attr_string("mode", mode),
                                 oo_attr_string("nearest_mode", rounding)),
                        x, roi, scales);
}

static const char *upsample_up(oo_conversion *c)
{
    oo_node *node = c->node;
    const char *mode = oo_string_attr_is(node, "mode", "nearest") ? "nearest" : "linear";
    if (oo_graph_opset(node->graph) > 10) {
        oo_replace_by_value(
            node, asymmetric_resize(c->b, oo_input(node, 0), oo_input(node, 1), mode, "floor"));
        return NULL;
    }
    oo_set_attr(node, oo_attr_string("mode", mode));
    oo_rename_operator(node, OO_OP_Resize, 10);
    return NULL;
}

static const char *resize_10_down(oo_conversion *c)
{
    if (!never_shrinks(oo_input(c->node, 1)))
        return "before opset 10 its scales must be constants of at least 1";
    oo_rename_operator(c->node, OO_OP_Upsample, 9);
    return NULL;
}

/* The nearest neighbour was the lower one on axes that grow, and the upper on those that shrink. */
static const char *resize_11_up(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_value *x = oo_input(c->node, 0);
    oo_value *scales = oo_input(c->node, 1);
    const char *mode = oo_get_string(c->node, "mode", "nearest");
    if (!oo_string_attr_is(c->node, "mode", "nearest") || never_shrinks(scales)) {
        oo_replace_by_value(c->node, asymmetric_resize(b, x, scales, mode, "floor"));
        return NULL;
    }
    oo_value *one = oo_build_scalar(b, OO_FLOAT, 1);
    oo_value *shrunk = asymmetric_resize(b, x, OO_EMIT(b, Min, scales, one), mode, "ceil");
    oo_replace_by_value(c->node,
                        asymmetric_resize(b, shrunk, OO_EMIT(b, Max, scales, one), mode, "floor"));
    return NULL;
}

static const char *resize_11_down(oo_conversion *c)
{
    static const char *const newer[] = {coordinates, "cubic_coeff_a", "exclude_outside",
                                        "extrapolation_value", "nearest_mode"};
    oo_node *node = c->node;
    if (oo_input(node, 3))
        return "its input sizes came in opset 11";
    bool rounds_alike = oo_string_attr_is(node, "mode", "nearest") &&
                        oo_string_attr_is(node, "nearest_mode", "floor") &&
                        never_shrinks(oo_input(node, 2));
    if (!oo_string_attr_is(node, coordinates, "asymmetric") ||
        !(rounds_alike || oo_string_attr_is(node, "mode", "linear")))
        return "its way of sampling came in opset 11";
    for (int i = 0; i < OO_COUNT(newer); i++)
        oo_remove_attr(node, newer[i]);
    oo_swap_input(node, 1, oo_input(node, 2));
    oo_swap_input(node, 2, NULL);
    return NULL;
}

static const char *resize_13_up(oo_conversion *c)
{
    if (oo_string_attr_is(c->node, coordinates, "tf_half_pixel_for_nn"))
        return "the mode tf_half_pixel_for_nn went in opset 13";
    if (!oo_string_attr_is(c->node, coordinates, "tf_crop_and_resize"))
        oo_swap_input(c->node, 1, NULL);
    if (oo_input(c->node, 3) && oo_static_count(oo_input(c->node, 3)) != 0)
        oo_swap_input(c->node, 2, NULL);
    return NULL;
}

static const char *resize_13_down(oo_conversion *c)
{
    for (int i = 1; i <= 2; i++)
        if (!oo_input(c->node, i))
            oo_set_input(c->node, i, no_floats(c->b));
    return NULL;
}

/* Lists that cover only some axes are spread over all of them. */
static const char *resize_18_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    oo_ints axes = oo_get_ints(node, "axes");
    oo_value *x = oo_input(node, 0);
    if (!axes.count || oo_rank(x) == OO_UNRANKED ||
        oo_string_attr_is(node, coordinates, "tf_crop_and_resize") ||
        !oo_string_attr_is(node, "keep_aspect_ratio_policy", "stretch"))
        return NULL;
    int index = oo_input(node, 3) ? 3 : 2;
    if (!oo_input(node, index))
        return NULL;
    oo_value *unchanged = index == 3
                              ? oo_build_shape(b, x)
                              : oo_build_constant(b, oo_tensor_filled(b->ctx->arena, OO_FLOAT,
                                                                      OO_INTS(oo_rank(x)), 1));
    oo_swap_input(
        node, index,
        OO_EMIT(b, ScatterElements, unchanged, oo_build_ints(b, axes), oo_input(node, index)));
    oo_swap_input(node, 1, NULL);
    oo_remove_attr(node, "axes");
    return NULL;
}

static const char *resize_19_down(oo_conversion *c)
{
    return oo_string_attr_is(c->node, coordinates, "half_pixel_symmetric")
               ? "the mode half_pixel_symmetric came in opset 19"
               : NULL;
}

static const char *roi_align_up(oo_conversion *c)
{
    oo_set_attr(c->node, oo_attr_string(coordinates, "output_half_pixel"));
    return NULL;
}

static const char *roi_align_down(oo_conversion *c)
{
    if (!oo_string_attr_is(c->node, coordinates, "output_half_pixel"))
        return "the mode half_pixel came in opset 16";
    oo_remove_attr(c->node, coordinates);
    return NULL;
}

static void respell_mode(oo_node *node, const char *from, const char *to)
{
    if (oo_find_attr(node, "mode") && oo_string_attr_is(node, "mode", from))
        oo_set_attr(node, oo_attr_string("mode", to));
}

static const char *grid_sample_up(oo_conversion *c)
{
    respell_mode(c->node, "bilinear", "linear");
    respell_mode(c->node, "bicubic", "cubic");
    return NULL;
}

static const char *grid_sample_down(oo_conversion *c)
{
    if (oo_rank(oo_input(c->node, 0)) != 4 && oo_rank(oo_input(c->node, 1)) != 4)
        return "before opset 20 its input must have rank 4";
    respell_mode(c->node, "linear", "bilinear");
    respell_mode(c->node, "cubic", "bicubic");
    return NULL;
}

const oo_version_step oo_resize_steps[] = {
    {OO_OP_GridSample, 20, grid_sample_up, grid_sample_down},
    {OO_OP_Resize, 10, NULL, resize_10_down},
    {OO_OP_Resize, 11, resize_11_up, resize_11_down},
    {OO_OP_Resize, 13, resize_13_up, resize_13_down},
    {OO_OP_Resize, 18, NULL, resize_18_down},
    {OO_OP_Resize, 19, NULL, resize_19_down},
    {OO_OP_RoiAlign, 16, roi_align_up, roi_align_down},
    {OO_OP_Upsample, 10, upsample_up, NULL},
    {0},
};
