/* Elementwise operators of one operand. */
#include "ir/eval/elementary.h"
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

#include <math.h>

static double round_to_even(double x)
{
    return fabs(x - trunc(x)) == 0.5 ? 2 * round(x / 2) : round(x);
}

static double softplus(double x)
{
    return (x > 0 ? x : 0) + oo_log1p(oo_exp(-fabs(x)));
}

/* Halving the exponent keeps results near the largest double from overflowing early. */
static double half_exp(double x)
{
    double root = oo_exp(x / 2);
    return root / 2 * root;
}

static double hyperbolic_sine(double x)
{
    return fabs(x) > 20 ? copysign(half_exp(fabs(x)), x) : (oo_expm1(x) - oo_expm1(-x)) / 2;
}

static double area_sine(double x)
{
    double a = fabs(x);
    return copysign(a > 1e9 ? oo_log(a) + M_LN2 : oo_log1p(a + a * a / (1 + sqrt(1 + a * a))), x);
}

static double area_cosine(double x)
{
    if (x < 1)
        return NAN;
    return x > 1e9 ? oo_log(x) + M_LN2 : oo_log1p(x - 1 + sqrt((x - 1) * (x + 1)));
}

static bool is_chosen_infinity(const oo_node *node, double x)
{
    return isinf(x) && oo_get_int(node, x > 0 ? "detect_positive" : "detect_negative", 1);
}

static double apply_to_real(const oo_node *node, double x)
{
    switch (node->op) {
    case OO_OP_Abs:
        return fabs(x);
    case OO_OP_Acos:
        return 2 * oo_atan(sqrt((1 - x) / (1 + x)));
    case OO_OP_Acosh:
        return area_cosine(x);
    case OO_OP_Asin:
        return oo_atan(x / sqrt((1 - x) * (1 + x)));
    case OO_OP_Asinh:
        return area_sine(x);
    case OO_OP_Atan:
        return oo_atan(x);
    case OO_OP_Atanh:
        return (oo_log1p(x) - oo_log1p(-x)) / 2;
    case OO_OP_Ceil:
        return ceil(x);
    case OO_OP_Cos:
        return oo_cos(x);
    case OO_OP_Cosh:
        return half_exp(x) + half_exp(-x);
    case OO_OP_Erf:
        return oo_erf(x);
    case OO_OP_Exp:
        return oo_exp(x);
    case OO_OP_Expm1:
        return oo_expm1(x);
    case OO_OP_Floor:
        return floor(x);
    case OO_OP_IsInf:
        return is_chosen_infinity(node, x);
    case OO_OP_IsNaN:
        return isnan(x) != 0;
    case OO_OP_LeakyRelu:
        return x < 0 ? x * oo_get_float(node, "alpha", 0) : x;
    case OO_OP_Log:
        return oo_log(x);
    case OO_OP_Log1p:
        return oo_log1p(x);
    case OO_OP_Neg:
        return -x;
    case OO_OP_Reciprocal:
        return 1 / x;
    case OO_OP_Relu:
        return x < 0 ? 0 : x;
    case OO_OP_Round:
        return round_to_even(x);
    case OO_OP_Sigmoid:
        return 1 / (1 + oo_exp(-x));
    case OO_OP_Sign:
        return (x > 0) - (x < 0);
    case OO_OP_Sin:
        return oo_sin(x);
    case OO_OP_Sinh:
        return hyperbolic_sine(x);
    case OO_OP_Softplus:
        return softplus(x);
    case OO_OP_Softsign:
        return x / (1 + fabs(x));
    case OO_OP_Sqrt:
        return sqrt(x);
    case OO_OP_Tan:
        return oo_sin(x) / oo_cos(x);
    default:
        return oo_tanh(x);
    }
}

static int64_t apply_to_integer(oo_op op, int64_t x, bool is_signed)
{
    bool negative = is_signed && x < 0;
    int64_t negated = (int64_t)(0 - (uint64_t)x);
    switch (op) {
    case OO_OP_Abs:
        return negative ? negated : x;
    case OO_OP_BitwiseNot:
        return ~x;
    case OO_OP_Neg:
        return negated;
    case OO_OP_Not:
        return !x;
    case OO_OP_Relu:
        return negative ? 0 : x;
    default:
        return negative ? -1 : x != 0;
    }
}

static bool is_trigonometric(oo_op op)
{
    return op == OO_OP_Sin || op == OO_OP_Cos || op == OO_OP_Tan;
}

bool oo_kernel_real_function(oo_eval *eval)
{
    oo_op op = eval->node->op;
    oo_dtype dtype = eval->outputs[0]->dtype;
    bool tests = op == OO_OP_IsInf || op == OO_OP_IsNaN;
    if (!oo_dtype_is_float(eval->inputs[0]->dtype) ||
        dtype != (tests ? OO_BOOL : eval->inputs[0]->dtype) ||
        eval->inputs[0]->count != eval->outputs[0]->count)
        return false;
    bool may_decline = is_trigonometric(op) || op == OO_OP_Sign;
    void *out = may_decline ? oo_eval_attempt(eval) : oo_eval_begin(eval);
    if (!out)
        return !may_decline;
    const oo_tensor *input = eval->inputs[0];
    double run[OO_RUN];
    for (oo_walk walk = oo_walk_start(oo_extent_of(input), NULL, 0); oo_walk_next(&walk);) {
        oo_load_reals(input, walk.done, 1, walk.length, run);
        for (int i = 0; i < walk.length; i++) {
            /* Runtimes disagree on the sign of NaN. */
            if (may_decline && (op == OO_OP_Sign ? isnan(run[i]) : fabs(run[i]) > OO_LARGEST_ANGLE))
                return false;
            run[i] = apply_to_real(eval->node, run[i]);
        }
        oo_store_reals(dtype, out, walk.done, walk.length, run);
    }
    return true;
}

bool oo_kernel_integer_function(oo_eval *eval)
{
    oo_dtype dtype = eval->outputs[0]->dtype;
    if (!oo_is_real(dtype) || oo_dtype_is_float(dtype) || eval->inputs[0]->dtype != dtype ||
        eval->inputs[0]->count != eval->outputs[0]->count)
        return false;
    void *out = oo_eval_begin(eval);
    bool is_signed = oo_dtype_is_signed(dtype);
    for (int64_t i = 0; out && i < eval->outputs[0]->count; i++)
        oo_store_int(
            dtype, out, i,
            apply_to_integer(eval->node->op, oo_tensor_int(eval->inputs[0], i), is_signed));
    return true;
}

bool oo_kernel_number_function(oo_eval *eval)
{
    return oo_dtype_is_float(eval->inputs[0]->dtype) ? oo_kernel_real_function(eval)
                                                     : oo_kernel_integer_function(eval);
}
