/* Pools with a window, and Col2Im. */
#include "ir/build/sliding_window.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "ir/target/target.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/rule.h"

enum {
    FIRST_OPSET_THAT_SCATTERS_SUMS = 16
};

static oo_value *ranked(oo_backward *step, oo_value *x)
{
    return oo_build_ranked(step->b, x, oo_get_ints(step->node, "kernel_shape").count + 2);
}

static bool read_pool(oo_backward *step, oo_window *window)
{
    oo_ints kernel = oo_get_ints(step->node, "kernel_shape");
    int64_t taps = 0;
    step->why_not = "an attribute does not fit its input";
    if (!oo_element_count(kernel, &taps) || taps < 1 || taps > INT32_MAX)
        return false;
    oo_value *image = ranked(step, step->operands[0]);
    oo_value *placed = ranked(step, step->incoming[0]);
    return oo_window_of(step->b, step->node, image, placed, oo_build_ints(step->b, kernel), window);
}

/* A node like the pool, on another input; indices come in row-major order. */
static oo_node *pool_again(oo_builder *b, const oo_node *node, oo_value *x, int output_count)
{
    oo_attr *attrs = OO_NEW_ARRAY(b->scratch, oo_attr, node->attr_count);
    const oo_attr *order = oo_find_attr(node, "storage_order");
    int count = 0;
    for (int i = 0; i < node->attr_count; i++)
        if (&node->attrs[i] != order)
            attrs[count++] = node->attrs[i];
    return oo_build_node(b, node->op, (oo_attrs){attrs, count}, &x, 1, output_count);
}

/* Positions that lie a whole number of periods apart share no element. Returns how many classes
 * of positions that makes, or 0 if there are several and more than `most`. */
static int64_t disjoint_classes(const oo_node *node, const oo_window *window, int64_t most,
                                int64_t *periods)
{
    oo_ints kernel = oo_get_ints(node, "kernel_shape");
    int64_t classes = 1;
    for (int i = 0; i < window->rank; i++) {
        int64_t reach = (kernel.items[i] - 1) * window->dilations.items[i];
        int64_t places = oo_static_dim(oo_result(node, 0), i + 2);
        periods[i] = reach / window->strides.items[i] + 1;
        if (places > 0 && places < periods[i])
            periods[i] = places;
        if (periods[i] > 1 && periods[i] > most / classes)
            return 0;
        classes *= periods[i];
    }
    return classes;
}

static oo_value *of_class(oo_builder *b, oo_value *x, oo_ints periods, int64_t class)
{
    int64_t *starts = OO_NEW_ARRAY(b->scratch, int64_t, periods.count);
    for (int i = 0; i < periods.count; i++) {
        starts[i] = class % periods.items[i];
        class /= periods.items[i];
    }
    return OO_EMIT(b, Slice, x, oo_build_ints(b, (oo_ints){starts, periods.count}),
                   oo_build_ints(b, oo_repeated(b, INT64_MAX, periods.count)),
                   oo_build_ints(b, oo_spatial_axes(b, x)), oo_build_ints(b, periods));
}

/* Overlapping windows may choose one element twice. Where the opset cannot add while it scatters,
 * a scatter for each class of disjoint windows saves sorting the indices. */
static oo_value *scatter_to_maxima(oo_backward *step, const oo_window *window, oo_value *indices)
{
    oo_builder *b = step->b;
    oo_value *x = step->operands[0];
    oo_value *gradient = ranked(step, step->incoming[0]);
    int64_t *periods = OO_NEW_ARRAY(b->scratch, int64_t, window->rank);
    int64_t most = oo_target_tuning(b->ctx, OO_TUNING_max_pool_gradient_most_scatters);
    int64_t classes = disjoint_classes(step->node, window, most, periods);
    if (classes == 1)
        return oo_build_put_at(b, gradient, indices, x);
    if (!classes || oo_builder_opset(b) >= FIRST_OPSET_THAT_SCATTERS_SUMS)
        return oo_build_add_at(b, gradient, indices, x);
    oo_value **parts = OO_NEW_ARRAY(b->scratch, oo_value *, classes);
    for (int i = 0; i < classes; i++) {
        oo_value *chosen = of_class(b, indices, (oo_ints){periods, window->rank}, i);
        parts[i] = oo_build_put_at(b, of_class(b, gradient, (oo_ints){periods, window->rank}, i),
                                   chosen, x);
    }
    return oo_build_value(b, OO_OP_Sum, OO_NO_ATTRS, parts, (int)classes);
}

