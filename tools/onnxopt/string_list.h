/* A growing list of strings, which lasts until the command ends. */
#pragma once

#include "console.h"

/* All zeros is empty. */
typedef struct {
    const char **items;
    int count, capacity;
} string_list;

/* The text is not copied. */
void append_string(console *c, string_list *list, const char *text);
