/* A target's rules where nothing forces them. Each use gains something, so they come to an end. */
#include "passes/lower/legalize/legalizer.h"

typedef struct {
    int nodes, standard_nodes;
    bool has_illegal_part;
} tally;

/* What will be stored as a constant counts on neither side, or rules could trade such nodes for
 * ever. */
static bool will_run(const oo_node *node)
{
    return node->op != OO_OP_Constant && oo_folding_cost(node) > 0;
}

static void count_node(tally *t, const oo_node *node)
{
    t->nodes++;
    t->standard_nodes += node->schema != NULL;
}

static bool serves_only(const oo_node *node, const oo_map *readers)
{
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        if (node->outputs[i]->pinned)
            return false;
        OO_FOR_EACH_USE (use, node->outputs[i])
            if (!use->node || !oo_map_get_pointer(readers, use->node))
                return false;
    }
    return true;
}

/* The root, and what only it keeps alive once the proposal stands beside it. */
static tally count_removed(const oo_legalizer *l, oo_arena *arena, oo_node *root)
{
    tally t = {0};
    oo_map dying = {.arena = arena};
    oo_nodes pending = {0};
    *oo_map_pointer_slot(&dying, root) = root;
    OO_PUSH(arena, &pending, root);
    while (pending.count) {
        oo_node *node = pending.items[--pending.count];
        if (!will_run(node))
            continue;
        count_node(&t, node);
        t.has_illegal_part |= node != root && oo_why_illegal(l->run, arena, node);
        for (int i = 0; i < node->input_count; i++) {
            oo_node *source = oo_input(node, i) ? oo_input(node, i)->producer : NULL;
            if (!source || oo_map_get_pointer(&dying, source) || !serves_only(source, &dying))
                continue;
            *oo_map_pointer_slot(&dying, source) = source;
            OO_PUSH(arena, &pending, source);
        }
    }
    return t;
}

/* NULL if the proposal is a gain. */
static const char *objection(const oo_legalizer *l, oo_arena *arena, const oo_proposal *proposal,
                             oo_node *root)
{
    tally added = {0};
    oo_nodes built = oo_proposed_nodes(proposal);
    for (int i = 0; i < built.count; i++) {
        oo_node *node = built.items[i];
        if (!will_run(node))
            continue;
        const char *why = oo_is_too_new(node) ? "the model's opset lacks it"
                                              : oo_why_illegal(l->run, arena, node);
        if (why)
            return oo_format(arena, "it would build %s, but %s", node->op_type, why);
        count_node(&added, node);
    }
    tally removed = count_removed(l, arena, root);
    bool gains = removed.has_illegal_part || added.nodes < removed.nodes ||
                 (added.nodes == removed.nodes && added.standard_nodes < removed.standard_nodes);
    return gains ? NULL
                 : "it would leave no fewer nodes, and the target supports these as they are";
}

bool oo_fuse_for_target(oo_legalizer *l, oo_node *node)
{
    const oo_rule_list *rules = oo_rules_for(l->groups.items[0], node->op);
    bool fused = false;
    for (int i = 0; !fused && i < rules->count; i++) {
        oo_arena *arena = oo_arena_open(l->run->ctx);
        oo_proposal *proposal = oo_propose(&l->rewriter, arena, rules->items[i], node);
        const char *why = proposal ? objection(l, arena, proposal, node) : NULL;
        fused = proposal && !why;
        if (fused)
            oo_accept_proposal(proposal);
        else if (proposal)
            oo_abandon_proposal(proposal);
        if (why && l->rewriter.missed)
            l->rewriter.missed(l->rewriter.user, rules->items[i], node, why);
        oo_arena_close(arena);
    }
    return fused;
}
