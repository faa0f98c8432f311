#include "io/weights/name_pattern.h"

#include <string.h>

static bool is_between(char c, char first, char last)
{
    return c >= first && c <= last;
}

static bool is_word_character(char c)
{
    return is_between(c, '0', '9') || is_between(c, 'a', 'z') || is_between(c, 'A', 'Z') ||
           c == '_';
}

/* The length of what stands for one character; zero if it is not understood. */
static size_t atom_size(const char *at)
{
    if (*at == '\\')
        return at[1] == 'd' || at[1] == 'w' || (at[1] && !is_word_character(at[1])) ? 2 : 0;
    if (*at != '[')
        return strchr("()|{}*+?^$", *at) ? 0 : 1;
    size_t inside = strcspn(at + 1, "]\\^");
    return inside && at[1 + inside] == ']' ? inside + 2 : 0;
}

static bool atom_matches(const char *at, char c)
{
    if (*at == '\\')
        return at[1] == 'd'   ? is_between(c, '0', '9')
               : at[1] == 'w' ? is_word_character(c)
                              : at[1] == c;
    if (*at != '[')
        return *at == '.' || *at == c;
    for (at++; *at != ']'; at++) {
        char first = *at;
        if (at[1] == '-' && at[2] != ']')
            at += 2;
        if (is_between(c, first, *at))
            return true;
    }
    return false;
}

static bool is_end(const char *at)
{
    return !*at || (*at == '$' && !at[1]);
}

static bool is_count(char c)
{
    return c == '*' || c == '+' || c == '?';
}

bool oo_is_plain_pattern(const char *pattern)
{
    for (const char *at = pattern + (*pattern == '^'); !is_end(at); at += is_count(*at)) {
        if (!atom_size(at))
            return false;
        at += atom_size(at);
    }
    return true;
}

/* It keeps the set of places that a match can have reached, so it never backtracks. */
bool oo_pattern_ends_name(oo_arena *arena, const char *pattern, const char *name)
{
    size_t length = strlen(name);
    bool *reached = OO_NEW_ARRAY(arena, bool, length + 1);
    for (size_t i = 0; i <= length; i++)
        reached[i] = i == 0 || (*pattern != '^' && name[i - 1] == '.');
    for (const char *at = pattern + (*pattern == '^'); !is_end(at);) {
        char count = at[atom_size(at)];
        bool may_skip = count == '*' || count == '?', repeats = count == '*' || count == '+';
        bool arrives = false;
        for (size_t i = 0; i <= length; i++) {
            bool leaves = reached[i] || (repeats && arrives);
            reached[i] = arrives || (may_skip && reached[i]);
            arrives = leaves && i < length && atom_matches(at, name[i]);
        }
        at += atom_size(at) + is_count(count);
    }
    return reached[length];
}
