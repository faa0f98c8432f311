#include "ir/build/widening.h"

#include "patterns/term.h"

static oo_term widened(oo_builder *b, const oo_term *arguments)
{
    return oo_term_value(oo_build_widened(b, arguments[0].value));
}

const oo_helper oo_helpers_precision[] = {
    {"widened", "v", widened},
    {0},
};
