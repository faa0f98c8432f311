/* Tells what kind of file a model is in. */
#pragma once

#include "ir/tensor.h"

/* False for binary ONNX. Fails, saying what it is instead, on a file that is neither. */
bool oo_holds_text(oo_ctx *ctx, const oo_source *source, uint64_t size);
