/* Operators that pick, drop or add elements by position. */
#include "ir/eval/kernels.h"
#include "ir/infer/shape_rule.h"

/* No axis is this long, so such a bound means "to the end". */
static const int64_t beyond_any_size = (int64_t)1 << 50;

typedef struct {
    const oo_dim *index;
    bool is_size;
} slice_bound;

/* Counts a negative index from the end, and clamps the result to [low, size + high]. */
static const oo_dim *slice_position(oo_ctx *ctx, slice_bound bound, const oo_dim *size, int low,
                                    int high)
{
    const oo_dim *first = oo_dim_constant(ctx, low), *last = oo_dim_affine(ctx, size, 1, high);
    int64_t value;
    if (oo_dim_is_constant(bound.index, &value)) {
        if (value >= beyond_any_size)
            return last;
        if (value <= -beyond_any_size || (value == 0 && low == 0 && high == 0))
            return first;
        bound.is_size = false;
    }
    if (bound.is_size || bound.index == size || oo_dim_at_least(ctx, bound.index, 0))
        return oo_dim_min(ctx, bound.index, last);
    if (oo_dim_at_most(ctx, bound.index, oo_dim_constant(ctx, -1)))
        return oo_dim_max(ctx, oo_dim_add(ctx, bound.index, size), first);
    return NULL;
}

static const oo_dim *slice_length(oo_ctx *ctx, const oo_dim *size, slice_bound start,
                                  slice_bound end, const oo_dim *stride)
{
    const oo_dim *zero = oo_dim_constant(ctx, 0), *span;
    int64_t step;
    if (!oo_dim_is_constant(stride, &step) || step == 0 || step == INT64_MIN)
        return NULL;
    if (step > 0) {
        const oo_dim *from = slice_position(ctx, start, size, 0, 0);
        span = oo_dim_sub(ctx, slice_position(ctx, end, size, 0, 0), from);
        span = from == zero ? span : oo_dim_max(ctx, span, zero);
    } else {
        /* Going backwards, some runtimes take these two ends to mean "to the beginning". */
        if (oo_dim_is(end.index, INT64_MAX) || oo_dim_is(end.index, INT32_MAX))
            return NULL;
        const oo_dim *from = slice_position(ctx, start, size, 0, -1);
        from = oo_dim_min(ctx, from, oo_dim_affine(ctx, size, 1, -1));
        span = oo_dim_sub(ctx, from, slice_position(ctx, end, size, -1, -1));
        span = span == size ? span : oo_dim_max(ctx, span, zero);
    }
    return oo_dim_ceil_div(ctx, span, oo_dim_constant(ctx, step < 0 ? -step : step));
}

/* The operand that lists the axes that an operator works on; by default the first `count`. */
static oo_dims listed_axes(const oo_site *site, int index, int count)
{
    if (oo_has_operand(site->node, index))
        return oo_operand_dims(site, index);
    oo_dims axes = oo_dims_unknown(count);
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = oo_dim_constant(site->ctx, i);
    return axes;
}

/* The listed axes. If they are not known, any may change: none is returned and `shape` is lost. */
static oo_dims changed_axes(const oo_site *site, int index, int count, oo_dims *shape)
{
    oo_dims axes = listed_axes(site, index, count);
    uint64_t mask;
    if (!oo_axes_mask(&axes, shape->count, &mask)) {
        *shape = oo_dims_unknown(shape->count);
        axes.count = 0;
    }
    return axes;
}

/* Of a list that oo_axes_mask accepts. */
static int axis_at(const oo_dims *axes, int index, int rank)
{
    int axis = (int)oo_dim_view(axes->at[index])->value;
    return axis < 0 ? axis + rank : axis;
}

static const oo_dim *entry(const oo_dims *list, int index)
{
    return index < list->count ? list->at[index] : NULL;
}

/* Exporters write "to the end" as Size(x), which falls short of an axis only if x is empty. */
static bool ends_at_element_count(const oo_site *site, const oo_dim *end, const oo_dim *size)
{
    if (!oo_nothing_is_empty(site) || oo_dim_is_constant(end, NULL))
        return false;
    oo_dims input = oo_input_shape(site, 0);
    const oo_dim *count = oo_dims_product(site->ctx, &input, 0, input.count);
    return oo_dim_equal(end, count) && oo_dim_at_most_unless_empty(site->ctx, size, count);
}

static void slice(oo_site *site)
{
    const oo_node *node = site->node;
    oo_dims shape = oo_input_shape(site, 0), steps = oo_operand_dims(site, 4);
    oo_dims starts = oo_operand_dims(site, 1), ends = oo_operand_dims(site, 2);
    oo_dims axes = changed_axes(site, 3, starts.count, &shape);
    for (int i = 0; i < axes.count; i++) {
        int axis = axis_at(&axes, i, shape.count);
        slice_bound start = {entry(&starts, i), oo_holds_sizes(oo_input(node, 1))};
        slice_bound end = {entry(&ends, i), oo_holds_sizes(oo_input(node, 2))};
        if (ends_at_element_count(site, end.index, shape.at[axis]))
            end.index = shape.at[axis];
        const oo_dim *step = oo_input(node, 4) ? entry(&steps, i) : oo_dim_constant(site->ctx, 1);
        shape.at[axis] = slice_length(site->ctx, shape.at[axis], start, end, step);
    }
    oo_yield(site, 0, &shape);
}

