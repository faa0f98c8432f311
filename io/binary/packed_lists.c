#include "io/binary/packed_lists.h"

#include "base/strings.h"

#include <string.h>

enum {
    CHUNK_SIZE = 8192
};

typedef struct {
    oo_source source;
    const oo_source *file;
    oo_span span;
    size_t bits;    /* of payload for each entry */
    uint64_t count; /* entries */
    const char *name;
} packed_list;

static _Noreturn void refuse(oo_ctx *ctx, const packed_list *list)
{
    oo_fail(ctx, OO_ERROR_MODEL, "tensor %s does not hold the values that its shape and type need",
            oo_quoted(ctx->arena, list->name ? list->name : ""));
}

/* Adds to `out`, which holds zeros at first, what entry `index` has of its bytes. */
static void place_entry(const packed_list *list, uint64_t index, uint64_t entry, uint64_t offset,
                        size_t size, uint8_t *out)
{
    size_t shift = index * list->bits % 8;
    uint64_t place = index * list->bits / 8 - offset; /* wraps before `offset` */
    entry = (entry & UINT64_MAX >> (64 - list->bits)) << shift;
    for (size_t bit = 0; bit < shift + list->bits; bit += 8, place++)
        if (place < size)
            out[place] |= (uint8_t)(entry >> bit);
}

/* Stores the payload's bytes from `offset` on, as far as `size`, and returns the entry count. */
static uint64_t unpack(oo_ctx *ctx, const packed_list *list, uint64_t offset, size_t size,
                       uint8_t *out)
{
    uint8_t chunk[CHUNK_SIZE];
    uint64_t count = 0;
    uint64_t entry = 0;
    int shift = 0;
    for (uint64_t at = list->span.begin; at < list->span.end; at += CHUNK_SIZE) {
        size_t length = list->span.end - at < CHUNK_SIZE ? list->span.end - at : CHUNK_SIZE;
        list->file->read(ctx, list->file, at, length, chunk);
        for (size_t i = 0; i < length; i++) {
            if (shift >= 64)
                refuse(ctx, list);
            entry |= (uint64_t)(chunk[i] & 0x7F) << shift;
            shift += 7;
            if (chunk[i] >= 0x80)
                continue;
            place_entry(list, count++, entry, offset, size, out);
            entry = 0;
            shift = 0;
        }
    }
    if (shift)
        refuse(ctx, list);
    return count;
}

static void read_packed(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                        void *out)
{
    const packed_list *list = (const packed_list *)source;
    memset(out, 0, size);
    if (unpack(ctx, list, offset, size, out) != list->count)
        refuse(ctx, list);
}

void oo_defer_packed(oo_ctx *ctx, oo_tensor *tensor, const oo_source *file, oo_span span,
                     const char *name)
{
    size_t width = oo_typed_width(tensor->dtype);
    bool straddles = oo_dtype_straddles_bytes(tensor->dtype);
    size_t bits = straddles ? (size_t)oo_dtype_bits(tensor->dtype) : 8 * width;
    packed_list *list = OO_NEW(ctx->arena, packed_list);
    *list = (packed_list){{.read = read_packed, .computed = true}, file, span, bits, 0, name};
    if (!oo_dtype_bits(tensor->dtype))
        tensor->size = unpack(ctx, list, 0, 0, NULL) * width;
    list->count = straddles ? (uint64_t)tensor->count : tensor->size / width;
    if (list->count > span.end - span.begin) /* before anyone makes room for them */
        refuse(ctx, list);
    tensor->source = &list->source;
    tensor->storage = OO_STORED_TYPED;
}

bool oo_is_packed(const oo_source *source)
{
    return source->read == read_packed;
}
