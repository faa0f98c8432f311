/* Applying a group of rules until none applies. */
#pragma once

#include "patterns/rule.h"

typedef struct {
    const oo_rule_group *rules;
    unsigned allowed;   /* OO_RULE_ flags */
    bool lowers;        /* may raise the opset, and makes no float initializers */
    bool keeps_16_bits; /* as in oo_builder */
    /* If set, any operator that the model's opset lacks is spelled out where these rules or the
     * decompositions can do that within the opset. Otherwise only composite ones are. */
    const oo_rule_group *substitutes;
    /* Each is optional. */
    bool (*accept)(void *user, const oo_rule *rule, const oo_node *node);
    /* Sees each rewrite before it is made; false leaves the node as it is. */
    bool (*confirm)(void *user, const oo_rule *rule, const oo_node *node);
    void (*applied)(void *user, const oo_rule *rule);
    void (*missed)(void *user, const oo_rule *rule, const oo_node *node, const char *why);
    void *user;
} oo_rewriter;

/* The graph and those inside it. Rules that never settle end in an error that names them. */
void oo_rewrite_graph(const oo_rewriter *rewriter, oo_graph *graph);
/* Replaces this node alone, by the first rule that applies. `results`, if given, receives the new
 * value of each output that had uses. */
bool oo_rewrite_node(const oo_rewriter *rewriter, oo_node *node, oo_value **results);

/* A rule's results, built beside the node. Until it is accepted or abandoned, the graph is not
 * valid. A proposal may be made for a node of another, and then ends before that one. */
typedef struct oo_proposal oo_proposal;
/* NULL if the rule declines. It lives in `arena`. */
oo_proposal *oo_propose(const oo_rewriter *rewriter, oo_arena *arena, const oo_rule *rule,
                        oo_node *node);
/* The new nodes that the results need, in order, without those in subgraphs. */
oo_nodes oo_proposed_nodes(const oo_proposal *proposal);
/* A bit for each later opset whose operator the rule wanted, and had to spell out. */
uint64_t oo_spared_opsets(const oo_proposal *proposal);
void oo_accept_proposal(oo_proposal *proposal);
void oo_abandon_proposal(oo_proposal *proposal);
