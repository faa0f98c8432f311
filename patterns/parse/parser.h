/* What the parsers of items, patterns and expressions share. */
#pragma once

#include "patterns/parse/definitions.h"
#include "patterns/parse/rule_lexer.h"
#include "patterns/syntax.h"

typedef struct {
    const char *name;
    const oo_pattern *argument; /* its slot stands for the parameter */
} oo_pattern_parameter;

/* The names that the body of a named pattern sees. Outside one, it is empty. */
typedef struct {
    OO_VEC(oo_pattern_parameter) parameters;
    int first_slot;
} oo_pattern_scope;

typedef struct {
    oo_lexer lexer;
    oo_arena *arena;
    oo_ruleset *set;
    oo_visible visible;
    oo_pattern_scope scope;
    int *stated_roles; /* while the root of an `operator` is parsed */
    oo_rule_text *rule;
    bool in_gradient;
    int nesting, pattern_size;
    const char *other_item; /* the word that starts a mixed file's own items; else NULL */
} oo_parser;

/* How deep patterns and expressions go, which bounds every recursion over them. */
enum {
    OO_MAX_RULE_DEPTH = 128
};

/* A file of rules that has further kinds of item. */
typedef struct {
    const char *path;
    const char *text; /* NULL to read the file; text from memory cannot import */
    bool is_built_in;
    const char *kind; /* the word that starts those items, such as "target" */
    const char *group;
    /* Parses an item of its own, or returns false if none starts here. */
    bool (*parse_other)(oo_parser *p, void *user);
    void *user;
} oo_mixed_file;
/* Gives the lexer at the end of the file. */
oo_lexer oo_parse_mixed_file(oo_ruleset *set, const oo_mixed_file *file);
/* `name` as the file at `path` means it. */
const char *oo_path_from_file(oo_arena *arena, const char *path, const char *name);

void oo_start_item(oo_parser *p);
/* Any item but an import. */
void oo_parse_item(oo_parser *p, const char *group);
/* The parts of a rule: its outputs and pattern, a `where` or `let` if one follows, its results. */
void oo_parse_root(oo_parser *p);
bool oo_parse_clause(oo_parser *p);
void oo_parse_condition(oo_parser *p);
void oo_parse_results(oo_parser *p);
/* Adds the item to the set, with that name, group and flags. */
void oo_add_parsed_rule(oo_parser *p, const oo_rule *head);

oo_operator *oo_parse_operator_item(oo_parser *p, bool ends_text);
void oo_parse_role(oo_parser *p, int index, const oo_pattern *operand);

void oo_parse_pattern_definition(oo_parser *p);
bool oo_starts_named_pattern(const oo_parser *p);
oo_pattern *oo_parse_named_pattern(oo_parser *p);
/* NULL unless the name is a parameter of the named pattern that is being parsed. */
const oo_pattern *oo_argument_for(const oo_parser *p, oo_token name);

oo_pattern *oo_parse_pattern(oo_parser *p);
oo_pattern *oo_new_pattern(oo_parser *p, oo_pattern_kind kind);
bool oo_pattern_binds(const oo_pattern *pattern, int slot);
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
