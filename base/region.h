/* Memory that is cut from growing blocks and freed all at once. It lies beneath contexts and their
 * arenas, so it cannot fail through them: each function returns NULL when out of memory. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* Under AddressSanitizer each allocation is fenced, so that overruns inside a block show. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define OO_FENCED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(OO_FENCED)
#include <sanitizer/asan_interface.h>
#define OO_FENCE 8
#define OO_POISON ASAN_POISON_MEMORY_REGION
#define OO_UNPOISON ASAN_UNPOISON_MEMORY_REGION
#else
#define OO_FENCE 0
#define OO_POISON(address, size) ((void)0)
#define OO_UNPOISON(address, size) ((void)0)
#endif

enum {
    OO_REGION_ALIGNMENT = 8,
    OO_REGION_INLINE_SIZE = 896
};

typedef struct {
    void *(*allocate)(void *user, size_t size);
    void (*release)(void *user, void *block);
    void *user;
} oo_allocator;

/* malloc, with huge pages for large blocks. */
oo_allocator oo_system_allocator(void);

/* It must stay in place until it is freed. */
typedef struct {
    const oo_allocator *allocator;
    char *next;
    size_t left, block_size;
    struct oo_block *blocks;
    char inline_data[OO_REGION_INLINE_SIZE]; /* so that a small region needs no block */
} oo_region;

void oo_region_start(oo_region *region, const oo_allocator *allocator);
void oo_region_free(oo_region *region);

static inline size_t oo_region_padded(size_t size)
{
    return (size + OO_FENCE + OO_REGION_ALIGNMENT - 1) & ~(size_t)(OO_REGION_ALIGNMENT - 1);
}

static inline bool oo_region_has_room(const oo_region *region, size_t size)
{
    return size <= region->left && oo_region_padded(size) <= region->left;
}

/* Only where the region has room. It is inline because most allocations are no more than this. */
static inline void *oo_region_cut(oo_region *region, size_t size)
{
    char *memory = region->next;
    region->next += oo_region_padded(size);
    region->left -= oo_region_padded(size);
    OO_UNPOISON(memory, size);
    return memory;
}

void *oo_region_alloc(oo_region *region, size_t size);
/* The copy is followed by a NUL. */
char *oo_region_copy(oo_region *region, const void *data, size_t size);
char *oo_region_format(oo_region *region, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
