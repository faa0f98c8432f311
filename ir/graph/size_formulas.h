/* Values that a runtime can work out from the sizes of tensors alone. */
#pragma once

#include "ir/graph/model.h"

/* It is a constant, or is computed from constants and sizes by int64 and bool arithmetic. */
bool oo_is_size_formula(const oo_value *value);
