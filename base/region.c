#include "base/region.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20,
    FIRST_BLOCK = 8 << 10,
    LARGEST_SMALL_BLOCK = 256 << 10, /* the next is a huge page */
    LARGEST_BLOCK = 4 * HUGE_PAGE
};

typedef struct oo_block {
    struct oo_block *older;
    size_t size;
    char data[];
} block;

static void *system_allocate(void *user, size_t size)
{
    (void)user;
#ifdef MADV_HUGEPAGE
    /* On large graphs, faults and address translation for small pages cost as much as the work. */
    if (size >= HUGE_PAGE) {
        void *memory = NULL;
        if (posix_memalign(&memory, HUGE_PAGE, size) != 0)
            return NULL;
        (void)madvise(memory, size - size % HUGE_PAGE, MADV_HUGEPAGE);
        return memory;
    }
#endif
    return malloc(size);
}

static void system_release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

oo_allocator oo_system_allocator(void)
{
    return (oo_allocator){system_allocate, system_release, NULL};
}

void oo_region_start(oo_region *region, const oo_allocator *allocator)
{
    region->allocator = allocator;
    region->next = region->inline_data;
    region->left = OO_REGION_INLINE_SIZE;
    region->block_size = FIRST_BLOCK;
    region->blocks = NULL;
    OO_POISON(region->inline_data, OO_REGION_INLINE_SIZE);
}

void oo_region_free(oo_region *region)
{
    while (region->blocks) {
        block *newest = region->blocks;
        region->blocks = newest->older;
        OO_UNPOISON(newest->data, newest->size);
        region->allocator->release(region->allocator->user, newest);
    }
    OO_UNPOISON(region->inline_data, OO_REGION_INLINE_SIZE);
}

static char *add_block(oo_region *region, size_t size)
{
    block *fresh = region->allocator->allocate(region->allocator->user, sizeof *fresh + size);
    if (!fresh)
        return NULL;
    fresh->older = region->blocks;
    fresh->size = size;
    region->blocks = fresh;
    OO_POISON(fresh->data, size);
    return fresh->data;
}

static bool make_room(oo_region *region)
{
    char *room = add_block(region, region->block_size - sizeof(block));
    if (!room)
        return false;
    region->next = room;
    region->left = region->block_size - sizeof(block);
    if (region->block_size == LARGEST_SMALL_BLOCK)
        region->block_size = HUGE_PAGE;
    else if (region->block_size < LARGEST_BLOCK)
        region->block_size *= 2;
    return true;
}

void *oo_region_alloc(oo_region *region, size_t size)
{
    if (oo_region_has_room(region, size))
        return oo_region_cut(region, size);
    if (size <= region->block_size / 4)
        return make_room(region) ? oo_region_cut(region, size) : NULL;
    char *memory = size <= SIZE_MAX / 2 ? add_block(region, oo_region_padded(size)) : NULL;
    if (memory)
        OO_UNPOISON(memory, size);
    return memory;
}

char *oo_region_copy(oo_region *region, const void *data, size_t size)
{
    char *copy = oo_region_alloc(region, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *oo_region_format(oo_region *region, const char *format, va_list arguments)
{
    char small[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(small, sizeof small, format, again);
    va_end(again);
    if (length < 0)
        return NULL;
    if ((size_t)length < sizeof small)
        return oo_region_copy(region, small, (size_t)length);
    char *text = oo_region_alloc(region, (size_t)length + 1);
    if (text)
        (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}
