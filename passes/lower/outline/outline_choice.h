/* What `outline` moves into functions, and what it copies into them. */
#pragma once

#include "passes/manager/pass.h"

typedef struct {
    const bool *is_chosen; /* by node id; the nodes inside a chosen one go with it */
    const bool *is_copied; /* by value id: a constant that each function that reads it holds */
} oo_outline_choice;

/* By ops=, or else by the target. */
oo_outline_choice oo_choose_for_outline(oo_run *run);
