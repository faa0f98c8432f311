#include "string_list.h"

#include <string.h>

void append_string(console *c, string_list *list, const char *text)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 8;
        const char **items = allocate(c, list->capacity, sizeof *items);
        if (list->count > 0)
            memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
    }
    list->items[list->count++] = text;
}
