/* How dimensions are stored. For the files of this folder alone.
 *
 * A dimension is a polynomial over atoms: symbols, quotients, minima and broadcasts. It is a
 * binary tree that leans left: ADD(earlier terms, term), MUL(coefficient, monomial) and
 * MUL(earlier atoms, atom), all in the order of oo_dim_compare. */
#pragma once

#include "ir/dims/dim.h"

enum {
    OO_DIM_MAX_WEIGHT = 400,
    OO_DIM_MAX_TERMS = 32,
    OO_DIM_MAX_DEGREE = 12,
};

/* Doubles are exact up to here. Formulas with larger coefficients are given up, since computing
 * them at run time could overflow. */
#define OO_DIM_LARGE ((int64_t)1 << 52)

struct oo_dim {
    oo_dim_parts is;
    uint32_t id;         /* of a symbol's origin */
    int weight;          /* the number of parts, as a tree */
    int degree;          /* of a monomial: its number of atoms */
    bool nameless;       /* it contains a nameless symbol */
    bool nonzero;        /* it contains a symbol that is known not to be zero */
    const char *text;    /* of a formula, once oo_dim_text has been asked */
    const oo_dim *plain; /* of a nonzero atom: the one that may be zero */
    double low, high;    /* bounds, which may be infinite */
};

/* Interns the parts as they are; NULL if one is NULL or the whole is too large. */
const oo_dim *oo_dim_join(oo_ctx *ctx, oo_dim_kind kind, const oo_dim *left, const oo_dim *right);
/* A total order by structure alone. On monomials, multiplication preserves it. */
int oo_dim_compare(const oo_dim *a, const oo_dim *b);

typedef struct {
    int64_t coefficient;
    const oo_dim *monomial;
} oo_term;

typedef struct {
    oo_term terms[OO_DIM_MAX_TERMS];
    int count;
    int64_t constant;
    bool failed; /* it overflowed or grew too large */
} oo_polynomial;

void oo_polynomial_of(const oo_dim *dim, oo_polynomial *polynomial);
const oo_dim *oo_polynomial_dim(oo_ctx *ctx, const oo_polynomial *polynomial);
const oo_dim *oo_monomial_dim(oo_ctx *ctx, oo_term term);
/* The greatest common divisor of `with` and the coefficients, the constant aside. */
int64_t oo_polynomial_gcd(const oo_polynomial *polynomial, int64_t with);

/* Fills `atoms`, which holds OO_DIM_MAX_DEGREE, and returns their number. */
int oo_monomial_atoms(const oo_dim *monomial, const oo_dim **atoms);
/* A monomial or the constant 1; NULL if `divisor` does not divide it. */
const oo_dim *oo_monomial_divide(oo_ctx *ctx, const oo_dim *monomial, const oo_dim *divisor);
