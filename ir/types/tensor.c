#include "ir/types/tensor.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "payloads are used as ONNX stores them");

enum {
    WIDEST_BITS = 128,
    FIRST_COMPARED = 256,
    MOST_COMPARED = 1 << 20
};

bool oo_element_count(oo_ints dims, int64_t *count)
{
    int64_t product = 1;
    bool empty = false;
    bool overflows = false;
    for (int i = 0; i < dims.count; i++) {
        if (dims.items[i] < 0)
            return false;
        if (dims.items[i] == 0)
            empty = true;
        else
            overflows |= __builtin_mul_overflow(product, dims.items[i], &product);
    }
    *count = empty ? 0 : product;
    return !overflows && product <= INT64_MAX / WIDEST_BITS;
}

size_t oo_payload_size(oo_dtype dtype, int64_t count)
{
    if (dtype == OO_STRING)
        return (size_t)count * sizeof(oo_bytes);
    return ((size_t)count * (size_t)oo_dtype_bits(dtype) + 7) / 8;
}

oo_tensor *oo_tensor_header(oo_arena *arena, oo_dtype dtype, oo_ints dims)
{
    oo_tensor *tensor = OO_NEW(arena, oo_tensor);
    if (!oo_element_count(dims, &tensor->count))
        oo_fail(oo_arena_ctx(arena), OO_ERROR_LIMIT,
                "a tensor has a negative dimension, or more elements than the limit of 2^56");
    tensor->dtype = dtype;
    tensor->rank = dims.count;
    tensor->dims = oo_memdup(arena, dims.items, dims.count * sizeof *dims.items);
    tensor->size = oo_payload_size(dtype, tensor->count);
    tensor->storage = dtype == OO_STRING ? OO_STORED_TYPED : OO_STORED_RAW;
    return tensor;
}

oo_tensor *oo_tensor_new(oo_arena *arena, oo_dtype dtype, oo_ints dims, void **payload)
{
    oo_tensor *tensor = oo_tensor_header(arena, dtype, dims);
    tensor->data = *payload = oo_alloc_array(arena, tensor->size, 1);
    return tensor;
}

const oo_tensor *oo_tensor_filled(oo_arena *arena, oo_dtype dtype, oo_ints dims, double value)
{
    void *payload = NULL;
    const oo_tensor *tensor = oo_tensor_new(arena, dtype, dims, &payload);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_double(dtype, payload, i, value);
    return tensor;
}

const oo_tensor *oo_tensor_of_ints(oo_arena *arena, oo_dtype dtype, oo_ints dims,
                                   const int64_t *values)
{
    void *payload = NULL;
    const oo_tensor *tensor = oo_tensor_new(arena, dtype, dims, &payload);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_int(dtype, payload, i, values[i]);
    return tensor;
}

const oo_tensor *oo_tensor_of_doubles(oo_arena *arena, oo_dtype dtype, oo_ints dims,
                                      const double *values)
{
    void *payload = NULL;
    const oo_tensor *tensor = oo_tensor_new(arena, dtype, dims, &payload);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_double(dtype, payload, i, values[i]);
    return tensor;
}

static oo_tensor *copy_header(oo_arena *arena, const oo_tensor *tensor)
{
    oo_tensor *copy = OO_NEW(arena, oo_tensor);
    *copy = *tensor;
    return copy;
}

const oo_tensor *oo_tensor_reshaped(oo_arena *arena, const oo_tensor *tensor, oo_ints dims)
{
    oo_tensor *copy = copy_header(arena, tensor);
    copy->rank = dims.count;
    copy->dims = oo_memdup(arena, dims.items, dims.count * sizeof *dims.items);
    return copy;
}

oo_ints oo_tensor_dims(const oo_tensor *tensor)
{
    return (oo_ints){tensor->dims, tensor->rank};
}

bool oo_tensor_available(oo_ctx *ctx, const oo_tensor *tensor)
{
    const oo_source *source = tensor->source;
    return tensor->data || !source || !source->available || source->available(ctx, source);
}

void oo_tensor_read(oo_ctx *ctx, const oo_tensor *tensor, uint64_t offset, size_t size, void *out)
{
    if (!size)
        return;
    if (tensor->data)
        memcpy(out, (const char *)tensor->data + offset, size);
    else if (tensor->source)
        tensor->source->read(ctx, tensor->source, tensor->offset + offset, size, out);
    else
        oo_fail(ctx, OO_ERROR_INTERNAL, "a tensor has no payload");
}

const oo_tensor *oo_tensor_load(oo_arena *arena, const oo_tensor *tensor)
{
    if (tensor->data)
        return tensor;
    void *payload = oo_alloc_raw(arena, tensor->size);
    oo_tensor_read(oo_arena_ctx(arena), tensor, 0, tensor->size, payload);
    oo_tensor *copy = copy_header(arena, tensor);
    copy->data = payload;
    copy->source = NULL;
    copy->offset = 0;
    return copy;
}

static bool strings_equal(const oo_bytes *a, const oo_bytes *b, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (a[i].size != b[i].size || (a[i].size && memcmp(a[i].data, b[i].data, a[i].size) != 0))
            return false;
    return true;
}

static const oo_tensor *seekable(oo_arena *arena, const oo_tensor *tensor)
{
    return !tensor->data && tensor->source && tensor->source->computed
               ? oo_tensor_load(arena, tensor)
               : tensor;
}

