/* Myers's shortest edit script, which costs the square of the number of differences. */
#include "inspect/line_diff.h"

#include <string.h>

enum {
    CONTEXT = 3,
    MAX_DISTANCE = 2000, /* beyond this, all between the common start and end counts as replaced */
};

typedef struct {
    oo_text_lines before, after;
    bool *removed, *added;
} comparison;

/* A line of the diff, with the number of lines of each text before it. */
typedef struct {
    char mark;
    int before, after;
} edit;

oo_text_lines oo_split_lines(oo_arena *arena, const char *text)
{
    oo_text_lines lines = {0};
    while (*text) {
        size_t size = strcspn(text, "\n");
        const char *line = oo_memdup(arena, text, size - (size > 0 && text[size - 1] == '\r'));
        OO_PUSH(arena, &lines, line);
        text += size + (text[size] == '\n');
    }
    return lines;
}

static bool lines_match(const comparison *c, int x, int y)
{
    return x < c->before.count && y < c->after.count &&
           strcmp(c->before.items[x], c->after.items[y]) == 0;
}

/* `previous[k]` is how far in `before` one edit fewer reaches on the diagonal x - y = k. */
static bool comes_by_adding(const int *previous, int distance, int k)
{
    return k == -distance || (k != distance && previous[k - 1] < previous[k + 1]);
}

static void mark_path(comparison *c, int *const *reach, int distance)
{
    for (int k = c->before.count - c->after.count; distance > 0; distance--) {
        const int *previous = reach[distance - 1];
        if (comes_by_adding(previous, distance, k)) {
            k++;
            c->added[previous[k] - k] = true;
        } else {
            k--;
            c->removed[previous[k]] = true;
        }
    }
}

static bool mark_shortest(oo_arena *arena, comparison *c)
{
    int **reach = OO_NEW_ARRAY(arena, int *, MAX_DISTANCE);
    for (int distance = 0; distance < MAX_DISTANCE; distance++) {
        reach[distance] = OO_NEW_ARRAY(arena, int, 2 * distance + 1) + distance;
        for (int k = -distance; k <= distance; k += 2) {
            int x = 0;
            if (distance > 0) {
                const int *previous = reach[distance - 1];
                x = comes_by_adding(previous, distance, k) ? previous[k + 1] : previous[k - 1] + 1;
            }
            while (lines_match(c, x, x - k))
                x++;
            reach[distance][k] = x;
            if (x == c->before.count && x - k == c->after.count) {
                mark_path(c, reach, distance);
                return true;
            }
        }
    }
    return false;
}

static void mark_middle(comparison *c)
{
    int start = 0, x = c->before.count, y = c->after.count;
    while (lines_match(c, start, start))
        start++;
    for (; x > start && y > start && lines_match(c, x - 1, y - 1); x--)
        y--;
    while (x > start)
        c->removed[--x] = true;
    while (y > start)
        c->added[--y] = true;
}

/* `end` may be read: it is the next edit, or the one that closes the list. */
static void append_hunk(oo_buffer *out, const comparison *c, const edit *first, const edit *end)
{
    int removed = end->before - first->before, added = end->after - first->after;
    oo_appendf(out, "@@ -%d,%d +%d,%d @@\n", first->before + (removed > 0), removed,
               first->after + (added > 0), added);
    for (const edit *e = first; e < end; e++)
        oo_appendf(out, "%c%s\n", e->mark,
                   e->mark == '+' ? c->after.items[e->after] : c->before.items[e->before]);
}

static void append_hunks(oo_buffer *out, const comparison *c, const edit *edits, int count)
{
    for (int at = 0; at < count; at++) {
        if (edits[at].mark == ' ')
            continue;
        int first = at > CONTEXT ? at - CONTEXT : 0;
        for (int next = at + 1; next < count && next <= at + 2 * CONTEXT + 1; next++)
            if (edits[next].mark != ' ')
                at = next;
        int end = at + CONTEXT < count ? at + CONTEXT + 1 : count;
        append_hunk(out, c, edits + first, edits + end);
    }
}

void oo_append_line_diff(oo_buffer *out, oo_text_lines before, oo_text_lines after)
{
    oo_arena *arena = oo_arena_open(oo_arena_ctx(out->arena));
    comparison c = {.before = before, .after = after};
    c.removed = OO_NEW_ARRAY(arena, bool, before.count + 1);
    c.added = OO_NEW_ARRAY(arena, bool, after.count + 1);
    if (!mark_shortest(arena, &c))
        mark_middle(&c);

    edit *edits = OO_NEW_ARRAY(arena, edit, (size_t)before.count + after.count + 1);
    int count = 0;
    for (int x = 0, y = 0; x < before.count || y < after.count; count++) {
        char mark = c.removed[x] ? '-' : c.added[y] ? '+' : ' ';
        edits[count] = (edit){mark, x, y};
        x += mark != '+';
        y += mark != '-';
    }
    edits[count] = (edit){' ', before.count, after.count};
    append_hunks(out, &c, edits, count);
    oo_arena_close(arena);
}
