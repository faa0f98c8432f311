#include "patterns/driver.h"

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"

/* Rewrites allowed for each node that the driver meets; and how many rules an error recalls. */
enum {
    REWRITES_A_NODE = 32,
    SPARE_REWRITES = 10000,
    RECALLED = 16,
    DEEPEST_SPELLING_OUT = 8
};

typedef struct {
    const oo_rewriter *rewriter;
    oo_builder b;
    OO_VEC(oo_value *) results;
    oo_values shared_inputs; /* of the node being rewritten */
    int64_t rewrites, budget;
    uint32_t first_new_node;
    bool is_speculative; /* other ways may serve if this rule cannot */
    int spelling_depth;
    uint64_t spared_opsets;
    const oo_rule *recent[RECALLED];
} driver;

static driver driver_open(const oo_rewriter *rewriter, oo_arena *arena, oo_graph *graph)
{
    driver d = {.rewriter = rewriter, .b = oo_builder_new(arena, graph, NULL)};
    d.b.keep_opset = d.b.lift_floats = !rewriter->lowers;
    d.b.keeps_16_bits = rewriter->keeps_16_bits;
    d.budget = SPARE_REWRITES;
    d.first_new_node = graph->model->node_count;
    return d;
}

static _Noreturn void fail_to_settle(const driver *d, const oo_node *node)
{
    oo_buffer names = {.arena = d->b.scratch};
    for (int i = 0; i < RECALLED; i++) {
        int first = 0;
        while (d->recent[first] != d->recent[i])
            first++;
        if (first == i && d->recent[i])
            oo_appendf(&names, "%s%s", names.size ? ", " : "",
                       oo_quoted(names.arena, d->recent[i]->name));
    }
    oo_fail_at(node, OO_ERROR_LIMIT,
               "rewriting passed its limit: the rules %s undo one another or never finish",
               oo_buffer_text(&names));
}

/* A simplification that contradicts an inferred type has met an invalid model, and declines. The
 * user's own rules, and lowerings that must happen, fail instead. */
static bool results_fit(const driver *d, const oo_rule *rule, const oo_node *node)
{
    oo_arena *arena = d->b.scratch;
    for (int i = 0; i < node->output_count; i++) {
        const oo_value *old = node->outputs[i];
        const oo_value *fresh = d->results.items[i];
        if (!old || (!fresh && !old->uses))
            continue;
        if (!fresh || fresh->producer == node)
            oo_fail_at(node, OO_ERROR_PASS, "rule %s gives no result that could replace it",
                       oo_quoted(arena, rule->name));
        if (!oo_types_contradict(old->type, fresh->type))
            continue;
        if (!rule->from_user && (d->is_speculative || !d->rewriter->lowers))
            return false;
        oo_fail_at(node, OO_ERROR_PASS, "rule %s would replace %s by %s",
                   oo_quoted(arena, rule->name), oo_type_text(arena, old->type),
                   oo_type_text(arena, fresh->type));
    }
    return true;
}

/* A rule may ask about the root's outputs, but no node that stays can be computed from them. */
static oo_nodes built_on_root(const driver *d, const oo_node *root)
{
    oo_nodes found = {0};
    for (int i = 0; i < d->b.built.count; i++) {
        oo_node *built = d->b.built.items[i];
        for (int j = 0; j < built->input_count; j++)
            if (oo_input(built, j) && oo_input(built, j)->producer == root)
                OO_PUSH(d->b.scratch, &found, built);
    }
    return found;
}

static void replace(driver *d, const oo_rule *rule, oo_node *node, uint32_t first_built)
{
    oo_nodes circular = built_on_root(d, node);
    const char *name = node->name;
    for (int i = 0; i < node->output_count; i++) {
        oo_value *fresh = d->results.items[i];
        if (!fresh || !node->outputs[i] || !fresh->producer || fresh->producer->id < first_built)
            continue;
        oo_assume_shape(fresh, node->outputs[i]);
        if (!fresh->producer->name) {
            fresh->producer->name = name;
            name = NULL;
        }
    }
    oo_replace_node(node, d->results.items, node->output_count);
    /* What a rule built and then did not need may be the last reader of an old value. */
    for (int i = d->b.built.count - 1; i >= 0; i--)
        if (!d->b.built.items[i]->removed && oo_node_is_dead(d->b.built.items[i]))
            oo_remove_and_prune(d->b.built.items[i]);
    oo_builder_commit(&d->b);
    for (int i = 0; i < circular.count; i++)
        if (!circular.items[i]->removed)
            oo_fail_at(node, OO_ERROR_PASS,
                       "rule %s computes its result from the value that it replaces",
                       oo_quoted(d->b.scratch, rule->name));
}

