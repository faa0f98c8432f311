/* The ways of one form, and what they cost. */
#include "base/strings.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/target/target.h"
#include "passes/analysis/cost.h"
#include "passes/analysis/support.h"
#include "passes/lower/legalize/forms.h"

#include <math.h>

enum {
    /* A step costs something, so that costs fall along every way. */
    COST_OF_NODE = 1024,
    COST_OF_STEP = 1,
    NOMINAL_SIZE = 16
};
static const double MOST_BYTES = 1e11, COST_OF_DISFAVOUR = 1e12;

static double bytes_of(const oo_value *value)
{
    return value ? fmin(oo_nominal_bytes(value->type, NOMINAL_SIZE), MOST_BYTES) : 0;
}

static double cost_of(const oo_node *node)
{
    static const double sweeps[] = {
        [OO_COST_NONE] = 0, [OO_COST_CHEAP] = 1, [OO_COST_MODERATE] = 2, [OO_COST_EXPENSIVE] = 8};
    if (node->op == OO_OP_Constant)
        return 0;
    double bytes = 0;
    for (int i = 0; i < node->input_count; i++)
        bytes += bytes_of(oo_input(node, i));
    for (int i = 0; i < node->output_count; i++)
        bytes += bytes_of(node->outputs[i]);
    bool is_view = oo_has_trait(node, OO_ONLY_RESHAPES);
    return COST_OF_NODE + (is_view ? 0 : sweeps[oo_cost_of_node(node)] * bytes);
}

/* Whatever stands for a node reads its first operand and writes its result, unless it is one of the
 * few that turn out to do nothing. */
double oo_least_cost_of(const oo_node *node)
{
    double traffic = bytes_of(oo_input(node, 0)) + bytes_of(oo_result(node, 0));
    return fmin(cost_of(node), COST_OF_NODE + traffic);
}

/* As Where of booleans, for which a runtime may have no kernel. A float type is the model's own
 * choice, and no reason to surround every node with Casts. */
static bool is_disfavoured(const oo_node *node)
{
    oo_dtype dtype = oo_working_dtype(node);
    return dtype && !oo_dtype_is_float(dtype) &&
           !oo_target_prefers(oo_node_ctx(node), node->op, dtype, oo_graph_opset(node->graph));
}

typedef struct {
    oo_legalizer *l;
    oo_arena *scratch;
    oo_way *way;
    oo_nodes unsupported;
} weighing;

static void weigh_node(weighing *w, oo_node *node)
{
    if (oo_is_too_new(node)) {
        w->l->other_opsets |= UINT64_C(1) << node->schema->since;
        w->way->too_new = node->op_type;
        w->way->cost = INFINITY;
    } else if (oo_folding_cost(node) == 0) {
        return;
    } else if (oo_why_illegal(w->l->run, w->scratch, node)) {
        OO_PUSH(w->scratch, &w->unsupported, node);
    } else {
        w->way->cost += cost_of(node) + (is_disfavoured(node) ? COST_OF_DISFAVOUR : 0);
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            OO_FOR_EACH_NODE (inner, subgraph)
                weigh_node(w, inner);
    }
}

oo_nodes oo_weigh_way(oo_legalizer *l, oo_arena *scratch, oo_way *way, const oo_proposal *proposal)
{
    weighing w = {l, scratch, way, {0}};
    way->cost = COST_OF_STEP + (way->keeps_16_bits ? COST_OF_DISFAVOUR : 0);
    way->too_new = NULL;
    l->other_opsets |= oo_spared_opsets(proposal);
    oo_nodes built = oo_proposed_nodes(proposal);
    for (int i = 0; i < built.count; i++)
        weigh_node(&w, built.items[i]);
    if (way->too_new)
        w.unsupported.count = 0;
    int earlier_count = way->rest.count;
    way->rest.count = 0;
    for (int i = 0; i < w.unsupported.count; i++) {
        const oo_node *node = w.unsupported.items[i];
        /* A node with subgraphs has no like, so only its place tells that it was met before. */
        bool was_met = node->has_subgraphs && i < earlier_count &&
                       oo_same_text(way->rest.items[i]->name, node->op_type);
        oo_form *form = was_met ? way->rest.items[i] : oo_form_of(l, scratch, node);
        OO_PUSH(l->arena, &way->rest, form);
    }
    return w.unsupported;
}

