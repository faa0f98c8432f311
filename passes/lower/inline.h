/* Replacing calls of local functions by their bodies. */
#pragma once

#include "passes/analysis/used_functions.h"
#include "passes/manager/pass.h"

/* Its operator may not be the same in these two versions of its domain. Zero is no import. */
bool oo_may_differ_in(const oo_node *node, int64_t own, int64_t other);
/* Why the call's function cannot stand in its place, or NULL if it can. */
const char *oo_inline_obstacle(oo_arena *arena, const oo_node *call);
/* Inlines one call, of any function, unless it has an obstacle: then it fails. Calls in the body
 * stay calls. The new nodes are stale, and stand where the call stood. Returns the first of them,
 * or if there are none the node that followed the call. */
oo_node *oo_inline_call(oo_node *call);

/* The functions with a gradient of their own, and those that compute these gradients. */
oo_function_set oo_functions_with_gradients(oo_run *run);
/* Its metadata names a backward function, or one of the user's rules gives its gradient. */
bool oo_has_own_gradient(oo_run *run, const oo_function *function);
/* Inlines every call that the main graph leads to, except those of the functions in `keep`, whose
 * bodies stay as they are. Then removes the functions that are no longer needed. */
void oo_inline_functions(oo_run *run, const oo_function_set *keep);
