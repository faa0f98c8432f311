#include "io/text/lexer.h"

#include <limits.h>
#include <string.h>

#include "base/strings.h"
#include "io/text/syntax.h"

enum {
    MAX_QUOTED_TOKEN = 40,
    MAX_SHOWN_LINE = 240,
};

void oo_lexer_fail(const oo_lexer *lexer, oo_token at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = oo_vformat(lexer->arena, format, arguments);
    va_end(arguments);
    if (at.text == lexer->end || (lexer->at == lexer->end && !lexer->closed))
        message = oo_format(lexer->arena, "the text is truncated: %s", message);
    oo_raise(oo_arena_ctx(lexer->arena), (oo_diagnostic){.status = OO_ERROR_MODEL,
                                                         .line = at.line,
                                                         .column = at.column,
                                                         .message = message});
}

void oo_lexer_expected(const oo_lexer *lexer, const char *what)
{
    oo_token token = lexer->token;
    const char *found = token.kind == OO_TOKEN_STRING ? "a string" : "the end";
    if (token.kind != OO_TOKEN_END && token.kind != OO_TOKEN_STRING) {
        size_t size = token.size < MAX_QUOTED_TOKEN ? token.size : MAX_QUOTED_TOKEN;
        found = oo_quoted(lexer->arena, oo_memdup(lexer->arena, token.text, size));
    }
    oo_lexer_fail(lexer, token, "expected %s, found %s", what, found);
}

/* Between tokens. */

static bool starts_with(const oo_lexer *lexer, const char *at, const char *text)
{
    size_t size = strlen(text);
    return (size_t)(lexer->end - at) >= size && memcmp(at, text, size) == 0;
}

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

/* Moves forward, counting the lines passed. */
static void move_to(oo_lexer *lexer, const char *to)
{
    for (; lexer->at < to; lexer->at++) {
        if (!ends_line(*lexer->at) || starts_with(lexer, lexer->at, "\r\n"))
            continue;
        lexer->line += lexer->line < INT_MAX;
        lexer->line_start = lexer->at + 1;
    }
}

/* The closing quote, or the end of the text. */
static const char *string_end(const oo_lexer *lexer, const char *quote)
{
    const char *at = quote + 1;
    while (at < lexer->end && *at != '"')
        at += *at == '\\' && at + 1 < lexer->end ? 2 : 1;
    return at;
}

/* A line that is replaced can span several, if a string in it holds newlines. */
static void begin_line(oo_lexer *lexer)
{
    lexer->annotated = false;
    if (!lexer->has_replacements)
        return;
    const char *at = lexer->at;
    while (at < lexer->end && !ends_line(*at) && *at != '#') {
        if (*at == '"')
            at = string_end(lexer, at);
        at += at < lexer->end;
    }
    if (!starts_with(lexer, at, OO_TEXT_REPLACES))
        return;
    move_to(lexer, at + strlen(OO_TEXT_REPLACES));
    lexer->annotated = true;
}

static void skip_space(oo_lexer *lexer)
{
    while (lexer->at < lexer->end) {
        char c = *lexer->at;
        if (c == ' ' || c == '\t' || c == '\f' || c == '\v') {
            lexer->at++;
        } else if (ends_line(c)) {
            move_to(lexer, lexer->at + 1);
            begin_line(lexer);
        } else if (c != '#') {
            return;
        } else if (starts_with(lexer, lexer->at, OO_TEXT_ADDS)) {
            lexer->at += strlen(OO_TEXT_ADDS);
            lexer->annotated = true;
        } else {
            while (lexer->at < lexer->end && !ends_line(*lexer->at))
                lexer->at++;
        }
    }
}

/* Tokens. */

static char char_at(const oo_lexer *lexer, const char *at)
{
    if (at < lexer->end)
        return *at;
    return '\0';
}

static const char *skip_sign(const oo_lexer *lexer, const char *at)
{
    return at + (char_at(lexer, at) == '-' || char_at(lexer, at) == '+');
}

static const char *skip_digits(const oo_lexer *lexer, const char *at)
{
    while (oo_text_is_digit(char_at(lexer, at)))
        at++;
    return at;
}

static bool at_number(const oo_lexer *lexer)
{
    const char *at = skip_sign(lexer, lexer->at);
    return oo_text_is_digit(char_at(lexer, at + (char_at(lexer, at) == '.')));
}

static oo_token_kind scan_number(oo_lexer *lexer)
{
    const char *whole = skip_digits(lexer, skip_sign(lexer, lexer->at));
    const char *at = char_at(lexer, whole) == '.' ? skip_digits(lexer, whole + 1) : whole;
    if ((char_at(lexer, at) | 0x20) == 'e') {
        const char *exponent = skip_sign(lexer, at + 1);
        if (exponent == lexer->end || oo_text_is_digit(*exponent))
            at = skip_digits(lexer, exponent);
    }
    lexer->at = at;
    return at == whole ? OO_TOKEN_INTEGER : OO_TOKEN_REAL;
}

static void scan_string(oo_lexer *lexer, oo_token token)
{
    const char *quote = string_end(lexer, lexer->at);
    move_to(lexer, quote);
    if (quote == lexer->end)
        oo_lexer_fail(lexer, token, "this string has no closing quote");
    lexer->at++;
}

