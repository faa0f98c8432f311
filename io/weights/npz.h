/* NumPy's archives of named arrays. */
#pragma once

#include "io/weights/safetensors.h"

/* In the archive's order, and in memory. A compressed archive needs zlib, which is loaded then. */
oo_named_tensors oo_read_npz(oo_ctx *ctx, const char *path);