static void pad(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0), pads = oo_operand_dims(site, 1);
    oo_dims axes = changed_axes(site, 3, shape.count, &shape);
    for (int i = 0; i < axes.count; i++) {
        int axis = axis_at(&axes, i, shape.count);
        const oo_dim *added = pads.count == 2 * axes.count
                                  ? oo_dim_add(site->ctx, pads.at[i], pads.at[i + axes.count])
                                  : NULL;
        shape.at[axis] = oo_dim_add(site->ctx, shape.at[axis], added);
    }
    oo_yield(site, 0, &shape);
}

static void center_crop_pad(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0), sizes = oo_operand_dims(site, 1);
    oo_ints listed = oo_get_ints(site->node, "axes");
    oo_dims axes = oo_dims_of_ints(site->ctx, listed.count || shape.count < 0
                                                  ? listed
                                                  : oo_ints_range(site->scratch, 0, shape.count));
    uint64_t mask;
    if (!oo_axes_mask(&axes, shape.count, &mask))
        return;
    for (int i = 0; i < axes.count; i++)
        shape.at[axis_at(&axes, i, shape.count)] = entry(&sizes, i);
    oo_yield(site, 0, &shape);
}

static void gather(oo_site *site)
{
    oo_dims data = oo_input_shape(site, 0), indices = oo_input_shape(site, 1), shape = {0};
    int64_t axis;
    if (!oo_axis_attr(site, 0, data.count, &axis))
        return;
    oo_dims_append(&shape, &data, 0, (int)axis);
    oo_dims_append(&shape, &indices, 0, indices.count);
    oo_dims_append(&shape, &data, (int)axis + 1, data.count);
    oo_yield(site, 0, &shape);
}

static void gather_elements(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 1);
    if (shape.count < 0)
        shape = oo_dims_unknown(oo_rank(oo_input(site->node, 0)));
    oo_yield(site, 0, &shape);
}

static void gather_nd(oo_site *site)
{
    oo_dims data = oo_input_shape(site, 0), indices = oo_input_shape(site, 1), shape = {0};
    int64_t batch = oo_get_int(site->node, "batch_dims", 0), depth;
    if (!oo_dim_is_constant(oo_input_dim(site, 1, -1), &depth) || batch < 0 || batch > data.count ||
        depth > data.count - batch)
        return;
    oo_dims_append(&shape, &indices, 0, indices.count - 1);
    oo_dims_append(&shape, &data, (int)(batch + depth), data.count);
    oo_yield(site, 0, &shape);
}

/* How many of a constant's elements are nonzero. */
static const oo_dim *nonzero_count(oo_ctx *ctx, const oo_value *value)
{
    const oo_tensor *known = value->known;
    if (!known || (known->dtype != OO_BOOL && !oo_dtype_is_integer(known->dtype) &&
                   !oo_dtype_is_float(known->dtype)))
        return NULL;
    int64_t count = 0;
    for (int64_t i = 0; i < known->count; i++)
        count += oo_tensor_double(known, i) != 0;
    return oo_dim_constant(ctx, count);
}

static void non_zero(oo_site *site)
{
    /* Runtimes give a scalar's result zero rows or one. */
    const oo_value *input = oo_input(site->node, 0);
    const oo_dim *rows = oo_rank(input) > 0 ? oo_dim_constant(site->ctx, oo_rank(input)) : NULL;
    oo_yield(site, 0, OO_DIMS(rows, nonzero_count(site->ctx, input)));
}

/* The input's shape with `size` along the attribute `axis`, or without one flattened to `size`. */
static oo_dims resized_or_flat(const oo_site *site, const oo_dim *size)
{
    oo_dims shape = oo_input_shape(site, 0);
    int64_t axis;
    if (!oo_find_attr(site->node, "axis"))
        return *OO_DIMS(size);
    if (!oo_axis_attr(site, 0, shape.count, &axis))
        return oo_dims_unknown(OO_UNRANKED);
    shape.at[axis] = size;
    return shape;
}

/* What the attribute `axis`, or without one the whole input, counts. */
static const oo_dim *candidates(const oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0);
    if (oo_find_attr(site->node, "axis"))
        return oo_dim_of(oo_input(site->node, 0), oo_get_int(site->node, "axis", 0));
    return oo_dims_product(site->ctx, &input, 0, input.count);
}

