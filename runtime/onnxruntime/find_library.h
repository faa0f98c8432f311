/* Finding onnxruntime's shared library, which is never linked. */
#pragma once

#include "base/arena.h"

/* A handle for dlsym that stays open. Fails, and says how to get the library, if there is none. */
void *oo_load_onnxruntime(oo_ctx *ctx, const char *purpose);
