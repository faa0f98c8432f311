/* Loading and saving models. */
#pragma once

#include "ir/model.h"

/* Binary or text, told apart by content; "-" is standard input. Large payloads stay in the file.
 * The model comes back sorted, resolved and verified, with its signature read. */
oo_model *oo_load_file(oo_ctx *ctx, const char *path);
/* `data` must outlive the context. `name` is for messages; `folder` holds any external data, and
 * may be NULL. */
oo_model *oo_load_memory(oo_ctx *ctx, const void *data, size_t size, const char *name,
                         const char *folder);

/* The path's ending picks the format. After a failure the old file is as it was. */
void oo_save_file(oo_model *model, const char *path);
/* Binary, with every payload inside. */
oo_bytes oo_save_memory(oo_arena *arena, oo_model *model);

/* Where streamed output goes. `write` fails through the context. */
typedef struct {
    void (*write)(void *user, const void *data, size_t size);
    void *user;
} oo_sink;

/* ONNX text. `abbreviate` leaves out, unread, the elements of tensors with more than 64. */
void oo_print_model(oo_model *model, oo_sink sink, bool abbreviate);
