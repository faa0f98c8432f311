#include "io/binary/decode.h"

#include "base/strings.h"
#include "io/binary/packed_lists.h"

#include <string.h>

static const char *keep_or_share(oo_arena *arena, const char *text, const char *kept)
{
    if (!text)
        return "";
    return kept && strcmp(text, kept) == 0 ? kept : oo_strdup(arena, text);
}

static const oo_property *decode_properties(oo_arena *arena, size_t count,
                                            Onnx__StringStringEntryProto **entries,
                                            const oo_notes *similar)
{
    oo_property *properties = count ? OO_NEW_ARRAY(arena, oo_property, count) : NULL;
    for (size_t i = 0; i < count; i++) {
        oo_property kept = similar && i < (size_t)similar->property_count ? similar->properties[i]
                                                                          : (oo_property){0};
        properties[i].key = keep_or_share(arena, entries[i]->key, kept.key);
        properties[i].value = keep_or_share(arena, entries[i]->value, kept.value);
    }
    return properties;
}

const oo_notes *oo_decode_notes(oo_ctx *ctx, const ProtobufCMessage *message, const char *doc,
                                size_t property_count, Onnx__StringStringEntryProto **properties,
                                const oo_notes *similar)
{
    if (!doc && !property_count && !message->n_unknown_fields)
        return NULL;
    oo_notes *notes = OO_NEW(ctx->arena, oo_notes);
    notes->doc = oo_strdup(ctx->arena, doc);
    notes->properties = decode_properties(ctx->arena, property_count, properties, similar);
    notes->property_count = (int)property_count;
    notes->opaque = oo_opaque_fields(ctx->arena, message);
    return notes;
}

oo_bytes oo_decode_bytes(oo_ctx *ctx, ProtobufCBinaryData bytes)
{
    return (oo_bytes){bytes.len ? oo_memdup(ctx->arena, bytes.data, bytes.len) : "", bytes.len};
}

const oo_bytes *oo_decode_strings(oo_ctx *ctx, size_t count, const ProtobufCBinaryData *strings)
{
    oo_bytes *result = OO_NEW_ARRAY(ctx->arena, oo_bytes, count);
    for (size_t i = 0; i < count; i++)
        result[i] = oo_decode_bytes(ctx, strings[i]);
    return result;
}

/* Types. */

static const oo_dim *decode_dim(oo_ctx *ctx, const Onnx__TensorShapeProto__Dimension *dim)
{
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
        return oo_dim_constant(ctx, dim->dim_value);
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM)
        return oo_dim_symbol(ctx, dim->dim_param);
    return NULL;
}

static void decode_shape(oo_ctx *ctx, oo_type *type, oo_type_notes *notes,
                         const Onnx__TensorShapeProto *shape)
{
    if (!shape)
        return;
    const oo_dim **dims = OO_NEW_ARRAY(ctx->arena, const oo_dim *, shape->n_dim);
    const char **denotations = NULL;
    for (size_t i = 0; i < shape->n_dim; i++) {
        dims[i] = decode_dim(ctx, shape->dim[i]);
        if (!shape->dim[i]->denotation)
            continue;
        if (!denotations)
            denotations = OO_NEW_ARRAY(ctx->arena, const char *, shape->n_dim);
        denotations[i] = oo_strdup(ctx->arena, shape->dim[i]->denotation);
    }
    type->rank = (int)shape->n_dim;
    type->dims = dims;
    notes->dim_denotations = denotations;
}

static void decode_type_kind(oo_ctx *ctx, oo_type *type, oo_type_notes *notes,
                             const Onnx__TypeProto *proto)
{
    switch (proto->value_case) {
    case ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE:
        type->kind = OO_TYPE_TENSOR;
        type->dtype = (oo_dtype)proto->tensor_type->elem_type;
        decode_shape(ctx, type, notes, proto->tensor_type->shape);
        break;
    case ONNX__TYPE_PROTO__VALUE_SPARSE_TENSOR_TYPE:
        type->kind = OO_TYPE_SPARSE;
        type->dtype = (oo_dtype)proto->sparse_tensor_type->elem_type;
        decode_shape(ctx, type, notes, proto->sparse_tensor_type->shape);
        break;
    case ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE:
        type->kind = OO_TYPE_SEQUENCE;
        type->element = oo_decode_type(ctx, proto->sequence_type->elem_type);
        break;
    case ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE:
        type->kind = OO_TYPE_OPTIONAL;
        type->element = oo_decode_type(ctx, proto->optional_type->elem_type);
        break;
    case ONNX__TYPE_PROTO__VALUE_MAP_TYPE:
        type->kind = OO_TYPE_MAP;
        type->dtype = (oo_dtype)proto->map_type->key_type;
        type->element = oo_decode_type(ctx, proto->map_type->value_type);
        break;
    case ONNX__TYPE_PROTO__VALUE_OPAQUE_TYPE:
        type->kind = OO_TYPE_OPAQUE;
        notes->opaque_domain = oo_strdup(ctx->arena, proto->opaque_type->domain);
        notes->opaque_name = oo_strdup(ctx->arena, proto->opaque_type->name);
        break;
    default:
        break;
    }
}

