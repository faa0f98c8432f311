/* Options that name operators, as ops= does. */
#pragma once

#include "passes/manager/pass.h"

/* Where the standard has an operator of its name, one of the runtime's own goes by its full name.
 */
bool oo_option_names_operator(const oo_run *run, const char *option, const oo_node *node);
/* Fails on a mistyped name, whether or not this model has the operator. */
void oo_check_operator_names(oo_run *run, const char *option);
