/* Finds the numbers that were computed from an old size, such as the divisor of a mean written as
 * a sum. Such a constant may also equal the size by chance, so it is refused and never followed. */
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "passes/surgery/set_shapes/factors.h"
#include "passes/training/batch_statistics.h"
#include "passes/training/probabilities.h"

#include <math.h>

static void add_axis(oo_freer *f, oo_count *count, const oo_value *value, int64_t axis)
{
    const oo_factors *factors = oo_factors_on(f, value, axis);
    for (int i = 0; factors && i < factors->count; i++)
        if (oo_dim_is_constant(factors->items[i].size, NULL))
            OO_PUSH(f->scratch, &count->changed, factors->items[i]);
    if (oo_old_size(f, value, axis) > 0)
        count->total *= (double)oo_old_size(f, value, axis);
}

/* A copy that may grow. */
static oo_count count_of(oo_freer *f, const oo_value *value)
{
    const oo_count *old = &oo_trace_of(f, value)->count;
    oo_count count = {.total = old->total ? old->total : 1, .is_mean = old->is_mean};
    for (int i = 0; i < old->changed.count; i++)
        OO_PUSH(f->scratch, &count.changed, old->changed.items[i]);
    return count;
}

static oo_count count_reduction(oo_freer *f, const oo_node *node)
{
    const oo_value *x = oo_input(node, 0);
    oo_count count = count_of(f, x);
    count.is_mean = node->op == OO_OP_ReduceMean && (count.is_mean || !count.changed.count);
    oo_ints axes = {0};
    bool is_known = oo_reduced_axes(node, &axes);
    for (int axis = 0; axis < oo_rank(x); axis++)
        if (!is_known || oo_ints_contain(axes, axis))
            add_axis(f, &count, x, axis);
    return count;
}

static int axes_of_size(const oo_value *value, const oo_dim *size)
{
    int count = 0;
    for (int axis = 0; axis < oo_rank(value); axis++)
        count += oo_dim_of(value, axis) == size;
    return count;
}

static oo_count count_product(oo_freer *f, const oo_node *node)
{
    oo_count count = {.total = 1};
    if (node->op != OO_OP_Einsum) {
        add_axis(f, &count, oo_input(node, 0), oo_summed_axis(node));
        return count;
    }
    const oo_value *result = oo_result(node, 0);
    oo_map summed = {.arena = f->scratch}; /* by size, since operands share their labels */
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *x = oo_input(node, i);
        for (int axis = 0; axis < oo_rank(x); axis++) {
            const oo_dim *size = oo_dim_of(x, axis);
            void **slot = oo_map_pointer_slot(&summed, size);
            if (*slot || axes_of_size(x, size) <= axes_of_size(result, size))
                continue;
            *slot = f;
            add_axis(f, &count, x, axis);
        }
    }
    return count;
}

/* A factor, to the precision of its type. */
typedef struct {
    double value, tolerance;
} scale;

static bool is_near(scale s, double expected)
{
    return expected > 0 && fabs(fabs(s.value) - expected) <= s.tolerance * expected;
}

static scale inverse(scale s)
{
    return (scale){1 / s.value, s.tolerance};
}

/* A mean is turned into a sum, or into an unbiased estimate. A sum is turned into either mean,
 * perhaps with another divisor merged in, or is divided by the root. */
static bool comes_from(scale factor, double n, bool is_mean)
{
    if (isinf(factor.value))
        return n == 1; /* divided by n - 1 */
    if (is_mean)
        return n > 1 && (is_near(factor, n) || is_near(factor, n / (n - 1)));
    scale divisor = inverse(factor);
    if (n <= 1)
        return is_near(divisor, n);
    return is_near(divisor, n * round(fabs(divisor.value) / n)) || is_near(divisor, n - 1) ||
           is_near(divisor, sqrt(n));
}

static void check_scale(oo_freer *f, const oo_node *node, const oo_count *count, scale factor)
{
    if (!count->changed.count || isnan(factor.value) || factor.value == 0)
        return;
    bool suspect = comes_from(factor, count->total, count->is_mean);
    for (int i = 0; i < count->changed.count; i++) {
        int64_t size = 0;
        oo_dim_is_constant(count->changed.items[i].size, &size);
        suspect |= comes_from(factor, (double)size, count->is_mean);
    }
    bool divides = fabs(factor.value) <= 1;
    if (suspect)
        oo_refuse_to_free(
            f, node,
            oo_format(f->scratch,
                      "it %s a %s over a changed axis by %g, which may come from the old size",
                      divides ? "divides" : "multiplies", count->is_mean ? "mean" : "sum",
                      divides ? 1 / factor.value : factor.value));
}

