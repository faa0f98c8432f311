#include "io/binary/emitter.h"

#include <string.h>

static bool is_measuring(const oo_emitter *out)
{
    return !out->file && !out->memory;
}

void oo_emitter_aim(oo_emitter *out, oo_output_file *file, char *memory)
{
    out->file = file;
    out->memory = memory;
    out->size = 0;
    out->next_length = 0;
}

void oo_emit_raw(oo_emitter *out, const void *data, size_t size)
{
    if (out->file)
        oo_output_file_write(out->file, data, size);
    else if (out->memory && size)
        memcpy(out->memory + out->size, data, size);
    out->size += size;
}

void oo_emit_varint(oo_emitter *out, uint64_t value)
{
    uint8_t bytes[OO_VARINT_SIZE];
    oo_emit_raw(out, bytes, oo_put_varint(bytes, value));
}

static void emit_header(oo_emitter *out, int number, oo_wire_type type, uint64_t value)
{
    uint8_t bytes[2 * OO_VARINT_SIZE];
    size_t size = oo_put_tag(bytes, (uint32_t)number, type);
    oo_emit_raw(out, bytes, size + oo_put_varint(bytes + size, value));
}

oo_open_message oo_emit_begin(oo_emitter *out, int number)
{
    if (is_measuring(out))
        OO_PUSH(out->arena, &out->lengths, 0);
    int index = out->next_length++;
    emit_header(out, number, OO_WIRE_BYTES, out->lengths.items[index]);
    return (oo_open_message){index, out->size};
}

void oo_emit_end(oo_emitter *out, oo_open_message message)
{
    if (!is_measuring(out))
        return;
    uint8_t bytes[OO_VARINT_SIZE];
    uint64_t length = out->size - message.start;
    out->lengths.items[message.index] = length;
    out->size += oo_put_varint(bytes, length) - 1; /* one byte of it is counted already */
}

void oo_emit_int(oo_emitter *out, int number, int64_t value)
{
    emit_header(out, number, OO_WIRE_VARINT, (uint64_t)value);
}

void oo_emit_float(oo_emitter *out, int number, const float *value)
{
    oo_emit_varint(out, (uint64_t)number << 3 | OO_WIRE_FIXED32);
    oo_emit_raw(out, value, sizeof *value);
}

void oo_emit_bytes(oo_emitter *out, int number, oo_bytes bytes)
{
    emit_header(out, number, OO_WIRE_BYTES, bytes.size);
    oo_emit_raw(out, bytes.data, bytes.size);
}

static void emit_unescaped(oo_emitter *out, int number, const uint8_t *text)
{
    oo_open_message string = oo_emit_begin(out, number);
    for (; *text; text++) {
        uint8_t byte = *text;
        if (byte == OO_ESCAPE && (text[1] & ~1) == OO_ESCAPED_NUL)
            byte = *++text == OO_ESCAPED_NUL ? 0 : OO_ESCAPE;
        oo_emit_raw(out, &byte, 1);
    }
    oo_emit_end(out, string);
}

void oo_emit_string(oo_emitter *out, int number, const char *text)
{
    if (!text)
        return;
    if (strchr(text, OO_ESCAPE))
        emit_unescaped(out, number, (const uint8_t *)text);
    else
        oo_emit_bytes(out, number, (oo_bytes){text, strlen(text)});
}

void oo_emit_payload(oo_emitter *out, int number, const oo_tensor *tensor)
{
    emit_header(out, number, OO_WIRE_BYTES, tensor->size);
    if (out->file)
        oo_output_file_write_tensor(out->file, tensor);
    else if (out->memory && tensor->size)
        oo_tensor_read(oo_arena_ctx(out->arena), tensor, 0, tensor->size, out->memory + out->size);
    out->size += tensor->size;
}
