/* What the search knows. A form is what a rule can tell of a node: its operator, attributes, types
 * and constants. A way is what one rule makes of a form: a cost, and the forms that are left. */
#pragma once

#include "passes/lower/legalize/legalizer.h"

typedef struct oo_form oo_form;

typedef struct {
    const oo_rule *rule; /* NULL if the results are stored as constants */
    double cost;         /* of the supported nodes */
    OO_VEC(oo_form *) rest;
    const char *too_new; /* an operator that the model's opset lacks */
    bool keeps_16_bits;  /* although the rule would compute in float */
} oo_way;

struct oo_form {
    const char *name; /* of its operator */
    OO_VEC(oo_way) ways;
    double guess; /* at its cost, until it is explored */
    double cost;  /* of the cheapest whole way that is known */
    double bound; /* see search.c */
    uint64_t visit;
    bool is_explored;
    bool is_settled;   /* its cost is final, though it may be infinite */
    bool was_searched; /* from a node of the model */
};

/* One that no other node shares. */
oo_form *oo_new_form(oo_legalizer *l, const oo_node *node);
oo_form *oo_form_of(oo_legalizer *l, oo_arena *scratch, const oo_node *node);

/* The forms that differ only in their sizes and in the elements of their constants. */
typedef struct {
    int failed_searches;
    bool had_way;
} oo_family;
oo_family *oo_family_of(oo_legalizer *l, oo_arena *scratch, const oo_node *node);

/* Builds every rule on the node and drops it again, which gives the form's ways. That of storing
 * the results comes last. */
void oo_explore_form(oo_legalizer *l, oo_form *form, oo_node *node);
oo_proposal *oo_propose_way(oo_legalizer *l, oo_arena *scratch, const oo_way *way, oo_node *node);
/* Makes the way describe the proposal, and gives a node for each form that is left. */
oo_nodes oo_weigh_way(oo_legalizer *l, oo_arena *scratch, oo_way *way, const oo_proposal *proposal);
/* The first of equals. NULL if none is known to end in the supported set. */
const oo_way *oo_cheapest_way(const oo_form *form, double *cost);
/* In bytes of memory traffic. */
double oo_least_cost_of(const oo_node *node);

/* Explores what lies behind the ways of `root`, until the cheapest is known or that takes too long.
 * It hurries only once it has a way that costs less than `ceiling`. */
void oo_search_ways(oo_legalizer *l, oo_form *root, oo_node *node, double ceiling);

/* The operators that are missing from the way that misses least; NULL if there is no such way. */
const char *oo_blockers_of(oo_legalizer *l, oo_arena *scratch, const oo_form *form);
