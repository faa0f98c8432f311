/* Helpers for rules that give packed bytes the element type that they stand for. No payload is
 * read until the model is saved. */
#include "ir/graph/value_queries.h"
#include "patterns/term.h"

#include <string.h>

static bool is_narrow(int64_t dtype)
{
    int bits = dtype > OO_UNDEFINED && dtype < OO_DTYPE_COUNT ? oo_dtype_bits((oo_dtype)dtype) : 0;
    return bits && 8 % bits == 0;
}

static bool is_stored_for_one_use(const oo_value *value)
{
    return oo_stored_constant(value) && value->use_count == 1 && !value->pinned;
}

static OO_HELPER(is_own_tensor)
{
    return oo_term_int(args[0].kind == OO_TERM_VALUE && is_stored_for_one_use(args[0].value));
}

/* The rows of `padded` without their padding. Lengths count elements of `dtype`. */
typedef struct {
    oo_source source;
    const oo_tensor *padded;
    oo_dtype dtype;
    int64_t rows, padded_length, length;
} cropped_rows;

static void copy_run(oo_dtype dtype, uint8_t *to, int64_t to_index, const uint8_t *from,
                     int64_t from_index, int64_t count)
{
    int per_byte = 8 / oo_dtype_bits(dtype);
    int64_t bytes = to_index % per_byte || from_index % per_byte ? 0 : count / per_byte;
    memcpy(to + (to_index / per_byte), from + (from_index / per_byte), (size_t)bytes);
    for (int64_t i = bytes * per_byte; i < count; i++)
        oo_store_bits(dtype, to, to_index + i, oo_load_bits(dtype, from, from_index + i));
}

static void read_cropped(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                         void *out)
{
    const cropped_rows *crop = (const cropped_rows *)source;
    if (!size)
        return;
    int per_byte = 8 / oo_dtype_bits(crop->dtype);
    int64_t first = (int64_t)offset * per_byte, end = first + ((int64_t)size * per_byte);
    if (end > crop->rows * crop->length)
        end = crop->rows * crop->length;
    int64_t padding = crop->padded_length - crop->length;
    int64_t first_byte = (first + first / crop->length * padding) / per_byte;
    int64_t last_byte = (end - 1 + (end - 1) / crop->length * padding) / per_byte;

    oo_arena *scratch = oo_arena_open(ctx);
    size_t span = (size_t)(last_byte - first_byte + 1);
    uint8_t *bytes = oo_alloc_array(scratch, span, 1);
    oo_tensor_read(ctx, crop->padded, (uint64_t)first_byte, span, bytes);
    memset(out, 0, size);
    for (int64_t at = first; at < end;) {
        int64_t row = at / crop->length, row_end = (row + 1) * crop->length;
        int64_t count = (row_end < end ? row_end : end) - at;
        copy_run(crop->dtype, out, at - first, bytes,
                 at + (row * padding) - (first_byte * per_byte), count);
        at += count;
    }
    oo_arena_close(scratch);
}

static bool is_cropped_available(oo_ctx *ctx, const oo_source *source)
{
    return oo_tensor_available(ctx, ((const cropped_rows *)source)->padded);
}

/* False unless `stored` is as many rows of whole bytes as `tensor` has, and they are long enough.
 */
static bool share_payload(oo_arena *arena, oo_tensor *tensor, const oo_tensor *stored)
{
    int64_t length = tensor->dims[tensor->rank - 1], rows = tensor->count / length;
    int64_t padded_length = (int64_t)stored->size / rows * (8 / oo_dtype_bits(tensor->dtype));
    if ((int64_t)stored->size % rows || padded_length < length)
        return false;
    if (stored->storage == OO_STORED_EXTERNAL)
        tensor->storage = OO_STORED_EXTERNAL;
    if (padded_length == length) {
        tensor->data = stored->data;
        tensor->source = stored->source;
        tensor->offset = stored->offset;
        return true;
    }
    cropped_rows *crop = OO_NEW(arena, cropped_rows);
    *crop = (cropped_rows){
        {read_cropped, is_cropped_available, stored->source && stored->source->computed},
        stored,
        tensor->dtype,
        rows,
        padded_length,
        length};
    tensor->source = &crop->source;
    return true;
}

static oo_tensor *narrow_header(oo_builder *b, int64_t dtype, oo_ints dims)
{
    int64_t count = 0;
    if (!is_narrow(dtype) || !dims.count || !oo_element_count(dims, &count) || !count)
        return NULL;
    return oo_tensor_header(b->ctx->arena, (oo_dtype)dtype, dims);
}

static OO_HELPER(reinterpreted)
{
    const oo_value *old = args[0].value;
    const oo_tensor *stored = oo_constant(old);
    oo_tensor *tensor = narrow_header(b, args[1].integer, args[2].ints);
    if (!stored || !is_narrow(stored->dtype) || !tensor ||
        !share_payload(b->ctx->arena, tensor, stored))
        return oo_decline("a tensor is not a constant with the bytes for that type and shape");
    bool lifted_floats = b->lift_floats;
    b->lift_floats = true; /* a float this narrow is never taken for a parameter */
    oo_value *value = oo_build_constant(b, tensor);
    b->lift_floats = lifted_floats;
    /* Names are labels, so both may bear it until the rewrite removes the old one. */
    if (!value->name && is_stored_for_one_use(old))
        value->name = old->name;
    return oo_term_value(value);
}

typedef struct {
    oo_source source;
    const oo_tensor *tensor;
    uint8_t byte;
} repeated_byte;

static void read_repeated(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                          void *out)
{
    (void)ctx;
    const repeated_byte *fill = (const repeated_byte *)source;
    memset(out, fill->byte, size);
    int last_bits = (int)(fill->tensor->count * oo_dtype_bits(fill->tensor->dtype) % 8);
    if (size && last_bits && offset + size == fill->tensor->size)
        ((uint8_t *)out)[size - 1] &= (uint8_t)((1U << last_bits) - 1);
}

static OO_HELPER(stored_fill)
{
    oo_tensor *tensor = narrow_header(b, args[1].integer, args[2].ints);
    if (!tensor)
        return oo_decline("a filled tensor must have elements, of at most a byte each");
    repeated_byte *fill = OO_NEW(b->ctx->arena, repeated_byte);
    *fill = (repeated_byte){.source.read = read_repeated, .tensor = tensor};
    for (int i = 0; i < 8 / oo_dtype_bits(tensor->dtype); i++)
        oo_store_int(tensor->dtype, &fill->byte, i, args[0].integer);
    tensor->source = &fill->source;
    return oo_term_value(oo_build_constant(b, tensor));
}

const oo_helper oo_helpers_packed_tensors[] = {
    {"is_own_tensor", "a", is_own_tensor},
    {"reinterpreted", "viL", reinterpreted},
    {"stored_fill", "iiL", stored_fill},
    {0},
};
