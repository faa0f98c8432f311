/* What the parsers of items, patterns and expressions share. */
#pragma once

#include "patterns/parse/rule_lexer.h"
#include "patterns/syntax.h"

typedef struct {
    oo_lexer lexer;
    oo_arena *arena;
    oo_ruleset *set;
    oo_map functions; /* of this file */
    oo_rule_text *rule;
    bool in_gradient;
    int nesting, pattern_size;
} oo_parser;

/* How deep patterns and expressions go, which bounds every recursion over them. */
enum {
    OO_MAX_RULE_DEPTH = 128
};

const oo_pattern *oo_parse_pattern(oo_parser *p);
const oo_expr *oo_parse_expression(oo_parser *p);
/* An expression that the parser makes up itself. */
oo_expr *oo_new_expr(oo_parser *p, oo_expr_kind kind);
const oo_expr *oo_literal_expr(oo_parser *p, oo_term literal);
void oo_add_operand(oo_parser *p, oo_expr *expr, const oo_expr *operand);

void oo_parser_descend(oo_parser *p);
/* A number, a string or a named constant, with any minus sign; false if the next token is none. */
bool oo_parse_literal(oo_parser *p, oo_term *literal);
bool oo_names_operator(oo_token token);
oo_op_ref oo_parse_operator(oo_parser *p);
/* Checked against the operator, if that is a standard one. */
const char *oo_parse_attr_name(oo_parser *p, oo_op op);
/* A name that a rule may bind. */
oo_token oo_parse_variable(oo_parser *p);
int oo_find_slot(const oo_parser *p, oo_token name);
/* `_` and a token that is no name give a slot that nothing can refer to. */
int oo_add_slot(oo_parser *p, oo_token name);
