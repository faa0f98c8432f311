/* Integer and boolean operators on the formulas in small tensors. */
#include "ir/infer/inference.h"

#include <math.h>

enum {
    MAX_OPERANDS = 8,
    MAX_EXPONENT = 8,
};

/* One element of an input. */
typedef struct {
    const oo_dim *dim;
    bool is_size; /* not negative, though its formula may not show that */
} element;

static bool not_negative(oo_ctx *ctx, element x)
{
    return x.is_size || oo_dim_at_least(ctx, x.dim, 0);
}

static bool at_most(oo_ctx *ctx, element a, int64_t plus, element b)
{
    const oo_dim *left = oo_dim_affine(ctx, a.dim, 1, plus);
    return oo_dim_at_most(ctx, left, b.dim) ||
           (b.is_size && oo_dim_at_most(ctx, left, oo_dim_constant(ctx, 0)));
}

static const oo_dim *verdict(oo_ctx *ctx, bool proven, bool refuted)
{
    return proven || refuted ? oo_dim_constant(ctx, proven) : NULL;
}

/* a + plus <= b, where `plus` is 0 or 1. */
static const oo_dim *ordered(oo_ctx *ctx, element a, int64_t plus, element b)
{
    return verdict(ctx, at_most(ctx, a, plus, b), at_most(ctx, b, 1 - plus, a));
}

static const oo_dim *equal(oo_ctx *ctx, element a, element b)
{
    if (oo_dim_equal(a.dim, b.dim))
        return oo_dim_constant(ctx, 1);
    bool differ =
        oo_dim_differs(ctx, a.dim, b.dim) || at_most(ctx, a, 1, b) || at_most(ctx, b, 1, a);
    return verdict(ctx, false, differ);
}

static const oo_dim *maximum(oo_ctx *ctx, element a, element b)
{
    if (at_most(ctx, a, 0, b))
        return b.dim;
    return at_most(ctx, b, 0, a) ? a.dim : oo_dim_max(ctx, a.dim, b.dim);
}

/* Rounds to zero. */
static const oo_dim *quotient(oo_ctx *ctx, element a, element b)
{
    if (!not_negative(ctx, b))
        return NULL;
    const oo_dim *down = oo_dim_floor_div(ctx, a.dim, b.dim);
    if (not_negative(ctx, a))
        return down;
    const oo_dim *up = oo_dim_ceil_div(ctx, a.dim, b.dim), *zero = oo_dim_constant(ctx, 0);
    if (down == up)
        return down;
    return oo_dim_add(ctx, oo_dim_max(ctx, down, zero), oo_dim_min(ctx, up, zero));
}

static const oo_dim *remainder_of(const oo_site *site, element a, element b)
{
    oo_ctx *ctx = site->ctx;
    if (!oo_get_int(site->node, "fmod", 0))
        return oo_dim_mod(ctx, a.dim, b.dim);
    const oo_dim *whole = quotient(ctx, a, b);
    return whole ? oo_dim_sub(ctx, a.dim, oo_dim_mul(ctx, b.dim, whole)) : NULL;
}

static const oo_dim *power(oo_ctx *ctx, const oo_dim *base, const oo_dim *exponent)
{
    int64_t times;
    if (!oo_dim_is_constant(exponent, &times) || times < 0 || times > MAX_EXPONENT ||
        oo_dim_is_constant(base, NULL))
        return NULL;
    const oo_dim *product = oo_dim_constant(ctx, 1);
    while (times-- > 0)
        product = oo_dim_mul(ctx, product, base);
    return product;
}

static const oo_dim *choose(const oo_dim *condition, const oo_dim *yes, const oo_dim *no)
{
    if (yes == no || oo_dim_is(condition, 1))
        return yes;
    return oo_dim_is(condition, 0) ? no : NULL;
}

static const oo_dim *clip(const oo_site *site, const element *x)
{
    const oo_dim *result = oo_input(site->node, 1) ? maximum(site->ctx, x[0], x[1]) : x[0].dim;
    return oo_input(site->node, 2) ? oo_dim_min(site->ctx, result, x[2].dim) : result;
}

