/* Operators that slide a window: convolutions, pools and their inverses. */
#include "ir/operators/records/windows.h"

/* One spatial axis of a window. */
typedef struct {
    const oo_dim *extent; /* the kernel, dilated */
    const oo_dim *stride, *before, *after;
    bool dilated, is_pool;
    bool same; /* auto_pad decides the padding */
} window_axis;

static const oo_dim *list_entry(const oo_site *site, const char *name, int index, int64_t otherwise)
{
    oo_ints list = oo_get_ints(site->node, name);
    if (list.count == 0)
        return oo_dim_constant(site->ctx, otherwise);
    return index < list.count ? oo_dim_constant(site->ctx, list.items[index]) : NULL;
}

/* `weights` gives the kernel's shape where no attribute does. Pools have none. */
static window_axis window_along(const oo_site *site, int axis, int axis_count,
                                const oo_dims *weights)
{
    oo_ctx *ctx = site->ctx;
    const oo_dim *kernel = list_entry(site, "kernel_shape", axis, 1);
    if (weights && !oo_attr_count(site, "kernel_shape"))
        kernel = axis + 2 < weights->count ? weights->at[axis + 2] : NULL;
    const oo_dim *gaps = oo_dim_affine(ctx, kernel, 1, -1);
    window_axis window = {
        .extent =
            oo_dim_affine(ctx, oo_dim_mul(ctx, gaps, list_entry(site, "dilations", axis, 1)), 1, 1),
        .dilated = !oo_dim_is(list_entry(site, "dilations", axis, 1), 1),
        .is_pool = !weights,
        .stride = list_entry(site, "strides", axis, 1),
        .before = list_entry(site, "pads", axis, 0),
        .after = list_entry(site, "pads", axis + axis_count, 0),
        .same = oo_attr_is(site->node, "auto_pad", "SAME_UPPER") ||
                oo_attr_is(site->node, "auto_pad", "SAME_LOWER"),
    };
    if (window.same || oo_attr_is(site->node, "auto_pad", "VALID"))
        window.before = window.after = oo_dim_constant(ctx, 0);
    return window;
}

/* With ceil_mode, a last window that would start in the padding is dropped. Before opset 22 the
 * checker counts it, and would refuse a model that declares the true number. */
static const oo_dim *undisputed(const oo_site *site, const oo_dim *kept, const oo_dim *rounded_up)
{
    const oo_schema *schema = site->node->schema;
    bool checked = (!schema || schema->since < 22) && oo_dim_is_constant(rounded_up, NULL);
    return checked && !oo_dim_at_most(site->ctx, rounded_up, kept) ? NULL : kept;
}

static const oo_dim *window_count(const oo_site *site, const oo_dim *size, window_axis window)
{
    oo_ctx *ctx = site->ctx;
    bool rounds_up = oo_get_int(site->node, "ceil_mode", 0);
    const oo_dim *reach = oo_dim_add(ctx, size, window.before);
    const oo_dim *travel = oo_dim_sub(ctx, oo_dim_add(ctx, reach, window.after), window.extent);
    const oo_dim *most = oo_dim_affine(ctx, oo_dim_ceil_div(ctx, travel, window.stride), 1, 1);
    const oo_dim *inside = oo_dim_ceil_div(ctx, reach, window.stride);
    if (window.same && window.dilated && window.is_pool)
        return NULL; /* runtimes disagree on its padding */
    if (window.same)
        return rounds_up ? undisputed(site, inside, most) : inside;
    /* Where no window fits, the standard gives nothing, and some runtimes' pools give one. */
    bool doubtful = oo_dim_is_constant(travel, NULL) ||
                    (window.is_pool && !oo_dim_is(window.stride, 1) && !oo_nothing_is_empty(site));
    if (doubtful && !oo_dim_at_least(ctx, travel, 0))
        return NULL;
    if (!rounds_up)
        return oo_dim_affine(ctx, oo_dim_floor_div(ctx, travel, window.stride), 1, 1);
    inside = oo_dim_max(ctx, inside, oo_dim_affine(ctx, most, 1, -1));
    return undisputed(site, oo_dim_min(ctx, most, inside), most);
}

