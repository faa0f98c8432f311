/* Helpers that ask about the runtime that the model is written for. */
#include "ir/target/target.h"
#include "patterns/term.h"

static OO_HELPER(target_has)
{
    return oo_term_int(oo_target_has(b->ctx, (oo_quirk)args[0].integer));
}

static OO_HELPER(target_supports)
{
    if (args[1].integer <= OO_UNDEFINED || args[1].integer >= OO_DTYPE_COUNT)
        return oo_decline("argument 2 of target_supports is not an element type");
    return oo_term_int(oo_target_supports(b->ctx, (oo_op)args[0].integer, (oo_dtype)args[1].integer,
                                          oo_builder_opset(b)));
}

const oo_helper oo_helpers_target[] = {
    {"target_has", "Q", target_has},
    {"target_supports", "Oi", target_supports},
    {0},
};
