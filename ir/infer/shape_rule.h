/* What a shape rule is, and the vocabulary it is written in.
 *
 * A rule describes the results of every run in which its node succeeds, and says nothing where it
 * is not sure. Nodes fit their schema, but ranks, axes and counts may be anything. */
#pragma once

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

/* A shape, or the elements of a small tensor. Entries are NULL where unknown. */
typedef struct {
    int count; /* OO_UNRANKED if unknown or too many */
    const oo_dim *at[OO_SMALL_TENSOR];
} oo_dims;

/* What a rule has found for one output. */
typedef struct {
    oo_dtype dtype; /* preset from the schema's type constraints */
    oo_dims shape;
    const oo_type *container; /* instead of those two */
    const oo_tensor *known;   /* its elements alone count, not its shape */
    const oo_dim *const *contents;
} oo_finding;

typedef struct oo_inference oo_inference;

typedef struct oo_site {
    oo_ctx *ctx;
    oo_arena *scratch;
    const oo_node *node;
    oo_finding *results;
    oo_inference *inference;
    oo_insight insight; /* for the rule of a declared operator to fill */
} oo_site;

/* Lists. An unranked one stays so, whatever is pushed. */
oo_dims oo_dims_unknown(int64_t count);
oo_dims oo_dims_of_ints(oo_ctx *ctx, oo_ints values);
#define OO_DIMS(...) (&(oo_dims){OO_COUNT(((const oo_dim *[]){__VA_ARGS__})), {__VA_ARGS__}})
void oo_dims_push(oo_dims *list, const oo_dim *dim);
/* Pushes entries `first` to `end` - 1 of `from`. */
void oo_dims_append(oo_dims *list, const oo_dims *from, int first, int end);
const oo_dim *oo_dims_product(oo_ctx *ctx, const oo_dims *list, int first, int end);
oo_dims oo_dims_broadcast(oo_ctx *ctx, const oo_dims *a, const oo_dims *b);
/* The more telling of two sizes that are equal in every successful run. */
const oo_dim *oo_dim_either(const oo_dim *a, const oo_dim *b);
/* A mask with bit i set for axis i. False if an axis is unknown, out of range or repeated. */
bool oo_axes_mask(const oo_dims *axes, int rank, uint64_t *mask);

/* Reading the node. Operands are numbered as in the newest opset. */
const oo_type *oo_input_type(const oo_site *site, int index);
oo_dims oo_type_shape(const oo_type *type);
oo_dims oo_input_shape(const oo_site *site, int index);
const oo_dim *oo_input_dim(const oo_site *site, int index, int axis);
/* The elements of an integer operand; and the only one. */
oo_dims oo_operand_dims(const oo_site *site, int index);
const oo_dim *oo_operand_dim(const oo_site *site, int index);
/* An integer attribute; NULL if absent. */
const oo_dim *oo_attr_dim(const oo_site *site, const char *name);
/* The length of a list attribute; zero if absent. */
int oo_attr_count(const oo_site *site, const char *name);
/* The attribute `axis`, made non-negative. False if it is out of range. */
bool oo_axis_attr(const oo_site *site, int64_t otherwise, int rank, int64_t *axis);
/* Each element is a constant, or is not negative because it comes from a Shape. A formula alone
 * may not show that: height - 2 is a size only where a convolution gave it. */
bool oo_holds_sizes(const oo_value *value);
/* The user has vouched that no size is zero. */
bool oo_nothing_is_empty(const oo_site *site);

/* Stating results. Outputs past the end are ignored. */
void oo_yield(oo_site *site, int output, const oo_dims *shape);
void oo_yield_scalar(oo_site *site, int output);
void oo_yield_dtype(oo_site *site, int output, int64_t dtype);
void oo_yield_type(oo_site *site, int output, const oo_type *type);
/* The output has the elements of `value`, or these. */
void oo_yield_value(oo_site *site, int output, const oo_value *value);
void oo_yield_contents(oo_site *site, int output, const oo_dims *contents);

/* The commonest rule: the first output has the first input's shape. */
void oo_infer_same_shape(oo_site *site);
/* The shape of the inputs that are given, broadcast together; and a rule that yields it. */
oo_dims oo_broadcast_shape(const oo_site *site);
void oo_infer_broadcast(oo_site *site);
/* The shape of a concatenation, for one more part. `whole` starts as the first part's shape. */
void oo_concat_shapes(oo_ctx *ctx, oo_dims *whole, const oo_dims *part, int64_t axis);
