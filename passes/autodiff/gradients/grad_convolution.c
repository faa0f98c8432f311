/* Conv and ConvTranspose. Each is the other's adjoint, and both have one weight gradient: the
 * correlation of the image with what lies at the window's positions.
 *
 * The forms were chosen by timing the layers of ResNet-18 and MobileNetV3 on onnxruntime. */
#include "ir/build/sliding_window.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/rule.h"

enum {
    FEWEST_GATHERED_CHANNELS = 8, /* shorter rows make Gather slower than a Conv */
    MOST_UNROLLED_TAPS = 25,
    MOST_FLIPPED_WEIGHTS = 1 << 20, /* beyond it, flipping costs more than it saves */
    FIRST_OPSET_WITH_STEPS = 10,
    FIRST_OPSET_WITH_DYNAMIC_PADS = 11,
};

typedef struct {
    oo_window window;
    oo_value *weights;
    int64_t groups;
    oo_ints kernel; /* empty unless the weights' shape is static */
} convolution;

static bool read_convolution(oo_backward *step, oo_value *image, oo_value *placed,
                             convolution *conv)
{
    oo_value *weights = step->operands[1];
    *conv = (convolution){.weights = weights, .groups = oo_get_int(step->node, "group", 1)};
    step->why_not = "the rank of an operand is not known, or an attribute does not fit it";
    if (oo_rank(weights) < 3 || conv->groups < 1)
        return false;
    oo_ints dims;
    if (oo_static_shape(weights, &dims) && oo_static_count(weights) > 0)
        conv->kernel = (oo_ints){dims.items + 2, dims.count - 2};
    return oo_window_of(step->b, step->node, image, placed, oo_build_spatial_size(step->b, weights),
                        &conv->window);
}

static bool all_ones(oo_builder *b, oo_ints list)
{
    return list.count && oo_ints_equal(list, oo_repeated(b, 1, list.count));
}

static bool is_depthwise(const convolution *conv)
{
    return conv->groups > 1 && oo_static_dim(conv->weights, 0) == conv->groups &&
           oo_static_dim(conv->weights, 1) == 1;
}

static oo_value *swap_leading_axes(oo_builder *b, oo_value *x)
{
    return oo_build_move_axis(b, x, 0, 1);
}

/* The gradient of the image. */

/* At stride 1 the adjoint is a Conv too, with flipped weights, and takes a quarter less time than
 * ConvTranspose. NULL where that does not apply. */
static oo_value *spread_by_convolution(oo_builder *b, const convolution *conv, oo_value *placed)
{
    oo_window window = conv->window;
    int rank = window.rank;
    bool flips = !all_ones(b, conv->kernel);
    if (!conv->kernel.count || !window.pads.count || !all_ones(b, window.strides) ||
        (conv->groups > 1 && !is_depthwise(conv)) ||
        oo_static_count(conv->weights) > MOST_FLIPPED_WEIGHTS ||
        (flips && oo_builder_opset(b) < FIRST_OPSET_WITH_STEPS))
        return NULL;
    int64_t *pads = OO_NEW_ARRAY(b->scratch, int64_t, 2 * (size_t)rank);
    for (int i = 0; i < 2 * rank; i++) {
        pads[i] = (conv->kernel.items[i % rank] - 1) * window.dilations.items[i % rank] -
                  window.pads.items[i];
        if (pads[i] < 0)
            return NULL;
    }
    window.pads.items = pads;
    oo_value *weights = conv->weights;
    if (flips) {
        oo_value *backwards = oo_build_ints(b, oo_repeated(b, -1, rank));
        weights =
            OO_EMIT(b, Slice, weights, backwards, oo_build_ints(b, oo_repeated(b, INT64_MIN, rank)),
                    oo_build_ints(b, oo_spatial_axes(b, weights)), backwards);
    }
    if (conv->groups == 1)
        weights = swap_leading_axes(b, weights);
    return oo_build_window_sums(b, &window, placed, weights, conv->groups);
}

/* The gradient of the weights. */

/* onnxruntime 1.24 never returns from a padded Conv without channels, so an empty batch gains a
 * sample of zeros. */
static void fill_empty_batch(oo_builder *b, const oo_window *window, oo_value **image,
                             oo_value **placed)
{
    if (oo_dim_at_least(b->ctx, oo_dim_of(*image, 0), 1) ||
        oo_ints_equal(window->pads, oo_repeated(b, 0, 2 * window->rank)) ||
        oo_builder_opset(b) < FIRST_OPSET_WITH_DYNAMIC_PADS)
        return;
    oo_value *none = oo_build_ints(b, OO_INTS(0));
    oo_value *added =
        oo_build_cast(b, OO_EMIT(b, Equal, oo_build_dims(b, *image, OO_INTS(0)), none), OO_INT64);
    *image = oo_build_pad_along(b, *image, 0, none, added);
    *placed = oo_build_pad_along(b, *placed, 0, none, added);
}

