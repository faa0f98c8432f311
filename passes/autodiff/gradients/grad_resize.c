/* Resize and Upsample. In every mode they multiply each axis by a matrix, and resizing an identity
 * matrix gives it. So the gradient agrees with the runtime on coordinates, rounding, edges and
 * antialiasing without spelling out any of them. The gradients of `roi` and `scales` need them
 * spelled out, and come from the decomposition. */
#include "ir/build/channel_layout.h"
#include "ir/build/resize_operands.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/rule.h"

#include <string.h>

enum {
    LONGEST_DENSE_AXIS = 2048,
    WIDEST_KERNEL = 4, /* cubic, without antialiasing */
};

/* The gradient of repeating pixels is a sum over blocks. NULL where the node does otherwise. */
static oo_value *sum_blocks(oo_builder *b, const oo_resize *r, oo_value *gradient)
{
    int rank = oo_rank(r->x);
    if (!oo_resize_repeats_elements(r) || rank < 3 || rank > 5 ||
        !oo_target_supports(b->ctx, OO_OP_AveragePool, oo_dtype_of(r->x), oo_builder_opset(b)))
        return NULL;
    int64_t block[] = {1, 1, 1};
    for (int i = 0; i < r->axes.count; i++) {
        int64_t factor = oo_whole_resize_factor(b, r, i);
        if (!factor || (factor > 1 && r->axes.items[i] < 2))
            return NULL;
        if (factor > 1)
            block[r->axes.items[i] - 2] = factor;
    }
    if (block[0] * block[1] * block[2] == 1)
        return gradient;
    oo_ints kernel = {block, rank - 2};
    oo_value *means = OO_EMIT_WITH(
        b, AveragePool,
        OO_ATTRS(oo_attr_ints("kernel_shape", kernel), oo_attr_ints("strides", kernel)), gradient);
    return OO_EMIT(b, Mul, means,
                   oo_build_scalar_like(b, (double)(block[0] * block[1] * block[2]), means));
}

/* A node of the same version, on other operands. What lies outside the region counts as zero. */
static oo_value *resize_again(oo_builder *b, const oo_resize *r, const oo_attr *own,
                              oo_value *const *inputs, int input_count)
{
    const char *const replaced[] = {"axes", "extrapolation_value", "scales"};
    oo_attr *attrs = OO_NEW_ARRAY(b->scratch, oo_attr, r->node->attr_count + 1);
    int count = 0;
    for (int i = 0; i < r->node->attr_count; i++) {
        bool kept = true;
        for (int j = 0; j < OO_COUNT(replaced); j++)
            kept = kept && strcmp(r->node->attrs[i].name, replaced[j]) != 0;
        if (kept)
            attrs[count++] = r->node->attrs[i];
    }
    if (own)
        attrs[count++] = *own;
    oo_attrs all = {attrs, count};
    if (r->modern)
        return oo_build_value(b, OO_OP_Resize, all, inputs, input_count);
    return oo_build_custom(b, "", r->node->op_type, all, inputs, input_count, 1)->outputs[0];
}

/* The factors of the axes that lie before a row's elements while it is resized. The first axis
 * counts the rows, and the others have size 1. Doubling one of those changes the shape for sure. */
static oo_ints leading_factors(oo_builder *b)
{
    bool doubles = oo_target_has(b->ctx, OO_QUIRK_resize_copies_if_shape_stays);
    int count = oo_target_has(b->ctx, OO_QUIRK_resize_needs_images) ? 3 : 1 + doubles;
    return oo_joined(b, oo_repeated(b, 1, count - 1), OO_INTS(1 + doubles));
}

/* The leading numbers, then element `index` of a vector. */
static oo_value *ending_with(oo_builder *b, oo_ints leading, oo_value *vector, int index)
{
    double *numbers = OO_NEW_ARRAY(b->scratch, double, leading.count);
    for (int i = 0; i < leading.count; i++)
        numbers[i] = (double)leading.items[i];
    oo_value *start = oo_build_constant(b, oo_tensor_of_doubles(b->ctx->arena, oo_dtype_of(vector),
                                                                OO_INTS(leading.count), numbers));
    return oo_build_concat(b, 0,
                           OO_OPERANDS(start, oo_build_slice(b, vector, 0, index, index + 1)));
}

