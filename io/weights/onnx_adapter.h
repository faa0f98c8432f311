/* onnxruntime's own format for adapters, .onnx_adapter: a flatbuffer of tensors for inputs. */
#pragma once

#include "io/weights/safetensors.h"

/* Adds the file to the context's transaction. */
void oo_write_onnx_adapter(oo_ctx *ctx, const char *path, oo_named_tensors tensors);