/* Fields that the IR does not model, such as sharding, are about the node's own operands. */
static const oo_notes *inherited_notes(oo_ctx *ctx, const oo_notes *notes)
{
    if (!notes || !notes->opaque.size)
        return notes;
    oo_notes *copy = oo_memdup(ctx->arena, notes, sizeof *notes);
    copy->opaque = (oo_bytes){0};
    return copy;
}

static bool is_enabled(const oo_rewriter *rewriter, const oo_rule *rule, const oo_node *node)
{
    return !(rule->flags & ~(rewriter->allowed | OO_RULE_NONZERO)) &&
           (!rewriter->accept || rewriter->accept(rewriter->user, rule, node));
}

static bool spell_out_by(driver *d, const oo_rule_group *group, oo_node *node, oo_value **results)
{
    const oo_rule_list *rules = oo_rules_for(group, node->op);
    oo_rewrite rewrite = {&d->b, node, results, d->rewriter->allowed, .wants_unused_outputs = true};
    int64_t opset = oo_builder_opset(&d->b);
    for (int i = 0; i < rules->count; i++) {
        oo_builder_mark mark = oo_builder_now(&d->b);
        if (!is_enabled(d->rewriter, rules->items[i], node) ||
            !oo_try_rewrite(rules->items[i], &rewrite, NULL))
            continue;
        if (!d->rewriter->substitutes || oo_builder_opset(&d->b) == opset)
            return true;
        oo_builder_discard(&d->b, mark);
    }
    return false;
}

/* So a decomposition may be written with newer composite operators, and raises no opset by it. */
static bool spell_out(void *user, oo_node *node, oo_value **results)
{
    driver *d = user;
    const oo_rule_group *substitutes = d->rewriter->substitutes;
    if (d->spelling_depth == DEEPEST_SPELLING_OUT ||
        !(substitutes ? node->op : oo_is_composite(oo_operator_of(node))))
        return false;
    d->spelling_depth++;
    bool done = spell_out_by(d, d->rewriter->rules, node, results) ||
                (substitutes && spell_out_by(d, substitutes, node, results));
    d->spelling_depth--;
    if (done && node->schema)
        d->spared_opsets |= UINT64_C(1) << node->schema->since;
    for (int i = 0; done && i < node->output_count; i++)
        done = results[i] != NULL;
    for (int i = 0; done && i < node->output_count; i++)
        if (results[i]->producer && results[i]->producer->id > node->id)
            oo_assume_shape(results[i], node->outputs[i]);
    return done;
}

static bool build_replacement(driver *d, const oo_rule *rule, oo_node *node)
{
    const oo_rewriter *rewriter = d->rewriter;
    oo_builder_mark mark = oo_builder_now(&d->b);
    oo_rewrite rewrite = {&d->b, node, d->results.items, .allowed = rewriter->allowed};
    const char *why = NULL;
    if (!oo_try_rewrite(rule, &rewrite, rewriter->missed ? &why : NULL)) {
        if (why && rewriter->missed)
            rewriter->missed(rewriter->user, rule, node, why);
        return false;
    }
    bool pointless = oo_is_plain_copy(node) && rewrite.results[0] == oo_input(node, 0) &&
                     !oo_replaces_freely(node->outputs[0], rewrite.results[0]);
    if (!results_fit(d, rule, node) || pointless ||
        (rewriter->confirm && !rewriter->confirm(rewriter->user, rule, node))) {
        oo_builder_discard(&d->b, mark);
        return false;
    }
    return true;
}

