/* Decides what goes to a data file, and writes a model and its data file. */
#include "io/binary/binary.h"

#include "io/binary/encode.h"
#include "io/files/path.h"

#include <string.h>

/* Protobuf's limit, less a margin for readers that stop a little short of it. */
static const uint64_t largest_model = INT32_MAX - 1024;

static void require_within_limit(const oo_model *model, const oo_encoding *encoding,
                                 const char *circumstance)
{
    if (encoding->out.size > largest_model)
        oo_fail(model->ctx, OO_ERROR_LIMIT, "the model passes protobuf's limit of 2 GiB %s",
                circumstance);
}

static oo_encoding *measure_whole(oo_arena *arena, const oo_model *model)
{
    oo_encoding *encoding = oo_measure_model(arena, model, OO_MOVE_NONE, NULL);
    require_within_limit(model, encoding, "and needs a data file: save it to a regular file");
    return encoding;
}

static oo_encoding *measure_split(oo_arena *arena, const oo_model *model, const char *location)
{
    oo_encoding *encoding = oo_measure_model(arena, model, OO_MOVE_EXTERNAL, location);
    if (encoding->placed.count && encoding->has_computed)
        encoding = oo_measure_model(arena, model, OO_MOVE_COMPUTED, location);
    if (encoding->out.size > largest_model)
        encoding = oo_measure_model(arena, model, OO_MOVE_LARGE, location);
    require_within_limit(model, encoding, "even without its large tensors");
    return encoding;
}

static void write_model(oo_output_file *file, const oo_model *model, oo_encoding *encoding)
{
    oo_output_file_reserve(file, encoding->out.size);
    oo_encode_model(encoding, model, file, NULL);
    oo_output_file_finish(file);
}

static void write_data(oo_ctx *ctx, oo_output_file *file, const oo_encoding *encoding)
{
    static const char padding[OO_DATA_PAGE];
    oo_output_file_reserve(file, encoding->data_size);
    for (int i = 0; i < encoding->placed.count; i++) {
        const oo_placed_tensor *placed = &encoding->placed.items[i];
        oo_output_file_write(file, padding, placed->offset - oo_output_file_size(file));
        oo_output_file_write_tensor(file, placed->tensor);
        oo_progress(ctx, "save", (double)oo_output_file_size(file) / (double)encoding->data_size);
    }
    oo_output_file_finish(file);
}

static void write_pair(oo_arena *arena, oo_output_pair pair, const oo_model *model,
                       oo_encoding *encoding)
{
    write_data(model->ctx, pair.data, encoding);
    write_model(pair.model, model, encoding);
    if (!pair.bridge)
        return;
    /* A hard link would save the copy, but onnx refuses linked files. */
    oo_output_file_copy(pair.spare, pair.data);
    oo_output_file_finish(pair.spare);
    const char *location = oo_path_name(oo_output_file_name(pair.spare));
    write_model(pair.bridge, model, oo_measure_model(arena, model, encoding->placement, location));
}

void oo_write_binary(oo_transaction *transaction, oo_model *model, const char *path)
{
    oo_arena *arena = oo_arena_open(model->ctx);
    const char *data_path = oo_format(arena, "%s.data", path);
    oo_encoding *encoding = NULL;
    if (strcmp(path, "/dev/null") == 0) /* nobody reads it, so no limit applies */
        encoding = oo_measure_model(arena, model, OO_MOVE_NONE, NULL);
    else if (oo_path_is_stream(path))
        encoding = measure_whole(arena, model);
    else
        encoding = measure_split(arena, model, oo_path_name(data_path));

    bool mixes = encoding->inlines_data || oo_data_was_read(model->ctx);
    if (encoding->placed.count)
        write_pair(arena, oo_transaction_add_pair(transaction, path, data_path, mixes), model,
                   encoding);
    else
        write_model(oo_transaction_add(transaction, path, OO_FILE_MODEL), model, encoding);
    oo_arena_close(arena);
}

oo_bytes oo_binary_bytes(oo_arena *arena, oo_model *model)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_encoding *encoding = measure_whole(scratch, model);
    size_t size = encoding->out.size;
    char *bytes = oo_alloc_raw(arena, size + 1);
    oo_encode_model(encoding, model, NULL, bytes);
    bytes[size] = '\0';
    oo_arena_close(scratch);
    return (oo_bytes){bytes, size};
}
