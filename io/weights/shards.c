#include "io/weights/shards.h"

#include "base/json.h"
#include "base/map.h"
#include "base/strings.h"
#include "io/detect.h"

#include <string.h>

enum {
    HEAD_SIZE = 256,
    LARGEST_INDEX = 100 * 1000 * 1000,
};

bool oo_is_shard_index(oo_ctx *ctx, const oo_source *source, uint64_t size)
{
    char head[HEAD_SIZE + 1] = "";
    size_t length = size < HEAD_SIZE ? size : HEAD_SIZE;
    source->read(ctx, source, 0, length, head);
    /* The length that a safetensors file starts with may spell a brace, but has zeros too. */
    return strlen(head) == length && *oo_skip_preamble((oo_bytes){head, length}).data == '{';
}

static _Noreturn void refuse(oo_ctx *ctx, const char *path, const char *why)
{
    oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_MODEL,
                                  .file = path,
                                  .message = "neither a safetensors file nor an index of shards",
                                  .why = why});
}

oo_shard_index oo_read_shard_index(oo_ctx *ctx, const char *path, const oo_source *source,
                                   uint64_t size)
{
    if (size > LARGEST_INDEX)
        oo_raise(ctx, (oo_diagnostic){.status = OO_ERROR_LIMIT,
                                      .file = path,
                                      .message = "the index passes the limit of 100 MB"});
    oo_arena *arena = oo_arena_open(ctx);
    char *text = oo_alloc_raw(arena, size);
    source->read(ctx, source, 0, size, text);
    oo_json json;
    const oo_json_value *root = oo_json_parse(&json, ctx, text, size);
    if (!root)
        refuse(ctx, path, "it is not valid JSON, or is truncated");
    const oo_json_value *map = oo_json_get(root, "weight_map");
    if (!oo_json_is_object(map))
        refuse(ctx, path, "it has no object called \"weight_map\"");

    oo_shard_index index = {0};
    oo_json_members members = oo_json_members_of(map);
    oo_map seen = {.arena = arena, .expected = members.count};
    for (int i = 0; i < members.count; i++) {
        const char *tensor = members.items[i].name, *shard = oo_json_string(members.items[i].value);
        void **slot = oo_map_name_slot(&seen, tensor);
        if (*slot || !shard)
            refuse(ctx, path,
                   oo_format(arena, "tensor %s %s", oo_quoted(arena, tensor),
                             *slot ? "is listed twice" : "has no file name"));
        *slot = &seen;
        oo_shard_entry entry = {oo_strdup(ctx->arena, tensor), oo_strdup(ctx->arena, shard)};
        OO_PUSH(ctx->arena, &index, entry);
    }
    oo_json_close(&json);
    oo_arena_close(arena);
    return index;
}
