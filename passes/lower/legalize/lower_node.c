/* Taking the first step of a node's cheapest way. The nodes that it builds then get their turn. */
#include "ir/graph/edit.h"
#include "passes/lower/legalize/forms.h"

#include <math.h>

enum {
    MOST_BROKEN_PROMISES = 4,
    MOST_FAILED_SEARCHES = 16
};

/* What a node was expected to cost at most, by the way that built it. A rule may look beyond what a
 * form holds, so it can turn out dearer. If that happens again and again, rules undo one another.
 */
typedef struct {
    double ceiling;
    int broken;
} promise;

typedef struct {
    oo_legalizer *l;
    promise *given;
} promising;

static void promise_all(oo_graph *graph, void *user)
{
    const promising *p = user;
    OO_FOR_EACH_NODE (node, graph)
        *oo_map_pointer_slot(&p->l->promises, node) = p->given;
}

static bool take_way(oo_legalizer *l, oo_arena *scratch, const oo_way *way, oo_node *node,
                     promise next)
{
    oo_proposal *proposal = oo_propose_way(l, scratch, way, node);
    if (!proposal)
        return false;
    promising p = {l, oo_memdup(l->arena, &next, sizeof next)};
    oo_nodes built = oo_proposed_nodes(proposal);
    for (int i = 0; i < built.count; i++) {
        *oo_map_pointer_slot(&l->promises, built.items[i]) = p.given;
        OO_FOR_EACH_SUBGRAPH (subgraph, built.items[i])
            oo_visit_graphs(subgraph, promise_all, &p);
    }
    oo_accept_proposal(proposal);
    return true;
}

/* Thousands of nodes may differ only in a size or a constant. If the first of them have no way, the
 * others get just the ways that are known, and those of one step. */
static void search_unless_hopeless(oo_legalizer *l, oo_arena *scratch, oo_form *form, oo_node *node,
                                   double ceiling)
{
    oo_family *family = oo_family_of(l, scratch, node);
    if (!family->had_way && family->failed_searches >= MOST_FAILED_SEARCHES)
        return;
    oo_search_ways(l, form, node, ceiling);
    family->had_way |= isfinite(form->cost);
    family->failed_searches += isinf(form->cost) != 0;
}

/* The node's own ways are found anew, since they may depend on its neighbours. But unless they lead
 * to new forms, the search that was made for a like node holds for this one. */
static oo_form *find_ways(oo_legalizer *l, oo_arena *scratch, oo_node *node, double ceiling)
{
    oo_form *like = oo_form_of(l, scratch, node), *own = oo_new_form(l, node);
    uint64_t known_forms = l->form_count;
    oo_explore_form(l, own, node);
    if (!like->was_searched || l->form_count != known_forms)
        search_unless_hopeless(l, scratch, own, node, ceiling);
    like->was_searched = true;
    return own;
}

static bool lower(oo_legalizer *l, oo_arena *scratch, oo_node *node)
{
    const promise *given = oo_map_get_pointer(&l->promises, node);
    promise old = given ? *given : (promise){INFINITY, 0}, next = old;
    oo_form *form = find_ways(l, scratch, node, old.ceiling);
    const oo_way *best = oo_cheapest_way(form, &next.ceiling);
    if (best && !best->rule) {
        if (oo_fold_away(l->run, node))
            return true;
        form->ways.count--; /* the evaluator has declined the last of them */
        form->is_settled = false;
        oo_search_ways(l, form, node, old.ceiling);
        best = oo_cheapest_way(form, &next.ceiling);
    }
    next.broken += next.ceiling >= old.ceiling;
    bool lowered =
        best && next.broken <= MOST_BROKEN_PROMISES && take_way(l, scratch, best, node, next);
    if (!lowered)
        *oo_map_pointer_slot(&l->blockers, node) = (void *)oo_blockers_of(l, scratch, form);
    return lowered;
}

bool oo_lower_node(oo_legalizer *l, oo_node *node)
{
    if ((oo_folding_cost(node) == 0 && oo_fold_away(l->run, node)) ||
        oo_fold_operands(l->run, node, false))
        return true;
    oo_arena *scratch = oo_arena_open(l->run->ctx);
    bool lowered = lower(l, scratch, node);
    oo_arena_close(scratch);
    return lowered;
}