static const oo_dim *cast(const oo_site *site, element x)
{
    element zero = {oo_dim_constant(site->ctx, 0), false};
    if (site->results[0].dtype != OO_BOOL)
        return x.dim;
    return oo_dim_affine(site->ctx, equal(site->ctx, x, zero), -1, 1);
}

/* For the operators that take any number of inputs, and the reductions. */
static const oo_dim *fold(oo_ctx *ctx, oo_op op, const element *x, int count)
{
    element result = x[0];
    for (int i = 1; i < count; i++) {
        const oo_dim *a = result.dim, *b = x[i].dim;
        if (op == OO_OP_Max || op == OO_OP_ReduceMax)
            result.dim = maximum(ctx, result, x[i]);
        else if (op == OO_OP_Min || op == OO_OP_ReduceMin)
            result.dim = oo_dim_min(ctx, a, b);
        else
            result.dim = op == OO_OP_ReduceProd ? oo_dim_mul(ctx, a, b) : oo_dim_add(ctx, a, b);
        result.is_size = false;
    }
    return result.dim;
}

static const oo_dim *apply(const oo_site *site, const element *x)
{
    oo_ctx *ctx = site->ctx;
    const oo_dim *a = x[0].dim, *b = x[1].dim;
    switch (site->node->op) {
    case OO_OP_Add:
        return oo_dim_add(ctx, a, b);
    case OO_OP_Sub:
        return oo_dim_sub(ctx, a, b);
    case OO_OP_Mul:
    case OO_OP_And:
        return oo_dim_mul(ctx, a, b);
    case OO_OP_Div:
        return quotient(ctx, x[0], x[1]);
    case OO_OP_Mod:
        return remainder_of(site, x[0], x[1]);
    case OO_OP_Pow:
        return power(ctx, a, b);
    case OO_OP_Neg:
        return oo_dim_affine(ctx, a, -1, 0);
    case OO_OP_Abs:
        return x[0].is_size ? a : oo_dim_max(ctx, a, oo_dim_affine(ctx, a, -1, 0));
    case OO_OP_Relu:
        return maximum(ctx, x[0], (element){oo_dim_constant(ctx, 0), false});
    case OO_OP_Max:
    case OO_OP_Min:
        return fold(ctx, site->node->op, x, site->node->input_count);
    case OO_OP_Clip:
        return clip(site, x);
    case OO_OP_Equal:
        return equal(ctx, x[0], x[1]);
    case OO_OP_Less:
    case OO_OP_LessOrEqual:
        return ordered(ctx, x[0], site->node->op == OO_OP_Less, x[1]);
    case OO_OP_Greater:
    case OO_OP_GreaterOrEqual:
        return ordered(ctx, x[1], site->node->op == OO_OP_Greater, x[0]);
    case OO_OP_Not:
        return oo_dim_affine(ctx, a, -1, 1);
    case OO_OP_Or:
        return verdict(ctx, oo_dim_is(a, 1) || oo_dim_is(b, 1), oo_dim_is(a, 0) && oo_dim_is(b, 0));
    case OO_OP_Where:
        return choose(a, b, x[2].dim);
    case OO_OP_Cast:
    case OO_OP_CastLike:
        return cast(site, x[0]);
    default:
        return NULL;
    }
}

/* NULL if the result could wrap around in `dtype`. Sizes are taken to stay clear of 2^63. */
static const oo_dim *if_it_fits(oo_ctx *ctx, const oo_dim *dim, oo_dtype dtype)
{
    if (dtype == OO_INT64)
        return dim;
    int bits = dtype == OO_BOOL ? 1 : oo_dtype_bits(dtype) - oo_dtype_is_signed(dtype);
    int64_t high = bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
    bool fits = oo_dim_at_least(ctx, dim, oo_dtype_is_signed(dtype) ? -high - 1 : 0) &&
                oo_dim_at_most(ctx, dim, oo_dim_constant(ctx, high));
    return fits ? dim : NULL;
}

/* The place in `input` that broadcasts to place `at` of `output`; -1 if the shapes do not fit. */
static int64_t source_place(const oo_value *input, const oo_value *output, int64_t at)
{
    int64_t place = 0, stride = 1;
    for (int back = 1; back <= oo_rank(input); back++) {
        int64_t size = oo_static_dim(input, -back), extent = oo_static_dim(output, -back);
        if (extent <= 0 || (size != 1 && size != extent))
            return -1;
        place += at % extent % size * stride;
        stride *= size;
        at /= extent;
    }
    return place;
}

