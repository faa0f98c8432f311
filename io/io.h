/* Loading and saving models. */
#pragma once

#include "ir/graph/model.h"

/* Binary or text, told apart by content; "-" is standard input. Large payloads stay in the file.
 * The model comes back sorted, resolved and verified, with its signature read. */
oo_model *oo_load_file(oo_ctx *ctx, const char *path);
/* The same for a model that the run only reads from: no output may replace it, and later messages
 * are about the run's own input again. */
oo_model *oo_load_second_file(oo_ctx *ctx, const char *path);
/* `data` must outlive the context. `name` is for messages; `folder` holds any external data, and
 * may be NULL. */
oo_model *oo_load_memory(oo_ctx *ctx, const void *data, size_t size, const char *name,
                         const char *folder);

/* Names its values and brings its signature up to date, as the next three do by themselves. */
void oo_prepare_to_write(oo_model *model);

/* Its ending asks for a picture of the model, and not for the model. */
bool oo_is_picture_path(const char *path);

struct oo_transaction;
/* Adds the model's files to a transaction. The path's ending picks the format. */
void oo_write_model(struct oo_transaction *transaction, oo_model *model, const char *path);
/* The same, in a transaction of its own. */
void oo_save_file(oo_model *model, const char *path);
/* Binary, with every payload inside. */
oo_bytes oo_save_memory(oo_arena *arena, oo_model *model);

/* Where streamed output goes. `write` fails through the context. */
typedef struct {
    void (*write)(void *user, const void *data, size_t size);
    void *user;
} oo_sink;

/* ONNX text. `abbreviate` leaves out, unread, the elements of tensors with more than 64.
 * Returns whether it left any out. */
bool oo_print_model(oo_model *model, oo_sink sink, bool abbreviate);
