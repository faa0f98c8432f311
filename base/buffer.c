#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

/* Leaves room for a NUL after `extra` more bytes. */
static char *reserve(oo_buffer *buffer, size_t extra)
{
    if (extra >= buffer->capacity - buffer->size) {
        size_t capacity = 2 * buffer->capacity + extra + 64;
        char *data = oo_alloc_raw(buffer->arena, capacity);
        if (buffer->size)
            memcpy(data, buffer->data, buffer->size);
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void oo_append(oo_buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return;
    memcpy(reserve(buffer, size), data, size);
    buffer->size += size;
}

void oo_append_text(oo_buffer *buffer, const char *text)
{
    oo_append(buffer, text, strlen(text));
}

void oo_appendf(oo_buffer *buffer, const char *format, ...)
{
    for (size_t needed = 0;;) {
        char *end = reserve(buffer, needed);
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        if (length < 0)
            oo_fail_memory(oo_arena_ctx(buffer->arena));
        needed = (size_t)length;
        if (needed < room) {
            buffer->size += needed;
            return;
        }
    }
}

const char *oo_buffer_text(oo_buffer *buffer)
{
    *reserve(buffer, 0) = '\0';
    return buffer->data;
}
