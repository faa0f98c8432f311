#include "passes/analysis/weights/zero_patterns.h"

#include "passes/analysis/weights/masks_and_tables.h"

#include <math.h>

enum {
    CHANCE_ZEROS = 4096, /* rounding leaves fewer than one zero in so many elements */
    UNUSED_LINES = 16,   /* padding and dead units fill less than one part in so many */
    SMALLEST_MASK = 3,   /* hidden elements; one alone makes no triangle */
};

/* The elements fall into groups, such as rows or diagonals. */
typedef struct {
    int64_t count;
    int64_t (*of)(const oo_tensor *tensor, int64_t index);
    bool *is_kept; /* some element of the group is not zero */
} grouping;

static int64_t taps_of(const oo_tensor *tensor)
{
    return tensor->count / tensor->dims[0] / tensor->dims[1];
}

static int64_t row_of(const oo_tensor *tensor, int64_t index)
{
    return index / (tensor->count / tensor->dims[0]);
}

static int64_t column_of(const oo_tensor *tensor, int64_t index)
{
    return index / taps_of(tensor) % tensor->dims[1];
}

static int64_t tap_of(const oo_tensor *tensor, int64_t index)
{
    return index % taps_of(tensor);
}

static int64_t diagonal_of(const oo_tensor *tensor, int64_t index)
{
    return column_of(tensor, index) - row_of(tensor, index) + tensor->dims[0] - 1;
}

static bool is_zero(const oo_tensor *tensor, int64_t index)
{
    return oo_tensor_double(tensor, index) == 0;
}

static grouping find_kept(oo_arena *arena, const oo_tensor *tensor, grouping groups)
{
    groups.is_kept = OO_NEW_ARRAY(arena, bool, groups.count);
    for (int64_t i = 0; i < tensor->count; i++)
        groups.is_kept[groups.of(tensor, i)] |= !is_zero(tensor, i);
    return groups;
}

static int64_t count_scattered(oo_arena *arena, const oo_tensor *tensor)
{
    grouping rows = find_kept(arena, tensor, (grouping){tensor->dims[0], row_of, NULL});
    grouping columns = find_kept(arena, tensor, (grouping){tensor->dims[1], column_of, NULL});
    int64_t count = 0;
    for (int64_t i = 0; i < tensor->count; i++)
        count += is_zero(tensor, i) && rows.is_kept[row_of(tensor, i)] &&
                 columns.is_kept[column_of(tensor, i)];
    return count;
}

static int count_changes(grouping groups)
{
    int changes = 0;
    for (int64_t i = 1; i < groups.count; i++)
        changes += groups.is_kept[i] != groups.is_kept[i - 1];
    return changes;
}

static const oo_tensor *find_regular_mask(oo_arena *arena, const oo_tensor *tensor, bool is_kernel,
                                          int64_t zeros)
{
    if (!is_kernel && tensor->rank != 2)
        return NULL;
    grouping diagonals = {tensor->dims[0] + tensor->dims[1] - 1, diagonal_of, NULL};
    grouping groups =
        find_kept(arena, tensor, is_kernel ? (grouping){taps_of(tensor), tap_of, NULL} : diagonals);
    int64_t hidden = 0;
    for (int64_t i = 0; i < tensor->count; i++)
        hidden += !groups.is_kept[groups.of(tensor, i)];
    if (hidden < SMALLEST_MASK || zeros - hidden > tensor->count / CHANCE_ZEROS ||
        (!is_kernel && count_changes(groups) != 1))
        return NULL;
    void *payload;
    oo_tensor *mask =
        oo_tensor_new(oo_arena_ctx(arena)->arena, OO_BOOL, oo_tensor_dims(tensor), &payload);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_int(OO_BOOL, payload, i, groups.is_kept[groups.of(tensor, i)]);
    return mask;
}

/* At most one number, once in each row or column. */
static bool is_like_identity(const oo_tensor *tensor, int64_t zeros)
{
    int64_t longest = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        longest = tensor->dims[axis] > longest ? tensor->dims[axis] : longest;
    if (tensor->count - zeros > longest)
        return false;
    double number = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        double element = oo_tensor_double(tensor, i);
        if (element != 0 && number != 0 && element != number)
            return false;
        number = element != 0 ? element : number;
    }
    return true;
}

static oo_zero_pattern read_pattern(oo_arena *arena, const oo_tensor *tensor, bool is_kernel)
{
    oo_zero_pattern pattern = {0};
    int64_t zeros = 0, by_chance = tensor->count / CHANCE_ZEROS;
    for (int64_t i = 0; i < tensor->count; i++) {
        double element = oo_tensor_double(tensor, i);
        zeros += element == 0;
        pattern.has_negative_zero |= element == 0 && signbit(element);
    }
    pattern.looks_initial = zeros > by_chance && is_like_identity(tensor, zeros);
    if (zeros <= by_chance || pattern.looks_initial)
        return pattern;
    pattern.is_scattered = tensor->rank < 2 || count_scattered(arena, tensor) > by_chance;
    pattern.regular_mask = find_regular_mask(arena, tensor, is_kernel, zeros);
    pattern.is_telling =
        pattern.is_scattered || pattern.has_negative_zero || zeros > tensor->count / UNUSED_LINES;
    return pattern;
}

oo_zero_pattern oo_zero_pattern_of(oo_ctx *ctx, const oo_tensor *tensor, bool is_kernel)
{
    if (!oo_tensor_available(ctx, tensor) ||
        (oo_can_peek(ctx, tensor) && !oo_sample_has_zero(ctx, tensor)))
        return (oo_zero_pattern){0};
    oo_arena *arena = oo_arena_open(ctx);
    oo_zero_pattern pattern =
        read_pattern(arena, oo_tensor_load(arena, tensor), is_kernel && tensor->rank > 2);
    oo_arena_close(arena);
    return pattern;
}

const oo_tensor *oo_mask_of_zeros(oo_ctx *ctx, const oo_tensor *tensor)
{
    oo_arena *arena = oo_arena_open(ctx);
    const oo_tensor *loaded = oo_tensor_load(arena, tensor);
    void *payload;
    oo_tensor *mask = oo_tensor_new(ctx->arena, OO_BOOL, oo_tensor_dims(tensor), &payload);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_int(OO_BOOL, payload, i, !is_zero(loaded, i));
    oo_arena_close(arena);
    return mask;
}
