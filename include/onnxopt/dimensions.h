/* Symbolic dimensions: integer formulas over the sizes of tensors.
 *
 * A dimension belongs to its context, not to a model. NULL is an unknown size, which every function
 * accepts; arithmetic gives it too where a formula overflows or grows too large. */
#ifndef ONNXOPT_DIMENSIONS_H
#define ONNXOPT_DIMENSIONS_H

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_dim onnxopt_dim;

/* NULL unless the rank is known and has that axis. A negative axis counts from the end. */
ONNXOPT_API const onnxopt_dim *onnxopt_value_symbolic_dim(const onnxopt_value *value, int axis);
/* An element of a small integer tensor, such as Shape's result, in row-major order. */
ONNXOPT_API const onnxopt_dim *onnxopt_value_symbolic_element(const onnxopt_value *value,
                                                              size_t index);

/* `value` may be NULL. */
ONNXOPT_API bool onnxopt_dim_is_constant(const onnxopt_dim *dim, int64_t *value);
/* What a file would call it, such as "16*batch". NULL for a constant, and for what depends on a
 * size without a name. */
ONNXOPT_API const char *onnxopt_dim_text(onnxopt_context *context, const onnxopt_dim *dim);
/* These two are proofs: false means no or not known. A name proves nothing, so two input axes that
 * are both called "batch" are not equal, to each other or to the symbol of that name. */
ONNXOPT_API bool onnxopt_dim_equal(const onnxopt_dim *a, const onnxopt_dim *b);
ONNXOPT_API bool onnxopt_dim_at_most(onnxopt_context *context, const onnxopt_dim *a,
                                     const onnxopt_dim *b);

ONNXOPT_API const onnxopt_dim *onnxopt_dim_constant(onnxopt_context *context, int64_t value);
/* A size that is never negative. One name gives one symbol. */
ONNXOPT_API const onnxopt_dim *onnxopt_dim_symbol(onnxopt_context *context, const char *name);
ONNXOPT_API const onnxopt_dim *onnxopt_dim_add(onnxopt_context *context, const onnxopt_dim *a,
                                               const onnxopt_dim *b);
ONNXOPT_API const onnxopt_dim *onnxopt_dim_subtract(onnxopt_context *context, const onnxopt_dim *a,
                                                    const onnxopt_dim *b);
ONNXOPT_API const onnxopt_dim *onnxopt_dim_multiply(onnxopt_context *context, const onnxopt_dim *a,
                                                    const onnxopt_dim *b);
/* The quotient rounds down, and the remainder has the sign of `b`. Both fail if `b` is zero. */
ONNXOPT_API const onnxopt_dim *onnxopt_dim_divide(onnxopt_context *context, const onnxopt_dim *a,
                                                  const onnxopt_dim *b);
ONNXOPT_API const onnxopt_dim *onnxopt_dim_remainder(onnxopt_context *context, const onnxopt_dim *a,
                                                     const onnxopt_dim *b);
ONNXOPT_API const onnxopt_dim *onnxopt_dim_min(onnxopt_context *context, const onnxopt_dim *a,
                                               const onnxopt_dim *b);
ONNXOPT_API const onnxopt_dim *onnxopt_dim_max(onnxopt_context *context, const onnxopt_dim *a,
                                               const onnxopt_dim *b);
/* The size that broadcasting `a` against `b` gives, in every run where that succeeds. */
ONNXOPT_API const onnxopt_dim *onnxopt_dim_broadcast(onnxopt_context *context, const onnxopt_dim *a,
                                                     const onnxopt_dim *b);

#ifdef __cplusplus
}
#endif

#endif
