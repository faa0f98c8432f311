/* Turning a group of nodes into a function and its one call. */
#pragma once

#include "ir/graph/model.h"

/* Moves the nodes, which are in their graph's order, into the empty function. Each stored constant
 * for which `is_copied`, by value id, is set becomes a Constant node there, and all else that they
 * read becomes an input. The call stands where the last node stood, so the graph needs sorting. */
void oo_move_into_function(oo_nodes group, const bool *is_copied, oo_function *function);