/* The input's shape, or that many unknowns as the weights or the kernel suggest. */
static oo_dims image_shape(const oo_site *site, const oo_dims *input, const oo_dims *weights)
{
    oo_dims shape = *input;
    if (shape.count < 0)
        shape = oo_dims_unknown(weights ? weights->count
                                        : (int64_t)oo_attr_count(site, "kernel_shape") + 2);
    if (shape.count < 2)
        shape.count = OO_UNRANKED;
    return shape;
}

static oo_dims slid_shape(const oo_site *site, const oo_dims *image, const oo_dims *weights)
{
    oo_dims shape = image_shape(site, image, weights);
    for (int i = 2; i < shape.count; i++)
        shape.at[i] =
            window_count(site, shape.at[i], window_along(site, i - 2, shape.count - 2, weights));
    return shape;
}

oo_dims oo_convolved_shape(const oo_site *site, const oo_dims *image, const oo_dims *weights)
{
    oo_dims shape = slid_shape(site, image, weights);
    shape.at[1] = weights->count > 0 ? weights->at[0] : NULL;
    return shape;
}

oo_dims oo_pooled_shape(const oo_site *site, const oo_dims *image)
{
    return slid_shape(site, image, NULL);
}

oo_dims oo_channels_second(const oo_dims *shape)
{
    oo_dims moved = *shape;
    for (int i = 1; i < shape->count; i++)
        moved.at[i] = shape->at[i == 1 ? shape->count - 1 : i - 1];
    return moved;
}

oo_dims oo_channels_last(const oo_dims *shape)
{
    oo_dims moved = *shape;
    for (int i = 1; i < shape->count; i++)
        moved.at[i] = shape->at[i == shape->count - 1 ? 1 : i + 1];
    return moved;
}

static void convolution(oo_site *site)
{
    oo_dims image = oo_input_shape(site, 0);
    oo_dims weights = oo_input_shape(site, site->node->op == OO_OP_QLinearConv ? 3 : 1);
    oo_dims shape = oo_convolved_shape(site, &image, &weights);
    oo_yield(site, 0, &shape);
}

static void pool(oo_site *site)
{
    oo_dims image = oo_input_shape(site, 0), shape = oo_pooled_shape(site, &image);
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, &shape);
}

static void global_pool(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    for (int i = 2; i < shape.count; i++)
        shape.at[i] = oo_dim_constant(site->ctx, 1);
    oo_yield(site, 0, &shape);
}

/* The size that `count` windows cover. */
static const oo_dim *covered_size(oo_ctx *ctx, const oo_dim *count, window_axis window,
                                  const oo_dim *extra)
{
    const oo_dim *travel = oo_dim_mul(ctx, oo_dim_affine(ctx, count, 1, -1), window.stride);
    const oo_dim *whole = oo_dim_add(ctx, oo_dim_add(ctx, travel, window.extent), extra);
    if (!window.same)
        return oo_dim_sub(ctx, whole, oo_dim_add(ctx, window.before, window.after));
    /* Runtimes differ where the padding would have to be negative. */
    const oo_dim *wanted = oo_dim_mul(ctx, count, window.stride);
    return oo_dim_at_most(ctx, wanted, whole) && oo_dim_is(extra, 0) ? wanted : NULL;
}

static void transposed_convolution(oo_site *site)
{
    oo_dims image = oo_input_shape(site, 0), weights = oo_input_shape(site, 1);
    oo_dims shape = image_shape(site, &image, &weights);
    oo_ints given = oo_get_ints(site->node, "output_shape");
    shape.at[1] = oo_dim_mul(site->ctx, oo_input_dim(site, 1, 1), oo_attr_dim(site, "group"));
    for (int i = 2; i < shape.count; i++) {
        int from_end = shape.count - i;
        if (given.count == 0)
            shape.at[i] = covered_size(site->ctx, shape.at[i],
                                       window_along(site, i - 2, shape.count - 2, &weights),
                                       list_entry(site, "output_padding", i - 2, 0));
        else if (from_end <= given.count)
            shape.at[i] = oo_dim_constant(site->ctx, given.items[given.count - from_end]);
        else
            shape.at[i] = NULL;
    }
    oo_yield(site, 0, &shape);
}

