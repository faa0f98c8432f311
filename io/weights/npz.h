/* NumPy's archives of named arrays. */
#pragma once

#include "io/weights/safetensors.h"

/* In the archive's order. Elements stay in the file, unless they are compressed or column-major. */
oo_named_tensors oo_read_npz(oo_ctx *ctx, const char *path);
