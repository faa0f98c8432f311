/* Tokens of ONNX text. Annotations are read as part of the text, and other comments skipped. */
#pragma once

#include "base/buffer.h"

typedef enum {
    OO_TOKEN_END,
    OO_TOKEN_WORD,
    OO_TOKEN_INTEGER,
    OO_TOKEN_REAL,
    OO_TOKEN_STRING, /* with its quotes */
    OO_TOKEN_MARK,   /* one character of punctuation */
} oo_token_kind;

typedef struct {
    oo_token_kind kind;
    const char *text;
    size_t size;
    int line, column;
    bool annotated; /* it stands in an annotation */
} oo_token;

typedef struct {
    oo_arena *arena;
    const char *begin, *at, *end, *line_start;
    int line;
    bool annotated, has_replacements;
    bool closed;    /* the last token is a closing brace, as in a whole text */
    oo_token token; /* the next one to be taken */
} oo_lexer;

void oo_lexer_start(oo_lexer *lexer, oo_arena *arena, const char *text, size_t size);
oo_token oo_lexer_take(oo_lexer *lexer);
/* The token after the next. */
oo_token oo_lexer_peek(const oo_lexer *lexer);

bool oo_token_is(oo_token token, const char *text);
/* A word, or a string's contents. */
oo_bytes oo_token_value(oo_arena *arena, oo_token token);

bool oo_lexer_accept(oo_lexer *lexer, char mark);
void oo_lexer_expect(oo_lexer *lexer, char mark);
/* Drives a loop over a list whose opening mark was taken: takes the comma before each item but the
 * first, or takes the closing mark and returns false. */
bool oo_lexer_more(oo_lexer *lexer, int64_t index, char close);
/* Takes `word(`, in an annotation only. */
bool oo_lexer_accept_note(oo_lexer *lexer, const char *word);

_Noreturn void oo_lexer_fail(const oo_lexer *lexer, oo_token at, const char *format, ...)
    OO_PRINTF(3, 4);
/* "expected WHAT, found" the next token. */
_Noreturn void oo_lexer_expected(const oo_lexer *lexer, const char *what);
/* The error with its file and source line, and at the next token if it had no place of its own. */
oo_diagnostic oo_lexer_locate(const oo_lexer *lexer, oo_diagnostic error, const char *file);
