/* Running totals along an axis, in as many steps as its length has binary digits. */
#pragma once

#include "ir/build/builder.h"

typedef struct oo_doubling oo_doubling;
struct oo_doubling {
    int64_t axis;
    /* Combines each total with the one that lies `distance`, an int64[1], away from it. */
    oo_value *(*step)(oo_builder *b, const oo_doubling *how, oo_value *totals, oo_value *distance);
    oo_value *operand; /* for `step` */
};

/* Takes the step at distances 1, 2, 4 and so on: in a Loop, unless the length is a constant. */
oo_value *oo_build_doubling(oo_builder *b, const oo_doubling *how, oo_value *x);
/* Each element's neighbour at that distance before it, or after it; `fill` where it has none. */
oo_value *oo_build_earlier(oo_builder *b, oo_value *x, int64_t axis, oo_value *distance,
                           double fill);
oo_value *oo_build_later(oo_builder *b, oo_value *x, int64_t axis, oo_value *distance, double fill);
