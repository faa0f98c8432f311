/* Helpers over lists and numbers. */
#include "base/number.h"
#include "ir/graph/operand.h"
#include "patterns/attempt.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    LONGEST_LIST = 1 << 20
};

static oo_term too_long(void)
{
    return oo_decline("a list would be longer than the limit of 2^20");
}

static OO_HELPER(length)
{
    return oo_term_int(args[0].count);
}

static OO_HELPER(range)
{
    if (args[1].integer > args[0].integer &&
        (uint64_t)args[1].integer - (uint64_t)args[0].integer > LONGEST_LIST)
        return too_long();
    return oo_term_ints(b->scratch, oo_ints_range(b->scratch, args[0].integer, args[1].integer));
}

static OO_HELPER(repeat)
{
    if (args[1].integer > LONGEST_LIST)
        return too_long();
    int count = args[1].integer > 0 ? (int)args[1].integer : 0;
    oo_term *items = OO_NEW_ARRAY(b->scratch, oo_term, count);
    for (int i = 0; i < count; i++)
        items[i] = args[0];
    return oo_term_list(items, count);
}

static OO_HELPER(reversed)
{
    int count = args[0].count;
    oo_term *items = OO_NEW_ARRAY(b->scratch, oo_term, count);
    for (int i = 0; i < count; i++)
        items[i] = args[0].items[count - 1 - i];
    return oo_term_list(items, count);
}

static OO_HELPER(characters)
{
    size_t count = strlen(args[0].text);
    if (count > LONGEST_LIST)
        return too_long();
    oo_term *items = OO_NEW_ARRAY(b->scratch, oo_term, count);
    for (size_t i = 0; i < count; i++)
        items[i] = oo_term_text(oo_format(b->scratch, "%c", args[0].text[i]));
    return oo_term_list(items, (int)count);
}

static OO_HELPER(sorted)
{
    oo_ints list = args[0].ints;
    int64_t *items = oo_memdup(b->scratch, list.items, list.count * sizeof *items);
    oo_sort_ints(items, list.count);
    return oo_term_ints(b->scratch, (oo_ints){items, list.count});
}

static OO_HELPER(position)
{
    for (int i = 0; i < args[0].count; i++)
        if (oo_terms_equal(b->scratch, args[0].items[i], args[1]))
            return oo_term_int(i);
    return oo_decline("an item is not in the list");
}

static OO_HELPER(take)
{
    oo_ints indices = args[1].ints;
    oo_term *items = OO_NEW_ARRAY(b->scratch, oo_term, indices.count);
    for (int i = 0; i < indices.count; i++) {
        int64_t index = indices.items[i];
        if (!oo_normalize_axis(&index, args[0].count))
            return oo_decline("an index is out of range");
        items[i] = args[0].items[index];
    }
    return oo_term_list(items, indices.count);
}

static OO_HELPER(inverse)
{
    oo_ints perm = args[0].ints;
    oo_term *items = OO_NEW_ARRAY(b->scratch, oo_term, perm.count);
    for (int i = 0; i < perm.count; i++) {
        int64_t axis = perm.items[i];
        if (!oo_normalize_axis(&axis, perm.count) || items[axis].kind != OO_TERM_NONE)
            return oo_decline("a list is not a permutation");
        items[axis] = oo_term_int(i);
    }
    return oo_term_list(items, perm.count);
}

static OO_HELPER(product)
{
    oo_term result = args[0].count ? args[0].items[0] : oo_term_int(1);
    for (int i = 1; i < args[0].count && result.kind != OO_TERM_DECLINED; i++)
        result = oo_apply_operation(b, OO_MULTIPLY, result, args[0].items[i]);
    return result;
}

static oo_term find_truth(oo_term list, bool wanted)
{
    for (int i = 0; i < list.count; i++) {
        oo_term truth = oo_term_truth(list.items[i]);
        if (truth.kind == OO_TERM_DECLINED || truth.integer == wanted)
            return truth;
    }
    return oo_term_int(!wanted);
}

static OO_HELPER(all)
{
    return find_truth(args[0], false);
}

static OO_HELPER(any)
{
    return find_truth(args[0], true);
}

static OO_HELPER(axis)
{
    int64_t counted = args[0].integer;
    bool fits = args[1].integer > 0 && args[1].integer <= LONGEST_LIST &&
                oo_normalize_axis(&counted, (int)args[1].integer);
    return fits ? oo_term_int(counted) : oo_decline("an axis is out of range");
}

static OO_HELPER(axes)
{
    oo_ints list = args[0].ints;
    oo_term *items = OO_NEW_ARRAY(b->scratch, oo_term, list.count);
    for (int i = 0; i < list.count; i++) {
        items[i] = axis(b, (oo_term[]){oo_term_int(list.items[i]), args[1]});
        if (items[i].kind == OO_TERM_DECLINED)
            return items[i];
    }
    return oo_term_list(items, list.count);
}

static OO_HELPER(or_default)
{
    return args[args[0].kind == OO_TERM_NONE];
}

static oo_term extreme(oo_builder *b, const oo_term *args, oo_operation order)
{
    for (int i = 0; i < 2; i++) {
        oo_term wins = oo_apply_operation(b, order, args[i], args[1 - i]);
        if (wins.kind == OO_TERM_DECLINED)
            return wins;
        if (wins.integer)
            return args[i];
    }
    return oo_decline("the order of two numbers is not known");
}

static OO_HELPER(least)
{
    return extreme(b, args, OO_AT_MOST);
}

static OO_HELPER(most)
{
    return extreme(b, args, OO_AT_LEAST);
}

static OO_HELPER(square_root)
{
    return oo_term_float(sqrt(args[0].number));
}

static OO_HELPER(near)
{
    return oo_term_int(fabs(args[0].number - args[1].number) <=
                       2 * FLT_EPSILON * fabs(args[1].number));
}

const oo_helper oo_helpers_computing[] = {
    {"len", "l", length},
    {"range", "ii", range},
    {"repeat", "ai", repeat},
    {"reversed", "l", reversed},
    {"characters", "s", characters},
    {"sorted", "L", sorted},
    {"index", "la", position},
    {"take", "lL", take},
    {"inverse", "L", inverse},
    {"product", "l", product},
    {"all", "l", all},
    {"any", "l", any},
    {"axis", "ii", axis},
    {"axes", "Li", axes},
    {"default", "aa", or_default},
    {"min", "aa", least},
    {"max", "aa", most},
    {"sqrt", "f", square_root},
    {"near", "ff", near},
    {0},
};
