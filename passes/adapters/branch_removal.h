/* Taking adapters out of a graph, whatever rewrites have made of their nodes. */
#pragma once

#include "passes/adapters/adapter_record.h"

/* Simplifies the graph as if each B were zero. False, with nothing changed, if something would
 * still read them. */
bool oo_remove_branches(oo_arena *arena, oo_adapters adapters);
