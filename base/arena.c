#include "base/arena.h"

#include <limits.h>
#include <string.h>

void oo_arena_reset(oo_arena *arena)
{
    oo_region_free(&arena->region);
    oo_region_start(&arena->region, &arena->ctx->allocator);
}

oo_arena *oo_arena_open(oo_ctx *ctx)
{
    oo_arena *arena = oo_require_memory(ctx, oo_arena_create(ctx));
    oo_defer(ctx, &arena->cleanup, oo_arena_destroy, arena);
    return arena;
}

oo_arena *oo_arena_lasting(oo_ctx *ctx)
{
    oo_cleanup *closer = OO_NEW(ctx->arena, oo_cleanup);
    oo_arena *arena = oo_require_memory(ctx, oo_arena_create(ctx));
    oo_on_close(ctx, closer, oo_arena_destroy, arena);
    return arena;
}

void oo_arena_close(oo_arena *arena)
{
    oo_cleanup_run(arena->ctx, &arena->cleanup);
}

oo_ctx *oo_arena_ctx(const oo_arena *arena)
{
    return arena->ctx;
}

void *oo_alloc_raw(oo_arena *arena, size_t size)
{
    if (oo_region_has_room(&arena->region, size))
        return oo_region_cut(&arena->region, size);
    return oo_require_memory(arena->ctx, oo_region_alloc(&arena->region, size));
}

void *oo_alloc_array(oo_arena *arena, size_t count, size_t size)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total))
        oo_fail_memory(arena->ctx);
    return memset(oo_alloc_raw(arena, total), 0, total);
}

void *oo_memdup(oo_arena *arena, const void *data, size_t size)
{
    return oo_require_memory(arena->ctx, oo_region_copy(&arena->region, data, size));
}

char *oo_strdup(oo_arena *arena, const char *text)
{
    return text ? oo_memdup(arena, text, strlen(text)) : NULL;
}

char *oo_vformat(oo_arena *arena, const char *format, va_list arguments)
{
    return oo_require_memory(arena->ctx, oo_region_format(&arena->region, format, arguments));
}

char *oo_format(oo_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = oo_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *oo_grow(oo_arena *arena, const void *items, int *capacity, size_t item_size)
{
    if (*capacity > INT_MAX / 2)
        oo_fail_memory(arena->ctx);
    int larger = *capacity ? *capacity * 2 : 4;
    void *grown = oo_alloc_raw(arena, (size_t)larger * item_size);
    if (*capacity)
        memcpy(grown, items, (size_t)*capacity * item_size);
    *capacity = larger;
    return grown;
}

bool oo_ints_equal(oo_ints a, oo_ints b)
{
    return a.count == b.count && (!a.count || !memcmp(a.items, b.items, a.count * sizeof *a.items));
}

bool oo_ints_contain(oo_ints list, int64_t value)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == value)
            return true;
    return false;
}

oo_ints oo_ints_range(oo_arena *arena, int64_t first, int64_t end)
{
    uint64_t count = end > first ? (uint64_t)end - (uint64_t)first : 0;
    if (count > INT_MAX)
        oo_fail_memory(arena->ctx);
    int64_t *items = OO_NEW_ARRAY(arena, int64_t, count);
    for (int i = 0; i < (int)count; i++)
        items[i] = first + i;
    return (oo_ints){items, (int)count};
}
