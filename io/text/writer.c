#include "io/text/writer.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "io/text/syntax.h"

enum {
    FLUSH_SIZE = 1 << 16,
    SHORT_LIST = 16,
    ROOM_FOR_AN_ITEM = 14,
};

oo_writer oo_writer_start(oo_arena *arena, oo_sink sink, bool abbreviate)
{
    oo_buffer empty = {.arena = arena};
    return (oo_writer){.ctx = oo_arena_ctx(arena),
                       .arena = arena,
                       .sink = sink,
                       .abbreviate = abbreviate,
                       .plain = empty,
                       .exact = empty,
                       .number = empty,
                       .output = empty};
}

static void flush(oo_writer *w)
{
    if (w->output.size)
        w->sink.write(w->sink.user, w->output.data, w->output.size);
    w->output.size = 0;
}

void oo_writer_finish(oo_writer *w)
{
    oo_end_line(w);
    flush(w);
}

static void put(oo_writer *w, oo_version version, const char *text, size_t size)
{
    if (!size)
        return;
    if (!w->plain.size && !w->exact.size)
        w->line_indent = w->indent;
    version &= w->hidden ? OO_EXACT : OO_BOTH;
    w->broke |= version && version != w->trying;
    if (version & OO_PLAIN) {
        w->diverged |= version == OO_PLAIN || w->plain.size != w->exact.size;
        oo_append(&w->plain, text, size);
    }
    if (version & OO_EXACT)
        oo_append(&w->exact, text, size);
}

void oo_put_in(oo_writer *w, oo_version version, const char *text)
{
    put(w, version, text, strlen(text));
}

void oo_put(oo_writer *w, const char *text)
{
    oo_put_in(w, OO_BOTH, text);
}

static void put_number(oo_writer *w, oo_version version)
{
    put(w, version, w->number.data, w->number.size);
    w->number.size = 0;
}

void oo_put_int(oo_writer *w, int64_t value)
{
    oo_append_int64(&w->number, value);
    put_number(w, OO_BOTH);
}

void oo_put_uint(oo_writer *w, uint64_t value)
{
    oo_append_uint64(&w->number, value);
    put_number(w, OO_BOTH);
}

static void put_nan(oo_writer *w, oo_dtype dtype, uint64_t bits)
{
    uint64_t sign = UINT64_C(1) << (dtype == OO_FLOAT ? 31 : 63);
    uint64_t usual = dtype == OO_FLOAT ? 0x7fc00000 : UINT64_C(0x7ff8000000000000);
    oo_put(w, bits & sign ? "-nan" : "nan");
    if ((bits & ~sign) == usual)
        return;
    uint64_t fraction = (UINT64_C(1) << (dtype == OO_FLOAT ? 23 : 52)) - 1;
    oo_appendf(&w->number, "(%llu)", (unsigned long long)(bits & fraction));
    put_number(w, OO_EXACT);
}

void oo_put_real(oo_writer *w, oo_dtype dtype, uint64_t bits)
{
    uint32_t low = (uint32_t)bits;
    float single;
    double wide;
    memcpy(&single, &low, sizeof single);
    memcpy(&wide, &bits, sizeof wide);
    if (dtype == OO_FLOAT ? isnan(single) : isnan(wide)) {
        put_nan(w, dtype, bits);
        return;
    }
    if (dtype == OO_FLOAT)
        oo_append_float(&w->number, single);
    else
        oo_append_double(&w->number, wide);
    put_number(w, OO_BOTH);
}

/* Strings. */

/* The standard syntax escapes only quotes and backslashes. A newline stands there as it is; any
 * other special byte is spelled out, so that different names stay different. */
static void put_escaped(oo_writer *w, unsigned char byte)
{
    static const char hex[] = "0123456789abcdef";
    if (byte == '"' || byte == '\\') {
        oo_put(w, byte == '"' ? "\\\"" : "\\\\");
    } else if (byte == '\n') {
        oo_put_in(w, OO_PLAIN, "\n");
        oo_put_in(w, OO_EXACT, "\\n");
    } else {
        oo_put_in(w, OO_PLAIN, "\\");
        put(w, OO_BOTH, (const char[]){'\\', 'x', hex[byte >> 4], hex[byte & 15]}, 4);
    }
}

