/* The lowest finite number of a type, with which exporters mask the scores of attention. */
#pragma once

#include "ir/graph/model.h"

/* False only if no element can be it. The value is a float or a float16. */
bool oo_may_hold_lowest(const oo_value *value);
