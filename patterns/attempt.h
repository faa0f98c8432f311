/* One attempt of a text rule on a node: matching it, and evaluating its expressions. */
#pragma once

#include "patterns/syntax.h"

/* The slots of a rule, or of a call of a function. */
typedef struct {
    const oo_rule_text *rule;
    oo_term *terms;
    bool *filled;
} oo_frame;

typedef struct oo_attempt oo_attempt;
struct oo_attempt {
    oo_builder *b;
    oo_node *root;
    oo_frame frame;
    bool is_built_in;        /* so it knows the defaults of a runtime's operators */
    unsigned flags;          /* of a rewrite */
    const oo_backward *step; /* for a gradient */
    /* Called for each way in which the pattern matches, until it returns true. */
    bool (*matched)(oo_attempt *attempt);
    void *user;

    int steps; /* of matching and evaluation, which are bounded */
    /* When explaining: the reason for the failure that came furthest. */
    bool explains;
    const char *why;
    int progress, furthest;
};

bool oo_match(oo_attempt *attempt);
/* Always false, so that a caller can return it. */
bool oo_miss(oo_attempt *attempt, const char *format, ...) OO_PRINTF(2, 3);
void oo_count_steps(oo_attempt *attempt, int steps);

oo_term oo_evaluate_expr(oo_attempt *attempt, oo_frame *frame, const oo_expr *expr);
/* A node expression, as a list of that many outputs. */
oo_term oo_evaluate_outputs(oo_attempt *attempt, oo_frame *frame, const oo_expr *node, int count);
/* 0 or 1, or declined. */
oo_term oo_term_truth(oo_term term);

oo_term oo_apply_operation(oo_builder *b, oo_operation operation, oo_term left, oo_term right);
oo_term oo_negate(oo_builder *b, oo_term term);

/* Builds a node from terms. It gives a list of `output_count` values, or for 0 the one value. */
oo_term oo_emit(oo_builder *b, oo_op_ref op, oo_attrs attrs, oo_term inputs, int output_count);
bool oo_term_to_attr(oo_builder *b, oo_op op, const char *name, oo_term term, oo_attr *attr);
