#include "patterns/parse/listed_names.h"

static oo_token take_name(oo_lexer *lexer, const char *what)
{
    if (lexer->token.kind != OO_TOKEN_NAME)
        oo_lex_fail_expected(lexer, oo_format(lexer->ctx->arena, "the %s's name", what));
    return oo_lex(lexer);
}

int oo_parse_listed_name(oo_lexer *lexer, const char *what, const char *const *names, int count)
{
    oo_token name = take_name(lexer, what);
    for (int i = 0; i < count; i++)
        if (names[i] && oo_rule_token_is(name, names[i]))
            return i;
    oo_lex_fail_unknown(lexer, name, what, names, count);
}

oo_op oo_parse_standard_operator(oo_lexer *lexer)
{
    oo_token name = take_name(lexer, "operator");
    oo_op op = oo_op_named(NULL, oo_token_text(lexer, name));
    if (!op)
        oo_lex_fail_unknown_operator(lexer, name);
    return op;
}

void oo_lex_fail_unknown_operator(const oo_lexer *lexer, oo_token at)
{
    const char *names[OO_OP_COUNT] = {NULL};
    for (int op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++)
        names[op] = oo_op_name((oo_op)op);
    oo_lex_fail_unknown(lexer, at, "operator", names, OO_OP_COUNT);
}
