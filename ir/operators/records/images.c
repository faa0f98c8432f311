/* Resampling, regions of interest and decoding. */
#include "ir/infer/shape_rule.h"

#include <math.h>

enum {
    /* A scale of so many 64ths multiplies any real image's size without rounding. */
    SCALE_DENOMINATOR = 64
};

static const oo_dim *scaled_size(oo_ctx *ctx, const oo_dim *size, double scale)
{
    int64_t value;
    if (!(scale > 0 && scale < 0x1p20))
        return NULL;
    if (scale == 1)
        return size;
    if (oo_dim_is_constant(size, &value)) {
        /* The standard names no precision: runtimes may use float, and the checker uses double. */
        double exact = floor((double)value * scale);
        bool agreed = exact == floorf((float)value * (float)scale) && exact < 0x1p52;
        return agreed ? oo_dim_constant(ctx, (int64_t)exact) : NULL;
    }
    double parts = scale * SCALE_DENOMINATOR;
    if (parts != floor(parts))
        return NULL;
    return oo_dim_floor_div(ctx, oo_dim_affine(ctx, size, (int64_t)parts, 0),
                            oo_dim_constant(ctx, SCALE_DENOMINATOR));
}

/* NAN if it is not known. */
static double scale_at(const oo_site *site, int input, int index)
{
    const oo_attr *listed = oo_find_attr(site->node, "scales");
    const oo_value *scales = oo_input(site->node, input);
    if (listed)
        return index < listed->count ? listed->floats[index] : NAN;
    if (oo_dtype_of(scales) != OO_FLOAT || !scales->known || index >= scales->known->count)
        return NAN;
    return oo_tensor_double(scales->known, index);
}

/* Scales all listed axes alike, so that they just fit in `sizes` or just cover them. */
static void keep_aspect_ratio(const oo_site *site, const oo_dims *input, oo_dims *sizes)
{
    bool fit = oo_attr_is(site->node, "keep_aspect_ratio_policy", "not_larger");
    float scale = fit ? INFINITY : 0;
    int64_t from[OO_SMALL_TENSOR], to;
    for (int i = 0; i < sizes->count; i++) {
        if (!oo_dim_is_constant(input->at[i], &from[i]) || !oo_dim_is_constant(sizes->at[i], &to) ||
            from[i] == 0) {
            *sizes = oo_dims_unknown(sizes->count);
            return;
        }
        float ratio = (float)to / (float)from[i];
        scale = fit ? fminf(scale, ratio) : fmaxf(scale, ratio);
    }
    for (int i = 0; i < sizes->count; i++) {
        float size = roundf(scale * (float)from[i]);
        sizes->at[i] = fabsf(size) < 0x1p24F ? oo_dim_constant(site->ctx, (int64_t)size) : NULL;
    }
}

/* The new sizes of the axes whose old ones are `input`. */
static oo_dims resized_axes(const oo_site *site, const oo_dims *input)
{
    const oo_node *node = site->node;
    oo_dims sizes = oo_operand_dims(site, 3);
    if (sizes.count == input->count) {
        if (oo_find_attr(node, "keep_aspect_ratio_policy") &&
            !oo_attr_is(site->node, "keep_aspect_ratio_policy", "stretch"))
            keep_aspect_ratio(site, input, &sizes);
        return sizes;
    }
    sizes = oo_dims_unknown(input->count);
    /* Implementations disagree on whether a crop shrinks the result. */
    bool crops = oo_attr_is(site->node, "coordinate_transformation_mode", "tf_crop_and_resize");
    int scales = node->op == OO_OP_Resize && node->schema->since >= 11 ? 2 : 1;
    for (int i = 0; !crops && i < sizes.count; i++)
        sizes.at[i] = scaled_size(site->ctx, input->at[i], scale_at(site, scales, i));
    return sizes;
}

static void resize(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0), old = {0};
    oo_ints listed = oo_get_ints(site->node, "axes");
    oo_dims axes = oo_dims_of_ints(site->ctx, listed);
    uint64_t mask;
    if (shape.count < 0 && listed.count == 0 && oo_static_count(oo_input(site->node, 3)) > 0)
        shape = oo_dims_unknown(oo_static_count(oo_input(site->node, 3)));
    if (shape.count < 0 || !oo_axes_mask(&axes, shape.count, &mask))
        return;
    if (listed.count == 0)
        listed = oo_ints_range(site->scratch, 0, shape.count);
    for (int i = 0; i < listed.count; i++)
        oo_dims_push(&old, shape.at[(listed.items[i] + shape.count) % shape.count]);
    oo_dims sizes = resized_axes(site, &old);
    for (int i = 0; i < listed.count; i++)
        shape.at[(listed.items[i] + shape.count) % shape.count] = sizes.at[i];
    oo_yield(site, 0, &shape);
}

