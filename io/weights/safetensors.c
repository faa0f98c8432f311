/* The format: a little-endian 64-bit length, that many bytes of JSON, then the payloads with no
 * gaps between them. The JSON maps each name to a type, a shape and a range of payload bytes. */
#include "io/weights/safetensors.h"

#include "base/json.h"
#include "base/map.h"
#include "base/strings.h"
#include "io/detect.h"
#include "io/files/file_source.h"
#include "io/files/path.h"
#include "io/files/transaction.h"
#include "io/weights/shards.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    LENGTH_BYTES = 8,
    HEADER_GLIMPSE = 64,
    HEADER_LIMIT = 100 * 1000 * 1000, /* the format's own */
};

static const char metadata_key[] = "__metadata__";

static const char *const dtype_names[OO_DTYPE_COUNT] = {
    [OO_BOOL] = "BOOL",
    [OO_UINT8] = "U8",
    [OO_INT8] = "I8",
    [OO_UINT16] = "U16",
    [OO_INT16] = "I16",
    [OO_UINT32] = "U32",
    [OO_INT32] = "I32",
    [OO_UINT64] = "U64",
    [OO_INT64] = "I64",
    [OO_FLOAT16] = "F16",
    [OO_BFLOAT16] = "BF16",
    [OO_FLOAT] = "F32",
    [OO_DOUBLE] = "F64",
    [OO_COMPLEX64] = "C64",
    [OO_FLOAT8E4M3FN] = "F8_E4M3",
    [OO_FLOAT8E5M2] = "F8_E5M2",
    [OO_FLOAT8E8M0] = "F8_E8M0",
    [OO_FLOAT4E2M1] = "F4",
    [OO_FLOAT8E4M3FNUZ] = "F8_E4M3FNUZ",
    [OO_FLOAT8E5M2FNUZ] = "F8_E5M2FNUZ",
    [OO_FLOAT6E2M3] = "F6_E2M3",
    [OO_FLOAT6E3M2] = "F6_E3M2",
};

static bool fills_whole_bytes(const oo_tensor *tensor)
{
    return tensor->count * oo_dtype_bits(tensor->dtype) % 8 == 0;
}

/* Reading. */

typedef struct {
    oo_ctx *ctx;
    const char *path;
    const oo_source *source;
    uint64_t size, payloads_at;
} reader;

static _Noreturn void refuse(const reader *file, oo_status status, const char *format, ...)
    OO_PRINTF(3, 4);

static _Noreturn void refuse(const reader *file, oo_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = oo_vformat(file->ctx->arena, format, arguments);
    va_end(arguments);
    oo_raise(file->ctx, (oo_diagnostic){.status = status, .file = file->path, .message = message});
}

static _Noreturn void refuse_entry(const reader *file, oo_json_member entry, const char *problem)
{
    refuse(file, OO_ERROR_MODEL, "tensor %s: %s", oo_quoted(file->ctx->arena, entry.name), problem);
}

/* Weights that the run itself has written are found before they are committed. */
static reader open_reader(oo_ctx *ctx, const char *path)
{
    reader file = {.ctx = ctx, .path = path};
    const oo_output_file *pending = oo_pending_weights(ctx, path);
    if (pending) {
        file.source = oo_output_file_source(pending);
        file.size = oo_output_file_size(pending);
    } else {
        file.source = oo_open_input(ctx, path, OO_FILE_WEIGHTS, &file.size);
    }
    return file;
}

/* False unless a length and the start of a JSON object are there, perhaps after blanks. */
static bool read_header_length(const reader *file, uint64_t *length)
{
    char start[LENGTH_BYTES + HEADER_GLIMPSE + 1] = "";
    size_t size = file->size < sizeof start ? file->size : sizeof start - 1;
    if (size <= LENGTH_BYTES)
        return false;
    file->source->read(file->ctx, file->source, 0, size, start);
    *length = oo_load_bits(OO_UINT64, start, 0);
    size_t blanks = strspn(start + LENGTH_BYTES, " \t\r\n");
    return blanks == HEADER_GLIMPSE || start[LENGTH_BYTES + blanks] == '{';
}

bool oo_is_safetensors(oo_ctx *ctx, const char *path)
{
    if (oo_glob_matches("*.safetensors", path) ||
        oo_glob_matches("*index*.json", oo_path_name(path)))
        return true;
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    reader file = open_reader(ctx, path);
    uint64_t length = 0;
    return read_header_length(&file, &length) && length <= HEADER_LIMIT;
}

