/* Operators that a rule file, a plugin or Python declares.
 *
 * Their records lie in the context's registry. What the user does not state comes from the
 * decomposition: inference builds it in a graph of its own, reads off the results' types and
 * whether anything is random, and drops that graph again. */
#pragma once

#include "patterns/rule.h"

typedef struct oo_declaration {
    oo_rule_list decompositions;
    /* Declared in so many words, so that without a decomposition it is pure unless it is random. */
    bool is_explicit;
    /* The user's own shape rule, which goes before the decomposition; NULL is unknown. */
    const oo_type *(*type_of)(const oo_node *node, int output);
    const void *callbacks; /* of that rule, and of the record's kernel */

    bool is_being_built, has_warned;
} oo_declaration;

/* The record of an operator outside the standard, with its declaration. */
oo_operator *oo_declare(oo_ctx *ctx, const char *domain, const char *name);
/* Declares the operators outside the standard that a decomposition in text is for. */
void oo_declare_decomposed(oo_ctx *ctx, const oo_rule *rule);
