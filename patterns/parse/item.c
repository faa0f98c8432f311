/* The items of a rule file: rewrites, decompositions, gradients and functions. */
#include "patterns/declared_operators.h"
#include "patterns/parse/parser.h"

#include <string.h>

static int declare(oo_parser *p, oo_token name)
{
    if (oo_find_slot(p, name) != OO_NO_SLOT)
        oo_lex_fail(&p->lexer, name, "%.*s is defined twice", name.length, name.start);
    return oo_add_slot(p, name);
}

static void define(oo_parser *p, int slot, const oo_expr *definition)
{
    p->rule->slots.items[slot].definition = definition;
}

static void parse_let(oo_parser *p)
{
    OO_VEC(oo_token) names = {0};
    do
        OO_PUSH(p->arena, &names, oo_parse_variable(p));
    while (oo_lex_accept(&p->lexer, ","));
    oo_lex_expect(&p->lexer, "=");
    const oo_expr *value = oo_parse_expression(p);
    if (names.count == 1) {
        define(p, declare(p, names.items[0]), value);
        return;
    }
    if (value->kind == OO_EXPR_NODE) {
        oo_expr *outputs = oo_new_expr(p, OO_EXPR_OUTPUTS);
        oo_add_operand(p, outputs, oo_literal_expr(p, oo_term_int(names.count)));
        oo_add_operand(p, outputs, value);
        value = outputs;
    }
    oo_expr *whole = oo_new_expr(p, OO_EXPR_SLOT);
    whole->slot = oo_add_slot(p, (oo_token){0});
    whole->depth = value->depth + 1;
    define(p, whole->slot, value);
    for (int i = 0; i < names.count; i++) {
        oo_expr *item = oo_new_expr(p, OO_EXPR_INDEX);
        oo_add_operand(p, item, whole);
        oo_add_operand(p, item, oo_literal_expr(p, oo_term_int(i)));
        define(p, declare(p, names.items[i]), item);
    }
}

void oo_parse_condition(oo_parser *p)
{
    const char *start = p->lexer.token.start;
    const oo_expr *test = oo_parse_expression(p);
    OO_PUSH(p->arena, &p->rule->conditions,
            (oo_condition){test, oo_memdup(p->arena, start, p->lexer.previous_end - start)});
}

static void parse_conditions(oo_parser *p)
{
    do
        oo_parse_condition(p);
    while (oo_lex_accept(&p->lexer, ","));
}

bool oo_parse_clause(oo_parser *p)
{
    if (oo_lex_accept(&p->lexer, "let"))
        parse_let(p);
    else if (oo_lex_accept(&p->lexer, "where"))
        parse_conditions(p);
    else
        return false;
    return true;
}

static void parse_outputs(oo_parser *p)
{
    oo_rule_text *rule = p->rule;
    do {
        int slot = declare(p, oo_parse_variable(p));
        rule->variadic_outputs = oo_lex_accept(&p->lexer, "...");
        rule->slots.items[slot].output = rule->output_count++;
        rule->slots.items[slot].variadic = rule->variadic_outputs;
    } while (!rule->variadic_outputs && oo_lex_accept(&p->lexer, ","));
    oo_lex_expect(&p->lexer, "=");
}

/* Alternatives at the root must all be nodes too. */
static bool is_root(const oo_pattern *pattern)
{
    for (int i = 0; pattern->kind == OO_PATTERN_EITHER && i < pattern->parts.count; i++)
        if (!is_root(pattern->parts.items[i]))
            return false;
    return pattern->kind == OO_PATTERN_EITHER ||
           (pattern->kind == OO_PATTERN_NODE && !pattern->output && !pattern->sole_use);
}

void oo_parse_root(oo_parser *p)
{
    oo_token first = p->lexer.token;
    if (first.kind == OO_TOKEN_NAME && !oo_names_operator(first) && *first.start != '$' &&
        !oo_starts_named_pattern(p))
        parse_outputs(p);
    else
        p->rule->output_count = 1;
    first = p->lexer.token;
    p->rule->pattern = oo_parse_pattern(p);
    if (!is_root(p->rule->pattern) || (p->in_gradient && p->rule->pattern->kind != OO_PATTERN_NODE))
        oo_lex_fail(&p->lexer, first, "a pattern starts with an operator, without [] or !");
}

static void parse_head(oo_parser *p)
{
    oo_parse_root(p);
    while (oo_parse_clause(p))
        continue;
}

void oo_parse_results(oo_parser *p)
{
    oo_token arrow = p->lexer.token;
    oo_lex_expect(&p->lexer, "=>");
    do
        OO_PUSH(p->arena, &p->rule->results, oo_parse_expression(p));
    while (oo_lex_accept(&p->lexer, ","));
    int count = p->rule->results.count;
    if (count > 1 && (count != p->rule->output_count || p->rule->variadic_outputs))
        oo_lex_fail(&p->lexer, arrow, "there are %d results, but the pattern names %d output%s",
                    count, p->rule->output_count, p->rule->output_count == 1 ? "" : "s");
}

