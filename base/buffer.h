/* A growing string of bytes. */
#pragma once

#include "base/arena.h"

/* Start one as `oo_buffer text = {.arena = arena}`. */
typedef struct {
    oo_arena *arena;
    char *data;
    size_t size, capacity;
} oo_buffer;

void oo_append(oo_buffer *buffer, const void *data, size_t size);
void oo_append_text(oo_buffer *buffer, const char *text);
void oo_appendf(oo_buffer *buffer, const char *format, ...) OO_PRINTF(2, 3);
/* The contents so far, ended by a NUL. */
const char *oo_buffer_text(oo_buffer *buffer);
