#include "passes/adapters/merged_matrix.h"

#include <string.h>

/* left times right, which is added to the weight from some row and column on. */
typedef struct {
    int64_t first_row, rows, first_column, columns, rank;
    const double *left, *right; /* [rows, rank] and [rank, columns] */
} patch;

typedef struct {
    oo_source source;
    const oo_tensor *base;
    OO_VEC(patch) patches;
} merged;

/* `sums` stands for `count` elements of a row, from `column` on. */
static void add_patch(const patch *p, int64_t row, int64_t column, int64_t count, double *sums)
{
    int64_t start = column > p->first_column ? column : p->first_column;
    int64_t end = column + count < p->first_column + p->columns ? column + count
                                                                : p->first_column + p->columns;
    if (row < p->first_row || row >= p->first_row + p->rows)
        return;
    for (int64_t k = 0; k < p->rank; k++) {
        double factor = p->left[(row - p->first_row) * p->rank + k];
        const double *right = p->right + k * p->columns;
        for (int64_t i = start; i < end; i++)
            sums[i - column] += factor * right[i - p->first_column];
    }
}

static void add_to_elements(const merged *m, void *elements, int64_t first, int64_t count,
                            double *sums)
{
    const oo_tensor piece = {.dtype = m->base->dtype, .count = count, .data = elements};
    int64_t width = m->base->dims[1];
    for (int64_t done = 0, length; done < count; done += length) {
        int64_t row = (first + done) / width, column = (first + done) % width;
        length = width - column < count - done ? width - column : count - done;
        memset(sums, 0, (size_t)length * sizeof *sums);
        for (int k = 0; k < m->patches.count; k++)
            add_patch(&m->patches.items[k], row, column, length, sums);
        for (int64_t i = 0; i < length; i++)
            if (sums[i] != 0) /* -0 stays */
                oo_store_double(piece.dtype, elements, done + i,
                                oo_tensor_double(&piece, done + i) + sums[i]);
    }
}

static void read_merged(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                        void *out)
{
    const merged *m = (const merged *)source;
    size_t unit = oo_payload_size(m->base->dtype, 1), skipped = offset % unit;
    size_t count = (skipped + size + unit - 1) / unit;
    oo_arena *scratch = oo_arena_open(ctx);
    char *elements = oo_alloc_raw(scratch, count * unit);
    oo_tensor_read(ctx, m->base, offset - skipped, count * unit, elements);
    add_to_elements(m, elements, (int64_t)(offset / unit), (int64_t)count,
                    OO_NEW_ARRAY(scratch, double, m->base->dims[1]));
    memcpy(out, elements + skipped, size);
    oo_arena_close(scratch);
}

static bool is_available(oo_ctx *ctx, const oo_source *source)
{
    return oo_tensor_available(ctx, ((const merged *)source)->base);
}

static const double *as_doubles(oo_ctx *ctx, const oo_tensor *matrix, bool transposed, double scale)
{
    oo_arena *scratch = oo_arena_open(ctx);
    matrix = oo_tensor_load(scratch, matrix);
    double *numbers = OO_NEW_ARRAY(ctx->arena, double, matrix->count);
    int64_t rows = matrix->dims[0], columns = matrix->dims[1];
    for (int64_t i = 0; i < matrix->count; i++)
        numbers[transposed ? i % columns * rows + i / columns : i] =
            oo_tensor_double(matrix, i) * scale;
    oo_arena_close(scratch);
    return numbers;
}

static patch patch_of(oo_ctx *ctx, const oo_adapter *adapter)
{
    const oo_tensor *a = adapter->a->initializer, *b = adapter->b->initializer;
    int64_t rank = a->dims[0], in = a->dims[1], out = b->dims[0];
    bool transposed = !adapter->outputs_are_rows;
    const double *down = as_doubles(ctx, a, transposed, 1);
    const double *up = as_doubles(ctx, b, transposed, adapter->alpha / (double)rank);
    return transposed ? (patch){0, in, adapter->offset, out, rank, down, up}
                      : (patch){adapter->offset, out, 0, in, rank, up, down};
}

const oo_tensor *oo_merged_matrix(oo_ctx *ctx, oo_adapters adapters)
{
    merged *m = OO_NEW(ctx->arena, merged);
    m->base = adapters.items[0].weight->initializer;
    m->source =
        (oo_source){read_merged, is_available, m->base->source && m->base->source->computed};
    for (int i = 0; i < adapters.count; i++)
        OO_PUSH(ctx->arena, &m->patches, patch_of(ctx, &adapters.items[i]));
    oo_tensor *tensor = oo_memdup(ctx->arena, m->base, sizeof *tensor);
    tensor->data = NULL;
    tensor->source = &m->source;
    tensor->offset = 0;
    if (tensor->storage == OO_STORED_TYPED)
        tensor->storage = OO_STORED_RAW;
    return tensor;
}
