/* Operators that keep every element and arrange them anew. */
#include "ir/eval/kernels.h"
#include "ir/infer/shape_rule.h"

/* What a formula in Reshape's target stands for: itself, unless it turns out to be 0 or -1. */
typedef struct {
    bool zero_copies, assume_nonzero;
    bool never_inferred; /* no formula in the target is -1 */
} reshape_reading;

static const oo_dim *target_size(oo_ctx *ctx, const oo_dim *entry, const oo_dims *input, int axis,
                                 reshape_reading reading)
{
    const oo_dim *copied = axis < input->count ? input->at[axis] : NULL;
    if (oo_dim_is_constant(entry, NULL))
        return oo_dim_is(entry, 0) && reading.zero_copies ? copied : entry;
    if (entry == copied || oo_dim_at_least(ctx, entry, 1))
        return entry;
    if (!reading.never_inferred && !oo_dim_at_least(ctx, entry, 0))
        return NULL;
    bool nothing_to_copy = input->count >= 0 && axis >= input->count;
    if (!reading.zero_copies || reading.assume_nonzero || nothing_to_copy)
        return entry;
    /* Where the entry is 0, a multiple of it is too. */
    return oo_dim_divides(ctx, entry, copied) ? entry : NULL;
}

/* Cancels equal factors first, since a product of many formulas may be too large to form. */
static const oo_dim *remaining_size(oo_ctx *ctx, oo_dims input, oo_dims shape, int open)
{
    const oo_dim *one = oo_dim_constant(ctx, 1);
    shape.at[open] = one;
    for (int i = 0; i < shape.count; i++) {
        if (!oo_dim_is_constant(shape.at[i], NULL))
            for (int j = 0; j < input.count && shape.at[i] != one; j++)
                if (oo_dim_equal(shape.at[i], input.at[j]))
                    shape.at[i] = input.at[j] = one;
    }
    return oo_dim_floor_div(ctx, oo_dims_product(ctx, &input, 0, input.count),
                            oo_dims_product(ctx, &shape, 0, shape.count));
}

static void reshape(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    oo_dims input = oo_input_shape(site, 0), shape = oo_operand_dims(site, 1);
    int open = -1;
    for (int i = 0; i < shape.count; i++)
        if (oo_dim_is(shape.at[i], -1))
            open = i;
    reshape_reading reading = {
        .zero_copies = !oo_get_int(site->node, "allowzero", 0),
        .assume_nonzero = oo_nothing_is_empty(site),
        .never_inferred = open >= 0 || oo_holds_sizes(oo_input(site->node, 1)) ||
                          oo_dim_equal(oo_dims_product(ctx, &input, 0, input.count),
                                       oo_dims_product(ctx, &shape, 0, shape.count)),
    };
    int unknown = -1, unknown_count = 0;
    for (int i = 0; i < shape.count; i++) {
        shape.at[i] = i == open ? NULL : target_size(ctx, shape.at[i], &input, i, reading);
        unknown = shape.at[i] ? unknown : i;
        unknown_count += !shape.at[i];
    }
    /* A -1 beside an empty axis is an error, but an entry that is merely unknown is not. */
    bool determined = unknown_count == 1;
    for (int i = 0; determined && open < 0 && !reading.assume_nonzero && i < shape.count; i++)
        determined = i == unknown || oo_dim_at_least(ctx, shape.at[i], 1);
    if (determined)
        shape.at[unknown] = remaining_size(ctx, input, shape, unknown);
    oo_yield(site, 0, &shape);
}

static void flatten(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0);
    int64_t axis = oo_get_int(site->node, "axis", 1);
    if (input.count < 0 || (axis != input.count && !oo_normalize_axis(&axis, input.count))) {
        oo_yield(site, 0, OO_DIMS(NULL, NULL));
        return;
    }
    const oo_dim *rows = oo_dims_product(site->ctx, &input, 0, (int)axis);
    oo_yield(site, 0, OO_DIMS(rows, oo_dims_product(site->ctx, &input, (int)axis, input.count)));
}

/* The axes of size 1. False if a size may or may not be 1. */
static bool unit_axes(oo_ctx *ctx, const oo_dims *shape, uint64_t *mask)
{
    *mask = 0;
    for (int i = 0; i < shape->count; i++) {
        if (oo_dim_is(shape->at[i], 1))
            *mask |= (uint64_t)1 << i;
        else if (!oo_dim_differs(ctx, shape->at[i], oo_dim_constant(ctx, 1)))
            return false;
    }
    return true;
}

