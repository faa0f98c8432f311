/* Memory that is freed all at once, and the arrays and strings that live in it. */
#pragma once

#include "base/context.h"

/* A temporary arena. A failure closes it; otherwise the caller does. */
oo_arena *oo_arena_open(oo_ctx *ctx);
void oo_arena_close(oo_arena *arena);
/* Frees what was allocated, and keeps the arena. */
void oo_arena_reset(oo_arena *arena);
/* One that lasts as long as the context, for objects that should lie side by side. */
oo_arena *oo_arena_lasting(oo_ctx *ctx);
oo_ctx *oo_arena_ctx(const oo_arena *arena);

/* Never NULL, and aligned for any scalar. All but oo_alloc_raw zero the memory. */
void *oo_alloc_raw(oo_arena *arena, size_t size) __attribute__((returns_nonnull));
void *oo_alloc_array(oo_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define OO_NEW(arena, type) ((type *)oo_alloc_array((arena), 1, sizeof(type)))
#define OO_NEW_ARRAY(arena, type, count) ((type *)oo_alloc_array((arena), (count), sizeof(type)))

/* The copy is followed by a NUL. */
void *oo_memdup(oo_arena *arena, const void *data, size_t size) __attribute__((returns_nonnull));
/* NULL stays NULL. */
char *oo_strdup(oo_arena *arena, const char *text);
char *oo_format(oo_arena *arena, const char *format, ...) OO_PRINTF(2, 3);
char *oo_vformat(oo_arena *arena, const char *format, va_list arguments) OO_PRINTF(2, 0);

/* A growing array; all zeros is empty. */
#define OO_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        int count, capacity;                                                                       \
    }
#define OO_PUSH(arena, vec, ...)                                                                   \
    do {                                                                                           \
        if ((vec)->count == (vec)->capacity)                                                       \
            (vec)->items = oo_grow((arena), (vec)->items, &(vec)->capacity, sizeof *(vec)->items); \
        (vec)->items[(vec)->count] = __VA_ARGS__;                                                  \
        (vec)->count++;                                                                            \
    } while (0)
void *oo_grow(oo_arena *arena, const void *items, int *capacity, size_t item_size)
    __attribute__((returns_nonnull));

/* Bytes that may hold NULs. One more NUL always follows them. */
typedef struct {
    const char *data;
    size_t size;
} oo_bytes;

/* A list of integers, passed by value. OO_INTS lives until the end of the enclosing block. */
typedef struct {
    const int64_t *items;
    int count;
} oo_ints;
#define OO_INTS(...)                                                                               \
    ((oo_ints){(const int64_t[]){__VA_ARGS__}, OO_COUNT(((const int64_t[]){__VA_ARGS__}))})
bool oo_ints_equal(oo_ints a, oo_ints b);
bool oo_ints_contain(oo_ints list, int64_t value);
/* first, first + 1, ..., end - 1 */
oo_ints oo_ints_range(oo_arena *arena, int64_t first, int64_t end);