static unsigned parse_flags(oo_parser *p)
{
    static const char *const names[] = {"exact", "rounding", "nonzero", "lossy"};
    static const unsigned bits[] = {0, OO_RULE_ROUNDING, OO_RULE_NONZERO, OO_RULE_LOSSY};
    if (p->lexer.token.kind != OO_TOKEN_NAME)
        oo_lex_fail_expected(&p->lexer, "exact, rounding, nonzero or lossy");
    unsigned flags = 0;
    while (p->lexer.token.kind == OO_TOKEN_NAME) {
        int at = 0;
        while (!oo_lex_accept(&p->lexer, names[at]))
            if (++at == OO_COUNT(names))
                oo_lex_fail_unknown(&p->lexer, p->lexer.token, "flag", names, OO_COUNT(names));
        flags |= bits[at];
    }
    return flags;
}

static void parse_gradient_line(oo_parser *p)
{
    const oo_pattern *root = p->rule->pattern;
    oo_token name = oo_parse_variable(p);
    int slot = oo_find_slot(p, name);
    int input = 0;
    while (input < root->parts.count && root->parts.items[input]->slot != slot)
        input++;
    if (slot == OO_NO_SLOT || input == root->parts.count)
        oo_lex_fail(&p->lexer, name, "%.*s is not one of the node's inputs", name.length,
                    name.start);
    for (int i = 0; i < p->rule->lines.count; i++)
        if (p->rule->lines.items[i].input == input)
            oo_lex_fail(&p->lexer, name, "%.*s has a gradient already", name.length, name.start);
    oo_lex_expect(&p->lexer, ":");
    OO_PUSH(p->arena, &p->rule->lines,
            (oo_gradient_line){input, root->parts.items[input]->variadic, oo_parse_expression(p)});
}

static void parse_function(oo_parser *p)
{
    oo_token name = oo_parse_variable(p);
    oo_lex_expect(&p->lexer, "(");
    while (!oo_lex_accept(&p->lexer, ")")) {
        if (p->rule->parameter_count++)
            oo_lex_expect(&p->lexer, ",");
        declare(p, oo_parse_variable(p));
    }
    oo_lex_expect(&p->lexer, "=");
    OO_PUSH(p->arena, &p->rule->results, oo_parse_expression(p));
    oo_definition definition = {.name = oo_token_text(&p->lexer, name), .function = p->rule};
    oo_add_definition(&p->lexer, name, &p->visible,
                      oo_memdup(p->arena, &definition, sizeof definition));
}

static const char *root_name(const oo_pattern *pattern)
{
    return pattern->kind == OO_PATTERN_NODE ? pattern->ops.items[0].name
                                            : root_name(pattern->parts.items[0]);
}

void oo_add_parsed_rule(oo_parser *p, const oo_rule *head)
{
    oo_rule *rule = oo_memdup(p->arena, head, sizeof *head);
    if (!rule->name)
        rule->name = oo_format(p->arena, "%s %s", rule->group, root_name(p->rule->pattern));
    rule->text = p->rule;
    rule->from_user = !p->set->reading_builtin;
    oo_ruleset_add(p->set, rule);
    if (rule->from_user && strcmp(rule->group, "decompose") == 0)
        oo_declare_decomposed(p->set->ctx, rule);
}

static void parse_rule(oo_parser *p, const char *group)
{
    oo_rule rule = {0};
    if (oo_lex_accept(&p->lexer, "rule")) {
        rule.name = oo_token_text(&p->lexer, oo_parse_variable(p));
        rule.group = group;
        rule.flags = parse_flags(p);
        oo_lex_expect(&p->lexer, "{");
        parse_head(p);
        oo_parse_results(p);
        oo_lex_expect(&p->lexer, "}");
    } else if (oo_lex_accept(&p->lexer, "decompose")) {
        rule.group = "decompose";
        parse_head(p);
        oo_parse_results(p);
    } else if (oo_lex_accept(&p->lexer, "grad")) {
        rule.group = "grad";
        p->in_gradient = true;
        parse_head(p);
        oo_lex_expect(&p->lexer, "{");
        while (!oo_lex_accept(&p->lexer, "}"))
            if (!oo_parse_clause(p))
                parse_gradient_line(p);
    } else {
        const char *words = "rule, decompose, grad, operator, pattern, def or import";
        oo_lex_fail_expected(
            &p->lexer, p->other_item ? oo_format(p->arena, "%s, %s", p->other_item, words) : words);
    }
    oo_add_parsed_rule(p, &rule);
}

void oo_start_item(oo_parser *p)
{
    p->rule = OO_NEW(p->arena, oo_rule_text);
    p->rule->file = p->lexer.file;
    p->rule->line = p->lexer.token.line;
    p->in_gradient = false;
    p->pattern_size = 0;
}

void oo_parse_item(oo_parser *p, const char *group)
{
    oo_start_item(p);
    if (oo_lex_accept(&p->lexer, "def"))
        parse_function(p);
    else if (oo_lex_accept(&p->lexer, "pattern"))
        oo_parse_pattern_definition(p);
    else if (oo_lex_accept(&p->lexer, "operator"))
        oo_parse_operator_item(p, false);
    else
        parse_rule(p, group);
}
