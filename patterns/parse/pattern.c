#include "patterns/parse/parser.h"

enum {
    LARGEST_PATTERN = 256
};

static void grow(oo_parser *p, int parts)
{
    p->pattern_size += parts;
    if (p->pattern_size > LARGEST_PATTERN)
        oo_lex_fail(&p->lexer, p->lexer.token, "this pattern has more parts than the limit of %d",
                    LARGEST_PATTERN);
}

static int size_of(const oo_pattern *pattern)
{
    int size = 1;
    for (int i = 0; i < pattern->parts.count; i++)
        size += size_of(pattern->parts.items[i]);
    return size;
}

bool oo_pattern_binds(const oo_pattern *pattern, int slot)
{
    bool binds = pattern->slot == slot || pattern->rest_slot == slot;
    for (int i = 0; i < pattern->attrs.count; i++)
        binds |= pattern->attrs.items[i].slot == slot;
    for (int i = 0; i < pattern->parts.count; i++)
        binds |= oo_pattern_binds(pattern->parts.items[i], slot);
    return binds;
}

oo_pattern *oo_new_pattern(oo_parser *p, oo_pattern_kind kind)
{
    grow(p, 1);
    oo_pattern *pattern = OO_NEW(p->arena, oo_pattern);
    pattern->kind = kind;
    pattern->slot = pattern->rest_slot = OO_NO_SLOT;
    return pattern;
}

static int parse_binding(oo_parser *p)
{
    oo_token name = oo_parse_variable(p);
    if (oo_rule_token_is(name, "_"))
        return OO_NO_SLOT;
    int slot = oo_find_slot(p, name);
    if (slot != OO_NO_SLOT && p->rule->slots.items[slot].output >= 0)
        oo_lex_fail(&p->lexer, name, "this name is one of the root's outputs");
    return slot == OO_NO_SLOT ? oo_add_slot(p, name) : slot;
}

/* The same where a named pattern's parameter can only be given a name. */
static int parse_plain_binding(oo_parser *p)
{
    const oo_pattern *argument = oo_argument_for(p, p->lexer.token);
    if (argument && argument->kind != OO_PATTERN_ANY)
        oo_lex_fail(&p->lexer, p->lexer.token, "a use of this pattern must give a name for %.*s",
                    p->lexer.token.length, p->lexer.token.start);
    return parse_binding(p);
}

static bool parse_constant(oo_parser *p, oo_term *constant)
{
    if (!oo_lex_accept(&p->lexer, "["))
        return oo_parse_literal(p, constant);
    OO_VEC(oo_term) items = {0};
    while (!oo_lex_accept(&p->lexer, "]")) {
        oo_term item;
        if (items.count)
            oo_lex_expect(&p->lexer, ",");
        if (!oo_parse_literal(p, &item))
            oo_lex_fail_expected(&p->lexer, "a literal");
        OO_PUSH(p->arena, &items, item);
    }
    *constant = oo_term_list(items.items, items.count);
    return true;
}

static void parse_attrs(oo_parser *p, oo_pattern *node)
{
    do {
        if (oo_lex_accept(&p->lexer, "...")) {
            node->any_other_attrs = true;
            if (*p->lexer.token.start == '@')
                node->rest_slot = parse_plain_binding(p);
            continue;
        }
        oo_attr_pattern attr = {.name = oo_parse_attr_name(p, node->ops.items[0].op),
                                .slot = OO_NO_SLOT};
        oo_lex_expect(&p->lexer, "=");
        const oo_pattern *argument = oo_argument_for(p, p->lexer.token);
        if (argument && argument->kind == OO_PATTERN_LITERAL) {
            attr.required = argument->literal;
            OO_PUSH(p->arena, &node->attrs, attr);
            attr.slot = parse_binding(p); /* for the pattern's clauses */
        } else if (!parse_constant(p, &attr.required)) {
            attr.slot = parse_plain_binding(p);
            if (attr.slot == OO_NO_SLOT)
                attr.slot = oo_add_slot(p, (oo_token){0});
        }
        OO_PUSH(p->arena, &node->attrs, attr);
    } while (oo_lex_accept(&p->lexer, ","));
    oo_lex_expect(&p->lexer, ">");
}

static void parse_operator_class(oo_parser *p, oo_pattern *node)
{
    node->rest_slot = parse_plain_binding(p);
    node->any_other_attrs = true;
    oo_lex_expect(&p->lexer, "{");
    do {
        oo_token token = p->lexer.token;
        oo_op_ref ref = oo_parse_operator(p);
        if (!ref.op)
            oo_lex_fail(&p->lexer, token, "only standard operators can stand here");
        OO_PUSH(p->arena, &node->ops, ref);
    } while (oo_lex_accept(&p->lexer, ","));
    oo_lex_expect(&p->lexer, "}");
}

