/* Proving inequalities, and the minima and maxima that remain where that fails. */
#include "ir/dims/representation.h"

enum {
    PROOF_STEPS = 48
};

typedef struct {
    oo_ctx *ctx;
    int steps;
} prover;

static bool never_negative(prover *proof, const oo_dim *dim);

/* Each of these proves rest + factor*atom >= 0, where `factor` has a known sign, by putting a bound
 * in the atom's place. */

static bool without_minimum(prover *proof, const oo_dim *rest, const oo_dim *factor,
                            const oo_dim *atom)
{
    oo_ctx *ctx = proof->ctx;
    bool either_will_do = atom->is.kind == OO_DIM_MIN && factor->high <= 0;
    bool first =
        never_negative(proof, oo_dim_add(ctx, rest, oo_dim_mul(ctx, factor, atom->is.left)));
    if (first == either_will_do)
        return first;
    return never_negative(proof, oo_dim_add(ctx, rest, oo_dim_mul(ctx, factor, atom->is.right)));
}

/* x - (k - 1) <= k*(x//k) <= x, and a multiple of k that is above -k is not negative. */
static bool without_quotient(prover *proof, const oo_dim *rest, const oo_dim *factor,
                             const oo_dim *atom)
{
    oo_ctx *ctx = proof->ctx;
    int64_t k;
    if (!oo_dim_is_constant(atom->is.right, &k))
        return false;
    const oo_dim *bound = oo_dim_affine(ctx, atom->is.left, 1, factor->high <= 0 ? 0 : 1 - k);
    const oo_dim *scaled = oo_dim_affine(ctx, rest, k, k - 1);
    return never_negative(proof, oo_dim_add(ctx, scaled, oo_dim_mul(ctx, factor, bound)));
}

static bool without_term(prover *proof, const oo_dim *dim, oo_term term)
{
    oo_ctx *ctx = proof->ctx;
    const oo_dim *atoms[OO_DIM_MAX_DEGREE];
    const oo_dim *atom = atoms[oo_monomial_atoms(term.monomial, atoms) - 1];
    if (!atom->is.left) /* symbols sort first, so it has nothing else */
        return false;
    const oo_dim *others = oo_monomial_divide(ctx, term.monomial, atom);
    const oo_dim *factor = oo_dim_affine(ctx, others, term.coefficient, 0);
    if (!factor || (factor->low < 0 && factor->high > 0))
        return false;
    const oo_dim *rest = oo_dim_sub(ctx, dim, oo_monomial_dim(ctx, term));
    return atom->is.kind == OO_DIM_FLOOR_DIV ? without_quotient(proof, rest, factor, atom)
                                             : without_minimum(proof, rest, factor, atom);
}

static bool never_negative(prover *proof, const oo_dim *dim)
{
    if (!dim || dim->high < 0)
        return false;
    if (dim->low >= 0)
        return true;
    if (--proof->steps < 0)
        return false;
    oo_polynomial sum;
    oo_polynomial_of(dim, &sum);
    for (int i = sum.count - 1; i >= 0 && proof->steps >= 0; i--)
        if (without_term(proof, dim, sum.terms[i]))
            return true;
    return false;
}

const oo_dim *oo_dim_combine(oo_ctx *ctx, oo_dim_kind kind, const oo_dim *left, const oo_dim *right)
{
    static const oo_dim *(*const operators[])(oo_ctx *, const oo_dim *, const oo_dim *) = {
        [OO_DIM_FLOOR_DIV] = oo_dim_floor_div,
        [OO_DIM_MIN] = oo_dim_min,
        [OO_DIM_BROADCAST] = oo_dim_broadcast,
        [OO_DIM_MUL] = oo_dim_mul,
        [OO_DIM_ADD] = oo_dim_add,
    };
    return operators[kind](ctx, left, right);
}