static oo_dtype read_dtype(const reader *file, oo_json_member entry)
{
    const char *name = oo_json_get_string(entry.value, "dtype");
    if (!name)
        refuse_entry(file, entry, "it has no dtype");
    for (int dtype = 0; dtype < OO_DTYPE_COUNT; dtype++)
        if (dtype_names[dtype] && strcmp(dtype_names[dtype], name) == 0)
            return (oo_dtype)dtype;
    oo_arena *arena = file->ctx->arena;
    refuse_entry(file, entry, oo_format(arena, "unknown dtype %s", oo_quoted(arena, name)));
}

static oo_ints read_sizes(oo_arena *arena, const reader *file, oo_json_member entry,
                          const char *key)
{
    const oo_json_value *list = oo_json_get(entry.value, key);
    if (!oo_json_is_array(list))
        refuse_entry(file, entry, oo_format(arena, "it has no %s", key));
    int count = oo_json_count(list);
    int64_t *sizes = OO_NEW_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++)
        if (!oo_json_is_int(oo_json_item(list, i), &sizes[i]) || sizes[i] < 0)
            refuse_entry(file, entry, oo_format(arena, "its %s is not a list of sizes", key));
    return (oo_ints){sizes, count};
}

static const oo_tensor *read_entry(oo_arena *arena, const reader *file, oo_json_member entry)
{
    oo_dtype dtype = read_dtype(file, entry);
    oo_ints dims = read_sizes(arena, file, entry, "shape");
    oo_ints range = read_sizes(arena, file, entry, "data_offsets");
    int64_t count = 0;
    if (!oo_element_count(dims, &count))
        refuse_entry(file, entry, "its shape is too large");
    oo_tensor *tensor = oo_tensor_header(file->ctx->arena, dtype, dims);
    if (!fills_whole_bytes(tensor))
        refuse_entry(file, entry, "its data does not end on a byte");
    if (range.count != 2 || range.items[1] - range.items[0] != (int64_t)tensor->size)
        refuse_entry(file, entry, "its data_offsets do not fit its dtype and shape");
    if ((uint64_t)range.items[1] > file->size - file->payloads_at)
        refuse_entry(file, entry, "the file is truncated before the end of its data");
    tensor->source = file->source;
    tensor->offset = file->payloads_at + (uint64_t)range.items[0];
    return tensor;
}

static const oo_json_value *parse_header(oo_arena *arena, reader *file, oo_json *json)
{
    uint64_t length = 0;
    bool has_header = read_header_length(file, &length);
    if (!has_header || length > HEADER_LIMIT)
        oo_refuse_foreign_weights(file->ctx, file->path, file->source, file->size);
    if (!has_header)
        refuse(file, OO_ERROR_MODEL, "not a safetensors file, or a truncated one");
    if (length > HEADER_LIMIT)
        refuse(file, OO_ERROR_LIMIT, "the safetensors header passes the limit of %d bytes",
               HEADER_LIMIT);
    if (length > file->size - LENGTH_BYTES)
        refuse(file, OO_ERROR_MODEL, "the file is truncated inside its header of %" PRIu64 " bytes",
               length);
    char *text = oo_alloc_raw(arena, length);
    file->source->read(file->ctx, file->source, LENGTH_BYTES, length, text);
    file->payloads_at = LENGTH_BYTES + length;
    const oo_json_value *root = oo_json_parse(json, file->ctx, text, length);
    if (!root)
        refuse(file, OO_ERROR_MODEL, "the safetensors header is not JSON");
    return root;
}

