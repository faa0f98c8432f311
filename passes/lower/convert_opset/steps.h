/* What changes from one version of an operator to the next. Private to this folder. */
#pragma once

#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

typedef struct {
    oo_builder *b; /* stands before the node, and emits the target opset */
    oo_node *node; /* its `schema` is the version that the step starts from */
} oo_conversion;

/* Edits the node or replaces it, and returns NULL. Otherwise it leaves the node's meaning as it
 * was, and returns why it cannot be converted. */
typedef const char *oo_adapter(oo_conversion *c);

/* Operands that moved from attributes to inputs, and new attributes that have their default, are
 * dealt with after the adapter and need no step. */
typedef struct {
    oo_op op;
    int version; /* the newer of the two */
    oo_adapter *up, *down;
} oo_version_step;

/* Each is ended by an entry without an operator. */
extern const oo_version_step oo_attention_steps[], oo_indexing_steps[], oo_legacy_steps[],
    oo_modern_steps[], oo_normalization_steps[], oo_resize_steps[], oo_revision_steps[];

/* The general part of a step to the adjacent version `next`. */
const char *oo_adapt_signature(oo_conversion *c, const oo_schema *next);
/* Builds the node from other operators, where decompositions do not; false if it cannot. */
bool oo_substitute_node(oo_conversion *c);

/* For adapters. */
extern const char oo_negative_axis_of_unknown_rank[];
void oo_rename_operator(oo_node *node, oo_op op, int64_t opset);
/* These remove what only the node kept alive. */
void oo_swap_input(oo_node *node, int index, oo_value *value);
void oo_replace_by_value(oo_node *node, oo_value *value);
/* Replaces the node by one that has `wide` for each operand of the type group of input `index`. The
 * results of that group get that input's type. */
void oo_compute_in(oo_conversion *c, int index, oo_dtype wide);
/* Omits the outputs from `first` on; false, with nothing changed, if one is used. */
bool oo_drop_outputs(oo_node *node, int first);
bool oo_string_attr_is(const oo_node *node, const char *name, const char *value);