static void scan(oo_lexer *lexer)
{
    skip_space(lexer);
    ptrdiff_t offset = lexer->at - lexer->line_start;
    oo_token token = {.text = lexer->at,
                      .line = lexer->line,
                      .column = offset < INT_MAX ? (int)offset + 1 : INT_MAX,
                      .annotated = lexer->annotated};
    unsigned char first = (unsigned char)char_at(lexer, lexer->at);
    if (lexer->at < lexer->end)
        lexer->closed = first == '}';
    if (lexer->at == lexer->end) {
        token.kind = OO_TOKEN_END;
    } else if (oo_text_starts_word(*lexer->at)) {
        token.kind = OO_TOKEN_WORD;
        while (oo_text_continues_word(char_at(lexer, lexer->at)))
            lexer->at++;
    } else if (at_number(lexer)) {
        token.kind = scan_number(lexer);
    } else if (first == '"') {
        token.kind = OO_TOKEN_STRING;
        scan_string(lexer, token);
    } else if (first > ' ' && first < 0x7f) {
        token.kind = OO_TOKEN_MARK;
        lexer->at++;
    } else if (first == '\033') {
        oo_lexer_fail(lexer, token,
                      "the text holds a terminal's colour codes; save it without them");
    } else {
        oo_lexer_fail(lexer, token, "unexpected byte 0x%02x; outside quotes, text must be ASCII",
                      first);
    }
    token.size = (size_t)(lexer->at - token.text);
    lexer->token = token;
}

void oo_lexer_start(oo_lexer *lexer, oo_arena *arena, const char *text, size_t size)
{
    *lexer = (oo_lexer){.arena = arena, .begin = text, .at = text, .end = text + size, .line = 1};
    if (starts_with(lexer, text, "\xef\xbb\xbf"))
        lexer->at += 3;
    lexer->begin = lexer->line_start = lexer->at;
    lexer->has_replacements = memmem(text, size, OO_TEXT_REPLACES, strlen(OO_TEXT_REPLACES));
    begin_line(lexer);
    scan(lexer);
}

oo_token oo_lexer_take(oo_lexer *lexer)
{
    oo_token token = lexer->token;
    scan(lexer);
    return token;
}

oo_token oo_lexer_peek(const oo_lexer *lexer)
{
    oo_lexer ahead = *lexer;
    scan(&ahead);
    return ahead.token;
}

bool oo_token_is(oo_token token, const char *text)
{
    return token.size == strlen(text) && memcmp(token.text, text, token.size) == 0;
}

static int hex_digit(char c)
{
    if (oo_text_is_digit(c))
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* `*at` is the character after a backslash; the closing quote keeps this within the token. */
static char unescape(const char **at, bool annotated)
{
    const char *text = *at;
    if (annotated && *text == 'n')
        return '\n';
    if (!annotated || *text != 'x' || hex_digit(text[1]) < 0 || hex_digit(text[2]) < 0)
        return *text;
    *at += 2;
    return (char)(hex_digit(text[1]) * 16 + hex_digit(text[2]));
}

oo_bytes oo_token_value(oo_arena *arena, oo_token token)
{
    if (token.kind != OO_TOKEN_STRING)
        return (oo_bytes){oo_memdup(arena, token.text, token.size), token.size};
    char *value = oo_alloc_raw(arena, token.size);
    size_t size = 0;
    for (const char *at = token.text + 1; at < token.text + token.size - 1; at++) {
        if (*at == '\\') {
            at++;
            value[size++] = unescape(&at, token.annotated);
        } else if (*at != '\r' || at[1] != '\n') {
            value[size++] = *at;
        }
    }
    value[size] = '\0';
    return (oo_bytes){value, size};
}

bool oo_lexer_accept(oo_lexer *lexer, char mark)
{
    if (lexer->token.kind != OO_TOKEN_MARK || *lexer->token.text != mark)
        return false;
    scan(lexer);
    return true;
}

void oo_lexer_expect(oo_lexer *lexer, char mark)
{
    if (!oo_lexer_accept(lexer, mark))
        oo_lexer_expected(lexer, oo_format(lexer->arena, "\"%c\"", mark));
}

bool oo_lexer_more(oo_lexer *lexer, int64_t index, char close)
{
    bool separated = index == 0 || oo_lexer_accept(lexer, ',');
    if (oo_lexer_accept(lexer, close))
        return false;
    if (!separated)
        oo_lexer_expected(lexer, oo_format(lexer->arena, "\",\" or \"%c\"", close));
    return true;
}

bool oo_lexer_accept_note(oo_lexer *lexer, const char *word)
{
    if (!lexer->token.annotated || !oo_token_is(lexer->token, word) ||
        !oo_token_is(oo_lexer_peek(lexer), "("))
        return false;
    scan(lexer);
    scan(lexer);
    return true;
}

oo_diagnostic oo_lexer_locate(const oo_lexer *lexer, oo_diagnostic error, const char *file)
{
    error.file = file;
    if (!error.line) {
        error.line = lexer->token.line;
        error.column = lexer->token.column;
    }
    if (error.column > MAX_SHOWN_LINE)
        return error;
    oo_lexer cursor = {.at = lexer->begin, .end = lexer->end, .line = 1};
    while (cursor.line < error.line && cursor.at < cursor.end)
        move_to(&cursor, cursor.at + 1);
    size_t size = 0;
    while (size < MAX_SHOWN_LINE && cursor.at + size < cursor.end && !ends_line(cursor.at[size]))
        size++;
    char *line = oo_memdup(lexer->arena, cursor.at, size);
    for (size_t at = 0; at < size;) {
        size_t length = oo_text_harmless_length((unsigned char *)line + at, size - at);
        if (!length)
            line[at++] = '?';
        at += length;
    }
    error.source_line = line;
    return error;
}