/* The forward node's own, where it can give them in row-major order and a known rank. */
static oo_value *indices_of_maxima(oo_backward *step)
{
    oo_node *node = step->node;
    oo_value *x = step->operands[0];
    if (oo_target_has(step->b->ctx, OO_QUIRK_max_pool_is_slower_with_indices) ||
        node->schema->max_outputs < 2 || oo_get_int(node, "storage_order", 0) || oo_rank(x) < 0)
        return pool_again(step->b, node, ranked(step, x), 2)->outputs[1];
    oo_value *indices = oo_ensure_output(node, 1);
    oo_infer_node(node);
    return indices;
}

/* The first of equal maxima takes the whole gradient. */
static bool differentiate_max_pool(oo_backward *step)
{
    oo_window window;
    if (!read_pool(step, &window))
        return false;
    step->outgoing[0] = scatter_to_maxima(step, &window, indices_of_maxima(step));
    return true;
}

/* `value` everywhere, as one channel of one sample. */
static oo_value *plane(oo_builder *b, double value, oo_value *like, oo_value *size)
{
    oo_value *shape = oo_build_concat(b, 0, OO_OPERANDS(oo_build_ints(b, OO_INTS(1, 1)), size));
    return oo_build_filled(b, value, like, shape);
}

/* Adds each element of `placed`, times `share`, to all that its window covers in an image like x.
 * Channels join the batch, so that their number need not be known. */
static oo_value *spread_evenly(oo_builder *b, const oo_window *window, oo_value *placed,
                               double share, oo_value *x)
{
    placed = oo_build_ranked(b, placed, window->rank + 2);
    oo_value *planes =
        oo_build_merged(b, placed, oo_joined(b, OO_INTS(2, 0), oo_repeated(b, 1, window->rank)));
    oo_value *weights = plane(b, share, placed, window->kernel);
    return oo_build_reshape_like(b, oo_build_window_spread(b, window, planes, weights, 1), x);
}

/* How many elements of the image each position covers. */
static oo_value *count_inside(oo_builder *b, const oo_window *window, oo_value *ones,
                              bool overhangs)
{
    oo_window longer = *window;
    if (overhangs && window->pads.count) {
        int64_t *pads = OO_NEW_ARRAY(b->scratch, int64_t, window->pads.count);
        for (int i = 0; i < window->pads.count; i++)
            pads[i] = window->pads.items[i] +
                      (i < window->rank ? 0 : window->strides.items[i - window->rank] - 1);
        longer.pads.items = pads;
    }
    oo_value *counts = oo_build_window_sums(b, &longer, ones, plane(b, 1, ones, window->kernel), 1);
    return overhangs ? oo_build_cropped(b, counts, window->places) : counts;
}

static bool may_overhang(oo_builder *b, const oo_node *node, const oo_window *window)
{
    oo_ints slack;
    if (!oo_get_int(node, "ceil_mode", 0))
        return false;
    if (!oo_window_slack(b, window, &slack))
        return true;
    for (int i = 0; i < slack.count; i++)
        if (slack.items[i] < 0)
            return true;
    return false;
}

