/* Conv and ConvTranspose. Each is the other's adjoint, and both have one weight gradient: the
 * correlation of the image with what lies at the window's positions. The other forms that a
 * target may prefer are in convolution_forms.c. */
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/autodiff/gradients/convolution_forms.h"
#include "patterns/rule.h"

static bool read_convolution(oo_backward *step, oo_value *image, oo_value *placed,
                             oo_convolution *conv)
{
    oo_value *weights = step->operands[1];
    *conv = (oo_convolution){.weights = weights, .groups = oo_get_int(step->node, "group", 1)};
    step->why_not = "the rank of an operand is not known, or an attribute does not fit it";
    if (oo_rank(weights) < 3 || conv->groups < 1)
        return false;
    oo_ints dims;
    if (oo_static_shape(weights, &dims) && oo_static_count(weights) > 0)
        conv->kernel = (oo_ints){dims.items + 2, dims.count - 2};
    return oo_window_of(step->b, step->node, image, placed, oo_build_spatial_size(step->b, weights),
                        &conv->window);
}

/* One Conv, in which the batch stands for the channels and `placed` for the kernel. */
static oo_value *correlate_by_convolution(oo_builder *b, const oo_convolution *conv,
                                          oo_value *image, oo_value *placed)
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
    oo_guard_empty_batch(b, &window, &image, &placed);

    oo_value *groups = oo_build_ints(b, OO_INTS(conv->groups));
    oo_value *batch = oo_build_dims(b, image, OO_INTS(0));
    oo_value *channels = oo_build_dims(b, conv->weights, OO_INTS(1));
    if (conv->groups == 1) {
        image = oo_swap_leading_axes(b, image);
    } else {
        image = OO_RESHAPE(b, image, batch, groups, channels, window.image);
        image = oo_build_transpose(
            b, image, oo_joined(b, OO_INTS(2, 1, 0), oo_ints_range(b->scratch, 3, rank + 3)));
        image = OO_RESHAPE(b, image, channels, OO_EMIT(b, Mul, groups, batch), window.image);
    }
    oo_value *sums =
        oo_build_window_sums(b, &window, image, oo_swap_leading_axes(b, placed), conv->groups);
    return oo_swap_leading_axes(b, oo_build_cropped(b, sums, window.kernel));
}

static oo_value *correlate(oo_builder *b, const oo_convolution *conv, oo_value *image,
                           oo_value *placed, bool tight)
{
    oo_value *preferred = oo_build_preferred_correlation(b, conv, image, placed, tight);
    return preferred ? preferred : correlate_by_convolution(b, conv, image, placed);
}

static oo_value *spread(oo_builder *b, const oo_convolution *conv, oo_value *placed)
{
    oo_value *preferred = oo_build_preferred_spread(b, conv, placed);
    return preferred
               ? preferred
               : oo_build_window_spread(b, &conv->window, placed, conv->weights, conv->groups);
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
    oo_convolution conv;
    if (!read_convolution(step, x, gradient, &conv))
        return false;
    if (step->wanted[0])
        step->outgoing[0] = spread(b, &conv, gradient);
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
    oo_convolution conv;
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
