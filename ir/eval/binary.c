/* Elementwise operators that broadcast: arithmetic, comparison, logic and selection.
 *
 * Floats are computed as doubles. Those have over twice the digits of any narrower type, so a sum,
 * product or quotient that is rounded again is the one that the narrow type would give. */
#include "ir/eval/elementary.h"
#include "ir/eval/kernels.h"
#include "ir/eval/strides.h"

#include <math.h>
#include <string.h>

/* One view for each input; NULL if they do not broadcast to the result. */
static oo_view *broadcast_inputs(const oo_eval *eval)
{
    oo_extent extent = oo_extent_of(eval->outputs[0]);
    oo_view *views = OO_NEW_ARRAY(eval->scratch, oo_view, (size_t)eval->input_count);
    for (int i = 0; i < eval->input_count; i++)
        if (!eval->inputs[i] || !oo_broadcast_view(eval->inputs[i], &extent, &views[i]))
            return NULL;
    return views;
}

static oo_walk walk_result(const oo_eval *eval, oo_view *views)
{
    return oo_walk_start(oo_extent_of(eval->outputs[0]), views, eval->input_count);
}

static bool is_comparison(oo_op op)
{
    return op == OO_OP_Equal || op == OO_OP_Less || op == OO_OP_LessOrEqual ||
           op == OO_OP_Greater || op == OO_OP_GreaterOrEqual;
}

/* NaN wins in both. */
static inline double smaller(double a, double b)
{
    return b < a || isnan(b) ? b : a;
}

static inline double larger(double a, double b)
{
    return b > a || isnan(b) ? b : a;
}

/* From this version, Mod floors floats too, and BitShift takes any distance. */
enum {
    FIRST_TOTAL_VERSION = 28
};

#define EACH(result)                                                                               \
    for (int i = 0; i < count; i++)                                                                \
        a[i] = (result);                                                                           \
    break

static void combine_reals(oo_op op, double *restrict a, const double *restrict b, int count)
{
    switch (op) {
    case OO_OP_Div:
        EACH(a[i] / b[i]);
    case OO_OP_Equal:
        EACH(a[i] == b[i]);
    case OO_OP_Greater:
        EACH(a[i] > b[i]);
    case OO_OP_GreaterOrEqual:
        EACH(a[i] >= b[i]);
    case OO_OP_Less:
        EACH(a[i] < b[i]);
    case OO_OP_LessOrEqual:
        EACH(a[i] <= b[i]);
    case OO_OP_Max:
        EACH(larger(a[i], b[i]));
    case OO_OP_Min:
        EACH(smaller(a[i], b[i]));
    case OO_OP_Mod:
        EACH(fmod(a[i], b[i]));
    case OO_OP_Mul:
        EACH(a[i] * b[i]);
    case OO_OP_Pow:
        EACH(oo_pow(a[i], b[i]));
    case OO_OP_PRelu:
        EACH(a[i] < 0 ? a[i] * b[i] : a[i]);
    case OO_OP_Sub:
        EACH(a[i] - b[i]);
    default:
        EACH(a[i] + b[i]);
    }
}

/* From remainders with the dividend's sign to those with the divisor's. */
static void floor_remainders(double *restrict rest, const double *restrict b, int count)
{
    for (int i = 0; i < count; i++)
        if (rest[i] == 0)
            rest[i] = copysign(0, b[i]);
        else if ((rest[i] < 0) != (b[i] < 0))
            rest[i] += b[i];
}

static void combine_floats(oo_op op, float *restrict a, const float *restrict b, int count)
{
    switch (op) {
    case OO_OP_Div:
        EACH(a[i] / b[i]);
    case OO_OP_Mul:
        EACH(a[i] * b[i]);
    case OO_OP_Sub:
        EACH(a[i] - b[i]);
    default:
        EACH(a[i] + b[i]);
    }
    for (int i = 0; i < count; i++)
        a[i] = isnan(a[i]) ? NAN : a[i];
}

/* Along a run, a broadcast operand either is consecutive or stays at one element. */
static void load_floats(const oo_eval *eval, const oo_walk *walk, int input, float *run)
{
    bool repeats = oo_walk_step(walk, input) == 0;
    oo_copy_elements(OO_FLOAT, run, 0, eval->inputs[input]->data, walk->views[input].at,
                     repeats ? 1 : walk->length);
    float first = run[0];
    for (int i = 1, end = repeats ? walk->length : 0; i < end; i++)
        run[i] = first;
}

