/* What changes from one version of an operator to the next. Private to this folder. */
#pragma once

#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/manager/pass.h"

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
    oo_loop_steps[], oo_modern_steps[], oo_normalization_steps[], oo_resize_steps[],
    oo_revision_steps[];

/* One step from `schema` towards `to`. `next` is NULL below the operator's first version. */
typedef struct {
    const oo_schema *next;
    oo_adapter *adapter;
} oo_version_change;
oo_version_change oo_next_step(const oo_schema *schema, int64_t to);
bool oo_has_arrived(const oo_schema *schema, int64_t to);
bool oo_is_standard_node(const oo_node *node);
bool oo_has_references(const oo_node *node);
/* A node in a function that is ahead of its opset, and whose operands may differ in type. */
const oo_node *oo_untyped_early_node(oo_model *model, int64_t to);

/* The general part of a step to the adjacent version `next`. */
const char *oo_adapt_signature(oo_conversion *c, const oo_schema *next);
/* Builds the node from other operators, where decompositions do not; false if it cannot. */
bool oo_substitute_node(oo_conversion *c);
/* Why the node does not fit its version, types included; NULL if it does. */
const char *oo_misfit(oo_arena *arena, const oo_node *node);
/* Puts Casts around a node whose version lacks its element types; false if none serve exactly. */
bool oo_compute_in_wider_types(oo_conversion *c);
/* These replace a node of constants by its results: a short list of integers, or whatever is not
 * much larger than its operands. */
bool oo_fold_small_indices(oo_node *node);
bool oo_fold_without_growth(oo_node *node);
/* Applies a rule of the group convert-opset. If none does, `*obstacle` may say what was missing. */
bool oo_rewrite_for_opset(oo_run *run, oo_node *node, const char **obstacle);
/* Spells out what rounds to a type that the model's new opset lacks, and widens it again. */
void oo_rewrite_round_trips(oo_run *run);
/* An experimental operator, or a mode, that the standard has dropped by that opset. */
bool oo_is_retired(const oo_node *node, int64_t opset);

/* For adapters. */
extern const char oo_negative_axis_of_unknown_rank[];
void oo_rename_operator(oo_node *node, oo_op op, int64_t opset);
/* These remove what only the node kept alive. */
void oo_swap_input(oo_node *node, int index, oo_value *value);
void oo_replace_by_value(oo_node *node, oo_value *value);
/* Replaces the node by one that has `wide` for each operand of the type group of input `index`. The
 * results of that group get that input's type. */
void oo_compute_in(oo_conversion *c, int index, oo_dtype wide);
/* A node of the same version and attributes before this one, on other inputs. */
oo_node *oo_build_twin(oo_conversion *c, oo_value *const *inputs);
/* The vector `others`, of length `count`, with the entries `axes` within it taken from `listed`. */
oo_value *oo_build_for_all_axes(oo_builder *b, oo_value *listed, oo_ints axes, oo_value *others,
                                int count);
/* Slices the input of a Split into parts of these sizes. */
void oo_split_by_slices(oo_conversion *c, oo_value *sizes);
/* Omits the outputs from `first` on; false, with nothing changed, if one is used. */
bool oo_drop_outputs(oo_node *node, int first);
bool oo_string_attr_is(const oo_node *node, const char *name, const char *value);
