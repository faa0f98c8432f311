/* Protects the values that unmodelled fields refer to by name. */
#pragma once

#include "ir/model.h"

/* Pins each value whose name occurs in training_info, a quantization annotation or a device
 * configuration. */
void oo_pin_named_values(oo_model *model);
