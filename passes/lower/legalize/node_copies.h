/* Copies of nodes that a rule can still take back. */
#pragma once

#include "ir/build/builder.h"
#include "ir/graph/clone.h"

/* With the inputs that the cloner gives, and without the original's names and declarations. The
 * caller infers it. */
oo_node *oo_build_copy(oo_builder *b, oo_cloner *cloner, const oo_node *node);

bool oo_has_sparse_initializer(const oo_graph *body);
/* Adds the inputs, constants and nodes of a body without a sparse initializer to a new subgraph. */
void oo_build_body_copy(oo_builder *b, oo_cloner *cloner, const oo_graph *body);