/* With s + 1 in the place of each symbol s that is not zero, or of `every` one. */
static const oo_dim *shifted(oo_ctx *ctx, const oo_dim *dim, bool every)
{
    if (!dim || dim->is.kind == OO_DIM_CONSTANT || !(every || dim->nonzero))
        return dim;
    if (!dim->is.left)
        return oo_dim_affine(ctx, dim->plain ? dim->plain : dim, 1, 1);
    return oo_dim_combine(ctx, dim->is.kind, shifted(ctx, dim->is.left, every),
                          shifted(ctx, dim->is.right, every));
}

bool oo_dim_at_most(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    int64_t x, y;
    if (!a || !b)
        return false;
    if (oo_dim_is_constant(a, &x) && oo_dim_is_constant(b, &y))
        return x <= y;
    if (a == b || a->high <= b->low || oo_dim_is(a, INT64_MIN) || oo_dim_is(b, INT64_MAX))
        return true;
    const oo_dim *gap = oo_dim_sub(ctx, b, a);
    if (never_negative(&(prover){ctx, PROOF_STEPS}, gap))
        return true;
    /* Bounds alone miss that s <= s*t. */
    return gap && gap->nonzero && gap->high > 0 &&
           never_negative(&(prover){ctx, PROOF_STEPS}, shifted(ctx, gap, false));
}

bool oo_dim_at_most_unless_empty(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    return oo_dim_at_most(ctx, a, b) ||
           oo_dim_at_most(ctx, shifted(ctx, a, true), shifted(ctx, b, true));
}

bool oo_dim_at_least(oo_ctx *ctx, const oo_dim *dim, int64_t bound)
{
    return oo_dim_at_most(ctx, oo_dim_constant(ctx, bound), dim);
}

bool oo_dim_differs(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    if (oo_dim_is_constant(a, NULL) && oo_dim_is_constant(b, NULL))
        return a != b;
    const oo_dim *gap = oo_dim_sub(ctx, a, b);
    if (!gap)
        return false;
    oo_polynomial sum;
    oo_polynomial_of(gap, &sum);
    int64_t step = oo_polynomial_gcd(&sum, 0);
    return (step > 1 && sum.constant % step != 0) || oo_dim_at_least(ctx, gap, 1) ||
           oo_dim_at_most(ctx, gap, oo_dim_constant(ctx, -1));
}

/* min(a, b) as shared + scale*min(p, q), where p and q have positive coefficients and nothing in
 * common. Thus max(n - 1, 0) and n - min(n, 1) come out the same. */
static const oo_dim *undecided_minimum(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    const oo_dim *gap = oo_dim_sub(ctx, a, b);
    if (!gap)
        return NULL;
    oo_polynomial above, below;
    oo_polynomial_of(gap, &above);
    oo_polynomial_of(gap, &below);
    int64_t scale = oo_polynomial_gcd(&above, above.constant);
    for (int i = 0; i <= above.count; i++) {
        int64_t *plus = i < above.count ? &above.terms[i].coefficient : &above.constant;
        int64_t *minus = i < above.count ? &below.terms[i].coefficient : &below.constant;
        *minus = *plus < 0 ? -*plus / scale : 0;
        *plus = *plus > 0 ? *plus / scale : 0;
    }
    const oo_dim *p = oo_polynomial_dim(ctx, &above), *q = oo_polynomial_dim(ctx, &below);
    if (!p || !q)
        return NULL;
    const oo_dim *atom = oo_dim_compare(p, q) < 0 ? oo_dim_join(ctx, OO_DIM_MIN, p, q)
                                                  : oo_dim_join(ctx, OO_DIM_MIN, q, p);
    return oo_dim_add(ctx, a, oo_dim_affine(ctx, oo_dim_sub(ctx, atom, p), scale, 0));
}

const oo_dim *oo_dim_min(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    if (oo_dim_at_most(ctx, a, b))
        return a;
    return oo_dim_at_most(ctx, b, a) ? b : undecided_minimum(ctx, a, b);
}

const oo_dim *oo_dim_max(oo_ctx *ctx, const oo_dim *a, const oo_dim *b)
{
    if (oo_dim_at_most(ctx, b, a))
        return a;
    if (oo_dim_at_most(ctx, a, b))
        return b;
    return oo_dim_sub(ctx, oo_dim_add(ctx, a, b), undecided_minimum(ctx, a, b));
}
