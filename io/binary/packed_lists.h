/* Lists of integers that stay packed in the model's file until their tensor is read. */
#pragma once

#include "io/binary/wire_scan.h"

/* Makes the varints at `span` of `file` the tensor's payload. `name` is for messages. */
void oo_defer_packed(oo_ctx *ctx, oo_tensor *tensor, const oo_source *file, oo_span span,
                     const char *name);
bool oo_is_packed(const oo_source *source);
