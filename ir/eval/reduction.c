/* Reductions and running totals. Floats accumulate as doubles, in the order of their elements. */
#include "ir/eval/elementary.h"
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

#include <math.h>

/* The input's elements in an order that brings each result's `length` terms together. */
typedef struct {
    oo_extent extent;
    oo_view view;
    int64_t length;
} grouping;

static bool group_terms(const oo_eval *eval, oo_ints axes, grouping *groups)
{
    oo_extent from = oo_extent_of(eval->inputs[0]);
    oo_view dense = oo_dense_view(&from);
    bool reduced[OO_EVAL_MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.items[i];
        if (!oo_normalize_axis(&axis, from.rank) || reduced[axis])
            return false;
        reduced[axis] = true;
    }
    *groups = (grouping){.length = 1};
    int64_t results = 1;
    for (int inner = 0; inner <= 1; inner++)
        for (int axis = 0; axis < from.rank; axis++)
            if (reduced[axis] == inner) {
                *(inner ? &groups->length : &results) *= from.dims[axis];
                groups->view.strides[groups->extent.rank] = dense.strides[axis];
                groups->extent.dims[groups->extent.rank++] = from.dims[axis];
            }
    return results == eval->outputs[0]->count;
}

static const oo_tensor *grouped_copy(const oo_eval *eval, const grouping *groups)
{
    void *payload;
    const oo_tensor *input = eval->inputs[0];
    const oo_tensor *copy =
        oo_tensor_new(eval->scratch, input->dtype, OO_INTS(input->count), &payload);
    oo_copy_view(input, groups->extent, groups->view, payload);
    return copy;
}

/* The place of the largest or smallest term; -1 if one is NaN, on which runtimes disagree. */
static int64_t find_extreme(const oo_tensor *terms, int64_t first, int64_t length, bool largest,
                            bool last_wins)
{
    bool is_float = oo_dtype_is_float(terms->dtype), is_signed = oo_dtype_is_signed(terms->dtype);
    int64_t best = 0;
    for (int64_t i = 0; i < length; i++) {
        int order;
        if (is_float) {
            double a = oo_tensor_double(terms, first + i),
                   b = oo_tensor_double(terms, first + best);
            if (isnan(a))
                return -1;
            order = (a > b) - (a < b);
        } else {
            int64_t a = oo_tensor_int(terms, first + i), b = oo_tensor_int(terms, first + best);
            bool greater = is_signed ? a > b : (uint64_t)a > (uint64_t)b;
            order = greater ? 1 : -(a != b);
        }
        if (order == (largest ? 1 : -1) || (order == 0 && last_wins))
            best = i;
    }
    return best;
}

static double accumulate_real(oo_op op, double total, double term)
{
    switch (op) {
    case OO_OP_CumProd:
    case OO_OP_ReduceProd:
        return total * term;
    case OO_OP_ReduceL1:
        return total + fabs(term);
    case OO_OP_ReduceL2:
    case OO_OP_ReduceSumSquare:
        return total + term * term;
    default:
        return total + term;
    }
}

/* False on overflow, where some runtimes wrap and others saturate. */
static bool accumulate_integer(oo_op op, oo_dtype dtype, int64_t *total, int64_t term)
{
    if (term < 0 && !oo_dtype_is_signed(dtype))
        return false;
    int64_t factor = op == OO_OP_ReduceL1 && term < 0 ? -1 : 1;
    if (__builtin_mul_overflow(term, op == OO_OP_ReduceSumSquare ? term : factor, &term))
        return false;
    bool product = op == OO_OP_ReduceProd || op == OO_OP_CumProd;
    if (product ? __builtin_mul_overflow(*total, term, total)
                : __builtin_add_overflow(*total, term, total))
        return false;
    int64_t largest = INT64_MAX >> (64 - oo_dtype_bits(dtype));
    return *total <= largest && *total >= -largest - 1;
}

static double log_sum_exp(const oo_tensor *terms, int64_t first, int64_t length)
{
    int64_t at = find_extreme(terms, first, length, true, false);
    double largest = at < 0 ? NAN : oo_tensor_double(terms, first + at), sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += oo_exp(oo_tensor_double(terms, first + i) - largest);
    return isinf(largest) ? largest : largest + oo_log(sum);
}

static double reduce_reals(oo_op op, const oo_tensor *terms, int64_t first, int64_t length)
{
    if (op == OO_OP_ReduceLogSumExp)
        return log_sum_exp(terms, first, length);
    double total = op == OO_OP_ReduceProd;
    for (int64_t i = 0; i < length; i++)
        total = accumulate_real(op, total, oo_tensor_double(terms, first + i));
    if (op == OO_OP_ReduceMean)
        return total / (double)length;
    if (op == OO_OP_ReduceL2)
        return sqrt(total);
    return op == OO_OP_ReduceLogSum ? oo_log(total) : total;
}

static bool reduce_group(const oo_eval *eval, const oo_tensor *terms, int64_t group, int64_t length)
{
    oo_op op = eval->node->op;
    int64_t first = group * length;
    if (op == OO_OP_ReduceMax || op == OO_OP_ReduceMin) {
        int64_t at = find_extreme(terms, first, length, op == OO_OP_ReduceMax, false);
        if (at >= 0)
            oo_copy_elements(terms->dtype, eval->payloads[0], group, terms->data, first + at, 1);
        return at >= 0;
    }
    if (oo_dtype_is_float(terms->dtype)) {
        double total = reduce_reals(op, terms, first, length);
        oo_store_reals(terms->dtype, eval->payloads[0], group, 1, &total);
        return true;
    }
    if (op == OO_OP_ReduceL2 || op == OO_OP_ReduceLogSum || op == OO_OP_ReduceLogSumExp)
        return false;
    int64_t total = op == OO_OP_ReduceProd;
    for (int64_t i = 0; i < length; i++)
        if (!accumulate_integer(op, terms->dtype, &total, oo_tensor_int(terms, first + i)))
            return false;
    oo_store_int(terms->dtype, eval->payloads[0], group,
                 op == OO_OP_ReduceMean ? total / length : total);
    return true;
}

