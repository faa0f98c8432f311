/* The cheapest way from a node into the supported set.
 *
 * Each round follows the most promising ways from the node, and explores the forms at which they
 * end. Then costs are relaxed over all that is known, so rules may have cycles: a way that leads
 * back to its own form is never the cheapest.
 *
 * A form's bound says how promising it is, taking every unexplored form for one that can be
 * lowered. So an infinite bound proves that it has no way. Until the node has a whole way, the
 * bound is the number of steps to the furthest unexplored form. That way rules which make ever new
 * forms, as one that adds an axis does, cannot starve the others. Afterwards it is the cost that
 * the form might at best turn out to have. */
#include "passes/lower/legalize/forms.h"

#include <math.h>

enum {
    DEEPEST_WAY = 32,
    /* An effort is a round, or an explored form. */
    EFFORT_FOR_ANY_WAY = 2000,
    EFFORT_FOR_A_CHEAPER_WAY = 150,
    LEAST_EFFORT = 40
};

typedef OO_VEC(oo_form *) form_list;

typedef struct {
    oo_legalizer *l;
    oo_arena *arena;
    oo_form *root;
    form_list open; /* explored, not settled, and behind the root */
    bool has_way;
    int effort;
} search;

static double bound_of_form(const search *s, const oo_form *form)
{
    if (!s->has_way && isfinite(form->cost))
        return 0;
    if (form->is_settled)
        return form->cost;
    return form->is_explored ? form->bound : s->has_way ? form->guess : 1;
}

static double bound_of_way(const search *s, const oo_way *way)
{
    double bound = s->has_way || isinf(way->cost) ? way->cost : 0;
    for (int i = 0; i < way->rest.count; i++) {
        double part = bound_of_form(s, way->rest.items[i]);
        bound = s->has_way ? bound + part : part > bound ? part : bound;
    }
    return s->has_way ? bound : bound + 1;
}

static oo_way *most_promising_way(const search *s, const oo_form *form, double *bound)
{
    oo_way *best = NULL;
    *bound = INFINITY;
    for (int i = 0; i < form->ways.count; i++) {
        double own = bound_of_way(s, &form->ways.items[i]);
        if (own < *bound) {
            *bound = own;
            best = &form->ways.items[i];
        }
    }
    return best;
}

/* Relaxing. */

static void note_if_open(search *s, oo_form *form)
{
    if (!form->is_explored || form->is_settled || form->visit == s->l->visits)
        return;
    form->visit = s->l->visits;
    form->cost = form->bound = INFINITY;
    OO_PUSH(s->arena, &s->open, form);
}

static void find_open_forms(search *s)
{
    s->l->visits++;
    s->open.count = 0;
    note_if_open(s, s->root);
    for (int next = 0; next < s->open.count; next++) {
        const oo_form *form = s->open.items[next];
        for (int i = 0; i < form->ways.count; i++)
            for (int k = 0; k < form->ways.items[i].rest.count; k++)
                note_if_open(s, form->ways.items[i].rest.items[k]);
    }
}

static bool lower_costs(const search *s)
{
    bool changed = false;
    for (int i = s->open.count - 1; i >= 0; i--) {
        double cost = INFINITY;
        oo_cheapest_way(s->open.items[i], &cost);
        changed |= cost < s->open.items[i]->cost;
        s->open.items[i]->cost = cost;
    }
    return changed;
}

static bool lower_bounds(const search *s)
{
    bool changed = false;
    for (int i = s->open.count - 1; i >= 0; i--) {
        double bound = INFINITY;
        most_promising_way(s, s->open.items[i], &bound);
        changed |= bound < s->open.items[i]->bound;
        s->open.items[i]->bound = bound;
    }
    return changed;
}

static void relax(search *s)
{
    find_open_forms(s);
    while (lower_costs(s))
        continue;
    s->has_way = isfinite(s->root->cost);
    while (lower_bounds(s))
        continue;
    for (int i = 0; i < s->open.count; i++) {
        oo_form *form = s->open.items[i];
        form->is_settled = isinf(form->bound) || (s->has_way && form->cost <= form->bound);
    }
}

/* Exploring. */

/* The nodes behind a way exist only while it is proposed, so it is built again. A rule may look
 * beyond what a form holds, and then the way changes. */
static void deepen(search *s, oo_form *form, oo_node *node, int depth)
{
    if (form->is_settled || form->visit == s->l->visits || (!s->has_way && isfinite(form->cost)))
        return;
    form->visit = s->l->visits;
    if (!form->is_explored) {
        s->effort++;
        form->is_explored = true;
        if (depth < DEEPEST_WAY)
            oo_explore_form(s->l, form, node);
        return;
    }
    double bound = 0;
    oo_way *way = most_promising_way(s, form, &bound);
    if (!way || !way->rule)
        return;
    oo_arena *scratch = oo_arena_open(s->l->run->ctx);
    oo_proposal *proposal = oo_propose_way(s->l, scratch, way, node);
    if (proposal) {
        oo_nodes rest = oo_weigh_way(s->l, scratch, way, proposal);
        for (int i = 0; i < rest.count; i++)
            deepen(s, way->rest.items[i], rest.items[i], depth + 1);
        oo_abandon_proposal(proposal);
    } else {
        way->cost = INFINITY;
    }
    oo_arena_close(scratch);
}

/* A search that ends without an answer halves what the next one for that operator may spend, so a
 * large model that cannot be lowered is refused soon. */
static int *effort_for_any_way(oo_legalizer *l, const oo_form *form)
{
    void **slot = oo_map_name_slot(&l->efforts, form->name);
    if (!*slot)
        *slot = oo_memdup(l->arena, &(int){EFFORT_FOR_ANY_WAY}, sizeof(int));
    return *slot;
}

void oo_search_ways(oo_legalizer *l, oo_form *root, oo_node *node, double ceiling)
{
    search s = {.l = l, .arena = oo_arena_open(l->run->ctx), .root = root};
    int *most = effort_for_any_way(l, root), spare = EFFORT_FOR_A_CHEAPER_WAY;
    relax(&s);
    while (!root->is_settled && (root->cost < ceiling ? spare > 0 : s.effort < *most)) {
        int before = s.effort++;
        l->visits++;
        deepen(&s, root, node, 0);
        spare -= root->cost < ceiling ? s.effort - before : 0;
        relax(&s);
    }
    if (!root->is_settled && !s.has_way && *most / 2 >= LEAST_EFFORT)
        *most /= 2;
    oo_arena_close(s.arena);
}
