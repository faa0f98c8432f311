/* Quotients and remainders. Division by zero fails at run time, so a divisor is taken to be
 * nonzero. */
#include "ir/dims/representation.h"

/* For a positive divisor. */
static int64_t floor_quotient(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static const oo_dim *divide_by_constant(oo_ctx *ctx, const oo_dim *a, int64_t divisor);

/* (x//k + rest)//divisor is (x + k*rest)//(k*divisor). NULL if no term has that form. */
static const oo_dim *merge_inner_quotient(oo_ctx *ctx, const oo_polynomial *a, int64_t divisor)
{
    for (int i = 0; i < a->count; i++) {
        const oo_dim *inner = a->terms[i].monomial;
        int64_t k, both;
        if (a->terms[i].coefficient != 1 || inner->is.kind != OO_DIM_FLOOR_DIV ||
            !oo_dim_is_constant(inner->is.right, &k) || __builtin_mul_overflow(k, divisor, &both))
            continue;
        const oo_dim *rest = oo_dim_sub(ctx, oo_polynomial_dim(ctx, a), inner);
        const oo_dim *sum = oo_dim_add(ctx, inner->is.left, oo_dim_affine(ctx, rest, k, 0));
        return divide_by_constant(ctx, sum, both);
    }
    return NULL;
}

/* For a numerator whose coefficients are all smaller than the divisor. */
static const oo_dim *divide_remainder(oo_ctx *ctx, const oo_dim *a, int64_t divisor)
{
    if (!a)
        return NULL;
    oo_polynomial terms;
    oo_polynomial_of(a, &terms);
    if (terms.count == 0)
        return oo_dim_constant(ctx, 0);
    if (terms.terms[0].coefficient < 0) {
        const oo_dim *mirrored = oo_dim_affine(ctx, a, -1, divisor - 1);
        return oo_dim_affine(ctx, divide_by_constant(ctx, mirrored, divisor), -1, 0);
    }
    int64_t common = oo_polynomial_gcd(&terms, divisor);
    for (int i = 0; i < terms.count; i++)
        terms.terms[i].coefficient /= common;
    terms.constant /= common;
    divisor /= common;

    const oo_dim *quotient = merge_inner_quotient(ctx, &terms, divisor);
    if (quotient)
        return quotient;
    a = oo_polynomial_dim(ctx, &terms);
    quotient = oo_dim_join(ctx, OO_DIM_FLOOR_DIV, a, oo_dim_constant(ctx, divisor));
    if (quotient && quotient->low == quotient->high)
        return oo_dim_constant(ctx, (int64_t)quotient->low);
    return quotient;
}

/* Takes whole multiples out of the numerator, so that equal quotients meet in one atom. */
static const oo_dim *divide_by_constant(oo_ctx *ctx, const oo_dim *a, int64_t divisor)
{
    int64_t value;
    if (!a || divisor <= 0)
        return NULL;
    if (oo_dim_is_constant(a, &value))
        return oo_dim_constant(ctx, floor_quotient(value, divisor));
    if (divisor >= OO_DIM_LARGE)
        return NULL;
    oo_polynomial whole, rest;
    oo_polynomial_of(a, &whole);
    oo_polynomial_of(a, &rest);
    for (int i = 0; i < whole.count; i++) {
        whole.terms[i].coefficient /= divisor;
        rest.terms[i].coefficient %= divisor;
    }
    whole.constant = floor_quotient(whole.constant, divisor);
    rest.constant -= whole.constant * divisor;
    const oo_dim *fraction = divide_remainder(ctx, oo_polynomial_dim(ctx, &rest), divisor);
    return oo_dim_add(ctx, oo_polynomial_dim(ctx, &whole), fraction);
}

/* Long division; NULL if it leaves a remainder. `b` is no constant. */
static const oo_dim *exact_quotient(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    oo_polynomial rest, divisor;
    oo_polynomial_of(b, &divisor);
    oo_term lead = divisor.terms[0];
    const oo_dim *quotient = oo_dim_constant(ctx, 0);
    for (int step = 0; a && step <= OO_DIM_MAX_TERMS; step++) {
        if (oo_dim_is(a, 0))
            return quotient;
        oo_polynomial_of(a, &rest);
        if (rest.count == 0 || rest.terms[0].coefficient % lead.coefficient != 0)
            return NULL;
        const oo_dim *part = oo_monomial_divide(ctx, rest.terms[0].monomial, lead.monomial);
        part = oo_dim_affine(ctx, part, rest.terms[0].coefficient / lead.coefficient, 0);
        quotient = oo_dim_add(ctx, quotient, part);
        a = oo_dim_sub(ctx, a, oo_dim_mul(ctx, part, b));
    }
    return NULL;
}

/* Removes the atoms that divide both. */
static void cancel_atoms(oo_ctx *ctx, const oo_dim **a, const oo_dim **b)
{
    oo_polynomial divisor;
    oo_polynomial_of(*b, &divisor);
    const oo_dim *atoms[OO_DIM_MAX_DEGREE];
    int count = oo_monomial_atoms(divisor.terms[0].monomial, atoms);
    for (int i = 0; i < count; i++) {
        const oo_dim *top = exact_quotient(ctx, *a, atoms[i]);
        const oo_dim *bottom = exact_quotient(ctx, *b, atoms[i]);
        if (top && bottom) {
            *a = top;
            *b = bottom;
        }
    }
}

static const oo_dim *divide_by_formula(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    oo_polynomial top, bottom;
    oo_polynomial_of(a, &top);
    oo_polynomial_of(b, &bottom);
    int64_t scale = oo_polynomial_gcd(&bottom, bottom.constant);
    const oo_dim *multiple = exact_quotient(ctx, a, divide_by_constant(ctx, b, scale));
    if (multiple)
        return divide_by_constant(ctx, multiple, scale);
    int64_t common = top.constant % scale == 0 ? oo_polynomial_gcd(&top, scale) : 1;
    a = divide_by_constant(ctx, a, common);
    return oo_dim_join(ctx, OO_DIM_FLOOR_DIV, a, divide_by_constant(ctx, b, common));
}

const oo_dim *oo_dim_floor_div(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    int64_t divisor;
    if (!a || !b)
        return NULL;
    if (!oo_dim_is_constant(b, NULL))
        cancel_atoms(ctx, &a, &b);
    if (!oo_dim_is_constant(b, &divisor))
        return divide_by_formula(ctx, a, b);
    if (divisor < 0 && divisor != INT64_MIN)
        return divide_by_constant(ctx, oo_dim_affine(ctx, a, -1, 0), -divisor);
    return divide_by_constant(ctx, a, divisor);
}

const oo_dim *oo_dim_ceil_div(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    return oo_dim_affine(ctx, oo_dim_floor_div(ctx, oo_dim_affine(ctx, a, -1, 0), b), -1, 0);
}

const oo_dim *oo_dim_mod(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    const oo_dim *quotient = oo_dim_floor_div(ctx, a, b);
    return quotient ? oo_dim_sub(ctx, a, oo_dim_mul(ctx, b, quotient)) : NULL;
}

bool oo_dim_divides(oo_ctx *ctx, const oo_dim *factor, const oo_dim *multiple)
{
    return oo_dim_equal(factor, multiple) ||
           oo_dim_equal(oo_dim_mul(ctx, oo_dim_floor_div(ctx, multiple, factor), factor), multiple);
}