/* Scaling a weight is common enough to be spared the trip through doubles. */
static bool compute_floats(oo_eval *eval, oo_view *views)
{
    void *out = oo_eval_begin_in_place(eval);
    float a[OO_RUN], b[OO_RUN];
    for (oo_walk walk = walk_result(eval, views); out && oo_walk_next(&walk);) {
        load_floats(eval, &walk, 0, a);
        load_floats(eval, &walk, 1, b);
        combine_floats(eval->node->op, a, b, walk.length);
        oo_copy_elements(OO_FLOAT, out, walk.done, a, 0, walk.length);
    }
    return true;
}

/* Only whole and half powers are good to a double's last digits. */
static bool has_plain_exponents(oo_eval *eval)
{
    const oo_tensor *exponents = oo_eval_load(eval, 1);
    for (int64_t i = 0; exponents && i < exponents->count; i++) {
        double y = oo_tensor_double(exponents, i);
        if (y != trunc(y) && y != 0.5)
            return false;
    }
    return exponents != NULL;
}

static bool compute_reals(oo_eval *eval, oo_view *views)
{
    oo_op op = eval->node->op;
    oo_dtype dtype = eval->outputs[0]->dtype;
    if (dtype == OO_FLOAT &&
        (op == OO_OP_Add || op == OO_OP_Sub || op == OO_OP_Mul || op == OO_OP_Div))
        return compute_floats(eval, views);
    bool floors = op == OO_OP_Mod && !oo_get_int(eval->node, "fmod", 0);
    if (floors && eval->node->schema->since < FIRST_TOTAL_VERSION)
        return false;
    if (op == OO_OP_Pow && dtype == OO_DOUBLE && !has_plain_exponents(eval))
        return false;
    void *out = oo_eval_begin_in_place(eval);
    double a[OO_RUN], b[OO_RUN];
    for (oo_walk walk = walk_result(eval, views); out && oo_walk_next(&walk);) {
        oo_load_reals(eval->inputs[0], views[0].at, oo_walk_step(&walk, 0), walk.length, a);
        for (int k = 1; k < eval->input_count; k++) {
            oo_load_reals(eval->inputs[k], views[k].at, oo_walk_step(&walk, k), walk.length, b);
            combine_reals(op, a, b, walk.length);
            if (floors)
                floor_remainders(a, b, walk.length);
        }
        for (int i = 0; op == OO_OP_Mean && i < walk.length; i++)
            a[i] /= eval->input_count;
        oo_store_reals(dtype, out, walk.done, walk.length, a);
    }
    return true;
}

static bool is_less(int64_t a, int64_t b, bool is_signed)
{
    return is_signed ? a < b : (uint64_t)a < (uint64_t)b;
}

/* For the operators that are defined everywhere. Overflow wraps. */
static int64_t combine_integers(oo_op op, int64_t a, int64_t b, bool is_signed)
{
    switch (op) {
    case OO_OP_And:
        return a && b;
    case OO_OP_BitwiseAnd:
        return a & b;
    case OO_OP_BitwiseOr:
        return a | b;
    case OO_OP_BitwiseXor:
        return a ^ b;
    case OO_OP_Equal:
        return a == b;
    case OO_OP_Greater:
        return is_less(b, a, is_signed);
    case OO_OP_GreaterOrEqual:
        return !is_less(a, b, is_signed);
    case OO_OP_Less:
        return is_less(a, b, is_signed);
    case OO_OP_LessOrEqual:
        return !is_less(b, a, is_signed);
    case OO_OP_Max:
        return is_less(a, b, is_signed) ? b : a;
    case OO_OP_Min:
        return is_less(a, b, is_signed) ? a : b;
    case OO_OP_Mul:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case OO_OP_Or:
        return a || b;
    case OO_OP_PRelu:
        return is_less(a, 0, is_signed) ? (int64_t)((uint64_t)a * (uint64_t)b) : a;
    case OO_OP_Sub:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case OO_OP_Xor:
        return !a != !b;
    default:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    }
}

static int64_t largest_signed(oo_dtype dtype)
{
    return INT64_MAX >> (64 - oo_dtype_bits(dtype));
}

