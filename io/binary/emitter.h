/* Streams protobuf's wire format. A message's length comes before its contents, so the same calls
 * are made twice: first to measure, then to write. */
#pragma once

#include "io/binary/wire.h"
#include "io/files/output_file.h"

/* Start one as `oo_emitter out = {.arena = arena}`, which measures. */
typedef struct {
    oo_arena *arena;
    uint64_t size;
    OO_VEC(uint64_t) lengths; /* of the messages, in the order in which they begin */
    int next_length;
    oo_output_file *file;
    char *memory;
} oo_emitter;

typedef struct {
    int index;
    uint64_t start;
} oo_open_message;

/* Ends the measuring. One of `file` and `memory`, which has room for `size` bytes, is NULL. */
void oo_emitter_aim(oo_emitter *out, oo_output_file *file, char *memory);

oo_open_message oo_emit_begin(oo_emitter *out, int number);
void oo_emit_end(oo_emitter *out, oo_open_message message);

void oo_emit_raw(oo_emitter *out, const void *data, size_t size);
void oo_emit_varint(oo_emitter *out, uint64_t value);
void oo_emit_int(oo_emitter *out, int number, int64_t value);
void oo_emit_float(oo_emitter *out, int number, const float *value);
void oo_emit_bytes(oo_emitter *out, int number, oo_bytes bytes);
/* NULL is an absent field. */
void oo_emit_string(oo_emitter *out, int number, const char *text);
/* Measuring leaves the payload unread. */
void oo_emit_payload(oo_emitter *out, int number, const oo_tensor *tensor);
