#include "io/binary/external_data.h"

#include "base/strings.h"
#include "io/files/file_source.h"

#include <string.h>

struct oo_data_folder {
    oo_ctx *ctx;
    oo_file_pool *files;
};

oo_data_folder *oo_data_folder_new(oo_ctx *ctx, const char *folder, const char *model_path)
{
    oo_data_folder *result = OO_NEW(ctx->arena, oo_data_folder);
    *result = (oo_data_folder){ctx, oo_file_pool_new(ctx, OO_POOL_OF_DATA, folder, model_path)};
    return result;
}

static _Noreturn void refuse(oo_ctx *ctx, const char *name, const oo_property *entry,
                             const char *why)
{
    oo_fail(ctx, OO_ERROR_MODEL, "tensor %s: external data %s %s %s",
            oo_quoted(ctx->arena, name ? name : ""), entry->key,
            oo_quoted(ctx->arena, entry->value), why);
}

static uint64_t parse_size(oo_ctx *ctx, const char *name, const oo_property *entry)
{
    uint64_t number = 0;
    const char *at = entry->value;
    for (; *at >= '0' && *at <= '9' && number < INT64_MAX / 20; at++)
        number = number * 10 + (uint64_t)(*at - '0');
    if (*at || at == entry->value)
        refuse(ctx, name, entry, "is not a valid number of bytes");
    return number;
}

static bool leaves_folder(const char *location)
{
    if (*location == '/')
        return true;
    int depth = 0;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.')
            depth--;
        else if (length != 1 || part[0] != '.')
            depth++;
        if (depth < 0)
            return true;
        part += length;
    }
    return false;
}

static void check_length(oo_ctx *ctx, oo_tensor *tensor, const char *name, const oo_property *entry)
{
    uint64_t length = parse_size(ctx, name, entry);
    if (oo_dtype_bits(tensor->dtype) == 0)
        tensor->size = length;
    else if (length != tensor->size && length != 0) /* some writers mean "not given" by zero */
        refuse(ctx, name, entry,
               oo_format(ctx->arena, "is not the %zu bytes that its shape needs", tensor->size));
}

void oo_make_external(oo_data_folder *folder, oo_tensor *tensor, const char *name,
                      const oo_property *entries, int count)
{
    oo_ctx *ctx = folder->ctx;
    oo_property location = {"location", ""};
    for (int i = 0; i < count; i++) {
        oo_property entry = {entries[i].key, entries[i].value ? entries[i].value : ""};
        if (oo_same_text(entry.key, "location"))
            location = entry;
        else if (oo_same_text(entry.key, "offset"))
            tensor->offset = parse_size(ctx, name, &entry);
        else if (oo_same_text(entry.key, "length"))
            check_length(ctx, tensor, name, &entry);
    }
    if (!*location.value)
        refuse(ctx, name, &location, "is empty");
    if (leaves_folder(location.value))
        refuse(ctx, name, &location, "is outside the model's folder");
    if (tensor->dtype == OO_STRING)
        refuse(ctx, name, &location, "cannot hold strings");
    if (!oo_dtype_bits(tensor->dtype) && tensor->count && !tensor->size)
        refuse(ctx, name, &location, "needs a length, as the element type is not known");
    tensor->data = NULL;
    tensor->source = oo_pooled_source(folder->files, location.value);
    tensor->storage = OO_STORED_EXTERNAL;
}
