/* Parsing numbers, strings, names and notes. */
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "io/binary/wire.h"
#include "io/text/parse.h"
#include "ir/graph/model.h"

void oo_check_nesting(oo_parser *p, int depth, const char *what)
{
    if (depth > OO_MAX_NESTING)
        oo_fail(p->ctx, OO_ERROR_LIMIT, "%s nest deeper than the limit of %d", what,
                OO_MAX_NESTING);
}

const char *oo_spelling(oo_parser *p, oo_token token)
{
    p->number.size = 0;
    oo_append(&p->number, token.text, token.size);
    return oo_buffer_text(&p->number);
}

int64_t oo_take_int(oo_parser *p)
{
    int64_t value;
    if (p->lexer.token.kind != OO_TOKEN_INTEGER)
        oo_lexer_expected(&p->lexer, "an integer");
    oo_token token = oo_lexer_take(&p->lexer);
    if (!oo_parse_int64(oo_spelling(p, token), NULL, &value))
        oo_lexer_fail(&p->lexer, token, "%.40s is out of range for int64", p->number.data);
    return value;
}

static bool is_special_real(oo_token token)
{
    char word[sizeof "infinity"] = "";
    double value;
    if (token.kind != OO_TOKEN_WORD || token.size >= sizeof word)
        return false;
    memcpy(word, token.text, token.size);
    return oo_parse_double(word, NULL, &value);
}

bool oo_at_real(const oo_parser *p)
{
    oo_token token = p->lexer.token;
    return token.kind == OO_TOKEN_REAL || is_special_real(token) || oo_token_is(token, "-") ||
           oo_token_is(token, "+");
}

/* In an annotation, nan(N) has the fraction N. */
static uint64_t take_nan(oo_parser *p, oo_dtype dtype)
{
    int fraction_bits = dtype == OO_FLOAT ? 23 : 52;
    uint64_t exponent = dtype == OO_FLOAT ? 0xff : 0x7ff;
    uint64_t fraction = UINT64_C(1) << (fraction_bits - 1);
    if (p->lexer.token.annotated && oo_lexer_accept(&p->lexer, '(')) {
        oo_token start = p->lexer.token;
        fraction = (uint64_t)oo_take_int(p);
        if (fraction == 0 || fraction >> fraction_bits)
            oo_lexer_fail(&p->lexer, start, "this is out of range for the fraction of a NaN");
        oo_lexer_expect(&p->lexer, ')');
    }
    return exponent << fraction_bits | fraction;
}

uint64_t oo_take_real(oo_parser *p, oo_dtype dtype)
{
    uint64_t sign = oo_lexer_accept(&p->lexer, '-');
    if (!sign)
        oo_lexer_accept(&p->lexer, '+');
    sign <<= oo_dtype_bits(dtype) - 1;
    oo_token token = p->lexer.token;
    if (token.kind != OO_TOKEN_INTEGER && token.kind != OO_TOKEN_REAL && !is_special_real(token))
        oo_lexer_expected(&p->lexer, "a number");
    const char *text = oo_spelling(p, oo_lexer_take(&p->lexer));
    float single = 0;
    double wide = 0;
    if (dtype == OO_FLOAT ? !oo_parse_float(text, NULL, &single)
                          : !oo_parse_double(text, NULL, &wide))
        oo_lexer_fail(&p->lexer, token, "%.40s is out of range for %s", text, oo_dtype_name(dtype));
    if (isnan(single) || isnan(wide))
        return sign | take_nan(p, dtype);
    return sign ^ oo_load_bits(dtype, dtype == OO_FLOAT ? (void *)&single : (void *)&wide, 0);
}

oo_bytes oo_take_bytes(oo_parser *p)
{
    if (p->lexer.token.kind != OO_TOKEN_STRING)
        oo_lexer_expected(&p->lexer, "a string in double quotes");
    return oo_token_value(p->ctx->arena, oo_lexer_take(&p->lexer));
}