/* Resizes the rows of a matrix as the node resizes one axis. */
static oo_value *resize_rows(oo_builder *b, const oo_resize *r, int at, oo_value *rows,
                             oo_ints factors)
{
    int leading = factors.count;
    oo_value *images = oo_build_unsqueeze(b, rows, oo_ints_range(b->scratch, 1, leading));
    oo_value *roi = NULL;
    if (r->roi)
        roi = oo_build_concat(
            b, 0,
            OO_OPERANDS(ending_with(b, oo_repeated(b, 0, leading), r->roi, at),
                        ending_with(b, oo_repeated(b, 1, leading), r->roi, r->axes.count + at)));
    if (r->sizes) {
        oo_value *sizes =
            oo_build_concat(b, 0,
                            OO_OPERANDS(oo_build_dims(b, rows, OO_INTS(0)),
                                        oo_build_ints(b, (oo_ints){factors.items + 1, leading - 1}),
                                        oo_build_dims(b, r->y, OO_INTS(r->axes.items[at]))));
        return resize_again(b, r, NULL, OO_OPERANDS(images, roi, NULL, sizes));
    }
    const oo_attr *listed = oo_find_attr(r->node, "scales");
    if (listed && listed->kind == OO_ATTR_FLOATS && at < listed->count) {
        float *numbers = OO_NEW_ARRAY(b->scratch, float, leading + 1);
        for (int i = 0; i <= leading; i++)
            numbers[i] = i < leading ? (float)factors.items[i] : listed->floats[at];
        oo_attr scales = oo_attr_floats("scales", numbers, leading + 1);
        return resize_again(b, r, &scales, (oo_value *[]){images}, 1);
    }
    oo_value *scales = ending_with(b, factors, r->scales, at);
    return r->modern ? resize_again(b, r, NULL, OO_OPERANDS(images, roi, scales))
                     : resize_again(b, r, NULL, OO_OPERANDS(images, scales));
}

/* The region of one axis, and the whole of the others. */
static oo_value *region_along(oo_builder *b, const oo_resize *r, int at)
{
    if (!r->roi)
        return NULL;
    int count = r->axes.count;
    oo_ints entries = oo_ints_range(b->scratch, 0, count);
    oo_ints whole = oo_joined(b, oo_repeated(b, 0, count), oo_repeated(b, 1, count));
    return OO_EMIT(
        b, Where,
        OO_EMIT(b, Equal, oo_build_ints(b, oo_joined(b, entries, entries)), oo_build_int(b, at)),
        r->roi, oo_build_cast_like(b, oo_build_ints(b, whole), r->roi));
}

/* As resize_rows, where the scale depends on all resized axes: each row is repeated along the
 * others. */
static oo_value *resize_rows_in_place(oo_builder *b, const oo_resize *r, int at, oo_value *rows)
{
    int count = r->axes.count;
    oo_value *shape = oo_build_concat(
        b, 0, OO_OPERANDS(oo_build_ints(b, OO_INTS(1, 1)), oo_build_dims(b, r->x, r->axes)));
    oo_ints others = oo_joined(b, oo_ints_range(b->scratch, 1, at + 2),
                               oo_ints_range(b->scratch, at + 3, count + 2));
    oo_value *images = OO_EMIT(b, Expand, oo_build_unsqueeze(b, rows, others), shape);
    oo_attr axes = oo_attr_ints("axes", oo_ints_range(b->scratch, 2, count + 2));
    oo_value *resized =
        resize_again(b, r, &axes, OO_OPERANDS(images, region_along(b, r, at), NULL, r->sizes));
    return oo_build_move_axis(b, resized, at + 2, count + 1);
}

/* The product of `rows` and the matrix of one axis. */
static oo_value *probe(oo_builder *b, const oo_resize *r, int at, oo_value *rows)
{
    oo_ints factors = leading_factors(b);
    oo_value *resized = r->keeps_aspect ? resize_rows_in_place(b, r, at, rows)
                                        : resize_rows(b, r, at, rows, factors);
    int rank = r->keeps_aspect ? r->axes.count + 2 : factors.count + 1;
    if (rank == 2)
        return resized;
    oo_ints between = oo_ints_range(b->scratch, 1, rank - 1);
    oo_value *first =
        OO_EMIT(b, Slice, resized, oo_build_ints(b, oo_repeated(b, 0, rank - 2)),
                oo_build_ints(b, oo_repeated(b, 1, rank - 2)), oo_build_ints(b, between));
    return oo_build_squeeze(b, first, between);
}

static oo_value *multiply_along(oo_builder *b, oo_value *matrix, int axis, oo_value *gradient)
{
    int last = oo_rank(gradient) - 1;
    if (axis == last)
        return OO_EMIT(b, MatMul, gradient, oo_build_transpose(b, matrix, OO_INTS(1, 0)));
    if (oo_target_has(b->ctx, OO_QUIRK_matmul_cannot_broadcast_to_empty_batch) && axis > 0 &&
        !oo_dim_at_least(b->ctx, oo_dim_of(gradient, 0), 1))
        matrix = OO_EMIT(b, Expand, matrix,
                         oo_build_concat(b, 0,
                                         OO_OPERANDS(oo_build_dims(b, gradient, OO_INTS(0)),
                                                     oo_build_ints(b, oo_repeated(b, 1, last)))));
    oo_value *product = OO_EMIT(b, MatMul, matrix, oo_build_move_axis(b, gradient, axis, last - 1));
    return oo_build_move_axis(b, product, last - 1, axis);
}

