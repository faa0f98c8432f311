/* What the parts of `legalize` share. Private to this folder. */
#pragma once

#include "passes/manager/rule_groups.h"

typedef OO_VEC(const oo_rule_group *) oo_rule_groups;

/* One attempt to legalize a model in the opset that it has. */
typedef struct {
    oo_run *run;
    oo_arena *arena; /* of the attempt */
    oo_rewriter rewriter;
    oo_rule_groups groups;  /* the target's first */
    oo_map forms, families; /* see forms.h */
    uint64_t form_count, visits;
    oo_map efforts;        /* by operator: how long a search may take */
    oo_map promises;       /* by node: what the way that built it expected */
    oo_map blockers;       /* by node: the operators that a way of lowering it would need */
    uint64_t other_opsets; /* a bit for each in which some way might open */
} oo_legalizer;

/* By the target and by ops=; NULL if the node is legal. */
const char *oo_why_illegal(const oo_run *run, oo_arena *arena, oo_node *node);
/* A rule built it in a later opset than the model has. */
bool oo_is_too_new(const oo_node *node);
/* Runs another pass as a part of this one. */
void oo_run_and_infer(oo_run *run, const oo_pass *pass);

/* Replaces the node by the first step of its cheapest way, if it has any. */
bool oo_lower_node(oo_legalizer *l, oo_node *node);
/* Applies a rule of the target's that gains something although the node needs no lowering. */
bool oo_fuse_for_target(oo_legalizer *l, oo_node *node);

/* Of storing the results of a node that depends on constants alone; else infinity. */
double oo_folding_cost(const oo_node *node);
/* False if the evaluator declines after all. */
bool oo_fold_away(oo_run *run, oo_node *node);
/* Stores the operands that can be had for nothing, or only those that inference knows. The rule
 * shows the search what that will do. */
bool oo_fold_operands(oo_run *run, oo_node *node, bool only_evident);
extern const oo_rule *const oo_operand_folding_rule;

/* Rules for any operator, ended by one without a name. */
extern const oo_rule *const oo_widening_rules;

/* For quirks of the target that concern the graph as a whole. They come after lowering. */
void oo_separate_scan_states(oo_run *run);
void oo_separate_scan_outputs(oo_run *run);
void oo_suit_symbolic_sizes(oo_run *run);
void oo_declare_all_types(oo_run *run);
void oo_name_nodes_apart(oo_run *run);

typedef struct {
    int node_count;
    OO_VEC(const char *) lines; /* one for each operator and cause */
    uint64_t other_opsets;      /* as in oo_legalizer */
} oo_leftovers;
oo_leftovers oo_find_leftovers(oo_legalizer *l);
/* As an error, unless there are none or the lowering may be partial. */
void oo_report_leftovers(oo_run *run, oo_leftovers left);

/* Inlines functions, and leaves legacy opsets and blocked layouts, where those are unsupported. */
void oo_expose_to_rules(oo_run *run);
oo_leftovers oo_lower_and_clean(oo_run *run);
oo_leftovers oo_lower_in_best_opset(oo_run *run);
