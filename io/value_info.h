/* The value_info list of a graph, for writers. */
#pragma once

#include "ir/graph/graph.h"

/* The graph's values that have `info`: in the file's order, then new ones in the graph's. */
oo_values oo_declared_values(oo_arena *arena, const oo_graph *graph);
