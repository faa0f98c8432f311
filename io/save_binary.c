/* Decides what goes to a data file, and puts a model and its data file in place together. */
#include "io/binary.h"

#include "io/encode.h"
#include "io/file_source.h"
#include "io/path.h"
#include "ir/words.h"

#include <string.h>
#include <unistd.h>

/* Protobuf's limit, less a margin for readers that stop a little short of it. */
static const uint64_t largest_model = INT32_MAX - 1024;

typedef struct {
    oo_arena *arena;
    const oo_model *model;
    const char *path, *data_path;
    oo_encoding *encoding;
} saving;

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

static oo_output_file *write_model(const saving *job, oo_encoding *encoding)
{
    oo_output_file *file = oo_output_file_open(job->arena, job->path);
    oo_output_file_reserve(file, encoding->out.size);
    oo_encode_model(encoding, job->model, file, NULL);
    return file;
}

static oo_output_file *write_data(const saving *job)
{
    static const char padding[OO_DATA_PAGE];
    const oo_encoding *encoding = job->encoding;
    oo_output_file *file = oo_output_file_open(job->arena, job->data_path);
    oo_output_file_reserve(file, encoding->data_size);
    for (int i = 0; i < encoding->placed.count; i++) {
        const oo_placed_tensor *placed = &encoding->placed.items[i];
        oo_output_file_write(file, padding, placed->offset - oo_output_file_size(file));
        oo_output_file_write_tensor(file, placed->tensor);
        oo_progress(job->model->ctx, "save",
                    (double)oo_output_file_size(file) / (double)encoding->data_size);
    }
    return file;
}

/* No rename swaps two files at once. So the output first becomes a bridge: the new model, reading
 * a spare copy of the new data. A hard link would save the copy, but onnx refuses linked files. */
static void replace_pair(const saving *job)
{
    oo_output_file *spare = write_data(job);
    oo_output_file *model = write_model(job, job->encoding);
    const char *spare_path = oo_output_file_stage(spare);
    oo_output_file *data = oo_output_file_open(job->arena, job->data_path);
    oo_output_file_copy(data, spare);
    oo_output_file *bridge =
        write_model(job, oo_measure_model(job->arena, job->model, job->encoding->placement,
                                          oo_path_name(spare_path)));
    oo_output_file_stage(data);
    oo_output_file_stage(model);

    oo_output_file_commit(bridge);
    oo_output_file_keep(spare);
    oo_output_file_commit(data);
    oo_output_file_commit(model);
    unlink(spare_path);
}

static void save_pair(const saving *job)
{
    bool model_exists = access(job->path, F_OK) == 0;
    bool data_exists = access(job->data_path, F_OK) == 0;
    if (oo_path_is_stream(job->data_path))
        oo_fail(job->model->ctx, OO_ERROR_IO, "cannot write %s: it is not a regular file",
                oo_quoted(job->arena, job->data_path));
    /* After `mv a.onnx b.onnx`, saving b.onnx as a.onnx would give b.onnx another model's data. */
    oo_protect_data_files(job->model->ctx, job->data_path, job->path);
    if (model_exists && data_exists) {
        replace_pair(job);
        return;
    }
    oo_output_file *model = write_model(job, job->encoding);
    oo_output_file *data = write_data(job);
    if (model_exists) {
        oo_output_file_stage(data);
        oo_output_file_stage(model);
    }
    oo_output_file_commit(data);
    oo_output_file_commit(model);
}

void oo_save_binary(oo_model *model, const char *path)
{
    saving job = {.arena = oo_arena_open(model->ctx), .model = model, .path = path};
    job.data_path = oo_format(job.arena, "%s.data", path);
    if (strcmp(path, "/dev/null") == 0) /* nobody reads it, so no limit applies */
        job.encoding = oo_measure_model(job.arena, model, OO_MOVE_NONE, NULL);
    else if (oo_path_is_stream(path))
        job.encoding = measure_whole(job.arena, model);
    else
        job.encoding = measure_split(job.arena, model, oo_path_name(job.data_path));

    if (job.encoding->placed.count)
        save_pair(&job);
    else
        oo_output_file_commit(write_model(&job, job.encoding));
    oo_arena_close(job.arena);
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
