/* Einsum as transposes, sums and matrix products, taking the operands from left to right. */
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/rule.h"

#include <string.h>

/* An axis is labelled by its letter's code. Those of an ellipsis count down from 'A' - 1, starting
 * with the last, so that labels ascend in the order of an implicit output. */
enum {
    LAST_OF_ELLIPSIS = 'A' - 1,
    LABELS = 'z' + 1,
    MAX_AXES = 64,
};

typedef struct {
    int count;
    int64_t at[2 * MAX_AXES + 1];
} labels;

typedef struct {
    oo_value *value;
    labels axes;
} term;

static oo_ints as_ints(const labels *list)
{
    return (oo_ints){list->at, list->count};
}

static void push(labels *list, int64_t label)
{
    list->at[list->count++] = label;
}

static int find(const labels *list, int64_t label)
{
    for (int i = 0; i < list->count; i++)
        if (list->at[i] == label)
            return i;
    return -1;
}

static labels joined(labels first, const labels *second)
{
    for (int i = 0; i < second->count; i++)
        push(&first, second->at[i]);
    return first;
}

/* Parsing. */

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static int count_letters(const char *text)
{
    int count = 0;
    for (; is_letter(*text) || *text == '.'; text++)
        count += is_letter(*text) && count <= MAX_AXES;
    return count;
}

/* Returns where the term ends, or NULL. `width` is the number of axes that an ellipsis stands for.
 */
static const char *parse_term(const char *text, int width, labels *axes)
{
    if (count_letters(text) > MAX_AXES || width < 0 || width > MAX_AXES)
        return NULL;
    for (bool had_ellipsis = false; is_letter(*text) || *text == '.';) {
        if (is_letter(*text)) {
            push(axes, *text++);
            continue;
        }
        if (had_ellipsis || strncmp(text, "...", 3) != 0)
            return NULL;
        for (int i = width - 1; i >= 0; i--)
            push(axes, LAST_OF_ELLIPSIS - i);
        had_ellipsis = true;
        text += 3;
    }
    return text;
}

static const char *without_spaces(oo_arena *arena, const char *text)
{
    char *copy = oo_strdup(arena, text);
    char *end = copy;
    for (; *text; text++)
        if (*text != ' ')
            *end++ = *text;
    *end = 0;
    return copy;
}

static bool parse_output(const char *text, int width, const int *occurrences, labels *output)
{
    for (int label = 0; !*text && label < LABELS; label++)
        if (label <= LAST_OF_ELLIPSIS ? occurrences[label] > 0 : occurrences[label] == 1)
            push(output, label);
    if (!*text)
        return true;
    text = strncmp(text, "->", 2) == 0 ? parse_term(text + 2, width, output) : NULL;
    for (int i = 0; i < output->count; i++)
        if (!occurrences[output->at[i]] || find(output, output->at[i]) != i)
            return false;
    return text && !*text;
}

static bool parse_equation(oo_arena *arena, const oo_node *node, term *terms, labels *output)
{
    const char *text = without_spaces(arena, oo_get_string(node, "equation", ""));
    int occurrences[LABELS] = {0};
    int widest = 0;
    for (int i = 0; i < node->input_count; i++) {
        terms[i].value = oo_input(node, i);
        if (!terms[i].value || (i > 0 && *text++ != ','))
            return false;
        int rank = oo_rank(terms[i].value);
        int width = rank < 0 ? 0 : rank - count_letters(text);
        const char *end = parse_term(text, width, &terms[i].axes);
        if (!end || (rank < 0 ? end - text : rank) != terms[i].axes.count)
            return false;
        text = end;
        widest = width > widest ? width : widest;
        for (int axis = 0; axis < terms[i].axes.count; axis++)
            occurrences[terms[i].axes.at[axis]]++;
    }
    return parse_output(text, widest, occurrences, output);
}

/* Building. */

static void sum_out(oo_builder *b, term *t, const bool *kept)
{
    labels axes = {0};
    labels left = {0};
    for (int i = 0; i < t->axes.count; i++) {
        if (kept[t->axes.at[i]])
            push(&left, t->axes.at[i]);
        else
            push(&axes, i);
    }
    *t = (term){oo_build_sum(b, t->value, as_ints(&axes), false), left};
}

/* Positions along an axis, shaped to broadcast against the term. */
static oo_value *positions(oo_builder *b, const term *t, int axis)
{
    oo_value *range =
        OO_EMIT(b, Range, oo_build_int(b, 0), oo_build_dim(b, t->value, axis), oo_build_int(b, 1));
    return oo_build_unsqueeze(b, range, oo_ints_range(b->scratch, 1, t->axes.count - axis));
}

static void take_diagonals(oo_builder *b, term *t)
{
    for (int axis = t->axes.count - 1; axis > 0; axis--) {
        int first = find(&t->axes, t->axes.at[axis]);
        if (first == axis)
            continue;
        oo_value *on_diagonal = OO_EMIT(b, Equal, positions(b, t, first), positions(b, t, axis));
        oo_value *zero = oo_build_scalar_like(b, 0, t->value);
        t->value =
            oo_build_sum(b, OO_EMIT(b, Where, on_diagonal, t->value, zero), OO_INTS(axis), false);
        t->axes.count--;
        memmove(&t->axes.at[axis], &t->axes.at[axis + 1],
                (t->axes.count - axis) * sizeof *t->axes.at);
    }
}

