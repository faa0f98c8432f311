/* Constant tensors. They are immutable and shared, and large ones stay on disk until asked for. */
#pragma once

#include "ir/types/dtype.h"
#include "ir/types/notes.h"

/* Where a payload that is not in memory comes from: a file, or a recipe that computes it. */
typedef struct oo_source oo_source;
struct oo_source {
    void (*read)(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size, void *out);
    /* False when `read` would fail for want of a file. NULL means always available. */
    bool (*available)(oo_ctx *ctx, const oo_source *source);
    /* Each read computes the whole payload, so ask for all of it at once. */
    bool computed;
};

/* How a tensor was stored, and so how it will be written. */
typedef enum {
    OO_STORED_RAW,   /* raw_data */
    OO_STORED_TYPED, /* float_data, int32_data and so on */
    OO_STORED_EXTERNAL,
} oo_storage;

typedef struct oo_tensor {
    oo_dtype dtype;
    int rank;
    const int64_t *dims;
    int64_t count; /* elements */
    size_t size;   /* bytes of payload */
    /* The payload, laid out as raw_data, or for strings an array of oo_bytes; or NULL and `size`
     * bytes of `source` at `offset`. */
    const void *data;
    const oo_source *source;
    uint64_t offset;
    oo_storage storage;
    const char *name; /* of a tensor in an attribute; an initializer has its value's name */
    const oo_notes *notes;
} oo_tensor;

typedef struct {
    const oo_tensor *values, *indices;
    oo_ints dims;
    const oo_notes *notes;
} oo_sparse;

/* False if a dimension is negative or the product, in bits of the widest type, overflows. */
bool oo_element_count(oo_ints dims, int64_t *count);
size_t oo_payload_size(oo_dtype dtype, int64_t count);

/* A tensor with no payload yet. Copies `dims`, and fails if they are not a valid shape. */
oo_tensor *oo_tensor_header(oo_arena *arena, oo_dtype dtype, oo_ints dims);
/* A tensor of zeros, to be filled through `*payload` before it is shared. */
oo_tensor *oo_tensor_new(oo_arena *arena, oo_dtype dtype, oo_ints dims, void **payload);
const oo_tensor *oo_tensor_filled(oo_arena *arena, oo_dtype dtype, oo_ints dims, double value);
const oo_tensor *oo_tensor_of_ints(oo_arena *arena, oo_dtype dtype, oo_ints dims,
                                   const int64_t *values);
const oo_tensor *oo_tensor_of_doubles(oo_arena *arena, oo_dtype dtype, oo_ints dims,
                                      const double *values);
/* The same payload, unread, under other dimensions of the same product. */
const oo_tensor *oo_tensor_reshaped(oo_arena *arena, const oo_tensor *tensor, oo_ints dims);

oo_ints oo_tensor_dims(const oo_tensor *tensor);
bool oo_tensor_available(oo_ctx *ctx, const oo_tensor *tensor);
/* Copies part of the payload. Not for strings. */
void oo_tensor_read(oo_ctx *ctx, const oo_tensor *tensor, uint64_t offset, size_t size, void *out);
/* The tensor itself if it is in memory, else a copy that is, in `arena`. */
const oo_tensor *oo_tensor_load(oo_arena *arena, const oo_tensor *tensor);
/* Same type, shape and bits. Reads only as far as the first difference; a payload that is not
 * available equals only itself. */
bool oo_tensor_equal(oo_ctx *ctx, const oo_tensor *a, const oo_tensor *b);

/* Elements of an in-memory payload of any real type. Integers wrap; floats round. */
uint64_t oo_load_bits(oo_dtype dtype, const void *payload, int64_t index);
void oo_store_bits(oo_dtype dtype, void *payload, int64_t index, uint64_t bits);
double oo_tensor_double(const oo_tensor *tensor, int64_t index);
int64_t oo_tensor_int(const oo_tensor *tensor, int64_t index);
void oo_store_double(oo_dtype dtype, void *payload, int64_t index, double value);
void oo_store_int(oo_dtype dtype, void *payload, int64_t index, int64_t value);
