/* The schema is
 *     Adapter { format_version, adapter_version, model_version: int; parameters: [Parameter] }
 *     Parameter { name: string; dims: [int64]; data_type: int; raw_data: [uint8] }
 * Both tables have four fields of four bytes, so they share one vtable. References point forwards.
 */
#include "io/weights/onnx_adapter.h"

#include "base/buffer.h"
#include "io/files/transaction.h"

#include <string.h>

enum {
    FORMAT_VERSION = 1,
    WORD = 4,
    FIELDS = 4,
    VTABLE_AT = 8,
    DATA_ALIGNMENT = 16,
};

static void put(oo_buffer *bytes, oo_dtype dtype, uint64_t number)
{
    uint64_t stored = 0;
    oo_store_bits(dtype, &stored, 0, number);
    oo_append(bytes, &stored, oo_payload_size(dtype, 1));
}

static void set_word(oo_buffer *bytes, size_t at, uint64_t number)
{
    oo_store_bits(OO_UINT32, bytes->data + at, 0, number);
}

/* Pads until what follows the next word is aligned, and makes the reference point at that word. */
static void start_object(oo_buffer *bytes, size_t reference, size_t alignment)
{
    while ((bytes->size + WORD) % alignment)
        put(bytes, OO_UINT8, 0);
    set_word(bytes, reference, bytes->size - reference);
}

/* Returns where its fields or items lie, all zero. */
static size_t add_words(oo_buffer *bytes, size_t reference, uint64_t header, int count)
{
    start_object(bytes, reference, WORD);
    put(bytes, OO_UINT32, header);
    for (int i = 0; i < count; i++)
        put(bytes, OO_UINT32, 0);
    return bytes->size - (size_t)count * WORD;
}

static size_t add_table(oo_buffer *bytes, size_t reference)
{
    size_t fields = add_words(bytes, reference, 0, FIELDS), table = fields - WORD;
    set_word(bytes, table, table - VTABLE_AT);
    return fields;
}

static void add_parameter(oo_ctx *ctx, oo_buffer *bytes, size_t reference, oo_named_tensor entry)
{
    const oo_tensor *tensor = entry.tensor;
    if (tensor->size + bytes->size > INT32_MAX / 2)
        oo_fail(ctx, OO_ERROR_LIMIT, "the adapter passes the limit of 1 GiB");
    size_t name = add_table(bytes, reference), dims = name + WORD, type = dims + WORD,
           data = type + WORD;
    add_words(bytes, name, strlen(entry.name), 0);
    oo_append(bytes, entry.name, strlen(entry.name) + 1);
    start_object(bytes, dims, sizeof(int64_t));
    put(bytes, OO_UINT32, (uint64_t)tensor->rank);
    for (int i = 0; i < tensor->rank; i++)
        put(bytes, OO_UINT64, (uint64_t)tensor->dims[i]);
    set_word(bytes, type, tensor->dtype);
    start_object(bytes, data, DATA_ALIGNMENT);
    put(bytes, OO_UINT32, tensor->size);
    oo_append(bytes, oo_tensor_load(bytes->arena, tensor)->data, tensor->size);
}

void oo_write_onnx_adapter(oo_ctx *ctx, const char *path, oo_named_tensors tensors)
{
    oo_buffer bytes = {.arena = oo_arena_open(ctx)};
    put(&bytes, OO_UINT32, 0);
    oo_append_text(&bytes, "TORT");
    const uint64_t vtable[] = {12, 20, 4,
                               8,  12, 16}; /* its size, a table's, and the fields' places */
    for (int i = 0; i < OO_COUNT(vtable); i++)
        put(&bytes, OO_UINT16, vtable[i]);
    size_t fields = add_table(&bytes, 0);
    set_word(&bytes, fields, FORMAT_VERSION);
    size_t items = add_words(&bytes, fields + (size_t)(FIELDS - 1) * WORD, (uint64_t)tensors.count,
                             tensors.count);
    for (int i = 0; i < tensors.count; i++)
        add_parameter(ctx, &bytes, items + (size_t)i * WORD, tensors.items[i]);

    oo_output_file *file = oo_transaction_add(ctx->transaction, path, OO_FILE_WEIGHTS);
    oo_output_file_write(file, bytes.data, bytes.size);
    oo_output_file_finish(file);
    oo_arena_close(bytes.arena);
}
