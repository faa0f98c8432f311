/* Each edge between chosen nodes is contracted, unless a detour also leads from its start to its
 * end.
 *
 * Edges are taken in the order of their readers. By induction, wherever there is a detour there is
 * then one through a node that is not chosen, which no later contraction can remove. So one sweep
 * leaves nothing to join. */
#include "passes/lower/outline/convex_groups.h"

#include "passes/analysis/id_table.h"
#include "passes/lower/outline/ordered_list.h"

#include <stdlib.h>

typedef enum {
    FORWARDS,
    BACKWARDS
} direction;

/* A node, and while `joined` is NULL also the group of those that have joined it. */
typedef struct vertex vertex;
typedef OO_VEC(vertex *) vertices;
struct vertex {
    vertex *joined;
    oo_place place;         /* in a topological order of the contracted graph */
    uint64_t sort_key;      /* its position, while it is being moved */
    vertices neighbours[2]; /* by direction; they may repeat, or have joined others since */
    int reached_in[2];      /* by direction: the last round whose search came here */
    int group_number;       /* from 1 */
};

typedef struct {
    vertex *from, *to;
    bool has_detour;
} edge;

/* Breadth first, among the groups that lie before its goal. Without a goal it has no bound. */
typedef struct {
    direction way;
    const vertex *goal;
    vertices reached;
    int current, next_neighbour;
} search;

typedef struct {
    oo_arena *arena;
    oo_id_table vertices; /* by node id */
    oo_place origin;
    OO_VEC(edge) edges; /* between chosen nodes */
    search searches[2];
    int round;
    vertex *on_detour;    /* of this round, once one is found */
    int64_t size;         /* all nodes and edges */
    int64_t futile_steps; /* of the searches that found detours, since the last sweep for more */
} grouper;

static vertex *group_of(vertex *v)
{
    for (; v->joined; v = v->joined)
        if (v->joined->joined)
            v->joined = v->joined->joined;
    return v;
}

/* The graph. */

static void add_edge(grouper *g, const oo_value *value, const oo_node *reader, const bool *chosen)
{
    const oo_node *producer = value ? value->producer : NULL;
    if (!producer || producer->graph != reader->graph)
        return;
    vertex *from = oo_id_record(&g->vertices, producer->id);
    vertex *to = oo_id_record(&g->vertices, reader->id);
    OO_PUSH(g->arena, &from->neighbours[FORWARDS], to);
    OO_PUSH(g->arena, &to->neighbours[BACKWARDS], from);
    if (chosen[producer->id] && chosen[reader->id])
        OO_PUSH(g->arena, &g->edges, (edge){from, to, false});
    g->size++;
}

static void add_node(grouper *g, const oo_node *node, const bool *chosen)
{
    vertex *v = oo_id_record(&g->vertices, node->id);
    oo_place_after(&v->place, g->origin.earlier);
    g->size++;
    for (int i = 0; i < node->input_count; i++)
        add_edge(g, oo_input(node, i), node, chosen);
    oo_values captures = oo_captures(g->arena, node);
    for (int i = 0; i < captures.count; i++)
        add_edge(g, captures.items[i], node, chosen);
}

/* Searching. */

static search *start_search(grouper *g, direction way, vertex *start, const vertex *goal)
{
    search *s = &g->searches[way];
    *s = (search){.way = way, .goal = goal, .reached = s->reached};
    s->reached.count = 0;
    OO_PUSH(g->arena, &s->reached, start);
    return s;
}

static bool lies_before_goal(const grouper *g, const search *s, const vertex *v)
{
    if (!s->goal)
        return true;
    uint64_t own = oo_position(&g->origin, &v->place);
    uint64_t goal = oo_position(&g->origin, &s->goal->place);
    return s->way == FORWARDS ? own < goal : own > goal;
}

/* Follows one edge. False once there are no more. */
static bool advance(grouper *g, search *s)
{
    vertex *from = s->reached.items[s->current];
    vertices *neighbours = &from->neighbours[s->way];
    if (s->next_neighbour == neighbours->count) {
        s->next_neighbour = 0;
        return ++s->current < s->reached.count;
    }
    vertex *to = group_of(neighbours->items[s->next_neighbour]);
    if (to == from) {
        neighbours->items[s->next_neighbour] = neighbours->items[--neighbours->count];
        return true;
    }
    s->next_neighbour++;
    if (s->goal && to == s->goal && s->current > 0)
        g->on_detour = from;
    if (to->reached_in[s->way] == g->round || !lies_before_goal(g, s, to))
        return true;
    to->reached_in[s->way] = g->round;
    OO_PUSH(g->arena, &s->reached, to);
    if (to->reached_in[!s->way] == g->round)
        g->on_detour = to;
    return true;
}

