#include "ir/target/target.h"
#include "patterns/parse/listed_names.h"
#include "patterns/parse/parser.h"

#include <string.h>

typedef enum {
    DISJUNCTION,
    CONJUNCTION,
    COMPARISON,
    SUM,
    PRODUCT,
    UNARY
} level;

static const struct {
    const char *sign;
    level level;
    oo_operation operation;
} operators[] = {
    {"==", COMPARISON, OO_EQUAL},  {"!=", COMPARISON, OO_UNEQUAL},
    {"<", COMPARISON, OO_LESS},    {"<=", COMPARISON, OO_AT_MOST},
    {">", COMPARISON, OO_GREATER}, {">=", COMPARISON, OO_AT_LEAST},
    {"in", COMPARISON, OO_MEMBER}, {"+", SUM, OO_ADD},
    {"-", SUM, OO_SUBTRACT},       {"*", PRODUCT, OO_MULTIPLY},
    {"/", PRODUCT, OO_DIVIDE},     {"//", PRODUCT, OO_FLOOR_DIVIDE},
    {"%", PRODUCT, OO_REMAINDER},
};

static const oo_expr *parse_level(oo_parser *p, level at);

oo_expr *oo_new_expr(oo_parser *p, oo_expr_kind kind)
{
    oo_expr *expr = OO_NEW(p->arena, oo_expr);
    expr->kind = kind;
    expr->line = p->lexer.token.line;
    expr->slot = OO_NO_SLOT;
    return expr;
}

const oo_expr *oo_literal_expr(oo_parser *p, oo_term literal)
{
    oo_expr *expr = oo_new_expr(p, OO_EXPR_LITERAL);
    expr->literal = literal;
    return expr;
}

static void depend_on(oo_parser *p, oo_expr *expr, const oo_expr *inner)
{
    if (inner->depth >= expr->depth)
        expr->depth = inner->depth + 1;
    if (expr->depth > OO_MAX_RULE_DEPTH)
        oo_lex_fail(&p->lexer, p->lexer.token, "this expression is deeper than the limit of %d",
                    OO_MAX_RULE_DEPTH);
}

void oo_add_operand(oo_parser *p, oo_expr *expr, const oo_expr *operand)
{
    depend_on(p, expr, operand);
    OO_PUSH(p->arena, &expr->operands, operand);
}

static oo_expr *wrap(oo_parser *p, oo_expr_kind kind, const oo_expr *first)
{
    oo_expr *expr = oo_new_expr(p, kind);
    oo_add_operand(p, expr, first);
    return expr;
}

static const oo_expr *choice(oo_parser *p, const oo_expr *test, const oo_expr *yes,
                             const oo_expr *no)
{
    oo_expr *expr = wrap(p, OO_EXPR_IF, test);
    oo_add_operand(p, expr, yes ? yes : oo_literal_expr(p, oo_term_int(1)));
    oo_add_operand(p, expr, no ? no : oo_literal_expr(p, oo_term_int(0)));
    return expr;
}

static void parse_items(oo_parser *p, oo_expr *expr, const char *closer, bool may_splice)
{
    while (!oo_lex_accept(&p->lexer, closer)) {
        if (expr->operands.count && !oo_lex_accept(&p->lexer, ","))
            oo_lex_fail_expected(&p->lexer, oo_format(p->arena, "\",\" or \"%s\"", closer));
        const oo_expr *item = oo_parse_expression(p);
        oo_add_operand(p, expr,
                       may_splice && oo_lex_accept(&p->lexer, "...") ? wrap(p, OO_EXPR_SPLICE, item)
                                                                     : item);
    }
}

static int parse_known_name(oo_parser *p)
{
    oo_token name = oo_parse_variable(p);
    int slot = oo_find_slot(p, name);
    if (slot != OO_NO_SLOT)
        return slot;
    const char *names[OO_MAX_SLOTS];
    for (int i = 0; i < p->rule->slots.count; i++)
        names[i] = p->rule->slots.items[i].name;
    oo_lex_fail_unknown(&p->lexer, name, "name", names, p->rule->slots.count);
}

/* The loop's variable follows the item that uses it, so this looks ahead for it. */
static bool find_loop_variable(const oo_parser *p, oo_token *variable)
{
    oo_lexer ahead = p->lexer;
    for (int depth = 0; depth >= 0 && ahead.token.kind != OO_TOKEN_END;) {
        oo_token token = oo_lex(&ahead);
        if (depth == 0 && oo_rule_token_is(token, "for")) {
            *variable = ahead.token;
            return true;
        }
        if (token.kind == OO_TOKEN_SIGN)
            depth += (strchr("([", *token.start) != NULL) - (strchr(")]", *token.start) != NULL);
    }
    return false;
}

