/* The cheapest way from a node into the supported set.
 *
 * A form is what a rule can tell of a node: its operator, attributes, types and constants. Each
 * unsupported form is met once. Every rule is then built on it and dropped again, which gives the
 * form's ways: a cost, and the unsupported forms that are left. Costs are relaxed over that finite
 * graph, so rules may have cycles: a way that leads back to its own form is never the cheapest. */
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/target/target.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/support.h"
#include "passes/lower/legalize/legalizer.h"

#include <math.h>

enum {
    /* Rules can make ever new forms, as one that adds an axis does. */
    DEEPEST_WAY = 12,
    MOST_NEW_FORMS = 2000,
    /* In bytes of memory traffic. A step costs something, so that costs fall along every way. */
    COST_OF_NODE = 1024,
    COST_OF_STEP = 1,
    NOMINAL_SIZE = 16
};
static const double MOST_BYTES = 1e11;

typedef struct form form;

typedef struct {
    const oo_rule *rule;
    double cost; /* of the supported nodes */
    OO_VEC(form *) rest;
    const char *too_new; /* an operator that the model's opset lacks */
} way;

struct form {
    const char *name; /* of its operator */
    OO_VEC(way) ways;
    double cost;
    int depth;   /* at which it was explored */
    bool is_cut; /* a limit hid some of its ways */
};

typedef struct {
    oo_legalizer *l;
    oo_arena *arena;
    OO_VEC(form *) explored;
} search;

static double cost_of(const oo_node *node)
{
    static const double sweeps[] = {
        [OO_COST_NONE] = 0, [OO_COST_CHEAP] = 1, [OO_COST_MODERATE] = 2, [OO_COST_EXPENSIVE] = 8};
    double bytes = 0;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const oo_value *value =
            i < node->input_count ? oo_input(node, i) : node->outputs[i - node->input_count];
        bytes += value ? oo_nominal_bytes(value->type, NOMINAL_SIZE) : 0;
    }
    if (node->op == OO_OP_Constant)
        return 0;
    bool is_view = oo_has_trait(node, OO_ONLY_RESHAPES);
    return COST_OF_NODE + (is_view ? 0 : sweeps[oo_cost_of_node(node)] * fmin(bytes, MOST_BYTES));
}

/* Forms. */

static void append_value(oo_buffer *key, oo_value *value)
{
    const oo_type *type = value ? value->type : NULL;
    const oo_tensor *constant = oo_constant(value);
    const int facts[] = {value != NULL,  type ? (int)type->kind : 0, oo_dtype_of(value),
                         oo_rank(value), constant != NULL,           value && value->uses};
    oo_append(key, facts, sizeof facts);
    if (type && oo_rank(value) > 0)
        oo_append(key, type->dims, type->rank * sizeof(const oo_dim *));
    if (constant && constant->data && constant->count <= OO_SMALL_TENSOR &&
        constant->dtype != OO_STRING)
        oo_append(key, constant->data, constant->size);
}

static form **slot_of(search *s, const oo_node *node)
{
    oo_buffer key = {.arena = s->arena};
    oo_append_text(&key, oo_support_key(s->arena, node->domain, node->op_type));
    if (node->has_subgraphs) /* it has no like */
        oo_append(&key, &node->id, sizeof node->id);
    for (int i = 0; i < node->attr_count; i++) {
        oo_append_text(&key, node->attrs[i].name);
        oo_attr_key(&key, &node->attrs[i]);
    }
    for (int i = 0; i < node->input_count; i++) {
        oo_value *input = oo_input(node, i);
        oo_op source = input && input->producer ? input->producer->op : OO_OP_UNKNOWN;
        oo_append(&key, &source, sizeof source);
        append_value(&key, input);
    }
    for (int i = 0; i < node->output_count; i++)
        append_value(&key, node->outputs[i]);
    return (form **)oo_map_slot(&s->l->forms, key.data, key.size);
}

static void explore(search *s, form *f, oo_node *node, int depth);

static form *form_of(search *s, oo_node *node, int depth)
{
    form **slot = slot_of(s, node);
    if (!*slot) {
        *slot = OO_NEW(s->l->arena, form);
        **slot = (form){.name = oo_support_key(s->l->arena, node->domain, node->op_type),
                        .cost = INFINITY,
                        .depth = DEEPEST_WAY,
                        .is_cut = true};
    }
    form *f = *slot;
    if (f->is_cut && depth < f->depth && s->explored.count < MOST_NEW_FORMS)
        explore(s, f, node, depth);
    return f;
}

/* Ways. */

static void add_to_way(search *s, way *w, oo_node *node, int depth)
{
    if (node->schema && !node->domain && node->schema->since > oo_graph_opset(node->graph)) {
        s->l->other_opsets |= UINT64_C(1) << node->schema->since;
        w->too_new = node->op_type;
        w->cost = INFINITY;
        return;
    }
    double folding = oo_folding_cost(node);
    if (folding == 0)
        return;
    if (!oo_why_illegal(s->l, s->arena, node)) {
        w->cost += cost_of(node);
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            OO_FOR_EACH_NODE (inner, subgraph)
                add_to_way(s, w, inner, depth);
    } else if (isfinite(w->cost)) {
        form *rest = form_of(s, node, depth);
        OO_PUSH(s->l->arena, &w->rest, rest);
    }
}

