#include "ir/build/sliding_window.h"

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

#include <string.h>

/* An attribute of `count` integers, each at least `least`, which is also their default. The upper
 * bound keeps products of two from overflowing. */
static bool read_list(oo_builder *b, const oo_node *node, const char *name, int count,
                      int64_t least, oo_ints *list)
{
    *list = oo_get_ints(node, name);
    if (!list->count)
        *list = oo_repeated(b, least, count);
    for (int i = 0; i < list->count; i++)
        if (list->items[i] < least || list->items[i] > INT32_MAX)
            return false;
    return list->count == count;
}

static bool read_attributes(oo_builder *b, const oo_node *node, oo_window *window)
{
    int rank = window->rank;
    if (rank < 1 || oo_static_count(window->kernel) != rank ||
        !read_list(b, node, "strides", rank, 1, &window->strides) ||
        !read_list(b, node, "dilations", rank, 1, &window->dilations) ||
        !read_list(b, node, "pads", 2 * rank, 0, &window->pads))
        return false;
    if (strcmp(oo_get_string(node, "auto_pad", "NOTSET"), "VALID") == 0)
        window->pads = oo_repeated(b, 0, 2 * rank);
    window->begin = oo_build_ints(b, (oo_ints){window->pads.items, rank});
    window->end = oo_build_ints(b, (oo_ints){window->pads.items + rank, rank});
    return true;
}

/* From the first of `count` points to the last. */
static oo_value *distance(oo_builder *b, oo_value *count, oo_ints steps)
{
    return OO_EMIT(b, Mul, OO_EMIT(b, Sub, count, oo_build_int(b, 1)), oo_build_ints(b, steps));
}

static oo_value *kernel_extent(oo_builder *b, const oo_window *window)
{
    return OO_EMIT(b, Add, distance(b, window->kernel, window->dilations), oo_build_int(b, 1));
}

/* What all positions cover together. */
static oo_value *covered(oo_builder *b, const oo_window *window)
{
    return OO_EMIT(b, Add, distance(b, window->places, window->strides), kernel_extent(b, window));
}

static oo_value *padded_size(oo_builder *b, const oo_window *window)
{
    return OO_EMIT(b, Add, window->image, OO_EMIT(b, Add, window->begin, window->end));
}

/* Padding that follows from the sizes is split evenly, and `upper` puts an odd one at the end. */
static void derive_padding(oo_builder *b, oo_window *window, oo_ints output_padding, bool upper)
{
    oo_value *needed = OO_EMIT(b, Add, covered(b, window), oo_build_ints(b, output_padding));
    oo_value *excess = OO_EMIT(b, Sub, needed, window->image);
    /* Twice max(excess, 0). Max takes no integers before opset 12. */
    oo_value *twice = OO_EMIT(b, Add, excess, OO_EMIT(b, Abs, excess));
    oo_value *smaller = OO_EMIT(b, Div, twice, oo_build_int(b, 4));
    oo_value *larger = OO_EMIT(b, Sub, OO_EMIT(b, Div, twice, oo_build_int(b, 2)), smaller);
    window->begin = upper ? smaller : larger;
    window->end = upper ? larger : smaller;
    oo_ints begin, end;
    bool known = oo_constant_ints(window->begin, &begin) && oo_constant_ints(window->end, &end);
    window->pads = known ? oo_joined(b, begin, end) : (oo_ints){0};
}

bool oo_window_of(oo_builder *b, const oo_node *node, oo_value *image, oo_value *placed,
                  oo_value *kernel, oo_window *window)
{
    oo_ints output_padding;
    *window = (oo_window){.rank = oo_rank(image) - 2, .kernel = kernel};
    if (oo_rank(placed) != oo_rank(image) || !read_attributes(b, node, window) ||
        !read_list(b, node, "output_padding", window->rank, 0, &output_padding))
        return false;
    window->image = oo_build_spatial_size(b, image);
    window->places = oo_build_spatial_size(b, placed);
    const char *mode = oo_get_string(node, "auto_pad", "NOTSET");
    bool upper = strcmp(mode, "SAME_UPPER") == 0;
    if (upper || strcmp(mode, "SAME_LOWER") == 0 || oo_get_ints(node, "output_shape").count)
        derive_padding(b, window, output_padding, upper);
    return true;
}

bool oo_window_over(oo_builder *b, const oo_node *node, oo_value *image_size, oo_value *kernel,
                    oo_window *window)
{
    int64_t rank = oo_static_count(image_size);
    if (rank > OO_SMALL_TENSOR)
        return false;
    *window = (oo_window){.rank = (int)rank, .kernel = kernel, .image = image_size};
    if (!read_attributes(b, node, window))
        return false;
    oo_value *room = OO_EMIT(b, Sub, padded_size(b, window), kernel_extent(b, window));
    window->places = OO_EMIT(b, Add, OO_EMIT(b, Div, room, oo_build_ints(b, window->strides)),
                             oo_build_int(b, 1));
    return true;
}

bool oo_window_slack(oo_builder *b, const oo_window *window, oo_ints *slack)
{
    return oo_constant_ints(OO_EMIT(b, Sub, padded_size(b, window), covered(b, window)), slack);
}

oo_value *oo_build_window_padding(oo_builder *b, const oo_window *window, oo_value *x,
                                  int first_axis)
{
    if (oo_ints_equal(window->pads, oo_repeated(b, 0, 2 * window->rank)))
        return x;
    int trailing = oo_rank(x) - first_axis - window->rank;
    oo_value *before = oo_build_ints(b, oo_repeated(b, 0, first_axis));
    oo_value *between = oo_build_ints(b, oo_repeated(b, 0, trailing + first_axis));
    oo_value *parts[] = {before, window->begin, between, window->end,
                         trailing ? oo_build_ints(b, oo_repeated(b, 0, trailing)) : NULL};
    return OO_EMIT(b, Pad, x, oo_build_concat(b, 0, parts, OO_COUNT(parts) - !trailing));
}