bool oo_kernel_reduce(oo_eval *eval)
{
    oo_op op = eval->node->op;
    oo_dtype dtype = eval->outputs[0]->dtype;
    oo_ints axes;
    if (!oo_is_real(dtype) || eval->inputs[0]->dtype != dtype || !oo_eval_ints(eval, 1, &axes))
        return false;
    bool plain = op == OO_OP_ReduceSum || op == OO_OP_ReduceProd;
    bool extreme = op == OO_OP_ReduceMax || op == OO_OP_ReduceMin;
    if (axes.count == 0 && !oo_get_int(eval->node, "noop_with_empty_axes", 0))
        axes = oo_ints_range(eval->scratch, 0, eval->inputs[0]->rank);
    /* Runtimes disagree on whether reducing no axis still squares or takes the logarithm. */
    else if (axes.count == 0 && !plain && !extreme && op != OO_OP_ReduceMean)
        return false;
    grouping groups;
    if (!group_terms(eval, axes, &groups) || (groups.length == 0 && !plain))
        return false;
    bool may_decline = extreme || !oo_dtype_is_float(dtype);
    if (!(may_decline ? oo_eval_attempt(eval) : oo_eval_begin(eval)))
        return !may_decline;
    const oo_tensor *terms = grouped_copy(eval, &groups);
    for (int64_t group = 0; group < eval->outputs[0]->count; group++)
        if (!reduce_group(eval, terms, group, groups.length))
            return false;
    return true;
}

bool oo_kernel_arg_extreme(oo_eval *eval)
{
    grouping groups;
    if (!oo_is_real(eval->inputs[0]->dtype) || eval->outputs[0]->dtype != OO_INT64 ||
        !group_terms(eval, OO_INTS(oo_get_int(eval->node, "axis", 0)), &groups) ||
        groups.length == 0 || !oo_eval_attempt(eval))
        return false;
    const oo_tensor *terms = grouped_copy(eval, &groups);
    bool last_wins = oo_get_int(eval->node, "select_last_index", 0);
    for (int64_t group = 0; group < eval->outputs[0]->count; group++) {
        int64_t at = find_extreme(terms, group * groups.length, groups.length,
                                  eval->node->op == OO_OP_ArgMax, last_wins);
        if (at < 0)
            return false;
        oo_store_int(OO_INT64, eval->payloads[0], group, at);
    }
    return true;
}

/* log(exp(p) + exp(q)) */
static double add_logarithms(double p, double q)
{
    double high = p > q ? p : q, low = p > q ? q : p;
    return isinf(high) && !isnan(low) ? high : high + oo_log1p(oo_exp(low - high));
}

static bool accumulate_line(const oo_eval *eval, int64_t at, int64_t step, int64_t length)
{
    oo_op op = eval->node->op;
    const oo_tensor *input = eval->inputs[0];
    bool exclusive = oo_get_int(eval->node, "exclusive", 0);
    int64_t integer = op == OO_OP_CumProd;
    bool logarithms = op == OO_OP_LogCumSumExp;
    double real = logarithms ? -INFINITY : (double)integer;
    if (op == OO_OP_CumSum && !exclusive)
        real = -0.0; /* the one zero that leaves the sign of any other */
    for (int64_t i = 0; i < length; i++, at += step) {
        if (oo_dtype_is_float(input->dtype)) {
            double before = real, term = oo_tensor_double(input, at);
            real = logarithms ? add_logarithms(real, term) : accumulate_real(op, real, term);
            oo_store_reals(input->dtype, eval->payloads[0], at, 1, exclusive ? &before : &real);
            continue;
        }
        int64_t before = integer;
        if (!accumulate_integer(op, input->dtype, &integer, oo_tensor_int(input, at)))
            return false;
        oo_store_int(input->dtype, eval->payloads[0], at, exclusive ? before : integer);
    }
    return true;
}

bool oo_kernel_running_total(oo_eval *eval)
{
    const oo_tensor *input = eval->inputs[0];
    oo_ints axes = OO_INTS(oo_get_int(eval->node, "axis", 0));
    bool fits = eval->node->op == OO_OP_LogCumSumExp
                    ? oo_dtype_is_float(input->dtype)
                    : oo_is_real(input->dtype) && oo_eval_ints(eval, 1, &axes) && axes.count == 1;
    if (!fits || input->dtype != eval->outputs[0]->dtype || input->count != eval->outputs[0]->count)
        return false;
    int64_t axis = axes.items[0];
    if (!oo_normalize_axis(&axis, input->rank) || !oo_eval_attempt(eval))
        return false;
    int64_t length = input->dims[axis], inner = oo_span(input, (int)axis + 1, input->rank);
    bool reverse = oo_get_int(eval->node, "reverse", 0);
    for (int64_t line = 0; input->count && line < input->count / length; line++) {
        int64_t first = (line / inner * length + (reverse ? length - 1 : 0)) * inner + line % inner;
        if (!accumulate_line(eval, first, reverse ? -inner : inner, length))
            return false;
    }
    return true;
}