static int compare_ranges(const void *left, const void *right)
{
    const oo_tensor *a = ((const oo_named_tensor *)left)->tensor;
    const oo_tensor *b = ((const oo_named_tensor *)right)->tensor;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

/* An overlap would let a small file stand for any amount of data, and a gap means damage. */
static void require_tiling(oo_arena *arena, const reader *file, oo_named_tensors tensors)
{
    size_t count = (size_t)tensors.count;
    oo_named_tensor *sorted = oo_memdup(arena, tensors.items, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_ranges);
    uint64_t end = file->payloads_at;
    for (size_t i = 0; i < count; i++) {
        if (sorted[i].tensor->offset != end)
            refuse(file, OO_ERROR_MODEL, "the tensors' data has %s at byte %" PRIu64,
                   sorted[i].tensor->offset < end ? "an overlap" : "a gap", end);
        end += sorted[i].tensor->size;
    }
    if (end != file->size)
        refuse(file, OO_ERROR_MODEL, "the file goes on after its last tensor, at byte %" PRIu64,
               end);
}

static oo_named_tensors read_tensors(reader file)
{
    oo_ctx *ctx = file.ctx;
    oo_arena *arena = oo_arena_open(ctx);
    oo_json json;
    oo_json_members entries = oo_json_members_of(parse_header(arena, &file, &json));
    oo_named_tensors tensors = {0};
    oo_map seen = {.arena = arena, .expected = entries.count};
    for (int i = 0; i < entries.count; i++) {
        oo_json_member entry = entries.items[i];
        if (strcmp(entry.name, metadata_key) == 0)
            continue;
        void **slot = oo_map_name_slot(&seen, entry.name);
        if (*slot)
            refuse_entry(&file, entry, "it is listed twice");
        char *name = oo_strdup(ctx->arena, entry.name);
        *slot = name;
        OO_PUSH(ctx->arena, &tensors, (oo_named_tensor){name, read_entry(arena, &file, entry)});
    }
    require_tiling(arena, &file, tensors);
    oo_json_close(&json);
    oo_arena_close(arena);
    return tensors;
}

/* The tensors of one shard, by name. */
static oo_map *read_shard(oo_arena *arena, oo_file_pool *pool, const char *index, const char *name)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    reader file = {.ctx = ctx,
                   .path = oo_format(arena, "%s/%s", oo_path_folder(arena, index), name),
                   .source = oo_pooled_source(pool, name)};
    file.size = oo_pooled_size(ctx, file.source);
    oo_named_tensors tensors = read_tensors(file);
    oo_map *by_name = OO_NEW(arena, oo_map);
    by_name->arena = arena;
    for (int i = 0; i < tensors.count; i++)
        *oo_map_name_slot(by_name, tensors.items[i].name) = &tensors.items[i];
    return by_name;
}

static oo_named_tensors read_shards(const reader *file)
{
    oo_ctx *ctx = file->ctx;
    oo_shard_index index = oo_read_shard_index(ctx, file->path, file->source, file->size);
    oo_arena *arena = oo_arena_open(ctx);
    const char *folder = oo_path_has_folder(file->path) ? oo_path_folder(arena, file->path) : NULL;
    oo_file_pool *pool = oo_file_pool_new(ctx, OO_POOL_OF_SHARDS, folder, file->path);
    oo_map shards = {.arena = arena};
    oo_named_tensors tensors = {0};
    for (int i = 0; i < index.count; i++) {
        oo_shard_entry entry = index.items[i];
        void **shard = oo_map_name_slot(&shards, entry.shard);
        if (!*shard)
            *shard = read_shard(arena, pool, file->path, entry.shard);
        const oo_named_tensor *found = oo_map_get_name(*shard, entry.tensor);
        if (!found)
            refuse(file, OO_ERROR_MODEL, "tensor %s is not in %s, where the index puts it",
                   oo_quoted(arena, entry.tensor), oo_quoted(arena, entry.shard));
        OO_PUSH(ctx->arena, &tensors, *found);
    }
    oo_arena_close(arena);
    return tensors;
}

oo_named_tensors oo_read_safetensors(oo_ctx *ctx, const char *path)
{
    reader file = open_reader(ctx, path);
    return oo_is_shard_index(ctx, file.source, file.size) ? read_shards(&file) : read_tensors(file);
}

const char *oo_safetensors_note(oo_ctx *ctx, const char *path, const char *key)
{
    reader file = open_reader(ctx, path);
    if (oo_is_shard_index(ctx, file.source, file.size))
        return NULL;
    oo_arena *arena = oo_arena_open(ctx);
    oo_json json;
    const oo_json_value *metadata = oo_json_get(parse_header(arena, &file, &json), metadata_key);
    const char *note = oo_strdup(ctx->arena, oo_json_get_string(metadata, key));
    oo_json_close(&json);
    oo_arena_close(arena);
    return note;
}

/* Writing. */

