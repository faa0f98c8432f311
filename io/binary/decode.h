/* From unpacked messages to the parts of the IR that hold no graph. Results are copied into the
 * context's arena. */
#pragma once

#include "io/binary/external_data.h"
#include "io/binary/wire_scan.h"
#include "ir/types/type.h"

typedef struct {
    oo_ctx *ctx;
    const oo_source *source; /* of the model */
    oo_data_folder *folder;
} oo_decoder;

/* Shares the strings that `similar`, which may be NULL, has in the same places: an exporter repeats
 * whole stack traces from node to node. */
const oo_notes *oo_decode_notes(oo_ctx *ctx, const ProtobufCMessage *message, const char *doc,
                                size_t property_count, Onnx__StringStringEntryProto **properties,
                                const oo_notes *similar);
/* For a message with both a doc string and metadata. */
#define OO_DECODE_NOTES(ctx, proto)                                                                \
    oo_decode_notes((ctx), &(proto)->base, (proto)->doc_string, (proto)->n_metadata_props,         \
                    (proto)->metadata_props, NULL)

oo_bytes oo_decode_bytes(oo_ctx *ctx, ProtobufCBinaryData bytes);
const oo_bytes *oo_decode_strings(oo_ctx *ctx, size_t count, const ProtobufCBinaryData *strings);
/* NULL stays NULL. */
const oo_type *oo_decode_type(oo_ctx *ctx, const Onnx__TypeProto *proto);
oo_tensor *oo_decode_tensor(const oo_decoder *decoder, const Onnx__TensorProto *proto);
const oo_sparse *oo_decode_sparse(const oo_decoder *decoder, const Onnx__SparseTensorProto *proto);
