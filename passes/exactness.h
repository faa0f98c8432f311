/* The option exact=, which simplify and some of its parts share. */
#pragma once

#include "passes/pass.h"

#define OO_EXACT_OPTION                                                                            \
    {                                                                                              \
        .name = "exact", .kind = OO_OPTION_BOOL,                                                   \
        .summary = "no rule that changes rounding or assumes that a size is not zero"              \
    }

/* Calls `body` with the OO_RULE_ flags that the option allows. Under exact=true, inference assumes
 * nothing about sizes meanwhile. */
void oo_run_with_exactness(oo_run *run, void (*body)(oo_run *run, unsigned allowed));