static const oo_expr *parse_list(oo_parser *p)
{
    oo_token variable;
    if (!find_loop_variable(p, &variable)) {
        oo_expr *list = oo_new_expr(p, OO_EXPR_LIST);
        parse_items(p, list, "]", true);
        return list;
    }
    int slot = oo_add_slot(p, variable);
    const oo_expr *item = oo_parse_expression(p);
    oo_expr *loop = wrap(p, OO_EXPR_FOR,
                         oo_lex_accept(&p->lexer, "...") ? wrap(p, OO_EXPR_SPLICE, item) : item);
    loop->slot = slot;
    oo_lex_expect(&p->lexer, "for");
    oo_parse_variable(p);
    oo_lex_expect(&p->lexer, "in");
    const char *name = p->rule->slots.items[slot].name;
    p->rule->slots.items[slot].name = NULL;
    oo_add_operand(p, loop, oo_parse_expression(p));
    p->rule->slots.items[slot].name = name;
    if (oo_lex_accept(&p->lexer, "if"))
        oo_add_operand(p, loop, oo_parse_expression(p));
    p->rule->slots.items[slot].name = NULL;
    oo_lex_expect(&p->lexer, "]");
    return loop;
}

/* ">" ends the attributes, so a comparison there needs parentheses. */
static const oo_expr *parse_conditional(oo_parser *p, level lowest)
{
    oo_parser_descend(p);
    const oo_expr *expr = NULL;
    if (oo_lex_accept(&p->lexer, "if")) {
        const oo_expr *test = oo_parse_expression(p);
        oo_lex_expect(&p->lexer, "then");
        const oo_expr *yes = oo_parse_expression(p);
        oo_lex_expect(&p->lexer, "else");
        expr = choice(p, test, yes, parse_conditional(p, lowest));
    } else {
        expr = parse_level(p, lowest);
    }
    p->nesting--;
    return expr;
}

static const oo_expr *parse_node(oo_parser *p)
{
    oo_expr *node = oo_new_expr(p, OO_EXPR_NODE);
    if (*p->lexer.token.start == '$')
        node->slot = parse_known_name(p);
    else
        node->op = oo_parse_operator(p);
    if (oo_lex_accept(&p->lexer, "<")) {
        do {
            oo_attr_expr attr = {0};
            if (!oo_lex_accept(&p->lexer, "...")) {
                attr.name = oo_parse_attr_name(p, node->op.op);
                oo_lex_expect(&p->lexer, "=");
            }
            attr.value = parse_conditional(p, SUM);
            depend_on(p, node, attr.value);
            OO_PUSH(p->arena, &node->attrs, attr);
        } while (oo_lex_accept(&p->lexer, ","));
        oo_lex_expect(&p->lexer, ">");
    }
    oo_lex_expect(&p->lexer, "(");
    parse_items(p, node, ")", true);
    return node;
}

static const oo_expr *parse_gradient(oo_parser *p, oo_token name)
{
    if (!p->in_gradient)
        oo_lex_fail(&p->lexer, name, "only a grad rule has arriving gradients");
    oo_expr *expr =
        oo_new_expr(p, oo_rule_token_is(name, "d") ? OO_EXPR_GRADIENT : OO_EXPR_HAS_GRADIENT);
    oo_token argument = p->lexer.token;
    expr->slot = parse_known_name(p);
    if (p->rule->slots.items[expr->slot].output < 0)
        oo_lex_fail(&p->lexer, argument, "this is not one of the node's outputs");
    oo_lex_expect(&p->lexer, ")");
    return expr;
}

/* A misspelt one is then an error even where no model ever reaches it. */
static void parse_leading_name(oo_parser *p, oo_expr *call)
{
    char letter = *call->helper->parameters;
    if (letter != 'O' && letter != 'Q')
        return;
    int number = letter == 'O'
                     ? (int)oo_parse_standard_operator(&p->lexer)
                     : oo_parse_listed_name(&p->lexer, "quirk", oo_quirk_names, OO_QUIRK_COUNT);
    oo_add_operand(p, call, oo_literal_expr(p, oo_term_int(number)));
}