/* Multiples of step * pitch, followed by `trailing` axes of size 1. */
static oo_value *spaced(oo_builder *b, oo_value *count, int64_t step, oo_value *pitch, int trailing)
{
    oo_value *points = oo_build_multiples(b, count, OO_EMIT(b, Mul, pitch, oo_build_int(b, step)));
    return oo_build_unsqueeze(b, points, oo_ints_range(b->scratch, 1, trailing + 1));
}

oo_value *oo_build_window_coordinates(oo_builder *b, const oo_window *window, int axis,
                                      oo_value *pitch)
{
    int later = window->rank - 1 - axis;
    oo_value *starts = spaced(b, oo_build_item(b, window->places, axis),
                              window->strides.items[axis], pitch, later + window->rank);
    oo_value *taps = spaced(b, oo_build_item(b, window->kernel, axis),
                            window->dilations.items[axis], pitch, later);
    return OO_EMIT(b, Add, starts, taps);
}

oo_value *oo_build_window_indices(oo_builder *b, const oo_window *window)
{
    oo_value *size = padded_size(b, window);
    oo_value *pitch = oo_build_int(b, 1);
    oo_value *indices = NULL;
    for (int axis = window->rank - 1; axis >= 0; axis--) {
        oo_value *along = oo_build_window_coordinates(b, window, axis, pitch);
        indices = indices ? OO_EMIT(b, Add, along, indices) : along;
        pitch = OO_EMIT(b, Mul, pitch, oo_build_item(b, size, axis));
    }
    return indices;
}

oo_value *oo_build_cropped(oo_builder *b, oo_value *x, oo_value *size)
{
    oo_ints axes = oo_spatial_axes(b, x);
    oo_ints zeros = oo_repeated(b, 0, axes.count);
    oo_ints excess;
    if (oo_constant_ints(OO_EMIT(b, Sub, oo_build_spatial_size(b, x), size), &excess) &&
        oo_ints_equal(excess, zeros))
        return x;
    return OO_EMIT(b, Slice, x, oo_build_ints(b, zeros), size, oo_build_ints(b, axes));
}

/* Leaves out the lists that say nothing. */
static oo_value *convolve(oo_builder *b, oo_op op, const oo_window *window, oo_ints output_padding,
                          oo_value *x, oo_value *weights, int64_t groups)
{
    const struct {
        const char *name;
        oo_ints values;
        int64_t neutral;
    } lists[] = {
        {"dilations", window->dilations, 1},
        {"output_padding", output_padding, 0},
        {"pads", window->pads, 0},
        {"strides", window->strides, 1},
    };
    oo_attr attrs[1 + OO_COUNT(lists)] = {oo_attr_int("group", groups)};
    int count = 1;
    for (int i = 0; i < OO_COUNT(lists); i++)
        if (!oo_ints_equal(lists[i].values,
                           oo_repeated(b, lists[i].neutral, lists[i].values.count)))
            attrs[count++] = oo_attr_ints(lists[i].name, lists[i].values);
    return oo_build_value(b, op, (oo_attrs){attrs, count}, OO_OPERANDS(x, weights));
}

oo_value *oo_build_window_sums(oo_builder *b, const oo_window *window, oo_value *image,
                               oo_value *weights, int64_t groups)
{
    if (!window->pads.count)
        image = oo_build_window_padding(b, window, image, 2);
    return convolve(b, OO_OP_Conv, window, (oo_ints){0}, image, weights, groups);
}

/* Where the slack is known, attributes give the image's size exactly. */
static oo_value *spread_exactly(oo_builder *b, const oo_window *window, oo_value *placed,
                                oo_value *weights, int64_t groups)
{
    int rank = window->rank;
    oo_ints slack;
    if (!window->pads.count || !oo_window_slack(b, window, &slack))
        return NULL;
    int64_t *extra = OO_NEW_ARRAY(b->scratch, int64_t, rank);
    int64_t *pads = oo_memdup(b->scratch, window->pads.items, sizeof *pads * 2 * (size_t)rank);
    for (int i = 0; i < rank; i++) {
        if (slack.items[i] >= window->strides.items[i] || slack.items[i] < -INT32_MAX)
            return NULL;
        if (slack.items[i] > 0)
            extra[i] = slack.items[i];
        else
            pads[rank + i] -= slack.items[i];
    }
    oo_window exact = *window;
    exact.pads.items = pads;
    return convolve(b, OO_OP_ConvTranspose, &exact, (oo_ints){extra, rank}, placed, weights,
                    groups);
}

oo_value *oo_build_window_spread(oo_builder *b, const oo_window *window, oo_value *placed,
                                 oo_value *weights, int64_t groups)
{
    oo_value *exact = spread_exactly(b, window, placed, weights, groups);
    if (exact)
        return exact;
    /* Allow for the most slack there can be, and cut the image out. */
    int64_t *most = OO_NEW_ARRAY(b->scratch, int64_t, window->rank);
    for (int i = 0; i < window->rank; i++)
        most[i] = window->strides.items[i] - 1;
    oo_value *larger = convolve(b, OO_OP_ConvTranspose, window, (oo_ints){most, window->rank},
                                placed, weights, groups);
    if (window->pads.count)
        return oo_build_cropped(b, larger, window->image);
    return OO_EMIT(b, Slice, larger, window->begin, OO_EMIT(b, Add, window->begin, window->image),
                   oo_build_ints(b, oo_spatial_axes(b, placed)));
}