/* The zeros of the matrix would spread an infinite element over its whole row. */
static oo_value *multiply_by_matrix(const oo_backward *step, const oo_resize *r, int at,
                                    oo_value *gradient)
{
    oo_builder *b = step->b;
    int axis = (int)r->axes.items[at];
    oo_value *square = oo_build_dims(b, r->x, OO_INTS(axis, axis));
    oo_value *matrix =
        probe(b, r, at, OO_EMIT(b, EyeLike, oo_build_filled(b, 0, gradient, square)));
    if (!step->may_be_infinite)
        return multiply_along(b, matrix, axis, gradient);
    oo_finite_part part = oo_build_finite_part(b, gradient, oo_dtype_of(gradient));
    oo_value *sums = multiply_along(b, matrix, axis, part.values);
    return oo_build_spoiled(b, sums, multiply_along(b, OO_EMIT(b, Abs, matrix), axis, part.flaws));
}

/* The same without the square matrix. Each result reads a few neighbours, and so one tooth at most
 * of a comb with that spacing. Resizing the combs gives the weights; resizing them again with each
 * tooth as high as its number tells whose weights they are. */
static oo_value *multiply_by_band(const oo_backward *step, const oo_resize *r, int at,
                                  oo_value *gradient)
{
    oo_builder *b = step->b;
    int axis = (int)r->axes.items[at];
    int last = oo_rank(gradient) - 1;
    int64_t width = oo_attr_is(r->node, "mode", "cubic") ? WIDEST_KERNEL : 2;
    oo_value *spacing = oo_build_int(b, width);
    oo_value *size = oo_build_dim(b, r->x, axis);
    oo_value *places = oo_build_multiples(b, size, oo_build_int(b, 1));
    oo_value *phases =
        oo_build_unsqueeze(b, oo_build_ints(b, oo_ints_range(b->scratch, 0, width)), OO_INTS(1));
    oo_value *combs = oo_build_cast_like(
        b, OO_EMIT(b, Equal, OO_EMIT(b, Mod, places, spacing), phases), gradient);
    oo_value *numbers = oo_build_cast_like(b, OO_EMIT(b, Div, places, spacing), gradient);
    oo_value *weights = probe(b, r, at, combs);
    oo_value *counts = oo_build_cast(b, weights, OO_BOOL);
    oo_value *divisors = OO_EMIT(b, Where, counts, weights, oo_build_scalar_like(b, 1, weights));
    oo_value *teeth = OO_EMIT(
        b, Round, OO_EMIT(b, Div, probe(b, r, at, OO_EMIT(b, Mul, combs, numbers)), divisors));
    oo_value *found =
        OO_EMIT(b, Add, OO_EMIT(b, Mul, oo_build_cast(b, teeth, OO_INT64), spacing), phases);
    /* Where the weight is zero, or all but cancels, any place will do. */
    oo_value *sources = oo_build_wrapped(b, found, size);

    oo_value *rows =
        oo_build_unsqueeze(b, oo_build_move_axis(b, gradient, axis, last), OO_INTS(last));
    oo_value *shares = OO_EMIT(b, Mul, rows, weights);
    if (step->may_be_infinite)
        shares = OO_EMIT(b, Where, counts, shares, oo_build_scalar_like(b, 0, shares));
    shares = oo_build_merged(b, shares, oo_joined(b, oo_repeated(b, 1, last), OO_INTS(2)));
    oo_value *sums =
        oo_build_add_along(b, shares, last, oo_build_merged(b, sources, OO_INTS(2)), size);
    return oo_build_move_axis(b, sums, last, axis);
}

/* A dynamic axis is taken to be short in an image, and long in a signal. */
static bool is_long(const oo_resize *r, int at)
{
    int64_t size = oo_static_dim(r->x, r->axes.items[at]);
    return !oo_get_int(r->node, "antialias", 0) &&
           (size < 0 ? oo_rank(r->x) < 4 : size > LONGEST_DENSE_AXIS);
}

static bool differentiate_resize(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_resize r;
    step->why_not = "the rank of its input is not known, or its operands do not fit it";
    if (!oo_read_resize(b, step->node, &r))
        return false;
    for (int i = 1; i < step->operand_count; i++)
        if (step->wanted[i] && (step->operands[i] == r.roi || step->operands[i] == r.scales) &&
            !oo_attr_is(r.node, "mode", "nearest"))
            return false;
    if (!step->wanted[0])
        return true;
    oo_value *gradient = sum_blocks(b, &r, step->incoming[0]);
    if (!gradient) {
        gradient = oo_build_widened(b, step->incoming[0]);
        for (int at = r.axes.count - 1; at >= 0; at--)
            if (oo_whole_resize_factor(b, &r, at) != 1)
                gradient = is_long(&r, at) ? multiply_by_band(step, &r, at, gradient)
                                           : multiply_by_matrix(step, &r, at, gradient);
        gradient = oo_build_cast_like(b, gradient, r.x);
    }
    oo_assume_shape(gradient, r.x);
    step->outgoing[0] = gradient;
    return true;
}

const oo_rule oo_rules_resize_gradients[] = {
    {"Resize", "grad", OO_OP_Resize, .differentiate = differentiate_resize},
    {"Upsample", "grad", OO_OP_Upsample, .differentiate = differentiate_resize},
    {0},
};
