#include "ir/build/widening.h"

#include "patterns/term.h"

static oo_term widened(oo_builder *b, const oo_term *arguments)
{
    oo_value *x = arguments[0].value;
    return oo_term_value(b->keeps_16_bits ? x : oo_build_widened(b, x));
}

const oo_helper oo_helpers_precision[] = {
    {"widened", "v", widened},
    {0},
};