static void try_way(search *s, form *f, const oo_rule *rule, oo_node *node)
{
    oo_arena *arena = oo_arena_open(s->l->run->ctx);
    oo_proposal *proposal = oo_propose(&s->l->rewriter, arena, rule, node);
    if (proposal) {
        way w = {.rule = rule, .cost = COST_OF_STEP};
        oo_nodes built = oo_proposed_nodes(proposal);
        for (int i = 0; i < built.count; i++)
            add_to_way(s, &w, built.items[i], f->depth + 1);
        for (int i = 0; i < w.rest.count; i++)
            f->is_cut |= w.rest.items[i] != f && w.rest.items[i]->is_cut;
        oo_abandon_proposal(proposal);
        OO_PUSH(s->l->arena, &f->ways, w);
    }
    oo_arena_close(arena);
}

static void explore(search *s, form *f, oo_node *node, int depth)
{
    f->depth = depth;
    f->is_cut = false;
    f->ways.count = 0;
    OO_PUSH(s->arena, &s->explored, f);
    s->l->other_opsets |= oo_telling_opsets(s->arena, node);
    for (int k = 0; k < s->l->groups.count; k++) {
        const oo_rule_list *rules = oo_rules_for(s->l->groups.items[k], node->op);
        for (int i = 0; i < rules->count; i++)
            try_way(s, f, rules->items[i], node);
    }
    for (const oo_rule *rule = oo_widening_rules; rule->name; rule++)
        try_way(s, f, rule, node);
    double folding = oo_folding_cost(node);
    if (isfinite(folding))
        OO_PUSH(s->l->arena, &f->ways, (way){.cost = folding + COST_OF_STEP});
}

static double total_cost(const way *w)
{
    double cost = w->cost;
    for (int i = 0; i < w->rest.count; i++)
        cost += w->rest.items[i]->cost;
    return cost;
}

/* The first of equals. NULL if none ends in the supported set. */
static const way *cheapest_way(const form *f)
{
    const way *best = NULL;
    double least = INFINITY;
    for (int i = 0; i < f->ways.count; i++) {
        double cost = total_cost(&f->ways.items[i]);
        if (cost < least) {
            least = cost;
            best = &f->ways.items[i];
        }
    }
    return best;
}

static void relax(const search *s)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = s->explored.count - 1; i >= 0; i--) {
            form *f = s->explored.items[i];
            const way *best = cheapest_way(f);
            if (best && total_cost(best) < f->cost) {
                f->cost = total_cost(best);
                changed = true;
            }
        }
    }
}

static oo_names missing_from(oo_arena *arena, const way *w)
{
    oo_names names = {0};
    oo_map listed = {.arena = arena};
    if (w->too_new)
        OO_PUSH(arena, &names, oo_format(arena, "a later opset's %s", w->too_new));
    for (int i = 0; i < w->rest.count; i++) {
        const form *rest = w->rest.items[i];
        if (isfinite(rest->cost) || oo_map_get_name(&listed, rest->name))
            continue;
        *oo_map_name_slot(&listed, rest->name) = &listed;
        OO_PUSH(arena, &names, rest->name);
    }
    return names;
}

/* What is missing from the way that misses least, of those that get rid of the operator. */
static const char *blockers_of(const search *s, const form *f)
{
    oo_names fewest = {0};
    for (int i = 0; i < f->ways.count; i++) {
        oo_names missing = missing_from(s->arena, &f->ways.items[i]);
        bool counts = missing.count && (!fewest.count || missing.count < fewest.count);
        for (int k = 0; k < missing.count; k++)
            counts &= !oo_same_text(missing.items[k], f->name);
        if (counts)
            fewest = missing;
    }
    oo_buffer text = {.arena = s->l->arena};
    for (int i = 0; i < fewest.count; i++)
        oo_appendf(&text, "%s%s", i ? ", " : "", fewest.items[i]);
    return fewest.count ? oo_buffer_text(&text) : NULL;
}

typedef struct {
    oo_legalizer *l;
    double *ceiling;
} promise;

static void note_ceilings(oo_graph *graph, void *user)
{
    const promise *p = user;
    OO_FOR_EACH_NODE (node, graph)
        *oo_map_pointer_slot(&p->l->ceilings, node) = p->ceiling;
}

static bool take_way(oo_legalizer *l, oo_arena *arena, const way *w, oo_node *node)
{
    if (!w->rule)
        return oo_fold_away(l->run, node);
    oo_proposal *proposal = oo_propose(&l->rewriter, arena, w->rule, node);
    if (!proposal)
        return false;
    promise p = {l, OO_NEW(l->arena, double)};
    *p.ceiling = total_cost(w);
    oo_nodes built = oo_proposed_nodes(proposal);
    for (int i = 0; i < built.count; i++) {
        *oo_map_pointer_slot(&l->ceilings, built.items[i]) = p.ceiling;
        OO_FOR_EACH_SUBGRAPH (subgraph, built.items[i])
            oo_visit_graphs(subgraph, note_ceilings, &p);
    }
    oo_accept_proposal(proposal);
    return true;
}

/* The node's own ways are found anew, since a rule may look beyond what a form holds. For the same
 * reason a node may turn out dearer than its form was, and the ceiling then ends the descent. */
bool oo_lower_node(oo_legalizer *l, oo_node *node)
{
    if (oo_folding_cost(node) == 0 && oo_fold_away(l->run, node))
        return true;
    search s = {.l = l, .arena = oo_arena_open(l->run->ctx)};
    form root = {.name = oo_support_key(l->arena, node->domain, node->op_type), .cost = INFINITY};
    explore(&s, &root, node, 0);
    relax(&s);
    const way *best = cheapest_way(&root);
    const double *ceiling = oo_map_get_pointer(&l->ceilings, node);
    bool lowered = best && (!ceiling || root.cost < *ceiling) && take_way(l, s.arena, best, node);
    if (!lowered)
        *oo_map_pointer_slot(&l->blockers, node) = (void *)blockers_of(&s, &root);
    oo_arena_close(s.arena);
    return lowered;
}
