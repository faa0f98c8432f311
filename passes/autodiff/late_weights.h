/* Keeps each quantised weight of a joint graph in its few bits until the moment of its use. */
#pragma once

#include "ir/graph/model.h"

/* Gives each product its own copy of the nodes that expand its weight, and has those wait for its
 * other operand. It does nothing for a target that would not expand them early anyway. */
void oo_expand_weights_late(oo_model *model);
