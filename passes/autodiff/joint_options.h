/* What `joint` differentiates, and where it stops: its options, resolved. */
#pragma once

#include "passes/manager/pass.h"

oo_output *oo_choose_loss(oo_run *run);
/* For each output, whether `seed=` names it. */
bool *oo_choose_seeded(oo_run *run);
/* For an argument that names only `value` and its like. */
_Noreturn void oo_refuse_without_gradient(const oo_run *run, const oo_argument *argument,
                                          const oo_value *value);
/* Puts a marked Identity behind each value that `detach=` names, and later takes them all out. */
void oo_mark_detached(oo_run *run);
void oo_unmark_detached(oo_run *run);
