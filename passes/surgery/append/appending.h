/* What the parts of `append` share. They edit the second model until it can be copied as it is. */
#pragma once

#include "passes/manager/pass.h"

typedef struct {
    oo_run *run;
    oo_model *second;
    const char *prefix; /* for the second model's names; it may be empty */
    oo_map feeds;       /* from an input of the second model to a value of the first */
} oo_appending;

/* Gives both models the same IR version and opsets. */
void oo_align_versions(const oo_appending *a);
/* Copies the second model's functions, under other names where the first has theirs. */
void oo_append_functions(const oo_appending *a);
/* Renames values until the models share no name, or refuses. */
void oo_separate_names(const oo_appending *a);
/* Relabels the second model's sizes, so that a name is shared only where a connection joins them.
 */
void oo_separate_sizes(const oo_appending *a);
