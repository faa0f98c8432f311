#include "ir/eval/strides.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

oo_extent oo_extent_of(const oo_tensor *tensor)
{
    oo_extent extent = {.rank = tensor->rank};
    for (int axis = 0; axis < tensor->rank; axis++)
        extent.dims[axis] = tensor->dims[axis];
    return extent;
}

bool oo_has_extent(const oo_tensor *tensor, const oo_extent *extent)
{
    return oo_ints_equal(oo_tensor_dims(tensor), (oo_ints){extent->dims, extent->rank});
}

oo_view oo_dense_view(const oo_extent *extent)
{
    oo_view view = {0};
    int64_t stride = 1;
    for (int axis = extent->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= extent->dims[axis];
    }
    return view;
}

bool oo_broadcast_view(const oo_tensor *tensor, const oo_extent *extent, oo_view *view)
{
    int missing = extent->rank - tensor->rank;
    if (missing < 0)
        return false;
    *view = (oo_view){0};
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        int64_t dim = tensor->dims[axis];
        if (dim != 1 && dim != extent->dims[missing + axis])
            return false;
        view->strides[missing + axis] = dim == 1 ? 0 : stride;
        stride *= dim;
    }
    return true;
}

static bool continues(const oo_walk *walk, int outer, int inner)
{
    for (int i = 0; i < walk->view_count; i++)
        if (walk->views[i].strides[outer] !=
            walk->views[i].strides[inner] * walk->extent.dims[inner])
            return false;
    return true;
}

oo_walk oo_walk_start(oo_extent extent, oo_view *views, int view_count)
{
    oo_walk walk = {.extent = extent, .views = views, .view_count = view_count, .total = 1};
    int rank = 0;
    for (int axis = 0; axis < extent.rank; axis++) {
        int64_t dim = extent.dims[axis];
        walk.total *= dim;
        if (dim == 1)
            continue;
        if (rank > 0 && continues(&walk, rank - 1, axis))
            walk.extent.dims[rank - 1] *= dim;
        else
            walk.extent.dims[rank++] = dim;
        for (int i = 0; i < view_count; i++)
            views[i].strides[rank - 1] = views[i].strides[axis];
    }
    if (rank == 0)
        walk.extent.dims[rank++] = 1;
    walk.extent.rank = rank;
    return walk;
}

static void move(oo_walk *walk, int axis, int64_t distance)
{
    walk->index[axis] += distance;
    for (int i = 0; i < walk->view_count; i++)
        walk->views[i].at += distance * walk->views[i].strides[axis];
}

bool oo_walk_next(oo_walk *walk)
{
    walk->done += walk->length;
    if (walk->done >= walk->total)
        return false;
    int last = walk->extent.rank - 1;
    move(walk, last, walk->length);
    for (int axis = last; axis > 0 && walk->index[axis] == walk->extent.dims[axis]; axis--) {
        move(walk, axis, -walk->index[axis]);
        move(walk, axis - 1, 1);
    }
    int64_t left = walk->extent.dims[last] - walk->index[last];
    walk->length = left < OO_RUN ? (int)left : OO_RUN;
    return true;
}

int64_t oo_walk_step(const oo_walk *walk, int view)
{
    return walk->views[view].strides[walk->extent.rank - 1];
}

/* `rows` rows of `columns` elements. Strides count elements. */
typedef struct {
    int64_t rows, columns;
    int64_t to_row_stride, from_row_stride, from_column_stride;
} plane;

static inline void copy_rows(char *restrict to, const char *restrict from, plane p, int64_t size)
{
    for (int64_t row = 0; row < p.rows; row++)
        for (int64_t column = 0; column < p.columns; column++)
            memcpy(to + ((row * p.to_row_stride + column) * size),
                   from + ((row * p.from_row_stride + column * p.from_column_stride) * size),
                   (size_t)size);
}

/* With the size a constant in each case, the copies become single moves. */
static void copy_plane(char *to, const char *from, plane p, int64_t size)
{
    switch (size) {
    case 1:
        copy_rows(to, from, p, 1);
        break;
    case 2:
        copy_rows(to, from, p, 2);
        break;
    case 4:
        copy_rows(to, from, p, 4);
        break;
    case 8:
        copy_rows(to, from, p, 8);
        break;
    default:
        copy_rows(to, from, p, size);
    }
}

enum {
    TILE = 32,
    WIDEST_ELEMENT = 16,
    BAND_BYTES = 256 << 10,
};

#ifdef __x86_64__
/* Eight rows of eight. It only moves bits, so the result is that of the portable code. */
__attribute__((target("avx"))) static inline void transpose_eight(char *to, const char *from,
                                                                  plane p)
{
    for (int64_t half = 0; half < 2; half++) {
        __m256 in[4];
        for (int64_t i = 0; i < 4; i++) {
            __m128 low, high;
            memcpy(&low, from + (i * p.from_column_stride + 4 * half) * 4, sizeof low);
            memcpy(&high, from + ((i + 4) * p.from_column_stride + 4 * half) * 4, sizeof high);
            in[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
        }
        __m256 a = _mm256_unpacklo_ps(in[0], in[1]), b = _mm256_unpacklo_ps(in[2], in[3]);
        __m256 c = _mm256_unpackhi_ps(in[0], in[1]), d = _mm256_unpackhi_ps(in[2], in[3]);
        __m256 out[] = {_mm256_shuffle_ps(a, b, 0x44), _mm256_shuffle_ps(a, b, 0xEE),
                        _mm256_shuffle_ps(c, d, 0x44), _mm256_shuffle_ps(c, d, 0xEE)};
        for (int64_t i = 0; i < 4; i++)
            *(__m256_u *)(to + (4 * half + i) * p.to_row_stride * 4) = out[i];
    }
}

__attribute__((target("avx"))) static void transpose_full_tile_avx(char *to, const char *from,
                                                                   plane p)
{
    for (int64_t row = 0; row < TILE; row += 8)
        for (int64_t column = 0; column < TILE; column += 8)
            transpose_eight(to + (row * p.to_row_stride + column) * 4,
                            from + (row + column * p.from_column_stride) * 4, p);
}
#endif

/* For elements of four bytes. With every bound a constant, compilers vectorise this. */
static void transpose_full_tile(char *restrict to, const char *restrict from, plane p)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) {
        transpose_full_tile_avx(to, from, p);
        return;
    }
