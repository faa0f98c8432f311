/* Where the changed sizes lie in each value. Private to this folder. */
#pragma once

#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

/* A changed size as part of an axis: the batch, in an axis of batch * heads. Sizes are old ones. */
typedef struct {
    const oo_dim *size;
    const oo_dim *stride; /* within the axis: the heads */
    oo_value *origin;     /* its new size is that of this value on this axis */
    int axis;
    /* The node that merged it, or chose among several axes for it, while its size was 1. The old
     * model then does not show whether that was meant. */
    const oo_node *guess;
} oo_factor;

/* From the outermost on. An axis without any has not changed. */
typedef OO_VEC(oo_factor) oo_factors;

/* The old sizes of the axes that a value was summed or averaged over. */
typedef struct {
    oo_factors changed; /* none if it is no such value */
    double total;       /* the product of all that are constant, changed or not */
    bool is_mean;
} oo_count;

typedef struct {
    const oo_type *old;
    const oo_dim *const *old_contents;
    oo_factors *axes; /* NULL if none has changed */
    bool from_input;  /* computed from the elements of an input that has no default */
    bool reached;     /* computed from the elements of a changed value */
    bool follows;     /* computed from a changed size */
    oo_count count;
} oo_trace;

typedef struct {
    oo_ctx *ctx;
    oo_arena *scratch;
    oo_map traces; /* by value */
    oo_builder *b; /* stands before the current node */
} oo_freer;

/* A value that is met for the first time counts as unchanged. It may be NULL. */
oo_trace *oo_trace_of(oo_freer *f, const oo_value *value);
/* These take negative axes too, and give NULL where there is no such axis, or no change on it. */
const oo_dim *oo_old_dim(oo_freer *f, const oo_value *value, int64_t axis);
const oo_factors *oo_factors_on(oo_freer *f, const oo_value *value, int64_t axis);
/* -1 unless it was a constant. */
int64_t oo_old_size(oo_freer *f, const oo_value *value, int64_t axis);
/* The axis is one changed size, and that was not 1; so the old model shows what its places mean. */
bool oo_is_plain_axis(oo_freer *f, const oo_value *value, int64_t axis);

/* Sets the factors of a value that has been inferred anew, from those of the node's inputs. */
void oo_derive_factors(oo_freer *f, const oo_node *node, oo_value *value);
/* Fails if the node works along an axis in which a factor's place is a guess. */
void oo_require_samples_apart(oo_freer *f, const oo_node *node);
_Noreturn void oo_refuse_to_free(oo_freer *f, const oo_node *node, const char *why);

/* Each edits the node where it must, infers it and sets the factors of its result. */
void oo_free_reshape(oo_freer *f, oo_node *node);
void oo_free_flatten(oo_freer *f, oo_node *node);
/* Edits the operands of any other node. It may become a Reshape. */
void oo_free_operands(oo_freer *f, oo_node *node);

/* Sets the count of the node's result. Fails if a constant may be one that was computed from it. */
void oo_require_no_old_count(oo_freer *f, const oo_node *node);

/* NULL unless the value is computed from constants alone, by a few nodes. */
const oo_tensor *oo_evaluate_unchanged(oo_freer *f, oo_arena *arena, const oo_value *value);
/* Sets an input, and removes what only the old one kept alive. */
void oo_free_input(oo_node *node, int index, oo_value *value);
