#include "passes/analysis/id_table.h"

enum {
    RECORDS_PER_PAGE = 64
};

oo_id_table oo_id_table_new(oo_arena *arena, size_t record_size)
{
    return (oo_id_table){.pages = {.arena = arena}, .record_size = record_size};
}

void *oo_id_record(oo_id_table *table, uint32_t id)
{
    uint32_t number = id / RECORDS_PER_PAGE;
    if (!table->recent_page || table->recent_number != number) {
        void **page = oo_map_slot(&table->pages, &number, sizeof number);
        if (!*page)
            *page = oo_alloc_array(table->pages.arena, RECORDS_PER_PAGE, table->record_size);
        table->recent_number = number;
        table->recent_page = *page;
    }
    return table->recent_page + id % RECORDS_PER_PAGE * table->record_size;
}
