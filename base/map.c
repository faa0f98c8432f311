#include "base/map.h"

#include <string.h>

/* A word at a time: uthash's own functions take a byte at a time, and keys are often long. */
static unsigned hash_bytes(const void *key, size_t size)
{
    const uint64_t odd = 0x9e3779b97f4a7c15U;
    const char *bytes = key;
    uint64_t hash = size;
    uint64_t word = 0;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = (hash ^ word) * odd;
        hash ^= hash >> 32;
    }
    for (word = 0; size; size--)
        word = word << 8 | (unsigned char)bytes[size - 1];
    hash = (hash ^ word) * odd;
    return (unsigned)(((hash ^ hash >> 32) * odd) >> 32);
}

/* The arena unwinds when memory runs out, so uthash never sees a failure. */
#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = hash_bytes(key, size))
#define uthash_malloc(size) oo_alloc_raw(map->arena, size)
#define uthash_free(pointer, size) ((void)0)
#include <uthash.h>

struct oo_map_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

void *oo_map_get(const oo_map *map, const void *key, size_t size)
{
    struct oo_map_entry *entry = NULL;
    HASH_FIND(hh, map->entries, key, size, entry);
    return entry ? entry->value : NULL;
}

/* A bucket for each key. uthash lets chains reach ten entries, and each one is a cache miss. */
static void grow(oo_map *map, UT_hash_table *table)
{
    unsigned wanted =
        map->expected > (int)table->num_items ? (unsigned)map->expected : table->num_items;
    int out_of_memory = 0;
    while (table->num_buckets < wanted && !table->noexpand && !out_of_memory)
        HASH_EXPAND_BUCKETS(hh, table, out_of_memory);
}

void **oo_map_slot(oo_map *map, const void *key, size_t size)
{
    unsigned hash = hash_bytes(key, size);
    struct oo_map_entry *entry = NULL;
    HASH_FIND_BYHASHVALUE(hh, map->entries, key, size, hash, entry);
    if (!entry) {
        entry = oo_alloc_raw(map->arena, sizeof *entry + size);
        entry->value = NULL;
        memcpy(entry->key, key, size);
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->entries, entry->key, size, hash, entry);
        if (!entry->hh.tbl) /* how uthash reports a failure */
            oo_fail_memory(oo_arena_ctx(map->arena));
        grow(map, entry->hh.tbl);
    }
    return &entry->value;
}

void *oo_map_get_name(const oo_map *map, const char *name)
{
    return oo_map_get(map, name, strlen(name));
}

void **oo_map_name_slot(oo_map *map, const char *name)
{
    return oo_map_slot(map, name, strlen(name));
}

void *oo_map_get_pointer(const oo_map *map, const void *pointer)
{
    return oo_map_get(map, &pointer, sizeof pointer);
}

void **oo_map_pointer_slot(oo_map *map, const void *pointer)
{
    return oo_map_slot(map, &pointer, sizeof pointer);
}