static const oo_expr *parse_call(oo_parser *p)
{
    oo_token name = oo_lex(&p->lexer);
    oo_lex_expect(&p->lexer, "(");
    if (oo_rule_token_is(name, "d") || oo_rule_token_is(name, "has_d"))
        return parse_gradient(p, name);
    oo_expr *call = oo_new_expr(p, OO_EXPR_OUTPUTS);
    call->function = oo_find_definition(p->visible, name)->function;
    if (!p->set->reading_builtin)
        call->helper = oo_map_get(&p->set->user_helpers, name.start, name.length);
    if (!call->helper)
        call->helper = oo_map_get(&p->set->helpers, name.start, name.length);
    int arity = 2;
    if (call->function) {
        call->kind = OO_EXPR_CALL;
        arity = call->function->parameter_count;
        depend_on(p, call, call->function->results.items[0]);
    } else if (call->helper) {
        call->kind = OO_EXPR_HELPER;
        arity = (int)strlen(call->helper->parameters);
        parse_leading_name(p, call);
    } else if (oo_rule_token_is(name, "guarded")) {
        call->kind = OO_EXPR_GUARDED;
    } else if (!oo_rule_token_is(name, "outputs")) {
        oo_lex_fail_unknown(&p->lexer, name, "helper", p->set->helper_names.items,
                            p->set->helper_names.count);
    }
    parse_items(p, call, ")", false);
    if (call->operands.count != arity)
        oo_lex_fail(&p->lexer, name, "%.*s takes %d argument%s, not %d", name.length, name.start,
                    arity, arity == 1 ? "" : "s", call->operands.count);
    if (call->kind == OO_EXPR_OUTPUTS && call->operands.items[1]->kind != OO_EXPR_NODE)
        oo_lex_fail(&p->lexer, name, "the second argument of outputs must be an operator");
    return call;
}

static const oo_expr *parse_primary(oo_parser *p)
{
    oo_term literal;
    if (oo_parse_literal(p, &literal))
        return oo_literal_expr(p, literal);
    if (oo_lex_accept(&p->lexer, "["))
        return parse_list(p);
    if (oo_lex_accept(&p->lexer, "(")) {
        const oo_expr *inner = oo_parse_expression(p);
        oo_lex_expect(&p->lexer, ")");
        return inner;
    }
    oo_lexer ahead = p->lexer;
    oo_token name = oo_lex(&ahead);
    if (name.kind != OO_TOKEN_NAME)
        oo_lex_fail_expected(&p->lexer, "an expression");
    bool called = oo_rule_token_is(ahead.token, "(");
    if (oo_names_operator(name) ||
        (*name.start == '$' && (called || oo_rule_token_is(ahead.token, "<"))))
        return parse_node(p);
    if (called)
        return parse_call(p);
    oo_expr *variable = oo_new_expr(p, OO_EXPR_SLOT);
    variable->slot = parse_known_name(p);
    if (p->rule->slots.items[variable->slot].definition)
        depend_on(p, variable, p->rule->slots.items[variable->slot].definition);
    return variable;
}

static const oo_expr *parse_bound(oo_parser *p, const char *follower, int64_t otherwise)
{
    return oo_rule_token_is(p->lexer.token, follower) ? oo_literal_expr(p, oo_term_int(otherwise))
                                                      : oo_parse_expression(p);
}

static const oo_expr *parse_indexed(oo_parser *p)
{
    const oo_expr *expr = parse_primary(p);
    while (oo_lex_accept(&p->lexer, "[")) {
        oo_expr *indexed = wrap(p, OO_EXPR_INDEX, expr);
        oo_add_operand(p, indexed, parse_bound(p, ":", 0));
        if (oo_lex_accept(&p->lexer, ":")) {
            indexed->kind = OO_EXPR_PART;
            oo_add_operand(p, indexed, parse_bound(p, "]", INT64_MAX));
        }
        oo_lex_expect(&p->lexer, "]");
        expr = indexed;
    }
    return expr;
}

static const oo_expr *parse_prefixed(oo_parser *p, level at)
{
    oo_parser_descend(p);
    const oo_expr *operand = parse_level(p, at);
    p->nesting--;
    if (at == UNARY)
        return wrap(p, OO_EXPR_NEGATE, operand);
    return choice(p, operand, oo_literal_expr(p, oo_term_int(0)),
                  oo_literal_expr(p, oo_term_int(1)));
}

static const oo_expr *parse_level(oo_parser *p, level at)
{
    if ((at == COMPARISON && oo_lex_accept(&p->lexer, "not")) ||
        (at == UNARY && oo_lex_accept(&p->lexer, "-")))
        return parse_prefixed(p, at);
    if (at == UNARY)
        return parse_indexed(p);
    const oo_expr *left = parse_level(p, at + 1);
    while (at == DISJUNCTION && oo_lex_accept(&p->lexer, "or"))
        left = choice(p, left, NULL, parse_level(p, CONJUNCTION));
    while (at == CONJUNCTION && oo_lex_accept(&p->lexer, "and"))
        left = choice(p, left, parse_level(p, COMPARISON), NULL);
    for (int i = 0; i < OO_COUNT(operators); i++) {
        if (operators[i].level != at || !oo_lex_accept(&p->lexer, operators[i].sign))
            continue;
        oo_expr *binary = wrap(p, OO_EXPR_BINARY, left);
        binary->operation = operators[i].operation;
        oo_add_operand(p, binary, parse_level(p, at + 1));
        left = binary;
        i = -1;
    }
    return left;
}

const oo_expr *oo_parse_expression(oo_parser *p)
{
    return parse_conditional(p, DISJUNCTION);
}
