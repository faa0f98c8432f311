/* Names in rules: constants, operators, attributes and variables. */
#include "patterns/parse/listed_names.h"
#include "patterns/parse/parser.h"

#include <math.h>
#include <string.h>

void oo_parser_descend(oo_parser *p)
{
    if (++p->nesting > OO_MAX_RULE_DEPTH)
        oo_lex_fail(&p->lexer, p->lexer.token, "this nests deeper than the limit of %d",
                    OO_MAX_RULE_DEPTH);
}

static bool named_constant(oo_token token, oo_term *constant)
{
    static const struct {
        const char *name;
        oo_term value;
    } constants[] = {
        {"none", {.kind = OO_TERM_NONE}},
        {"true", {.kind = OO_TERM_INT, .integer = 1}},
        {"false", {.kind = OO_TERM_INT, .integer = 0}},
        {"int_max", {.kind = OO_TERM_INT, .integer = INT64_MAX}},
        {"int_min", {.kind = OO_TERM_INT, .integer = INT64_MIN}},
        {"inf", {.kind = OO_TERM_FLOAT, .number = INFINITY}},
        {"nan", {.kind = OO_TERM_FLOAT, .number = NAN}},
    };
    for (int i = 0; i < OO_COUNT(constants); i++) {
        if (oo_rule_token_is(token, constants[i].name)) {
            *constant = constants[i].value;
            return true;
        }
    }
    for (int dtype = OO_FLOAT; dtype < OO_DTYPE_COUNT; dtype++) {
        if (oo_rule_token_is(token, oo_dtype_name((oo_dtype)dtype))) {
            *constant = oo_term_int(dtype);
            return true;
        }
    }
    return false;
}

bool oo_parse_literal(oo_parser *p, oo_term *literal)
{
    oo_lexer ahead = p->lexer;
    bool negative = oo_lex_accept(&ahead, "-");
    oo_token token = ahead.token;
    if (token.kind == OO_TOKEN_INT)
        *literal = oo_term_int(negative ? -token.integer : token.integer);
    else if (token.kind == OO_TOKEN_FLOAT)
        *literal = oo_term_float(negative ? -token.number : token.number);
    else if (negative && oo_rule_token_is(token, "inf"))
        *literal = oo_term_float(-INFINITY);
    else if (!negative && token.kind == OO_TOKEN_TEXT)
        *literal = oo_term_text(oo_token_text(&ahead, token));
    else if (negative || token.kind != OO_TOKEN_NAME || !named_constant(token, literal))
        return false;
    oo_lex(&ahead);
    p->lexer = ahead;
    return true;
}

bool oo_names_operator(oo_token token)
{
    return token.kind == OO_TOKEN_NAME &&
           ((*token.start >= 'A' && *token.start <= 'Z') || memchr(token.start, '.', token.length));
}

oo_op_ref oo_parse_operator(oo_parser *p)
{
    if (!oo_names_operator(p->lexer.token))
        oo_lex_fail_expected(&p->lexer, "an operator");
    oo_token token = oo_lex(&p->lexer);
    const char *text = oo_token_text(&p->lexer, token);
    const char *dot = strrchr(text, '.');
    oo_op_ref ref = {.domain = dot ? oo_memdup(p->arena, text, dot - text) : NULL,
                     .name = dot ? dot + 1 : text};
    ref.op = oo_op_named(ref.domain, ref.name);
    if (!ref.op && !dot && !oo_find_runtime_operator(NULL, ref.name))
        oo_lex_fail_unknown_operator(&p->lexer, token);
    if (oo_is_default_domain(ref.domain))
        ref.domain = NULL;
    return ref;
}

const char *oo_parse_attr_name(oo_parser *p, oo_op op)
{
    if (p->lexer.token.kind != OO_TOKEN_NAME)
        oo_lex_fail_expected(&p->lexer, "an attribute's name");
    oo_token token = oo_lex(&p->lexer);
    const char *name = oo_token_text(&p->lexer, token);
    const oo_schema *schema = oo_schema_newest(op);
    if (!schema || oo_schema_attr(schema, name))
        return name;
    const char **names = OO_NEW_ARRAY(p->arena, const char *, schema->attr_count);
    for (int i = 0; i < schema->attr_count; i++)
        names[i] = schema->attrs[i].value.name;
    oo_lex_fail_unknown(&p->lexer, token, oo_format(p->arena, "%s attribute", oo_op_name(op)),
                        names, schema->attr_count);
}

oo_token oo_parse_variable(oo_parser *p)
{
    static const char *const keywords[] = {"rule", "decompose", "def", "where", "let", "if", "then",
                                           "else", "for",       "in",  "and",   "or",  "not"};
    oo_token token = p->lexer.token;
    oo_term constant;
    bool reserved = named_constant(token, &constant);
    for (int i = 0; i < OO_COUNT(keywords); i++)
        reserved |= oo_rule_token_is(token, keywords[i]);
    if (token.kind != OO_TOKEN_NAME || oo_names_operator(token) || reserved)
        oo_lex_fail_expected(&p->lexer, "a lowercase name that is not reserved");
    return oo_lex(&p->lexer);
}

int oo_find_slot(const oo_parser *p, oo_token name)
{
    for (int i = p->rule->slots.count - 1; i >= p->scope.first_slot; i--)
        if (p->rule->slots.items[i].name && oo_rule_token_is(name, p->rule->slots.items[i].name))
            return i;
    const oo_pattern *argument = oo_argument_for(p, name);
    return argument ? argument->slot : OO_NO_SLOT;
}

int oo_add_slot(oo_parser *p, oo_token name)
{
    if (p->rule->slots.count == OO_MAX_SLOTS)
        oo_lex_fail(&p->lexer, p->lexer.token, "this rule has more names than the limit of %d",
                    OO_MAX_SLOTS);
    bool named = name.kind == OO_TOKEN_NAME && !oo_rule_token_is(name, "_");
    OO_PUSH(p->arena, &p->rule->slots,
            (oo_slot){.name = named ? oo_token_text(&p->lexer, name) : NULL, .output = -1});
    return p->rule->slots.count - 1;
}
