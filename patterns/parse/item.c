/* The items of a rule file: rewrites, decompositions, gradients and functions. */
#include "patterns/parse/parser.h"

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

static void parse_conditions(oo_parser *p)
{
    do {
        const char *start = p->lexer.token.start;
        const oo_expr *test = oo_parse_expression(p);
        OO_PUSH(p->arena, &p->rule->conditions,
                (oo_condition){test, oo_memdup(p->arena, start, p->lexer.previous_end - start)});
    } while (oo_lex_accept(&p->lexer, ","));
}

static bool parse_clause(oo_parser *p)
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

static void parse_head(oo_parser *p)
{
    oo_token first = p->lexer.token;
    if (first.kind == OO_TOKEN_NAME && !oo_names_operator(first) && *first.start != '$')
        parse_outputs(p);
    else
        p->rule->output_count = 1;
    first = p->lexer.token;
    p->rule->pattern = oo_parse_pattern(p);
    if (!is_root(p->rule->pattern) || (p->in_gradient && p->rule->pattern->kind != OO_PATTERN_NODE))
        oo_lex_fail(&p->lexer, first, "a pattern starts with an operator, without [] or !");
    while (parse_clause(p))
        continue;
}

static void parse_results(oo_parser *p)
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
    void **slot = oo_map_slot(&p->functions, name.start, name.length);
    if (*slot)
        oo_lex_fail(&p->lexer, name, "%.*s is defined twice", name.length, name.start);
    *slot = p->rule;
}

static const char *root_name(const oo_pattern *pattern)
{
    return pattern->kind == OO_PATTERN_NODE ? pattern->ops.items[0].name
                                            : root_name(pattern->parts.items[0]);
}

static void parse_rule(oo_parser *p, const char *group)
{
    oo_rule *rule = OO_NEW(p->arena, oo_rule);
    if (oo_lex_accept(&p->lexer, "rule")) {
        rule->name = oo_token_text(&p->lexer, oo_parse_variable(p));
        rule->group = group;
        rule->flags = parse_flags(p);
        oo_lex_expect(&p->lexer, "{");
        parse_head(p);
        parse_results(p);
        oo_lex_expect(&p->lexer, "}");
    } else if (oo_lex_accept(&p->lexer, "decompose")) {
        rule->group = "decompose";
        parse_head(p);
        parse_results(p);
    } else if (oo_lex_accept(&p->lexer, "grad")) {
        rule->group = "grad";
        p->in_gradient = true;
        parse_head(p);
        oo_lex_expect(&p->lexer, "{");
        while (!oo_lex_accept(&p->lexer, "}"))
            if (!parse_clause(p))
                parse_gradient_line(p);
    } else {
        oo_lex_fail_expected(&p->lexer, "rule, decompose, grad or def");
    }
    if (!rule->name)
        rule->name = oo_format(p->arena, "%s %s", rule->group, root_name(p->rule->pattern));
    rule->text = p->rule;
    rule->from_user = !p->set->reading_builtin;
    oo_ruleset_add(p->set, rule);
}

static oo_parser open_parser(oo_ruleset *set, const char *file, const char *text)
{
    oo_arena *arena = set->ctx->arena;
    return (oo_parser){.lexer = oo_lexer_new(set->ctx, oo_strdup(arena, file), text),
                       .arena = arena,
                       .set = set,
                       .functions = {.arena = arena}};
}

static void start_item(oo_parser *p)
{
    p->rule = OO_NEW(p->arena, oo_rule_text);
    p->rule->file = p->lexer.file;
    p->rule->line = p->lexer.token.line;
    p->in_gradient = false;
    p->pattern_size = 0;
}

void oo_ruleset_parse(oo_ruleset *set, const char *file, const char *text, const char *group)
{
    oo_parser p = open_parser(set, file, text);
    while (p.lexer.token.kind != OO_TOKEN_END) {
        start_item(&p);
        if (oo_lex_accept(&p.lexer, "def"))
            parse_function(&p);
        else
            parse_rule(&p, group);
    }
}

const oo_rule_text *oo_ruleset_parse_pattern(oo_ruleset *set, const char *file, const char *text)
{
    oo_parser p = open_parser(set, file, text);
    start_item(&p);
    parse_head(&p);
    if (p.lexer.token.kind != OO_TOKEN_END)
        oo_lex_fail_expected(&p.lexer, "the end of the pattern");
    return p.rule;
}
