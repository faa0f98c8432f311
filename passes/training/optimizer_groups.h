/* The parameters that have a learning rate or a decay of their own. */
#pragma once

#include "passes/manager/pass.h"
#include "passes/training/optimizer_update.h"

/* Fails unless the number is at least 0 and below `limit`, which is 1 or infinity. */
double oo_checked_setting(const oo_run *run, const oo_argument *argument, double limit);
/* Sets `rate_factor` and `decay` as the options group=, group-lr=, group-decay= and no-decay= say.
 */
void oo_apply_groups(oo_run *run, double lr, oo_trained_parameters trained);
