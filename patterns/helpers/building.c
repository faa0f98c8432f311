/* The builder's idioms, as helpers. */
#include "ir/build/common_graphs.h"
#include "patterns/term.h"

static OO_HELPER(shape_of)
{
    return oo_term_value(oo_build_shape(b, args[0].value));
}

static OO_HELPER(dims_of)
{
    return oo_term_value(oo_build_dims(b, args[0].value, args[1].ints));
}

static OO_HELPER(dim_of)
{
    return oo_term_value(oo_build_dim(b, args[0].value, args[1].integer));
}

static OO_HELPER(count_of)
{
    return oo_term_value(oo_build_count(b, args[0].value, args[1].ints));
}

static OO_HELPER(like)
{
    oo_value *value = oo_term_to_value(b, args[0], args[1].value);
    return value ? oo_term_value(oo_build_cast_like(b, value, args[1].value))
                 : oo_decline("a literal does not fit the element type");
}

static OO_HELPER(cast)
{
    if (args[1].integer <= OO_UNDEFINED || args[1].integer >= OO_DTYPE_COUNT)
        return oo_decline("there is no such element type");
    return oo_term_value(oo_build_cast(b, args[0].value, (oo_dtype)args[1].integer));
}

static OO_HELPER(cast_like)
{
    return oo_term_value(oo_build_cast_like(b, args[0].value, args[1].value));
}

static OO_HELPER(full_like)
{
    return oo_term_value(oo_build_filled_like(b, args[0].number, args[1].value));
}

static OO_HELPER(full)
{
    return oo_term_value(oo_build_filled(b, args[0].number, args[1].value, args[2].value));
}

static OO_HELPER(reshape)
{
    return oo_term_value(oo_build_reshape(b, args[0].value, args[1].value));
}

static OO_HELPER(reshape_like)
{
    return oo_term_value(oo_build_reshape_like(b, args[0].value, args[1].value));
}

static OO_HELPER(expand_like)
{
    return oo_term_value(oo_build_expand_like(b, args[0].value, args[1].value));
}

static OO_HELPER(unsqueeze)
{
    return oo_term_value(oo_build_unsqueeze(b, args[0].value, args[1].ints));
}

static OO_HELPER(squeeze)
{
    return oo_term_value(oo_build_squeeze(b, args[0].value, args[1].ints));
}

static OO_HELPER(sum)
{
    return oo_term_value(oo_build_sum(b, args[0].value, args[1].ints, args[2].integer != 0));
}

static OO_HELPER(transpose)
{
    return oo_term_value(oo_build_transpose(b, args[0].value, args[1].ints));
}

static OO_HELPER(slice)
{
    return oo_term_value(
        oo_build_slice(b, args[0].value, args[1].integer, args[2].integer, args[3].integer));
}

static OO_HELPER(concat)
{
    oo_term list = args[1];
    oo_value *sibling = NULL;
    for (int i = 0; !sibling && i < list.count; i++)
        sibling = list.items[i].kind == OO_TERM_VALUE ? list.items[i].value : NULL;
    oo_value **parts = OO_NEW_ARRAY(b->scratch, oo_value *, list.count);
    for (int i = 0; i < list.count; i++) {
        parts[i] = oo_term_to_value(b, list.items[i], sibling);
        if (!parts[i])
            return oo_decline("concat needs graph values or literals");
    }
    return oo_term_value(oo_build_concat(b, args[0].integer, parts, list.count));
}

static OO_HELPER(unbroadcast)
{
    return oo_term_value(oo_build_unbroadcast(b, args[0].value, args[1].value));
}

const oo_helper oo_helpers_building[] = {
    {"shape_of", "v", shape_of},
    {"dims_of", "vL", dims_of},
    {"dim_of", "vi", dim_of},
    {"count_of", "vL", count_of},
    {"like", "av", like},
    {"cast", "vi", cast},
    {"cast_like", "vv", cast_like},
    {"full_like", "fv", full_like},
    {"full", "fvv", full},
    {"reshape", "vv", reshape},
    {"reshape_like", "vv", reshape_like},
    {"expand_like", "vv", expand_like},
    {"unsqueeze", "vL", unsqueeze},
    {"squeeze", "vL", squeeze},
    {"sum", "vLi", sum},
    {"transpose", "vL", transpose},
    {"slice", "viii", slice},
    {"concat", "il", concat},
    {"unbroadcast", "vv", unbroadcast},
    {0},
};