#endif
    uint32_t in[TILE][TILE], out[TILE][TILE];
    for (int64_t i = 0; i < TILE; i++)
        memcpy(in[i], from + (i * p.from_column_stride * 4), sizeof in[i]);
    for (int row = 0; row < TILE; row++)
        for (int column = 0; column < TILE; column++)
            out[row][column] = in[column][row];
    for (int64_t i = 0; i < TILE; i++)
        memcpy(to + (i * p.to_row_stride * 4), out[i], sizeof out[i]);
}

/* The rows of a weight are often a multiple of the page size apart, and then evict each other from
 * the cache. So each is read just once, into a buffer. */
static void transpose_tile(char *to, const char *from, plane tile, int64_t size)
{
    if (size == 4 && tile.rows == TILE && tile.columns == TILE) {
        transpose_full_tile(to, from, tile);
        return;
    }
    char buffer[TILE * TILE * WIDEST_ELEMENT];
    for (int64_t i = 0; i < tile.columns; i++)
        memcpy(buffer + (i * TILE * size), from + (i * tile.from_column_stride * size),
               (size_t)(tile.rows * size));
    tile.from_column_stride = TILE;
    copy_plane(to, buffer, tile, size);
}

/* For a plane whose source is consecutive from row to row. */
static void copy_tiled(char *to, const char *from, plane whole, int64_t size)
{
    for (int64_t row = 0; row < whole.rows; row += TILE)
        for (int64_t column = 0; column < whole.columns; column += TILE) {
            plane tile = whole;
            tile.rows = whole.rows - row < TILE ? whole.rows - row : TILE;
            tile.columns = whole.columns - column < TILE ? whole.columns - column : TILE;
            transpose_tile(to + ((row * whole.to_row_stride + column) * size),
                           from + ((row + column * whole.from_column_stride) * size), tile, size);
        }
}

void oo_transpose_stored(oo_arena *scratch, const oo_tensor *matrix, void *to)
{
    int64_t size = (int64_t)oo_element_size(matrix->dtype);
    int64_t rows = matrix->dims[0], row_bytes = matrix->dims[1] * size;
    int64_t band_rows = (BAND_BYTES / row_bytes / TILE + 1) * TILE;
    char *band = oo_alloc_raw(scratch, (size_t)((band_rows < rows ? band_rows : rows) * row_bytes));
    for (int64_t first = 0; first < rows; first += band_rows) {
        int64_t count = rows - first < band_rows ? rows - first : band_rows;
        oo_tensor_read(oo_arena_ctx(scratch), matrix, (uint64_t)(first * row_bytes),
                       (size_t)(count * row_bytes), band);
        plane whole = {matrix->dims[1], count, rows, 1, matrix->dims[1]};
        copy_tiled((char *)to + (first * size), band, whole, size);
    }
}

/* The source is consecutive along `row_axis`, and the result along the last axis. */
static void copy_transposed(const oo_tensor *from, oo_extent extent, oo_view view, int row_axis,
                            char *to)
{
    int last = extent.rank - 1;
    int64_t size = (int64_t)oo_element_size(from->dtype);
    oo_view views[] = {view, oo_dense_view(&extent)};
    plane whole = {extent.dims[row_axis], extent.dims[last], views[1].strides[row_axis], 1,
                   view.strides[last]};
    extent.dims[row_axis] = extent.dims[last] = 1;
    for (oo_walk walk = oo_walk_start(extent, views, 2); oo_walk_next(&walk);)
        for (int i = 0; i < walk.length; i++) {
            int64_t source = views[0].at + i * oo_walk_step(&walk, 0);
            int64_t target = views[1].at + i * oo_walk_step(&walk, 1);
            copy_tiled(to + (target * size), (const char *)from->data + (source * size), whole,
                       size);
        }
}

void oo_copy_view(const oo_tensor *from, oo_extent extent, oo_view view, void *to)
{
    oo_walk walk = oo_walk_start(extent, &view, 1);
    int64_t size = (int64_t)oo_element_size(from->dtype), step = oo_walk_step(&walk, 0);
    for (int axis = 0; size && step > 1 && axis < walk.extent.rank - 1; axis++)
        if (view.strides[axis] == 1) {
            copy_transposed(from, walk.extent, view, axis, to);
            return;
        }
    while (oo_walk_next(&walk)) {
        if (step == 1)
            oo_copy_elements(from->dtype, to, walk.done, from->data, view.at, walk.length);
        else if (size)
            copy_plane((char *)to + (walk.done * size), (const char *)from->data + (view.at * size),
                       (plane){.rows = 1, .columns = walk.length, .from_column_stride = step},
                       size);
        else
            for (int i = 0; i < walk.length; i++)
                oo_copy_elements(from->dtype, to, walk.done + i, from->data, view.at + i * step, 1);
    }
}
