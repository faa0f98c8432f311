/* Carries a change of the inputs' constant sizes through the nodes that spell those sizes out. */
#pragma once

#include "ir/graph/model.h"

/* Gives the main graph's inputs the types `after`, which differ from `before` in constant sizes
 * alone. `forget` runs in between, to drop the declarations that no longer hold. Fails at a node
 * that cannot follow. Inference is left stale. */
void oo_free_sizes(oo_arena *scratch, oo_model *model, const oo_type *const *before,
                   const oo_type *const *after, void (*forget)(void *), void *argument);

/* Fails if constant sizes prove that the node cannot run. */
void oo_require_no_conflict(oo_arena *scratch, const oo_node *node);
