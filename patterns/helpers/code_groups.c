#include "ir/eval/packing.h"
#include "patterns/term.h"

static const int64_t *given(const oo_term *attribute)
{
    return attribute->kind == OO_TERM_INT ? &attribute->integer : NULL;
}

static OO_HELPER(code_group)
{
    oo_packing packing;
    const char *why = oo_make_packing(given(&args[0]), given(&args[1]), given(&args[2]), &packing);
    if (why)
        return oo_decline(why);
    return oo_term_ints(b->scratch, OO_INTS(packing.radix, packing.group_size, packing.width));
}

const oo_helper oo_helpers_code_groups[] = {
    {"code_group", "aaa", code_group},
    {0},
};