static bool try_rule(driver *d, const oo_rule *rule, oo_node *node)
{
    const oo_rewriter *rewriter = d->rewriter;
    uint32_t first_built = node->graph->model->node_count;
    if (!build_replacement(d, rule, node))
        return false;
    d->recent[d->rewrites++ % RECALLED] = rule;
    if (d->rewrites > d->budget)
        fail_to_settle(d, node);
    replace(d, rule, node, first_built);
    if (rewriter->applied)
        rewriter->applied(rewriter->user, rule);
    return true;
}

static void move_to(driver *d, oo_node *node)
{
    d->b.graph = node->graph;
    d->b.before = node;
    d->b.spell_out = d->rewriter->lowers ? spell_out : NULL;
    d->b.spell_out_user = d;
    d->b.notes = inherited_notes(d->b.ctx, node->notes);
    while (d->results.count <= node->output_count)
        OO_PUSH(d->b.scratch, &d->results, NULL);
}

static bool rewrite(driver *d, oo_node *node)
{
    const oo_rewriter *rewriter = d->rewriter;
    const oo_rule_list *rules = oo_rules_for(rewriter->rules, node->op);
    if (!rules->count)
        return false;
    move_to(d, node);
    for (int i = 0; i < rules->count; i++) {
        const oo_rule *rule = rules->items[i];
        if (!is_enabled(rewriter, rule, node))
            continue;
        if (oo_node_is_dead(node)) { /* there is nothing to replace, but it must not stay */
            if (rewriter->lowers && (node->op || node->insight.is_pure))
                oo_remove_and_prune(node);
            return node->removed;
        }
        if (try_rule(d, rule, node))
            return true;
    }
    return false;
}

/* A rewrite that leaves a value with one reader may let a rule match there, behind the sweep. In a
 * chain of such cases, waiting for the next sweep would take one sweep a link. */
static void revisit_last_readers(driver *d, const oo_graph *graph, uint32_t first_built)
{
    for (int i = 0; i < d->shared_inputs.count; i++) {
        const oo_value *input = d->shared_inputs.items[i];
        oo_node *reader = input->use_count == 1 ? input->uses->node : NULL;
        if (reader && reader->id < first_built && reader->graph == graph && !reader->stale)
            rewrite(d, reader);
    }
}

static void note_shared_inputs(driver *d, const oo_node *node)
{
    d->shared_inputs.count = 0;
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) && oo_input(node, i)->producer && oo_input(node, i)->use_count > 1)
            OO_PUSH(d->b.scratch, &d->shared_inputs, oo_input(node, i));
}

/* After a rewrite it goes back to the new nodes, so one sweep does nearly everything. */
static void sweep(driver *d, oo_graph *graph, bool is_first)
{
    for (oo_node *node = graph->first; node;) {
        if (is_first && node->id < d->first_new_node)
            d->budget += REWRITES_A_NODE;
        if (node->stale)
            oo_infer_node(node);
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            sweep(d, subgraph, is_first);
        oo_node *previous = node->previous;
        uint32_t first_built = graph->model->node_count;
        note_shared_inputs(d, node);
        if (!rewrite(d, node)) {
            node = node->next;
            continue;
        }
        if (!is_first) /* the first keeps to the order of the graph */
            revisit_last_readers(d, graph, first_built);
        if (previous && previous->removed)
            previous = oo_previous_node(previous);
        node = previous ? previous->next : graph->first;
    }
}

void oo_rewrite_graph(const oo_rewriter *rewriter, oo_graph *graph)
{
    driver d = driver_open(rewriter, oo_arena_open(oo_graph_ctx(graph)), graph);
    for (int64_t before = -1; before != d.rewrites;) {
        bool is_first = before < 0;
        before = d.rewrites;
        sweep(&d, graph, is_first);
    }
    oo_arena_close(d.b.scratch);
}

bool oo_rewrite_node(const oo_rewriter *rewriter, oo_node *node, oo_value **results)
{
    driver d = driver_open(rewriter, oo_arena_open(oo_node_ctx(node)), node->graph);
    bool replaced = rewrite(&d, node);
    for (int i = 0; replaced && results && i < node->output_count && i < d.results.count; i++)
        results[i] = d.results.items[i];
    oo_arena_close(d.b.scratch);
    return replaced;
}