/* One Conv, in which the batch stands for the channels and `placed` for the kernel. It takes any
 * groups, but two to ten times as long as the other forms. */
static oo_value *correlate_by_convolution(oo_builder *b, const convolution *conv, oo_value *image,
                                          oo_value *placed)
{
    oo_window window = conv->window;
    int rank = window.rank;
    oo_ints slack;
    if (window.pads.count && oo_window_slack(b, &window, &slack)) {
        /* Padding that no position reaches would only give taps to cut off. */
        int64_t *pads = oo_memdup(b->scratch, window.pads.items, sizeof *pads * 2 * (size_t)rank);
        for (int i = 0; i < rank; i++)
            if (slack.items[i] > 0)
                pads[rank + i] -= slack.items[i] < pads[rank + i] ? slack.items[i] : pads[rank + i];
        window.pads.items = pads;
    }
    window.strides = conv->window.dilations;
    window.dilations = conv->window.strides;
    fill_empty_batch(b, &window, &image, &placed);

    oo_value *groups = oo_build_ints(b, OO_INTS(conv->groups));
    oo_value *batch = oo_build_dims(b, image, OO_INTS(0));
    oo_value *channels = oo_build_dims(b, conv->weights, OO_INTS(1));
    if (conv->groups == 1) {
        image = swap_leading_axes(b, image);
    } else {
        image = OO_RESHAPE(b, image, batch, groups, channels, window.image);
        image = oo_build_transpose(
            b, image, oo_joined(b, OO_INTS(2, 1, 0), oo_ints_range(b->scratch, 3, rank + 3)));
        image = OO_RESHAPE(b, image, channels, OO_EMIT(b, Mul, groups, batch), window.image);
    }
    oo_value *sums =
        oo_build_window_sums(b, &window, image, swap_leading_axes(b, placed), conv->groups);
    return swap_leading_axes(b, oo_build_cropped(b, sums, window.kernel));
}

/* With the channels last, Gather and Slice copy whole rows. */
static oo_value *padded_channels_last(oo_builder *b, const oo_window *window, oo_value *image)
{
    return oo_build_window_padding(b, window, oo_build_move_axis(b, image, 1, window->rank + 1), 1);
}

/* One MatMul with the image's patches, which is about as fast as the forward Conv. */
static oo_value *correlate_by_patches(oo_builder *b, const convolution *conv, oo_value *image,
                                      oo_value *placed)
{
    const oo_window *window = &conv->window;
    int rank = window->rank;
    bool one_tap = all_ones(b, conv->kernel);
    oo_value *patches = padded_channels_last(b, window, image);
    oo_ints slack;
    if (one_tap && all_ones(b, window->strides) && oo_window_slack(b, window, &slack) &&
        oo_ints_equal(slack, oo_repeated(b, 0, rank))) {
        patches = oo_build_merged(b, patches, OO_INTS(rank + 1, 1));
    } else {
        patches = OO_EMIT_WITH(b, Gather, OO_ATTRS(oo_attr_int("axis", 1)),
                               oo_build_merged(b, patches, OO_INTS(1, rank, 1)),
                               oo_build_window_indices(b, window));
        patches = OO_EMIT_WITH(b, Flatten, OO_ATTRS(oo_attr_int("axis", rank + 1)), patches);
    }
    oo_value *sums = OO_EMIT(b, MatMul, OO_EMIT(b, Flatten, swap_leading_axes(b, placed)), patches);
    if (one_tap)
        return oo_build_reshape_like(b, sums, conv->weights);
    sums = OO_RESHAPE(b, sums, oo_build_dims(b, conv->weights, OO_INTS(0)), window->kernel,
                      oo_build_dims(b, conv->weights, OO_INTS(1)));
    return oo_build_move_axis(b, sums, rank + 1, 1);
}

/* The elements of a padded, channels-last image that one tap of the kernel meets. */
static oo_value *under_tap(oo_builder *b, const convolution *conv, oo_value *image, int64_t tap)
{
    const oo_window *window = &conv->window;
    int rank = window->rank;
    int64_t *starts = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    int64_t *ends = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    for (int i = rank - 1; i >= 0; i--) {
        int64_t size = conv->kernel.items[i];
        int64_t later = size - 1 - tap % size;
        starts[i] = tap % size * window->dilations.items[i];
        ends[i] = later ? -later * window->dilations.items[i] : INT64_MAX;
        tap /= size;
    }
    return OO_EMIT(b, Slice, image, oo_build_ints(b, (oo_ints){starts, rank}),
                   oo_build_ints(b, (oo_ints){ends, rank}),
                   oo_build_ints(b, oo_ints_range(b->scratch, 1, rank + 1)),
                   oo_build_ints(b, window->strides));
}

/* A depthwise layer has no matrix product to offer. A sum for each tap stays in the cache, and
 * takes half the time of the patches or the Conv. */
