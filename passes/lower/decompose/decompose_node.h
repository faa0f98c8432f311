/* Lowering a single node, for the passes that have no other way past it. */
#pragma once

#include "passes/manager/pass.h"
#include "patterns/rule.h"

/* What a decomposition may change or assume. */
enum {
    OO_DECOMPOSITION_FLAGS = OO_RULE_ROUNDING | OO_RULE_NONZERO
};

/* Replaces the node by its decomposition, one level deep. False if it has none that applies. */
bool oo_decompose_node(oo_run *run, oo_node *node);
/* The same, and `results` receives the new value of each output that had uses. If there is none
 * that applies, `*why_not` may say why. */
bool oo_decompose_into(oo_run *run, oo_node *node, oo_value **results, const char **why_not);
