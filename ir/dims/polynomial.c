/* Sums and products of dimensions, in normal form. */
#include "ir/dims/representation.h"

#include <string.h>

static bool is_large(int64_t value)
{
    return value > OO_DIM_LARGE || value < -OO_DIM_LARGE;
}

/* Adds factor * coefficient * monomial, where a NULL monomial is 1. */
static void add_term(oo_polynomial *sum, int64_t factor, oo_term term)
{
    sum->failed |= __builtin_mul_overflow(factor, term.coefficient, &term.coefficient);
    if (!term.monomial) {
        sum->failed |= __builtin_add_overflow(sum->constant, term.coefficient, &sum->constant);
        return;
    }
    int at = 0;
    while (at < sum->count && oo_dim_compare(sum->terms[at].monomial, term.monomial) < 0)
        at++;
    oo_term *place = &sum->terms[at];
    if (at < sum->count && place->monomial == term.monomial) {
        sum->failed |=
            __builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient);
    } else if (sum->count == OO_DIM_MAX_TERMS) {
        sum->failed = true;
    } else {
        memmove(place + 1, place, (size_t)(sum->count - at) * sizeof *place);
        *place = term;
        sum->count++;
    }
}

/* Of a dimension that is no sum. */
static oo_term term_of(const oo_dim *dim)
{
    if (dim->is.kind == OO_DIM_CONSTANT)
        return (oo_term){dim->is.value, NULL};
    if (dim->is.kind == OO_DIM_MUL && dim->is.left->is.kind == OO_DIM_CONSTANT)
        return (oo_term){dim->is.left->is.value, dim->is.right};
    return (oo_term){1, dim};
}

static void add_scaled(oo_polynomial *sum, int64_t factor, const oo_dim *dim)
{
    for (; dim->is.kind == OO_DIM_ADD; dim = dim->is.left)
        add_term(sum, factor, term_of(dim->is.right));
    add_term(sum, factor, term_of(dim));
}

static void start_with(oo_polynomial *polynomial, int64_t constant)
{
    polynomial->count = 0;
    polynomial->constant = constant;
    polynomial->failed = false;
}

void oo_polynomial_of(const oo_dim *dim, oo_polynomial *polynomial)
{
    start_with(polynomial, 0);
    add_scaled(polynomial, 1, dim);
}

const oo_dim *oo_monomial_dim(oo_ctx *ctx, oo_term term)
{
    if (term.coefficient == 1)
        return term.monomial;
    if (is_large(term.coefficient))
        return NULL;
    return oo_dim_join(ctx, OO_DIM_MUL, oo_dim_constant(ctx, term.coefficient), term.monomial);
}

const oo_dim *oo_polynomial_dim(oo_ctx *ctx, const oo_polynomial *polynomial)
{
    if (polynomial->failed)
        return NULL;
    const oo_dim *sum = NULL;
    for (int i = 0; i < polynomial->count; i++) {
        if (polynomial->terms[i].coefficient == 0)
            continue;
        const oo_dim *term = oo_monomial_dim(ctx, polynomial->terms[i]);
        sum = sum ? oo_dim_join(ctx, OO_DIM_ADD, sum, term) : term;
        if (!sum)
            return NULL;
    }
    const oo_dim *constant = oo_dim_constant(ctx, polynomial->constant);
    if (!sum)
        return constant;
    if (is_large(polynomial->constant))
        return NULL;
    return polynomial->constant ? oo_dim_join(ctx, OO_DIM_ADD, sum, constant) : sum;
}

int64_t oo_polynomial_gcd(const oo_polynomial *polynomial, int64_t with)
{
    for (int i = 0; i < polynomial->count; i++) {
        for (int64_t other = polynomial->terms[i].coefficient; other;) {
            int64_t rest = with % other;
            with = other;
            other = rest;
        }
    }
    return with < 0 ? -with : with;
}

