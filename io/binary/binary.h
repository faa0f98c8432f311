/* Binary ONNX. */
#pragma once

#include "io/binary/external_data.h"
#include "io/files/transaction.h"

/* The model is not yet resolved, sorted or verified. Large payloads stay in `source`. */
oo_model *oo_read_binary(oo_ctx *ctx, const oo_source *source, uint64_t size,
                         oo_data_folder *folder);

/* Writes the model, and beside it PATH.data if it needs one. */
void oo_write_binary(oo_transaction *transaction, oo_model *model, const char *path);
oo_bytes oo_binary_bytes(oo_arena *arena, oo_model *model);
