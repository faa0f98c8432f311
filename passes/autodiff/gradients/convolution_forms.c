#include "passes/autodiff/gradients/convolution_forms.h"

#include "ir/graph/value_queries.h"
#include "ir/target/target.h"
#include "patterns/helpers/putting_back.h"

enum {
    FIRST_OPSET_WITH_STEPS = 10,
    FIRST_OPSET_WITH_DYNAMIC_PADS = 11,
};

static bool all_ones(oo_builder *b, oo_ints list)
{
    return list.count && oo_ints_equal(list, oo_repeated(b, 1, list.count));
}

static bool is_depthwise(const oo_convolution *conv)
{
    return conv->groups > 1 && oo_static_dim(conv->weights, 0) == conv->groups &&
           oo_static_dim(conv->weights, 1) == 1;
}

/* At stride 1 the adjoint is a Conv too, with flipped weights. */
oo_value *oo_build_preferred_spread(oo_builder *b, const oo_convolution *conv, oo_value *placed)
{
    oo_window window = conv->window;
    int rank = window.rank;
    bool flips = !all_ones(b, conv->kernel);
    if (!conv->kernel.count || !window.pads.count || !all_ones(b, window.strides) ||
        (conv->groups > 1 && !is_depthwise(conv)) ||
        oo_static_count(conv->weights) >
            oo_target_tuning(b->ctx, OO_TUNING_conv_gradient_most_flipped_weights) ||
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
        weights = oo_swap_leading_axes(b, weights);
    return oo_build_window_sums(b, &window, placed, weights, conv->groups);
}

void oo_guard_empty_batch(oo_builder *b, const oo_window *window, oo_value **image,
                          oo_value **placed)
{
    if (!oo_target_has(b->ctx, OO_QUIRK_conv_hangs_without_channels) ||
        oo_dim_at_least(b->ctx, oo_dim_of(*image, 0), 1) ||
        oo_ints_equal(window->pads, oo_repeated(b, 0, 2 * window->rank)) ||
        oo_builder_opset(b) < FIRST_OPSET_WITH_DYNAMIC_PADS)
        return;
    oo_value *none = oo_build_ints(b, OO_INTS(0));
    oo_value *added =
        oo_build_cast(b, OO_EMIT(b, Equal, oo_build_dims(b, *image, OO_INTS(0)), none), OO_INT64);
    *image = oo_build_pad_along(b, *image, 0, none, added);
    *placed = oo_build_pad_along(b, *placed, 0, none, added);
}

/* With the channels last, Gather and Slice copy whole rows. */
static oo_value *padded_channels_last(oo_builder *b, const oo_window *window, oo_value *image)
{
    return oo_build_window_padding(b, window, oo_build_move_axis(b, image, 1, window->rank + 1), 1);
}

/* One MatMul with the image's patches. */
static oo_value *correlate_by_patches(oo_builder *b, const oo_convolution *conv, oo_value *image,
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
    oo_value *sums =
        OO_EMIT(b, MatMul, OO_EMIT(b, Flatten, oo_swap_leading_axes(b, placed)), patches);
    if (one_tap)
        return oo_build_reshape_like(b, sums, conv->weights);
    sums = OO_RESHAPE(b, sums, oo_build_dims(b, conv->weights, OO_INTS(0)), window->kernel,
                      oo_build_dims(b, conv->weights, OO_INTS(1)));
    return oo_build_move_axis(b, sums, rank + 1, 1);
}

/* The elements of a padded, channels-last image that one tap of the kernel meets. */
static oo_value *under_tap(oo_builder *b, const oo_convolution *conv, oo_value *image, int64_t tap)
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

/* A depthwise layer has no matrix product to offer. This is a sum for each tap. */
static oo_value *correlate_by_taps(oo_builder *b, const oo_convolution *conv, oo_value *image,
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
    return oo_build_reshape_like(b, oo_swap_leading_axes(b, table), conv->weights);
}

oo_value *oo_build_preferred_correlation(oo_builder *b, const oo_convolution *conv, oo_value *image,
                                         oo_value *placed, bool tight)
{
    int64_t taps = conv->kernel.count ? oo_static_count(conv->weights) / conv->groups : INT64_MAX;
    if (tight && is_depthwise(conv) &&
        taps <= oo_target_tuning(b->ctx, OO_TUNING_conv_gradient_most_unrolled_taps) &&
        (oo_builder_opset(b) >= FIRST_OPSET_WITH_STEPS || all_ones(b, conv->window.strides)))
        return correlate_by_taps(b, conv, image, placed, (int)taps);
    /* Indices for dynamic sizes need Range. */
    bool has_indices =
        oo_builder_opset(b) >= oo_operator_Range.versions->since ||
        (conv->kernel.count && oo_constant(conv->window.places) && conv->window.pads.count);
    if (conv->groups == 1 && has_indices &&
        oo_static_dim(conv->weights, 1) >=
            oo_target_tuning(b->ctx, OO_TUNING_conv_gradient_fewest_gathered_channels))
        return correlate_by_patches(b, conv, image, placed);
    return NULL;
}
