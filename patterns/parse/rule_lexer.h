/* The tokens of the rule language. */
#pragma once

#include "base/arena.h"

typedef enum {
    OO_TOKEN_END,
    OO_TOKEN_NAME, /* with any @ or $ before it, and any dots inside */
    OO_TOKEN_INT,
    OO_TOKEN_FLOAT,
    OO_TOKEN_TEXT,
    OO_TOKEN_SIGN,
} oo_token_kind;

typedef struct {
    oo_token_kind kind;
    const char *start;
    int length, line;
    int64_t integer;
    double number;
} oo_token;

/* A copy looks ahead without moving the original. */
typedef struct {
    oo_ctx *ctx;
    const char *file, *text;
    const char *previous_end;
    oo_token token;
} oo_lexer;

oo_lexer oo_lexer_new(oo_ctx *ctx, const char *file, const char *text);
/* Moves on, and returns the token it leaves. */
oo_token oo_lex(oo_lexer *lexer);
bool oo_rule_token_is(oo_token token, const char *spelling);
bool oo_lex_accept(oo_lexer *lexer, const char *spelling);
void oo_lex_expect(oo_lexer *lexer, const char *spelling);
/* A name, or a string without its quotes and escapes. */
const char *oo_token_text(const oo_lexer *lexer, oo_token token);

_Noreturn void oo_lex_fail(const oo_lexer *lexer, oo_token at, const char *format, ...)
    OO_PRINTF(3, 4);
_Noreturn void oo_lex_fail_expected(const oo_lexer *lexer, const char *what);
/* "unknown WHAT NAME", with the nearest of the candidates. */
_Noreturn void oo_lex_fail_unknown(const oo_lexer *lexer, oo_token at, const char *what,
                                   const char *const *candidates, int count);