static void max_unpool(oo_site *site)
{
    oo_dims image = oo_input_shape(site, 0), shape = image_shape(site, &image, NULL);
    if (oo_input(site->node, 2)) {
        oo_dims given = oo_operand_dims(site, 2);
        shape = given.count < 0 ? oo_dims_unknown(shape.count) : given;
    } else {
        for (int i = 2; i < shape.count; i++)
            shape.at[i] = covered_size(site->ctx, shape.at[i],
                                       window_along(site, i - 2, shape.count - 2, NULL),
                                       oo_dim_constant(site->ctx, 0));
    }
    oo_yield(site, 0, &shape);
}

static void columns_to_image(oo_site *site)
{
    oo_dims image = oo_operand_dims(site, 1), block = oo_operand_dims(site, 2);
    int hints[] = {block.count, oo_attr_count(site, "strides"), oo_attr_count(site, "dilations"),
                   oo_attr_count(site, "pads") / 2};
    for (int i = 0; image.count < 0 && i < OO_COUNT(hints); i++)
        if (hints[i] > 0)
            image = oo_dims_unknown(hints[i]);
    const oo_dim *block_size = oo_dims_product(site->ctx, &block, 0, block.count);
    oo_dims shape = *OO_DIMS(oo_input_dim(site, 0, 0),
                             oo_dim_floor_div(site->ctx, oo_input_dim(site, 0, 1), block_size));
    oo_dims_append(&shape, &image, 0, image.count);
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operator_AveragePool = {
    OO_STANDARD(AveragePool),
    .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_MODERATE,
    .along = OO_ALONG_ALL_BUT_BATCH,
    .infer = pool,
};

const oo_operator oo_operator_Col2Im = {OO_STANDARD(Col2Im), .infer = columns_to_image};

const oo_operator oo_operator_Conv = {
    OO_STANDARD(Conv),
    .traits = OO_CONVOLVES,
    .along = OO_ALONG_ALL_BUT_BATCH,
    .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS},
    .infer = convolution,
};

const oo_operator oo_operator_ConvInteger = {
    OO_STANDARD(ConvInteger),
    .zero_points = 1U << 2 | 1U << 3,
    .infer = convolution,
};

const oo_operator oo_operator_ConvTranspose = {
    OO_STANDARD(ConvTranspose),      .traits = OO_CONVOLVES,
    .along = OO_ALONG_ALL_BUT_BATCH, .roles = {[1] = OO_OPERAND_WEIGHT, [2] = OO_OPERAND_BIAS},
    .infer = transposed_convolution,
};

const oo_operator oo_operator_DeformConv = {
    OO_STANDARD(DeformConv),
    .roles = {[1] = OO_OPERAND_WEIGHT, [3] = OO_OPERAND_BIAS},
    .infer = convolution,
};

const oo_operator oo_operator_GlobalAveragePool = {
    OO_STANDARD(GlobalAveragePool),
    .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_MODERATE,
    .infer = global_pool,
};

const oo_operator oo_operator_GlobalLpPool = {
    OO_STANDARD(GlobalLpPool),
    .cost = OO_COST_MODERATE,
    .infer = global_pool,
};

const oo_operator oo_operator_GlobalMaxPool = {
    OO_STANDARD(GlobalMaxPool),
    .traits = OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES,
    .cost = OO_COST_MODERATE,
    .infer = global_pool,
};

const oo_operator oo_operator_LpPool = {
    OO_STANDARD(LpPool),
    .cost = OO_COST_MODERATE,
    .along = OO_ALONG_ALL_BUT_BATCH,
    .infer = pool,
};

const oo_operator oo_operator_MaxPool = {
    OO_STANDARD(MaxPool),
    .traits = OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES | OO_INDEPENDENT_OUTPUTS,
    .cost = OO_COST_MODERATE,
    .along = OO_ALONG_ALL_BUT_BATCH,
    .infer = pool,
};

const oo_operator oo_operator_MaxUnpool = {OO_STANDARD(MaxUnpool), .infer = max_unpool};

const oo_operator oo_operator_QLinearConv = {
    OO_STANDARD(QLinearConv),
    .every_role = OO_OPERAND_SETTING,
    .zero_points = 1U << 2 | 1U << 5 | 1U << 7,
    .infer = convolution,
};