const oo_type *oo_decode_type(oo_ctx *ctx, const Onnx__TypeProto *proto)
{
    if (!proto)
        return NULL;
    oo_type *type = OO_NEW(ctx->arena, oo_type);
    type->rank = OO_UNRANKED;
    oo_type_notes notes = {.denotation = oo_strdup(ctx->arena, proto->denotation)};
    notes.opaque = oo_opaque_fields(ctx->arena, &proto->base);
    decode_type_kind(ctx, type, &notes, proto);
    if (notes.denotation || notes.dim_denotations || notes.opaque.size ||
        type->kind == OO_TYPE_OPAQUE)
        type->notes = oo_memdup(ctx->arena, &notes, sizeof notes);
    return type;
}

/* Tensors. */

static _Noreturn void refuse(oo_ctx *ctx, const Onnx__TensorProto *proto, const char *why)
{
    oo_fail(ctx, OO_ERROR_MODEL, "tensor %s %s",
            oo_quoted(ctx->arena, proto->name ? proto->name : ""), why);
}

static void require_amount(oo_ctx *ctx, const Onnx__TensorProto *proto, size_t found, size_t needed,
                           const char *unit)
{
    if (found != needed)
        refuse(ctx, proto,
               oo_format(ctx->arena, "holds %zu %s, but its shape and type need %zu", found, unit,
                         needed));
}

/* The lifted payload, if it is the one that counts for this type. */
static bool find_lifted(const Onnx__TensorProto *proto, oo_lifted *lifted)
{
    if (!proto->has_raw_data || proto->data_type == OO_STRING)
        return false;
    memcpy(lifted, proto->raw_data.data, sizeof *lifted);
    return lifted->field == PB_TENSOR_RAW_DATA ||
           (int)lifted->field == oo_typed_field((oo_dtype)proto->data_type);
}

static void take_lifted(const oo_decoder *decoder, oo_tensor *tensor,
                        const Onnx__TensorProto *proto, const oo_lifted *lifted)
{
    size_t size = lifted->span.end - lifted->span.begin;
    if (oo_dtype_bits(tensor->dtype))
        require_amount(decoder->ctx, proto, size, tensor->size, "bytes");
    tensor->size = size;
    tensor->storage = lifted->field == PB_TENSOR_RAW_DATA ? OO_STORED_RAW : OO_STORED_TYPED;
    tensor->data = lifted->data;
    if (!lifted->data) {
        tensor->source = decoder->source;
        tensor->offset = lifted->span.begin;
    }
}

/* Keeps the low `width` bytes of each entry. */
static void narrow(oo_ctx *ctx, oo_tensor *tensor, const Onnx__TensorProto *proto, size_t count,
                   const void *entries, size_t entry_size, size_t width)
{
    require_amount(ctx, proto, count, tensor->size / width, "values");
    char *payload = oo_alloc_raw(ctx->arena, tensor->size);
    for (size_t i = 0; i < count; i++)
        memcpy(payload + i * width, (const char *)entries + i * entry_size, width);
    tensor->data = payload;
}

static void pack_elements(oo_ctx *ctx, oo_tensor *tensor, const Onnx__TensorProto *proto)
{
    require_amount(ctx, proto, proto->n_int32_data, (size_t)tensor->count, "values");
    void *payload = oo_alloc_array(ctx->arena, tensor->size, 1);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_bits(tensor->dtype, payload, i, (uint32_t)proto->int32_data[i]);
    tensor->data = payload;
}