static void parse_inputs(oo_parser *p, oo_pattern *node)
{
    oo_lex_expect(&p->lexer, "(");
    while (!oo_lex_accept(&p->lexer, ")")) {
        if (node->parts.count) {
            if (node->parts.items[node->parts.count - 1]->variadic)
                oo_lex_fail_expected(&p->lexer, "\")\" after the remaining inputs");
            oo_lex_expect(&p->lexer, ",");
        }
        const oo_pattern *input = oo_parse_pattern(p);
        if (p->stated_roles && p->nesting == 1 && oo_lex_accept(&p->lexer, ":"))
            oo_parse_role(p, node->parts.count, input);
        OO_PUSH(p->arena, &node->parts, input);
    }
}

static oo_pattern *parse_node(oo_parser *p)
{
    oo_pattern *node = oo_new_pattern(p, OO_PATTERN_NODE);
    if (*p->lexer.token.start == '$')
        parse_operator_class(p, node);
    else
        OO_PUSH(p->arena, &node->ops, oo_parse_operator(p));
    if (oo_lex_accept(&p->lexer, "<"))
        parse_attrs(p, node);
    parse_inputs(p, node);
    if (oo_lex_accept(&p->lexer, "[")) {
        if (p->lexer.token.kind != OO_TOKEN_INT || p->lexer.token.integer > INT32_MAX)
            oo_lex_fail_expected(&p->lexer, "an output's index");
        node->output = (int)oo_lex(&p->lexer).integer;
        oo_lex_expect(&p->lexer, "]");
    }
    node->sole_use = oo_lex_accept(&p->lexer, "!");
    return node;
}

static oo_pattern *parse_alternative(oo_parser *p);

static oo_pattern *parse_name(oo_parser *p)
{
    oo_token name = p->lexer.token;
    const oo_pattern *argument = oo_argument_for(p, name);
    oo_pattern *named = oo_new_pattern(p, OO_PATTERN_ANY);
    named->slot = parse_binding(p);
    if (oo_lex_accept(&p->lexer, "=")) { /* one alternative, so that any pattern can be named */
        named->kind = OO_PATTERN_EITHER;
        oo_parser_descend(p);
        const oo_pattern *inner = parse_alternative(p);
        p->nesting--;
        OO_PUSH(p->arena, &named->parts, inner);
    } else {
        named->optional = oo_lex_accept(&p->lexer, "?");
        named->variadic = !named->optional && oo_lex_accept(&p->lexer, "...");
    }
    if (argument && argument->kind == OO_PATTERN_ANY) {
        named->optional |= argument->optional && !named->variadic;
    } else if (argument) {
        if (named->kind == OO_PATTERN_EITHER || named->variadic)
            oo_lex_fail(&p->lexer, name, "a use of this pattern must give a name for %.*s",
                        name.length, name.start);
        named->kind = OO_PATTERN_EITHER;
        OO_PUSH(p->arena, &named->parts, argument);
        grow(p, size_of(argument));
    }
    return named;
}

static oo_pattern *parse_alternative(oo_parser *p)
{
    oo_term literal;
    if (oo_lex_accept(&p->lexer, "(")) {
        oo_pattern *inner = oo_parse_pattern(p);
        oo_lex_expect(&p->lexer, ")");
        return inner;
    }
    if (oo_names_operator(p->lexer.token) || *p->lexer.token.start == '$')
        return parse_node(p);
    if (parse_constant(p, &literal)) {
        oo_pattern *constant = oo_new_pattern(p, OO_PATTERN_LITERAL);
        constant->literal = literal;
        return constant;
    }
    if (p->lexer.token.kind != OO_TOKEN_NAME)
        oo_lex_fail_expected(&p->lexer, "a pattern");
    return oo_starts_named_pattern(p) ? oo_parse_named_pattern(p) : parse_name(p);
}

oo_pattern *oo_parse_pattern(oo_parser *p)
{
    oo_parser_descend(p);
    oo_pattern *pattern = parse_alternative(p);
    if (oo_rule_token_is(p->lexer.token, "|")) {
        oo_pattern *either = oo_new_pattern(p, OO_PATTERN_EITHER);
        OO_PUSH(p->arena, &either->parts, pattern);
        while (oo_lex_accept(&p->lexer, "|")) {
            pattern = parse_alternative(p);
            OO_PUSH(p->arena, &either->parts, pattern);
        }
        pattern = either;
    }
    p->nesting--;
    return pattern;
}