static bool differentiate_average_pool(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_value *x = step->operands[0];
    oo_value *gradient = step->incoming[0];
    oo_window window;
    if (!read_pool(step, &window))
        return false;
    bool counts_padding = oo_get_int(step->node, "count_include_pad", 0);
    bool overhangs = may_overhang(b, step->node, &window);
    int64_t divisor = 1;
    if (!overhangs &&
        (counts_padding || oo_ints_equal(window.pads, oo_repeated(b, 0, 2 * window.rank)))) {
        oo_element_count(oo_get_ints(step->node, "kernel_shape"), &divisor);
    } else {
        oo_value *ones = plane(b, 1, x, window.image);
        gradient = OO_EMIT(b, Div, gradient, count_inside(b, &window, ones, overhangs));
        /* Runtimes differ in whether an overhang counts as padding, so the pool itself is asked. */
        if (counts_padding)
            gradient = OO_EMIT(b, Mul, gradient, pool_again(b, step->node, ones, 1)->outputs[0]);
        oo_assume_shape(gradient, step->incoming[0]);
    }
    step->outgoing[0] = spread_evenly(b, &window, gradient, 1 / (double)divisor, x);
    return true;
}

/* sign(x) * |x|^(p - 1) */
static oo_value *power_slope(oo_builder *b, oo_value *x, int64_t p)
{
    if (p == 1)
        return OO_EMIT(b, Sign, x);
    oo_value *size = p % 2 ? OO_EMIT(b, Abs, x) : x;
    if (p <= 3)
        return p == 2 ? x : OO_EMIT(b, Mul, x, size);
    return OO_EMIT(b, Mul, x, OO_EMIT(b, Pow, size, oo_build_scalar_like(b, (double)(p - 2), x)));
}

/* A window of zeros passes no gradient. */
static bool differentiate_lp_pool(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_window window;
    int64_t p = oo_get_int(step->node, "p", 2);
    bool global = step->node->op == OO_OP_GlobalLpPool;
    if (p < 1 || (!global && !read_pool(step, &window)))
        return false;
    oo_value *x = oo_build_widened(b, step->operands[0]);
    oo_value *norm = oo_build_widened(b, step->node->outputs[0]);
    oo_value *share = oo_build_widened(b, step->incoming[0]);
    if (p > 1) {
        norm = OO_EMIT(b, Where, oo_build_cast(b, norm, OO_BOOL), norm,
                       oo_build_scalar_like(b, 1, norm));
        share = OO_EMIT(b, Div, share, power_slope(b, norm, p));
    }
    if (!global)
        share = spread_evenly(b, &window, share, 1, x);
    step->outgoing[0] =
        oo_build_cast_like(b, OO_EMIT(b, Mul, share, power_slope(b, x, p)), step->operands[0]);
    return true;
}

static bool differentiate_col2im(oo_backward *step)
{
    oo_builder *b = step->b;
    oo_window window;
    step->why_not = "its number of spatial axes is not known, or an attribute does not fit it";
    if (!oo_window_over(b, step->node, step->operands[1], step->operands[2], &window) ||
        oo_rank(step->incoming[0]) != window.rank + 2)
        return false;
    oo_value *padded = oo_build_window_padding(b, &window, step->incoming[0], 2);
    oo_value *indices = OO_EMIT_WITH(b, Flatten, OO_ATTRS(oo_attr_int("axis", window.rank)),
                                     oo_build_window_indices(b, &window));
    oo_value *columns = OO_EMIT_WITH(b, Gather, OO_ATTRS(oo_attr_int("axis", 2)),
                                     oo_build_merged(b, padded, OO_INTS(1, 1, window.rank)),
                                     oo_build_transpose(b, indices, OO_INTS(1, 0)));
    step->outgoing[0] = oo_build_reshape_like(b, columns, step->operands[0]);
    return true;
}

const oo_rule oo_rules_pool_gradients[] = {
    {"MaxPool", "grad", OO_OP_MaxPool, .differentiate = differentiate_max_pool},
    {"AveragePool", "grad", OO_OP_AveragePool, .differentiate = differentiate_average_pool},
    {"LpPool", "grad", OO_OP_LpPool, .differentiate = differentiate_lp_pool},
    {"GlobalLpPool", "grad", OO_OP_GlobalLpPool, .differentiate = differentiate_lp_pool},
    {"Col2Im", "grad", OO_OP_Col2Im, .differentiate = differentiate_col2im},
    {0},
};