struct oo_proposal {
    driver d;
    const oo_rule *rule;
    oo_node *node;
    oo_node *holder; /* in no graph; it reads the results, so that they count as used */
    oo_builder_mark mark;
    uint32_t first_built;
    int import_count;
    int64_t needed_opset;
};

static void restore_imports(const oo_proposal *proposal)
{
    oo_graph_opsets(proposal->node->graph)->count = proposal->import_count;
    proposal->node->graph->model->needed_opset = proposal->needed_opset;
}

/* The results must look as they will once they are accepted, so a graph's output gets the Identity
 * that it would get then, and counts as an output. */
static void hold_results(oo_proposal *p)
{
    const oo_node *node = p->node;
    p->holder = oo_node_new(node->graph, NULL, NULL, node->output_count, 0);
    for (int i = 0; i < node->output_count; i++) {
        oo_value *old = node->outputs[i], **fresh = &p->d.results.items[i];
        if (!old || !*fresh)
            continue;
        if (!oo_replaces_freely(old, *fresh))
            *fresh = oo_build_node(&p->d.b, OO_OP_Identity, OO_NO_ATTRS, fresh, 1, 1)->outputs[0];
        oo_set_input(p->holder, i, *fresh);
        (*fresh)->output_uses += oo_is_graph_output(old);
        if ((*fresh)->producer && (*fresh)->producer->id >= p->first_built)
            oo_assume_shape(*fresh, old);
    }
}

static void release_results(oo_proposal *p)
{
    for (int i = 0; i < p->holder->input_count; i++)
        if (oo_input(p->holder, i))
            oo_input(p->holder, i)->output_uses -= oo_is_graph_output(p->node->outputs[i]);
    oo_node_remove(p->holder);
}

oo_proposal *oo_propose(const oo_rewriter *rewriter, oo_arena *arena, const oo_rule *rule,
                        oo_node *node)
{
    if (!is_enabled(rewriter, rule, node))
        return NULL;
    oo_model *model = node->graph->model;
    oo_proposal *p = OO_NEW(arena, oo_proposal);
    *p = (oo_proposal){driver_open(rewriter, arena, node->graph),
                       rule,
                       node,
                       .first_built = model->node_count,
                       .import_count = oo_graph_opsets(node->graph)->count,
                       .needed_opset = model->needed_opset};
    p->d.is_speculative = true;
    move_to(&p->d, node);
    p->mark = oo_builder_now(&p->d.b);
    if (!build_replacement(&p->d, rule, node)) {
        restore_imports(p);
        return NULL;
    }
    hold_results(p);
    const oo_nodes *built = &p->d.b.built;
    for (int i = built->count - 1; i >= 0; i--)
        if (oo_node_is_dead(built->items[i]))
            oo_node_remove(built->items[i]);
    if (!p->d.b.failure)
        return p;
    oo_abandon_proposal(p);
    return NULL;
}

uint64_t oo_spared_opsets(const oo_proposal *proposal)
{
    return proposal->d.spared_opsets;
}

oo_nodes oo_proposed_nodes(const oo_proposal *proposal)
{
    const oo_builder *b = &proposal->d.b;
    oo_nodes nodes = {0};
    for (int i = 0; i < b->built.count; i++)
        if (!b->built.items[i]->removed && b->built.items[i]->op_type)
            OO_PUSH(b->scratch, &nodes, b->built.items[i]);
    return nodes;
}

void oo_accept_proposal(oo_proposal *proposal)
{
    const oo_rewriter *rewriter = proposal->d.rewriter;
    release_results(proposal);
    replace(&proposal->d, proposal->rule, proposal->node, proposal->first_built);
    if (rewriter->applied)
        rewriter->applied(rewriter->user, proposal->rule);
}

void oo_abandon_proposal(oo_proposal *proposal)
{
    release_results(proposal);
    oo_builder_discard(&proposal->d.b, proposal->mark);
    restore_imports(proposal);
}