static void squeeze(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0), axes = oo_operand_dims(site, 1), shape = {0};
    uint64_t mask;
    if (input.count < 0)
        return;
    if (!oo_has_operand(site->node, 1) || axes.count == 0) {
        /* Given an empty list, some runtimes drop every unit axis and others none. */
        if (!unit_axes(site->ctx, &input, &mask) || (axes.count == 0 && mask))
            return;
    } else if (!oo_axes_mask(&axes, input.count, &mask)) {
        shape = oo_dims_unknown(axes.count < 0 ? OO_UNRANKED : input.count - axes.count);
        oo_yield(site, 0, &shape);
        return;
    }
    for (int i = 0; i < input.count; i++)
        if (!(mask >> i & 1))
            oo_dims_push(&shape, input.at[i]);
    oo_yield(site, 0, &shape);
}

static void unsqueeze(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0), axes = oo_operand_dims(site, 1);
    if (input.count < 0 || axes.count < 0)
        return;
    oo_dims shape = oo_dims_unknown(input.count + axes.count);
    uint64_t mask;
    if (oo_axes_mask(&axes, shape.count, &mask))
        for (int i = 0, next = 0; i < shape.count; i++)
            shape.at[i] = mask >> i & 1 ? oo_dim_constant(site->ctx, 1) : input.at[next++];
    oo_yield(site, 0, &shape);
}

static void transpose(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0);
    oo_ints perm = oo_get_ints(site->node, "perm");
    oo_dims shape = oo_dims_unknown(perm.count ? perm.count : input.count);
    for (int i = 0; shape.count == input.count && i < shape.count; i++) {
        int64_t from = perm.count ? perm.items[i] : input.count - 1 - i;
        shape.at[i] = from >= 0 && from < input.count ? input.at[from] : NULL;
    }
    oo_yield(site, 0, &shape);
}

static void expand(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0), target = oo_operand_dims(site, 1);
    oo_dims shape = oo_dims_broadcast(site->ctx, &input, &target);
    oo_yield(site, 0, &shape);
}

static void tile(oo_site *site)
{
    oo_dims input = oo_input_shape(site, 0), repeats = oo_operand_dims(site, 1);
    oo_dims shape = oo_dims_unknown(input.count < 0 ? repeats.count : input.count);
    for (int i = 0; input.count == repeats.count && i < shape.count; i++)
        shape.at[i] = oo_dim_mul(site->ctx, input.at[i], repeats.at[i]);
    oo_yield(site, 0, &shape);
}

void oo_concat_shapes(oo_ctx *ctx, oo_dims *whole, const oo_dims *part, int64_t axis)
{
    if (whole->count < 0)
        *whole = oo_dims_unknown(part->count);
    if (!oo_normalize_axis(&axis, whole->count)) {
        whole->count = OO_UNRANKED;
        return;
    }
    for (int i = 0; i < whole->count; i++) {
        const oo_dim *size = part->count == whole->count ? part->at[i] : NULL;
        whole->at[i] =
            i == axis ? oo_dim_add(ctx, whole->at[i], size) : oo_dim_either(whole->at[i], size);
    }
}

static void concat(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    int64_t axis = oo_get_int(site->node, "axis", 1);
    for (int i = 1; i < site->node->input_count; i++) {
        oo_dims part = oo_input_shape(site, i);
        oo_concat_shapes(site->ctx, &shape, &part, axis);
    }
    oo_yield(site, 0, &shape);
}

/* Equal parts, of which the last may be shorter from opset 18 on. */
static const oo_dim *even_part(const oo_site *site, const oo_dim *total, int index)
{
    oo_ctx *ctx = site->ctx;
    int count = site->node->output_count;
    if (site->node->schema->since < 18)
        return oo_dim_floor_div(ctx, total, oo_dim_constant(ctx, count));
    const oo_dim *part = oo_dim_ceil_div(ctx, total, oo_dim_constant(ctx, count));
    return index < count - 1 ? part : oo_dim_sub(ctx, total, oo_dim_affine(ctx, part, index, 0));
}