static bool streams_equal(oo_ctx *ctx, const oo_tensor *a, const oo_tensor *b)
{
    oo_arena *scratch = oo_arena_open(ctx);
    a = seekable(scratch, a);
    b = seekable(scratch, b);
    size_t room = a->size < MOST_COMPARED ? a->size : MOST_COMPARED;
    char *left = oo_alloc_raw(scratch, room);
    char *right = oo_alloc_raw(scratch, room);
    bool equal = true;
    for (size_t at = 0, step = FIRST_COMPARED; equal && at < a->size; at += step, step = room) {
        size_t size = a->size - at < step ? a->size - at : step;
        oo_tensor_read(ctx, a, at, size, left);
        oo_tensor_read(ctx, b, at, size, right);
        equal = memcmp(left, right, size) == 0;
    }
    oo_arena_close(scratch);
    return equal;
}

bool oo_tensor_equal(oo_ctx *ctx, const oo_tensor *a, const oo_tensor *b)
{
    if (a->dtype != b->dtype || a->size != b->size ||
        !oo_ints_equal(oo_tensor_dims(a), oo_tensor_dims(b)))
        return false;
    if (a == b || !a->count)
        return true;
    if (!a->size) /* an element type that we do not know */
        return false;
    if (a->data == b->data && a->source == b->source && a->offset == b->offset)
        return true;
    if (a->data && b->data)
        return a->dtype == OO_STRING ? strings_equal(a->data, b->data, a->count)
                                     : memcmp(a->data, b->data, a->size) == 0;
    return oo_tensor_available(ctx, a) && oo_tensor_available(ctx, b) && streams_equal(ctx, a, b);
}

/* An element of six bits may go on in the next byte. */
static unsigned load_narrow(const unsigned char *bytes, int shift, int width)
{
    unsigned pair = shift + width > 8 ? bytes[0] | (unsigned)bytes[1] << 8 : bytes[0];
    return (pair >> shift) & ((1U << width) - 1);
}

static void store_narrow(unsigned char *bytes, int shift, int width, uint64_t bits)
{
    uint64_t mask = ((1U << width) - 1) << shift, placed = bits << shift & mask;
    bytes[0] = (unsigned char)((bytes[0] & ~mask) | placed);
    if (shift + width > 8)
        bytes[1] = (unsigned char)((bytes[1] & ~(mask >> 8)) | placed >> 8);
}

uint64_t oo_load_bits(oo_dtype dtype, const void *payload, int64_t index)
{
    const unsigned char *bytes = payload;
    int width = oo_dtype_bits(dtype);
    uint64_t bits = 0;
    if (width == 64)
        memcpy(&bits, bytes + index * 8, 8);
    else if (width == 32)
        memcpy(&bits, bytes + index * 4, 4);
    else if (width == 16)
        memcpy(&bits, bytes + index * 2, 2);
    else if (width > 0 && width <= 8)
        bits = load_narrow(bytes + index * width / 8, (int)(index * width % 8), width);
    return bits;
}

void oo_store_bits(oo_dtype dtype, void *payload, int64_t index, uint64_t bits)
{
    unsigned char *bytes = payload;
    int width = oo_dtype_bits(dtype);
    if (width == 64) {
        memcpy(bytes + index * 8, &bits, 8);
    } else if (width == 32) {
        memcpy(bytes + index * 4, &bits, 4);
    } else if (width == 16) {
        memcpy(bytes + index * 2, &bits, 2);
    } else if (width > 0 && width <= 8) {
        store_narrow(bytes + index * width / 8, (int)(index * width % 8), width, bits);
    }
}

/* Toward zero. What int64 cannot hold gives its nearest end, and NaN zero. */
static int64_t truncated(double value)
{
    if (isnan(value))
        return 0;
    if (value >= 0x1p63)
        return INT64_MAX;
    return value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

int64_t oo_tensor_int(const oo_tensor *tensor, int64_t index)
{
    uint64_t bits = oo_load_bits(tensor->dtype, tensor->data, index);
    if (oo_dtype_is_float(tensor->dtype))
        return truncated(oo_float_decode(tensor->dtype, bits));
    if (tensor->dtype == OO_BOOL)
        return bits != 0;
    if (!oo_dtype_is_signed(tensor->dtype))
        return (int64_t)bits;
    uint64_t sign = (uint64_t)1 << (oo_dtype_bits(tensor->dtype) - 1);
    return (int64_t)((bits ^ sign) - sign);
}

double oo_tensor_double(const oo_tensor *tensor, int64_t index)
{
    if (oo_dtype_is_float(tensor->dtype))
        return oo_float_decode(tensor->dtype, oo_load_bits(tensor->dtype, tensor->data, index));
    int64_t value = oo_tensor_int(tensor, index);
    return tensor->dtype == OO_UINT64 ? (double)(uint64_t)value : (double)value;
}

void oo_store_double(oo_dtype dtype, void *payload, int64_t index, double value)
{
    uint64_t bits = 0;
    if (oo_dtype_is_float(dtype))
        bits = oo_float_encode(dtype, value, true);
    else if (dtype == OO_BOOL)
        bits = value != 0;
    else if (dtype == OO_UINT64 && value >= 0x1p63)
        bits = value >= 0x1p64 ? UINT64_MAX : (uint64_t)value;
    else
        bits = (uint64_t)truncated(value);
    oo_store_bits(dtype, payload, index, bits);
}

void oo_store_int(oo_dtype dtype, void *payload, int64_t index, int64_t value)
{
    if (dtype == OO_FLOAT) /* through double it would round twice */
        oo_store_double(dtype, payload, index, (float)value);
    else if (oo_dtype_is_float(dtype) || dtype == OO_BOOL)
        oo_store_double(dtype, payload, index, (double)value);
    else
        oo_store_bits(dtype, payload, index, (uint64_t)value);
}
