/* A record for each value or each node, by its id. Unlike an array, it takes ids that are made
 * after it, and stays small for a user that sees few of the model's. */
#pragma once

#include "base/map.h"

typedef struct {
    oo_map pages;
    size_t record_size;
    uint32_t recent_number; /* of the page last used, as neighbours are asked for together */
    char *recent_page;
} oo_id_table;

oo_id_table oo_id_table_new(oo_arena *arena, size_t record_size);
/* A record starts as zeros, and never moves. */
void *oo_id_record(oo_id_table *table, uint32_t id);
