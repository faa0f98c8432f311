/* Fourier transforms and their windows. */
#include "ir/infer/shape_rule.h"

/* The bins that are left of a real signal's spectrum without its mirror image. */
static const oo_dim *one_side(oo_ctx *ctx, const oo_dim *length)
{
    return oo_dim_affine(ctx, oo_dim_floor_div(ctx, length, oo_dim_constant(ctx, 2)), 1, 1);
}

static const oo_dim *transformed_length(const oo_site *site, const oo_dim *size)
{
    bool onesided = oo_get_int(site->node, "onesided", 0);
    bool inverse = oo_get_int(site->node, "inverse", 0);
    if (oo_input(site->node, 1))
        size = oo_operand_dim(site, 1);
    else if (onesided && inverse)
        size = oo_dim_affine(site->ctx, size, 2, -2);
    return onesided && !inverse ? one_side(site->ctx, size) : size;
}

static void dft(oo_site *site)
{
    const oo_node *node = site->node;
    oo_dims shape = oo_input_shape(site, 0);
    if (shape.count < 2)
        return;
    int64_t axis = node->schema->since < 20 ? oo_get_int(node, "axis", 1) : -2;
    if (!oo_input(node, 2) || oo_dim_is_constant(oo_operand_dim(site, 2), &axis)) {
        if (!oo_normalize_axis(&axis, shape.count))
            return;
        shape.at[axis] = transformed_length(site, shape.at[axis]);
    } else if (oo_input(node, 1) || oo_get_int(node, "onesided", 0)) {
        shape = oo_dims_unknown(shape.count);
    }
    bool real = oo_get_int(node, "onesided", 0) && oo_get_int(node, "inverse", 0);
    shape.at[shape.count - 1] = oo_dim_constant(site->ctx, real ? 1 : 2);
    oo_yield(site, 0, &shape);
}

static void stft(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_dim *frame = oo_dim_either(oo_operand_dim(site, 3), oo_input_dim(site, 2, 0));
    const oo_dim *travel = oo_dim_sub(ctx, oo_input_dim(site, 0, 1), frame);
    const oo_dim *frames =
        oo_dim_affine(ctx, oo_dim_floor_div(ctx, travel, oo_operand_dim(site, 1)), 1, 1);
    const oo_dim *bins = oo_get_int(site->node, "onesided", 1) ? one_side(ctx, frame) : frame;
    oo_yield(site, 0, OO_DIMS(oo_input_dim(site, 0, 0), frames, bins, oo_dim_constant(ctx, 2)));
}

static void window(oo_site *site)
{
    oo_yield_dtype(site, 0, oo_get_int(site->node, "output_datatype", OO_FLOAT));
    oo_yield(site, 0, OO_DIMS(oo_operand_dim(site, 0)));
}

static void mel_weights(oo_site *site)
{
    oo_yield_dtype(site, 0, oo_get_int(site->node, "output_datatype", OO_FLOAT));
    oo_yield(site, 0,
             OO_DIMS(one_side(site->ctx, oo_operand_dim(site, 1)), oo_operand_dim(site, 0)));
}

const oo_operator oo_operator_BlackmanWindow = {OO_STANDARD(BlackmanWindow), .infer = window};

const oo_operator oo_operator_DFT = {
    OO_STANDARD(DFT),
    .along = OO_ALONG_ALL_BUT_BATCH,
    .infer = dft,
    OO_MOVED_OPERANDS({2, "axis", .since = 20}),
};

const oo_operator oo_operator_HammingWindow = {
    OO_STANDARD(HammingWindow),
    .infer = window,
    .history.former_values =
        (const oo_attr[]){{.name = "alpha", .kind = OO_ATTR_FLOAT, .f = 25.0F / 46},
                          {.name = "beta", .kind = OO_ATTR_FLOAT, .f = 21.0F / 46},
                          {0}},
};

const oo_operator oo_operator_HannWindow = {OO_STANDARD(HannWindow), .infer = window};

const oo_operator oo_operator_MelWeightMatrix = {
    OO_STANDARD(MelWeightMatrix),
    .infer = mel_weights,
};

const oo_operator oo_operator_STFT = {OO_STANDARD(STFT), .infer = stft};
