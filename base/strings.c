#include "base/strings.h"

#include "base/buffer.h"

#include <limits.h>
#include <string.h>

enum {
    SUGGESTIONS = 3,
    LONGEST_COMPARED = 128
};

static const char *next_character(const char *text)
{
    do
        text++;
    while (((unsigned char)*text & 0xc0) == 0x80);
    return text;
}

bool oo_glob_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL;
    const char *resume = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = text;
        } else if (*pattern == '?') {
            pattern++;
            text = next_character(text);
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = resume = next_character(resume);
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static int folded(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, substitutions and swaps of neighbours, whatever the case. */
static int edit_distance(const char *a, const char *b)
{
    int height = (int)strnlen(a, LONGEST_COMPARED);
    int width = (int)strnlen(b, LONGEST_COMPARED);
    int rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (int j = 0; j <= width; j++)
        rows[0][j] = j;
    for (int i = 1; i <= height; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        row[0] = i;
        for (int j = 1; j <= width; j++) {
            int substitute = above[j - 1] + (folded(a[i - 1]) != folded(b[j - 1]));
            row[j] = smaller(substitute, smaller(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], rows[(i + 1) % 3][j - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

const char *oo_nearest(oo_arena *arena, const char *word, const char *const *candidates, int count)
{
    int *distances = OO_NEW_ARRAY(arena, int, count);
    for (int i = 0; i < count; i++) {
        distances[i] = candidates[i] ? edit_distance(word, candidates[i]) : INT_MAX;
        if (candidates[i] && strlen(word) > 2 && strstr(candidates[i], word))
            distances[i] = smaller(distances[i], 2);
    }
    oo_buffer text = {.arena = arena};
    int cutoff = INT_MAX - 1;
    for (int shown = 0; shown < SUGGESTIONS; shown++) {
        int best = -1;
        for (int i = 0; i < count; i++)
            if (distances[i] <= cutoff && (best < 0 || distances[i] < distances[best]))
                best = i;
        if (best < 0)
            break;
        oo_appendf(&text, "%s%s", shown ? ", " : "", oo_quoted(arena, candidates[best]));
        cutoff = smaller(cutoff, 2 * distances[best]);
        for (int i = 0; i < count; i++)
            if (oo_same_text(candidates[i], candidates[best]))
                distances[i] = INT_MAX;
    }
    return text.size ? oo_buffer_text(&text) : NULL;
}

int oo_utf8_size(const char *text, size_t left, uint32_t *code)
{
    static const uint32_t shortest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    int size = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || (size_t)size > left)
        return 0;
    *code &= 0x7fU >> size;
    for (int i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= shortest[size] && *code <= 0x10ffff && !surrogate ? size : 0;
}

int oo_printable_prefix(const char *text, size_t left)
{
    uint32_t code = 0;
    int size = oo_utf8_size(text, left, &code);
    bool controls = code < 0x20 || (code >= 0x7f && code < 0xa0);
    /* Line separators, and the marks that reverse the direction of what follows them. */
    bool rearranges = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return controls || rearranges ? 0 : size;
}

int oo_printable_size(const char *text)
{
    return oo_printable_prefix(text, SIZE_MAX);
}

const char *oo_safe_text(oo_arena *arena, const char *text)
{
    oo_buffer safe = {.arena = arena};
    while (*text) {
        int size = oo_printable_size(text);
        if (size)
            oo_append(&safe, text, (size_t)size);
        else
            oo_appendf(&safe, "\\x%02x", (unsigned char)*text);
        text += size ? size : 1;
    }
    return oo_buffer_text(&safe);
}

const char *oo_pipeline_word(oo_arena *arena, const char *name)
{
    oo_buffer text = {.arena = arena};
    oo_append_text(&text, "\"");
    for (const char *c = name ? name : ""; *c; c++) {
        if (*c == '"' || *c == '\\')
            oo_append_text(&text, "\\");
        oo_append(&text, c, 1);
    }
    oo_append_text(&text, "\"");
    return oo_buffer_text(&text);
}

const char *oo_quoted(oo_arena *arena, const char *name)
{
    return oo_safe_text(arena, oo_pipeline_word(arena, name));
}

bool oo_same_text(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

const char *oo_last_word(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}
