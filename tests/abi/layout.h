/* The numbers that compiled code depends on. layout.c is compiled once against each header. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name; /* NULL after the last */
    size_t value;
} layout_fact;

extern const layout_fact released_layout[], todays_layout[];
