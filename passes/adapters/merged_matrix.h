/* A weight with its adapters added, which is computed piece by piece as it is read. */
#pragma once

#include "passes/adapters/adapter_record.h"

/* The adapters have one weight, and it and they have their tensors. */
const oo_tensor *oo_merged_matrix(oo_ctx *ctx, oo_adapters adapters);
