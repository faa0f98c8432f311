#include "runtime/fit/data_file.h"

#include "base/strings.h"
#include "io/files/input_files.h"
#include "ir/graph/signature.h"
#include "ir/graph/value_queries.h"
#include "runtime/fit/fingerprint.h"
#include "runtime/train/batch.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_LISTED = 12
};

static _Noreturn void refuse(const oo_data_file *file, oo_diagnostic error)
{
    error.status = error.status == OO_OK ? OO_ERROR_MODEL : error.status;
    error.file = file->path;
    oo_raise(oo_trainer_ctx(file->trainer), error);
}

static const char *list_contents(oo_arena *arena, oo_named_tensors arrays)
{
    oo_buffer text = {.arena = arena};
    oo_append_text(&text, arrays.count ? "the file has " : "the file has no arrays");
    for (int i = 0; i < arrays.count && i < MOST_LISTED; i++)
        oo_appendf(&text, "%s%s", i ? ", " : "", oo_describe_array(arena, arrays.items[i]));
    if (arrays.count > MOST_LISTED)
        oo_appendf(&text, " and %d more", arrays.count - MOST_LISTED);
    return oo_buffer_text(&text);
}

/* Matching arrays with inputs. */

static void check_feeds(oo_arena *arena, oo_feeds feeds, oo_values inputs)
{
    oo_names known = {0};
    for (int i = 0; i < inputs.count; i++)
        OO_PUSH(arena, &known, inputs.items[i]->name);
    for (int i = 0; i < feeds.count; i++) {
        const char *name = feeds.items[i].input;
        int at = 0;
        while (at < known.count && !oo_same_text(known.items[at], name))
            at++;
        if (at == known.count)
            oo_fail(oo_arena_ctx(arena), OO_ERROR_USAGE,
                    "there is no input %s to feed; did you mean %s?", oo_quoted(arena, name),
                    known.count ? oo_nearest(arena, name, known.items, known.count) : "none");
        for (int earlier = 0; earlier < i; earlier++)
            if (oo_same_text(feeds.items[earlier].input, name))
                oo_fail(oo_arena_ctx(arena), OO_ERROR_USAGE, "the input %s is fed twice",
                        oo_quoted(arena, name));
    }
}

static const char *chosen_array(oo_feeds feeds, const oo_value *input)
{
    for (int i = 0; i < feeds.count; i++)
        if (oo_same_text(feeds.items[i].input, input->name))
            return feeds.items[i].array;
    return NULL;
}

static const oo_named_tensor *find_array(oo_named_tensors arrays, const char *name)
{
    for (int i = 0; i < arrays.count; i++)
        if (strcmp(arrays.items[i].name, name) == 0)
            return &arrays.items[i];
    return NULL;
}

static bool takes_next_tokens(const oo_value *input)
{
    return oo_same_text(oo_value_note(input, OO_LABELS_KEY), "next-token");
}

static _Noreturn void refuse_missing(oo_arena *arena, const oo_data_file *file,
                                     oo_named_tensors arrays, const oo_value *input,
                                     const char *name)
{
    const char *message = oo_format(arena, "the array %s is missing, and the model needs it as %s",
                                    oo_quoted(arena, name), oo_type_text(arena, input->type));
    const char *hint = oo_format(arena, "use one of them with --input %s=ARRAY%s", input->name,
                                 takes_next_tokens(input)
                                     ? "; the token ids will do, unless some are not to be learnt"
                                     : "");
    if (input->input->role == OO_ROLE_SEED)
        hint = "put loss(kind=...) before joint; without a loss, the step needs the gradient of "
               "the model's output";
    refuse(file, (oo_diagnostic){.message = message,
                                 .why = list_contents(arena, arrays),
                                 .hint = arrays.count ? hint : NULL});
}

static bool is_used(const oo_data_file *file, const char *name)
{
    for (int i = 0; i < file->columns.count; i++)
        if (strcmp(file->columns.items[i].array.name, name) == 0)
            return true;
    return false;
}

/* Such an array may well be a misspelt mask, in whose place the trainer would supply ones. */
static void warn_of_unused(oo_arena *arena, const oo_data_file *file, oo_named_tensors arrays,
                           oo_names unfed)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    const char *outer = ctx->file;
    int unused = 0;
    ctx->file = file->path;
    for (int i = 0; i < arrays.count; i++) {
        const char *name = arrays.items[i].name;
        if (is_used(file, name) || ++unused > MOST_LISTED)
            continue;
        const char *nearest = oo_nearest(arena, name, unfed.items, unfed.count);
        oo_warn(ctx, "the array %s feeds no input%s", oo_quoted(arena, name),
                nearest ? oo_format(arena, "; is it meant for %s?", nearest) : "");
    }
    if (unused > MOST_LISTED)
        oo_warn(ctx, "%d more arrays feed no input", unused - MOST_LISTED);
    ctx->file = outer;
}

