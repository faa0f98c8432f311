/* The minimum cut of a directed graph. */
#pragma once

#include "base/arena.h"

enum {
    OO_CUT_SOURCE,
    OO_CUT_SINK,
    OO_CUT_FIRST_VERTEX
};

#define OO_CUT_NEVER (INT64_MAX / 2)

typedef struct {
    int from, to;
    int64_t capacity;
} oo_cut_edge;

/* For each vertex, whether it lies on the sink's side. Of all minimum cuts this is the one with the
 * smallest such side, so the order of the edges does not matter. The capacities of the edges that
 * leave the source must add up to less than OO_CUT_NEVER, and every capacity be positive. */
bool *oo_min_cut(oo_arena *arena, int vertex_count, const oo_cut_edge *edges, int edge_count);