/* NaN unless all its elements are one number, which does not follow the new sizes. */
static scale constant_scale(oo_freer *f, const oo_value *value)
{
    oo_dtype dtype = oo_dtype_of(value);
    scale s = {NAN, dtype == OO_BFLOAT16 ? 4e-3 : dtype == OO_FLOAT16 ? 5e-4 : 1e-5};
    if (oo_trace_of(f, value)->from_input ||
        (!oo_dtype_is_float(dtype) && !oo_dtype_is_integer(dtype)))
        return s;
    oo_arena *arena = oo_arena_open(f->ctx);
    const oo_tensor *tensor = oo_evaluate_unchanged(f, arena, value);
    for (int64_t i = 0; tensor && i < tensor->count && (i == 0 || !isnan(s.value)); i++)
        s.value =
            i == 0 || oo_tensor_double(tensor, i) == s.value ? oo_tensor_double(tensor, i) : NAN;
    oo_arena_close(arena);
    return s;
}

/* `node` may scale the terms of the sum, or the sum itself. */
static void check_scaling(oo_freer *f, const oo_node *node, const oo_count *count)
{
    if (!node || !count->changed.count)
        return;
    if (node->op == OO_OP_Div)
        check_scale(f, node, count, inverse(constant_scale(f, oo_input(node, 1))));
    for (int i = 0; node->op == OO_OP_Mul && i < 2; i++)
        check_scale(f, node, count, constant_scale(f, oo_input(node, i)));
}

static void check_terms(oo_freer *f, const oo_node *sum, const oo_count *count)
{
    for (int i = 0; !count->is_mean && i < sum->input_count; i++)
        if (oo_input(sum, i))
            check_scaling(f, oo_input(sum, i)->producer, count);
    if (oo_get_float(sum, "alpha", 1) != 1)
        check_scale(f, sum, count, (scale){oo_get_float(sum, "alpha", 1), 1e-5});
}

static bool is_divided(const oo_value *value)
{
    OO_FOR_EACH_USE (use, value)
        if (use->node && use->node->op == OO_OP_Div)
            return true;
    return false;
}

/* Exporters drop a division by 1, so a sum over one place may have been a mean. Attention's is one
 * already. The changed sizes from `first` on are those that this node sums over. */
static void check_single_term(oo_freer *f, const oo_node *sum, const oo_count *count, int first)
{
    const oo_value *result = oo_result(sum, 0);
    for (int i = 0; i < count->changed.count; i++)
        if (i >= first && oo_dim_is(count->changed.items[i].size, 1) &&
            oo_dtype_is_float(oo_dtype_of(result)) && !is_divided(result) &&
            (sum->op == OO_OP_ReduceSum ||
             !oo_source_of_probabilities(f->scratch, oo_input(sum, 0))))
            oo_refuse_to_free(f, sum,
                              "it sums over a changed axis whose old size of 1 does not show "
                              "whether a mean was meant");
}

/* The count lasts until the value is spread over other elements, or becomes another layer's. */
static oo_count pass_count(oo_freer *f, const oo_node *node)
{
    if (oo_has_trait(node, OO_KEEPS_ALL_ELEMENTS | OO_CONVERTS))
        return oo_trace_of(f, oo_input(node, 0))->count;
    oo_count kept = {0};
    for (int i = 0; oo_has_trait(node, OO_ELEMENTWISE) && i < node->input_count; i++) {
        const oo_count *count = &oo_trace_of(f, oo_input(node, i))->count;
        check_scaling(f, node, count);
        if (!kept.changed.count && oo_same_shape(oo_input(node, i), oo_result(node, 0)))
            kept = *count;
    }
    return kept;
}

/* The training passes fold what they compute from constant sizes, such as a mean's gradient. */
static void check_training(oo_freer *f, const oo_node *node)
{
    const oo_trace *trace = oo_trace_of(f, oo_result(node, 0));
    bool is_backward = oo_notes_get(node->notes, OO_FORWARD_KEY) && (trace->reached || trace->axes);
    if (!is_backward && (!oo_notes_get(node->notes, OO_BIASED_KEY) || trace->follows))
        return;
    const char *pass = is_backward ? "joint" : "mode";
    oo_raise(f->ctx, (oo_diagnostic){
                         .status = OO_ERROR_PASS,
                         .message = oo_format(f->scratch, "cannot carry the new sizes through %s",
                                              oo_node_label(f->scratch, node)),
                         .place = oo_graph_place(f->scratch, node->graph),
                         .why = oo_format(f->scratch, "%s made it for the old sizes", pass),
                         .hint = oo_format(f->scratch, "put set-shapes before %s", pass),
                     });
}

void oo_require_no_old_count(oo_freer *f, const oo_node *node)
{
    check_training(f, node);
    if (!oo_result(node, 0))
        return;
    oo_count *count = &oo_trace_of(f, oo_result(node, 0))->count;
    if (oo_has_trait(node, OO_ADDS_UP)) {
        *count = count_reduction(f, node);
        if (node->op == OO_OP_ReduceSum)
            check_single_term(f, node, count,
                              oo_trace_of(f, oo_input(node, 0))->count.changed.count);
        check_terms(f, node, count);
    } else if (oo_has_trait(node, OO_MULTIPLIES_MATRICES)) {
        *count = count_product(f, node);
        check_single_term(f, node, count, 0);
        check_terms(f, node, count);
    } else {
        *count = pass_count(f, node);
    }
}
