/* Push and relabel, highest vertex first. Unlike augmenting paths, it moves the flow of a long
 * chain in one sweep. */
#include "passes/autodiff/partition/min_cut.h"

enum {
    /* Flow that cannot reach the sink would climb one step at a time. So a vertex that rose this
     * often waits for the next search from the sink, which finds all such flow at once. */
    MOST_RISES = 8,
    NONE = -1
};

typedef struct {
    int to, opposite;
    int64_t room;
} arc;

typedef struct {
    int64_t excess;
    int first_arc, current_arc;
    int height, rises;
    int next_active; /* at the same height */
} vertex;

typedef struct {
    int count; /* of vertices, and the height of one that cannot reach the sink */
    vertex *vertices;
    arc *arcs;
    int *active; /* by height, the first vertex with excess */
    int highest;
    int *queue;
} network;

/* A vertex's own edges come before the reversed ones, so flow tries to go on before it goes back.
 */
static void lay_arcs(network *net, const oo_cut_edge *edges, int edge_count)
{
    vertex *at = net->vertices;
    for (int i = 0; i < edge_count; i++) {
        at[edges[i].from + 1].first_arc++;
        at[edges[i].to + 1].first_arc++;
    }
    for (int v = 1; v <= net->count; v++)
        at[v].current_arc = at[v].first_arc += at[v - 1].first_arc;
    for (int i = 0; i < edge_count; i++)
        net->arcs[at[edges[i].from].current_arc++] = (arc){edges[i].to, NONE, edges[i].capacity};
    for (int v = 0; v < net->count; v++) {
        for (int a = at[v].first_arc; a < at[v].current_arc && net->arcs[a].room; a++) {
            int opposite = at[net->arcs[a].to].current_arc++;
            net->arcs[a].opposite = opposite;
            net->arcs[opposite] = (arc){v, a, 0};
        }
    }
}

static void activate(network *net, int v)
{
    int height = net->vertices[v].height;
    net->vertices[v].next_active = net->active[height];
    net->active[height] = v;
    if (height > net->highest)
        net->highest = height;
}

static void push(network *net, arc *along, int64_t amount)
{
    along->room -= amount;
    net->arcs[along->opposite].room += amount;
    net->vertices[along->to].excess += amount;
}

/* Sets each height to the distance from the sink. False if no excess can reach it any more. */
static bool search_from_sink(network *net)
{
    for (int v = 0; v < net->count; v++) {
        vertex *at = &net->vertices[v];
        at->height = net->count;
        at->rises = 0;
        at->current_arc = at->first_arc;
        net->active[v] = NONE;
    }
    net->highest = 0;
    net->vertices[OO_CUT_SINK].height = 0;
    net->queue[0] = OO_CUT_SINK;
    for (int head = 0, tail = 1; head < tail; head++) {
        const vertex *near = &net->vertices[net->queue[head]];
        for (int a = near->first_arc; a < near[1].first_arc; a++) {
            int v = net->arcs[a].to;
            vertex *far = &net->vertices[v];
            if (far->height < net->count || !net->arcs[net->arcs[a].opposite].room)
                continue;
            far->height = near->height + 1;
            net->queue[tail++] = v;
            if (far->excess)
                activate(net, v);
        }
    }
    return net->highest > 0;
}

static void rise(network *net, vertex *at)
{
    int lowest = net->count - 1;
    for (int a = at->first_arc; a < at[1].first_arc; a++)
        if (net->arcs[a].room && net->vertices[net->arcs[a].to].height < lowest)
            lowest = net->vertices[net->arcs[a].to].height;
    at->height = lowest + 1;
    at->current_arc = at->first_arc;
    at->rises++;
}

static void discharge(network *net, vertex *at)
{
    while (at->excess && at->height < net->count) {
        if (at->current_arc == at[1].first_arc) {
            if (at->rises == MOST_RISES)
                return;
            rise(net, at);
            continue;
        }
        arc *along = &net->arcs[at->current_arc];
        const vertex *next = &net->vertices[along->to];
        if (!along->room || next->height != at->height - 1) {
            at->current_arc++;
            continue;
        }
        if (!next->excess && along->to != OO_CUT_SINK)
            activate(net, along->to);
        int64_t amount = at->excess < along->room ? at->excess : along->room;
        at->excess -= amount;
        push(net, along, amount);
    }
}

static void discharge_all(network *net)
{
    while (net->highest > 0) {
        int v = net->active[net->highest];
        if (v == NONE) {
            net->highest--;
            continue;
        }
        net->active[net->highest] = net->vertices[v].next_active;
        discharge(net, &net->vertices[v]);
    }
}

bool *oo_min_cut(oo_arena *arena, int vertex_count, const oo_cut_edge *edges, int edge_count)
{
    network net = {.count = vertex_count};
    net.vertices = OO_NEW_ARRAY(arena, vertex, vertex_count + 1);
    net.arcs = OO_NEW_ARRAY(arena, arc, 2 * (size_t)edge_count);
    net.active = OO_NEW_ARRAY(arena, int, vertex_count);
    net.queue = OO_NEW_ARRAY(arena, int, vertex_count);
    lay_arcs(&net, edges, edge_count);

    const vertex *source = &net.vertices[OO_CUT_SOURCE];
    for (int a = source->first_arc; a < source[1].first_arc; a++)
        push(&net, &net.arcs[a], net.arcs[a].room);
    while (search_from_sink(&net))
        discharge_all(&net);

    bool *with_sink = OO_NEW_ARRAY(arena, bool, vertex_count);
    for (int v = 0; v < vertex_count; v++)
        with_sink[v] = net.vertices[v].height < vertex_count;
    return with_sink;
}