static const char *without_nul(oo_parser *p, oo_token token, oo_bytes text)
{
    if (strlen(text.data) != text.size)
        oo_lexer_fail(&p->lexer, token, "this string cannot hold a NUL byte");
    return text.data;
}

const char *oo_take_string(oo_parser *p)
{
    oo_token token = p->lexer.token;
    return without_nul(p, token, oo_take_bytes(p));
}

const char *oo_take_name(oo_parser *p, oo_arena *arena, const char *what)
{
    if (p->lexer.token.kind != OO_TOKEN_WORD && p->lexer.token.kind != OO_TOKEN_STRING)
        oo_lexer_expected(&p->lexer, what);
    oo_token token = oo_lexer_take(&p->lexer);
    return without_nul(p, token, oo_token_value(arena, token));
}

void oo_take_properties(oo_parser *p, oo_properties *properties, char close)
{
    for (int i = 0; oo_lexer_more(&p->lexer, i, close); i++) {
        oo_property property = {.key = oo_take_string(p)};
        oo_lexer_expect(&p->lexer, ':');
        property.value = oo_take_string(p);
        OO_PUSH(p->scratch, properties, property);
    }
}

bool oo_take_text_note(oo_parser *p, const char *word, const char **text)
{
    if (!oo_lexer_accept_note(&p->lexer, word))
        return false;
    *text = oo_take_string(p);
    oo_lexer_expect(&p->lexer, ')');
    return true;
}

static bool read_varint(oo_bytes bytes, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int i = 0; i < OO_VARINT_SIZE && *at < bytes.size; i++) {
        uint8_t byte = (uint8_t)bytes.data[(*at)++];
        *value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* These bytes go into binary files as they are, so a slip in them would corrupt one. */
static bool holds_whole_fields(oo_bytes bytes)
{
    for (size_t at = 0; at < bytes.size;) {
        uint64_t tag;
        if (!read_varint(bytes, &at, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
            return false;
        uint64_t type = tag & 7;
        uint64_t size = type == OO_WIRE_FIXED64 ? 8 : 4;
        bool fixed = type == OO_WIRE_FIXED64 || type == OO_WIRE_FIXED32;
        if (!fixed && (type > OO_WIRE_BYTES || !read_varint(bytes, &at, &size)))
            return false;
        if (type == OO_WIRE_VARINT)
            continue;
        if (size > bytes.size - at)
            return false;
        at += size;
    }
    return true;
}

bool oo_take_wire_note(oo_parser *p, const char *word, oo_bytes *bytes)
{
    if (!oo_lexer_accept_note(&p->lexer, word))
        return false;
    oo_token start = p->lexer.token;
    *bytes = oo_take_bytes(p);
    if (!holds_whole_fields(*bytes))
        oo_lexer_fail(&p->lexer, start, "these bytes are not whole protobuf fields");
    oo_lexer_expect(&p->lexer, ')');
    return true;
}

bool oo_take_note(oo_parser *p, oo_notes_draft *draft)
{
    if (!oo_lexer_accept_note(&p->lexer, "meta"))
        return oo_take_text_note(p, "doc", &draft->doc) ||
               oo_take_wire_note(p, "wire", &draft->opaque);
    oo_take_properties(p, &draft->properties, ')');
    return true;
}

const oo_notes *oo_finish_notes(oo_parser *p, const oo_notes_draft *draft)
{
    int count = draft->properties.count;
    if (!draft->doc && !count && !draft->opaque.size)
        return NULL;
    oo_notes *notes = OO_NEW(p->ctx->arena, oo_notes);
    *notes = (oo_notes){.doc = draft->doc, .property_count = count, .opaque = draft->opaque};
    if (count)
        notes->properties =
            oo_memdup(p->ctx->arena, draft->properties.items, (size_t)count * sizeof(oo_property));
    return notes;
}

const oo_notes *oo_take_notes(oo_parser *p)
{
    oo_notes_draft draft = {0};
    while (oo_take_note(p, &draft))
        continue;
    return oo_finish_notes(p, &draft);
}
