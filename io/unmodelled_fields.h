/* What the fields that the IR does not model rely on: the names of values, and the opset. */
#pragma once

#include "ir/graph/model.h"

/* Pins each value whose name occurs in training_info, a quantization annotation or a device
 * configuration. */
void oo_pin_named_values(oo_model *model);
/* Its graphs share the model's opset, and no pass can edit them. */
bool oo_has_training_info(const oo_model *model);
