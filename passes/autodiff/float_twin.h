/* An ordinary operator that is given levels takes the gradient of its twin: the same node, on
 * floats. */
#pragma once

#include "patterns/rule.h"

/* The rules of this node are for floats, and it has levels. */
bool oo_needs_float_twin(const oo_backward *step);
/* The node's own results, as the twin would give them. NULL, with the step's `why_not` set, if the
 * node can have no twin. */
oo_value **oo_build_float_results(oo_backward *step);
oo_node *oo_build_float_twin(oo_builder *b, const oo_node *node);
/* Gives the twin's readers those results, so that the twin need not run. A gradient rule may have
 * given it more outputs than `count`. */
void oo_bypass_float_twin(const oo_node *twin, oo_value *const *computed, int count);
