/* `joint` does not guess whether a weight's zeros are a mask's. */
#pragma once

#include "passes/analysis/parameters.h"
#include "passes/manager/pass.h"

/* Fails if a chosen weight may hold a mask, unless wrt= gives its name in the file. `chosen` is by
 * value id. */
void oo_refuse_doubtful_zeros(const oo_run *run, const oo_weight_survey *survey,
                              const bool *chosen);
