#include "patterns/parse/rule_lexer.h"

#include "base/number.h"
#include "base/strings.h"

#include <string.h>

static _Noreturn void fail(const oo_lexer *lexer, oo_token at, const char *message,
                           const char *hint)
{
    const char *line = at.start;
    while (line > lexer->text && line[-1] != '\n')
        line--;
    oo_raise(lexer->ctx, (oo_diagnostic){.status = OO_ERROR_MODEL,
                                         .file = lexer->file,
                                         .line = at.line,
                                         .column = (int)(at.start - line) + 1,
                                         .source_line = oo_memdup(lexer->ctx->arena, line,
                                                                  strcspn(line, "\r\n")),
                                         .message = message,
                                         .hint = hint});
}

void oo_lex_fail(const oo_lexer *lexer, oo_token at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = oo_vformat(lexer->ctx->arena, format, arguments);
    va_end(arguments);
    fail(lexer, at, message, NULL);
}

void oo_lex_fail_expected(const oo_lexer *lexer, const char *what)
{
    oo_token found = lexer->token;
    if (found.kind == OO_TOKEN_END)
        oo_lex_fail(lexer, found, "expected %s, but the file ends: it may be truncated", what);
    oo_lex_fail(lexer, found, "expected %s, found %s", what,
                oo_quoted(lexer->ctx->arena, oo_token_text(lexer, found)));
}

void oo_lex_fail_unknown(const oo_lexer *lexer, oo_token at, const char *what,
                         const char *const *candidates, int count)
{
    oo_arena *arena = lexer->ctx->arena;
    const char *name = oo_token_text(lexer, at);
    const char *nearest = oo_nearest(arena, name, candidates, count);
    fail(lexer, at, oo_format(arena, "unknown %s %s", what, oo_quoted(arena, name)),
         nearest ? oo_format(arena, "did you mean %s?", nearest) : NULL);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static const char *skip_blanks(const char *at, int *line)
{
    for (;; at++) {
        if (*at == '#')
            at += strcspn(at, "\n");
        if (*at == '\n')
            ++*line;
        else if (*at != ' ' && *at != '\t' && *at != '\r')
            return at;
    }
}

static const char *scan_number(const oo_lexer *lexer, oo_token *token)
{
    const char *end = token->start + strspn(token->start, "0123456789");
    bool fits = false;
    if ((*end == '.' && end[1] != '.') || *end == 'e' || *end == 'E') {
        token->kind = OO_TOKEN_FLOAT;
        fits = oo_parse_double(token->start, &end, &token->number);
    } else {
        token->kind = OO_TOKEN_INT;
        fits = oo_parse_int64(token->start, &end, &token->integer);
    }
    if (!fits)
        oo_lex_fail(lexer, *token, "this number is too large");
    return end;
}

static const char *scan_text(const oo_lexer *lexer, oo_token *token)
{
    const char *end = token->start + 1;
    for (; *end != '"'; end++) {
        end += *end == '\\';
        if (!*end || *end == '\n')
            oo_lex_fail(lexer, *token, "this string is not closed");
    }
    token->kind = OO_TOKEN_TEXT;
    return end + 1;
}

static const char *scan_sign(const oo_lexer *lexer, oo_token *token)
{
    static const char *const long_signs[] = {"...", "=>", "==", "!=", "<=", ">=", "//"};
    const char *at = token->start;
    token->kind = OO_TOKEN_SIGN;
    for (int i = 0; i < OO_COUNT(long_signs); i++)
        if (*at == *long_signs[i] && strncmp(at, long_signs[i], strlen(long_signs[i])) == 0)
            return at + strlen(long_signs[i]);
    if (!strchr("()[]{}<>,:=+-*/%?!|", *at))
        oo_lex_fail(lexer, *token, "unexpected character");
    return at + 1;
}

oo_token oo_lex(oo_lexer *lexer)
{
    oo_token left = lexer->token;
    lexer->previous_end = left.start + left.length;
    oo_token token = {.line = left.line};
    const char *end = token.start = skip_blanks(lexer->previous_end, &token.line);
    if (is_letter(*end) || ((*end == '@' || *end == '$') && is_letter(end[1]))) {
        token.kind = OO_TOKEN_NAME;
        do
            end++;
        while (is_letter(*end) || is_digit(*end) || (*end == '.' && is_letter(end[1])));
    } else if (is_digit(*end)) {
        end = scan_number(lexer, &token);
    } else if (*end == '"') {
        end = scan_text(lexer, &token);
    } else if (*end) {
        end = scan_sign(lexer, &token);
    }
    token.length = (int)(end - token.start);
    lexer->token = token;
    return left;
}

oo_lexer oo_lexer_new(oo_ctx *ctx, const char *file, const char *text)
{
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    oo_lexer lexer = {.ctx = ctx, .file = file, .text = text, .token = {.start = text, .line = 1}};
    oo_lex(&lexer);
    return lexer;
}

bool oo_rule_token_is(oo_token token, const char *spelling)
{
    return *token.start == *spelling && strncmp(token.start, spelling, token.length) == 0 &&
           !spelling[token.length];
}

bool oo_lex_accept(oo_lexer *lexer, const char *spelling)
{
    if (!oo_rule_token_is(lexer->token, spelling))
        return false;
    oo_lex(lexer);
    return true;
}

void oo_lex_expect(oo_lexer *lexer, const char *spelling)
{
    if (!oo_lex_accept(lexer, spelling))
        oo_lex_fail_expected(lexer, oo_quoted(lexer->ctx->arena, spelling));
}

const char *oo_token_text(const oo_lexer *lexer, oo_token token)
{
    char *text = oo_memdup(lexer->ctx->arena, token.start, token.length);
    if (token.kind != OO_TOKEN_TEXT)
        return text;
    char *out = text;
    for (int i = 1; i < token.length - 1; i++) {
        i += token.start[i] == '\\';
        *out++ = token.start[i];
    }
    *out = '\0';
    return text;
}
