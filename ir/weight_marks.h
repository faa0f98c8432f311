/* Initializers that are no parameters, where their uses no longer show it. */
#pragma once

#include "ir/graph.h"

/* By its name or its mark. */
bool oo_is_known_statistic(const oo_value *value);
/* It steered an operator that has since been lowered. */
bool oo_is_known_setting(const oo_value *value);
/* Marks it in value_info, as a statistic or else as a setting. */
void oo_mark_weight(oo_value *value, bool is_statistic);