/* Returns the inputs that are left without an array. */
static oo_names match_arrays(oo_arena *arena, oo_data_file *file, oo_named_tensors arrays,
                             oo_feeds feeds)
{
    oo_values inputs = oo_trainer_data_inputs(file->trainer);
    check_feeds(arena, feeds, inputs);
    oo_names unfed = {0};
    for (int i = 0; i < inputs.count; i++) {
        const oo_value *input = inputs.items[i];
        const char *chosen = chosen_array(feeds, input), *name = chosen ? chosen : input->name;
        const oo_named_tensor *array = find_array(arrays, oo_json_spelling(arena, name));
        if (array)
            OO_PUSH(arena, &file->columns, (oo_column){.input = input, .array = *array});
        else if (chosen || oo_trainer_needs_input(file->trainer, input))
            refuse_missing(arena, file, arrays, input, name);
        else
            OO_PUSH(arena, &unfed, input->name);
    }
    return unfed;
}

/* Finding the samples. */

/* Beside an input of any batch size, one of a fixed size that its array fills has no samples. */
static void find_whole_columns(oo_data_file *file)
{
    int64_t samples = -1;
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *column = &file->columns.items[i];
        if (column->array.tensor->rank > 0 && oo_static_dim(column->input, 0) < 0)
            samples = column->array.tensor->dims[0];
    }
    for (int i = 0; i < file->columns.count; i++) {
        oo_column *column = &file->columns.items[i];
        const oo_tensor *array = column->array.tensor;
        column->is_whole = array->rank == 0 || (samples >= 0 && array->dims[0] != samples &&
                                                array->dims[0] == oo_static_dim(column->input, 0));
    }
}

static void count_samples(oo_arena *arena, oo_data_file *file, oo_named_tensors arrays)
{
    const oo_column *first = NULL;
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *column = &file->columns.items[i];
        const oo_tensor *array = column->array.tensor;
        if (column->is_whole)
            continue;
        first = first ? first : column;
        file->samples = first->array.tensor->dims[0];
        if (array->dims[0] != file->samples)
            refuse(file, (oo_diagnostic){
                             .message = oo_format(
                                 arena, "the arrays %s and %s differ in their number of samples",
                                 oo_describe_array(arena, first->array),
                                 oo_describe_array(arena, column->array)),
                             .why = "samples lie along axis 0"});
        if (file->samples && array->size % (uint64_t)file->samples)
            refuse(file, (oo_diagnostic){
                             .message = oo_format(arena, "the samples of %s do not end on a byte",
                                                  oo_describe_array(arena, column->array))});
        if (!file->fixes_batch && oo_static_dim(column->input, 0) > 0)
            file->fixes_batch = column->input;
    }
    if (!file->samples)
        refuse(file, (oo_diagnostic){.message = "there are no samples",
                                     .why = list_contents(arena, arrays)});
}

static oo_ints batch_dims(oo_arena *arena, const oo_tensor *array, int64_t count)
{
    int64_t *dims = oo_memdup(arena, array->dims, array->rank * sizeof *dims);
    dims[0] = count;
    return (oo_ints){dims, array->rank};
}

/* Padding. Token ids cannot hold the ignored label, so as a target they leave that to the mask. */

static const oo_tensor *mask_of_labels(const oo_data_file *file, const oo_column *labels)
{
    if (!takes_next_tokens(labels->input) || !oo_value_note(labels->input, OO_IGNORE_INDEX_KEY) ||
        labels->is_whole)
        return NULL;
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *tokens = &file->columns.items[i];
        const oo_value *mask = tokens->array.tensor == labels->array.tensor
                                   ? oo_trainer_mask_of(file->trainer, tokens->input)
                                   : NULL;
        for (int k = 0; mask && k < file->columns.count; k++)
            if (file->columns.items[k].input == mask && !file->columns.items[k].is_whole)
                return file->columns.items[k].array.tensor;
    }
    return NULL;
}

/* The mask's first columns may belong to cached tokens. */
static void ignore_padding(const oo_value *input, const oo_tensor *labels, void *payload,
                           const oo_tensor *mask)
{
    int64_t ignored = strtoll(oo_value_note(input, OO_IGNORE_INDEX_KEY), NULL, 10);
    int64_t length = labels->dims[1], total = mask->dims[1];
    for (int64_t row = 0; row < labels->dims[0]; row++)
        for (int64_t at = 0; at < length; at++)
            if (oo_tensor_double(mask, (row + 1) * total - length + at) == 0)
                oo_store_int(labels->dtype, payload, row * length + at, ignored);
}

/* Checks that the trainer makes. */

typedef struct {
    oo_arena *arena;
    const oo_data_file *file;
} trial;

static void check_shapes(void *argument)
{
    const trial *t = argument;
    const oo_data_file *file = t->file;
    int64_t count = file->fixes_batch ? oo_static_dim(file->fixes_batch, 0) : file->samples;
    oo_named_tensors batch = {0};
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *column = &file->columns.items[i];
        const oo_tensor *array = column->array.tensor;
        if (!column->is_whole)
            array = oo_tensor_header(t->arena, array->dtype, batch_dims(t->arena, array, count));
        OO_PUSH(t->arena, &batch, (oo_named_tensor){column->input->name, array});
    }
    oo_trainer_check_batch(t->arena, file->trainer, batch);
}

