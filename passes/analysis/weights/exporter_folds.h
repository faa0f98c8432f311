/* The newer exporter folds a parameter with what the module does to it. Two such folds give a
 * tensor that must not be trained as it is. */
#pragma once

#include "passes/analysis/parameters.h"

/* The tensor before it was repeated along some axes, as a class token is for each sample of a fixed
 * batch; or NULL. */
const oo_tensor *oo_tensor_before_repeating(const oo_weight_survey *survey, const oo_value *value);
/* The exporter's record of the fold shows a product; or a mask. */
bool oo_was_multiplied(const oo_weight_survey *survey, const oo_value *value);
bool oo_was_masked(const oo_weight_survey *survey, const oo_value *value);
/* The ones and zeros that a layer's matrix or kernel was multiplied by; or NULL. */
const oo_tensor *oo_mask_folded_into(const oo_weight_survey *survey, const oo_value *value);