static void grid_sample(oo_site *site)
{
    oo_dims grid = oo_input_shape(site, 1);
    if (grid.count < 0)
        grid = oo_dims_unknown(oo_rank(oo_input(site->node, 0)));
    oo_dims shape =
        *OO_DIMS(oo_dim_either(oo_input_dim(site, 0, 0), grid.at[0]), oo_input_dim(site, 0, 1));
    oo_dims_append(&shape, &grid, 1, grid.count - 1);
    oo_yield(site, 0, &shape);
}

static void affine_grid(oo_site *site)
{
    oo_dims size = oo_operand_dims(site, 1);
    oo_dims shape = *OO_DIMS(oo_dim_either(size.at[0], oo_input_dim(site, 0, 0)));
    oo_dims_append(&shape, &size, 2, size.count);
    oo_dims_push(&shape, oo_dim_constant(site->ctx, size.count - 2));
    oo_yield(site, 0, &shape);
}

static void roi_align(oo_site *site)
{
    const oo_dim *regions = oo_dim_either(oo_input_dim(site, 1, 0), oo_input_dim(site, 2, 0));
    oo_yield(site, 0,
             OO_DIMS(regions, oo_input_dim(site, 0, 1), oo_attr_dim(site, "output_height"),
                     oo_attr_dim(site, "output_width")));
}

static void max_roi_pool(oo_site *site)
{
    oo_dims pooled = oo_dims_of_ints(site->ctx, oo_get_ints(site->node, "pooled_shape"));
    oo_dims shape = *OO_DIMS(oo_input_dim(site, 1, 0), oo_input_dim(site, 0, 1));
    oo_dims_append(&shape, &pooled, 0, pooled.count);
    oo_yield(site, 0, &shape);
}

static void non_max_suppression(oo_site *site)
{
    oo_yield(site, 0, OO_DIMS(NULL, oo_dim_constant(site->ctx, 3)));
}

static void image_decoder(oo_site *site)
{
    int channels = oo_attr_is(site->node, "pixel_format", "Grayscale") ? 1 : 3;
    oo_yield(site, 0, OO_DIMS(NULL, NULL, oo_dim_constant(site->ctx, channels)));
}

/* Before opset 20, GridSample spelled its modes bilinear and bicubic. */
static bool has_old_mode_names(const oo_node *node)
{
    return node->schema->since < 20 && !oo_attr_is(node, "mode", "nearest");
}

/* Before opset 11, Resize had other inputs, and other coordinates. */
static bool has_old_coordinates(const oo_node *node)
{
    return node->schema->since < 11;
}

/* RoiAlign gained it in opset 16. */
static bool lacks_half_pixel_shift(const oo_node *node)
{
    return node->schema->since < 16;
}

const oo_operator oo_operator_AffineGrid = {OO_STANDARD(AffineGrid), .infer = affine_grid};

const oo_operator oo_operator_GridSample = {
    OO_STANDARD(GridSample),
    .traits = OO_PASSES_PROBABILITIES,
    .infer = grid_sample,
    .history.has_old_meaning = has_old_mode_names,
};

const oo_operator oo_operator_ImageDecoder = {OO_STANDARD(ImageDecoder), .infer = image_decoder};

const oo_operator oo_operator_MaxRoiPool = {OO_STANDARD(MaxRoiPool), .infer = max_roi_pool};

const oo_operator oo_operator_NonMaxSuppression = {
    OO_STANDARD(NonMaxSuppression),
    .traits = OO_FILTERS,
    .roles = {[3] = OO_OPERAND_SETTING, [4] = OO_OPERAND_SETTING},
    .infer = non_max_suppression,
};

const oo_operator oo_operator_Resize = {
    OO_STANDARD(Resize),
    .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_MODERATE,
    .roles = {[1] = OO_OPERAND_SETTING, [2] = OO_OPERAND_SETTING},
    .infer = resize,
    OO_LATE_VALUES({"coordinate_transformation_mode", "half_pixel_symmetric", .since = 19}),
    .history.has_old_meaning = has_old_coordinates,
};

const oo_operator oo_operator_RoiAlign = {
    OO_STANDARD(RoiAlign),
    .infer = roi_align,
    .history.has_old_meaning = lacks_half_pixel_shift,
};

const oo_operator oo_operator_Upsample = {
    OO_STANDARD(Upsample),    .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_MODERATE, .roles = {[1] = OO_OPERAND_SETTING},
    .infer = resize,          OO_MOVED_OPERANDS({1, "scales", .since = 9}),
};
