/* Edits that span nodes: replacing, pruning, ordering and naming. */
#pragma once

#include "ir/graph/model.h"

/* Redirects every use of `old` to `fresh`, which must be defined before each of them. A graph
 * output keeps its name: `fresh` takes it if it can, and otherwise an Identity carries it. A
 * `fresh` with no name takes `old`'s in any case. */
void oo_replace_value(oo_value *old, oo_value *fresh);
/* Replacing needs no Identity. Ask before removing a no-op, or the rewrite never ends. */
bool oo_replaces_freely(const oo_value *old, const oo_value *fresh);
/* Identity does not take the float6 types, so such a value is copied by a Cast to its own type. */
bool oo_is_copied_by_cast(const oo_value *value);
/* An Identity, or such a Cast. */
bool oo_is_plain_copy(const oo_node *node);
/* Replaces the outputs (NULL for those without uses), removes the node and prunes its inputs. */
void oo_replace_node(oo_node *node, oo_value *const *results, int count);

/* None of its outputs is used or pinned. */
bool oo_node_is_dead(const oo_node *node);
/* Removes the node, then every node and constant that only it kept alive. */
void oo_remove_and_prune(oo_node *node);
/* If nothing uses the value, removes its dead producer likewise, or the constant itself. */
void oo_prune_value(oo_value *value);

/* The same inputs always give the same outputs, in its subgraphs too. Unknown operators and calls
 * of functions are not taken to be pure. */
bool oo_node_is_pure(const oo_node *node);
/* The node itself is known to draw random numbers. */
bool oo_node_is_random(const oo_node *node);
/* Appends bytes that are equal for nodes of the same operator, inputs and small attributes; and
 * confirms a match of those. Neither is for nodes with subgraphs. */
void oo_node_key(oo_buffer *key, const oo_node *node);
void oo_attr_key(oo_buffer *key, const oo_attr *attr);
bool oo_nodes_equivalent(const oo_node *a, const oo_node *b);

/* Orders the nodes, moving as few as it can. Fails on a cycle. */
void oo_sort_graph(oo_graph *graph);

/* Gives every value a name that is unique in its scope, and named nodes unique names. Inputs,
 * outputs and pinned values keep theirs; so does every other that can. */
void oo_assign_names(oo_model *model);
/* Every name in the graph and those inside it, mapped to its value. */
oo_map oo_collect_names(oo_arena *arena, oo_graph *graph);
/* `wanted`, or that with a numeric suffix, which is now entered in `taken` for `value`. */
const char *oo_claim_name(oo_map *taken, const char *wanted, oo_value *value);
