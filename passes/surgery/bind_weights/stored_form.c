#include "passes/surgery/bind_weights/stored_form.h"

#include <string.h>

enum {
    CHUNK = 4096 /* elements */
};

typedef struct {
    oo_source source;
    const oo_tensor *original;
    oo_dtype dtype;
} adapter;

static bool is_available(oo_ctx *ctx, const oo_source *source)
{
    return oo_tensor_available(ctx, ((const adapter *)source)->original);
}

static const oo_tensor *adapted(oo_ctx *ctx, adapter how, oo_ints dims)
{
    oo_tensor *tensor = oo_tensor_header(ctx->arena, how.dtype, dims);
    tensor->source = oo_memdup(ctx->arena, &how, sizeof how);
    return tensor;
}

bool oo_float_fits_in(oo_dtype from, oo_dtype to)
{
    return oo_dtype_is_differentiable(from) && oo_dtype_is_differentiable(to) &&
           oo_dtype_bits(from) < oo_dtype_bits(to);
}

/* The range may start and end inside an element. */
static void read_widened(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                         void *out)
{
    const adapter *how = (const adapter *)source;
    oo_dtype from = how->original->dtype;
    size_t narrow = oo_payload_size(from, 1), wide = oo_payload_size(how->dtype, 1);
    oo_arena *scratch = oo_arena_open(ctx);
    void *stored = oo_alloc_raw(scratch, CHUNK * narrow);
    char *widened = oo_alloc_raw(scratch, CHUNK * wide);
    for (size_t done = 0; done < size;) {
        uint64_t first = (offset + done) / wide;
        size_t skipped = (offset + done) % wide, count = (skipped + size - done + wide - 1) / wide;
        count = count < CHUNK ? count : CHUNK;
        oo_tensor_read(ctx, how->original, first * narrow, count * narrow, stored);
        for (int64_t i = 0; i < (int64_t)count; i++)
            oo_store_double(how->dtype, widened, i,
                            oo_float_decode(from, oo_load_bits(from, stored, i)));
        size_t taken = count * wide - skipped < size - done ? count * wide - skipped : size - done;
        memcpy((char *)out + done, widened + skipped, taken);
        done += taken;
    }
    oo_arena_close(scratch);
}

const oo_tensor *oo_widened_tensor(oo_ctx *ctx, const oo_tensor *tensor, oo_dtype to)
{
    bool computed = !tensor->data && tensor->source->computed;
    return adapted(ctx, (adapter){{read_widened, is_available, computed}, tensor, to},
                   oo_tensor_dims(tensor));
}

static void read_transposed(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                            void *out)
{
    oo_arena *scratch = oo_arena_open(ctx);
    const oo_tensor *matrix = oo_tensor_load(scratch, ((const adapter *)source)->original);
    char *whole = size == matrix->size ? out : oo_alloc_raw(scratch, matrix->size);
    size_t width = oo_payload_size(matrix->dtype, 1);
    size_t rows = (size_t)matrix->dims[0], columns = (size_t)matrix->dims[1];
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            memcpy(whole + (column * rows + row) * width,
                   (const char *)matrix->data + (row * columns + column) * width, width);
    if (whole != out)
        memcpy(out, whole + offset, size);
    oo_arena_close(scratch);
}

const oo_tensor *oo_transposed_tensor(oo_ctx *ctx, const oo_tensor *matrix)
{
    return adapted(ctx, (adapter){{read_transposed, is_available, true}, matrix, matrix->dtype},
                   OO_INTS(matrix->dims[1], matrix->dims[0]));
}
