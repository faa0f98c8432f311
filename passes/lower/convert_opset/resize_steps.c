/* The steps of the operators that resample images. */
#include "ir/build/resize_operands.h"
#include "passes/lower/convert_opset/steps.h"
#include "passes/lower/decompose/interpolation.h"

#include <math.h>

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

/* The scales with which opset 10 reads the same pixels; NULL if there are none. */
static oo_value *asymmetric_scales(oo_builder *b, const oo_node *node)
{
    bool is_asymmetric = oo_attr_is(node, coordinates, "asymmetric");
    bool blends_alike = is_asymmetric && oo_attr_is(node, "mode", "linear");
    bool rounds_alike = is_asymmetric && oo_attr_is(node, "mode", "nearest") &&
                        oo_attr_is(node, "nearest_mode", "floor") &&
                        never_shrinks(oo_input(node, 2));
    if (!oo_input(node, 3) && (blends_alike || rounds_alike))
        return oo_input(node, 2);
    oo_resize r;
    if (!oo_read_resize(b, node, &r) || !(blends_alike || oo_resize_repeats_elements(&r)))
        return NULL;
    double *factors = OO_NEW_ARRAY(b->scratch, double, r.axes.count);
    for (int i = 0; i < r.axes.count; i++) {
        factors[i] = (double)oo_whole_resize_factor(b, &r, i);
        if (factors[i] == 0)
            return NULL;
    }
    return r.scales ? r.scales
                    : oo_build_constant(b, oo_tensor_of_doubles(b->ctx->arena, OO_FLOAT,
                                                                OO_INTS(r.axes.count), factors));
}

static const char *resize_11_down(oo_conversion *c)
{
    static const char *const newer[] = {coordinates, "cubic_coeff_a", "exclude_outside",
                                        "extrapolation_value", "nearest_mode"};
    oo_node *node = c->node;
    oo_value *scales = asymmetric_scales(c->b, node);
    if (!scales)
        return "its way of sampling came in opset 11";
    for (int i = 0; i < OO_COUNT(newer); i++)
        oo_remove_attr(node, newer[i]);
    oo_swap_input(node, 1, scales);
    oo_swap_input(node, 3, NULL);
    oo_swap_input(node, 2, NULL);
    return NULL;
}

static const char *resize_13_up(oo_conversion *c)
{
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

static oo_value *filled_vector(oo_builder *b, oo_dtype dtype, int count, double number)
{
    return oo_build_constant(b, oo_tensor_filled(b->ctx->arena, dtype, OO_INTS(count), number));
}

static oo_value *region_of_all_axes(oo_builder *b, const oo_resize *r)
{
    oo_value *corners[2];
    for (int i = 0, count = r->axes.count; i < 2; i++)
        corners[i] = oo_build_for_all_axes(
            b, oo_build_slice(b, r->roi, 0, (int64_t)i * count, (int64_t)(i + 1) * count), r->axes,
            filled_vector(b, oo_dtype_of(r->roi), oo_rank(r->x), i), oo_rank(r->x));
    return oo_build_concat(b, 0, corners, 2);
}

/* Lists that cover only some axes are spread over all of them. */
static const char *resize_18_down(oo_conversion *c)
{
    oo_builder *b = c->b;
    oo_node *node = c->node;
    oo_resize r;
    if (!oo_get_ints(node, "axes").count || !oo_read_resize(b, node, &r) || r.keeps_aspect ||
        (r.roi && !oo_dtype_of(r.roi)))
        return NULL;
    int rank = oo_rank(r.x);
    if (r.sizes)
        oo_swap_input(node, 3,
                      oo_build_for_all_axes(b, r.sizes, r.axes, oo_build_shape(b, r.x), rank));
    else
        oo_swap_input(
            node, 2,
            oo_build_for_all_axes(b, r.scales, r.axes, filled_vector(b, OO_FLOAT, rank, 1), rank));
    oo_swap_input(node, 1, r.roi ? region_of_all_axes(b, &r) : NULL);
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

/* Runtimes take a coordinate within 1e-6 of a tie for one, which matters if float has rounded it
 * to just below a whole number. A whole factor gives nothing so near. */
static bool is_clear_of_ties(oo_builder *b, const oo_resize *r, int at)
{
    int64_t before = oo_static_dim(r->x, r->axes.items[at]);
    int64_t after = oo_static_dim(r->y, r->axes.items[at]);
    const oo_tensor *scales = oo_small_constant(r->scales, OO_SMALL_TENSOR);
    if (oo_whole_resize_factor(b, r, at))
        return true;
    if (before <= 0 || after < 0 || after > INT16_MAX || r->keeps_aspect ||
        (r->scales && !(scales && at < scales->count)))
        return false;
    float scale = scales ? (float)oo_tensor_double(scales, at) : (float)after / (float)before;
    for (int64_t i = 0; i < after; i++) {
        float place = ((float)i + 0.5F) / scale;
        if (place != ceilf(place) && ceilf(place) - place < 2e-6F)
            return false;
    }
    return true;
}

/* Rounding TensorFlow's coordinate down is rounding the one half a pixel before it. */
static bool respell_tensorflow_nearest(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_resize r;
    bool serves = oo_attr_is(node, coordinates, "tf_half_pixel_for_nn") &&
                  oo_attr_is(node, "mode", "nearest") &&
                  oo_attr_is(node, "nearest_mode", "floor") && !oo_find_attr(node, "axes") &&
                  oo_read_resize(b, node, &r);
    for (int i = 0; serves && i < r.axes.count; i++)
        serves = is_clear_of_ties(b, &r, i);
    if (serves)
        rewrite->results[0] =
            OO_EMIT_WITH(b, Resize, OO_ATTRS(oo_attr_string("nearest_mode", "round_prefer_ceil")),
                         r.x, NULL, r.scales, r.sizes);
    return serves;
}

const oo_rule oo_rules_resize_conversions[] = {
    {"tensorflow_nearest", "convert-opset", OO_OP_Resize, .rewrite = respell_tensorflow_nearest},
    {"resize_by_gathers", "convert-opset", OO_OP_Resize, .rewrite = oo_resize_changed_axes},
    {"upsample_by_gathers", "convert-opset", OO_OP_Upsample, .rewrite = oo_resize_changed_axes},
    {0},
};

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
