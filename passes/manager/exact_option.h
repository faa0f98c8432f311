/* The option exact=, which simplify and some of its parts share. */
#pragma once

#include "passes/manager/pass.h"

#define OO_EXACT_OPTION                                                                            \
    {                                                                                              \
        .name = "exact", .kind = OO_OPTION_BOOL, .summary = "no rule that changes rounding"        \
    }

/* The OO_RULE_ flags that this option and the user's assumptions allow. */
unsigned oo_allowed_rules(const oo_run *run);
