/* What `joint` differentiates, and with respect to what: its options, resolved. */
#pragma once

#include "passes/pass.h"

oo_output *oo_choose_loss(oo_run *run);
/* For each output, whether `seed=` names it. */
bool *oo_choose_seeded(oo_run *run);
/* The values that `wrt=` and `freeze=` leave. They become inputs, as do buffers and lifted
 * constants, and every input gets its role. */
oo_values oo_choose_wrt(oo_run *run);
/* Puts a marked Identity behind each value that `detach=` names, and later takes them all out. */
void oo_mark_detached(oo_run *run);
void oo_unmark_detached(oo_run *run);