static element element_at(const oo_value *value, int64_t place, bool sizes)
{
    const oo_dim *dim = value->contents && place >= 0 ? value->contents[place] : NULL;
    return (element){dim, sizes && dim && !oo_dim_is_constant(dim, NULL)};
}

static void map_elements(oo_site *site, oo_dims *contents)
{
    const oo_node *node = site->node;
    if (node->input_count > MAX_OPERANDS)
        return;
    bool sizes[MAX_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        sizes[i] = oo_holds_sizes(oo_input(node, i));
    for (int at = 0; at < contents->count; at++) {
        element x[MAX_OPERANDS] = {0};
        for (int i = 0; i < node->input_count; i++) {
            const oo_value *input = oo_input(node, i);
            if (input && input->contents)
                x[i] = element_at(input, source_place(input, node->outputs[0], at), sizes[i]);
        }
        contents->at[at] = apply(site, x);
    }
}

static void reduce_elements(oo_site *site, oo_dims *contents)
{
    const oo_value *input = oo_input(site->node, 0);
    int64_t count = oo_static_count(input);
    if (contents->count != 1 || !input->contents || count < 1)
        return;
    element x[OO_SMALL_TENSOR];
    bool sizes = oo_holds_sizes(input);
    for (int i = 0; i < count; i++)
        x[i] = element_at(input, i, sizes);
    contents->at[0] = fold(site->ctx, site->node->op, x, (int)count);
}

static void range_elements(oo_site *site, oo_dims *contents)
{
    const oo_dim *start = oo_operand_dim(site, 0), *delta = oo_operand_dim(site, 2);
    for (int i = 0; i < contents->count; i++)
        contents->at[i] = oo_dim_add(site->ctx, start, oo_dim_affine(site->ctx, delta, i, 0));
}

/* A size that passes through a float may be rounded, but the constants listed beside it are not. */
static void cast_real_list(oo_site *site, const oo_node *concat, oo_dims *contents)
{
    int64_t start = 0;
    for (int i = 0; i < concat->input_count; i++) {
        const oo_value *part = oo_input(concat, i);
        int64_t count = oo_static_count(part);
        if (count < 0 || count > contents->count - start)
            return;
        for (int at = 0; part->known && at < count; at++) {
            double number = oo_tensor_double(part->known, at);
            if (fabs(number) < 0x1p52 && number == floor(number))
                contents->at[start + at] = oo_dim_constant(site->ctx, (int64_t)number);
        }
        start += count;
    }
}

static const oo_node *real_list_source(const oo_node *node)
{
    const oo_value *input = oo_input(node, 0);
    bool casts = node->op == OO_OP_Cast && oo_dtype_is_float(oo_dtype_of(input));
    return casts && oo_rank(input) == 1 ? oo_produced_by(input, OO_OP_Concat) : NULL;
}

static bool reads_contents(const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) && oo_input(node, i)->contents)
            return true;
    return false;
}

void oo_infer_arithmetic(oo_site *site)
{
    oo_op op = site->node->op;
    oo_dtype dtype = site->results[0].dtype;
    const oo_node *real_list = real_list_source(site->node);
    if ((dtype != OO_BOOL && !oo_dtype_is_integer(dtype)) ||
        !(real_list || reads_contents(site->node)))
        return;
    oo_dims contents = oo_dims_unknown(oo_static_count(site->node->outputs[0]));
    if (real_list)
        cast_real_list(site, real_list, &contents);
    else if (op == OO_OP_ReduceProd || op == OO_OP_ReduceSum || op == OO_OP_ReduceMax ||
             op == OO_OP_ReduceMin)
        reduce_elements(site, &contents);
    else if (op == OO_OP_Range)
        range_elements(site, &contents);
    else
        map_elements(site, &contents);
    for (int i = 0; i < contents.count; i++)
        contents.at[i] = if_it_fits(site->ctx, contents.at[i], dtype);
    oo_yield_contents(site, 0, &contents);
}
