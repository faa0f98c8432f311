/* Making nodes. Callers use the newest opset's spelling; the builder emits the model's own, infers
 * each node at once, and gives a constant wherever inference knows a small result. So code written
 * for dynamic shapes leaves no shape arithmetic where the shapes are static. */
#pragma once

#include "ir/graph/model.h"

typedef struct {
    const oo_attr *items;
    int count;
} oo_attrs;
#define OO_ATTRS(...)                                                                              \
    ((oo_attrs){(const oo_attr[]){__VA_ARGS__}, OO_COUNT(((const oo_attr[]){__VA_ARGS__}))})
#define OO_NO_ATTRS ((oo_attrs){NULL, 0})

typedef struct {
    oo_ctx *ctx;
    oo_arena *scratch; /* for callers too */
    oo_graph *graph;
    oo_node *before;       /* NULL for the end of the graph */
    const oo_notes *notes; /* given to each new node */

    /* A node that the model's opset cannot express normally raises model->needed_opset. With this
     * set it sets `failure` instead, and the caller discards what was built. */
    bool keep_opset;
    /* Reuse an equivalent node built earlier. For builders that only ever move forward. */
    bool share_nodes;
    /* Float arrays become initializers too, although `joint` may then take them for parameters. */
    bool lift_floats;
    /* A text rule's `widened(x)` is x, so its steps may overflow. */
    bool keeps_16_bits;
    const char *failure;
    /* Set while lowering. It is offered each node that a text rule built and that would raise the
     * opset, and may build the node's results from older operators instead. */
    bool (*spell_out)(void *user, oo_node *node, oo_value **results);
    void *spell_out_user;

    oo_nodes built; /* since the last commit or discard */
    oo_values constants;
    int64_t needed_opset;
    oo_map shared;
} oo_builder;

oo_builder oo_builder_new(oo_arena *scratch, oo_graph *graph, oo_node *before);
/* The default-domain opset that the model has, or will be raised to. */
int64_t oo_builder_opset(const oo_builder *b);
/* Removes what nothing uses, and keeps the rest. Fails if `failure` is set. */
void oo_builder_commit(oo_builder *b);
/* A failed attempt is undone by discarding back to a mark. */
typedef struct {
    int built, constants;
    int64_t needed_opset;
    uint64_t edits;
} oo_builder_mark;
oo_builder_mark oo_builder_now(const oo_builder *b);
void oo_builder_discard(oo_builder *b, oo_builder_mark mark);
/* Offers an existing node, which lies before the builder, for sharing. */
void oo_builder_offer(oo_builder *b, oo_node *node);

/* NULL inputs are omitted ones. Attributes that have their default are left out. */
oo_node *oo_build_node(oo_builder *b, oo_op op, oo_attrs attrs, oo_value *const *inputs,
                       int input_count, int output_count);
oo_value *oo_build_value(oo_builder *b, oo_op op, oo_attrs attrs, oo_value *const *inputs,
                         int input_count);
/* What oo_build_value makes of its node's result. */
oo_value *oo_constant_if_known(oo_builder *b, oo_value *result);
/* An operator outside the standard, or a call of a local function. Imports its domain if need be.
 */
oo_node *oo_build_custom(oo_builder *b, const char *domain, const char *op_type, oo_attrs attrs,
                         oo_value *const *inputs, int input_count, int output_count);

/* OO_EMIT(b, Add, x, y) and OO_EMIT_WITH(b, Softmax, OO_ATTRS(oo_attr_int("axis", 1)), x). These
 * may nest: GCC and Clang both evaluate their operands from left to right. */
#define OO_OPERANDS(...)                                                                           \
    (oo_value *const[]){__VA_ARGS__}, OO_COUNT(((oo_value *const[]){__VA_ARGS__}))
#define OO_EMIT_WITH(b, op, attrs, ...)                                                            \
    oo_build_value((b), OO_OP_##op, (attrs), OO_OPERANDS(__VA_ARGS__))
#define OO_EMIT(b, op, ...) OO_EMIT_WITH(b, op, OO_NO_ATTRS, __VA_ARGS__)

/* A builder for a new graph inside `outer`'s. Give it inputs and outputs, then pass `inner.graph`
 * as an attribute of a node that `outer` builds, and commit `inner`. */
oo_builder oo_build_subgraph(oo_builder *outer, const char *name);
oo_value *oo_build_input(oo_builder *b, const oo_type *type);
/* Through an Identity where the graph's own nodes do not make the value, or it is an output
 * already. */
oo_output *oo_build_output(oo_builder *b, oo_value *value);

/* Tells inference the shape that a newly built value has by construction. */
void oo_assume_shape(oo_value *value, const oo_value *like);

/* Constants. Equal small ones are shared. The tensor must live as long as the context. */
oo_value *oo_build_constant(oo_builder *b, const oo_tensor *tensor);
oo_value *oo_build_ints(oo_builder *b, oo_ints values); /* int64[n] */
oo_value *oo_build_int(oo_builder *b, int64_t value);   /* int64, rank 0 */
oo_value *oo_build_scalar(oo_builder *b, oo_dtype dtype, double value);
oo_value *oo_build_scalar_like(oo_builder *b, double value, oo_value *like);
