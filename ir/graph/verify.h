/* The invariants of the IR, and errors that name a node. */
#pragma once

#include "ir/graph/model.h"

/* Fails unless every value is defined once, before its uses and in scope, every standard node fits
 * its schema, every domain is imported and no function calls itself. */
void oo_verify(oo_model *model);
/* Fails unless a node's subgraph has as many inputs and outputs as the node needs. */
void oo_verify_body(const oo_node *node, const oo_graph *body);
/* Fails where inferred element types break an operator's constraints. */
void oo_verify_types(oo_model *model);
/* Why the known types of the inputs break the constraints of a schema that the node otherwise fits;
 * or NULL. */
const char *oo_type_mismatch(oo_arena *arena, const oo_node *node, const oo_schema *schema);

/* node "warp" (com.acme.Warp), or by its first output if it has no name. */
const char *oo_node_label(oo_arena *arena, const oo_node *node);
/* main > If "gate" > then_branch */
const char *oo_graph_place(oo_arena *arena, const oo_graph *graph);
/* Fails with "LABEL: MESSAGE" and the place. */
_Noreturn void oo_fail_at(const oo_node *node, oo_status status, const char *format, ...)
    OO_PRINTF(3, 4);