static oo_value *correlate_by_taps(oo_builder *b, const convolution *conv, oo_value *image,
                                   oo_value *placed, int taps)
{
    int rank = conv->window.rank;
    image = padded_channels_last(b, &conv->window, image);
    placed = oo_build_move_axis(b, placed, 1, rank + 1);
    oo_value **sums = OO_NEW_ARRAY(b->scratch, oo_value *, taps);
    for (int tap = 0; tap < taps; tap++) {
        oo_value *products = OO_EMIT(b, Mul, under_tap(b, conv, image, tap), placed);
        oo_assume_shape(products, placed);
        sums[tap] = oo_build_sum(b, products, oo_ints_range(b->scratch, 0, rank + 1), false);
    }
    oo_value *table = OO_RESHAPE(b, oo_build_concat(b, 0, sums, taps),
                                 oo_build_ints(b, OO_INTS(taps, conv->groups)));
    return oo_build_reshape_like(b, swap_leading_axes(b, table), conv->weights);
}

/* `tight` says that the positions fill the padded image, but for less than a stride. */
static oo_value *correlate(oo_builder *b, const convolution *conv, oo_value *image,
                           oo_value *placed, bool tight)
{
    int64_t taps = conv->kernel.count ? oo_static_count(conv->weights) / conv->groups : INT64_MAX;
    if (tight && is_depthwise(conv) && taps <= MOST_UNROLLED_TAPS &&
        (oo_builder_opset(b) >= FIRST_OPSET_WITH_STEPS || all_ones(b, conv->window.strides)))
        return correlate_by_taps(b, conv, image, placed, (int)taps);
    /* Indices for dynamic sizes need Range. */
    bool has_indices =
        oo_builder_opset(b) >= oo_op_describe(OO_OP_Range)->versions->since ||
        (conv->kernel.count && oo_constant(conv->window.places) && conv->window.pads.count);
    if (conv->groups == 1 && has_indices &&
        oo_static_dim(conv->weights, 1) >= FEWEST_GATHERED_CHANNELS)
        return correlate_by_patches(b, conv, image, placed);
    return correlate_by_convolution(b, conv, image, placed);
}

static oo_value *ranked(oo_backward *step, oo_value *x)
{
    return oo_build_ranked(step->b, x, oo_rank(step->operands[1]));
}

static void finish(oo_backward *step, oo_value *gradient)
{
    oo_builder *b = step->b;
    if (step->operand_count > 2 && step->wanted[2])
        step->outgoing[2] = oo_build_sum(
            b, gradient, oo_joined(b, OO_INTS(0), oo_spatial_axes(b, gradient)), false);
    for (int i = 0; i < step->operand_count; i++)
        if (step->outgoing[i])
            oo_assume_shape(step->outgoing[i], step->operands[i]);
}

static bool differentiate_conv(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_value *x = ranked(step, step->operands[0]);
    oo_value *gradient = ranked(step, step->incoming[0]);
    convolution conv;
    if (!read_convolution(step, x, gradient, &conv))
        return false;
    if (step->wanted[0])
        step->outgoing[0] = spread_by_convolution(b, &conv, gradient);
    if (step->wanted[0] && !step->outgoing[0])
        step->outgoing[0] =
            oo_build_window_spread(b, &conv.window, gradient, conv.weights, conv.groups);
    if (step->wanted[1])
        step->outgoing[1] = correlate(b, &conv, x, gradient, true);
    finish(step, gradient);
    return true;
}

/* Whether the output leaves no room for a further position of the window. */
static bool output_is_tight(const oo_node *node, const oo_window *window)
{
    oo_ints extra = oo_get_ints(node, "output_padding");
    for (int i = 0; i < extra.count; i++)
        if (extra.items[i] >= window->strides.items[i])
            return false;
    return !oo_get_ints(node, "output_shape").count;
}

static bool differentiate_conv_transpose(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_value *x = ranked(step, step->operands[0]);
    oo_value *gradient = ranked(step, step->incoming[0]);
    convolution conv;
    if (!read_convolution(step, gradient, x, &conv))
        return false;
    bool tight = output_is_tight(step->node, &conv.window);
    if (step->wanted[0]) {
        oo_value *sums = oo_build_window_sums(b, &conv.window, gradient, conv.weights, conv.groups);
        step->outgoing[0] = tight ? sums : oo_build_cropped(b, sums, conv.window.places);
    }
    if (step->wanted[1])
        step->outgoing[1] = correlate(b, &conv, gradient, x, tight);
    finish(step, gradient);
    return true;
}

const oo_rule oo_rules_convolution_gradients[] = {
    {"Conv", "grad", OO_OP_Conv, .differentiate = differentiate_conv},
    {"ConvTranspose", "grad", OO_OP_ConvTranspose, .differentiate = differentiate_conv_transpose},
    {0},
};