/* The trainer's message has the inputs' names. */
static const char *other_names(oo_arena *arena, const oo_data_file *file)
{
    oo_buffer text = {.arena = arena};
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *column = &file->columns.items[i];
        if (strcmp(column->array.name, column->input->name) != 0)
            oo_appendf(&text, "%sthe array %s, which feeds %s", text.size ? "; " : "",
                       oo_quoted(arena, column->array.name), oo_quoted(arena, column->input->name));
    }
    return text.size ? oo_buffer_text(&text) : NULL;
}

/* The file and its shards are the context's inputs since `older`. Weights may replace weights, as
 * which it has been read, so it is noted again as what nothing may replace. */
static void note_files(oo_ctx *ctx, oo_data_file *file, const oo_input_file *older)
{
    for (const oo_input_file *read = ctx->inputs; read != older; read = read->older) {
        file->stamp = oo_fingerprint_status(file->stamp, &read->status);
        if (read->role == OO_FILE_WEIGHTS)
            oo_note_input(ctx, (oo_input_file){.role = OO_FILE_OTHER,
                                               .entry = read->entry,
                                               .status = read->status,
                                               .is_closed = true});
    }
}

oo_data_file oo_open_data_file(oo_arena *arena, const oo_fit_settings *settings, const char *path)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    oo_data_file file = {.path = path, .trainer = settings->trainer};
    const oo_input_file *older = ctx->inputs;
    oo_named_tensors arrays = oo_read_safetensors(ctx, path);
    note_files(ctx, &file, older);
    oo_names unfed = match_arrays(arena, &file, arrays, settings->feeds);
    find_whole_columns(&file);
    count_samples(arena, &file, arrays);
    if (oo_protect(ctx, check_shapes, &(trial){arena, &file}) != OO_OK) {
        oo_diagnostic error = ctx->error;
        error.status = error.status == OO_ERROR_USAGE ? OO_ERROR_MODEL : error.status;
        error.place = other_names(arena, &file);
        refuse(&file, error);
    }
    for (int i = 0; i < file.columns.count; i++)
        file.columns.items[i].mask = mask_of_labels(&file, &file.columns.items[i]);
    warn_of_unused(arena, &file, arrays, unfed);
    return file;
}

static void check_ranges(void *argument)
{
    const oo_data_file *file = ((const trial *)argument)->file;
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *column = &file->columns.items[i];
        oo_trainer_check_range(file->trainer, column->input, column->array.name,
                               column->array.tensor);
    }
}

void oo_check_data_ranges(const oo_data_file *file)
{
    oo_ctx *ctx = oo_trainer_ctx(file->trainer);
    if (oo_protect(ctx, check_ranges, &(trial){.file = file}) == OO_OK)
        return;
    oo_diagnostic error = ctx->error;
    error.status = error.status == OO_ERROR_USAGE ? OO_ERROR_MODEL : error.status;
    refuse(file, error);
}

/* Reading. */

uint64_t oo_fingerprint_data(const oo_data_file *file)
{
    uint64_t hash = 0;
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *column = &file->columns.items[i];
        hash = oo_fingerprint_text(hash, column->input->name);
        hash = column->mask ? oo_fingerprint_text(hash, "masked") : hash;
        hash = oo_fingerprint_sample(oo_trainer_ctx(file->trainer), hash, column->array.tensor);
    }
    return hash;
}

static const oo_tensor *read_samples(oo_arena *arena, const oo_tensor *array,
                                     const int64_t *samples, int64_t count)
{
    size_t size = array->size / (uint64_t)array->dims[0];
    oo_tensor *batch = oo_tensor_header(arena, array->dtype, batch_dims(arena, array, count));
    char *payload = oo_alloc_raw(arena, batch->size);
    for (int64_t i = 0, adjacent = 1; i < count; i += adjacent) {
        for (adjacent = 1; i + adjacent < count && samples[i + adjacent] == samples[i] + adjacent;)
            adjacent++;
        oo_tensor_read(oo_arena_ctx(arena), array, samples[i] * size, adjacent * size,
                       payload + i * size);
    }
    batch->data = payload;
    return batch;
}

oo_named_tensors oo_read_batch(oo_arena *arena, const oo_data_file *file, const int64_t *samples,
                               int64_t count)
{
    oo_named_tensors batch = {0};
    for (int i = 0; i < file->columns.count; i++) {
        const oo_column *column = &file->columns.items[i];
        const oo_tensor *array = column->array.tensor;
        array = column->is_whole ? oo_tensor_load(arena, array)
                                 : read_samples(arena, array, samples, count);
        if (column->mask)
            ignore_padding(column->input, array, (void *)array->data,
                           read_samples(arena, column->mask, samples, count));
        OO_PUSH(arena, &batch, (oo_named_tensor){column->input->name, array});
    }
    return batch;
}