static bool divide(const oo_node *node, oo_dtype dtype, int64_t *a, int64_t b)
{
    bool quotient = node->op == OO_OP_Div;
    if (b == 0)
        return false;
    if (!oo_dtype_is_signed(dtype)) {
        *a = (int64_t)(quotient ? (uint64_t)*a / (uint64_t)b : (uint64_t)*a % (uint64_t)b);
        return true;
    }
    if (b == -1 && *a == -largest_signed(dtype) - 1)
        return false;
    *a = quotient ? *a / b : *a % b;
    if (!quotient && *a != 0 && (*a < 0) != (b < 0) && !oo_get_int(node, "fmod", 0))
        *a += b;
    return true;
}

/* Some runtimes go through doubles, and agree only as far as those are exact. */
static bool raise_to_power(oo_dtype dtype, int64_t *base, int64_t exponent)
{
    int64_t limit = oo_dtype_bits(dtype) == 64 ? INT64_C(1) << 53 : largest_signed(dtype);
    if (exponent < 0 || exponent > 64)
        return false;
    int64_t power = 1;
    for (int64_t i = 0; i < exponent; i++)
        if (__builtin_mul_overflow(power, *base, &power) || power > limit || power < -limit)
            return false;
    *base = power;
    return true;
}

static bool shift(const oo_node *node, oo_dtype dtype, int64_t *a, int64_t distance)
{
    bool left = oo_attr_is(node, "direction", "LEFT");
    uint64_t bits = (uint64_t)*a;
    uint64_t fill = !left && oo_dtype_is_signed(dtype) && *a < 0 ? UINT64_MAX : 0;
    if (distance < 0 || distance >= oo_dtype_bits(dtype)) {
        *a = (int64_t)fill;
        return node->schema->since >= FIRST_TOTAL_VERSION;
    }
    *a = (int64_t)(left ? bits << distance : ((bits ^ fill) >> distance) ^ fill);
    return true;
}

static bool is_partial(oo_op op)
{
    return op == OO_OP_Div || op == OO_OP_Mod || op == OO_OP_Pow || op == OO_OP_BitShift;
}

static bool combine_partially(const oo_node *node, oo_dtype dtype, int64_t *a, int64_t b)
{
    if (node->op == OO_OP_Pow)
        return raise_to_power(dtype, a, b);
    return node->op == OO_OP_BitShift ? shift(node, dtype, a, b) : divide(node, dtype, a, b);
}

static bool has_whole_exponents(oo_eval *eval)
{
    const oo_tensor *exponents = oo_eval_load(eval, 1);
    for (int64_t i = 0; exponents && i < exponents->count; i++) {
        double y = oo_tensor_double(exponents, i);
        if (y != trunc(y) || fabs(y) > INT32_MAX)
            return false;
    }
    return exponents != NULL;
}

static bool compute_integers(oo_eval *eval, oo_view *views)
{
    oo_op op = eval->node->op;
    oo_dtype dtype = eval->inputs[0]->dtype;
    if (op == OO_OP_Pow && !has_whole_exponents(eval))
        return false;
    bool partial = is_partial(op), is_signed = oo_dtype_is_signed(dtype);
    void *out = partial ? oo_eval_attempt(eval) : oo_eval_begin(eval);
    if (!out)
        return !partial;
    int64_t a[OO_RUN], b[OO_RUN];
    for (oo_walk walk = walk_result(eval, views); oo_walk_next(&walk);) {
        oo_load_ints(eval->inputs[0], views[0].at, oo_walk_step(&walk, 0), walk.length, a);
        for (int k = 1; k < eval->input_count; k++) {
            oo_load_ints(eval->inputs[k], views[k].at, oo_walk_step(&walk, k), walk.length, b);
            for (int i = 0; i < walk.length; i++)
                if (!partial)
                    a[i] = combine_integers(op, a[i], b[i], is_signed);
                else if (!combine_partially(eval->node, dtype, &a[i], b[i]))
                    return false;
        }
        oo_store_ints(eval->outputs[0]->dtype, out, walk.done, walk.length, a);
    }
    return true;
}

static bool compare_strings(oo_eval *eval, oo_view *views)
{
    void *out = oo_eval_begin(eval);
    const oo_bytes *left = eval->inputs[0]->data, *right = eval->inputs[1]->data;
    for (oo_walk walk = walk_result(eval, views); out && oo_walk_next(&walk);)
        for (int i = 0; i < walk.length; i++) {
            oo_bytes a = left[views[0].at + i * oo_walk_step(&walk, 0)];
            oo_bytes b = right[views[1].at + i * oo_walk_step(&walk, 1)];
            bool equal = a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
            oo_store_int(OO_BOOL, out, walk.done + i, equal);
        }
    return true;
}