/* Searches from both ends in turn, so that the cheaper one sets the cost. Returns the search that
 * came to its end, or NULL if there is a detour. */
static search *rule_out_detour(grouper *g, vertex *from, vertex *to)
{
    g->round++;
    g->on_detour = NULL;
    start_search(g, FORWARDS, from, to);
    start_search(g, BACKWARDS, to, from);
    int64_t steps = 0;
    for (; !g->on_detour; steps++)
        if (!advance(g, &g->searches[steps % 2]))
            return &g->searches[steps % 2];
    g->futile_steps += steps;
    return NULL;
}

/* Long detours tend to share their middle, as all from a forward to a backward pass share the loss.
 * This finds at once every edge that has one through `middle`. */
static void mark_detours_through(grouper *g, vertex *middle, int first_edge)
{
    g->round++;
    for (direction way = FORWARDS; way <= BACKWARDS; way++) {
        search *s = start_search(g, way, middle, NULL);
        while (advance(g, s))
            continue;
    }
    for (int i = first_edge; i < g->edges.count; i++) {
        edge *e = &g->edges.items[i];
        e->has_detour |= group_of(e->from)->reached_in[BACKWARDS] == g->round &&
                         group_of(e->to)->reached_in[FORWARDS] == g->round;
    }
}

/* Contracting. */

static int compare_keys(const void *a, const void *b)
{
    uint64_t first = (*(vertex *const *)a)->sort_key, second = (*(vertex *const *)b)->sort_key;
    return (first > second) - (first < second);
}

/* Moves what a finished search has reached to the far side of its goal, in the same order. */
static void move_past_goal(grouper *g, const search *s, vertex *goal)
{
    vertex **moved = s->reached.items + 1;
    int count = s->reached.count - 1;
    for (int i = 0; i < count; i++) {
        moved[i]->sort_key = oo_position(&g->origin, &moved[i]->place);
        oo_remove_place(&moved[i]->place);
    }
    qsort((void *)moved, (size_t)count, sizeof *moved, compare_keys);
    oo_place *anchor = s->way == FORWARDS ? &goal->place : goal->place.earlier;
    for (int i = 0; i < count; i++) {
        oo_place_after(&moved[i]->place, anchor);
        anchor = &moved[i]->place;
    }
}

static vertices concatenated(oo_arena *arena, vertices a, vertices b)
{
    vertices longer = a.count > b.count ? a : b, shorter = a.count > b.count ? b : a;
    for (int i = 0; i < shorter.count; i++)
        OO_PUSH(arena, &longer, shorter.items[i]);
    return longer;
}

static void join(grouper *g, vertex *joining, vertex *group)
{
    joining->joined = group;
    oo_remove_place(&joining->place);
    for (direction way = FORWARDS; way <= BACKWARDS; way++)
        group->neighbours[way] =
            concatenated(g->arena, group->neighbours[way], joining->neighbours[way]);
}

static void contract_edges(grouper *g)
{
    for (int i = 0; i < g->edges.count; i++) {
        vertex *from = group_of(g->edges.items[i].from), *to = group_of(g->edges.items[i].to);
        if (from == to || g->edges.items[i].has_detour)
            continue;
        const search *finished = rule_out_detour(g, from, to);
        if (finished) {
            vertex *goal = finished->way == FORWARDS ? to : from;
            move_past_goal(g, finished, goal);
            join(g, finished->reached.items[0], goal);
        } else if (g->futile_steps > g->size) { /* so that sweeps cost no more than searches */
            g->futile_steps = 0;
            mark_detours_through(g, g->on_detour, i + 1);
        }
    }
}

void oo_find_convex_groups(oo_arena *arena, const oo_graph *graph, const bool *chosen,
                           oo_node_groups *groups)
{
    oo_arena *scratch = oo_arena_open(oo_graph_ctx(graph));
    grouper g = {.arena = scratch, .vertices = oo_id_table_new(scratch, sizeof(vertex))};
    oo_start_places(&g.origin);
    OO_FOR_EACH_NODE (node, graph)
        add_node(&g, node, chosen);
    contract_edges(&g);
    OO_FOR_EACH_NODE (node, graph) {
        if (!chosen[node->id])
            continue;
        vertex *group = group_of(oo_id_record(&g.vertices, node->id));
        if (!group->group_number) {
            OO_PUSH(arena, groups, (oo_nodes){0});
            group->group_number = groups->count;
        }
        OO_PUSH(arena, &groups->items[group->group_number - 1], node);
    }
    oo_arena_close(scratch);
}
