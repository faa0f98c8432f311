/* Inference goes forwards, so it cannot give a value the rank that its reader demands. */
#pragma once

#include "ir/graph/model.h"

/* The rank that the node's other operands and attributes leave for an input; or OO_UNRANKED. It
 * covers the operators whose gradients need a rank. */
int oo_demanded_rank(const oo_node *node, int input);
