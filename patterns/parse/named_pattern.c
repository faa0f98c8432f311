/* Named patterns. Each use parses the definition again, into the rule that uses it. */
#include "patterns/parse/parser.h"

typedef struct oo_named_pattern {
    OO_VEC(oo_token) parameters;
    oo_lexer body;
    oo_visible visible; /* where it was defined */
} oo_named_pattern;

bool oo_starts_named_pattern(const oo_parser *p)
{
    oo_lexer ahead = p->lexer;
    oo_token name = oo_lex(&ahead);
    return name.kind == OO_TOKEN_NAME && !oo_names_operator(name) && *name.start != '$' &&
           oo_rule_token_is(ahead.token, "(");
}

const oo_pattern *oo_argument_for(const oo_parser *p, oo_token name)
{
    for (int i = 0; i < p->scope.parameters.count; i++)
        if (oo_rule_token_is(name, p->scope.parameters.items[i].name))
            return p->scope.parameters.items[i].argument;
    return NULL;
}

/* A condition counts only if the pattern has matched, which as an alternative it need not have. */
static void confine_conditions(oo_parser *p, int first, int matched_slot)
{
    for (int i = first; i < p->rule->conditions.count; i++) {
        oo_expr *matched = oo_new_expr(p, OO_EXPR_SLOT);
        matched->slot = matched_slot;
        oo_expr *absent = oo_new_expr(p, OO_EXPR_BINARY);
        absent->operation = OO_EQUAL;
        oo_add_operand(p, absent, matched);
        oo_add_operand(p, absent, oo_literal_expr(p, oo_term_value(NULL)));
        oo_expr *confined = oo_new_expr(p, OO_EXPR_IF);
        oo_add_operand(p, confined, absent);
        oo_add_operand(p, confined, oo_literal_expr(p, oo_term_int(true)));
        oo_add_operand(p, confined, p->rule->conditions.items[i].test);
        p->rule->conditions.items[i].test = confined;
    }
}

/* Parses a pattern and its clauses with those parameters, and with no other name of the rule. */
static oo_pattern *parse_body(oo_parser *p, const char *name, oo_pattern_scope scope)
{
    oo_pattern_scope outer = p->scope;
    scope.first_slot = p->rule->slots.count;
    p->scope = scope;
    oo_pattern *body = oo_parse_pattern(p);
    int first_condition = p->rule->conditions.count;
    while (oo_parse_clause(p))
        continue;
    if (p->rule->conditions.count > first_condition) {
        oo_pattern *whole = oo_new_pattern(p, OO_PATTERN_EITHER);
        whole->slot = oo_add_slot(p, (oo_token){0});
        OO_PUSH(p->arena, &whole->parts, body);
        confine_conditions(p, first_condition, whole->slot);
        body = whole;
    }
    /* No variable has a dot, so its own names now serve messages alone. */
    for (int i = scope.first_slot; i < p->rule->slots.count; i++) {
        oo_slot *slot = &p->rule->slots.items[i];
        slot->name = oo_format(p->arena, "%s.%s", name, slot->name ? slot->name : "_");
    }
    p->scope = outer;
    return body;
}

static void add_parameter(oo_parser *p, oo_pattern_scope *scope, oo_token name,
                          oo_pattern *argument)
{
    const char *text = oo_token_text(&p->lexer, name);
    if (argument->slot == OO_NO_SLOT) {
        argument->slot = oo_add_slot(p, (oo_token){0});
        p->rule->slots.items[argument->slot].name =
            oo_format(p->arena, "the argument for %s", text);
    }
    OO_PUSH(p->arena, &scope->parameters, (oo_pattern_parameter){text, argument});
}

void oo_parse_pattern_definition(oo_parser *p)
{
    oo_token name = oo_parse_variable(p);
    oo_named_pattern *pattern = OO_NEW(p->arena, oo_named_pattern);
    oo_lex_expect(&p->lexer, "(");
    while (!oo_lex_accept(&p->lexer, ")")) {
        if (pattern->parameters.count)
            oo_lex_expect(&p->lexer, ",");
        oo_token parameter = oo_parse_variable(p);
        if (oo_argument_for(p, parameter))
            oo_lex_fail(&p->lexer, parameter, "%.*s is defined twice", parameter.length,
                        parameter.start);
        OO_PUSH(p->arena, &pattern->parameters, parameter);
        add_parameter(p, &p->scope, parameter, oo_new_pattern(p, OO_PATTERN_ANY));
    }
    oo_lex_expect(&p->lexer, "=");
    pattern->body = p->lexer;
    pattern->visible = p->visible;

    oo_pattern_scope scope = p->scope;
    p->scope = (oo_pattern_scope){0};
    const char *text = oo_token_text(&p->lexer, name);
    const oo_pattern *body = parse_body(p, text, scope);
    for (int i = 0; i < scope.parameters.count; i++)
        if (!oo_pattern_binds(body, scope.parameters.items[i].argument->slot))
            oo_lex_fail(&p->lexer, pattern->parameters.items[i], "the pattern does not bind %s",
                        scope.parameters.items[i].name);
    oo_definition definition = {.name = text, .pattern = pattern};
    oo_add_definition(&p->lexer, name, &p->visible,
                      oo_memdup(p->arena, &definition, sizeof definition));
}

static const oo_named_pattern *find_pattern(oo_parser *p, oo_token name)
{
    const oo_named_pattern *pattern = oo_find_definition(p->visible, name)->pattern;
    if (pattern)
        return pattern;
    const char **names = OO_NEW_ARRAY(p->arena, const char *, p->visible.count);
    for (int i = 0; i < p->visible.count; i++)
        if (p->visible.definitions->in_order.items[i]->pattern)
            names[i] = p->visible.definitions->in_order.items[i]->name;
    oo_lex_fail_unknown(&p->lexer, name, "pattern", names, p->visible.count);
}

/* The arguments are the caller's, and stay as it wrote them. */
static void require_sole_use(oo_pattern *pattern, const oo_pattern_scope *scope)
{
    for (int i = 0; i < scope->parameters.count; i++)
        if (scope->parameters.items[i].argument == pattern)
            return;
    pattern->sole_use |= pattern->kind == OO_PATTERN_NODE;
    for (int i = 0; pattern->kind == OO_PATTERN_EITHER && i < pattern->parts.count; i++)
        require_sole_use((oo_pattern *)pattern->parts.items[i], scope);
}

oo_pattern *oo_parse_named_pattern(oo_parser *p)
{
    oo_token name = oo_lex(&p->lexer);
    const oo_named_pattern *pattern = find_pattern(p, name);
    oo_pattern_scope scope = {0};
    int count = 0, arity = pattern->parameters.count;
    oo_lex_expect(&p->lexer, "(");
    for (; !oo_lex_accept(&p->lexer, ")"); count++) {
        if (count)
            oo_lex_expect(&p->lexer, ",");
        oo_pattern *argument = oo_parse_pattern(p);
        if (count < arity)
            add_parameter(p, &scope, pattern->parameters.items[count], argument);
    }
    if (count != arity)
        oo_lex_fail(&p->lexer, name, "%.*s takes %d argument%s, not %d", name.length, name.start,
                    arity, arity == 1 ? "" : "s", count);

    oo_lexer lexer = p->lexer;
    oo_visible visible = p->visible;
    p->lexer = pattern->body;
    p->visible = pattern->visible;
    oo_pattern *body = parse_body(p, oo_token_text(&lexer, name), scope);
    p->lexer = lexer;
    p->visible = visible;
    if (oo_lex_accept(&p->lexer, "!"))
        require_sole_use(body, &scope);
    return body;
}
