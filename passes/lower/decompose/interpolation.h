/* Resize and Upsample from Gather and arithmetic. */
#pragma once

#include "patterns/rule.h"

/* Their decomposition, less the axes with a scale of 1, which only the gradient of `scales` needs.
 */
bool oo_resize_changed_axes(oo_rewrite *rewrite);
