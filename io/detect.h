/* Tells what kind of file an input is. */
#pragma once

#include "ir/types/tensor.h"

/* False for binary ONNX. Fails, saying what it is instead, on a file that is neither. */
bool oo_holds_text(oo_ctx *ctx, const oo_source *source, uint64_t size);
/* For a file that should hold weights and does not: fails if it can say what it is instead. */
void oo_refuse_foreign_weights(oo_ctx *ctx, const char *path, const oo_source *source,
                               uint64_t size);
/* Fails if the file that starts with `head` is UTF-16. `wanted` is "a rule file" or the like. */
void oo_refuse_utf16(oo_ctx *ctx, const char *path, const char *wanted, oo_bytes head);
/* What follows a byte order mark, white space and # comments. */
oo_bytes oo_skip_preamble(oo_bytes head);
