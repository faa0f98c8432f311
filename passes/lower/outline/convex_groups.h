/* Dividing chosen nodes into groups that can each become one node. */
#pragma once

#include "ir/graph/model.h"

typedef OO_VEC(oo_nodes) oo_node_groups;

/* Appends the groups of the graph's own nodes for which `chosen`, by node id, is set. Each is
 * connected by data, contracting them all leaves no cycle, and joining any two neighbours would
 * make one. A group is in the graph's order, and the groups in that of their first nodes. */
void oo_find_convex_groups(oo_arena *arena, const oo_graph *graph, const bool *chosen,
                           oo_node_groups *groups);
