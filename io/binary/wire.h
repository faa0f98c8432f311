/* What reading and writing protobuf's wire format share. */
#pragma once

#include "io/binary/generated/fields.h"
#include "ir/types/dtype.h"

#include <stddef.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "payloads are used as files hold them");

typedef enum {
    OO_WIRE_VARINT = 0,
    OO_WIRE_FIXED64 = 1,
    OO_WIRE_BYTES = 2,
    OO_WIRE_FIXED32 = 5,
} oo_wire_type;

enum {
    OO_VARINT_SIZE = 10,
    /* The IR's strings end at a NUL. So a NUL in a file's string is held as this byte, which UTF-8
     * never uses, followed by OO_ESCAPED_NUL; and the byte itself by one more than that. */
    OO_ESCAPE = 0xC0,
    OO_ESCAPED_NUL = 0x80,
};

static inline size_t oo_put_varint(uint8_t *out, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        out[size++] = (uint8_t)(value | 0x80);
    out[size++] = (uint8_t)value;
    return size;
}

static inline size_t oo_put_tag(uint8_t *out, uint32_t number, oo_wire_type type)
{
    return oo_put_varint(out, (uint64_t)number << 3 | type);
}

/* The fields of a TensorProto whose contents, if packed, are laid out as a payload is. */
static inline bool oo_is_verbatim_field(uint32_t number)
{
    return number == PB_TENSOR_RAW_DATA || number == PB_TENSOR_FLOAT_DATA ||
           number == PB_TENSOR_DOUBLE_DATA;
}

/* The field of a TensorProto that holds its elements when raw_data does not. */
static inline int oo_typed_field(oo_dtype dtype)
{
    switch (dtype) {
    case OO_FLOAT:
    case OO_COMPLEX64:
        return PB_TENSOR_FLOAT_DATA;
    case OO_DOUBLE:
    case OO_COMPLEX128:
        return PB_TENSOR_DOUBLE_DATA;
    case OO_INT64:
        return PB_TENSOR_INT64_DATA;
    case OO_UINT32:
    case OO_UINT64:
        return PB_TENSOR_UINT64_DATA;
    case OO_STRING:
        return PB_TENSOR_STRING_DATA;
    default:
        return PB_TENSOR_INT32_DATA;
    }
}

/* The bytes of payload in one entry of an integer field. Narrow types come packed in bytes, unless
 * they straddle them; of unknown types, whole entries are kept. */
static inline size_t oo_typed_width(oo_dtype dtype)
{
    int bits = oo_dtype_bits(dtype);
    return bits ? (size_t)(bits + 7) / 8 : sizeof(int32_t);
}
