/* Copies of nodes that a rule can still take back. */
#pragma once

#include "ir/build/builder.h"
#include "ir/graph/clone.h"

/* With the inputs that the cloner gives, and without the original's names and declarations. The
 * caller infers it. */
oo_node *oo_build_copy(oo_builder *b, oo_cloner *cloner, const oo_node *node);
