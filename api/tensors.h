/* Reading and making constant tensors. */
#pragma once

#include "api/handles.h"

/* A tensor with its own copy of the user's data, which is checked against the shape. */
const oo_tensor *oo_api_new_tensor(oo_ctx *ctx, oo_dtype dtype, const int64_t *dims, size_t rank,
                                   const void *data, size_t size);
/* Lasting copies of the user's strings. */
const oo_bytes *oo_api_copy_strings(oo_ctx *ctx, const onnxopt_bytes *strings, size_t count);