/* The format lacks strings and the integers narrower than a byte, among others. */
static bool can_hold(const oo_tensor *tensor)
{
    return (unsigned)tensor->dtype < OO_DTYPE_COUNT && dtype_names[tensor->dtype] &&
           fills_whole_bytes(tensor);
}

static void check_writable(oo_arena *arena, const char *path, const oo_named_tensor *entry)
{
    const char *why = NULL;
    if (strcmp(entry->name, metadata_key) == 0)
        why = "the format reserves that name";
    else if (!can_hold(entry->tensor))
        why =
            oo_format(arena, "the format cannot hold %s",
                      oo_type_text(arena, oo_static_type(oo_arena_ctx(arena), entry->tensor->dtype,
                                                         oo_tensor_dims(entry->tensor))));
    if (why)
        oo_raise(oo_arena_ctx(arena),
                 (oo_diagnostic){.status = OO_ERROR_PASS,
                                 .file = path,
                                 .message = oo_format(arena, "cannot save %s as safetensors",
                                                      oo_quoted(arena, entry->name)),
                                 .why = why});
}

/* Widest elements first: as the format allows no padding, only that keeps every payload aligned. */
static oo_named_tensors in_aligned_order(oo_arena *arena, oo_named_tensors tensors)
{
    oo_named_tensors ordered = {0};
    static const int widths[] = {64, 32, 16, 8, 6, 4};
    for (int width = 0; width < OO_COUNT(widths); width++)
        for (int i = 0; i < tensors.count; i++)
            if (oo_dtype_bits(tensors.items[i].tensor->dtype) == widths[width])
                OO_PUSH(arena, &ordered, tensors.items[i]);
    return ordered;
}

static const char *header_text(oo_arena *arena, oo_named_tensors tensors, const oo_property *notes,
                               int note_count)
{
    oo_json json;
    oo_json_value *root = oo_json_open(&json, oo_arena_ctx(arena));
    oo_json_value *metadata = NULL;
    for (int i = 0; i < note_count; i++) {
        if (!notes[i].value)
            continue;
        metadata = metadata ? metadata : oo_json_add_object(&json, root, metadata_key);
        oo_json_add_string(&json, metadata, notes[i].key, notes[i].value);
    }
    int64_t offset = 0;
    for (int i = 0; i < tensors.count; i++) {
        const oo_tensor *tensor = tensors.items[i].tensor;
        oo_json_value *entry = oo_json_add_object(&json, root, tensors.items[i].name);
        oo_json_add_string(&json, entry, "dtype", dtype_names[tensor->dtype]);
        oo_json_value *shape = oo_json_add_array(&json, entry, "shape");
        for (int axis = 0; axis < tensor->rank; axis++)
            oo_json_add_int(&json, shape, NULL, tensor->dims[axis]);
        oo_json_value *range = oo_json_add_array(&json, entry, "data_offsets");
        oo_json_add_int(&json, range, NULL, offset);
        if (__builtin_add_overflow(offset, tensor->size, &offset))
            oo_fail(json.ctx, OO_ERROR_LIMIT, "the weights pass the limit of a file's size");
        oo_json_add_int(&json, range, NULL, offset);
    }
    const char *text = oo_json_text(arena, root);
    oo_json_close(&json);
    return text;
}

void oo_write_safetensors(oo_ctx *ctx, const char *path, oo_named_tensors tensors,
                          const oo_property *notes, int note_count)
{
    oo_arena *arena = oo_arena_open(ctx);
    for (int i = 0; i < tensors.count; i++)
        check_writable(arena, path, &tensors.items[i]);
    tensors = in_aligned_order(arena, tensors);
    const char *header = header_text(arena, tensors, notes, note_count);
    size_t size = strlen(header);
    size_t padding = (8 - size % 8) % 8;
    uint64_t length = 0;
    oo_store_bits(OO_UINT64, &length, 0, size + padding);

    oo_output_file *file = oo_transaction_add(ctx->transaction, path, OO_FILE_WEIGHTS);
    oo_output_file_write(file, &length, LENGTH_BYTES);
    oo_output_file_write(file, header, size);
    oo_output_file_write(file, "       ", padding);
    for (int i = 0; i < tensors.count; i++) {
        oo_progress(ctx, "saving weights", (double)i / tensors.count);
        oo_output_file_write_tensor(file, tensors.items[i].tensor);
    }
    oo_output_file_finish(file);
    oo_arena_close(arena);
}