static void compress(oo_site *site)
{
    /* A condition that is too long is cut. */
    bool whole = oo_dim_at_most(site->ctx, oo_input_dim(site, 1, 0), candidates(site));
    oo_dims shape =
        resized_or_flat(site, whole ? nonzero_count(site->ctx, oo_input(site->node, 1)) : NULL);
    oo_yield(site, 0, &shape);
}

static void unique(oo_site *site)
{
    const oo_value *values = oo_result(site->node, 0);
    int64_t axis = oo_get_int(site->node, "axis", 0);
    if (!values || (axis < 0 && !oo_normalize_axis(&axis, oo_rank(oo_input(site->node, 0)))))
        return;
    const oo_dim *distinct = oo_dim_nameless(site->ctx, values, values->id, (int)axis);
    oo_dims shape = resized_or_flat(site, distinct);
    oo_yield(site, 0, &shape);
    oo_yield(site, 1, OO_DIMS(distinct));
    oo_yield(site, 2, OO_DIMS(candidates(site)));
    oo_yield(site, 3, OO_DIMS(distinct));
}

const oo_operator oo_operator_CenterCropPad = {
    OO_STANDARD(CenterCropPad),
    .cost = OO_COST_CHEAP,
    .infer = center_crop_pad,
};

const oo_operator oo_operator_Compress = {
    OO_STANDARD(Compress),
    .traits = OO_FILTERS | OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES,
    .infer = compress,
};

const oo_operator oo_operator_Gather = {
    OO_STANDARD(Gather),
    .traits = OO_COPIES | OO_GATHERS | OO_GRADIENT_SELECTS,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = gather,
    .kernel = oo_kernel_gather,
};

const oo_operator oo_operator_GatherElements = {
    OO_STANDARD(GatherElements),       .traits = OO_COPIES | OO_GATHERS | OO_GRADIENT_SELECTS,
    .roles = {[0] = OO_OPERAND_MOVED}, .infer = gather_elements,
    .kernel = oo_kernel_gather_blocks,
};

const oo_operator oo_operator_GatherND = {
    OO_STANDARD(GatherND),
    .traits = OO_COPIES | OO_GATHERS | OO_GRADIENT_SELECTS,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = gather_nd,
    .kernel = oo_kernel_gather_blocks,
};

const oo_operator oo_operator_NonZero = {
    OO_STANDARD(NonZero),
    .traits = OO_FILTERS,
    .infer = non_zero,
};

const oo_operator oo_operator_Pad = {
    OO_STANDARD(Pad),
    .traits = OO_PASSES_PROBABILITIES,
    .cost = OO_COST_CHEAP,
    .roles = {[0] = OO_OPERAND_MOVED, [2] = OO_OPERAND_SETTING},
    .infer = pad,
    .kernel = oo_kernel_pad,
    OO_MOVED_OPERANDS({1, "pads", .since = 11}, {2, "value", .since = 11}),
    OO_LATE_VALUES({"mode", "wrap", .since = 19}),
};

const oo_operator oo_operator_Scatter = {
    OO_STANDARD(Scatter),
    .traits = OO_SCATTERS | OO_GRADIENT_SELECTS,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_scatter,
};

const oo_operator oo_operator_ScatterElements = {
    OO_STANDARD(ScatterElements),
    .traits = OO_SCATTERS | OO_GRADIENT_SELECTS,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_scatter,
    OO_LATE_VALUES({"reduction", "max", .since = 18}, {"reduction", "min", .since = 18},
                   {"reduction", "mean", .since = 29}),
};

const oo_operator oo_operator_ScatterND = {
    OO_STANDARD(ScatterND),
    .traits = OO_SCATTERS | OO_GRADIENT_SELECTS,
    .infer = oo_infer_same_shape,
    .kernel = oo_kernel_scatter,
    OO_LATE_VALUES({"reduction", "max", .since = 18}, {"reduction", "min", .since = 18},
                   {"reduction", "mean", .since = 29}),
};

const oo_operator oo_operator_Slice = {
    OO_STANDARD(Slice),
    .traits = OO_COPIES | OO_GRADIENT_SELECTS,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = slice,
    .kernel = oo_kernel_slice,
    OO_MOVED_OPERANDS({1, "starts", .since = 10}, {2, "ends", .since = 10},
                      {3, "axes", .since = 10}),
};

const oo_operator oo_operator_TensorScatter = {
    OO_STANDARD(TensorScatter),
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_Trilu = {
    OO_STANDARD(Trilu),           .traits = OO_GRADIENT_SELECTS | OO_PASSES_PROBABILITIES,
    .cost = OO_COST_CHEAP,        .along = OO_ALONG_LAST_TWO,
    .infer = oo_infer_same_shape, .kernel = oo_kernel_trilu,
};

const oo_operator oo_operator_Unique = {
    OO_STANDARD(Unique),
    .traits = OO_INDEPENDENT_OUTPUTS,
    .infer = unique,
};
