#include "base/arena.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Under AddressSanitizer each allocation is fenced, so that overruns inside a block show. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define OO_FENCED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(OO_FENCED)
#include <sanitizer/asan_interface.h>
enum {
    FENCE = 8
};
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
enum {
    FENCE = 0
};
#endif

enum {
    ALIGNMENT = 8,
    INLINE_SIZE = 896,
    FIRST_BLOCK = 8 << 10,
    LARGEST_SMALL_BLOCK = 256 << 10, /* the next is a huge page */
    LARGEST_BLOCK = 4 * OO_HUGE_PAGE
};

typedef struct block {
    struct block *older;
    size_t size;
    char data[];
} block;

struct oo_arena {
    oo_ctx *ctx;
    oo_cleanup cleanup;
    char *next;
    size_t left, block_size;
    block *blocks;
    char inline_data[INLINE_SIZE]; /* so that a small arena costs one allocation */
};

static void release_blocks(oo_arena *arena)
{
    const oo_allocator *allocator = &arena->ctx->allocator;
    while (arena->blocks) {
        block *newest = arena->blocks;
        arena->blocks = newest->older;
        ASAN_UNPOISON_MEMORY_REGION(newest->data, newest->size);
        allocator->release(allocator->user, newest);
    }
}

void oo_arena_reset(oo_arena *arena)
{
    release_blocks(arena);
    arena->next = arena->inline_data;
    arena->left = INLINE_SIZE;
    arena->block_size = FIRST_BLOCK;
    ASAN_POISON_MEMORY_REGION(arena->inline_data, INLINE_SIZE);
}

oo_arena *oo_arena_create(oo_ctx *ctx)
{
    oo_arena *arena = ctx->allocator.allocate(ctx->allocator.user, sizeof *arena);
    if (arena) {
        arena->ctx = ctx;
        arena->blocks = NULL;
        oo_arena_reset(arena);
    }
    return arena;
}

void oo_arena_destroy(void *arena)
{
    oo_arena *self = arena;
    release_blocks(self);
    ASAN_UNPOISON_MEMORY_REGION(self->inline_data, INLINE_SIZE);
    self->ctx->allocator.release(self->ctx->allocator.user, self);
}

oo_arena *oo_arena_open(oo_ctx *ctx)
{
    oo_arena *arena = oo_arena_create(ctx);
    if (!arena)
        oo_fail_memory(ctx);
    oo_defer(ctx, &arena->cleanup, oo_arena_destroy, arena);
    return arena;
}

oo_arena *oo_arena_lasting(oo_ctx *ctx)
{
    oo_cleanup *closer = OO_NEW(ctx->arena, oo_cleanup);
    oo_arena *arena = oo_arena_create(ctx);
    if (!arena)
        oo_fail_memory(ctx);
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

static char *add_block(oo_arena *arena, size_t size)
{
    const oo_allocator *allocator = &arena->ctx->allocator;
    block *fresh = allocator->allocate(allocator->user, sizeof *fresh + size);
    if (!fresh)
        oo_fail_memory(arena->ctx);
    fresh->older = arena->blocks;
    fresh->size = size;
    arena->blocks = fresh;
    ASAN_POISON_MEMORY_REGION(fresh->data, size);
    return fresh->data;
}

static size_t padded(size_t size)
{
    return (size + FENCE + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
}

static void *take(oo_arena *arena, size_t size)
{
    char *memory = arena->next;
    arena->next += padded(size);
    arena->left -= padded(size);
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

__attribute__((noinline)) static void *take_from_new_block(oo_arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        oo_fail_memory(arena->ctx);
    if (size > arena->block_size / 4) {
        char *memory = add_block(arena, padded(size));
        ASAN_UNPOISON_MEMORY_REGION(memory, size);
        return memory;
    }
    arena->next = add_block(arena, arena->block_size - sizeof(block));
    arena->left = arena->block_size - sizeof(block);
    if (arena->block_size == LARGEST_SMALL_BLOCK)
        arena->block_size = OO_HUGE_PAGE;
    else if (arena->block_size < LARGEST_BLOCK)
        arena->block_size *= 2;
    return take(arena, size);
}

void *oo_alloc_raw(oo_arena *arena, size_t size)
{
    bool fits = size <= arena->left && padded(size) <= arena->left;
    return fits ? take(arena, size) : take_from_new_block(arena, size);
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
    char *copy = oo_alloc_raw(arena, size + 1);
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *oo_strdup(oo_arena *arena, const char *text)
{
    return text ? oo_memdup(arena, text, strlen(text)) : NULL;
}

char *oo_vformat(oo_arena *arena, const char *format, va_list arguments)
{
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(small, sizeof small, format, again);
    va_end(again);
    if (length < 0)
        oo_fail_memory(arena->ctx);
    if ((size_t)length < sizeof small)
        return oo_memdup(arena, small, (size_t)length);
    char *text = oo_alloc_raw(arena, (size_t)length + 1);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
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