void oo_put_bytes(oo_writer *w, oo_bytes bytes)
{
    const unsigned char *data = (const unsigned char *)(bytes.size ? bytes.data : "");
    size_t written = 0;
    oo_put(w, "\"");
    for (size_t at = 0; at < bytes.size;) {
        size_t length = oo_text_harmless_length(data + at, bytes.size - at);
        if (length && data[at] != '"' && data[at] != '\\') {
            at += length;
            continue;
        }
        put(w, OO_BOTH, (const char *)data + written, at - written);
        put_escaped(w, data[at]);
        written = ++at;
    }
    put(w, OO_BOTH, (const char *)data + written, bytes.size - written);
    oo_put(w, "\"");
}

void oo_put_string(oo_writer *w, const char *text)
{
    oo_put_bytes(w, (oo_bytes){text, text ? strlen(text) : 0});
}

void oo_put_name(oo_writer *w, const char *name)
{
    if (name && oo_text_is_word(name) && !oo_text_is_type_word(name))
        oo_put(w, name);
    else
        oo_put_string(w, name);
}

void oo_put_dotted_name(oo_writer *w, const char *name)
{
    if (oo_text_is_dotted_words(name))
        oo_put(w, name);
    else
        oo_put_string(w, name);
}

void oo_put_stand_in(oo_writer *w, const char *name)
{
    oo_put_in(w, OO_PLAIN, "_");
    for (const char *at = name; at && *at; at++)
        put(w, OO_PLAIN, oo_text_continues_word(*at) ? at : "_", 1);
    w->hidden++;
    oo_put_string(w, name);
    w->hidden--;
}

/* Lines. */

static void append_annotation(oo_writer *w)
{
    size_t from = w->diverged ? 0 : w->plain.size;
    while (from < w->exact.size && w->exact.data[from] == ' ')
        from++;
    if (from == w->exact.size && !w->diverged)
        return;
    oo_append_text(&w->output, w->plain.size ? "  " : "");
    oo_append_text(&w->output, w->diverged ? OO_TEXT_REPLACES : OO_TEXT_ADDS);
    oo_append(&w->output, oo_buffer_text(&w->exact) + from, w->exact.size - from);
}

void oo_end_line(oo_writer *w)
{
    w->broke = true;
    if (w->trying || (!w->plain.size && !w->exact.size))
        return;
    if (w->abbreviated)
        oo_appendf(&w->exact, " ... %lld " OO_TEXT_ABBREVIATED, (long long)w->abbreviated);
    for (int i = 0; i < w->line_indent; i++)
        oo_append_text(&w->output, "  ");
    oo_append(&w->output, oo_buffer_text(&w->plain), w->plain.size);
    append_annotation(w);
    oo_append_text(&w->output, "\n");
    w->plain.size = w->exact.size = 0;
    w->diverged = false;
    w->abbreviated = 0;
    if (w->output.size >= FLUSH_SIZE)
        flush(w);
}

static size_t width(const oo_writer *w)
{
    return 2 * (size_t)w->line_indent + w->exact.size;
}

void oo_put_separator(oo_writer *w, int64_t index, int64_t count)
{
    if (index == 0)
        return;
    if (count <= SHORT_LIST || width(w) + ROOM_FOR_AN_ITEM <= OO_LINE_WIDTH) {
        oo_put(w, ", ");
        return;
    }
    oo_put(w, ",");
    oo_end_line(w);
    oo_put(w, "  ");
}

oo_attempt oo_begin_attempt(oo_writer *w)
{
    oo_attempt attempt = {w->plain.size, w->exact.size, w->diverged};
    w->trying = w->hidden ? OO_EXACT : OO_BOTH;
    w->broke = false;
    return attempt;
}

bool oo_end_attempt(oo_writer *w, oo_attempt attempt)
{
    w->trying = OO_NEITHER;
    if (!w->broke && width(w) <= OO_LINE_WIDTH)
        return true;
    w->plain.size = attempt.plain;
    w->exact.size = attempt.exact;
    w->diverged = attempt.diverged;
    return false;
}
