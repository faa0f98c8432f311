/* Lowering composite operators. */
#pragma once

#include "passes/manager/pass.h"

/* `decompose` lowers it unless told otherwise. */
bool oo_op_is_composite(oo_op op);
/* Replaces the node by its decomposition, one level deep. False if it has none that applies. */
bool oo_decompose_node(oo_run *run, oo_node *node);
/* The same, and `results` receives the new value of each output that had uses. If there is none
 * that applies, `*why_not` may say why. */
bool oo_decompose_into(oo_run *run, oo_node *node, oo_value **results, const char **why_not);
/* No rule knows the operators from before opset 7, so this raises such a model, and says so. */
void oo_leave_legacy_opset(oo_run *run);