static void split(oo_site *site)
{
    const oo_node *node = site->node;
    oo_dims shape = oo_input_shape(site, 0), sizes = oo_operand_dims(site, 1);
    int64_t axis;
    if (!oo_axis_attr(site, 0, shape.count, &axis))
        return;
    const oo_dim *total = shape.at[axis];
    oo_ints many = {0};
    if (node->output_count > OO_SMALL_TENSOR && !oo_operand_ints(node, 1, &many))
        many.count = 0;
    for (int i = 0; i < node->output_count; i++) {
        if (!oo_has_operand(node, 1))
            shape.at[axis] = even_part(site, total, i);
        else if (many.count == node->output_count)
            shape.at[axis] = oo_dim_constant(site->ctx, many.items[i]);
        else
            shape.at[axis] = sizes.count == node->output_count ? sizes.at[i] : NULL;
        oo_yield(site, i, &shape);
    }
}

static void move_blocks(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    bool to_space = site->node->op == OO_OP_DepthToSpace;
    const oo_dim *side = oo_attr_dim(site, "blocksize");
    oo_dims shape = oo_dims_unknown(4);
    shape.at[0] = oo_input_dim(site, 0, 0);
    for (int i = 1; i < shape.count; i++) {
        const oo_dim *size = oo_input_dim(site, 0, i);
        const oo_dim *factor = i == 1 ? oo_dim_mul(ctx, side, side) : side;
        shape.at[i] = to_space == (i == 1) ? oo_dim_floor_div(ctx, size, factor)
                                           : oo_dim_mul(ctx, size, factor);
    }
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operator_Concat = {
    OO_STANDARD(Concat), .traits = OO_COPIES,        .every_role = OO_OPERAND_MOVED,
    .infer = concat,     .kernel = oo_kernel_concat,
};

const oo_operator oo_operator_DepthToSpace = {
    OO_STANDARD(DepthToSpace),         .traits = OO_COPIES | OO_KEEPS_ALL_ELEMENTS | OO_CORE,
    .roles = {[0] = OO_OPERAND_MOVED}, .infer = move_blocks,
    .kernel = oo_kernel_move_blocks,
};

const oo_operator oo_operator_Expand = {
    OO_STANDARD(Expand), .traits = OO_COPIES,        .roles = {[0] = OO_OPERAND_MOVED},
    .infer = expand,     .kernel = oo_kernel_expand,
};

const oo_operator oo_operator_Flatten = {
    OO_STANDARD(Flatten),
    .traits = OO_VIEW,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = flatten,
};

const oo_operator oo_operator_Reshape = {
    OO_STANDARD(Reshape),
    .traits = OO_VIEW,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = reshape,
};

const oo_operator oo_operator_ReverseSequence = {
    OO_STANDARD(ReverseSequence),
    .cost = OO_COST_MODERATE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_SpaceToDepth = {
    OO_STANDARD(SpaceToDepth),         .traits = OO_COPIES | OO_KEEPS_ALL_ELEMENTS | OO_CORE,
    .roles = {[0] = OO_OPERAND_MOVED}, .infer = move_blocks,
    .kernel = oo_kernel_move_blocks,
};

const oo_operator oo_operator_Split = {
    OO_STANDARD(Split),
    .traits = OO_COPIES | OO_GRADIENT_SELECTS,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = split,
    .kernel = oo_kernel_split,
    OO_MOVED_OPERANDS({1, "split", .since = 13}),
};

const oo_operator oo_operator_Squeeze = {
    OO_STANDARD(Squeeze),
    .traits = OO_VIEW,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = squeeze,
    OO_MOVED_OPERANDS({1, "axes", .since = 13}),
};

const oo_operator oo_operator_Tile = {
    OO_STANDARD(Tile), .traits = OO_COPIES,      .roles = {[0] = OO_OPERAND_MOVED},
    .infer = tile,     .kernel = oo_kernel_tile,
};

const oo_operator oo_operator_Transpose = {
    OO_STANDARD(Transpose),
    .traits = OO_COPIES | OO_KEEPS_ALL_ELEMENTS,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = transpose,
    .kernel = oo_kernel_transpose,
};

const oo_operator oo_operator_Unsqueeze = {
    OO_STANDARD(Unsqueeze),
    .traits = OO_VIEW,
    .roles = {[0] = OO_OPERAND_MOVED},
    .infer = unsqueeze,
    OO_MOVED_OPERANDS({1, "axes", .since = 13}),
};
