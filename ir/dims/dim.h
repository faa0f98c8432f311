/* Dimensions, and the elements of shape tensors: integer expressions over symbols.
 *
 * They are interned in a normal form, so the same pointer means proven equal. NULL means unknown;
 * every function here accepts it, and arithmetic that overflows or grows too large returns it. */
#pragma once

#include "base/buffer.h"

typedef struct oo_dim oo_dim;
struct oo_value;

const oo_dim *oo_dim_constant(oo_ctx *ctx, int64_t value);
/* A dim_param, kept to the letter even if it spells an expression. It is never negative. */
const oo_dim *oo_dim_symbol(oo_ctx *ctx, const char *name);
/* The size of `origin` along `axis`. It is written as `name`, yet equals no other of that name. */
const oo_dim *oo_dim_labelled(oo_ctx *ctx, const char *name, const struct oo_value *origin,
                              uint32_t id, int axis);
/* A symbol or a quotient as it is in runs where it is not zero. */
const oo_dim *oo_dim_nonzero(oo_ctx *ctx, const oo_dim *atom);
/* The size of `origin` along `axis`, where nothing else describes it. `id` orders such symbols. */
const oo_dim *oo_dim_nameless(oo_ctx *ctx, const struct oo_value *origin, uint32_t id, int axis);
/* Reads what oo_dim_text and exporters write, such as 16*batch. NULL if it is no expression. */
const oo_dim *oo_dim_parse(oo_ctx *ctx, const char *text);

bool oo_dim_is_constant(const oo_dim *dim, int64_t *value); /* `value` may be NULL */
bool oo_dim_is(const oo_dim *dim, int64_t value);
/* It depends on a size that has no name. */
bool oo_dim_is_nameless(const oo_dim *dim);
/* Proven equal. Unknown never equals unknown. */
bool oo_dim_equal(const oo_dim *a, const oo_dim *b);
/* The dim_param to write: a symbol's name, or an expression such as 16*batch. NULL for constants
 * and for what depends on a size that has no name. Two sizes of one name stay apart: n - n. */
const char *oo_dim_text(oo_ctx *ctx, const oo_dim *dim);

const oo_dim *oo_dim_add(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
const oo_dim *oo_dim_sub(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
const oo_dim *oo_dim_mul(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
const oo_dim *oo_dim_floor_div(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
/* With the sign of `b`. It is kept as a - b*(a//b), so that it cancels against quotients. */
const oo_dim *oo_dim_mod(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
const oo_dim *oo_dim_ceil_div(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
/* factor*a + offset */
const oo_dim *oo_dim_affine(oo_ctx *ctx, const oo_dim *a, int64_t factor, int64_t offset);
const oo_dim *oo_dim_min(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
const oo_dim *oo_dim_max(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
/* The size that broadcasting `a` against `b` gives, in every run where that succeeds. */
const oo_dim *oo_dim_broadcast(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);

/* A total order, in which the shorter formula and the earlier input come first. */
bool oo_dim_is_simpler(const oo_dim *a, const oo_dim *b);

/* Proven a <= b. */
bool oo_dim_at_most(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
/* Proven a <= b wherever no symbol is zero. */
bool oo_dim_at_most_unless_empty(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
bool oo_dim_at_least(oo_ctx *ctx, const oo_dim *dim, int64_t bound);
/* Proven that `multiple` is `factor` times a whole number. */
bool oo_dim_divides(oo_ctx *ctx, const oo_dim *factor, const oo_dim *multiple);
/* Proven a != b. */
bool oo_dim_differs(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);
/* Given that `operand` broadcast to `result` without error: proven that they were equal. */
bool oo_dim_survives_broadcast(oo_ctx *ctx, const oo_dim *operand, const oo_dim *result);

/* Its value where each symbol, and NULL, has the size that `size_of` gives. */
double oo_dim_estimate(const oo_dim *dim, double (*size_of)(void *user, const oo_dim *symbol),
                       void *user);

/* Taking a dimension apart, to compute it at run time. A difference is a sum with a negative
 * factor, and max(a, b) is a + b - min(a, b). */
typedef enum {
    OO_DIM_CONSTANT,
    OO_DIM_SYMBOL,
    OO_DIM_NAMELESS,
    OO_DIM_FLOOR_DIV, /* rounds down, where ONNX's Div rounds to zero */
    OO_DIM_MIN,
    OO_DIM_BROADCAST, /* left == 1 ? right : left */
    OO_DIM_MUL,
    OO_DIM_ADD,
} oo_dim_kind;

typedef struct {
    oo_dim_kind kind;
    const oo_dim *left, *right;    /* NULL for constants and symbols */
    int64_t value;                 /* a constant, or the axis of a symbol's origin */
    const char *name;              /* of a symbol */
    const struct oo_value *origin; /* of a nameless or a labelled symbol */
} oo_dim_parts;

/* `dim` must not be NULL. Expressions are a few hundred parts at most, so recursion is safe. */
const oo_dim_parts *oo_dim_view(const oo_dim *dim);
/* Puts two parts together again, for a kind that has parts. */
const oo_dim *oo_dim_combine(oo_ctx *ctx, oo_dim_kind kind, const oo_dim *left,
                             const oo_dim *right);
