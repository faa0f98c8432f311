/* Whether a file of weights can be replaced without a loss. */
#pragma once

#include "io/weights/safetensors.h"

/* Fails unless `kept` has every tensor of the file at `path`, if there is one. With `may_change`,
 * a tensor of the same name will do. */
void oo_require_nothing_lost(oo_ctx *ctx, const char *path, oo_named_tensors kept, bool may_change,
                             const char *why, const char *hint);
