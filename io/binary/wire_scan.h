/* Prepares wire bytes for protobuf-c, which would copy every payload, recurse without bound, cut
 * strings at a NUL and fail without a reason. */
#pragma once

#include "base/buffer.h"
#include "io/binary/wire.h"
#include "ir/types/tensor.h"

#include <onnx.pb-c.h>

typedef struct {
    uint64_t begin, end;
} oo_span;
typedef OO_VEC(oo_span) oo_spans;
typedef OO_VEC(const char *) oo_strings;

/* An unpacked tensor's raw_data holds this in place of its payload. */
typedef struct {
    const void *data; /* in the context's arena; NULL if the payload stays at `span` */
    oo_span span;
    uint32_t field; /* that held it; one of integers is never in `data` */
} oo_lifted;

/* Set the first three fields, and zero the rest. */
typedef struct {
    oo_arena *arena;
    const oo_source *source;
    uint64_t size;
    /* The main graph's nodes and value_info are left out of the model, to be unpacked one by one,
     * so that the memory they need is reused. */
    oo_spans nodes, value_infos;
    oo_spans left_out; /* by the last oo_unpack_without */

    uint8_t *window;
    oo_span visible;
    oo_buffer out;
    oo_strings *strings;
    OO_VEC(struct oo_field) pieces; /* of the single messages within those being walked */
    uint32_t number_left_out;
    int graph_depth, type_depth;
} oo_walker;

/* Fails, naming the place, on bytes that are cut or malformed. In the result, the bytes of each
 * message's unknown fields are those for oo_opaque_fields. */
void *oo_unpack(oo_walker *walker, oo_arena *arena, const ProtobufCMessageDescriptor *type,
                oo_span span);
/* Leaves out the message's own fields of that number. */
void *oo_unpack_without(oo_walker *walker, oo_arena *arena, const ProtobufCMessageDescriptor *type,
                        oo_span span, uint32_t number);
/* Up to 64 KiB of the file, valid until the walker's next use. */
oo_bytes oo_peek(oo_walker *walker, oo_span span);
/* The fields of an unpacked message that the IR does not model, exactly as in the file. */
oo_bytes oo_opaque_fields(oo_arena *arena, const ProtobufCMessage *message);
/* Whether such fields include one of that number. */
bool oo_opaque_has_field(oo_arena *arena, const ProtobufCMessageDescriptor *type, oo_bytes opaque,
                         uint32_t number);
/* Appends every string inside such fields of a message of that type. */
void oo_opaque_strings(oo_arena *arena, const ProtobufCMessageDescriptor *type, oo_bytes opaque,
                       oo_strings *strings);