int oo_monomial_atoms(const oo_dim *monomial, const oo_dim **atoms)
{
    int count = monomial->degree;
    for (int at = count - 1; at > 0; at--, monomial = monomial->is.left)
        atoms[at] = monomial->is.right;
    atoms[0] = monomial;
    return count;
}

static const oo_dim *append_atom(oo_ctx *ctx, const oo_dim *product, const oo_dim *atom)
{
    return oo_dim_is(product, 1) ? atom : oo_dim_join(ctx, OO_DIM_MUL, product, atom);
}

static const oo_dim *monomial_product(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    if (a->degree + b->degree > OO_DIM_MAX_DEGREE)
        return NULL;
    const oo_dim *left[OO_DIM_MAX_DEGREE], *right[OO_DIM_MAX_DEGREE];
    int left_count = oo_monomial_atoms(a, left), right_count = oo_monomial_atoms(b, right);
    const oo_dim *product = oo_dim_constant(ctx, 1);
    for (int i = 0, j = 0; i < left_count || j < right_count;) {
        bool from_left =
            j >= right_count || (i < left_count && oo_dim_compare(left[i], right[j]) <= 0);
        product = append_atom(ctx, product, from_left ? left[i++] : right[j++]);
    }
    return product;
}

const oo_dim *oo_monomial_divide(oo_ctx *ctx, const oo_dim *monomial, const oo_dim *divisor)
{
    const oo_dim *atoms[OO_DIM_MAX_DEGREE], *removed[OO_DIM_MAX_DEGREE];
    int count = oo_monomial_atoms(monomial, atoms);
    int removed_count = oo_monomial_atoms(divisor, removed), found = 0;
    const oo_dim *quotient = oo_dim_constant(ctx, 1);
    for (int i = 0; i < count; i++) {
        if (found < removed_count && atoms[i] == removed[found])
            found++;
        else
            quotient = append_atom(ctx, quotient, atoms[i]);
    }
    return found == removed_count ? quotient : NULL;
}

static const oo_dim *combine(oo_ctx *ctx, const oo_dim *a, int64_t factor, const oo_dim *b)
{
    if (!a || !b)
        return NULL;
    oo_polynomial sum;
    oo_polynomial_of(a, &sum);
    add_scaled(&sum, factor, b);
    return oo_polynomial_dim(ctx, &sum);
}

const oo_dim *oo_dim_add(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    return combine(ctx, a, 1, b);
}

const oo_dim *oo_dim_sub(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    return combine(ctx, a, -1, b);
}

const oo_dim *oo_dim_affine(oo_ctx *ctx, const oo_dim *a, int64_t factor, int64_t offset)
{
    if (!a || (factor == 1 && offset == 0))
        return a;
    oo_polynomial sum;
    start_with(&sum, offset);
    add_scaled(&sum, factor, a);
    return oo_polynomial_dim(ctx, &sum);
}

const oo_dim *oo_dim_mul(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    int64_t factor;
    if (oo_dim_is(a, 0) || oo_dim_is(b, 0))
        return oo_dim_constant(ctx, 0);
    if (!a || !b)
        return NULL;
    if (oo_dim_is_constant(a, &factor))
        return oo_dim_affine(ctx, b, factor, 0);
    if (oo_dim_is_constant(b, &factor))
        return oo_dim_affine(ctx, a, factor, 0);

    oo_polynomial left, right, product;
    oo_polynomial_of(a, &left);
    oo_polynomial_of(b, &right);
    start_with(&product, 0);
    if (left.constant)
        add_scaled(&product, left.constant, b);
    for (int i = 0; i < left.count && !product.failed; i++) {
        if (right.constant)
            add_term(&product, right.constant, left.terms[i]);
        for (int j = 0; j < right.count; j++) {
            oo_term term = right.terms[j];
            term.monomial = monomial_product(ctx, left.terms[i].monomial, term.monomial);
            if (!term.monomial)
                return NULL;
            add_term(&product, left.terms[i].coefficient, term);
        }
    }
    return oo_polynomial_dim(ctx, &product);
}
