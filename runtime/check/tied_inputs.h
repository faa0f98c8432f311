/* A weight that an exporter stored twice is two inputs of a joint graph. Both get the gradient of
 * moving them together. */
#pragma once

#include "ir/graph/model.h"

/* The name of the input that this one is a copy of; or NULL. */
const char *oo_tied_original(const oo_value *input);
/* A tensor of the original's shape, as the copy holds it. */
const oo_tensor *oo_as_tied_copy(oo_arena *arena, const oo_value *copy, const oo_tensor *tensor);