static bool has_allowed_types(const oo_eval *eval)
{
    oo_op op = eval->node->op;
    for (int i = 0; i < eval->input_count; i++) {
        oo_dtype dtype = eval->inputs[i]->dtype;
        if (!((oo_schema_input(eval->node->schema, i)->tensors >> dtype) & 1) ||
            (dtype != eval->inputs[0]->dtype && op != OO_OP_Pow))
            return false;
    }
    return eval->outputs[0]->dtype == (is_comparison(op) ? OO_BOOL : eval->inputs[0]->dtype);
}

bool oo_kernel_broadcast(oo_eval *eval)
{
    oo_view *views = broadcast_inputs(eval);
    if (!views || !has_allowed_types(eval))
        return false;
    oo_dtype dtype = eval->inputs[0]->dtype;
    if (dtype == OO_STRING)
        return compare_strings(eval, views);
    return oo_dtype_is_float(dtype) ? compute_reals(eval, views) : compute_integers(eval, views);
}

bool oo_kernel_where(oo_eval *eval)
{
    oo_dtype dtype = eval->outputs[0]->dtype;
    oo_view *views = broadcast_inputs(eval);
    if (!views || eval->inputs[0]->dtype != OO_BOOL || eval->inputs[1]->dtype != dtype ||
        eval->inputs[2]->dtype != dtype)
        return false;
    void *out = oo_eval_begin(eval);
    for (oo_walk walk = walk_result(eval, views); out && oo_walk_next(&walk);)
        for (int i = 0; i < walk.length; i++) {
            int k =
                oo_tensor_int(eval->inputs[0], views[0].at + i * oo_walk_step(&walk, 0)) ? 1 : 2;
            oo_copy_elements(dtype, out, walk.done + i, eval->inputs[k]->data,
                             views[k].at + i * oo_walk_step(&walk, k), 1);
        }
    return true;
}

static const oo_tensor *clip_bound(const oo_eval *eval, int index)
{
    const oo_moved_operand *moved = oo_operand_in_attr(eval->node->schema, index);
    const oo_attr *attr = moved ? oo_get_attr(eval->node, moved->attr) : NULL;
    if (attr)
        return oo_tensor_filled(eval->scratch, eval->inputs[0]->dtype, (oo_ints){0}, attr->f);
    return oo_eval_input(eval, index);
}

static bool is_below(const oo_tensor *a, int64_t i, const oo_tensor *b, int64_t j)
{
    if (oo_dtype_is_float(a->dtype))
        return oo_tensor_double(a, i) < oo_tensor_double(b, j);
    return is_less(oo_tensor_int(a, i), oo_tensor_int(b, j), oo_dtype_is_signed(a->dtype));
}

static bool is_bound_for(const oo_tensor *bound, oo_dtype dtype)
{
    return !bound ||
           (bound->dtype == dtype && bound->count == 1 && !isnan(oo_tensor_double(bound, 0)));
}

bool oo_kernel_clip(oo_eval *eval)
{
    oo_dtype dtype = eval->outputs[0]->dtype;
    if (!oo_is_real(dtype) || eval->inputs[0]->dtype != dtype ||
        eval->inputs[0]->count != eval->outputs[0]->count)
        return false;
    void *out = oo_eval_attempt(eval);
    const oo_tensor *input = eval->inputs[0], *low = clip_bound(eval, 1);
    const oo_tensor *high = clip_bound(eval, 2);
    if (!out || !is_bound_for(low, dtype) || !is_bound_for(high, dtype))
        return false;
    for (int64_t i = 0; i < input->count; i++) {
        /* To some runtimes an absent bound is infinite, to others the largest number. */
        double x = oo_tensor_double(input, i);
        if (isinf(x) && !(x < 0 ? low : high))
            return false;
        const oo_tensor *from = low && is_below(input, i, low, 0) ? low : input;
        if (high && is_below(high, 0, from, from == input ? i : 0))
            from = high;
        oo_copy_elements(dtype, out, i, from->data, from == input ? i : 0, 1);
    }
    return true;
}
