/* A hash table from bytes to pointers. It cannot be iterated, so no order depends on a hash. */
#pragma once

#include "base/arena.h"

/* Start one as `oo_map map = {.arena = arena}`. Keys are copied. */
typedef struct {
    oo_arena *arena;
    struct oo_map_entry *entries;
    int expected; /* keys, if known: a table that grows by steps moves every entry each time */
} oo_map;

void *oo_map_get(const oo_map *map, const void *key, size_t size);
/* The place of the key's value, which is NULL if the key is new. It never moves. */
void **oo_map_slot(oo_map *map, const void *key, size_t size);

void *oo_map_get_name(const oo_map *map, const char *name);
void **oo_map_name_slot(oo_map *map, const char *name);
void *oo_map_get_pointer(const oo_map *map, const void *pointer);
void **oo_map_pointer_slot(oo_map *map, const void *pointer);
