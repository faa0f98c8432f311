/* An exporter or a pass folds `w * mask` into one tensor, often without a record of the mask. Its
 * zeros may then be hidden elements, or the values of a pruned or sparsely initialised weight. */
#pragma once

#include "passes/analysis/parameters.h"

/* Multiplies each parameter whose zeros can only be a mask's by that mask again, which changes no
 * result. Returns their number. */
int oo_restore_folded_masks(oo_model *model);
/* The parameters whose zeros may be either. */
oo_values oo_find_doubtful_zeros(oo_arena *arena, const oo_weight_survey *survey);
/* Notes that on each of them, for when their elements are gone. */
void oo_note_doubtful_zeros(oo_model *model);