/* The term with its axes in that order, and an axis of size 1 for each label that it lacks. */
static oo_value *arranged(oo_builder *b, const term *t, const labels *order)
{
    labels perm = {0};
    labels missing = {0};
    for (int i = 0; i < order->count; i++) {
        int axis = find(&t->axes, order->at[i]);
        push(axis < 0 ? &missing : &perm, axis < 0 ? i : axis);
    }
    return oo_build_unsqueeze(b, oo_build_transpose(b, t->value, as_ints(&perm)),
                              as_ints(&missing));
}

static oo_value *dims_between(oo_builder *b, oo_value *x, int first, int count)
{
    return oo_build_dims(b, x, oo_ints_range(b->scratch, first, first + count));
}

static oo_value *merged_dim(oo_builder *b, oo_value *x, int first, int count)
{
    oo_value *dims = count ? dims_between(b, x, first, count) : oo_build_ints(b, OO_INTS(1));
    return count > 1 ? OO_EMIT(b, ReduceProd, dims) : dims;
}

/* x has `batch` axes, then `rows` that become one, then `columns` that do. */
static oo_value *as_matrices(oo_builder *b, oo_value *x, int batch, int rows, int columns)
{
    if (rows == 1 && columns == 1)
        return x;
    oo_value *parts[] = {dims_between(b, x, 0, batch), merged_dim(b, x, batch, rows),
                         merged_dim(b, x, batch + rows, columns)};
    return oo_build_reshape(b, x, oo_build_concat(b, 0, parts, OO_COUNT(parts)));
}

/* A size of 1 broadcasts along a summed axis too, which MatMul does not do. */
static void stretch(oo_builder *b, term *t, const term *other, int64_t label)
{
    int axis = find(&t->axes, label);
    int other_axis = find(&other->axes, label);
    int64_t size = oo_static_dim(t->value, axis);
    if ((size >= 0 && size != 1) || oo_static_dim(other->value, other_axis) == 1 ||
        oo_dim_equal(oo_dim_of(t->value, axis), oo_dim_of(other->value, other_axis)))
        return;
    labels ones = {0};
    while (axis + 1 + ones.count < t->axes.count)
        push(&ones, 1);
    oo_value *parts[] = {oo_build_dims(b, other->value, OO_INTS(other_axis)),
                         oo_build_ints(b, as_ints(&ones))};
    t->value = OO_EMIT(b, Expand, t->value, oo_build_concat(b, 0, parts, OO_COUNT(parts)));
}

static term multiply(oo_builder *b, term left, term right, const bool *kept)
{
    labels batch = {0};
    labels summed = {0};
    labels rows = {0};
    labels columns = {0};
    for (int i = 0; i < left.axes.count; i++) {
        int64_t label = left.axes.at[i];
        labels *shared = kept[label] ? &batch : &summed;
        push(find(&right.axes, label) < 0 ? &rows : shared, label);
    }
    for (int i = 0; i < right.axes.count; i++)
        if (find(&left.axes, right.axes.at[i]) < 0)
            push(&columns, right.axes.at[i]);
    if (!summed.count) {
        labels all = joined(left.axes, &columns);
        return (term){OO_EMIT(b, Mul, arranged(b, &left, &all), arranged(b, &right, &all)), all};
    }
    for (int i = 0; i < summed.count; i++) {
        stretch(b, &left, &right, summed.at[i]);
        stretch(b, &right, &left, summed.at[i]);
    }
    labels left_order = joined(joined(batch, &rows), &summed);
    labels right_order = joined(joined(batch, &summed), &columns);
    oo_value *x = arranged(b, &left, &left_order);
    oo_value *y = arranged(b, &right, &right_order);
    oo_value *product = OO_EMIT(b, MatMul, as_matrices(b, x, batch.count, rows.count, summed.count),
                                as_matrices(b, y, batch.count, summed.count, columns.count));
    if (rows.count != 1 || columns.count != 1) {
        oo_value *parts[] = {dims_between(b, product, 0, batch.count),
                             dims_between(b, x, batch.count, rows.count),
                             dims_between(b, y, batch.count + summed.count, columns.count)};
        product = oo_build_reshape(b, product, oo_build_concat(b, 0, parts, OO_COUNT(parts)));
    }
    return (term){product, joined(joined(batch, &rows), &columns)};
}

static void keep(bool *kept, const labels *axes)
{
    for (int i = 0; i < axes->count; i++)
        kept[axes->at[i]] = true;
}

static bool decompose_einsum(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    int count = rewrite->node->input_count;
    term *terms = OO_NEW_ARRAY(b->scratch, term, count);
    labels output = {0};
    if (!parse_equation(b->scratch, rewrite->node, terms, &output))
        return false;
    int last_use[LABELS] = {0};
    for (int i = 0; i <= count; i++) {
        const labels *axes = i < count ? &terms[i].axes : &output;
        for (int axis = 0; axis < axes->count; axis++)
            last_use[axes->at[axis]] = i;
    }
    term result = {0};
    for (int i = 0; i < count; i++) {
        bool later[LABELS];
        bool elsewhere[LABELS];
        for (int label = 0; label < LABELS; label++)
            later[label] = elsewhere[label] = last_use[label] > i;
        keep(elsewhere, &result.axes);
        take_diagonals(b, &terms[i]);
        sum_out(b, &terms[i], elsewhere);
        result = i == 0 ? terms[0] : multiply(b, result, terms[i], later);
    }
    rewrite->results[0] = arranged(b, &result, &output);
    return true;
}

const oo_rule oo_rules_einsum_decomposition[] = {
    {.name = "Einsum", .group = "decompose", .root = OO_OP_Einsum, .rewrite = decompose_einsum},
    {0},
};