oo_proposal *oo_propose_way(oo_legalizer *l, oo_arena *scratch, const oo_way *way, oo_node *node)
{
    oo_rewriter *rewriter = oo_memdup(scratch, &l->rewriter, sizeof l->rewriter);
    rewriter->keeps_16_bits = way->keeps_16_bits;
    return oo_propose(rewriter, scratch, way->rule, node);
}

static bool try_way(oo_legalizer *l, oo_form *form, oo_way way, oo_node *node)
{
    oo_arena *scratch = oo_arena_open(l->run->ctx);
    oo_proposal *proposal = oo_propose_way(l, scratch, &way, node);
    if (proposal) {
        oo_weigh_way(l, scratch, &way, proposal);
        oo_abandon_proposal(proposal);
        OO_PUSH(l->arena, &form->ways, way);
    }
    oo_arena_close(scratch);
    return proposal != NULL;
}

/* A back end may have no wider float, and then a rule's steps can only stay in 16 bits. */
static void try_rule(oo_legalizer *l, oo_form *form, const oo_rule *rule, oo_node *node)
{
    if (!try_way(l, form, (oo_way){.rule = rule}, node) || !(l->rewriter.allowed & OO_RULE_LOSSY))
        return;
    oo_dtype dtype = oo_working_dtype(node);
    if (dtype == OO_FLOAT16 || dtype == OO_BFLOAT16)
        try_way(l, form, (oo_way){.rule = rule, .keeps_16_bits = true}, node);
}

void oo_explore_form(oo_legalizer *l, oo_form *form, oo_node *node)
{
    form->is_explored = true;
    l->other_opsets |= oo_telling_opsets(l->arena, node);
    try_rule(l, form, oo_operand_folding_rule, node);
    for (int k = 0; k < l->groups.count; k++) {
        const oo_rule_list *rules = oo_rules_for(l->groups.items[k], node->op);
        for (int i = 0; i < rules->count; i++)
            try_rule(l, form, rules->items[i], node);
    }
    for (const oo_rule *rule = oo_widening_rules; rule->name; rule++)
        try_rule(l, form, rule, node);
    double folding = oo_folding_cost(node);
    if (isfinite(folding))
        OO_PUSH(l->arena, &form->ways, (oo_way){.cost = folding + COST_OF_STEP});
}

const oo_way *oo_cheapest_way(const oo_form *form, double *cost)
{
    const oo_way *best = NULL;
    *cost = INFINITY;
    for (int i = 0; i < form->ways.count; i++) {
        const oo_way *way = &form->ways.items[i];
        double total = way->cost;
        for (int k = 0; k < way->rest.count; k++)
            total += way->rest.items[k]->cost;
        if (total < *cost) {
            *cost = total;
            best = way;
        }
    }
    return best;
}

static oo_names missing_from(oo_arena *arena, const oo_way *way)
{
    oo_names names = {0};
    oo_map listed = {.arena = arena};
    if (way->too_new)
        OO_PUSH(arena, &names, oo_format(arena, "a later opset's %s", way->too_new));
    for (int i = 0; i < way->rest.count; i++) {
        const oo_form *rest = way->rest.items[i];
        if (isfinite(rest->cost) || oo_map_get_name(&listed, rest->name))
            continue;
        *oo_map_name_slot(&listed, rest->name) = &listed;
        OO_PUSH(arena, &names, rest->name);
    }
    return names;
}

/* Only the ways that get rid of the operator count. */
const char *oo_blockers_of(oo_legalizer *l, oo_arena *scratch, const oo_form *form)
{
    oo_names fewest = {0};
    for (int i = 0; i < form->ways.count; i++) {
        oo_names missing = missing_from(scratch, &form->ways.items[i]);
        bool counts = missing.count && (!fewest.count || missing.count < fewest.count);
        for (int k = 0; k < missing.count; k++)
            counts &= !oo_same_text(missing.items[k], form->name);
        if (counts)
            fewest = missing;
    }
    oo_buffer text = {.arena = l->arena};
    for (int i = 0; i < fewest.count; i++)
        oo_appendf(&text, "%s%s", i ? ", " : "", fewest.items[i]);
    return fewest.count ? oo_buffer_text(&text) : NULL;
}
