/* Whether a back end takes a node. */
#pragma once

#include "passes/manager/pass.h"

/* Why the context's target does not take the node itself, in `arena`; NULL if it does. The nodes in
 * its subgraphs are not asked about. */
const char *oo_why_unsupported(oo_arena *arena, oo_node *node);
/* The target's word on the node's operator depends on more than a type and the opset. */
bool oo_has_further_conditions(oo_arena *arena, const oo_node *node);
/* A bit for each opset at which the target's word on the node's operator changes. */
uint64_t oo_telling_opsets(oo_arena *arena, const oo_node *node);
/* What `dtype` means in a description: the element type of the first operand that could have
 * several, or else of the first result. */
oo_dtype oo_working_dtype(const oo_node *node);