static void take_typed(oo_ctx *ctx, oo_tensor *tensor, const Onnx__TensorProto *proto)
{
    size_t width = oo_typed_width(tensor->dtype);
    tensor->storage = OO_STORED_TYPED;
    switch (oo_typed_field(tensor->dtype)) {
    case PB_TENSOR_STRING_DATA:
        require_amount(ctx, proto, proto->n_string_data, (size_t)tensor->count, "strings");
        tensor->data = oo_decode_strings(ctx, proto->n_string_data, proto->string_data);
        break;
    case PB_TENSOR_FLOAT_DATA:
        narrow(ctx, tensor, proto, proto->n_float_data, proto->float_data, 4, 4);
        break;
    case PB_TENSOR_DOUBLE_DATA:
        narrow(ctx, tensor, proto, proto->n_double_data, proto->double_data, 8, 8);
        break;
    case PB_TENSOR_INT64_DATA:
        narrow(ctx, tensor, proto, proto->n_int64_data, proto->int64_data, 8, width);
        break;
    case PB_TENSOR_UINT64_DATA:
        narrow(ctx, tensor, proto, proto->n_uint64_data, proto->uint64_data, 8, width);
        break;
    default:
        if (!oo_dtype_bits(tensor->dtype)) {
            if (tensor->count && !proto->n_int32_data)
                refuse(ctx, proto, "has no data, and no known element type");
            tensor->size = proto->n_int32_data * width;
        }
        if (oo_dtype_straddles_bytes(tensor->dtype))
            pack_elements(ctx, tensor, proto);
        else
            narrow(ctx, tensor, proto, proto->n_int32_data, proto->int32_data, 4, width);
    }
}

/* onnx.load leaves data_location stated as DEFAULT on the tensors that it reads in. */
static const oo_notes *with_default_location(oo_ctx *ctx, const oo_notes *old)
{
    static const uint8_t stated[] = {PB_TENSOR_DATA_LOCATION << 3, 0};
    oo_notes notes = old ? *old : (oo_notes){0};
    oo_buffer opaque = {.arena = ctx->arena};
    oo_append(&opaque, stated, sizeof stated);
    if (notes.opaque.size)
        oo_append(&opaque, notes.opaque.data, notes.opaque.size);
    notes.opaque = (oo_bytes){oo_buffer_text(&opaque), opaque.size};
    return oo_memdup(ctx->arena, &notes, sizeof notes);
}

oo_tensor *oo_decode_tensor(const oo_decoder *decoder, const Onnx__TensorProto *proto)
{
    oo_ctx *ctx = decoder->ctx;
    oo_ints dims = {proto->dims, (int)proto->n_dims};
    int64_t count = 0;
    if (!oo_element_count(dims, &count))
        refuse(ctx, proto, "has a negative dimension, or a size past the limit");
    oo_tensor *tensor = oo_tensor_header(ctx->arena, (oo_dtype)proto->data_type, dims);
    tensor->name = oo_strdup(ctx->arena, proto->name);
    tensor->notes = OO_DECODE_NOTES(ctx, proto);

    if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
        oo_make_external(
            decoder->folder, tensor, proto->name,
            decode_properties(ctx->arena, proto->n_external_data, proto->external_data, NULL),
            (int)proto->n_external_data);
        return tensor;
    }
    if (proto->has_data_location)
        tensor->notes = with_default_location(ctx, tensor->notes);
    oo_lifted lifted;
    if (!find_lifted(proto, &lifted))
        take_typed(ctx, tensor, proto);
    else if (oo_is_verbatim_field(lifted.field))
        take_lifted(decoder, tensor, proto, &lifted);
    else
        oo_defer_packed(ctx, tensor, decoder->source, lifted.span, tensor->name);
    return tensor;
}

const oo_sparse *oo_decode_sparse(const oo_decoder *decoder, const Onnx__SparseTensorProto *proto)
{
    oo_ctx *ctx = decoder->ctx;
    if (!proto->values)
        oo_fail(ctx, OO_ERROR_MODEL, "a sparse tensor has no values");
    oo_ints dims = {proto->dims, (int)proto->n_dims};
    int64_t count = 0;
    if (!oo_element_count(dims, &count))
        refuse(ctx, proto->values, "has a negative dimension, or a size past the limit");
    if (!proto->indices)
        refuse(ctx, proto->values, "is sparse, but has no indices");
    oo_sparse *sparse = OO_NEW(ctx->arena, oo_sparse);
    sparse->values = oo_decode_tensor(decoder, proto->values);
    sparse->indices = oo_decode_tensor(decoder, proto->indices);
    if (dims.count)
        dims.items = oo_memdup(ctx->arena, dims.items, proto->n_dims * sizeof *dims.items);
    sparse->dims = dims;
    sparse->notes = oo_decode_notes(ctx, &proto->base, NULL, 0, NULL, NULL);
    return sparse;
}
